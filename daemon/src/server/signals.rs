//! Handles signals on a dedicated thread: `SIGHUP` reloads the settings, and `SIGTERM` and `SIGINT` shut down.

use std::{io, sync::Arc, thread};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGIO, SIGTERM, SIGXFSZ},
    iterator::Signals,
};

use super::Server;

/// Replaces the default action of each handled signal. Signals are queued until [`spawn_signal_handler`] is called.
pub fn register_signals() -> io::Result<Signals> {
    Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ, SIGIO])
}

pub fn spawn_signal_handler(mut signals: Signals, server: Arc<Server>) -> io::Result<()> {
    let handle_signals = move || {
        for signal in signals.forever() {
            match signal {
                SIGHUP => server.services.reload_config(),
                // After `SIGXFSZ` the write returns an error. `SIGIO` reports a broken file lease, and the writer
                // releases every lease immediately.
                SIGXFSZ | SIGIO => {}
                _ => server.request_shutdown(),
            }
        }
    };
    thread::Builder::new()
        .name("signals".into())
        .spawn(handle_signals)?;
    Ok(())
}
