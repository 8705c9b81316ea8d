//! `belay commit`.

use crate::{
    support::*,
    undo_conflicts::{DIGITS, run_turn},
};

const INIT_SCRIPT: &str =
    "git init -q -b main && git config user.name Ada && git config user.email ada@example.invalid";

/// Returns a repository whose only commit has the file `a`, and what `script` creates.
fn create_repository(script: &str) -> Sandbox {
    let sandbox = Sandbox::new(&[("a", DIGITS)]);
    sandbox.run_shell(&format!(
        "{INIT_SCRIPT}\n{script}\ngit add -A && git commit -qm initial && belay watch"
    ));
    sandbox
}

fn edit_as_user(sandbox: &Sandbox, script: &str) {
    sandbox.run_shell(script);
    sandbox.create_checkpoint();
}

/// Returns the removed and added lines of `git diff ARGUMENTS`.
fn list_diff_lines(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox
        .run_shell(&format!("git diff {arguments} | grep '^[-+][^-+]' | xargs"))
        .trim()
        .into()
}

fn list_subjects(sandbox: &Sandbox) -> String {
    sandbox
        .run_shell("git log --format=%s | paste -sd '|'")
        .trim()
        .into()
}

#[test]
fn commit_leaves_out_user_edits_and_commits_nothing_twice() {
    let sandbox = create_repository("echo .env > .gitignore");
    edit_as_user(&sandbox, "sed -i s/1/one/ a");
    run_turn(
        &sandbox,
        "# First",
        &["sed -i s/3/three/ a; echo secret > .env; echo x > temporary"],
    );
    edit_as_user(&sandbox, "sed -i s/4/four/ a");
    run_turn(
        &sandbox,
        "--second",
        &["sed -i s/three/THREE/ a; rm temporary"],
    );

    sandbox.run_expecting_success("commit --dry-run");
    assert_eq!(list_subjects(&sandbox), "initial");
    sandbox.run_expecting_success("commit --each-turn");
    assert_eq!(list_subjects(&sandbox), "--second|# First|initial");
    assert_eq!(list_diff_lines(&sandbox, "HEAD~2 HEAD~"), "-3 +three +x");
    assert_eq!(list_diff_lines(&sandbox, "HEAD"), "-1 +one -4 +four");
    assert_eq!(sandbox.run_shell("git status --short"), " M a\n");
    sandbox.run_expecting_error("commit --each-turn", "already_applied");
    sandbox.run_expecting_error("commit @2", "already_applied");

    run_turn(&sandbox, "Third", &["sed -i s/THREE/III/ a"]);
    sandbox.run_expecting_success("commit --each-turn");
    assert_eq!(list_subjects(&sandbox), "Third|--second|# First|initial");
}

#[test]
fn commit_finds_earlier_turn_when_later_turn_is_committed() {
    let sandbox = create_repository("");
    run_turn(&sandbox, "First", &["sed -i s/2/two/ a; echo b > b"]);
    run_turn(&sandbox, "Second", &["sed -i s/8/eight/ a"]);
    sandbox.run_expecting_success("commit @1 -m Custom");
    assert_eq!(list_diff_lines(&sandbox, "HEAD~ HEAD"), "-8 +eight");
    sandbox.run_expecting_success("commit");
    assert_eq!(list_subjects(&sandbox), "First|Custom|initial");
    assert_eq!(sandbox.run_shell("git status --short"), "");
}

