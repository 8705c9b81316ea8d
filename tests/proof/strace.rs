//! Uses `strace` to kill the daemon at the Nth call of each file-modifying system call, for every
//! N.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

/// The system calls to crash at. A `?` marks those that some architectures lack.
const SYSCALLS: [&str; 16] = [
    "write",
    "pwrite64",
    "fdatasync",
    "fsync",
    "syncfs",
    "renameat2",
    "?rename",
    "linkat",
    "unlinkat",
    "?unlink",
    "mkdirat",
    "?mkdir",
    "copy_file_range",
    "symlinkat",
    "fchmod",
    "ftruncate",
];
/// Fewer crashes than this in one test mean that the injection does not work.
const MIN_CRASH_COUNT: usize = 5;

/// Calls `try_crash` with each system call and increasing call numbers, until it returns `false`
/// because the daemon was not killed.
///
/// `CRASH_STRIDE=N` samples every Nth call number.
pub fn for_each_crash_point(try_crash: impl Fn(&str, usize) -> bool) {
    let stride = std::env::var("CRASH_STRIDE").map_or(1, |stride| stride.parse().unwrap());
    let crash_count: usize = SYSCALLS
        .iter()
        .map(|syscall| {
            (1..)
                .step_by(stride)
                .take_while(|call_number| try_crash(syscall, *call_number))
                .count()
        })
        .sum();
    println!(
        "{}: {crash_count} crashes",
        std::thread::current().name().unwrap()
    );
    assert!(crash_count * stride >= MIN_CRASH_COUNT);
}

fn build_strace_command(sandbox: &Sandbox, syscall: &str, call_number: usize) -> Command {
    let mut strace = sandbox.build_command("strace");
    strace
        .args([
            "-f",
            "-e",
            &format!("trace={syscall}"),
            "-e",
            &format!("inject={syscall}:signal=KILL:when={call_number}"),
            "-o",
        ])
        .arg(sandbox.temp_directory.join("trace"));
    strace
}

pub fn attach_strace(
    sandbox: &Sandbox,
    syscall: &str,
    call_number: usize,
) -> (Child, std::path::PathBuf) {
    let mut tracer = build_strace_command(sandbox, syscall, call_number)
        .args(["-p", &sandbox.get_daemon_pid().as_raw_pid().to_string()])
        .spawn()
        .expect("strace is installed");
    let output = BufReader::new(tracer.stderr.as_mut().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    assert!(output.contains("attached"), "{output}");
    (tracer, sandbox.temp_directory.join("trace"))
}

/// Stops the tracer, and returns whether it killed the daemon.
pub fn detach_strace((mut tracer, trace): (Child, std::path::PathBuf)) -> bool {
    kill_process(Pid::from_child(&tracer), Signal::TERM).ok();
    // strace can block indefinitely when it detaches from an exiting process.
    let deadline = Instant::now() + Duration::from_secs(5);
    wait_until(|| tracer.try_wait().unwrap().is_some() || Instant::now() > deadline);
    let is_stuck = tracer.try_wait().unwrap().is_none();
    tracer.kill().and_then(|()| tracer.wait()).unwrap();
    is_stuck
        || fs::read_to_string(trace)
            .unwrap()
            .contains("killed by SIGKILL")
}

/// Runs `action` with a kill injected at call `call_number` of `syscall`. Returns whether it was reached.
pub fn inject_crash(
    sandbox: &Sandbox,
    syscall: &str,
    call_number: usize,
    action: impl FnOnce(),
) -> bool {
    let tracer = attach_strace(sandbox, syscall, call_number);
    action();
    detach_strace(tracer)
}

/// Starts the daemon with a kill injected at call `call_number` of `syscall`, and returns whether the startup
/// reached it. The daemon always exits.
pub fn start_with_crash(sandbox: &Sandbox, syscall: &str, call_number: usize) -> bool {
    fs::remove_file(sandbox.state_directory.join("belay.sock")).ok();
    let mut tracer = build_strace_command(sandbox, syscall, call_number)
        .arg(format!("{BELAY_PATH}d"))
        .spawn()
        .unwrap();
    wait_until(|| {
        tracer.try_wait().unwrap().is_some() || sandbox.path_exists("../home/belay.sock")
    });
    let was_killed = tracer.try_wait().unwrap().is_some();
    sandbox.run_expecting_success("daemon stop");
    tracer.wait().unwrap();
    was_killed
}
