//! Formats what the review of an agent's edits tells the model. No text quotes a file.

use std::path::PathBuf;

use belay_text::format_list;

use super::edit_review::{EditFinding, EditNotice};
use crate::workspace::PathResolver;

const MAX_LISTED_ITEMS: usize = 10;
const REPEAT_HINT: &str =
    "If the write was intended as it was, repeat it exactly and belay will keep it.";

impl EditNotice {
    pub fn format_text(&self, paths: &PathResolver) -> String {
        let path = paths.to_display_path(&self.path);
        match &self.finding {
            EditFinding::Damage {
                damages,
                is_repaired,
            } => {
                let parts = format_list(
                    damages.iter().map(|damage| damage.describe_repair()),
                    MAX_LISTED_ITEMS,
                );
                match is_repaired {
                    true => format!(
                        "belay kept your change to {path}, and restored what the tool also rewrote: {parts}. Read the file again before you edit it. {REPEAT_HINT}"
                    ),
                    false => format!("The tool also rewrote other parts of {path}. Check {parts}."),
                }
            }
            EditFinding::UserEditsKept { conflict_lines } if conflict_lines.is_empty() => format!(
                "The user edited {path} after you last read it, so belay merged your write with those edits. Read the file again before you edit it. {REPEAT_HINT}"
            ),
            EditFinding::UserEditsKept { conflict_lines } => format!(
                "The user edited {path} after you last read it. belay kept those edits, and did NOT apply the parts of your write that conflict with them, near {}. Read the file again, and make those changes again.",
                format_list(
                    conflict_lines.iter().map(|line| format!("line {line}")),
                    MAX_LISTED_ITEMS
                )
            ),
            EditFinding::UserEditsOverwritten => format!(
                "Your write of {path} overwrote edits that the user saved after you last read it. Tell the user. `belay log {path}` lists the earlier versions."
            ),
            EditFinding::Warning(warning) => {
                format!("belay kept your edit of {path}, but {warning}. Check it.")
            }
        }
    }
}

/// Returns the report for the end of a turn, if there are any `files`. Each has the line of an error.
pub fn format_broken_files(files: &[(PathBuf, usize)], paths: &PathResolver) -> Option<String> {
    let locations = files
        .iter()
        .map(|(path, line)| format!("{} (near line {line})", paths.to_display_path(path)));
    (!files.is_empty()).then(|| {
        format!(
            "Your edits left a syntax error in {}. Fix it, or finish if the code is as intended. belay reports this only once.",
            format_list(locations, MAX_LISTED_ITEMS)
        )
    })
}
