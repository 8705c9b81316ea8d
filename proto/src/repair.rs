//! The repair of a call to an agent's own edit tool, whose target does not occur in the file.

use serde::{Deserialize, Serialize};

use crate::FsPath;

/// Asks the daemon to resolve the replacements of one call. It writes no file.
#[derive(Debug, Serialize, Deserialize)]
pub struct RepairRequest {
    pub session: String,
    /// The agent within the session that makes the call. It is empty for the main agent.
    pub subagent_id: String,
    pub path: FsPath,
    /// Each applies to the current file, independently of the others.
    pub replacements: Vec<Replacement>,
    /// Whether the tool matches with CRLF converted to LF, and restores CRLF when it writes.
    pub normalizes_crlf: bool,
    /// Whether the agent may show the repaired input to the model.
    pub is_input_visible: bool,
    /// Whether the agent masks secrets in what the model reads, so that the response must reveal no text of the file.
    pub masks_secrets: bool,
    /// Whether the tool has already failed, so that the response can only explain the failure.
    pub has_failed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    pub old_text: String,
    pub new_text: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RepairResponse {
    Unchanged,
    /// The replacements to run in place of the request's, in the same order.
    Repaired(Vec<Replacement>),
    /// The explanation of the failure, for the model.
    Diagnostic(String),
}
