//! The limits on the work and the output size of a request.

use belay_proto::{ErrorCode, RequestError};
use belay_text::{
    size_limit::check_size_limit,
    work::{self, Interruption},
};

use crate::{Result, errors::convert_size_limit_error};

/// The work limit of a request, in the units of [`work::charge_work`].
const MAX_WORK_UNITS: u64 = 12_000_000_000;
/// The maximum number of occurrences that one request replaces in one file.
pub const MAX_OCCURRENCES: usize = 10_000_000;

/// Runs `compute`, which must not write files. Fails if it exceeds the work limit or `is_cancelled`
/// returns true.
pub fn run_bounded<T>(
    is_cancelled: &dyn Fn() -> bool,
    compute: impl FnOnce() -> Result<T>,
) -> Result<T> {
    work::run_bounded(MAX_WORK_UNITS, is_cancelled, compute).map_err(describe_interruption)?
}

/// Like [`run_bounded`] without the work limit, for requests whose work is proportional to the history that they read.
pub fn run_cancellable<T>(
    is_cancelled: &dyn Fn() -> bool,
    compute: impl FnOnce() -> Result<T>,
) -> Result<T> {
    work::run_bounded(u64::MAX, is_cancelled, compute).map_err(describe_interruption)?
}

fn describe_interruption(interruption: Interruption) -> RequestError {
    match interruption {
        Interruption::LimitExceeded => {
            RequestError::new(ErrorCode::TooLarge, "the request exceeds the work limit")
                .with_suggestion(
                    "Send fewer edits per request, with short targets that match exactly.",
                )
        }
        Interruption::Cancelled => RequestError::new(
            ErrorCode::DaemonFailed,
            "the request was cancelled: the client disconnected or the daemon stopped",
        ),
    }
}

/// Checks that a text may grow from `old_size` to `new_size` bytes.
pub fn check_growth(old_size: usize, new_size: usize) -> Result<()> {
    check_size_limit(old_size, new_size).map_err(convert_size_limit_error)
}
