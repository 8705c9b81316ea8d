//! The tools of `belay mcp`.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn all_tools_work_with_both_handshakes() {
    for handshake in [Handshake::Initialize, Handshake::Discover] {
        let sandbox = Sandbox::new(&[("a", "one\ntwo\ntwo\n")]);
        let mut client = McpClient::spawn_server(&sandbox, &[], handshake, &[]);
        let response = client.send_request("tools/list", json!({}));
        assert_eq!(
            collect_field(&response["tools"], "name")[..6],
            [
                "read_file",
                "edit_file",
                "apply_patch",
                "write_file",
                "history",
                "undo"
            ]
        );

        let content = client
            .call_tool("read_file", json!({"path": "a", "lines": "1:1"}))
            .unwrap();
        assert_eq!(
            content,
            format!(
                "content_hash: {}  lines 1:1 of 3\none\n",
                compute_hash(sandbox.read_file("a"))
            )
        );

        let error = client
            .call_tool("edit_file", build_edit_request("a", "two", "2"))
            .unwrap_err();
        assert_eq!(error["error_code"], "ambiguous_match");
        assert_eq!(error["details"]["conflicting_lines"], json!([2, 3]));

        client
            .call_tool("edit_file", build_edit_request("a", "one", "1"))
            .unwrap();
        client
            .call_tool(
                "apply_patch",
                json!({"patch": "*** Begin Patch\n*** Add File: b\n+b\n*** End Patch"}),
            )
            .unwrap();
        assert_eq!(
            client
                .call_tool("write_file", json!({"path": "b", "content": "c"}))
                .unwrap_err()["error_code"],
            "hash_required"
        );

        client
            .call_tool(
                "write_file",
                json!({"path": "b", "content": "c", "content_hash": compute_hash("b\n")}),
            )
            .unwrap();
        assert_eq!(sandbox.read_file("a"), "1\ntwo\ntwo\n");
        assert_eq!(sandbox.read_file("b"), "c");

        let history: Value =
            serde_json::from_str(&client.call_tool("history", json!({"path": "a"})).unwrap())
                .unwrap();
        assert_eq!(history["changes"][0]["author"], "tester");
        assert!(
            client
                .call_tool(
                    "history",
                    json!({"change": history["changes"][0]["change"]})
                )
                .unwrap()
                .contains("-one\n+1\n")
        );
    }
}

#[test]
fn server_reads_batched_requests_from_pipe_or_file() {
    let sandbox = Sandbox::new(&[]);
    let initialize = json!({
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "a", "version": "1"},
    });
    let build_write_request = |name: &str| {
        let params = json!({
            "name": "write_file",
            "arguments": {"path": name, "content": generate_numbered_lines(20_000)},
        });
        json!({"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": params})
    };
    let initialize =
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": initialize});
    sandbox.write_file(
        "../requests",
        format!(
            "{initialize}\n{}\n{}\n",
            build_write_request("a"),
            build_write_request("b")
        ),
    );

    for script in ["cat ../requests | belay mcp", "belay mcp < ../requests"] {
        assert_eq!(sandbox.run_shell(script).lines().count(), 3, "{script}");
        assert_eq!(
            [sandbox.read_file("a"), sandbox.read_file("b")],
            [
                generate_numbered_lines(20_000),
                generate_numbered_lines(20_000)
            ]
        );

        sandbox.run_shell("rm a b");
    }
}

#[test]
fn default_undo_reverts_only_changes_of_same_client() {
    let sandbox = Sandbox::with_watched_files(&[("a", &generate_numbered_lines(9))]);
    let [mut client, mut other_client] = [Handshake::Initialize, Handshake::Discover]
        .map(|handshake| McpClient::spawn_server(&sandbox, &[], handshake, &[]));
    client
        .call_tool("edit_file", build_edit_request("a", "line 1", "own"))
        .unwrap();
    other_client
        .call_tool("edit_file", build_edit_request("a", "line 5", "other"))
        .unwrap();
    sandbox.run_shell("echo person >> a; belay daemon stop");
    client.call_tool("undo", json!({})).unwrap();
    assert_eq!(
        client.call_tool("undo", json!({})).unwrap_err()["error_code"],
        "not_in_history"
    );
    assert_eq!(
        sandbox.read_file("a"),
        generate_numbered_lines(9).replace("line 5", "other") + "person\n"
    );
}

#[test]
fn tools_reject_paths_outside_roots() {
    let sandbox = Sandbox::with_watched_files(&[("open/a", "a"), ("secret", "hidden")]);
    let change = sandbox.write_and_checkpoint("secret", "hidden still");
    sandbox.run_shell("ln -s ../secret open/link");

    for mut client in [
        McpClient::spawn_server(&sandbox, &["open"], Handshake::Discover, &[]),
        McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &["project/open"]),
        McpClient::spawn_server(&sandbox, &[], Handshake::Discover, &["project/open"]),
    ] {
        assert!(client.call_tool("read_file", json!({"path": "a"})).is_ok());

        for path in [
            json!("../secret"),
            json!("link"),
            json!(sandbox.root.join("secret")),
        ] {
            assert_eq!(
                client
                    .call_tool("read_file", json!({"path": path}))
                    .unwrap_err()["error_code"],
                "outside_workspace"
            );
        }
        assert!(
            !client
                .call_tool("history", json!({"search": "hidden"}))
                .unwrap()
                .contains("secret")
        );
        assert_eq!(
            client
                .call_tool("history", json!({"change": change}))
                .unwrap(),
            ""
        );

        client
            .call_tool("undo", json!({"change": change}))
            .unwrap_err();
    }
}

