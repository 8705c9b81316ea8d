//! Reads the version of a path that a transaction will replace, and ensures that the journal has an intact copy.

use std::{path::Path, slice};

use belay_journal::{BlockPacking, FileMetadata, PathState, PendingChange, VersionEntry};
use belay_platform::IoResultExt;
use belay_proto::response::{ChangeKind, UntrackedReason};
use rustix::process;

use super::{Result, WriteError, Writer, exclusions::EXCLUDED_STATE};
use crate::{
    snapshot::{
        Content, Database, FileFingerprint, LockedPaths, Observation, PathSnapshot, ReadLimits,
        create_external_change, is_database_sidecar, read_if_equal_to_head, read_snapshot,
    },
    workspace::{file_class::get_sidecar_database, ignore::Exclusions},
};

/// A path as a transaction read it. The journal has this version, unless `.belayignore` excludes it.
pub struct PreImage {
    pub state: PathState,
    /// `Content::Stored` if only the state was read.
    pub content: Content,
    /// Whether `.belayignore` excludes a file at this path.
    pub is_excluded: bool,
    pub metadata: FileMetadata,
    /// The state of the file itself. It differs from `state` for a database with a log, and for its sidecar files.
    pub(super) disk_state: PathState,
    /// Whether `state` is the image of a SQLite database, which includes the commits in its sidecar files.
    pub(super) is_database: bool,
    pub(super) is_ignored: bool,
    pub(super) requires_in_place_write: bool,
    pub(super) fingerprint: Option<FileFingerprint>,
    /// The delta chain length of the blob, if it was looked up.
    pub(super) delta_chain_length: Option<u64>,
}

/// Records the pre-images of one transaction.
pub(super) struct PreImageRecorder<'a> {
    writer: &'a Writer,
    /// The change for tracked paths that differ from their head.
    save_change: PendingChange,
    /// The change for paths whose previous state is unknown.
    found_change: PendingChange,
    is_workspace_watched: bool,
    exclusions: Exclusions<'a>,
}

impl<'a> PreImageRecorder<'a> {
    pub fn new(writer: &'a Writer, root: &Path) -> Self {
        Self {
            writer,
            save_change: create_external_change(ChangeKind::Save, root),
            found_change: create_external_change(ChangeKind::Found, root),
            is_workspace_watched: writer.workspaces.is_watching(root),
            exclusions: Exclusions::new(&writer.workspaces),
        }
    }

    /// Reads and records `path`, and discards its content. An excluded file is not read, and its state is `Untracked`.
    pub fn record_state(&self, locked_paths: &LockedPaths, path: &Path) -> Result<PreImage> {
        if is_database_sidecar(path)
            && get_sidecar_database(path)
                .is_some_and(|database| !self.exclusions.is_excluded(&database))
        {
            let absent = PathSnapshot::without_content(PathState::Absent, None);
            let pre_image = self.record_pre_image(locked_paths, path, absent)?;
            return self.store_disk_state(
                locked_paths,
                path,
                PreImage {
                    is_excluded: false,
                    ..pre_image
                },
            );
        }
        if self.exclusions.is_excluded(path)
            && path
                .symlink_metadata()
                .is_ok_and(|metadata| !metadata.is_dir())
        {
            return self.record_excluded(
                locked_paths,
                path,
                PathSnapshot::without_content(EXCLUDED_STATE, None),
            );
        }

        let database = Database::open_path(path);
        let is_database = database.is_some();
        let snapshot = match database {
            Some(database) => database.read_image(ReadLimits::STREAMING),
            None => read_if_equal_to_head(&self.writer.recorder.journal, path)
                .map_or_else(|| read_snapshot(path), Ok),
        };
        let pre_image = PreImage {
            content: Content::Stored,
            is_database,
            ..self.record_pre_image(
                locked_paths,
                path,
                snapshot.with_path_context("read", path)?,
            )?
        };
        if is_database {
            self.store_disk_state(locked_paths, path, pre_image)
        } else {
            Ok(pre_image)
        }
    }

    /// Stores the file at `path` without recording a version, so that a rollback or a recovery can recreate it.
    fn store_disk_state(
        &self,
        locked_paths: &LockedPaths,
        path: &Path,
        pre_image: PreImage,
    ) -> Result<PreImage> {
        let mut snapshot = read_snapshot(path).with_path_context("read", path)?;
        reject_untrackable(path, snapshot.state)?;
        if snapshot.state == pre_image.state {
            snapshot.state = pre_image.state;
        }
        let journal = &self.writer.recorder.journal;
        let pin = locked_paths.get_pin();
        let blob_input =
            snapshot.store_content(journal, pin, path, pre_image.state.get_blob().copied())?;
        journal.store_blobs(pin, blob_input.into_iter().collect(), BlockPacking::PerFile)?;
        Ok(PreImage {
            disk_state: snapshot.state,
            fingerprint: snapshot.compute_fingerprint(),
            ..pre_image
        })
    }

