//! Editing of belay's entries in a JSON settings file. Other entries, comments, order and whitespace are preserved.

use belay_proto::RequestError;
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstObject, CstRootNode},
};
use serde_json::{Map, Value, json};

use super::launch_command::is_directory_restricted;
use crate::Result;

/// The time after which the agent kills a hook.
pub const HOOK_TIMEOUT_SECONDS: u64 = 10;

/// An element of the array `hooks.<event>`.
pub struct HookEntry {
    pub event: &'static str,
    pub value: Value,
}

impl HookEntry {
    /// Builds a group with one command, for the tools that `matcher` selects. `timeout` is in the agent's unit.
    pub fn new_group(
        event: &'static str,
        matcher: Option<&str>,
        command: &str,
        timeout: u64,
    ) -> Self {
        let hooks = json!([{"type": "command", "command": command, "timeout": timeout}]);
        let value = match matcher {
            Some(matcher) => json!({"matcher": matcher, "hooks": hooks}),
            None => json!({"hooks": hooks}),
        };
        Self { event, value }
    }
}

/// A parsed settings file. The syntax tree has interior mutability, so edits take `&self`.
pub struct JsonSettings<'a> {
    original_text: &'a str,
    document: CstRootNode,
    root: CstObject,
    /// The text of `document` before any edit.
    unmodified_text: String,
}

impl<'a> JsonSettings<'a> {
    /// Parses JSON with comments. Blank text is an empty object.
    pub fn parse(original_text: &'a str) -> Result<Self> {
        let text = if original_text.trim().is_empty() {
            "{}\n"
        } else {
            original_text
        };
        let document = CstRootNode::parse(text, &ParseOptions::default()).map_err(|error| {
            RequestError::invalid_request(format!("the file is not valid JSON: {error}"))
                .with_suggestion("Fix the file and run the command again.")
        })?;
        let root = document
            .object_value_or_create()
            .ok_or_else(|| RequestError::invalid_request("the file is not a JSON object"))?;
        Ok(Self {
            original_text,
            unmodified_text: document.to_string(),
            document,
            root,
        })
    }

    /// Returns the edited text, which is empty if the edits removed all settings.
    pub fn into_text(self) -> String {
        let text = self.document.to_string();
        if text == self.unmodified_text {
            return self.original_text.into();
        }

        let compact_text: String = text.split_whitespace().collect();
        if matches!(&*compact_text, "{}" | r#"{"version":1}"#) {
            String::new()
        } else {
            text
        }
    }

    /// Returns the value of the top-level `key`.
    pub fn get_value(&self, key: &str) -> Option<Value> {
        self.root.get(key)?.to_serde_value()
    }

    /// Replaces belay's hooks with `hooks`. Entries that already match keep their position.
    ///
    /// Hooks that are restricted to a directory belong to a project's setup. They stay, unless `hooks` supersede them.
    pub fn set_hooks(&self, hooks: Vec<HookEntry>) -> Result<()> {
        let is_removal = hooks.is_empty();
        self.replace_hooks(hooks, &|command| {
            !(is_removal && is_directory_restricted(command))
        })
    }

    /// Replaces those of belay's hooks whose command satisfies `is_replaced` with `hooks`.
    pub fn replace_hooks(
        &self,
        hooks: Vec<HookEntry>,
        is_replaced: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        let section = if hooks.is_empty() {
            self.root.object_value("hooks")
        } else {
            Some(self.get_or_create_section("hooks")?)
        };
        if let Some(section) = section
            && replace_event_entries(&section, hooks, is_replaced)?
        {
            self.remove_section_if_empty("hooks");
        }
        Ok(())
    }

    /// Like [`Self::set_hooks`], for a file whose top-level keys are the events.
    pub fn set_top_level_hooks(&self, hooks: Vec<HookEntry>) -> Result<()> {
        replace_event_entries(&self.root, hooks, &|_| true).map(drop)
    }

    /// Merges `server` into `<section_name>.belay`, keeping keys that the user added. `None` removes the server.
    pub fn set_server(&self, section_name: &str, server: Option<Value>) -> Result<()> {
        if let Some(Value::Object(fields)) = server {
            let object = self
                .get_or_create_section(section_name)?
                .object_value_or_set("belay");
            merge_fields(&object, &fields);
            remove_stale_state_directory(&object, &fields);
        } else if let Some(property) = self
            .root
            .object_value(section_name)
            .and_then(|section| section.get("belay"))
        {
            property.remove();
            self.remove_section_if_empty(section_name);
        }
        Ok(())
    }

    /// Adds `"version": 1` to a modified file that has hooks and no version.
    pub fn add_hooks_version(&self) {
        let is_modified = self.document.to_string() != self.unmodified_text;
        if is_modified && self.root.get("version").is_none() && self.root.get("hooks").is_some() {
            self.root.insert(0, "version", convert_to_cst(&json!(1)));
        }
    }

