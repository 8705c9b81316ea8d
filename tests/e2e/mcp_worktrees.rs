//! The root of `belay mcp` when its agent changes to another git worktree.

use serde_json::{Value, json};

use crate::support::*;

/// Creates a repository with the worktrees `nested` and `../outside`.
fn create_worktrees() -> Sandbox {
    let sandbox = Sandbox::new(&[
        ("src/a", "old\n"),
        ("secret", "hidden\n"),
        (".gitignore", "nested\n"),
    ]);
    sandbox.run_shell(
        "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm first \
         && git worktree add -q nested && git worktree add -q ../outside && belay watch",
    );
    sandbox
}

/// Runs Claude Code's hook for `event` of the MCP call `call_id`, with `directory` as the agent's working directory.
fn send_hook_event(sandbox: &Sandbox, event: &str, call_id: &str, directory: &str) {
    let payload = json!({
        "hook_event_name": event,
        "session_id": "s1",
        "cwd": sandbox.root.join(directory).canonicalize().unwrap(),
        "tool_name": "mcp__belay__edit_file",
        "tool_use_id": call_id,
        "tool_input": {},
    });
    let hook = sandbox.spawn_shell_with_input("belay hook claude", payload.to_string());
    assert!(hook.wait_with_output().unwrap().status.success());
}

/// Replaces `old` with `new` in `path`, during a tool call of an agent in `directory`.
fn edit_from_directory(
    sandbox: &Sandbox,
    client: &mut McpClient,
    directory: &str,
    path: &str,
) -> Result<String, Value> {
    send_hook_event(sandbox, "PreToolUse", "call", directory);
    let result = client.call_tool("edit_file", build_edit_request(path, "old", "new"));
    send_hook_event(sandbox, "PostToolUse", "call", directory);
    result
}

#[test]
fn relative_paths_follow_agent_between_worktrees() {
    let sandbox = create_worktrees();
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &[]);

    for directory in ["nested", "../outside", "."] {
        assert_eq!(sandbox.read_file("src/a"), "old\n");
        edit_from_directory(&sandbox, &mut client, &format!("{directory}/src"), "src/a").unwrap();
        assert_eq!(sandbox.read_file(&format!("{directory}/src/a")), "new\n");
    }

    sandbox.run_shell("cd ../outside && belay undo --turn");
    assert_eq!(sandbox.read_file("../outside/src/a"), "old\n");
}

#[test]
fn call_id_selects_worktree_when_calls_are_parallel() {
    let sandbox = create_worktrees();
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &[]);
    send_hook_event(&sandbox, "PreToolUse", "first", "../outside");
    send_hook_event(&sandbox, "PreToolUse", "second", "nested");

    let mut params =
        json!({"name": "edit_file", "arguments": build_edit_request("src/a", "old", "new")});
    assert_contains(
        &client.send_tool_call(params.clone()).unwrap_err()["message"],
        "open tool calls in both",
    );

    params["_meta"] = json!({"claudecode/toolUseId": "first"});
    client.send_tool_call(params).unwrap();
    assert_eq!(
        sandbox.run_shell("cat src/a nested/src/a ../outside/src/a"),
        "old\nold\nnew\n"
    );
}

#[test]
fn root_in_worktree_is_limited_to_same_subdirectory() {
    let sandbox = create_worktrees();
    sandbox.run_shell("rm -r nested/src && ln -s ../../outside/src nested/src");
    let mut client =
        McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &["project/src"]);

    let main_path = sandbox.root.join("src/a").display().to_string();
    for (directory, path) in [
        ("../outside", "../secret"),
        ("../outside", &main_path),
        ("nested", "a"),
    ] {
        let error = edit_from_directory(&sandbox, &mut client, directory, path).unwrap_err();
        assert_eq!(error["error_code"], "outside_workspace", "{path}");
    }
    edit_from_directory(&sandbox, &mut client, "../outside", "a").unwrap();
    assert_eq!(
        sandbox.run_shell("cat src/a ../outside/src/a"),
        "old\nnew\n"
    );
}

#[test]
fn root_stays_when_explicit_or_directory_is_not_registered_worktree() {
    let sandbox = create_worktrees();
    sandbox.run_shell("git clone -q . ../clone && cp -r ../outside ../copy");

    for (arguments, directory) in [
        (&[][..], "../clone"),
        (&[], "../copy"),
        (&["."], "../outside"),
    ] {
        sandbox.write_file("src/a", "old\n");
        let mut client = McpClient::spawn_server(&sandbox, arguments, Handshake::Initialize, &[]);
        edit_from_directory(&sandbox, &mut client, directory, "src/a").unwrap();
        assert_eq!(
            sandbox.run_shell(&format!("cat src/a {directory}/src/a")),
            "new\nold\n"
        );
    }
}
