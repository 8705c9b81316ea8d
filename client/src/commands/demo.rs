//! `belay demo`.

use std::{
    env, fs, io,
    path::Path,
    process::{Command, ExitCode, Stdio},
};

use belay_proto::StateDirectory;
use clap::Args;
use serde::Serialize;

use crate::{
    Result,
    daemon::{build_daemon_error, process::stop_daemon},
    output::{
        Output,
        style::{BOLD, DIM, Styler},
        write_stdout,
    },
};

/// The paths and contents of the sample project.
const FILES: [(&str, &str); 3] = [
    (
        "shop/cart.py",
        "def total(items):\n    amount = sum(i.price for i in items)\n    return amount\n",
    ),
    ("shop/tax.py", "RATE = 0.19\nREDUCED_RATE = 0.07\n"),
    ("notes.md", "# To do\n\n- round the total\n"),
];

struct Step {
    comment: &'static str,
    command: &'static str,
    expected_status: i32,
}

const STEPS: [Step; 8] = [
    Step {
        comment: "Start recording every version.",
        command: "belay watch .",
        expected_status: 0,
    },
    Step {
        comment: "An edit applies even if its whitespace differs from the file's.",
        command: "belay replace shop/cart.py 'amount=sum(i.price for i in items)' 'amount=round(sum(i.price for i in items), 2)'",
        expected_status: 0,
    },
    Step {
        comment: "An ambiguous edit is refused and changes nothing.",
        command: "belay replace shop/tax.py '= 0.' '= 1.'",
        expected_status: 1,
    },
    Step {
        comment: "A shell command deletes a directory.",
        command: "rm -r shop",
        expected_status: 0,
    },
    Step {
        comment: "The log has every change.",
        command: "belay log",
        expected_status: 0,
    },
    Step {
        comment: "Restore the directory.",
        command: "belay restore shop",
        expected_status: 0,
    },
    Step {
        comment: "It still contains the edit.",
        command: "belay diff --from 1",
        expected_status: 0,
    },
    Step {
        comment: "Revert the edit too.",
        command: "belay rollback 2",
        expected_status: 0,
    },
];

/// Run a short demonstration in a temporary directory.
///
/// It uses a separate daemon and leaves no files behind.
#[derive(Args)]
pub struct Demo {}

#[derive(Serialize)]
struct DemoView {
    steps: usize,
}

impl Demo {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let temp_directory = tempfile::Builder::new().prefix("belay-demo-").tempdir()?;
        let state_directory = StateDirectory::from_path(&temp_directory.path().join("state"));
        let project = temp_directory.path().join("project");
        fs::create_dir_all(project.join("shop"))?;
        for (path, content) in FILES {
            fs::write(project.join(path), content)?;
        }

        let result = STEPS
            .iter()
            .try_for_each(|step| run_step(step, &state_directory, &project, output));
        stop_daemon(&state_directory)?;
        result?;

        for (path, expected) in FILES {
            if !fs::read_to_string(project.join(path)).is_ok_and(|content| content == expected) {
                return Err(build_daemon_error(format!(
                    "the demo did not restore {path}"
                )));
            }
        }
        output.print_response(&DemoView { steps: STEPS.len() }, || {
            "\nEvery file is back, byte for byte. Run `belay watch` in your own project.\n".into()
        });
        Ok(ExitCode::SUCCESS)
    }
}

fn run_step(
    step: &Step,
    state_directory: &StateDirectory,
    project: &Path,
    output: Output,
) -> Result<()> {
    let Step {
        comment,
        command,
        expected_status,
    } = *step;
    if !output.is_json {
        let styler = Styler::for_stdout();
        write_stdout(format!(
            "\n{}\n{}\n",
            styler.apply_style(DIM, &format!("# {comment}")),
            styler.apply_style(BOLD, &format!("$ {command}"))
        ));
    }

    // The shell function makes `belay` run this executable, which need not be in `PATH`.
    let script = format!("belay() {{ \"$0\" \"$@\"; }}; {command}");
    let open_stream = || {
        if output.is_json {
            Stdio::null()
        } else {
            io::stdout().into()
        }
    };
    let status = Command::new("/bin/sh")
        .args(["-c", &script])
        .arg(env::current_exe()?)
        .current_dir(project)
        .env("BELAY_HOME", &state_directory.path)
        .stdout(open_stream())
        .stderr(open_stream())
        .status()?;

    if status.code() != Some(expected_status) {
        return Err(build_daemon_error(format!(
            "`{command}` ended with {status}, expected exit status {expected_status}"
        )));
    }
    Ok(())
}
