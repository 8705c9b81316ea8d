//! The diagnostics, code actions and save reports of `belay lsp`.

mod review;

use std::{
    io::{BufRead, BufReader, Read, Write},
    path::Path,
    process::{Child, ChildStdout},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

struct LspClient {
    server: Child,
    reader: BufReader<ChildStdout>,
}

impl LspClient {
    fn spawn_server(sandbox: &Sandbox) -> Self {
        Self::spawn_with_capabilities(
            sandbox,
            json!({"window": {"showDocument": {"support": true}}}),
        )
    }

    fn spawn_with_capabilities(sandbox: &Sandbox, capabilities: Value) -> Self {
        Self::spawn_with_options(sandbox, capabilities, Value::Null)
    }

    fn spawn_with_options(sandbox: &Sandbox, capabilities: Value, options: Value) -> Self {
        let mut server = sandbox
            .build_command(BELAY_PATH)
            .arg("lsp")
            .spawn()
            .unwrap();
        let output = BufReader::new(server.stdout.take().unwrap());
        let mut editor = Self {
            server,
            reader: output,
        };
        editor.send_message(json!({
            "id": 0,
            "method": "initialize",
            "params": {"rootUri": format!("file://{}", sandbox.root.display()), "capabilities": capabilities, "initializationOptions": options},
        }));
        editor.receive_message(None);
        editor.send_message(json!({"method": "initialized", "params": {}}));
        editor
    }

    fn send_message(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let text = message.to_string();
        write!(
            self.server.stdin.as_ref().unwrap(),
            "Content-Length: {}\r\n\r\n{text}",
            text.len()
        )
        .unwrap();
    }

    /// Returns the parameters of the next message with `method`, or the next result if it is
    /// `None`.
    fn receive_message(&mut self, method: Option<&str>) -> Value {
        self.receive_envelope(method)[if method.is_some() { "params" } else { "result" }].take()
    }

    /// Returns the next message with `method`, or the next response if it is `None`.
    fn receive_envelope(&mut self, method: Option<&str>) -> Value {
        loop {
            let header: Vec<String> = (&mut self.reader)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let mut body = vec![0; header[0].rsplit(' ').next().unwrap().parse().unwrap()];
            self.reader.read_exact(&mut body).unwrap();
            let message: Value = serde_json::from_slice(&body).unwrap();
            if message["method"].as_str() == method {
                return message;
            }
        }
    }

    /// Sends `textDocument/METHOD` for `path`, with a URI that has no authority.
    fn notify_document(&mut self, method: &str, path: &Path, text: Option<&str>) {
        let params =
            json!({"textDocument": {"uri": format!("file:{}", path.display())}, "text": text});
        self.send_message(json!({"method": format!("textDocument/{method}"), "params": params}));
    }

    /// Sends `exit`, and returns the server's exit status.
    fn exit_server(&mut self) -> Option<i32> {
        self.send_message(json!({"method": "exit"}));
        self.server.wait().unwrap().code()
    }

    fn receive_diagnostics(&mut self) -> Value {
        self.receive_message(Some("textDocument/publishDiagnostics"))
    }

    fn execute_code_action(&mut self, diagnostics: &Value, title: &str) {
        let params = json!({
            "textDocument": {"uri": diagnostics["uri"]},
            "range": diagnostics["diagnostics"][0]["range"],
        });
        self.send_message(json!({"id": 1, "method": "textDocument/codeAction", "params": params}));
        let actions = std::iter::repeat_with(|| self.receive_message(None))
            .find(Value::is_array)
            .unwrap();
        let action = actions
            .as_array()
            .unwrap()
            .iter()
            .find(|action| action["title"].as_str().unwrap().contains(title))
            .unwrap();
        self.send_message(
            json!({"id": 2, "method": "workspace/executeCommand", "params": action["command"]}),
        );
    }
}

impl Drop for LspClient {
    fn drop(&mut self) {
        self.server.wait().ok();
    }
}

#[test]
fn code_actions_preview_apply_and_undo_rejected_edit() {
    let sandbox = Sandbox::with_watched_files(&[("a b.js", &generate_numbered_lines(5))]);
    let mut editor = LspClient::spawn_server(&sandbox);
    sandbox.apply_expecting_error(
        build_edit_request(
            "a b.js",
            "line 3",
            "<<<<<<< SEARCH\nx\n=======\ny\n>>>>>>> REPLACE",
        ),
        "edit_markers",
    );

    let diagnostics = editor.receive_diagnostics();
    assert_contains(&diagnostics["uri"], "/a%20b.js");
    assert_eq!(diagnostics["diagnostics"][0]["range"]["start"]["line"], 2);
    assert_contains(
        &editor.receive_message(Some("window/showMessage")),
        "a b.js: an edit by ada was refused",
    );

    editor.execute_code_action(&diagnostics, "diff");
    let document = editor.receive_message(Some("window/showDocument"));
    assert!(
        sandbox
            .read_file(&document["uri"].as_str().unwrap()["file://".len()..])
            .contains("-line 3\n+<<<<<<<")
    );

    editor.execute_code_action(&diagnostics, "after all");
    let diagnostics = editor.receive_diagnostics();
    assert!(sandbox.read_file("a b.js").contains("SEARCH"));

    editor.execute_code_action(&diagnostics, "undo");
    assert_eq!(editor.receive_diagnostics()["diagnostics"], json!([]));
    assert_eq!(sandbox.read_file("a b.js"), generate_numbered_lines(5));
}

#[test]
fn rolled_back_edit_has_diagnostic_after_daemon_restart() {
    let sandbox = Sandbox::with_watched_files(&[("a", &generate_numbered_lines(20))]);
    let mut editor = LspClient::spawn_server(&sandbox);
    sandbox.run_expecting_success("daemon stop");
    sandbox.run_expecting_error("replace a 'line 12' twelve --check false", "check_failed");

    let diagnostics = editor.receive_diagnostics();
    assert_eq!(diagnostics["diagnostics"][0]["range"]["start"]["line"], 11);

    editor.execute_code_action(&diagnostics, "after all");
    editor.receive_diagnostics();
    assert!(sandbox.read_file("a").contains("twelve"));

    sandbox.run_expecting_success("replace a 'line 3' three");
    assert_eq!(editor.receive_diagnostics()["diagnostics"], json!([]));
}

#[test]
fn undo_turn_keeps_save_when_editor_reports_file_content() {
    let cases: [(&[u8], _, &[u8]); 5] = [
        (b"new\n", Some("new\n"), b"new\n"),
        (b"new\n", None, b"new\n"),
        (
            b"\xef\xbb\xbfnew\r\n",
            Some("new\n"),
            b"\xef\xbb\xbfnew\r\n",
        ),
        (b"\xe4\n", Some("ä\n"), b"\xe4\n"),
        (b"overwritten by the agent\n", Some("new\n"), b"old\n"),
    ];
    let sandbox = Sandbox::with_watched_files(&[("generated", "old\n")]);
    let agent = Agent::new(&sandbox, CLAUDE);
    let path = sandbox.root.join("edited");

    for (index, (file_bytes, text, expected_bytes)) in cases.into_iter().enumerate() {
        sandbox.write_and_checkpoint("edited", "old\n");
        let mut editor = LspClient::spawn_server(&sandbox);
        editor.notify_document("didOpen", &path, None);
        agent.submit_prompt(&format!("Generate {index}"));
        let payload = json!({"tool_name": "Bash", "tool_input": {"command": "./generate"}});
        agent.run_tool(payload, || {
            sandbox.write_file("generated", "new\n");
            editor.notify_document("didChange", &path, None);
            sandbox.write_file("edited", file_bytes);
            editor.notify_document("didSave", &path, text);
            // The server sends its queued reports before it exits.
            editor.exit_server();
        });

        sandbox.run_expecting_success("undo --turn");
        assert_eq!(sandbox.read_file("generated"), "old\n", "case {index}");
        assert_eq!(
            std::fs::read(&path).unwrap(),
            expected_bytes,
            "case {index}"
        );
    }
}

#[test]
fn server_responds_and_exits_when_daemon_is_suspended() {
    let sandbox = Sandbox::with_watched_files(&[("a", "a\n")]);
    let mut editor = LspClient::spawn_server(&sandbox);
    sandbox.signal_daemon(Signal::STOP);
    editor.notify_document("didSave", &sandbox.root.join("a"), Some("a\n"));
    editor.send_message(json!({"id": 1, "method": "shutdown"}));
    let response = editor.receive_envelope(None);
    let status = editor.exit_server();
    sandbox.signal_daemon(Signal::CONT);

    assert_eq!((&response["id"], status), (&json!(1), Some(0)));
}

#[test]
fn shutdown_rejects_later_requests_and_is_required_for_status_0() {
    let sandbox = Sandbox::with_watched_files(&[]);
    assert_eq!(LspClient::spawn_server(&sandbox).exit_server(), Some(1));

    let mut editor = LspClient::spawn_server(&sandbox);
    for expected_code in [Value::Null, json!(-32600)] {
        editor.send_message(json!({"id": 1, "method": "shutdown"}));
        assert_eq!(
            editor.receive_envelope(None)["error"]["code"],
            expected_code
        );
    }
    assert_eq!(editor.exit_server(), Some(0));
}

#[test]
fn code_actions_respect_requested_kinds_and_client_capabilities() {
    let sandbox = Sandbox::with_watched_files(&[("a", "one\n")]);
    let mut editor = LspClient::spawn_with_capabilities(&sandbox, json!({}));
    sandbox.run_expecting_error("replace a one two --check false", "check_failed");
    let diagnostics = editor.receive_diagnostics();

    for (kind, expected_count) in [("source.organizeImports", 0), ("quickfix", 3)] {
        let params =
            json!({"textDocument": {"uri": diagnostics["uri"]}, "context": {"only": [kind]}});
        editor
            .send_message(json!({"id": 1, "method": "textDocument/codeAction", "params": params}));
        assert_eq!(
            editor.receive_message(None).as_array().unwrap().len(),
            expected_count
        );
    }

    editor.execute_code_action(&diagnostics, "diff");
    let message = editor.receive_message(Some("window/showMessage"));
    let (_, path) = message["message"]
        .as_str()
        .unwrap()
        .split_once("the diff is in ")
        .unwrap();
    assert!(sandbox.read_file(path).contains("-two\n+one\n"));
}
