//! `belay run`: change attribution, standard streams, exit statuses and signals.

use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

#[test]
fn run_records_all_writes_as_one_change() {
    let sandbox = Sandbox::with_watched_files(&[("a", "a\n"), ("b", "b\n")]);
    sandbox.write_file("mine", "before");
    let before = sandbox.read_tree();
    sandbox.run_shell("belay run -- sh -c 'echo 1 > a; belay checkpoint; echo 2 > a; belay replace b b c; belay run touch d'");
    sandbox.write_file("later", "after");
    let log = sandbox.list_changes("");
    assert_eq!(
        log.iter()
            .map(|change| change["kind"].as_str().unwrap())
            .collect::<Vec<_>>(),
        ["save", "run", "save", "watch"]
    );
    assert_eq!(collect_field(&log[1]["files"], "path"), ["a", "b", "d"]);
    assert_eq!(log[1]["author"], "ada");
    assert_contains(&log[1]["label"], "sh -c 'echo 1");

    sandbox.run_shell(&format!("belay undo {}; rm later", get_change_id(&log[1])));
    assert_eq!(sandbox.read_tree(), before);
}

#[test]
fn log_shows_net_action_for_each_path() {
    let sandbox = Sandbox::with_watched_files(&[("a", "1"), ("b", "b")]);
    sandbox.run_shell("belay run -- sh -c 'rm a; touch new temp; mv b c; belay checkpoint; echo 2 | tee a new c; rm temp'");
    let files = &sandbox.list_changes("")[0]["files"];
    assert_eq!(collect_field(files, "path"), ["a", "c", "new"]);
    assert_eq!(
        collect_field(files, "action"),
        ["modified", "moved", "created"]
    );
}

#[test]
fn run_excludes_concurrent_edit() {
    let sandbox = Sandbox::with_watched_files(&[("a", &generate_numbered_lines(9))]);
    let script = "sed -i s/1/x/ a; env -u BELAY_RUN belay replace a line\\ 5 five >/dev/null; sed -i s/9/y/ a";
    let change = get_change_id(&sandbox.run_expecting_success(&format!("run -- sh -c '{script}'")));
    sandbox.run_expecting_success(&format!("undo {change}"));
    assert_eq!(
        sandbox.read_file("a"),
        generate_numbered_lines(9).replace("line 5", "five")
    );
}

#[test]
fn run_forwards_streams_and_exit_status() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let run_command = |script: &str| {
        sandbox
            .spawn_shell_with_input(&format!("exec belay run -- {script}"), "in")
            .wait_with_output()
            .unwrap()
    };
    let output = run_command("sh -c 'cat; echo err >&2; exit 7' --json");
    assert_eq!(output.status.code(), Some(7));
    assert_eq!(output.stdout[..], b"in"[..]);
    assert_eq!(output.stderr[..], b"err\n"[..]);
    assert_eq!(
        run_command("sh -c 'echo x > f; kill -TERM $$'")
            .status
            .signal(),
        Some(15)
    );
    assert_eq!(sandbox.list_changes("f")[0]["kind"], "run");
    assert_eq!(run_command("no-such-program").status.code(), Some(127));
    assert_eq!(run_command("./f").status.code(), Some(126));

    let output = sandbox.run_in_pty(
        "belay run -- sh -c 'test -t 0 && test -t 1 && echo terminal'",
        "",
    );
    assert!(output.contains("terminal"));
}

#[test]
fn run_forwards_signals() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let script = "trap \"echo bye > f; exit 3\" TERM; belay status; touch ready; while :; do sleep 0.01; done";
    let child = sandbox.spawn_shell(&format!("exec belay run -- sh -c '{script}'"));
    wait_until(|| sandbox.path_exists("ready"));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(3));
    assert_eq!(
        collect_field(&sandbox.list_changes("")[0]["files"], "path"),
        ["f", "ready"]
    );
}

#[test]
fn killed_run_excludes_later_saves() {
    let sandbox = Sandbox::with_watched_files(&[]);
    sandbox.run_shell("belay run -- sh -c 'touch f; kill -KILL $PPID' || true");
    let mut count = 0;
    wait_until(|| {
        count += 1;
        sandbox.write_file("mine", count.to_string());
        sandbox.list_changes("mine")[0]["kind"] == "save"
    });
    assert_eq!(sandbox.list_changes("f")[0]["kind"], "run");
}

#[test]
fn overlapping_runs_are_reported() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let response = sandbox.run_expecting_success("run -- env -u BELAY_RUN belay run touch f");
    assert_contains(&response["warnings"], "at the same time");
    assert_eq!(sandbox.list_changes("f")[0]["overlapped"], true);
}

#[test]
fn run_watches_unwatched_directory() {
    let sandbox = Sandbox::new(&[("a", "kept")]);
    sandbox.run_shell("belay run rm a; belay undo");
    assert_eq!(sandbox.read_file("a"), "kept");
}
