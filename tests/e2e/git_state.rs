//! Undo of what commands did to git's state: `.git`, branches, stashes, `HEAD` and the index.

use serde_json::json;

use crate::support::*;

const PRUNE: &str = "git reflog expire --expire-unreachable=now --all; git gc -q --prune=now";
const DESCRIBE: &str = "git for-each-ref; git stash list; git status --short --branch; git config --local --list | sort; git fsck --no-dangling --no-progress 2>&1";

/// Creates a repository with two commits, an unmerged branch, a tag, three stashes and a staged file.
fn create_repository(ref_format: &str) -> Sandbox {
    let sandbox = Sandbox::new(&[("a", "one\n")]);
    sandbox.run_shell(&format!(
        "mkdir -p \"$HOME\"; git config --global user.name Ada; git config --global user.email ada@example.invalid
         git init -qb main --ref-format={ref_format}; git add a; git commit -qm 1
         git checkout -qb topic; echo topic > t; git add t; git commit -qm topic; git branch -qu main
         git checkout -q main; echo two > a; git commit -qam 2; git tag -am release v1
         for n in 1 2 3; do echo $n >> a; git stash -qm stash$n; done
         echo staged > b; git add b"
    ));
    sandbox.run_expecting_success("watch");
    sandbox
}

fn run_turn(sandbox: &Sandbox, commands: &[&str]) {
    let agent = Agent::new(sandbox, CLAUDE);
    agent.submit_prompt("Clean up");
    for command in commands {
        agent.run_shell_tool(command);
    }
}

#[test]
fn undo_restores_deleted_repository_refs_and_stashes() {
    for ref_format in ["files", "reftable"] {
        let sandbox = create_repository(ref_format);
        run_turn(&sandbox, &["echo good > c"]);
        let expected = sandbox.run_shell(DESCRIBE);
        for command in [
            "rm -rf .git",
            "git branch -qD topic",
            "git tag -d v1",
            "git stash drop -q stash@{1}",
            "git stash clear",
        ] {
            run_turn(
                &sandbox,
                &[command, &format!("if [ -d .git ]; then {PRUNE}; fi")],
            );
            sandbox.kill_daemon();
            sandbox.run_expecting_success("undo --turn");
            assert_eq!(
                sandbox.run_shell(DESCRIBE),
                expected,
                "{ref_format}: {command}"
            );
        }
    }
}

#[test]
fn git_option_moves_branches_head_and_index() {
    for ref_format in ["files", "reftable"] {
        let sandbox = create_repository(ref_format);
        let expected = sandbox.run_shell(DESCRIBE);
        for command in [
            "git reset -q --hard HEAD~1",
            "git reset -q --soft HEAD~1",
            "git checkout -qb new; git commit -qm 3",
            "git stash -q",
            "git checkout -q --detach topic",
            "rm .git/index",
        ] {
            run_turn(&sandbox, &[command, PRUNE]);
            sandbox.run_expecting_success("undo --turn --git");
            assert_eq!(
                sandbox.run_shell(DESCRIBE),
                expected,
                "{ref_format}: {command}"
            );
        }
    }
}

#[test]
fn turn_undo_selects_ref_change_when_files_end_unchanged() {
    let sandbox = create_repository("files");
    run_turn(&sandbox, &["echo good > c"]);
    let expected = sandbox.run_shell(DESCRIBE);
    // `belay log` records the intermediate state, as a background scan can.
    run_turn(
        &sandbox,
        &["echo draft > c; belay log; git tag -d v1; echo good > c"],
    );
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.run_shell(DESCRIBE), expected);
}

#[test]
fn undo_warns_about_branch_switch_with_a_working_command() {
    let sandbox = create_repository("files");
    let expected = sandbox.run_shell(DESCRIBE);
    run_turn(&sandbox, &["git checkout -q topic"]);
    let warnings = sandbox.run_expecting_success("undo --turn")["warnings"].to_string();
    let (_, advice) = warnings
        .split_once("switched from branch main to branch topic")
        .expect(&warnings);
    assert_eq!(
        sandbox.run_shell("git branch --show-current").trim(),
        "topic"
    );

    sandbox.run_shell(advice.split('`').nth(1).unwrap());
    assert_eq!(sandbox.run_shell(DESCRIBE), expected);
}

