//! Reads the state of other processes. Only Linux is supported: elsewhere no process is found.

use std::path::PathBuf;

#[cfg(target_os = "linux")]
use procfs::process::{FDPermissions, FDTarget, Process as ProcessDirectory};

pub type Pid = i32;

/// Identifies a process even if its pid is reused. Ids are ordered by the start of their processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId {
    pub start_ticks: u64,
    pub pid: Pid,
}

#[derive(Clone, Debug)]
pub struct Process {
    pub id: ProcessId,
    pub parent_pid: Pid,
    pub group_id: Pid,
    pub session_id: Pid,
    /// The first 15 bytes of the executable's file name.
    pub name: String,
}

/// Counters that only grow, and that include the children that a process has waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    pub write_call_count: u64,
    /// A sum that grows whenever the process runs.
    pub run_count: u64,
}

#[derive(Default)]
pub struct OpenFiles {
    pub writable_paths: Vec<PathBuf>,
    /// Whether the process has an inotify instance.
    pub is_watching_files: bool,
}

/// Returns the ID of the current boot. A [`ProcessId`] is unique only within one boot.
pub fn read_boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

impl ProcessId {
    /// Returns `None` if the process has exited.
    pub fn read_process(self) -> Option<Process> {
        Process::from_pid(self.pid).filter(|process| process.id == self)
    }
}

impl Process {
    /// Iterates over this process and its ancestors, except the first process of the system.
    pub fn list_lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |process| {
            (process.parent_pid > 1)
                .then(|| Self::from_pid(process.parent_pid))
                .flatten()
        })
    }
}

#[cfg(target_os = "linux")]
impl Process {
    /// Returns `None` if there is no such process, or if it has exited and not been waited for.
    pub fn from_pid(pid: Pid) -> Option<Self> {
        let stat = ProcessDirectory::new(pid).ok()?.stat().ok()?;
        (stat.state != 'Z').then_some(Self {
            id: ProcessId {
                start_ticks: stat.starttime,
                pid,
            },
            parent_pid: stat.ppid,
            group_id: stat.pgrp,
            session_id: stat.session,
            name: stat.comm,
        })
    }

    /// Returns the running processes that started after `earlier_id`, oldest first.
    ///
    /// Only the pids that were allocated since are read, so the result is incomplete if they have wrapped around fully.
    pub fn list_started_after(earlier_id: ProcessId) -> Vec<Self> {
        /// Probing this many pids is faster than listing `/proc`.
        const MAX_PROBED_PID_COUNT: Pid = 32;

        let last_pid = <procfs::LoadAverage as procfs::Current>::current()
            .map_or(Pid::MAX, |load| load.latest_pid as Pid);
        let is_new = |pid: &Pid| match earlier_id.pid <= last_pid {
            true => earlier_id.pid < *pid && *pid <= last_pid,
            false => earlier_id.pid < *pid || *pid <= last_pid,
        };
        let pids: Vec<Pid> = if (0..=MAX_PROBED_PID_COUNT).contains(&(last_pid - earlier_id.pid)) {
            // `/proc` does not list threads, but it opens them like processes.
            (earlier_id.pid + 1..=last_pid)
                .filter(|pid| !is_thread(*pid))
                .collect()
        } else {
            let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
            entries
                .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
                .filter(is_new)
                .collect()
        };

        let mut processes: Vec<Self> = pids.into_iter().filter_map(Self::from_pid).collect();
        processes.retain(|process| process.id > earlier_id);
        processes.sort_by_key(|process| process.id);
        processes
    }

    pub fn read_arguments(&self) -> Vec<String> {
        self.read_file(|directory| directory.cmdline())
            .unwrap_or_default()
    }

    /// Returns the values of `names` in the environment with which the process started.
    pub fn read_variables(&self, names: &[String]) -> Vec<Option<std::ffi::OsString>> {
        let mut variables = self
            .read_file(|directory| directory.environ())
            .unwrap_or_default();
        names
            .iter()
            .map(|name| variables.remove(std::ffi::OsStr::new(name)))
            .collect()
    }

    pub fn read_working_directory(&self) -> Option<PathBuf> {
        self.read_file(|directory| directory.cwd())
    }

    pub fn read_activity(&self) -> Activity {
        let (write_call_count, read_call_count) = self
            .read_file(|directory| directory.io())
            .map_or_default(|io| (io.syscw, io.syscr));
        let cpu_ticks = self
            .read_file(|directory| directory.stat())
            .map_or_default(|stat| stat.utime + stat.stime + stat.cminflt);
        let timeslice_count = self
            .read_file(|directory| directory.schedstat())
            .map_or_default(|stat| stat.pcount);
        Activity {
            write_call_count,
            run_count: write_call_count + read_call_count + cpu_ticks + timeslice_count,
        }
    }

    pub fn read_open_files(&self) -> OpenFiles {
        let mut files = OpenFiles::default();
        let descriptors = self.read_file(|directory| directory.fd());
        for descriptor in descriptors.into_iter().flatten().flatten() {
            let is_writable = descriptor.mode().contains(FDPermissions::WRITE);
            match descriptor.target {
                FDTarget::Path(path) if is_writable => files.writable_paths.push(path),
                FDTarget::AnonInode(kind) => files.is_watching_files |= kind == "inotify",
                _ => {}
            }
        }
        files
    }

    /// Returns `None` if the process has exited or belongs to another user.
    fn read_file<T>(
        &self,
        read: impl FnOnce(&ProcessDirectory) -> procfs::ProcResult<T>,
    ) -> Option<T> {
        read(&ProcessDirectory::new(self.id.pid).ok()?).ok()
    }
}

#[cfg(target_os = "linux")]
fn is_thread(pid: Pid) -> bool {
    use rustix::{io::Errno, process};

    process::Pid::from_raw(pid).is_none_or(|pid| {
        let result = process::pidfd_open(pid, process::PidfdFlags::empty());
        matches!(result, Err(Errno::INVAL | Errno::NOENT | Errno::SRCH))
    })
}

#[cfg(not(target_os = "linux"))]
impl Process {
    pub fn from_pid(_pid: Pid) -> Option<Self> {
        None
    }

    pub fn list_started_after(_earlier_id: ProcessId) -> Vec<Self> {
        Vec::new()
    }

    pub fn read_arguments(&self) -> Vec<String> {
        Vec::new()
    }

    pub fn read_variables(&self, _names: &[String]) -> Vec<Option<std::ffi::OsString>> {
        Vec::new()
    }

    pub fn read_working_directory(&self) -> Option<PathBuf> {
        None
    }

    pub fn read_activity(&self) -> Activity {
        Activity::default()
    }

    pub fn read_open_files(&self) -> OpenFiles {
        OpenFiles::default()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn list_started_after_finds_child_until_it_exits() {
        let current = Process::from_pid(std::process::id() as Pid).unwrap();
        let output = tempfile::NamedTempFile::new().unwrap();
        let mut child = Command::new("cat")
            .stdin(Stdio::piped())
            .stdout(output.reopen().unwrap())
            .spawn()
            .unwrap();

        let process = Process::list_started_after(current.id)
            .into_iter()
            .find(|process| process.id.pid == child.id() as Pid)
            .unwrap();
        assert_eq!(process.parent_pid, current.id.pid);
        assert!(
            process
                .read_open_files()
                .writable_paths
                .contains(&output.path().into())
        );

        child.wait().unwrap();
        assert!(process.id.read_process().is_none());
    }
}
