//! Writes that produce unusual file events, and events that must not create history.

use std::{fs::File, os::fd::AsRawFd, ptr};

use crate::support::*;

#[test]
#[allow(unsafe_code)]
fn write_through_memory_map_is_recorded() {
    let sandbox = Sandbox::with_watched_files(&[("data", "original")]);
    sandbox.create_checkpoint();
    let file = File::options()
        .read(true)
        .write(true)
        .open(sandbox.root.join("data"))
        .unwrap();
    // SAFETY: the file has 8 bytes, nothing else maps or truncates it, and the mapping is not used
    // after `munmap`.
    unsafe {
        let address = libc::mmap(
            ptr::null_mut(),
            8,
            libc::PROT_WRITE,
            libc::MAP_SHARED,
            file.as_raw_fd(),
            0,
        );
        assert_ne!(address, libc::MAP_FAILED);

        address.cast::<[u8; 8]>().write(*b"modified");
        libc::munmap(address, 8);
    }
    drop(file);
    assert_eq!(sandbox.list_versions("data"), ["original", "modified"]);
}

#[test]
fn write_through_new_hard_link_is_recorded_for_both_paths() {
    let sandbox = Sandbox::with_watched_files(&[("data", "original")]);
    sandbox.run_expecting_success("run -- sh -c 'ln data link; printf changed > link'");
    sandbox.run_expecting_success("undo");
    assert_eq!(sandbox.run_shell("ls; cat data"), "data\noriginal");
}

#[test]
fn directory_renamed_during_scan_leaves_no_journal_entries() {
    for is_killed in [false, true] {
        let sandbox = Sandbox::with_watched_files(&[("keep", "k")]);
        sandbox.write_file("temp/sub/file", "content");
        sandbox.set_failpoint("record_directories", "pause");
        let client = sandbox.spawn_shell("belay checkpoint");
        sandbox.wait_for_failpoint("record_directories");
        sandbox.run_shell("mv temp ../moved");
        if is_killed {
            sandbox.signal_daemon(rustix::process::Signal::KILL);
        }
        sandbox.clear_failpoint("record_directories");
        client.wait_with_output().unwrap();
        assert_eq!(sandbox.run_shell("belay diff --from 1"), "");
    }
}

#[test]
fn log_since_includes_change_that_was_still_open() {
    let sandbox = Sandbox::with_watched_files(&[("a", "0"), ("b", "0")]);
    let script = "printf 1 > a; belay checkpoint; BELAY_RUN= belay replace b 0 1; belay checkpoint middle; printf 2 > a";
    sandbox.run_shell(&format!("belay run -- sh -c '{script}'"));
    let kinds: Vec<_> = sandbox
        .list_changes("--since middle")
        .into_iter()
        .map(|change| change["kind"].clone())
        .collect();
    assert_eq!(kinds, ["run"]);
}

#[test]
#[cfg(target_os = "linux")]
fn workspaces_share_one_inotify_instance() {
    let sandbox = Sandbox::with_watched_files(&[("one/a", "0"), ("two/a", "0")]);
    sandbox.run_shell("belay watch one; belay watch two; belay unwatch two");
    let descriptors = sandbox.run_shell("ls -l /proc/$(cat $BELAY_HOME/belayd.pid)/fd");
    assert_eq!(descriptors.matches("inotify").count(), 1, "{descriptors}");

    for path in ["one/a", "two/a"] {
        sandbox.write_and_checkpoint(path, "1");
        assert_eq!(sandbox.list_versions(path), ["0", "1"]);
    }
}

/// Sets the lock that a SQLite writer holds while it modifies `file`.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn set_database_lock(file: &File, lock_type: libc::c_int) {
    let request = libc::flock {
        l_type: lock_type as _,
        l_whence: 0,
        l_start: 0x4000_0000,
        l_len: 512,
        l_pid: 0,
    };
    // SAFETY: the descriptor is open, and `request` outlives the call.
    assert_eq!(
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &request) },
        0
    );
}

#[test]
#[cfg(target_os = "linux")]
fn database_is_recorded_only_between_transactions() {
    let [initial, partial, committed] =
        ["old old", "new old", "new new"].map(|pages| format!("SQLite format 3\0{pages:496}"));
    let sandbox = Sandbox::with_watched_files(&[("app.db", &initial)]);
    let database = File::options()
        .write(true)
        .open(sandbox.root.join("app.db"))
        .unwrap();

    set_database_lock(&database, libc::F_WRLCK);
    sandbox.write_file("app.db-journal", "old");
    sandbox.write_and_checkpoint("app.db", partial);
    sandbox.write_file("app.db", &committed);
    set_database_lock(&database, libc::F_UNLCK);

    assert_eq!(sandbox.list_versions("app.db"), [initial, committed]);
    assert!(sandbox.list_versions("app.db-journal").is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn thread_count_does_not_grow_with_workspaces() {
    let sandbox = Sandbox::with_watched_files(&[]).with_background_scans();
    sandbox.run_shell("for n in $(seq 30); do mkdir ../w$n; belay watch ../w$n; done");
    let pid = sandbox.get_daemon_pid().as_raw_nonzero();
    let output = sandbox.run_shell(&format!("cat /proc/{pid}/task/*/comm | grep -cx watch"));
    assert!(
        (1..=8).contains(&output.trim().parse::<u32>().unwrap()),
        "{output}"
    );
}

#[test]
fn recreated_workspace_is_recorded_without_a_request() {
    let sandbox = Sandbox::new(&[]).with_background_scans();
    sandbox.run_shell(
        "mkdir -p ../parent/child; belay watch ../parent/child; rm -r ../parent; belay status",
    );
    sandbox.run_shell("mkdir -p ../parent/child; echo q7Zp2Lx9Vb4Kt > ../parent/child/file");
    wait_until(|| sandbox.state_directory_contains(b"q7Zp2Lx9Vb4Kt"));
}
