//! Locks a set of paths, reads their pre-images, and collects the writes to commit.

use std::{
    collections::BTreeMap,
    mem,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use belay_journal::{
    BlobRef, CompactionPin, FileMetadata, FileStat, PathState, Transition, VersionEntry,
};
use belay_platform::{IoResultExt, parallel, path_map::PathMap};

use super::{
    PreImage, RECOVERY_OPERATION, Result, WriteError, Writer,
    pre_image::PreImageRecorder,
    recovery::{find_open_intents, resolve_intents},
};
use crate::snapshot::{Content, LockedPaths, PathSnapshot, ReadLimits, read_snapshot_with_limits};

const SETGID_BIT: u32 = 0o2000;

/// One atomic write to a set of paths, which stay locked until the transaction is dropped.
///
/// A path must be read before a write to it is planned. No file is modified before [`Transaction::commit_writes`].
pub struct Transaction<'a> {
    pub(super) writer: &'a Writer,
    pub(super) locked_paths: LockedPaths<'a>,
    /// The ancestors of the locked paths that were not directories. They are locked too.
    missing_directories: Vec<PathBuf>,
    /// The values are boxed, since a B-tree that is filled in key order is half empty.
    pub(super) pre_images: PathMap<Box<PreImage>>,
    pub(super) planned_writes: BTreeMap<PathBuf, Box<PlannedWrite>>,
    /// The owner and attributes that a written path gets, in place of those of the file that it replaces.
    pub(super) planned_metadata: BTreeMap<PathBuf, FileMetadata>,
    /// The committed paths that lack a part of their planned metadata, each with a description of that part.
    pub missing_metadata: Vec<(PathBuf, String)>,
    pre_image_recorder: PreImageRecorder<'a>,
}

/// The new state of a path.
pub struct PlannedWrite {
    pub state: PathState,
    /// A `Content::File` must be an anonymous file on the same file system, whose content is also in the journal.
    pub content: Content,
    pub moved_from: Option<PathBuf>,
    pub audit_log: Option<BlobRef>,
}

impl From<PathState> for PlannedWrite {
    /// Creates a write of a state whose content, if any, is already in the journal.
    fn from(state: PathState) -> Self {
        Self {
            state,
            content: Content::Stored,
            moved_from: None,
            audit_log: None,
        }
    }
}

impl<'a> Transaction<'a> {
    pub(super) fn new(writer: &'a Writer, root: &Path, paths: &[&Path]) -> Self {
        let missing_directories = find_missing_directories(paths);
        let all_paths = paths.iter().chain(&missing_directories).copied();
        let mut locked_paths = writer.recorder.lock_paths(all_paths.clone());

        let open_intents = find_open_intents(&writer.recorder.journal, all_paths.clone());
        if !open_intents.is_empty() {
            drop(locked_paths);
            let recovery_result = resolve_intents(writer, open_intents);
            if writer
                .health
                .update_warning(RECOVERY_OPERATION, recovery_result)
                .is_none()
            {
                // Recovery may have removed directories, so `missing_directories` is outdated.
                return Self::new(writer, root, paths);
            }
            locked_paths = writer.recorder.lock_paths(all_paths);
        }

        Self {
            writer,
            locked_paths,
            missing_directories: missing_directories
                .into_iter()
                .map(Path::to_owned)
                .collect(),
            pre_images: PathMap::default(),
            planned_writes: BTreeMap::new(),
            planned_metadata: BTreeMap::new(),
            missing_metadata: Vec::new(),
            pre_image_recorder: PreImageRecorder::new(writer, root),
        }
    }

