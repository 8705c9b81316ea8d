//! Reverting a part of a turn: `--only PATH:LINE`, `--except` and `--patch`.

use std::io::{BufRead, BufReader, Write};

use crate::{
    support::*,
    undo_conflicts::{DIGITS, run_turn},
};

/// Returns a project whose last turn changed lines 2 and 8 of `a`, and created `new/b`.
fn create_project() -> Sandbox {
    let sandbox = Sandbox::with_watched_files(&[("a", DIGITS), ("older", "old\n")]);
    run_turn(&sandbox, "Older", &["echo new > older"]);
    run_turn(
        &sandbox,
        "Spell",
        &[
            "sed -i s/2/two/ a",
            "sed -i s/8/eight/ a; mkdir new; echo b > new/b",
        ],
    );
    sandbox
}

#[test]
fn only_reverts_hunk_at_current_line_and_keeps_the_remainder() {
    let sandbox = create_project();
    sandbox.run_shell("sed -i '1i title' a");
    sandbox.run_expecting_error("undo --turn --only a:8", "not_in_history");

    let response = sandbox.run_expecting_success("undo --turn --only a:9");
    assert_contains(&response["notes"], "reverted a part of turn");
    assert_eq!(
        sandbox.read_file("a"),
        format!("title\n{}", DIGITS.replace('2', "two"))
    );
    sandbox.run_expecting_error("undo --turn --only a:9", "already_applied");

    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.read_file("a"), format!("title\n{DIGITS}"));
    assert!(!sandbox.path_exists("new"));
    assert_eq!(sandbox.read_file("older"), "new\n");
}

#[test]
fn except_keeps_path_under_its_current_name() {
    let sandbox = create_project();
    sandbox.run_shell("mv a renamed");
    sandbox.run_expecting_error("undo --turn --except misspelled", "not_in_history");
    sandbox.run_expecting_error("undo --turn --except .", "already_applied");

    sandbox.run_expecting_success("undo --turn --except renamed");
    assert!(sandbox.read_file("renamed").contains("two") && !sandbox.path_exists("new"));
    sandbox.run_expecting_success("redo");

    sandbox.run_expecting_success("undo --turn --except new/b");
    assert_eq!(sandbox.read_file("renamed"), DIGITS);
    assert_eq!(sandbox.read_file("new/b"), "b\n");
    sandbox.run_expecting_success("undo --turn");
    assert!(!sandbox.path_exists("new"));
    assert_eq!(sandbox.read_file("older"), "new\n");
}

#[test]
fn patch_reverts_the_accepted_hunks() {
    let sandbox = create_project();
    let text = sandbox.run_shell("printf 'n\\ny\\nn\\n' | belay undo --turn -p 2>&1");
    assert!(
        text.contains("a:8\n 6\n 7\n-eight\n+8\n") && text.contains("delete the file"),
        "{text}"
    );
    assert_eq!(sandbox.read_file("a"), DIGITS.replace('2', "two"));
    assert!(sandbox.path_exists("new/b"));

    let text = sandbox.run_shell("echo a | belay undo --turn -p 2>&1");
    assert!(
        text.contains("(1/2)") && text.contains("undid turn"),
        "{text}"
    );
    assert_eq!(sandbox.read_file("a"), DIGITS);
    assert!(!sandbox.path_exists("new"));
}

#[test]
fn patch_changes_nothing_when_file_changes_during_the_questions() {
    let sandbox = create_project();
    let mut command = sandbox.build_command("belay");
    command.args(["undo", "--turn", "-p", "--json"]);
    let [stdin, stdout, stderr] = [(); 3].map(|()| std::process::Stdio::piped());
    let mut client = command
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr)
        .spawn()
        .unwrap();
    let mut questions = BufReader::new(client.stderr.take().unwrap());
    questions.read_until(b'?', &mut Vec::new()).unwrap();

    sandbox.run_shell("sed -i '1i title' a");
    let expected_tree = sandbox.read_tree();
    client.stdin.take().unwrap().write_all(b"a\n").unwrap();
    assert_eq!(wait_for_response(client, 1)["error_code"], "modified_since");
    assert_eq!(sandbox.read_tree(), expected_tree);
}
