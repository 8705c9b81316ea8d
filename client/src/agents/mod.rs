//! Integration with coding agents.
//!
//! Everything specific to an agent is in its adapter. To support another agent, implement [`AgentAdapter`] in a new
//! file and add it to [`AGENTS`].

mod claude;
mod claude_plugin;
mod cline;
mod codex;
mod copilot;
mod cursor;
mod droid;
mod gemini;
pub mod hook;
mod json_settings;
mod launch_command;
mod normalization;
mod opencode;
mod payload;
mod pi;
mod plugin;
mod qwen;
mod server_settings;
mod settings_file;

use std::path::{Path, PathBuf};

use belay_proto::hook::Confirmation;
use itertools::Itertools;
use serde_json::Value;

use self::{
    hook::{
        chat::{ChatProtocol, SlashCommandFormat},
        repair::{Repair, RepairClient},
    },
    payload::{HookPayload, PayloadNames},
};
pub use self::{
    launch_command::LaunchCommand,
    settings_file::{SettingsFile, SettingsScope},
};
use crate::user;

pub type Agent = &'static dyn AgentAdapter;

/// The supported agents.
pub const AGENTS: &[Agent] = &[
    &claude::ClaudeCode,
    &codex::Codex,
    &gemini::GeminiCli,
    &cursor::Cursor,
    &opencode::OpenCode,
    &copilot::CopilotCli,
    &cline::Cline,
    &droid::Droid,
    &pi::Pi,
    &qwen::QwenCode,
];

/// An agent's name, detection, settings files and hook protocol.
pub trait AgentAdapter: Sync {
    /// Returns the name used on the command line and as the author of the agent's changes.
    fn get_name(&self) -> &'static str;

    /// Returns other names that `belay setup` accepts.
    fn list_aliases(&self) -> &'static [&'static str] {
        &[]
    }

    /// Returns the executables whose presence in `PATH` shows that the agent is installed.
    fn list_executables(&self) -> Vec<&'static str> {
        vec![self.get_name()]
    }

    /// Returns the directory of the user-level settings.
    fn get_user_directory(&self, home: &Path) -> PathBuf {
        home.join(format!(".{}", self.get_name()))
    }

    /// Returns the directory of the settings for `scope`.
    fn get_settings_directory(&self, scope: &SettingsScope) -> PathBuf {
        match scope {
            SettingsScope::Project(project) => project.join(format!(".{}", self.get_name())),
            SettingsScope::User(home) => self.get_user_directory(home),
        }
    }

    /// Returns the files that configure belay's hooks and MCP server for `scope`, the hooks' file first.
    ///
    /// `belay setup` decides for each file whether its launch command is portable, and whether git ignores it.
    fn list_settings_files(&self, scope: &SettingsScope) -> Vec<SettingsFile>;

    /// Returns what the user must do after `belay setup` for the settings to take effect.
    fn get_activation_hint(&self) -> &'static str;

    /// Returns what `belay setup` tells the user about a plugin that it installs outside the project.
    fn get_plugin_notice(&self) -> Option<&'static str> {
        None
    }

    /// Returns the name of a setting in `settings_text` that disables all hooks.
    fn find_hook_disabling_setting(&self, _settings_text: &str) -> Option<&'static str> {
        None
    }

    /// Returns the project directory that the agent passes to MCP servers in the environment.
    fn read_project_directory(&self) -> Option<PathBuf> {
        None
    }

    /// Returns the event, tool and field names of the agent's hook payloads.
    fn get_payload_names(&self) -> &'static PayloadNames;

    /// Converts `payload` to the shape that [`HookPayload`] reads. Returns `None` for an event that must not be reported.
    fn normalize_payload(&self, payload: Value) -> Option<Value> {
        Some(payload)
    }

    /// Returns the environment variables that the agent sets for its shell commands.
    fn list_marker_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Returns whether `payload` is from this agent, even if the hook command names another.
    ///
    /// Such a payload is dropped if this agent also has hooks in its own settings.
    fn is_payload_sender(&self, _payload: &Value) -> bool {
        false
    }

    /// Returns the JSON that the hook prints, with the daemon's `feedback` for the model.
    fn build_hook_output(&self, payload: &HookPayload, feedback: Option<&str>) -> Option<Value> {
        claude::build_hook_output(payload, feedback)
    }

    /// Adds a `message` for the user to the result of [`Self::build_hook_output`].
    fn add_user_message(&self, output: &mut Value, message: String) {
        output["systemMessage"] = message.into();
    }

    /// Returns how a hook keeps a prompt from the model, or `None` if it cannot.
    fn get_chat_protocol(&self) -> Option<ChatProtocol> {
        None
    }

    /// Returns `None` if the agent reads no command files. A plugin can register the command itself.
    fn get_slash_command_format(&self) -> Option<SlashCommandFormat> {
        None
    }

    /// Returns `None` unless the payload of `client` is about an inexact edit that belay can repair or explain.
    fn repair_edit(&self, client: &RepairClient) -> Option<Repair> {
        self.get_payload_names()
            .replace_tool
            .as_ref()?
            .repair_call(client)
    }

    /// Returns whether a hook can make the agent ask the user to confirm a tool call.
    fn can_ask_user(&self) -> bool {
        false
    }

    /// Returns the JSON that makes the agent ask about a tool call, or deny it.
    fn build_confirmation_output(&self, confirmation: &Confirmation) -> Value {
        claude::build_confirmation_output(confirmation)
    }

    /// Returns whether the agent has a user-level settings directory or an executable in `PATH`.
    fn is_installed(&self) -> bool {
        user::get_home_directory().is_ok_and(|home| self.get_user_directory(&home).is_dir())
            || self
                .list_executables()
                .iter()
                .any(|name| which::which(name).is_ok())
    }
}

/// Finds an agent by its name or an alias, ignoring case.
pub fn find_agent(name: &str) -> Option<Agent> {
    AGENTS.iter().copied().find(|agent| {
        agent
            .list_aliases()
            .iter()
            .chain(&[agent.get_name()])
            .any(|candidate| candidate.eq_ignore_ascii_case(name))
    })
}

/// Returns the names of all agents, separated by commas.
pub fn format_agent_names() -> String {
    AGENTS.iter().map(|agent| agent.get_name()).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewrite_text_is_idempotent_and_reversible_for_every_agent() {
        let project = tempfile::tempdir().unwrap();
        let scope = SettingsScope::Project(project.path().into());
        let launch_command = LaunchCommand {
            program: "/opt/my tools/belay".into(),
            belay_home: Some("/state".into()),
        };

        for file in AGENTS
            .iter()
            .flat_map(|agent| agent.list_settings_files(&scope))
        {
            let installed = file.rewrite_text("", Some(&launch_command)).unwrap();
            assert!(installed.contains(&launch_command.program), "{installed}");
            assert_eq!(
                file.rewrite_text(&installed, Some(&launch_command))
                    .unwrap(),
                installed
            );
            assert_eq!(file.rewrite_text(&installed, None).unwrap(), "");
        }
    }

    #[test]
    fn find_agent_accepts_aliases_in_any_case() {
        assert_eq!(
            find_agent("Claude-Code").map(|agent| agent.get_name()),
            Some("claude")
        );
        assert!(find_agent("unknown").is_none());
    }
}
