//! Daemon startup, shutdown, signals, configuration and socket handling.

use std::{
    fs,
    io::{Read, Write},
    os::unix::{fs::PermissionsExt, net::UnixListener, net::UnixStream},
};

use belay_proto::{
    frame::{self, ResponseFrame},
    request,
};
use rustix::process::Signal;

use crate::support::*;

#[test]
fn concurrent_clients_start_one_daemon() {
    let sandbox = Sandbox::new(&[]);
    let clients: Vec<_> = (0..16)
        .map(|_| sandbox.spawn_shell("belay daemon start --json"))
        .collect();

    for client in clients {
        assert_eq!(
            wait_for_response(client, EXIT_SUCCESS)["pid"],
            sandbox.get_daemon_pid().as_raw_nonzero().get()
        );
    }

    assert_eq!(
        fs::read_to_string(sandbox.state_directory.join("belayd.log"))
            .unwrap()
            .matches("started")
            .count(),
        1
    );
    assert_eq!(
        sandbox
            .state_directory
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );
}

#[test]
fn daemon_closes_inherited_pipes() {
    let sandbox = Sandbox::new(&[]);
    let output = sandbox.run_shell("belay daemon start 7>&1 | cat");
    assert!(output.contains("is running"));
}

#[test]
fn daemon_subcommands_report_process_state() {
    let sandbox = Sandbox::new(&[]);
    sandbox.run_shell_json("belay daemon status --json", EXIT_FAILED);
    let response = sandbox.run_expecting_success("daemon start");
    assert_eq!(
        response["pid"],
        sandbox.run_expecting_success("daemon status")["pid"]
    );

    let response = sandbox.run_shell_json("belayd; belay daemon status --json", EXIT_SUCCESS);
    assert_eq!(
        response["pid"],
        sandbox.get_daemon_pid().as_raw_nonzero().get()
    );

    let response = sandbox.run_expecting_success("daemon stop");
    assert_eq!(response["stopped"], true);
    assert!(!sandbox.state_directory.join("belay.sock").exists());

    let response = sandbox.run_expecting_success("daemon stop");
    assert_eq!(response["stopped"], false);
}

#[test]
fn sigterm_completes_in_flight_write() {
    let sandbox = Sandbox::with_watched_files(&[("a", "old\n")]);
    let client = sandbox.apply_until_failpoint("exchange", build_edit_request("a", "old", "new"));
    sandbox.signal_daemon(Signal::TERM);
    wait_until(|| !sandbox.state_directory.join("belay.sock").exists());
    sandbox.clear_failpoint("exchange");
    wait_for_response(client, EXIT_SUCCESS);
    sandbox.wait_for_exit();
    assert_eq!(sandbox.list_versions("a"), ["old\n", "new\n"]);
}

#[test]
fn sighup_reloads_config_and_keeps_previous_when_invalid() {
    let sandbox = Sandbox::with_watched_files(&[("a", "old\n")])
        .with_config("require_hash = true\nmax_store = '1 GiB'");
    sandbox.signal_daemon(Signal::HUP);
    wait_until(|| sandbox.run_expecting_success("status")["max_store"] == 1 << 30);
    let sandbox = sandbox.with_config("keep_dais = 3");
    sandbox.signal_daemon(Signal::HUP);
    wait_until(|| {
        sandbox.run_expecting_success("status")["warnings"]
            .to_string()
            .contains("keep_dais")
    });
    sandbox.run_expecting_error("replace a old new", "hash_required");
}

#[test]
fn startup_reports_invalid_config_key() {
    let sandbox = Sandbox::new(&[]).with_config("keep_days = 'many'");
    let error = sandbox.run_shell_json("belay status --json", EXIT_FAILED);
    assert_contains(&error["message"], "keep_days");
}

#[test]
fn client_reports_protocol_version_mismatch() {
    let sandbox = Sandbox::new(&[]);
    let listener = UnixListener::bind(sandbox.state_directory.join("belay.sock")).unwrap();
    let client = sandbox.spawn_shell("belay status --json");
    let (mut stream, _) = listener.accept().unwrap();
    stream.write_all(b"BLAY\x63\0\0\0\0\0\0\0").unwrap();
    assert_contains(
        &wait_for_response(client, EXIT_FAILED)["suggestion"],
        "belay daemon stop",
    );
}

#[test]
fn daemon_rejects_malformed_frames_and_keeps_serving() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let connect_and_send = |bytes: &[u8]| {
        let mut stream = UnixStream::connect(sandbox.state_directory.join("belay.sock")).unwrap();
        stream.write_all(bytes).unwrap();
        stream
    };
    let build_header = |len: u32| {
        [
            &b"BLAY"[..],
            &frame::PROTOCOL_VERSION.to_le_bytes(),
            &len.to_le_bytes(),
        ]
        .concat()
    };
    let _incomplete_frame = connect_and_send(&build_header(100));

    for (bytes, expected_message) in [
        (b"GET / HTTP/1".to_vec(), "invalid frame header"),
        (build_header(u32::MAX), "exceeds the limit"),
        ([build_header(3), vec![255; 3]].concat(), "cannot decode"),
        (b"BLAY\x63\0\0\0\0\0\0\0".to_vec(), "protocol version 99"),
    ] {
        let mut stream = connect_and_send(&bytes);
        let Ok(ResponseFrame::<()>::Error(error)) = frame::read_frame(&mut stream) else {
            panic!("expected an error response containing {expected_message:?}")
        };
        assert!(error.message.contains(expected_message), "{error}");
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }

    sandbox.run_expecting_success("status");
}

