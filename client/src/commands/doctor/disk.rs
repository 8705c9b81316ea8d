//! Checks of free space and file system type.

use std::path::Path;

use rustix::fs::{StatVfsMountFlags, statfs, statvfs};

use super::report::{Check, Report};
use crate::output::style::format_bytes;

const WARNING_FREE_BYTES: u64 = 500 << 20;
const MIN_FREE_BYTES: u64 = 10 << 20;
const LOW_SPACE_FIX: &str = "Free disk space, or lower max_store and run `belay gc`.";
const REMOTE_LIMITATION: &str =
    "is on a network or virtual file system, which reports no events for remote writes";

/// Checks the file system that contains `directory`.
pub fn check_disk(report: &mut Report, directory: &Path) {
    let Ok(stats) = statvfs(directory) else {
        return;
    };
    let path = directory.display();
    let free_bytes = stats.f_bavail.saturating_mul(stats.f_frsize);
    let message = format!("{path} has {} free", format_bytes(free_bytes));

    if stats.f_flag.contains(StatVfsMountFlags::RDONLY) {
        report.add_problem(
            Check::FileSystem,
            format!("{path} is read-only"),
            "Mount it read-write.",
        );
    } else if free_bytes < MIN_FREE_BYTES {
        report.add_problem(Check::DiskSpace, message, LOW_SPACE_FIX);
    } else if free_bytes < WARNING_FREE_BYTES {
        report.add_warning(Check::DiskSpace, message, LOW_SPACE_FIX);
    } else {
        report.add_ok(Check::DiskSpace, message);
    }

    match detect_filesystem_limitation(directory) {
        Some(limitation) => report.add_warning(
            Check::FileSystem,
            format!("{path} {limitation}"),
            "Move it to a local disk.",
        ),
        None => report.add_ok(Check::FileSystem, format!("{path} is on a local disk")),
    }
}

#[cfg(target_os = "linux")]
fn detect_filesystem_limitation(directory: &Path) -> Option<&'static str> {
    // The magic numbers of statfs(2).
    const NFS: u32 = 0x6969;
    const SMB: u32 = 0x517b;
    const CIFS: u32 = 0xff53_4d42;
    const SMB2: u32 = 0xfe53_4d42;
    const V9FS: u32 = 0x0102_1997;
    const FUSE: u32 = 0x6573_5546;
    const MSDOS: u32 = 0x4d44;
    const EXFAT: u32 = 0x2011_bab0;
    const TMPFS: u32 = 0x0102_1994;

    match statfs(directory).ok()?.f_type as u32 {
        NFS | SMB | CIFS | SMB2 | V9FS | FUSE => Some(REMOTE_LIMITATION),
        MSDOS | EXFAT => Some("is on FAT, which has no modes or links and is unsafe on power loss"),
        TMPFS => Some("is in memory and is lost on reboot"),
        _ => None,
    }
}

#[cfg(not(target_os = "linux"))]
fn detect_filesystem_limitation(directory: &Path) -> Option<&'static str> {
    const MNT_LOCAL: u32 = 0x1000;
    (statfs(directory).ok()?.f_flags & MNT_LOCAL == 0).then_some(REMOTE_LIMITATION)
}
