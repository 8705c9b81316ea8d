//! The commits that `HEAD` has pointed to, and the versions of a file in them.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_journal::{Journal, JournalError, LogOffset, Version, compute_hash};
use belay_proto::{ContentHash, Timestamp, response::GitHead};
use gix_index::hash::ObjectId;

use super::{
    git_objects::{GitError, ObjectReader, TreeEntry},
    text::{MAX_TEXT_BYTES, Text},
};
use crate::{watcher::read_git_head, workspace::git};

/// A larger blob is not read, so it accepts nothing.
const MAX_BLOB_BYTES: u64 = 256 << 20;
const LFS_POINTER_PREFIX: &[u8] = b"version https://git-lfs.github.com/spec/";

/// The point at which `HEAD` moved to a commit.
#[derive(Clone, Copy)]
struct HeadMove {
    offset: LogOffset,
    time: Timestamp,
    /// `None` in an unborn repository.
    commit: Option<ObjectId>,
}

/// The moves of one work tree's `HEAD`. Use it for one request only.
pub struct CommitTimeline {
    work_tree: PathBuf,
    /// Oldest first. Consecutive moves have different commits.
    moves: Vec<HeadMove>,
    reader: Option<ObjectReader>,
    /// The first failure to read the current commit.
    pub warning: Option<String>,
}

/// A commit that changed a file.
#[derive(Clone, Copy)]
pub struct FileCommit {
    /// The index of the move of `HEAD`.
    pub index: usize,
    /// `None` if the commit lacks the file.
    pub entry: Option<TreeEntry>,
}

/// A file's content in a commit.
pub struct CommittedFile {
    /// For a pointer of Git LFS, the hash of the content that it refers to.
    pub hash: ContentHash,
    pub text: Option<Arc<Text>>,
    pub is_executable: bool,
}

/// The timelines of the work trees in one workspace, loaded on demand.
pub struct CommitTimelines<'a> {
    journal: &'a Journal,
    root: &'a Path,
    work_trees: HashMap<PathBuf, Option<PathBuf>>,
    pub timelines: HashMap<PathBuf, CommitTimeline>,
}

impl<'a> CommitTimelines<'a> {
    pub fn new(journal: &'a Journal, root: &'a Path) -> Self {
        Self {
            journal,
            root,
            work_trees: HashMap::new(),
            timelines: HashMap::new(),
        }
    }

    /// Returns the innermost work tree that contains `directory`.
    pub fn find_work_tree(&mut self, directory: &Path) -> Option<PathBuf> {
        let find_uncached = || git::find_work_tree(directory).map(Into::into);
        self.work_trees
            .entry(directory.into())
            .or_insert_with(find_uncached)
            .clone()
    }

    pub fn load_timeline(&mut self, work_tree: &Path) -> Result<&mut CommitTimeline, JournalError> {
        let timeline = match self.timelines.remove(work_tree) {
            Some(timeline) => timeline,
            None => {
                // The journal has no moves for a nested repository.
                let recorded_root = (self.find_work_tree(self.root).as_deref() == Some(work_tree))
                    .then_some(self.root);
                CommitTimeline::load_moves(self.journal, work_tree, recorded_root)?
            }
        };
        Ok(self.timelines.entry(work_tree.into()).or_insert(timeline))
    }
}

impl CommitTimeline {
    fn load_moves(
        journal: &Journal,
        work_tree: &Path,
        recorded_root: Option<&Path>,
    ) -> Result<Self, JournalError> {
        let parse_commit = |head: GitHead| ObjectId::from_hex(head.commit?.as_bytes()).ok();
        let mut moves = Vec::new();
        for row in journal.list_git_heads().rev() {
            let (offset, record) = row?;
            if Some(&*record.root) == recorded_root {
                // The record of the move to `from` has expired.
                let heads = record
                    .from
                    .filter(|_| moves.is_empty())
                    .into_iter()
                    .chain([record.to]);
                moves.extend(heads.map(|head| HeadMove {
                    offset,
                    time: record.time,
                    commit: parse_commit(head),
                }));
            }
        }
        moves.extend(read_git_head(work_tree).map(|head| HeadMove {
            offset: LogOffset::MAX,
            time: Timestamp::now(),
            commit: parse_commit(head),
        }));
        moves.dedup_by_key(|head_move| head_move.commit);
        Ok(Self {
            work_tree: work_tree.into(),
            moves,
            reader: None,
            warning: None,
        })
    }

