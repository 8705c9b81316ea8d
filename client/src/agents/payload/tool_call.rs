//! Parses the tool call of a hook payload: its files, its command and its id.

use std::{collections::HashMap, env, time::Duration};

use belay_proto::{FsPath, hook::ShellCommand, request::ToolCall};
use serde_json::Value;

use super::{HookPayload, get_first_line, get_string, list_strings};
use crate::{agents::SettingsScope, user};

/// The lines of a `*** Begin Patch` patch that name a file.
const PATCH_FILE_HEADERS: [&str; 4] = [
    "*** Add File:",
    "*** Update File:",
    "*** Delete File:",
    "*** Move to:",
];

impl HookPayload {
    pub(super) fn parse_tool_call(&self) -> Option<ToolCall> {
        let tool_name = get_string(&self.json["tool_name"])?;
        let is_edit = self.has_name(tool_name, |names| names.edit_tools);
        let is_shell = self.has_name(tool_name, |names| names.shell_tools);
        if !is_edit && !is_shell && !tool_name.to_lowercase().starts_with("mcp") {
            return None;
        }

        let input = &self.json["tool_input"];
        let edited_paths = is_edit.then(|| self.list_input_paths(input));
        let command = self
            .find_string(input, |names| names.command_fields)
            .filter(|_| is_shell);

        // Some agents send no call id, and may correct an edit's text between the two hooks, so the fallback omits it.
        let id = get_string(&self.json["tool_use_id"]).map_or_else(
            || format!("{tool_name} {edited_paths:?} {command:?}"),
            Into::into,
        );
        let label = match command {
            // Review must not take the first line for the whole script.
            Some(command) if command.trim().contains('\n') => {
                format!("{tool_name}: {} …", get_first_line(command))
            }
            Some(command) => format!("{tool_name}: {}", get_first_line(command)),
            None => tool_name.into(),
        };
        Some(ToolCall {
            id,
            duration: self.json["duration_ms"].as_u64().map(Duration::from_millis),
            label,
            edited_paths,
            is_overwrite: self.has_name(tool_name, |names| names.overwrite_tools),
            command: command
                .filter(|_| !tool_name.eq_ignore_ascii_case("PowerShell"))
                .map(|script| ShellCommand {
                    script: script.into(),
                    directory: self
                        .find_string(input, |names| names.command_directory_fields)
                        .map(Into::into),
                    variables: read_referenced_variables(script),
                    can_ask: self.sender.is_some_and(|agent| agent.can_ask_user()),
                }),
            settings_paths: self.list_hook_settings_paths(),
        })
    }

    fn list_hook_settings_paths(&self) -> Vec<FsPath> {
        let scopes = user::get_home_directory()
            .into_iter()
            .map(SettingsScope::User)
            .chain([SettingsScope::Project("".into())]);
        scopes
            .filter_map(|scope| self.sender?.list_settings_files(&scope).into_iter().next())
            .flat_map(|file| [file.path].into_iter().chain(file.local_path))
            .map(Into::into)
            .collect()
    }

    pub(super) fn list_input_paths(&self, input: &Value) -> Vec<FsPath> {
        let patch = input
            .as_str()
            .or_else(|| self.find_string(input, |names| names.patch_fields))
            .unwrap_or_default();
        let patch_paths = patch.lines().filter_map(|line| {
            PATCH_FILE_HEADERS
                .iter()
                .find_map(|header| line.trim_start().strip_prefix(header))
        });
        self.list_names(|names| names.path_fields)
            .map(|field| list_strings(&input[field]))
            .find(|paths| !paths.is_empty())
            .unwrap_or_default()
            .into_iter()
            .chain(patch_paths.map(str::trim))
            .map(Into::into)
            .collect()
    }
}

/// Returns `HOME`, `TMPDIR` and each environment variable whose name occurs in `script`.
fn read_referenced_variables(script: &str) -> HashMap<String, String> {
    env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| name == "HOME" || name == "TMPDIR" || script.contains(name))
        .collect()
}
