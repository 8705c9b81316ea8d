//! systemd integration, isolation from other users, and clock changes.

use std::{
    fs,
    os::unix::{net::UnixDatagram, process::CommandExt},
};

use crate::{stream, support::*};

#[test]
#[ignore = "needs systemd's tools"]
fn systemd_accepts_units_and_activates_daemon_by_socket() {
    let mut sandbox = Sandbox::new(&[("a", "old")]);
    sandbox.state_directory = sandbox.temp_directory.join("a %h \"home\"");

    for file in sandbox.run_expecting_success("service install --dry-run")["files"]
        .as_array()
        .unwrap()
    {
        sandbox.write_file(
            format!(
                "../units/{}",
                file["path"].as_str().unwrap().rsplit('/').next().unwrap()
            ),
            file["content"].as_str().unwrap(),
        );
    }

    let output = sandbox.run_shell(
        "XDG_RUNTIME_DIR=$PWD/.. systemd-analyze --user --man=no verify ../units/* 2>&1",
    );
    assert!(!output.contains("belay"), "{output}");

    let notify_socket = UnixDatagram::bind(sandbox.temp_directory.join("notify")).unwrap();
    let socket = sandbox.state_directory.join("belay.sock");
    fs::create_dir(&sandbox.state_directory).unwrap();
    let mut manager = sandbox.build_command("systemd-socket-activate");
    manager
        .env("NOTIFY_SOCKET", sandbox.temp_directory.join("notify"))
        .args(["-E", "BELAY_HOME", "-E", "NOTIFY_SOCKET", "-l"]);
    let mut manager = manager
        .arg(&socket)
        .arg(format!("{BELAY_PATH}d"))
        .spawn()
        .unwrap();
    wait_until(|| socket.exists());
    sandbox.run_expecting_success("replace a old new");
    let response = sandbox.run_expecting_success("daemon status");
    assert_eq!(response["pid"], manager.id());

    sandbox.run_expecting_success("daemon stop");
    assert!(manager.wait().unwrap().success() && socket.exists());

    for state in ["READY=1", "STOPPING=1"] {
        let mut message = [0; 64];
        let len = notify_socket.recv(&mut message).unwrap();
        assert_eq!(message[..len].trim_ascii(), state.as_bytes());
    }
}

#[test]
#[ignore = "needs root"]
fn other_user_can_neither_connect_nor_read() {
    let sandbox = Sandbox::with_watched_files(&[("a", "secret")]);
    let client = stream::copy_client_binary(&sandbox);
    sandbox.run_shell("chmod 755 ..");
    let run_as_other_user = |program: &std::path::Path, arguments: &[&str]| {
        sandbox
            .build_command(program)
            .args(arguments)
            .uid(65_534)
            .gid(65_534)
            .output()
            .unwrap()
    };
    assert!(
        !run_as_other_user("ls".as_ref(), &["../home"])
            .status
            .success()
    );

    for script in ["true", "chmod 755 ../home; chmod 777 ../home/belay.sock"] {
        sandbox.run_shell(script);
        let output = run_as_other_user(&client, &["show", "a"]);
        assert_eq!(output.status.code(), Some(3));
        assert_eq!(output.stdout[..], b""[..]);
    }

    assert!(
        !run_as_other_user("cat".as_ref(), &[sandbox.list_packs()[0].to_str().unwrap()])
            .status
            .success()
    );
}

#[test]
#[ignore = "needs root"]
fn client_reports_missing_home_for_unknown_user() {
    let sandbox = Sandbox::new(&[]);
    let client = stream::copy_client_binary(&sandbox);
    sandbox.run_shell("chmod 755 ..");
    let output = sandbox
        .build_command(client)
        .arg("status")
        .env_clear()
        .uid(54_321)
        .gid(54_321)
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("HOME is set"),
        "{output:?}"
    );
}

#[test]
#[ignore = "needs faketime"]
fn clock_jumps_expire_no_version() {
    let sandbox = Sandbox::new(&[("a", "0"), ("../offset", "+0")]).with_config("keep_versions = 1");
    let faketime_environment =
        "FAKETIME_TIMESTAMP_FILE=$PWD/../offset FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1";
    sandbox.run_shell(&format!(
        "{faketime_environment} LD_PRELOAD=$(ls /usr/lib/*/faketime/libfaketimeMT.so.1) belay watch"
    ));

    for (index, offset) in (1..).zip(["+400d", "+0", "-400d", "+0"]) {
        sandbox.write_file("../offset", offset);
        sandbox.write_and_checkpoint("a", format!("{index}."));
        sandbox.run_shell(&format!("belay replace a {index}. {index}; belay gc"));
    }

    assert_eq!(
        sandbox.list_versions("a"),
        ["0", "1.", "1", "2.", "2", "3.", "3", "4.", "4"]
    );
    assert!(
        sandbox.list_changes("a")[6]["time"].as_str()
            > sandbox.list_changes("a")[0]["time"].as_str(),
        "faketime must have moved the clock"
    );

    sandbox.run_expecting_success("undo");
    assert_eq!(sandbox.read_file("a"), "4.");
}
