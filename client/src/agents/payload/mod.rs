//! Conversion of a hook payload to a request, using the names that the adapters declare.

mod names;
mod tool_call;

use belay_proto::{
    hook::CallReference,
    request::{HookEvent, HookRequest, ToolCall},
};
use serde_json::Value;

use self::names::Names;
pub use self::names::PayloadNames;
use super::{AGENTS, Agent, claude::ClaudeCode};
use crate::user;

/// Starts the reason of a blocked stop. Some agents submit the reason as a prompt, which must not begin a turn.
pub const STOP_REASON_PREFIX: &str = "[belay stop hook] ";

/// The JSON object that an agent passes to a hook.
///
/// Besides the fields in [`PayloadNames`], it has `hook_event_name`, and can have `prompt`, `agent_id` for a subagent,
/// `tool_name`, `tool_input`, `tool_use_id` and `duration_ms`. The name of an MCP tool starts with `mcp`. An adapter can
/// add `read_paths`, the files that a shell command has shown to the model.
pub struct HookPayload {
    json: Value,
    sender: Option<Agent>,
}

impl HookPayload {
    pub fn new(json: Value, sender: Option<Agent>) -> Self {
        Self { json, sender }
    }

    pub fn get_json(&self) -> &Value {
        &self.json
    }

    pub fn get_event_name(&self) -> &str {
        get_string(&self.json["hook_event_name"]).unwrap_or_default()
    }

    pub fn is_prompt(&self) -> bool {
        self.has_name(self.get_event_name(), |names| names.prompt_events)
    }

    /// Returns whether the agent is about to finish normally, and a hook has not yet made it continue.
    pub fn can_block_stop(&self) -> bool {
        ["Stop", "SubagentStop", "AfterAgent"].contains(&self.get_event_name())
            && self.json["stop_hook_active"] != true
    }

    pub fn is_stop(&self) -> bool {
        matches!(self.parse_event(), Some(HookEvent::Stop))
    }

    pub fn get_working_directory(&self) -> &str {
        self.list_names(|names| names.directory_pointers)
            .find_map(|pointer| get_string(self.json.pointer(pointer)?))
            .unwrap_or(".")
    }

    /// Builds the requests for the daemon.
    ///
    /// Returns none for an unknown event, an injected prompt, or a tool that neither reads nor writes files.
    pub fn build_requests(&self) -> Vec<HookRequest> {
        let event = self.parse_event();
        let denial = self
            .get_sender_names()
            .replaced_call_fields
            .iter()
            .find_map(|field| get_string(&self.json[field]))
            .filter(|_| matches!(event, Some(HookEvent::ToolStart(_))))
            .map(|id| HookEvent::ToolDenied(Some(build_id_reference(id))));
        denial
            .into_iter()
            .chain(self.parse_read_event())
            .chain(event)
            .map(|step| self.build_request(step))
            .collect()
    }

    fn build_request(&self, step: HookEvent) -> HookRequest {
        HookRequest {
            session: self.get_session_id().unwrap_or_default().into(),
            subagent_id: self.get_subagent_id().unwrap_or_default().into(),
            marker_variables: self
                .sender
                .iter()
                .flat_map(|agent| agent.list_marker_variables())
                .map(|&name| name.into())
                .collect(),
            turn: self
                .find_string(&self.json, |names| names.turn_fields)
                .map(Into::into),
            home: user::get_home_directory()
                .unwrap_or_else(|_| "/nonexistent".into())
                .into(),
            step,
        }
    }

