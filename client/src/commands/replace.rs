//! `belay replace`.

use std::{path::PathBuf, process::ExitCode};

use clap::Args;
use serde_json::json;

use super::apply::EditArgs;
use crate::{Result, args::parse_line_range, output::Output};

/// Replace a string in one file.
#[derive(Args)]
pub struct Replace {
    /// The file to edit.
    file: PathBuf,
    /// The text to replace.
    #[arg(allow_hyphen_values = true)]
    old: String,
    /// The replacement text.
    #[arg(allow_hyphen_values = true)]
    new: String,
    /// Replace every occurrence.
    #[arg(long)]
    all: bool,
    /// Search only these lines.
    #[arg(long, value_name = "A:B", value_parser = parse_line_range)]
    lines: Option<(usize, usize)>,
    /// How closely OLD must match.
    #[arg(long, value_parser = ["auto", "exact", "whitespace", "levenshtein"])]
    mode: Option<String>,
    /// Fail unless the file has this content_hash.
    #[arg(long)]
    hash: Option<String>,
    #[command(flatten)]
    edit_args: EditArgs,
}

impl Replace {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let edit = json!({
            "target_string": self.old,
            "replacement_string": self.new,
            "all_occurrences": self.all,
            "line_range": self.lines,
            "fuzzy_mode": self.mode,
        });
        let request = json!({"content_hash": self.hash, "edits": [edit]});
        self.edit_args
            .apply_edit(request.to_string().into(), Some(self.file), output)
    }
}
