//! The operations that modify files or the review state, with their previews and outcomes.

use belay_proto::{
    ChangeId, ErrorCode,
    request::{RestoreRequest, UndoRequest},
    response::WriteResponse,
    review::{AcceptHunksRequest, HunkSelector, RejectHunksRequest},
    write::{ConflictMode, GitMode, UncertainPolicy},
};

use super::{
    dialog::{Dialog, InputPurpose, TextInput},
    document::{Document, LineKind},
    model::{Model, build_error_document},
};
use crate::{
    Result,
    commands::undo::{list_conflict_choices, run_git_plan_durably},
    git::commit::CommitOptions,
    output::{
        change::format_written_file,
        style::{Styler, format_count},
    },
};

/// The number of files that a preview or an outcome lists.
const MAX_LISTED_FILES: usize = 200;

#[derive(Clone)]
pub enum Operation {
    Accept(Vec<HunkSelector>),
    /// Shows the dry run of a write, and asks for confirmation.
    Preview(Write),
    /// Performs a write whose dry run had these targets.
    Execute(Write, Vec<ChangeId>),
    PreviewCommit(CommitOptions),
    EditCommitMessage(CommitOptions),
    /// Makes a commit whose dry run had these turns.
    Commit(CommitOptions, Vec<ChangeId>),
}

/// A request that overwrites files.
#[derive(Clone)]
pub struct Write {
    /// An imperative phrase, such as `Undo turn 7`.
    pub title: String,
    pub request: WriteRequest,
}

#[derive(Clone)]
pub enum WriteRequest {
    Undo(UndoRequest),
    Restore(RestoreRequest),
    Reject(Vec<HunkSelector>),
}

impl Write {
    fn with_undo_request(&self, qualifier: &str, request: UndoRequest) -> Self {
        Self {
            title: format!("{} ({qualifier})", self.title),
            request: WriteRequest::Undo(request),
        }
    }
}

impl Model {
    pub fn run_operation(&mut self, operation: Operation) {
        // The commit's preview stays visible while the user types its message.
        if !matches!(operation, Operation::EditCommitMessage(_)) {
            self.dialog = None;
        }
        let result = match operation {
            Operation::Accept(selectors) => self.accept_hunks(selectors),
            Operation::Preview(write) => self.preview_write(&write),
            Operation::Execute(write, targets) => self.execute_write(&write, &targets),
            Operation::PreviewCommit(options) => return self.preview_commit(&options),
            Operation::EditCommitMessage(options) => {
                let text = options.message.clone().unwrap_or_default();
                self.text_input = Some(TextInput {
                    purpose: InputPurpose::CommitMessage(options),
                    text,
                });
                return;
            }
            Operation::Commit(options, turns) => self.execute_commit(options, &turns),
        };
        if let Err(error) = result {
            self.dialog = Some(Dialog::new("Failed", build_error_document(&error)));
        }
        // The next key must act on the new state.
        self.invalidate_data();
        self.refresh_pending_hunks(self.dialog.is_none());
        self.refresh_data();
    }

    fn accept_hunks(&mut self, selectors: Vec<HunkSelector>) -> Result<()> {
        let response = self
            .connection
            .send_request(AcceptHunksRequest { selectors })?;
        let summary = format!(
            "Accepted {}.",
            format_count(response.accepted.len(), "hunk")
        );
        let mut document = Document::default();
        document.push_warnings(&response.warnings);
        self.report_outcome(summary, document, !response.warnings.is_empty());
        Ok(())
    }

    /// Shows `summary` in the status line, or with `document` in a dialog if the user must read it.
    pub fn report_outcome(&mut self, summary: String, document: Document, needs_attention: bool) {
        if needs_attention {
            self.dialog = Some(Dialog::new(summary, document));
        } else {
            self.status_message = Some(summary);
        }
    }

