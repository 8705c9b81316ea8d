//! The adapter for Factory's Droid.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use belay_proto::hook::Confirmation;
use serde_json::{Value, json};

use super::{
    AgentAdapter, LaunchCommand, SettingsFile, SettingsScope,
    hook::{
        chat::ChatProtocol,
        repair::{Repair, RepairClient, ReplaceTool},
    },
    json_settings::{HOOK_TIMEOUT_SECONDS, HookEntry, JsonSettings},
    normalization::{convert_permission_notification, mark_mcp_tool},
    payload::PayloadNames,
    server_settings::rewrite_server,
};
use crate::{Result, user::read_env_path};

/// Matches the tools that can write files. An MCP tool is named `SERVER___TOOL`.
const TOOL_MATCHER: &str = "Edit|MultiEdit|Create|ApplyPatch|Execute|.*___.*";
/// Also matches the read tool, of which only the end is reported.
const TOOL_END_MATCHER: &str = "Read|Edit|MultiEdit|Create|ApplyPatch|Execute|.*___.*";
/// The limit for the first line of a transcript, which describes the session.
const MAX_HEADER_BYTES: u64 = 64 << 10;
/// Droid matches an edit against the file with its secrets masked, so belay cannot predict a target that has this text.
const SECRET_MASK: &str = "****";

const EDIT_TOOL: ReplaceTool = ReplaceTool {
    old_field: "old_str",
    new_field: "new_str",
    replace_all_field: Some("change_all"),
    repair_event: Some("PreToolUse"),
    masks_secrets: true,
    ..ReplaceTool::DEFAULT
};

const PAYLOAD_NAMES: PayloadNames = PayloadNames {
    prompt_events: &["UserPromptSubmit"],
    tool_start_events: &["PreToolUse"],
    permission_events: &["PermissionRequest"],
    tool_end_events: &["PostToolUse"],
    stop_events: &["Stop"],
    session_end_events: &["SessionEnd"],
    edit_tools: &["Edit", "MultiEdit", "Create", "ApplyPatch"],
    overwrite_tools: &["Create"],
    read_tools: &["Read"],
    shell_tools: &["Execute"],
    patch_fields: &["input", "patch"],
    ..PayloadNames::DEFAULT
};

pub struct Droid;

impl AgentAdapter for Droid {
    fn get_name(&self) -> &'static str {
        "droid"
    }

    fn list_aliases(&self) -> &'static [&'static str] {
        &["factory"]
    }

    fn get_user_directory(&self, home: &Path) -> PathBuf {
        read_env_path("FACTORY_HOME_OVERRIDE")
            .unwrap_or_else(|| home.into())
            .join(".factory")
    }

    fn get_settings_directory(&self, scope: &SettingsScope) -> PathBuf {
        match scope {
            SettingsScope::Project(project) => project.join(".factory"),
            SettingsScope::User(home) => self.get_user_directory(home),
        }
    }

    fn list_settings_files(&self, scope: &SettingsScope) -> Vec<SettingsFile> {
        let directory = self.get_settings_directory(scope);
        vec![
            SettingsFile::new(directory.join("hooks.json"), rewrite_hooks).with_commented_json(),
            SettingsFile::new(directory.join("mcp.json"), |text, command| {
                rewrite_server(text, command, json!({}))
            })
            .with_commented_json(),
        ]
    }

    fn get_activation_hint(&self) -> &'static str {
        "restart Droid"
    }

    fn get_chat_protocol(&self) -> Option<ChatProtocol> {
        Some(ChatProtocol::Stop)
    }

    fn get_payload_names(&self) -> &'static PayloadNames {
        &PAYLOAD_NAMES
    }

    fn normalize_payload(&self, mut payload: Value) -> Option<Value> {
        if let Some(parent_id) = read_parent_session_id(&payload) {
            payload["agent_id"] = std::mem::replace(&mut payload["session_id"], parent_id.into());
        }
        // `droid exec` reports no prompt, so the start of a session begins a turn, and starts watching the project.
        if payload["hook_event_name"] == "SessionStart" && payload["source"] != "compact" {
            payload["hook_event_name"] = "UserPromptSubmit".into();
        }
        Some(mark_mcp_tool(
            convert_permission_notification(payload),
            "___",
        ))
    }

    /// Droid reports no failed call, so the hook denies an edit that would fail, with the diagnostic as the reason.
    fn repair_edit(&self, client: &RepairClient) -> Option<Repair> {
        let target = client.payload.get_json()["tool_input"][EDIT_TOOL.old_field].as_str()?;
        if client.payload.get_event_name() != "PreToolUse" || target.contains(SECRET_MASK) {
            return None;
        }
        let repair = EDIT_TOOL
            .repair_call(client)
            .or_else(|| EDIT_TOOL.request_repair(client, true))?;
        Some(match repair {
            Repair::Diagnostic(text) => {
                Repair::Output(self.build_confirmation_output(&Confirmation::Deny(text)))
            }
            output @ Repair::Output(_) => output,
        })
    }

    fn list_marker_variables(&self) -> &'static [&'static str] {
        &["FACTORY_EXEC_TARGET_AUTONOMY", "BUN_PTY_LIB"]
    }
}

/// Returns the session that started the subagent of `payload`. Only the subagent's transcript names it.
fn read_parent_session_id(payload: &Value) -> Option<String> {
    let transcript = File::open(payload["transcript_path"].as_str()?).ok()?;
    let mut lines = BufReader::new(transcript.take(MAX_HEADER_BYTES)).lines();
    let header: Value = serde_json::from_str(&lines.next()?.ok()?).ok()?;
    header["callingSessionId"].as_str().map(Into::into)
}

fn rewrite_hooks(old_text: &str, launch_command: Option<&LaunchCommand>) -> Result<String> {
    let settings = JsonSettings::parse(old_text)?;
    settings.set_top_level_hooks(launch_command.map_or_default(list_hooks))?;
    Ok(settings.into_text())
}

fn list_hooks(launch_command: &LaunchCommand) -> Vec<HookEntry> {
    let command = launch_command.build_hook_command(Droid.get_name());
    [
        ("SessionStart", None),
        ("UserPromptSubmit", None),
        ("PreToolUse", Some(TOOL_MATCHER)),
        ("Notification", None),
        ("PostToolUse", Some(TOOL_END_MATCHER)),
        ("Stop", None),
        ("SessionEnd", None),
    ]
    .map(|(event, matcher)| HookEntry::new_group(event, matcher, &command, HOOK_TIMEOUT_SECONDS))
    .into()
}
