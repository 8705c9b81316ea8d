//! The adapter for Claude Code. Several other agents accept its hook output format.

use std::path::{Path, PathBuf};

use belay_proto::hook::Confirmation;
use serde_json::{Value, json};

use super::{
    AgentAdapter, LaunchCommand, SettingsFile, SettingsScope,
    claude_plugin::list_plugin_files,
    hook::{
        chat::{ChatProtocol, SlashCommandFormat},
        repair::ReplaceTool,
    },
    json_settings::{HOOK_TIMEOUT_SECONDS, HookEntry, JsonSettings},
    payload::{HookPayload, PayloadNames, STOP_REASON_PREFIX},
    server_settings,
};
use crate::{
    Result,
    user::{self, read_env_path},
};

const CONFIG_DIRECTORY_ENV: &str = "CLAUDE_CONFIG_DIR";
/// Matches the tools that can write files.
const TOOL_MATCHER: &str = "Edit|MultiEdit|Write|NotebookEdit|Bash|PowerShell|mcp__.*";
/// Also matches the read tool, of which only the end is reported.
const TOOL_END_MATCHER: &str = "Read|Edit|MultiEdit|Write|NotebookEdit|Bash|PowerShell|mcp__.*";

const PAYLOAD_NAMES: PayloadNames = PayloadNames {
    prompt_events: &["UserPromptSubmit"],
    tool_start_events: &["PreToolUse"],
    tool_end_events: &["PostToolUse", "PostToolUseFailure"],
    permission_events: &["PermissionRequest"],
    denial_events: &["PermissionDenied"],
    batch_end_events: &["PostToolBatch"],
    stop_events: &["Stop", "StopFailure", "Interrupt"],
    subagent_stop_events: &["SubagentStop"],
    session_end_events: &["SessionEnd"],
    injected_prompt_prefixes: &["<task-notification>"],
    edit_tools: &["Edit", "MultiEdit", "Write", "NotebookEdit"],
    overwrite_tools: &["Write"],
    read_tools: &["Read"],
    shell_tools: &["Bash", "PowerShell"],
    turn_fields: &["prompt_id"],
    path_fields: &["file_path", "notebook_path"],
    replace_tool: Some(ReplaceTool {
        // The plugin sends this event.
        repair_event: Some("RepairEdit"),
        is_input_visible: false,
        ..ReplaceTool::DEFAULT
    }),
    ..PayloadNames::DEFAULT
};

pub struct ClaudeCode;

impl AgentAdapter for ClaudeCode {
    fn get_name(&self) -> &'static str {
        "claude"
    }

    fn list_aliases(&self) -> &'static [&'static str] {
        &["claude-code"]
    }

    fn get_user_directory(&self, home: &Path) -> PathBuf {
        read_env_path(CONFIG_DIRECTORY_ENV).unwrap_or_else(|| home.join(".claude"))
    }

    fn list_settings_files(&self, scope: &SettingsScope) -> Vec<SettingsFile> {
        let server_path = match scope {
            SettingsScope::Project(project) => project.join(".mcp.json"),
            SettingsScope::User(home) => read_env_path(CONFIG_DIRECTORY_ENV)
                .unwrap_or_else(|| home.clone())
                .join(".claude.json"),
        };
        let directory = self.get_settings_directory(scope);
        // Unlike `settings.json`, this file also applies when Claude Code starts in a subdirectory of the repository.
        let local_path = matches!(scope, SettingsScope::Project(_))
            .then(|| directory.join("settings.local.json"));
        let mut files = vec![
            SettingsFile::new(directory.join("settings.json"), rewrite_hooks)
                .with_local_path(local_path)
                .with_strict_json(),
            SettingsFile::new(server_path, rewrite_server).with_strict_json(),
        ];
        files.extend(match scope {
            SettingsScope::Project(project) => user::get_home_directory().map_or_default(|home| {
                list_plugin_files(&self.get_user_directory(&home), Some(project))
            }),
            SettingsScope::User(_) => list_plugin_files(&directory, None),
        });
        files
    }

    fn get_plugin_notice(&self) -> Option<&'static str> {
        Some(
            "a plugin in Claude Code's user directory repairs inexact edits; it is inactive outside watched projects, and --remove deletes it",
        )
    }

    fn get_activation_hint(&self) -> &'static str {
        "restart Claude Code; it asks once whether to use a project's MCP server"
    }

    fn find_hook_disabling_setting(&self, settings_text: &str) -> Option<&'static str> {
        let setting = "disableAllHooks";
        (JsonSettings::parse(settings_text)
            .ok()?
            .get_value(setting)?
            == true)
            .then_some(setting)
    }

    fn read_project_directory(&self) -> Option<PathBuf> {
        read_env_path("CLAUDE_PROJECT_DIR")
    }

    fn get_chat_protocol(&self) -> Option<ChatProtocol> {
        Some(ChatProtocol::Block)
    }

    fn get_slash_command_format(&self) -> Option<SlashCommandFormat> {
        Some(SlashCommandFormat {
            file_name: "belay.md",
            placeholder: "$ARGUMENTS",
        })
    }

    fn get_payload_names(&self) -> &'static PayloadNames {
        &PAYLOAD_NAMES
    }

    fn list_marker_variables(&self) -> &'static [&'static str] {
        &["CLAUDECODE", "CLAUDE_CODE_SESSION_ID"]
    }

    fn can_ask_user(&self) -> bool {
        true
    }
}

