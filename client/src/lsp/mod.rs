//! `belay lsp`: the protocol and the main loop.
//!
//! [`diagnostics`] converts journal events to diagnostics, and [`actions`] implements their code actions.
//! [`documents`] reports the user's saves, and [`review`] serves pending hunks. Each has its own thread.

mod actions;
mod buffers;
mod diagnostics;
mod documents;
mod hunks;
mod lines;
mod notifications;
mod review;

use std::{
    env, io,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

use belay_proto::{RequestError, event::Event, request::EventsRequest};
use gen_lsp_types::{
    CodeAction, CodeActionProvider, CodeLensOptions, ExecuteCommandOptions, ExecuteCommandParams,
    HoverProvider, InitializeResult, MessageType, Position, PublishDiagnosticsParams, Range, Save,
    SaveOptions, ServerCapabilities, ServerInfo, ShowMessageParams, TextDocumentSync,
    TextDocumentSyncKind, TextDocumentSyncOptions, Uri,
};
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, RequestId, Response};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use self::{
    actions::Action,
    buffers::{BufferStore, ContentChange},
    diagnostics::{DiagnosticStore, EditDiagnostic, EditNotice, NoticeKind},
    documents::DocumentReporter,
    notifications::JournalNotifier,
    review::{REVIEW_COMMANDS, ReviewJob, ReviewWorker},
};
use crate::{
    Result,
    daemon::JournalSubscription,
    output::style::escape_line,
    uri::{format_file_uri, parse_file_uri},
};

/// The author of the changes that the user makes through code actions.
const EDITOR_AUTHOR: &str = "editor";

/// An input of the main loop.
enum Input {
    Editor(Message),
    Opened(PathBuf),
    /// A message from another thread for the editor.
    Outgoing(Message),
    Closed,
    /// New journal events, with paths relative to `root`.
    Events {
        root: PathBuf,
        events: Vec<Event>,
    },
    Failure(RequestError),
}

/// The used fields of the `textDocument/` messages. Others may be missing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DocumentParams {
    text_document: Document,
    #[serde(default)]
    position: Position,
    #[serde(default)]
    content_changes: Vec<ContentChange>,
    #[serde(default)]
    range: Range,
    #[serde(default)]
    context: ActionContext,
    /// The saved text, in `textDocument/didSave`.
    text: Option<String>,
}

#[derive(Deserialize)]
struct Document {
    uri: Uri,
    /// The initial text, in `textDocument/didOpen`.
    #[serde(default)]
    text: String,
}

#[derive(Default, Deserialize)]
struct ActionContext {
    /// The requested kinds of code actions. The empty kind includes all others.
    only: Option<Vec<String>>,
}

impl ActionContext {
    fn includes_quick_fixes(&self) -> bool {
        self.only.as_ref().is_none_or(|kinds| {
            kinds
                .iter()
                .any(|kind| matches!(kind.as_str(), "" | "quickfix"))
        })
    }
}

struct Server {
    editor: Connection,
    diagnostics: DiagnosticStore,
    buffers: BufferStore,
    review_jobs: mpsc::Sender<ReviewJob>,
    /// Whether the editor has asked for the `belay/` notifications.
    sends_notifications: bool,
    /// Whether the editor supports `window/showDocument`.
    can_show_document: bool,
    is_shut_down: bool,
    /// Contains the diff files that the editor is asked to open.
    temp_directory: tempfile::TempDir,
}

/// Serves LSP on stdin and stdout until the editor exits.
pub fn run() -> Result<()> {
    let (editor, io_threads) = Connection::stdio();
    let (request_id, params) = editor.initialize_start().map_err(io::Error::other)?;

    let (sender, receiver) = mpsc::channel();
    let roots = list_workspace_roots(&params);
    for root in &roots {
        spawn_subscription(root.clone(), sender.clone());
    }
    let result = serde_json::to_value(build_initialize_result()).map_err(io::Error::other)?;
    editor
        .initialize_finish(request_id, result)
        .map_err(io::Error::other)?;

    let sends_notifications = params["initializationOptions"]["notifications"] == true;
    let notifier = JournalNotifier {
        roots: roots.clone(),
        sends_pending_count: sends_notifications,
        refreshes_lenses: params["capabilities"]["workspace"]["codeLens"]["refreshSupport"] == true,
        inputs: sender.clone(),
    };
    notifier.spawn();
    let buffers = BufferStore::default();
    let review_jobs = ReviewWorker::spawn(roots, buffers.clone(), sender.clone());
    let reader_thread = thread::spawn({
        let (messages, buffers) = (editor.receiver.clone(), buffers.clone());
        move || read_messages(messages, &buffers, &sender)
    });

    let mut server = Server {
        editor,
        diagnostics: DiagnosticStore::default(),
        buffers,
        review_jobs,
        sends_notifications,
        can_show_document: params["capabilities"]["window"]["showDocument"]["support"] == true,
        is_shut_down: false,
        temp_directory: tempfile::Builder::new().prefix("belay-").tempdir()?,
    };
    let result = server.process_inputs(receiver);
    reader_thread.join().ok();

    // This waits for the last response to be written. A write error means that the editor has already exited.
    drop(server.editor);
    io_threads.join().ok();
    result
}

