//! A simulated agent with a process of its own, whose hooks and commands are its children. The test acts as the user.

use std::{
    io::{BufRead, BufReader, Read, Write},
    os::unix::process::CommandExt,
    process::{Child, ChildStdout, Stdio},
    time::Instant,
};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::Sandbox;

const END_MARKER: &str = "exit-status:";

pub struct AgentProcess {
    shell: Child,
    output: BufReader<ChildStdout>,
    common_fields: Value,
    call_count: usize,
}

impl AgentProcess {
    pub fn spawn(sandbox: &Sandbox, session: &str) -> Self {
        let mut shell = sandbox
            .build_command("sh")
            .stderr(Stdio::inherit())
            .process_group(0)
            .spawn()
            .unwrap();
        Self {
            output: BufReader::new(shell.stdout.take().unwrap()),
            shell,
            common_fields: json!({"session_id": session, "cwd": sandbox.root}),
            call_count: 0,
        }
    }

    /// Runs `script` in the agent's own process, asserts that it succeeds, and returns its stdout.
    pub fn run_script(&mut self, script: &str) -> String {
        let input = self.shell.stdin.as_mut().unwrap();
        writeln!(input, "{script}\nprintf '\\n{END_MARKER}%s\\n' $?").unwrap();
        let mut output = String::new();
        for line in self.output.by_ref().lines().map(Result::unwrap) {
            if let Some(status) = line.strip_prefix(END_MARKER) {
                assert_eq!(status, "0", "{script}");
                break;
            }
            output += &line;
        }
        output
    }

    /// Runs Claude Code's hook for `event_name` with the fields of `payload`, and returns its stdout.
    pub fn send_event(&mut self, event_name: &str, payload: &Value) -> String {
        let mut fields = self.common_fields.as_object().unwrap().clone();
        fields.extend(payload.as_object().cloned().unwrap_or_default());
        fields.insert("hook_event_name".into(), event_name.into());
        self.run_script(&format!(
            "belay hook claude <<'END'\n{}\nEND",
            Value::from(fields)
        ))
    }

    pub fn submit_prompt(&mut self, prompt: &str) {
        self.send_event("UserPromptSubmit", &json!({"prompt": prompt}));
    }

    /// Reports the start of a call, and returns its payload for the later events.
    pub fn start_call(&mut self, tool_name: &str, input: Value) -> Value {
        self.call_count += 1;
        let call = json!({"tool_name": tool_name, "tool_input": input, "tool_use_id": self.call_count.to_string()});
        self.send_event("PreToolUse", &call);
        call
    }

    pub fn start_command(&mut self, command: &str) -> Value {
        self.start_call("Bash", json!({"command": command}))
    }

    /// Runs `script` as the effect of `call`, and reports the end with the time since `start_time`.
    pub fn finish_call(&mut self, mut call: Value, script: &str, start_time: Instant) {
        self.run_script(script);
        call["duration_ms"] = (start_time.elapsed().as_millis() as u64).into();
        self.send_event("PostToolUse", &call);
    }

    pub fn run_command(&mut self, command: &str) {
        let call = self.start_command(command);
        self.finish_call(call, command, Instant::now());
    }

    /// Starts a child that stands for a long command, until [`Self::stop_child`].
    pub fn start_child(&mut self) {
        self.run_script("sleep 1000 & child=$!");
    }

    pub fn stop_child(&mut self) {
        self.run_script("kill $child; wait $child 2>/dev/null || true");
    }
}

impl Drop for AgentProcess {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.shell), Signal::KILL).ok();
        self.shell.wait().ok();
    }
}
