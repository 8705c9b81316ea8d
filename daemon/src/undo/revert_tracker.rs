//! Tracks which paths of which changes are currently reverted, while the changes are read newest first.
//!
//! An undo reverts some paths of its targets, a redo reverts some paths of that undo, and so on to any depth.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    rc::Rc,
};

use belay_proto::ChangeId;

use belay_journal::ChangeInfo;

#[derive(Default)]
pub struct RevertTracker {
    reverts_by_target: HashMap<ChangeId, Reverts>,
}

/// The later changes that revert one change, in whole or in part.
#[derive(Default)]
pub struct Reverts(Vec<Rc<Revert>>);

struct Revert {
    id: ChangeId,
    /// The files and directories that it applies to. Empty for all.
    paths: HashSet<PathBuf>,
    reverted_by: Reverts,
}

impl RevertTracker {
    /// Takes the next older change, and returns the reverts that apply to it.
    pub fn visit_change(&mut self, id: ChangeId, info: &ChangeInfo) -> Reverts {
        let reverts = self.reverts_by_target.remove(&id).unwrap_or_default();
        if !info.reverted_changes.is_empty() {
            let paths = info
                .reverted_paths
                .iter()
                .map(|path| info.root.join(&**path))
                .collect();
            let revert = Rc::new(Revert {
                id,
                paths,
                reverted_by: Reverts(reverts.0.clone()),
            });
            for target in &info.reverted_changes {
                self.reverts_by_target
                    .entry(*target)
                    .or_default()
                    .0
                    .push(revert.clone());
            }
        }
        reverts
    }
}

impl Reverts {
    /// Returns whether the file with these `names` is reverted by a change that is not itself reverted for that file.
    pub fn is_file_reverted(&self, names: &[&Path]) -> bool {
        self.0
            .iter()
            .any(|revert| revert.applies_to(names) && !revert.reverted_by.is_file_reverted(names))
    }

    /// Returns whether every path is reverted. It can miss a change that several partial reverts add up to.
    pub fn is_fully_reverted(&self) -> bool {
        self.0
            .iter()
            .any(|revert| revert.paths.is_empty() && revert.reverted_by.0.is_empty())
    }

    /// Lists the reverting changes that are not themselves fully reverted.
    pub fn list_effective_ids(&self) -> impl Iterator<Item = ChangeId> {
        self.0
            .iter()
            .filter(|revert| !revert.reverted_by.is_fully_reverted())
            .map(|revert| revert.id)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Revert {
    fn applies_to(&self, names: &[&Path]) -> bool {
        self.paths.is_empty()
            || names
                .iter()
                .flat_map(|name| name.ancestors())
                .any(|path| self.paths.contains(path))
    }
}

#[cfg(test)]
mod tests {
    use belay_proto::response::ChangeKind;

    use super::*;

    /// Each entry of `history` is a change's target and the paths that it reverts. The first one is change 2.
    fn list_reverted_files(history: &[(ChangeId, &[&str])]) -> Vec<&'static str> {
        let mut tracker = RevertTracker::default();
        let create_info = || ChangeInfo::new(ChangeKind::Undo, "ada", "/root".as_ref());
        for (index, (target, only)) in history.iter().enumerate().rev() {
            let only = only.iter().map(|path| (*path).into()).collect();
            tracker.visit_change(
                index as u64 + 2,
                &ChangeInfo {
                    reverted_changes: vec![*target],
                    reverted_paths: only,
                    ..create_info()
                },
            );
        }
        let reverts = tracker.visit_change(1, &create_info());
        ["a", "dir/b"]
            .into_iter()
            .filter(|name| reverts.is_file_reverted(&[&Path::new("/root").join(name)]))
            .collect()
    }

    #[test]
    fn partial_redo_cancels_undo_only_for_its_paths() {
        assert_eq!(list_reverted_files(&[(1, &[])]), ["a", "dir/b"]);
        assert_eq!(list_reverted_files(&[(1, &[]), (2, &["a"])]), ["dir/b"]);
        assert_eq!(
            list_reverted_files(&[(1, &[]), (2, &[]), (3, &["dir"])]),
            ["dir/b"]
        );
        assert_eq!(
            list_reverted_files(&[(1, &["a"]), (1, &["dir"]), (2, &[])]),
            ["dir/b"]
        );
    }
}
