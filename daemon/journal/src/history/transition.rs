//! The difference of a path between two points in history.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use belay_proto::FsPath;

use crate::{FileMetadata, PathState};

/// The states of one path at two points in history.
#[derive(Clone, Debug)]
pub struct Transition {
    pub path: PathBuf,
    pub before: PathState,
    pub after: PathState,
    /// Git ignores the path.
    pub is_ignored: bool,
    pub moved_from: Option<FsPath>,
    /// The owner and attributes before and after a change, or `None` if they are equal or unknown.
    pub metadata: Option<Box<[FileMetadata; 2]>>,
}

impl Transition {
    /// Returns whether the path was modified.
    ///
    /// Two equal untracked states count, because a change records them only if unstored content was overwritten.
    pub fn has_effect(&self) -> bool {
        self.before != self.after || !self.before.is_tracked() || self.metadata.is_some()
    }

    /// Returns whether the path exists, and has the same content and mode at both points.
    pub fn is_metadata_only(&self) -> bool {
        self.before == self.after && self.before.is_tracked() && self.before.exists()
    }

    /// Extends `self` to the end of `later`, which is the next transition of its path.
    pub fn append_transition(&mut self, later: &Self) {
        self.after = later.after;
        if let Some(later_metadata) = &later.metadata {
            let metadata = self.metadata.get_or_insert_with(|| later_metadata.clone());
            metadata[1] = later_metadata[1].clone();
            self.metadata.take_if(|metadata| metadata[0] == metadata[1]);
        }
    }
}

/// Pairs the source and the destination of each rename in a list of transitions.
pub struct MovePairs<'a> {
    source_by_destination: HashMap<&'a Path, &'a Path>,
    destination_by_source: HashMap<&'a Path, &'a Path>,
}

impl<'a> MovePairs<'a> {
    /// Pairs each transition with its `moved_from` path, which does not need a transition of its own.
    pub fn new(transitions: &'a [Transition]) -> Self {
        let pairs = transitions.iter().filter_map(|transition| {
            Some((transition.moved_from.as_deref()?, transition.path.as_path()))
        });
        Self {
            source_by_destination: pairs
                .clone()
                .map(|(source, destination)| (destination, source))
                .collect(),
            destination_by_source: pairs.collect(),
        }
    }

    pub fn get_source(&self, destination: &Path) -> Option<&'a Path> {
        self.source_by_destination.get(destination).copied()
    }

    pub fn get_destination(&self, source: &Path) -> Option<&'a Path> {
        self.destination_by_source.get(source).copied()
    }

    pub fn is_source(&self, path: &Path) -> bool {
        self.destination_by_source.contains_key(path)
    }

    /// Returns the other path of the rename that involves `path`. If `path` has both roles, this is its source.
    pub fn get_partner(&self, path: &Path) -> Option<&'a Path> {
        self.get_source(path).or_else(|| self.get_destination(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_transition(path: &str, moved_from: Option<&str>) -> Transition {
        Transition {
            path: path.into(),
            before: PathState::Absent,
            after: PathState::Absent,
            is_ignored: false,
            metadata: None,
            moved_from: moved_from.map(|source| Path::new(source).into()),
        }
    }

    #[test]
    fn move_pairs_link_both_paths_of_rename() {
        let transitions = [
            build_transition("/new", Some("/old")),
            build_transition("/other", None),
        ];
        let pairs = MovePairs::new(&transitions);
        let old_path = Path::new("/old");
        let new_path = Path::new("/new");

        assert!(pairs.is_source(old_path));
        assert!(!pairs.is_source(new_path));
        assert_eq!(pairs.get_partner(new_path), Some(old_path));
        assert_eq!(pairs.get_partner(old_path), Some(new_path));
        assert_eq!(pairs.get_partner(Path::new("/other")), None);
    }
}
