//! The result of a failed guard, and its conversion to an error.

use belay_proto::{ErrorCode, GuardKind, RequestError};

use crate::Excerpt;

/// A mistake that a guard detected in an edit.
#[derive(Clone, Debug, PartialEq)]
pub struct GuardViolation {
    pub guard: GuardKind,
    pub message: String,
    /// How to correct the edit. It does not mention the `allow` field, which only belay's requests have.
    pub advice: &'static str,
    /// The 1-based number of the responsible edit, if the guard checked a single edit.
    pub edit_number: Option<usize>,
    /// The affected lines of the new text.
    pub excerpt: Option<Excerpt>,
}

impl GuardViolation {
    pub(super) fn new(guard: GuardKind, message: &str, advice: &'static str) -> Self {
        Self {
            guard,
            message: message.into(),
            advice,
            edit_number: None,
            excerpt: None,
        }
    }

    /// Returns the error code that corresponds to `self.guard`.
    pub fn get_error_code(&self) -> ErrorCode {
        match self.guard {
            GuardKind::Duplicate => ErrorCode::DuplicateDetected,
            GuardKind::SplitToken => ErrorCode::SplitToken,
            GuardKind::Placeholder => ErrorCode::Placeholder,
            GuardKind::EditMarkers => ErrorCode::EditMarkers,
            GuardKind::ReadOnly => ErrorCode::ReadOnly,
        }
    }

    /// Builds an error whose suggestion is the advice, followed by how to bypass the guard.
    pub fn to_error(&self) -> RequestError {
        let Self { advice, guard, .. } = self;
        self.to_error_without_allow_hint().with_suggestion(format!(
            "{advice} If this is intended, resend the request with \"allow\": [\"{guard}\"]."
        ))
    }

    /// Builds an error whose suggestion is only the advice, for edits that another tool applied.
    pub fn to_error_without_allow_hint(&self) -> RequestError {
        let error = RequestError::new(self.get_error_code(), &self.message)
            .with_suggestion(self.advice)
            .with_details(|details| details.edit = self.edit_number);
        match self.excerpt.clone() {
            Some(excerpt) => excerpt.attach_to(error),
            None => error,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn to_error_appends_allow_hint_to_advice() {
        let violation = GuardViolation::new(GuardKind::SplitToken, "message", "Advice.");
        assert_eq!(
            violation.to_error_without_allow_hint().suggestion.unwrap(),
            "Advice."
        );

        let suggestion = violation.to_error().suggestion.unwrap();
        assert!(suggestion.starts_with("Advice. "));
        assert!(suggestion.contains(r#""allow": ["split_token"]"#));
    }
}
