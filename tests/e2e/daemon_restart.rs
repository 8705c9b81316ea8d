//! Daemon exit and replacement after panics, deleted state files, cancellation and upgrades.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::net::{UnixListener, UnixStream},
    thread,
};

use belay_proto::{
    frame,
    request::{ApplyRequest, Caller, RequestEnvelope},
};
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[test]
fn background_panic_stops_daemon_and_is_reported() {
    for (failpoint, thread_name) in [("debounced", "watch"), ("maintenance", "maintenance")] {
        let sandbox = Sandbox::with_watched_files(&[]).with_background_scans();
        sandbox.set_failpoint(failpoint, "panic");
        sandbox.write_file("a", "text");
        sandbox.wait_for_exit();
        let status = sandbox.run_expecting_success("status");
        assert_contains(
            &status["warnings"],
            &format!("thread '{thread_name}' panicked"),
        );
        assert_eq!(sandbox.list_versions("a"), ["text"]);

        sandbox.run_expecting_success("daemon stop");
        let status = sandbox.run_expecting_success("status");
        assert_eq!(status["warnings"], json!([]));
    }
}

#[test]
fn request_panic_fails_only_that_request() {
    let sandbox = Sandbox::with_watched_files(&[("a", "text")]);
    sandbox.set_failpoint("cancel_check", "panic");
    let error = sandbox.run_shell_json("belay show a --json", EXIT_FAILED);
    assert_contains(&error["message"], "bug");

    sandbox.run_expecting_success("daemon stop");
    let status = sandbox.run_expecting_success("status");
    assert_eq!(status["warnings"], json!([]));
}

#[test]
fn daemon_exits_when_state_files_are_deleted() {
    for path in [
        "home",
        "home/belay.sock",
        "home/belay.sock home/belayd.pid",
        "home/journal",
    ] {
        let sandbox = Sandbox::with_watched_files(&[("a", "text")]);
        let pid_file = File::open(sandbox.state_directory.join("belayd.pid")).unwrap();
        let old_pid = sandbox.get_daemon_pid();
        sandbox.run_shell(&format!("cd ..; rm -rf {path}; belay status"));
        let new_pid = sandbox.get_daemon_pid();
        assert_ne!(new_pid, old_pid, "{path}");

        // If `belayd.pid` was not deleted, the new daemon holds its lock, so the old one has
        // exited.
        wait_until(|| {
            ["home/belay.sock", "home/journal"].contains(&path)
                || pid_file.try_lock_shared().is_ok()
        });
        let response = sandbox.run_expecting_success("daemon status");
        assert_eq!(response["pid"], new_pid.as_raw_nonzero().get());
    }
}

#[test]
fn read_only_requests_stop_when_cancelled() {
    for arguments in ["verify", "log -S new", "blame a", "diff", "show a"] {
        let sandbox = Sandbox::with_watched_files(&[("a", "old\n")]);
        sandbox.write_and_checkpoint("a", "new\n");
        sandbox.set_failpoint("cancel_check", "pause");
        let client = sandbox.spawn_shell(&format!("belay --json {arguments}"));
        sandbox.wait_for_failpoint("cancel_check");
        sandbox.signal_daemon(Signal::TERM);
        wait_until(|| !sandbox.state_directory.join("belay.sock").exists());
        sandbox.clear_failpoint("cancel_check");
        assert_contains(
            &wait_for_response(client, EXIT_FAILED)["message"],
            "cancelled",
        );
    }
}

/// Starts a mock daemon that speaks `protocol`, and returns its PID and server thread.
/// A child process holds the lock on `belayd.pid`, and the thread responds on the socket.
fn start_mock_daemon(sandbox: &Sandbox, protocol: u32) -> (u32, thread::JoinHandle<()>) {
    start_mock_daemon_on(
        sandbox,
        protocol,
        UnixListener::bind(sandbox.state_directory.join("belay.sock")).unwrap(),
    )
}

fn start_mock_daemon_on(
    sandbox: &Sandbox,
    protocol: u32,
    listener: UnixListener,
) -> (u32, thread::JoinHandle<()>) {
    let pid_file = File::create(sandbox.state_directory.join("belayd.pid")).unwrap();
    pid_file.lock().unwrap();
    let mut process = sandbox
        .build_command("sleep")
        .arg("20")
        .stdin(pid_file.try_clone().unwrap())
        .spawn()
        .unwrap();
    let pid = process.id();
    writeln!(&pid_file, "{pid}").unwrap();
    listener.set_nonblocking(true).unwrap();
    let serve = move || {
        while process.try_wait().unwrap().is_none() {
            if let Ok((mut stream, _)) = listener.accept() {
                stream.read_exact(&mut [0; frame::HEADER_LEN]).ok();
                stream
                    .write_all(&[&b"BLAY"[..], &protocol.to_le_bytes(), &[0; 4]].concat())
                    .ok();
            }
            thread::sleep(std::time::Duration::from_millis(1));
        }
        // As in the real daemon, the socket is closed before the lock is released.
        drop(listener);
        drop(pid_file);
    };
    (pid, thread::spawn(serve))
}

