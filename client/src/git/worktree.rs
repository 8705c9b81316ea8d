//! Registers a removed linked worktree again. git has no command for a directory that already has files.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use belay_proto::{FsPath, write::RemovedWorktree};

use super::{command::Git, state::GitState, update::copy_objects};

/// Recreates the git directory and the `.git` file of `worktree`. Returns the reason for a failure.
///
/// `source_directory` has the objects that `git` may have pruned.
pub fn restore_worktree(
    git: &Git,
    source_directory: &Path,
    worktree: &RemovedWorktree,
) -> Result<(), String> {
    let restore_objects = || {
        let object_directory = git.find_object_directory()?;
        let target = GitState::read_state(&Git::from_snapshot(
            &worktree.snapshot_directory,
            source_directory,
            object_directory.as_ref(),
        ))?;
        copy_objects(
            git,
            source_directory,
            &object_directory,
            &GitState::read_state(git)?,
            &target,
        )
    };
    restore_objects().map_err(|error| error.to_string())?;
    create_files(worktree).map_err(|error| {
        format!(
            "cannot register the worktree in {}: {error}",
            worktree.git_directory
        )
    })
}

fn create_files(worktree: &RemovedWorktree) -> io::Result<()> {
    let RemovedWorktree {
        git_file,
        git_directory,
        snapshot_directory,
        ..
    } = worktree;
    if git_directory.exists() {
        // `rm -rf` leaves the registration, but another worktree may have taken its name since.
        let registered_path =
            FsPath::from(fs::read_to_string(git_directory.join("gitdir"))?.trim())
                .resolve_against(git_directory);
        if registered_path != **git_file {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
    } else {
        let parent = git_directory.parent().unwrap_or(git_directory);
        fs::create_dir_all(parent)?;
        let temp_directory = tempfile::tempdir_in(parent)?;
        let copy = temp_directory.path().join("copy");
        copy_tree(snapshot_directory, &copy)?;
        fs::rename(copy, &**git_directory)?;
    }
    File::create_new(&**git_file)?.write_all(
        &[
            b"gitdir: ",
            git_directory.as_os_str().as_encoded_bytes(),
            b"\n",
        ]
        .concat(),
    )
}

fn copy_tree(source: &Path, destination: &Path) -> io::Result<()> {
    if !source.is_dir() {
        return fs::copy(source, destination).map(drop);
    }
    fs::create_dir(destination)?;
    source.read_dir()?.try_for_each(|entry| {
        let name = entry?.file_name();
        copy_tree(&source.join(&name), &destination.join(&name))
    })
}
