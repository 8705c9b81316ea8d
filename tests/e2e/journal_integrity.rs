//! The journal under concurrent renames, deleted or corrupt packs, failed syncs and clock skew.

use std::{fs, path::Path};

use serde_json::json;

use crate::support::*;

fn read_daemon_log(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.state_directory.join("belayd.log")).unwrap()
}

fn truncate_file(path: &Path, len: u64) {
    fs::File::options()
        .write(true)
        .open(path)
        .unwrap()
        .set_len(len)
        .unwrap();
}

#[test]
fn rename_during_mark_phase_loses_no_version() {
    let sandbox = Sandbox::with_watched_files(&[("one/a", "first"), ("two/b", "second")]);
    sandbox.set_failpoint("mark", "pause");
    let gc = sandbox.spawn_shell("belay gc --json");
    sandbox.wait_for_failpoint("mark");
    let status = sandbox.spawn_shell("cd ..; mv project renamed; belay status --json");
    wait_until(|| read_daemon_log(&sandbox).contains("a workspace was renamed"));
    // Without the lock, the rename reaches the index while the mark phase is paused.
    sandbox.run_shell("sleep 0.2");
    sandbox.clear_failpoint("mark");
    wait_for_response(gc, EXIT_SUCCESS);
    wait_for_response(status, EXIT_SUCCESS);
    sandbox.run_expecting_success("verify");
    assert_eq!(
        sandbox.run_shell("cd renamed; belay show one/a; belay show two/b"),
        "firstsecond"
    );
}

#[test]
fn write_is_not_acknowledged_into_unlinked_pack() {
    for command in [
        "rm -r journal",
        "mv journal moved",
        "rm journal/packs/$(ls journal/packs | head -n 1)",
        "rm journal/packs/$(ls journal/packs | tail -n 1)",
    ] {
        let sandbox = Sandbox::with_watched_files(&[("a", "precious")]);
        sandbox.run_shell(&format!("belay gc; cd ../home; {command}"));
        sandbox.apply_request(json!({"path": "a", "op": "delete"}));
        sandbox.run_expecting_success("daemon stop");
        assert_contains(
            &sandbox.run_expecting_error("verify", "journal_corrupt"),
            "deleted or truncated",
        );

        sandbox.run_expecting_success("undo");
        assert_eq!(sandbox.read_file("a"), "precious", "{command}");
    }
}

#[test]
fn verify_fails_when_journal_is_deleted() {
    let sandbox = Sandbox::with_watched_files(&[("a", "text")]);
    sandbox.run_shell("rm -r ../home/journal");
    sandbox.run_expecting_error("verify", "journal_corrupt");
}

#[test]
fn truncation_is_reported_until_gc_and_change_ids_are_not_reused() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let last_change = (0..8)
        .map(|index| sandbox.write_and_checkpoint("a", index.to_string()))
        .max()
        .unwrap();
    sandbox.run_expecting_success("daemon stop");
    truncate_file(&sandbox.list_packs()[0], sandbox.get_pack_bytes() / 2);
    assert!(sandbox.create_checkpoint() > last_change);

    for _ in 0..2 {
        assert_contains(
            &sandbox.run_expecting_error("verify", "journal_corrupt"),
            "truncated",
        );
        let status = sandbox.run_expecting_success("status");
        assert_contains(&status["warnings"], "truncated");

        sandbox.kill_daemon();
    }

    let response = sandbox.run_expecting_success("gc");
    assert_contains(&response["warnings"], "truncated");

    sandbox.run_expecting_success("daemon stop");
    sandbox.run_expecting_success("verify");
}

#[test]
fn truncation_of_compacted_pack_at_frame_boundary_is_reported() {
    let sandbox = Sandbox::with_watched_files(&[("a", "old")]);
    sandbox.run_shell(
        "belay replace a old new
         belay gc
         belay daemon stop
         rm -r ../home/journal/index",
    );
    truncate_file(&sandbox.list_packs()[0], 0);
    assert_contains(
        &sandbox.run_expecting_error("verify", "journal_corrupt"),
        "was truncated",
    );

    sandbox.run_shell("belay gc; belay daemon stop; belay verify");
}

