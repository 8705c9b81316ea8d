//! A temporary copy of the workspace that moves between recorded states.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, File, Metadata, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use belay_proto::{
    RequestError,
    bisect::{ExportStateRequest, ExportedEntry, StatePosition},
    commit::StreamedFile,
};
use tempfile::TempDir;

use super::{process::Interruption, relocation::Relocation};
use crate::{
    Result,
    daemon::{Connection, OutputSpool},
};

pub struct ScratchDirectory {
    directory: TempDir,
    pub relocation: Relocation,
    position: StatePosition,
    has_moved: bool,
    /// The modification time of each file when belay wrote it, by its relative path.
    write_times: HashMap<PathBuf, SystemTime>,
    /// The relative paths of the command's scripts, which are also present in the states before they were created.
    pub script_paths: Vec<PathBuf>,
    pub warnings: BTreeSet<String>,
}

impl ScratchDirectory {
    /// Copies `workspace`, which is at `position`. Links would let a build write to the originals.
    pub fn create(
        workspace: &Path,
        position: StatePosition,
        interruption: &Interruption,
    ) -> Result<Self> {
        const SUGGESTION: &str =
            "Set TMPDIR to a directory outside the workspace that has space for a copy of it.";
        let parent = std::env::temp_dir();
        let parent = parent.canonicalize().map_err(|error| {
            RequestError::from(error)
                .with_path(&parent)
                .with_suggestion(SUGGESTION)
        })?;
        if parent.starts_with(workspace) {
            return Err(RequestError::invalid_request(
                "the temporary directory is in the workspace",
            )
            .with_path(parent)
            .with_suggestion(SUGGESTION));
        }
        let directory = tempfile::Builder::new()
            .prefix("belay-bisect-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        let copy = directory
            .path()
            .join(workspace.file_name().unwrap_or("root".as_ref()));
        let mut scratch = Self {
            directory,
            relocation: Relocation {
                workspace: workspace.into(),
                copy,
            },
            position,
            has_moved: false,
            write_times: HashMap::new(),
            script_paths: Vec::new(),
            warnings: BTreeSet::new(),
        };

        let mut pending_paths = vec![PathBuf::new()];
        while let Some(path) = pending_paths.pop() {
            interruption.check_signal()?;
            match scratch.copy_entry(&path) {
                Ok(children) => pending_paths.extend(children),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    scratch
                        .warnings
                        .insert(format!("{} was not copied: {error}", path.display()));
                }
                Err(error) => {
                    return Err(RequestError::from(error)
                        .with_path(path)
                        .with_suggestion(SUGGESTION));
                }
            }
        }
        Ok(scratch)
    }

    /// Writes the files that differ at `position`, and those that the command has modified.
    pub fn move_to_state(
        &mut self,
        connection: &mut Connection,
        position: StatePosition,
    ) -> Result<()> {
        let root = self.relocation.copy.clone();
        let modified_files = self.write_times.extract_if(|path, time| {
            root.join(path)
                .symlink_metadata()
                .and_then(|metadata| metadata.modified())
                .ok()
                != Some(*time)
        });
        let extra_paths = modified_files.map(|(path, _)| path.into()).collect();
        let request = ExportStateRequest {
            from: self.position,
            to: position,
            extra_paths,
            includes_later_changes: !self.has_moved,
        };
        let (response, mut spool) = OutputSpool::send_request(connection, request)?;
        self.warnings.extend(response.warnings);
        // Children are removed before their directories, and created after them.
        let (removals, writes): (Vec<_>, Vec<_>) = response
            .entries
            .into_iter()
            .partition(|(_, entry)| *entry == ExportedEntry::Absent);
        for (path, entry) in removals.into_iter().rev().chain(writes) {
            self.write_entry(&path, entry, &mut spool)
                .map_err(|error| RequestError::from(error).with_path(root.join(&*path)))?;
        }
        (self.position, self.has_moved) = (position, true);
        Ok(())
    }