#[test]
fn commit_omits_reverted_turns_and_hunks() {
    let sandbox = create_repository("");
    run_turn(&sandbox, "Kept", &["sed -i 's/2/two/; s/8/eight/' a"]);
    run_turn(&sandbox, "Rewound", &["sed -i s/5/five/ a; echo b > b"]);
    run_turn(&sandbox, "Also rewound", &["sed -i s/five/V/ a"]);
    edit_as_user(&sandbox, "echo end >> a");
    sandbox.run_expecting_success("rewind @2");
    sandbox.run_expecting_success("undo @3 --only a:8");
    run_turn(&sandbox, "Redone", &["sed -i s/8/VIII/ a"]);
    sandbox.run_shell(
        "belay undo --turn && belay redo && git stash -q && belay checkpoint && git stash pop -q",
    );

    sandbox.run_expecting_success("commit --each-turn");
    assert_eq!(list_subjects(&sandbox), "Redone|Kept|initial");
    assert_eq!(list_diff_lines(&sandbox, "HEAD~2 HEAD~"), "-2 +two");
    assert_eq!(list_diff_lines(&sandbox, "HEAD"), "+end");
}

#[test]
fn commit_refuses_turn_that_builds_on_uncommitted_lines() {
    let sandbox = create_repository("");
    run_turn(&sandbox, "First", &["sed -i s/2/two/ a"]);
    run_turn(&sandbox, "Second", &["sed -i s/two/II/ a"]);
    let error = sandbox.run_expecting_error("commit @1", "conflict");
    assert_contains(&error, "lines 2-2");
    assert_contains(&error, "belay commit ");

    edit_as_user(&sandbox, "sed -i s/7/seven/ a");
    run_turn(&sandbox, "Third", &["sed -i s/seven/VII/ a"]);
    assert_contains(
        &sandbox.run_expecting_error("commit --each-turn", "conflict"),
        "lines 7-7",
    );
    assert_eq!(list_subjects(&sandbox), "initial");
}

#[test]
fn commit_keeps_staged_changes() {
    let sandbox = create_repository("cp a b; seq 20 40 > old");
    edit_as_user(
        &sandbox,
        "sed -i s/3/three/ a old; echo c > c; git add -A; sed -i s/9/nine/ a",
    );
    run_turn(
        &sandbox,
        "First",
        &["sed -i s/2/two/ a b; git add b; mv old new"],
    );
    run_turn(&sandbox, "Second", &["sed -i s/two/II/ b"]);
    sandbox.run_expecting_success("commit");
    assert_eq!(
        sandbox.run_shell("git status --short"),
        "MM a\nA  c\nM  new\n"
    );
    assert_eq!(list_diff_lines(&sandbox, "--cached a"), "-3 +three");
    assert_eq!(list_diff_lines(&sandbox, ""), "-9 +nine");
    assert_eq!(
        sandbox.run_shell("git show HEAD:new"),
        sandbox.run_shell("seq 20 40")
    );
}

#[test]
fn commit_records_every_kind_of_file() {
    let sandbox = create_repository(
        "echo x > deleted; echo x > script; echo x > replaced; printf 'a\\0' > binary",
    );
    let script = "rm deleted replaced; mkdir replaced; echo y > replaced/file; chmod +x script; ln -s a link; printf 'b\\0' > binary; echo x > \"$(printf -- '-:*\\n\\377')\"; head -c 40000000 /dev/zero > large";
    run_turn(&sandbox, "Change", &[script]);
    sandbox.run_expecting_success("commit");
    assert_eq!(sandbox.run_shell("git status --short"), "");
    sandbox.run_expecting_error("commit", "already_applied");
}

#[test]
fn commit_applies_filters_and_line_ending_conversion() {
    let sandbox = create_repository(
        "git config core.autocrlf true; git config filter.rot.clean ./rot; git config filter.rot.smudge ./rot; printf '#!/bin/sh\\ntr a-z n-za-m\\n' > rot; chmod +x rot; printf 'secret filter=rot -text\\nrot -text\\n' > .gitattributes; cp a secret; sed -i 's/$/\\r/' a",
    );
    edit_as_user(&sandbox, "sed -i s/8/eight/ a secret");
    run_turn(&sandbox, "Change", &["sed -i s/2/two/ a secret"]);
    sandbox.run_expecting_success("commit");
    assert_eq!(
        sandbox.run_shell("git show HEAD:a"),
        DIGITS.replace('2', "two")
    );
    assert_eq!(
        sandbox.run_shell("git show HEAD:secret"),
        DIGITS.replace('2', "gjb")
    );
}

