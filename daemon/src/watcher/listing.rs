//! Lists one directory, and pairs each entry with its head in the journal.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use belay_journal::{Journal, JournalError, PathState, Version};
use belay_platform::{
    directory_entry::{is_not_found, open_directory},
    path_map::{join_file_name, split_file_name},
};
use rustix::{
    fs::{self, AtFlags, Dir, FileType, Stat},
    io::Errno,
};

use super::candidate::ScanCandidate;
use crate::{
    snapshot::is_temp_name,
    workspace::ignore::{BELAYIGNORE_FILE_NAME, IgnoreFileHistory, IgnoreRules, TrackingDecision},
};

/// The result of [`list_directory`].
pub enum ListingOutcome {
    Listed(DirectoryListing),
    Missing,
    Unreadable,
}

pub struct DirectoryListing {
    /// The rules that apply to `entries`.
    pub rules: IgnoreRules,
    /// The entries on disk, followed by those that are only in the journal.
    pub entries: Vec<(ListedEntry, TrackingDecision)>,
}

/// A path with its metadata on disk and its head in the journal.
pub struct ListedEntry {
    pub path: PathBuf,
    /// `None` if the path does not exist.
    pub stat: Option<Stat>,
    pub head: Option<Version>,
}

/// Lists and classifies the entries of `directory`. `parent_rules` are the rules that apply to
/// `directory` itself.
pub fn list_directory(
    journal: &Journal,
    directory: &Path,
    parent_rules: &IgnoreRules,
    is_initial_scan: bool,
) -> Result<ListingOutcome, JournalError> {
    let disk_entries = match stat_entries(directory) {
        Ok(disk_entries) => disk_entries,
        Err(error) if is_not_found(&error) => return Ok(ListingOutcome::Missing),
        Err(_) => return Ok(ListingOutcome::Unreadable),
    };
    let has_entry = |name: &str| {
        disk_entries
            .iter()
            .any(|(path, _)| split_file_name(path).1 == name.as_bytes())
    };
    let history = IgnoreFileHistory {
        journal,
        is_watched: !is_initial_scan,
    };
    let mut rules = parent_rules.load_directory_rules(directory, Some(history), has_entry);
    let mut heads: HashMap<OsString, Version> = journal
        .list_children(directory)?
        .into_iter()
        .map(|(path, head)| (path.into(), head))
        .collect();
    if heads.contains_key(directory.join(BELAYIGNORE_FILE_NAME).as_os_str()) {
        rules.add_retained_exclusions(journal, directory)?;
    }

    let mut entries = Vec::with_capacity(disk_entries.len());
    for (path, stat) in disk_entries {
        let entry = ListedEntry {
            head: heads.remove(path.as_os_str()),
            path,
            stat: Some(stat),
        };
        let decision = rules.classify_path(&entry.path, entry.is_directory());
        entries.push((entry, decision));
    }
    for (path, head) in heads {
        entries.push((
            ListedEntry::from_head(path.into(), head),
            TrackingDecision::Track,
        ));
    }
    Ok(ListingOutcome::Listed(DirectoryListing { rules, entries }))
}

impl ListedEntry {
    /// Creates an entry with the current metadata of `path`.
    pub fn from_disk(path: PathBuf, head: Option<Version>) -> Self {
        Self {
            stat: fs::lstat(&path).ok(),
            path,
            head,
        }
    }

    /// Creates an entry for a `path` that was not found on disk.
    pub fn from_head(path: PathBuf, head: Version) -> Self {
        Self {
            path,
            stat: None,
            head: Some(head),
        }
    }

    pub fn is_directory(&self) -> bool {
        self.get_file_type() == Some(FileType::Directory)
    }

    /// Returns whether the path exists and is not a directory.
    pub fn is_leaf(&self) -> bool {
        self.stat.is_some() && !self.is_directory()
    }

    pub fn get_head_state(&self) -> Option<PathState> {
        self.head.as_ref().map(|head| head.entry.state)
    }

    pub fn to_candidate(
        &self,
        decision: TrackingDecision,
        is_parent_tracked: bool,
    ) -> ScanCandidate {
        let non_empty_head = self.head.as_ref().filter(|head| {
            head.entry
                .state
                .get_blob()
                .is_some_and(|blob| blob.size > 0)
        });
        ScanCandidate {
            path: self.path.clone(),
            file_name_offset: split_file_name(&self.path).0.len(),
            decision,
            is_parent_tracked,
            is_regular_file: self.get_file_type() == Some(FileType::RegularFile),
            size: self.stat.map_or(0, |stat| stat.st_size as u64),
            content_change_id: non_empty_head.and_then(|head| head.change_id),
        }
    }

    fn get_file_type(&self) -> Option<FileType> {
        self.stat.map(|stat| FileType::from_raw_mode(stat.st_mode))
    }
}

/// Returns the path and metadata of each entry of `directory`, except belay's temporary files.
fn stat_entries(directory: &Path) -> io::Result<Vec<(PathBuf, Stat)>> {
    let mut reader = Dir::new(open_directory(directory)?)?;
    let mut entries = Vec::new();
    while let Some(entry) = reader.read().transpose()? {
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." || is_temp_name(name) {
            continue;
        }

        match fs::statat(reader.fd()?, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => {}
            result => entries.push((join_file_name(directory, name), result?)),
        }
    }
    Ok(entries)
}
