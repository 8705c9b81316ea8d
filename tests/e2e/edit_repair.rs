//! The repair of inexact calls to agents' own edit tools.

use serde_json::{Value, json};

use crate::support::*;

const CODE: &str = "def load_rows(path):\n\thandle = open(path)\n\treturn parse(handle)\n";
const INEXACT_EDIT: [&str; 2] = [
    "    handle = open(path)\n    return parse(handle)",
    "    handle = open(path)\n    return parse(handle, strict=True)",
];
const REFUSED_EDIT: [&str; 2] = [
    "\thandle = connect(url, timeout)\n\treturn parse(handle)",
    "\treturn None",
];

/// Sends `payload` to Claude Code's hook. Returns the output, or null if there is none.
fn run_hook(sandbox: &Sandbox, payload: Value) -> Value {
    run_agent_hook(sandbox, "claude", payload)
}

fn run_agent_hook(sandbox: &Sandbox, agent_name: &str, mut payload: Value) -> Value {
    payload["session_id"] = "s1".into();
    payload["cwd"] = json!(sandbox.root);
    let hook =
        sandbox.spawn_shell_with_input(&format!("belay hook {agent_name}"), payload.to_string());
    let output = hook.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap_or_default()
}

fn build_edit_payload(path: &str, [old, new]: [&str; 2], has_failed: bool) -> Value {
    json!({
        "hook_event_name": "RepairEdit",
        "tool_name": "Edit",
        "tool_input": {"file_path": path, "old_string": old, "new_string": new},
        "is_error": has_failed,
    })
}

fn report_read(sandbox: &Sandbox, path: &str) {
    let input = json!({"file_path": path});
    run_hook(
        sandbox,
        json!({"hook_event_name": "PostToolUse", "tool_name": "Read", "tool_input": input}),
    );
}

#[test]
fn repair_returns_exact_input_without_permission_decision_or_write() {
    for content in [
        CODE.into(),
        format!("\u{feff}{}", CODE.replace('\n', "\r\n")),
    ] {
        let sandbox = Sandbox::with_watched_files(&[("a.py", &content)]);
        let output = run_hook(&sandbox, build_edit_payload("a.py", INEXACT_EDIT, false));

        let input = json!({
            "file_path": "a.py",
            "old_string": "\treturn parse(handle)\n",
            "new_string": "\treturn parse(handle, strict=True)\n",
        });
        assert_eq!(
            output,
            json!({"hookSpecificOutput": {"updatedInput": input}})
        );
        assert_eq!(sandbox.read_file("a.py"), content);
        assert_eq!(sandbox.run_expecting_success("stats")["repaired"], 1);
    }
}

#[test]
fn repair_leaves_exact_ambiguous_refused_and_replace_all_edits() {
    let sandbox = Sandbox::with_watched_files(&[("a.py", CODE)]);
    let with_placeholder = [INEXACT_EDIT[0], "    # ... existing code ..."];
    let edits = [
        ["parse(handle)", "parse(handle, True)"],
        ["handle", "file"],
        ["", "new"],
        REFUSED_EDIT,
        with_placeholder,
    ];
    let mut replace_all = build_edit_payload("a.py", INEXACT_EDIT, false);
    replace_all["tool_input"]["replace_all"] = true.into();

    let payloads = edits.map(|edit| build_edit_payload("a.py", edit, false));
    for payload in payloads.into_iter().chain([replace_all]) {
        assert_eq!(
            run_hook(&sandbox, payload.clone()),
            Value::Null,
            "{payload}"
        );
    }
    assert_eq!(sandbox.run_expecting_success("stats")["repaired"], 0);
}

#[test]
fn diagnostic_quotes_nearest_text_only_after_read() {
    let sandbox = Sandbox::with_watched_files(&[("a.py", CODE)]);
    let payload = build_edit_payload("a.py", REFUSED_EDIT, true);
    assert_eq!(run_hook(&sandbox, payload.clone()), Value::Null);

    report_read(&sandbox, "a.py");
    let output = run_hook(&sandbox, payload);
    let diagnostic = &output["hookSpecificOutput"]["additionalContext"];
    assert_contains(diagnostic, "handle = open(path)");
}

