//! Simulates power loss. The state directory and the workspace are on an ext4 image, and a copy of
//! that image contains only the writes that were flushed to it.

use std::sync::atomic::Ordering::SeqCst;

use rustix::process::Signal;

use crate::{
    accidents::{self, Accident},
    mount::{Mount, run_outside_workspace},
    stream,
    support::*,
};

#[test]
#[ignore = "needs root"]
fn acknowledged_edits_survive_200_power_losses() {
    for seed in 0..10 {
        let sandbox = move_to_image(Sandbox::new(&[]).with_background_scans(), "24M");
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut mounted = mount_image(&sandbox);
        stream::initialize_workspace(&sandbox);
        for _ in 0..20 {
            let acknowledged = stream::run_until_interrupted(&sandbox, &mut rng, |acknowledged| {
                sandbox.signal_daemon(Signal::STOP);
                let acknowledged = acknowledged.load(SeqCst);
                copy_image_and_kill_daemon(&sandbox);
                acknowledged
            });
            mounted = mount_copy(mounted, &sandbox);
            stream::assert_recovered(&sandbox, acknowledged);
        }
        sandbox.run_expecting_success("verify");
    }
}

#[test]
#[ignore = "needs root"]
fn accidents_are_recoverable_after_power_loss() {
    for accident in accidents::ALL {
        for last_step in [Step::Command, Step::EndHook, Step::Gc, Step::Recovery] {
            check_power_loss_after(accident, last_step);
        }
    }
}

/// The steps of an accident and its recovery, in order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Step {
    Command,
    EndHook,
    Gc,
    Recovery,
}

fn check_power_loss_after(accident: Accident, last_step: Step) {
    let recovery_command = match last_step {
        Step::Command => accident.interrupted_recovery_command,
        _ => accident.recovery_command,
    };
    println!("{}: power loss after {last_step:?}", accident.command);
    let sandbox = move_to_image(Sandbox::new(&[]), "256M");
    let mounted = mount_image(&sandbox);
    run_outside_workspace(
        &sandbox,
        "mkdir disk/project disk/user; ln -s disk/user user",
    );
    let expected = accident.prepare_workspace(&sandbox);
    accident.send_hook(&sandbox, HookEvent::BeforeTool);
    // Sync the writes of the command, and no file in the state directory.
    sandbox.run_shell(&format!(
        "{}; sync . ~/ $(find .git ~/ -type f 2>/dev/null)",
        accident.command
    ));
    if last_step >= Step::EndHook {
        accident.send_hook(&sandbox, HookEvent::AfterTool);
    }
    if last_step >= Step::Gc {
        sandbox.run_expecting_success("gc");
    }
    if last_step == Step::Recovery {
        sandbox.run_shell(accident.recovery_command);
    }
    copy_image_and_kill_daemon(&sandbox);
    let _mounted = mount_copy(mounted, &sandbox);

    if last_step != Step::Recovery {
        assert_ne!(accident.describe_state(&sandbox), expected);
        sandbox.run_shell(recovery_command);
    }
    assert_eq!(accident.describe_state(&sandbox), expected);
    sandbox.run_expecting_success("verify");
}

/// Creates an empty ext4 image of `size`, and points the paths of `sandbox` to its mount point.
fn move_to_image(mut sandbox: Sandbox, size: &str) -> Sandbox {
    sandbox.state_directory = sandbox.temp_directory.join("disk/home");
    sandbox.root = sandbox.temp_directory.join("disk/project");
    run_outside_workspace(
        &sandbox,
        &format!("truncate -s {size} image; mkfs.ext4 -q -b 4096 image"),
    );
    sandbox
}

fn mount_image(sandbox: &Sandbox) -> Mount<'_> {
    // Disable periodic ext4 commits, which could hide a missing sync.
    Mount::new(
        sandbox,
        "-o loop,commit=600,noauto_da_alloc image",
        &sandbox.temp_directory.join("disk"),
    )
}

fn copy_image_and_kill_daemon(sandbox: &Sandbox) {
    sandbox.signal_daemon(Signal::STOP);
    // Let any sync in progress finish before the image is copied.
    wait_until(|| is_daemon_stopped(sandbox));
    run_outside_workspace(sandbox, "cp --sparse=always image copy");
    sandbox.kill_daemon();
}

/// Replaces the `mounted` image with its copy.
fn mount_copy<'a>(mounted: Mount<'a>, sandbox: &'a Sandbox) -> Mount<'a> {
    drop(mounted);
    run_outside_workspace(sandbox, "mv copy image");
    mount_image(sandbox)
}

fn is_daemon_stopped(sandbox: &Sandbox) -> bool {
    let threads = std::fs::read_dir(format!(
        "/proc/{}/task",
        sandbox.get_daemon_pid().as_raw_pid()
    ))
    .unwrap()
    .flatten();
    threads
        .filter_map(|thread| std::fs::read_to_string(thread.path().join("stat")).ok())
        .all(|stat| stat.contains(") T "))
}
