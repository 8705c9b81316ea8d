//! Answers the requests about pending hunks: code actions, lenses, hovers and their commands.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::SystemTime,
};

use belay_proto::{
    RequestError,
    request::WaitForJournalRequest,
    review::{AcceptHunksRequest, HunkSelector, PendingFile, RejectHunksRequest},
};
use gen_lsp_types::{CodeAction, CodeActionKind, Command, ExecuteCommandParams, Range};
use lsp_server::{ErrorCode, Request, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    DocumentParams, Input,
    actions::{check_complete, open_editor_connection},
    buffers::BufferStore,
    build_response,
    hunks::{
        FileView, HunkView, fetch_pending_files, find_agent_line, find_existing_directory,
        open_query_connection,
    },
};
use crate::{Result, output::style::escape_line, uri::parse_file_uri};

const KEEP_HUNK: &str = "belay.keepHunk";
const UNDO_HUNK: &str = "belay.undoHunk";
const KEEP_FILE: &str = "belay.keepFile";
const UNDO_FILE: &str = "belay.undoFile";
pub const REVIEW_COMMANDS: [&str; 4] = [KEEP_HUNK, UNDO_HUNK, KEEP_FILE, UNDO_FILE];

/// A request, with the code actions of diagnostics that its response must include.
pub type ReviewJob = (Request, Vec<CodeAction>);

#[derive(Deserialize)]
struct PendingHunksParams {
    uri: Option<String>,
}

/// A file's pending hunks are unchanged while this is equal.
#[derive(PartialEq)]
struct CacheKey {
    path: PathBuf,
    journal_position: u64,
    modification_time: Option<SystemTime>,
}

/// Runs on its own thread, because each request waits for the daemon.
pub struct ReviewWorker {
    roots: Vec<PathBuf>,
    buffers: BufferStore,
    inputs: mpsc::Sender<Input>,
    /// Editors request code actions at every cursor move.
    cached_file: Option<(CacheKey, Option<PendingFile>)>,
}

impl ReviewWorker {
    /// Starts the thread, which answers jobs in order and passes the responses to `inputs`.
    pub fn spawn(
        roots: Vec<PathBuf>,
        buffers: BufferStore,
        inputs: mpsc::Sender<Input>,
    ) -> mpsc::Sender<ReviewJob> {
        let (sender, receiver) = mpsc::channel();
        let mut worker = Self {
            roots,
            buffers,
            inputs,
            cached_file: None,
        };
        thread::spawn(move || {
            for job in receiver {
                let response = worker.handle_job(job);
                worker.inputs.send(Input::Outgoing(response.into())).ok();
            }
        });
        sender
    }

    fn handle_job(&mut self, (Request { id, method, params }, mut actions): ReviewJob) -> Response {
        match &*method {
            "textDocument/codeAction" => build_response(id, params, |params| {
                actions.extend(self.list_code_actions(&params));
                actions
            }),
            "textDocument/codeLens" => {
                build_response(id, params, |params| self.list_code_lenses(&params))
            }
            "textDocument/hover" => build_response(id, params, |params| self.build_hover(&params)),
            "workspace/executeCommand" => build_response(id, params, |params| {
                if let Err(error) = self.execute_command(&params) {
                    self.inputs.send(Input::Failure(error)).ok();
                }
            }),
            _ => match serde_json::from_value::<Option<PendingHunksParams>>(params) {
                Ok(params) => match self.list_pending_files(params.and_then(|params| params.uri)) {
                    Ok(files) => Response::new_ok(id, json!({"files": files})),
                    Err(error) => {
                        Response::new_err(id, ErrorCode::RequestFailed as i32, error.to_string())
                    }
                },
                Err(error) => {
                    Response::new_err(id, ErrorCode::InvalidParams as i32, error.to_string())
                }
            },
        }
    }

    fn list_pending_files(&self, uri: Option<String>) -> Result<Vec<FileView>> {
        let paths = uri.map_or_else(
            || self.roots.clone(),
            |uri| parse_file_uri(&uri).into_iter().collect(),
        );
        let mut views = Vec::new();
        for path in paths {
            views.extend(
                fetch_pending_files(&path)?
                    .iter()
                    .map(|(path, file)| FileView::new(path, file, &self.buffers)),
            );
        }
        Ok(views)
    }

    fn list_code_actions(&mut self, params: &DocumentParams) -> Vec<CodeAction> {
        let uri = &params.text_document.uri.0;
        if !params.context.includes_quick_fixes() {
            return Vec::new();
        }
        let hunks = self.list_hunks(uri);
        let selected_hunks: Vec<_> = hunks
            .iter()
            .filter(|hunk| hunk.overlaps_selection(params.range))
            .collect();
        let mut commands: Vec<_> = selected_hunks
            .iter()
            .flat_map(|hunk| build_hunk_commands(uri, hunk))
            .collect();
        if selected_hunks.len() > 1 {
            for (command, hunk) in commands
                .iter_mut()
                .zip(selected_hunks.iter().flat_map(|hunk| [hunk; 2]))
            {
                command.title += &format!(" (line {})", hunk.range.start.line + 1);
            }
        }
        if !selected_hunks.is_empty() && hunks.len() > 1 {
            commands.push(build_command("Keep all in this file", KEEP_FILE, &[uri]));
            commands.push(build_command("Undo all in this file", UNDO_FILE, &[uri]));
        }
        let build_action = |command: Command| CodeAction {
            title: command.title.clone(),
            kind: Some(CodeActionKind::QuickFix),
            command: Some(command),
            ..CodeAction::default()
        };
        commands.into_iter().map(build_action).collect()
    }

