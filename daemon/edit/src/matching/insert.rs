//! Locates edits with an empty target: the content of a new file, and hunks that only add lines.

use belay_proto::{ErrorCode, RequestError};
use belay_text::lines::find_line_end;

use super::{Match, Matcher};
use crate::{Result, buffer::Splice, line_edit::build_whole_line_splice};

impl Matcher<'_> {
    /// Returns the insertion at the hunk's line number, after its anchor, or at the end of the
    /// file.
    pub(super) fn find_insertion_point(&self) -> Result<Match> {
        let replacement = &self.edit.replacement;
        let offset = match &self.edit.hunk {
            _ if self.text.is_empty() => {
                return Ok(Match::new_exact(
                    0..0,
                    Splice {
                        span: 0..0,
                        text: replacement.clone(),
                    },
                ));
            }
            None => {
                return Err(RequestError::new(
                    ErrorCode::FileExists,
                    "an empty target only creates a file, but this file is not empty",
                )
                .with_suggestion(
                    "Set the target to the text to replace, or to a line adjacent to the insertion.",
                ));
            }
            Some(hunk) => match (hunk.line, self.resolve_anchors().as_deref()) {
                (Some(line), _) if line <= self.buffer.count_original_lines() + 1 => self
                    .buffer
                    .map_original_offset(self.buffer.find_original_line_start(line)),
                (None, _) if hunk.anchors.is_empty() || hunk.is_at_end => self.text.len(),
                (None, Some([anchor])) => find_line_end(self.text, *anchor),
                (None, Some(anchors)) => {
                    return Err(self.build_ambiguity_error(
                        &anchors
                            .iter()
                            .map(|offset| *offset..*offset)
                            .collect::<Vec<_>>(),
                    ));
                }
                _ => {
                    return Err(RequestError::new(
                        ErrorCode::TargetNotFound,
                        "the line that the hunk header specifies is not in the file",
                    )
                    .with_suggestion("Add a few context lines to the hunk."));
                }
            },
        };
        Ok(Match::new_exact(
            offset..offset,
            build_whole_line_splice(self.text, offset..offset, replacement),
        ))
    }
}
