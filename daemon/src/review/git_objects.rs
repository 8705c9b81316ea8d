//! Reads the files of commits from git's object database.

use std::{collections::HashMap, error::Error, os::unix::ffi::OsStrExt, path::Path};

use gix_index::hash::{Kind, ObjectId};
use gix_object::{FindExt, FindHeader, tree::EntryMode};

pub type GitError = Box<dyn Error + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
pub struct TreeEntry {
    pub id: ObjectId,
    pub mode: EntryMode,
}

/// Caches the trees that it reads, so use it for one request only.
pub struct ObjectReader {
    database: gix_odb::Handle,
    root_trees: HashMap<ObjectId, TreeEntry>,
    trees: HashMap<ObjectId, HashMap<Vec<u8>, TreeEntry>>,
}

impl ObjectReader {
    pub fn open(common_directory: &Path, hash_kind: Kind) -> Result<Self, GitError> {
        let options = gix_odb::store::init::Options {
            current_dir: Some(common_directory.into()),
            ..Default::default()
        };
        let database =
            gix_odb::at_opts(common_directory.join("objects"), hash_kind, None, options)?;
        Ok(Self {
            database,
            root_trees: HashMap::new(),
            trees: HashMap::new(),
        })
    }

    /// Returns the file at `relative_path` in `new_commit`, or the outer `None` if it is the same in `old_commit`.
    ///
    /// A commit of `None` has no files. Subtrees that both commits share are not read.
    pub fn find_changed_entry(
        &mut self,
        old_commit: Option<ObjectId>,
        new_commit: Option<ObjectId>,
        relative_path: &Path,
    ) -> Result<Option<Option<TreeEntry>>, GitError> {
        let mut entries = [
            self.find_root_tree(old_commit)?,
            self.find_root_tree(new_commit)?,
        ];
        for name in relative_path {
            if entries[0] == entries[1] {
                return Ok(None);
            }
            entries = [
                self.find_child(entries[0], name.as_bytes())?,
                self.find_child(entries[1], name.as_bytes())?,
            ];
        }
        let [old, new] = entries.map(|entry| entry.filter(|entry| entry.mode.is_blob_or_symlink()));
        Ok((old != new).then_some(new))
    }

    /// Returns the content of the blob `id`, or `None` if it is larger than `max_bytes`.
    pub fn read_blob(&self, id: ObjectId, max_bytes: u64) -> Result<Option<Vec<u8>>, GitError> {
        if self
            .database
            .try_header(&id)
            .map_err(convert_error)?
            .is_some_and(|header| header.size > max_bytes)
        {
            return Ok(None);
        }
        Ok(Some(
            self.database
                .find_blob(&id, &mut Vec::new())
                .map_err(convert_error)?
                .data
                .into(),
        ))
    }

    fn find_root_tree(&mut self, commit: Option<ObjectId>) -> Result<Option<TreeEntry>, GitError> {
        let Some(commit) = commit else {
            return Ok(None);
        };
        if !self.root_trees.contains_key(&commit) {
            let id = self
                .database
                .find_commit(&commit, &mut Vec::new())
                .map_err(convert_error)?
                .tree();
            self.root_trees.insert(
                commit,
                TreeEntry {
                    id,
                    mode: gix_object::tree::EntryKind::Tree.into(),
                },
            );
        }
        Ok(self.root_trees.get(&commit).copied())
    }

    fn find_child(
        &mut self,
        parent: Option<TreeEntry>,
        name: &[u8],
    ) -> Result<Option<TreeEntry>, GitError> {
        let Some(parent) = parent.filter(|parent| parent.mode.is_tree()) else {
            return Ok(None);
        };
        if !self.trees.contains_key(&parent.id) {
            let mut buffer = Vec::new();
            let tree = self
                .database
                .find_tree(&parent.id, &mut buffer)
                .map_err(convert_error)?;
            let entries = tree.entries.iter().map(|entry| {
                (
                    entry.filename.to_vec(),
                    TreeEntry {
                        id: entry.oid.into(),
                        mode: entry.mode,
                    },
                )
            });
            self.trees.insert(parent.id, entries.collect());
        }
        Ok(self.trees[&parent.id].get(name).copied())
    }
}

fn convert_error(error: impl ToString) -> GitError {
    error.to_string().into()
}
