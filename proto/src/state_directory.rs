//! Locates the daemon's state directory, configuration file and socket.

use std::{
    env,
    fs::{DirBuilder, File},
    io,
    os::{fd::AsRawFd, unix::fs::DirBuilderExt},
    path::{self, Path, PathBuf},
};

const SOCKET_FILE_NAME: &str = "belay.sock";
/// The longest path that fits in `sockaddr_un` on every supported system.
const MAX_SOCKET_PATH_BYTES: usize = 103;

/// The location of a daemon's state and configuration.
///
/// Only `BELAY_HOME` and `HOME` determine it, since agents strip other environment variables.
#[derive(Clone, Debug)]
pub struct StateDirectory {
    pub path: PathBuf,
    pub config_path: PathBuf,
    /// Whether `BELAY_HOME` overrides the default location.
    pub is_overridden: bool,
}

impl StateDirectory {
    pub fn from_env() -> io::Result<Self> {
        if let Some(directory) = env::var_os("BELAY_HOME").filter(|directory| !directory.is_empty())
        {
            return Ok(Self::from_path(&path::absolute(directory)?));
        }

        let home = env::home_dir()
            .ok_or_else(|| io::Error::other("neither BELAY_HOME nor HOME is set"))?;
        Ok(Self {
            path: home.join(".local/state/belay"),
            config_path: home.join(".config/belay/config.toml"),
            is_overridden: false,
        })
    }

    pub fn from_path(directory: &Path) -> Self {
        Self {
            path: directory.into(),
            config_path: directory.join("config.toml"),
            is_overridden: true,
        }
    }

    pub fn create_directory(&self) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.path)
    }

    pub fn get_socket_path(&self) -> PathBuf {
        self.path.join(SOCKET_FILE_NAME)
    }

    /// Returns the path of the PID file, which the daemon keeps locked while it runs.
    pub fn get_pid_path(&self) -> PathBuf {
        self.path.join("belayd.pid")
    }

    pub fn get_log_path(&self) -> PathBuf {
        self.path.join("belayd.log")
    }

    /// Calls `open` with a path to the socket that fits in a socket address.
    ///
    /// On Linux, a longer path is reached through `/proc/self/fd`. Elsewhere it is an error.
    pub fn with_socket_path<T>(&self, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let socket = self.get_socket_path();
        if socket.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
            open(&socket)
        } else if cfg!(target_os = "linux") {
            let directory = File::open(&self.path)?;
            open(format!("/proc/self/fd/{}/{SOCKET_FILE_NAME}", directory.as_raw_fd()).as_ref())
        } else {
            Err(io::Error::other(
                "the socket path is too long: set BELAY_HOME to a shorter path",
            ))
        }
    }
}

/// Returns whether the canonical path `directory` is the user's home directory or an ancestor of
/// it, and therefore not a project.
pub fn contains_user_home(directory: &Path) -> bool {
    env::home_dir()
        .and_then(|home| home.canonicalize().ok())
        .unwrap_or("/".into())
        .starts_with(directory)
}
