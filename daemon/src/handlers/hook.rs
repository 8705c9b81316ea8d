//! `hook`: processes one report from an agent's hook, and formats the feedback for the agent.

use std::path::{Path, PathBuf};

use belay_proto::{
    RequestError,
    hook::Confirmation,
    request::{Caller, HookEvent, HookRequest},
    response::HookResponse,
    session::abbreviate_session_id,
};
use belay_text::format_list;
use bytesize::ByteSize;

use super::{Call, errors::relativize_error_paths};
use crate::{
    agents::{
        ConcurrentEdit, EditFeedback, EditOutcome, ExpectedLoss, HookSession, RiskyCommand,
        format_broken_files,
    },
    editing::FileViolation,
    history::{History, VisibilityFilter},
    workspace::{PathResolver, git::GIT_DIRECTORY_NAME},
};

const MAX_LISTED_LOSSES: usize = 10;
const MAX_LISTED_REVERTED_FILES: usize = 20;
const MAX_LISTED_LINE_RANGES: usize = 10;

pub fn handle_hook(call: &Call, request: HookRequest) -> Result<HookResponse, RequestError> {
    let session = HookSession::new(
        call.get_committer(),
        &call.state.sessions,
        &call.services.barrier,
        &call.services.recorder,
        &call.services.state_directory.path,
        &request,
    );
    let build_call_in = |directory: &Path| {
        call.with_caller(Caller {
            cwd: directory.into(),
            ..call.caller.clone()
        })
    };

    let mut response = HookResponse::default();
    match &request.step {
        HookEvent::Prompt(prompt) => {
            let reverted_paths = session.begin_turn(prompt)?;
            response.text = format_revert_notice(&reverted_paths, &call.paths);
            watch_repository(call)?;
        }
        HookEvent::ToolStart(tool_call) => {
            let tool_call = session.resolve_tool_call(tool_call)?;
            let project_call = build_call_in(&tool_call.project_directory);
            let risk = session.start_tool_call(&project_call.get_committer(), tool_call)?;
            response.confirmation = risk.map(|risk| build_confirmation(&risk, &project_call.paths));
        }
        HookEvent::ToolEnd(tool_call) => {
            let tool_call = session.resolve_tool_call(tool_call)?;
            let project_call = build_call_in(&tool_call.project_directory);
            let outcome = session.end_tool_call(&project_call.get_committer(), tool_call)?;
            response.user_message = outcome.deleted_settings_path.map(|path| format!("This call deleted {}, which holds belay's hooks, so later turns may not be recorded. Run `belay undo --turn` or `belay setup` to restore them.", project_call.paths.to_display_path(&path)));
            let paths = &project_call.paths;
            let notices = outcome
                .concurrent_edits
                .iter()
                .map(|edit| format_concurrent_edit(edit, paths));
            response.text = outcome
                .edit_feedback
                .map(|feedback| format_feedback(feedback, project_call.get_history()))
                .into_iter()
                .chain(
                    outcome
                        .edit_notices
                        .iter()
                        .map(|notice| notice.format_text(paths)),
                )
                .chain(notices)
                .reduce(|text, notice| format!("{text}\n{notice}"))
                .or_else(|| response.user_message.clone());
        }
        HookEvent::PermissionRequest(reference) => session.mark_call_waiting(reference.as_ref()),
        HookEvent::ToolDenied(reference) => session.discard_denied_call(reference.as_ref())?,
        HookEvent::FilesRead(paths) => session.record_reads(paths)?,
        HookEvent::BatchEnd => session.end_batch()?,
        HookEvent::Stop => {
            response.text = format_broken_files(&session.take_broken_files()?, &call.paths);
            session.stop_agent()?;
        }
        HookEvent::SessionEnd => session.end_session()?,
    }
    Ok(response)
}

/// Watches the caller's root if it is a git work tree, since users with global hooks do not run `belay watch` in each.
fn watch_repository(call: &Call) -> Result<(), RequestError> {
    let root = &call.paths.root;
    if root.join(GIT_DIRECTORY_NAME).exists() {
        call.services
            .get_watch_starter()
            .ensure_watched(root, &|done, total| call.send_progress(done, total))?;
    }
    Ok(())
}

