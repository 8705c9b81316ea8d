//! History operations on a copy of the tree at `BENCH_TREE`, compared with a shadow git repository.

use std::{fs, io::Write, thread, time::Duration};

use crate::{measure::*, support::*};

pub fn run() {
    let Some(source) = std::env::var_os("BENCH_TREE") else {
        return println!("| skipped: BENCH_TREE is not set | | | |");
    };
    let sandbox = create_sandbox();
    time_command(
        sandbox
            .build_command("cp")
            .arg("-aT")
            .arg(source)
            .arg(&sandbox.root),
    );
    let listing = sandbox.run_shell("find . -type f -name '*.[ch]' | sort");
    let files: Vec<&str> = listing.lines().collect();
    let sample_files = |count: usize| {
        files
            .iter()
            .step_by((files.len() / count).max(1))
            .take(count)
            .copied()
            .collect::<Vec<_>>()
    };
    sandbox.write_file("probe", "0\n");
    sandbox.run_shell("sync; git init -q --bare ../shadow");

    // Warm the page cache before each tool, so that both start from the same state.
    let warm_cache = || sandbox.run_shell("find . -type f -exec cat {} + >/dev/null");
    warm_cache();
    let first_snapshot = time_belay(&sandbox, &["watch"]) / 1000.0;
    warm_cache();
    print_comparison(
        "first snapshot",
        "s",
        first_snapshot,
        "git",
        time_git_snapshot(&sandbox) / 1000.0,
    );
    print_comparison(
        "store",
        "MB",
        measure_disk_usage_mb(&sandbox, "-sk", &sandbox.state_directory),
        "git",
        measure_disk_usage_mb(&sandbox, "-sk", &sandbox.temp_directory.join("shadow")),
    );
    report_idle_usage(&sandbox, "idle");
    let time_after_edit = |save: &dyn Fn() -> f64| {
        compute_median(sample_files(11).chunks(1).map(|file| {
            append_line(&sandbox, file);
            save()
        }))
    };
    let belay_result = time_after_edit(&|| time_belay(&sandbox, &["checkpoint"]));
    print_comparison(
        "checkpoint after one edit",
        "ms",
        belay_result,
        "git",
        time_after_edit(&|| time_git_snapshot(&sandbox)),
    );
    let belay_times = [
        first_snapshot,
        belay_result,
        benchmark_restore(&sandbox, &sample_files(1000)),
    ];
    benchmark_storage_growth(&sandbox, &files);
    benchmark_review(&sandbox, &sample_files(1000));
    if is_installed("jj") {
        benchmark_jj(&sandbox, &sample_files(1000), belay_times);
    }

    sandbox.run_expecting_success("daemon stop");
    print_row(
        "rescan after a restart",
        "s",
        time_belay(&sandbox, &["checkpoint"]) / 1000.0,
    );
    sandbox.kill_daemon();
    print_row(
        "rescan after a crash",
        "s",
        time_belay(&sandbox, &["checkpoint"]) / 1000.0,
    );
    report_idle_usage(&sandbox, "idle after recovery");
    let switched = sample_files(10_000);
    benchmark_edits_during(&sandbox, "a switch of 10,000 files", || {
        for file in &switched {
            let old = fs::read(sandbox.root.join(file)).unwrap();
            fs::remove_file(sandbox.root.join(file)).unwrap();
            sandbox.write_file(file, [b"// switched\n", &old[..]].concat());
        }
        sandbox.create_checkpoint()
    });
    fs::write(
        sandbox.state_directory.join("config.toml"),
        "keep_days = 0\nkeep_versions = 1",
    )
    .unwrap();
    sandbox.signal_daemon(rustix::process::Signal::HUP);
    sandbox.run_shell("sync");
    benchmark_edits_during(&sandbox, "a compaction", || {
        sandbox.run_expecting_success("gc")
    });
    print_row("verify", "s", time_belay(&sandbox, &["verify"]) / 1000.0);
    print_row(
        "peak memory during gc and verify",
        "MiB",
        read_memory_mib(&sandbox, "VmHWM"),
    );
    sandbox.run_shell(
        "belay checkpoint whole
         rm -r ./*
         belay daemon stop
         belay checkpoint
         sync",
    );
    print_row(
        "restore the whole tree",
        "s",
        time_belay(&sandbox, &["restore", ".", "--at", "whole"]) / 1000.0,
    );
    print_row(
        "peak memory during restore",
        "MiB",
        read_memory_mib(&sandbox, "VmHWM"),
    );
    sandbox.run_shell("belay daemon stop; rm -r ../home/*; sync; belay daemon start");
    benchmark_edits_during(&sandbox, "the first scan", || {
        sandbox.run_expecting_success("watch")
    });
}

fn time_git(sandbox: &Sandbox, arguments: &[&str]) -> f64 {
    let settings = [
        "--git-dir=../shadow",
        "--work-tree=.",
        "-c",
        "user.name=b",
        "-c",
        "user.email=b@example.org",
        "-c",
        "gc.auto=0",
    ];
    time_command(sandbox.build_command("git").args(settings).args(arguments))
}

fn time_git_snapshot(sandbox: &Sandbox) -> f64 {
    time_git(sandbox, &["add", "-A"])
        + time_git(
            sandbox,
            &["commit", "-q", "--allow-empty", "-m", "snapshot"],
        )
}

fn append_line(sandbox: &Sandbox, files: &[&str]) {
    for file in files {
        fs::File::options()
            .append(true)
            .open(sandbox.root.join(file))
            .unwrap()
            .write_all(b"// one more line\n")
            .unwrap();
    }
}

fn report_idle_usage(sandbox: &Sandbox, label: &str) {
    thread::sleep(Duration::from_secs(3));
    let before = read_cpu_time_ms(sandbox);
    thread::sleep(Duration::from_secs(5));
    print_row(
        &format!("{label}: memory"),
        "MiB",
        read_memory_mib(sandbox, "VmRSS"),
    );
    print_row(
        &format!("{label}: peak memory until then"),
        "MiB",
        read_memory_mib(sandbox, "VmHWM"),
    );
    print_row(
        &format!("{label}: processor time in 5 s"),
        "ms",
        read_cpu_time_ms(sandbox) - before,
    );
}

/// Compares restoring `files` with belay and with git, one at a time. Returns belay's median.
fn benchmark_restore(sandbox: &Sandbox, files: &[&str]) -> f64 {
    sandbox.run_shell("belay checkpoint clean");
    time_git_snapshot(sandbox);
    let belay_result = compute_median((0..5).map(|_| {
        append_line(sandbox, files);
        sandbox.run_shell("belay checkpoint; sync");
        time_belay(sandbox, &["restore", ".", "--at", "clean"])
    }));
    sandbox.run_expecting_success("daemon stop");
    let baseline_result = compute_median((0..5).map(|_| {
        append_line(sandbox, files);
        time_git_snapshot(sandbox);
        sandbox.run_shell("sync");
        time_git(sandbox, &["reset", "-q", "--hard", "HEAD~"])
    }));
    print_comparison(
        "restore 1,000 files",
        "ms",
        belay_result,
        "git, unsynced",
        baseline_result,
    );
    sandbox.create_checkpoint();
    belay_result
}

/// Measures `review` with one pending hunk in each of `files`, in a git repository.
fn benchmark_review(sandbox: &Sandbox, files: &[&str]) {
    time_git_snapshot(sandbox);
    sandbox.write_file(".git", "gitdir: ../shadow\n");
    let agent = Agent::new(sandbox, CLAUDE);
    agent.submit_prompt("Add a comment");
    let payload =
        serde_json::json!({"tool_name": "Bash", "tool_input": {"command": "./add-comments"}});
    agent.run_tool(payload, || append_line(sandbox, files));

    let time_review = || time_belay(sandbox, &["review", "--json"]);
    print_row(
        "review 1,000 hunks in 1,000 files, first request",
        "ms",
        time_review(),
    );
    print_row(
        "review 1,000 hunks in 1,000 files",
        "ms",
        compute_median((0..11).map(|_| time_review())),
    );
    let accepted = sandbox.run_expecting_success("review --accept");
    assert_eq!(accepted["accepted"].as_array().unwrap().len(), files.len());
    sandbox.run_shell("rm .git; belay checkpoint; sync");
}

/// Compares jj with belay's times for the first snapshot, a checkpoint and a restore.
/// The daemon is stopped while jj runs.
fn benchmark_jj(
    sandbox: &Sandbox,
    files: &[&str],
    [first_snapshot, checkpoint, restore]: [f64; 3],
) {
    let time_jj = |line: &str| {
        time_command(
            sandbox
                .build_command("jj")
                .args(["--quiet", "--config=snapshot.max-new-file-size=32MiB"])
                .args(line.split(' ')),
        )
    };
    sandbox.run_expecting_success("daemon stop");
    print_comparison(
        "first snapshot",
        "s",
        first_snapshot,
        "jj",
        (time_jj("git init --no-colocate") + time_jj("new")) / 1000.0,
    );
    print_comparison(
        "checkpoint after one edit",
        "ms",
        checkpoint,
        "jj",
        compute_median(files[..5].chunks(1).map(|file| {
            append_line(sandbox, file);
            time_jj("new")
        })),
    );
    let baseline_result = compute_median((0..5).map(|_| {
        append_line(sandbox, files);
        time_jj("log -n 0");
        sandbox.run_shell("sync");
        time_jj("restore")
    }));
    print_comparison(
        "restore 1,000 files",
        "ms",
        restore,
        "jj, unsynced",
        baseline_result,
    );
    sandbox.run_shell("rm -r .jj; belay checkpoint; sync");
}

/// Compares storage growth over 500 edits. git's value is extrapolated from 50 edits.
fn benchmark_storage_growth(sandbox: &Sandbox, files: &[&str]) {
    let file = files
        .iter()
        .min_by_key(|file| {
            sandbox
                .root
                .join(file)
                .metadata()
                .unwrap()
                .len()
                .abs_diff(107_000)
        })
        .unwrap();
    let edit_line = |index: usize| {
        let mut lines: Vec<String> = sandbox.read_file(file).lines().map(str::to_owned).collect();
        let line_index = index * 7919 % lines.len();
        lines[line_index] += &format!(" /* edit {index} */");
        sandbox.write_file(file, lines.join("\n"));
    };
    let measure_growth = |store: &std::path::Path, count: usize, save: &dyn Fn() -> f64| {
        // Preallocated blocks can hide growth, so measure the apparent size too.
        let measure_sizes = || {
            ["-sk", "-sk --apparent-size"]
                .map(|options| measure_disk_usage_mb(sandbox, options, store))
        };
        let before = measure_sizes();
        for index in 0..count {
            edit_line(index);
            save();
        }
        let after = measure_sizes();
        (after[0] - before[0]).max(after[1] - before[1])
    };
    let belay_result = measure_growth(&sandbox.state_directory.join("journal/packs"), 500, &|| {
        time_belay(sandbox, &["checkpoint"])
    });
    print_comparison(
        "500 edits of a 107 KB file, without the index",
        "MB",
        belay_result,
        "git",
        10.0 * measure_growth(&sandbox.temp_directory.join("shadow"), 50, &|| {
            time_git_snapshot(sandbox)
        }),
    );
}

fn benchmark_edits_during<T: Send>(
    sandbox: &Sandbox,
    label: &str,
    operation: impl FnOnce() -> T + Send,
) {
    let mut times = Vec::new();
    let elapsed_ms = thread::scope(|scope| {
        let worker = scope.spawn(|| measure_ms(operation));
        while !worker.is_finished() {
            let old = sandbox.read_file("probe");
            times.push(time_belay(
                sandbox,
                &[
                    "replace",
                    "probe",
                    old.trim(),
                    &fastrand::u64(..).to_string(),
                ],
            ));
            thread::sleep(Duration::from_millis(10));
        }
        worker.join().unwrap()
    });

    for (name, percent) in [("median", 50), ("99th percentile", 99), ("worst", 100)] {
        print_row(
            &format!(
                "small edit during {label} ({:.1} s): {name}",
                elapsed_ms / 1000.0
            ),
            "ms",
            compute_percentile(times.clone(), percent),
        );
    }
}
