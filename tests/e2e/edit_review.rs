//! The review of an agent's edits: repairs of damaged bytes, merges with the user's edits, and warnings.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn start_agent(sandbox: &Sandbox) -> Agent<'_> {
    let agent = Agent::new(sandbox, CLAUDE);
    agent.submit_prompt("Edit");
    agent
}

/// Runs a call of `tool_name` on `path` whose effect is `script`, and returns the hook's output.
fn run_file_tool(sandbox: &Sandbox, tool_name: &str, path: &str, script: &str) -> String {
    let payload = json!({"tool_name": tool_name, "tool_input": {"file_path": path}});
    Agent::new(sandbox, CLAUDE).run_tool(payload, || drop(sandbox.run_shell(script)))
}

/// Returns a workspace in which the user has appended a line to `a.txt` after the agent read it.
fn create_stale_read() -> Sandbox {
    let sandbox = Sandbox::with_watched_files(&[("a.txt", "1\n2\n3\n4\n5\n")]);
    start_agent(&sandbox);
    run_file_tool(&sandbox, "Read", "a.txt", "true");
    sandbox.run_shell("echo mine >> a.txt");
    sandbox
}

#[test]
fn stale_write_is_merged_and_undo_keeps_user_lines() {
    let sandbox = create_stale_read();
    let output = run_file_tool(&sandbox, "Write", "a.txt", "seq 5 | sed s/2/two/ > a.txt");
    assert!(
        output.contains("merged your write") && !output.contains("mine"),
        "{output}"
    );
    assert_eq!(sandbox.read_file("a.txt"), "1\ntwo\n3\n4\n5\nmine\n");

    run_file_tool(&sandbox, "Write", "a.txt", "seq 5 | sed s/2/TWO/ > a.txt");
    assert_eq!(sandbox.read_file("a.txt"), "1\nTWO\n3\n4\n5\nmine\n");

    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.read_file("a.txt"), "1\n2\n3\n4\n5\nmine\n");
}

#[test]
fn stale_write_is_merged_when_temporary_file_was_recorded() {
    let sandbox = create_stale_read();
    let script = "seq 5 | sed s/2/two/ > .a.txt.1.tmp; belay log; mv .a.txt.1.tmp a.txt";
    let output = run_file_tool(&sandbox, "Write", "a.txt", script);
    assert!(output.contains("merged your write"), "{output}");
    assert_eq!(sandbox.read_file("a.txt"), "1\ntwo\n3\n4\n5\nmine\n");

    sandbox.run_expecting_success("undo --turn");
    assert_eq!(
        sandbox.run_shell("cat a.txt; find . -name '*.tmp'"),
        "1\n2\n3\n4\n5\nmine\n"
    );
}

#[test]
fn stale_write_keeps_user_lines_but_not_own_later_changes() {
    let sandbox = create_stale_read();
    run_file_tool(&sandbox, "Edit", "a.txt", "sed -i s/1/one/ a.txt");
    Agent::new(&sandbox, CLAUDE).run_shell_tool("sed -i s/3/three/ a.txt");
    run_file_tool(&sandbox, "Write", "a.txt", "seq 5 | sed s/2/two/ > a.txt");
    assert_eq!(sandbox.read_file("a.txt"), "1\ntwo\n3\n4\n5\nmine\n");
}

#[test]
fn stale_write_keeps_user_text_when_it_conflicts() {
    let sandbox = create_stale_read();
    sandbox.run_shell("sed -i s/3/user/ a.txt");
    let script = "seq 5 | sed 's/1/one/; s/3/agent/' > a.txt";
    let output = run_file_tool(&sandbox, "Write", "a.txt", script);
    assert!(
        output.contains("NOT apply") && output.contains("line 3"),
        "{output}"
    );
    assert_eq!(sandbox.read_file("a.txt"), "one\n2\nuser\n4\n5\nmine\n");
}

#[test]
fn write_stays_when_agent_has_seen_user_lines() {
    for (tool_name, content) in [("Read", "1\n"), ("Grep", "one\n2\n3\n4\n5\nmine\nmore\n")] {
        let sandbox = create_stale_read();
        run_file_tool(&sandbox, tool_name, "a.txt", "true");
        let script = format!("printf '{content}' > a.txt");
        assert_eq!(run_file_tool(&sandbox, "Write", "a.txt", &script), "");
        assert_eq!(sandbox.read_file("a.txt"), content);
    }
}

#[test]
fn damaged_bytes_are_repaired_once_and_undone_with_edit() {
    let sandbox = Sandbox::with_watched_files(&[]);
    sandbox.run_shell(r"printf 'L\344nge\r\nx = 1\r\n' > a.txt");
    start_agent(&sandbox);
    let read_bytes = || fs::read(sandbox.root.join("a.txt")).unwrap();
    let script = r"printf 'L\357\277\275nge\nx = 2\n' > a.txt";

    let output = run_file_tool(&sandbox, "Edit", "a.txt", script);
    assert!(output.contains("U+FFFD, the line endings"), "{output}");
    assert_eq!(read_bytes(), b"L\xe4nge\r\nx = 2\r\n");
    assert!(
        sandbox
            .run_shell("belay events --json")
            .contains("damage_repaired")
    );
    sandbox.run_expecting_success("undo");
    assert_eq!(read_bytes(), b"L\xe4nge\r\nx = 1\r\n");

    assert_eq!(run_file_tool(&sandbox, "Edit", "a.txt", script), "");
    assert_eq!(sandbox.read_file("a.txt"), "L\u{fffd}nge\nx = 2\n");
}

