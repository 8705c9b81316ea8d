//! Agent hooks: turn attribution, guards and error handling.

mod chat;
mod revert_notice;

use serde_json::{Value, json};

use crate::support::*;

const CODE: &str = "\
def load_rows(path):
    handle = open(path)
    rows = handle.readlines()
    return parse(rows)
";
const CODE_WITH_PLACEHOLDER: &str =
    "def load_rows(path):\n    # ... existing code ...\n    return parse(rows)\n";

#[test]
fn turn_undo_preserves_user_edits() {
    for dialect in DIALECTS {
        let sandbox =
            Sandbox::with_watched_files(&[("a.py", &generate_numbered_lines(9)), ("old", "old")]);
        let agent = Agent::new(&sandbox, dialect);
        agent.submit_prompt("Tidy up\nand be careful");
        agent.run_edit_tool(|| {
            drop(sandbox.run_shell("sed -i 's/line 1/one/' a.py; echo mine > meanwhile"))
        });
        sandbox.run_shell("sed -i 's/line 5/five/' a.py");
        agent.run_shell_tool(
            "sed -i 's/line 9/nine/' a.py; mv old new; belay replace new old newer",
        );
        agent.send_event(HookEvent::Stop, json!({}));
        sandbox.write_file("after", "mine");

        let log = sandbox.list_changes("a.py");
        assert_eq!(
            log.iter()
                .map(|change| change["author"].as_str().unwrap())
                .collect::<Vec<_>>(),
            [dialect.name, "outside", dialect.name, "outside"]
        );

        let turn = log[0]["turn"].as_u64().unwrap();
        let output = sandbox.run_shell("belay log");
        assert!(output.contains(&format!("turn {turn}, {}: Tidy up\n", dialect.name)));

        let diff = sandbox.run_shell(&format!("belay diff {turn}"));
        assert!(
            diff.contains("+one") && diff.contains("+nine") && !diff.contains("+five"),
            "{diff}"
        );

        sandbox.run_shell("belay restore . --at 1 --to ../then");
        assert!(
            sandbox
                .spawn_shell_with_input("cd ../then; git apply", &diff)
                .wait()
                .unwrap()
                .success(),
            "{diff}"
        );
        sandbox.run_expecting_error(&format!("rollback {turn}"), "invalid_request");

        sandbox.run_expecting_success("undo --turn");
        assert_eq!(
            sandbox.read_file("a.py"),
            generate_numbered_lines(9).replace("line 5", "five")
        );
        assert_eq!(sandbox.read_file("old"), "old");
        assert_eq!(sandbox.run_shell("ls"), "a.py\nafter\nmeanwhile\nold\n");
        sandbox.run_expecting_error("undo --turn", "not_in_history");
        sandbox.run_expecting_error(&format!("undo {turn}"), "already_applied");

        sandbox.run_expecting_success("redo");
        assert_eq!(sandbox.read_file("new"), "newer");
    }
}

#[test]
fn repeated_turn_undo_reverts_earlier_turns() {
    let sandbox = Sandbox::with_watched_files(&[("a", "0")]);
    let agent = Agent::new(&sandbox, CLAUDE);

    for script in ["printf 1 > a", "true", "printf 2 > a"] {
        agent.submit_prompt(script);
        agent.run_shell_tool(script);
    }

    assert_eq!(
        [(), ()].map(|()| {
            sandbox.run_expecting_success("undo --turn");
            sandbox.read_file("a")
        }),
        ["1", "0"]
    );
}

#[test]
fn hook_reverts_guard_violation_and_accepts_identical_retry() {
    for dialect in DIALECTS {
        let sandbox = Sandbox::with_watched_files(&[("a.py", CODE)]);
        let agent = Agent::new(&sandbox, dialect);
        let output: Value = serde_json::from_str(
            &agent.run_edit_tool(|| sandbox.write_file("a.py", CODE_WITH_PLACEHOLDER)),
        )
        .unwrap();
        let context = if dialect.name == "cursor" {
            &output["additional_context"]
        } else {
            &output["hookSpecificOutput"]["additionalContext"]
        };
        assert_contains(context, "a.py: a placeholder");
        assert_eq!(sandbox.read_file("a.py"), CODE);

        let output = sandbox.run_shell("belay events --failed --json");
        assert_contains(&output.into(), r#"\"stage\":\"disk\""#);
        assert_eq!(
            agent.run_edit_tool(|| sandbox.write_file("a.py", CODE_WITH_PLACEHOLDER)),
            String::new()
        );
        assert_eq!(sandbox.read_file("a.py"), CODE_WITH_PLACEHOLDER);
    }
}

#[test]
fn observe_mode_only_warns_and_shell_tools_skip_guards() {
    let sandbox = Sandbox::new(&[("a.py", CODE)]).with_config("safe_ai_edits = \"observe\"");
    let agent = Agent::new(&sandbox, CLAUDE);
    assert!(
        agent
            .run_edit_tool(|| sandbox.write_file("a.py", CODE_WITH_PLACEHOLDER))
            .contains("kept this edit")
    );
    assert_eq!(sandbox.read_file("a.py"), CODE_WITH_PLACEHOLDER);
    assert_eq!(sandbox.run_expecting_success("stats")["observed"], 1);

    sandbox.run_expecting_success("watch");
    assert_eq!(agent.run_shell_tool("echo '<<<<<<< SEARCH' >> a.py"), "");
}

#[test]
fn hooks_journal_unwatched_edits_and_prompt_watches_repository() {
    let sandbox = Sandbox::new(&[]);
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Make it");
    agent.run_edit_tool(|| sandbox.write_file("a.py", CODE));
    sandbox.run_expecting_success("undo --turn");
    assert!(!sandbox.path_exists("a.py"));

    sandbox.run_shell("git init -q");
    agent.submit_prompt("Again");
    let status = sandbox.run_expecting_success("status");
    assert_eq!(collect_field(&status["workspaces"], "state"), ["watching"]);
}

#[test]
fn turn_closes_unfinished_tool_call_and_survives_daemon_restart() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let agent = Agent::new(&sandbox, CLAUDE);
    let build_bash_payload = |id: &str| {
        json!({
            "tool_name": "Bash",
            "tool_use_id": id,
            "prompt_id": "p1",
            "tool_input": {"command": "x"},
        })
    };
    agent.send_event(
        HookEvent::Prompt,
        json!({"prompt": "Go", "prompt_id": "p1"}),
    );
    agent.run_tool(build_bash_payload("1"), || sandbox.write_file("first", ""));
    sandbox.kill_daemon();
    agent.run_tool(build_bash_payload("2"), || sandbox.write_file("second", ""));
    agent.send_event(HookEvent::BeforeTool, build_bash_payload("denied"));
    agent.send_event(HookEvent::Stop, json!({}));
    sandbox.write_file("mine", "");
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.run_shell("ls"), "mine\n");
}

