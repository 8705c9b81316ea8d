//! Writes snapshots as git directories.

use std::{
    ffi::OsString,
    fs::{self, File, Permissions},
    os::unix::{
        ffi::OsStringExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use belay_platform::{IoResultExt, durability::sync_path};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{
    RepositoryStorage, Result,
    manifest::{Content, Manifest, RelativePath},
    remove_directory,
};
use crate::snapshot::format_temp_name;

impl RepositoryStorage {
    /// Creates `destination` from the snapshot `id`, atomically and durably. Fails if `destination` exists.
    pub fn restore_snapshot(&self, id: &str, destination: &Path) -> Result<()> {
        let manifest = self.read_manifest(id)?;
        // The name is constant, so the next attempt deletes what a crash left.
        let temp_directory = destination.with_file_name(format_temp_name(0, 0));
        remove_directory(&temp_directory)?;

        let result = self
            .write_repository(&manifest, &temp_directory)
            .and_then(|()| {
                Ok(renameat_with(
                    CWD,
                    &temp_directory,
                    CWD,
                    destination,
                    RenameFlags::NOREPLACE,
                )
                .with_path_context("create", destination)?)
            });
        remove_directory(&temp_directory)?;
        result?;
        let parent = destination.parent().unwrap_or(destination);
        Ok(sync_path(parent).with_path_context("sync", parent)?)
    }

    /// Returns a git directory with the snapshot `id`, whose objects are in the mirror. It stays for at least an hour.
    pub fn export_snapshot(&self, id: &str) -> Result<PathBuf> {
        let exports = self.directory.join("exports");
        let directory = exports.join(id);
        if !directory.exists() {
            let temp_directory = exports.join("incomplete");
            remove_directory(&temp_directory)?;
            self.write_entries(&self.read_manifest(id)?, &temp_directory)?;
            fs::rename(&temp_directory, &directory).with_path_context("create", &directory)?;
        }
        File::open(&directory)
            .and_then(|file| file.set_modified(SystemTime::now()))
            .with_path_context("update", &directory)?;
        Ok(directory)
    }

    /// Returns the git directories of the submodules of `git_directory`. All paths are relative to the common directory.
    pub fn list_submodules(&self, id: &str, git_directory: &Path) -> Result<Vec<PathBuf>> {
        let entries = self.read_manifest(id)?.entries;
        let modules = git_directory.join("modules");
        let is_git_directory = |path: &&PathBuf| {
            path.starts_with(&modules)
                && ["HEAD", "objects", "config"]
                    .iter()
                    .all(|name| entries.contains_key(&RelativePath(path.join(name))))
        };
        Ok(entries
            .keys()
            .map(|path| &path.0)
            .filter(is_git_directory)
            .cloned()
            .collect())
    }

    fn write_repository(&self, manifest: &Manifest, directory: &Path) -> Result<()> {
        self.write_entries(manifest, directory)?;
        let mirror = self.get_mirror_directory();
        for RelativePath(object) in self.read_object_list(&manifest.object_list)? {
            let source = mirror.join(&object);
            let path = directory.join(&object);
            fs::hard_link(&source, &path)
                .or_else(|_| fs::copy(&source, &path).and_then(|_| sync_path(&path)))
                .with_path_context("copy", &source)?;
        }
        for (RelativePath(path), entry) in manifest
            .entries
            .iter()
            .rev()
            .filter(|(_, entry)| !matches!(entry.content, Content::Symlink(_)))
        {
            let path = directory.join(path);
            sync_path(&path)
                .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(entry.mode)))
                .with_path_context("sync", &path)?;
        }
        Ok(())
    }

    fn write_entries(&self, manifest: &Manifest, directory: &Path) -> Result<()> {
        for (RelativePath(path), entry) in &manifest.entries {
            let path = directory.join(path);
            let result = match &entry.content {
                Content::Directory => fs::create_dir_all(&path),
                Content::File(key) => fs::write(&path, self.read_blob(key)?),
                Content::Symlink(key) => symlink(OsString::from_vec(self.read_blob(key)?), &path),
            };
            result.with_path_context("create", &path)?;
        }
        Ok(())
    }
}
