//! Timing, resource measurements, test data and the rows of the result table.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use crate::support::*;

/// Creates a sandbox with failpoints disabled.
pub fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new(&[]);
    fs::remove_dir_all(sandbox.state_directory.join("failpoints")).unwrap();
    sandbox
}

/// Returns the duration of `operation` in milliseconds.
pub fn measure_ms<T>(operation: impl FnOnce() -> T) -> f64 {
    let start_time = Instant::now();
    operation();
    start_time.elapsed().as_secs_f64() * 1000.0
}

/// Runs `command` and returns its duration in milliseconds. Panics if it fails.
pub fn time_command(command: &mut Command) -> f64 {
    try_time_command(command).unwrap_or_else(|| panic!("{command:?}"))
}

/// Runs `command` and returns its duration in milliseconds, or `None` if it fails.
pub fn try_time_command(command: &mut Command) -> Option<f64> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut succeeded = false;
    let elapsed_ms = measure_ms(|| succeeded = command.status().unwrap().success());
    succeeded.then_some(elapsed_ms)
}

pub fn time_belay(sandbox: &Sandbox, arguments: &[&str]) -> f64 {
    time_command(sandbox.build_command(BELAY_PATH).args(arguments))
}

/// Returns the duration of `belay hook claude` for `payload` in milliseconds.
pub fn time_claude_hook(sandbox: &Sandbox, payload: &serde_json::Value) -> f64 {
    sandbox.write_file("../payload", payload.to_string());
    let mut command = sandbox.build_command(BELAY_PATH);
    command
        .args(["hook", "claude"])
        .stdin(fs::File::open(sandbox.temp_directory.join("payload")).unwrap());
    measure_ms(|| command.status().unwrap())
}

pub fn compute_median(times: impl IntoIterator<Item = f64>) -> f64 {
    compute_percentile(times, 50)
}

pub fn compute_percentile(times: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut times: Vec<f64> = times.into_iter().collect();
    times.sort_by(f64::total_cmp);
    times[(times.len() * percent / 100).min(times.len() - 1)]
}

/// Runs `du` on `directory`. `-sk` counts allocated blocks, and `--apparent-size` file lengths.
pub fn measure_disk_usage_mb(sandbox: &Sandbox, options: &str, directory: &Path) -> f64 {
    let output = sandbox
        .build_command("du")
        .args(options.split(' '))
        .arg(directory)
        .output()
        .unwrap()
        .stdout;
    String::from_utf8_lossy(&output)
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        * 1024.0
        / 1e6
}

/// Returns `field` of the daemon's `/proc/PID/status` in MiB.
pub fn read_memory_mib(sandbox: &Sandbox, field: &str) -> f64 {
    let status = fs::read_to_string(format!(
        "/proc/{}/status",
        sandbox.get_daemon_pid().as_raw_pid()
    ))
    .unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

/// Returns the daemon's total CPU time in milliseconds.
pub fn read_cpu_time_ms(sandbox: &Sandbox) -> f64 {
    let stat = fs::read_to_string(format!(
        "/proc/{}/stat",
        sandbox.get_daemon_pid().as_raw_pid()
    ))
    .unwrap();
    stat.split_whitespace()
        .skip(13)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() * 10.0)
        .sum()
}

pub fn print_row(label: &str, unit: &str, value: f64) {
    println!("| {label} | {} {unit} | | |", format_measurement(value));
}

pub fn print_comparison(
    label: &str,
    unit: &str,
    belay_value: f64,
    baseline_name: &str,
    baseline_value: f64,
) {
    println!(
        "| {label} | {} {unit} | {baseline_name}: {} {unit} | {} |",
        format_measurement(belay_value),
        format_measurement(baseline_value),
        format_measurement(baseline_value / belay_value)
    );
}

fn format_measurement(value: f64) -> String {
    format!(
        "{value:.*}",
        if value < 1.0 {
            2
        } else {
            usize::from(value < 100.0)
        }
    )
}

pub fn is_installed(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|directory| directory.join(program).exists())
}

/// Generates random Python code with `function_count` functions of six lines and about 170 bytes.
pub fn generate_source(function_count: usize) -> String {
    const WORDS: [&str; 10] = [
        "total", "order", "price", "items", "count", "buffer", "result", "client", "index", "value",
    ];
    let name = || {
        format!(
            "{}_{}",
            WORDS[fastrand::usize(..10)],
            WORDS[fastrand::usize(..10)]
        )
    };
    let function = |index| {
        let [function_name, parameter, variable] = [(); 3].map(|()| name());
        format!(
            "def {function_name}_{index}({parameter}):\n    {variable} = lookup({parameter}, {index})\n    if not {variable}:\n        return None\n    return combine({variable}, {})\n\n",
            fastrand::u32(..)
        )
    };
    (0..function_count).map(function).collect()
}

/// Builds a diff that changes one line of the function at index `function` of `generate_source`'s
/// output. If `has_wrong_whitespace` is set, its indentation and spacing differ from `text`.
pub fn build_diff(name: &str, text: &str, function: usize, has_wrong_whitespace: bool) -> String {
    let lines: Vec<&str> = text.lines().skip(6 * function).take(6).collect();
    let mut body = format!(
        " {}\n {}\n {}\n-{}\n+{}{}\n {}\n {}\n",
        lines[0],
        lines[1],
        lines[2],
        lines[3],
        lines[3],
        fastrand::u8(..),
        lines[4],
        lines[5]
    );
    if has_wrong_whitespace {
        body = body.replace("    ", "  ").replace(", ", " , ");
    }
    format!(
        "--- a/{name}\n+++ b/{name}\n@@ -{0},6 +{0},6 @@\n{body}",
        6 * function + 1
    )
}

/// Alternates between belay and the baseline, so that both run under the same load, and prints the
/// medians. The baseline is skipped if its program is not installed.
pub fn benchmark_pair(
    label: &str,
    run_count: usize,
    mut run_belay: impl FnMut() -> f64,
    baseline_name: &str,
    mut run_baseline: impl FnMut() -> f64,
) {
    let has_baseline = is_installed(baseline_name.split([' ', ',']).next().unwrap());
    let (belay_times, baseline_times): (Vec<f64>, Vec<_>) = (0..run_count)
        .map(|_| (run_belay(), has_baseline.then(&mut run_baseline)))
        .unzip();
    if has_baseline {
        print_comparison(
            label,
            "ms",
            compute_median(belay_times),
            baseline_name,
            compute_median(baseline_times.into_iter().flatten()),
        )
    } else {
        print_row(label, "ms", compute_median(belay_times))
    }
}
