//! `belay setup`, which edits the configuration files of agents.

use serde_json::{Value, json};

use crate::support::*;

const USER_SETTINGS: [(&str, &str); 4] = [
    (
        ".claude/settings.json",
        "{\n\t\"model\": \"m\",\n\t\"hooks\": {\n\t\t\"Stop\": [\n\t\t\t{ \"hooks\": [{ \"type\": \"command\", \"command\": \"say done\" }] }\n\t\t]\n\t}\n}\n",
    ),
    (
        ".gemini/settings.json",
        "{\r\n  // mine\r\n  \"ui\": { \"theme\": \"dark\" }\r\n}",
    ),
    (
        ".codex/config.toml",
        "# mine\nmodel = 'm'\n\n[mcp_servers.other]\ncommand = 'x' # kept\n",
    ),
    (
        "opencode.jsonc",
        "{\n  /* mine */\n  \"model\": \"m\",\n}\n",
    ),
];

#[test]
fn setup_preserves_settings_and_is_idempotent_and_removable() {
    for agent in ["claude", "codex", "gemini", "cursor", "opencode"] {
        let sandbox = Sandbox::new(&USER_SETTINGS);
        let list_files = || {
            sandbox
                .read_tree()
                .into_iter()
                .filter(|(_, (_, bytes))| !bytes.is_empty())
                .collect::<Vec<_>>()
        };
        let before = list_files();
        let response = sandbox.run_expecting_success(&format!("setup {agent} --dry-run"));
        assert_contains(&response["diff"], "mcp");
        assert_eq!(list_files(), before);

        sandbox.run_expecting_success(&format!("setup {agent}"));
        let installed_files = list_files();
        assert_ne!(installed_files, before);

        let status = sandbox.run_expecting_success("status");
        assert_eq!(collect_field(&status["workspaces"], "state"), ["watching"]);

        let response = sandbox.run_expecting_success(&format!("setup {agent}"));
        assert_eq!(response["change"], Value::Null);
        assert_eq!(list_files(), installed_files);

        sandbox.run_expecting_success(&format!("setup {agent} --remove"));
        assert_eq!(list_files(), before, "{agent}");
    }
}

#[test]
fn installed_hook_runs_without_environment_from_any_path() {
    let sandbox = Sandbox::new(&[]);
    let directory = "../it's $(a) dir";
    sandbox.run_shell(&format!(
        "d='{}'
         mkdir \"$d\"
         cp $(command -v belay) \"$d\"
         \"$d/belay\" setup claude",
        directory.replace('\'', r"'\''")
    ));
    let settings: Value =
        serde_json::from_str(&sandbox.read_file(".claude/settings.local.json")).unwrap();
    let hook_command = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
        .as_str()
        .unwrap();
    let run_hook = |event: &str| {
        let payload =
            json!({"hook_event_name": event, "cwd": sandbox.root, "tool_name": "Bash"}).to_string();
        assert!(
            sandbox
                .spawn_shell_with_input(
                    &format!("unset BELAY_HOME; PATH=/usr/bin:/bin; {hook_command}"),
                    payload
                )
                .wait()
                .unwrap()
                .success()
        );
    };
    run_hook("PreToolUse");
    sandbox.write_file("made", "");
    run_hook("PostToolUse");
    assert_eq!(sandbox.list_changes("made")[0]["author"], "claude");

    sandbox.run_expecting_success("setup claude");
    assert!(
        !sandbox
            .read_file(".claude/settings.local.json")
            .contains("dir"),
        "setup must replace hooks that refer to a previous executable path"
    );
}

#[test]
fn user_setup_detects_agents_and_follows_symlinks() {
    let sandbox = Sandbox::new(&[("../dotfiles/gemini.json", "{}\n")]);
    sandbox.run_shell(
        "mkdir -p ~/.gemini ~/.cursor
         ln -s $PWD/../dotfiles/gemini.json ~/.gemini/settings.json",
    );
    sandbox.run_expecting_success("setup --user");
    assert!(
        sandbox
            .read_file("../dotfiles/gemini.json")
            .contains("hook gemini")
            && sandbox
                .read_file("../user/.cursor/hooks.json")
                .contains("\"version\": 1")
    );
    assert!(sandbox.read_tree().is_empty());
}

