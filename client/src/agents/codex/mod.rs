//! The adapter for Codex.

mod patch;
mod repair;
mod shell_reads;

use std::{
    fs,
    path::{Path, PathBuf},
};

use belay_proto::RequestError;
use serde_json::Value;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, value};

use super::{
    AgentAdapter, LaunchCommand, SettingsFile, SettingsScope,
    hook::{
        chat::ChatProtocol,
        repair::{Repair, RepairClient},
    },
    json_settings::{HOOK_TIMEOUT_SECONDS, HookEntry, JsonSettings},
    payload::PayloadNames,
};
use crate::{Result, user::read_env_path};

/// Matches the tools that can write files.
const TOOL_MATCHER: &str = "apply_patch|Bash|mcp__.*";
/// The maximum that Codex allows for the `Interrupt` and `SessionEnd` events.
const EXIT_TIMEOUT_SECONDS: u64 = 3;
/// The hook does not read a larger file, since the agent waits for it.
const MAX_FILE_BYTES: u64 = 4 << 20;

const PAYLOAD_NAMES: PayloadNames = PayloadNames {
    prompt_events: &["UserPromptSubmit"],
    tool_start_events: &["PreToolUse"],
    permission_events: &["PermissionRequest"],
    tool_end_events: &["PostToolUse"],
    stop_events: &["Stop", "Interrupt"],
    subagent_stop_events: &["SubagentStop"],
    session_end_events: &["SessionEnd"],
    injected_prompt_prefixes: &["<subagent_notification>"],
    edit_tools: &["apply_patch"],
    shell_tools: &["Bash", "shell", "exec_command"],
    // Codex converts the shell command `apply_patch <<EOF` to a tool call, and reports no end for the command.
    replaced_call_fields: &["parent_tool_use_id"],
    turn_fields: &["turn_id"],
    command_fields: &["command", "cmd"],
    command_directory_fields: &["workdir"],
    patch_fields: &["command", "input", "patch"],
    ..PayloadNames::DEFAULT
};

pub struct Codex;

impl AgentAdapter for Codex {
    fn get_name(&self) -> &'static str {
        "codex"
    }

    fn get_user_directory(&self, home: &Path) -> PathBuf {
        read_env_path("CODEX_HOME").unwrap_or_else(|| home.join(".codex"))
    }

    fn list_settings_files(&self, scope: &SettingsScope) -> Vec<SettingsFile> {
        let directory = self.get_settings_directory(scope);
        vec![
            SettingsFile::new(directory.join("hooks.json"), rewrite_hooks).with_strict_json(),
            SettingsFile::new(directory.join("config.toml"), rewrite_server),
        ]
    }

    fn get_activation_hint(&self) -> &'static str {
        "restart Codex, trust the project, and trust belay's hooks in /hooks"
    }

    fn get_chat_protocol(&self) -> Option<ChatProtocol> {
        Some(ChatProtocol::Block)
    }

    fn get_payload_names(&self) -> &'static PayloadNames {
        &PAYLOAD_NAMES
    }

    fn normalize_payload(&self, mut payload: Value) -> Option<Value> {
        if let Some(paths) = shell_reads::find_read_paths(&payload) {
            payload["read_paths"] = paths.into();
        }
        Some(payload)
    }

    fn repair_edit(&self, client: &RepairClient) -> Option<Repair> {
        repair::repair_patch(client)
    }

    fn list_marker_variables(&self) -> &'static [&'static str] {
        &["CODEX_THREAD_ID"]
    }
}

/// Returns the text of `path`, if it is a regular UTF-8 file of at most [`MAX_FILE_BYTES`].
fn read_text_file(path: &Path) -> Option<String> {
    path.metadata()
        .ok()
        .filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)?;
    fs::read_to_string(path).ok()
}

fn rewrite_hooks(old_text: &str, launch_command: Option<&LaunchCommand>) -> Result<String> {
    let settings = JsonSettings::parse(old_text)?;
    settings.set_hooks(launch_command.map(list_hooks).unwrap_or_default())?;
    Ok(settings.into_text())
}

fn list_hooks(launch_command: &LaunchCommand) -> Vec<HookEntry> {
    let command = launch_command.build_hook_command(Codex.get_name());
    [
        ("PreToolUse", Some(TOOL_MATCHER), HOOK_TIMEOUT_SECONDS),
        (
            "PermissionRequest",
            Some(TOOL_MATCHER),
            HOOK_TIMEOUT_SECONDS,
        ),
        ("PostToolUse", Some(TOOL_MATCHER), HOOK_TIMEOUT_SECONDS),
        ("UserPromptSubmit", None, HOOK_TIMEOUT_SECONDS),
        ("Stop", None, HOOK_TIMEOUT_SECONDS),
        ("SubagentStop", None, HOOK_TIMEOUT_SECONDS),
        ("Interrupt", None, EXIT_TIMEOUT_SECONDS),
        ("SessionEnd", None, EXIT_TIMEOUT_SECONDS),
    ]
    .map(|(event, matcher, timeout)| HookEntry::new_group(event, matcher, &command, timeout))
    .into()
}

fn rewrite_server(old_text: &str, launch_command: Option<&LaunchCommand>) -> Result<String> {
    let mut config: DocumentMut = old_text.parse().map_err(|error| {
        RequestError::invalid_request(format!("the file is not valid TOML: {error}"))
    })?;

    let mut implicit_table = Table::new();
    implicit_table.set_implicit(true);
    let servers = config
        .entry("mcp_servers")
        .or_insert(Item::Table(implicit_table))
        .as_table_like_mut()
        .ok_or_else(|| RequestError::invalid_request("`mcp_servers` is not a table"))?;

    if let Some(launch_command) = launch_command {
        update_server(
            servers.entry("belay").or_insert(toml_edit::table()),
            launch_command,
        );
    } else if servers.remove("belay").is_none() {
        return Ok(old_text.into());
    }
    Ok(config.to_string())
}

/// Sets belay's keys in the `server` table, and keeps the keys and arguments that the user added.
fn update_server(server: &mut Item, launch_command: &LaunchCommand) {
    if !server.is_table_like() {
        *server = toml_edit::table();
    }

    server["command"] = value(&launch_command.program);
    if server
        .get("args")
        .and_then(|arguments| arguments.get(0)?.as_str())
        != Some("mcp")
    {
        server["args"] = value(Array::from_iter(["mcp"]));
    }

    if let Some(belay_home) = &launch_command.belay_home {
        if !server.get("env").is_some_and(Item::is_table_like) {
            server["env"] = value(InlineTable::new());
        }
        server["env"]["BELAY_HOME"] = value(belay_home);
    } else if let Some(environment) = server
        .as_table_like_mut()
        .and_then(|table| table.get_mut("env")?.as_table_like_mut())
    {
        environment.remove("BELAY_HOME");
    }
}
