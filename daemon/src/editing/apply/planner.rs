//! Computes the new state of each path in a request. Each edit sees the results of the edits before it.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use belay_edit::{
    EditInput, EditOutput, EditRequest, FileOperation, RepeatPolicy, VersionProvider,
};
use belay_journal::{BlobRef, JournalError, PathState};
use belay_proto::GuardKind;

use super::{
    EditError, FileFailure, file_edit::FileEdit, rebase::RebaseBase,
    versions::PreviousVersionLoader,
};
use crate::{
    config::GuardMode,
    editing::{Committer, FileViolation},
    snapshot::Content,
    workspace::Exclusions,
    writer::{PlannedWrite, Transaction, WritePlan},
};

/// The total size of the deleted and moved files that are loaded only for line counts and previews.
const MAX_OPTIONAL_CONTENT_BYTES: u64 = 16 << 20;
/// The total size by which a request may grow its files.
pub(super) const MAX_GROWTH_BYTES: usize = 1 << 30;

pub(super) struct EditPlanner<'a> {
    pub committer: &'a Committer<'a>,
    /// The request's `retry` and `allow` options.
    pub options: &'a EditRequest,
    pub plan: WritePlan<'a>,
    pub retried_paths: Vec<PathBuf>,
    notes: Vec<(PathBuf, String)>,
    violations: Vec<FileViolation>,
    /// The paths whose content an edit reads, directly or after a move.
    content_paths: HashSet<PathBuf>,
    optional_content_bytes: u64,
    growth_bytes: usize,
}

/// The result of planning. `transaction` may be committed only if `failures` is empty.
pub(super) struct EditPlan<'a> {
    pub transaction: Transaction<'a>,
    pub failures: Vec<FileFailure>,
    pub violations: Vec<FileViolation>,
    /// The files whose `content_hash` did not match, in a request with `retry`.
    pub retried_paths: Vec<PathBuf>,
    pub notes: Vec<String>,
}

impl<'a> EditPlanner<'a> {
    /// Begins a transaction that locks every path of `edits`.
    pub fn new(committer: &'a Committer<'a>, options: &'a EditRequest, edits: &[FileEdit]) -> Self {
        Self {
            committer,
            options,
            plan: WritePlan::new(
                committer.begin_transaction(edits.iter().flat_map(FileEdit::list_paths)),
            ),
            retried_paths: Vec::new(),
            notes: Vec::new(),
            violations: Vec::new(),
            content_paths: collect_content_paths(edits),
            optional_content_bytes: 0,
            growth_bytes: 0,
        }
    }

    /// Plans `edits` in order. Planning continues after a failure, unless a size limit is exceeded.
    pub fn plan_edits(mut self, edits: &[FileEdit]) -> Result<EditPlan<'a>, JournalError> {
        let mut failures = Vec::new();
        for edit in edits {
            let Err(error) = self.plan_file(edit) else {
                continue;
            };
            let is_size_limit = error.is_size_limit();
            for error in error.split_failures() {
                failures.push(self.add_error_context(edit, error)?);
            }
            if is_size_limit {
                break;
            }
        }

