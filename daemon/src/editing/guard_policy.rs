//! Decides the consequence of guard violations, both for `apply` and for edits that an agent's own tool made.

use std::path::PathBuf;

use belay_edit::GuardViolation;
use belay_proto::{GuardKind, RequestError};

use crate::config::GuardMode;

/// The `safe_ai_edits` setting, combined with the guards that a request bypasses.
#[derive(Clone, Copy)]
pub struct GuardPolicy<'a> {
    pub mode: GuardMode,
    pub bypassed_guards: &'a [GuardKind],
}

/// A guard violation, and the absolute path of the file that has it.
#[derive(Clone, Debug)]
pub struct FileViolation {
    pub path: PathBuf,
    pub violation: GuardViolation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GuardAction {
    /// No violation applies.
    Accept,
    /// Keep the edit, and report its violations.
    Warn,
    /// Reject the edit, or revert it if it is already on disk.
    Reject,
}

impl GuardPolicy<'_> {
    /// Returns `false` if running the guards cannot affect the result.
    pub fn is_enabled(&self) -> bool {
        self.mode != GuardMode::Off
    }

    /// Removes the `violations` that this policy ignores, and returns the action for the remaining ones.
    pub fn evaluate_violations(&self, violations: &mut Vec<FileViolation>) -> GuardAction {
        violations.retain(|file| {
            self.is_enabled() && !self.bypassed_guards.contains(&file.violation.guard)
        });
        if violations.is_empty() {
            GuardAction::Accept
        } else if self.mode == GuardMode::Observe {
            GuardAction::Warn
        } else {
            GuardAction::Reject
        }
    }
}

impl FileViolation {
    /// Returns the engine's diagnostic for the violation, with the path.
    pub fn to_error(&self) -> RequestError {
        self.violation.to_error().with_path(&self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the action for one `Placeholder` violation, and the number of violations that remain.
    fn evaluate_placeholder(
        mode: GuardMode,
        bypassed_guards: &[GuardKind],
    ) -> (GuardAction, usize) {
        let violation = GuardViolation {
            guard: GuardKind::Placeholder,
            message: String::new(),
            advice: "",
            edit_number: None,
            excerpt: None,
        };
        let mut violations = vec![FileViolation {
            path: "/a".into(),
            violation,
        }];
        let action = GuardPolicy {
            mode,
            bypassed_guards,
        }
        .evaluate_violations(&mut violations);
        (action, violations.len())
    }

    #[test]
    fn evaluate_violations_follows_guard_mode() {
        assert_eq!(
            evaluate_placeholder(GuardMode::On, &[]),
            (GuardAction::Reject, 1)
        );
        assert_eq!(
            evaluate_placeholder(GuardMode::Observe, &[]),
            (GuardAction::Warn, 1)
        );
        assert_eq!(
            evaluate_placeholder(GuardMode::Off, &[]),
            (GuardAction::Accept, 0)
        );
    }

    #[test]
    fn evaluate_violations_ignores_only_bypassed_guards() {
        assert_eq!(
            evaluate_placeholder(GuardMode::On, &[GuardKind::Placeholder]),
            (GuardAction::Accept, 0)
        );
        assert_eq!(
            evaluate_placeholder(GuardMode::On, &[GuardKind::Duplicate]),
            (GuardAction::Reject, 1)
        );
    }
}