/// Handles the notifications about documents, and forwards the other `messages` to `sender`.
///
/// It runs on its own thread, so that no request to the daemon delays the report of a save.
fn read_messages(
    messages: impl IntoIterator<Item = Message>,
    buffers: &BufferStore,
    sender: &mpsc::Sender<Input>,
) {
    let mut reporter = DocumentReporter::spawn();
    for message in messages {
        let input = match message {
            Message::Notification(notification) if notification.method != "exit" => {
                handle_document_notification(notification, buffers, &mut reporter)
            }
            message => Some(Input::Editor(message)),
        };
        if let Some(input) = input {
            sender.send(input).ok();
        }
    }
    sender.send(Input::Closed).ok();
    reporter.close_all_documents();
}

/// Updates `buffers` and reports to the daemon. Returns an input if the main loop must act too.
fn handle_document_notification(
    Notification { method, params }: Notification,
    buffers: &BufferStore,
    reporter: &mut DocumentReporter,
) -> Option<Input> {
    let params: DocumentParams = serde_json::from_value(params).ok()?;
    let path = parse_file_uri(&params.text_document.uri.0)?;
    match &*method {
        "textDocument/didOpen" => {
            reporter.report_open(path.clone());
            buffers.open_buffer(&path, params.text_document.text);
            return Some(Input::Opened(path));
        }
        "textDocument/didChange" => {
            buffers.apply_changes(&path, params.content_changes);
            reporter.report_change(path);
        }
        "textDocument/didSave" => {
            reporter.report_save(path.clone(), params.text.clone());
            buffers.mark_saved(&path, params.text);
        }
        "textDocument/didClose" => {
            buffers.close_buffer(&path);
            reporter.report_close(path);
        }
        _ => {}
    }
    None
}

fn build_editor_request(method: &str, params: impl Serialize) -> Request {
    Request::new(
        format!("belay-{}", fastrand::u64(..)).into(),
        method.into(),
        params,
    )
}

fn build_initialize_result() -> InitializeResult {
    let sync_options = TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(TextDocumentSyncKind::Incremental),
        save: Some(Save::SaveOptions(SaveOptions::new(Some(true)))),
        ..Default::default()
    };
    let commands = Action::ALL
        .map(Action::get_command_id)
        .into_iter()
        .chain(REVIEW_COMMANDS)
        .map(Into::into)
        .collect();

    InitializeResult {
        capabilities: ServerCapabilities {
            text_document_sync: Some(TextDocumentSync::Options(sync_options)),
            code_action_provider: Some(CodeActionProvider::Bool(true)),
            code_lens_provider: Some(CodeLensOptions::default()),
            hover_provider: Some(HoverProvider::Bool(true)),
            execute_command_provider: Some(ExecuteCommandOptions {
                commands,
                ..Default::default()
            }),
            ..Default::default()
        },
        server_info: Some(ServerInfo {
            name: "belay".into(),
            version: Some(env!("CARGO_PKG_VERSION").into()),
        }),
    }
}

/// Returns the outermost directories that the `initialize` parameters name, or else the current directory.
///
/// It reads only those fields, so that a client capability of an unexpected type cannot fail the start.
fn list_workspace_roots(params: &Value) -> Vec<PathBuf> {
    let workspace_uris = params["workspaceFolders"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|workspace| &workspace["uri"]);
    let mut roots: Vec<_> = workspace_uris
        .chain([&params["rootUri"]])
        .filter_map(|uri| parse_file_uri(uri.as_str()?))
        .collect();
    if roots.is_empty() {
        roots.extend(env::current_dir());
    }

    roots.sort();
    roots.dedup_by(|inner, outer| inner.starts_with(outer));
    roots
}

/// Forwards the events in `root` to `sender` from a new thread. The subscription starts before this returns.
fn spawn_subscription(root: PathBuf, sender: mpsc::Sender<Input>) {
    let subscription = JournalSubscription::open(&root);
    thread::spawn(move || {
        if let Err(error) =
            subscription.and_then(|subscription| forward_events(subscription, &root, &sender))
        {
            sender.send(Input::Failure(error)).ok();
        }
    });
}

fn forward_events(
    mut subscription: JournalSubscription,
    root: &Path,
    sender: &mpsc::Sender<Input>,
) -> Result<()> {
    let mut query = EventsRequest {
        after: subscription.get_position(),
        ..EventsRequest::default()
    };
    loop {
        let events = subscription.wait_for_events(&mut query)?;
        if sender
            .send(Input::Events {
                root: root.into(),
                events,
            })
            .is_err()
        {
            return Ok(());
        }
    }
}

/// Parses `params` and builds the response from the result of `handler`.
fn build_response<P: DeserializeOwned, R: Serialize>(
    id: RequestId,
    params: Value,
    handler: impl FnOnce(P) -> R,
) -> Response {
    match serde_json::from_value(params) {
        Ok(params) => Response::new_ok(id, handler(params)),
        Err(error) => Response::new_err(id, ErrorCode::InvalidParams as i32, error.to_string()),
    }
}

