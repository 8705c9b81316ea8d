//! Recovery from daemon crashes, failed writes and corrupt packs.

use std::{fs, io::Write};

use serde_json::{Value, json};

use crate::support::*;

const FILES: [(&str, &str); 4] = [
    ("a", "old a\n"),
    ("b", "old b\n"),
    ("c", "c\n"),
    ("m", "m\n"),
];

fn build_request() -> Value {
    json!({"files": [
        build_edit_request("a", "old", "new"),
        build_edit_request("b", "old", "new"),
        {"path": "c", "op": "delete"},
        {"path": "d/e", "op": "create", "content": "e\n"},
        {"path": "m", "op": "move", "to": "n"},
    ]})
}

#[test]
fn request_is_applied_exactly_once_when_daemon_crashes() {
    for failpoint in ["append", "stage", "exchanged", "cleanup", "outcome"] {
        let sandbox = Sandbox::with_watched_files(&[("a", "1\n"), ("b", "1\n")]);
        sandbox.set_failpoint(failpoint, "die");
        let response = sandbox.apply_request(json!({
            "allow": ["duplicate"],
            "files": [build_edit_request("a", "1\n", "1\n2\n"), build_edit_request("b", "1", "2")],
        }));
        assert_eq!(get_change_id(&response), 2, "{failpoint}");
        assert_eq!(
            collect_field(&response["files"], "path"),
            ["a", "b"],
            "{failpoint}"
        );
        assert_eq!(sandbox.list_versions("a"), ["1\n", "1\n2\n"], "{failpoint}");
    }
}

#[test]
fn crash_leaves_old_or_new_tree() {
    let committed = Sandbox::new(&FILES);
    committed.apply_request(build_request());

    for (failpoint, is_committed) in [
        ("stage", false),
        ("exchange", false),
        ("exchanged", false),
        ("cleanup", true),
        ("outcome", true),
    ] {
        let sandbox = Sandbox::with_watched_files(&FILES);
        let before = sandbox.read_tree();
        sandbox.crash_at_failpoint(failpoint, build_request());
        let kinds: Vec<_> = sandbox
            .list_changes("")
            .iter()
            .map(|change| change["kind"].clone())
            .collect();
        assert_eq!(
            sandbox.read_tree(),
            if is_committed {
                committed.read_tree()
            } else {
                before
            },
            "{failpoint}"
        );
        assert_eq!(
            kinds,
            &["apply", "watch"][usize::from(!is_committed)..],
            "{failpoint}"
        );
    }
}

#[test]
fn recovery_preserves_edit_made_before_restart() {
    let sandbox = Sandbox::with_watched_files(&FILES);
    sandbox.crash_at_failpoint("exchanged", build_request());
    sandbox.write_file("a", "a person's\n");
    sandbox.run_expecting_success("status");
    assert_eq!(
        [
            sandbox.read_file("a"),
            sandbox.read_file("b"),
            sandbox.read_file("c")
        ],
        ["a person's\n", "old b\n", "c\n"]
    );
    assert_eq!(sandbox.read_tree().len(), FILES.len());
}

#[test]
fn recovery_reverts_torn_in_place_write() {
    let sandbox = Sandbox::new(&[("a", "a long old text\n")]);
    sandbox.run_shell("ln a b");
    sandbox.crash_at_failpoint("overwrite", build_edit_request("a", "a long old", "new"));
    sandbox.run_expecting_success("status");
    assert_eq!(sandbox.read_file("b"), "a long old text\n");
}

#[test]
fn failed_write_changes_nothing() {
    for failpoint in ["append", "stage", "exchanged"] {
        let sandbox = Sandbox::with_watched_files(&FILES);
        let before = sandbox.read_tree();
        sandbox.set_failpoint(failpoint, "fail");
        assert_eq!(
            wait_for_response(sandbox.spawn_apply(build_request()), EXIT_FAILED)["error_code"],
            "disk_failed"
        );
        assert_eq!(sandbox.read_tree(), before);

        sandbox.clear_failpoint(failpoint);
        sandbox.apply_request(build_request());
    }
}

