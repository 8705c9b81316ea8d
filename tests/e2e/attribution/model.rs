//! Interleaves two agents and a user at random. Undoing all turns must revert every write of the agents, and must keep
//! each of the user's saves or name it in a warning.

use std::time::Instant;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

const SEEDS: std::ops::Range<u64> = 0..4;
const STEP_COUNT: usize = 50;

struct ModelAgent {
    process: AgentProcess,
    call: Option<OpenCall>,
}

struct OpenCall {
    payload: Value,
    /// The file that the call creates, unless it is read-only.
    path: Option<String>,
    /// Set while the tool runs.
    start_time: Option<Instant>,
}

impl ModelAgent {
    /// Performs the next step of the open call, or starts a call that writes `path`.
    fn run_step(&mut self, random: &mut Rng, path: String) {
        let process = &mut self.process;
        let Some(mut call) = self.call.take() else {
            if random.u8(..4) == 0 {
                process.submit_prompt(&path);
            }
            let (payload, path) = match random.u8(..4) {
                0 => (
                    process.start_call("Write", json!({"file_path": path})),
                    Some(path),
                ),
                1 => (
                    process.start_command(&format!("echo text > {path}")),
                    Some(path),
                ),
                2 => (process.start_command("./generate"), Some(path)),
                _ => (process.start_command("sleep 1; ls"), None),
            };
            self.call = Some(OpenCall {
                payload,
                path,
                start_time: None,
            });
            return;
        };
        if call.start_time.is_some() {
            return self.finish_call(call);
        }

        match random.u8(..8) {
            0 => drop(process.send_event("PermissionDenied", &call.payload)),
            // The agent does not report this denial.
            1 => {}
            2 => {
                process.send_event("PermissionRequest", &call.payload);
                self.call = Some(call);
            }
            _ => {
                call.start_time = Some(Instant::now());
                process.start_child();
                if let Some(path) = &call.path {
                    process.run_script(&format!("echo text > {path}"));
                }
                self.call = Some(call);
            }
        }
    }

    fn finish_call(&mut self, call: OpenCall) {
        if let Some(start_time) = call.start_time {
            self.process.stop_child();
            self.process.finish_call(call.payload, "true", start_time);
        }
    }
}

#[test]
fn undo_of_all_turns_keeps_or_names_every_save() {
    SEEDS.for_each(run_model);
}

fn run_model(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let sandbox = Sandbox::with_watched_files(&[]).with_background_scans();
    let mut agents = ["one", "two"].map(|session| {
        let mut process = AgentProcess::spawn(&sandbox, session);
        process.submit_prompt("first task");
        ModelAgent {
            process,
            call: None,
        }
    });

    let mut saved_paths = Vec::new();
    for step in 0..STEP_COUNT {
        match random.usize(..3) {
            index @ 0..2 => agents[index].run_step(&mut random, format!("agent-{step}.txt")),
            _ => {
                let path = format!("user-{step}.txt");
                sandbox.write_file(&path, &path);
                saved_paths.push(path);
                if random.bool() {
                    sandbox.create_checkpoint();
                }
            }
        }
    }
    for mut agent in agents {
        if let Some(call) = agent.call.take() {
            agent.finish_call(call);
        }
        agent.process.send_event("Stop", &Value::Null);
    }

    let mut warnings = String::new();
    loop {
        let response =
            serde_json::from_str::<Value>(&sandbox.run_shell("belay --json undo --turn || true"))
                .unwrap();
        if response["ok"] != true {
            assert_eq!(
                response["error_code"], "not_in_history",
                "seed {seed}: {response}"
            );
            break;
        }
        warnings += &format!("{} {}", response["warnings"], response["uncertain"]);
    }

    for path in saved_paths {
        assert!(
            sandbox.path_exists(&path) || warnings.contains(&path),
            "seed {seed}: {path} is gone: {warnings}\n{}",
            sandbox.run_shell("belay log -n 100")
        );
    }
    assert_eq!(
        sandbox.run_shell("find . -name 'agent-*'"),
        "",
        "seed {seed}"
    );
}
