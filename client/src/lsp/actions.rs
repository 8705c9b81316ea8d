//! The code actions of a diagnostic.

use std::{fs, path::Path};

use belay_proto::{
    GuardKind, RequestError,
    request::{ApplyRequest, TypedRequest, UndoRequest, UndoTarget},
    response::{RejectedEdit, WriteResponse},
};
use gen_lsp_types::{
    CodeAction, CodeActionKind, Command, ExecuteCommandParams, MessageType, ShowDocumentParams, Uri,
};

use super::{
    EDITOR_AUTHOR, Server, build_editor_request,
    diagnostics::{DiagnosticKind, EditDiagnostic, fetch_file_diff},
};
use crate::{
    Result,
    daemon::Connection,
    output::{error::format_error, style::Styler},
    uri::format_file_uri,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    ShowDiff,
    Undo,
    ForceApply,
    Dismiss,
}

impl Action {
    pub const ALL: [Self; 4] = [Self::ShowDiff, Self::Undo, Self::ForceApply, Self::Dismiss];

    pub fn get_command_id(self) -> &'static str {
        match self {
            Self::ShowDiff => "belay.diff",
            Self::Undo => "belay.undo",
            Self::ForceApply => "belay.apply",
            Self::Dismiss => "belay.dismiss",
        }
    }

    fn get_title(self) -> &'static str {
        match self {
            Self::ShowDiff => "belay: show the diff",
            Self::Undo => "belay: undo the edit",
            Self::ForceApply => "belay: apply the edit after all",
            Self::Dismiss => "belay: dismiss",
        }
    }
}

/// Builds the code actions that apply to `diagnostic`.
pub fn build_code_actions(diagnostic: &EditDiagnostic) -> Vec<CodeAction> {
    let actions: &[Action] = match diagnostic.kind {
        DiagnosticKind::Rejected(None) => &[Action::Dismiss],
        DiagnosticKind::Rejected(Some(_)) | DiagnosticKind::Reverted(_) => {
            &[Action::ShowDiff, Action::ForceApply, Action::Dismiss]
        }
        DiagnosticKind::GuardWarning(_) | DiagnosticKind::ForceApplied(_) => {
            &[Action::ShowDiff, Action::Undo, Action::Dismiss]
        }
    };

    actions
        .iter()
        .map(|action| CodeAction {
            title: action.get_title().into(),
            kind: Some(CodeActionKind::QuickFix),
            diagnostics: Some(vec![diagnostic.to_lsp()]),
            command: Some(Command {
                title: action.get_title().into(),
                tooltip: None,
                command: action.get_command_id().into(),
                arguments: Some(vec![diagnostic.id.into()]),
            }),
            ..CodeAction::default()
        })
        .collect()
}

impl Server {
    /// Runs a code action's command, whose first argument is the id of a diagnostic.
    pub(super) fn execute_command(&mut self, params: &ExecuteCommandParams) -> Result<()> {
        let id = params
            .arguments
            .iter()
            .flatten()
            .next()
            .and_then(|argument| argument.as_u64());
        let diagnostic = id
            .and_then(|id| self.diagnostics.get(id))
            .cloned()
            .ok_or_else(|| RequestError::invalid_request("the diagnostic no longer exists"))?;
        let action = Action::ALL
            .into_iter()
            .find(|action| action.get_command_id() == params.command);

        let response = match (action, &diagnostic.kind) {
            (Some(Action::ShowDiff), _) => return self.show_diff(&diagnostic),
            (Some(Action::Dismiss), _) => WriteResponse::default(),
            (Some(Action::ForceApply), DiagnosticKind::Rejected(Some(edit))) => self
                .send_write_request(&edit.cwd, |dry_run| ApplyRequest {
                    dry_run,
                    ..build_forced_request(edit)
                })?,
            // Undoing the change that reverted an edit applies the edit again.
            (Some(Action::ForceApply), DiagnosticKind::Reverted(change))
            | (
                Some(Action::Undo),
                DiagnosticKind::GuardWarning(change) | DiagnosticKind::ForceApplied(change),
            ) => self.send_write_request(&diagnostic.root, |dry_run| UndoRequest {
                dry_run,
                target: UndoTarget::Id(*change),
                ..UndoRequest::default()
            })?,
            _ => {
                return Err(RequestError::invalid_request(format!(
                    "{} does not apply to this diagnostic",
                    params.command
                )));
            }
        };
        check_complete(&response)?;

        self.diagnostics.remove(diagnostic.id);
        if let Some(change) = response.change {
            self.show_message(MessageType::Info, &format!("done, as change {change}"));
            if action == Some(Action::ForceApply) {
                self.diagnostics.insert(EditDiagnostic {
                    message: "this edit was applied after all".into(),
                    kind: DiagnosticKind::ForceApplied(change),
                    ..diagnostic.clone()
                });
            }
        }
        self.publish_diagnostics(&diagnostic.path);
        Ok(())
    }

