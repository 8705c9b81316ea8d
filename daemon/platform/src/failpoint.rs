//! Named points at which tests pause, fail or kill the process. Without the `failpoints` feature they do nothing.

use std::{fs, io, path::PathBuf, sync::OnceLock, thread, time::Duration};

use rustix::process::{Signal, getpid, kill_process};

static FAILPOINT_DIRECTORY: OnceLock<PathBuf> = OnceLock::new();

/// Enables the failpoints if `directory` exists. Benchmarks have the feature, and no such directory.
pub fn set_directory(directory: PathBuf) {
    if cfg!(feature = "failpoints") && directory.is_dir() {
        FAILPOINT_DIRECTORY.get_or_init(|| directory);
    }
}

/// Executes the action in the file `name` of the failpoint directory: `fail`, `die`, `panic`, or `pause` until the
/// file is removed.
#[inline]
pub fn evaluate_failpoint(name: &str) -> io::Result<()> {
    let Some(path) = get_failpoint_path(name) else {
        return Ok(());
    };
    match fs::read_to_string(&path).as_deref() {
        Ok("fail") => return Err(io::Error::other(format!("a fault injected at {name}"))),
        Ok("die") => {
            fs::remove_file(&path)?;
            kill_process(getpid(), Signal::KILL)?;
        }
        Ok("panic") => {
            fs::remove_file(&path)?;
            panic!("a panic injected at {name}");
        }
        Ok("pause") => {
            fs::write(path.with_extension("reached"), "")?;
            while path.exists() {
                thread::sleep(Duration::from_millis(2));
            }
        }
        _ => {}
    }
    Ok(())
}

/// Returns how far a test has set the wall clock ahead. The file `clock` holds that number of days.
pub fn read_clock_offset() -> Duration {
    let text = get_failpoint_path("clock").and_then(|path| fs::read_to_string(path).ok());
    let day_count = text.and_then(|text| text.parse::<u64>().ok());
    Duration::from_hours(24 * day_count.unwrap_or(0))
}

#[inline]
fn get_failpoint_path(name: &str) -> Option<PathBuf> {
    if !cfg!(feature = "failpoints") {
        return None;
    }
    FAILPOINT_DIRECTORY
        .get()
        .map(|directory| directory.join(name))
}
