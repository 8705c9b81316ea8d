//! The notice that tells the model which files were reverted.

use serde_json::json;

use super::chat::create_sandbox_with_turn;
use crate::support::*;

fn submit_next_prompt(sandbox: &Sandbox) -> String {
    Agent::new(sandbox, CLAUDE).send_event(HookEvent::Prompt, json!({"prompt": "Try again"}))
}

#[test]
fn prompt_names_reverted_files_once() {
    let sandbox = create_sandbox_with_turn();
    sandbox.write_file("mine.txt", "mine\n");
    sandbox.run_shell("belay undo --turn; belay daemon stop");

    let output = submit_next_prompt(&sandbox);
    assert!(
        output.contains("a.txt") && !output.contains("mine.txt"),
        "{output}"
    );
    assert_eq!(submit_next_prompt(&sandbox), "");
}

#[test]
fn prompt_has_no_notice_when_undo_was_redone() {
    let sandbox = create_sandbox_with_turn();
    sandbox.run_shell("belay undo --turn; belay redo");
    assert_eq!(submit_next_prompt(&sandbox), "");
}

#[test]
fn notice_is_bounded_and_omits_external_and_excluded_files() {
    let sandbox = create_sandbox_with_turn();
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Create");
    agent.run_shell_tool("echo new > ~/external; touch excluded $(seq -f file%g 30)");
    sandbox.run_shell("belay undo --turn; echo excluded > .belayignore");

    let output = submit_next_prompt(&sandbox);
    assert!(
        output.contains("and 10 more")
            && !output.contains("external")
            && !output.contains("excluded"),
        "{output}"
    );
}
