//! Follows files through the renames that came after a change.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::{Path, PathBuf},
};

use belay_proto::ChangeId;

use belay_journal::{JournalError, PathState, Transition};

use crate::history::History;

/// The most later renames of one file that are followed.
const MAX_RENAME_COUNT: usize = 32;

/// Maps each path that is now absent to the path that its file was moved to.
#[derive(Default)]
pub struct LaterMoves(HashMap<PathBuf, PathBuf>);

impl LaterMoves {
    /// Finds the renames of the files that `steps` wrote.
    pub fn find_moves<'s>(
        history: History,
        steps: impl Iterator<Item = &'s Transition>,
    ) -> Result<Self, JournalError> {
        let mut destinations = HashMap::new();
        let mut moves_by_change: HashMap<ChangeId, HashMap<PathBuf, PathBuf>> = HashMap::new();
        let mut pending: Vec<PathBuf> = steps
            .filter(|step| step.after.has_content())
            .map(|step| step.path.clone())
            .collect();
        while let Some(path) = pending.pop() {
            let deletion = history
                .journal
                .get_head(&path)?
                .filter(|head| head.entry.state == PathState::Absent);
            let Some(id) = deletion.and_then(|head| head.change_id) else {
                continue;
            };
            let moves = match moves_by_change.entry(id) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(load_moves(history, id)?),
            };
            if let Some(destination) = moves
                .remove(&path)
                .filter(|path| path.starts_with(&history.paths.allowed_root))
            {
                pending.push(destination.clone());
                destinations.insert(path, destination);
            }
        }
        Ok(Self(destinations))
    }

    /// Returns `path`, and then each later name of its file.
    pub fn list_names<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        std::iter::successors(Some(path), |path| self.0.get(*path).map(PathBuf::as_path))
            .take(MAX_RENAME_COUNT)
    }

    pub fn list_destinations(&self) -> impl Iterator<Item = &Path> {
        self.0.values().map(PathBuf::as_path)
    }
}

/// Maps the source of each move in change `id` to its destination.
fn load_moves(history: History, id: ChangeId) -> Result<HashMap<PathBuf, PathBuf>, JournalError> {
    let mut moves = HashMap::new();
    let Some(change) = history.journal.get_change(id)? else {
        return Ok(moves);
    };
    for result in history.journal.list_change_versions(&change) {
        let (destination, version) = result?;
        moves.extend(
            version
                .entry
                .moved_from
                .map(|source| (source.0, destination)),
        );
    }
    Ok(moves)
}