    fn preview_write(&mut self, write: &Write) -> Result<()> {
        let preview = match (self.run_dry_run(write), &write.request) {
            (Err(error), WriteRequest::Undo(request))
                if error.error_code == ErrorCode::Conflict
                    && request.conflict_mode == ConflictMode::Refuse =>
            {
                let mut dialog = Dialog::new(
                    format!("{}: a later change conflicts", write.title),
                    build_error_document(&error),
                );
                for choice in list_conflict_choices(request) {
                    let label = choice.description.lines().next().unwrap_or_default();
                    let name = label.split(':').next().unwrap_or_default();
                    dialog.add_choice(
                        choice.key.chars().next().unwrap_or_default(),
                        label,
                        Operation::Preview(write.with_undo_request(name, choice.request)),
                    );
                }
                self.dialog = Some(dialog);
                return Ok(());
            }
            (result, _) => result?,
        };

        let mut dialog = Dialog::new(format!("{}?", write.title), build_write_document(&preview));
        dialog.add_choice(
            'y',
            "yes",
            Operation::Execute(write.clone(), preview.targets.clone()),
        );
        if let WriteRequest::Undo(request) = &write.request {
            if !preview.uncertain.is_empty() {
                let request = UndoRequest {
                    uncertain_policy: UncertainPolicy::Keep,
                    ..request.clone()
                };
                dialog.add_choice(
                    'e',
                    "except the files that you may have written",
                    Operation::Preview(write.with_undo_request("except uncertain files", request)),
                );
            }
            if request.git_mode != GitMode::RevertAll {
                let git_write = write.with_undo_request(
                    "including git",
                    UndoRequest {
                        git_mode: GitMode::RevertAll,
                        ..request.clone()
                    },
                );
                // git's state matters only if the preview reports something that is left.
                if !(preview.warnings.is_empty() && preview.incomplete.is_empty())
                    && self
                        .run_dry_run(&git_write)
                        .is_ok_and(|git_preview| git_preview.notes.len() > preview.notes.len())
                {
                    dialog.add_choice(
                        'i',
                        "including git: also move its branches, HEAD and index",
                        Operation::Preview(git_write),
                    );
                }
            }
        }
        self.dialog = Some(dialog);
        Ok(())
    }

    fn execute_write(&mut self, write: &Write, targets: &[ChangeId]) -> Result<()> {
        // An agent can finish another turn while the question is open, which a rewind would revert too.
        if matches!(write.request, WriteRequest::Undo(_))
            && !self
                .run_dry_run(write)
                .is_ok_and(|preview| preview.targets == targets)
        {
            self.status_message = Some("The history has changed. Nothing was written.".into());
            return self.preview_write(write);
        }

        let (mut response, git_mode) = self.send_write_request(write, false)?;
        let note_count = response.notes.len();
        run_git_plan_durably(&mut response, git_mode);
        let summary = match (response.change, response.incomplete.len()) {
            (Some(change), 0) => format!("Done, as change {change}."),
            (None, 0) => "No file was written.".into(),
            (change, path_count) => format!(
                "Incomplete (status 4): {} not fully reverted{}.",
                format_count(path_count, "path"),
                change
                    .map(|change| format!(" by change {change}"))
                    .unwrap_or_default()
            ),
        };
        // The added notes report git's part.
        let needs_attention = !response.incomplete.is_empty()
            || !response.warnings.is_empty()
            || response.notes.len() > note_count;
        self.report_outcome(summary, build_write_document(&response), needs_attention);
        Ok(())
    }

    fn run_dry_run(&mut self, write: &Write) -> Result<WriteResponse> {
        let (mut response, git_mode) = self.send_write_request(write, true)?;
        run_git_plan_durably(&mut response, git_mode);
        Ok(response)
    }

    /// Returns the response, and the mode in which the caller must run its git plan.
    fn send_write_request(
        &mut self,
        write: &Write,
        dry_run: bool,
    ) -> Result<(WriteResponse, GitMode)> {
        Ok(match write.request.clone() {
            WriteRequest::Undo(request) => {
                let git_mode = request.git_mode;
                (
                    self.connection
                        .send_request(UndoRequest { dry_run, ..request })?,
                    git_mode,
                )
            }
            WriteRequest::Restore(request) => (
                self.connection
                    .send_request(RestoreRequest { dry_run, ..request })?,
                GitMode::RestoreDeleted,
            ),
            WriteRequest::Reject(selectors) => (
                self.connection
                    .send_request(RejectHunksRequest { selectors, dry_run })?,
                GitMode::RestoreDeleted,
            ),
        })
    }
}

/// Lists what is not reverted first, then the warnings, notes, files and diff of `response`.
fn build_write_document(response: &WriteResponse) -> Document {
    let mut document = Document::default();
    for unreverted in &response.incomplete {
        document.push_text(
            LineKind::Warning,
            &format!("not reverted: {}: {}", unreverted.path, unreverted.reason),
        );
    }
    document.push_warnings(&response.warnings);
    for note in &response.notes {
        document.push_text(LineKind::Text, note);
    }
    if response.files.is_empty() {
        document.push_text(LineKind::Text, "No file changes.");
    }
    for file in response.files.iter().take(MAX_LISTED_FILES) {
        document.push_text(
            LineKind::Text,
            &format!("  {}", format_written_file(file, Styler::PLAIN)),
        );
    }
    if response.files.len() > MAX_LISTED_FILES {
        document.push_text(
            LineKind::Text,
            &format!(
                "  and {}",
                format_count(response.files.len() - MAX_LISTED_FILES, "more file")
            ),
        );
    }
    document.push_diff(response.diff.as_deref().unwrap_or_default(), None);
    document
}
