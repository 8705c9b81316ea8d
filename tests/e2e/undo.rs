//! `belay undo` and `belay redo`.

use crate::support::*;

#[test]
fn undo_preserves_later_edits_and_redo_reapplies_change() {
    let sandbox = Sandbox::with_watched_files(&[("a", &generate_numbered_lines(9))]);
    let change = get_change_id(&sandbox.run_expecting_success("replace a 'line 2' two"));
    sandbox.run_shell("sed -i 's/line 3/three/' a; chmod 600 a");
    let edited_tree = sandbox.read_tree();
    sandbox.run_expecting_success(&format!("undo {change}"));
    assert_eq!(
        sandbox.read_file("a"),
        generate_numbered_lines(9).replace("line 3", "three")
    );
    assert_eq!(sandbox.run_shell("stat -c %a a"), "600\n");
    sandbox.run_expecting_error(&format!("undo {change}"), "already_applied");

    sandbox.run_expecting_success("redo");
    assert_eq!(sandbox.read_tree(), edited_tree);
    sandbox.run_expecting_error("redo", "not_in_history");
}

#[test]
fn repeated_undo_reverts_earlier_changes_across_crash() {
    let sandbox = Sandbox::with_watched_files(&[("a", "0")]);

    for index in 1..=3 {
        sandbox.write_and_checkpoint("a", index.to_string());
    }

    let run_and_read = |arguments: &str| {
        sandbox.run_expecting_success(arguments);
        sandbox.read_file("a")
    };
    assert_eq!(
        ["undo", "undo", "redo", "undo"].map(run_and_read),
        ["2", "1", "2", "1"]
    );

    sandbox.kill_daemon();
    assert_eq!(
        ["undo", "redo", "redo", "redo"].map(run_and_read),
        ["0", "1", "2", "3"]
    );
    assert_eq!(["undo", "undo", "undo"].map(run_and_read), ["2", "1", "0"]);
    sandbox.run_expecting_error("undo", "not_in_history");
}

#[test]
fn undo_conflict_changes_nothing_and_shows_both_sides() {
    let sandbox =
        Sandbox::with_watched_files(&[("a", &generate_numbered_lines(5)), ("b", "old\n")]);
    let change = get_change_id(
        &sandbox.run_expecting_success("run -- sh -c \"sed -i 's/line 3/agent/' a; echo new > b\""),
    );
    let later_change =
        sandbox.write_and_checkpoint("a", generate_numbered_lines(5).replace("line 3", "person"));
    let error = sandbox.run_expecting_error(&format!("undo {change}"), "conflict");
    assert_eq!(error["path"], "a");
    assert_eq!(error["details"]["change"], later_change);
    assert_contains(&error["details"]["text"], "person");
    assert_contains(&error["details"]["differences"], "line 3");

    sandbox.run_expecting_success(&format!("undo {change} --only b"));
    assert!(sandbox.read_file("a").contains("person"));
    assert_eq!(sandbox.read_file("b"), "old\n");
}

#[test]
fn undo_reverts_creations_deletions_and_moves() {
    let sandbox = Sandbox::with_watched_files(&[
        ("d/gone", "g"),
        ("d/moved", &generate_numbered_lines(9)),
        ("over", "o"),
        ("onto", "t"),
    ]);
    sandbox.run_shell("mkdir empty; ln -s over link; chmod 700 d");
    let before = sandbox.read_tree();
    let script = "mkdir -p new/deep; echo n > new/deep/file; mv d/moved new/here; rm -r d empty link; mv over onto";
    let change = get_change_id(&sandbox.run_expecting_success(&format!("run -- sh -c '{script}'")));
    let after = sandbox.read_tree();
    sandbox.run_expecting_success("undo --dry-run");
    assert_eq!(sandbox.read_tree(), after);

    sandbox.run_expecting_success("undo");
    assert_eq!(sandbox.read_tree(), before);

    sandbox.run_expecting_success("redo");
    assert_eq!(sandbox.read_tree(), after);

    sandbox.run_shell("echo more >> new/here; echo mine > new/mine");
    sandbox.run_expecting_success(&format!("undo {change}"));
    assert_eq!(
        sandbox.read_file("d/moved"),
        generate_numbered_lines(9) + "more\n"
    );
    assert_eq!(sandbox.run_shell("find new"), "new\nnew/mine\n");
}