#[test]
fn change_is_readable_when_its_record_is_corrupt() {
    let sandbox = Sandbox::with_watched_files(&[("a", "old\n")]);
    let change = sandbox.write_and_checkpoint("a", "new\n");
    let expected_log = sandbox.list_changes("");
    sandbox.run_expecting_success("daemon stop");
    let mut bytes = fs::read(&sandbox.list_packs()[0]).unwrap();
    *bytes.last_mut().unwrap() ^= 4;
    fs::write(&sandbox.list_packs()[0], bytes).unwrap();
    sandbox.run_expecting_error("verify", "journal_corrupt");

    for _ in 0..2 {
        assert_eq!(sandbox.list_changes(""), expected_log);
        assert_eq!(get_change_id(&sandbox.list_changes("-S new")[0]), change);

        let output = sandbox.run_shell(&format!("belay diff {change}"));
        assert!(output.contains("-old\n+new\n"));

        sandbox.run_shell("belay gc; belay daemon stop; rm -r ../home/journal/index");
    }

    sandbox.run_expecting_success("verify");
    sandbox.run_expecting_success("undo");
    assert_eq!(sandbox.read_file("a"), "old\n");
}

#[test]
fn sync_failure_at_pack_boundary_stops_daemon() {
    let sandbox = Sandbox::with_watched_files(&[]);
    // Pause maintenance so that the last record stays unsynced until the pack is sealed.
    sandbox.set_failpoint("maintenance", "pause");
    sandbox.write_and_checkpoint("a", "old");
    sandbox.wait_for_failpoint("maintenance");
    sandbox.set_failpoint("retention", "pause");
    let gc = sandbox.spawn_shell("belay gc --json");
    sandbox.wait_for_failpoint("retention");
    sandbox.run_expecting_success("replace a old new");
    let pid = sandbox.get_daemon_pid();
    sandbox.set_failpoint("sync", "fail");
    sandbox.clear_failpoint("retention");
    gc.wait_with_output().unwrap();
    sandbox.clear_failpoint("sync");
    assert_ne!(
        sandbox.run_expecting_success("status")["daemon"]["pid"],
        pid.as_raw_nonzero().get()
    );
    assert_eq!(sandbox.list_versions("a"), ["old", "new"]);
}

#[test]
fn clock_jump_at_startup_expires_nothing() {
    for has_watermark in [true, false] {
        let sandbox = Sandbox::new(&[("a", "0")]).with_config("keep_versions = 1");
        sandbox.run_shell(
            "belay watch
             belay replace a 0 1
             belay replace a 1 2
             belay daemon stop",
        );
        if !has_watermark {
            fs::remove_file(sandbox.state_directory.join("journal.watermark")).unwrap();
        }
        sandbox.set_failpoint("clock", "400");
        sandbox.run_shell("belay gc; belay daemon stop; belay gc");
        assert_eq!(sandbox.list_versions("a"), ["0", "1", "2"]);
    }
}

#[test]
fn diff_does_not_load_omitted_content() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let content = generate_random_bytes(1, 2000);
    sandbox.write_and_checkpoint("a", &content);
    sandbox.run_shell("chmod +x a; belay checkpoint");
    sandbox.corrupt_pack(&content[100..120]);
    assert_eq!(
        sandbox.run_shell("belay diff"),
        "diff --git a/a b/a\nold mode 100644\nnew mode 100755\n"
    );

    sandbox.write_and_checkpoint("large", vec![0; 5 << 20]);
    assert_eq!(
        sandbox.run_shell("belay diff --no-binary"),
        "diff --git a/large b/large\nnew file mode 100644\nBinary files /dev/null and b/large differ\n"
    );
}

#[test]
fn gc_repairs_record_written_before_workspace_rename() {
    let sandbox = Sandbox::with_watched_files(&[("a", "old")]);
    sandbox.write_and_checkpoint("a", "new");
    sandbox.run_expecting_success("daemon stop");
    let record_end = sandbox.get_pack_bytes() as usize;
    sandbox.run_shell(
        "belay status
         cd ..
         mv project renamed
         cd renamed
         belay checkpoint
         belay daemon stop",
    );
    let mut bytes = fs::read(&sandbox.list_packs()[0]).unwrap();
    bytes[record_end - 1] ^= 4;
    fs::write(&sandbox.list_packs()[0], bytes).unwrap();
    sandbox.run_shell(
        "cd renamed
         rm a
         belay gc
         belay daemon stop
         rm -r ../home/journal/index
         belay verify",
    );
    assert_eq!(
        sandbox.run_shell("cd renamed; belay show a --at 1; belay show a --at 2"),
        "oldnew"
    );
}
