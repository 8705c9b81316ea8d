//! The options of the `undo` tool of `belay mcp`.

use serde_json::{Value, json};

use crate::support::*;

/// Creates the files `a` and `b`, and runs one turn for each of `scripts`.
fn run_turns(scripts: &[&str]) -> Sandbox {
    let lines = generate_numbered_lines(20);
    let sandbox = Sandbox::with_watched_files(&[("a", &lines), ("b", &lines)]);
    let agent = Agent::new(&sandbox, CLAUDE);
    for script in scripts {
        agent.submit_prompt(script);
        agent.run_shell_tool(script);
        agent.send_event(HookEvent::Stop, json!({}));
    }
    sandbox
}

/// Returns the lines of `a` and `b` that the turns have changed, separated by commas.
fn list_changed_lines(sandbox: &Sandbox) -> String {
    let text = sandbox.read_file("a") + &sandbox.read_file("b");
    let lines = text.lines().filter(|line| !line.starts_with("line"));
    Vec::from_iter(lines).join(",")
}

#[test]
fn undo_selects_turns_paths_and_hunks() {
    let sandbox = run_turns(&[
        "sed -i '2c one' a; sed -i '18c two' a; sed -i '2c three' b",
        "sed -i '10c four' a",
        "sed -i '10c five' b",
    ]);
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &[]);

    for (arguments, expected) in [
        (json!({"changes": ["@1", "@3"]}), "four"),
        (json!({"change": "@2", "rewind": true}), "one,two,three"),
        (
            json!({"changes": ["@3"], "except": ["a"]}),
            "one,four,two,five",
        ),
        (
            json!({"changes": ["@3"], "only": ["a:18"]}),
            "one,four,three,five",
        ),
    ] {
        client.call_tool("undo", arguments).unwrap();
        assert_eq!(list_changed_lines(&sandbox), expected);
        client.call_tool("undo", json!({"redo": true})).unwrap();
        assert_eq!(list_changed_lines(&sandbox), "one,four,two,three,five");
    }
}

#[test]
fn undo_reports_conflicts_and_incomplete_results_as_errors() {
    let sandbox = run_turns(&["sed -i '2c x = 1' a b", "sed -i '2c x = 2' a"]);
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &[]);
    let mut undo_with = |option: &str| {
        let result = client.call_tool("undo", json!({"changes": ["@2"], option: true}));
        let lines = list_changed_lines(&sandbox);
        if option != "dry_run" {
            client.call_tool("undo", json!({"redo": true})).unwrap();
        }
        (result.err().unwrap_or(Value::Null), lines)
    };

    let (error, _) = undo_with("dry_run");
    assert_eq!(error["details"]["conflicts"][0]["start_line"], 2, "{error}");
    assert_contains(&error["suggestion"], "skip_conflicts");

    let (error, lines) = undo_with("skip_conflicts");
    assert_eq!(collect_field(&error["incomplete"], "path"), ["a"]);
    assert_eq!(lines, "x = 2");

    let (error, lines) = undo_with("merge");
    assert_eq!(error["ok"], false);
    assert_contains(&json!(lines), "<<<<<<<");

    assert_eq!(undo_with("cascade"), (Value::Null, String::new()));
}
