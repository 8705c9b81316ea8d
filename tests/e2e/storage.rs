//! Garbage collection, purging, the storage limit, rate limiting and verification.

use std::{fs, thread, time::Duration};

use crate::support::*;

const KEEP_TWO_VERSIONS: &str = "keep_days = 0\nkeep_versions = 2";

#[track_caller]
fn assert_stored(sandbox: &Sandbox, name: &str, change: u64, bytes: &[u8]) {
    assert!(
        sandbox
            .spawn_shell(&format!("belay show {name} --at {change}"))
            .wait_with_output()
            .unwrap()
            .stdout
            == bytes
    );
}

#[test]
fn gc_frees_space_and_keeps_delta_bases() {
    let sandbox = Sandbox::with_watched_files(&[]).with_config(KEEP_TWO_VERSIONS);
    sandbox.signal_daemon(rustix::process::Signal::HUP);
    let generate_content = |index: usize| generate_random_bytes(99, 20_000 + index);
    let save_version = |index: usize| {
        sandbox.write_file("unlike", generate_random_bytes(index as u64, 50_000));
        sandbox.write_and_checkpoint("grows", generate_content(index))
    };
    let changes: Vec<u64> = (0..12).map(save_version).collect();
    assert!(sandbox.run_expecting_success("gc")["versions_removed"].as_u64() >= Some(20));
    assert!(
        sandbox.get_pack_bytes() < 125_000,
        "{}",
        sandbox.get_pack_bytes()
    );

    for _ in 0..2 {
        for (index, &change) in changes.iter().enumerate().skip(10) {
            assert_stored(&sandbox, "grows", change, &generate_content(index));
        }
        assert_eq!(sandbox.list_changes("grows").len(), 2);
        assert_eq!(sandbox.run_expecting_success("verify")["versions"], 4);

        sandbox.kill_daemon();
    }
}

#[test]
fn crash_during_compaction_neither_loses_nor_resurrects_versions() {
    for failpoint in ["compact", "compacted"] {
        let sandbox = Sandbox::new(&[("a", "0")]).with_config(KEEP_TWO_VERSIONS);
        sandbox.run_shell("belay watch; for n in 1 2 3; do printf $n > a; belay checkpoint; done");
        sandbox.set_failpoint(failpoint, "die");
        sandbox.run_expecting_success("gc");
        sandbox.kill_daemon();
        assert_eq!(sandbox.list_versions("a"), ["2", "3"]);

        sandbox.run_expecting_success("verify");
        assert!(
            sandbox.list_packs().len() <= 3
                && sandbox
                    .list_packs()
                    .iter()
                    .all(|pack| pack.extension().is_some()),
            "{:?}",
            sandbox.list_packs()
        );
    }
}

#[test]
fn requests_proceed_during_compaction() {
    let sandbox = Sandbox::new(&[("a", &generate_numbered_lines(300))])
        .with_background_scans()
        .with_config(KEEP_TWO_VERSIONS);
    sandbox.run_shell(
        "belay watch
         for n in 1 2 3; do belay replace a \"line ${n}00\" x$n; done",
    );
    sandbox.set_failpoint("compact", "pause");
    let gc = sandbox.spawn_shell("belay gc --json");
    sandbox.wait_for_failpoint("compact");
    sandbox.run_shell("belay replace a x3 y; belay undo; belay undo");
    sandbox.clear_failpoint("compact");
    wait_for_response(gc, EXIT_SUCCESS);
    sandbox.kill_daemon();
    assert_eq!(
        sandbox.run_shell("belay show a"),
        generate_numbered_lines(300)
            .replace("line 100", "x1")
            .replace("line 200", "x2")
    );

    sandbox.run_expecting_success("verify");
}

#[test]
fn purge_removes_content_from_state_directory() {
    // Create enough files that small ones share blocks.
    let sandbox = Sandbox::new(&[]);

    for index in 0..2000 {
        sandbox.write_file(format!("many/{index}"), generate_random_bytes(index, 40));
    }

    let first = generate_random_bytes(5000, 400);
    let second = generate_random_bytes(5001, 400);
    sandbox.write_file("many/secret", &first);
    sandbox.run_shell("belay watch; belay run -- sh -c 'mv many/secret key # hunter2'");
    let last_change = sandbox.write_and_checkpoint("key", [&first[..], &second].concat());
    assert!(
        sandbox.state_directory_contains(&first[100..132])
            && sandbox.state_directory_contains(&second[100..132])
    );

    sandbox.run_expecting_error("purge key", "needs_confirmation");

    sandbox.run_expecting_success("purge key --dry-run");
    assert_eq!(sandbox.list_changes("key").len(), 3);

    let response = sandbox.run_expecting_success("purge key --yes");
    assert_contains(&response["warnings"], "still on disk");

    for _ in 0..2 {
        assert!(
            sandbox.list_changes("key").is_empty()
                && sandbox.list_changes("many/secret").is_empty()
        );
        assert!(
            ![&first[100..132], &second[100..132], b"hunter2"]
                .iter()
                .any(|bytes| sandbox.state_directory_contains(bytes))
        );

        let status = sandbox.run_expecting_success("status");
        assert_contains(&status["workspaces"], "purged");

        sandbox.kill_daemon();
    }

    assert_eq!(sandbox.run_expecting_success("verify")["versions"], 2000);
    assert!(sandbox.write_and_checkpoint("key", "new") > last_change);
    assert_eq!(sandbox.list_versions("key"), ["new"]);
}

