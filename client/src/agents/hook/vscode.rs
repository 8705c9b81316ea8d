//! The adapter for VS Code's agent mode, which runs the hooks of Claude Code and of Copilot CLI and needs no setup.

use std::env;

use serde_json::Value;

use super::chat::ChatProtocol;
use crate::agents::{AgentAdapter, SettingsFile, SettingsScope, find_agent, payload::PayloadNames};

pub const NAME: &str = "vscode";
/// The agent whose hook files VS Code treats as its own.
pub const SETTINGS_OWNER_NAME: &str = "copilot";

const PAYLOAD_NAMES: PayloadNames = PayloadNames {
    edit_tools: &[
        "create_file",
        "replace_string_in_file",
        "multi_replace_string_in_file",
        "insert_edit_into_file",
        "edit_notebook_file",
    ],
    shell_tools: &["run_in_terminal"],
    session_fields: &["session_id", "sessionId"],
    path_fields: &["filePath"],
    ..PayloadNames::DEFAULT
};

pub struct VsCode;

impl AgentAdapter for VsCode {
    fn get_name(&self) -> &'static str {
        NAME
    }

    fn list_settings_files(&self, scope: &SettingsScope) -> Vec<SettingsFile> {
        find_agent(SETTINGS_OWNER_NAME).map_or_default(|agent| agent.list_settings_files(scope))
    }

    fn get_activation_hint(&self) -> &'static str {
        "reload the window in VS Code"
    }

    fn get_chat_protocol(&self) -> Option<ChatProtocol> {
        Some(ChatProtocol::Stop)
    }

    fn get_payload_names(&self) -> &'static PayloadNames {
        &PAYLOAD_NAMES
    }

    fn normalize_payload(&self, mut payload: Value) -> Option<Value> {
        if let Some(replacements) = payload["tool_input"]["replacements"].as_array() {
            let paths = replacements
                .iter()
                .map(|replacement| replacement["filePath"].clone())
                .collect();
            payload["tool_input"]["filePath"] = paths;
        }
        Some(payload)
    }
}

/// Returns whether VS Code sent `payload` to the hook of the agent named `agent_name`.
pub fn is_sender(agent_name: &str, payload: &Value) -> bool {
    // Claude Code's own extension runs in the extension host too, but sends no timestamp.
    ["claude", SETTINGS_OWNER_NAME].contains(&agent_name)
        && payload["timestamp"].is_string()
        && (payload["transcript_path"]
            .as_str()
            .is_some_and(|path| path.contains("copilot-chat"))
            || env::var("VSCODE_CRASH_REPORTER_PROCESS_TYPE")
                .is_ok_and(|process_type| process_type == "extensionHost"))
}
