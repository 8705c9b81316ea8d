//! The output of `log`, `diff` and `blame`, and the pager.

use serde_json::json;

use crate::support::*;

/// Runs `script` in a terminal without colors or a pager.
fn run_on_terminal(sandbox: &Sandbox, script: &str) -> String {
    sandbox
        .run_in_pty(&format!("export NO_COLOR=1 PAGER=; {script}"), "")
        .replace('\r', "")
}

fn run_turn(sandbox: &Sandbox, prompt: &str, scripts: &[&str]) {
    let agent = Agent::new(sandbox, CLAUDE);
    agent.submit_prompt(prompt);
    for script in scripts {
        agent.run_shell_tool(script);
    }
    agent.send_event(HookEvent::Stop, json!({}));
}

fn save_file(sandbox: &Sandbox, script: &str) {
    sandbox.run_shell(script);
    sandbox.create_checkpoint();
}

/// Creates two turns that edit `a`, with a save of the user between them.
fn create_interleaved_history() -> Sandbox {
    let sandbox = Sandbox::with_watched_files(&[("a", &generate_numbered_lines(30))]);
    run_turn(
        &sandbox,
        "First \u{1b}[2J",
        &["sed -i 's/line 2$/agent one/' a", "seq 3 > b"],
    );
    sandbox.run_expecting_success("checkpoint reviewed");
    save_file(&sandbox, "sed -i 's/line 15$/user/' a");
    run_turn(&sandbox, "Second", &["sed -i 's/line 28$/agent two/' a"]);
    sandbox
}

fn list_changed_lines(diff: &str) -> Vec<&str> {
    diff.lines()
        .filter(|line| {
            line.starts_with(['+', '-']) && !line.starts_with("+++") && !line.starts_with("---")
        })
        .collect()
}

#[test]
fn log_lists_one_entry_for_each_turn_on_terminal() {
    let sandbox = create_interleaved_history();
    let log = run_on_terminal(&sandbox, "belay log");
    let expected_order = [
        "turn @1  Second",
        "1 file  +1 -1",
        "saved outside belay",
        "checkpoint [reviewed]",
        r"turn @2  First \u{1b}[2J",
        "2 files  +4 -1",
        "A b",
        "watch",
    ];
    assert!(
        expected_order
            .map(|part| log.find(part).expect(&log))
            .is_sorted(),
        "{log}"
    );
    assert_eq!(log.matches("claude").count(), 2, "{log}");

    let log = run_on_terminal(&sandbox, "belay log -n 3");
    assert!(
        log.contains("2 files") && log.contains("older changes"),
        "{log}"
    );
    for log in [
        run_on_terminal(&sandbox, "belay log --all"),
        sandbox.run_shell("belay log"),
    ] {
        assert_eq!(log.matches("  tool").count(), 3, "{log}");
    }
}

#[test]
fn log_folds_checkout_but_not_saves_on_terminal() {
    let sandbox = Sandbox::new(&[("a", "1\n")]);
    let commit = "git -c user.name=a -c user.email=a@a commit -qam message";
    sandbox.run_shell(&format!(
        "git init -qb main; git add a; {commit}; git branch topic; belay watch"
    ));
    save_file(&sandbox, "echo 2 > a");
    save_file(&sandbox, commit);
    save_file(&sandbox, "echo 1 > notes");
    save_file(&sandbox, "git checkout -q topic");
    save_file(&sandbox, "git merge -q main");

    let log = run_on_terminal(&sandbox, "belay log");
    assert_eq!(log.matches("1 path in change").count(), 2, "{log}");
    assert_eq!(log.matches("saved outside belay").count(), 2, "{log}");
    assert!(log.contains("A notes"), "{log}");
}

#[test]
fn log_search_shows_matching_lines() {
    let sandbox = create_interleaved_history();
    let log = sandbox.run_shell("belay log -S agent");
    assert!(
        log.contains("a:28: +agent two") && log.contains("a:2: +agent one"),
        "{log}"
    );
    let matches = &sandbox.run_expecting_success("log -S 'line 15'")["matches"];
    assert_eq!(
        matches[0],
        json!({"change": matches[0]["change"], "path": "a", "line": 15, "added": false, "text": "line 15"})
    );
}

