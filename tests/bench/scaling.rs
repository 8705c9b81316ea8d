//! Runs each workload at a base size and at ten times that size. The last column is the time ratio.

use serde_json::json;

use crate::{measure::*, support::*};

/// A label, the base size, and a function that returns the duration in milliseconds for a size.
type Workload = (&'static str, usize, fn(&Sandbox, usize) -> f64);

const WORKLOADS: [Workload; 7] = [
    ("watch, by files", 5000, |sandbox, file_count| {
        for index in 0..file_count {
            sandbox.write_file(format!("{}/{index}.py", index / 50), generate_source(5));
        }
        sandbox.run_shell("sync");
        time_belay(sandbox, &["watch"])
    }),
    ("undo, by files", 1000, |sandbox, file_count| {
        for index in 0..file_count {
            sandbox.write_file(format!("d/{}/{index}.py", index / 50), generate_source(5));
        }
        sandbox.run_shell("belay run -- rm -r d; sync");
        time_belay(sandbox, &["undo"])
    }),
    ("apply, by files", 500, |sandbox, file_count| {
        let texts: Vec<String> = (0..file_count).map(|_| generate_source(5)).collect();
        for (index, text) in texts.iter().enumerate() {
            sandbox.write_file(format!("{index}.py"), text);
        }
        time_apply(
            sandbox,
            texts
                .iter()
                .enumerate()
                .map(|(index, text)| build_diff(&format!("{index}.py"), text, 2, false))
                .collect(),
        )
    }),
    (
        "apply, by edits in one file of 2 MB",
        500,
        |sandbox, edits| {
            let text = generate_source(12_000);
            sandbox.write_file("a.py", &text);
            let lines = text
                .lines()
                .skip(4)
                .step_by(6 * (12_000 / edits))
                .take(edits);
            let edits: Vec<_> = lines
            .map(
                |old| json!({"target_string": old, "replacement_string": old.replace(", ", ", 1")}),
            )
            .collect();
            time_apply(sandbox, json!({"path": "a.py", "edits": edits}).to_string())
        },
    ),
    (
        "apply, by a diff's hunks with stale line numbers in 2 MB",
        500,
        |sandbox, hunk_count| {
            let text = generate_source(12_000);
            sandbox.write_file("a.py", &text);
            sandbox.run_shell("belay watch; sed -i '1i# new' a.py");
            time_apply(
                sandbox,
                (0..hunk_count)
                    .map(|index| build_diff("a.py", &text, index * (12_000 / hunk_count), false))
                    .collect(),
            )
        },
    ),
    (
        "apply, by the file's functions",
        30_000,
        |sandbox, function_count| {
            let text = generate_source(function_count);
            sandbox.write_file("a.py", &text);
            // Read the file first, as an agent does. The watcher skips the larger file, so the edit
            // would otherwise have to store it.
            sandbox.run_shell("belay read a.py --lines 1:1");
            time_apply(sandbox, build_diff("a.py", &text, function_count / 2, true))
        },
    ),
    ("blame, by versions", 200, |sandbox, version_count| {
        sandbox.run_expecting_success("watch");
        let mut text = generate_source(100);
        for index in 0..version_count {
            text += &format!("x = {index}\n");
            sandbox.write_and_checkpoint("a.py", &text);
        }
        time_belay(sandbox, &["blame", "a.py"])
    }),
];

pub fn run() {
    for (label, size, run_workload) in WORKLOADS {
        let [small, large] = [size, 10 * size].map(|size| {
            let sandbox = create_sandbox();
            sandbox.run_expecting_success("daemon start");
            (
                run_workload(&sandbox, size),
                read_memory_mib(&sandbox, "VmHWM"),
            )
        });
        print_comparison(
            &format!("{label}: {size} ({:.0} MiB, then {:.0})", small.1, large.1),
            "ms",
            small.0,
            "ten times",
            large.0,
        );
    }
}

fn time_apply(sandbox: &Sandbox, request: String) -> f64 {
    sandbox.write_file("../request", request);
    sandbox.run_shell("belay watch; sync");
    time_belay(sandbox, &["apply", "../request"])
}
