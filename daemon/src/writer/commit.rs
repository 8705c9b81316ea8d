//! Commits a transaction: stores the new content, journals the intent, executes it, and records the outcome.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_journal::{
    Attachments, BlobInput, BlockPacking, DeltaBase, FileMetadata, Intent, LogOffset, PathState,
    PendingChange, RequestEvents, VersionEntry, WriteStep,
};
use belay_platform::{IoResultExt, directory_entry::is_mount_point, failpoint::evaluate_failpoint};
use belay_proto::{ChangeId, FsPath};

use super::{
    PlannedWrite, PreImage, RECOVERY_OPERATION, Result, Transaction, WriteError,
    durability::MAX_STEPS_FOR_FSYNC,
    exclusions::redact_state,
    executor::{ExecutionFailure, StepOutcome, execute_intent},
    metadata::{complete_metadata, describe_missing_metadata},
    recovery::find_open_intents,
    staging::{StepInput, write_anonymous_file},
};

/// The journal space that is reserved for each step, in addition to two copies of its path.
const RESERVED_BYTES_PER_STEP: u64 = 1024;

impl Transaction<'_> {
    /// Applies the planned writes as part of `change`, and records `events` together with the outcome.
    ///
    /// Returns the id of the change, or `None` if there was nothing to write.
    pub fn commit_writes(
        &mut self,
        change: &PendingChange,
        events: Option<RequestEvents>,
    ) -> Result<Option<ChangeId>> {
        if self.planned_writes.is_empty() {
            return Ok(None);
        }
        let journal = &self.writer.recorder.journal;
        // Recovery cannot tell from a path's state whether its metadata was set, so these writes are not in the intent.
        let mut metadata_writes: BTreeMap<_, _> = self
            .planned_writes
            .extract_if(.., |path, write| {
                self.planned_metadata.contains_key(path)
                    && self.pre_images[path].state == write.state
            })
            .collect();
        self.plan_sidecar_deletions()?;
        self.check_exclusions()?;
        self.check_no_open_intents()?;

        let prewritten_files = self.prewrite_anonymous_files();
        self.store_planned_contents()?;

        let intent = Arc::new(Intent {
            info: change.info.clone(),
            temp_name_nonce: fastrand::u64(..),
            steps: self.build_steps(),
        });
        let reserved_bytes = intent
            .steps
            .iter()
            .map(|step| RESERVED_BYTES_PER_STEP + 2 * step.path.as_os_str().len() as u64)
            .sum();
        journal.reserve_space(reserved_bytes)?;
        let intent_offset = journal.begin_intent(self.get_pin(), intent.clone())?;

        let outcomes = self
            .sync_and_execute(&intent, &prewritten_files)
            .map_err(|failure| self.handle_failure(intent_offset, failure))?;
        drop(intent);
        evaluate_failpoint("outcome")
            .with_path_context("record the write in", &change.info.root)?;

        let mut outcomes = outcomes.into_iter();
        self.planned_writes.retain(|path, write| {
            // The deletion of a database's sidecar file is no transition, since that file had no version.
            outcomes.next() == Some(StepOutcome::Applied)
                && self.pre_images[path].state != write.state
        });
        let has_metadata_writes = !metadata_writes.is_empty();
        self.planned_writes.append(&mut metadata_writes);
        let metadata = self.complete_planned_metadata();
        // The intent is durable and the files are in place, so after a failure recovery records this same outcome.
        journal
            .commit_intent(
                self.get_pin(),
                intent_offset,
                change,
                self.build_version_entries(metadata),
                events,
            )
            .inspect_err(|_| journal.mark_poisoned())?;
        if has_metadata_writes {
            journal.sync()?;
        }

        self.writer.maintenance_signal.request_maintenance();
        Ok(change.get_id())
    }

    /// Fails if an earlier write to a planned path is unresolved, since its recovery could revert this one.
    fn check_no_open_intents(&self) -> Result<()> {
        let paths = self.planned_writes.keys().map(PathBuf::as_path);
        if find_open_intents(&self.writer.recorder.journal, paths).is_empty() {
            Ok(())
        } else {
            Err(WriteError::UnresolvedIntent)
        }
    }

    /// Writes the new content to anonymous files, so that its writeback overlaps with the journal sync.
    ///
    /// Returns one item for each planned write, or no items if there are too many writes to sync individually.
    fn prewrite_anonymous_files(&self) -> Vec<Option<File>> {
        if self.planned_writes.len() > MAX_STEPS_FOR_FSYNC {
            return Vec::new();
        }
        self.list_writes()
            .map(|(path, pre_image, write)| {
                let is_eligible = matches!(write.state, PathState::File { .. })
                    && write.moved_from.is_none()
                    && !pre_image.requires_in_place_write;
                let bytes = write.content.as_bytes().filter(|_| is_eligible)?;
                // After a failure, staging writes a named temporary file instead.
                write_anonymous_file(path, bytes).ok()
            })
            .collect()
    }

    /// Stores each new blob, as a delta against the pre-image of its path or of its rename source.
    fn store_planned_contents(&mut self) -> Result<()> {
        let mut blob_inputs = Vec::new();
        for (path, write) in &mut self.planned_writes {
            if self.pre_images[path].is_excluded {
                continue;
            }
            let PlannedWrite {
                state,
                content,
                moved_from,
                ..
            } = &mut **write;
            if let Some(blob) = state.get_blob_mut().filter(|blob| !blob.is_stored())
                && let Some(bytes) = content.as_bytes()
            {
                let source = &self.pre_images[moved_from.as_ref().unwrap_or(path)];
                let base = source.state.get_blob().map(|blob| DeltaBase {
                    blob: *blob,
                    bytes: source.content.as_bytes(),
                    chain_length: source.delta_chain_length,
                });
                blob_inputs.push(BlobInput {
                    path,
                    bytes,
                    blob,
                    base,
                });
            }
        }

        let journal = &self.writer.recorder.journal;
        Ok(journal.store_blobs(
            self.locked_paths.get_pin(),
            blob_inputs,
            BlockPacking::PerFile,
        )?)
    }

    fn build_steps(&self) -> Vec<WriteStep> {
        self.list_writes()
            .map(|(path, pre_image, write)| self.build_step(path, pre_image, write))
            .collect()
    }

    fn build_step(&self, path: &Path, pre_image: &PreImage, write: &PlannedWrite) -> WriteStep {
        // The temporary files go in the nearest ancestor that is a directory both before and after the write.
        let is_created_or_removed = |directory: &&Path| {
            self.planned_writes.get(*directory).is_some_and(|write| {
                !(write.state.is_directory() && self.get_pre_image(directory).state.is_directory())
            })
        };
        let replaces_file = matches!(
            (pre_image.disk_state, write.state),
            (PathState::File { .. }, PathState::File { .. })
        );

        WriteStep {
            path: path.into(),
            before: pre_image.disk_state,
            after: write.state,
            moved_from: write.moved_from.as_ref().map(Into::into),
            audit_log: write.audit_log,
            temp_ancestor_depth: path
                .ancestors()
                .skip(1)
                .take_while(is_created_or_removed)
                .count() as u16,
            is_in_place: replaces_file
                && (pre_image.requires_in_place_write || is_mount_point(path)),
        }
    }

    /// Makes `intent` durable, then executes it.
    fn sync_and_execute(
        &self,
        intent: &Intent,
        prewritten_files: &[Option<File>],
    ) -> Result<Vec<StepOutcome>, ExecutionFailure> {
        self.writer
            .recorder
            .journal
            .sync()
            .map_err(|error| ExecutionFailure::RolledBack(error.into()))?;

        let inputs: Vec<StepInput> = self
            .list_writes()
            .enumerate()
            .map(|(index, (path, pre_image, write))| StepInput {
                metadata: self.planned_metadata.get(path),
                content: &write.content,
                prewritten_file: prewritten_files.get(index).and_then(Option::as_ref),
                fingerprint: pre_image.fingerprint.as_ref(),
            })
            .collect();
        execute_intent(self.writer, &self.locked_paths, intent, &inputs)
    }

    /// Resolves the intent if it was rolled back, or leaves it open for recovery. Returns the error to report.
    fn handle_failure(&self, intent_offset: LogOffset, failure: ExecutionFailure) -> WriteError {
        match failure {
            ExecutionFailure::RolledBack(error) => match self
                .writer
                .recorder
                .journal
                .resolve_intent(self.get_pin(), intent_offset)
            {
                Ok(()) => error,
                Err(journal_error) => journal_error.into(),
            },
            ExecutionFailure::Unresolved(error) => {
                self.writer
                    .health
                    .update_warning::<(), _>(RECOVERY_OPERATION, Err(error.format_with_path()));
                error
            }
        }
    }

    /// Sets the planned metadata that staging could not set, and returns the actual metadata of each written path.
    fn complete_planned_metadata(&mut self) -> Vec<FileMetadata> {
        let mut all_metadata = Vec::with_capacity(self.planned_writes.len());
        for (path, write) in &self.planned_writes {
            if !write.state.exists() || self.pre_images[path].is_excluded {
                all_metadata.push(FileMetadata::default());
                continue;
            }
            let expected = self.planned_metadata.get(path);
            let actual = complete_metadata(path, write.state, expected);
            if let Some(missing) =
                expected.and_then(|expected| describe_missing_metadata(expected, &actual))
            {
                self.missing_metadata.push((path.clone(), missing));
            }
            all_metadata.push(actual);
        }
        all_metadata
    }

    /// `metadata` has one item for each write.
    fn build_version_entries(&self, metadata: Vec<FileMetadata>) -> Vec<(FsPath, VersionEntry)> {
        self.list_transitions()
            .zip(self.list_writes())
            .zip(metadata)
            .map(|((transition, (_, pre_image, write)), metadata)| {
                let before = redact_state(transition.before, pre_image.is_excluded);
                let after = redact_state(transition.after, pre_image.is_excluded);
                let entry = VersionEntry {
                    is_ignored: transition.is_ignored,
                    moved_from: transition.moved_from,
                    attachments: Attachments {
                        metadata,
                        ..write.audit_log.into()
                    },
                    ..VersionEntry::new(after, &before)
                };
                (transition.path.into(), entry)
            })
            .collect()
    }
}