    fn get_or_create_section(&self, name: &str) -> Result<CstObject> {
        self.root
            .object_value_or_create(name)
            .ok_or_else(|| RequestError::invalid_request(format!("`{name}` is not an object")))
    }

    fn remove_section_if_empty(&self, name: &str) {
        if self
            .root
            .object_value(name)
            .is_some_and(|section| section.properties().is_empty())
            && let Some(property) = self.root.get(name)
        {
            property.remove();
        }
    }
}

/// Removes `BELAY_HOME` from the environment of `server`, unless the new `fields` set it.
fn remove_stale_state_directory(server: &CstObject, fields: &Map<String, Value>) {
    for key in ["env", "environment"] {
        if !fields.contains_key(key)
            && let Some(environment) = server.object_value(key)
            && let Some(variable) = environment.get("BELAY_HOME")
        {
            variable.remove();
            if environment.properties().is_empty()
                && let Some(property) = server.get(key)
            {
                property.remove();
            }
        }
    }
}

/// Replaces belay's entries in `section`, whose keys are events. Returns whether that removed an event.
fn replace_event_entries(
    section: &CstObject,
    hooks: Vec<HookEntry>,
    is_replaced: &dyn Fn(&str) -> bool,
) -> Result<bool> {
    let mut missing_hooks = hooks;
    let mut has_removed_event = false;
    for event in section.properties() {
        let Some((event_name, entries)) = event.decoded_name().zip(event.array_value()) else {
            continue;
        };
        let was_empty = entries.elements().is_empty();

        for entry in entries.elements() {
            let value = entry.to_serde_value();
            match missing_hooks
                .iter()
                .position(|hook| hook.event == event_name && Some(&hook.value) == value.as_ref())
            {
                Some(index) => drop(missing_hooks.remove(index)),
                None => remove_belay_hooks(entry, is_replaced),
            }
        }
        if !was_empty && entries.elements().is_empty() {
            event.remove();
            has_removed_event = true;
        }
    }

    for HookEntry { event, value } in missing_hooks {
        let entries = section.array_value_or_create(event).ok_or_else(|| {
            RequestError::invalid_request(format!("`hooks.{event}` is not an array"))
        })?;
        entries.append(convert_to_cst(&value));
    }
    Ok(has_removed_event)
}

/// Sets `fields` in `object` recursively, leaving equal values and other keys untouched.
fn merge_fields(object: &CstObject, fields: &Map<String, Value>) {
    for (name, value) in fields {
        let Some(property) = object.get(name) else {
            object.append(name, convert_to_cst(value));
            continue;
        };

        let old_value = property.to_serde_value();
        let new_value = match (value, &old_value) {
            (Value::Object(nested_fields), _) => {
                merge_fields(&object.object_value_or_set(name), nested_fields);
                continue;
            }
            // The arguments after `mcp` are the roots that the user has restricted the server to.
            (Value::Array(arguments), Some(Value::Array(old_arguments))) => {
                let roots = old_arguments
                    .iter()
                    .skip_while(|argument| *argument != "mcp")
                    .skip(1);
                arguments.iter().chain(roots).cloned().collect()
            }
            _ => value.clone(),
        };
        if old_value.as_ref() != Some(&new_value) {
            property.set_value(convert_to_cst(&new_value));
        }
    }
}

/// Removes belay's commands from `entry`, which is one command or a group that may also contain the user's.
fn remove_belay_hooks(entry: CstNode, is_replaced: &dyn Fn(&str) -> bool) {
    let Some(object) = entry.as_object() else {
        return;
    };

    let mut is_group_emptied = false;
    if let Some(group) = object.array_value("hooks")
        && !group.elements().is_empty()
    {
        group
            .elements()
            .into_iter()
            .for_each(|hook| remove_belay_hooks(hook, is_replaced));
        is_group_emptied = group.elements().is_empty();
    }

    let command = object
        .get("command")
        .and_then(|property| property.to_serde_value());
    if is_group_emptied
        || command
            .as_ref()
            .and_then(Value::as_str)
            .is_some_and(|command| is_belay_hook_command(command) && is_replaced(command))
    {
        entry.remove();
    }
}

fn is_belay_hook_command(command: &str) -> bool {
    shlex::split(command)
        .unwrap_or_default()
        .array_windows()
        .any(|[program, argument]| {
            program.rsplit('/').next() == Some("belay") && argument == "hook"
        })
}

fn convert_to_cst(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(convert_to_cst).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields
                .iter()
                .map(|(name, value)| (name.clone(), convert_to_cst(value)))
                .collect(),
        ),
    }
}