#[test]
fn visible_repair_adds_context_lines_only_after_read() {
    let sandbox = Sandbox::with_watched_files(&[("a.py", "def f():\n\treturn 1\n# private\n")]);
    let send_event = |event: &str, tool: &str, input: Value| {
        let payload = json!({"hook_event_name": event, "tool_name": tool, "tool_input": input});
        run_agent_hook(&sandbox, "pi", payload)
    };
    let edit = json!({"oldText": "def f():\n    return 1\n", "newText": "def f():\n    return 1\n\nf()\n"});
    let input = json!({"path": "a.py", "edits": [edit]});
    assert_eq!(send_event("PreToolUse", "edit", input.clone()), Value::Null);

    send_event("PostToolUse", "read", json!({"path": "a.py"}));
    let output = send_event("PreToolUse", "edit", input);
    let repaired_edit = &output["hookSpecificOutput"]["updatedInput"]["edits"][0];
    assert_eq!(repaired_edit["oldText"], "# private\n");
}

#[test]
fn repair_omits_ignored_excluded_and_external_files() {
    let paths = ["ignored.py", "excluded.py", "../external.py"];
    let mut files = Vec::from(paths.map(|path| (path, CODE)));
    files.extend([
        (".gitignore", "ignored.py\n"),
        (".belayignore", "excluded.py\n"),
    ]);
    let sandbox = Sandbox::with_watched_files(&files);
    sandbox.run_shell("ln -s ignored.py link.py");

    for path in paths.into_iter().chain(["link.py"]) {
        report_read(&sandbox, path);
        for (edit, has_failed) in [(INEXACT_EDIT, false), (REFUSED_EDIT, true)] {
            let output = run_hook(&sandbox, build_edit_payload(path, edit, has_failed));
            assert_eq!(output, Value::Null, "{path}");
        }
    }
}

#[test]
fn repair_does_nothing_when_project_is_not_watched() {
    let sandbox = Sandbox::new(&[("a.py", CODE)]);
    sandbox.run_shell("git init -q; belay daemon start");
    let output = run_hook(&sandbox, build_edit_payload("a.py", INEXACT_EDIT, false));
    assert_eq!(output, Value::Null);
}

#[test]
fn setup_reports_plugin_and_removes_only_that_of_its_project() {
    let sandbox = Sandbox::new(&[("../other/a.py", CODE)]);
    let count_modules = || sandbox.run_shell("find ~ -name belay.ts | wc -l");
    let output = sandbox.run_shell("belay setup claude 2>&1; cd ../other; belay setup claude");
    assert!(output.contains("a plugin in Claude Code's"), "{output}");
    assert_eq!(count_modules().trim(), "2");

    sandbox.run_shell("belay setup claude --remove");
    assert_eq!(count_modules().trim(), "1");
    sandbox.run_shell("cd ../other; belay setup claude --remove");
    assert_eq!(sandbox.run_shell("find ~ -type f -path '*/skills/*'"), "");
}

#[test]
fn remove_deletes_directories_that_held_only_belay_files() {
    let sandbox = Sandbox::new(&[(".github/workflows/ci.yml", "on: push\n")]);
    sandbox.run_shell("for agent in claude copilot opencode pi; do belay setup $agent; done; belay setup --remove");
    assert_eq!(
        sandbox.run_shell("find ~/.claude ~/.pi/agent -mindepth 1"),
        ""
    );
    assert_eq!(
        sandbox.run_shell("find . -mindepth 1 -type d"),
        "./.github\n./.github/workflows\n"
    );
}

#[test]
fn failed_cursor_edit_gets_diagnostic_and_keeps_its_input() {
    let sandbox = Sandbox::with_watched_files(&[("a.py", CODE)]);
    let send_event = |event: &str, tool: &str, failure_type: Option<&str>| {
        let [old, new] = INEXACT_EDIT;
        let input = json!({"path": "a.py", "old_string": old, "new_string": new});
        let payload = json!({"hook_event_name": event, "tool_name": tool, "tool_input": input, "failure_type": failure_type});
        run_agent_hook(&sandbox, "cursor", payload)
    };
    send_event("postToolUse", "Read", None);
    assert_eq!(send_event("preToolUse", "StrReplace", None), Value::Null);
    assert_eq!(
        send_event(
            "postToolUseFailure",
            "StrReplace",
            Some("permission_denied")
        ),
        Value::Null
    );
    let output = send_event("postToolUseFailure", "StrReplace", Some("error"));
    assert_contains(&output["additional_context"], "return parse(handle)");
}

/// Sends Codex's hook a patch of `a.py` with the lines of `hunks`.
fn send_codex_patch(sandbox: &Sandbox, hunks: &str) -> Value {
    let input = json!({"command": build_codex_patch(hunks)});
    let payload =
        json!({"hook_event_name": "PreToolUse", "tool_name": "apply_patch", "tool_input": input});
    run_agent_hook(sandbox, "codex", payload)["hookSpecificOutput"].take()
}