#[test]
fn concurrent_clients_replace_older_daemon_once() {
    let sandbox = Sandbox::new(&[]);
    let (_, mock_daemon) = start_mock_daemon(&sandbox, frame::PROTOCOL_VERSION - 1);
    let clients: Vec<_> = (0..4)
        .map(|_| sandbox.spawn_shell("belay daemon start --json"))
        .collect();

    for client in clients {
        assert_eq!(
            wait_for_response(client, EXIT_SUCCESS)["pid"],
            sandbox.get_daemon_pid().as_raw_nonzero().get()
        );
    }

    mock_daemon.join().unwrap();
    assert_eq!(
        sandbox
            .read_file("../home/belayd.log")
            .matches("started")
            .count(),
        1
    );
}

#[test]
fn hook_replaces_older_daemon() {
    let sandbox = Sandbox::new(&[]);
    let (mock_pid, mock_daemon) = start_mock_daemon(&sandbox, frame::PROTOCOL_VERSION - 1);
    sandbox.run_shell(
        r#"echo '{"hook_event_name": "UserPromptSubmit", "prompt": "text"}' | belay hook claude"#,
    );
    mock_daemon.join().unwrap();
    wait_until(|| sandbox.state_directory.join("belayd.log").exists());
    assert_ne!(
        sandbox.run_expecting_success("daemon start")["pid"],
        mock_pid
    );
}

#[test]
fn service_manager_starts_replacement_when_socket_activated() {
    let sandbox = Sandbox::new(&[]);
    let listener = UnixListener::bind(sandbox.state_directory.join("belay.sock")).unwrap();
    let (_, mock_daemon) = start_mock_daemon_on(
        &sandbox,
        frame::PROTOCOL_VERSION - 1,
        listener.try_clone().unwrap(),
    );
    let client = sandbox.spawn_shell("belay daemon start --json");
    mock_daemon.join().unwrap();
    let activation = [
        "-c",
        "LISTEN_PID=$$ LISTEN_FDS=1 exec belayd 3<&0 </dev/null",
    ];
    let mut service = sandbox
        .build_command("sh")
        .args(activation)
        .stdin(std::os::fd::OwnedFd::from(listener))
        .spawn()
        .unwrap();
    assert_eq!(wait_for_response(client, EXIT_SUCCESS)["pid"], service.id());

    sandbox.run_expecting_success("daemon stop");
    assert!(service.wait().unwrap().success());
}

#[test]
fn mcp_server_replaces_older_daemon() {
    let sandbox = Sandbox::new(&[("a", "text")]);
    let (mock_pid, _) = start_mock_daemon(&sandbox, frame::PROTOCOL_VERSION - 1);
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &[]);
    assert!(
        client
            .call_tool("read_file", json!({"path": "a"}))
            .unwrap()
            .contains("text")
    );
    assert_ne!(
        sandbox.run_expecting_success("daemon status")["pid"],
        mock_pid
    );
}

#[test]
fn client_does_not_replace_newer_daemon() {
    let sandbox = Sandbox::new(&[]);
    let (mock_pid, mock_daemon) = start_mock_daemon(&sandbox, frame::PROTOCOL_VERSION + 1);
    let error = sandbox.run_shell_json("belay status --json", EXIT_FAILED);
    assert_contains(&error["suggestion"], "Restart this program");

    let response = sandbox.run_expecting_success("daemon stop");
    assert_eq!(response["pid"], mock_pid);

    mock_daemon.join().unwrap();
}

#[test]
fn daemon_restarts_when_executable_is_replaced() {
    let sandbox = Sandbox::new(&[]);
    let install_command = format!("cp {BELAY_PATH}d ../bin/new; mv ../bin/new ../bin/belayd");
    sandbox.run_shell(&format!(
        "mkdir ../bin
         cp {BELAY_PATH} ../bin
         {install_command}
         ../bin/belay watch"
    ));
    let old_pid = sandbox.get_daemon_pid().as_raw_nonzero().get();
    sandbox.run_shell(&install_command);
    wait_until(|| sandbox.run_expecting_success("daemon start")["pid"] != old_pid);
}

#[test]
fn unread_response_does_not_block_compaction() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let request = json!({"path": "a", "op": "create", "content": generate_numbered_lines(200_000)})
        .to_string();
    let caller = Caller {
        cwd: (&sandbox.root).into(),
        ..Caller::default()
    };
    let apply = ApplyRequest {
        input: request.into_bytes(),
        dry_run: true,
        ..ApplyRequest::default()
    };
    let mut stream = UnixStream::connect(sandbox.state_directory.join("belay.sock")).unwrap();
    stream
        .write_all(
            &frame::encode_frame(&RequestEnvelope {
                caller,
                request: apply.into(),
            })
            .unwrap(),
        )
        .unwrap();
    let mut header = [0; frame::HEADER_LEN];
    stream.read_exact(&mut header).unwrap();
    assert!(
        frame::parse_header(&header).unwrap() > 1 << 20,
        "the reply must exceed the socket's buffer"
    );

    sandbox.run_expecting_success("gc");
    assert!(!fs::exists(sandbox.root.join("a")).unwrap());
}

#[test]
fn show_streams_partial_output_to_pipe() {
    let sandbox = Sandbox::with_watched_files(&[]);
    sandbox.write_and_checkpoint("a", generate_random_bytes(1, 8 << 20));
    let mut client = sandbox.spawn_shell("belay show a");
    client
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut [0])
        .unwrap();
    sandbox.kill_daemon();
    let output = client.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&output.stderr).contains("the output is incomplete"));
}
