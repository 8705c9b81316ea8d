//! Undo, restore and purge across renames.

use crate::support::*;

#[test]
fn history_follows_simultaneous_rename_and_edit() {
    let sandbox = Sandbox::with_watched_files(&[
        ("old", &generate_numbered_lines(9)),
        ("gone", "other\nlines\n"),
    ]);
    let change = get_change_id(&sandbox.run_expecting_success("replace old 'line 2' two"));
    sandbox.run_shell(
        "mkdir d
         mv old d/new
         sed -i 's/line 8/eight/' d/new
         rm gone
         echo unlike > fresh",
    );
    sandbox.run_expecting_success(&format!("undo {change}"));
    assert_eq!(
        sandbox.read_file("d/new"),
        generate_numbered_lines(9).replace("line 8", "eight")
    );
    assert_eq!(sandbox.list_changes("fresh").len(), 1);

    let response = sandbox.run_expecting_success("purge d/new --yes");
    assert_contains(&response["warnings"], "former name old");
    assert!(sandbox.list_changes("old").is_empty());
}

#[test]
fn rename_detection_skips_short_and_ignored_files() {
    let sandbox = Sandbox::new(&[
        (".gitignore", ".env\n"),
        (".env", &generate_numbered_lines(9)),
        ("a.sh", "#!/bin/sh\nset -e\na\n"),
    ]);
    sandbox.run_shell(
        "sleep 0.02
         belay watch
         sed 9d .env > example
         rm .env a.sh
         printf '#!/bin/sh\\nset -e\\nb\\n' > b.sh",
    );
    assert_eq!(
        [
            sandbox.list_changes("example").len(),
            sandbox.list_changes("b.sh").len()
        ],
        [1, 1]
    );
}

/// A rename preserves timestamps, so this case needs files that predate the watch.
#[test]
fn undo_and_restore_revert_moves_of_old_files() {
    let sandbox = Sandbox::new(&[("a", "1\n"), ("d/inner/b", "b\n")]);

    for index in 0..70 {
        sandbox.write_file(format!("many/{index}"), index.to_string());
    }

    sandbox.run_shell("sleep 2.1; belay watch");
    let before = sandbox.read_tree();

    for script in [
        "mv a a.old; cp a.old a",
        "mv d e",
        "sed -i.bak s/1/2/ a",
        "mv many more; for f in more/*; do echo x >> $f; done",
    ] {
        sandbox.run_shell(&format!("belay run -- sh -c '{script}'; belay undo"));
        assert_eq!(sandbox.read_tree(), before, "{script}");
    }

    let sandbox = Sandbox::new(&[("d/inner/b", "b\n")]);
    let before = sandbox.read_tree();
    sandbox.run_shell("sleep 2.1; belay watch; mv d e; belay restore . --at 1");
    assert_eq!(sandbox.read_tree(), before);
}

#[test]
fn restore_keeps_renamed_file_when_history_has_expired() {
    let sandbox =
        Sandbox::new(&[("a", "0"), ("kept", "")]).with_config("keep_days = 0\nkeep_versions = 2");
    sandbox.run_shell(
        "belay watch
         for n in 1 2 3; do echo $n > a; belay checkpoint; done
         mv a b
         belay gc",
    );
    assert_eq!(
        sandbox.run_expecting_incomplete("restore . --at 1"),
        ["a", "b"]
    );
    assert_eq!(sandbox.read_file("b"), "3\n");
}

#[test]
fn undo_keeps_unstored_file_moved_from_ignored_directory() {
    let sandbox = Sandbox::new(&[(".gitignore", "data/\n"), ("data/only.o", "copy")]);
    sandbox.run_shell("sleep 2.1; belay run -- sh -c 'mv data set; echo made > made'");
    assert_eq!(sandbox.run_expecting_incomplete("undo"), ["set/only.o"]);
    assert!(sandbox.read_file("set/only.o") == "copy" && !sandbox.path_exists("made"));
}

#[test]
fn undo_reports_directory_that_it_cannot_remove() {
    let sandbox = Sandbox::with_watched_files(&[("app/a", "a"), ("app/.git/HEAD", "")]);
    sandbox.run_shell("mv app web");
    let response = sandbox.run_shell_json("belay undo --json", EXIT_INCOMPLETE);
    assert_contains(&response["warnings"], "web was not removed");
    assert!(sandbox.path_exists("app/a") && sandbox.path_exists("web/.git/HEAD"));
}

#[test]
fn restore_of_renamed_directory_requires_both_paths() {
    let sandbox = Sandbox::with_watched_files(&[("src/a", "a")]);
    let before = sandbox.read_tree();
    sandbox.run_shell("mv src lib");
    let error = sandbox.run_expecting_error("restore lib --at 1", "invalid_request");
    assert_contains(&error["message"], "src/a");

    sandbox.run_expecting_success("restore lib src --at 1");
    assert_eq!(sandbox.read_tree(), before);
}

#[test]
fn move_records_no_late_write_at_old_path() {
    let sandbox = Sandbox::with_watched_files(&[("a", "1\n")]);
    sandbox.apply_request(r#"{"path": "a", "op": "move", "to": "b"}"#);
    sandbox.run_shell("echo 2 >> b; belay checkpoint; rm b");
    assert!(
        sandbox
            .list_changes("")
            .iter()
            .all(|change| change["kind"] != "late")
    );
}
