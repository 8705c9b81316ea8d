//! Which writes belong to a turn, given the agent's events, processes and commands.

mod model;
mod parallel_agents;
mod uncertain_writes;

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::*;

/// Exceeds the time before a command's start in which a write can still be the command's.
const APPROVAL_DELAY: Duration = Duration::from_millis(1100);

/// Starts a turn that has changed `a` from `old` to `new`.
fn start_turn() -> (Sandbox, AgentProcess) {
    let sandbox = Sandbox::with_watched_files(&[("a", "old"), ("mine", "1")]);
    let mut agent = AgentProcess::spawn(&sandbox, "one");
    agent.submit_prompt("task");
    agent.run_command("printf new > a");
    (sandbox, agent)
}

#[track_caller]
fn assert_undo_keeps_save(sandbox: &Sandbox) {
    let response = sandbox.run_expecting_success("undo --turn");
    assert_eq!(
        [sandbox.read_file("a"), sandbox.read_file("mine")],
        ["old", "2"],
        "{response}"
    );
}

#[test]
fn save_is_kept_when_command_cannot_write_its_path() {
    for command in ["sleep 9; git status | grep a", "sleep 9 && rm -f other"] {
        let (sandbox, mut agent) = start_turn();
        let call = agent.start_command(command);
        let start_time = Instant::now();
        agent.start_child();
        sandbox.write_file("mine", "2");
        agent.stop_child();
        agent.finish_call(call, "true", start_time);
        assert_undo_keeps_save(&sandbox);
    }
}

#[test]
fn save_is_kept_when_call_waits_for_approval() {
    for (tool_name, input) in [
        ("Bash", json!({"command": "./generate"})),
        ("Write", json!({"file_path": "mine"})),
    ] {
        let (sandbox, mut agent) = start_turn();
        let call = agent.start_call(tool_name, input);
        agent.send_event("PermissionRequest", &call);
        sandbox.write_and_checkpoint("mine", "2");
        thread::sleep(APPROVAL_DELAY);
        agent.finish_call(call, "printf 3 > mine", Instant::now());
        assert_undo_keeps_save(&sandbox);
    }
}

#[test]
fn save_is_kept_when_call_is_denied_or_abandoned() {
    for event_name in [
        "PermissionDenied",
        "Interrupt",
        "PostToolBatch",
        "Stop",
        "Notification",
    ] {
        let (sandbox, mut agent) = start_turn();
        let call = agent.start_command("./generate");
        sandbox.write_file("mine", "2");
        agent.send_event(event_name, &call);
        assert_undo_keeps_save(&sandbox);
    }
}

#[test]
fn interrupted_command_keeps_writes_made_while_it_ran() {
    let (sandbox, mut agent) = start_turn();
    agent.start_command("./generate");
    agent.start_child();
    agent.run_script("printf output > created");
    sandbox.create_checkpoint();
    agent.stop_child();
    agent.send_event("Interrupt", &Value::Null);

    sandbox.write_file("mine", "2");
    assert_undo_keeps_save(&sandbox);
    assert!(!sandbox.path_exists("created"));
}

#[test]
fn write_recorded_before_end_of_call_joins_its_change_across_index_rebuild() {
    let (sandbox, mut agent) = start_turn();
    let call = agent.start_command("./generate");
    let start_time = Instant::now();
    agent.run_script("printf 1 > first");
    sandbox.create_checkpoint();
    assert_eq!(sandbox.list_changes("")[0]["kind"], "save");
    agent.finish_call(call, "printf 2 > second", start_time);

    let expected = sandbox.list_changes("");
    assert_eq!(
        [&expected[0]["author"], &expected[0]["label"]],
        ["claude", "Bash: ./generate"]
    );
    assert_eq!(expected[0]["files"].as_array().unwrap().len(), 2);
    sandbox.run_shell("belay gc; belay daemon stop; rm -r ../home/journal/index");
    assert_eq!(sandbox.list_changes(""), expected);
}

#[test]
fn background_job_belongs_to_its_turn_after_that_has_ended() {
    let (sandbox, mut agent) = start_turn();
    sandbox.run_shell("mkfifo ../trigger");
    agent.run_command("sh -c '(read line < ../trigger; exec 3> output; ./missing 2>&3; read line < ../trigger) &' > /dev/null");
    agent.send_event("Stop", &Value::Null);

    // The job is blocked, so it cannot have made this write.
    thread::sleep(APPROVAL_DELAY);
    sandbox.write_and_checkpoint("mine", "2");
    sandbox.clear_failpoint("debounced");
    sandbox.run_shell("echo > ../trigger");
    wait_until(|| sandbox.path_exists("output") && !sandbox.read_file("output").is_empty());
    sandbox.create_checkpoint();
    drop(agent);

    assert_eq!(sandbox.list_changes("output")[0]["author"], "claude");
    assert_undo_keeps_save(&sandbox);
}

#[test]
fn formatter_hook_after_edit_belongs_to_turn() {
    let (sandbox, mut agent) = start_turn();
    let call = agent.start_call("Edit", json!({"file_path": "a"}));
    agent.finish_call(call, "printf edited > a", Instant::now());
    agent.run_script("printf formatted > a");
    sandbox.write_and_checkpoint("mine", "2");
    agent.send_event("PostToolBatch", &Value::Null);
    assert_undo_keeps_save(&sandbox);
}