#[test]
fn mcp_root_depends_only_on_patch_paths() {
    let sandbox = Sandbox::with_watched_files(&[("first/a", ""), ("second/a", "")]);
    let mut client =
        McpClient::spawn_server(&sandbox, &["first", "second"], Handshake::Discover, &[]);
    let second_root = sandbox.root.join("second").display().to_string();

    for path in ["relative".into(), format!("{second_root}/absolute")] {
        let patch = format!(
            "*** Begin Patch\n*** Add File: {path}\n+include {second_root}/a\n*** End Patch"
        );
        client
            .call_tool("apply_patch", json!({"patch": patch}))
            .unwrap();
    }

    assert!(
        sandbox.path_exists("first/relative")
            && sandbox.path_exists("second/absolute")
            && !sandbox.path_exists("second/relative")
    );
}

/// Builds a request with the id `path` that creates the file `path`.
fn build_write_call(path: &str) -> Value {
    let params = json!({"name": "write_file", "arguments": {"path": path, "content": "text"}});
    json!({"jsonrpc": "2.0", "id": path, "method": "tools/call", "params": params})
}

fn build_cancellation(id: &str) -> Value {
    json!({"method": "notifications/cancelled", "params": {"requestId": id}})
}

#[test]
fn call_is_skipped_when_cancelled_before_roots_arrive() {
    let sandbox = Sandbox::new(&[("inner/a", "")]);
    let mut client =
        McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &["project/inner"]);
    client.send_message(build_write_call("cancelled"));
    assert_eq!(client.receive_message()["method"], "roots/list");
    client.send_message(build_cancellation("cancelled"));

    // The unanswered request must not make the working directory the root.
    client
        .call_tool("write_file", json!({"path": "next", "content": "text"}))
        .unwrap();
    assert_eq!(
        sandbox.run_shell("find . -type f | sort"),
        "./inner/a\n./inner/next\n"
    );
}

#[test]
fn call_is_skipped_when_cancelled_during_previous_call() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &[]);
    sandbox.set_failpoint("exchange", "pause");
    client.send_line(&format!(
        "{}\n{}",
        build_write_call("first"),
        build_write_call("cancelled")
    ));
    sandbox.wait_for_failpoint("exchange");
    client.send_message(build_cancellation("cancelled"));
    sandbox.clear_failpoint("exchange");

    assert_eq!(client.receive_message()["id"], "first");
    client
        .call_tool("read_file", json!({"path": "first"}))
        .unwrap();
    assert!(!sandbox.path_exists("cancelled"));
}

#[test]
fn server_responds_with_parse_error_when_json_is_invalid() {
    let sandbox = Sandbox::new(&[("a", "one\n")]);
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &[]);
    let lone_surrogate = build_write_call("b").to_string().replace("text", r"\ud83d");
    for (line, expected_id) in [("{\"id\": 1,", Value::Null), (&lone_surrogate, json!("b"))] {
        client.send_line(line);
        let response = client.receive_message();
        assert_eq!(
            (&response["id"], &response["error"]["code"]),
            (&expected_id, &json!(-32700))
        );
    }
    assert!(client.call_tool("read_file", json!({"path": "a"})).is_ok());
}

#[test]
fn server_exits_with_status_0_when_input_ends_after_discovery() {
    let sandbox = Sandbox::new(&[]);
    let client = McpClient::spawn_server(&sandbox, &[], Handshake::Discover, &[]);
    assert_eq!(client.wait_for_exit(), Some(0));
}

#[test]
fn integer_arguments_accept_zero_fraction() {
    let sandbox = Sandbox::new(&[("a", "one\ntwo\n")]);
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Discover, &[]);
    let edit = json!({"start_line": 2.0, "end_line": 2.0, "replacement_string": "2\n"});
    let arguments =
        json!({"path": "a", "content_hash": compute_hash("one\ntwo\n"), "edits": [edit]});
    client.call_tool("edit_file", arguments).unwrap();

    assert_eq!(sandbox.read_file("a"), "one\n2\n");
    assert!(client.call_tool("history", json!({"limit": 5.0})).is_ok());
    assert!(client.call_tool("history", json!({"limit": 5.5})).is_err());
}

#[test]
fn read_file_pages_cover_long_lines_and_many_lines() {
    let content = format!(
        "a\n{}\n{}end",
        "ä€".repeat(30_000),
        generate_numbered_lines(9000)
    );
    let sandbox = Sandbox::new(&[("a", &content)]);
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Discover, &[]);

    let mut pages = String::new();
    let mut arguments = json!({"path": "a"});
    loop {
        let result = client.call_tool("read_file", arguments).unwrap();
        let (header, page) = result.split_once('\n').unwrap();
        assert!(
            result.len() < 11_500 && result.lines().count() < 1000,
            "{header}"
        );
        pages += page;
        let Some((_, position)) = header.split_once("continue with lines ") else {
            break;
        };
        let (lines, column) = position
            .split_once(" and start_column ")
            .unwrap_or((position, "1"));
        arguments =
            json!({"path": "a", "lines": lines, "start_column": column.parse::<usize>().unwrap()});
    }
    assert!(pages == content, "the pages differ from the file");

    let error = client
        .call_tool("read_file", json!({"path": "a", "start_column": 3}))
        .unwrap_err();
    assert_contains(
        &error["message"],
        "start_column 3 is outside the first line",
    );
}
