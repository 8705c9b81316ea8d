//! The adapter for GitHub Copilot CLI. For events that are named as in Claude Code, it sends similar payloads.

use std::path::{Path, PathBuf};

use belay_proto::hook::Confirmation;
use serde_json::{Value, json};

use super::{
    AgentAdapter, LaunchCommand, SettingsFile, SettingsScope,
    hook::{chat::ChatProtocol, repair::ReplaceTool},
    json_settings::{HOOK_TIMEOUT_SECONDS, HookEntry, JsonSettings},
    normalization::{convert_permission_notification, mark_mcp_tool},
    payload::{HookPayload, PayloadNames},
    server_settings::rewrite_server,
};
use crate::{Result, user::read_env_path};

/// `PermissionRequest` is omitted, because it also fires for calls that a rule approves.
const HOOK_EVENTS: [&str; 7] = [
    "UserPromptSubmit",
    "PreToolUse",
    "Notification",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "SessionEnd",
];

const PAYLOAD_NAMES: PayloadNames = PayloadNames {
    prompt_events: &["UserPromptSubmit"],
    tool_start_events: &["PreToolUse"],
    permission_events: &["PermissionRequest"],
    tool_end_events: &["PostToolUse", "PostToolUseFailure"],
    stop_events: &["Stop"],
    session_end_events: &["SessionEnd"],
    injected_prompt_prefixes: &["<system_notification>"],
    edit_tools: &["Edit", "Write"],
    overwrite_tools: &["Write"],
    read_tools: &["Read"],
    shell_tools: &["Bash"],
    // A subagent has a session id of its own.
    session_fields: &["parent_agent_id", "session_id", "sessionId"],
    path_fields: &["path"],
    patch_fields: &["input", "patch"],
    replace_tool: Some(ReplaceTool {
        path_field: "path",
        old_field: "old_str",
        new_field: "new_str",
        replace_all_field: None,
        repair_event: Some("PreToolUse"),
        input_keys: &["modifiedArgs"],
        is_failure: |payload| payload["hook_event_name"] == "PostToolUseFailure",
        ..ReplaceTool::DEFAULT
    }),
    ..PayloadNames::DEFAULT
};

pub struct CopilotCli;

impl AgentAdapter for CopilotCli {
    fn get_name(&self) -> &'static str {
        "copilot"
    }

    fn list_aliases(&self) -> &'static [&'static str] {
        &["copilot-cli"]
    }

    fn get_user_directory(&self, home: &Path) -> PathBuf {
        read_env_path("COPILOT_HOME").unwrap_or_else(|| home.join(".copilot"))
    }

    fn get_settings_directory(&self, scope: &SettingsScope) -> PathBuf {
        match scope {
            SettingsScope::Project(project) => project.join(".github"),
            SettingsScope::User(home) => self.get_user_directory(home),
        }
    }

    fn list_settings_files(&self, scope: &SettingsScope) -> Vec<SettingsFile> {
        let directory = self.get_settings_directory(scope);
        let server_file_name = match scope {
            SettingsScope::Project(_) => "mcp.json",
            SettingsScope::User(_) => "mcp-config.json",
        };
        vec![
            SettingsFile::new(directory.join("hooks/belay.json"), rewrite_hooks).with_strict_json(),
            SettingsFile::new(directory.join(server_file_name), |text, command| {
                rewrite_server(text, command, json!({}))
            })
            .with_strict_json(),
        ]
    }

    fn get_activation_hint(&self) -> &'static str {
        "restart Copilot CLI and trust the directory"
    }

    fn get_chat_protocol(&self) -> Option<ChatProtocol> {
        Some(ChatProtocol::Respond)
    }

    fn get_payload_names(&self) -> &'static PayloadNames {
        &PAYLOAD_NAMES
    }

    /// An MCP tool is named `SERVER-TOOL`, and no built-in tool has a hyphen.
    fn normalize_payload(&self, payload: Value) -> Option<Value> {
        Some(mark_mcp_tool(convert_permission_notification(payload), "-"))
    }

    fn list_marker_variables(&self) -> &'static [&'static str] {
        &["COPILOT_AGENT_SESSION_ID"]
    }

    /// Copilot CLI also runs Claude Code's hooks. It sets the variable for hooks, but not for shell commands.
    fn is_payload_sender(&self, _payload: &Value) -> bool {
        read_env_path("COPILOT_PROJECT_DIR").is_some()
    }

    fn build_hook_output(&self, payload: &HookPayload, feedback: Option<&str>) -> Option<Value> {
        if payload.is_stop() {
            return super::claude::build_stop_output(payload, feedback?);
        }
        Some(json!({"additionalContext": feedback?}))
    }

    fn build_confirmation_output(&self, confirmation: &Confirmation) -> Value {
        json!({"permissionDecision": "deny", "permissionDecisionReason": confirmation.get_reason()})
    }
}

fn rewrite_hooks(old_text: &str, launch_command: Option<&LaunchCommand>) -> Result<String> {
    let hooks = launch_command.into_iter().flat_map(|launch_command| {
        let command = launch_command.build_hook_command(CopilotCli.get_name());
        HOOK_EVENTS.map(|event| HookEntry {
            event,
            value: json!({"type": "command", "command": command, "timeoutSec": HOOK_TIMEOUT_SECONDS}),
        })
    });

    let settings = JsonSettings::parse(old_text)?;
    settings.set_hooks(hooks.collect())?;
    settings.add_hooks_version();
    Ok(settings.into_text())
}
