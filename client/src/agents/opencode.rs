//! The adapter for OpenCode, which has no command hooks. A plugin runs `belay hook` with payloads of its own.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{
    AgentAdapter, LaunchCommand, SettingsFile, SettingsScope,
    hook::{chat::ChatProtocol, repair::ReplaceTool},
    json_settings::JsonSettings,
    payload::PayloadNames,
    plugin::render_plugin,
};
use crate::{Result, user};

const PLUGIN_TEMPLATE: &str = include_str!("../../opencode/belay.ts");

const PAYLOAD_NAMES: PayloadNames = PayloadNames {
    prompt_events: &["UserPromptSubmit"],
    tool_start_events: &["PreToolUse"],
    permission_events: &["PermissionRequest"],
    denial_events: &["PermissionDenied"],
    tool_end_events: &["PostToolUse"],
    stop_events: &["Stop"],
    edit_tools: &["edit", "multiedit", "write", "patch", "apply_patch"],
    overwrite_tools: &["write"],
    read_tools: &["read"],
    shell_tools: &["bash"],
    command_directory_fields: &["workdir"],
    path_fields: &["filePath"],
    patch_fields: &["patchText"],
    replace_tool: Some(ReplaceTool {
        path_field: "filePath",
        old_field: "oldString",
        new_field: "newString",
        replace_all_field: Some("replaceAll"),
        repair_event: Some("PreToolUse"),
        ..ReplaceTool::DEFAULT
    }),
    ..PayloadNames::DEFAULT
};

pub struct OpenCode;

impl AgentAdapter for OpenCode {
    fn get_name(&self) -> &'static str {
        "opencode"
    }

    fn get_user_directory(&self, home: &Path) -> PathBuf {
        user::get_config_directory(home).join("opencode")
    }

    fn list_settings_files(&self, scope: &SettingsScope) -> Vec<SettingsFile> {
        let directory = self.get_settings_directory(scope);
        let config_directory = match scope {
            SettingsScope::Project(project) => project,
            SettingsScope::User(_) => &directory,
        };
        let jsonc_path = config_directory.join("opencode.jsonc");
        let server_path = if jsonc_path.exists() {
            jsonc_path
        } else {
            config_directory.join("opencode.json")
        };

        vec![
            SettingsFile::new(directory.join("plugins/belay.ts"), |_, command| {
                Ok(render_plugin(PLUGIN_TEMPLATE, command))
            }),
            SettingsFile::new(server_path, rewrite_server),
        ]
    }

    fn get_activation_hint(&self) -> &'static str {
        "restart OpenCode"
    }

    fn get_chat_protocol(&self) -> Option<ChatProtocol> {
        Some(ChatProtocol::Plugin)
    }

    fn get_payload_names(&self) -> &'static PayloadNames {
        &PAYLOAD_NAMES
    }

    fn list_marker_variables(&self) -> &'static [&'static str] {
        &["OPENCODE"]
    }
}

fn rewrite_server(old_text: &str, launch_command: Option<&LaunchCommand>) -> Result<String> {
    let server = launch_command.map(|command| {
        command.add_environment(
            "environment",
            json!({"type": "local", "command": [command.program, "mcp"]}),
        )
    });

    let settings = JsonSettings::parse(old_text)?;
    settings.set_server("mcp", server)?;
    Ok(settings.into_text())
}
