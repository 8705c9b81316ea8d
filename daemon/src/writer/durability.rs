//! Makes the directory modifications of an intent durable.

use std::{collections::BTreeSet, ffi::OsStr, fs::File, os::unix::fs::MetadataExt, path::Path};

use belay_journal::Intent;
use belay_platform::{
    IoResultExt,
    directory_entry::{is_not_found, open_directory},
};

use super::Result;

pub const MAX_STEPS_FOR_FSYNC: usize = belay_platform::durability::MAX_PATHS_FOR_FSYNC;

pub fn should_use_syncfs(intent: &Intent) -> bool {
    cfg!(target_os = "linux") && intent.steps.len() > MAX_STEPS_FOR_FSYNC
}

/// Syncs each directory that `intent` modifies, or each of their file systems if [`should_use_syncfs`].
pub fn sync_directories(intent: &Intent) -> Result<()> {
    let mut synced_devices = Vec::new();
    for path in list_modified_directories(intent).into_iter().map(Path::new) {
        if !synced_devices.is_empty()
            && path
                .metadata()
                .is_ok_and(|metadata| synced_devices.contains(&metadata.dev()))
        {
            continue;
        }
        let directory = match open_directory(path) {
            Err(error) if is_not_found(&error) => continue,
            result => File::from(result.with_path_context("open", path)?),
        };

        if should_use_syncfs(intent) {
            synced_devices.push(directory.metadata().with_path_context("stat", path)?.dev());
            #[cfg(target_os = "linux")]
            rustix::fs::syncfs(&directory).with_path_context("sync", path)?;
        } else {
            directory.sync_all().with_path_context("sync", path)?;
        }
    }
    Ok(())
}

/// Returns each written directory, and the ancestors of each step up to the directory of its temporary files.
fn list_modified_directories(intent: &Intent) -> BTreeSet<&OsStr> {
    let mut directories = BTreeSet::new();
    for step in &intent.steps {
        if step.after.is_directory() {
            directories.insert(step.path.as_os_str());
        }
        let ancestors = step
            .path
            .ancestors()
            .skip(1)
            .take(usize::from(step.temp_ancestor_depth) + 1);
        directories.extend(ancestors.map(Path::as_os_str));
    }
    directories
}
