//! The MCP tools. Each converts its arguments to one daemon request.

use belay_proto::{
    ChangeId, RequestError,
    fix::{Destination, HeaderPosition, InputOptions},
    request::{ApplyRequest, FixRequest, LogRequest, ReadRequest, ReadVersionRequest},
    response::WriteResponse,
    turn::{ChangeSpec, ResolveTurnRequest},
};
use schemars::Schema;
use serde::Serialize;
use serde_json::Value;

use super::{
    arguments::{
        ApplyPatchArgs, EditFileArgs, FixCsvArgs, HistoryArgs, RawArguments, ReadFileArgs,
        RestoreFileArgs, UndoArgs, WriteFileArgs, parse_arguments,
    },
    paging::format_page,
    schema::generate_schema,
    undo::undo_changes,
    versions::{resolve_revision, restore_file},
};
use crate::{
    Result,
    args::parse_line_range,
    daemon::Connection,
    output::{
        fix_report::FixView,
        json::{ResultView, format_json},
    },
};

/// Gemini CLI truncates a result at 40,000 characters. A diff has no pages and no hash, so it can exceed a page.
const MAX_DIFF_BYTES: usize = 38_000;
/// The limit for the diff of a revert's dry run. An agent that truncates the result would remove the fields after it.
const MAX_PREVIEW_BYTES: usize = 8_000;
const DEFAULT_HISTORY_CHANGES: usize = 20;
const MAX_HISTORY_CHANGES: usize = 100;
const MAX_FILES_PER_CHANGE: usize = 10;
/// The length limit of each list in a fix report. The summary still counts all entries.
const MAX_REPORT_ENTRIES: usize = 40;

pub struct ToolDefinition {
    pub name: &'static str,
    pub access: Access,
    pub root_selection: RootSelection,
    pub generate_schema: fn() -> Schema,
    pub handler: fn(&mut Connection, &RawArguments) -> Result<ToolOutput>,
}

/// The text that a tool returns to the model.
pub enum ToolOutput {
    Complete(String),
    /// The tool did only a part of the request, so the model receives the text as an error.
    Incomplete(String),
}

#[derive(PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// The root that a tool runs in if no path argument identifies one.
pub enum RootSelection {
    First,
    /// The root of the previous call.
    Previous,
    /// The root that contains the paths in the patch.
    FromPatch,
}

pub const TOOLS: &[ToolDefinition] = &[
    ToolDefinition {
        name: "read_file",
        access: Access::Read,
        root_selection: RootSelection::First,
        generate_schema: generate_schema::<ReadFileArgs>,
        handler: read_file,
    },
    ToolDefinition {
        name: "edit_file",
        access: Access::Write,
        root_selection: RootSelection::First,
        generate_schema: generate_schema::<EditFileArgs>,
        handler: apply_json_request,
    },
    ToolDefinition {
        name: "apply_patch",
        access: Access::Write,
        root_selection: RootSelection::FromPatch,
        generate_schema: generate_schema::<ApplyPatchArgs>,
        handler: apply_patch,
    },
    ToolDefinition {
        name: "write_file",
        access: Access::Write,
        root_selection: RootSelection::First,
        generate_schema: generate_schema::<WriteFileArgs>,
        handler: write_file,
    },
    ToolDefinition {
        name: "history",
        access: Access::Read,
        root_selection: RootSelection::First,
        generate_schema: generate_schema::<HistoryArgs>,
        handler: get_history,
    },
    ToolDefinition {
        name: "undo",
        access: Access::Write,
        root_selection: RootSelection::Previous,
        generate_schema: generate_schema::<UndoArgs>,
        handler: undo_changes,
    },
    ToolDefinition {
        name: "fix_csv",
        access: Access::Write,
        root_selection: RootSelection::First,
        generate_schema: generate_schema::<FixCsvArgs>,
        handler: fix_csv,
    },
    ToolDefinition {
        name: "restore_file",
        access: Access::Write,
        root_selection: RootSelection::First,
        generate_schema: generate_schema::<RestoreFileArgs>,
        handler: restore_file,
    },
];

fn read_file(connection: &mut Connection, arguments: &RawArguments) -> Result<ToolOutput> {
    let ReadFileArgs {
        path,
        lines,
        start_column,
        at,
        before,
    } = parse_arguments(arguments)?;
    let lines = lines
        .as_deref()
        .map(parse_line_range)
        .transpose()
        .map_err(RequestError::invalid_request)?;
    let path = path.into();
    let (response, warnings) = match resolve_revision(connection, at, before)? {
        None => (
            connection.send_request(ReadRequest { path, lines })?,
            Vec::new(),
        ),
        Some(at) => {
            let response = connection.send_request(ReadVersionRequest { path, at, lines })?;
            (response.version, response.warnings)
        }
    };
    let page = format_page(response, start_column.unwrap_or(1))?;
    Ok(append_warnings(page, &warnings))
}

/// Forwards `arguments` as a JSON edit request, which contains its own path and options.
fn apply_json_request(connection: &mut Connection, arguments: &RawArguments) -> Result<ToolOutput> {
    let response = connection.send_request(ApplyRequest {
        input: format_json(arguments).into(),
        ..ApplyRequest::default()
    })?;
    Ok(format_result(&response))
}

