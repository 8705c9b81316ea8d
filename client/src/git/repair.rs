//! Recreates the files that were deleted from an existing `.git`. It never replaces a file.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
};

use belay_proto::write::{DeletedGitFile, GitRepair};
use tempfile::NamedTempFile;

use super::command::Git;

/// Runs `repair`, unless `is_dry_run`. Returns the number of entries to restore, or the reason for a failure.
pub fn repair_repository(repair: &GitRepair, is_dry_run: bool) -> Result<usize, String> {
    let git = Git::new(&repair.git_directory);
    if !is_dry_run {
        restore_files(&repair.files)?;
    }
    if repair.objects.is_empty() || check_connectivity(&git).is_ok() {
        return Ok(repair.files.len());
    }
    if !is_dry_run {
        restore_files(&repair.objects)?;
        check_connectivity(&git)?;
    }
    Ok(repair.files.len() + repair.objects.len())
}

/// Fails if an object that the refs, the reflogs or the index need is missing.
fn check_connectivity(git: &Git) -> Result<(), String> {
    match git.run_command(&[
        "fsck",
        "--connectivity-only",
        "--no-dangling",
        "--no-progress",
    ]) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!("objects are missing or corrupt: {error}")),
    }
}

fn restore_files(files: &[DeletedGitFile]) -> Result<(), String> {
    files.iter().try_for_each(|file| match restore_file(file) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            Err(format!("cannot restore {}: {error}", file.destination))
        }
        _ => Ok(()),
    })
}

fn restore_file(file: &DeletedGitFile) -> io::Result<()> {
    let (source, destination) = (&*file.source, &*file.destination);
    let parent = destination.parent().unwrap_or(destination);
    fs::create_dir_all(parent)?;
    let permissions = Permissions::from_mode(file.mode);
    let metadata = source.symlink_metadata()?;
    if metadata.is_symlink() {
        return symlink(source.read_link()?, destination);
    }
    if metadata.is_dir() {
        fs::create_dir(destination)?;
        return fs::set_permissions(destination, permissions);
    }
    // Only objects are read-only in the store. One that git shares again takes no space there.
    if metadata.permissions().readonly() && fs::hard_link(source, destination).is_ok() {
        return Ok(());
    }

    let mut copy = NamedTempFile::new_in(parent)?;
    io::copy(&mut File::open(source)?, &mut copy)?;
    copy.as_file().set_permissions(permissions)?;
    copy.as_file().sync_all()?;
    copy.persist_noclobber(destination)?;
    Ok(())
}