#[test]
fn diff_selects_turn_and_author() {
    let sandbox = create_interleaved_history();
    let assert_diff = |arguments: &str, expected: &[&str]| {
        assert_eq!(
            list_changed_lines(&sandbox.run_shell(&format!("belay diff {arguments}"))),
            expected,
            "{arguments}"
        );
    };
    assert_diff("--turn", &["-line 28", "+agent two"]);
    assert_diff(
        "a --author Claude",
        &["-line 2", "+agent one", "-line 28", "+agent two"],
    );
    assert_diff(
        "--author claude --from reviewed",
        &["-line 28", "+agent two"],
    );
    assert_diff(
        "a --author claude --from 1 --to reviewed",
        &["-line 2", "+agent one"],
    );
    assert_diff("--author outside", &["-line 15", "+user"]);
    assert_diff("--author nobody", &[]);

    save_file(&sandbox, "sed -i 's/^1$/user line/' b");
    run_turn(&sandbox, "Third", &["sed -i 's/user line/replaced/' b"]);
    assert_diff(
        "b --author claude",
        &["+1", "+2", "+3", "-user line", "+replaced"],
    );
}

#[test]
fn diff_stat_counts_lines_of_each_file() {
    let sandbox = create_interleaved_history();
    run_turn(
        &sandbox,
        "Third",
        &["mv b c", r"printf '\0\1' > d; echo more >> a"],
    );
    assert_eq!(
        sandbox.run_shell("belay diff --turn --stat"),
        "a      | +1 -0\nb -> c | +0 -0\nd      | binary\n3 files changed, +1 -0\n"
    );
    let response = sandbox.run_expecting_success("diff @3 --stat");
    assert_eq!(
        [&response["files"], &response["added"], &response["removed"]],
        [2, 4, 1]
    );
}

#[test]
fn blame_shows_turn_and_prompt_of_line_range() {
    let sandbox = create_interleaved_history();
    let text = sandbox.run_shell("belay blame a -L 27:28");
    let lines: Vec<_> = text.lines().collect();
    assert!(
        lines.len() == 2
            && !lines[0].contains("turn")
            && lines[1].ends_with(": Second 28 | agent two"),
        "{text}"
    );
    assert!(!sandbox.run_shell("belay blame a").contains('\u{1b}'));
    sandbox.run_expecting_error("blame a -L 31:", "invalid_request");
}

#[test]
fn blame_prints_agent_trace_record() {
    let sandbox = create_interleaved_history();
    let text = sandbox.run_shell("mkdir sub; cd sub; belay blame ../a -L :16 --agent-trace");
    let record: serde_json::Value = serde_json::from_str(&text).unwrap();
    let build_range = |start: u32, end: u32| json!({"start_line": start, "end_line": end});
    let conversations = json!([
        {"contributor": {"type": "unknown"}, "ranges": [build_range(1, 1), build_range(3, 14), build_range(16, 16)]},
        {"contributor": {"type": "ai"}, "ranges": [build_range(2, 2)]},
        {"contributor": {"type": "human"}, "ranges": [build_range(15, 15)]},
    ]);
    assert_eq!(
        record["files"],
        json!([{"path": "a", "conversations": conversations}])
    );
    assert_eq!(record["id"].as_str().unwrap().len(), 36);
}

#[test]
fn pager_follows_environment_and_tolerates_failure() {
    let sandbox = Sandbox::with_watched_files(&[("a", &generate_numbered_lines(20_000))]);
    let pager = r#"PAGER='echo "paged $LESS"; head -1'"#;
    for command in [
        "log",
        "log --turns",
        "diff",
        "diff --stat",
        "blame a",
        "show a",
    ] {
        let text = run_on_terminal(
            &sandbox,
            &format!("{pager} belay {command}; echo status $?"),
        );
        assert!(
            text.starts_with("paged FRX\n")
                && text.ends_with("status 0\n")
                && text.lines().count() == 3,
            "{text}"
        );
    }
    for script in [
        "belay log --no-pager",
        "belay --no-pager log",
        "belay log --json",
        "belay log | cat",
        "BELAY_PAGER= belay log",
        "BELAY_PAGER=./missing belay log",
    ] {
        let text = run_on_terminal(&sandbox, &format!("{pager} {script}"));
        assert!(text.contains("watch") && !text.contains("paged"), "{text}");
    }
}

#[test]
fn log_lists_turns_after_workspace_rename_and_restart() {
    let sandbox = create_interleaved_history();
    let script = "cd ..; mv project renamed; cd renamed; belay log --turns --json";
    let expected = sandbox.run_expecting_success("log --turns");
    let response = sandbox.run_shell_json(script, EXIT_SUCCESS);
    assert_eq!(response["turns"], expected["turns"]);

    sandbox.kill_daemon();
    let response = sandbox.run_shell_json("cd renamed; belay log --turns --json", EXIT_SUCCESS);
    assert_eq!(response["turns"], expected["turns"]);
}