#[test]
fn undo_restores_history_into_reinitialized_repository() {
    let sandbox = create_repository("files");
    let expected = sandbox.run_shell(&format!("git remote add origin ../origin; {DESCRIBE}"));
    run_turn(
        &sandbox,
        &["rm -rf .git; git init -qb main; git add -A; git commit -qm new"],
    );
    sandbox.run_shell("belay undo --turn --git || [ $? = 4 ]");
    assert_eq!(sandbox.run_shell(DESCRIBE), expected);
}

#[test]
fn git_option_preserves_later_commit() {
    let sandbox = create_repository("files");
    run_turn(&sandbox, &["git reset -q --hard HEAD~1"]);
    let expected = sandbox.run_shell("git commit -q --allow-empty -m mine; git rev-parse HEAD");
    assert_eq!(
        sandbox.run_expecting_incomplete("undo --turn --git"),
        [".git/refs/heads/main"]
    );
    assert_eq!(sandbox.run_shell("git rev-parse HEAD"), expected);
}

#[test]
fn dry_run_and_path_filter_leave_git_unchanged() {
    for command in ["rm -rf .git a", "rm a; git branch -qD topic"] {
        let sandbox = create_repository("files");
        run_turn(&sandbox, &[command]);
        assert_contains(
            &sandbox.run_expecting_success("undo --turn --dry-run")["notes"],
            "would restore",
        );
        sandbox.run_expecting_success("undo --turn --only a");
        assert!(!sandbox.path_exists(".git/refs/heads/topic"));
        sandbox.run_expecting_success("undo --turn");
        assert!(sandbox.path_exists(".git/refs/heads/topic"));
    }
}

#[test]
fn redo_deletes_branch_again_but_never_the_repository() {
    let sandbox = create_repository("files");
    run_turn(&sandbox, &["git branch -qD topic"]);
    sandbox.run_expecting_success("undo --turn");
    sandbox.run_expecting_success("redo");
    assert_eq!(sandbox.run_shell("git branch --list topic"), "");

    run_turn(&sandbox, &["rm -rf .git"]);
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.run_expecting_incomplete("redo"), [".git"]);
    assert!(sandbox.path_exists(".git/HEAD"));
}

#[test]
fn failed_git_step_is_incomplete_and_can_be_retried() {
    let sandbox = create_repository("files");
    let change = get_change_id(&sandbox.run_expecting_success("run -- git branch -qD topic"));
    sandbox.write_file(".git/refs/heads/topic.lock", "");
    assert_eq!(
        sandbox.run_expecting_incomplete("undo"),
        [".git/logs/refs/heads/topic"]
    );
    sandbox.run_shell("rm .git/refs/heads/topic.lock");
    sandbox.run_expecting_success(&format!("undo {change}"));
    assert_eq!(sandbox.run_shell("git show topic:t"), "topic\n");
}

#[test]
fn mcp_undo_never_changes_git_state() {
    for (ref_format, command) in [
        ("files", "rm -rf .git"),
        ("reftable", "git branch -qD topic"),
    ] {
        let sandbox = create_repository(ref_format);
        let change = get_change_id(&sandbox.run_expecting_success(&format!("run -- {command}")));
        let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &[]);
        let result = format!("{:?}", client.call_tool("undo", json!({"change": change})));
        assert!(
            result.contains("only the command line") && result.contains("could revert nothing"),
            "{result}"
        );
        assert_eq!(
            sandbox.run_shell("git --git-dir=.git branch --list topic || true"),
            ""
        );
    }
}

