//! File operations relative to an open directory. None of them follows a symlink in any path component.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
    rc::Rc,
};

use rustix::{
    fs::{self, AtFlags, Mode, OFlags, RenameFlags, Stat},
    io::Errno,
};

use crate::path_map::split_file_name;

const DIRECTORY_FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// A file name in an open directory. The entry itself need not exist.
pub struct DirectoryEntry<'a> {
    parent_fd: Rc<OwnedFd>,
    name: &'a OsStr,
    path: &'a Path,
}

impl<'a> DirectoryEntry<'a> {
    /// Opens the parent directory of `path`.
    pub fn open_parent(path: &'a Path) -> io::Result<Self> {
        let name = path.file_name().unwrap_or(OsStr::new("."));
        let parent_fd = open_directory(path.parent().unwrap_or(path))?.into();
        Ok(Self {
            parent_fd,
            name,
            path,
        })
    }

    /// Like [`Self::open_parent`], but reuses the directory descriptor if `path` has the same parent as this entry.
    pub fn open_sibling<'p>(&self, path: &'p Path) -> io::Result<DirectoryEntry<'p>> {
        let has_same_parent = split_file_name(path).0 == split_file_name(self.path).0;
        match path.file_name() {
            Some(name) if has_same_parent => Ok(DirectoryEntry {
                parent_fd: self.parent_fd.clone(),
                name,
                path,
            }),
            _ => DirectoryEntry::open_parent(path),
        }
    }

    pub fn read_stat(&self) -> io::Result<Stat> {
        Ok(fs::statat(
            &self.parent_fd,
            self.name,
            AtFlags::SYMLINK_NOFOLLOW,
        )?)
    }

    pub fn read_symlink(&self) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(&self.parent_fd, self.name, Vec::new())?.into_bytes())
    }

    /// Opens the file with `flags`, without blocking if it has been replaced by a FIFO. A new file gets mode 0600.
    pub fn open_file(&self, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        Ok(fs::openat(&self.parent_fd, self.name, flags, to_mode(0o600))?.into())
    }

    /// Creates the file with mode 0600 and opens it for writing. Fails if the entry exists.
    pub fn create_file(&self) -> io::Result<File> {
        self.open_file(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)
    }

    /// Opens the file for reading. Reads do not update its access time if the system permits `O_NOATIME`.
    pub fn open_without_atime(&self) -> io::Result<File> {
        #[cfg(target_os = "linux")]
        if let Ok(file) = self.open_file(OFlags::RDONLY | OFlags::NOATIME) {
            return Ok(file);
        }
        self.open_file(OFlags::RDONLY)
    }

    /// Opens the file for reading and writing, even if it is read-only, provided that the user owns it.
    pub fn open_for_overwrite(&self) -> io::Result<File> {
        let permission_error = match self.open_file(OFlags::RDWR) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => error,
            result => return result,
        };

        let reader = self.open_file(OFlags::RDONLY)?;
        let original_mode = get_permission_bits(&fs::fstat(&reader)?);
        fs::fchmod(&reader, to_mode(original_mode | 0o200)).map_err(|_| permission_error)?;
        let result = self.open_file(OFlags::RDWR);
        fs::fchmod(&reader, to_mode(original_mode))?;
        result
    }

    pub fn create_symlink(&self, target: &OsStr) -> io::Result<()> {
        Ok(fs::symlinkat(target, &self.parent_fd, self.name)?)
    }

    /// Creates the directory with mode 0700.
    pub fn create_directory(&self) -> io::Result<()> {
        Ok(fs::mkdirat(&self.parent_fd, self.name, to_mode(0o700))?)
    }

    /// Sets the owner and the group of the entry itself, even if it is a symlink.
    pub fn set_owner(&self, user_id: u32, group_id: u32) -> io::Result<()> {
        Ok(fs::chownat(
            &self.parent_fd,
            self.name,
            Some(fs::Uid::from_raw(user_id)),
            Some(fs::Gid::from_raw(group_id)),
            AtFlags::SYMLINK_NOFOLLOW,
        )?)
    }

    pub fn remove_file(&self) -> io::Result<()> {
        Ok(fs::unlinkat(&self.parent_fd, self.name, AtFlags::empty())?)
    }

    /// Removes the directory if it is empty, and returns whether it was removed.
    pub fn remove_empty_directory(&self) -> io::Result<bool> {
        match fs::unlinkat(&self.parent_fd, self.name, AtFlags::REMOVEDIR) {
            Ok(()) => Ok(true),
            Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Renames this entry to `destination`, and replaces any file there.
    pub fn rename_to(&self, destination: &DirectoryEntry) -> io::Result<()> {
        Ok(self.rename_with_flags(destination, RenameFlags::empty())?)
    }

    /// Renames this entry to `destination`. Fails if `destination` exists.
    pub fn rename_no_replace(&self, destination: &DirectoryEntry) -> io::Result<()> {
        match self.rename_with_flags(destination, RenameFlags::NOREPLACE) {
            Err(errno) if is_unsupported_rename(errno) && destination.read_stat().is_ok() => {
                Err(Errno::EXIST.into())
            }
            Err(errno) if is_unsupported_rename(errno) => self.rename_to(destination),
            result => Ok(result?),
        }
    }

    /// Atomically exchanges this entry with `other`. Returns `false` if the file system does not support that.
    pub fn try_exchange(&self, other: &DirectoryEntry) -> io::Result<bool> {
        match self.rename_with_flags(other, RenameFlags::EXCHANGE) {
            Ok(()) => Ok(true),
            Err(errno) if is_unsupported_rename(errno) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Creates `destination` as a hard link to this entry.
    pub fn create_hard_link(&self, destination: &DirectoryEntry) -> io::Result<()> {
        Ok(fs::linkat(
            &self.parent_fd,
            self.name,
            &destination.parent_fd,
            destination.name,
            AtFlags::empty(),
        )?)
    }

    /// Creates an `O_TMPFILE` file in the parent directory. Fails on systems other than Linux.
    pub fn create_anonymous_file(&self) -> io::Result<File> {
        #[cfg(target_os = "linux")]
        {
            let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
            Ok(fs::openat(&self.parent_fd, ".", flags, to_mode(0o600))?.into())
        }
        #[cfg(not(target_os = "linux"))]
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Links the anonymous `file` at this entry. Fails on systems other than Linux.
    pub fn link_anonymous_file(&self, file: &File) -> io::Result<()> {
        let descriptor_path = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(fs::linkat(
            fs::CWD,
            descriptor_path,
            &self.parent_fd,
            self.name,
            AtFlags::SYMLINK_FOLLOW,
        )?)
    }

    fn rename_with_flags(
        &self,
        destination: &DirectoryEntry,
        flags: RenameFlags,
    ) -> Result<(), Errno> {
        fs::renameat_with(
            &self.parent_fd,
            self.name,
            &destination.parent_fd,
            destination.name,
            flags,
        )
    }
}

/// Opens the directory at `path`. Fails if any component of `path` is a symlink.
#[cfg(target_os = "linux")]
pub fn open_directory(path: &Path) -> io::Result<OwnedFd> {
    match fs::openat2(
        fs::CWD,
        path,
        DIRECTORY_FLAGS,
        Mode::empty(),
        fs::ResolveFlags::NO_SYMLINKS,
    ) {
        // `openat2` is unavailable before Linux 5.6 and in some sandboxes.
        Err(Errno::NOSYS | Errno::PERM) if path.canonicalize()? != path => Err(Errno::LOOP.into()),
        Err(Errno::NOSYS | Errno::PERM) => Ok(fs::open(
            path,
            DIRECTORY_FLAGS | OFlags::NOFOLLOW,
            Mode::empty(),
        )?),
        result => Ok(result?),
    }
}

/// Opens the directory at `path`. Fails if any component of `path` is a symlink.
#[cfg(not(target_os = "linux"))]
pub fn open_directory(path: &Path) -> io::Result<OwnedFd> {
    Ok(fs::open(
        path,
        DIRECTORY_FLAGS | OFlags::NOFOLLOW_ANY,
        Mode::empty(),
    )?)
}

/// Sets the permission bits of the directory at `path` to `mode`, and returns the previous ones.
pub fn replace_directory_mode(path: &Path, mode: u32) -> io::Result<u32> {
    let directory = open_directory(path)?;
    let previous_mode = get_permission_bits(&fs::fstat(&directory)?);
    fs::fchmod(&directory, to_mode(mode))?;
    Ok(previous_mode)
}

/// Returns whether `error` means that the path does not exist, or that an ancestor is missing or not a directory.
pub fn is_not_found(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
    )
}

#[allow(
    clippy::useless_conversion,
    reason = "the type of `st_mode` differs between systems"
)]
pub fn get_permission_bits(stat: &Stat) -> u32 {
    u32::from(stat.st_mode) & 0o7777
}

/// Returns whether `path` is a mount point, such as a single-file bind mount, which cannot be renamed or replaced.
#[cfg(target_os = "linux")]
pub fn is_mount_point(path: &Path) -> bool {
    fs::statx(
        fs::CWD,
        path,
        AtFlags::SYMLINK_NOFOLLOW,
        fs::StatxFlags::empty(),
    )
    .is_ok_and(|stat| {
        stat.stx_attributes
            .contains(fs::StatxAttributes::MOUNT_ROOT)
    })
}

#[cfg(not(target_os = "linux"))]
pub fn is_mount_point(_path: &Path) -> bool {
    false
}

/// Returns whether `errno` means that the file system does not support the requested rename flags.
fn is_unsupported_rename(errno: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP].contains(&errno)
}

fn to_mode(permission_bits: u32) -> Mode {
    Mode::from_raw_mode(permission_bits as _)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_parent_fails_when_ancestor_is_symlink() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        std::fs::create_dir_all(root.join("real/nested")).unwrap();
        std::os::unix::fs::symlink("real", root.join("link")).unwrap();

        assert!(DirectoryEntry::open_parent(&root.join("real/nested/file")).is_ok());
        assert!(
            DirectoryEntry::open_parent(&root.join("link/nested/file"))
                .is_err_and(|error| is_not_found(&error))
        );
    }
}
