//! Full, read-only and unmounted file systems.

use crate::{
    mount::{Mount, run_outside_workspace},
    support::*,
};

/// Applies edits until one fails. The failure must report `expected_message` and change nothing,
/// and edits must succeed again after `repair_script`.
fn assert_recovers_from_write_error(
    sandbox: &Sandbox,
    expected_message: &str,
    repair_script: &str,
) {
    let build_request = |index: u64| {
        let lines: String = generate_random_bytes(index, 6000)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        serde_json::json!({
            "files": [
                build_edit_request("a", "end", &format!("{lines}\nend")),
                {"path": format!("new-{index}"), "op": "create", "content": "x"},
            ],
        })
    };
    let mut versions = vec![sandbox.read_file("a")];
    let mut index = 0;
    let output = loop {
        index += 1;
        let before = sandbox.read_tree();
        let output = sandbox
            .spawn_apply(build_request(index))
            .wait_with_output()
            .unwrap();
        if !output.status.success() {
            assert_eq!(output.status.code(), Some(3), "{output:?}");
            assert!(sandbox.read_tree() == before, "{output:?}");
            break String::from_utf8(output.stdout).unwrap();
        }
        versions.push(sandbox.read_file("a"));
    };
    assert!(output.contains(expected_message), "{output}");

    run_outside_workspace(sandbox, repair_script);
    sandbox.apply_request(build_request(index));
    versions.push(sandbox.read_file("a"));
    assert!(sandbox.list_versions("a") == versions);

    sandbox.write_and_checkpoint("b", "watched again");
    assert_eq!(sandbox.list_versions("b"), ["watched again"]);

    sandbox.run_expecting_success("verify");
}

#[test]
#[ignore = "needs root"]
fn edits_resume_after_full_disk_is_freed() {
    for (directory, free_kib) in [
        ("home", 0),
        ("home", 24),
        ("home", 100),
        ("home", 700),
        ("project", 0),
        ("project", 50),
    ] {
        let sandbox = Sandbox::new(&[]);
        let _mount = Mount::new(
            &sandbox,
            "-t tmpfs -o size=4M tmpfs",
            &sandbox.temp_directory.join(directory),
        );
        sandbox.write_file("a", "end\n");
        sandbox.write_file(".belayignore", "filler");
        sandbox.run_expecting_success("watch");
        run_outside_workspace(
            &sandbox,
            &format!(
                "cat /dev/zero > {directory}/filler || truncate -s -{free_kib}K {directory}/filler"
            ),
        );
        assert_recovers_from_write_error(
            &sandbox,
            "No space left",
            &format!("rm {directory}/filler"),
        );
    }
}

#[test]
#[ignore = "needs root"]
fn history_is_readable_when_journal_disk_is_full() {
    let sandbox = Sandbox::new(&[("a", "first")]);
    let _mount = Mount::new(
        &sandbox,
        "-t tmpfs -o size=4M tmpfs",
        &sandbox.state_directory,
    );
    sandbox.run_expecting_success("watch");
    run_outside_workspace(&sandbox, "cat /dev/zero > home/filler || true");
    sandbox.write_file("a", generate_random_bytes(1, 200_000));
    assert_eq!(sandbox.run_shell("belay show a --at 1"), "first");

    let status = sandbox.run_expecting_success("status");
    assert_contains(&status["warnings"], "No space left");

    run_outside_workspace(&sandbox, "rm home/filler");
    sandbox.run_shell("rm a; belay restore a --at 1");
}

#[test]
#[ignore = "needs root"]
fn edits_resume_after_read_only_workspace_is_remounted() {
    let sandbox = Sandbox::new(&[]);
    let _mount = Mount::new(&sandbox, "-t tmpfs tmpfs", &sandbox.root);
    sandbox.write_file("a", "end\n");
    sandbox.run_expecting_success("watch");
    run_outside_workspace(&sandbox, "mount -o remount,ro project");
    assert_recovers_from_write_error(&sandbox, "Read-only", "mount -o remount,rw project");
}

#[test]
#[ignore = "needs root"]
fn unmounted_workspace_keeps_history_and_resumes() {
    let sandbox = Sandbox::new(&[]);
    run_outside_workspace(&sandbox, "truncate -s 8M image; mkfs.ext4 -q image");
    let _mount = Mount::new(&sandbox, "-o loop image", &sandbox.root);
    sandbox.write_file("a", "first");
    sandbox.run_expecting_success("watch");
    run_outside_workspace(&sandbox, "umount project");
    let status = sandbox.run_expecting_success("status");
    assert_eq!(collect_field(&status["workspaces"], "state"), ["missing"]);

    run_outside_workspace(&sandbox, "mount -o loop image project");
    sandbox.write_and_checkpoint("a", "second");
    assert_eq!(sandbox.list_versions("a"), ["first", "second"]);
    assert_eq!(sandbox.list_changes("").len(), 2);
}
