//! Addressing turns, and reverting several as one change: `@N`, `log --turns`, `rewind`, `redo N` and `--cascade`.

use serde_json::Value;

use crate::support::*;

const INITIAL_TEXT: &str = "1 2 3 4 5 6 7 8 9";

/// Creates a workspace whose file `a` has the words of `INITIAL_TEXT` as lines.
fn create_project() -> Sandbox {
    Sandbox::with_watched_files(&[("a", &(INITIAL_TEXT.replace(' ', "\n") + "\n"))])
}

/// Runs `script` as a turn, and returns the turn's number.
fn run_turn(sandbox: &Sandbox, prompt: &str, script: &str) -> u64 {
    let agent = Agent::new(sandbox, CLAUDE);
    agent.submit_prompt(prompt);
    agent.run_shell_tool(script);
    sandbox.list_changes("-n 1")[0]["turn"].as_u64().unwrap()
}

fn edit_as_user(sandbox: &Sandbox, script: &str) -> u64 {
    sandbox.run_shell(script);
    sandbox.create_checkpoint()
}

fn read_words(sandbox: &Sandbox, path: &str) -> String {
    sandbox.read_file(path).trim_end().replace('\n', " ")
}

fn list_turns(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run_expecting_success(&format!("log --turns {arguments}"))["turns"].take()
}

/// Creates three turns that each depend on the one before, a user's edit, and an independent turn.
fn create_dependent_turns() -> (Sandbox, [u64; 3]) {
    let sandbox = create_project();
    let turn_ids = [
        run_turn(&sandbox, "First", "sed -i s/1/one/ a"),
        run_turn(&sandbox, "Second", "sed -i s/one/uno/ a; echo uno > b"),
        run_turn(&sandbox, "Third", "echo eins > b; sed -i s/3/drei/ a"),
    ];
    edit_as_user(&sandbox, "sed -i s/5/five/ a");
    run_turn(&sandbox, "Fourth", "sed -i s/9/nine/ a");
    (sandbox, turn_ids)
}

#[test]
fn log_lists_and_filters_turns_that_changed_something() {
    let sandbox = create_project();
    let first = run_turn(&sandbox, "Spell one", "sed -i s/1/one/ a");
    run_turn(&sandbox, "Only read", "cat a");
    run_turn(&sandbox, "Add b", "echo b > b");
    let other = Agent::new(&sandbox, CLAUDE).with_session("other");
    other.submit_prompt("Add c");
    other.run_shell_tool("echo c > c");
    other.run_shell_tool("echo d > d");

    let turns = list_turns(&sandbox, "");
    assert_eq!(
        collect_field(&turns, "prompt"),
        ["Add c", "Add b", "Spell one"]
    );
    assert_eq!(collect_field(&turns[0]["files"], "path"), ["c", "d"]);
    assert_eq!(turns[2]["turn"], first);
    for (arguments, expected) in [
        ("--grep SPELL", "Spell one"),
        ("--session oth", "Add c"),
        ("-n 1", "Add c"),
        ("b", "Add b"),
    ] {
        assert_eq!(
            collect_field(&list_turns(&sandbox, arguments), "prompt"),
            [expected]
        );
    }
    let text = sandbox.run_shell("belay log --turns --grep spell -p");
    assert!(
        text.starts_with(&format!("@3  turn {first}")) && text.contains("\n+one\n"),
        "{text}"
    );
    assert_contains(&list_turns(&sandbox, "-p")[1]["diff"], "+b");
}

#[test]
fn ordinal_selects_turn_wherever_its_number_does() {
    let sandbox = create_project();
    run_turn(&sandbox, "Create", "echo old > b");
    let second = run_turn(&sandbox, "Replace", "echo new > b");

    assert_eq!(
        sandbox.run_shell("belay diff @1"),
        sandbox.run_shell(&format!("belay diff {second}"))
    );
    assert_eq!(sandbox.run_shell("belay show b --at @2").trim(), "old");
    assert_eq!(sandbox.run_shell("belay show b --before @1").trim(), "old");
    sandbox.run_expecting_error("undo @3", "not_in_history");
    assert_contains(
        &sandbox.run_expecting_success("undo @1")["notes"][1],
        "Replace",
    );
    sandbox.run_expecting_error("undo @1", "already_applied");
    assert_eq!(read_words(&sandbox, "b"), "old");
}

#[test]
fn undo_reverts_several_targets_as_one_change() {
    let sandbox = create_project();
    run_turn(&sandbox, "First", "sed -i s/1/one/ a");
    let edit = edit_as_user(&sandbox, "sed -i s/3/three/ a");
    run_turn(&sandbox, "Second", "sed -i s/5/five/ a");
    run_turn(&sandbox, "Third", "sed -i s/one/uno/ a");
    let tree = sandbox.read_tree();

    let text = sandbox.run_shell(&format!("belay undo @3 {edit} @1"));
    assert!(
        text.contains("First") && text.contains("Third") && !text.contains("Second"),
        "{text}"
    );
    assert_eq!(read_words(&sandbox, "a"), "1 2 3 4 five 6 7 8 9");
    sandbox.run_expecting_error("undo @1 @3", "already_applied");
    sandbox.run_expecting_error("undo @2 999", "not_in_history");
    sandbox.run_expecting_success("redo");
    assert_eq!(sandbox.read_tree(), tree);
}

