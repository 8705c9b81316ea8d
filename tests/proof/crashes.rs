//! Kills the daemon at every crash point of the requests that write files or rewrite the journal.

use std::sync::atomic::Ordering::SeqCst;

use rustix::process::{Signal, kill_process};

use crate::{strace::*, stream, support::*};

const PATCH: &str = "*** Begin Patch\n*** Update File: a\n-old a\n+new a\n*** Update File: linked\n-old linked\n+new\n\
    *** Update File: d/b\n*** Move to: e/f/b\n-old b\n+new b\n*** Delete File: c\n*** Add File: g\n+g\n*** End Patch\n";

/// A command to interrupt, and the script that prepares its workspace.
#[derive(Clone, Copy, PartialEq)]
struct Scenario {
    setup_script: &'static str,
    arguments: &'static str,
}

struct CrashOutcome {
    /// Whether the injected kill was reached.
    was_killed: bool,
    /// Whether the client received a success response.
    is_acknowledged: bool,
}

const BASE_SETUP: &str = "mkdir d
        echo old a > a
        echo old b > d/b
        echo c > c
        echo old linked > linked
        ln linked ../other";
const APPLY: Scenario = Scenario {
    setup_script: "belay watch",
    arguments: "apply ../patch",
};
const RESTORE: Scenario = Scenario {
    setup_script: "ln -s a link
        mkdir empty
        belay watch
        rm -r d link empty
        echo x > d
        echo x > a
        mkdir n
        echo x > n/x",
    arguments: "restore . --at 1",
};
const RESTORE_MANY: Scenario = Scenario {
    setup_script: "for n in $(seq 30); do echo $n > d/$n; done; belay watch; rm -r d",
    arguments: "restore d",
};
const FIX: Scenario = Scenario {
    setup_script: r#"{ printf '"EXTF";700;21;"B";13\na;b;c;d;e;f;g;h;i;j;k;l;m;n\n'
        yes '1.5;"S";;;;;1;2;;0101;;;;' | head -n 3
        } > x.csv
        belay watch"#,
    arguments: "fix x.csv",
};
const SPLIT: Scenario = Scenario {
    setup_script: r#"{ printf '"EXTF";700;21;"B";13\na;b;c;d;e;f;g;h;i;j;k;l;m;n\n'
        yes "1,50;S;;;;;1;2;;0101;;;;$(printf %060d 0)" | head -n 100001
        } > x.csv
        belay watch"#,
    arguments: "fix x.csv --accept-risk medium",
};
const COMPACT: Scenario = Scenario {
    setup_script: "belay watch; belay gc; for n in 1 2 3; do seq 10${n}0 > a; belay checkpoint; done",
    arguments: "gc",
};
/// Too short to be compressed, so that the packs contain it verbatim.
const SECRET: &[u8] = b"q7Zx-19fK";
const PURGE: Scenario = Scenario {
    setup_script: "echo q7Zx-19fK > secret; belay watch; rm secret; echo new a > a",
    arguments: "purge secret -y",
};

#[test]
fn apply_is_atomic_at_every_crash_point() {
    check_every_crash_point(APPLY);
}

#[test]
fn restore_is_atomic_at_every_crash_point() {
    check_every_crash_point(RESTORE);
}

#[test]
fn fix_is_atomic_at_every_crash_point() {
    check_every_crash_point(FIX);
}

#[test]
fn compaction_is_atomic_at_every_crash_point() {
    check_every_crash_point(COMPACT);
}

#[test]
#[ignore = "slow"]
fn purge_is_repeatable_at_every_crash_point() {
    for_each_crash_point(|syscall, call_number| {
        let sandbox = prepare_sandbox(PURGE);
        assert!(sandbox.state_directory_contains(SECRET));
        let outcome = run_with_crash(&sandbox, PURGE, syscall, call_number);
        let crash_point = format!("{syscall} {call_number}");
        if !outcome.is_acknowledged {
            // This is rejected if the interrupted purge had finished.
            sandbox.run_shell("belay purge secret -y; test $? -le 1");
        }
        assert!(!sandbox.state_directory_contains(SECRET), "{crash_point}");
        assert_eq!(
            sandbox.list_versions("a"),
            ["old a\n", "new a\n"],
            "{crash_point}"
        );
        sandbox.run_expecting_success("verify");
        outcome.was_killed
    });
}

