//! Tells the editor that the journal has moved.

use std::{
    path::PathBuf,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use lsp_server::Notification;
use serde_json::{Value, json};

use super::{Input, build_editor_request, hunks::fetch_pending_files};
use crate::{Result, daemon::JournalSubscription};

/// Records are coalesced for this time, which doubles while the journal keeps moving.
const MIN_COALESCING_DELAY: Duration = Duration::from_millis(50);
const MAX_COALESCING_DELAY: Duration = Duration::from_secs(1);

pub struct JournalNotifier {
    pub roots: Vec<PathBuf>,
    /// Whether to send `belay/didChangeJournal`.
    pub sends_pending_count: bool,
    /// Whether the editor supports `workspace/codeLens/refresh`.
    pub refreshes_lenses: bool,
    pub inputs: mpsc::Sender<Input>,
}

impl JournalNotifier {
    /// Starts the thread, unless the editor has asked for neither message.
    pub fn spawn(self) {
        if self.sends_pending_count || self.refreshes_lenses {
            thread::spawn(move || {
                if let Err(error) = self.forward_journal_moves() {
                    self.inputs.send(Input::Failure(error)).ok();
                }
            });
        }
    }

    fn forward_journal_moves(&self) -> Result<()> {
        // All workspaces share one journal.
        let Some(root) = self.roots.first() else {
            return Ok(());
        };
        let mut subscription = JournalSubscription::open(root)?;
        let mut delay = MIN_COALESCING_DELAY;
        loop {
            self.send_pending_count();
            let wait_start = Instant::now();
            subscription.wait_for_record()?;
            delay = if wait_start.elapsed() < delay {
                MAX_COALESCING_DELAY.min(2 * delay)
            } else {
                MIN_COALESCING_DELAY
            };
            thread::sleep(delay);
            subscription.skip_to_end()?;
            if self.refreshes_lenses {
                let request = build_editor_request("workspace/codeLens/refresh", Value::Null);
                self.inputs.send(Input::Outgoing(request.into())).ok();
            }
        }
    }

    fn send_pending_count(&self) {
        if !self.sends_pending_count {
            return;
        }
        // A root that fails adds nothing. The editor gets its error from `belay/pendingHunks`.
        let count_hunks = |root: &PathBuf| {
            fetch_pending_files(root).map_or(0, |files| {
                files.iter().map(|(_, file)| file.hunks.len()).sum()
            })
        };
        let pending_count: usize = self.roots.iter().map(count_hunks).sum();
        let notification = Notification::new(
            "belay/didChangeJournal".into(),
            json!({"pendingCount": pending_count}),
        );
        self.inputs.send(Input::Outgoing(notification.into())).ok();
    }
}
