//! The adapter for Qwen Code.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{
    AgentAdapter, SettingsFile, SettingsScope,
    hook::{
        chat::{ChatProtocol, SlashCommandFormat},
        repair::ReplaceTool,
    },
    json_settings::HookEntry,
    payload::PayloadNames,
};
use crate::user::read_env_path;

/// Matches the tools that can write files.
const TOOL_MATCHER: &str = "^(edit|write_file|notebook_edit|run_shell_command|monitor|mcp__.*)$";
/// Also matches the read tool, of which only the end is reported.
const TOOL_END_MATCHER: &str =
    "^(read_file|edit|write_file|notebook_edit|run_shell_command|monitor|mcp__.*)$";

const PAYLOAD_NAMES: PayloadNames = PayloadNames {
    prompt_events: &["UserPromptSubmit"],
    tool_start_events: &["PreToolUse"],
    permission_events: &["PermissionRequest"],
    denial_events: &["PermissionDenied"],
    tool_end_events: &["PostToolUse", "PostToolUseFailure"],
    batch_end_events: &["PostToolBatch"],
    stop_events: &["Stop", "StopFailure"],
    subagent_stop_events: &["SubagentStop"],
    session_end_events: &["SessionEnd"],
    injected_prompt_prefixes: &["<task-notification>"],
    edit_tools: &["edit", "write_file", "notebook_edit"],
    overwrite_tools: &["write_file"],
    read_tools: &["read_file"],
    shell_tools: &["run_shell_command", "monitor"],
    turn_fields: &["prompt_id"],
    command_directory_fields: &["directory"],
    path_fields: &["file_path", "notebook_path"],
    replace_tool: Some(ReplaceTool {
        is_failure: |payload| payload["hook_event_name"] == "PostToolUseFailure",
        ..ReplaceTool::DEFAULT
    }),
    ..PayloadNames::DEFAULT
};

pub struct QwenCode;

impl AgentAdapter for QwenCode {
    fn get_name(&self) -> &'static str {
        "qwen"
    }

    fn list_aliases(&self) -> &'static [&'static str] {
        &["qwen-code"]
    }

    fn get_user_directory(&self, home: &Path) -> PathBuf {
        read_env_path("QWEN_HOME").unwrap_or_else(|| home.join(".qwen"))
    }

    fn list_settings_files(&self, scope: &SettingsScope) -> Vec<SettingsFile> {
        // Without `alwaysLoadTools`, the model sees the tools only after a tool search.
        let server_options = json!({"alwaysLoadTools": true});
        SettingsFile::list_combined_settings(self, scope, list_hooks, server_options)
    }

    fn get_activation_hint(&self) -> &'static str {
        "restart Qwen Code and approve the project's hooks and MCP server"
    }

    fn find_hook_disabling_setting(&self, settings_text: &str) -> Option<&'static str> {
        super::claude::ClaudeCode.find_hook_disabling_setting(settings_text)
    }

    fn get_chat_protocol(&self) -> Option<ChatProtocol> {
        Some(ChatProtocol::Block)
    }

    fn get_slash_command_format(&self) -> Option<SlashCommandFormat> {
        Some(SlashCommandFormat {
            file_name: "belay.md",
            placeholder: "{{args}}",
        })
    }

    fn get_payload_names(&self) -> &'static PayloadNames {
        &PAYLOAD_NAMES
    }

    /// `prompt` can contain expanded files and reminders, so the text that the user typed takes precedence.
    fn normalize_payload(&self, mut payload: Value) -> Option<Value> {
        if let Some(prompt) = payload.get("submitted_prompt").cloned() {
            payload["prompt"] = prompt;
        }
        Some(payload)
    }

    fn list_marker_variables(&self) -> &'static [&'static str] {
        &["QWEN_CODE_TOOL_CALL_ID"]
    }
}

fn list_hooks(command: &str) -> Vec<HookEntry> {
    super::claude::list_common_hooks(command, TOOL_MATCHER, TOOL_END_MATCHER)
}
