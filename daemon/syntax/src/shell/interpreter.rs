//! Visits a script's syntax tree in execution order, and tracks its variables and working directory.

use std::{
    cell::Cell,
    collections::HashMap,
    path::{Path, PathBuf},
    time::Instant,
};

use tree_sitter::Node;

use super::{FileSystem, FindFilter, Selection, Target, expansion::UNKNOWN};
use crate::{Language, parser::parse_text};

/// Bounds the recursion over nested statements, scripts and wrappers.
const MAX_DEPTH: usize = 100;
/// The statements whose bodies run a number of times that is known only at run time.
const DYNAMIC_NODE_KINDS: [&str; 5] = [
    "if_statement",
    "case_statement",
    "while_statement",
    "c_style_for_statement",
    "function_definition",
];

pub struct Interpreter<'a> {
    pub targets: Vec<Target>,
    /// `PWD` is the working directory.
    pub(super) variables: HashMap<String, String>,
    pub(super) file_system: &'a dyn FileSystem,
    pub(super) directory_stack: Vec<String>,
    /// The directories that an earlier `mkdir` creates.
    pub(super) created_directories: Vec<PathBuf>,
    /// What the preceding `find` prints, for `xargs`.
    pub(super) found_paths: Vec<FindFilter>,
    /// The entries that the script can create or modify without destroying content.
    pub(super) writable_entries: Vec<PathBuf>,
    /// Whether the script can write a path that is neither a target nor in `writable_entries`.
    pub(super) has_unknown_writes: Cell<bool>,
    /// Whether a word can have another value at run time, because of a glob, a branch or a failing `cd`.
    pub(super) has_dynamic_words: Cell<bool>,
    deadline: Instant,
    depth: usize,
}

impl<'a> Interpreter<'a> {
    pub fn new(
        directory: &Path,
        mut variables: HashMap<String, String>,
        file_system: &'a dyn FileSystem,
        deadline: Instant,
    ) -> Self {
        variables.insert("PWD".into(), directory.to_str().unwrap_or(UNKNOWN).into());
        Self {
            targets: Vec::new(),
            variables,
            file_system,
            directory_stack: Vec::new(),
            created_directories: Vec::new(),
            found_paths: Vec::new(),
            writable_entries: Vec::new(),
            has_unknown_writes: false.into(),
            has_dynamic_words: false.into(),
            deadline,
            depth: 0,
        }
    }

    pub fn visit_script(&mut self, script: &str) {
        let tree = parse_text(Language::Shell, script, self.deadline);
        if tree
            .as_ref()
            .is_none_or(|tree| tree.root_node().has_error())
        {
            self.mark_writes_unknown();
        }
        if let Some(tree) = tree {
            self.visit_node(tree.root_node(), script);
        }
    }

    pub(super) fn visit_node(&mut self, node: Node, script: &str) {
        if DYNAMIC_NODE_KINDS.contains(&node.kind()) {
            self.has_dynamic_words.set(true);
        }
        self.run_nested(|this| match node.kind() {
            "command" => this.visit_command(node, script, &[]),
            "list" | "redirected_statement" => this.visit_chain(node, script),
            "file_redirect" => this.visit_redirect(node, script),
            "variable_assignment" => this.visit_assignment(node, script),
            "for_statement" => this.visit_loop(node, script),
            "subshell"
            | "command_substitution"
            | "process_substitution"
            | "function_definition" => {
                this.run_in_subshell(|this| this.visit_children(node, script))
            }
            _ => this.visit_children(node, script),
        });
    }

    /// Calls `action`, unless the depth limit or the deadline is reached.
    pub(super) fn run_nested(&mut self, action: impl FnOnce(&mut Self)) {
        if self.depth < MAX_DEPTH && !self.is_exhausted() {
            self.depth += 1;
            action(self);
            self.depth -= 1;
        } else {
            self.mark_writes_unknown();
        }
    }

    /// Calls `action`, and then restores the variables and the working directory.
    pub(super) fn run_in_subshell(&mut self, action: impl FnOnce(&mut Self)) {
        let variables = self.variables.clone();
        action(self);
        self.variables = variables;
    }

    pub(super) fn is_exhausted(&self) -> bool {
        Instant::now() >= self.deadline
    }