    /// Sends the request that `build_request` returns for a `dry_run` value, unless it writes a file with unsaved edits.
    fn send_write_request<R: TypedRequest<Response = WriteResponse>>(
        &self,
        directory: &Path,
        build_request: impl Fn(bool) -> R,
    ) -> Result<WriteResponse> {
        let mut connection = open_editor_connection(directory)?;
        for file in connection.send_request(build_request(true))?.files {
            for path in [&file.path].into_iter().chain(&file.moved_from) {
                self.buffers.check_saved(&path.resolve_against(directory))?;
            }
        }
        connection.send_request(build_request(false))
    }

    /// Writes the diff of `diagnostic` to a temporary file and asks the editor to open it, or else shows its path.
    fn show_diff(&self, diagnostic: &EditDiagnostic) -> Result<()> {
        let diff = match &diagnostic.kind {
            DiagnosticKind::Rejected(Some(edit)) => preview_rejected_edit(edit),
            DiagnosticKind::Rejected(None) => diagnostic.message.clone(),
            DiagnosticKind::Reverted(change)
            | DiagnosticKind::GuardWarning(change)
            | DiagnosticKind::ForceApplied(change) => {
                fetch_file_diff(&diagnostic.root, *change, &diagnostic.path)?
            }
        };
        let path = self
            .temp_directory
            .path()
            .join(format!("{}.diff", diagnostic.id));
        fs::write(&path, diff)?;
        if !self.can_show_document {
            let message = format!("the diff is in {}", path.display());
            self.show_message(MessageType::Info, &message);
            return Ok(());
        }

        let params = ShowDocumentParams {
            uri: Uri(format_file_uri(&path)),
            external: None,
            take_focus: Some(true),
            selection: None,
        };
        self.send_message(build_editor_request("window/showDocument", params));
        Ok(())
    }
}

/// Returns the diff that forcing `edit` would cause, or else its error and original input.
fn preview_rejected_edit(edit: &RejectedEdit) -> String {
    let request = ApplyRequest {
        dry_run: true,
        ..build_forced_request(edit)
    };
    let response = open_editor_connection(&edit.cwd)
        .and_then(|mut connection| connection.send_request(request));
    response
        .ok()
        .and_then(|response| response.diff)
        .unwrap_or_else(|| {
            format!(
                "{}\n{}",
                format_error(&edit.error, Styler::PLAIN),
                String::from_utf8_lossy(&edit.request.input)
            )
        })
}

/// Builds a request that repeats `edit` without guards, and merges it if its hash is stale.
fn build_forced_request(edit: &RejectedEdit) -> ApplyRequest {
    ApplyRequest {
        allow: GuardKind::list_all(),
        retry: true,
        dry_run: false,
        ..edit.request.clone()
    }
}

/// Fails if `response` lists a path that was not reverted.
pub fn check_complete(response: &WriteResponse) -> Result<()> {
    response.incomplete.first().map_or(Ok(()), |unreverted| {
        Err(
            RequestError::invalid_request(format!("not reverted: {}", unreverted.reason))
                .with_path(unreverted.path.clone()),
        )
    })
}

pub fn open_editor_connection(directory: &Path) -> Result<Connection> {
    let mut connection = Connection::open_in(directory)?;
    connection.caller.author = EDITOR_AUTHOR.into();
    Ok(connection)
}
