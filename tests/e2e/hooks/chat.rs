//! Commands that the user types as a prompt.

use serde_json::{Value, json};

use crate::support::*;

/// Returns a sandbox in which a turn of session `s1` has changed `a.txt` from `one` to `two`.
pub fn create_sandbox_with_turn() -> Sandbox {
    let sandbox = Sandbox::with_watched_files(&[("a.txt", "one\n")]);
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Edit");
    agent.run_shell_tool("echo two > a.txt");
    agent.send_event(HookEvent::Stop, json!({}));
    sandbox
}

/// Asserts that the hook blocks `prompt`, and returns the text for the user.
fn run_chat_command(sandbox: &Sandbox, prompt: &str) -> String {
    let output =
        Agent::new(sandbox, CLAUDE).send_event(HookEvent::Prompt, json!({"prompt": prompt}));
    let output: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(output["decision"], "block", "{output}");
    output["reason"].as_str().unwrap().into()
}

#[test]
fn chat_undo_reverts_last_turn_of_own_session() {
    let sandbox = create_sandbox_with_turn();
    let other_agent = Agent::new(&sandbox, CLAUDE).with_session("s2");
    other_agent.submit_prompt("Create");
    other_agent.run_shell_tool("echo other > b.txt");
    sandbox.write_file("c.txt", "mine\n");

    let text = run_chat_command(&sandbox, "belay undo");
    assert!(
        text.starts_with("belay undo finished:") && text.contains("a.txt"),
        "{text}"
    );
    assert_eq!(sandbox.run_shell("cat ?.txt"), "one\nother\nmine\n");
    let undo = &sandbox.list_changes("a.txt")[0];
    assert!(undo["turn"].is_null() && undo["author"] != "claude");

    run_chat_command(&sandbox, "/belay redo");
    assert_eq!(sandbox.read_file("a.txt"), "two\n");
}

#[test]
fn chat_undo_reports_refused_and_incomplete_results() {
    let sandbox = create_sandbox_with_turn();
    sandbox.write_file("a.txt", "mine\n");

    let text = run_chat_command(&sandbox, "belay undo");
    assert!(text.starts_with("belay undo was refused"), "{text}");
    let text = run_chat_command(&sandbox, "belay undo --merge");
    assert!(text.starts_with("belay undo is incomplete"), "{text}");
}

#[test]
fn chat_undo_blocks_prompt_and_continues_when_hook_times_out() {
    let sandbox = create_sandbox_with_turn();
    sandbox.set_failpoint("stage", "pause");
    let text = run_chat_command(&sandbox, "belay undo");
    assert!(text.starts_with("belay undo is still running"), "{text}");

    sandbox.clear_failpoint("stage");
    let (_, output_path) = text.split_once("its output in ").unwrap();
    wait_until(|| sandbox.read_file(output_path).contains("a.txt"));
    std::fs::remove_file(output_path).unwrap();
    assert_eq!(sandbox.read_file("a.txt"), "one\n");
}

#[test]
fn chat_undo_runs_once_when_two_hooks_receive_prompt() {
    let sandbox = create_sandbox_with_turn();
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Edit again");
    agent.run_shell_tool("echo three > a.txt");

    let payload = json!({"hook_event_name": "UserPromptSubmit", "session_id": "s1", "prompt_id": "p", "prompt": "belay undo"});
    let hooks =
        [(); 2].map(|()| sandbox.spawn_shell_with_input("belay hook claude", payload.to_string()));
    let outputs = hooks.map(|hook| hook.wait_with_output().unwrap().stdout);
    assert_ne!(outputs[0].is_empty(), outputs[1].is_empty());
    assert_eq!(sandbox.read_file("a.txt"), "two\n");
}

#[test]
fn hook_passes_prompt_to_model_unless_user_typed_command() {
    let sandbox = create_sandbox_with_turn();
    let agent = Agent::new(&sandbox, CLAUDE);
    for payload in [
        json!({"prompt": "belay undo", "agent_id": "subagent"}),
        json!({"prompt": "belay undo", "source": "schedule_wakeup"}),
        json!({"prompt": "<task-notification>\nbelay undo"}),
        json!({"prompt": "belay undo is broken"}),
        json!({"prompt": "belay undo $(echo 1 > b.txt)"}),
    ] {
        assert_eq!(agent.send_event(HookEvent::Prompt, payload), "");
    }
    // An earlier plugin ignores the hook's output.
    let opencode = DIALECTS.iter().find(|dialect| dialect.name == "opencode");
    Agent::new(&sandbox, *opencode.unwrap()).submit_prompt("belay undo");
    assert_eq!(sandbox.run_shell("cat ?.txt"), "two\n");
}

#[test]
fn chat_command_omits_content_of_ignored_file() {
    let sandbox = Sandbox::with_watched_files(&[(".gitignore", ".env\n"), (".env", "secret\n")]);
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Edit");
    agent.run_shell_tool("echo $((6 * 7))secret >> .env; echo public > a.txt");
    assert!(sandbox.run_shell("belay diff @1 .env").contains("42secret"));
    sandbox.run_shell("sed -i '1i first' .env");

    assert!(run_chat_command(&sandbox, "belay diff @1 a.txt").contains("+public"));
    for prompt in [
        "belay diff @1",
        "belay diff @1 .env",
        "belay log --turns -p",
        "belay log --turns -p .env",
        "belay undo --dry-run",
        "belay undo --dry-run --only .env",
        "belay undo -p",
    ] {
        let text = run_chat_command(&sandbox, prompt);
        assert!(!text.contains("42secret"), "{prompt}: {text}");
    }
}

#[test]
fn setup_installs_and_removes_slash_command_but_keeps_that_of_user() {
    let path = ".claude/commands/belay.md";
    let sandbox = Sandbox::new(&[]);
    sandbox.run_shell("git init -q; belay setup claude; belay setup claude");
    assert!(sandbox.read_file(path).ends_with("\nbelay $ARGUMENTS\n"));
    assert_eq!(sandbox.run_shell("git status --porcelain"), "");
    sandbox.run_shell("belay setup claude --remove");
    assert!(!sandbox.path_exists(path));

    sandbox.write_file(path, "mine\n");
    sandbox.run_shell("belay setup claude; belay setup claude --remove");
    assert_eq!(sandbox.read_file(path), "mine\n");
}
