//! Paths outside the workspace, and the confirmation of commands that destroy unstored content.

use serde_json::{Value, json};

use crate::support::*;

const SMALL_STORE: &str = "max_store = \"4 MiB\"\n";

/// Creates a workspace, and a home directory with `.rc` and `notes`.
fn create_sandbox(config: &str) -> Sandbox {
    let sandbox = Sandbox::new(&[("a", "one\n"), (".gitignore", "*.bin\n")]).with_config(config);
    sandbox.run_shell("mkdir -p ~/notes/old ~/notes/empty; echo alias > ~/.rc; echo plan > ~/notes/plan.md; echo draft > ~/notes/old/draft.txt; chmod 600 ~/notes/plan.md; ln -s plan.md ~/notes/link; belay watch");
    sandbox
}

fn read_home(sandbox: &Sandbox) -> String {
    sandbox.run_shell(
        "cd; ls -AR; find . -type f -perm 600; find . -type l; find . -type f | sort | xargs cksum",
    )
}

fn build_shell_payload(script: &str) -> Value {
    json!({"tool_name": "Bash", "tool_use_id": script, "tool_input": {"command": script}})
}

fn run_external_edit(agent: &Agent, sandbox: &Sandbox, name: &str, content: &str) -> String {
    let path = sandbox.temp_directory.join("user").join(name);
    agent.run_tool(
        json!({"tool_name": "Write", "tool_input": {"file_path": path}}),
        || sandbox.write_file(&path, content),
    )
}

#[test]
fn turn_undo_reverts_external_edits_and_redo_repeats_them() {
    let sandbox = create_sandbox("");
    let original = read_home(&sandbox);
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Configure");
    run_external_edit(&agent, &sandbox, ".rc", "TOKEN\n");
    run_external_edit(&agent, &sandbox, "new/directory/file", "new\n");
    let edited = read_home(&sandbox);

    let turn = &sandbox.list_changes("")[0]["turn"];
    let output = sandbox.run_shell(&format!(
        "belay diff {turn} 2>&1; belay undo --turn --dry-run 2>&1"
    ));
    assert!(
        output.contains(".rc changed too") && !output.contains("TOKEN"),
        "{output}"
    );
    assert_eq!(sandbox.run_shell("belay show ~/.rc"), "TOKEN\n");

    sandbox.run_expecting_success("undo --turn");
    assert_eq!(read_home(&sandbox), original);
    sandbox.run_expecting_success("redo");
    assert_eq!(read_home(&sandbox), edited);
}

#[test]
fn turn_undo_reverts_external_targets_of_shell_commands() {
    let sandbox = create_sandbox("");
    let original = read_home(&sandbox);
    let agent = Agent::new(&sandbox, CLAUDE);
    for script in [
        "echo broken > ~/.rc && rm -rf \"$HOME/notes\"",
        "cd ~/notes && sed -i.bak s/plan/x/ *.md && rm plan.md.bak; echo more >> ../.rc",
        "mv ~/notes ~/moved; cp a ~/.rc",
        "echo x | tee ~/notes/link; find ~ -name '*.txt' -delete",
        "D=~/notes; env A=1 sh -c \"rm -r $D/*\"",
    ] {
        agent.submit_prompt(script);
        agent.run_shell_tool(script);
        assert_ne!(read_home(&sandbox), original, "{script}");
        sandbox.run_expecting_success("undo --turn");
        assert_eq!(read_home(&sandbox), original, "{script}");
    }
}

#[test]
fn capture_survives_daemon_restart() {
    let sandbox = create_sandbox("");
    Agent::new(&sandbox, CLAUDE).run_tool(build_shell_payload("rm ~/.rc"), || {
        sandbox.kill_daemon();
        sandbox.run_shell("rm ~/.rc");
    });
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.run_shell("cat ~/.rc"), "alias\n");
}

#[test]
fn turn_undo_reverts_writes_to_another_workspace() {
    let sandbox = create_sandbox("");
    sandbox.run_shell("cd ~/notes; belay watch");
    let original = read_home(&sandbox);
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.run_tool(build_shell_payload("rm -r ~/notes/old"), || {
        drop(sandbox.run_shell("cd ~/notes; rm -r old; belay log"))
    });
    run_external_edit(&agent, &sandbox, "notes/plan.md", "changed\n");
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(read_home(&sandbox), original);
}

#[test]
fn secrets_and_unchanged_captures_are_not_stored() {
    let sandbox = create_sandbox("");
    sandbox.run_shell("cd; mkdir .ssh; echo private > .belayignore; for f in .ssh/id private denied unchanged; do echo TOP-SECRET > $f; done");
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.run_shell_tool("cp ~/.ssh/id ~/copy; rm ~/private; true || rm ~/unchanged");
    run_external_edit(&agent, &sandbox, ".ssh/id", "TOP-SECRET 2");
    assert_eq!(
        agent.send_event(HookEvent::BeforeTool, build_shell_payload("rm ~/denied")),
        ""
    );
    agent.send_event(HookEvent::Stop, json!({}));

    assert!(
        sandbox
            .run_expecting_incomplete("undo --turn")
            .iter()
            .any(|path| path.ends_with(".ssh/id"))
    );
    assert!(!sandbox.state_directory_contains(b"TOP-SECRET"));
    assert_eq!(sandbox.run_shell("ls $BELAY_HOME/captures"), "");
}