#[test]
fn setup_does_not_modify_unparsable_settings() {
    let sandbox = Sandbox::new(&[(".mcp.json", "{\"mcpServers\": ")]);
    let error = sandbox.run_expecting_error("setup claude", "invalid_request");
    assert_eq!(error["path"], json!(sandbox.root.join(".mcp.json")));
}

#[test]
fn setup_preserves_mcp_server_arguments_and_environment() {
    let sandbox = Sandbox::new(&[
        (
            ".mcp.json",
            r#"{"mcpServers": {"belay": {"command": "old", "args": ["mcp", "docs"], "env": {"OWN": "1"}}}}"#,
        ),
        (
            ".codex/config.toml",
            "[mcp_servers.belay]\ncommand = 'old'\nargs = ['mcp', 'docs']\nenv = { OWN = '1' }\n",
        ),
    ]);
    sandbox.run_shell("belay setup claude; belay setup codex");

    for text in [
        sandbox.read_file(".mcp.json"),
        sandbox.read_file(".codex/config.toml"),
    ] {
        assert!(
            ["docs", "OWN", "BELAY_HOME"]
                .iter()
                .all(|expected| text.contains(expected))
                && !text.contains("old"),
            "{text}"
        );
    }
}

const COMMIT: &str = "git add -A; git -c user.name=a -c user.email=a@b commit -qm x --allow-empty";

/// Asserts that no file that `git add -A` stages names the executable or the state directory.
fn assert_portable_index(sandbox: &Sandbox) {
    let matches = sandbox.run_shell(
        r#"git add -A; git grep --cached -lF -e "$(command -v belay)" -e "$BELAY_HOME" || true"#,
    );
    assert_eq!(matches, "");
}

#[test]
fn setup_leaves_no_machine_path_for_git_to_commit() {
    for prepare in ["true", COMMIT, "echo '!*' > .gitignore"] {
        let sandbox = Sandbox::new(&USER_SETTINGS);
        let list_state =
            || sandbox.run_shell("cat .git/info/exclude; git ls-files -oc | sort | xargs cat");
        sandbox.run_shell(&format!("git init -q; {prepare}"));
        let before = list_state();

        sandbox.run_shell(
            "mkdir -p ~/.claude ~/.codex ~/.gemini ~/.cursor ~/.config/opencode; belay setup",
        );
        assert_eq!(
            sandbox.run_expecting_success("setup")["change"],
            Value::Null
        );
        assert_portable_index(&sandbox);

        sandbox.run_shell("belay setup --remove; git add -A");
        assert_eq!(list_state(), before, "{prepare}");
        assert!(!sandbox.path_exists("../user/.gemini/settings.json"));
    }
}

#[test]
fn shared_setup_writes_hooks_that_do_nothing_without_belay() {
    let sandbox = Sandbox::new(&[]);
    sandbox.run_shell("git init -q; belay setup claude; belay setup claude --shared");
    assert_portable_index(&sandbox);
    assert_eq!(
        sandbox.run_shell("git ls-files"),
        ".claude/commands/belay.md\n.claude/settings.json\n.mcp.json\n"
    );
    assert_eq!(
        sandbox.run_expecting_success("setup claude")["change"],
        Value::Null
    );

    let settings: Value =
        serde_json::from_str(&sandbox.read_file(".claude/settings.json")).unwrap();
    let command = settings["hooks"]["Stop"][0]["hooks"][0]["command"]
        .as_str()
        .unwrap();
    assert_eq!(
        sandbox.run_shell(&format!("PATH=/nonexistent; {{ {command}; }} 2>&1")),
        ""
    );
    assert_contains_text(
        &sandbox.run_shell("belay doctor"),
        "claude is set up; no hook has fired yet",
    );

    sandbox.run_shell(&format!(
        r#"echo '{{"hook_event_name": "Stop"}}' | {{ {command}; }}"#
    ));
    assert_contains_text(
        &sandbox.run_shell("belay doctor"),
        "claude is set up; a hook last fired",
    );
}

fn assert_contains_text(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in {text}");
}

