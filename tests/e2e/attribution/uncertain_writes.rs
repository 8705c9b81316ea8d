//! How `log` and `undo` treat writes that the user may have made.

use serde_json::{Value, json};

use crate::support::*;

/// Builds the payload of a shell call whose command belay cannot analyze.
fn build_opaque_call() -> Value {
    json!({"tool_name": "Bash", "tool_input": {"command": "./generate"}})
}

/// Records a turn that edits `a.py`, and that creates `new/notes` during a command of another session.
///
/// Returns the sandbox and the turn's number.
fn record_uncertain_turn() -> (Sandbox, u64) {
    let sandbox = Sandbox::with_watched_files(&[("a.py", "old\n")]);
    let create_agent = |session_id| Agent::new(&sandbox, CLAUDE).with_session(session_id);
    let [first, second] = ["one", "two"].map(create_agent);
    first.submit_prompt("First task");
    second.submit_prompt("Second task");
    first.run_tool(build_opaque_call(), || {
        second.run_tool(build_opaque_call(), || {
            sandbox.write_file("new/notes", "mine")
        });
    });

    let change = sandbox.list_changes("new/notes").remove(0);
    assert_eq!(change["uncertain"], true, "{change}");
    let owner = if change["session"] == "one" {
        first
    } else {
        second
    };
    owner.run_edit_tool(|| sandbox.write_file("a.py", "new\n"));
    assert_eq!(sandbox.list_changes("a.py")[0]["uncertain"], false);
    (sandbox, change["turn"].as_u64().unwrap())
}

#[test]
fn turn_undo_names_uncertain_files_and_redo_restores_them() {
    let (sandbox, _) = record_uncertain_turn();
    let response = sandbox.run_expecting_success("undo --turn");
    assert_eq!(response["uncertain"], json!(["new/notes"]));
    assert_contains(&response["warnings"], "new/notes (`belay redo --only PATH`");
    assert!(!sandbox.path_exists("new"));

    sandbox.run_expecting_success("redo --only new/notes");
    assert_eq!(sandbox.read_file("new/notes"), "mine");
    assert_eq!(sandbox.read_file("a.py"), "old\n");
}

#[test]
fn turn_undo_keeps_uncertain_files_until_user_confirms() {
    let (sandbox, turn_id) = record_uncertain_turn();
    let output = sandbox.run_in_pty(&format!("belay undo {turn_id}"), "n\n");
    assert!(output.contains("may have changed: new/notes"), "{output}");
    assert_eq!(sandbox.read_file("a.py"), "old\n");
    assert_eq!(sandbox.read_file("new/notes"), "mine");

    let output = sandbox.run_in_pty("belay undo", "n\n");
    assert!(output.contains("reverted nothing of"), "{output}");
    assert_eq!(sandbox.read_file("new/notes"), "mine");

    let output = sandbox.run_in_pty("belay undo --turn", "y\n");
    assert!(!sandbox.path_exists("new"), "{output}");
    assert!(!output.contains("warning"), "{output}");
}

#[test]
fn turn_undo_warns_once_about_source_files_written_during_command() {
    let sandbox = Sandbox::with_watched_files(&[
        (".gitignore", "build/\n"),
        ("a.py", "old"),
        ("deleted", "old"),
        ("edited", "old text"),
    ]);
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Generate");
    agent.run_edit_tool(|| sandbox.write_file("a.py", "new"));
    agent.run_tool(build_opaque_call(), || {
        sandbox.run_shell(
            "rm deleted; echo 1 > edited; mkdir build; echo 2 > build/out; echo 3 > temporary
             mkdir src; for n in $(seq 11); do echo file $n > src/$n; done",
        );
    });
    agent.run_shell_tool("rm temporary");

    let preview = sandbox.run_expecting_success("undo --turn --dry-run");
    let paths = preview["uncertain"].as_array().unwrap();
    assert_eq!(
        (paths.len(), &paths[0]),
        (12, &json!("edited")),
        "{preview}"
    );

    let output = sandbox.run_in_pty("belay undo --turn", "");
    assert_eq!(output.matches("warning:").count(), 1, "{output}");
    assert!(
        output.contains("edited, src/1, ") && output.contains(" and 2 more"),
        "{output}"
    );
    assert_eq!(sandbox.read_file("edited"), "old text");
}
