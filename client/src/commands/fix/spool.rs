//! Temporary files that stand in for standard input and output, since the daemon reads its input more than once and
//! can refuse a run at its last row.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, IsTerminal, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    thread,
};

use belay_proto::{ErrorCode, RequestError};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
    low_level::emulate_default_handler,
};
use tempfile::TempDir;

use crate::{
    Result,
    output::{print_content, write_stdout},
};

/// The daemon's file size limit, plus one byte so that it rejects a longer stream.
const MAX_INPUT_BYTES: u64 = (16 << 30) + 1;
const COPY_BUFFER_BYTES: usize = 1 << 20;

/// Every directory that this process has created.
static SPOOL_DIRECTORIES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Returns whether `path` names a descriptor of this process, which the daemon cannot open.
pub fn is_input_stream(path: &Path) -> bool {
    path == "-"
        || path == "/dev/stdin"
        || path.starts_with("/dev/fd")
        || path.starts_with("/proc/self/fd")
}

pub fn is_stdout(path: &Path) -> bool {
    path == "-" || path == "/dev/stdout"
}

/// A private directory that is removed on drop, and when a signal terminates the process.
pub struct SpoolDirectory(TempDir);

impl SpoolDirectory {
    pub fn create_directory() -> Result<Self> {
        let mut paths = SPOOL_DIRECTORIES
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if paths.is_empty() {
            let signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
            thread::spawn(|| remove_directories_on_signal(signals));
        }
        let directory = tempfile::Builder::new()
            .prefix("belay-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        paths.push(directory.path().into());
        Ok(Self(directory))
    }

    /// Copies the stream at `stream_path` to a file, and returns that file's path.
    pub fn copy_input(&self, stream_path: &Path) -> Result<PathBuf> {
        let path = self.0.path().join("stdin.csv");
        let mut file = File::create_new(&path)?;
        if stream_path == "-" {
            io::copy(&mut io::stdin().lock().take(MAX_INPUT_BYTES), &mut file)?;
        } else {
            let stream = File::open(stream_path).map_err(|error| {
                RequestError::new(ErrorCode::Usage, format!("cannot read the file: {error}"))
                    .with_path(stream_path)
            })?;
            io::copy(&mut stream.take(MAX_INPUT_BYTES), &mut file)?;
        }
        Ok(path)
    }

    /// Creates the empty output file. Returns its path, and a handle that stays readable after the directory is removed.
    pub fn create_output(&self) -> Result<(PathBuf, File)> {
        let path = self.0.path().join("stdout.csv");
        let file = File::create_new(&path)?;
        Ok((path, file))
    }
}

fn remove_directories_on_signal(mut signals: Signals) {
    for signal in &mut signals {
        // The process is terminating, so it cannot handle a failure.
        let paths = SPOOL_DIRECTORIES
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        for path in paths.iter() {
            fs::remove_dir_all(path).ok();
        }
        emulate_default_handler(signal).ok();
    }
}

/// Copies `file` to standard output: escaped on a terminal, and unchanged otherwise.
pub fn print_file(file: File) -> Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let mut reader = BufReader::with_capacity(COPY_BUFFER_BYTES, file);
    let mut line = Vec::new();
    while let bytes @ [_, ..] = reader.fill_buf()? {
        if is_terminal {
            // A chunk could end inside a character.
            line.clear();
            reader.read_until(b'\n', &mut line)?;
            print_content(&line);
        } else {
            let byte_count = bytes.len();
            write_stdout(bytes);
            reader.consume(byte_count);
        }
    }
    Ok(())
}
