//! Storage of large ignored files, and its effect on `setup` and on the shell hooks.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::FileExt,
};

use serde_json::json;

use crate::{measure::*, support::*};

const MIB: usize = 1 << 20;
const COPY_RUN_COUNT: usize = 3;
const HOOK_RUN_COUNT: usize = 101;

pub fn run() {
    benchmark_large_file();
    benchmark_setup_and_hooks();
}

fn benchmark_large_file() {
    let sandbox = create_project();
    write_random_file(&sandbox, "data/large", 1024);
    sandbox.run_shell("sync");

    let mut peak_memory_mib = 0.0;
    benchmark_pair(
        "first copy of an ignored file of 1 GiB",
        COPY_RUN_COUNT,
        || {
            sandbox
                .run_shell("belay daemon stop; rm -rf \"$BELAY_HOME\"; sync; belay daemon start");
            // `watch` returns before the baseline is stored, and `checkpoint` waits for it.
            let elapsed_ms =
                time_belay(&sandbox, &["watch"]) + time_belay(&sandbox, &["checkpoint"]);
            assert!(sandbox.get_pack_bytes() >= 1 << 30);
            peak_memory_mib = read_memory_mib(&sandbox, "VmHWM").max(peak_memory_mib);
            elapsed_ms
        },
        "restic backup",
        || {
            let restic = "RESTIC_PASSWORD=benchmark restic --repo ../restic --no-cache";
            sandbox.run_shell(&format!("rm -rf ../restic; {restic} init && sync"));
            measure_ms(|| sandbox.run_shell(&format!("{restic} backup data/large")))
        },
    );
    print_row("peak memory of that copy", "MiB", peak_memory_mib);

    let measure_store_mb = || measure_disk_usage_mb(&sandbox, "-sk", &sandbox.state_directory);
    let initial_mb = measure_store_mb();
    File::options()
        .write(true)
        .open(sandbox.root.join("data/large"))
        .unwrap()
        .write_all_at(&generate_random_bytes(0, MIB), 500_000_000)
        .unwrap();
    print_row(
        "checkpoint after 1 MiB of it is overwritten",
        "ms",
        time_belay(&sandbox, &["checkpoint"]),
    );
    print_row(
        "store growth by that checkpoint",
        "MiB",
        (measure_store_mb() - initial_mb) * 1e6 / MIB as f64,
    );
}

fn benchmark_setup_and_hooks() {
    let sandboxes = [(); 2].map(|()| create_project());
    let bulk_sandbox = &sandboxes[0];
    write_random_file(bulk_sandbox, "data/large", 1024);
    for index in 0..1024 {
        write_random_file(bulk_sandbox, &format!("data/{}/{index}", index % 32), 1);
    }
    bulk_sandbox.run_shell("sync");

    // The project without bulk content goes first, so that the other's baseline cannot slow it.
    let [plain_ms, bulk_ms] = [&sandboxes[1], bulk_sandbox].map(|sandbox| {
        let elapsed_ms = time_belay(sandbox, &["setup", "claude"]);
        sandbox.create_checkpoint();
        elapsed_ms
    });
    assert!(bulk_sandbox.get_pack_bytes() >= 2 << 30);
    print_comparison(
        "`setup` with 2 GiB of bulk content",
        "ms",
        bulk_ms,
        "without it",
        plain_ms,
    );

    let times: Vec<[f64; 2]> = (0..HOOK_RUN_COUNT)
        .map(|_| sandboxes.each_ref().map(time_shell_hooks))
        .collect();
    let [bulk_ms, plain_ms] =
        [0, 1].map(|index| compute_median(times.iter().map(|run| run[index])));
    print_comparison(
        "both hooks of a shell command that changes nothing, with 2 GiB of bulk content",
        "ms",
        bulk_ms,
        "without it",
        plain_ms,
    );
}

/// Creates an unwatched repository with 1,000 source files, which ignores `data/`.
fn create_project() -> Sandbox {
    let sandbox = create_sandbox();
    sandbox.write_file(".gitignore", "data/\n");
    for index in 0..1000 {
        sandbox.write_file(
            format!("src/{}/{index}.py", index % 40),
            generate_source(30),
        );
    }
    sandbox.run_shell(
        "git init -q && git add -A && git -c user.name=Ada -c user.email=ada@example.invalid commit -qm 1",
    );
    sandbox
}

/// Writes `size_mib` of incompressible content to `path`.
fn write_random_file(sandbox: &Sandbox, path: &str, size_mib: usize) {
    let path = sandbox.root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = File::create(path).unwrap();
    let mut buffer = vec![0; MIB];
    for _ in 0..size_mib {
        fastrand::fill(&mut buffer);
        file.write_all(&buffer).unwrap();
    }
}

fn time_shell_hooks(sandbox: &Sandbox) -> f64 {
    ["PreToolUse", "PostToolUse"]
        .into_iter()
        .map(|event| {
            let payload = json!({
                "hook_event_name": event,
                "tool_name": "Bash",
                "tool_input": {"command": "ls src"},
            });
            time_claude_hook(sandbox, &payload)
        })
        .sum()
}