    pub fn list_commit_ids(&self) -> Vec<Option<ObjectId>> {
        self.moves
            .iter()
            .map(|head_move| head_move.commit)
            .collect()
    }

    /// Returns the index of the first move after `version` was written.
    pub fn find_next_move(&self, version: &Version) -> usize {
        // The watcher can record a move before a version that the same command wrote earlier.
        let write_time = version.entry.stat.map_or(version.time, |stat| stat.ctime);
        self.moves.partition_point(|head_move| {
            head_move.offset < version.offset && head_move.time < write_time
        })
    }

    /// Lists the moves from `first_index` on that changed the file at `path`. The first move counts as changing every file.
    pub fn list_file_commits(&mut self, path: &Path, first_index: usize) -> Vec<FileCommit> {
        (first_index..self.moves.len())
            .filter_map(|index| self.find_changed_file(path, index))
            .collect()
    }

    /// Returns the file at `path` in the commit of the move at `index`, or `None` if there is no readable commit.
    pub fn find_file_commit(&mut self, path: &Path, index: usize) -> Option<FileCommit> {
        let commit = self.moves.get(index)?.commit?;
        let relative_path = path.strip_prefix(&self.work_tree).ok()?;
        let entry = self.read_objects(index, |reader| {
            reader.find_changed_entry(None, Some(commit), relative_path)
        })?;
        Some(FileCommit {
            index,
            entry: entry.flatten(),
        })
    }

    /// Reads `entry` of the commit of the move at `index`.
    pub fn read_file(&mut self, index: usize, entry: TreeEntry) -> Option<CommittedFile> {
        let content =
            self.read_objects(index, |reader| reader.read_blob(entry.id, MAX_BLOB_BYTES))??;
        let lfs_hash = parse_lfs_pointer(&content);
        Some(CommittedFile {
            hash: lfs_hash.unwrap_or_else(|| compute_hash(&content)),
            is_executable: entry.mode.is_executable(),
            text: Some(content)
                .filter(|content| lfs_hash.is_none() && content.len() as u64 <= MAX_TEXT_BYTES)
                .and_then(Text::from_content)
                .map(Arc::new),
        })
    }

    /// Returns the file at `path` after the move at `index`, if that move changed it.
    fn find_changed_file(&mut self, path: &Path, index: usize) -> Option<FileCommit> {
        let Some(previous_index) = index.checked_sub(1) else {
            return self.find_file_commit(path, index);
        };
        let [old_commit, new_commit] =
            [previous_index, index].map(|index| self.moves[index].commit);
        let relative_path = path.strip_prefix(&self.work_tree).ok()?;
        // The previous commit can have been pruned, so a failure is not final.
        match self
            .open_reader(new_commit?)
            .and_then(|reader| reader.find_changed_entry(old_commit, new_commit, relative_path))
        {
            Ok(entry) => entry.map(|entry| FileCommit { index, entry }),
            Err(_) => self.find_file_commit(path, index),
        }
    }

    /// Calls `read` for the commit of the move at `index`. A failure is reported only for the current commit, since git
    /// prunes the others.
    fn read_objects<T>(
        &mut self,
        index: usize,
        read: impl FnOnce(&mut ObjectReader) -> Result<T, GitError>,
    ) -> Option<T> {
        let commit = self.moves[index].commit?;
        let result = self.open_reader(commit).and_then(read);
        if let Err(error) = &result
            && index + 1 == self.moves.len()
        {
            self.warning.get_or_insert_with(|| {
                format!(
                    "committed hunks may be listed, because commit {commit} is unreadable: {error}"
                )
            });
        }
        result.ok()
    }

    fn open_reader(&mut self, commit: ObjectId) -> Result<&mut ObjectReader, GitError> {
        let reader = match self.reader.take() {
            Some(reader) => reader,
            None => {
                let directories = git::find_git_directories(&self.work_tree)
                    .ok_or("the repository is missing")?;
                ObjectReader::open(&directories.common_directory, commit.kind())?
            }
        };
        Ok(self.reader.insert(reader))
    }
}

/// Returns the SHA-256 hash in `content`, if it is a pointer of Git LFS.
fn parse_lfs_pointer(content: &[u8]) -> Option<ContentHash> {
    let text = str::from_utf8(content.strip_prefix(LFS_POINTER_PREFIX)?).ok()?;
    let id = ObjectId::from_hex(
        text.lines()
            .find_map(|line| line.strip_prefix("oid sha256:"))?
            .as_bytes(),
    )
    .ok()?;
    Some(ContentHash(id.as_bytes().try_into().ok()?))
}
