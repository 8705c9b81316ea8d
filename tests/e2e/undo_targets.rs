//! Which change an undo targets, and how it reports the paths that it does not revert.

use std::{fs::File, io::Write};

use serde_json::json;

use crate::support::*;

const INIT_REPOSITORY: &str = "git init -q
        git config user.name Ada
        git config user.email ada@example.invalid
        git add -A
        git commit -qm initial";

/// Creates a watched repository with ignored and excluded content, whose newest change is an
/// edit of `src`.
fn create_project() -> Sandbox {
    let sandbox = Sandbox::new(&[
        (
            ".gitignore",
            "data/\nnode_modules/\ncache/\nlogs/\n*.bin\n*.log\n",
        ),
        (".belayignore", "secret\n"),
        ("src", "old\n"),
        ("notes", "notes\n"),
        ("data/table", "rows\n"),
        ("data/nested/table", "rows\n"),
        ("node_modules/a/index.js", "code\n"),
        ("cache/CACHEDIR.TAG", "tag\n"),
        ("logs/server.log", "start\n"),
        ("app.log", "start\n"),
    ])
    // `large` and `weights.bin` exceed the bulk budget.
    .with_config("max_store = \"256 MiB\"");
    sandbox.run_shell(&format!(
        "{INIT_REPOSITORY}
         git branch topic
         echo x >> notes
         git stash -q
         echo key > secret"
    ));
    sandbox.run_shell("truncate -s 129M large weights.bin");
    sandbox.run_expecting_success("watch");
    sandbox.run_expecting_success("replace src old good");
    sandbox
}

fn run_command(sandbox: &Sandbox, command: &str) -> u64 {
    get_change_id(&sandbox.run_expecting_success(&format!("run -- sh -c '{command}'")))
}

#[test]
fn undo_reports_lost_untracked_content_and_keeps_older_change() {
    for (command, expected_path) in [
        ("rm weights.bin", "weights.bin"),
        ("head -c 9 /dev/zero > weights.bin", "weights.bin"),
        ("truncate -s 130M large", "large"),
        ("echo small > large", "large"),
    ] {
        let sandbox = create_project();
        let change = run_command(&sandbox, command);
        assert_eq!(
            get_change_id(&sandbox.list_changes("-n 1")[0]),
            change,
            "{command}"
        );
        assert_eq!(
            sandbox.run_expecting_incomplete(&format!("restore . --before {change} --dry-run")),
            [expected_path]
        );
        assert_eq!(
            sandbox.run_expecting_incomplete("undo"),
            [expected_path],
            "{command}"
        );
        assert_eq!(sandbox.read_file("src"), "good\n", "{command}");

        sandbox.run_expecting_success("undo");
        assert_eq!(sandbox.read_file("src"), "old\n", "{command}");
    }
}

#[test]
fn undo_adds_note_for_excluded_and_regenerable_losses() {
    for path in ["node_modules", "cache", "secret"] {
        let sandbox = create_project();
        run_command(&sandbox, &format!("rm -r {path}"));
        assert_contains(&sandbox.run_expecting_success("undo")["notes"], path);
        assert_eq!(sandbox.read_file("src"), "good\n");
    }
}

#[test]
fn undo_ignores_temporary_files_in_ignored_directory() {
    let sandbox = create_project();
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Build");
    agent.run_shell_tool("echo bad > src; echo 1 > data/temp; git commit -qam edit");
    agent.run_shell_tool("echo 2 > data/temp; rm data/temp; echo request >> logs/server.log");
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.read_file("src"), "good\n");
}

#[test]
fn undo_restores_file_that_exceeded_size_limit() {
    let sandbox = create_project();
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Generate");
    agent.run_shell_tool("truncate -s 33M notes; rm -r data");
    agent.run_shell_tool("truncate -s 34M notes");
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.run_shell("cat src notes"), "good\nnotes\n");

    sandbox.run_expecting_success("redo");
    assert_eq!(
        sandbox.root.join("notes").metadata().unwrap().len(),
        34 << 20
    );
}

#[test]
fn undo_skips_appends_to_log_files() {
    let sandbox = create_project();
    run_command(&sandbox, "echo bad > src; echo one >> app.log");
    sandbox.write_and_checkpoint("app.log", "start\none\ntwo\n");
    assert_contains(&sandbox.run_expecting_success("undo")["notes"], "app.log");
    assert_eq!(
        sandbox.run_shell("cat src app.log"),
        "good\nstart\none\ntwo\n"
    );

    run_command(&sandbox, "rm app.log");
    sandbox.run_expecting_success("undo");
    assert_eq!(sandbox.read_file("app.log"), "start\none\ntwo\n");
}

#[test]
fn undo_skips_open_files_until_closed() {
    let sandbox = Sandbox::with_watched_files(&[
        ("src", "old"),
        ("app.db", "rows"),
        ("app.db-wal", "wal"),
        ("output", "1\n"),
    ]);
    let open_file = |name| {
        File::options()
            .append(true)
            .open(sandbox.root.join(name))
            .unwrap()
    };
    let database = open_file("app.db");
    let mut log = open_file("output");
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Test");
    agent.run_shell_tool("printf new > src; printf none > app.db; rm app.db-wal; echo 2 >> output");
    assert_eq!(
        sandbox.run_expecting_incomplete("undo --turn"),
        ["app.db", "app.db-wal"]
    );
    assert_eq!(
        sandbox.run_expecting_incomplete("restore app.db"),
        ["app.db"]
    );

    log.write_all(b"3\n").unwrap();
    assert_eq!(
        sandbox.run_shell("cat src app.db output"),
        "oldnone1\n2\n3\n"
    );

    drop(database);
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.run_shell("cat app.db app.db-wal"), "rowswal");
}

