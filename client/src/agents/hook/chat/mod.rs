//! Answers a prompt such as `belay undo` in the hook, so that it never reaches the model.

mod arguments;
mod duplicate;
mod process;
mod protocol;
mod slash_command;

use std::{path::PathBuf, time::Instant};

use belay_proto::hook::HookEvent;
use serde_json::Value;

use self::duplicate::PromptMarker;
pub use self::{
    process::{is_chat_process, open_content_connection, open_diff_connection},
    protocol::ChatProtocol,
    slash_command::{SlashCommandFormat, describe_slash_command},
};
use crate::agents::{Agent, payload::HookPayload};

/// A command that the user typed as a prompt.
pub struct ChatCommand {
    arguments: Vec<String>,
    working_directory: PathBuf,
    protocol: ChatProtocol,
    /// `None` if the payload cannot be distinguished from a repetition of the prompt.
    marker: Option<PromptMarker>,
}

impl ChatCommand {
    /// Returns the command in the normalized payload `json`, if it is the user's own prompt and `agent` can block it.
    pub fn from_payload(json: &Value, agent: Agent) -> Option<Self> {
        let prompt = json["prompt"].as_str()?;
        let words = arguments::split_command(prompt)?;
        let protocol = agent.get_chat_protocol()?;
        if !is_user_source(&json["source"])
            || protocol == ChatProtocol::Plugin && !is_command_query(json)
        {
            return None;
        }

        let payload = HookPayload::new(json.clone(), Some(agent));
        // A subagent's task and an injected prompt have no request.
        let request = payload
            .build_requests()
            .into_iter()
            .find(|request| matches!(request.step, HookEvent::Prompt(_)))?;
        Some(Self {
            arguments: arguments::build_arguments(words, &request.session)?,
            working_directory: payload.get_working_directory().into(),
            protocol,
            marker: PromptMarker::new(json, request.turn.is_some()),
        })
    }

    /// Runs the command, and returns the JSON that blocks the prompt and shows the result. It returns by `deadline`.
    ///
    /// Returns `None` if another hook answers the same prompt.
    pub fn run(self, deadline: Instant) -> Option<Value> {
        if self.marker.as_ref().is_some_and(PromptMarker::is_duplicate) {
            return None;
        }
        let text = process::run_command(&self.arguments, &self.working_directory, deadline);
        if let Some(marker) = &self.marker {
            marker.refresh();
        }
        Some(self.protocol.build_output(&text))
    }
}

/// Returns whether a plugin sent `json` only to have a command answered. It reports any other prompt separately.
///
/// A plugin from an earlier `belay setup` cannot block a prompt, and does not set the field.
pub fn is_command_query(json: &Value) -> bool {
    json["is_command_query"] == true
}

/// Returns whether the `source` field of a prompt names the user, and not a scheduled task or another session.
fn is_user_source(source: &Value) -> bool {
    source.is_null() || source == "user" || source == "sdk"
}