    /// Copies one entry of the workspace, and returns its children. It omits `.git`, caches and special files.
    fn copy_entry(&mut self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let (source, destination) = (
            self.relocation.workspace.join(path),
            self.relocation.copy.join(path),
        );
        let metadata = source.symlink_metadata()?;
        let is_cache = || {
            path.ends_with("__pycache__")
                || source.join("CACHEDIR.TAG").exists() && !source.join("pyvenv.cfg").exists()
        };
        if path.ends_with(".git") {
            return Ok(Vec::new());
        } else if metadata.is_dir() && (path.is_empty() || !is_cache()) {
            fs::create_dir(&destination)?;
            return source
                .read_dir()?
                .map(|entry| Ok(path.join(entry?.file_name())))
                .collect();
        } else if metadata.is_symlink() {
            symlink(
                self.relocation.relocate_link(path, &source.read_link()?),
                &destination,
            )?;
        } else if metadata.is_file() {
            fs::copy(&source, &destination)?;
            self.relocation
                .relocate_python_file(&destination, metadata.len())?;
            // Build outputs stay newer than their sources.
            File::open(&destination)?.set_modified(metadata.modified()?)?;
            self.record_write_time(path)?;
        }
        Ok(Vec::new())
    }

    fn write_entry(
        &mut self,
        path: &Path,
        entry: ExportedEntry,
        spool: &mut OutputSpool,
    ) -> io::Result<()> {
        let destination = self.relocation.copy.join(path);
        // Nothing is written or deleted through a symlink, which can lead out of the copy.
        let linked_parent = destination
            .ancestors()
            .skip(1)
            .take_while(|parent| *parent != self.relocation.copy)
            .filter(|parent| parent.is_symlink())
            .last();
        match (linked_parent, entry) {
            (Some(_), ExportedEntry::Absent | ExportedEntry::NotStored) => return Ok(()),
            (Some(parent), _) => fs::remove_file(parent)?,
            (None, _) => {}
        }

        let old_metadata = destination.symlink_metadata().ok();
        let is_directory = old_metadata.as_ref().is_some_and(Metadata::is_dir);
        match entry {
            ExportedEntry::NotStored => {
                if !is_directory {
                    self.warnings.insert(format!(
                        "{} is not stored for every state, so another version was tested",
                        path.display()
                    ));
                }
                return Ok(());
            }
            ExportedEntry::Absent if self.script_paths.iter().any(|script| script == path) => {
                self.warnings.insert(format!(
                    "{} did not exist in every state, so a later version was run",
                    path.display()
                ));
                return Ok(());
            }
            ExportedEntry::Absent if is_directory => {
                // It stays if it contains ignored files.
                fs::remove_dir(&destination).ok();
                return Ok(());
            }
            ExportedEntry::Directory if is_directory => return Ok(()),
            _ if is_directory => fs::remove_dir_all(&destination)?,
            _ if old_metadata.is_some() => fs::remove_file(&destination)?,
            _ => {}
        }

        self.write_times.remove(path);
        match entry {
            ExportedEntry::Directory => fs::create_dir_all(&destination),
            ExportedEntry::File(file) => {
                spool.extract_file(file, &destination)?;
                self.finish_file(path, file, old_metadata)
            }
            _ => Ok(()),
        }
    }

    /// Relocates a new symlink, or makes a new file's modification time differ from that in `old_metadata`.
    fn finish_file(
        &mut self,
        path: &Path,
        file: StreamedFile,
        old_metadata: Option<Metadata>,
    ) -> io::Result<()> {
        let destination = self.relocation.copy.join(path);
        if file.mode.is_none() {
            let target = self
                .relocation
                .relocate_link(path, &destination.read_link()?);
            fs::remove_file(&destination)?;
            return symlink(target, &destination);
        }
        // Python's bytecode cache compares only the size and whole seconds.
        let metadata = destination.metadata()?;
        if old_metadata
            .is_some_and(|old| (old.len(), old.mtime()) == (metadata.len(), metadata.mtime()))
        {
            thread::sleep(
                Duration::from_secs(1) - Duration::from_nanos(metadata.mtime_nsec().unsigned_abs()),
            );
        }
        File::open(&destination)?.set_modified(SystemTime::now())?;
        self.record_write_time(path)
    }

    fn record_write_time(&mut self, path: &Path) -> io::Result<()> {
        self.write_times.insert(
            path.into(),
            self.relocation.copy.join(path).metadata()?.modified()?,
        );
        Ok(())
    }
}

impl Drop for ScratchDirectory {
    /// Makes the directories writable, so that `TempDir` can remove those that the command protected.
    fn drop(&mut self) {
        let mut directories = vec![self.directory.path().to_owned()];
        while let Some(directory) = directories.pop() {
            // A destructor cannot report an error.
            fs::set_permissions(&directory, Permissions::from_mode(0o700)).ok();
            directories.extend(list_subdirectories(&directory));
        }
    }
}

/// Lists the readable subdirectories, without following symlinks.
fn list_subdirectories(directory: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}
