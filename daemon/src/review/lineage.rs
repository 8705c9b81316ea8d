//! Lists the versions of one file across its renames.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::{Path, PathBuf},
    time::Duration,
};

use belay_journal::{Journal, JournalError, LogOffset, PathState, Version};
use belay_proto::ChangeId;

use super::authorship::{Authorship, AuthorshipCache};

/// If the user recreates a file this soon after its move, the move was an editor's backup.
const MAX_BACKUP_DELAY: Duration = Duration::from_secs(2);

/// One version of a file.
pub struct Step {
    pub path: PathBuf,
    pub version: Version,
    pub authorship: Authorship,
}

#[derive(Default)]
pub struct Lineage {
    /// Oldest first, from the first version that an agent wrote. Empty if there is none.
    pub steps: Vec<Step>,
    /// The path and the state before the first step.
    pub start: Option<(PathBuf, PathState)>,
}

/// Caches changes, so use it for one request only.
pub struct LineageReader<'a> {
    journal: &'a Journal,
    authorships: AuthorshipCache<'a>,
    /// The destinations of each change's moves, by source.
    moves: HashMap<ChangeId, HashMap<PathBuf, Vec<(PathBuf, Version)>>>,
}

impl<'a> LineageReader<'a> {
    pub fn new(journal: &'a Journal) -> Self {
        Self {
            journal,
            authorships: AuthorshipCache::new(journal),
            moves: HashMap::new(),
        }
    }

    /// Returns the lineage of the file that is at `path`, or that was deleted there, and the paths to which earlier
    /// files were moved from there.
    pub fn read_lineage(&mut self, path: &Path) -> Result<(Lineage, Vec<PathBuf>), JournalError> {
        let mut steps: Vec<Step> = Vec::new();
        let mut destinations = Vec::new();
        let mut next_segment = Some((path.to_owned(), LogOffset::MAX));
        while let Some((path, last_offset)) = next_segment.take() {
            let mut is_in_lineage = true;
            for version in self.journal.list_versions_through(&path, last_offset) {
                let version = version?;
                if let Some(destination) = self.find_destination(&path, &version)? {
                    destinations.push(destination);
                    is_in_lineage = false;
                }
                if is_in_lineage {
                    next_segment = self
                        .find_source(&path, &version)?
                        .map(|(source, deletion_offset)| (source, deletion_offset - 1));
                    is_in_lineage = next_segment.is_none();
                    let authorship = self.authorships.get_authorship(version.change_id)?;
                    steps.push(Step {
                        path: path.clone(),
                        version,
                        authorship,
                    });
                }
            }
        }
        steps.reverse();
        Ok((self.build_lineage(steps)?, destinations))
    }

    fn build_lineage(&mut self, mut steps: Vec<Step>) -> Result<Lineage, JournalError> {
        let mut was_ignored = false;
        for step in &mut steps {
            let is_ignored = step.version.entry.is_ignored;
            if is_ignored || was_ignored {
                step.authorship = Authorship::User;
            }
            was_ignored = is_ignored && step.version.entry.state != PathState::Absent;
        }
        let Some(first_index) = steps
            .iter()
            .position(|step| matches!(step.authorship, Authorship::Agent(_)))
        else {
            return Ok(Lineage::default());
        };
        let first = &steps[first_index];
        let start = match steps[..first_index].last() {
            Some(previous) => (previous.path.clone(), previous.version.entry.state),
            // The source of a move has expired.
            None if first.version.entry.moved_from.is_some()
                && self.find_source(&first.path, &first.version)?.is_some() =>
            {
                (first.path.clone(), PathState::NOT_WATCHED)
            }
            None => (
                first.path.clone(),
                self.journal.get_state_before(&first.path, &first.version)?,
            ),
        };
        steps.drain(..first_index);

        // An editor can save a file by deleting and recreating it.
        steps.reverse();
        steps.dedup_by(|earlier, later| {
            earlier.version.entry.state == PathState::Absent
                && matches!(
                    (&earlier.authorship, &later.authorship),
                    (Authorship::User, Authorship::User)
                )
        });
        steps.reverse();
        Ok(Lineage {
            steps,
            start: Some(start),
        })
    }

    /// Returns the former path of the file and the offset of its deletion there, if `version` of `path` is a rename.
    ///
    /// A move onto an existing file is an edit of that file, and a move to a backup is a copy.
    fn find_source(
        &mut self,
        path: &Path,
        version: &Version,
    ) -> Result<Option<(PathBuf, LogOffset)>, JournalError> {
        let Some(source) = version
            .entry
            .moved_from
            .as_deref()
            .filter(|_| version.entry.state.has_content())
        else {
            return Ok(None);
        };
        if self.journal.get_state_before(path, version)?.has_content() {
            return Ok(None);
        }
        let versions = self
            .journal
            .list_versions(source)
            .collect::<Result<Vec<_>, _>>()?;
        let deletion = (versions.iter().enumerate())
            .filter(|(_, other)| {
                other.entry.state == PathState::Absent && other.change_id == version.change_id
            })
            .min_by_key(|(_, other)| other.offset.abs_diff(version.offset));
        let Some((index, deletion)) = deletion else {
            return Ok(None);
        };

        if let Some(successor) = versions[..index].last()
            && successor.entry.state.has_content()
            && successor.entry.moved_from.as_deref() != Some(path)
        {
            let authorships = [
                self.authorships.get_authorship(version.change_id)?,
                self.authorships.get_authorship(successor.change_id)?,
            ];
            let is_backup = matches!(authorships, [Authorship::User, Authorship::User])
                && successor.time.duration_since(deletion.time) < MAX_BACKUP_DELAY;
            if is_backup || successor.change_id == version.change_id {
                return Ok(None);
            }
        }
        Ok(Some((source.into(), deletion.offset)))
    }

    /// Returns the new path of the file, if `version` of `path` is the deletion that is part of a rename.
    fn find_destination(
        &mut self,
        path: &Path,
        version: &Version,
    ) -> Result<Option<PathBuf>, JournalError> {
        let Some(change_id) = version
            .change_id
            .filter(|_| version.entry.state == PathState::Absent)
        else {
            return Ok(None);
        };
        let moves = match self.moves.entry(change_id) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let mut moves: HashMap<PathBuf, Vec<_>> = HashMap::new();
                for change in self.journal.get_change(change_id)?.iter() {
                    for row in self
                        .journal
                        .filter_change_versions(change, |_, state| state.has_content())
                    {
                        let (destination, version) = row?;
                        if let Some(source) = version.entry.moved_from.clone() {
                            moves
                                .entry(source.0)
                                .or_default()
                                .push((destination, version));
                        }
                    }
                }
                entry.insert(moves)
            }
        };
        for (destination, moved_version) in moves.get(path).cloned().unwrap_or_default() {
            if self
                .find_source(&destination, &moved_version)?
                .is_some_and(|(_, offset)| offset == version.offset)
            {
                return Ok(Some(destination));
            }
        }
        Ok(None)
    }
}
