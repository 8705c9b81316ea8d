//! Several agent sessions in one workspace.

use serde_json::json;

use crate::support::*;

const FIRST_SESSION: &str = "0199aaaa-1111";
const SECOND_SESSION: &str = "0199aaaa-2222";

/// Records one turn of each session. The first writes `a`, and the second writes `b`.
fn record_two_sessions() -> Sandbox {
    let sandbox = Sandbox::with_watched_files(&[("a", "old"), ("b", "old")]);
    for (session_id, path) in [(FIRST_SESSION, "a"), (SECOND_SESSION, "b")] {
        let agent = Agent::new(&sandbox, CLAUDE).with_session(session_id);
        agent.submit_prompt(&format!("Change {path}"));
        agent.run_shell_tool(&format!("printf new > {path}"));
    }
    sandbox
}

#[test]
fn log_shows_and_filters_sessions() {
    let sandbox = record_two_sessions();
    let changes = sandbox.list_changes("--session 0199aaaa-1");
    assert_eq!(changes.len(), 1);
    assert_eq!(changes[0]["session"], FIRST_SESSION);

    let output = sandbox.run_shell("belay log");
    assert!(
        output.contains("claude (session 0199aaaa-2): Change b"),
        "{output}"
    );
    let output = sandbox.run_shell("belay log b");
    assert!(output.contains("claude: Change b"), "{output}");
}

#[test]
fn turn_undo_selects_session_by_unique_prefix() {
    let sandbox = record_two_sessions();
    for (prefix, error_code) in [("0199", "invalid_request"), ("ffff", "not_in_history")] {
        let error =
            sandbox.run_expecting_error(&format!("undo --turn --session {prefix}"), error_code);
        assert_contains(
            &error["message"],
            "0199aaaa-2 (claude), 0199aaaa-1 (claude)",
        );
    }

    let response = sandbox.run_expecting_success("undo --turn --session 0199aaaa-1");
    assert_eq!(response["notes"][1], "prompt to claude: Change a");
    assert_eq!(
        [sandbox.read_file("a"), sandbox.read_file("b")],
        ["old", "new"]
    );
    sandbox.run_expecting_error("undo --turn --session 0199aaaa-1", "not_in_history");
}

#[test]
fn turn_undo_names_its_session_when_several_are_active() {
    let sandbox = record_two_sessions();
    let response = sandbox.run_expecting_success("undo --turn");
    assert_contains(&response["notes"], "from session 0199aaaa-2 (claude)");
    assert_contains(
        &response["notes"],
        "another active session: 0199aaaa-1 (claude)",
    );
    assert_eq!(
        [sandbox.read_file("a"), sandbox.read_file("b")],
        ["new", "old"]
    );
}

#[test]
fn edit_hook_reports_only_lines_of_another_session() {
    let sandbox = Sandbox::with_watched_files(&[("a.py", &generate_numbered_lines(9))]);
    let [first, second] = ["one", "two"].map(|session_id| {
        let agent = Agent::new(&sandbox, CLAUDE).with_session(session_id);
        agent.submit_prompt("Edit");
        agent
    });
    let replace_text = |agent: &Agent, old: &str, new: &str| {
        let payload =
            json!({"tool_name": "Edit", "tool_input": {"file_path": "a.py"}, "tool_use_id": new});
        agent.run_tool(payload, || {
            sandbox.write_file("a.py", sandbox.read_file("a.py").replace(old, new))
        })
    };

    assert_eq!(replace_text(&first, "line 3", "three"), "");
    assert_eq!(replace_text(&first, "three", "third"), "");
    assert_eq!(replace_text(&second, "line 1\n", "zero\nfirst\n"), "");
    for (old, new, expected_lines) in [
        ("line 4", "inserted\nline 4", "line 5"),
        ("third", "3a\n3b", "lines 4-5"),
    ] {
        let feedback = replace_text(&second, old, new);
        assert!(
            feedback.contains(&format!("a.py ({expected_lines})"))
                && feedback.contains("(claude, session one)"),
            "{feedback}"
        );
        assert!(sandbox.read_file("a.py").contains(new));
    }
    assert_eq!(replace_text(&second, "3a", "3c"), "");
}

#[test]
fn turn_undo_is_not_redirected_by_late_background_writes() {
    let sandbox = Sandbox::with_watched_files(&[("a", "0")]).with_background_scans();
    sandbox.run_shell("mkfifo ../trigger");
    let mut agent = AgentProcess::spawn(&sandbox, "one");
    agent.submit_prompt("Start a job");
    agent.run_command("printf 1 > a");
    agent.run_command(
        "sh -c '(while [ -p ../trigger ]; do read name < ../trigger && echo late > $name; done) &' > /dev/null 2>&1",
    );
    agent.submit_prompt("Edit");
    agent.run_command("printf 2 > a");
    agent.send_event("Stop", &json!({}));

    for (job_output, expected) in [("first", "1"), ("second", "0")] {
        sandbox.run_shell(&format!("echo {job_output} > ../trigger"));
        wait_until(|| sandbox.path_exists(job_output) && !sandbox.read_file(job_output).is_empty());
        assert_eq!(sandbox.list_changes(job_output)[0]["background"], true);
        sandbox.run_expecting_success("undo --turn");
        assert_eq!(sandbox.read_file("a"), expected);
        assert_eq!(sandbox.path_exists("first"), expected == "1");
    }

    sandbox.run_shell("echo third > ../trigger");
    wait_until(|| sandbox.path_exists("third") && !sandbox.read_file("third").is_empty());
    sandbox.run_expecting_error("undo --turn", "not_in_history");
    sandbox.run_expecting_error("undo", "not_in_history");
}
