//! A stream of edits that each increment a counter in several files, to be interrupted at random.

use std::{
    fs,
    path::PathBuf,
    process::Stdio,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread,
    time::Duration,
};

use serde_json::json;

use crate::support::*;

const FILES: [&str; 3] = ["a", "d/b", "d/e/c"];

pub fn initialize_workspace(sandbox: &Sandbox) {
    for name in FILES {
        sandbox.write_file(name, "count 0.\n");
    }

    sandbox.write_file("at-0", "moves");
    sandbox.run_shell("belay watch; sync -f .");
}

/// Copies `belay` to a directory without `belayd`, so that it cannot restart a killed daemon.
pub fn copy_client_binary(sandbox: &Sandbox) -> PathBuf {
    let path = sandbox.temp_directory.join("belay");
    if !path.exists() {
        assert!(
            sandbox
                .build_command("cp")
                .arg(BELAY_PATH)
                .arg(&path)
                .status()
                .unwrap()
                .success()
        );
    }
    path
}

/// Applies edits in a loop, calls `interrupt` with the acknowledged edit count after a random
/// delay, and returns its result.
pub fn run_until_interrupted<T>(
    sandbox: &Sandbox,
    rng: &mut fastrand::Rng,
    interrupt: impl FnOnce(&AtomicUsize) -> T,
) -> T {
    let acknowledged = AtomicUsize::new(read_counter(sandbox));
    let should_stop = AtomicBool::new(false);
    let client = copy_client_binary(sandbox);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !should_stop.load(SeqCst) {
                let counter = acknowledged.load(SeqCst);
                let mut files: Vec<_> = FILES
                    .iter()
                    .map(|name| {
                        build_edit_request(
                            name,
                            &format!("count {counter}."),
                            &format!("count {}.", counter + 1),
                        )
                    })
                    .collect();
                files.push(json!({
                    "path": format!("at-{counter}"),
                    "op": "move",
                    "to": format!("at-{}", counter + 1),
                }));
                fs::write(
                    sandbox.temp_directory.join("request"),
                    json!({"files": files}).to_string(),
                )
                .unwrap();
                let mut apply = sandbox.build_command(&client);
                if !apply
                    .env("PATH", "")
                    .arg("apply")
                    .arg(sandbox.temp_directory.join("request"))
                    .stdout(Stdio::null())
                    .output()
                    .unwrap()
                    .status
                    .success()
                {
                    return;
                }
                acknowledged.store(counter + 1, SeqCst);
            }
        });
        thread::sleep(Duration::from_micros(rng.u64(..40_000)));
        let outcome = interrupt(&acknowledged);
        should_stop.store(true, SeqCst);
        outcome
    })
}

/// Restarts the daemon, and asserts that the files and the journal agree on one complete state
/// and that no temporary file remains.
pub fn assert_recovered(sandbox: &Sandbox, acknowledged: usize) {
    sandbox.create_checkpoint();
    let count = read_counter(sandbox);
    assert!(
        (acknowledged..=acknowledged + 2).contains(&count),
        "{acknowledged} edits were acknowledged, but the counter is {count}"
    );
    assert_eq!(
        sandbox.run_shell("find . -type f | sort"),
        format!("./a\n./at-{count}\n./d/b\n./d/e/c\n")
    );

    for name in FILES {
        assert_eq!(
            [
                sandbox.read_file(name),
                sandbox.run_shell(&format!("belay show {name}"))
            ],
            [(); 2].map(|()| format!("count {count}.\n"))
        );
    }

    let apply_count = sandbox.list_changes("a -n 100000 --author ada").len();
    assert_eq!(
        apply_count, count,
        "the journal must contain each edit once"
    );
}

fn read_counter(sandbox: &Sandbox) -> usize {
    sandbox
        .read_file("a")
        .trim_matches(|character: char| !character.is_ascii_digit())
        .parse()
        .unwrap()
}