#[test]
fn undo_restores_refs_from_linked_worktree_and_in_submodule() {
    let sandbox = create_repository("files");
    sandbox.run_shell(
        "git worktree add -q ../linked -b linked; cd ../linked; belay watch
         belay run -- sh -c 'git reset -q --hard HEAD~1; git branch -qD topic'; belay undo --git",
    );
    assert_eq!(
        sandbox.run_shell("git show topic:t linked:a; git -C ../linked status --short"),
        "topic\ntwo\n"
    );

    sandbox.run_shell("git clone -q . ../origin; git -c protocol.file.allow=always submodule add -q \"$PWD/../origin\" module; git -C module branch inner");
    for command in ["git -C module branch -qD inner", "rm -rf .git"] {
        run_turn(&sandbox, &[command]);
        sandbox.run_expecting_success("undo --turn");
        assert_eq!(
            sandbox.run_shell("git -C module show inner:a"),
            "two\n",
            "{command}"
        );
    }
}

#[test]
fn undo_restores_removed_worktree() {
    let sandbox = create_repository("files");
    let describe = format!("git worktree list; cd linked; {DESCRIBE}");
    let expected = sandbox.run_shell(&format!("git worktree add -q linked -b linked; echo new > linked/n; git -C linked add n; belay checkpoint >/dev/null; {describe}"));
    for command in [
        &format!("git worktree remove --force linked; git branch -qD linked; {PRUNE}"),
        "rm -rf linked",
    ] {
        run_turn(&sandbox, &[command]);
        sandbox.run_expecting_success("undo --turn");
        assert_eq!(sandbox.run_shell(&describe), expected, "{command}");
    }
}

#[test]
fn undo_restores_repository_of_deleted_workspace() {
    let sandbox = create_repository("files");
    let expected = sandbox.run_shell(DESCRIBE);
    sandbox.run_shell("belay checkpoint; project=$PWD; cd ..; rm -rf \"$project\"; belay undo");
    assert_eq!(sandbox.run_shell(DESCRIBE), expected);
}

#[test]
fn purge_and_retention_drop_snapshots() {
    let count_snapshots = |sandbox: &Sandbox| {
        sandbox
            .state_directory
            .join("git")
            .read_dir()
            .unwrap()
            .count()
    };
    let sandbox = create_repository("files");
    run_turn(&sandbox, &["rm -rf .git"]);
    assert_contains(
        &sandbox.run_expecting_success("purge a --yes")["warnings"],
        "belay purge .git",
    );
    sandbox.run_expecting_success("purge .git --yes");
    assert_eq!(count_snapshots(&sandbox), 0);

    let sandbox = create_repository("files").with_config("keep_days = 0");
    sandbox.kill_daemon();
    run_turn(&sandbox, &["git branch -qD topic"]);
    assert_eq!(count_snapshots(&sandbox), 1);
    sandbox.run_expecting_success("gc");
    assert_eq!(count_snapshots(&sandbox), 0);
}

#[test]
fn excluded_repository_is_not_captured() {
    let sandbox = create_repository("files");
    sandbox.write_and_checkpoint(".belayignore", ".git\n");
    run_turn(&sandbox, &["git branch -qD topic"]);
    assert!(!sandbox.state_directory.join("git").exists());
}

#[test]
fn undo_restores_partly_deleted_repository() {
    let describe = format!("{DESCRIBE}; git reflog main; .git/hooks/custom");
    for (ref_format, paths) in [
        (
            "files",
            &[
                "objects",
                "objects/pack/*",
                "objects/??",
                "refs",
                "refs/heads",
                "index",
                "HEAD",
                "config",
                "logs",
                "hooks",
                "*",
            ][..],
        ),
        ("reftable", &["reftable", "objects"]),
    ] {
        let sandbox = create_repository(ref_format);
        let expected = sandbox.run_shell(&format!(
            "git repack -qd; git commit -qm loose; echo staged > c; git add c
             mkdir -p .git/hooks; printf '#!/bin/sh\necho hook' > .git/hooks/custom; chmod +x .git/hooks/custom; {describe}"
        ));
        for path in paths {
            run_turn(&sandbox, &[&format!("rm -rf .git/{path}")]);
            sandbox.run_expecting_success("undo --turn");
            assert_eq!(
                sandbox.run_shell(&describe),
                expected,
                "{ref_format}: {path}"
            );
        }
    }
}

