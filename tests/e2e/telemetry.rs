//! `belay events` and `belay stats`.

use std::io::{BufRead, BufReader};

use crate::support::*;

#[test]
fn follow_prints_each_event_once_and_does_not_keep_daemon_alive() {
    let sandbox = Sandbox::with_watched_files(&[("a", "one")]);
    sandbox.run_expecting_success("replace a one two");
    let mut follower = sandbox.spawn_shell("exec belay events --follow --json");
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut read_event = || {
        serde_json::from_str::<serde_json::Value>(&lines.next().unwrap().unwrap()).unwrap()["event"]
            .take()
    };
    assert_eq!(read_event(), "edit_applied");
    sandbox.run_expecting_error("replace a missing x", "target_not_found");
    assert_eq!(read_event(), "edit_rejected");

    sandbox.run_shell("belay daemon stop; sleep 0.5; ! belay daemon status");
    sandbox.run_expecting_success("undo");
    assert_eq!(read_event(), "rollback");

    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
fn prometheus_output_reports_rates_and_escapes_labels() {
    let sandbox = Sandbox::new(&[("a", "one")]);
    sandbox.run_shell(
        "export BELAY_AUTHOR='a\"b\nc'
         belay replace a one two
         ! belay replace a missing x",
    );
    let text = sandbox.run_shell("belay stats --prometheus");
    assert!(
        text.contains("belay_rejection_rate{author=\"a\\\"b\\\\nc\"} 0.5\n"),
        "{text}"
    );
    assert!(text.contains("code=\"target_not_found\"} 1\n"), "{text}");
}
