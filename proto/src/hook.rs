//! What an agent's hook reports, and the daemon's answer.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{ContentHash, FsPath};

/// The time after which a hook exits without feedback. The daemon continues to process the request.
pub const HOOK_TIMEOUT: Duration = Duration::from_secs(4);

/// An event from an agent's hook. [`Caller::author`] names the agent.
#[derive(Debug, Serialize, Deserialize)]
pub struct HookRequest {
    pub session: String,
    /// The agent within the session that the event is about. It is empty for the main agent.
    pub subagent_id: String,
    /// The agent's own ID for the turn, if it provides one.
    pub turn: Option<String>,
    /// The agent's home directory.
    pub home: FsPath,
    /// The environment variables that the agent sets for its commands. They identify a job that has lost its parent.
    pub marker_variables: Vec<String>,
    pub step: HookEvent,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum HookEvent {
    /// The user submitted a prompt. Contains its first line. A prompt that the agent injects is not reported.
    Prompt(String),
    ToolStart(ToolCall),
    /// The agent asks the user whether to run a call that has started. `None` means the newest call.
    PermissionRequest(Option<CallReference>),
    /// The call will not run. `None` means the newest call.
    ToolDenied(Option<CallReference>),
    /// The call has run, whether or not it succeeded.
    ToolEnd(ToolCall),
    /// All calls of one model response have ended, and so have their hooks.
    BatchEnd,
    /// The agent or the subagent has finished or was interrupted. Other subagents can work on.
    Stop,
    SessionEnd,
    /// A tool has shown these files to the model. It opens no attribution scope.
    FilesRead(Vec<FsPath>),
}

/// Refers to the open call with this id, or else to the newest with this label.
#[derive(Debug, Serialize, Deserialize)]
pub struct CallReference {
    pub id: String,
    pub label: String,
}

/// An editor's report about one of its files.
#[derive(Debug, Serialize, Deserialize)]
pub struct EditorRequest {
    pub path: FsPath,
    pub event: EditorEvent,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum EditorEvent {
    /// The file is open, so that a save can follow. It can be repeated.
    Open,
    /// The user saved the file. If the hash of the saved bytes is given, the report counts only if the file has it.
    Save(Option<ContentHash>),
    Close,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub label: String,
    /// The files that an edit tool targets. `None` for other tools, which may write anywhere.
    pub edited_paths: Option<Vec<FsPath>>,
    /// Whether an edit tool replaces the whole file, so that it can overwrite lines that the model has not seen.
    pub is_overwrite: bool,
    /// The command of a shell tool.
    pub command: Option<ShellCommand>,
    /// At the end of the call, how long the tool ran, without the wait for approval.
    pub duration: Option<Duration>,
    /// The files that can configure the agent's hooks: absolute, or relative to the project root.
    pub settings_paths: Vec<FsPath>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ShellCommand {
    pub script: String,
    /// The command's working directory, if it differs from the agent's.
    pub directory: Option<FsPath>,
    /// The environment variables that `script` can depend on.
    pub variables: HashMap<String, String>,
    /// Whether the agent can ask the user to confirm the command.
    pub can_ask: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct HookResponse {
    /// The feedback to pass to the model.
    pub text: Option<String>,
    /// A warning to show to the user.
    pub user_message: Option<String>,
    pub confirmation: Option<Confirmation>,
}

/// Stops a command that would destroy content that cannot be restored. Each variant contains the reason.
#[derive(Debug, Serialize, Deserialize)]
pub enum Confirmation {
    Ask(String),
    Deny(String),
}

impl Confirmation {
    pub fn get_reason(&self) -> &str {
        let (Self::Ask(reason) | Self::Deny(reason)) = self;
        reason
    }
}