    pub fn get_pin(&self) -> &CompactionPin<'a> {
        self.locked_paths.get_pin()
    }

    /// Reads `path` into memory and records its current version, unless this transaction has already read it.
    pub fn read_content(&mut self, path: &Path) -> Result<&PreImage> {
        if self.find_pre_image(path).is_none() {
            let snapshot = read_snapshot_with_limits(path, ReadLimits::IN_MEMORY)
                .with_path_context("read", path)?;
            self.record_pre_image(path, snapshot)?;
        }
        Ok(self.get_pre_image(path))
    }

    /// Records the current version of each of `paths`, without keeping its content in memory.
    ///
    /// A file that `.belayignore` excludes gets the state `Untracked`, and cannot be written.
    pub fn read_states(&mut self, paths: &[&Path]) -> Result<()> {
        let pre_images = parallel::map_items(paths, |path| {
            self.pre_image_recorder
                .record_state(&self.locked_paths, path)
                .map(Box::new)
        })?;
        for (path, pre_image) in paths.iter().zip(pre_images) {
            self.pre_images.insert(path, pre_image);
        }
        Ok(())
    }

    /// Like [`Self::read_states`], for one path.
    pub fn read_state(&mut self, path: &Path) -> Result<PathState> {
        self.read_states(&[path])?;
        Ok(self.get_pre_image(path).state)
    }

    /// Like [`Self::read_state`], but also records that `path` is absent, so that a later file is known to be new.
    pub fn record_baseline(&mut self, path: &Path) -> Result<()> {
        let journal = &self.writer.recorder.journal;
        let mut entries = Vec::new();
        if self.read_state(path)? == PathState::Absent && journal.get_head(path)?.is_none() {
            entries.push((
                path.into(),
                VersionEntry::new(PathState::Absent, &PathState::NOT_WATCHED),
            ));
        }
        Ok(journal.record_versions(self.get_pin(), None, entries)?)
    }

    /// Uses `snapshot`, which a fix read before `path` was locked, as the pre-image. Fails if the file has changed.
    pub fn use_snapshot(&mut self, path: &Path, snapshot: PathSnapshot) -> Result<()> {
        self.writer.reject_excluded_fix(path)?;

        let is_unchanged = rustix::fs::lstat(path).is_ok_and(|current_stat| {
            snapshot
                .stat
                .is_some_and(|stat| stat.has_same_metadata(&FileStat::from_stat(&current_stat)))
        });
        if !is_unchanged {
            return Err(WriteError::from_concurrent_write(path));
        }
        self.record_pre_image(path, snapshot)
    }

    /// Returns the pre-image of `path`. Panics if this transaction has not read it.
    pub fn get_pre_image(&self, path: &Path) -> &PreImage {
        &self.pre_images[path]
    }

    /// Returns the pre-image of `path`, or `None` if this transaction has not read it.
    pub fn find_pre_image(&self, path: &Path) -> Option<&PreImage> {
        self.pre_images.get(path).map(Box::as_ref)
    }

    /// Plans `write` for `path`, which must have been read. A write of the current state cancels any earlier plan.
    pub fn plan_write(&mut self, path: &Path, write: PlannedWrite) {
        if self.get_pre_image(path).state == write.state {
            self.planned_writes.remove(path);
        } else {
            self.planned_writes.insert(path.into(), write.into());
        }
    }

    /// Plans that `path` gets `metadata`, as far as the system permits, unless other metadata is planned already.
    ///
    /// If `path` has no planned write, it gets one of its current state.
    pub fn plan_metadata(&mut self, path: &Path, metadata: FileMetadata) {
        let state = self.get_pre_image(path).state;
        self.planned_writes
            .entry(path.into())
            .or_insert_with(|| Box::new(state.into()));
        self.planned_metadata.entry(path.into()).or_insert(metadata);
    }

    /// Returns the planned writes and their pre-images in path order. After a commit, it returns the applied ones.
    pub fn list_writes(&self) -> impl Iterator<Item = (&Path, &PreImage, &PlannedWrite)> {
        self.planned_writes
            .iter()
            .map(|(path, write)| (path.as_path(), self.get_pre_image(path), &**write))
    }

    /// Returns one transition for each item of [`Self::list_writes`].
    pub fn list_transitions(&self) -> impl Iterator<Item = Transition> {
        self.list_writes()
            .map(|(path, pre_image, write)| Transition {
                path: path.into(),
                before: pre_image.state,
                after: write.state,
                is_ignored: pre_image.is_ignored
                    || write
                        .moved_from
                        .as_ref()
                        .is_some_and(|source| self.get_pre_image(source).is_ignored),
                moved_from: write.moved_from.as_ref().map(Into::into),
                metadata: None,
            })
    }

    /// Plans the creation, with `mode`, of the missing ancestor directories of the planned writes.
    pub fn plan_parent_directories(&mut self, mode: u32) -> Result<()> {
        for directory in mem::take(&mut self.missing_directories) {
            let Some(descendant) = self.find_planned_descendant(&directory) else {
                continue;
            };

            let current_state = self.read_content(&directory)?.state;
            match self
                .planned_writes
                .get(&directory)
                .map_or(current_state, |write| write.state)
            {
                PathState::Directory { .. } => {}
                PathState::Absent => {
                    let mode = mode | self.get_inherited_mode(&directory);
                    self.plan_write(&directory, PathState::Directory { mode }.into());
                }
                _ => {
                    return Err(WriteError::AncestorNotDirectory {
                        path: descendant,
                        ancestor: directory,
                    });
                }
            }
        }
        Ok(())
    }

    fn record_pre_image(&mut self, path: &Path, snapshot: PathSnapshot) -> Result<()> {
        let pre_image =
            self.pre_image_recorder
                .record_pre_image(&self.locked_paths, path, snapshot)?;
        self.pre_images.insert(path, pre_image.into());
        Ok(())
    }

    /// Returns the first descendant of `directory` that is planned to exist.
    fn find_planned_descendant(&self, directory: &Path) -> Option<PathBuf> {
        self.planned_writes
            .range(directory.to_owned()..)
            .take_while(|(path, _)| path.starts_with(directory))
            .find(|(path, write)| *path != directory && write.state.exists())
            .map(|(path, _)| path.clone())
    }

    /// Returns the setgid bit of the parent of `directory`, which a new directory inherits, as with `mkdir`.
    fn get_inherited_mode(&self, directory: &Path) -> u32 {
        let Some(parent) = directory.parent() else {
            return 0;
        };
        match self.planned_writes.get(parent).map(|write| write.state) {
            Some(PathState::Directory { mode }) => mode & SETGID_BIT,
            _ => parent
                .metadata()
                .map_or(0, |metadata| metadata.mode() & SETGID_BIT),
        }
    }
}

/// Returns the ancestors of `paths` that are not existing directories, sorted and without duplicates.
fn find_missing_directories<'p>(paths: &[&'p Path]) -> Vec<&'p Path> {
    let mut parents: Vec<&Path> = paths.iter().filter_map(|path| path.parent()).collect();
    parents.dedup_by_key(|parent| parent.as_os_str());

    let is_missing = |directory: &&Path| {
        !directory
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_dir())
    };
    let mut directories: Vec<&Path> = parents
        .iter()
        .flat_map(|parent| parent.ancestors().take_while(is_missing))
        .collect();
    directories.sort();
    directories.dedup();
    directories
}
