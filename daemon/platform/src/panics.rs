//! Records a panic that no caller catches, so that the daemon does not keep running without one of its threads.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    thread,
};

use parking_lot::Mutex;

static UNCAUGHT_PANIC: Mutex<Option<String>> = Mutex::new(None);

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Calls `on_uncaught_panic` after it has recorded one. The panic message is never logged, since it can contain file content.
pub fn install_hook(on_uncaught_panic: fn()) {
    panic::set_hook(Box::new(move |panic| {
        let location = panic
            .location()
            .map(ToString::to_string)
            .unwrap_or_default();
        let message = format!(
            "thread '{}' panicked at {location}",
            thread::current().name().unwrap_or("unnamed")
        );
        if !IS_CATCHING.get() {
            UNCAUGHT_PANIC.lock().get_or_insert_with(|| message.clone());
            on_uncaught_panic();
        }
        tracing::error!("{message}");
    }));
}

/// Runs `work`. A panic in it is logged and returned, and does not stop the daemon.
pub fn catch_panic<R>(work: impl FnOnce() -> R) -> thread::Result<R> {
    let was_catching = IS_CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    result
}

/// Returns and clears the description of the first uncaught panic.
pub fn take_uncaught_panic() -> Option<String> {
    UNCAUGHT_PANIC.lock().take()
}
