//! The adapter for Gemini CLI.

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
};

use belay_proto::hook::Confirmation;
use serde_json::{Value, json};

use super::{
    AgentAdapter, SettingsFile, SettingsScope,
    hook::{
        chat::{ChatProtocol, SlashCommandFormat},
        repair::ReplaceTool,
    },
    json_settings::{HOOK_TIMEOUT_SECONDS, HookEntry},
    payload::{HookPayload, PayloadNames},
};
use crate::user::read_env_path;

/// Matches the tools that can write files.
const TOOL_MATCHER: &str = "replace|write_file|run_shell_command|mcp_.*";
/// Also matches the read tool, of which only the end is reported.
const TOOL_END_MATCHER: &str = "read_file|replace|write_file|run_shell_command|mcp_.*";
const HOOK_TIMEOUT_MILLISECONDS: u64 = HOOK_TIMEOUT_SECONDS * 1000;
/// Bounds the search for an edit's file. Gemini CLI searches 50 directories, but does not count the ignored ones.
const MAX_SEARCH_DIRECTORY_COUNT: usize = 1000;

const PAYLOAD_NAMES: PayloadNames = PayloadNames {
    prompt_events: &["BeforeAgent"],
    tool_start_events: &["BeforeTool"],
    tool_end_events: &["AfterTool"],
    stop_events: &["AfterAgent"],
    session_end_events: &["SessionEnd"],
    edit_tools: &["replace", "write_file"],
    overwrite_tools: &["write_file"],
    read_tools: &["read_file"],
    shell_tools: &["run_shell_command"],
    command_directory_fields: &["dir_path"],
    replace_tool: Some(ReplaceTool {
        name: "replace",
        replace_all_field: Some("allow_multiple"),
        repair_event: Some("BeforeTool"),
        input_keys: &["hookSpecificOutput", "tool_input"],
        is_failure: |payload| !payload["tool_response"]["error"].is_null(),
        ..ReplaceTool::DEFAULT
    }),
    ..PayloadNames::DEFAULT
};

pub struct GeminiCli;

impl AgentAdapter for GeminiCli {
    fn get_name(&self) -> &'static str {
        "gemini"
    }

    fn list_aliases(&self) -> &'static [&'static str] {
        &["gemini-cli"]
    }

    fn get_user_directory(&self, home: &Path) -> PathBuf {
        read_env_path("GEMINI_CLI_HOME")
            .unwrap_or_else(|| home.into())
            .join(".gemini")
    }

    fn list_settings_files(&self, scope: &SettingsScope) -> Vec<SettingsFile> {
        SettingsFile::list_combined_settings(self, scope, list_hooks, json!({}))
    }

    fn get_activation_hint(&self) -> &'static str {
        "restart Gemini CLI and trust the directory"
    }

    fn get_chat_protocol(&self) -> Option<ChatProtocol> {
        Some(ChatProtocol::Block)
    }

    fn get_slash_command_format(&self) -> Option<SlashCommandFormat> {
        Some(SlashCommandFormat {
            file_name: "belay.toml",
            placeholder: "{{args}}",
        })
    }

    fn get_payload_names(&self) -> &'static PayloadNames {
        &PAYLOAD_NAMES
    }

    fn normalize_payload(&self, mut payload: Value) -> Option<Value> {
        if payload["notification_type"] == "ToolPermission" {
            match payload["details"]["type"].as_str()? {
                "exec" => {
                    payload["tool_name"] = "run_shell_command".into();
                    payload["tool_input"] = json!({"command": payload["details"]["command"]});
                }
                "edit" | "mcp" => {}
                _ => return None,
            }
            payload["hook_event_name"] = "PermissionRequest".into();
        } else if payload["tool_name"] == "replace"
            && let Some(paths) = find_replace_targets(&payload)
        {
            payload["tool_input"]["file_path"] = paths.into();
        }
        Some(payload)
    }

    fn list_marker_variables(&self) -> &'static [&'static str] {
        &["GEMINI_CLI"]
    }

    /// Gemini CLI drops the additional context of a failed call, so the feedback must extend the call's error.
    fn build_hook_output(&self, payload: &HookPayload, feedback: Option<&str>) -> Option<Value> {
        match payload.get_json()["tool_response"]["error"]["message"].as_str() {
            Some(error) => {
                Some(json!({"decision": "deny", "reason": format!("{error}\n\n{}", feedback?)}))
            }
            None => super::claude::build_hook_output(payload, feedback),
        }
    }

    fn build_confirmation_output(&self, confirmation: &Confirmation) -> Value {
        json!({"decision": "deny", "reason": confirmation.get_reason()})
    }
}

/// Returns the files that the relative path of a `replace` call can mean, if it names no file in the working directory.
///
/// Gemini CLI then edits the only file whose path ends with it, but passes the unresolved path to the hook.
fn find_replace_targets(payload: &Value) -> Option<Vec<String>> {
    let path = Path::new(payload["tool_input"]["file_path"].as_str()?);
    let working_directory = Path::new(payload["cwd"].as_str()?);
    if path.is_absolute() || working_directory.join(path).exists() {
        return None;
    }

    let mut targets = Vec::new();
    let mut directories = VecDeque::from([working_directory.to_owned()]);
    for _ in 0..MAX_SEARCH_DIRECTORY_COUNT {
        let Some(directory) = directories.pop_front() else {
            break;
        };
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            if !entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                targets.extend(
                    entry
                        .path()
                        .to_str()
                        .filter(|_| entry.path().ends_with(path))
                        .map(String::from),
                );
            } else if entry.file_name() != ".git" && entry.file_name() != "node_modules" {
                directories.push_back(entry.path());
            }
        }
    }
    targets.sort();
    (!targets.is_empty()).then_some(targets)
}

fn list_hooks(command: &str) -> Vec<HookEntry> {
    [
        ("BeforeTool", Some(TOOL_MATCHER)),
        ("AfterTool", Some(TOOL_END_MATCHER)),
        ("BeforeAgent", None),
        ("AfterAgent", None),
        ("Notification", None),
        ("SessionEnd", None),
    ]
    .map(|(event, matcher)| {
        HookEntry::new_group(event, matcher, command, HOOK_TIMEOUT_MILLISECONDS)
    })
    .into()
}
