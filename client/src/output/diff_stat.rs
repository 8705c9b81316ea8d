//! Text for the line counts of a diff.

use belay_proto::{event::DiffSummary, response::FileDiffStat};
use unicode_width::UnicodeWidthStr;

use super::style::{ERROR, SUCCESS, Styler, escape_line, format_count, pad_to_width};

/// Longer paths do not widen the column of the others.
const MAX_PATH_WIDTH: usize = 60;

pub fn sum_line_counts(files: &[FileDiffStat]) -> DiffSummary {
    DiffSummary {
        added: files.iter().map(|file| file.added).sum(),
        removed: files.iter().map(|file| file.removed).sum(),
    }
}

/// Formats `counts` as `+3 -1`.
pub fn format_line_counts(counts: DiffSummary, styler: Styler) -> String {
    format!(
        "{} {}",
        styler.apply_style(SUCCESS, &format!("+{}", counts.added)),
        styler.apply_style(ERROR, &format!("-{}", counts.removed))
    )
}

/// Formats one line for each of `files`, and one with the totals.
pub fn format_diff_stat(files: &[FileDiffStat], styler: Styler) -> String {
    let format_path = |file: &FileDiffStat| {
        let source = file
            .moved_from
            .as_ref()
            .map_or_default(|source| format!("{source} -> "));
        escape_line(&format!("{source}{}", file.path)).into_owned()
    };
    let paths: Vec<String> = files.iter().map(format_path).collect();
    let path_width = paths
        .iter()
        .map(|path| path.width().min(MAX_PATH_WIDTH))
        .max()
        .unwrap_or(0);

    let mut text = String::new();
    for (file, path) in files.iter().zip(&paths) {
        let counts = if file.binary {
            "binary".into()
        } else {
            format_line_counts(
                DiffSummary {
                    added: file.added,
                    removed: file.removed,
                },
                styler,
            )
        };
        text += &format!("{} | {counts}\n", pad_to_width(path, path_width));
    }
    let totals = format_line_counts(sum_line_counts(files), styler);
    text + &format!("{} changed, {totals}\n", format_count(files.len(), "file"))
}