/// Returns `None` if `reverted_paths` is empty. Quotes no content, so that it is safe for an ignored file.
fn format_revert_notice(reverted_paths: &[PathBuf], paths: &PathResolver) -> Option<String> {
    let names = reverted_paths
        .iter()
        .map(|path| format!("{:?}", paths.to_display_path(path).to_string()));
    (!reverted_paths.is_empty()).then(|| {
        format!(
            "Since the previous prompt, belay reverted or restored changes in these files: {}. \
             Read them again before you rely on their content, and do not repeat a reverted change unless the user asks.",
            format_list(names, MAX_LISTED_REVERTED_FILES)
        )
    })
}

fn build_confirmation(risk: &RiskyCommand, paths: &PathResolver) -> Confirmation {
    let format_loss = |loss: &ExpectedLoss| {
        let size = ByteSize(loss.byte_count);
        let size = if loss.is_exact {
            size.to_string()
        } else {
            "too many files to examine".into()
        };
        format!("{} ({size})", paths.to_display_path(&loss.path))
    };
    let mut descriptions: Vec<String> = risk
        .losses
        .iter()
        .take(MAX_LISTED_LOSSES)
        .map(format_loss)
        .collect();
    if risk.losses.len() > MAX_LISTED_LOSSES {
        descriptions.push(format!(
            "and {} more paths",
            risk.losses.len() - MAX_LISTED_LOSSES
        ));
    }

    let reason = format!(
        "This command would destroy content that belay cannot restore: {}.",
        descriptions.join(", ")
    );
    if risk.is_denied {
        Confirmation::Deny(format!(
            "{reason} Ask the user first. If they agree, run exactly the same command again."
        ))
    } else {
        Confirmation::Ask(reason)
    }
}

fn format_feedback(feedback: EditFeedback, history: History) -> String {
    let violations: Vec<String> = feedback
        .violations
        .iter()
        .map(|file| format_violation(file, history))
        .collect();
    let violations = violations.join("\n");

    let failure_reason = match feedback.outcome {
        EditOutcome::Kept => {
            return format!("belay kept this edit, but it failed a guard. Check it.\n{violations}");
        }
        EditOutcome::Reverted => {
            return format!(
                "belay reverted this edit, so the file has its previous content.\n{violations}\n\
                 If the edit is intended, make exactly the same edit again and belay will keep it."
            );
        }
        EditOutcome::RevertIncomplete(unreverted) => {
            format!("{}: {}", unreverted.path, unreverted.reason)
        }
        EditOutcome::RevertFailed(error) => RequestError::from(*error).to_string(),
    };
    format!(
        "This edit failed a guard, and belay could not revert it ({failure_reason}). Check it.\n{violations}"
    )
}

/// Quotes no content, so that it is safe for an ignored or external file.
fn format_concurrent_edit(edit: &ConcurrentEdit, paths: &PathResolver) -> String {
    let ranges = edit
        .line_ranges
        .iter()
        .map(|range| match range.start() == range.end() {
            true => format!("line {}", range.start()),
            false => format!("lines {}-{}", range.start(), range.end()),
        });
    let agent = &edit.other_agent;
    let session = agent
        .session_id
        .as_deref()
        .map_or_default(|id| format!(", session {}", abbreviate_session_id(id, [])));
    format!(
        "belay kept your edit of {} ({}), but it replaces or adjoins lines that another agent ({}{session}) wrote recently. \
         That agent may still be working there. Check that your edit preserves its change.",
        paths.to_display_path(&edit.path),
        format_list(ranges, MAX_LISTED_LINE_RANGES),
        agent.name
    )
}

/// Omits the hint about the `allow` field, which the agent's own tools do not have.
fn format_violation(file: &FileViolation, history: History) -> String {
    let paths = history.paths;
    let mut error = relativize_error_paths(
        file.violation
            .to_error_without_allow_hint()
            .with_path(&file.path),
        paths,
    );
    if !file.path.starts_with(&paths.root)
        || VisibilityFilter::new(history).is_path_hidden(&file.path)
    {
        // The message can quote the file.
        error.message = "the edit violates a guard".into();
    }
    let location = error
        .details
        .start_line
        .map(|line| format!(" (line {line})"))
        .unwrap_or_default();
    format!(
        "{error}{location} [{}]. {}",
        error.error_code, file.violation.advice
    )
}
