//! Store size, startup time and command latency as a journal of 2,000 files grows to a million versions.

use std::{
    fs::File,
    io::Write,
    os::unix::{fs::FileExt, net::UnixStream},
};

use belay_proto::{
    frame::{self, ResponseFrame},
    request::{Caller, CheckpointRequest, RequestEnvelope},
    response,
};

use crate::{measure::*, support::*};

const FILE_COUNT: usize = 2000;
const FILES_PER_CHANGE: usize = 10;
const STARTUP_RUN_COUNT: usize = 5;
/// The random number of versions before each shutdown varies the age of the index snapshot.
const MAX_FURTHER_VERSION_COUNT: usize = 20_000;

pub fn run() {
    let sandbox = create_sandbox();
    let mut population = Population::new(&sandbox);
    for version_count in [200_000, 1_000_000] {
        population.record_versions(version_count - population.get_version_count());
        let size_mb = measure_disk_usage_mb(&sandbox, "-sk", &sandbox.state_directory);
        print_row(
            &format!("store size at {version_count} versions"),
            "MB",
            size_mb,
        );
        print_row(
            "store size for each version",
            "bytes",
            size_mb * 1e6 / version_count as f64,
        );
        benchmark_startup(&mut population);
    }

    for arguments in [
        "log",
        "log 7/7.txt",
        "log 7",
        "show 7/7.txt --at 50000",
        "diff 50000",
        "status",
        "undo",
        "restore 7/7.txt --at 50000",
    ] {
        print_row(
            &format!("`{arguments}`"),
            "ms",
            compute_median(
                (0..21).map(|_| time_belay(&sandbox, &arguments.split(' ').collect::<Vec<_>>())),
            ),
        );
    }

    let mut dashboard = None;
    print_row(
        "dashboard startup",
        "ms",
        measure_ms(|| dashboard = Some(Dashboard::open(&sandbox, ""))),
    );
    let newest = sandbox.create_checkpoint();
    let dashboard = dashboard.unwrap();
    print_row(
        "dashboard scroll",
        "ms",
        compute_median((1..300).map(|offset| {
            measure_ms(|| {
                dashboard.send_keys_and_wait("j", &format!("─ change {} ", newest - offset))
            })
        })),
    );
}

/// Prints the median startup time after each kind of shutdown. Each follows further writes.
fn benchmark_startup(population: &mut Population) {
    let sandbox = population.sandbox;
    let mut rng = fastrand::Rng::with_seed(0);
    let mut measure_startup = |shut_down: fn(&Sandbox)| {
        let (times, peak_memories): (Vec<f64>, Vec<f64>) = (0..STARTUP_RUN_COUNT)
            .map(|_| {
                population.record_versions(rng.usize(..=MAX_FURTHER_VERSION_COUNT));
                shut_down(sandbox);
                (
                    time_belay(sandbox, &["checkpoint"]),
                    read_memory_mib(sandbox, "VmHWM"),
                )
            })
            .unzip();
        (
            compute_median(times),
            compute_percentile(peak_memories, 100),
        )
    };

    let (clean_ms, _) =
        measure_startup(|sandbox| drop(sandbox.run_expecting_success("daemon stop")));
    for (cause, shut_down) in [
        ("SIGKILL", Sandbox::kill_daemon as fn(&Sandbox)),
        ("a power failure", simulate_power_failure),
    ] {
        let (startup_ms, peak_memory_mib) = measure_startup(shut_down);
        print_comparison(
            &format!("startup after {cause} ({peak_memory_mib:.0} MiB of memory)"),
            "ms",
            startup_ms,
            "clean startup",
            clean_ms,
        );
    }
}

/// Kills the daemon and deletes the index's unsynced databases, which leaves its synced snapshot.
fn simulate_power_failure(sandbox: &Sandbox) {
    sandbox.kill_daemon();
    sandbox.run_shell("rm -r \"$BELAY_HOME\"/journal/index/generation-*");
}

/// A watched workspace whose journal grows on request.
struct Population<'a> {
    sandbox: &'a Sandbox,
    paths: Vec<String>,
    change_count: usize,
}

impl<'a> Population<'a> {
    fn new(sandbox: &'a Sandbox) -> Self {
        let paths: Vec<String> = (0..FILE_COUNT)
            .map(|index| format!("{}/{index}.txt", index % 20))
            .collect();
        for path in &paths {
            sandbox.write_file(path, "000000\n");
        }
        sandbox.run_expecting_success("watch");
        Self {
            sandbox,
            paths,
            change_count: 0,
        }
    }

    fn get_version_count(&self) -> usize {
        FILE_COUNT + self.change_count * FILES_PER_CHANGE
    }

    /// Records `version_count` versions through the watcher, sending checkpoints over one connection.
    fn record_versions(&mut self, version_count: usize) {
        let caller = Caller {
            cwd: (&self.sandbox.root).into(),
            ..Caller::default()
        };
        let checkpoint = frame::encode_frame(&RequestEnvelope {
            caller,
            request: CheckpointRequest { name: None }.into(),
        })
        .unwrap();
        let mut daemon =
            UnixStream::connect(self.sandbox.state_directory.join("belay.sock")).unwrap();

        for _ in 0..version_count / FILES_PER_CHANGE {
            self.change_count += 1;
            let change = self.change_count;
            for path in &self.paths[change * FILES_PER_CHANGE % FILE_COUNT..][..FILES_PER_CHANGE] {
                File::options()
                    .write(true)
                    .open(self.sandbox.root.join(path))
                    .unwrap()
                    .write_all_at(format!("{change:06}\n").as_bytes(), 0)
                    .unwrap();
            }
            daemon.write_all(&checkpoint).unwrap();
            assert!(matches!(
                frame::read_frame::<ResponseFrame<response::CheckpointResponse>>(&mut daemon)
                    .unwrap(),
                ResponseFrame::Success(_)
            ));
        }
    }
}
