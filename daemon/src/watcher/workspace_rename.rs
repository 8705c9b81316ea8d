//! Finds the new path of a workspace whose root was renamed, and moves its history there.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{WatchError, Watcher};
use crate::workspace::{IgnoreFilter, Workspace, has_identity};

impl Watcher {
    /// Searches for each workspace whose root is no longer at its recorded path.
    ///
    /// The search covers `hint`, the ancestors of `hint`, and the siblings of the recorded path.
    pub fn follow_renamed_workspaces(self: &Arc<Self>, hint: Option<&Path>) {
        for workspace in self.parts.workspaces.list_workspaces() {
            self.follow_renamed_workspace(&workspace, hint);
        }
    }

    pub(super) fn follow_renamed_workspace(
        self: &Arc<Self>,
        workspace: &Workspace,
        hint: Option<&Path>,
    ) {
        let _guard = self.rename_search_lock.lock();
        if let Some(new_root) = self.find_new_root(workspace, hint) {
            let result = self.rename_workspace(&workspace.root, &new_root);
            self.parts
                .health
                .update_warning("following a renamed workspace", result);
        }
    }

    fn find_new_root(&self, workspace: &Workspace, hint: Option<&Path>) -> Option<PathBuf> {
        let workspaces = &self.parts.workspaces;
        let old_root = &workspace.root;
        let identity = workspace.get_identity();
        // Without a birth time, an unrelated directory that reuses the inode would match.
        if identity.birth_time.is_none()
            || has_identity(old_root, &identity)
            || !workspaces.is_root(old_root)
        {
            return None;
        }
        // An enclosing workspace records the rename as a move of each file, which can be undone.
        if self.is_tracked_by_enclosing_workspace(old_root) {
            return None;
        }

        // An unreadable directory or entry only narrows the search.
        let sibling_entries = old_root
            .parent()
            .and_then(|parent| fs::read_dir(parent).ok());
        let siblings = sibling_entries
            .into_iter()
            .flatten()
            .filter_map(|entry| Some(entry.ok()?.path()));
        let hint_ancestors = hint
            .into_iter()
            .flat_map(Path::ancestors)
            .map(Path::to_owned);
        // A descendant of `old_root` belongs to the directory that is now watched under that path.
        hint_ancestors
            .chain(siblings)
            .filter(|path| !path.starts_with(old_root))
            .find(|path| has_identity(path, &identity) && !workspaces.is_root(path))
    }

    fn is_tracked_by_enclosing_workspace(&self, root: &Path) -> bool {
        let Some(parent) = root.parent() else {
            return false;
        };

        // If the index is unreadable, the enclosing workspace cannot record the move either.
        let is_parent_tracked = self
            .parts
            .workspaces
            .is_directory_tracked(parent)
            .unwrap_or(false);
        is_parent_tracked && !IgnoreFilter::new(parent).is_directory_ignored(root)
    }

    /// Moves the workspace at `old_root`, and the workspaces nested in it, to `new_root`.
    fn rename_workspace(
        self: &Arc<Self>,
        old_root: &Path,
        new_root: &Path,
    ) -> Result<(), WatchError> {
        tracing::info!(from = ?old_root, to = ?new_root, "a workspace was renamed");
        for monitor in self.list_monitors() {
            if monitor.workspace.root.starts_with(old_root) {
                monitor.stop_scanning();
            }
        }

        let journal = self.get_journal();
        let rename_guard = journal.lock_for_rename();
        let mut monitors = self.monitors.write();
        let mut workspaces = self.parts.workspaces.lock_for_update();
        monitors.retain(|root, _| !root.starts_with(old_root));
        workspaces.retain(|root, _| !root.starts_with(old_root));

        // If the rename fails, the stopped workspaces restart at their old paths.
        let rename_result = journal.rename_workspace(&rename_guard, old_root, new_root);
        // The startup scans at the new paths must see the protected paths there.
        let protection_result = match rename_result {
            Ok(_) => self
                .parts
                .bulk
                .protected_paths
                .move_paths(old_root, new_root),
            Err(_) => Ok(()),
        };
        self.start_missing_workspaces(&mut monitors, &mut workspaces)?;
        rename_result?;
        protection_result?;
        Ok(journal.sync()?)
    }
}
