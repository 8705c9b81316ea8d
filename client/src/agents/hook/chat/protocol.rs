//! The hook outputs that keep a prompt from the model and show a text to the user.

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum ChatProtocol {
    /// A `block` decision, as in Claude Code.
    Block,
    /// `continue: false`, which stops the agent.
    Stop,
    /// A response in place of the model's.
    Respond,
    /// belay's own plugin blocks the prompt.
    Plugin,
}

impl ChatProtocol {
    pub fn build_output(self, text: &str) -> Value {
        match self {
            Self::Block => json!({"decision": "block", "reason": text}),
            Self::Stop => json!({"continue": false, "stopReason": text, "user_message": text}),
            Self::Respond => json!({"handled": true, "responseContent": text}),
            Self::Plugin => json!({"hookSpecificOutput": {"commandOutput": text}}),
        }
    }
}
