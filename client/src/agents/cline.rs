//! The adapter for Cline, whose hooks are scripts that are named for their event.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use belay_proto::{RequestError, hook::Confirmation};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    AgentAdapter, LaunchCommand, SettingsFile, SettingsScope,
    hook::repair::ReplaceTool,
    normalization::mark_mcp_tool,
    payload::{HookPayload, PayloadNames},
    server_settings::rewrite_server,
};
use crate::{
    Result,
    user::{self, read_env_path},
};

/// `TaskStart` fires once for each prompt. `UserPromptSubmit` is omitted, because it fires for Cline's own reminders.
const HOOK_EVENTS: [&str; 6] = [
    "PreToolUse",
    "PostToolUse",
    "TaskStart",
    "TaskComplete",
    "TaskCancel",
    "TaskError",
];
const SCRIPT_HEADER: &str =
    "#!/bin/sh\n# `belay setup cline` writes this file, and `--remove` deletes it.\n";

const PAYLOAD_NAMES: PayloadNames = PayloadNames {
    prompt_events: &["agent_start"],
    tool_start_events: &["tool_call"],
    tool_end_events: &["tool_result"],
    stop_events: &["agent_end", "agent_abort", "agent_error"],
    edit_tools: &["editor", "apply_patch"],
    read_tools: &["read_files"],
    shell_tools: &["run_commands"],
    path_fields: &["path"],
    patch_fields: &["input"],
    replace_tool: Some(ReplaceTool {
        name: "editor",
        path_field: "path",
        old_field: "old_text",
        new_field: "new_text",
        replace_all_field: None,
        repair_event: Some("tool_call"),
        input_keys: &["overrideInput"],
        ..ReplaceTool::DEFAULT
    }),
    ..PayloadNames::DEFAULT
};

pub struct Cline;

impl AgentAdapter for Cline {
    fn get_name(&self) -> &'static str {
        "cline"
    }

    fn get_user_directory(&self, home: &Path) -> PathBuf {
        read_env_path("CLINE_DIR").unwrap_or_else(|| home.join(".cline"))
    }

    /// Cline reads MCP servers only from the user's settings.
    fn list_settings_files(&self, scope: &SettingsScope) -> Vec<SettingsFile> {
        let directory = self.get_settings_directory(scope).join("hooks");
        // The extension leaves the plain event name to a script of the user. Cline runs both.
        let mut files = Vec::from(HOOK_EVENTS.map(|event| {
            SettingsFile::new(directory.join(format!("{event}.sh")), rewrite_script)
                .with_executable_mode()
        }));
        if let SettingsScope::User(home) = scope {
            let path = get_data_directory(home).join("settings/cline_mcp_settings.json");
            files.push(
                SettingsFile::new(path, |text, command| {
                    rewrite_server(text, command, json!({}))
                })
                .with_strict_json(),
            );
        }
        files
    }

    fn get_activation_hint(&self) -> &'static str {
        "restart Cline"
    }

    fn get_payload_names(&self) -> &'static PayloadNames {
        &PAYLOAD_NAMES
    }

    fn normalize_payload(&self, payload: Value) -> Option<Value> {
        let event_name = payload["hookName"].as_str()?;
        let session_id = payload["sessionContext"]["rootSessionId"]
            .as_str()
            .or(payload["taskId"].as_str())?;
        let call = payload.get("tool_call").unwrap_or(&payload["tool_result"]);
        let input = match call["name"].as_str() {
            Some("run_commands") => json!({"command": join_commands(&call["input"])}),
            Some("read_files") => json!({"path": list_read_paths(&call["output"])}),
            _ => call["input"].clone(),
        };
        let normalized_payload = json!({
            "hook_event_name": event_name,
            "session_id": session_id,
            "agent_id": payload["parent_agent_id"].is_string().then_some(&payload["agent_id"]),
            "cwd": find_working_directory(&payload),
            "prompt": (event_name == "agent_start").then(|| read_prompt(session_id)),
            "tool_name": call["name"],
            "tool_use_id": call["id"],
            "tool_input": input,
            "is_error": call["output"]["success"] == false,
            "duration_ms": call["durationMs"],
        });
        Some(mark_mcp_tool(normalized_payload, "__"))
    }

    fn list_marker_variables(&self) -> &'static [&'static str] {
        &["CLINE_CONNECTOR_CLI_LAUNCH"]
    }

    fn build_hook_output(&self, _payload: &HookPayload, feedback: Option<&str>) -> Option<Value> {
        Some(json!({"contextModification": feedback?}))
    }

    /// Cline ends the run and shows the reason to the user.
    fn build_confirmation_output(&self, confirmation: &Confirmation) -> Value {
        json!({"cancel": true, "errorMessage": confirmation.get_reason()})
    }
}

