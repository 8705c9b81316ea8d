//! Repairs the input of an agent's string replacement tool before it runs, and explains a failure afterwards.
//!
//! The output never grants a permission, so the agent approves a repaired call like any other.

use std::slice;

use belay_proto::{
    StateDirectory,
    repair::{RepairRequest, RepairResponse, Replacement},
};
use serde_json::Value;

use crate::{
    agents::{Agent, payload::HookPayload},
    daemon::Connection,
};

/// Describes the tool with which an agent replaces a string in a file.
pub struct ReplaceTool {
    pub name: &'static str,
    pub path_field: &'static str,
    /// The field with an array of replacements. Without it, the input itself is the only replacement.
    pub list_field: Option<&'static str>,
    pub old_field: &'static str,
    pub new_field: &'static str,
    /// The flag that selects all occurrences. Such a call is not repaired, since a repair finds only one.
    pub replace_all_field: Option<&'static str>,
    /// Whether the tool matches with CRLF converted to LF, and restores CRLF when it writes.
    pub normalizes_crlf: bool,
    /// The event whose output can replace the input. `None` if the agent would then skip its approval.
    pub repair_event: Option<&'static str>,
    /// Whether the agent may show the new input to the model.
    pub is_input_visible: bool,
    /// Whether the agent masks secrets in the files that the model reads.
    pub masks_secrets: bool,
    /// The keys under which the hook's output contains the new input.
    pub input_keys: &'static [&'static str],
    /// Returns whether a payload reports that the call has failed.
    pub is_failure: fn(&Value) -> bool,
}

impl ReplaceTool {
    /// Claude Code's field names and output format, without a `repair_event`.
    pub const DEFAULT: Self = Self {
        name: "edit",
        path_field: "file_path",
        list_field: None,
        old_field: "old_string",
        new_field: "new_string",
        replace_all_field: Some("replace_all"),
        normalizes_crlf: true,
        repair_event: None,
        is_input_visible: true,
        masks_secrets: false,
        input_keys: &["hookSpecificOutput", "updatedInput"],
        is_failure: |payload| payload["is_error"] == true,
    };

    /// Returns `None` unless the payload of `client` is about a call of this tool that needs a repair or a diagnostic.
    pub fn repair_call(&self, client: &RepairClient) -> Option<Repair> {
        self.request_repair(client, (self.is_failure)(client.payload.get_json()))
    }

    /// Like [`Self::repair_call`]. With `has_failed`, the result can only be a diagnostic.
    pub fn request_repair(&self, client: &RepairClient, has_failed: bool) -> Option<Repair> {
        let json = client.payload.get_json();
        if !json["tool_name"].as_str()?.eq_ignore_ascii_case(self.name)
            || !has_failed && self.repair_event != Some(client.payload.get_event_name())
        {
            return None;
        }

        let input = &json["tool_input"];
        let request = RepairRequest {
            normalizes_crlf: self.normalizes_crlf,
            is_input_visible: self.is_input_visible,
            masks_secrets: self.masks_secrets,
            has_failed,
            ..client.build_request(
                input[self.path_field].as_str()?,
                self.parse_replacements(input)?,
            )
        };
        match client.send_request(request)? {
            RepairResponse::Unchanged => None,
            RepairResponse::Repaired(replacements) => Some(Repair::Output(
                self.build_output(input.clone(), replacements),
            )),
            RepairResponse::Diagnostic(text) => Some(Repair::Diagnostic(text)),
        }
    }

    /// Returns `None` if `input` is malformed or selects all occurrences.
    fn parse_replacements(&self, input: &Value) -> Option<Vec<Replacement>> {
        if self
            .replace_all_field
            .is_some_and(|field| input[field] == true)
        {
            return None;
        }
        let items = match self.list_field {
            Some(field) => input[field].as_array()?,
            None => slice::from_ref(input),
        };
        let parse_item = |item: &Value| {
            Some(Replacement {
                old_text: item[self.old_field].as_str()?.into(),
                new_text: item[self.new_field].as_str()?.into(),
            })
        };
        items.iter().map(parse_item).collect()
    }

    /// Returns the hook output that replaces the texts in `input` with `replacements`.
    fn build_output(&self, mut input: Value, replacements: Vec<Replacement>) -> Value {
        for (index, replacement) in replacements.into_iter().enumerate() {
            let item = match self.list_field {
                Some(field) => &mut input[field][index],
                None => &mut input,
            };
            item[self.old_field] = replacement.old_text.into();
            item[self.new_field] = replacement.new_text.into();
        }
        self.input_keys
            .iter()
            .rfold(input, |value, key| Value::from_iter([(*key, value)]))
    }
}

pub enum Repair {
    /// The complete hook output, which replaces the call's input.
    Output(Value),
    /// Feedback for the model about a failed call.
    Diagnostic(String),
}

/// Sends the daemon the repair requests for one hook payload.
pub struct RepairClient<'a> {
    pub agent: Agent,
    pub payload: &'a HookPayload,
}

impl RepairClient<'_> {
    /// Builds the request for a call that has not run, of a tool that normalizes CRLF and may show its input.
    pub fn build_request(&self, path: &str, replacements: Vec<Replacement>) -> RepairRequest {
        RepairRequest {
            session: self.payload.get_session_id().unwrap_or_default().into(),
            subagent_id: self.payload.get_subagent_id().unwrap_or_default().into(),
            path: path.into(),
            replacements,
            normalizes_crlf: true,
            is_input_visible: true,
            masks_secrets: false,
            has_failed: false,
        }
    }

    /// Returns `None` after any error. It never starts the daemon, because a plugin also calls it in projects that
    /// belay does not watch.
    pub fn send_request(&self, request: RepairRequest) -> Option<RepairResponse> {
        let mut connection =
            Connection::open_if_running(&StateDirectory::from_env().ok()?).ok()??;
        let caller = &mut connection.caller;
        caller.cwd = caller.cwd.join(self.payload.get_working_directory()).into();
        caller.author = self.agent.get_name().into();
        connection.send_request(request).ok()
    }
}