#[test]
fn undo_follows_later_renames() {
    let sandbox = Sandbox::with_watched_files(&[("a", &generate_numbered_lines(9))]);
    let change = get_change_id(&sandbox.run_expecting_success("replace a 'line 2' two"));
    sandbox.run_shell("mv a b; belay checkpoint; mv b c; belay checkpoint; echo more >> c");
    sandbox.run_expecting_success(&format!("undo {change}"));
    assert_eq!(sandbox.run_shell("ls"), "c\n");
    assert_eq!(
        sandbox.read_file("c"),
        generate_numbered_lines(9) + "more\n"
    );
}

#[test]
fn undo_preserves_later_changes() {
    let sandbox = Sandbox::with_watched_files(&[("old", "first\n")]);
    let creation = sandbox.write_and_checkpoint("new", "agent\n");
    sandbox.write_and_checkpoint("new", "agent\nperson\n");
    let error = sandbox.run_expecting_error(&format!("undo {creation}"), "conflict");
    assert_contains(&error["details"]["text"], "person");

    let deletion = get_change_id(&sandbox.run_expecting_success("run rm old"));
    sandbox.write_and_checkpoint("old", "second\n");
    sandbox.run_expecting_error(&format!("undo {deletion}"), "conflict");
}

#[test]
fn undo_only_reverts_given_path_and_leaves_others_undoable() {
    let sandbox = Sandbox::with_watched_files(&[("a", "0"), ("b", "0")]);
    sandbox.run_shell("for n in 1 2; do belay run -- sh -c \"printf $n > a; printf $n > b\"; done");
    let run_and_read = |arguments: &str| {
        sandbox.run_expecting_success(arguments);
        sandbox.read_file("a") + &sandbox.read_file("b")
    };
    assert_eq!(
        ["undo --only a", "undo --only a", "undo", "undo"].map(run_and_read),
        ["12", "02", "01", "00"]
    );
}

#[test]
fn undo_reverts_restore_and_rollback() {
    let sandbox = Sandbox::with_watched_files(&[("d/a", "0")]);
    sandbox.write_file("d/b", "new");
    let change = sandbox.write_and_checkpoint("d/a", "1");
    let tree = sandbox.read_tree();

    for arguments in ["restore . --at 1".into(), format!("rollback {change}")] {
        sandbox.run_expecting_success(&arguments);
        assert_ne!(sandbox.read_tree(), tree);

        sandbox.run_expecting_success("undo");
        assert_eq!(sandbox.read_tree(), tree);
    }
}

#[test]
fn default_undo_ignores_other_projects() {
    let sandbox = Sandbox::with_watched_files(&[("a", "0")]);
    sandbox.write_and_checkpoint("a", "1");
    sandbox.run_shell(
        "mkdir ../other
         cd ../other
         echo x > f
         belay watch
         echo y > f
         belay checkpoint",
    );
    sandbox.run_expecting_success("undo");
    assert_eq!(sandbox.read_file("a"), "0");
    assert_eq!(sandbox.read_file("../other/f"), "y\n");
}

#[test]
fn undo_conflict_omits_gitignored_content() {
    let sandbox = Sandbox::with_watched_files(&[(".gitignore", ".env\n"), (".env", "KEY=one\n")]);
    let change = sandbox.write_and_checkpoint(".env", "KEY=two\n");
    sandbox.write_and_checkpoint(".env", "KEY=three\n");
    let error = sandbox.run_expecting_error(&format!("undo {change}"), "conflict");
    assert!(!error.to_string().contains("KEY"));
}

#[test]
fn default_undo_skips_editor_temporary_files() {
    let sandbox = Sandbox::with_watched_files(&[("a", "old")]);
    sandbox.run_shell(
        "touch .a.swp
         belay checkpoint
         mv a a~
         printf new > a
         belay checkpoint
         rm a~ .a.swp",
    );
    sandbox.run_expecting_success("undo");
    assert_eq!(sandbox.run_shell("cat a; ls -A"), "olda\n");
}

#[test]
fn restore_does_not_record_unignored_files_as_created() {
    let sandbox = Sandbox::with_watched_files(&[("data/a", "a")]);
    sandbox.write_and_checkpoint(".gitignore", "data/\n");
    sandbox.run_shell("echo new > data/b; belay restore . --at 1; belay undo");
    assert!(sandbox.path_exists("data/b") && sandbox.path_exists(".gitignore"));
}
