//! The write protocol under disk errors, descriptor limits and unusual file modes.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::MetadataExt,
};

use serde_json::{Value, json};

use crate::support::*;

fn build_two_file_edit() -> Value {
    json!({"files": [build_edit_request("a", "old", "new"), build_edit_request("b", "old", "new")]})
}

/// Starts the daemon without `CAP_DAC_OVERRIDE`, so that file modes apply even to root.
fn watch_without_dac_override(sandbox: &Sandbox) {
    let is_root = rustix::process::geteuid().is_root();
    sandbox.run_shell(if is_root {
        "setpriv --bounding-set -dac_override belay watch"
    } else {
        "belay watch"
    });
}

#[test]
#[cfg(target_os = "linux")]
fn late_writes_survive_restore_of_more_files_than_descriptors() {
    let sandbox = Sandbox::new(&[]);
    sandbox.run_shell(
        "for n in $(seq 100 499); do echo first > f$n; done
         ulimit -n 256
         belay watch",
    );
    sandbox.run_shell("for n in $(seq 100 499); do echo second > f$n; done; belay checkpoint");
    let open_for_append = |name| {
        File::options()
            .append(true)
            .open(sandbox.root.join(name))
            .unwrap()
    };
    // A restore skips files that are open during planning, so open these after planning.
    sandbox.set_failpoint("stage", "pause");
    let client = sandbox.spawn_shell("belay restore . --at 1 --json");
    sandbox.wait_for_failpoint("stage");
    let writers = ["f100", "f300", "f499"].map(|name| (name, open_for_append(name)));
    sandbox.clear_failpoint("stage");
    wait_for_response(client, EXIT_SUCCESS);

    for (name, mut writer) in writers {
        writer.write_all(b"late\n").unwrap();
        assert!(
            sandbox
                .list_versions(name)
                .contains(&"second\nlate\n".into()),
            "{name}"
        );
    }
}

#[test]
fn recovery_preserves_edit_acknowledged_after_failed_write() {
    let sandbox = Sandbox::with_watched_files(&[("a", "old\n"), ("b", "old\n")]);

    for failpoint in ["exchanged", "cleanup"] {
        sandbox.set_failpoint(failpoint, "fail");
    }

    wait_for_response(sandbox.spawn_apply(build_two_file_edit()), EXIT_FAILED);

    for failpoint in ["exchanged", "cleanup"] {
        sandbox.clear_failpoint(failpoint);
    }

    sandbox.apply_request(build_edit_request("a", "old", "new"));
    assert_eq!(sandbox.read_tree().len(), 2);

    let status = sandbox.run_expecting_success("status");
    assert_eq!(status["warnings"], json!([]));

    sandbox.kill_daemon();
    sandbox.run_expecting_success("status");
    assert_eq!(
        [sandbox.read_file("a"), sandbox.read_file("b")],
        ["new\n", "old\n"]
    );
}

#[test]
fn recovery_preserves_external_save_equal_to_failed_write() {
    let sandbox = Sandbox::with_watched_files(&[("b", "old\n")]);
    let create = json!({"path": "a", "op": "create", "content": "new\n"});
    sandbox.crash_at_failpoint(
        "exchange",
        json!({"files": [create, build_edit_request("b", "old", "new")]}),
    );
    sandbox.write_file("a", "new\n");
    sandbox.run_expecting_success("status");
    assert_eq!(
        [sandbox.read_file("a"), sandbox.read_file("b")],
        ["new\n", "old\n"]
    );
}

#[test]
fn unresolved_intent_blocks_only_its_paths_until_recovered() {
    let sandbox = Sandbox::with_watched_files(&[("a", "old\n"), ("b", "old\n"), ("c", "old\n")]);

    for failpoint in ["exchanged", "rollback"] {
        sandbox.set_failpoint(failpoint, "fail");
    }

    wait_for_response(sandbox.spawn_apply(build_two_file_edit()), EXIT_FAILED);
    let status = sandbox.run_expecting_success("status");
    assert_contains(&status["warnings"], "recovery failed");

    sandbox.clear_failpoint("exchanged");
    sandbox.set_failpoint("stage", "fail");
    assert_contains(
        &wait_for_response(
            sandbox.spawn_apply(build_edit_request("b", "old", "other")),
            EXIT_FAILED,
        )["message"],
        "cannot be recovered yet",
    );

    sandbox.clear_failpoint("stage");
    sandbox.apply_request(build_edit_request("c", "old", "other"));
    sandbox.apply_request(build_edit_request("b", "old", "other"));
    assert_eq!(
        [
            sandbox.read_file("a"),
            sandbox.read_file("b"),
            sandbox.read_file("c")
        ],
        ["old\n", "other\n", "other\n"]
    );
    assert_eq!(sandbox.read_tree().len(), 3);
}

#[test]
#[cfg(target_os = "linux")]
fn rollback_restores_symlinks_and_read_only_files_without_exchange() {
    for (setup_script, modify_script) in [
        ("ln -s one a", "ln -sfn two a"),
        ("echo one > a", "ln -sf two a"),
        ("ln -s one a", "rm a; echo two > a"),
        (
            "echo one > a; chmod 444 a",
            "rm -f a; echo two > a; chmod 444 a",
        ),
        (
            "echo one > a; chmod 444 a",
            "rm -f a; echo two > a; ln a ../link",
        ),
    ] {
        let sandbox = Sandbox::new(&[]);
        sandbox.run_shell(setup_script);
        watch_without_dac_override(&sandbox);
        let original = sandbox.read_tree();
        sandbox.run_shell(&format!("{modify_script}; belay checkpoint"));
        let expected = sandbox.read_tree();
        for failpoint in ["no_exchange", "exchanged"] {
            sandbox.set_failpoint(failpoint, "fail");
        }
        let error = sandbox.run_shell_json("belay restore . --at 1 --json", EXIT_FAILED);
        assert_eq!(sandbox.read_tree(), expected, "{modify_script}: {error}");

        sandbox.clear_failpoint("exchanged");
        sandbox.run_expecting_success("restore . --at 1");
        assert_eq!(sandbox.read_tree(), original, "{modify_script}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn new_directories_inherit_setgid_bit_and_group() {
    let sandbox = Sandbox::new(&[]);
    let group = if rustix::process::geteuid().is_root() {
        "4242"
    } else {
        "$(id -G | awk '{print $NF}')"
    };
    sandbox.run_shell(&format!(
        "mkdir shared; chgrp {group} shared; chmod 2775 shared"
    ));
    let build_create_request = |path| json!({"path": path, "op": "create", "content": "x"});
    sandbox.apply_request(json!({
        "files": [
            build_create_request("shared/a/b/file"),
            build_create_request("shared/file"),
            build_create_request("plain/file"),
        ],
    }));
    let get_metadata = |name: &str| fs::metadata(sandbox.root.join(name)).unwrap();

    for (name, setgid) in [
        ("shared/a", 0o2000),
        ("shared/a/b", 0o2000),
        ("shared/a/b/file", 0),
        ("shared/file", 0),
    ] {
        let metadata = get_metadata(name);
        assert_eq!(metadata.mode() & 0o2000, setgid, "{name}");
        assert_eq!(metadata.gid(), get_metadata("shared").gid(), "{name}");
    }

    assert_eq!(get_metadata("plain").mode() & 0o2000, 0);
}