/// Returns the paths that a `read_files` call has read. Its `output` has one result for each file.
fn list_read_paths(output: &Value) -> Vec<&Value> {
    let results = output.as_array().into_iter().flatten();
    results
        .filter(|result| result["success"] == true)
        .map(|result| &result["query"])
        .collect()
}

/// Returns the directory in which Cline runs commands and hooks. `payload` names only the root of its repository.
fn find_working_directory(payload: &Value) -> Option<String> {
    let root = payload["workspaceRoots"][0].as_str()?;
    let directory = env::current_dir().ok().filter(|directory| {
        Path::new(root)
            .canonicalize()
            .is_ok_and(|root| directory.starts_with(root))
    });
    Some(
        directory
            .as_deref()
            .and_then(Path::to_str)
            .unwrap_or(root)
            .into(),
    )
}

fn get_data_directory(home: &Path) -> PathBuf {
    read_env_path("CLINE_DATA_DIR").unwrap_or_else(|| Cline.get_user_directory(home).join("data"))
}

/// Returns the prompt of a non-interactive session. No payload contains it, and the manifest has only the first one.
fn read_prompt(session_id: &str) -> Option<String> {
    let path = get_data_directory(&user::get_home_directory().ok()?)
        .join(format!("sessions/{session_id}/{session_id}.json"));
    let manifest: Value = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    let prompt = manifest["prompt"].as_str()?;
    (manifest["interactive"] == false).then(|| prompt.into())
}

/// Converts the `input` of `run_commands` to one script. Each command has its own shell, so it becomes a subshell.
fn join_commands(input: &Value) -> Option<String> {
    match input {
        Value::String(command) => Some(command.clone()),
        Value::Array(commands) => {
            let scripts: Vec<String> = commands.iter().map(join_commands).collect::<Option<_>>()?;
            Some(match &scripts[..] {
                [script] => script.clone(),
                _ => scripts
                    .iter()
                    .map(|script| format!("( {script}\n)"))
                    .join("\n"),
            })
        }
        _ => match input["args"].as_array() {
            Some(arguments) => {
                let words = [&input["command"]].into_iter().chain(arguments);
                shlex::try_join(words.filter_map(Value::as_str)).ok()
            }
            None => join_commands(input.get("commands").or(input.get("command"))?),
        },
    }
}

fn rewrite_script(old_text: &str, launch_command: Option<&LaunchCommand>) -> Result<String> {
    let is_foreign = !old_text.is_empty() && !old_text.starts_with(SCRIPT_HEADER);
    match (launch_command, is_foreign) {
        (None, true) => Ok(old_text.into()),
        (None, false) => Ok(String::new()),
        (Some(_), true) => Err(
            RequestError::invalid_request("the file is another hook script")
                .with_suggestion("Rename it to end in `.bash`, so that Cline runs both scripts."),
        ),
        (Some(command), false) => {
            // With `exec`, the daemon recognizes the shell as part of the hook, and its parent as the agent.
            let command = command.build_hook_command(Cline.get_name());
            let argument = shlex::try_quote(&command).unwrap_or_default();
            Ok(format!("{SCRIPT_HEADER}exec /bin/sh -c {argument}\n"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn join_commands_isolates_commands_and_quotes_arguments() {
        let input = json!({"commands": ["cd a # comment", {"command": "rm", "args": ["b c"]}]});
        assert_eq!(
            join_commands(&input).unwrap(),
            "( cd a # comment\n)\n( rm 'b c'\n)"
        );
        assert_eq!(join_commands(&json!({"commands": [7]})), None);
    }

    #[test]
    fn rewrite_script_preserves_script_of_user() {
        let script = "#!/bin/sh\nlint\n";
        assert!(rewrite_script(script, Some(&LaunchCommand::new_portable())).is_err());
        assert_eq!(rewrite_script(script, None).unwrap(), script);
    }
}
