//! Prints the results of `belay fix`, and derives its exit status.

use std::{path::Path, process::ExitCode};

use belay_proto::{ErrorCode, FsPath, fix::FixResponse};
use serde::Serialize;

use crate::{
    Result,
    output::{
        Output,
        error::format_error,
        fix_report::{FixView, format_fix_report},
        json::{ErrorView, ResultView, format_json_line},
        style::{BOLD, Styler, escape_line},
        write_stdout,
    },
};

/// The JSON output for several files. `error_code` is that of the most severe failure.
#[derive(Serialize)]
struct ResultListView<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    error_code: Option<ErrorCode>,
    results: Vec<ResultView<FileResultView<'a>>>,
}

#[derive(Serialize)]
struct FileResultView<'a> {
    file: &'a FsPath,
    #[serde(flatten)]
    response: Option<FixView<'a>>,
    #[serde(flatten)]
    error: Option<ErrorView<'a>>,
}

pub fn print_report(response: &FixResponse, output: Output) {
    output.print_response(&FixView::new(response), || {
        format_fix_report(response, false, Styler::for_stdout())
    });
    output.print_warnings(&response.written.warnings);
}

/// Prints `result` on stderr, for a run whose CSV data goes to stdout. Returns the exit status.
pub fn print_result_on_stderr(result: &Result<FixResponse>, output: Output) -> ExitCode {
    let text = match result {
        Ok(response) if output.is_json => {
            format_json_line(&ResultView::from_response(FixView::new(response)))
        }
        Ok(response) => format_fix_report(response, true, Styler::for_stderr()),
        Err(error) if output.is_json => format_json_line(&ResultView::from_error(error)),
        Err(error) => format_error(error, Styler::for_stderr()),
    };
    eprint!("{text}");
    match result {
        Ok(response) => {
            output.print_warnings(&response.written.warnings);
            ExitCode::SUCCESS
        }
        Err(error) => error.error_code.get_exit_status().into(),
    }
}

/// Calls `fix_file` for each of `paths`, even after a failure, and prints the results. Returns the highest exit status.
pub fn report_each_file(
    paths: &[impl AsRef<Path>],
    output: Output,
    mut fix_file: impl FnMut(&Path) -> Result<FixResponse>,
) -> ExitCode {
    let mut results = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let display_path = FsPath::from(path);
        if !output.is_json {
            let heading =
                Styler::for_stdout().apply_style(BOLD, &escape_line(&display_path.to_string()));
            let separator = if results.is_empty() { "" } else { "\n" };
            write_stdout(format!("{separator}==> {heading} <==\n"));
        }
        let result = fix_file(path);
        match &result {
            _ if output.is_json => {}
            Ok(response) => print_report(response, output),
            Err(error) => output.print_error(error),
        }
        results.push((display_path, result));
    }

    let error_codes = results
        .iter()
        .filter_map(|(_, result)| Some(result.as_ref().err()?.error_code));
    let error_code = error_codes
        .clone()
        .max_by_key(|code| code.get_exit_status());
    if output.is_json {
        let views = results.iter().map(|(file, result)| ResultView {
            ok: result.is_ok(),
            body: FileResultView {
                file,
                response: result.as_ref().ok().map(FixView::new),
                error: result.as_ref().err().map(ErrorView::new),
            },
        });
        let body = ResultListView {
            error_code,
            results: views.collect(),
        };
        write_stdout(format_json_line(&ResultView {
            ok: error_code.is_none(),
            body,
        }));
    } else {
        write_stdout(format!(
            "\n{} files, {} failed.\n",
            results.len(),
            error_codes.count()
        ));
    }
    error_code.map_or(0, ErrorCode::get_exit_status).into()
}

/// Prints the schema that `--infer-rules` requested. With `--json`, it is the value of `schema`.
pub fn print_inferred_schema(response: FixResponse, output: Output) {
    let schema_text = response.inferred_rules.unwrap_or_default();
    let schema: Option<serde_json::Value> = serde_json::from_str(&schema_text).ok();
    let mut warnings = response.written.warnings;
    let violation_count = response.report.summary.violations;
    if violation_count > 0 {
        warnings.push(format!(
            "the schema ignores malformed rows (found {violation_count}); --dry-run lists them"
        ));
    }
    output.print_response(
        &serde_json::json!({"schema": schema, "warnings": warnings}),
        || schema_text + "\n",
    );
    output.print_warnings(&warnings);
}