    pub(super) fn get_variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or(UNKNOWN, String::as_str)
    }

    /// Returns the absolute path for `operand`, or `None` if it is empty or unknown.
    pub(super) fn resolve_operand(&self, operand: &str) -> Option<PathBuf> {
        let path = Path::new(self.get_variable("PWD")).join(operand);
        (!operand.is_empty() && !path.to_string_lossy().contains(UNKNOWN)).then_some(path)
    }

    pub(super) fn add_target(&mut self, operand: &str, selection: Selection, is_destructive: bool) {
        let Some(path) = self.resolve_operand(operand) else {
            return self.mark_writes_unknown();
        };
        self.targets.push(Target {
            path,
            selection,
            is_destructive,
            source: None,
        });
    }

    fn visit_children(&mut self, node: Node, script: &str) {
        list_children(node)
            .into_iter()
            .for_each(|child| self.visit_node(child, script));
    }

    /// Visits `a && b > c && d` without recursion, since the tree nests once for each operator.
    ///
    /// The grammar attaches a redirection to the whole list before it, so the redirection is visited last.
    fn visit_chain(&mut self, node: Node, script: &str) {
        let mut pending = vec![(node, Vec::new())];
        while let Some((node, mut trailing_words)) = pending.pop().filter(|_| !self.is_exhausted())
        {
            let children = list_children(node);
            if node
                .child(1)
                .is_some_and(|operator| operator.kind() == "||")
            {
                self.has_dynamic_words.set(true);
            }
            match node.kind() {
                "command" => self.visit_command(node, script, &trailing_words),
                "list" => pending.extend(
                    children
                        .into_iter()
                        .rev()
                        .map(|child| (child, std::mem::take(&mut trailing_words))),
                ),
                "redirected_statement" => {
                    // In `rm 2>/dev/null a`, the grammar takes `a` as a second destination.
                    trailing_words.extend(
                        children.iter().flat_map(|child| {
                            list_field(*child, "destination").into_iter().skip(1)
                        }),
                    );
                    pending.extend(
                        children
                            .into_iter()
                            .rev()
                            .map(|child| (child, trailing_words.clone())),
                    );
                }
                _ => self.visit_node(node, script),
            }
        }
    }

    fn visit_command(&mut self, node: Node, script: &str, trailing_words: &[Node]) {
        let word_nodes = [
            &list_field(node, "name"),
            &list_field(node, "argument"),
            trailing_words,
        ]
        .concat();
        let words: Vec<String> = word_nodes
            .into_iter()
            .flat_map(|word| self.expand_word(word, script))
            .collect();
        list_field(node, "redirect")
            .into_iter()
            .for_each(|redirect| self.visit_node(redirect, script));

        let assignments: Vec<Node> = list_children(node)
            .into_iter()
            .filter(|child| child.kind() == "variable_assignment")
            .collect();
        if assignments.is_empty() {
            return self.analyze_program(&words);
        }
        self.run_in_subshell(|this| {
            assignments
                .into_iter()
                .for_each(|assignment| this.visit_assignment(assignment, script));
            this.analyze_program(&words);
        });
    }

    fn visit_redirect(&mut self, node: Node, script: &str) {
        let Some(destination) = node.child_by_field_name("destination") else {
            return;
        };
        let operator = script[node.start_byte()..destination.start_byte()]
            .trim()
            .trim_start_matches(|character: char| character.is_ascii_digit());
        for word in self.expand_word(destination, script) {
            match operator {
                ">&" if word == "-" || word.parse::<u32>().is_ok() => {}
                ">" | ">|" | "&>" | ">&" => self.add_target(&word, Selection::Content, true),
                ">>" | "&>>" => self.add_target(&word, Selection::Content, false),
                "<" | "<&" => {}
                _ => self.mark_writes_unknown(),
            }
        }
    }

    fn visit_assignment(&mut self, node: Node, script: &str) {
        let Some(name) = node.child_by_field_name("name") else {
            return;
        };
        let value = node
            .child_by_field_name("value")
            .map(|value| self.expand_value(value, script))
            .unwrap_or_default();
        let is_append = script[name.end_byte()..].starts_with('+');
        self.variables.insert(
            script[name.byte_range()].into(),
            if is_append { UNKNOWN.into() } else { value },
        );
    }

    fn visit_loop(&mut self, node: Node, script: &str) {
        let (Some(variable), Some(body)) = (
            node.child_by_field_name("variable"),
            node.child_by_field_name("body"),
        ) else {
            return;
        };
        let values: Vec<String> = list_field(node, "value")
            .into_iter()
            .flat_map(|word| self.expand_word(word, script))
            .collect();
        if values.is_empty() {
            self.mark_writes_unknown();
        }
        for value in values {
            self.variables
                .insert(script[variable.byte_range()].into(), value);
            self.visit_node(body, script);
        }
    }
}

pub fn list_children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn list_field<'tree>(node: Node<'tree>, field_name: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(field_name, &mut node.walk())
        .collect()
}
