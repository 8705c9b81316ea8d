//! Runs shell scripts and `belay` commands in a sandbox.

use std::{
    env,
    ffi::OsStr,
    io::Write,
    path::Path,
    process::{Child, Command, Stdio},
};

use serde_json::Value;

use super::{BELAY_PATH, Sandbox, collect_field, get_change_id};

pub const EXIT_SUCCESS: i32 = 0;
pub const EXIT_REJECTED: i32 = 1;
pub const EXIT_USAGE: i32 = 2;
pub const EXIT_FAILED: i32 = 3;
pub const EXIT_INCOMPLETE: i32 = 4;

impl Sandbox {
    /// Builds a command with piped streams and only the sandbox's environment.
    ///
    /// It runs in the root, or in the temporary directory if the root was deleted.
    pub fn build_command(&self, program: impl AsRef<OsStr>) -> Command {
        let binary_directory = Path::new(BELAY_PATH).parent().unwrap();
        let search_path = format!(
            "{}:{}",
            binary_directory.display(),
            env::var("PATH").unwrap()
        );
        let working_directory = if self.root.exists() {
            &self.root
        } else {
            &self.temp_directory
        };

        let mut command = Command::new(program);
        command
            .current_dir(working_directory)
            .env_clear()
            .env("PATH", search_path)
            .env("HOME", self.temp_directory.join("user"))
            .env("BELAY_HOME", &self.state_directory)
            .env("USER", "ada")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn spawn_shell(&self, script: &str) -> Child {
        self.spawn_shell_with_input(script, "")
    }

    /// Spawns `script`, writes `input` to its stdin, and closes stdin.
    pub fn spawn_shell_with_input(&self, script: &str, input: impl AsRef<[u8]>) -> Child {
        let mut child = self
            .build_command("sh")
            .args(["-c", script])
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input.as_ref()).ok();
        child
    }

    /// Runs `script`, asserts that it succeeds, and returns its stdout.
    #[track_caller]
    pub fn run_shell(&self, script: &str) -> String {
        let output = self.spawn_shell(script).wait_with_output().unwrap();
        assert!(output.status.success(), "`{script}` failed: {output:?}");
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// Runs `script`, asserts its exit status, and parses its stdout as a JSON response.
    #[track_caller]
    pub fn run_shell_json(&self, script: &str, expected_status: i32) -> Value {
        wait_for_response(self.spawn_shell(script), expected_status)
    }

    /// Runs `script` in a pseudoterminal with `input` as keystrokes, and returns the output.
    pub fn run_in_pty(&self, script: &str, input: &str) -> String {
        let mut child = self.spawn_in_pty(script);
        // `script` forwards the end of its input to the terminal, so stdin stays open until it
        // exits.
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        String::from_utf8_lossy(&child.wait_with_output().unwrap().stdout).into()
    }

    pub fn spawn_in_pty(&self, script: &str) -> Child {
        self.build_command("script")
            .env("TERM", "xterm")
            .args(["-qec", script, "/dev/null"])
            .spawn()
            .unwrap()
    }

    /// Runs `belay --json ARGUMENTS`, asserts that it succeeds, and returns the response.
    #[track_caller]
    pub fn run_expecting_success(&self, arguments: &str) -> Value {
        self.run_shell_json(&format!("belay --json {arguments}"), EXIT_SUCCESS)
    }

    /// Runs `belay --json ARGUMENTS`, expects `EXIT_INCOMPLETE`, and returns the unreverted paths.
    #[track_caller]
    pub fn run_expecting_incomplete(&self, arguments: &str) -> Vec<String> {
        let response = self.run_shell_json(&format!("belay --json {arguments}"), EXIT_INCOMPLETE);
        collect_field(&response["incomplete"], "path")
            .into_iter()
            .map(Into::into)
            .collect()
    }

    /// Runs `belay --json ARGUMENTS`, asserts that it is rejected with `error_code` and leaves the
    /// workspace unchanged, and returns the error.
    #[track_caller]
    pub fn run_expecting_error(&self, arguments: &str, error_code: &str) -> Value {
        self.assert_rejected(arguments, "", error_code)
    }

    pub fn spawn_apply(&self, request: impl ToString) -> Child {
        self.spawn_shell_with_input("belay apply --json", request.to_string())
    }

    /// Passes `request` to `belay apply`, asserts that it succeeds, and returns the response.
    #[track_caller]
    pub fn apply_request(&self, request: impl ToString) -> Value {
        wait_for_response(self.spawn_apply(request), EXIT_SUCCESS)
    }

    /// Passes `request` to `belay apply`, with the assertions of [`Self::run_expecting_error`].
    #[track_caller]
    pub fn apply_expecting_error(&self, request: impl ToString, error_code: &str) -> Value {
        self.assert_rejected("apply", &request.to_string(), error_code)
    }

    #[track_caller]
    fn assert_rejected(&self, arguments: &str, input: &str, error_code: &str) -> Value {
        let original_tree = self.read_tree();
        let client = self.spawn_shell_with_input(&format!("belay --json {arguments}"), input);
        let error = wait_for_response(client, EXIT_REJECTED);

        assert_eq!(error["error_code"], error_code, "{error}");
        assert_eq!(
            self.read_tree(),
            original_tree,
            "a rejected request modified the workspace"
        );
        error
    }

    /// Records pending writes, and returns the ID of the newest change.
    pub fn create_checkpoint(&self) -> u64 {
        get_change_id(&self.run_expecting_success("checkpoint"))
    }

    /// Writes `path` as an external program would, and returns the ID of the resulting change.
    pub fn write_and_checkpoint(&self, path: &str, content: impl AsRef<[u8]>) -> u64 {
        self.write_file(path, content);
        self.create_checkpoint()
    }

    /// Returns the changes that `belay log ARGUMENTS` lists, newest first.
    pub fn list_changes(&self, arguments: &str) -> Vec<Value> {
        let response = self.run_expecting_success(&format!("log {arguments}"));
        response["changes"].as_array().unwrap().clone()
    }

    /// Returns the content of every stored version of `path`, oldest first.
    pub fn list_versions(&self, path: &str) -> Vec<String> {
        self.list_changes(path)
            .iter()
            .rev()
            .filter(|change| change["files"][0]["content_hash"].is_string())
            .map(get_change_id)
            .map(|change_id| self.run_shell(&format!("belay show {path} --at {change_id}")))
            .collect()
    }
}

/// Waits for `client`, asserts its exit status, and parses its stdout as a JSON response.
#[track_caller]
pub fn wait_for_response(client: Child, expected_status: i32) -> Value {
    let output = client.wait_with_output().unwrap();
    let combined_output =
        String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert_eq!(
        output.status.code(),
        Some(expected_status),
        "{combined_output}"
    );

    let response: Value = serde_json::from_slice(&output.stdout).expect(&combined_output);
    assert_eq!(
        response["ok"],
        matches!(expected_status, EXIT_SUCCESS | EXIT_INCOMPLETE)
    );
    response
}