/// Converts `confirmation` to a permission decision. It is never `allow`, which would skip the user's own prompt.
pub fn build_confirmation_output(confirmation: &Confirmation) -> Value {
    let decision = match confirmation {
        Confirmation::Ask(_) => "ask",
        Confirmation::Deny(_) => "deny",
    };
    json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": confirmation.get_reason()}})
}

/// Wraps `feedback` in Claude Code's hook output. Without feedback, the hook prints nothing.
pub fn build_hook_output(payload: &HookPayload, feedback: Option<&str>) -> Option<Value> {
    if payload.is_stop() {
        return build_stop_output(payload, feedback?);
    }
    Some(
        json!({"hookSpecificOutput": {"hookEventName": payload.get_event_name(), "additionalContext": feedback?}}),
    )
}

/// Returns the decision that makes a finishing agent continue with `reason`, unless a hook has already done so.
pub fn build_stop_output(payload: &HookPayload, reason: &str) -> Option<Value> {
    payload
        .can_block_stop()
        .then(|| json!({"decision": "block", "reason": format!("{STOP_REASON_PREFIX}{reason}")}))
}

fn rewrite_hooks(old_text: &str, launch_command: Option<&LaunchCommand>) -> Result<String> {
    let settings = JsonSettings::parse(old_text)?;
    settings.set_hooks(launch_command.map(list_hooks).unwrap_or_default())?;
    Ok(settings.into_text())
}

fn list_hooks(launch_command: &LaunchCommand) -> Vec<HookEntry> {
    let command = launch_command.build_hook_command(ClaudeCode.get_name());
    let mut hooks = list_common_hooks(&command, TOOL_MATCHER, TOOL_END_MATCHER);
    hooks.push(HookEntry::new_group(
        "Interrupt",
        None,
        &command,
        HOOK_TIMEOUT_SECONDS,
    ));
    hooks
}

/// Returns the hooks that other agents have adopted. `tool_end_matcher` selects the tools of a successful call.
pub fn list_common_hooks(
    command: &str,
    tool_matcher: &str,
    tool_end_matcher: &str,
) -> Vec<HookEntry> {
    [
        ("PreToolUse", Some(tool_matcher)),
        ("PermissionRequest", Some(tool_matcher)),
        ("PermissionDenied", Some(tool_matcher)),
        ("PostToolUse", Some(tool_end_matcher)),
        ("PostToolUseFailure", Some(tool_matcher)),
        ("UserPromptSubmit", None),
        ("PostToolBatch", None),
        ("Stop", None),
        ("StopFailure", None),
        ("SubagentStop", None),
        ("SessionEnd", None),
    ]
    .map(|(event, matcher)| HookEntry::new_group(event, matcher, command, HOOK_TIMEOUT_SECONDS))
    .into()
}

fn rewrite_server(old_text: &str, launch_command: Option<&LaunchCommand>) -> Result<String> {
    // Without `alwaysLoad`, the model sees the tools only after a tool search.
    server_settings::rewrite_server(old_text, launch_command, json!({"alwaysLoad": true}))
}
