//! A progress bar on stderr.

use std::{
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use super::style::format_bytes;

const BAR_COLUMNS: usize = 30;
/// Also the delay before the first draw, so that fast operations show no bar.
const REDRAW_INTERVAL: Duration = Duration::from_millis(80);
const ERASE_TO_LINE_END: &str = "\x1b[K";

/// A progress bar that appears only on a terminal and is erased on drop.
pub struct ProgressBar {
    last_draw_time: Instant,
    is_visible: bool,
}

impl ProgressBar {
    pub fn new() -> Self {
        Self {
            last_draw_time: Instant::now(),
            is_visible: false,
        }
    }

    pub fn set_progress(&mut self, done_bytes: u64, total_bytes: u64) {
        if self.last_draw_time.elapsed() < REDRAW_INTERVAL || !io::stderr().is_terminal() {
            return;
        }

        let filled_columns = BAR_COLUMNS as u64 * done_bytes.min(total_bytes) / total_bytes.max(1);
        let bar = "=".repeat(filled_columns as usize);
        eprint!(
            "\r[{bar:BAR_COLUMNS$}] {} of {}{ERASE_TO_LINE_END}",
            format_bytes(done_bytes),
            format_bytes(total_bytes)
        );
        self.last_draw_time = Instant::now();
        self.is_visible = true;
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        if self.is_visible {
            eprint!("\r{ERASE_TO_LINE_END}");
        }
    }
}
