//! A simulated agent that sends events to `belay hook`.

use serde_json::{Value, json};

use super::Sandbox;

#[derive(Clone, Copy)]
pub enum HookEvent {
    Prompt,
    BeforeTool,
    AfterTool,
    Stop,
}

/// The event and tool names of one agent.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub name: &'static str,
    /// Indexed by [`HookEvent`].
    event_names: [&'static str; 4],
    shell_tool: &'static str,
    edit_tool: &'static str,
    /// The JSON input with which `edit_tool` modifies `a.py`.
    edit_input: &'static str,
}

pub const CLAUDE: Dialect = Dialect {
    name: "claude",
    event_names: ["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"],
    shell_tool: "Bash",
    edit_tool: "Edit",
    edit_input: r#"{"file_path": "a.py"}"#,
};

pub const DIALECTS: [Dialect; 5] = [
    CLAUDE,
    Dialect {
        name: "codex",
        edit_tool: "apply_patch",
        edit_input: r#"{"command": "*** Begin Patch\n*** Update File: a.py\n@@\n"}"#,
        ..CLAUDE
    },
    Dialect {
        name: "gemini",
        event_names: ["BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent"],
        shell_tool: "run_shell_command",
        edit_tool: "replace",
        ..CLAUDE
    },
    Dialect {
        name: "cursor",
        event_names: ["beforeSubmitPrompt", "preToolUse", "postToolUse", "stop"],
        shell_tool: "Shell",
        edit_tool: "Write",
        ..CLAUDE
    },
    Dialect {
        name: "opencode",
        shell_tool: "bash",
        edit_tool: "edit",
        edit_input: r#"{"filePath": "a.py"}"#,
        ..CLAUDE
    },
];

pub struct Agent<'a> {
    sandbox: &'a Sandbox,
    dialect: Dialect,
    session_id: &'a str,
}

impl<'a> Agent<'a> {
    pub fn new(sandbox: &'a Sandbox, dialect: Dialect) -> Self {
        Self {
            sandbox,
            dialect,
            session_id: "s1",
        }
    }

    pub fn with_session(self, session_id: &'a str) -> Self {
        Self { session_id, ..self }
    }

    /// Runs the hook for `event`, asserts that it succeeds with an empty stderr, and returns
    /// stdout.
    pub fn send_event(&self, event: HookEvent, mut payload: Value) -> String {
        payload["hook_event_name"] = self.dialect.event_names[event as usize].into();
        payload["session_id"] = self.session_id.into();
        if self.dialect.name == "cursor" {
            payload["cwd"] = "".into();
            payload["workspace_roots"] = json!([self.sandbox.root]);
        } else {
            payload["cwd"] = json!(self.sandbox.root);
        }

        let script = format!("cd /; belay hook {}", self.dialect.name);
        let hook = self
            .sandbox
            .spawn_shell_with_input(&script, payload.to_string());
        let output = hook.wait_with_output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn submit_prompt(&self, prompt: &str) {
        self.send_event(HookEvent::Prompt, json!({"prompt": prompt}));
    }

    /// Calls `action` between the two hooks of a tool call, and returns the second hook's stdout.
    pub fn run_tool(&self, payload: Value, action: impl FnOnce()) -> String {
        assert_eq!(self.send_event(HookEvent::BeforeTool, payload.clone()), "");
        action();
        self.send_event(HookEvent::AfterTool, payload)
    }

    /// Runs `script` as a call of the shell tool.
    pub fn run_shell_tool(&self, script: &str) -> String {
        let payload =
            json!({"tool_name": self.dialect.shell_tool, "tool_input": {"command": script}});
        self.run_tool(payload, || {
            self.sandbox.run_shell(script);
        })
    }

    /// Runs `action` as a call of the edit tool on `a.py`.
    pub fn run_edit_tool(&self, action: impl FnOnce()) -> String {
        let input: Value = serde_json::from_str(self.dialect.edit_input).unwrap();
        let payload = json!({"tool_name": self.dialect.edit_tool, "tool_input": input});
        self.run_tool(payload, action)
    }
}
