//! Confirmations, reports and text input.

use super::{actions::Operation, document::Document, pane::Pane, search::SearchScope};
use crate::git::commit::CommitOptions;

/// Replaces the list and the detail pane until the user selects a choice or closes it.
pub struct Dialog {
    pub title: String,
    pub pane: Pane,
    pub choices: Vec<Choice>,
}

pub struct Choice {
    pub key: char,
    pub label: String,
    pub operation: Operation,
}

impl Dialog {
    pub fn new(title: impl Into<String>, document: Document) -> Self {
        Self {
            title: title.into(),
            pane: Pane::new(document),
            choices: Vec::new(),
        }
    }

    pub fn add_choice(&mut self, key: char, label: impl Into<String>, operation: Operation) {
        self.choices.push(Choice {
            key,
            label: label.into(),
            operation,
        });
    }
}

/// A line that the user is typing.
pub struct TextInput {
    pub purpose: InputPurpose,
    pub text: String,
}

pub enum InputPurpose {
    Search(SearchScope),
    CommitMessage(CommitOptions),
}