fn build_codex_patch(hunks: &str) -> String {
    format!("*** Begin Patch\n*** Update File: a.py\n{hunks}\n*** End Patch")
}

#[test]
fn codex_repair_rewrites_only_inexact_hunks() {
    let sandbox = Sandbox::with_watched_files(&[("a.py", CODE.trim_end())]);
    let exact_hunk = "@@\n-\treturn parse(handle)\n+\treturn handle";
    assert_eq!(send_codex_patch(&sandbox, exact_hunk), Value::Null);

    let hunks = format!(
        "@@ def load_rows(path):\n-    handle=open(path)\n+    handle=read(path)\n{exact_hunk}"
    );
    let expected_hunks = format!(
        "@@ def load_rows(path):\n-\thandle = open(path)\n+\thandle = read(path)\n{exact_hunk}"
    );
    let output = send_codex_patch(&sandbox, &hunks);
    assert_eq!(
        output["updatedInput"]["command"],
        build_codex_patch(&expected_hunks)
    );
}

#[test]
fn codex_diagnostic_requires_read_and_hunk_that_codex_rejects() {
    let content = format!("{CODE}\n{}", CODE.replace("load_rows", "load_more"));
    let sandbox = Sandbox::with_watched_files(&[("a.py", &content)]);
    let refused_hunk = "@@\n def load_rows(path):\n-\thandle = connect(url, timeout)\n+\thandle = None\n \treturn parse(handle)";
    assert_eq!(send_codex_patch(&sandbox, refused_hunk), Value::Null);

    let read = json!({"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_input": {"command": "cat a.py"}, "tool_response": content});
    run_agent_hook(&sandbox, "codex", read);
    let output = send_codex_patch(&sandbox, refused_hunk);
    assert_contains(&output["additionalContext"], "handle = open(path)");
    assert_eq!(output["permissionDecision"], Value::Null);

    let ambiguous_hunk = "@@ def load_more(path):\n-    return parse(handle)\n+    return None";
    assert_eq!(send_codex_patch(&sandbox, ambiguous_hunk), Value::Null);
}

#[test]
fn droid_repair_and_diagnostic_reveal_no_text_of_file() {
    let sandbox = Sandbox::with_watched_files(&[("a.py", &format!("{CODE}token = 'secret'\n"))]);
    let send_event = |event: &str, tool: &str, [old, new]: [&str; 2]| {
        let input = json!({"file_path": "a.py", "old_str": old, "new_str": new});
        let payload = json!({"hook_event_name": event, "tool_name": tool, "tool_input": input});
        run_agent_hook(&sandbox, "droid", payload)["hookSpecificOutput"].take()
    };
    send_event("PostToolUse", "Read", ["", ""]);
    let output = send_event("PreToolUse", "Edit", INEXACT_EDIT);
    assert_eq!(
        output["updatedInput"]["old_str"],
        "\treturn parse(handle)\n"
    );
    assert_eq!(output["permissionDecision"], Value::Null);

    let output = send_event("PreToolUse", "Edit", REFUSED_EDIT);
    assert_eq!(output["permissionDecision"], "deny");
    assert_contains(&output["permissionDecisionReason"], "starts at line");
    assert!(!output.to_string().contains("open(path)"), "{output}");

    let insertion = [
        "    return parse(handle)\n",
        "    return parse(handle)\nlimit = 1\n",
    ];
    for edit in [insertion, ["token = '******'", "token = None"]] {
        let output = send_event("PreToolUse", "Edit", edit);
        assert!(
            output["permissionDecision"].is_null() && !output.to_string().contains("secret"),
            "{output}"
        );
    }
}

#[test]
fn gemini_diagnostic_extends_error_of_failed_call() {
    let sandbox = Sandbox::with_watched_files(&[("a.py", CODE)]);
    let mut payload = build_edit_payload("a.py", REFUSED_EDIT, false);
    payload["hook_event_name"] = "AfterTool".into();
    payload["tool_name"] = "read_file".into();
    run_agent_hook(&sandbox, "gemini", payload.clone());

    payload["tool_name"] = "replace".into();
    payload["tool_response"] = json!({"error": {"message": "No match."}});
    let output = run_agent_hook(&sandbox, "gemini", payload);
    let reason = output["reason"].as_str().unwrap();
    assert!(
        reason.starts_with("No match.\n\nbelay could not repair"),
        "{reason}"
    );
}
