//! Runs the user's pager, with git's conventions.

use std::{
    env,
    ffi::OsString,
    io::Write,
    process::{Command, Stdio},
    sync::Arc,
};

use signal_hook::consts::{SIGINT, SIGQUIT};

/// The options for pagers whose variable is unset: exit if one screen suffices, show colors, and keep the screen.
const DEFAULT_OPTIONS: [(&str, &str); 2] = [("LESS", "FRX"), ("LV", "-c")];

/// Shows `text` and waits for the pager to exit. Returns `false` if the caller must print `text` itself.
pub fn show_in_pager(text: &[u8]) -> bool {
    let Some(script) = select_pager() else {
        return false;
    };
    let options = DEFAULT_OPTIONS
        .into_iter()
        .filter(|(name, _)| env::var_os(name).is_none());
    let Ok(mut pager) = Command::new("/bin/sh")
        .arg("-c")
        .arg(script)
        .envs(options)
        .stdin(Stdio::piped())
        .spawn()
    else {
        return false;
    };

    // The pager handles these keys. If they ended this process, the pager and the shell would share the terminal.
    for signal in [SIGINT, SIGQUIT] {
        signal_hook::flag::register(signal, Arc::default()).ok();
    }
    if let Some(mut input) = pager.stdin.take() {
        // The pipe is closed if the user quits before the end.
        input.write_all(text).ok();
    }
    // The shell exits with 126 or 127 if it cannot run the command.
    pager
        .wait()
        .is_ok_and(|status| !matches!(status.code(), Some(126 | 127)))
}

/// Returns the pager's shell command, or `None` if paging is disabled or the default pager is unusable.
fn select_pager() -> Option<OsString> {
    match env::var_os("BELAY_PAGER").or_else(|| env::var_os("PAGER")) {
        Some(script) => (!script.is_empty() && script != "cat").then_some(script),
        None => {
            let is_capable = env::var_os("TERM").is_some_and(|term| term != "dumb");
            (is_capable && which::which("less").is_ok()).then(|| "less".into())
        }
    }
}