    /// An agent without an adapter has Claude Code's names.
    fn get_sender_names(&self) -> &'static PayloadNames {
        self.sender.unwrap_or(&ClaudeCode).get_payload_names()
    }

    pub fn get_session_id(&self) -> Option<&str> {
        self.find_string(&self.json, |names| names.session_fields)
    }

    /// Returns `None` for the main agent, whose `agent_id` is absent or equals the session id.
    pub fn get_subagent_id(&self) -> Option<&str> {
        get_string(&self.json["agent_id"]).filter(|id| Some(*id) != self.get_session_id())
    }

    fn parse_event(&self) -> Option<HookEvent> {
        let is_event =
            |select: fn(&PayloadNames) -> Names| self.has_name(self.get_event_name(), select);
        Some(if self.is_prompt() {
            HookEvent::Prompt(get_first_line(self.get_user_prompt()?).into())
        } else if is_event(|names| names.tool_start_events) {
            HookEvent::ToolStart(self.parse_tool_call()?)
        } else if is_event(|names| names.permission_events) {
            self.parse_call_event(HookEvent::PermissionRequest)?
        } else if is_event(|names| names.denial_events) {
            self.parse_call_event(HookEvent::ToolDenied)?
        } else if is_event(|names| names.tool_end_events) {
            HookEvent::ToolEnd(self.parse_tool_call()?)
        } else if is_event(|names| names.batch_end_events) {
            HookEvent::BatchEnd
        } else if is_event(|names| names.session_end_events) {
            self.get_subagent_id()
                .map_or(HookEvent::SessionEnd, |_| HookEvent::Stop)
        } else if is_event(|names| names.stop_events)
            || is_event(|names| names.subagent_stop_events) && self.get_subagent_id().is_some()
        {
            HookEvent::Stop
        } else {
            return None;
        })
    }

    /// Returns the event for a successful call of a read tool, which can be the `read_file` of an MCP server.
    fn parse_read_event(&self) -> Option<HookEvent> {
        if let Some(paths) = self.json.get("read_paths") {
            return Some(HookEvent::FilesRead(
                list_strings(paths).into_iter().map(Into::into).collect(),
            ));
        }
        let event_name = self.get_event_name();
        let tool_name = get_string(&self.json["tool_name"])?;
        let input = &self.json["tool_input"];
        let has_succeeded = self.has_name(event_name, |names| names.tool_end_events)
            && !event_name.ends_with("Failure")
            && self.json["tool_response"]["error"].is_null();
        let is_mcp_read = tool_name.contains("belay")
            && tool_name.ends_with("read_file")
            && input["at"].is_null()
            && input["before"].is_null();
        (has_succeeded && (is_mcp_read || self.has_name(tool_name, |names| names.read_tools)))
            .then(|| HookEvent::FilesRead(self.list_input_paths(input)))
    }

    /// Returns `None` if the prompt is a subagent's task or the agent has injected it.
    fn get_user_prompt(&self) -> Option<&str> {
        let prompt = self.json["prompt"]
            .as_str()
            .unwrap_or_default()
            .trim_start();
        let is_injected = self
            .get_sender_names()
            .injected_prompt_prefixes
            .iter()
            .chain([&STOP_REASON_PREFIX])
            .any(|prefix| prompt.starts_with(prefix));
        (!is_injected && self.get_subagent_id().is_none()).then_some(prompt)
    }

    /// Builds an event about an open call, which is the newest unless the payload has a tool name or a call id.
    fn parse_call_event(
        &self,
        build_event: fn(Option<CallReference>) -> HookEvent,
    ) -> Option<HookEvent> {
        let reference = if self.json["tool_name"].is_string() {
            let ToolCall { id, label, .. } = self.parse_tool_call()?;
            Some(CallReference { id, label })
        } else {
            get_string(&self.json["tool_use_id"]).map(build_id_reference)
        };
        Some(build_event(reference))
    }

    /// Lists the sender's names, then those of all adapters.
    ///
    /// Agents adopt each other's names and never use one with two meanings, so this also serves agents without adapters.
    fn list_names(&self, select: fn(&PayloadNames) -> Names) -> impl Iterator<Item = &'static str> {
        self.sender
            .iter()
            .chain(AGENTS)
            .flat_map(move |agent| select(agent.get_payload_names()))
            .copied()
    }

    fn has_name(&self, name: &str, select: fn(&PayloadNames) -> Names) -> bool {
        self.list_names(select)
            .any(|candidate| candidate.eq_ignore_ascii_case(name))
    }

    /// Returns the first of the selected fields of `object` that is a non-empty string.
    fn find_string<'a>(
        &self,
        object: &'a Value,
        select: fn(&PayloadNames) -> Names,
    ) -> Option<&'a str> {
        self.list_names(select)
            .find_map(|field| get_string(&object[field]))
    }
}

