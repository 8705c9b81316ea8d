//! Receives the operating system's file events for one workspace, and queues their paths.
//!
//! A cookie is a file in the state directory that marks a position in the event stream. When its
//! creation event arrives, all earlier events have arrived.

mod shared_watcher;
mod subscriber;

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    time::Duration,
};

use belay_platform::failpoint::evaluate_failpoint;
use belay_proto::StateDirectory;

use self::{
    shared_watcher::SHARED_WATCHER,
    subscriber::{CookieMessage, Subscriber},
};
use super::debounce::DebounceQueue;

/// inotify needs one watch for each directory, and orders its events. FSEvents watches a whole
/// tree, unordered.
const WATCHES_EACH_DIRECTORY: bool = cfg!(target_os = "linux");
const COOKIE_TIMEOUT: Duration = Duration::from_secs(2);

/// The watches of one workspace.
pub struct EventSource {
    subscriber: Arc<Subscriber>,
    /// Whether a tracked directory has no watch.
    has_missing_watch: bool,
    /// The ancestor that is watched while the root is missing.
    watched_ancestor: Option<PathBuf>,
    cookie_count: u64,
    cookie_receiver: mpsc::Receiver<CookieMessage>,
}

impl EventSource {
    /// Creates a source without watches. [`Self::prepare_full_scan`] starts it.
    pub fn new(state_directory: &StateDirectory, root: &Path, queue: Arc<DebounceQueue>) -> Self {
        let cookie_directory =
            get_cookie_root(state_directory).join(format!("{:016x}", fastrand::u64(..)));
        let (cookie_sender, cookie_receiver) = mpsc::channel();
        let subscriber = Subscriber {
            root: root.into(),
            cookie_directory,
            queue,
            cookie_sender,
            deleted_root_entries: Default::default(),
        };
        Self {
            subscriber: Arc::new(subscriber),
            has_missing_watch: true,
            watched_ancestor: None,
            cookie_count: 0,
            cookie_receiver,
        }
    }

    /// Returns whether a tracked directory has no watch, so that only a full scan finds all
    /// changes.
    pub fn needs_polling(&self) -> bool {
        self.has_missing_watch
    }

    /// Watches the cookie directory, and lets the scan retry every watch, since the limit can have risen.
    pub fn prepare_full_scan(&mut self) {
        let result = self.watch_cookie_directory();
        self.has_missing_watch = result
            .inspect_err(|error| tracing::debug!(%error, "cannot watch for file events"))
            .is_err();
        self.subscriber.deleted_root_entries.lock().clear();
    }

    /// Adds watches for `directories`. Call it before listing them, so that no write is missed in
    /// between.
    pub fn watch_directories<'a>(&mut self, directories: impl Iterator<Item = &'a Path>) {
        let directories: Vec<&Path> = directories
            .filter(|directory| WATCHES_EACH_DIRECTORY || *directory == self.subscriber.root)
            .collect();
        self.has_missing_watch |= evaluate_failpoint("watch_limit").is_err();
        if !self.has_missing_watch && !directories.is_empty() {
            self.has_missing_watch = SHARED_WATCHER
                .add_watches(&self.subscriber, &directories)
                .is_err();
        }
    }

    /// Watches a `directory` whose content is not stored.
    pub fn watch_unstored_directory(&mut self, directory: &Path) {
        if WATCHES_EACH_DIRECTORY && !self.has_missing_watch {
            // No version depends on this watch, so a failure does not make the workspace poll.
            _ = SHARED_WATCHER.add_watches(&self.subscriber, &[directory]);
        }
    }

    pub fn unwatch_directory(&mut self, directory: &Path) {
        if WATCHES_EACH_DIRECTORY {
            SHARED_WATCHER.remove_watch(&self.subscriber, directory);
        }
    }

    /// Replaces the watch on an ancestor of the root with one on `ancestor`. Returns whether there is such a watch.
    pub fn set_ancestor_watch(&mut self, ancestor: Option<&Path>) -> bool {
        if let Some(previous) = self.watched_ancestor.take()
            && Some(previous.as_path()) != ancestor
        {
            self.unwatch_directory(&previous);
        }
        self.watched_ancestor = ancestor
            .filter(|ancestor| {
                WATCHES_EACH_DIRECTORY
                    && SHARED_WATCHER
                        .add_watches(&self.subscriber, &[ancestor])
                        .is_ok()
            })
            .map(Path::to_owned);
        self.watched_ancestor.is_some()
    }

    /// Returns the entries of the root that were deleted since the last full scan.
    pub fn get_deleted_root_entries(&mut self) -> HashSet<PathBuf> {
        self.wait_for_cookie();
        self.subscriber.deleted_root_entries.lock().clone()
    }

    /// Blocks until all earlier events are in the queue. Returns `false` if that cannot be
    /// confirmed.
    pub fn wait_for_cookie(&mut self) -> bool {
        if !WATCHES_EACH_DIRECTORY || self.has_missing_watch {
            return false;
        }

        self.cookie_count += 1;
        let cookie_path = self
            .subscriber
            .cookie_directory
            .join(self.cookie_count.to_string());
        if File::create(&cookie_path)
            .and_then(|_| fs::remove_file(&cookie_path))
            .is_err()
        {
            return false;
        }

        loop {
            match self.cookie_receiver.recv_timeout(COOKIE_TIMEOUT) {
                Ok(CookieMessage::Arrived(path)) if path == cookie_path => return true,
                Ok(CookieMessage::Arrived(_earlier_cookie)) => {}
                Ok(CookieMessage::EventsLost) | Err(_) => return false,
            }
        }
    }

    fn watch_cookie_directory(&self) -> notify::Result<()> {
        let directory = &self.subscriber.cookie_directory;
        fs::create_dir_all(directory)?;
        SHARED_WATCHER.add_watches(&self.subscriber, &[directory])
    }
}

impl Drop for EventSource {
    fn drop(&mut self) {
        SHARED_WATCHER.remove_subscriber(&self.subscriber);
        // After a failure, the next start removes the directory.
        _ = fs::remove_dir(&self.subscriber.cookie_directory);
    }
}

/// Calls `on_event` for each event of the state directory or one of its entries. Returns `false` if it cannot be watched.
pub fn watch_state_directory(
    state_directory: &StateDirectory,
    on_event: impl Fn() + Send + Sync + 'static,
) -> bool {
    WATCHES_EACH_DIRECTORY
        && SHARED_WATCHER
            .set_listener(&state_directory.path, Box::new(on_event))
            .is_ok()
}

/// Removes the cookie directories that an earlier daemon process left.
pub fn remove_stale_cookies(state_directory: &StateDirectory) -> io::Result<()> {
    match fs::remove_dir_all(get_cookie_root(state_directory)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

fn get_cookie_root(state_directory: &StateDirectory) -> PathBuf {
    state_directory.path.join("cookies")
}
