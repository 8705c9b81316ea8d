//! The pending hunks, hovers and notifications of `belay lsp`.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::LspClient;
use crate::support::*;

const FILE_NAME: &str = "a b.txt";

impl LspClient {
    fn send_request(&mut self, method: &str, params: Value) -> Value {
        self.send_message(json!({"id": 9, "method": method, "params": params}));
        self.receive_message(None)
    }

    fn open_document(&mut self, uri: &str, text: &str) {
        self.send_message(json!({"method": "textDocument/didOpen", "params": {"textDocument": {"uri": uri, "text": text}}}));
    }

    fn edit_document(&mut self, uri: &str, range: Value, text: &str) {
        let params = json!({"textDocument": {"uri": uri}, "contentChanges": [{"range": range, "text": text}]});
        self.send_message(json!({"method": "textDocument/didChange", "params": params}));
    }

    fn list_hunks(&mut self, params: Value) -> Vec<Value> {
        let result = self.send_request("belay/pendingHunks", params);
        result["files"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|file| file["hunks"].as_array().unwrap().clone())
            .collect()
    }

    fn list_actions(&mut self, uri: &str, line: u32) -> Value {
        self.send_request(
            "textDocument/codeAction",
            json!({"textDocument": {"uri": uri}, "range": build_range((line, 0), (line, 0))}),
        )
    }

    fn request_hover(&mut self, uri: &str, line: u32) -> Value {
        self.send_request(
            "textDocument/hover",
            json!({"textDocument": {"uri": uri}, "position": {"line": line, "character": 0}}),
        )
    }

    /// Runs `command`, and returns the message with which the server refuses it.
    fn execute_expecting_message(&mut self, command: &Value) -> Value {
        self.send_message(
            json!({"id": 9, "method": "workspace/executeCommand", "params": command}),
        );
        let message = self.receive_message(Some("window/showMessage"));
        self.receive_message(None);
        message
    }

    fn wait_for_pending_count(&mut self, expected_count: usize) {
        while self.receive_message(Some("belay/didChangeJournal"))["pendingCount"] != expected_count
        {
        }
    }
}

fn build_range(start: (u32, u32), end: (u32, u32)) -> Value {
    let [start, end] =
        [start, end].map(|(line, character)| json!({"line": line, "character": character}));
    json!({"start": start, "end": end})
}

/// Creates a turn that replaces line 3 and deletes line 20. Returns the sandbox and the file's URI.
fn create_pending_hunks() -> (Sandbox, String) {
    let sandbox = Sandbox::with_watched_files(&[(FILE_NAME, &generate_numbered_lines(30))]);
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Use **bold**");
    agent.run_shell_tool("sed -i '3s/.*/😀 three/; 20d' 'a b.txt'");
    agent.send_event(HookEvent::Stop, json!({}));
    let uri = format!("file://{}/a%20b.txt", sandbox.root.display());
    (sandbox, uri)
}

#[test]
fn pending_hunks_and_hover_follow_unsaved_edits() {
    let (sandbox, uri) = create_pending_hunks();
    let mut editor = LspClient::spawn_server(&sandbox);
    assert_eq!(
        editor.send_request("belay/pendingHunks", json!({}))["files"][0]["uri"],
        uri
    );
    editor.open_document(&uri, &sandbox.read_file(FILE_NAME));
    editor.edit_document(&uri, build_range((0, 0), (0, 0)), "x\ny\n");

    let hunks = editor.list_hunks(json!({"uri": uri}));
    let expected = json!({
        "id": hunks[0]["id"], "range": build_range((4, 0), (5, 0)), "turn": hunks[0]["turn"].as_u64().unwrap(),
        "author": "claude", "prompt": "Use **bold**", "removedLines": ["line 3"], "addedLineCount": 1,
    });
    assert_eq!(hunks[0], expected);
    assert_eq!(hunks[1]["range"], build_range((21, 0), (21, 0)));

    let value = format!("turn {}, claude: Use **bold**", hunks[0]["turn"]);
    assert_eq!(
        editor.request_hover(&uri, 4)["contents"],
        json!({"kind": "plaintext", "value": value})
    );
    for line in [0, 2, 99] {
        assert_eq!(editor.request_hover(&uri, line), Value::Null);
    }
}

