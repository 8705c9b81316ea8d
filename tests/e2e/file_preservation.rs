//! Edits and restores preserve encodings, line endings, file names, metadata and links.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
};

use crate::support::*;

#[test]
#[cfg(target_os = "linux")]
fn edit_notifies_watchers_of_removal_before_creation() {
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    let sandbox = Sandbox::with_watched_files(&[("a", "old")]);
    let watcher = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
    inotify::add_watch(&watcher, &sandbox.root, WatchFlags::MOVE).unwrap();
    sandbox.run_expecting_success("replace a old new");

    let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
    let mut reader = inotify::Reader::new(&watcher, &mut buffer);
    let mut events = Vec::new();
    while let Ok(event) = reader.next() {
        events.extend((event.file_name() == Some(c"a")).then(|| event.events()));
    }
    assert_eq!(events, [ReadFlags::MOVED_FROM, ReadFlags::MOVED_TO]);
}

/// Replaces `old` with two lines in the file `name`, expects `after`, and then restores `before`.
fn assert_edit_and_restore(name: &[u8], before: &[u8], after: &[u8]) {
    let sandbox = Sandbox::new(&[]);
    let name = OsStr::from_bytes(name);
    let run_belay = |subcommand: &str, arguments: &[&str]| {
        wait_for_response(
            sandbox
                .build_command(BELAY_PATH)
                .args(["--json", subcommand])
                .arg(name)
                .args(arguments)
                .spawn()
                .unwrap(),
            EXIT_SUCCESS,
        )
    };
    sandbox.write_file(name, before);
    sandbox.run_expecting_success("watch");
    run_belay("replace", &["old", "new\nline"]);
    assert_eq!(fs::read(sandbox.root.join(name)).unwrap(), after);

    fs::remove_file(sandbox.root.join(name)).unwrap();
    sandbox.kill_daemon();
    run_belay("restore", &["--at", "1"]);
    assert_eq!(fs::read(sandbox.root.join(name)).unwrap(), before);
}

#[test]
fn edit_and_restore_preserve_line_endings_and_encodings() {
    assert_edit_and_restore(b"crlf", b"a\r\nold\r\nz", b"a\r\nnew\r\nline\r\nz");
    assert_edit_and_restore(b"mixed", b"a\r\nold\nz\r\n", b"a\r\nnew\nline\nz\r\n");
    assert_edit_and_restore(b"bom", b"\xEF\xBB\xBFold\n", b"\xEF\xBB\xBFnew\nline\n");
    assert_edit_and_restore(
        b"latin",
        b"Gr\xF6\xDFe \x81\nold\n",
        b"Gr\xF6\xDFe \x81\nnew\nline\n",
    );
    assert_edit_and_restore(
        b"stray",
        b"\xC3\xA9\xC3\xA9 \xFF\0\nold\n",
        b"\xC3\xA9\xC3\xA9 \xFF\0\nnew\nline\n",
    );
    assert_edit_and_restore(
        b"utf16",
        b"\xFF\xFEo\0l\0d\0",
        b"\xFF\xFEn\0e\0w\0\n\0l\0i\0n\0e\0",
    );
}

#[test]
fn edit_and_restore_accept_unusual_file_names() {
    let invalid_utf8 = cfg!(target_os = "linux").then_some(&b"caf\xE9"[..]);

    for name in [&b"with some spaces"[..], b"two\nlines", b"\x1b[31m"]
        .into_iter()
        .chain(invalid_utf8)
    {
        assert_edit_and_restore(name, b"old\n", b"new\nline\n");
    }
}

#[test]
fn output_escapes_control_characters_in_file_names() {
    let sandbox = Sandbox::with_watched_files(&[("\x1b[31m\u{9b}red", "")]);

    for command in ["belay log", "belay log --json", "belay diff 1"] {
        let output = sandbox.run_shell(command);
        assert!(!output.contains(['\x1b', '\u{9b}']), "{command}");
    }
}

#[test]
fn edit_and_restore_preserve_mode_owner_and_xattrs() {
    let sandbox = Sandbox::new(&[("run.sh", "old\n")]);
    let path = sandbox.root.join("run.sh");
    sandbox.run_shell("chmod 751 run.sh; chown 12:34 run.sh || true");
    let supports_xattrs = xattr::set(&path, "user.colour", b"red").is_ok();
    let read_metadata = || {
        (
            path.metadata()
                .map(|metadata| (metadata.mode(), metadata.uid(), metadata.gid()))
                .unwrap(),
            xattr::get(&path, "user.colour").ok(),
        )
    };
    let before = read_metadata();
    assert_eq!(before.1 == Some(Some(b"red".to_vec())), supports_xattrs);

    sandbox.run_expecting_success("replace run.sh old new");
    assert_eq!(read_metadata(), before);

    sandbox.run_expecting_success("restore run.sh");
    assert_eq!(read_metadata(), before);
    assert_eq!(sandbox.read_file("run.sh"), "old\n");
}

#[test]
fn edit_through_symlink_preserves_link_and_shares_history() {
    let sandbox = Sandbox::new(&[("real", "old\n")]);
    sandbox.run_shell("ln -s real link && belay watch");
    let before = sandbox.read_tree();
    sandbox.run_expecting_success("replace link old new");
    assert_eq!(sandbox.read_file("real"), "new\n");
    assert_eq!(sandbox.run_shell("readlink link"), "real\n");
    assert_eq!(sandbox.list_versions("link"), ["old\n", "new\n"]);

    sandbox.run_expecting_success("restore link");
    assert_eq!(sandbox.read_tree(), before);

    sandbox.run_shell(
        "ln -sf elsewhere link &&
         belay restore link &&
         rm link &&
         belay restore link",
    );
    assert_eq!(sandbox.read_tree(), before);
}

#[test]
fn edit_preserves_hard_links() {
    let sandbox = Sandbox::new(&[("a", "a long old text\n")]);
    sandbox.run_shell(
        "ln a b &&
         belay watch &&
         belay replace a 'a long old' new &&
         test a -ef b",
    );
    assert_eq!(
        sandbox.list_versions("b"),
        ["a long old text\n", "new text\n"]
    );

    sandbox.run_shell("belay restore . --at 1 && test a -ef b");
    assert_eq!(sandbox.read_file("b"), "a long old text\n");

    sandbox.apply_request(r#"{"path": "a", "op": "move", "to": "c"}"#);
    sandbox.run_shell("test c -ef b");
}

#[test]
fn create_applies_client_umask() {
    let sandbox = Sandbox::with_watched_files(&[]);
    wait_for_response(
        sandbox.spawn_shell_with_input(
            "umask 077; belay apply --json",
            r#"{"path": "d/f", "op": "create", "content": ""}"#,
        ),
        EXIT_SUCCESS,
    );
    assert_eq!(
        sandbox
            .read_tree()
            .values()
            .map(|(mode, _)| mode & 0o777)
            .collect::<Vec<_>>(),
        [0o700, 0o600]
    );
}
