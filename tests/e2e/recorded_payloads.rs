//! Replays the hook payloads of one turn of each real agent. `tests/interop/recording.py` records them.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, ChildStdout},
};

use serde_json::Value;

use crate::support::*;

/// The prefix of the files that the user saved during the turn.
const USER_FILE_PREFIX: &str = "user-";

macro_rules! define_replay_tests {
    ($($agent:ident),*) => {
        $(mod $agent {
            #[test]
            fn undo_reverts_turn_and_keeps_user_saves() {
                super::assert_turn_is_undone(stringify!($agent));
            }
        })*
    };
}

define_replay_tests!(
    claude, cline, codex, copilot, droid, gemini, opencode, pi, qwen
);

#[test]
fn copilot_is_recorded_once_when_it_also_runs_claude_hooks() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let mut runner = HookRunner::new(&sandbox);
    sandbox.run_expecting_success("setup copilot");
    for event in read_events(&sandbox, "copilot") {
        apply_writes(&sandbox, &event);
        let output = runner.run_hook("COPILOT_PROJECT_DIR=$PWD belay hook claude", &event);
        assert_eq!(output, "");
        runner.run_hook("COPILOT_PROJECT_DIR=$PWD belay hook copilot", &event);
    }
    assert!(sandbox.list_changes("--author claude").is_empty());
    assert_single_turn(&sandbox, "copilot");
}

fn assert_turn_is_undone(agent_name: &str) {
    let sandbox = Sandbox::with_watched_files(&[]);
    let mut runner = HookRunner::new(&sandbox);
    let mut expected_files = BTreeMap::new();
    let mut output = String::new();
    for (index, event) in read_events(&sandbox, agent_name).iter().enumerate() {
        apply_writes(&sandbox, event);
        // The writes before the first event create the original files.
        for (name, content) in event["writes"].as_object().unwrap() {
            if index == 0 || name.starts_with(USER_FILE_PREFIX) {
                expected_files.insert(name.clone(), content.as_str().unwrap().to_owned());
            }
        }
        let script = format!("belay {}", event["arguments"].as_str().unwrap());
        output += &runner.run_hook(&script, event);
    }
    assert!(output.contains("belay reverted this edit"), "{output}");
    assert_single_turn(&sandbox, agent_name);

    sandbox.run_expecting_success("undo --turn");
    let files: BTreeMap<String, String> = sandbox
        .run_shell("ls")
        .lines()
        .map(|name| (name.into(), sandbox.read_file(name)))
        .collect();
    assert_eq!(files, expected_files);
}

fn assert_single_turn(sandbox: &Sandbox, agent_name: &str) {
    let changes = sandbox.list_changes(&format!("--author {agent_name}"));
    let turn = changes[0]["turn"].as_u64().unwrap();
    assert!(
        changes.iter().all(|change| change["turn"] == turn),
        "{changes:?}"
    );
}

/// Reads the agent's recording, with the sandbox's directories in place of the placeholders.
fn read_events(sandbox: &Sandbox, agent_name: &str) -> Vec<Value> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(format!("tests/e2e/payloads/{agent_name}.jsonl"));
    fs::read_to_string(path)
        .unwrap()
        .replace("$PROJECT", sandbox.root.to_str().unwrap())
        .replace(
            "$HOME",
            sandbox.temp_directory.join("user").to_str().unwrap(),
        )
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Repeats the writes that preceded `event`.
fn apply_writes(sandbox: &Sandbox, event: &Value) {
    for (name, content) in event["writes"].as_object().unwrap() {
        match content.as_str() {
            Some(content) => sandbox.write_file(name, content),
            None => fs::remove_file(sandbox.root.join(name)).unwrap(),
        }
    }
    if let Some(header) = event.get("transcript") {
        let path = event["payload"]["transcript_path"].as_str().unwrap();
        sandbox.write_file(path, header.to_string());
    }
}

/// A shell that runs the hooks in place of the agent.
///
/// The daemon takes every new descendant of a hook's parent for a tool's process, and the test process has the
/// descendants of other tests. For the same reason, the shell has its own process group.
struct HookRunner<'a> {
    sandbox: &'a Sandbox,
    shell: Child,
    stdout: BufReader<ChildStdout>,
}

impl<'a> HookRunner<'a> {
    fn new(sandbox: &'a Sandbox) -> Self {
        let mut shell = sandbox
            .build_command("sh")
            .process_group(0)
            .spawn()
            .unwrap();
        let stdout = BufReader::new(shell.stdout.take().unwrap());
        Self {
            sandbox,
            shell,
            stdout,
        }
    }

    /// Runs `command` with the payload of `event`, asserts that it succeeds, and returns its output.
    fn run_hook(&mut self, command: &str, event: &Value) -> String {
        self.sandbox
            .write_file("../payload.json", event["payload"].to_string());
        let stdin = self.shell.stdin.as_mut().unwrap();
        writeln!(stdin, r"{command} < ../payload.json 2>&1; printf '%s\0' $?").unwrap();

        let mut output = Vec::new();
        self.stdout.read_until(0, &mut output).unwrap();
        let output = String::from_utf8(output).unwrap();
        let (text, status) = output.split_at(output.rfind('\n').map_or(0, |index| index + 1));
        assert_eq!(status, "0\0", "{text}");
        text.into()
    }
}

impl Drop for HookRunner<'_> {
    fn drop(&mut self) {
        // `wait` closes the shell's stdin, which ends it.
        self.shell.wait().ok();
    }
}