#[test]
fn code_actions_and_lenses_keep_and_undo_hunks() {
    let (sandbox, uri) = create_pending_hunks();
    let mut editor = LspClient::spawn_server(&sandbox);
    assert_eq!(editor.list_actions(&uri, 10), json!([]));
    let actions = editor.list_actions(&uri, 2);
    assert_eq!(collect_field(&actions, "title")[..2], ["Keep", "Undo"]);
    editor.send_request("workspace/executeCommand", actions[0]["command"].clone());
    assert_eq!(editor.list_actions(&uri, 2), json!([]));
    assert_contains(
        &editor.execute_expecting_message(&actions[1]["command"]),
        "no longer pending",
    );

    let lenses = editor.send_request(
        "textDocument/codeLens",
        json!({"textDocument": {"uri": uri}}),
    );
    assert_eq!(lenses.as_array().unwrap().len(), 2);
    editor.send_request("workspace/executeCommand", lenses[1]["command"].clone());
    assert_eq!(
        sandbox.read_file(FILE_NAME),
        generate_numbered_lines(30).replace("line 3\n", "😀 three\n")
    );
    assert!(editor.list_hunks(json!({})).is_empty());
}

#[test]
fn undo_is_refused_when_buffer_has_unsaved_edits() {
    let (sandbox, uri) = create_pending_hunks();
    let text = sandbox.read_file(FILE_NAME);
    let mut editor = LspClient::spawn_server(&sandbox);
    let undo_file = json!({"command": "belay.undoFile", "arguments": [uri]});
    editor.open_document(&uri, &format!("restored draft\n{text}"));
    assert_contains(
        &editor.execute_expecting_message(&undo_file),
        "unsaved changes",
    );

    editor.edit_document(&uri, build_range((0, 0), (1, 0)), "");
    editor.edit_document(&uri, build_range((2, 2), (2, 2)), "😀");
    let undo_hunk = editor.list_actions(&uri, 2)[1]["command"].take();
    assert_contains(
        &editor.execute_expecting_message(&undo_hunk),
        "unsaved changes",
    );
    assert_eq!(sandbox.read_file(FILE_NAME), text);

    editor.edit_document(&uri, build_range((2, 0), (2, 2)), "");
    editor.send_request("workspace/executeCommand", undo_file);
    assert_eq!(sandbox.read_file(FILE_NAME), generate_numbered_lines(30));
}

#[test]
fn notifications_report_pending_count_and_new_events() {
    let (sandbox, uri) = create_pending_hunks();
    sandbox.run_expecting_error(
        "replace 'a b.txt' 'line 12' twelve --check false",
        "check_failed",
    );
    let capabilities = json!({"workspace": {"codeLens": {"refreshSupport": true}}});
    let mut editor =
        LspClient::spawn_with_options(&sandbox, capabilities, json!({"notifications": true}));
    editor.wait_for_pending_count(2);
    sandbox.run_expecting_success("review --accept");
    editor.receive_envelope(Some("workspace/codeLens/refresh"));
    editor.wait_for_pending_count(0);

    sandbox.run_expecting_error("replace 'a b.txt' absent other", "target_not_found");
    let event = editor.receive_message(Some("belay/editEvent"));
    assert_eq!([&event["kind"], &event["uri"]], ["refused", &uri]);
    sandbox.run_expecting_error(
        "replace 'a b.txt' 'line 12' twelve --check false",
        "check_failed",
    );
    assert_eq!(
        editor.receive_message(Some("belay/editEvent"))["kind"],
        "reverted"
    );
}

#[test]
fn queries_return_nothing_when_file_or_daemon_is_unavailable() {
    let (sandbox, uri) = create_pending_hunks();
    let mut editor = LspClient::spawn_server(&sandbox);
    let external_uri = format!("file://{}/other.txt", sandbox.temp_directory.display());
    for uri in [&external_uri, &format!("{uri}.new"), "untitled:1"] {
        assert!(editor.list_hunks(json!({"uri": uri})).is_empty());
        assert_eq!(editor.request_hover(uri, 0), Value::Null);
    }
    sandbox.run_expecting_success("daemon stop");
    assert_eq!(editor.list_actions(&uri, 2), json!([]));
}

#[test]
fn server_exits_when_review_request_waits_for_daemon() {
    let (sandbox, _) = create_pending_hunks();
    let mut editor = LspClient::spawn_server(&sandbox);
    sandbox.signal_daemon(Signal::STOP);
    editor.send_message(json!({"id": 1, "method": "belay/pendingHunks", "params": {}}));
    editor.send_message(json!({"id": 2, "method": "shutdown"}));
    let response = editor.receive_envelope(None);
    let status = editor.exit_server();
    sandbox.signal_daemon(Signal::CONT);
    assert_eq!((&response["id"], status), (&json!(2), Some(0)));
}
