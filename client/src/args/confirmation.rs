//! The `--yes` flag and confirmation prompts on the terminal.

use std::io::{self, IsTerminal};

use belay_proto::{ErrorCode, RequestError, request::TypedRequest};
use clap::Args;

use crate::{
    Result,
    daemon::send_request,
    output::{Output, style::escape_lines},
};

/// The `--yes` flag.
#[derive(Args, Clone, Copy)]
pub struct ConfirmationArgs {
    /// Do not ask for confirmation.
    #[arg(short, long)]
    pub yes: bool,
}

impl ConfirmationArgs {
    /// Returns whether the command is interactive: on a terminal, with neither `--yes` nor `--json`.
    pub fn can_prompt(self, output: Output) -> bool {
        !self.yes && !output.is_json && io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// Sends a request, and prompts if the daemon requires confirmation.
    ///
    /// `build_request` receives the value of the request's `require_confirmation` field.
    pub fn send_with_confirmation<R: TypedRequest>(
        self,
        output: Output,
        build_request: impl Fn(bool) -> R,
    ) -> Result<R::Response> {
        match send_request(build_request(self.can_prompt(output))) {
            // A question about one change has more answers than to cancel, so the caller asks it.
            Err(error)
                if error.error_code == ErrorCode::NeedsConfirmation
                    && error.details.change.is_none() =>
            {
                confirm_continuation(&error)?;
                send_request(build_request(false))
            }
            result => result,
        }
    }
}

/// Prints `question` on stderr and returns whether the answer is yes.
pub fn prompt_yes_no(question: &str) -> Result<bool> {
    Ok(matches!(
        prompt_for_answer(question)?.as_deref(),
        Some("y" | "yes")
    ))
}

/// Prints `question` on stderr and returns the answer in lowercase, or `None` at the end of the input.
pub fn prompt_for_answer(question: &str) -> Result<Option<String>> {
    eprint!("{} [y/N] ", escape_lines(question));

    let mut answer = String::new();
    let byte_count = io::stdin().read_line(&mut answer)?;
    Ok((byte_count > 0).then(|| answer.trim().to_lowercase()))
}

/// Asks `question` and fails with `needs_confirmation` unless the answer is yes.
pub fn require_confirmation(question: &str) -> Result<()> {
    if prompt_yes_no(question)? {
        Ok(())
    } else {
        Err(build_cancellation_error(ErrorCode::NeedsConfirmation))
    }
}

/// Asks whether to continue despite `error`, the daemon's request for confirmation, and fails unless the answer is yes.
pub fn confirm_continuation(error: &RequestError) -> Result<()> {
    require_confirmation(&format!("{}.\nContinue?", error.message))
}

pub fn build_cancellation_error(error_code: ErrorCode) -> RequestError {
    RequestError::new(error_code, "canceled at the prompt; nothing changed")
}