#[test]
fn rewind_reverts_later_turns_and_keeps_user_edits() {
    let (sandbox, _) = create_dependent_turns();
    sandbox.run_expecting_success("undo @1");
    let edit = edit_as_user(&sandbox, "sed -i s/7/seven/ a");
    run_turn(&sandbox, "Fifth", "mv a c");
    let tree = sandbox.read_tree();

    sandbox.run_expecting_error(&format!("rewind {edit}"), "invalid_request");
    sandbox.run_expecting_success("rewind @4 --dry-run");
    assert_eq!(sandbox.read_tree(), tree);
    sandbox.run_expecting_success("rewind @4");
    assert_eq!(read_words(&sandbox, "a"), "one 2 3 4 five 6 seven 8 9");
    assert!(!sandbox.path_exists("b") && !sandbox.path_exists("c"));
    sandbox.run_expecting_error("rewind @4", "already_applied");
    sandbox.run_expecting_success("redo");
    assert_eq!(sandbox.read_tree(), tree);
}

#[test]
fn rewind_reverts_commits_of_all_turns_when_git_is_passed() {
    let sandbox = create_project();
    let commit = "git add -A; git -c user.name=Ada -c user.email=ada@example.invalid commit -qm";
    edit_as_user(&sandbox, &format!("git init -q; {commit} initial"));
    run_turn(&sandbox, "First", &format!("echo b > b; {commit} first"));
    run_turn(&sandbox, "Second", &format!("echo c > c; {commit} second"));
    let read_subject = || sandbox.run_shell("git log -1 --format=%s; git status --short");

    sandbox.run_expecting_success("rewind @2 --git");
    assert_eq!(read_subject().trim(), "initial");
    sandbox.run_expecting_success("redo --git");
    assert_eq!(read_subject().trim(), "second");
}

#[test]
fn redo_reverts_the_named_undo_only() {
    let sandbox = create_project();
    run_turn(&sandbox, "First", "sed -i s/1/one/ a");
    run_turn(&sandbox, "Second", "sed -i s/5/five/ a");
    run_turn(&sandbox, "Third", "sed -i s/9/nine/ a");
    let undo = get_change_id(&sandbox.run_expecting_success("undo @3"));
    sandbox.run_shell("belay undo @2 && belay undo @1");

    sandbox.run_expecting_success(&format!("redo {undo}"));
    sandbox.run_expecting_success("redo @2");
    assert_eq!(read_words(&sandbox, "a"), "one 2 3 4 five 6 7 8 9");
    sandbox.run_expecting_error(&format!("redo {undo}"), "not_in_history");
    sandbox.run_expecting_error("redo @2", "not_in_history");
}

#[test]
fn cascade_reverts_conflicting_turns_transitively() {
    let (sandbox, turn_ids @ [first, ..]) = create_dependent_turns();
    let tree = sandbox.read_tree();

    // The second iteration finds the turns behind a redo.
    for _ in 0..2 {
        let preview = sandbox.run_expecting_success(&format!("undo {first} --cascade --dry-run"));
        assert_eq!(preview["targets"], Value::from(turn_ids.to_vec()));
        assert_eq!(sandbox.read_tree(), tree);
        let text = sandbox.run_shell(&format!("belay undo {first} --cascade"));
        assert!(text.contains("Second") && text.contains("Third"), "{text}");
        assert_eq!(read_words(&sandbox, "a"), "1 2 3 4 five 6 7 8 nine");
        assert!(!sandbox.path_exists("b"));
        sandbox.run_expecting_success("redo");
        assert_eq!(sandbox.read_tree(), tree);
    }
}

#[test]
fn cascade_is_refused_when_user_edit_conflicts() {
    let (sandbox, [first, ..]) = create_dependent_turns();
    let edit = edit_as_user(&sandbox, "sed -i s/drei/mine/ a");

    let error = sandbox.run_expecting_error(&format!("undo {first} --cascade"), "conflict");
    assert_eq!(error["details"]["change"], edit);
    assert_contains(&error["message"], "cascade");
}

#[test]
fn conflict_offers_choices_on_terminal() {
    let (sandbox, [first, ..]) = create_dependent_turns();
    let command = format!("belay undo {first}");
    let tree = sandbox.read_tree();

    let text = sandbox.run_in_pty(&command, "\n");
    assert!(
        text.contains("Third") && text.contains("nothing changed"),
        "{text}"
    );
    assert_eq!(sandbox.read_tree(), tree);
    sandbox.run_in_pty(&command, "c\n");
    assert_eq!(read_words(&sandbox, "a"), "1 2 3 4 five 6 7 8 nine");
    sandbox.run_expecting_success("redo");
    sandbox.run_in_pty(&command, "m\n");
    assert!(sandbox.read_file("a").starts_with("<<<<<<<"));
}

#[test]
fn conflict_offers_no_cascade_when_user_edit_conflicts() {
    let sandbox = create_project();
    run_turn(&sandbox, "First", "sed -i 's/1/one/; s/9/nine/' a");
    edit_as_user(&sandbox, "sed -i s/one/mine/ a");

    let text = sandbox.run_in_pty("belay undo --turn", "s\n");
    assert!(text.contains("[s]") && !text.contains("[c]"), "{text}");
    assert_eq!(read_words(&sandbox, "a"), "mine 2 3 4 5 6 7 8 9");
}

#[test]
fn cascade_includes_turns_that_deleted_lines_or_files() {
    let sandbox = create_project();
    let first = run_turn(&sandbox, "Edit", "sed -i s/3/three/ a");
    let second = run_turn(&sandbox, "Delete lines", "sed -i 2,4d a");
    run_turn(&sandbox, "Independent", "echo b > b");
    let fourth = run_turn(&sandbox, "Delete the file", "rm a");

    let response = sandbox.run_expecting_success(&format!("undo {first} --cascade"));
    assert_eq!(response["targets"], Value::from([first, second, fourth]));
    assert_eq!(read_words(&sandbox, "a"), INITIAL_TEXT);
    assert!(sandbox.path_exists("b"));
}