#[test]
fn undo_restores_nested_repositories() {
    let sandbox = create_repository("files");
    sandbox.write_file(".gitignore", ".claude/\n");
    for directory in ["vendor/x", ".claude/worktrees/y"] {
        let describe = format!("cd {directory}; test -d .git; {DESCRIBE}");
        let expected = sandbox.run_shell(&format!(
            "git clone -q . {directory}; git -C {directory} branch inner; {describe}"
        ));
        for command in [
            format!("rm -rf {directory}"),
            format!("rm -rf {directory}/.git"),
            format!("rm -rf {directory}/.git/objects"),
            format!("git -C {directory} branch -qD inner"),
            format!("rm -rf .git {directory}"),
        ] {
            run_turn(&sandbox, &[&command]);
            sandbox.kill_daemon();
            sandbox.run_expecting_success("undo --turn");
            assert_eq!(sandbox.run_shell(&describe), expected, "{command}");
        }
    }
}

#[test]
fn undo_omits_repository_that_turn_created_and_deleted() {
    let sandbox = create_repository("files");
    run_turn(&sandbox, &["git clone -q . scratch", "rm -rf scratch a"]);
    sandbox.run_expecting_success("undo --turn");
    assert!(sandbox.path_exists("a") && !sandbox.path_exists("scratch"));
}

#[test]
fn captures_count_against_max_store() {
    let sandbox = create_repository("files").with_config("max_store = 16777216");
    sandbox.kill_daemon();
    sandbox.write_file(".gitignore", "*.bin\n");
    sandbox.write_file("../object", generate_random_bytes(0, 6 << 20));
    sandbox.write_file("data.bin", generate_random_bytes(1, 6 << 20));
    sandbox.run_shell("git tag large $(git hash-object -w ../object); belay checkpoint");
    assert!(sandbox.get_pack_bytes() > 6 << 20);
    for seed in 2..8 {
        sandbox.write_and_checkpoint("source", generate_random_bytes(seed, 1 << 20));
    }

    run_turn(&sandbox, &["rm -rf .git"]);
    sandbox.run_expecting_success("gc");
    let output = sandbox
        .run_shell("du -sbc \"$BELAY_HOME/journal\" \"$BELAY_HOME/git\" | tail -1 | cut -f1");
    assert!(
        output.trim().parse::<u64>().unwrap() <= 16 << 20,
        "{output}"
    );
    assert_eq!(sandbox.list_changes("source").len(), 6);
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(
        sandbox.run_shell("git cat-file -s large").trim(),
        (6 << 20).to_string()
    );
}

#[test]
fn resent_undo_is_incomplete_and_can_be_finished() {
    for command in ["rm a; git branch -qD topic", "rm -rf a .git"] {
        let sandbox = create_repository("files");
        let expected = sandbox.run_shell(DESCRIBE);
        let change =
            get_change_id(&sandbox.run_expecting_success(&format!("run -- sh -c '{command}'")));
        sandbox.set_failpoint("outcome", "die");
        assert_eq!(sandbox.run_expecting_incomplete("undo"), [".", ".git"]);
        sandbox.run_expecting_success(&format!("undo {change}"));
        assert_eq!(sandbox.run_shell(DESCRIBE), expected, "{command}");
    }
}

fn start_command(sandbox: &Sandbox, command: &str) {
    let agent = Agent::new(sandbox, CLAUDE);
    agent.submit_prompt("Clean up");
    agent.send_event(
        HookEvent::BeforeTool,
        serde_json::json!({"tool_name": "Bash", "tool_input": {"command": command}}),
    );
}

#[test]
fn undo_restores_branch_and_stash_when_no_hook_ends_command() {
    let command = format!("git branch -qD topic; git stash clear; {PRUNE}");
    for resumes_session in [false, true] {
        let sandbox = create_repository("files");
        let expected = sandbox.run_shell(DESCRIBE);
        start_command(&sandbox, &command);
        sandbox.kill_daemon();
        sandbox.run_shell(&command);
        if resumes_session {
            run_turn(&sandbox, &["./missing || true"]);
        }
        sandbox.run_expecting_success("undo --turn");
        assert_eq!(sandbox.run_shell(DESCRIBE), expected);
    }
}