#[test]
fn startup_rotates_oversized_log() {
    let sandbox = Sandbox::new(&[]);
    fs::write(
        sandbox.state_directory.join("belayd.log"),
        "x".repeat(2 << 20),
    )
    .unwrap();
    sandbox.run_expecting_success("status");
    assert!(
        sandbox
            .state_directory
            .join("belayd.log")
            .metadata()
            .unwrap()
            .len()
            < 10_000
    );
    assert!(sandbox.state_directory.join("belayd.log.1").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn daemon_starts_when_socket_path_exceeds_address_limit() {
    let mut sandbox = Sandbox::new(&[("a", "old\n")]);
    sandbox.state_directory = sandbox.temp_directory.join("deep".repeat(40));
    sandbox.run_expecting_success("replace a old new");
    assert_eq!(sandbox.read_file("a"), "new\n");
}

#[test]
fn invalid_arguments_exit_with_usage_status() {
    let sandbox = Sandbox::new(&[]);
    let error = sandbox.run_shell_json("belay rollback --json", EXIT_USAGE);
    assert_eq!(error["error_code"], "usage");
}

#[test]
fn demo_does_not_modify_state_directory() {
    let sandbox = Sandbox::new(&[]);
    let output = sandbox.run_shell("belay demo");
    assert!(
        output.contains("+    amount = round(sum(") && output.contains("Every file is back"),
        "{output}"
    );
    assert!(!sandbox.state_directory.join("journal").exists());
}

#[test]
fn stalled_clients_block_neither_requests_nor_shutdown() {
    let sandbox = Sandbox::new(&[]);
    sandbox.write_file("big", generate_random_bytes(1, 8 << 20));
    sandbox.run_expecting_success("watch");
    let caller = request::Caller {
        cwd: (&sandbox.root).into(),
        ..Default::default()
    };
    let show_frame = frame::encode_frame(&request::RequestEnvelope {
        caller,
        request: request::ShowRequest {
            path: "big".into(),
            at: None,
        }
        .into(),
    })
    .unwrap();
    let open_stalled_connection = |bytes: &[u8]| {
        let mut stream = UnixStream::connect(sandbox.state_directory.join("belay.sock")).unwrap();
        stream.write_all(bytes).unwrap();
        stream
    };
    let _connections = [
        &show_frame[..],
        &show_frame[..],
        &show_frame[..5],
        &show_frame[..show_frame.len() - 3],
    ]
    .map(open_stalled_connection);
    sandbox.run_shell("echo x > big; belay replace big x y; belay gc; belay daemon stop");
    assert_eq!(sandbox.read_file("big"), "y\n");
}

#[test]
fn restart_reuses_index_after_clean_shutdown() {
    let sandbox = Sandbox::with_watched_files(&[("a", "a")]);
    sandbox.run_shell(
        "for n in 1 2 3 4 5; do belay daemon stop; belay daemon start; done
         belay daemon stop",
    );

    // Simulate a previous process that has not released the index lock yet.
    let index_lock = std::fs::File::open(
        sandbox
            .state_directory
            .join("journal/index/generation-0/db"),
    )
    .unwrap();
    index_lock.lock().unwrap();
    let client = sandbox.spawn_shell("belay --json daemon start");
    wait_until(|| {
        !sandbox
            .read_file("../home/journal/index/generation-0/marker")
            .contains("synced")
    });
    sandbox.run_shell("sleep 0.1");
    index_lock.unlock().unwrap();
    wait_for_response(client, EXIT_SUCCESS);
    assert_eq!(
        sandbox
            .read_file("../home/belayd.log")
            .matches("building the index")
            .count(),
        1
    );
}

#[test]
fn restart_replays_log_after_snapshot_instead_of_rebuilding_index() {
    // A power failure loses sled's files, but not the snapshot.
    for crash_effect in ["true", "rm -r ../home/journal/index/generation-*"] {
        let sandbox = Sandbox::with_watched_files(&[("a", "1")]);
        sandbox.run_shell("belay replace a 1 2; belay gc; belay replace a 2 3");
        sandbox.kill_daemon();
        sandbox.run_shell(crash_effect);

        assert_eq!(sandbox.list_versions("a"), ["1", "2", "3"]);
        sandbox.run_expecting_success("verify");
        let log = sandbox.read_file("../home/belayd.log");
        assert_eq!(log.matches("building the index").count(), 1, "{log}");
    }
}
