//! Turns one workspace's file events into queued paths and cookie messages.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, mpsc},
};

use notify::{EventKind, event::ModifyKind};
use parking_lot::Mutex;

use crate::watcher::debounce::{DebounceQueue, ScanDepth};

/// The receiver of one workspace's events. Its methods run on the shared event thread.
pub struct Subscriber {
    pub root: PathBuf,
    pub cookie_directory: PathBuf,
    pub queue: Arc<DebounceQueue>,
    pub cookie_sender: mpsc::Sender<CookieMessage>,
    /// Distinguishes a deleted root from a renamed or unmounted one. The root's own event cannot:
    /// it is not sent while a process has the root as its working directory.
    pub deleted_root_entries: Mutex<HashSet<PathBuf>>,
}

pub enum CookieMessage {
    Arrived(PathBuf),
    /// The event queue overflowed, so a cookie's event can be lost.
    EventsLost,
}

impl Subscriber {
    pub fn handle_event(&self, path: PathBuf, kind: EventKind) {
        if path.starts_with(&self.cookie_directory) {
            if kind.is_create() {
                self.send_cookie_message(CookieMessage::Arrived(path));
            }
        } else if path.starts_with(&self.root) {
            self.queue_path(path, kind);
        } else if self.root.starts_with(&path) {
            // An ancestor of the missing root has changed.
            self.queue
                .push_path(self.root.clone(), ScanDepth::Recursive);
        }
    }

    pub fn handle_lost_events(&self) {
        tracing::warn!(root = ?self.root, "events were lost: rescanning");
        self.queue
            .push_path(self.root.clone(), ScanDepth::Recursive);
        self.send_cookie_message(CookieMessage::EventsLost);
    }

    fn queue_path(&self, path: PathBuf, kind: EventKind) {
        if !kind.is_access() && path.parent() == Some(&self.root) {
            let mut deleted_entries = self.deleted_root_entries.lock();
            if kind.is_remove() {
                deleted_entries.insert(path.clone());
            } else {
                deleted_entries.remove(&path);
            }
        }

        match kind {
            EventKind::Access(_)
            | EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)) => {
                self.queue.push_path(path, ScanDepth::Entry)
            }
            EventKind::Modify(ModifyKind::Name(_)) => self.queue.push_renamed_path(path),
            _ => self.queue.push_path(path, ScanDepth::Recursive),
        }
    }

    fn send_cookie_message(&self, message: CookieMessage) {
        // Sending fails only after the `EventSource` is dropped.
        _ = self.cookie_sender.send(message);
    }
}
