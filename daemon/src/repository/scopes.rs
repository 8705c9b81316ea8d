//! Keeps the snapshot from before a command in a file, since the daemon or the machine can stop during the command.
//!
//! The file is empty, and its name has the data. A journaling file system commits directory operations in order, so
//! without a sync the name is durable no later than the command's deletion of a ref.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use belay_journal::{Certainty, ChangeInfo, PendingChange};
use belay_platform::IoResultExt;
use belay_proto::{ChangeId, response::ChangeKind};

use super::{
    RefMarker, RepositoryLocation, RepositoryStorage, RepositoryStore, Result, ScopeStart,
    SnapshotId, allow_missing, list_directory, storage::compute_key, try_each,
};
use crate::snapshot::AttributionScope;

const ROOT_KEY_LENGTH: usize = 16;
const MAX_AUTHOR_LENGTH: usize = 32;

/// The content of the name `SCOPE.SNAPSHOT.ROOT.TURN.AUTHOR`. `TURN` is empty for `belay run`.
pub(super) struct ScopeFile {
    path: PathBuf,
    scope_id: u64,
    pub snapshot: SnapshotId,
    root_key: String,
    turn_id: Option<ChangeId>,
    author: String,
}

impl ScopeFile {
    pub fn from_path(path: &Path) -> Option<Self> {
        let mut fields = path.file_name()?.to_str()?.split('.');
        Some(Self {
            path: path.into(),
            scope_id: fields.next()?.parse().ok()?,
            snapshot: fields.next()?.into(),
            root_key: fields.next()?.into(),
            turn_id: fields.next()?.parse().ok(),
            author: fields.next()?.into(),
        })
    }

    fn build_change(&self, root: &Path) -> PendingChange {
        let kind = self.turn_id.map_or(ChangeKind::Run, |_| ChangeKind::Tool);
        let mut info = ChangeInfo::new(kind, &self.author, root);
        info.turn_id = self.turn_id;
        info.description.label = Some("an interrupted command".into());
        info.attribution.certainty = Certainty::Uncertain;
        PendingChange::new(info)
    }

    fn remove_file(&self) -> Result<()> {
        allow_missing(fs::remove_file(&self.path)).with_path_context("delete", &self.path)?;
        Ok(())
    }
}

impl RepositoryStore {
    /// Records the refs and stashes that are missing since the start of a command that an earlier daemon left open.
    ///
    /// Only the daemon's first call for the workspace at `root` has an effect.
    pub fn recover_interrupted_scopes(&self, root: &Path) -> Result<()> {
        let mut recovered_roots = self.recovered_roots.lock();
        if recovered_roots.contains(root) {
            return Ok(());
        }
        recovered_roots.insert(root.into());
        let root_key = compute_root_key(root);
        try_each(self.list_locations(root), |location| {
            let mut files = self
                .get_storage(&location.common_directory)
                .lock()
                .list_scope_files()?;
            files.retain(|file| file.root_key == root_key);
            try_each(files, |file| self.recover_scope(root, &location, &file))
        })
    }

    /// Forgets the state before the command of the scope with `scope_id`, which has not run.
    pub fn discard_scope(&self, scope_id: u64) -> Result<()> {
        let starts = self
            .open_scopes
            .lock()
            .remove(&scope_id)
            .unwrap_or_default();
        try_each(starts, |start| {
            self.get_storage(&start.location.common_directory)
                .lock()
                .remove_scope_start(scope_id)
        })
    }

    fn recover_scope(
        &self,
        root: &Path,
        location: &RepositoryLocation,
        file: &ScopeFile,
    ) -> Result<()> {
        let storage = self.get_storage(&location.common_directory);
        let mut start = ScopeStart {
            location: location.clone(),
            snapshot: Some(file.snapshot.clone()),
            has_failed: false,
            is_recovered: true,
        };
        // The file outlives the end of its command if the power fails before its deletion is durable.
        let is_recorded = storage.lock().list_changes()?.last().is_some_and(|change| {
            change.before == start.snapshot && change.turn_id == file.turn_id
        });
        // The watcher records the deletion of a whole repository.
        if !is_recorded && let Some(current) = self.capture_snapshot(location)? {
            let marker =
                RefMarker::compare_snapshots(&storage.lock(), location, &file.snapshot, &current)?;
            if marker == Some(RefMarker::Deleted) {
                self.record_state_change(&file.build_change(root), start.clone())?;
                start.snapshot = Some(current);
            }
        }
        self.open_scopes
            .lock()
            .entry(file.scope_id)
            .or_default()
            .push(start);
        file.remove_file()
    }
}

impl RepositoryStorage {
    /// Saves `snapshot` of the repository at `source` as the state before the command of `scope`.
    pub(super) fn save_scope_start(
        &self,
        scope: &AttributionScope,
        snapshot: &str,
        source: &Path,
    ) -> Result<()> {
        let info = &scope.change.info;
        let author: String = info
            .author
            .chars()
            .filter(|character| character.is_ascii_alphanumeric() || "-_".contains(*character))
            .take(MAX_AUTHOR_LENGTH)
            .collect();
        let directory = self.get_scope_directory();
        let path = directory.join(format!(
            "{}.{snapshot}.{}.{}.{author}",
            scope.id,
            compute_root_key(&info.root),
            info.turn_id.map_or_default(|id| id.to_string())
        ));
        let metadata = fs::create_dir_all(directory)
            .and_then(|()| fs::File::create(&path)?.metadata())
            .with_path_context("write", &path)?;
        // The operations on two file systems have no order.
        if !source
            .metadata()
            .is_ok_and(|source| source.dev() == metadata.dev())
        {
            self.sync_files(&[path])?;
        }
        Ok(())
    }

    /// Returns `None` if no snapshot was saved for `scope_id`, or if it has expired.
    pub(super) fn find_scope_start(&self, scope_id: u64) -> Result<Option<SnapshotId>> {
        let mut files = self.list_scope_files()?.into_iter();
        Ok(files
            .find(|file| file.scope_id == scope_id)
            .map(|file| file.snapshot))
    }

    pub(super) fn remove_scope_start(&self, scope_id: u64) -> Result<()> {
        self.list_scope_files()?
            .iter()
            .filter(|file| file.scope_id == scope_id)
            .try_for_each(ScopeFile::remove_file)
    }

    pub(super) fn get_scope_directory(&self) -> PathBuf {
        self.directory.join("scopes")
    }

    /// Omits the files whose snapshot has expired.
    fn list_scope_files(&self) -> Result<Vec<ScopeFile>> {
        Ok(list_directory(&self.get_scope_directory())?
            .iter()
            .filter_map(|path| ScopeFile::from_path(path))
            .filter(|file| self.get_blob_path(&file.snapshot).is_file())
            .collect())
    }
}

fn compute_root_key(root: &Path) -> String {
    compute_key(root.as_os_str().as_encoded_bytes())[..ROOT_KEY_LENGTH].into()
}