#[test]
fn undo_after_partial_redo_reverts_redone_path() {
    let sandbox = Sandbox::with_watched_files(&[("a", "a"), ("b", "b"), ("z", "0")]);
    sandbox.write_and_checkpoint("z", "1");
    run_command(&sandbox, "printf A > a; printf B > b");
    let commands = [
        "undo",
        "redo --only a",
        "undo",
        "redo",
        "redo",
        "undo",
        "undo",
    ];
    let contents = commands.map(|command| {
        sandbox.run_expecting_success(command);
        sandbox.run_shell("cat a b z")
    });
    assert_eq!(contents, ["ab1", "Ab1", "ab1", "Ab1", "AB1", "ab1", "ab0"]);
}

#[test]
fn undo_only_accepts_renamed_path_and_rejects_unmatched_path() {
    let sandbox =
        Sandbox::with_watched_files(&[("old/a", &generate_numbered_lines(9)), ("b", "0")]);
    let change = run_command(&sandbox, "echo more >> old/a; printf 1 > b");
    run_command(&sandbox, "mv old new");
    let error = sandbox.run_expecting_error(
        &format!("undo {change} --only b --only typo"),
        "not_in_history",
    );
    assert_eq!(error["path"], "typo");

    sandbox.run_expecting_success(&format!("undo {change} --only new"));
    assert_eq!(sandbox.read_file("new/a"), generate_numbered_lines(9));
    assert_eq!(sandbox.read_file("b"), "1");
}

#[test]
fn undo_follows_file_through_restore_across_rename() {
    let sandbox = Sandbox::with_watched_files(&[("a", &generate_numbered_lines(9))]);
    let edit_change = get_change_id(&sandbox.run_expecting_success("replace a 'line 2' two"));
    run_command(&sandbox, "mv a b");
    sandbox.run_expecting_success(&format!("restore . --at {edit_change}"));
    sandbox.run_expecting_success("undo");
    sandbox.run_expecting_success(&format!("undo {edit_change}"));
    assert_eq!(sandbox.run_shell("ls"), "b\n");
    assert_eq!(sandbox.read_file("b"), generate_numbered_lines(9));
}

#[test]
fn undo_in_nested_worktree_affects_only_that_worktree() {
    let sandbox = Sandbox::with_watched_files(&[("a", "old")]);
    sandbox.run_shell(&format!(
        "{INIT_REPOSITORY}; git worktree add -q trees/second"
    ));
    sandbox.run_shell("cd trees/second; belay run -- sh -c 'printf tree > a'");
    run_command(&sandbox, "printf main > a");
    sandbox.run_shell("cd trees/second; belay undo");
    assert_eq!(sandbox.run_shell("cat a trees/second/a"), "mainold");
}

#[test]
fn undo_reverts_rename_or_removal_of_nested_workspace() {
    for command in ["mv inner renamed", "rm -r inner", "mv inner ../outside"] {
        let sandbox =
            Sandbox::with_watched_files(&[("inner/a", "a"), ("inner/sub/b", "b"), ("outer", "o")]);
        sandbox.run_expecting_success("watch inner");
        let expected_tree = sandbox.read_tree();
        run_command(&sandbox, command);
        sandbox.run_expecting_success("status");
        sandbox.run_expecting_success("undo");
        assert_eq!(sandbox.read_tree(), expected_tree, "{command}");
    }
}

#[test]
fn deleted_workspace_is_restored_completely() {
    let deletions = [
        "belay run -- sh -c 'rm -r one; belay checkpoint; rm -r $PWD'",
        "rm -r one; belay checkpoint; rm -r $PWD",
    ];

    for deletion in deletions {
        for command in ["undo", "restore project"] {
            let sandbox = Sandbox::with_watched_files(&[("one/a", "a"), ("two/b", "b")]);
            let expected_tree = sandbox.read_tree();
            sandbox.run_shell(deletion);
            sandbox.run_expecting_success(command);
            assert_eq!(sandbox.read_tree(), expected_tree, "{deletion}; {command}");
        }
    }
}

#[test]
fn default_undo_outside_workspace_selects_nothing() {
    let sandbox = Sandbox::with_watched_files(&[("a", "0")]);
    sandbox.write_and_checkpoint("a", "1");
    let error = sandbox.run_shell_json("cd ..; belay undo --json", EXIT_REJECTED);
    assert_eq!(error["error_code"], "not_in_history");
    assert_eq!(sandbox.read_file("a"), "1");
}

#[test]
fn edit_tool_with_unresolved_path_records_no_change() {
    const SAVED_TEXT: &str = "a = 1\n# ... rest of the code ...\n";
    let sandbox = Sandbox::with_watched_files(&[("mine.py", "a = 1\nb = 2\nc = 3\n")]);
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Add a hook");

    for input in [json!({"file_path": ".git/hooks/pre-commit"}), json!({})] {
        agent.run_tool(json!({"tool_name": "Write", "tool_input": input}), || {
            sandbox.write_file("mine.py", SAVED_TEXT)
        });
        assert_eq!(sandbox.read_file("mine.py"), SAVED_TEXT);
    }

    sandbox.run_expecting_error("undo --turn", "not_in_history");
}
