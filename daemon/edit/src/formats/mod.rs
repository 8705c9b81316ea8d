//! Parses a request in any supported format, with or without a code fence and surrounding prose.

mod codex;
mod diff_paths;
mod fields;
mod hunk;
mod json;
mod raw;
mod search_replace;
mod section;
mod unified;

use std::path::{Path, PathBuf};

use belay_proto::{ErrorCode, RequestError};
use belay_text::{
    encoding::DecodedText,
    lines::{convert_terminators, get_indent, is_blank},
};

use crate::{
    EditRequest, FileOperation, FileRequest, Result, errors::convert_encoding_error,
    messages::truncate_for_message,
};

const MAX_INPUT_BYTES: usize = 64 << 20;
const MAX_FILES: usize = 10_000;
const MAX_EDITS: usize = 10_000;

/// Detects the encoding and format of `input` and parses it. `path` is used if the input specifies
/// none.
pub fn parse_request(input: &[u8], path: Option<&Path>) -> Result<EditRequest> {
    if input.len() > MAX_INPUT_BYTES {
        return Err(build_too_large_error(format!(
            "{} MiB",
            MAX_INPUT_BYTES >> 20
        )));
    }

    let decoded = DecodedText::from_bytes(input);
    let request = match decoded.get_assumed_encoding() {
        None => parse_text(&decoded.text, path)?,
        Some(encoding) => match raw::parse_diff(input, path) {
            Ok(Some(request)) => request,
            Err(error) if decoded.has_invalid_bytes() || decoded.is_encoding_uncertain() => {
                return Err(error);
            }
            _ if decoded.has_invalid_bytes() || decoded.is_encoding_uncertain() => {
                let message = format!(
                    "the request is not valid UTF-8, and it is uncertain whether it is {encoding}"
                );
                return Err(RequestError::invalid_request(message)
                    .with_suggestion("Send the request in UTF-8."));
            }
            _ => parse_legacy(&decoded, path)?,
        },
    };

    let edit_counts = request.files.iter().map(FileRequest::count_edits);
    if request.files.len() > MAX_FILES || edit_counts.sum::<usize>() > MAX_EDITS {
        return Err(build_too_large_error(format!(
            "{MAX_FILES} files or {MAX_EDITS} edits"
        )));
    }
    Ok(request)
}

/// Parses a request in a legacy encoding. The files that it creates have that encoding.
fn parse_legacy(decoded: &DecodedText, path: Option<&Path>) -> Result<EditRequest> {
    let mut request = parse_text(&decoded.text, path)?;
    for file in &mut request.files {
        if let FileOperation::Create(content) = &mut file.operation {
            *content = decoded
                .encode_text(String::from_utf8_lossy(content).into_owned())
                .map_err(convert_encoding_error)?;
        }
    }
    Ok(request)
}

/// Parses `input` in the format of its first format-specific line.
fn parse_text(input: &str, path: Option<&Path>) -> Result<EditRequest> {
    type Parser<'a> = &'a dyn Fn(&[&str], Option<&Path>) -> Result<Vec<FileRequest>>;
    let mut json_failure = None;
    let mut offset = 0;
    let mut lines = input.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let parser: Parser = match line {
            _ if codex::is_start_marker(line) => &codex::parse,
            _ if search_replace::measure_start_marker(line).is_some() => &search_replace::parse,
            _ if unified::is_start_line(line, lines.peek().copied()) => {
                &|lines, path| unified::parse(lines, path, input.ends_with('\n'))
            }
            _ if is_indented_diff(line, &input[offset + line.len()..]) => &|lines, path| {
                let dedented = lines.iter().map(|diff_line| {
                    diff_line
                        .strip_prefix(get_indent(line))
                        .unwrap_or(diff_line)
                });
                unified::parse(&dedented.collect::<Vec<_>>(), path, true)
            },
            _ => {
                match json::is_start_line(line).then(|| json::parse(&input[offset..], path)) {
                    Some(Ok(parsed)) => return parsed,
                    Some(Err(failure)) if json_failure.is_some() || is_blank(&input[..offset]) => {
                        return Err(json_failure.unwrap_or(failure));
                    }
                    Some(Err(failure)) => json_failure = Some(failure),
                    None => {}
                }
                offset += line.len();
                continue;
            }
        };

        // If the format's marker lines end in CRLF, the whole request was converted in transit.
        let input = if line.ends_with("\r\n") {
            convert_terminators(input, "\n")
        } else {
            input.into()
        };

        let files = parser(&input.split_terminator('\n').collect::<Vec<_>>(), path)?;
        return if files.is_empty() {
            Err(build_no_edit_error())
        } else {
            Ok(EditRequest {
                files,
                ..EditRequest::default()
            })
        };
    }
    Err(json_failure.unwrap_or_else(build_no_edit_error))
}