#[test]
fn purge_removes_path_from_events() {
    let sandbox = Sandbox::with_watched_files(&[("diagnosis", "a"), ("other", "a")]);
    sandbox.run_shell(
        "belay replace diagnosis a b
         belay replace other a b
         ! belay replace diagnosis x y
         rm diagnosis",
    );
    sandbox.run_expecting_success("purge diagnosis --yes");

    for _ in 0..2 {
        let events = sandbox.run_shell("belay events --json");
        assert!(
            events.lines().count() == 3
                && events.contains("other")
                && !events.contains("diagnosis"),
            "{events}"
        );

        sandbox.kill_daemon();
    }

    assert!(!sandbox.state_directory_contains(b"diagnosis"));
}

#[test]
fn purge_completes_after_crash() {
    let secret = generate_random_bytes(1, 400);
    let sandbox = Sandbox::with_watched_files(&[]);
    sandbox.write_and_checkpoint("key", &secret);
    sandbox.run_shell("rm key");
    sandbox.set_failpoint("compact", "die");
    sandbox.run_expecting_success("purge key --yes");
    assert!(!sandbox.state_directory_contains(&secret[100..132]));
}

#[test]
fn purge_prompts_and_reports_remaining_copies() {
    let sandbox = Sandbox::with_watched_files(&[("a", "same"), ("b", "same")]);
    sandbox.run_shell("rm a");
    sandbox.run_in_pty("belay purge a", "\n");
    assert_eq!(sandbox.list_versions("a"), ["same"]);

    let output = sandbox.run_in_pty("belay purge a", "y\n");
    assert!(output.contains("history of b has the same content"));
    assert_eq!(sandbox.list_versions("a").len(), 0);
    assert_eq!(sandbox.list_versions("b"), ["same"]);
}

#[test]
fn storage_limit_evicts_oldest_versions_first() {
    let sandbox = Sandbox::new(&[("quiet", "first")]).with_config("max_store = \"4 MiB\"");
    sandbox.run_expecting_success("watch");
    sandbox.write_and_checkpoint("quiet", "second");
    let changes: Vec<u64> = (0..60)
        .map(|index| sandbox.write_and_checkpoint("big", generate_random_bytes(index, 100_000)))
        .collect();
    wait_until(|| {
        sandbox.run_expecting_success("status")["journal_bytes"].as_u64() <= Some(4 << 20)
    });
    let response = sandbox.run_expecting_success("gc");
    assert_contains(&response["warnings"], "max_store");

    let status = sandbox.run_expecting_success("status");
    assert_contains(&status["warnings"], "oldest versions were evicted early");
    assert_eq!(sandbox.list_versions("quiet"), ["first", "second"]);

    for (index, &change) in changes.iter().enumerate().skip(50) {
        assert_stored(
            &sandbox,
            "big",
            change,
            &generate_random_bytes(index as u64, 100_000),
        );
    }

    sandbox.run_expecting_error(&format!("show big --at {}", changes[0]), "not_in_history");
}

#[test]
fn watcher_rate_limits_only_frequently_written_files() {
    let sandbox = Sandbox::with_watched_files(&[("log", "")]).with_background_scans();
    // The rate limiter counts each 8 MiB write as 9 versions.
    let mut content = vec![b'.'; 8 << 20];
    let file = fs::File::options()
        .write(true)
        .open(sandbox.root.join("log"))
        .unwrap();
    std::io::Write::write_all(&mut &file, &content).unwrap();
    content[..60].fill(b'x');

    for offset in 0..60 {
        std::os::unix::fs::FileExt::write_at(&file, b"x", offset).unwrap();
        thread::sleep(Duration::from_millis(50));
    }

    sandbox.write_file("idle", "background write, journaled without a request");
    wait_until(|| sandbox.state_directory_contains(b"background write"));
    assert!(sandbox.list_changes("log").len() < 20);
    assert_eq!(
        sandbox.list_changes("log")[0]["files"][0]["content_hash"],
        compute_hash(&content)
    );
}

#[test]
fn verify_reports_corrupt_versions_and_stores_live_content_again() {
    let sandbox = Sandbox::with_watched_files(&[("fine", "text")]);
    let changes = [
        sandbox.write_and_checkpoint("a", generate_random_bytes(1, 500)),
        sandbox.write_and_checkpoint("a", generate_random_bytes(2, 500)),
        sandbox.write_and_checkpoint("a", generate_random_bytes(3, 500)),
    ];
    sandbox.run_expecting_success("verify");
    sandbox.corrupt_pack(&generate_random_bytes(1, 500));
    sandbox.corrupt_pack(&generate_random_bytes(3, 500));
    let failures = sandbox.run_expecting_error("verify", "journal_corrupt")["details"]["failures"]
        .as_array()
        .unwrap()
        .clone();
    let mut reported_changes: Vec<u64> = failures
        .iter()
        .filter_map(|failure| failure["details"]["change"].as_u64())
        .collect();
    reported_changes.sort();
    assert_eq!(reported_changes, [changes[0], changes[2]]);

    sandbox.run_shell("rm a; belay restore a");
    assert_eq!(
        fs::read(sandbox.root.join("a")).unwrap(),
        generate_random_bytes(3, 500)
    );
}