#[test]
fn setup_converts_settings_with_absolute_paths() {
    let hooks = r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "env BELAY_HOME=/old/state /old/belay hook claude || true"}]}]}}"#;
    let server = r#"{"mcpServers": {"belay": {"command": "/old/belay", "args": ["mcp"], "env": {"BELAY_HOME": "/old/state"}}}}"#;
    for (prepare, expected_files) in [("true", ""), (COMMIT, ".claude/settings.json\n.mcp.json\n")]
    {
        let sandbox = Sandbox::new(&[(".claude/settings.json", hooks), (".mcp.json", server)]);
        sandbox.run_shell(&format!("git init -q; {prepare}; belay setup claude"));

        assert_portable_index(&sandbox);
        assert_eq!(sandbox.run_shell("git ls-files"), expected_files);
        assert_eq!(
            sandbox.run_shell("grep -rl /old/ .claude .mcp.json || true"),
            ""
        );
        assert_contains_text(
            &sandbox.read_file(".claude/settings.local.json"),
            "hook claude",
        );
    }
}

#[test]
fn gemini_user_hooks_run_only_in_subdirectories_of_project() {
    let sandbox = Sandbox::new(&[("sub/a", ""), ("../other/a", "")]);
    sandbox.run_shell(
        "export GEMINI_CLI_HOME=~/moved; belay setup gemini
         cd ../other; belay setup gemini; belay setup gemini --remove; belay setup gemini --user --remove",
    );
    let settings: Value =
        serde_json::from_str(&sandbox.read_file("../user/moved/.gemini/settings.json")).unwrap();
    let [group] = settings["hooks"]["AfterAgent"]
        .as_array()
        .unwrap()
        .as_slice()
    else {
        panic!("expected the hook of one project: {settings}");
    };
    let command = group["hooks"][0]["command"].as_str().unwrap();

    for (directory, has_fired) in [(".", false), ("../other", false), ("sub", true)] {
        sandbox.run_shell(&format!(
            r#"cd {directory}; echo '{{"hook_event_name": "AfterAgent"}}' | {command}"#
        ));
        let report = sandbox.run_shell("GEMINI_CLI_HOME=~/moved belay doctor");
        assert_eq!(report.contains("a hook last fired"), has_fired, "{report}");
    }
}

#[test]
fn setup_and_doctor_reject_json_that_agent_rejects() {
    for (agent, path, edit) in [
        ("claude", ".claude/settings.local.json", "1a // comment"),
        ("codex", ".codex/hooks.json", "1a // comment"),
        ("gemini", ".gemini/settings.json", r#"1a "ui": {"a": 1,},"#),
        ("copilot", ".github/hooks/belay.json", "1a // comment"),
        ("droid", ".factory/hooks.json", r#"1a "ui": {"a": 1,},"#),
        ("pi", ".pi/mcp.json", "1a // comment"),
        ("qwen", ".qwen/settings.json", r#"1a "ui": {"a": 1,},"#),
    ] {
        let sandbox = Sandbox::new(&[]);
        sandbox.run_shell(&format!("belay setup {agent}; sed -i '{edit}' {path}"));
        let report = sandbox.run_shell_json("belay doctor --json", EXIT_REJECTED);
        assert_contains_text(&report.to_string(), path);
        sandbox.run_expecting_error(&format!("setup {agent}"), "invalid_request");
        sandbox.run_expecting_success(&format!("setup {agent} --remove"));
    }
}

#[test]
fn turn_undo_restores_excluded_settings_after_git_clean() {
    for ignored in ["", ".claude/"] {
        let sandbox = Sandbox::new(&[(".gitignore", ignored)]);
        sandbox.run_shell(&format!("git init -q; {COMMIT}; belay setup claude"));
        let settings = sandbox.read_file(".claude/settings.local.json");

        let output = Agent::new(&sandbox, CLAUDE).run_shell_tool("git clean -fdxq");
        assert_contains_text(&output, "settings.local.json");
        sandbox.run_expecting_success("undo --turn");
        assert_eq!(sandbox.read_file(".claude/settings.local.json"), settings);
        assert!(sandbox.path_exists(".mcp.json"));
    }
}