fn write_file(connection: &mut Connection, arguments: &RawArguments) -> Result<ToolOutput> {
    let mut request = arguments.clone();
    request.insert("op".into(), "write".into());
    apply_json_request(connection, &request)
}

fn apply_patch(connection: &mut Connection, arguments: &RawArguments) -> Result<ToolOutput> {
    let ApplyPatchArgs {
        patch,
        allow,
        dry_run,
        path,
        retry,
    } = parse_arguments(arguments)?;
    let allow = allow
        .iter()
        .flatten()
        .map(|name| {
            name.parse()
                .map_err(|error: String| RequestError::invalid_request(error))
        })
        .collect::<Result<_>>()?;

    let response = connection.send_request(ApplyRequest {
        input: patch.into(),
        path: path.map(Into::into),
        dry_run,
        retry,
        allow,
    })?;
    Ok(format_result(&response))
}

fn get_history(connection: &mut Connection, arguments: &RawArguments) -> Result<ToolOutput> {
    let HistoryArgs {
        path,
        change,
        search,
        limit,
    } = parse_arguments(arguments)?;
    let path = path.map(Into::into);

    if let Some(change) = change {
        let id = resolve_change(connection, &change)?;
        let diff = connection.fetch_diff(id, path, MAX_DIFF_BYTES)?;
        return Ok(append_warnings(diff.text, &diff.warnings));
    }

    let limit = limit
        .unwrap_or(DEFAULT_HISTORY_CHANGES)
        .min(MAX_HISTORY_CHANGES);
    let response = connection.send_request(LogRequest {
        path,
        limit,
        max_files: MAX_FILES_PER_CHANGE,
        search,
        ..LogRequest::default()
    })?;
    Ok(format_result(&response))
}

fn fix_csv(connection: &mut Connection, arguments: &RawArguments) -> Result<ToolOutput> {
    let arguments: FixCsvArgs = parse_arguments(arguments)?;
    let mut response = connection.send_request(FixRequest {
        path: arguments.path.into(),
        input: InputOptions {
            delimiter: arguments
                .delimiter
                .as_deref()
                .map(str::parse)
                .transpose()
                .map_err(|message: String| RequestError::invalid_request(message))?,
            encoding: arguments.input_encoding,
            header: HeaderPosition::from_arguments(
                arguments.header_row.and_then(std::num::NonZero::new),
                arguments.no_header || arguments.header_row == Some(0),
            ),
        },
        destination: arguments
            .output
            .map_or(Destination::InPlace, |path| Destination::File(path.into())),
        rules: arguments.rules.map(convert_to_json_text),
        patches: arguments.patches.map(convert_to_json_text),
        accept_risk: arguments.accept_risk,
        write_mode: arguments.write_mode,
        encoding: arguments.encoding,
        strict: arguments.strict,
        dry_run: arguments.dry_run,
        ..FixRequest::default()
    })?;

    let report = &mut response.report;
    report.patches.truncate(MAX_REPORT_ENTRIES);
    report.violations.truncate(MAX_REPORT_ENTRIES);
    report.by_rule.truncate(MAX_REPORT_ENTRIES);
    for summary in &mut report.by_rule {
        summary.examples.clear();
    }
    Ok(format_result(&FixView::new(&response)))
}

/// Serializes `value`, unless the model has already encoded it as a string.
fn convert_to_json_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        value => value.to_string(),
    }
}

/// Returns the number of the change or turn that `text` names. `@N` refers to the root of the call.
pub fn resolve_change(connection: &mut Connection, text: &str) -> Result<ChangeId> {
    match text.parse().map_err(RequestError::invalid_request)? {
        ChangeSpec::Id(id) => Ok(id),
        ChangeSpec::RecentTurn(ordinal) => Ok(connection
            .send_request(ResolveTurnRequest { ordinal })?
            .turn_id),
    }
}

fn append_warnings(mut text: String, warnings: &[String]) -> ToolOutput {
    text.extend(
        warnings
            .iter()
            .map(|warning| format!("\nwarning: {warning}")),
    );
    ToolOutput::Complete(text)
}

fn format_result(response: &impl Serialize) -> ToolOutput {
    ToolOutput::Complete(format_json(&ResultView::from_response(response)))
}

/// Formats the response of an undo or a restore, which can be incomplete.
pub fn format_revert_result(mut response: WriteResponse) -> ToolOutput {
    if let Some(diff) = response
        .diff
        .as_mut()
        .filter(|diff| diff.len() > MAX_PREVIEW_BYTES)
    {
        diff.truncate(diff.floor_char_boundary(MAX_PREVIEW_BYTES));
        response.notes.push(format!(
            "the diff is truncated after {MAX_PREVIEW_BYTES} bytes"
        ));
    }
    if response.incomplete.is_empty() {
        return format_result(&response);
    }
    ToolOutput::Incomplete(format_json(&ResultView {
        ok: false,
        body: response,
    }))
}
