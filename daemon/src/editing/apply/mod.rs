//! Applies an edit request: parse it, resolve its paths, plan each file, evaluate the guards, and commit.
//!
//! A request is atomic. If any edit fails, no file is written, and the error lists every failure.

mod directories;
mod error;
mod file_edit;
mod path_inference;
mod planner;
mod rebase;
mod versions;

use std::{collections::HashMap, mem, path::Path};

use belay_edit::{EditRequest, run_bounded};
use belay_proto::{
    ErrorCode, GuardKind, RequestError,
    event::{DiffSummary, Event, EventKind, RevertStage},
    request::ApplyRequest,
    response::{ChangeKind, WriteResponse},
};
use belay_text::diff::LineCounts;

pub use self::error::{ApplyError, EditError, FileFailure};
pub use self::versions::PreviousVersionLoader;
use self::{
    file_edit::{FileEdit, ResolvedEdits, resolve_edits},
    planner::{EditPlan, EditPlanner},
};
use super::{
    CommitEvents, CommitRequest, Committer, FileViolation, GuardAction, GuardPolicy,
    build_auto_revert_events, read_only::find_read_only_files,
};

/// Applies one request, and retains what is needed to record its rejection.
pub struct EditApplier<'a> {
    committer: &'a Committer<'a>,
    /// Empty until the request is parsed.
    edits: Vec<FileEdit>,
    /// The events that are recorded whether or not the request succeeds.
    events: Vec<Event>,
    is_dry_run: bool,
}

impl<'a> EditApplier<'a> {
    pub fn new(committer: &'a Committer<'a>) -> Self {
        Self {
            committer,
            edits: Vec::new(),
            events: Vec::new(),
            is_dry_run: false,
        }
    }

    pub fn apply_request(&mut self, request: &ApplyRequest) -> Result<WriteResponse, ApplyError> {
        // An option can be set on the request or inside its input. If parsing fails, only the former is known.
        self.is_dry_run = request.dry_run;
        let mut parsed = self.parse_input(request)?;
        parsed.allow.extend(&request.allow);
        parsed.retry |= request.retry;
        self.is_dry_run |= parsed.dry_run;

        let ResolvedEdits { edits, path_errors } =
            resolve_edits(self.committer.history.paths, mem::take(&mut parsed.files));
        self.edits = edits;
        self.execute_edits(&parsed, path_errors)
    }

    /// Returns whether the request or its input asked for a dry run.
    pub fn is_dry_run(&self) -> bool {
        self.is_dry_run
    }

    /// Returns the events to record for a request that was rejected with `error`.
    pub fn into_rejection_events(mut self, error: &RequestError) -> Vec<Event> {
        let mut events = mem::take(&mut self.events);
        let line_counts = self.estimate_line_counts();

        for failure in error.list_failures() {
            let LineCounts { added, removed } = failure
                .path
                .as_deref()
                .and_then(|path| line_counts.get(path))
                .copied()
                .unwrap_or_default();
            let event = Event {
                diff_summary: Some(DiffSummary { added, removed }),
                ..self
                    .committer
                    .build_error_event(EventKind::EditRejected, failure)
            };
            if GuardKind::from_error_code(failure.error_code).is_some() {
                events.extend(build_auto_revert_events(&event, RevertStage::Buffer));
            }
            events.push(event);
        }
        events
    }

    fn parse_input(&self, request: &ApplyRequest) -> Result<EditRequest, ApplyError> {
        let paths = self.committer.history.paths;
        self.run_with_work_limit(|| {
            let mut parsed = belay_edit::parse_request(&request.input, request.path.as_deref())?;
            path_inference::resolve_block_headings(paths, &mut parsed.files)?;
            path_inference::resolve_git_paths(paths, &mut parsed.files)?;
            Ok(parsed)
        })
    }

    /// Plans `self.edits` with the `options` of the request, and commits them if there is no failure of any kind.
    fn execute_edits(
        &mut self,
        options: &EditRequest,
        path_errors: Vec<EditError>,
    ) -> Result<WriteResponse, ApplyError> {
        let committer = self.committer;
        let planner = EditPlanner::new(committer, options, &self.edits);
        let EditPlan {
            transaction,
            failures,
            mut violations,
            retried_paths,
            notes,
        } = self.run_with_work_limit(|| Ok(planner.plan_edits(&self.edits)?))?;

        self.events
            .extend(retried_paths.into_iter().map(|path| Event {
                path: Some(path.into()),
                error_code: Some(ErrorCode::HashMismatch),
                ..committer.build_event(EventKind::EditRetried)
            }));
        let warnings = self.apply_guard_policy(&mut violations, &options.allow);

        if !path_errors.is_empty() || !failures.is_empty() || !violations.is_empty() {
            let edit_count = self
                .edits
                .iter()
                .map(|edit| edit.request.count_edits())
                .sum();
            return Err(ApplyError::InvalidEdits {
                path_errors,
                file_failures: failures,
                violations,
                edit_count,
            });
        }
        if transaction.list_writes().next().is_none() {
            return Err(ApplyError::NoEffect {
                path: self.edits[0].path.clone(),
            });
        }
        let read_only_errors = find_read_only_files(&transaction, &options.allow);
        if !read_only_errors.is_empty() {
            return Err(ApplyError::ReadOnly(read_only_errors));
        }

        let commit_request = CommitRequest {
            info: committer.build_change_info(ChangeKind::Apply, None),
            dry_run: self.is_dry_run,
            events: CommitEvents {
                request_events: self.events.clone(),
                per_file_event: Some(committer.build_event(EventKind::EditApplied)),
            },
        };
        let mut response = committer.commit_or_preview(transaction, commit_request)?;
        response.notes.splice(..0, notes);
        response.warnings.extend(warnings);
        Ok(response)
    }

    /// Retains only the `violations` that reject the request. Returns a warning for each that is only observed.
    fn apply_guard_policy(
        &mut self,
        violations: &mut Vec<FileViolation>,
        bypassed_guards: &[GuardKind],
    ) -> Vec<String> {
        let committer = self.committer;
        let policy = GuardPolicy {
            mode: committer.config.safe_ai_edits,
            bypassed_guards,
        };
        let action = policy.evaluate_violations(violations);
        violations.dedup_by(|next, previous| {
            next.violation.guard == previous.violation.guard && next.path == previous.path
        });
        if action != GuardAction::Warn {
            return Vec::new();
        }

        self.events.extend(
            violations
                .iter()
                .map(|file| committer.build_observed_event(file)),
        );
        let format_warning = |FileViolation { path, violation }| {
            format!(
                "{}: {} [{}]",
                committer.history.paths.to_display_path(&path),
                violation.message,
                violation.get_error_code()
            )
        };
        violations.drain(..).map(format_warning).collect()
    }

    /// Returns the lines that the first edit of each path would add and remove, or nothing if the work is interrupted.
    fn estimate_line_counts(&self) -> HashMap<&Path, LineCounts> {
        // In reverse order, the first edit of a path is inserted last and replaces the others.
        let line_counts = self
            .edits
            .iter()
            .rev()
            .map(|edit| (edit.path.as_path(), edit.request.estimate_line_counts()));
        self.run_with_work_limit(|| Ok(line_counts.collect()))
            .unwrap_or_default()
    }

    /// Runs `compute`, and interrupts it if it exceeds the engine's work limit or the request is cancelled.
    fn run_with_work_limit<T>(
        &self,
        compute: impl FnOnce() -> Result<T, ApplyError>,
    ) -> Result<T, ApplyError> {
        run_bounded(self.committer.is_cancelled, || Ok(compute()))?
    }
}
