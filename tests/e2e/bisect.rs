//! `belay bisect`.

use crate::{support::*, undo_conflicts::run_turn};

/// Returns a project and the second of its three turns, which broke `sub/state`. The first breaks it temporarily.
fn create_project() -> (Sandbox, u64) {
    let sandbox = Sandbox::with_watched_files(&[
        ("sub/state", "ok\n"),
        (".gitignore", ".env\n"),
        (".env", "secret\n"),
        ("node_modules/dependency", "code\n"),
    ]);
    sandbox.run_expecting_success("checkpoint good");
    run_turn(
        &sandbox,
        "Refactor",
        &[
            "echo broken > sub/state",
            "touch a",
            "touch b",
            "echo ok > sub/state",
        ],
    );
    let turn_id = run_turn(
        &sandbox,
        "Break it",
        &[
            "touch c",
            "echo broken > sub/state; mkdir -p new/nested; touch new/nested/d",
        ],
    );
    run_turn(&sandbox, "Continue", &["touch e"]);
    (sandbox, turn_id)
}

#[test]
fn bisect_finds_turn_and_leaves_workspace_unchanged() {
    let (sandbox, turn_id) = create_project();
    sandbox.run_shell("ln -s \"$PWD/.env\" node_modules/link; mkdir -p \"$HOME/scratch\"");
    let tree = sandbox.read_tree();
    let check = "cat ../.env ../node_modules/dependency && echo x | tee -a ../.env ../node_modules/dependency ../node_modules/link && grep -qx ok state && rm state";
    for options in ["", "--good good"] {
        let response = sandbox.run_shell_json(&format!("cd sub; TMPDIR=\"$HOME/scratch\" belay bisect --json {options} -- sh -c '{check}' 2>/dev/null"), 0);
        assert_eq!(response["turn"], turn_id);
        assert_eq!(response["prompt"], "Break it");
        assert_eq!(
            response["change"],
            sandbox.list_changes("sub/state")[0]["change"]
        );
    }
    assert_eq!(sandbox.read_tree(), tree);
    assert_eq!(sandbox.run_shell("ls \"$HOME/scratch\""), "");
}

#[test]
fn bisect_runs_script_that_is_newer_than_the_turns() {
    let (sandbox, turn_id) = create_project();
    sandbox.write_file("check.sh", "test ! -e new\n");
    let text = sandbox.run_shell("belay bisect -- sh check.sh");
    assert!(
        text.contains("Break it") && text.contains(&format!("belay undo {turn_id}")),
        "{text}"
    );
}

#[test]
fn bisect_reports_range_when_skips_hide_the_change() {
    let (sandbox, _) = create_project();
    let response = sandbox.run_shell_json(
        "belay bisect --json -- sh -c 'test -e e && exit 1; test -e new && exit 125; true'",
        4,
    );
    assert_eq!(
        collect_field(&response["candidates"], "prompt"),
        ["Break it", "Continue"]
    );
    assert!(response["change"].is_null() && response["turn"].is_null());
}

#[test]
fn bisect_aborts_when_command_gives_no_usable_verdict() {
    let (sandbox, _) = create_project();
    assert_contains(
        &sandbox.run_expecting_error("bisect -- true", "invalid_request"),
        "passes in the bad state",
    );
    assert_contains(
        &sandbox.run_expecting_error("bisect --good good -- false", "invalid_request"),
        "fails in the good state",
    );
    for (command, reason) in [
        ("./missing", "not found"),
        ("sh -c 'exit 126'", "126"),
        ("sh -c 'kill -9 $$'", "signal 9"),
    ] {
        assert_contains(
            &sandbox.run_expecting_error(&format!("bisect -- {command}"), "check_failed"),
            reason,
        );
    }
}

#[test]
fn bisect_redirects_editable_installs_to_the_copy() {
    let (sandbox, turn_id) = create_project();
    sandbox.run_shell("for prefix in .venv \"$HOME/.local\"; do mkdir -p \"$prefix/lib/python3/site-packages\"; touch \"$prefix/pyvenv.cfg\"; echo \"$PWD/sub\" > \"$prefix/lib/python3/site-packages/app.pth\"; done");
    for directory in [
        "$(cat .venv/lib/python3/site-packages/app.pth)",
        "${PYTHONPATH##*:}",
    ] {
        let response = sandbox.run_expecting_success(&format!(
            "bisect -- sh -c 'grep -qx ok \"{directory}/state\"'"
        ));
        assert_eq!(response["turn"], turn_id);
    }
}

#[test]
fn bisect_removes_scratch_directory_when_interrupted() {
    let (sandbox, _) = create_project();
    let script = "mkdir -p \"$HOME/scratch\"; TMPDIR=\"$HOME/scratch\" belay bisect -- sh -c 'mkdir -p x/y; chmod 500 x; kill -INT $PPID; sleep 600' || echo $?; ls \"$HOME/scratch\"";
    assert_eq!(sandbox.run_shell(script), "130\n");
}
