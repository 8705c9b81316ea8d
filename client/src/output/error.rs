//! The text representation of errors.

use belay_proto::RequestError;

use super::style::{DIM, ERROR, Styler, escape_line, escape_lines};

/// Formats each failure in `error` with its location, code, quoted lines and suggestion.
pub fn format_error(error: &RequestError, styler: Styler) -> String {
    let failures = error.list_failures();
    let mut text = String::new();

    for failure in failures {
        let details = &failure.details;
        let label = if failure.error_code.get_exit_status() == 1 {
            "refused:"
        } else {
            "error:"
        };
        text += &format!("{} ", styler.apply_style(ERROR, label));
        if let Some(path) = &failure.path {
            text += &format!("{}: ", escape_line(&path.to_string()));
        }
        if let Some(edit_number) = details.edit
            && (edit_number > 1 || failures.len() > 1)
        {
            text += &format!("edit {edit_number}: ");
        }
        let code = styler.apply_style(DIM, &format!("[{}]", failure.error_code));
        text += &format!("{} {code}\n", escape_lines(&failure.message));

        let quoted_lines = details.text.as_deref().unwrap_or_default().lines();
        for (line_number, line) in (details.start_line.unwrap_or(1)..).zip(quoted_lines) {
            let gutter = styler.apply_style(DIM, &format!("{line_number:>6} |"));
            text += &format!("{gutter} {}\n", escape_lines(line));
        }

        for line in details
            .differences
            .iter()
            .chain(&details.output)
            .flatten()
            .chain(&failure.suggestion)
        {
            text += &format!("  {}\n", escape_lines(line));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use belay_proto::ErrorCode;
    use insta::assert_snapshot;

    use super::*;
    use crate::output::json::{ResultView, format_json_line};

    fn build_combined_error() -> RequestError {
        let mismatch = RequestError::new(ErrorCode::TargetNotFound, "the target was not found")
            .with_path("a.py")
            .with_suggestion("Quote the current lines.")
            .with_details(|details| {
                details.edit = Some(1);
                details.start_line = Some(9);
                details.text = Some("x = 1\ny = 2\n".into());
                details.differences = Some(vec!["line 9: expected `x = 0`".into()]);
            });
        let missing_file =
            RequestError::new(ErrorCode::FileNotFound, "no such file").with_path("b.py");
        RequestError::combine_errors(vec![mismatch, missing_file]).unwrap_err()
    }

    #[test]
    fn format_error_lists_every_failure() {
        assert_snapshot!(format_error(&build_combined_error(), Styler::PLAIN));
    }

    #[test]
    fn format_error_escapes_control_characters() {
        let error =
            RequestError::new(ErrorCode::DiskFailed, "cannot write \x1b[2J").with_path("a\nb");
        assert_snapshot!(format_error(&error, Styler::PLAIN));
    }

    #[test]
    fn error_json_omits_unset_details() {
        assert_snapshot!(format_json_line(&ResultView::from_error(
            &build_combined_error()
        )));
    }
}