/// Returns whether `line` is an indented code fence around a diff, as in a numbered list.
fn is_indented_diff(line: &str, rest: &str) -> bool {
    let mut dedented = rest
        .lines()
        .map_while(|diff_line| diff_line.strip_prefix(get_indent(line)));
    line.starts_with(' ')
        && is_fence(line.trim_start())
        && dedented
            .next()
            .is_some_and(|first| unified::is_start_line(first, dedented.next()))
}

/// Rejects text between edits that is part of another edit, so that it is not ignored as prose.
fn validate_surrounding_text(lines: &[&str]) -> Result<()> {
    let is_edit_line = |index: &usize| {
        let line = lines[*index];
        let next = lines.get(index + 1).copied();
        is_edit_marker(line.trim_start()) || unified::is_start_line(line, next)
    };

    // Models sometimes repeat an end marker.
    let end_marker_count = lines
        .iter()
        .take_while(|line| {
            is_blank(line) || search_replace::is_end_marker(line) || codex::is_end_marker(line)
        })
        .count();
    (end_marker_count..lines.len())
        .find(is_edit_line)
        .map_or(Ok(()), |index| {
            Err(build_unexpected_line_error(lines[index]))
        })
}

/// Builds the error for an edit line that is outside every parsed edit.
fn build_unexpected_line_error(line: &str) -> RequestError {
    RequestError::invalid_request(format!(
        "`{}` appears to belong to an edit that cannot be parsed with the others",
        truncate_for_message(line.trim())
    ))
    .with_suggestion(
        "Write every edit completely, with its own markers or `@@` line, and use one format for all.",
    )
}

/// Returns whether `line` is a marker of an edit format or a git conflict marker.
pub fn is_edit_marker(line: &str) -> bool {
    let is_conflict = |marker: &str| {
        line.strip_prefix(marker)
            .is_some_and(|label| label.starts_with(' '))
    };
    is_conflict("<<<<<<<")
        || is_conflict(">>>>>>>")
        || search_replace::measure_start_marker(line).is_some()
        || search_replace::is_end_marker(line)
        || line.starts_with("*** ") && (codex::is_start_marker(line) || codex::is_end_marker(line))
}

/// Returns whether `line` is a Markdown code fence.
pub fn is_fence(line: &str) -> bool {
    line.starts_with("```") || line.starts_with("~~~")
}

/// Returns `path`, or else `default_path`. It is an error if both are missing.
fn resolve_path(
    path: Option<PathBuf>,
    default_path: Option<&Path>,
    suggestion: &str,
) -> Result<PathBuf> {
    path.or(default_path.map(Path::to_owned)).ok_or_else(|| {
        RequestError::invalid_request("the request names no path").with_suggestion(suggestion)
    })
}

fn build_no_edit_error() -> RequestError {
    RequestError::invalid_request("there is no edit in the input").with_suggestion(
        r#"Send a unified diff, a Codex patch, SEARCH/REPLACE blocks, or JSON: {"path": "…", "edits": [{"target_string": "…", "replacement_string": "…"}]}"#,
    )
}

fn build_too_large_error(limit: String) -> RequestError {
    RequestError::new(
        ErrorCode::TooLarge,
        format!("the request is over the limit of {limit}"),
    )
    .with_suggestion("Split it into several requests.")
}
