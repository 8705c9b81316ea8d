//! Replaces line ranges of their version.

use std::ops::Range;

use belay_text::lines::{convert_terminators, detect_terminator};

use crate::{Adaptation, ConflictCause};

/// The effect of one or more consecutive hunks of our change on their version.
pub struct Replacement {
    pub hunk_indexes: Range<usize>,
    pub base_lines: Range<usize>,
    pub their_lines: Range<usize>,
    /// The new text of `their_lines`. For a conflict, it is our text.
    pub text: String,
    pub conflict: Option<ConflictCause>,
    pub adaptations: Vec<Adaptation>,
}

impl Replacement {
    /// Gives the text the line endings of `theirs`, if those differ from the ones of `base`.
    pub fn convert_line_endings(&mut self, base: &[&str], theirs: &[&str]) {
        let terminators = get_terminator_near(base, self.base_lines.start)
            .zip(get_terminator_near(theirs, self.their_lines.start));
        if let Some((_, terminator)) =
            terminators.filter(|(old, new)| old != new && self.text.contains('\n'))
        {
            self.text = convert_terminators(&self.text, terminator).into();
            self.adaptations.push(Adaptation::LineEndings);
        }

        // Only one of the two versions ends its last line, and our change leaves that as it is.
        let is_terminated = |lines: &[&str], range: &Range<usize>| {
            lines[range.clone()].last().map(|line| line.ends_with('\n'))
        };
        match (
            is_terminated(base, &self.base_lines),
            is_terminated(theirs, &self.their_lines),
        ) {
            (Some(false), Some(true)) if !self.text.is_empty() && !self.text.ends_with('\n') => {
                self.text +=
                    get_terminator_near(theirs, self.their_lines.start).unwrap_or_default();
            }
            (Some(true), Some(false)) => self
                .text
                .truncate(belay_text::lines::strip_terminator(&self.text).len()),
            _ => {}
        }
    }
}

/// Applies `replacements`, which are sorted by their lines, to `theirs`. Conflicts are written only with `marker_labels`.
pub fn apply_replacements(
    theirs: &[&str],
    replacements: &[Replacement],
    marker_labels: Option<[&str; 2]>,
) -> String {
    let mut merged = String::new();
    let mut copied_count = 0;
    for replacement in replacements
        .iter()
        .filter(|replacement| replacement.conflict.is_none() || marker_labels.is_some())
    {
        let start = replacement.their_lines.start.max(copied_count);
        let end = replacement.their_lines.end.max(start);
        theirs[copied_count..start]
            .iter()
            .for_each(|line| append_text(&mut merged, line));
        copied_count = end;

        let Some([their_label, our_label]) =
            marker_labels.filter(|_| replacement.conflict.is_some())
        else {
            append_text(&mut merged, &replacement.text);
            continue;
        };
        let terminator = get_terminator_near(theirs, start).unwrap_or("\n");
        for text in [
            &format!("<<<<<<< {their_label}{terminator}"),
            &theirs[start..end].concat(),
            &format!("======={terminator}"),
            &replacement.text,
            &format!(">>>>>>> {our_label}{terminator}"),
        ] {
            append_text(&mut merged, text);
        }
    }
    theirs[copied_count..]
        .iter()
        .for_each(|line| append_text(&mut merged, line));
    merged
}

/// Returns the terminator of line `index`, or of the line before the last, since the last line may have none.
fn get_terminator_near(lines: &[&str], index: usize) -> Option<&'static str> {
    let line = lines.get(index.min(lines.len().saturating_sub(2)))?;
    Some(if line.ends_with("\r\n") { "\r\n" } else { "\n" })
}

/// Appends `text`. An unterminated previous line is terminated first.
fn append_text(merged: &mut String, text: &str) {
    if !text.is_empty() && !merged.is_empty() && !merged.ends_with('\n') {
        *merged += detect_terminator(merged, merged.len());
    }
    *merged += text;
}