#[test]
fn background_subagent_stays_in_its_turn_after_next_prompt() {
    let (sandbox, mut agent) = start_turn();
    let run_subagent_command = |agent: &mut AgentProcess, command: &str| {
        let call =
            json!({"agent_id": "sub", "tool_name": "Bash", "tool_input": {"command": command}});
        agent.send_event("PreToolUse", &call);
        agent.send_event("Stop", &Value::Null);
        agent.finish_call(call, command, Instant::now());
    };
    run_subagent_command(&mut agent, "touch first");
    agent.submit_prompt("other task");
    run_subagent_command(&mut agent, "touch second");

    let get_turn = |path| sandbox.list_changes(path)[0]["turn"].clone();
    assert_eq!(
        [get_turn("first"), get_turn("second")],
        [get_turn("a"), get_turn("a")]
    );
}

#[test]
fn users_edit_through_belay_is_not_part_of_open_call() {
    let (sandbox, mut agent) = start_turn();
    agent.start_command("./generate");
    sandbox.run_expecting_success("replace mine 1 2");
    assert_undo_keeps_save(&sandbox);
}

#[test]
fn hook_timeout_loses_no_write_and_reverts_no_edit() {
    let (sandbox, mut agent) = start_turn();
    sandbox.set_failpoint("record_directories", "pause");
    sandbox.run_shell("mkdir imported; printf 2 > mine");
    let call = agent.start_call("Write", json!({"file_path": "a"}));
    let placeholder = "# ... rest of the code unchanged ...";
    agent.finish_call(call, &format!("printf '{placeholder}' > a"), Instant::now());
    agent.send_event("Stop", &Value::Null);
    sandbox.clear_failpoint("record_directories");

    sandbox.create_checkpoint();
    assert_eq!(sandbox.read_file("a"), placeholder);
    assert_undo_keeps_save(&sandbox);
}

#[test]
fn command_keeps_its_write_when_it_ends_during_attribution() {
    let (sandbox, mut agent) = start_turn();
    let start_time = Instant::now();
    let call = agent.start_command("./generate");
    sandbox.set_failpoint("provisional_write", "pause");
    sandbox.clear_failpoint("debounced");
    agent.run_script("printf 2 > mine");
    sandbox.wait_for_failpoint("provisional_write");
    agent.finish_call(call, "true", start_time);
    sandbox.clear_failpoint("provisional_write");

    sandbox.create_checkpoint();
    assert_eq!(sandbox.list_changes("mine")[0]["author"], "claude");
}

#[test]
fn command_that_outlives_daemon_keeps_its_writes() {
    let (sandbox, mut agent) = start_turn();
    agent.submit_prompt("second task");
    let call = agent.start_command("./generate");
    sandbox.kill_daemon();
    agent.finish_call(call, "rm mine", Instant::now());

    sandbox.run_expecting_success("undo --turn");
    assert_eq!(
        [sandbox.read_file("a"), sandbox.read_file("mine")],
        ["new", "1"]
    );
}

#[test]
fn edit_is_checked_while_another_session_has_opened_same_file() {
    let (sandbox, mut agent) = start_turn();
    AgentProcess::spawn(&sandbox, "two").start_call("Edit", json!({"file_path": "a"}));
    let call = agent.start_call("Write", json!({"file_path": "a"}));
    agent.finish_call(
        call,
        "echo '# ... rest of the code unchanged ...' > a",
        Instant::now(),
    );
    assert_eq!(sandbox.read_file("a"), "new");
}

#[test]
fn background_job_keeps_its_turn_after_restart_and_in_ignored_directory() {
    for (path, restarts_daemon) in [("output", true), ("data/table", false), ("data/new", true)] {
        let (sandbox, mut agent) = start_turn();
        sandbox.run_shell("mkfifo ../trigger; mkdir data; echo data/ > .gitignore; printf old | tee output > data/table; belay checkpoint");
        let expected = sandbox.read_tree();
        sandbox.write_file(
            "../job",
            format!(
                "read line < ../trigger; exec 3> {path}; printf new >&3; read line < ../trigger"
            ),
        );
        agent.run_command("sh -c 'sh ../job &' > /dev/null");
        agent.send_event("Stop", &Value::Null);
        if restarts_daemon {
            sandbox.kill_daemon();
            sandbox.create_checkpoint();
        }

        sandbox.clear_failpoint("debounced");
        sandbox.run_shell("echo > ../trigger");
        wait_until(|| sandbox.path_exists(path) && sandbox.read_file(path) == "new");
        // The job is idle by the time of the barrier that stores an ignored file.
        thread::sleep(APPROVAL_DELAY);
        sandbox.create_checkpoint();
        sandbox.run_shell("echo > ../trigger");
        assert_eq!(sandbox.list_changes(path)[0]["author"], "claude", "{path}");

        wait_until(|| {
            sandbox.run_shell("belay undo --turn || true");
            !sandbox.path_exists(path) || sandbox.read_file(path) == "old"
        });
        sandbox.write_file("a", "new");
        assert_eq!(sandbox.read_tree(), expected, "{path}");
    }
}
