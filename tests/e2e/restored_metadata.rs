//! A restored path gets its owner and extended attributes back, and a torn version is named.

use std::{
    fs::File,
    os::unix::fs::{FileExt, MetadataExt},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use crate::support::*;

const ATTRIBUTE: &str = "user.origin";

fn set_metadata(sandbox: &Sandbox, path: &str, value: &str) {
    // Only root can change the owner.
    sandbox.run_shell(&format!("chown 12:34 {path} || true; chmod 2750 {path}"));
    xattr::set(sandbox.root.join(path), ATTRIBUTE, value.as_bytes()).unwrap();
}

fn read_metadata(sandbox: &Sandbox, path: &str) -> ([u32; 3], Option<Vec<u8>>) {
    let path = sandbox.root.join(path);
    let metadata = path.symlink_metadata().unwrap();
    (
        [metadata.mode(), metadata.uid(), metadata.gid()],
        xattr::get(path, ATTRIBUTE).unwrap(),
    )
}

#[test]
fn undo_and_restore_recover_metadata_of_deleted_or_replaced_paths() {
    let paths = ["src", "src/file", "data", "data/table", "src/link"];
    for command in [
        "rm -r src data",
        "for f in src/file data/table; do rm $f; echo new > $f; done",
    ] {
        let sandbox = Sandbox::new(&[
            (".gitignore", "data/\n"),
            ("src/file", "1"),
            ("data/table", "2"),
        ]);
        sandbox.run_shell(
            "ln -s file src/link; chown -h 56:78 src/link; belay watch; belay checkpoint",
        );
        for path in &paths[..4] {
            set_metadata(&sandbox, path, "old");
        }
        sandbox.create_checkpoint();
        // This changes nothing but an attribute.
        for path in &paths[..4] {
            xattr::set(sandbox.root.join(path), ATTRIBUTE, path.as_bytes()).unwrap();
        }
        let read_all = || paths.map(|path| read_metadata(&sandbox, path));
        let expected = read_all();

        sandbox.run_shell(&format!(
            "belay checkpoint before && belay run -- sh -c '{command}'"
        ));
        for revert in [
            "belay undo",
            "belay redo && belay undo",
            "belay redo && belay restore . --at before",
        ] {
            sandbox.run_shell(revert);
            assert_eq!(read_all(), expected, "{command}; {revert}");
        }
    }
}

#[test]
fn undo_recovers_metadata_of_external_paths() {
    let sandbox = Sandbox::with_watched_files(&[]);
    sandbox.write_file("../user/notes/file", "1");
    let paths = ["../user/notes", "../user/notes/file"];
    for path in paths {
        set_metadata(&sandbox, path, path);
    }
    let expected = paths.map(|path| read_metadata(&sandbox, path));

    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("clean up");
    agent.run_shell_tool("rm -r ../user/notes");
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(paths.map(|path| read_metadata(&sandbox, path)), expected);
}

#[test]
fn undo_preserves_later_attribute_change() {
    let sandbox = Sandbox::with_watched_files(&[("file", "1")]);
    set_metadata(&sandbox, "file", "old");
    sandbox.create_checkpoint();
    let change_id = sandbox.write_and_checkpoint("file", "2");
    xattr::set(sandbox.root.join("file"), ATTRIBUTE, b"new").unwrap();

    sandbox.run_expecting_success(&format!("undo {change_id}"));
    assert_eq!(sandbox.read_file("file"), "1");
    assert_eq!(read_metadata(&sandbox, "file").1.unwrap(), b"new");
}

#[test]
fn purge_erases_attribute_values() {
    let secret = "Zq8#kW2v!Lr7";
    let sandbox = Sandbox::with_watched_files(&[("file", "1")]);
    set_metadata(&sandbox, "file", secret);
    sandbox.create_checkpoint();
    assert!(sandbox.state_directory_contains(secret.as_bytes()));

    sandbox.run_expecting_success("purge file --yes");
    assert!(!sandbox.state_directory_contains(secret.as_bytes()));
}

#[test]
fn restore_warns_when_file_was_modified_during_read() {
    struct StopGuard<'a>(&'a AtomicBool);
    impl Drop for StopGuard<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    let sandbox = Sandbox::with_watched_files(&[("table", &"0".repeat(16 << 20))]);
    let file = File::options()
        .write(true)
        .open(sandbox.root.join("table"))
        .unwrap();
    let is_stopped = AtomicBool::new(false);
    thread::scope(|scope| {
        let _guard = StopGuard(&is_stopped);
        scope.spawn(|| {
            for counter in (0u64..).take_while(|_| !is_stopped.load(Relaxed)) {
                file.write_all_at(&counter.to_le_bytes(), 0).unwrap();
                thread::sleep(std::time::Duration::from_micros(500));
            }
        });
        wait_until(|| {
            sandbox.run_shell("rm -rf ../copy; belay checkpoint busy");
            let response = sandbox.run_expecting_success("restore table --at busy --to ../copy");
            response["warnings"]
                .to_string()
                .contains("table was modified while this version was read")
        });
    });
}

#[test]
fn undo_reverts_command_that_changes_only_metadata() {
    let paths = ["src", "src/file", "data/table", "data/large"];
    for has_initial_metadata in [false, true] {
        let sandbox = Sandbox::new(&[
            (".gitignore", "data/\n"),
            ("src/file", "1"),
            ("data/table", "2"),
            ("other", "old"),
        ]);
        sandbox.run_shell("truncate -s 33M data/large");
        for path in paths.iter().filter(|_| has_initial_metadata) {
            set_metadata(&sandbox, path, "old");
        }
        sandbox.run_shell("belay watch; belay checkpoint; belay replace other old new");
        let read_all = || paths.map(|path| read_metadata(&sandbox, path));
        let original = read_all();

        sandbox.write_file("../script.py", format!(
            "import os, sys\nfor path in sys.argv[1:]:\n  os.setxattr(path, '{ATTRIBUTE}', b'new')\n  os.getuid() or os.chown(path, 56, 78)"
        ));
        sandbox.run_shell(&format!(
            "belay run -- python3 ../script.py {}",
            paths.join(" ")
        ));
        let changed = read_all();
        sandbox.run_shell("belay diff; belay log; belay undo --dry-run");
        assert_eq!(read_all(), changed);
        sandbox.run_expecting_success("undo");
        assert_eq!(read_all(), original);
        sandbox.run_expecting_success("redo");
        assert_eq!(read_all(), changed);
        assert_eq!(sandbox.read_file("other"), "new");
    }
}

#[test]
fn undo_removes_added_attribute_and_preserves_later_edits() {
    let sandbox = Sandbox::with_watched_files(&[("file", "1")]);
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("label");
    agent.run_shell_tool(&format!(
        "python3 -c \"import os; os.setxattr('file', '{ATTRIBUTE}', b'new')\""
    ));
    sandbox.run_shell("mv file moved; belay checkpoint");
    sandbox.write_and_checkpoint("moved", "2");
    xattr::set(sandbox.root.join("moved"), "user.mine", b"1").unwrap();

    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.read_file("moved"), "2");
    assert_eq!(read_metadata(&sandbox, "moved").1, None);
    assert!(
        xattr::get(sandbox.root.join("moved"), "user.mine")
            .unwrap()
            .is_some()
    );
}
