//! `belay service`, `doctor`, `completions` and `man`.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

/// Runs `shell_script` with a mock `systemctl` first on the `PATH`. The mock logs its arguments to
/// `../calls`, and fails if they contain `failing_argument`.
fn run_with_mock_systemctl(
    sandbox: &Sandbox,
    failing_argument: &str,
    shell_script: &str,
) -> String {
    let script = sandbox.temp_directory.join("bin/systemctl");
    sandbox.write_file(
        &script,
        format!("#!/bin/sh\necho \"$*\" >> ../calls\ncase \"$*\" in *{failing_argument}*) echo no >&2; exit 1;; esac\n"),
    );
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    sandbox.run_shell(&format!("PATH=$PWD/../bin:$PATH; {shell_script}"))
}

#[test]
fn install_stops_running_daemon_and_uninstall_removes_units() {
    let sandbox = Sandbox::with_watched_files(&[]);
    run_with_mock_systemctl(
        &sandbox,
        "nothing",
        "belay service install && ! belay daemon status",
    );
    assert!(
        sandbox
            .read_file("../calls")
            .ends_with("--user enable --now belay.socket belay.service\n")
    );

    let unit = sandbox.read_file("../user/.config/systemd/user/belay.service");
    assert!(
        unit.contains(&format!(
            "ExecStart=\"{BELAY_PATH}d\"\nEnvironment=\"BELAY_HOME={}\"\n",
            sandbox.state_directory.display()
        )),
        "{unit}"
    );

    run_with_mock_systemctl(&sandbox, "nothing", "belay service uninstall");
    assert!(
        sandbox.read_file("../calls").contains("disable --now")
            && sandbox.run_shell("find ../user -type f").is_empty()
    );
}

#[test]
fn failed_install_leaves_daemon_running() {
    for failing_argument in ["daemon-reload", "enable"] {
        let sandbox = Sandbox::with_watched_files(&[]);
        run_with_mock_systemctl(
            &sandbox,
            failing_argument,
            "! belay service install && belay daemon status",
        );
        assert!(!sandbox.path_exists("../user/.config/systemd/user/belay.service"));
    }
}

#[test]
fn doctor_is_read_only_and_suggests_fixes() {
    let sandbox = Sandbox::new(&[]);
    let get_finding = |status, check: &str| {
        let response = sandbox.run_shell_json("belay doctor --json", status);
        response["findings"]
            .as_array()
            .unwrap()
            .iter()
            .rfind(|finding| finding["check"] == check)
            .unwrap()
            .clone()
    };
    let before = read_tree(&sandbox.temp_directory);
    assert_contains(&get_finding(0, "socket")["fix"], "belay service install");
    assert_eq!(read_tree(&sandbox.temp_directory), before);

    sandbox.set_failpoint("watch_limit", "fail");
    sandbox.run_expecting_success("setup claude");
    assert_contains(&get_finding(0, "watch limit")["fix"], "sysctl");

    let output = sandbox.run_shell("belay doctor");
    assert!(output.contains("claude is set up"));

    sandbox.run_shell("rm .mcp.json");
    let output = sandbox.run_shell("belay doctor");
    assert!(output.contains("Run `belay setup claude`"));

    fs::write(sandbox.state_directory.join("config.toml"), "keep_dais = 1").unwrap();
    assert_contains(
        &sandbox.run_shell_json("belay doctor --json", EXIT_REJECTED),
        "keep_dais",
    );
}

#[test]
fn completions_and_man_pages_include_subcommands() {
    let sandbox = Sandbox::new(&[]);
    let output = sandbox.run_shell("belay --help");
    assert!(output.contains("Revert a change"));

    sandbox.run_shell("belay completions bash > c; bash -n c; belay man .");
    assert!(
        sandbox.read_file("c").contains("--accept-risk")
            && sandbox.read_file("belay-undo.1").contains("turn")
    );
}
