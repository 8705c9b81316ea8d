//! Formats the summary of what a workspace's journal protects.

use belay_proto::{
    protection::{ProtectionSummary, UnprotectedContent},
    response::UntrackedReason,
};

use super::style::{escape_line, format_bytes, format_count};

/// Returns one line about the protected content, and one about the unprotected content.
pub fn format_protection(summary: &ProtectionSummary) -> [String; 2] {
    let mut protected = format!(
        "Protected: {}, {}",
        format_count(summary.files, "file"),
        format_bytes(summary.bytes)
    );
    if summary.pending_files > 0 {
        protected += &format!(
            "; {} ({}) will be stored in the background",
            format_count(summary.pending_files, "ignored or large file"),
            format_bytes(summary.pending_bytes)
        );
    }

    let mut risks: Vec<String> = summary.largest_risks.iter().map(format_risk).collect();
    match summary.unprotected_paths - risks.len() {
        0 if risks.is_empty() => risks.push("nothing".into()),
        0 => {}
        omitted_count => risks.push(format!("and {omitted_count} more")),
    }
    [
        format!("{protected}."),
        format!("Not protected: {}.", risks.join(", ")),
    ]
}

fn format_risk(content: &UnprotectedContent) -> String {
    let reason = match (content.reason, content.bytes) {
        (UntrackedReason::Gitignore | UntrackedReason::TooLarge, Some(bytes)) => format!(
            "{}, over the budget: see `belay protect`",
            format_bytes(bytes)
        ),
        (UntrackedReason::Gitignore, None) => "too many files: see `belay protect`".into(),
        (UntrackedReason::Regenerable, _) => "regenerable".into(),
        (reason, _) => reason.to_string(),
    };
    format!("{} ({reason})", escape_line(&content.path.to_string()))
}
