//! Writes and rotates `belayd.log`. The log must never contain file content.

use std::{
    env,
    fs::{self, File},
    io::{self, IsTerminal, Write},
    path::PathBuf,
    sync::Mutex,
};

use belay_proto::StateDirectory;
use tracing::level_filters::LevelFilter;

/// At this size the log is renamed to `belayd.log.1`, which replaces the previous rotated log.
const MAX_LOG_BYTES: u64 = 1 << 20;

/// Installs the global `tracing` subscriber, at the level in `BELAY_LOG` or else at `info`.
pub fn initialize_logging(state_directory: &StateDirectory) {
    let level = env::var("BELAY_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(LevelFilter::INFO);
    let writer = Mutex::new(RotatingLogWriter {
        path: state_directory.get_log_path(),
    });
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(writer)
        .init();
}

/// Appends to the file at `path`, and also to stderr if that is a terminal.
///
/// Log lines are infrequent, so each write reopens the file.
struct RotatingLogWriter {
    path: PathBuf,
}

impl Write for RotatingLogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if io::stderr().is_terminal() {
            io::stderr().write_all(line)?;
        }
        if self
            .path
            .metadata()
            .is_ok_and(|metadata| metadata.len() >= MAX_LOG_BYTES)
        {
            fs::rename(&self.path, self.path.with_extension("log.1"))?;
        }
        File::options()
            .create(true)
            .append(true)
            .open(&self.path)?
            .write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