        let paths = self.committer.history.paths;
        let has_multiple_paths = self.plan.get_path_count() > 1;
        let format_note = |(path, note): (PathBuf, String)| {
            if has_multiple_paths {
                format!("{}: {note}", paths.to_display_path(&path))
            } else {
                note
            }
        };
        Ok(EditPlan {
            transaction: self.plan.into_transaction(),
            failures,
            violations: self.violations,
            retried_paths: self.retried_paths,
            notes: self.notes.into_iter().map(format_note).collect(),
        })
    }

    /// Runs the engine on `content`. `versions` provides the previous versions of the file, newest first.
    pub fn apply_operation(
        &self,
        edit: &FileEdit,
        content: &[u8],
        versions: VersionProvider,
    ) -> Result<EditOutput, EditError> {
        let input = EditInput {
            path: &edit.path,
            bytes: content,
            versions,
        };
        Ok(match &edit.request.operation {
            FileOperation::Edit(edits) => {
                let repeat_policy = if self.options.allow.contains(&GuardKind::Duplicate) {
                    RepeatPolicy::Allow
                } else {
                    RepeatPolicy::Reject
                };
                belay_edit::apply_edits(input, edits, repeat_policy)?
            }
            FileOperation::Write(new_text) => {
                let mut output = belay_edit::replace_content(input, new_text)?;
                // `read` shows invalid bytes as U+FFFD. A write that changes nothing else is a deliberate conversion.
                if self.committer.config.safe_ai_edits == GuardMode::On
                    && let Some((bytes, damage)) =
                        belay_edit::restore_characters(content, &output.bytes)
                    && bytes != content
                {
                    output.bytes = bytes;
                    output
                        .notes
                        .push(format!("belay restored {}", damage.describe_repair()));
                }
                output
            }
            FileOperation::Create(new_content) => EditOutput {
                bytes: new_content.clone(),
                violations: belay_edit::run_guards(&edit.path, b"", new_content),
                notes: Vec::new(),
            },
            FileOperation::Binary(patch) => EditOutput {
                bytes: patch.apply_to(content)?,
                ..EditOutput::default()
            },
            FileOperation::Link { old, new } => {
                belay_edit::retarget_symlink(content, old.as_deref().unwrap_or_default(), new)?
            }
            FileOperation::Delete(_) => EditOutput::default(),
        })
    }

    /// Returns the error for an `edit` whose file does not exist, with the change that deleted it, if there is one.
    pub fn build_missing_file_error(&self, edit: &FileEdit) -> EditError {
        let is_absent_on_disk =
            self.plan.transaction.get_pre_image(&edit.path).state == PathState::Absent;
        let is_caused_by_hash =
            edit.request.can_create() || self.plan.get_state(&edit.path).exists();
        match self.committer.history.journal.get_head(&edit.path) {
            Ok(head) => EditError::NotFound {
                deleted_by: head
                    .and_then(|head| head.change_id)
                    .filter(|_| is_absent_on_disk),
                is_caused_by_hash,
            },
            Err(error) => error.into(),
        }
    }

    fn plan_file(&mut self, edit: &FileEdit) -> Result<(), EditError> {
        for path in edit.list_paths() {
            self.read_path(path)?;
        }
        for directory in &edit.replaced_directories {
            self.plan.insert(directory, PathState::Absent.into());
        }

        let state = self.plan.get_state(&edit.path);
        let mode = self.resolve_mode(edit, state)?;
        let hash_base = self.check_content_hash(edit, state)?;
        let rebase_base = self.check_object_id(edit)?.or(hash_base);

        match &edit.request.operation {
            FileOperation::Delete(expected_content) => {
                if let Some(expected_content) = expected_content {
                    belay_edit::verify_deleted_content(
                        &self.plan.load_content(&edit.path)?,
                        expected_content,
                    )?;
                }
                self.plan.insert(&edit.path, PathState::Absent.into());
                Ok(())
            }
            // A move, a copy or a mode change, which keeps the content.
            FileOperation::Edit(edits) if edits.is_empty() => {
                let new_state = match state {
                    PathState::File { blob, .. } => PathState::File { mode, blob },
                    _ => state,
                };
                let content = self
                    .plan
                    .get_content(&edit.path)
                    .as_bytes()
                    .map_or(Content::Stored, |bytes| Content::Memory(bytes.to_vec()));
                self.plan_destination(
                    edit,
                    PlannedWrite {
                        content,
                        ..new_state.into()
                    },
                )
            }
            operation => {
                let output = self.compute_new_content(edit, state, rebase_base)?;
                self.notes.extend(
                    output
                        .notes
                        .into_iter()
                        .map(|note| (edit.path.clone(), note)),
                );
                self.violations
                    .extend(
                        output
                            .violations
                            .into_iter()
                            .map(|violation| FileViolation {
                                path: edit.path.clone(),
                                violation,
                            }),
                    );

                let blob = BlobRef::from_bytes(&output.bytes);
                let new_state = match operation {
                    FileOperation::Link { .. } => PathState::Symlink { blob },
                    _ => PathState::File { mode, blob },
                };
                self.plan_destination(
                    edit,
                    PlannedWrite {
                        content: Content::Memory(output.bytes),
                        ..new_state.into()
                    },
                )
            }
        }
    }

    /// Reads `path` into the transaction, once. Content that no edit needs is loaded only within a total size limit.
    fn read_path(&mut self, path: &Path) -> Result<(), EditError> {
        let transaction = &mut self.plan.transaction;
        if transaction.find_pre_image(path).is_some() {
            return Ok(());
        }

        if !self.content_paths.contains(path) {
            let size = path.symlink_metadata().map_or(0, |metadata| metadata.len());
            // An excluded file has no version in the journal, so it can only be replaced after a full read.
            let is_excluded =
                || Exclusions::new(self.committer.history.workspaces).is_excluded(path);
            if self.optional_content_bytes + size > MAX_OPTIONAL_CONTENT_BYTES && !is_excluded() {
                transaction.read_state(path)?;
                return Ok(());
            }
            self.optional_content_bytes += size;
        }
        transaction.read_content(path)?;
        Ok(())
    }

    /// Checks that `edit` is valid for a path in `state`, and returns the permission bits for the resulting file.
    fn resolve_mode(&self, edit: &FileEdit, state: PathState) -> Result<u32, EditError> {
        let build_exists_error = || EditError::AlreadyExists {
            path: edit.path.clone(),
        };
        let mode = match (state, &edit.request.operation) {
            (PathState::Directory { .. }, FileOperation::Create(_) | FileOperation::Write(_)) => {
                return Err(build_exists_error());
            }
            (PathState::Directory { .. }, _) => return Err(EditError::IsDirectory),
            (PathState::Absent, _) if edit.request.can_create() => {
                0o666 & !self.committer.caller.umask
            }
            (PathState::Absent, _) => return Err(self.build_missing_file_error(edit)),
            _ if edit.request.must_create() => return Err(build_exists_error()),
            (PathState::File { .. }, FileOperation::Link { .. }) => {
                return Err(EditError::ExpectedSymlink);
            }
            (PathState::File { mode, .. }, _) => mode,
            _ => 0,
        };
        Ok(match edit.request.executable {
            // Each class that may read the file may also execute it.
            Some(true) => mode | (mode & 0o444) >> 2,
            Some(false) => mode & !0o111,
            None => mode,
        })
    }

    /// Applies `edit` to the planned content, or applies it to `rebase_base` and merges the result with that content.
    fn compute_new_content(
        &self,
        edit: &FileEdit,
        state: PathState,
        rebase_base: Option<RebaseBase>,
    ) -> Result<EditOutput, EditError> {
        let content = &self.plan.load_content(&edit.path)?;
        if matches!(edit.request.operation, FileOperation::Link { .. }) {
            return self.apply_operation(edit, content, &|_| None);
        }
        if matches!(state, PathState::Symlink { .. }) {
            return Err(EditError::IsSymlink);
        }
        if let Some(base) = rebase_base {
            return self.rebase_edit(edit, &base, content);
        }

        let loader = PreviousVersionLoader::new(self.committer, &edit.path);
        self.apply_operation(edit, content, &|age| loader.load_previous_version(age))
    }

    /// Plans `write` at the output path of `edit`, and plans the removal of the source path of a move.
    fn plan_destination(
        &mut self,
        edit: &FileEdit,
        mut write: PlannedWrite,
    ) -> Result<(), EditError> {
        let replaced_content = if edit.request.is_copy {
            None
        } else {
            self.plan.get_content(&edit.path).as_bytes()
        };
        let new_size = write.content.as_bytes().map_or(0, <[u8]>::len);
        self.growth_bytes += new_size.saturating_sub(replaced_content.map_or(0, <[u8]>::len));
        if self.growth_bytes > MAX_GROWTH_BYTES {
            return Err(EditError::GrowthLimitExceeded);
        }

        // After several moves of one file, `moved_from` is its path before the request.
        write.moved_from = self
            .plan
            .get_planned(&edit.path)
            .and_then(|planned| planned.moved_from.clone());
        if let Some(destination) = &edit.destination {
            if self.plan.get_state(destination).exists() {
                return Err(EditError::AlreadyExists {
                    path: destination.clone(),
                });
            }
            if !edit.request.is_copy {
                let exists_on_disk = self
                    .plan
                    .transaction
                    .get_pre_image(&edit.path)
                    .state
                    .has_content();
                let original_path = write
                    .moved_from
                    .or_else(|| exists_on_disk.then(|| edit.path.clone()));
                write.moved_from = original_path.filter(|path| path != destination);
                self.plan.insert(&edit.path, PathState::Absent.into());
            }
        }
        self.plan.insert(edit.get_output_path(), write);
        Ok(())
    }

    fn add_error_context(
        &self,
        edit: &FileEdit,
        error: EditError,
    ) -> Result<FileFailure, JournalError> {
        Ok(FileFailure {
            path: edit.path.clone(),
            current_hash: self
                .plan
                .transaction
                .find_pre_image(&edit.path)
                .and_then(|pre_image| pre_image.state.get_hash()),
            conflicting_change: self
                .committer
                .history
                .find_change_summary(error.get_conflicting_change_id())?,
            error,
        })
    }
}

/// Returns the paths whose content an edit reads, and the paths that are moved or copied to one of them.
fn collect_content_paths(edits: &[FileEdit]) -> HashSet<PathBuf> {
    let mut content_paths = HashSet::new();
    for edit in edits.iter().rev() {
        let is_read_later = edit
            .destination
            .as_ref()
            .is_some_and(|destination| content_paths.contains(destination));
        if edit.request.needs_content() || is_read_later {
            content_paths.insert(edit.path.clone());
        }
    }
    content_paths
}
