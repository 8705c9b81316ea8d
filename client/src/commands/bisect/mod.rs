//! `belay bisect`.

mod process;
mod relocation;
mod scratch;
mod search;

use std::{
    env,
    ffi::OsString,
    fs,
    process::{Command, ExitCode},
};

use belay_proto::{
    ChangeId, ErrorCode, FsPath, RequestError,
    bisect::{ChangeState, ListStatesRequest},
    request::RevisionSpec,
};
use clap::Args;
use itertools::Itertools;
use serde::Serialize;
use signal_hook::low_level::emulate_default_handler;

use self::{
    process::{Interruption, run_test_command},
    scratch::ScratchDirectory,
    search::{Verdict, find_first_failure},
};
use crate::{
    Result,
    args::revision::parse_revision,
    daemon::{Connection, RUN_ID_ENV},
    output::{
        Output,
        change::format_author,
        style::{DIM, Styler, escape_line},
    },
};

const EXIT_INCOMPLETE: u8 = 4;

/// Find the change and the turn that broke a command.
///
/// CMD runs on earlier states, in a temporary copy of the workspace. Status 0 passes, 125 skips the state, and 126, 127
/// or a signal aborts. Any other status fails.
#[derive(Args)]
pub struct Bisect {
    /// A state in which CMD passes [default: search backward for one].
    #[arg(long, value_name = "WHEN", value_parser = parse_revision)]
    good: Option<RevisionSpec>,
    /// A state in which CMD fails [default: the current state].
    #[arg(long, value_name = "WHEN", value_parser = parse_revision)]
    bad: Option<RevisionSpec>,
    /// The command and its arguments.
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct BisectReport {
    /// `None` if skipped states leave several candidates.
    change: Option<ChangeId>,
    /// The turn of all candidates, if they have the same.
    turn: Option<ChangeId>,
    prompt: Option<String>,
    undo_command: Option<String>,
    /// The changes that can be the first to fail, oldest first.
    candidates: Vec<Candidate>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Candidate {
    change: ChangeId,
    turn: Option<ChangeId>,
    author: String,
    prompt: Option<String>,
}

impl Bisect {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let interruption = Interruption::register_handlers()?;
        let result = self.run_bisection(output, &interruption);
        if let Some(signal) = interruption.get_signal() {
            emulate_default_handler(signal)?;
        }
        let report = result?;
        output.print_warnings(&report.warnings);
        output.print_response(&report, || format_report(&report));
        Ok(if report.change.is_some() {
            ExitCode::SUCCESS
        } else {
            EXIT_INCOMPLETE.into()
        })
    }

    fn run_bisection(self, output: Output, interruption: &Interruption) -> Result<BisectReport> {
        let mut connection = Connection::open()?;
        let is_start_good = self.good.is_some();
        let states = connection.send_request(ListStatesRequest {
            from: self.good,
            to: self.bad,
        })?;
        if states.changes.is_empty() {
            return Err(RequestError::new(
                ErrorCode::NotInHistory,
                "no change lies after the good state and at or before the bad state",
            )
            .with_suggestion("`belay log` lists the changes."));
        }

        let current_directory = env::current_dir()?;
        let mut scratch = ScratchDirectory::create(&states.root, states.current, interruption)?;
        // The script is the program, or the first argument of its interpreter.
        let script_paths = self
            .command
            .iter()
            .take(2)
            .map(|word| FsPath::from(word).resolve_against(&current_directory));
        scratch.script_paths = script_paths
            .filter(|path| path.is_file())
            .filter_map(|path| Some(path.strip_prefix(&*states.root).ok()?.into()))
            .collect();
        let relocation = &scratch.relocation;
        let working_directory = relocation.relocate_path(&current_directory);
        let (variables, warnings) = relocation.build_environment(self.command[0].as_ref());
        let mut command = Command::new(relocation.relocate_word(&self.command[0]));
        command.args(
            self.command[1..]
                .iter()
                .map(|word| relocation.relocate_word(word)),
        );
        command
            .envs(variables)
            .env("PWD", &working_directory)
            .current_dir(&working_directory);
        for name in [RUN_ID_ENV, "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(name);
        }
        scratch
            .warnings
            .extend(states.warnings.into_iter().chain(warnings));

        let turn_ids: Vec<_> = states.changes.iter().map(|state| state.turn).collect();
        let result = find_first_failure(&turn_ids, is_start_good, |index| {
            let (position, state_name) =
                match index.checked_sub(1).map(|index| &states.changes[index]) {
                    Some(state) => (state.position, format!("after change {}", state.change)),
                    None => (
                        states.start,
                        format!("before change {}", states.changes[0].change),
                    ),
                };
            scratch.move_to_state(&mut connection, position)?;
            fs::create_dir_all(&working_directory)?;
            let verdict = run_test_command(&mut command, &state_name, interruption)?;
            if !output.is_json {
                let outcome = match verdict {
                    Verdict::Pass => "passes",
                    Verdict::Fail => "fails",
                    Verdict::Skip => "is skipped",
                };
                eprintln!(
                    "{}",
                    Styler::for_stderr()
                        .apply_style(DIM, &format!("belay: the command {outcome} {state_name}"))
                );
            }
            Ok(verdict)
        });
        let warnings: Vec<String> = scratch.warnings.iter().cloned().collect();
        let range = result.map_err(|error| {
            error.with_details(|details| {
                details.output = Some(warnings.clone()).filter(|lines| !lines.is_empty())
            })
        })?;

        let get_prompt = |turn: Option<ChangeId>| states.prompts.get(&turn?)?.clone();
        let build_candidate = |state: &ChangeState| Candidate {
            change: state.change,
            turn: state.turn,
            author: state.author.clone(),
            prompt: get_prompt(state.turn),
        };
        let candidates: Vec<Candidate> = states.changes[range.start() - 1..*range.end()]
            .iter()
            .map(build_candidate)
            .collect();
        let change = candidates
            .iter()
            .map(|candidate| candidate.change)
            .all_equal_value()
            .ok();
        let turn = candidates
            .iter()
            .map(|candidate| candidate.turn)
            .all_equal_value()
            .ok()
            .flatten();
        Ok(BisectReport {
            change,
            turn,
            prompt: get_prompt(turn),
            undo_command: turn.or(change).map(|id| format!("belay undo {id}")),
            candidates,
            warnings,
        })
    }
}

fn format_report(report: &BisectReport) -> String {
    let mut text = String::from(if report.change.is_some() {
        "The first failing change:\n"
    } else {
        "Skipped states hide the first failing change. It is one of:\n"
    });
    for candidate in &report.candidates {
        let turn = candidate
            .turn
            .map_or_default(|turn| format!(" in turn {turn}"));
        let prompt = candidate
            .prompt
            .as_ref()
            .map_or_default(|prompt| format!(": {prompt}"));
        let line = format!(
            "change {} by {}{turn}{prompt}",
            candidate.change,
            format_author(&candidate.author)
        );
        text += &format!("  {}\n", escape_line(&line));
    }
    text + &report
        .undo_command
        .as_ref()
        .map_or_default(|command| format!("To revert it, run `{command}`.\n"))
}
