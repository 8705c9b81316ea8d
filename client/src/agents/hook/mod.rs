//! `belay hook AGENT [EVENT]`: forwards a hook payload to the daemon and prints the feedback for the model.
//!
//! A failure must never block the agent: the hook always exits with status 0, and prints only JSON or nothing.

pub mod activity;
pub mod chat;
pub mod repair;
mod vscode;

use std::{
    io::{self, Read, Write},
    panic,
    path::Path,
    process::ExitCode,
    sync::mpsc,
    thread,
    time::Instant,
};

use belay_proto::hook::{HOOK_TIMEOUT, HookRequest, HookResponse};
use serde_json::Value;

use self::{
    chat::ChatCommand,
    repair::{Repair, RepairClient},
};
use super::{AGENTS, Agent, SettingsScope, claude, find_agent, payload::HookPayload};
use crate::{Result, daemon::Connection, output::json::format_json_line, user};

const MAX_PAYLOAD_BYTES: u64 = 256 << 20;
/// Agents truncate longer feedback.
const MAX_FEEDBACK_BYTES: usize = 6000;

enum HookAction {
    Print(Value),
    /// The command starts only on the main thread, so that a timeout cannot pass its prompt to the model.
    RunCommand(ChatCommand),
}

/// Processes the payload on stdin. `agent_name` may name an agent that has no adapter.
///
/// `event_name` is for a payload that has no `hook_event_name`.
pub fn run(agent_name: String, event_name: Option<String>) -> ExitCode {
    // A panic message must not reach the agent.
    panic::set_hook(Box::new(|_| {}));

    let deadline = Instant::now() + HOOK_TIMEOUT;
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new()
        .spawn(move || sender.send(process_payload(&agent_name, event_name)))
        .ok();
    let output = match receiver.recv_timeout(HOOK_TIMEOUT) {
        Ok(Some(HookAction::Print(output))) => Some(output),
        Ok(Some(HookAction::RunCommand(command))) => command.run(deadline),
        Ok(None) | Err(_) => None,
    };
    if let Some(output) = output {
        io::stdout()
            .write_all(format_json_line(&output).as_bytes())
            .ok();
    }
    ExitCode::SUCCESS
}

/// Reads and forwards the payload. Returns what remains to be done, if anything.
fn process_payload(agent_name: &str, event_name: Option<String>) -> Option<HookAction> {
    let mut input = Vec::new();
    io::stdin()
        .take(MAX_PAYLOAD_BYTES)
        .read_to_end(&mut input)
        .ok()?;
    let mut json: Value = serde_json::from_str(&String::from_utf8_lossy(&input)).ok()?;
    let fields = json.as_object_mut()?;
    if let Some(event_name) = event_name {
        fields.entry("hook_event_name").or_insert(event_name.into());
    }

    let sender = find_sender(agent_name, &json);
    let author = sender.map_or(agent_name, |agent| agent.get_name());
    if author.is_empty() {
        return None;
    }

    let agent = sender.or_else(|| find_agent(agent_name));
    if let Some(agent) = agent {
        json = agent.normalize_payload(json)?;
    }
    let command = agent.and_then(|agent| ChatCommand::from_payload(&json, agent));
    if command.is_none() && chat::is_command_query(&json) {
        return None;
    }
    let payload = HookPayload::new(json, agent);
    let working_directory = payload.get_working_directory();
    if sender
        .is_some_and(|sender| is_duplicate_hook(sender, agent_name, working_directory.as_ref()))
    {
        return None;
    }

    match command {
        Some(command) => Some(HookAction::RunCommand(command)),
        None => forward_payload(&payload, agent, author).map(HookAction::Print),
    }
}

/// Sends the requests for `payload` to the daemon. Returns the JSON to print, if any.
fn forward_payload(payload: &HookPayload, agent: Option<Agent>, author: &str) -> Option<Value> {
    let working_directory = payload.get_working_directory();
    let requests = payload.build_requests();
    let is_reported = !requests.is_empty();
    let mut response = HookResponse::default();
    for request in requests {
        response = send_hook_request(request, working_directory, author).unwrap_or_default();
    }
    if is_reported && let Some(agent) = agent {
        activity::record_hook_time(agent).ok();
    }
    match agent.and_then(|agent| agent.repair_edit(&RepairClient { agent, payload })) {
        Some(Repair::Output(output)) if response.confirmation.is_none() => return Some(output),
        Some(Repair::Diagnostic(text)) => drop(response.text.get_or_insert(text)),
        None if !is_reported => return None,
        _ => {}
    }

    let agent = agent.unwrap_or(&claude::ClaudeCode);
    if let Some(confirmation) = &response.confirmation {
        return Some(agent.build_confirmation_output(confirmation));
    }
    let feedback = response
        .text
        .as_deref()
        .map(|text| &text[..text.floor_char_boundary(MAX_FEEDBACK_BYTES)]);
    let mut output = agent.build_hook_output(payload, feedback)?;
    if let Some(message) = response.user_message {
        agent.add_user_message(&mut output, message);
    }
    Some(output)
}

/// Returns the agent that `payload` identifies. Some agents also run the hooks of the one named `agent_name`.
fn find_sender(agent_name: &str, payload: &Value) -> Option<Agent> {
    if vscode::is_sender(agent_name, payload) {
        return Some(&vscode::VsCode);
    }
    AGENTS
        .iter()
        .copied()
        .find(|agent| agent.is_payload_sender(payload))
}

/// Returns whether `sender` ran the hook of another agent, `agent_name`, and also has its own hooks in `directory`.
fn is_duplicate_hook(sender: Agent, agent_name: &str, directory: &Path) -> bool {
    let own_name = match sender.get_name() {
        vscode::NAME => vscode::SETTINGS_OWNER_NAME,
        name => name,
    };
    if own_name == agent_name {
        return false;
    }

    let user_scope = user::get_home_directory().map(SettingsScope::User);
    user_scope
        .into_iter()
        .chain([SettingsScope::Project(
            user::find_enclosing_project(directory).into(),
        )])
        .filter_map(|scope| sender.list_settings_files(&scope).into_iter().next())
        .any(|file| file.has_belay_entries())
}

fn send_hook_request(
    request: HookRequest,
    working_directory: &str,
    author: &str,
) -> Result<HookResponse> {
    let mut connection = Connection::open_in(working_directory.as_ref())?;
    connection.caller.author = author.into();
    connection.caller.run_id = None;
    connection.send_request(request)
}