#[test]
#[ignore = "slow"]
fn migration_from_format_1_preserves_history_at_every_crash_point() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/stored/format-1");
    let create_sandbox = || {
        let sandbox = Sandbox::new(&[]).with_config("keep_days = 4000000");
        sandbox.run_shell(&format!("cp -R '{fixture}' ../home/journal"));
        sandbox
    };
    let count_versions = |sandbox: &Sandbox| {
        sandbox.run_expecting_success("verify")["versions"]
            .as_u64()
            .unwrap()
    };
    let expected_count = count_versions(&create_sandbox());
    assert!(expected_count > 0);

    for_each_crash_point(|syscall, call_number| {
        let sandbox = create_sandbox();
        let was_killed = start_with_crash(&sandbox, syscall, call_number);
        assert_eq!(
            count_versions(&sandbox),
            expected_count,
            "{syscall} {call_number}"
        );
        assert_eq!(sandbox.read_file("../home/journal/format"), "2\n");
        was_killed
    });
}

#[test]
#[ignore = "slow"]
fn large_writes_are_atomic_at_every_crash_point() {
    check_every_crash_point(RESTORE_MANY);
    check_every_crash_point(SPLIT);
}

#[test]
fn recovery_is_atomic_at_every_crash_point() {
    check_recovery_crash_points(APPLY, 3..=3);
}

#[test]
#[ignore = "slow"]
fn recovery_is_atomic_after_crash_at_every_rename() {
    check_recovery_crash_points(APPLY, 1..=5);
    check_recovery_crash_points(RESTORE, 1..=4);
}

#[test]
fn request_is_applied_once_when_client_restarts_daemon() {
    let (_, new_tree) = compute_expected_trees(APPLY);
    for_each_crash_point(|syscall, call_number| {
        let sandbox = prepare_sandbox(APPLY);
        let tracer = attach_strace(&sandbox, syscall, call_number);
        let change = get_change_id(&sandbox.run_expecting_success(APPLY.arguments));
        let was_killed = detach_strace(tracer);
        assert_eq!(sandbox.read_tree(), new_tree.clone());
        assert_eq!(
            sandbox
                .list_changes("--author ada")
                .iter()
                .map(get_change_id)
                .collect::<Vec<_>>(),
            [change]
        );

        was_killed
    });
}

#[test]
fn recovery_preserves_edit_made_before_restart() {
    for_each_crash_point(|syscall, call_number| {
        let sandbox = prepare_sandbox(APPLY);
        let was_killed = run_with_crash(&sandbox, APPLY, syscall, call_number).was_killed;
        sandbox.run_shell("echo mine >> a");
        let edited = sandbox.read_file("a");
        sandbox.create_checkpoint();
        assert_eq!(sandbox.read_file("a"), edited, "{syscall} {call_number}");
        assert_eq!(
            sandbox.run_shell("find . -name '.belay-*'"),
            String::new(),
            "{syscall} {call_number}"
        );

        was_killed
    });
}

#[test]
fn edits_survive_random_kills() {
    check_random_kills(1, 25);
}

#[test]
#[ignore = "slow"]
fn edits_survive_1000_random_kills() {
    for seed in 0..20 {
        check_random_kills(seed, 50);
    }
}

fn check_random_kills(seed: u64, count: usize) {
    let sandbox = Sandbox::new(&[]).with_background_scans();
    let mut rng = fastrand::Rng::with_seed(seed);
    stream::initialize_workspace(&sandbox);

    for _ in 0..count {
        let acknowledged = stream::run_until_interrupted(&sandbox, &mut rng, |acknowledged| {
            sandbox.kill_daemon();
            acknowledged.load(SeqCst)
        });
        stream::assert_recovered(&sandbox, acknowledged);
    }

    sandbox.run_expecting_success("verify");
}