#[test]
fn index_is_rebuilt_from_packs() {
    let sandbox = Sandbox::with_watched_files(&FILES);
    sandbox.apply_request(build_request());
    sandbox.write_and_checkpoint("a", "saved\n");
    sandbox.run_expecting_success("checkpoint named");
    let log = sandbox.list_changes("");
    sandbox.run_expecting_success("daemon stop");
    assert_eq!(sandbox.list_changes(""), log);

    sandbox.run_expecting_success("daemon stop");
    fs::remove_dir_all(sandbox.state_directory.join("journal/index")).unwrap();
    assert_eq!(sandbox.list_changes(""), log);

    sandbox.kill_daemon();
    fs::File::options()
        .append(true)
        .open(&sandbox.list_packs()[0])
        .unwrap()
        .write_all(b"half a frame")
        .unwrap();
    assert_eq!(sandbox.list_changes(""), log);

    sandbox.write_and_checkpoint("a", "after\n");
    sandbox.kill_daemon();
    assert_eq!(
        sandbox.list_versions("a"),
        ["old a\n", "new a\n", "saved\n", "after\n"]
    );
    assert_eq!(sandbox.run_shell("belay show a --at named"), "saved\n");
}

#[test]
fn newer_journal_format_is_rejected_unmodified() {
    let sandbox = Sandbox::with_watched_files(&FILES);
    sandbox.run_expecting_success("daemon stop");
    fs::write(sandbox.state_directory.join("journal/format"), "99\n").unwrap();
    let before = read_tree(&sandbox.state_directory.join("journal"));
    let error = sandbox.run_shell_json("belay log --json", EXIT_FAILED);
    assert_contains(&error["message"], "format 99");
    assert_eq!(read_tree(&sandbox.state_directory.join("journal")), before);
}

#[test]
fn corrupt_version_is_stored_again_before_file_is_replaced() {
    let sandbox = Sandbox::new(&[]);
    let content = generate_random_bytes(1, 2000);
    sandbox.write_file("a", &content);
    sandbox.run_expecting_success("watch");
    sandbox.corrupt_pack(&content[100..120]);
    sandbox.apply_request(json!({"path": "a", "op": "delete"}));
    sandbox.run_expecting_success("restore a");
    assert_eq!(fs::read(sandbox.root.join("a")).unwrap(), content);
}

#[test]
fn truncated_pack_loses_only_last_records() {
    for truncated_bytes in [1, 30, 200] {
        let sandbox = Sandbox::with_watched_files(&[("a", "first")]);
        sandbox.write_and_checkpoint("a", "second");
        sandbox.write_and_checkpoint("a", generate_random_bytes(1, 300));
        sandbox.kill_daemon();
        let pack = std::fs::File::options()
            .write(true)
            .open(&sandbox.list_packs()[0])
            .unwrap();
        pack.set_len(pack.metadata().unwrap().len() - truncated_bytes)
            .unwrap();
        sandbox.create_checkpoint();
        sandbox.write_and_checkpoint("a", "last");
        let versions = sandbox.list_versions("a");
        assert_eq!(
            [&*versions[0], &versions[1], &versions[3]],
            ["first", "second", "last"]
        );

        sandbox.run_expecting_success("verify");
    }
}

#[test]
fn bit_flip_is_detected_and_loses_at_most_one_change() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let saved: Vec<_> = (0..6)
        .map(|index| {
            (
                index,
                sandbox.write_and_checkpoint(&format!("f{index}"), format!("content {index}")),
            )
        })
        .collect();
    sandbox.run_shell("rm f*; belay checkpoint");
    sandbox.kill_daemon();
    let pack = &sandbox.list_packs()[0];
    let mut rng = fastrand::Rng::with_seed(7);
    let original = std::fs::read(pack).unwrap();

    for _ in 0..12 {
        let mut corrupted = original.clone();
        corrupted[rng.usize(..original.len() * 3 / 4)] ^= 1 << rng.u8(..8);
        std::fs::write(pack, corrupted).unwrap();
        sandbox.run_expecting_error("verify", "journal_corrupt");

        let show_version = |(index, change): &(usize, u64)| {
            sandbox.run_shell(&format!(
                "belay show f{index} --at {change} 2>/dev/null || true"
            ))
        };
        let contents: Vec<String> = saved.iter().map(show_version).collect();
        assert!(
            contents.iter().enumerate().all(
                |(index, content)| content.is_empty() || *content == format!("content {index}")
            )
        );
        assert!(
            contents.iter().filter(|content| content.is_empty()).count() <= 1,
            "{contents:?}"
        );

        sandbox.kill_daemon();
    }
}
