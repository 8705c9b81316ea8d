//! The output of commands that write files.

use std::process::ExitCode;

use belay_proto::response::{UnrevertedPath, WriteResponse};

use super::{
    Output,
    change::format_written_file,
    diff::print_diff,
    style::{BOLD, DIM, ERROR, Styler, escape_line, format_count},
};

/// The number of files to list, except in a dry run, which lists all.
const MAX_LISTED_FILES: usize = 30;
/// The exit status of a command that reverted only a part of its target.
const EXIT_INCOMPLETE: u8 = 4;

impl Output {
    /// Prints the diff, warnings and files of `response`, and returns the command's exit status.
    pub fn print_write_summary(self, response: &WriteResponse) -> ExitCode {
        if !self.is_json
            && let Some(diff) = &response.diff
        {
            print_diff(diff.as_bytes());
        }
        self.print_warnings(&response.warnings);
        self.print_response(response, || {
            format_write_summary(response, Styler::for_stdout())
        });

        if response.incomplete.is_empty() {
            ExitCode::SUCCESS
        } else {
            EXIT_INCOMPLETE.into()
        }
    }
}

fn format_write_summary(response: &WriteResponse, styler: Styler) -> String {
    let mut text = match response.change {
        Some(change) => styler.apply_style(BOLD, &format!("change {change}")),
        None if !response.files.is_empty() => "Dry run: nothing was written.".into(),
        None if response.incomplete.is_empty() && response.notes.is_empty() => {
            "Nothing to do: the files are already in that state.".into()
        }
        None => "Nothing was written.".into(),
    } + "\n";

    let max_files = if response.dry_run {
        usize::MAX
    } else {
        MAX_LISTED_FILES
    };
    for file in response.files.iter().take(max_files) {
        text += &format!("  {}", format_written_file(file, styler));
        if let Some((added, removed)) = file.added.zip(file.removed) {
            let short_hash = file
                .content_hash
                .map(|hash| format!("  {:.19}", hash.to_string()))
                .unwrap_or_default();
            text += &styler.apply_style(DIM, &format!("  +{added} -{removed}{short_hash}"));
        }
        text += "\n";
    }
    if response.files.len() > max_files {
        text += &format!(
            "  and {}\n",
            format_count(response.files.len() - max_files, "more file")
        );
    }

    text += &format_notes(&response.notes);
    for UnrevertedPath { path, reason } in &response.incomplete {
        text += &format!(
            "{} {}\n",
            styler.apply_style(ERROR, "not reverted:"),
            escape_line(&format!("{path}: {reason}"))
        );
    }
    text
}

pub(super) fn format_notes(notes: &[String]) -> String {
    notes
        .iter()
        .map(|note| format!("note: {}\n", escape_line(note)))
        .collect()
}