#[test]
fn stop_reports_file_once_if_still_broken() {
    let sandbox = Sandbox::with_watched_files(&[("a.json", "[]\n"), ("b.json", "[]\n")]);
    let agent = start_agent(&sandbox);
    for path in ["a.json", "b.json"] {
        let output = run_file_tool(&sandbox, "Edit", path, &format!("echo '[1' > {path}"));
        assert!(output.contains("syntax error near line 1"), "{output}");
    }
    assert_eq!(
        run_file_tool(&sandbox, "Edit", "b.json", "echo '[1]' > b.json"),
        ""
    );

    let output: Value =
        serde_json::from_str(&agent.send_event(HookEvent::Stop, json!({}))).unwrap();
    assert_eq!(output["decision"], "block");
    assert_contains(&output["reason"], "in a.json (near line 1).");
    assert_eq!(sandbox.read_file("a.json"), "[1\n");

    run_file_tool(&sandbox, "Edit", "b.json", "echo '[2' > b.json");
    assert_eq!(agent.send_event(HookEvent::Stop, json!({})), "");
}

#[test]
fn hook_reports_truncation_and_keeps_it() {
    let sandbox = Sandbox::with_watched_files(&[("a.txt", &generate_numbered_lines(90))]);
    start_agent(&sandbox);
    let output = run_file_tool(&sandbox, "Write", "a.txt", "echo only > a.txt");
    assert!(output.contains("1 of 90 lines"), "{output}");
    assert_eq!(sandbox.read_file("a.txt"), "only\n");
}

#[test]
fn apply_warns_of_syntax_error_and_truncation() {
    let sandbox =
        Sandbox::with_watched_files(&[("a.json", &format!("[\n{}0]\n", "1,\n".repeat(40)))]);
    let response = sandbox.apply_request(json!({"path": "a.json", "op": "write", "content": "[\n", "content_hash": compute_hash(sandbox.read_file("a.json"))}));
    assert_contains(
        &response["warnings"][0],
        "a.json: the edit drops most of the file",
    );
    assert_contains(
        &response["warnings"][1],
        "a.json: the edit adds a syntax error",
    );
    assert_eq!(sandbox.read_file("a.json"), "[\n");
}

/// Runs a call of the Edit tool that leaves `content` in `path`, and returns the hook's output.
fn edit_file(sandbox: &Sandbox, path: &str, content: &str) -> String {
    let payload = json!({"tool_name": "Edit", "tool_input": {"file_path": path}});
    Agent::new(sandbox, CLAUDE).run_tool(payload, || sandbox.write_file(path, content))
}

#[test]
fn revised_insertion_is_reverted_but_sibling_stays() {
    let build_file = |blocks: &[&str]| format!("setup();\n{}finish();\n", blocks.concat());
    let first =
        "if (config.verbose) {\n  logger.info(\"starting server\", port);\n  count += 1;\n}\n";
    let revised = &first.replace("starting server", "starting the server");
    let sibling = &first.replace("verbose", "debug");
    let sandbox = Sandbox::with_watched_files(&[("a.js", &build_file(&[]))]);
    start_agent(&sandbox);
    assert_eq!(edit_file(&sandbox, "a.js", &build_file(&[first])), "");

    for blocks in [[revised, first], [first, revised]] {
        let output = edit_file(&sandbox, "a.js", &build_file(&blocks));
        assert!(output.contains("nearly the same text"), "{output}");
        assert_eq!(sandbox.read_file("a.js"), build_file(&[first]));
    }
    assert_eq!(
        edit_file(&sandbox, "a.js", &build_file(&[sibling, first])),
        ""
    );
}

#[test]
fn syntax_error_in_notebook_cell_is_reported() {
    let build_notebook = |code: &str| {
        let cells = json!([
            {"cell_type": "markdown", "source": ["Not (Python"]},
            {"cell_type": "code", "source": ["%matplotlib inline\n", code]},
        ]);
        format!("{:#}\n", json!({"cells": cells, "nbformat": 4}))
    };
    let sandbox = Sandbox::with_watched_files(&[("a.ipynb", &build_notebook("plot(1)"))]);
    start_agent(&sandbox);
    assert_eq!(
        edit_file(&sandbox, "a.ipynb", &build_notebook("!ls -l")),
        ""
    );
    let output = edit_file(&sandbox, "a.ipynb", &build_notebook("plot(2"));
    assert!(
        output.contains("syntax error near line 2 of cell 2"),
        "{output}"
    );
}

#[test]
fn guard_message_quotes_nothing_of_ignored_file() {
    let definition = "def load_secret():\n    return 1\n";
    let sandbox =
        Sandbox::with_watched_files(&[(".gitignore", "local.py\n"), ("local.py", definition)]);
    start_agent(&sandbox);
    let content = format!("{definition}\n{}", definition.replace('1', "2"));
    let output = edit_file(&sandbox, "local.py", &content);
    assert!(
        output.contains("reverted") && !output.contains("secret"),
        "{output}"
    );
}
