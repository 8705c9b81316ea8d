//! Edits that race with external writers and with other clients.

use std::{fs::File, io::Write};

use serde_json::json;

use crate::support::*;

#[test]
fn external_write_before_exchange_is_preserved() {
    for (external_write, supports_exchange) in [
        ("echo external > b", true),
        ("echo external > t && mv t b", true),
        ("echo external > b", false),
    ] {
        let sandbox = Sandbox::new(&[("a", "old\n"), ("b", "as read, old\n")]);
        if !supports_exchange {
            sandbox.set_failpoint("no_exchange", "fail");
        }
        let client = sandbox.apply_until_failpoint(
            "exchange",
            json!({
                "files": [
                    build_edit_request("a", "old", "new"),
                    build_edit_request("b", "old", "new"),
                ],
            }),
        );
        sandbox.run_shell(external_write);
        sandbox.clear_failpoint("exchange");
        assert_eq!(
            wait_for_response(client, EXIT_REJECTED)["error_code"],
            "hash_mismatch"
        );
        assert_eq!(
            [sandbox.read_file("a"), sandbox.read_file("b")],
            ["old\n", "external\n"]
        );
        assert_eq!(sandbox.list_versions("b"), ["as read, old\n", "external\n"]);
        assert_eq!(
            sandbox.read_tree().len(),
            2,
            "temporary files must be removed"
        );
    }
}

#[test]
fn external_write_is_detected_when_size_and_mtime_are_unchanged() {
    let sandbox = Sandbox::new(&[("a", "old, as read\n")]);
    let client = sandbox.apply_until_failpoint("exchange", build_edit_request("a", "old", "new"));
    sandbox.run_shell("touch -r a ../then; printf OLD 1<> a; touch -r ../then a");
    sandbox.clear_failpoint("exchange");
    assert_eq!(
        wait_for_response(client, EXIT_REJECTED)["error_code"],
        "hash_mismatch"
    );
    assert_eq!(sandbox.read_file("a"), "OLD, as read\n");
}

#[test]
fn create_does_not_overwrite_concurrently_created_file() {
    let sandbox = Sandbox::new(&[]);
    let client = sandbox.apply_until_failpoint(
        "exchange",
        json!({"path": "a", "op": "create", "content": "ours"}),
    );
    sandbox.write_file("a", "external");
    sandbox.clear_failpoint("exchange");
    wait_for_response(client, EXIT_REJECTED);
    assert_eq!(sandbox.read_file("a"), "external");
    assert_eq!(sandbox.read_tree().len(), 1);
}

#[test]
fn exactly_one_concurrent_edit_with_same_hash_succeeds() {
    let sandbox = Sandbox::with_watched_files(&[("a", "start\n")]);
    let spawn_edit = |index| {
        sandbox.spawn_shell(&format!(
            "belay replace a start 'start {index}' --hash {}",
            compute_hash("start\n")
        ))
    };
    let clients: Vec<_> = (0..8).map(spawn_edit).collect();
    let statuses: Vec<_> = clients
        .into_iter()
        .map(|client| client.wait_with_output().unwrap().status.code().unwrap())
        .collect();
    let successful_index = statuses.iter().position(|status| *status == 0).unwrap();
    assert_eq!(statuses.iter().sum::<i32>(), 7);
    assert_eq!(
        sandbox.list_versions("a"),
        ["start\n".into(), format!("start {successful_index}\n")]
    );
}

#[test]
fn write_to_replaced_inode_is_journaled() {
    let sandbox = Sandbox::with_watched_files(&[("a", "old\n")]);
    let mut writer = File::options()
        .append(true)
        .open(sandbox.root.join("a"))
        .unwrap();
    sandbox.run_expecting_success("replace a old new");
    writer.write_all(b"late\n").unwrap();
    assert_eq!(
        sandbox.list_versions("a"),
        ["old\n", "new\n", "old\nlate\n", "new\n"]
    );
}

#[test]
fn concurrent_clients_and_external_writer_lose_no_acknowledged_write() {
    let sandbox = Sandbox::with_watched_files(&[(
        "a",
        &(0..32)
            .map(|index| format!("slot {index}: 0\n"))
            .collect::<String>(),
    )])
    .with_background_scans();
    let retry_increment = |index: usize, old_value: usize| {
        let line = format!(
            "belay replace a 'slot {index}: {old_value}' 'slot {index}: {}' --mode exact --json",
            old_value + 1
        );
        wait_until(|| {
            let output = sandbox.spawn_shell(&line).wait_with_output().unwrap();
            assert!(
                output.status.success()
                    || String::from_utf8_lossy(&output.stdout).contains("hash_mismatch"),
                "{output:?}"
            );
            output.status.success()
        });
    };
    std::thread::scope(|scope| {
        for index in 0..32 {
            drop(
                scope.spawn(move || (0..3).for_each(|old_value| retry_increment(index, old_value))),
            );
        }
        sandbox.run_shell("for n in $(seq 40); do echo outside $n. >> a; sleep 0.005; done");
    });
    let text = sandbox.read_file("a");
    assert!(
        (0..32).all(|index| text.contains(&format!("slot {index}: 3\n"))),
        "{text}"
    );

    // A line that was appended to an already replaced inode must be in the journal.
    for line in (1..=40)
        .map(|index| format!("outside {index}."))
        .filter(|line| !text.contains(line))
    {
        assert!(
            !sandbox.list_changes(&format!("a -S '{line}'")).is_empty(),
            "{line}"
        );
    }
}