fn build_id_reference(id: &str) -> CallReference {
    CallReference {
        id: id.into(),
        label: String::new(),
    }
}

fn get_string(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Returns the non-empty strings of `value`, which is a string or an array.
fn list_strings(value: &Value) -> Vec<&str> {
    let values = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter_map(get_string).collect()
}

fn get_first_line(text: &str) -> &str {
    text.trim().lines().next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agents::find_agent;

    #[test]
    fn build_requests_converts_each_event() {
        let denial = r#"ToolDenied(Some(CallReference { id: "1""#;
        let cases: [(&str, &str, Value, &[&str]); _] = [
            (
                "claude",
                "UserPromptSubmit",
                json!({"prompt": "Fix\nit"}),
                &[r#"Prompt("Fix")"#],
            ),
            (
                "claude",
                "UserPromptSubmit",
                json!({"prompt": "<task-notification>"}),
                &[],
            ),
            (
                "codex",
                "UserPromptSubmit",
                json!({"prompt": "Task", "agent_id": "a"}),
                &[],
            ),
            (
                "opencode",
                "UserPromptSubmit",
                json!({"session_id": "s", "agent_id": "s"}),
                &["Prompt"],
            ),
            (
                "claude",
                "PermissionRequest",
                json!({"tool_name": "WebFetch"}),
                &[],
            ),
            (
                "claude",
                "PermissionDenied",
                json!({"tool_name": "Bash", "tool_use_id": "1"}),
                &[denial],
            ),
            ("claude", "PreToolUse", json!({"tool_name": "Read"}), &[]),
            (
                "claude",
                "PostToolUse",
                json!({"tool_name": "Read", "tool_input": {"file_path": "a"}}),
                &["FilesRead(["],
            ),
            (
                "claude",
                "PostToolUseFailure",
                json!({"tool_name": "Read"}),
                &[],
            ),
            (
                "gemini",
                "AfterTool",
                json!({"tool_name": "read_file", "tool_response": {"error": {}}}),
                &[],
            ),
            (
                "claude",
                "PostToolUse",
                json!({"tool_name": "mcp__belay__read_file"}),
                &["FilesRead", "ToolEnd"],
            ),
            (
                "gemini",
                "BeforeAgent",
                json!({"prompt": format!("{STOP_REASON_PREFIX}Fix it")}),
                &[],
            ),
            ("claude", "PostToolBatch", json!({}), &["BatchEnd"]),
            ("claude", "Interrupt", json!({}), &["Stop"]),
            ("claude", "SubagentStop", json!({}), &[]),
            (
                "claude",
                "SubagentStop",
                json!({"agent_id": "a"}),
                &["Stop"],
            ),
            ("claude", "SessionEnd", json!({}), &["SessionEnd"]),
            (
                "codex",
                "PreToolUse",
                json!({"tool_name": "apply_patch", "parent_tool_use_id": "1"}),
                &[denial, "ToolStart"],
            ),
            (
                "gemini",
                "Notification",
                json!({"notification_type": "ToolPermission", "details": {"type": "edit"}}),
                &["PermissionRequest(None)"],
            ),
            (
                "cursor",
                "postToolUseFailure",
                json!({"failure_type": "permission_denied"}),
                &["ToolDenied"],
            ),
        ];

        for (agent_name, event_name, mut json, expected_prefixes) in cases {
            let agent = find_agent(agent_name).unwrap();
            json["hook_event_name"] = event_name.into();
            let requests = HookPayload::new(agent.normalize_payload(json).unwrap(), Some(agent))
                .build_requests();

            assert_eq!(
                requests.len(),
                expected_prefixes.len(),
                "{agent_name} {event_name}"
            );
            for (request, prefix) in requests.iter().zip(expected_prefixes) {
                assert!(
                    format!("{:?}", request.step).starts_with(prefix),
                    "{request:?}"
                );
            }
        }
    }
}
