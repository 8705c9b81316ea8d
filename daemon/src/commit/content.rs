//! The content of file states: from the journal, from the base's checkout, or from a merge.

use std::{
    collections::HashMap,
    fs,
    io::ErrorKind,
    ops::Range,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use belay_journal::{BlobRef, Journal, PathState};
use belay_merge::{MergeOptions, MergedHunk, merge_hunks};
use belay_proto::ContentHash;

use super::CommitError;

const REGULAR_MODE: u32 = 0o644;
const EXECUTABLE_MODE: u32 = 0o755;
const OWNER_EXECUTE_BIT: u32 = 0o100;
/// The limit on the total size of the three versions of a merge.
const MAX_MERGE_INPUT_BYTES: u64 = 256 << 20;

pub struct ContentStore<'a> {
    journal: &'a Journal,
    has_file_modes: bool,
    base_files: HashMap<ContentHash, PathBuf>,
    buffers: HashMap<ContentHash, Vec<u8>>,
}

/// The hunks of a merge, and its result with those that do not conflict.
pub struct MergedState {
    pub state: PathState,
    pub hunks: Vec<MergedHunk>,
}

impl<'a> ContentStore<'a> {
    pub fn new(journal: &'a Journal, has_file_modes: bool) -> Self {
        Self {
            journal,
            has_file_modes,
            base_files: HashMap::new(),
            buffers: HashMap::new(),
        }
    }

    /// Reduces `state` to what git records: no directories, and two modes.
    pub fn normalize_state(&self, state: PathState) -> PathState {
        match state {
            PathState::Directory { .. } => PathState::Absent,
            PathState::File { mode, blob } => {
                let is_executable = self.has_file_modes && mode & OWNER_EXECUTE_BIT != 0;
                PathState::File {
                    mode: if is_executable {
                        EXECUTABLE_MODE
                    } else {
                        REGULAR_MODE
                    },
                    blob,
                }
            }
            _ => state,
        }
    }

    /// Returns the state of `relative_path` in the checkout at `directory`.
    pub fn read_base_state(
        &mut self,
        directory: &Path,
        relative_path: &Path,
    ) -> Result<PathState, CommitError> {
        let path = directory.join(relative_path);
        if relative_path
            .ancestors()
            .skip(1)
            .any(|parent| directory.join(parent).is_symlink())
        {
            return Ok(PathState::Absent);
        }
        let metadata = match path.symlink_metadata() {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(PathState::Absent);
            }
            result => result?,
        };
        Ok(if metadata.is_symlink() {
            PathState::Symlink {
                blob: self.add_buffer(path.read_link()?.into_os_string().into_vec()),
            }
        } else if metadata.is_file() {
            let blob = BlobRef::from_bytes(&fs::read(&path)?);
            self.base_files.insert(blob.hash, path);
            self.normalize_state(PathState::File {
                mode: metadata.permissions().mode(),
                blob,
            })
        } else {
            PathState::Absent
        })
    }

    /// Applies the change from base to ours to theirs, which keeps its mode. `selected_hunks` are ranges of base lines.
    ///
    /// Returns `None` unless all three `states` are text files.
    pub fn merge_states(
        &mut self,
        path: &Path,
        states: [PathState; 3],
        selected_hunks: Option<&[Range<usize>]>,
    ) -> Result<Option<MergedState>, CommitError> {
        let [
            PathState::File { blob: base, .. },
            PathState::File { blob: ours, .. },
            PathState::File { mode, blob: theirs },
        ] = states
        else {
            return Ok(None);
        };
        if base == ours {
            return Ok(Some(MergedState {
                state: states[2],
                hunks: Vec::new(),
            }));
        } else if base.size + ours.size + theirs.size > MAX_MERGE_INPUT_BYTES {
            return Ok(None);
        }
        let versions = [
            self.load_blob(&base)?,
            self.load_blob(&ours)?,
            self.load_blob(&theirs)?,
        ];
        let options = MergeOptions {
            selected_hunks,
            ..MergeOptions::default()
        };
        let report = merge_hunks(path, versions.each_ref().map(Vec::as_slice), &options);
        // Each error of the merge means that the versions have no lines to merge.
        Ok(report.ok().map(|report| MergedState {
            state: PathState::File {
                mode,
                blob: if report.content.bytes == versions[2] {
                    theirs
                } else {
                    self.add_buffer(report.content.bytes)
                },
            },
            hunks: report.hunks,
        }))
    }

    /// Passes the content of `blob` to `visit`, in chunks.
    pub fn stream_blob(
        &self,
        blob: &BlobRef,
        mut visit: impl FnMut(&[u8]) -> Result<(), CommitError>,
    ) -> Result<(), CommitError> {
        if let Some(bytes) = self.buffers.get(&blob.hash) {
            visit(bytes)
        } else if let Some(path) = self.base_files.get(&blob.hash) {
            visit(&fs::read(path)?)
        } else {
            self.journal.create_reader().stream_blob(blob, visit)
        }
    }

    fn load_blob(&self, blob: &BlobRef) -> Result<Vec<u8>, CommitError> {
        let mut bytes = Vec::new();
        self.stream_blob(blob, |chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(bytes)
    }

    fn add_buffer(&mut self, bytes: Vec<u8>) -> BlobRef {
        let blob = BlobRef::from_bytes(&bytes);
        self.buffers.insert(blob.hash, bytes);
        blob
    }
}

pub fn get_mode(state: PathState) -> Option<u32> {
    match state {
        PathState::File { mode, .. } => Some(mode),
        _ => None,
    }
}

/// Returns `state` with `mode`, if it is a file and there is a `mode`.
pub fn replace_mode(state: PathState, mode: Option<u32>) -> PathState {
    match (state, mode) {
        (PathState::File { blob, .. }, Some(mode)) => PathState::File { mode, blob },
        _ => state,
    }
}
