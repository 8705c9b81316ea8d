//! The process's one file event watcher, which all workspaces share.
//!
//! Linux gives a user 128 inotify instances by default, for all programs together, and each takes a thread.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, OnceLock},
    thread,
    time::{Duration, Instant},
};

use notify::{
    Config, ErrorKind, Event, EventKindMask, PathOp, RecommendedWatcher, RecursiveMode, Watcher,
};
use parking_lot::{Mutex, RwLock};

use super::{WATCHES_EACH_DIRECTORY, subscriber::Subscriber};
use crate::snapshot::is_temp_name;

/// How long the event thread sleeps, and then runs, while belay itself is writing files.
const THROTTLE_INTERVAL: Duration = Duration::from_millis(1);

pub static SHARED_WATCHER: LazyLock<SharedWatcher> = LazyLock::new(SharedWatcher::default);

/// The subscribers of each watched directory. Nested workspaces can watch the same one.
type Subscriptions = RwLock<HashMap<PathBuf, Vec<Arc<Subscriber>>>>;

/// A directory outside the workspaces, and the function that its events call.
type Listener = (PathBuf, Box<dyn Fn() + Send + Sync>);

#[derive(Default)]
pub struct SharedWatcher {
    /// `None` until the first watch, or if the operating system rejected it. Its lock orders all changes of watches.
    watcher: Mutex<Option<RecommendedWatcher>>,
    /// Never locked during a call to `watcher`, which waits for the event thread.
    subscriptions: Arc<Subscriptions>,
    listener: Arc<OnceLock<Listener>>,
}

struct EventDispatcher {
    subscriptions: Arc<Subscriptions>,
    listener: Arc<OnceLock<Listener>>,
    last_throttle: Instant,
}

impl SharedWatcher {
    /// Sends the events of `directories` to `subscriber`.
    ///
    /// Fails if there is no watcher, or at the watch limit. A missing or unreadable directory is skipped.
    pub fn add_watches(
        &self,
        subscriber: &Arc<Subscriber>,
        directories: &[&Path],
    ) -> notify::Result<()> {
        let mut slot = self.watcher.lock();
        let watcher = self.get_or_create_watcher(&mut slot)?;

        let mut subscriptions = self.subscriptions.write();
        for directory in directories {
            let subscribers = subscriptions.entry(directory.into()).or_default();
            if !subscribers
                .iter()
                .any(|other| Arc::ptr_eq(other, subscriber))
            {
                subscribers.push(subscriber.clone());
            }
        }
        drop(subscriptions);

        let create_operation = if WATCHES_EACH_DIRECTORY {
            PathOp::watch_non_recursive::<&Path>
        } else {
            PathOp::watch_recursive
        };
        let mut operations: Vec<PathOp> =
            directories.iter().copied().map(create_operation).collect();
        while let Err(failure) = watcher.update_paths(operations) {
            if matches!(failure.source.kind, ErrorKind::MaxFilesWatch) {
                return Err(failure.source);
            } else if failure.remaining.is_empty() {
                break;
            }
            operations = failure.remaining;
        }
        Ok(())
    }

    /// Makes the events of `directory` call `on_event`. Only the first call sets the listener.
    pub fn set_listener(
        &self,
        directory: &Path,
        on_event: Box<dyn Fn() + Send + Sync>,
    ) -> notify::Result<()> {
        self.listener.get_or_init(|| (directory.into(), on_event));
        self.get_or_create_watcher(&mut self.watcher.lock())?
            .watch(directory, RecursiveMode::NonRecursive)
    }

    /// Ends the subscription to `directory`, and removes its watch if no other workspace uses it.
    pub fn remove_watch(&self, subscriber: &Arc<Subscriber>, directory: &Path) {
        let mut slot = self.watcher.lock();
        let mut subscriptions = self.subscriptions.write();
        let Some(subscribers) = subscriptions.get_mut(directory) else {
            return;
        };
        subscribers.retain(|other| !Arc::ptr_eq(other, subscriber));
        if !subscribers.is_empty() {
            return;
        }
        subscriptions.remove(directory);
        drop(subscriptions);

        if let Some(watcher) = &mut *slot {
            // This fails for a deleted directory, whose watch the kernel has removed already.
            _ = watcher.unwatch(directory);
        }
    }

    pub fn remove_subscriber(&self, subscriber: &Arc<Subscriber>) {
        let subscriptions = self.subscriptions.read();
        let own_entries = subscriptions.iter().filter(|(_, subscribers)| {
            subscribers
                .iter()
                .any(|other| Arc::ptr_eq(other, subscriber))
        });
        let directories: Vec<PathBuf> = own_entries
            .map(|(directory, _)| directory.clone())
            .collect();
        drop(subscriptions);

        for directory in directories {
            self.remove_watch(subscriber, &directory);
        }
    }

    fn get_or_create_watcher<'a>(
        &self,
        slot: &'a mut Option<RecommendedWatcher>,
    ) -> notify::Result<&'a mut RecommendedWatcher> {
        Ok(match slot {
            Some(watcher) => watcher,
            None => slot.insert(self.create_watcher()?),
        })
    }

    fn create_watcher(&self) -> notify::Result<RecommendedWatcher> {
        // A write through a memory map causes no event until the file is closed.
        let event_kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let config = Config::default()
            .with_follow_symlinks(false)
            .with_event_kinds(event_kinds);
        let dispatcher = EventDispatcher {
            subscriptions: self.subscriptions.clone(),
            listener: self.listener.clone(),
            last_throttle: Instant::now(),
        };
        RecommendedWatcher::new(dispatcher, config)
    }
}

impl EventDispatcher {
    /// Lets events accumulate while belay is writing.
    ///
    /// Each written file causes eight events, and a wakeup for each would slow the write by 10%.
    fn throttle_events(&mut self) {
        if self.last_throttle.elapsed() > THROTTLE_INTERVAL {
            thread::sleep(THROTTLE_INTERVAL);
            self.last_throttle = Instant::now();
        }
    }

    fn report_lost_events(&self) {
        for (directory, subscribers) in self.subscriptions.read().iter() {
            // Each subscriber has one cookie directory, and so is told once.
            for subscriber in subscribers
                .iter()
                .filter(|subscriber| subscriber.cookie_directory == *directory)
            {
                subscriber.handle_lost_events();
            }
        }
    }
}

impl notify::EventHandler for EventDispatcher {
    fn handle_event(&mut self, event: notify::Result<Event>) {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            return self.report_lost_events();
        };

        for path in event.paths {
            if path.file_name().is_some_and(is_temp_name) {
                self.throttle_events();
                continue;
            }
            if let Some((directory, on_event)) = self.listener.get()
                && (path == *directory || path.parent() == Some(directory))
            {
                on_event();
            }
            // An inotify event concerns a watched directory itself, or one of its entries.
            let directory_count = if WATCHES_EACH_DIRECTORY {
                2
            } else {
                usize::MAX
            };
            let subscriptions = self.subscriptions.read();
            let directories = path.ancestors().take(directory_count);
            for subscriber in directories
                .filter_map(|directory| subscriptions.get(directory))
                .flatten()
            {
                subscriber.handle_event(path.clone(), event.kind);
            }
        }
    }
}