#[test]
fn hook_asks_only_about_content_that_cannot_be_saved() {
    let sandbox = create_sandbox(SMALL_STORE);
    sandbox.run_shell("git init -q; mkdir -p node_modules ../scratch; echo excluded.bin > .belayignore; for f in big.bin excluded.bin node_modules/x ../scratch/x ~/big; do head -c 40000000 /dev/zero > $f; done");
    let agent = Agent::new(&sandbox, CLAUDE);
    for script in [
        "rm big.bin",
        "git clean -fdx",
        "find . -name 'b*.bin' -delete",
        ": > ~/big",
    ] {
        let output = agent.send_event(HookEvent::BeforeTool, build_shell_payload(script));
        assert!(
            output.contains("\"ask\"") && output.contains("big") && output.contains("(38.1 MiB)"),
            "{script}: {output}"
        );
    }
    for script in [
        "rm -rf a excluded.bin node_modules .git ../scratch ~/notes",
        "git clean -fd",
        "mv big.bin b.bin",
        "echo >> ~/big",
        "find . -name '*.o' -delete",
    ] {
        assert_eq!(
            agent.send_event(HookEvent::BeforeTool, build_shell_payload(script)),
            "",
            "{script}"
        );
    }

    sandbox.run_shell("rm ~/big");
    agent.send_event(HookEvent::AfterTool, build_shell_payload(": > ~/big"));
    assert!(sandbox.run_expecting_incomplete("undo --turn")[0].ends_with("user/big"));
}

#[test]
fn hook_denies_once_if_agent_cannot_ask() {
    let sandbox = create_sandbox(SMALL_STORE);
    sandbox.run_shell("head -c 2000000 /dev/zero > ~/big");
    for dialect in &DIALECTS[1..] {
        let agent = Agent::new(&sandbox, *dialect);
        let output = agent.send_event(HookEvent::BeforeTool, build_shell_payload("rm ~/big"));
        assert!(
            output.contains("\"deny\"") && output.contains("user/big"),
            "{output}"
        );
        assert_eq!(
            agent.send_event(HookEvent::BeforeTool, build_shell_payload("rm ~/big")),
            ""
        );
    }
}

#[test]
fn ask_first_setting_disables_confirmation() {
    let sandbox = create_sandbox(&format!("{SMALL_STORE}ask_first = false"));
    sandbox.run_shell("head -c 2000000 /dev/zero > ~/big");
    Agent::new(&sandbox, CLAUDE).run_shell_tool("rm ~/big");
    assert_eq!(sandbox.run_expecting_incomplete("undo --turn").len(), 1);
}

#[test]
fn ignored_targets_are_saved_before_command() {
    let sandbox = create_sandbox("");
    sandbox.run_shell("mkdir -p data.bin/nested; printf 'a\\0b' > data.bin/nested/file");
    Agent::new(&sandbox, CLAUDE).run_shell_tool("rm -r data.bin");
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.read_file("data.bin/nested/file"), "a\0b");
}

#[test]
fn external_conflict_does_not_block_undo() {
    let sandbox = create_sandbox("");
    Agent::new(&sandbox, CLAUDE).run_shell_tool("echo two > a; echo agent > ~/.rc");
    sandbox.run_shell("echo mine > ~/.rc");
    assert!(sandbox.run_expecting_incomplete("undo --turn")[0].ends_with(".rc"));
    assert_eq!(sandbox.run_shell("cat a ~/.rc"), "one\nmine\n");
}

#[test]
fn hook_reports_deleted_hook_settings() {
    let sandbox = create_sandbox("");
    sandbox.run_shell("belay setup claude");
    let output = Agent::new(&sandbox, CLAUDE).run_shell_tool("rm -r .claude");
    assert!(
        output.contains("systemMessage") && output.contains(".claude/settings.local.json"),
        "{output}"
    );
    sandbox.run_expecting_success("undo --turn");
    assert!(sandbox.path_exists(".claude/settings.local.json"));
}

#[test]
fn undo_names_deleted_external_repository() {
    let sandbox = create_sandbox("");
    sandbox.run_shell("git init -q ~/notes");
    Agent::new(&sandbox, CLAUDE).run_shell_tool("rm -rf ~/notes");
    assert!(sandbox.run_expecting_incomplete("undo --turn")[0].ends_with("notes/.git"));
    assert_eq!(sandbox.run_shell("cat ~/notes/plan.md"), "plan\n");
}
