//! Edit latency, compared with tools that neither journal nor sync.

use std::{
    fs::{self, File},
    io::{self, Write},
    thread,
    time::Duration,
};

use serde_json::json;

use crate::{measure::*, support::*};

const RUN_COUNT: usize = 41;
const SIZES: [(usize, &str); 3] = [(30, "5 KB"), (3000, "500 KB"), (30_000, "5 MB")];

pub fn run() {
    let sandbox = create_sandbox();
    sandbox.run_shell("mkdir ../peer; git init -q ../peer; belay watch");

    for (function_count, size) in SIZES {
        let text = generate_source(function_count);
        for name in ["a.py", "../peer/a.py"] {
            sandbox.write_file(name, &text);
        }
        for (label, baseline_name, has_wrong_whitespace) in [
            ("an edit", "git apply", false),
            ("a misquoted edit", "mpatch", true),
        ] {
            let write_patch = |name: &str| {
                sandbox.write_file(
                    "../patch.diff",
                    build_diff(
                        "a.py",
                        &sandbox.read_file(name),
                        fastrand::usize(..function_count),
                        has_wrong_whitespace,
                    ),
                );
                wait_for_idle();
            };
            let time_edit = || {
                write_patch("a.py");
                time_belay(&sandbox, &["apply", "../patch.diff"])
            };
            let command = if has_wrong_whitespace {
                ["mpatch", "../patch.diff", "."]
            } else {
                ["git", "apply", "../patch.diff"]
            };
            let try_baseline = || {
                sandbox.write_file("../peer/a.py", &text);
                write_patch("../peer/a.py");
                try_time_command(
                    sandbox
                        .build_command(command[0])
                        .args(&command[1..])
                        .current_dir(sandbox.temp_directory.join("peer")),
                )
            };
            // mpatch rejects about one in 700 of these patches, so retry.
            let time_baseline = || (0..5).find_map(|_| try_baseline()).expect(baseline_name);
            benchmark_pair(
                &format!("{label} in {size}"),
                RUN_COUNT,
                time_edit,
                baseline_name,
                time_baseline,
            );
        }
        benchmark_mcp_edits(&sandbox, function_count, size);
    }

    print_row(
        "an edit's three syncs alone",
        "ms",
        time_raw_syncs(&sandbox).unwrap(),
    );
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &[]);
    print_row(
        "an MCP ping",
        "ms",
        compute_median((0..RUN_COUNT).map(|_| {
            wait_for_idle();
            measure_ms(|| client.send_request("ping", json!({})))
        })),
    );
    benchmark_failed_matches(&sandbox);
}

/// Sleeps between edits, as an agent does, so that one tool's background work does not slow the
/// other.
fn wait_for_idle() {
    thread::sleep(Duration::from_millis(40));
}

/// Measures the disk's share of an edit: syncing a log, a new 5 KB file and its directory.
fn time_raw_syncs(sandbox: &Sandbox) -> io::Result<f64> {
    let directory = sandbox.temp_directory.join("peer");
    let text = generate_source(30);
    let mut log = File::create(directory.join("log"))?;
    let mut open_files = Vec::new();
    let mut write_and_sync = || {
        log.write_all(&[0; 300]).and_then(|()| log.sync_data())?;
        let mut file = File::create(directory.join("new"))?;
        file.write_all(text.as_bytes())
            .and_then(|()| file.sync_all())?;
        // Keep the inode open, so that the next rename does not have to free it.
        open_files.push(file);
        fs::rename(directory.join("new"), directory.join("old"))
            .and_then(|()| File::open(&directory)?.sync_all())
    };
    Ok(compute_median((0..RUN_COUNT).map(|_| {
        wait_for_idle();
        measure_ms(|| write_and_sync().unwrap())
    })))
}

fn benchmark_mcp_edits(sandbox: &Sandbox, function_count: usize, size: &str) {
    const BASELINE_SERVER: &str = "mcp-server-filesystem";
    let prepare_edit = |name: &str| {
        let old = sandbox
            .read_file(name)
            .lines()
            .nth(6 * fastrand::usize(..function_count) + 4)
            .unwrap()
            .to_owned();
        wait_for_idle();
        (old.replace(", ", ", 1"), old)
    };
    let mut client = McpClient::spawn_server(sandbox, &[], Handshake::Initialize, &[]);
    let mut baseline_client = is_installed(BASELINE_SERVER).then(|| {
        McpClient::from_command(
            sandbox,
            sandbox.build_command(BASELINE_SERVER).arg("../peer"),
            Handshake::Initialize,
            &[],
        )
    });
    let time_edit = || {
        let (new, old) = prepare_edit("a.py");
        measure_ms(|| {
            client
                .call_tool("edit_file", build_edit_request("a.py", &old, &new))
                .unwrap()
        })
    };
    benchmark_pair(
        &format!("an edit through MCP in {size}"),
        RUN_COUNT,
        time_edit,
        BASELINE_SERVER,
        || {
            let (new, old) = prepare_edit("../peer/a.py");
            let client = baseline_client.as_mut().unwrap();
            measure_ms(|| {
                client
                    .call_tool(
                        "edit_file",
                        json!({
                            "path": sandbox.temp_directory.join("peer/a.py"),
                            "edits": [{"oldText": old, "newText": new}],
                        }),
                    )
                    .unwrap()
            })
        },
    );
}

fn benchmark_failed_matches(sandbox: &Sandbox) {
    let code = generate_source(30_000);

    for (label, text) in [
        ("code", code.clone()),
        (
            "equal lines",
            "    count = lookup(count, 1)\n".repeat(180_000),
        ),
        ("one line", code.replace('\n', " ")),
    ] {
        sandbox.write_and_checkpoint("b.py", text);
        let time_failed_match = || {
            measure_ms(|| {
                sandbox
                    .spawn_apply(build_edit_request(
                        "b.py",
                        "    count = lookup(missing, 1)\n    return count\n",
                        "pass\n",
                    ))
                    .wait()
                    .unwrap()
            })
        };
        print_row(
            &format!("a failed match in 5 MB of {label}"),
            "ms",
            compute_median((0..7).map(|_| time_failed_match())),
        );
    }
}