fn check_every_crash_point(scenario: Scenario) {
    let (old_tree, new_tree) = compute_expected_trees(scenario);
    for_each_crash_point(|syscall, call_number| {
        let sandbox = prepare_sandbox(scenario);
        let outcome = run_with_crash(&sandbox, scenario, syscall, call_number);
        assert_consistent(
            &sandbox,
            &old_tree,
            &new_tree,
            outcome.is_acknowledged,
            &format!("{syscall} {call_number}"),
        );

        outcome.was_killed
    });
}

/// Crashes `scenario` at each rename in `renames`, and then at every point of the recovery.
fn check_recovery_crash_points(scenario: Scenario, renames: std::ops::RangeInclusive<usize>) {
    let (old_tree, new_tree) = compute_expected_trees(scenario);

    for rename_number in renames {
        for_each_crash_point(|syscall, call_number| {
            let sandbox = prepare_sandbox(scenario);
            run_with_crash(&sandbox, scenario, "renameat2", rename_number);
            let was_killed = start_with_crash(&sandbox, syscall, call_number);
            assert_consistent(
                &sandbox,
                &old_tree,
                &new_tree,
                false,
                &format!("rename {rename_number}, then {syscall} {call_number}"),
            );
            was_killed
        });
    }
}

fn assert_consistent(
    sandbox: &Sandbox,
    old_tree: &Tree,
    new_tree: &Tree,
    acknowledged: bool,
    crash_point: &str,
) {
    sandbox.run_expecting_success("verify");
    let tree = sandbox.read_tree();
    assert!(
        tree == *new_tree || tree == *old_tree && !acknowledged,
        "at {crash_point}: {:?}",
        sandbox.run_shell("find . -ls; belay log; belay status 2>&1")
    );
    assert_eq!(sandbox.run_shell("belay show a"), sandbox.read_file("a"));

    if tree != *old_tree {
        sandbox.run_expecting_success("undo");
        assert!(
            sandbox.read_tree() == *old_tree,
            "at {crash_point}, the undo left {:?}",
            sandbox.run_shell("find . -ls; belay log; belay status 2>&1")
        );
    }
}

fn prepare_sandbox(scenario: Scenario) -> Sandbox {
    let sandbox = Sandbox::new(&[("../patch", PATCH)]);
    let sandbox = if scenario == COMPACT {
        sandbox.with_config("keep_days = 0\nkeep_versions = 2")
    } else {
        sandbox
    };
    sandbox.run_shell(&format!(
        "{BASE_SETUP}; {}; belay checkpoint",
        scenario.setup_script
    ));
    sandbox
}

fn compute_expected_trees(scenario: Scenario) -> (Tree, Tree) {
    let sandbox = prepare_sandbox(scenario);
    let old_tree = sandbox.read_tree();
    sandbox.run_expecting_success(scenario.arguments);
    (old_tree, sandbox.read_tree())
}

/// Runs `scenario` with a kill injected at call `call_number` of `syscall`. The daemon always
/// exits.
fn run_with_crash(
    sandbox: &Sandbox,
    scenario: Scenario,
    syscall: &str,
    call_number: usize,
) -> CrashOutcome {
    let client = stream::copy_client_binary(sandbox);
    let tracer = attach_strace(sandbox, syscall, call_number);
    let acknowledged = sandbox
        .build_command(client)
        .env("PATH", "")
        .args(scenario.arguments.split(' '))
        .output()
        .unwrap()
        .status
        .success();
    let was_killed = detach_strace(tracer);
    if !was_killed {
        kill_process(sandbox.get_daemon_pid(), Signal::KILL).ok();
    }
    sandbox.wait_for_exit();
    CrashOutcome {
        was_killed,
        is_acknowledged: acknowledged,
    }
}