#[test]
fn commit_rolls_back_when_hook_fails() {
    let sandbox = create_repository("");
    sandbox.run_shell("mkdir -p .git/hooks; printf '#!/bin/sh\\n! grep Second $1\\n' > .git/hooks/commit-msg; chmod +x .git/hooks/commit-msg");
    run_turn(&sandbox, "First", &["sed -i s/2/two/ a"]);
    run_turn(&sandbox, "Second", &["echo b > b"]);
    let error = sandbox.run_shell_json("belay commit --each-turn --json", 1);
    assert_eq!(error["error_code"], "check_failed");
    assert_eq!(list_subjects(&sandbox), "initial");
    assert_eq!(sandbox.run_shell("git status --short"), " M a\n?? b\n");

    sandbox.run_shell("git rev-parse HEAD > .git/MERGE_HEAD");
    assert_contains(
        &sandbox.run_expecting_error("commit", "conflict"),
        "merge is in progress",
    );
}

#[test]
fn commit_creates_first_commit_and_names_nested_repository() {
    let sandbox = Sandbox::new(&[("mine", "x\n")]);
    sandbox.run_shell(&format!("{INIT_SCRIPT}; git init -q nested; belay watch"));
    run_turn(&sandbox, "Start", &["echo b > b; echo c > nested/c"]);
    assert_contains(
        &sandbox.run_expecting_success("commit")["warnings"],
        "nested is another repository",
    );
    assert_eq!(sandbox.run_shell("git ls-tree -r --name-only HEAD"), "b\n");
}

#[test]
fn commit_updates_what_turn_staged_when_in_linked_worktree() {
    let sandbox = Sandbox::new(&[]);
    sandbox.run_shell(&format!("mkdir -p \"$HOME/main\"; (cd \"$HOME/main\"; {INIT_SCRIPT}; seq 30 > a; git add a; git commit -qm initial; git worktree add -q --detach \"$OLDPWD\"); belay watch"));
    run_turn(
        &sandbox,
        "Move",
        &[
            "git mv a b; echo end >> b",
            "echo 1 > c; git add c; echo 2 >> c; echo d > d; git add -N d",
        ],
    );
    sandbox.run_expecting_success("commit");
    assert_eq!(sandbox.run_shell("git status --short"), "");
    assert_eq!(list_subjects(&sandbox), "Move|initial");
}

#[test]
fn commit_omits_dependencies_and_submodules() {
    let sandbox = create_repository(&format!(
        "mkdir library; (cd library; {INIT_SCRIPT}; echo x > x; git add x; git commit -qm initial)"
    ));
    run_turn(
        &sandbox,
        "Install",
        &["mkdir node_modules; echo x | tee -a a library/x node_modules/x"],
    );
    assert_contains(
        &sandbox.run_expecting_success("commit")["warnings"],
        "library is another repository",
    );
    assert_eq!(sandbox.run_shell("git diff --name-only HEAD~ HEAD"), "a\n");
}

#[test]
fn commit_omits_reverted_turns_when_files_were_renamed() {
    let sandbox = create_repository("seq 20 40 > b; seq 50 70 > c");
    run_turn(&sandbox, "Edit", &["sed -i s/2/two/ a"]);
    edit_as_user(&sandbox, "mv a renamed");
    sandbox.run_expecting_success("undo --turn");
    run_turn(&sandbox, "Move", &["mv b moved"]);
    edit_as_user(&sandbox, "echo end >> moved");
    sandbox.run_expecting_success("undo --turn");
    run_turn(&sandbox, "Move again", &["mv c other"]);
    edit_as_user(&sandbox, "mv other c");
    sandbox.run_expecting_error("commit --each-turn", "already_applied");
}
