//! A minimal MCP client over stdio.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command},
};

use serde_json::{Value, json};

use super::{BELAY_PATH, Sandbox, assert_contains};

/// How the client opens a session, which depends on the protocol version.
#[derive(Clone, Copy)]
pub enum Handshake {
    /// Version 2025-06-18: one `initialize` request.
    Initialize,
    /// Version 2026-07-28: `server/discover`, and `_meta` in every request.
    Discover,
}

pub struct McpClient {
    server: Child,
    reader: BufReader<ChildStdout>,
    /// The `_meta` field of every request, for [`Handshake::Discover`].
    request_metadata: Option<Value>,
    root_uris: Vec<String>,
}

impl McpClient {
    /// Spawns `belay mcp ARGUMENTS`. `roots` are relative to the sandbox's temporary directory.
    pub fn spawn_server(
        sandbox: &Sandbox,
        arguments: &[&str],
        handshake: Handshake,
        roots: &[&str],
    ) -> Self {
        let mut command = sandbox.build_command(BELAY_PATH);
        Self::from_command(
            sandbox,
            command.arg("mcp").args(arguments),
            handshake,
            roots,
        )
    }

    /// Spawns `command` as the server and performs `handshake`.
    pub fn from_command(
        sandbox: &Sandbox,
        command: &mut Command,
        handshake: Handshake,
        roots: &[&str],
    ) -> Self {
        let mut server = command.spawn().unwrap();
        let reader = BufReader::new(server.stdout.take().unwrap());
        let root_uris = roots
            .iter()
            .map(|root| format!("file://{}", sandbox.temp_directory.join(root).display()))
            .collect();
        let mut client = Self {
            server,
            reader,
            request_metadata: None,
            root_uris,
        };

        let client_info = json!({"name": "tester", "version": "1"});
        let capabilities = if roots.is_empty() {
            json!({})
        } else {
            json!({"roots": {}})
        };
        match handshake {
            Handshake::Initialize => {
                let params = json!({
                    "protocolVersion": "2025-06-18",
                    "capabilities": capabilities,
                    "clientInfo": client_info,
                });
                client.send_request("initialize", params);
                client.send_message(json!({"method": "notifications/initialized"}));
            }
            Handshake::Discover => {
                client.request_metadata = Some(json!({
                    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                    "io.modelcontextprotocol/clientCapabilities": capabilities,
                    "io.modelcontextprotocol/clientInfo": client_info,
                }));
                let result = client.send_request("server/discover", json!({}));
                assert_contains(&result["supportedVersions"], "2026-07-28");
            }
        }
        client
    }

    /// Calls the tool `name`, and returns its text, or its parsed JSON error.
    pub fn call_tool(&mut self, name: &str, arguments: Value) -> Result<String, Value> {
        self.send_tool_call(json!({"name": name, "arguments": arguments}))
    }

    /// Like [`Self::call_tool`], with all `params` of the request. Repeats the call if the server requires the roots.
    pub fn send_tool_call(&mut self, mut params: Value) -> Result<String, Value> {
        let mut result = self.send_request("tools/call", params.clone());
        if let Some(requests) = result["inputRequests"].as_object() {
            for (key, request) in requests {
                assert_eq!(request["method"], "roots/list");
                params["inputResponses"][key] = self.build_roots_result();
            }
            result = self.send_request("tools/call", params);
        }
        let text = result["content"][0]["text"].as_str().unwrap();
        if result["isError"] == true {
            Err(serde_json::from_str(text).unwrap())
        } else {
            Ok(text.into())
        }
    }

    /// Sends a request and returns its result, responding to `roots/list` requests while it waits.
    pub fn send_request(&mut self, method: &str, mut params: Value) -> Value {
        if let Some(metadata) = &self.request_metadata {
            params["_meta"] = metadata.clone();
        }
        self.send_message(json!({"id": fastrand::u32(..), "method": method, "params": params}));

        loop {
            let mut message = self.receive_message();
            if message["method"] != "roots/list" {
                return message["result"].take();
            }
            self.send_roots(&message);
        }
    }

    /// Responds to the `roots/list` in `request`.
    pub fn send_roots(&mut self, request: &Value) {
        self.send_message(json!({"id": request["id"], "result": self.build_roots_result()}));
    }

    pub fn send_message(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.send_line(&message.to_string());
    }

    pub fn send_line(&mut self, line: &str) {
        let stdin = self.server.stdin.as_mut().unwrap();
        stdin.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn receive_message(&mut self) -> Value {
        let mut line = String::new();
        self.reader.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// Closes the server's stdin, and returns its exit status.
    pub fn wait_for_exit(mut self) -> Option<i32> {
        self.server.wait().unwrap().code()
    }

    fn build_roots_result(&self) -> Value {
        let roots: Vec<_> = self
            .root_uris
            .iter()
            .map(|uri| json!({"uri": uri}))
            .collect();
        json!({"roots": roots})
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        self.server.wait().ok();
    }
}
