//! Detects that the daemon can no longer protect files or be reached, and saves the reason for the next daemon.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use belay_platform::{FileId, panics};
use belay_proto::StateDirectory;
use tokio::{sync::Notify, time::sleep};

use super::error::ServerError;
use crate::{services::Services, watcher::watch_state_directory};

/// The time from a request to its check, which other requests share. Also the interval if events are unavailable.
const CHECK_DELAY: Duration = Duration::from_secs(1);
/// The interval of the checks for failures that cause no event, such as a renamed ancestor of the state directory.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_mins(1);

static CHECK_REQUEST: Notify = Notify::const_new();
static EXECUTABLE: OnceLock<TrackedFile> = OnceLock::new();

/// The files whose deletion or replacement affects the running daemon.
pub struct HealthMonitor {
    pub socket: TrackedFile,
    pid_file: TrackedFile,
    check_interval: Duration,
}

/// A path, and the file that it referred to when the daemon started.
pub struct TrackedFile {
    path: PathBuf,
    initial_id: Option<FileId>,
}

impl HealthMonitor {
    /// Records the identity of each file. The socket must already be bound.
    pub fn new(state_directory: &StateDirectory) -> Self {
        EXECUTABLE.get_or_init(|| TrackedFile::new(env::current_exe().unwrap_or_default()));
        let is_watched = watch_state_directory(state_directory, request_health_check);
        Self {
            socket: TrackedFile::new(state_directory.get_socket_path()),
            pid_file: TrackedFile::new(state_directory.get_pid_path()),
            check_interval: if is_watched {
                IDLE_CHECK_INTERVAL
            } else {
                CHECK_DELAY
            },
        }
    }

    /// Checks the daemon's health after each request for it, and periodically. Returns the first failure.
    pub async fn wait_for_failure(&self, services: &Services) -> ServerError {
        loop {
            tokio::select! {
                () = CHECK_REQUEST.notified() => {}
                () = sleep(self.check_interval - CHECK_DELAY) => {}
            }
            sleep(CHECK_DELAY).await;
            if let Err(error) = self.check_health(services) {
                return error;
            }
        }
    }

    /// Returns an error if the daemon must stop.
    pub fn check_health(&self, services: &Services) -> Result<(), ServerError> {
        if let Some(description) = panics::take_uncaught_panic() {
            return Err(ServerError::UncaughtPanic { description });
        }
        services.journal.check_directory()?;
        for file in [&self.socket, &self.pid_file] {
            if !file.is_unchanged() {
                return Err(ServerError::FileReplaced {
                    path: file.path.clone(),
                });
            }
        }
        if services.journal.is_poisoned() {
            return Err(ServerError::JournalPoisoned);
        }
        Ok(())
    }
}

impl TrackedFile {
    fn new(path: PathBuf) -> Self {
        Self {
            initial_id: read_file_id(&path),
            path,
        }
    }

    pub fn is_unchanged(&self) -> bool {
        read_file_id(&self.path) == self.initial_id
    }
}

/// Makes the monitor check the daemon's health within [`CHECK_DELAY`].
pub fn request_health_check() {
    CHECK_REQUEST.notify_one();
}

/// Returns whether another build has been installed at the path of this process's executable.
pub fn is_executable_replaced() -> bool {
    EXECUTABLE
        .get()
        .is_some_and(|file| !file.is_unchanged() && file.path.exists())
}

/// Saves the error in `result` for the next daemon, or clears the previous one if `result` is `Ok`.
///
/// Write errors are ignored: the state directory may have been deleted, and must not be recreated.
pub fn save_exit_reason(state_directory: &StateDirectory, result: &Result<(), ServerError>) {
    let path = get_failure_path(state_directory);
    match result {
        Ok(()) => fs::remove_file(path).ok(),
        Err(error) => fs::write(path, error.to_string()).ok(),
    };
}

/// Adds a warning to `status` if the previous daemon stopped itself.
pub fn report_previous_failure(services: &Services) {
    if let Ok(reason) = fs::read_to_string(get_failure_path(&services.state_directory)) {
        let message =
            format!("{reason}; it stopped, and no file was watched until this daemon started");
        services
            .health
            .update_warning::<(), _>("the previous daemon", Err(message));
    }
}

/// Returns `None` if `path` is missing or inaccessible.
fn read_file_id(path: &Path) -> Option<FileId> {
    path.metadata().ok().as_ref().map(FileId::from)
}

fn get_failure_path(state_directory: &StateDirectory) -> PathBuf {
    state_directory.path.join("belayd.failure")
}
