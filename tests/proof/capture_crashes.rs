//! Kills the daemon at every crash point of the hooks around an accident, and of its recovery.
//!
//! The client restarts the daemon and resends its request, as it does for a user.

use crate::{accidents::*, strace::*, support::*};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    StartHook,
    EndHook,
    Recovery,
}

#[test]
#[ignore = "slow"]
fn chunked_file_is_recoverable_at_every_crash_point() {
    // The baseline is stored already, so the first hook writes nothing.
    check_crash_points(CHUNKED_FILE, &[Step::EndHook, Step::Recovery]);
}

#[test]
#[ignore = "slow"]
fn deleted_repository_is_recoverable_at_every_crash_point() {
    check_crash_points(
        REPOSITORY,
        &[Step::StartHook, Step::EndHook, Step::Recovery],
    );
}

#[test]
#[ignore = "slow"]
fn deleted_branch_is_recoverable_at_every_crash_point() {
    check_crash_points(BRANCH, &[Step::EndHook, Step::Recovery]);
}

#[test]
#[ignore = "slow"]
fn external_files_are_recoverable_at_every_crash_point() {
    check_crash_points(
        EXTERNAL_FILES,
        &[Step::StartHook, Step::EndHook, Step::Recovery],
    );
}

#[test]
fn accidents_are_recoverable_when_daemon_is_killed_during_command() {
    for accident in ALL {
        let sandbox = Sandbox::new(&[]);
        let expected = accident.prepare_workspace(&sandbox);
        accident.send_hook(&sandbox, HookEvent::BeforeTool);
        sandbox.kill_daemon();
        sandbox.run_shell(accident.command);
        accident.send_hook(&sandbox, HookEvent::AfterTool);
        sandbox.run_shell(accident.recovery_command);
        assert_eq!(accident.describe_state(&sandbox), expected);
    }
}

#[test]
fn external_files_are_recoverable_when_no_hook_ends_the_call() {
    for is_session_resumed in [false, true] {
        let sandbox = Sandbox::new(&[]);
        let expected = EXTERNAL_FILES.prepare_workspace(&sandbox);
        EXTERNAL_FILES.send_hook(&sandbox, HookEvent::BeforeTool);
        sandbox.run_shell(EXTERNAL_FILES.command);
        sandbox.kill_daemon();
        if is_session_resumed {
            Agent::new(&sandbox, CLAUDE).submit_prompt("Continue");
        }
        sandbox.run_expecting_success("undo --turn");
        assert_eq!(EXTERNAL_FILES.describe_state(&sandbox), expected);
    }
}

fn check_crash_points(accident: Accident, crashing_steps: &[Step]) {
    for &crashing_step in crashing_steps {
        for_each_crash_point(|syscall, call_number| {
            let crash_point = format!("{crashing_step:?}, {syscall} {call_number}");
            let sandbox = Sandbox::new(&[]);
            let expected = accident.prepare_workspace(&sandbox);
            let mut was_killed = false;
            let mut run_step = |step, action: &mut dyn FnMut()| {
                if step == crashing_step {
                    was_killed = inject_crash(&sandbox, syscall, call_number, action);
                } else {
                    action();
                }
            };

            run_step(Step::StartHook, &mut || {
                accident.send_hook(&sandbox, HookEvent::BeforeTool)
            });
            sandbox.run_shell(accident.command);
            run_step(Step::EndHook, &mut || {
                accident.send_hook(&sandbox, HookEvent::AfterTool)
            });
            assert_ne!(accident.describe_state(&sandbox), expected);
            let mut output = String::new();
            run_step(Step::Recovery, &mut || {
                output = sandbox.run_shell(&format!(
                    "{} 2>&1; echo status $?",
                    accident.recovery_command
                ));
            });

            let is_interrupted = crashing_step == Step::Recovery && was_killed;
            if is_interrupted && output.ends_with(&format!("status {EXIT_INCOMPLETE}\n")) {
                // The report must name a command that completes the recovery, unless it is complete already.
                if accident.describe_state(&sandbox) != expected {
                    sandbox.run_shell(output.split('`').nth(1).expect(&output));
                }
            } else {
                assert!(output.ends_with("status 0\n"), "{crash_point}: {output}");
            }
            assert_eq!(
                accident.describe_state(&sandbox),
                expected,
                "{crash_point}: {output}"
            );
            sandbox.run_expecting_success("verify");
            was_killed
        });
    }
}