    fn list_code_lenses(&mut self, params: &DocumentParams) -> Vec<Value> {
        let uri = &params.text_document.uri.0;
        // A git commit can accept hunks before the journal has recorded it.
        self.cached_file = None;
        let build_lenses = |hunk: &HunkView| {
            // A lens must not span lines.
            let range = Range {
                end: hunk.range.start,
                ..hunk.range
            };
            build_hunk_commands(uri, hunk)
                .map(|command| json!({"range": range, "command": command}))
        };
        self.list_hunks(uri).iter().flat_map(build_lenses).collect()
    }

    /// Returns `None` also for a file without a history, which is no error to show at each hover.
    fn build_hover(&self, params: &DocumentParams) -> Option<Value> {
        let path = parse_file_uri(&params.text_document.uri.0)?;
        let line = find_agent_line(&path, params.position.line, &self.buffers).ok()??;
        let origin = line.turn.map_or(format!("change {}", line.change), |turn| {
            format!("turn {turn}")
        });
        let prompt = line
            .prompt
            .filter(|prompt| !prompt.is_empty())
            .map_or_default(|prompt| format!(": {prompt}"));
        let text = format!("{origin}, {}{prompt}", line.author);
        Some(json!({"contents": {"kind": "plaintext", "value": escape_line(&text)}}))
    }

    /// Returns no hunks after an error, because the editor asks unprompted. `belay/pendingHunks` reports it.
    fn list_hunks(&mut self, uri: &str) -> Vec<HunkView> {
        let Some(path) = parse_file_uri(uri) else {
            return Vec::new();
        };
        if self.refresh_cache(&path).is_err() {
            return Vec::new();
        }
        let file = self
            .cached_file
            .as_ref()
            .and_then(|(_, file)| file.as_ref());
        file.map_or_default(|file| FileView::new(&path, file, &self.buffers).hunks)
    }

    fn refresh_cache(&mut self, path: &Path) -> Result<()> {
        let cached_file = self.cached_file.take();
        let Some(response) = open_query_connection(path)?.and_then(|mut connection| {
            connection.send_without_retry(WaitForJournalRequest { position: u64::MAX })
        }) else {
            return Ok(());
        };
        let key = CacheKey {
            path: path.into(),
            journal_position: response?.position,
            modification_time: fs::metadata(path)
                .and_then(|metadata| metadata.modified())
                .ok(),
        };
        self.cached_file = match cached_file {
            Some((cached_key, file)) if cached_key == key => Some((key, file)),
            _ => Some((key, fetch_pending_files(path)?.pop().map(|(_, file)| file))),
        };
        Ok(())
    }

    fn execute_command(&self, params: &ExecuteCommandParams) -> Result<()> {
        let command = params.command.as_str();
        let get_argument = |index: usize| params.arguments.as_ref()?.get(index)?.as_str();
        let build_argument_error =
            |name| RequestError::invalid_request(format!("{command} requires {name}"));
        let path = get_argument(0)
            .and_then(parse_file_uri)
            .ok_or_else(|| build_argument_error("a `file:` URI as its first argument"))?;
        let mut connection = open_editor_connection(find_existing_directory(&path))?;

        let selector = if matches!(command, KEEP_HUNK | UNDO_HUNK) {
            let id = get_argument(1)
                .ok_or_else(|| build_argument_error("a hunk's id as its second argument"))?;
            if !fetch_pending_files(&path)?
                .iter()
                .flat_map(|(_, file)| &file.hunks)
                .any(|hunk| hunk.id == id)
            {
                return Err(RequestError::invalid_request(format!(
                    "hunk {id} is no longer pending in {}",
                    path.display()
                )));
            }
            HunkSelector::Id(id.into())
        } else {
            HunkSelector::Path(path.as_path().into())
        };
        let selectors = vec![selector];
        if matches!(command, KEEP_HUNK | KEEP_FILE) {
            return connection
                .send_request(AcceptHunksRequest { selectors })
                .map(drop);
        }
        self.buffers.check_saved(&path)?;
        check_complete(&connection.send_request(RejectHunksRequest {
            selectors,
            dry_run: false,
        })?)
    }
}

fn build_hunk_commands(uri: &str, hunk: &HunkView) -> [Command; 2] {
    [("Keep", KEEP_HUNK), ("Undo", UNDO_HUNK)]
        .map(|(title, command)| build_command(title, command, &[uri, &hunk.id]))
}

fn build_command(title: &str, command: &str, arguments: &[&str]) -> Command {
    Command {
        title: title.into(),
        tooltip: None,
        command: command.into(),
        arguments: Some(
            arguments
                .iter()
                .map(|argument| (*argument).into())
                .collect(),
        ),
    }
}
