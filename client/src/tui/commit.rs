//! The preview and the outcome of a commit.

use belay_proto::ChangeId;

use super::{
    actions::Operation,
    dialog::Dialog,
    document::{Document, LineKind, sanitize_text},
    model::{Model, build_error_document},
    row_list::Row,
};
use crate::{
    Result,
    git::commit::{CommitOptions, CommitReport, commit_turns},
    output::style::format_count,
};

impl Model {
    /// Shows the dry run of `options`, with the choices that change its scope or message.
    pub fn preview_commit(&mut self, options: &CommitOptions) {
        let mut dialog = match commit_turns(CommitOptions {
            dry_run: true,
            ..options.clone()
        }) {
            Ok(report) => {
                let turns = list_turns(&report);
                let subject = match turns[..] {
                    [turn] => format!("turn {turn}"),
                    _ => format!(
                        "{} as {}",
                        format_count(turns.len(), "turn"),
                        format_count(report.commits.len(), "commit")
                    ),
                };
                let pending_count: usize = turns
                    .iter()
                    .map(|turn| self.pending.list_hunks(&Row::Turn(*turn)).len())
                    .sum();
                let mut document = Document::default();
                if pending_count > 0 {
                    document.push_warnings(&[format!(
                        "this includes {} that you have not accepted",
                        format_count(pending_count, "hunk")
                    )]);
                }
                push_report(&mut document, &report);

                let mut dialog = Dialog::new(format!("Commit {subject}?"), document);
                dialog.add_choice('y', "yes", Operation::Commit(options.clone(), turns));
                if !options.is_each_turn {
                    dialog.add_choice(
                        'm',
                        "write another message",
                        Operation::EditCommitMessage(options.clone()),
                    );
                }
                dialog
            }
            Err(error) => Dialog::new("Cannot commit", build_error_document(&error)),
        };
        for (key, label, is_each_turn) in [
            ('a', "all uncommitted turns, as one commit", false),
            ('e', "each uncommitted turn, as its own commit", true),
        ] {
            if !options.turns.is_empty()
                || options.is_each_turn != is_each_turn && !dialog.choices.is_empty()
            {
                dialog.add_choice(
                    key,
                    label,
                    Operation::PreviewCommit(CommitOptions {
                        is_each_turn,
                        ..CommitOptions::default()
                    }),
                );
            }
        }
        self.dialog = Some(dialog);
    }

    /// Commits, unless `options` no longer selects exactly `previewed_turns`.
    pub fn execute_commit(
        &mut self,
        options: CommitOptions,
        previewed_turns: &[ChangeId],
    ) -> Result<()> {
        if options.turns.is_empty()
            && list_turns(&commit_turns(CommitOptions {
                dry_run: true,
                ..options.clone()
            })?) != previewed_turns
        {
            self.status_message = Some("The turns have changed. Nothing was committed.".into());
            self.preview_commit(&options);
            return Ok(());
        }

        let report = commit_turns(options)?;
        let summary = match &report.commits[..] {
            [commit] => format!(
                "Committed {:.8}: {}",
                commit.commit.as_deref().unwrap_or_default(),
                commit.subject
            ),
            commits => format!("Made {}.", format_count(commits.len(), "commit")),
        };
        let mut document = Document::default();
        push_report(&mut document, &report);
        self.report_outcome(
            summary,
            document,
            !report.warnings.is_empty() || !report.output.trim().is_empty(),
        );
        Ok(())
    }
}

fn list_turns(report: &CommitReport) -> Vec<ChangeId> {
    report
        .commits
        .iter()
        .flat_map(|commit| commit.turns.iter().copied())
        .collect()
}

fn push_report(document: &mut Document, report: &CommitReport) {
    document.push_warnings(&report.warnings);
    document.push_text(LineKind::Text, &report.output);
    for commit in &report.commits {
        let id_prefix = commit
            .commit
            .as_ref()
            .map(|id| format!("{id:.8} "))
            .unwrap_or_default();
        document.push_text(LineKind::FileHeader, &(id_prefix + &commit.subject));
        for path in &commit.files {
            document.push_text(
                LineKind::Text,
                &format!("  {}", sanitize_text(&path.to_string())),
            );
        }
    }
}
