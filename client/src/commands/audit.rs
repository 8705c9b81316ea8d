//! `belay audit`.

use std::{path::PathBuf, process::ExitCode};

use belay_proto::{
    ErrorCode, RequestError,
    fix::{AuditEntry, AuditRequest, ListRunsRequest, RunSpec},
};
use clap::Args;

use crate::{
    Result,
    daemon::{Connection, send_request},
    output::{
        Output,
        fix_report::{AuditLogView, AuditView, format_audit_log},
        run_list::format_run_list,
        style::{Styler, escape_line},
    },
    report::{Report, parse_audit_entry},
};

/// Print the audit log of a CSV fix, or list the fixes.
#[derive(Args)]
pub struct Audit {
    /// The change number or run ID of the fix. Without one, list the fixes of all workspaces.
    #[arg(value_name = "N|RUN_ID")]
    run: Option<RunSpec>,
    /// Write the audit log to this .csv, .json or .html file.
    #[arg(long, value_name = "PATH", requires = "run")]
    report: Option<PathBuf>,
}

impl Audit {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        match (self.run, self.report) {
            (None, _) => {
                let runs = send_request(ListRunsRequest)?;
                output.print_response(&serde_json::json!({"runs": runs}), || {
                    format_run_list(&runs, Styler::for_stdout())
                });
            }
            (Some(run), Some(path)) => {
                let response = Report::prepare_destination(&path, [])?.write_audit_log(run)?;
                output.print_response(&AuditView::new(&response), || {
                    format!(
                        "The report of run {} is in {}.\n",
                        response.run_id,
                        escape_line(&path.to_string_lossy())
                    )
                });
            }
            (Some(run), None) => print_audit_log(run, output)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_audit_log(run: RunSpec, output: Output) -> Result<()> {
    let (response, lines) = Connection::open()?.send_and_collect(AuditRequest { run })?;
    let (mut patches, mut violations) = (Vec::new(), Vec::new());
    for line in lines.split_inclusive(|byte| *byte == b'\n') {
        let entry = parse_audit_entry(line).map_err(|error| {
            RequestError::new(
                ErrorCode::JournalCorrupt,
                format!("the audit log is corrupt: {error}"),
            )
        })?;
        match entry {
            AuditEntry::Patch(patch) => patches.push(patch),
            AuditEntry::Violation(violation) => violations.push(violation),
        }
    }

    let view = AuditLogView {
        run: AuditView::new(&response),
        patches: &patches,
        violations: &violations,
    };
    output.print_response(&view, || {
        format_audit_log(&response, &patches, &violations, Styler::for_stdout())
    });
    Ok(())
}