impl Server {
    /// Runs the main loop. It fails if the editor sends `exit` without `shutdown`, for which LSP requires status 1.
    fn process_inputs(&mut self, inputs: mpsc::Receiver<Input>) -> Result<()> {
        for input in inputs {
            match input {
                Input::Closed => break,
                Input::Editor(Message::Request(request)) => self.handle_request(request),
                Input::Editor(Message::Notification(notification))
                    if notification.method == "exit" =>
                {
                    return self.is_shut_down.then_some(()).ok_or_else(|| {
                        RequestError::invalid_request("the editor sent `exit` without `shutdown`")
                    });
                }
                Input::Outgoing(response @ Message::Response(_)) => self.send_message(response),
                _ if self.is_shut_down => {}
                Input::Outgoing(message) => self.send_message(message),
                Input::Opened(path) => self.publish_diagnostics(&path),
                Input::Editor(_) => {}
                Input::Events { root, events } => self.handle_events(&root, &events),
                Input::Failure(error) => self.show_message(MessageType::Error, &error.to_string()),
            }
        }
        Ok(())
    }

    fn handle_request(&mut self, request: Request) {
        let is_review_request = match &*request.method {
            "textDocument/codeAction"
            | "textDocument/codeLens"
            | "textDocument/hover"
            | "belay/pendingHunks" => true,
            "workspace/executeCommand" => REVIEW_COMMANDS
                .iter()
                .any(|command| request.params["command"] == *command),
            _ => false,
        };
        if is_review_request && !self.is_shut_down {
            // The worker answers invalid parameters with an error.
            let actions = DocumentParams::deserialize(&request.params)
                .map_or_default(|params| self.list_code_actions(&params));
            self.review_jobs.send((request, actions)).ok();
            return;
        }

        let Request { id, method, params } = request;
        let response = match &*method {
            _ if self.is_shut_down => Response::new_err(
                id,
                ErrorCode::InvalidRequest as i32,
                format!("received {method} after shutdown"),
            ),
            "shutdown" => {
                self.is_shut_down = true;
                Response::new_ok(id, ())
            }
            "workspace/executeCommand" => {
                build_response(id, params, |params: ExecuteCommandParams| {
                    if let Err(error) = self.execute_command(&params) {
                        self.show_message(MessageType::Error, &error.to_string());
                    }
                })
            }
            _ => Response::new_err(
                id,
                ErrorCode::MethodNotFound as i32,
                format!("unsupported method {method}"),
            ),
        };
        self.send_message(response);
    }

    /// Updates the diagnostics, and shows at most one message for the events of each daemon request.
    fn handle_events(&mut self, root: &Path, events: &[Event]) {
        for request_events in events.chunk_by(|left, right| left.id == right.id) {
            let update = self.diagnostics.process_events(root, request_events);
            for path in &update.changed_paths {
                self.publish_diagnostics(path);
            }
            if let Some(notice) = update.notice {
                self.send_notice(&notice);
            }
        }
    }

    /// Sends `notice` as `belay/editEvent` if the editor has asked for that. Otherwise it shows all but repairs.
    fn send_notice(&self, notice: &EditNotice) {
        if self.sends_notifications && notice.kind != NoticeKind::GuardWarning {
            let params = json!({"kind": notice.kind, "uri": format_file_uri(&notice.path), "message": escape_line(&notice.message)});
            self.send_message(Notification::new("belay/editEvent".into(), params));
        } else if notice.kind != NoticeKind::Repaired {
            self.show_message(MessageType::Warning, &notice.message);
        }
    }

    fn list_code_actions(&self, params: &DocumentParams) -> Vec<CodeAction> {
        let Some(path) = parse_file_uri(&params.text_document.uri.0) else {
            return Vec::new();
        };

        if !params.context.includes_quick_fixes() {
            return Vec::new();
        }

        let line_indexes = params.range.start.line..=params.range.end.line;
        self.diagnostics
            .list_in_file(&path)
            .filter(|diagnostic| line_indexes.contains(&diagnostic.line_index))
            .flat_map(actions::build_code_actions)
            .collect()
    }

    fn publish_diagnostics(&self, path: &Path) {
        let params = PublishDiagnosticsParams {
            uri: Uri(format_file_uri(path)),
            version: None,
            diagnostics: self
                .diagnostics
                .list_in_file(path)
                .map(EditDiagnostic::to_lsp)
                .collect(),
        };
        self.send_message(Notification::new(
            "textDocument/publishDiagnostics".into(),
            params,
        ));
    }

    fn show_message(&self, kind: MessageType, text: &str) {
        let message = format!("belay: {}", escape_line(text));
        self.send_message(Notification::new(
            "window/showMessage".into(),
            ShowMessageParams { kind, message },
        ));
    }

    fn send_message(&self, message: impl Into<Message>) {
        self.editor.sender.send(message.into()).ok();
    }
}
