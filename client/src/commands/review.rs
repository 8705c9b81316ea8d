//! `belay review`.

mod prompts;

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
};

use belay_proto::{
    RequestError,
    response::FileAction,
    review::{
        AcceptHunksRequest, HunkSelector, PendingFile, PendingHunk, RejectHunksRequest,
        ReviewRequest,
    },
    turn::ChangeSpec,
};
use clap::Args;

use crate::{
    Result,
    args::revision::resolve_change,
    daemon::send_request,
    output::{
        Output,
        change::format_author,
        diff::style_diff,
        style::{BOLD, DIM, Styler, format_count},
    },
};

/// The number of hexadecimal digits in a hunk's ID.
const ID_LENGTH: usize = 12;

/// Accept or reject the hunks that agents wrote.
///
/// A hunk is pending until you accept, revert, rewrite or commit it. On a terminal, the command asks about each
/// pending hunk. Otherwise it prints them.
#[derive(Args)]
pub struct Review {
    /// Select these hunks, files and directories. The default is the whole workspace.
    #[arg(value_name = "ID|PATH")]
    targets: Vec<PathBuf>,
    /// Select the hunks of this turn or change. @1 is the latest turn.
    #[arg(long, value_name = "N|@N")]
    turn: Vec<ChangeSpec>,
    /// Mark the selected hunks as reviewed.
    #[arg(long, conflicts_with = "reject")]
    accept: bool,
    /// Revert the selected hunks as one undo. Requires a selection.
    #[arg(long)]
    reject: bool,
    /// With --reject, print the diff and write nothing.
    #[arg(long, requires = "reject")]
    dry_run: bool,
}

impl Review {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let selectors = self.resolve_selectors()?;
        if self.reject {
            let response = send_request(RejectHunksRequest {
                selectors,
                dry_run: self.dry_run,
            })?;
            return Ok(output.print_write_summary(&response));
        }
        if self.accept {
            let response = send_request(AcceptHunksRequest { selectors })?;
            output.print_warnings(&response.warnings);
            output.print_response(&response, || {
                format!(
                    "accepted {}\n",
                    format_count(response.accepted.len(), "hunk")
                )
            });
            return Ok(ExitCode::SUCCESS);
        }

        let response = send_request(ReviewRequest { selectors })?;
        output.print_warnings(&response.warnings);
        if !output.is_json
            && !response.files.is_empty()
            && io::stdin().is_terminal()
            && io::stdout().is_terminal()
        {
            return prompts::review_interactively(output, &response.files);
        }
        output.print_response(&response, || {
            format_files(&response.files, Styler::for_stdout())
        });
        Ok(ExitCode::SUCCESS)
    }

    /// Returns the selectors of the arguments. With both targets and turns, a hunk must match one of each.
    fn resolve_selectors(&self) -> Result<Vec<HunkSelector>> {
        let targets: Vec<HunkSelector> = self.targets.iter().cloned().map(parse_target).collect();
        let turns = self
            .turn
            .iter()
            .map(|spec| resolve_change(*spec).map(HunkSelector::Turn))
            .collect::<Result<Vec<_>>>()?;
        if targets.is_empty() || turns.is_empty() {
            return Ok([targets, turns].concat());
        }
        let list_ids = |selectors| -> Result<std::collections::BTreeSet<String>> {
            let files = send_request(ReviewRequest { selectors })?.files;
            Ok(files
                .into_iter()
                .flat_map(|file| file.hunks)
                .map(|hunk| hunk.id)
                .collect())
        };
        let ids: Vec<_> = list_ids(targets)?
            .intersection(&list_ids(turns)?)
            .cloned()
            .map(HunkSelector::Id)
            .collect();
        if ids.is_empty() {
            return Err(RequestError::invalid_request(
                "--turn has no pending hunk among the selected IDs and paths",
            ));
        }
        Ok(ids)
    }
}

/// Returns an ID if `target` has the form of one and is no existing path.
fn parse_target(target: PathBuf) -> HunkSelector {
    match target.to_str() {
        Some(text)
            if text.len() == ID_LENGTH
                && text.bytes().all(|byte| byte.is_ascii_hexdigit())
                && target.symlink_metadata().is_err() =>
        {
            HunkSelector::Id(text.into())
        }
        _ => HunkSelector::Path(target.into()),
    }
}

fn format_files(files: &[PendingFile], styler: Styler) -> String {
    let hunks: Vec<String> = files
        .iter()
        .flat_map(|file| {
            file.hunks
                .iter()
                .map(move |hunk| format_hunk(file, hunk, styler) + "\n")
        })
        .collect();
    if hunks.is_empty() {
        return "no pending hunks\n".into();
    }
    format!(
        "{}{} in {}\n",
        hunks.concat(),
        format_count(hunks.len(), "pending hunk"),
        format_count(files.len(), "file")
    )
}

/// Formats a heading with the location, ID and author of `hunk`, and its diff.
fn format_hunk(file: &PendingFile, hunk: &PendingHunk, styler: Styler) -> String {
    let suffix = match file.action {
        FileAction::Created => " (created)".into(),
        FileAction::Deleted => " (deleted)".into(),
        _ if hunk.added + hunk.removed == 0 => String::new(),
        _ => format!(":{}", hunk.start_line),
    };
    let turn = hunk.turn.map_or_else(
        || format!("change {}", hunk.change),
        |turn| format!("turn {turn}"),
    );
    let prompt = hunk
        .prompt
        .as_ref()
        .map_or_default(|prompt| format!(": {prompt}"));
    let location = format!("{}{suffix}", file.path);
    let details = format!(
        "{}  {turn} by {}{prompt}",
        hunk.id,
        format_author(&hunk.author)
    );
    let mut text = format!(
        "{}  {}\n",
        styler.apply_style(BOLD, &location),
        styler.apply_style(DIM, &details)
    );
    for line in style_diff(&hunk.diff) {
        text.extend(
            line.iter()
                .map(|(style, segment)| styler.apply_style(*style, segment)),
        );
        text.push('\n');
    }
    text
}