#[test]
fn hook_exits_successfully_on_any_error() {
    let sandbox = Sandbox::new(&[]);
    let prompt = json!({"hook_event_name": "UserPromptSubmit", "prompt": "x"}).to_string();
    let cases = [
        ("belay hook claude", "{ not json"),
        ("belay hook claude", "[]"),
        ("belay hook", &*prompt),
        ("belay hook gemini --no-such-flag", ""),
        ("BELAY_HOME=/dev/null/home belay hook codex", &prompt),
    ];

    for (script, input) in cases {
        let output = sandbox
            .spawn_shell_with_input(script, input)
            .wait_with_output()
            .unwrap();
        assert!(
            output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(),
            "{script}: {output:?}"
        );
    }
}

#[test]
fn turn_undo_removes_directories_created_by_edit_tool() {
    let sandbox = Sandbox::with_watched_files(&[]);
    Agent::new(&sandbox, CLAUDE).run_tool(
        json!({"tool_name": "Write", "tool_input": {"file_path": "d/e/a"}}),
        || sandbox.write_file("d/e/a", "new"),
    );
    sandbox.run_expecting_success("undo --turn");
    assert!(sandbox.read_tree().is_empty());
}

/// Sends `event` with the other `fields` to `belay hook AGENT`.
fn send_payload(sandbox: &Sandbox, agent: &str, event: &str, mut fields: Value) {
    fields["hook_event_name"] = event.into();
    fields["cwd"] = json!(sandbox.root);
    let mut hook =
        sandbox.spawn_shell_with_input(&format!("belay hook {agent}"), fields.to_string());
    assert!(hook.wait().unwrap().success());
}

#[test]
fn edit_is_attributed_to_sender_of_each_payload_shape() {
    let patch = "*** Begin Patch\n*** Update File: src/a.txt\n*** End Patch";
    for (hook_name, events, fields, expected_author) in [
        (
            "gemini",
            ["BeforeTool", "AfterTool"],
            json!({"tool_name": "replace", "tool_input": {"file_path": "a.txt"}}),
            "gemini",
        ),
        (
            "claude",
            ["preToolUse", "postToolUse"],
            json!({"cursor_version": "3", "tool_name": "ApplyPatch", "tool_input": patch}),
            "cursor",
        ),
        (
            "claude",
            ["PreToolUse", "PostToolUse"],
            json!({
                "timestamp": "2026-01-01T00:00:00Z",
                "transcript_path": "/GitHub.copilot-chat/transcripts/1.jsonl",
                "tool_name": "multi_replace_string_in_file",
                "tool_input": {"replacements": [{"filePath": "b.txt"}, {"filePath": "src/a.txt"}]},
            }),
            "vscode",
        ),
    ] {
        let sandbox = Sandbox::with_watched_files(&[("src/a.txt", "old\n")]);
        send_payload(&sandbox, hook_name, events[0], fields.clone());
        sandbox.write_file("src/a.txt", "new\n");
        send_payload(&sandbox, hook_name, events[1], fields);
        assert_eq!(
            sandbox.list_changes("src/a.txt")[0]["author"],
            expected_author
        );
    }
}

#[test]
fn foreign_hook_is_ignored_when_sender_has_own_hooks() {
    let sandbox = Sandbox::with_watched_files(&[("a.txt", "old\n")]);
    sandbox.run_expecting_success("setup cursor");
    let fields =
        json!({"cursor_version": "3", "tool_name": "Write", "tool_input": {"file_path": "a.txt"}});

    send_payload(&sandbox, "claude", "preToolUse", fields.clone());
    sandbox.write_file("a.txt", "new\n");
    send_payload(&sandbox, "claude", "postToolUse", fields);
    assert_eq!(sandbox.list_changes("a.txt")[0]["turn"], Value::Null);
}
