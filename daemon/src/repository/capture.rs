//! Takes a snapshot of a git directory. If nothing changed, it costs one `lstat` for each directory, and each mutable file outside `refs/`.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use belay_journal::FileStat;
use belay_platform::{IoResultExt, durability::sync_path, parallel};
use belay_proto::Timestamp;
use rustix::fs::{AtFlags, FileType};

use super::{
    RepositoryError, RepositoryStorage, Result, SnapshotId, list_directory,
    manifest::{Content, Entry, Manifest, RelativePath, is_object_file},
    storage::{LatestSnapshot, encode_json},
};

/// A scan fails if a concurrent git command deletes a file that it has listed.
const MAX_ATTEMPT_COUNT: usize = 3;
/// A repository with loose objects has up to 256 more directories, which are worth a second thread.
const SENTINELS_PER_TASK: usize = 160;

/// What the previous capture read.
#[derive(Default)]
pub struct CaptureCache {
    /// The relative paths whose metadata proves that `snapshot` is current.
    sentinels: Vec<(PathBuf, FileStat)>,
    /// `None` if the repository exceeded `budget_bytes`.
    pub snapshot: Option<SnapshotId>,
    budget_bytes: u64,
    files: HashMap<PathBuf, (FileStat, String)>,
    mirrored_objects: HashSet<PathBuf>,
    /// The mirror's paths that may not be durable. git does not sync loose objects, and a crash can leave unsynced links.
    unsynced_objects: Vec<PathBuf>,
}

/// The relative paths in a git directory.
#[derive(Default)]
struct Listing {
    entries: Vec<(PathBuf, FileStat, rustix::fs::RawMode)>,
    objects: Vec<RelativePath>,
}

impl RepositoryStorage {
    /// Returns the snapshot of the common directory `source`, and the number of bytes that it added.
    pub(super) fn capture_directory(
        &mut self,
        source: &Path,
        budget_bytes: u64,
    ) -> Result<(SnapshotId, u64)> {
        // Resolving each path from `source` is faster than from the root.
        let directory = fs::File::open(source).ok();
        let is_unchanged = |(path, stat): &(PathBuf, FileStat)| {
            directory.as_ref().is_some_and(|directory| {
                rustix::fs::statat(directory, path, AtFlags::SYMLINK_NOFOLLOW)
                    .is_ok_and(|current| stat.proves_unchanged(&FileStat::from_stat(&current)))
            })
        };
        let check_batch = |batch: &[_]| batch.iter().all(is_unchanged).then_some(()).ok_or(());
        let mut added_bytes = 0;
        if self.cache.budget_bytes != budget_bytes
            || self.cache.sentinels.is_empty()
            || parallel::map_batches(&self.cache.sentinels, SENTINELS_PER_TASK, check_batch)
                .is_err()
        {
            self.cache.sentinels.clear();
            self.cache.budget_bytes = budget_bytes;
            for attempt in 1.. {
                match self.scan_directory(source, &mut added_bytes) {
                    Err(RepositoryError::Io(error))
                        if error.source.kind() == io::ErrorKind::NotFound
                            && attempt < MAX_ATTEMPT_COUNT => {}
                    result => {
                        result?;
                        break;
                    }
                }
            }
        }
        let snapshot = self
            .cache
            .snapshot
            .clone()
            .ok_or_else(|| RepositoryError::OverBudget {
                path: source.into(),
            })?;
        Ok((snapshot, added_bytes))
    }

    /// Stores the state of `source`, and updates the cache.
    fn scan_directory(&mut self, source: &Path, added_bytes: &mut u64) -> Result<()> {
        let blob_directory = self.get_blob_path("");
        fs::create_dir_all(&blob_directory).with_path_context("create", &blob_directory)?;
        let mut listing = Listing::default();
        listing.add_path(source, Path::new(""))?;
        listing.objects.sort();

        let is_file = |mode| FileType::from_raw_mode(mode).is_file();
        let file_bytes: u64 = listing
            .entries
            .iter()
            .filter(|(_, _, mode)| is_file(*mode))
            .map(|(_, stat, _)| stat.size)
            .sum();
        let is_stored = match self.cache.budget_bytes.checked_sub(file_bytes) {
            Some(remaining_bytes) => {
                self.mirror_objects(source, &listing.objects, remaining_bytes, added_bytes)?
            }
            None => false,
        };
        self.cache.snapshot = if is_stored {
            Some(self.store_listing(source, &listing, added_bytes)?)
        } else {
            None
        };

        // Replacing a ref, and adding or deleting an object, changes its directory.
        let is_sentinel = |path: &Path, mode| {
            !is_file(mode) || !path.starts_with("refs") && !path.starts_with("logs/refs/remotes")
        };
        self.cache.sentinels = listing
            .entries
            .into_iter()
            .filter(|(path, _, mode)| is_sentinel(path, *mode))
            .map(|(path, stat, _)| (Path::new(".").join(path), stat))
            .collect();
        Ok(())
    }