    /// Records `snapshot` as the current version of `path`, unless the journal already has it intact.
    pub fn record_pre_image(
        &self,
        locked_paths: &LockedPaths,
        path: &Path,
        mut snapshot: PathSnapshot,
    ) -> Result<PreImage> {
        let recorder = &self.writer.recorder;
        snapshot.close_if_buffered();
        reject_untrackable(path, snapshot.state)?;
        let is_excluded = self.exclusions.is_excluded(path);
        if is_excluded && snapshot.state.has_content() {
            return self.record_excluded(locked_paths, path, snapshot);
        }

        let head = recorder.journal.get_head(path)?;
        let is_ignored = head.as_ref().is_some_and(|head| head.entry.is_ignored);
        let is_parent_tracked = head.is_none()
            && self.is_workspace_watched
            && self.writer.workspaces.is_path_tracked(path)?;
        let mut observation = Observation {
            path: path.into(),
            snapshot,
            head,
            is_parent_tracked,
            is_ignored,
            moved_from: None,
        };

        let mut delta_chain_length = None;
        if observation.differs_from_head() {
            let change = if observation.get_previous_state().is_tracked() {
                &self.save_change
            } else {
                &self.found_change
            };
            recorder.record_observations(
                locked_paths,
                slice::from_mut(&mut observation),
                change,
                BlockPacking::PerFile,
            )?;
        } else if let Some(head) = &observation.head
            && let Some(blob) = head.entry.state.get_blob()
        {
            // The journal's copy is about to be the only one, so it must be readable.
            // A snapshot has the head's address only if it was just compared with that copy.
            let is_compared = observation
                .snapshot
                .state
                .get_blob()
                .is_some_and(|own| own.address.is_chunked() && own.address == blob.address);
            if !is_compared {
                delta_chain_length = recorder.journal.get_chain_length(blob);
            }
            if is_compared || delta_chain_length.is_some() {
                // The states are equal, but only the head's has the blob address.
                observation.snapshot.state = head.entry.state;
                if observation.has_outdated_attachments() {
                    recorder.record_baselines(
                        locked_paths,
                        slice::from_mut(&mut observation),
                        BlockPacking::PerFile,
                    )?;
                }
            } else {
                self.replace_corrupt_head(locked_paths, &mut observation)?;
            }
        }
        Ok(PreImage {
            is_excluded,
            is_ignored,
            delta_chain_length,
            ..PreImage::from(observation.snapshot)
        })
    }

    /// Stores the content of `observation` again, and records it as a version outside any change.
    fn replace_corrupt_head(
        &self,
        locked_paths: &LockedPaths,
        observation: &mut Observation,
    ) -> Result<()> {
        let journal = &self.writer.recorder.journal;
        let pin = locked_paths.get_pin();
        let Observation {
            path,
            snapshot,
            is_ignored,
            ..
        } = observation;

        let blob_input = snapshot.store_content(journal, pin, path, None)?;
        journal.store_blobs(pin, blob_input.into_iter().collect(), BlockPacking::PerFile)?;

        let entry = VersionEntry {
            is_ignored: *is_ignored,
            attachments: snapshot.to_attachments(),
            ..VersionEntry::new(snapshot.state, &snapshot.state)
        };
        Ok(journal.record_versions(pin, None, vec![(path.as_path().into(), entry)])?)
    }

    /// Stores no content. It only supersedes an outdated head, which would otherwise appear to be the current version.
    fn record_excluded(
        &self,
        locked_paths: &LockedPaths,
        path: &Path,
        snapshot: PathSnapshot,
    ) -> Result<PreImage> {
        let journal = &self.writer.recorder.journal;
        if let Some(head) = journal.get_head(path)?
            && head.entry.state != EXCLUDED_STATE
        {
            let entry = VersionEntry::new(EXCLUDED_STATE, &head.entry.state);
            journal.record_versions(locked_paths.get_pin(), None, vec![(path.into(), entry)])?;
        }
        Ok(PreImage {
            is_excluded: true,
            is_ignored: true,
            ..PreImage::from(snapshot)
        })
    }
}

impl From<PathSnapshot> for PreImage {
    fn from(snapshot: PathSnapshot) -> Self {
        Self {
            state: snapshot.state,
            disk_state: snapshot.state,
            is_database: false,
            metadata: snapshot.metadata.clone(),
            is_excluded: false,
            is_ignored: false,
            requires_in_place_write: requires_in_place_write(&snapshot),
            fingerprint: snapshot.compute_fingerprint(),
            delta_chain_length: None,
            content: match snapshot.content {
                Content::Memory(bytes) if snapshot.state.is_tracked() => Content::Memory(bytes),
                _ => Content::Stored,
            },
        }
    }
}

/// Fails if `state` cannot be stored in the journal, since replacing the file would then lose it.
fn reject_untrackable(path: &Path, state: PathState) -> Result<()> {
    match state {
        PathState::Untracked(UntrackedReason::TooLarge) => {
            Err(WriteError::FileTooLarge { path: path.into() })
        }
        PathState::Untracked(reason) => Err(WriteError::UnsupportedFileType {
            path: path.into(),
            reason,
        }),
        _ => Ok(()),
    }
}

/// Returns whether a new inode would break the file's hard links, or could not be given its owner and group.
fn requires_in_place_write(snapshot: &PathSnapshot) -> bool {
    let (PathState::File { .. }, Some(stat)) = (snapshot.state, snapshot.raw_stat) else {
        return false;
    };
    let is_group_member = || {
        let is_file_group = |group_id: &process::Gid| group_id.as_raw() == stat.st_gid;
        is_file_group(&process::getegid())
            || process::getgroups().is_ok_and(|group_ids| group_ids.iter().any(is_file_group))
    };

    let user_id = process::geteuid();
    let can_preserve_owner =
        user_id.is_root() || user_id.as_raw() == stat.st_uid && is_group_member();
    snapshot.has_hard_links() || !can_preserve_owner
}
