//! The adapter for Cursor.

use belay_proto::hook::Confirmation;
use serde_json::{Value, json};

use super::{
    AgentAdapter, LaunchCommand, SettingsFile, SettingsScope,
    hook::{chat::ChatProtocol, repair::ReplaceTool},
    json_settings::{HOOK_TIMEOUT_SECONDS, HookEntry, JsonSettings},
    payload::{HookPayload, PayloadNames},
    server_settings,
};
use crate::Result;

const PAYLOAD_NAMES: PayloadNames = PayloadNames {
    prompt_events: &["beforeSubmitPrompt"],
    tool_start_events: &["preToolUse"],
    tool_end_events: &["postToolUse", "postToolUseFailure"],
    stop_events: &["stop"],
    session_end_events: &["sessionEnd"],
    edit_tools: &["Write", "Delete", "StrReplace", "ApplyPatch"],
    overwrite_tools: &["Write"],
    read_tools: &["Read"],
    shell_tools: &["Shell"],
    session_fields: &["conversation_id"],
    turn_fields: &["generation_id"],
    directory_pointers: &["/cwd", "/workspace_roots/0"],
    command_directory_fields: &["working_directory", "cwd"],
    path_fields: &["file_path", "path", "target_file"],
    // Cursor documents `updated_input` only together with a permission decision.
    replace_tool: Some(ReplaceTool {
        name: "StrReplace",
        path_field: "path",
        is_failure: |payload| payload["failure_type"] == "error",
        ..ReplaceTool::DEFAULT
    }),
    ..PayloadNames::DEFAULT
};

pub struct Cursor;

impl AgentAdapter for Cursor {
    fn get_name(&self) -> &'static str {
        "cursor"
    }

    fn list_executables(&self) -> Vec<&'static str> {
        vec!["cursor", "cursor-agent"]
    }

    fn list_settings_files(&self, scope: &SettingsScope) -> Vec<SettingsFile> {
        let directory = self.get_settings_directory(scope);
        vec![
            SettingsFile::new(directory.join("hooks.json"), rewrite_hooks),
            SettingsFile::new(directory.join("mcp.json"), rewrite_server),
        ]
    }

    fn get_activation_hint(&self) -> &'static str {
        "reopen the project in Cursor and trust it"
    }

    fn get_chat_protocol(&self) -> Option<ChatProtocol> {
        Some(ChatProtocol::Stop)
    }

    fn get_payload_names(&self) -> &'static PayloadNames {
        &PAYLOAD_NAMES
    }

    fn normalize_payload(&self, mut payload: Value) -> Option<Value> {
        if payload["failure_type"] == "permission_denied" {
            payload["hook_event_name"] = "PermissionDenied".into();
        }
        if let Some(milliseconds) = payload["duration"].as_f64() {
            payload["duration_ms"] = (milliseconds.ceil() as u64).into();
        }
        Some(payload)
    }

    fn list_marker_variables(&self) -> &'static [&'static str] {
        &["CURSOR_AGENT"]
    }

    /// Cursor also runs the hooks that are configured for Claude Code.
    fn is_payload_sender(&self, payload: &Value) -> bool {
        payload.get("cursor_version").is_some()
    }

    fn build_confirmation_output(&self, confirmation: &Confirmation) -> Value {
        let reason = confirmation.get_reason();
        json!({"permission": "deny", "user_message": reason, "agent_message": reason})
    }

    fn build_hook_output(&self, payload: &HookPayload, feedback: Option<&str>) -> Option<Value> {
        match feedback {
            Some(text) if payload.is_prompt() => {
                Some(json!({"continue": true, "additional_context": text}))
            }
            Some(text) => Some(json!({"additional_context": text})),
            None => payload.is_prompt().then(|| json!({"continue": true})),
        }
    }
}

fn rewrite_hooks(old_text: &str, launch_command: Option<&LaunchCommand>) -> Result<String> {
    let settings = JsonSettings::parse(old_text)?;
    settings.set_hooks(launch_command.map(list_hooks).unwrap_or_default())?;
    // Cursor ignores a hooks file that has no version.
    settings.add_hooks_version();
    Ok(settings.into_text())
}

fn list_hooks(launch_command: &LaunchCommand) -> Vec<HookEntry> {
    let command = launch_command.build_hook_command(Cursor.get_name());
    let value = json!({"command": command, "timeout": HOOK_TIMEOUT_SECONDS});
    [
        "beforeSubmitPrompt",
        "preToolUse",
        "postToolUse",
        "postToolUseFailure",
        "stop",
        "sessionEnd",
    ]
    .map(|event| HookEntry {
        event,
        value: value.clone(),
    })
    .into()
}

fn rewrite_server(old_text: &str, launch_command: Option<&LaunchCommand>) -> Result<String> {
    server_settings::rewrite_server(old_text, launch_command, json!({"type": "stdio"}))
}
