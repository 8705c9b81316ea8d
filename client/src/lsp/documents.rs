//! Reports the editor's open and saved files to the daemon, which attributes those saves to the user.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::Duration,
};

use belay_proto::{
    ContentHash, StateDirectory,
    hook::{EditorEvent, EditorRequest},
};
use sha2::{Digest, Sha256};

use super::lines::is_same_text;
use crate::{Result, daemon::Connection};

/// How long the server delays its exit for reports that the daemon has not yet answered.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

enum Report {
    Open,
    /// Contains the document's text, if the editor sent it.
    Save(Option<String>),
    Close,
}

/// Sends reports in order from its own thread, so that a slow daemon never delays the editor.
pub struct DocumentReporter {
    /// Maps each open document to whether it has changed since it was opened or saved.
    open_documents: HashMap<PathBuf, bool>,
    report_sender: mpsc::Sender<(PathBuf, Report)>,
    /// Receives a message when the thread has sent its last report.
    exit_receiver: mpsc::Receiver<()>,
}

impl DocumentReporter {
    pub fn spawn() -> Self {
        let (report_sender, report_receiver) = mpsc::channel::<(PathBuf, Report)>();
        let (exit_sender, exit_receiver) = mpsc::channel();
        thread::spawn(move || {
            for (path, report) in report_receiver {
                // Without the report, the daemon attributes the save by its other evidence.
                send_report(&path, report).ok();
            }
            exit_sender.send(()).ok();
        });
        Self {
            open_documents: HashMap::new(),
            report_sender,
            exit_receiver,
        }
    }

    pub fn report_open(&mut self, path: PathBuf) {
        self.open_documents.insert(path.clone(), false);
        self.queue_report(path, Report::Open);
    }

    /// Repeats the open report at the first change before each save, because the daemon may have restarted.
    pub fn report_change(&mut self, path: PathBuf) {
        if self.open_documents.insert(path.clone(), true) != Some(true) {
            self.queue_report(path, Report::Open);
        }
    }

    pub fn report_save(&mut self, path: PathBuf, text: Option<String>) {
        self.open_documents.insert(path.clone(), false);
        self.queue_report(path, Report::Save(text));
    }

    pub fn report_close(&mut self, path: PathBuf) {
        self.open_documents.remove(&path);
        self.queue_report(path, Report::Close);
    }

    /// Reports all open documents as closed, and waits up to [`EXIT_TIMEOUT`] for the queued reports.
    pub fn close_all_documents(self) {
        for path in self.open_documents.keys() {
            self.queue_report(path.clone(), Report::Close);
        }
        drop(self.report_sender);
        self.exit_receiver.recv_timeout(EXIT_TIMEOUT).ok();
    }

    fn queue_report(&self, path: PathBuf, report: Report) {
        self.report_sender.send((path, report)).ok();
    }
}

/// Sends `report` if a daemon is running. Starting one would undo the user's `belay daemon stop` at the next keystroke.
fn send_report(path: &Path, report: Report) -> Result<()> {
    let Some(mut connection) = Connection::open_if_running(&StateDirectory::from_env()?)? else {
        return Ok(());
    };
    let event = match report {
        Report::Open => EditorEvent::Open,
        Report::Save(None) => EditorEvent::Save(None),
        Report::Save(Some(text)) => EditorEvent::Save(compute_saved_hash(&text, &fs::read(path)?)),
        Report::Close => EditorEvent::Close,
    };
    connection.caller.cwd = path.parent().unwrap_or(path).into();
    let request = EditorRequest {
        path: path.into(),
        event,
    };
    connection.send_without_retry(request).unwrap_or(Ok(()))
}

/// Returns the hash of the bytes that the editor wrote for `text`, given the current `file_bytes`.
///
/// The protocol does not specify how `text` is stored. If `file_bytes` differ from it in more than a byte order mark
/// and line terminators, another program has replaced the file, and the result does not match the file.
/// Returns `None` if the file is not UTF-8, because its encoding is unknown.
fn compute_saved_hash(text: &str, file_bytes: &[u8]) -> Option<ContentHash> {
    // UTF-16 without a byte order mark can be valid UTF-8, but it contains NUL bytes.
    let file_text = str::from_utf8(file_bytes)
        .ok()
        .filter(|file_text| !file_text.contains('\0'))?;
    let is_saved_text = is_same_text(file_text, text);
    let saved_text = if is_saved_text { file_text } else { text };
    Some(ContentHash(Sha256::digest(saved_text).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_hash(text: &str) -> Option<ContentHash> {
        Some(ContentHash(Sha256::digest(text).into()))
    }

    #[test]
    fn compute_saved_hash_matches_file_when_only_representation_differs() {
        for file_text in ["ä\nb\n", "ä\r\nb\r\n", "ä\rb\r", "\u{feff}ä\nb\n", "ä\nb"] {
            let hash = compute_saved_hash("ä\nb\n", file_text.as_bytes());
            assert_eq!(hash, compute_hash(file_text), "{file_text:?}");
        }
    }

    #[test]
    fn compute_saved_hash_differs_from_file_when_file_was_replaced() {
        assert_eq!(compute_saved_hash("a\n", b"b\n"), compute_hash("a\n"));
    }

    #[test]
    fn compute_saved_hash_returns_none_when_file_is_not_utf8() {
        assert_eq!(compute_saved_hash("ä\n", b"\xe4\n"), None);
        assert_eq!(compute_saved_hash("a\n", b"a\0\n\0"), None);
    }
}