    fn store_listing(
        &mut self,
        source: &Path,
        listing: &Listing,
        added_bytes: &mut u64,
    ) -> Result<SnapshotId> {
        let mut manifest = Manifest {
            object_list: self.write_blob(&encode_json(&listing.objects), added_bytes)?,
            ..Manifest::default()
        };
        let mut files = HashMap::new();
        for (relative_path, stat, mode) in &listing.entries {
            let path = source.join(relative_path);
            let content = match FileType::from_raw_mode(*mode) {
                FileType::Directory => Content::Directory,
                FileType::Symlink => Content::Symlink(
                    self.write_blob(
                        &path
                            .read_link()
                            .with_path_context("read", &path)?
                            .into_os_string()
                            .into_vec(),
                        added_bytes,
                    )?,
                ),
                FileType::RegularFile => {
                    let key = match self.cache.files.get(relative_path) {
                        Some((previous, key)) if previous.proves_unchanged(stat) => key.clone(),
                        _ => self.write_blob(
                            &fs::read(&path).with_path_context("read", &path)?,
                            added_bytes,
                        )?,
                    };
                    files.insert(relative_path.clone(), (*stat, key.clone()));
                    Content::File(key)
                }
                _ => continue,
            };
            #[allow(
                clippy::useless_conversion,
                reason = "the type differs between platforms"
            )]
            manifest.entries.insert(
                RelativePath(relative_path.clone()),
                Entry {
                    mode: u32::from(*mode) & 0o7777,
                    content,
                },
            );
        }

        let id = self.write_blob(&encode_json(&manifest), added_bytes)?;
        let synced_keys: HashSet<&str> = self.cache.files.values().map(|(_, key)| &**key).collect();
        let blob_paths: Vec<PathBuf> = manifest
            .entries
            .values()
            .filter_map(Entry::get_blob_key)
            .filter(|key| !synced_keys.contains(key))
            .chain([&*manifest.object_list, &*id])
            .map(|key| self.get_blob_path(key))
            .collect();
        // The files of the latest snapshot are durable, since it is named only after they have been synced.
        if self
            .find_latest_snapshot()?
            .is_none_or(|latest| latest.id != id)
        {
            self.sync_files(&[&self.cache.unsynced_objects[..], &blob_paths].concat())?;
        }
        self.cache.unsynced_objects.clear();
        self.cache.files = files;
        self.replace_records(
            "latest",
            &[LatestSnapshot {
                time: Timestamp::now().0,
                id: id.clone(),
            }],
        )?;
        Ok(id)
    }

    /// Hard-links the new `objects`, or else copies them. Returns false if copies of all would exceed `max_bytes`.
    fn mirror_objects(
        &mut self,
        source: &Path,
        objects: &[RelativePath],
        max_bytes: u64,
        added_bytes: &mut u64,
    ) -> Result<bool> {
        let mirror = self.get_mirror_directory();
        let get_size = |path: &Path| {
            path.metadata()
                .map(|metadata| metadata.len())
                .with_path_context("read", path)
        };
        let mut is_copy_allowed = false;
        for RelativePath(object) in objects {
            if self.cache.mirrored_objects.contains(object) {
                continue;
            }
            let source_path = source.join(object);
            let path = mirror.join(object);
            if !path.exists() {
                let directory = path.parent().unwrap_or(&mirror);
                fs::create_dir_all(directory).with_path_context("create", directory)?;
                if fs::hard_link(&source_path, &path).is_err() {
                    if !is_copy_allowed
                        && objects
                            .iter()
                            .map(|object| get_size(&source.join(&object.0)))
                            .sum::<Result<u64, _>>()?
                            > max_bytes
                    {
                        return Ok(false);
                    }
                    is_copy_allowed = true;
                    self.copy_object(&source_path, &path)
                        .with_path_context("copy", &source_path)?;
                }
                *added_bytes += get_size(&path)?;
            }
            self.cache.mirrored_objects.insert(object.clone());
            self.cache.unsynced_objects.push(path);
        }
        Ok(true)
    }

    fn copy_object(&self, source: &Path, destination: &Path) -> io::Result<()> {
        let temp_path = self.get_temp_path();
        super::allow_missing(fs::remove_file(&temp_path))?;
        fs::copy(source, &temp_path)?;
        sync_path(&temp_path)?;
        fs::rename(temp_path, destination)
    }
}

impl Listing {
    /// Adds `relative_path` and its descendants, except lock files and git's temporary objects.
    fn add_path(&mut self, source: &Path, relative_path: &Path) -> Result<()> {
        let path = source.join(relative_path);
        let stat = rustix::fs::lstat(&path).with_path_context("read", &path)?;
        self.entries.push((
            relative_path.into(),
            FileStat::from_stat(&stat),
            stat.st_mode,
        ));
        if !FileType::from_raw_mode(stat.st_mode).is_dir() {
            return Ok(());
        }

        let is_object_directory = relative_path.iter().any(|name| name == "objects")
            && !relative_path.iter().any(|name| name == "refs");
        for child in list_directory(&path)? {
            let name = child.file_name().unwrap_or_default();
            let child = relative_path.join(name);
            let name = name.as_encoded_bytes();
            if name.ends_with(b".lock")
                || is_object_directory && (name.starts_with(b"tmp_") || name.starts_with(b".tmp"))
            {
                continue;
            }
            if is_object_file(&child) {
                self.objects.push(RelativePath(child))
            } else {
                self.add_path(source, &child)?
            }
        }
        Ok(())
    }
}
