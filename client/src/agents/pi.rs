//! The adapter for pi, which has no command hooks. An extension runs `belay hook` with payloads of its own.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{
    AgentAdapter, SettingsFile, SettingsScope,
    hook::{chat::ChatProtocol, repair::ReplaceTool},
    payload::PayloadNames,
    plugin::{hash_path, render_plugin, render_plugin_with_options},
    server_settings::rewrite_server,
};
use crate::user::read_env_path;

const EXTENSION_TEMPLATE: &str = include_str!("../../pi/belay.ts");
const EXTENSION_PATH: &str = "extensions/belay.ts";

const PAYLOAD_NAMES: PayloadNames = PayloadNames {
    prompt_events: &["UserPromptSubmit"],
    tool_start_events: &["PreToolUse"],
    denial_events: &["PermissionDenied"],
    tool_end_events: &["PostToolUse"],
    stop_events: &["Stop"],
    session_end_events: &["SessionEnd"],
    edit_tools: &["edit", "write"],
    overwrite_tools: &["write"],
    read_tools: &["read"],
    shell_tools: &["bash"],
    path_fields: &["path"],
    replace_tool: Some(ReplaceTool {
        path_field: "path",
        list_field: Some("edits"),
        old_field: "oldText",
        new_field: "newText",
        replace_all_field: None,
        repair_event: Some("PreToolUse"),
        ..ReplaceTool::DEFAULT
    }),
    ..PayloadNames::DEFAULT
};

pub struct Pi;

impl AgentAdapter for Pi {
    fn get_name(&self) -> &'static str {
        "pi"
    }

    /// An unrelated program is also named `pi`, so only the settings directory shows that the agent is installed.
    fn list_executables(&self) -> Vec<&'static str> {
        Vec::new()
    }

    fn get_user_directory(&self, home: &Path) -> PathBuf {
        read_env_path("PI_CODING_AGENT_DIR").unwrap_or_else(|| home.join(".pi/agent"))
    }

    fn list_settings_files(&self, scope: &SettingsScope) -> Vec<SettingsFile> {
        let directory = self.get_settings_directory(scope);
        let mut files = vec![
            SettingsFile::new(directory.join(EXTENSION_PATH), |_, command| {
                Ok(render_plugin(EXTENSION_TEMPLATE, command))
            }),
            // Without `exposure`, the model can call the tools only from a script.
            SettingsFile::new(directory.join("mcp.json"), |text, command| {
                rewrite_server(text, command, json!({"exposure": "direct"}))
            })
            .with_strict_json(),
        ];
        if let Some((project, user_directory)) = scope.get_subdirectory_locations(self) {
            files.push(describe_subdirectory_extension(&project, &user_directory));
        }
        files
    }

    fn get_activation_hint(&self) -> &'static str {
        "restart pi and trust the project"
    }

    fn get_chat_protocol(&self) -> Option<ChatProtocol> {
        Some(ChatProtocol::Plugin)
    }

    fn get_payload_names(&self) -> &'static PayloadNames {
        &PAYLOAD_NAMES
    }

    fn list_marker_variables(&self) -> &'static [&'static str] {
        &["PI_SESSION_ID"]
    }
}

/// Describes a user-level extension for the subdirectories of `project`, where pi reads no project settings.
fn describe_subdirectory_extension(project: &Path, user_directory: &Path) -> SettingsFile {
    let path = user_directory.join(format!("extensions/belay-{:016x}.ts", hash_path(project)));
    let options = json!({"subdirectories": {
        "project": project.to_string_lossy(),
        "userExtension": user_directory.join(EXTENSION_PATH).to_string_lossy(),
    }});
    SettingsFile::new(path, move |_, command| {
        // A file that must be portable cannot name the project.
        let command = command.filter(|command| !command.is_portable());
        Ok(render_plugin_with_options(
            EXTENSION_TEMPLATE,
            command,
            options.clone(),
        ))
    })
}
