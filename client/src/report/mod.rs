//! Writes every patch and violation of a CSV fix to a file, for `--report`.
//!
//! The entries arrive before the run's properties, so they are spooled to an anonymous file.

mod csv;
mod destination;
mod html;
mod json;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Seek, Write},
    path::Path,
};

use belay_proto::{
    ErrorCode,
    fix::{
        AuditEntry, AuditRequest, AuditResponse, CsvPatch, FixRequest, FixResponse,
        PreviewAuditRequest, RuleViolation, RunSpec,
    },
    request::TypedRequest,
};
use serde::Serialize;
use serde_json::Value;

use self::destination::{Destination, ReportFormat};
use crate::{Result, daemon::Connection, output::fix_report::AuditView};

/// A report whose path has been checked.
pub struct Report {
    destination: Destination,
    spool: File,
}

/// What became of the patches in a report.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Applied,
    DryRun,
    /// `--strict` refused the run.
    Refused,
    /// The run changed no file, so it has no audit log.
    NotRecorded,
}

#[derive(Serialize)]
struct RunProperties<T> {
    outcome: Outcome,
    #[serde(flatten)]
    details: T,
}

/// The input of each format's writer.
struct ReportContent<'a> {
    /// An object with the run's identity, counts and totals.
    properties: Value,
    spool: &'a File,
}

impl Report {
    /// Fails unless a report can be written to `path` without replacing one of `protected_paths`.
    pub fn prepare_destination<'a>(
        path: &Path,
        protected_paths: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self> {
        let destination = Destination::resolve_path(path, protected_paths)?;
        Ok(Self {
            spool: destination.create_spool()?,
            destination,
        })
    }

    /// Writes the report of the recorded fix `run`, and returns that fix's metadata.
    pub fn write_audit_log(mut self, run: RunSpec) -> Result<AuditResponse> {
        let response = self.spool_entries(AuditRequest { run })?;
        for path in response.file.input.iter().chain([&response.file.path]) {
            self.destination.reject_protected_path(path)?;
        }
        self.write_file(Outcome::Applied, AuditView::new(&response))?;
        Ok(response)
    }

    /// Writes the report of `request`, whose result was `result`. Writes nothing for a failure other than `--strict`'s.
    pub fn write_fix_result(
        mut self,
        request: FixRequest,
        result: &Result<FixResponse>,
    ) -> Result<()> {
        let outcome = match result {
            Ok(response) if let Some(change) = response.written.change => {
                return self.write_audit_log(RunSpec::Change(change)).map(drop).map_err(|error| {
                    error.with_suggestion(format!("The fix was applied. `belay audit {change} --report PATH` writes its report."))
                });
            }
            Ok(_) if request.dry_run => Outcome::DryRun,
            Ok(_) => Outcome::NotRecorded,
            Err(error) if request.strict && error.error_code == ErrorCode::CheckFailed => {
                Outcome::Refused
            }
            Err(_) => return Ok(()),
        };
        let content_hash = result
            .as_ref()
            .map_or(request.content_hash, |response| response.checksum_before);
        let preview = self.spool_entries(PreviewAuditRequest(FixRequest {
            content_hash,
            ..request
        }))?;
        self.write_file(outcome, preview)
    }

    /// Sends `request`, and writes its output to the spool.
    fn spool_entries<R: TypedRequest>(&mut self, request: R) -> Result<R::Response> {
        let mut write_result = Ok(());
        let response = Connection::open()?.stream_output(request, |bytes| {
            if write_result.is_ok() {
                write_result = self.spool.write_all(bytes);
            }
        })?;
        write_result.map_err(|error| self.destination.convert_error(error))?;
        Ok(response)
    }

    fn write_file(&self, outcome: Outcome, details: impl Serialize) -> Result<()> {
        self.destination.write_atomically(|format, writer| {
            let properties = serde_json::to_value(RunProperties { outcome, details })?;
            let content = ReportContent {
                properties,
                spool: &self.spool,
            };
            match format {
                ReportFormat::Csv => csv::write_report(&content, writer),
                ReportFormat::Json => json::write_report(&content, writer),
                ReportFormat::Html => html::write_report(&content, writer),
            }
        })
    }
}

impl ReportContent<'_> {
    /// Returns the properties that have a value, with the keys of nested values joined by dots.
    fn list_properties(&self) -> Vec<(String, String)> {
        let mut properties = Vec::new();
        flatten_value("", &self.properties, &mut properties);
        properties
    }

    fn for_each_patch(&self, mut visit: impl FnMut(CsvPatch) -> io::Result<()>) -> io::Result<()> {
        self.for_each_entry(|entry| match entry {
            AuditEntry::Patch(patch) => visit(patch),
            AuditEntry::Violation(_) => Ok(()),
        })
    }

    fn for_each_violation(
        &self,
        mut visit: impl FnMut(RuleViolation) -> io::Result<()>,
    ) -> io::Result<()> {
        self.for_each_entry(|entry| match entry {
            AuditEntry::Patch(_) => Ok(()),
            AuditEntry::Violation(violation) => visit(violation),
        })
    }

    fn for_each_entry(
        &self,
        mut visit: impl FnMut(AuditEntry) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut reader = BufReader::new(self.spool);
        reader.rewind()?;
        reader
            .lines()
            .try_for_each(|line| visit(parse_audit_entry(line?.as_bytes())?))
    }
}

/// Parses one line of an audit log.
pub fn parse_audit_entry(line: &[u8]) -> serde_json::Result<AuditEntry> {
    match line.strip_prefix(AuditEntry::VIOLATION_PREFIX) {
        Some(json) => serde_json::from_slice(json).map(AuditEntry::Violation),
        None => serde_json::from_slice(line).map(AuditEntry::Patch),
    }
}

fn flatten_value(name: &str, value: &Value, properties: &mut Vec<(String, String)>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            let separator = if name.is_empty() { "" } else { "." };
            for (key, field) in fields {
                flatten_value(&format!("{name}{separator}{key}"), field, properties);
            }
        }
        Value::Array(items) => {
            for (number, item) in (1..).zip(items) {
                flatten_value(&format!("{name}.{number}"), item, properties);
            }
        }
        _ => properties.push((name.into(), format_scalar(value))),
    }
}

/// Formats a string without quotes, and null as the empty string.
fn format_scalar(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        _ => value.to_string(),
    }
}
