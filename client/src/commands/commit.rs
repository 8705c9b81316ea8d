//! `belay commit`.

use std::{process::ExitCode, sync::Arc};

use belay_proto::turn::ChangeSpec;
use clap::{Args, builder::NonEmptyStringValueParser};
use signal_hook::consts::SIGINT;

use crate::{
    Result,
    args::revision::resolve_change,
    git::commit::{CommitOptions, CommitReport, commit_turns},
    output::{
        Output,
        style::{escape_line, escape_lines, format_count},
    },
};

/// Commit agents' turns to git, without your own edits.
///
/// The working tree and what you have staged stay as they are. git's hooks, signing and filters apply.
#[derive(Args)]
pub struct Commit {
    /// The turns to commit, by number or as @N [default: all that are neither committed nor undone].
    #[arg(value_name = "N")]
    turns: Vec<ChangeSpec>,
    /// Make one commit for each turn.
    #[arg(long)]
    each_turn: bool,
    /// Use this message instead of the prompt. With --each-turn, it follows each prompt.
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    message: Option<String>,
    /// List the commits without making them.
    #[arg(long)]
    dry_run: bool,
}

impl Commit {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let turns = self
            .turns
            .into_iter()
            .map(resolve_change)
            .collect::<Result<_>>()?;
        // Ctrl-C ends only git, whose failure rolls back the earlier commits.
        signal_hook::flag::register(SIGINT, Arc::default())?;
        let report = commit_turns(CommitOptions {
            turns,
            is_each_turn: self.each_turn,
            message: self.message,
            dry_run: self.dry_run,
        })?;
        if !output.is_json {
            eprint!("{}", escape_lines(&report.output));
        }
        output.print_warnings(&report.warnings);
        output.print_response(&report, || format_report(&report));
        Ok(ExitCode::SUCCESS)
    }
}

fn format_report(report: &CommitReport) -> String {
    let mut text = String::new();
    for commit in &report.commits {
        let action = commit
            .commit
            .as_ref()
            .map_or("would commit".into(), |id| format!("committed {id:.7}"));
        text += &format!(
            "{action}: {} ({}, {})\n",
            escape_line(&commit.subject),
            format_count(commit.turns.len(), "turn"),
            format_count(commit.files.len(), "file")
        );
        for path in commit.files.iter().filter(|_| report.dry_run) {
            text += &format!("  {}\n", escape_line(&path.to_string()));
        }
    }
    text
}
