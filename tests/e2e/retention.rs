//! Version expiry under `keep_days` and `keep_versions`.

use crate::support::*;

fn create_versions(sandbox: &Sandbox, version_count: usize) {
    for index in 0..version_count {
        sandbox.run_expecting_success(&format!("replace a v{index} v{}", index + 1));
    }
}

#[test]
fn retention_keeps_newest_ten_versions_when_keep_days_is_zero() {
    let sandbox = Sandbox::new(&[("a", "v0"), ("quiet", "q")]).with_config("keep_days = 0");
    sandbox.run_expecting_success("watch");
    create_versions(&sandbox, 15);
    let newest: Vec<_> = (6..=15).map(|index| format!("v{index}")).collect();
    assert_eq!(sandbox.list_versions("a"), newest);
    assert_eq!(sandbox.list_versions("quiet"), ["q"]);
    sandbox.run_expecting_error("show a --at 1", "not_in_history");

    sandbox.kill_daemon();
    assert_eq!(sandbox.list_versions("a"), newest);
}

#[test]
fn retention_keeps_all_recent_versions() {
    let sandbox = Sandbox::with_watched_files(&[("a", "v0")]);
    create_versions(&sandbox, 12);
    assert_eq!(sandbox.run_expecting_success("gc")["versions_removed"], 0);
    assert_eq!(sandbox.list_versions("a").len(), 13);
}

#[test]
fn retention_expires_saves_and_keeps_last_content_of_deleted_file() {
    let sandbox = Sandbox::new(&[("a", "0")]).with_config("keep_days = 0\nkeep_versions = 1");
    sandbox.run_shell(
        "belay watch
         for n in 1 2 3; do printf $n > a; belay checkpoint; done
         belay gc
         rm a
         belay checkpoint",
    );
    assert_eq!(sandbox.list_versions("a"), ["3"]);
}

#[test]
fn retention_expires_deleted_paths_and_restore_reports_them() {
    let sandbox = Sandbox::new(&[("directory/a", "deleted content"), ("old", "moved")])
        .with_config("keep_days = 0");
    sandbox.run_shell("belay watch; belay checkpoint start; mv old new; rm -r directory; belay checkpoint; belay gc");

    assert!(!sandbox.state_directory_contains(b"deleted content"));
    assert_eq!(sandbox.run_shell("belay show old --at start"), "moved");
    assert_eq!(
        sandbox.run_expecting_incomplete("restore . --at start"),
        ["directory"]
    );
}

#[test]
fn retention_expires_deleted_workspace_only_after_keep_days() {
    for (keep_days, is_retained) in [(0, false), (1, true)] {
        let sandbox = Sandbox::new(&[("a", "1")]).with_config(&format!("keep_days = {keep_days}"));
        sandbox.run_shell(
            "belay watch; mkdir ../other; printf 'deleted content' > ../other/b; (cd ../other; belay watch)
             belay daemon stop; rm -r ../other; belay gc; belay gc",
        );
        assert_eq!(
            sandbox.state_directory_contains(b"deleted content"),
            is_retained
        );
        assert_eq!(sandbox.list_versions("a"), ["1"]);
    }
}

#[test]
fn edit_succeeds_with_warning_when_retention_fails() {
    let sandbox = Sandbox::with_watched_files(&[("a", "v0")]);
    sandbox.set_failpoint("retention", "fail");
    let response = sandbox.run_expecting_success("replace a v0 v1");
    assert_contains(&response["warnings"], "retention failed");
    assert_eq!(sandbox.read_file("a"), "v1");

    let status = sandbox.run_expecting_success("status");
    assert_contains(&status["warnings"], "retention failed");
}
