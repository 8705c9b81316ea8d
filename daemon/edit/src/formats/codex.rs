//! Parses Codex's `apply_patch` format.

use std::path::Path;

use belay_proto::RequestError;

use super::{hunk, unified, validate_surrounding_text};
use crate::{Edit, FileOperation, FileRequest, HunkHints, Result, messages::truncate_for_message};

const BEGIN_MARKER: &str = "*** Begin Patch";
const END_MARKER: &str = "*** End Patch";
const END_OF_FILE_MARKER: &str = "*** End of File";
const ADD_HEADER: &str = "*** Add File:";
const DELETE_HEADER: &str = "*** Delete File:";
const SECTION_HEADERS: [&str; 3] = [ADD_HEADER, DELETE_HEADER, "*** Update File:"];
const MOVE_HEADER: &str = "*** Move to:";
const FORMAT_HELP: &str = "A patch is `*** Begin Patch`, sections that open with `*** Add File: p`, `*** Delete File: p` or \
    `*** Update File: p`, and `*** End Patch`.";

/// Returns whether `line` starts a patch or one of its sections.
pub fn is_start_marker(line: &str) -> bool {
    let line = line.trim();
    let is_command = line.contains("apply_patch") && line.ends_with(BEGIN_MARKER);
    line == BEGIN_MARKER
        || is_command
        || SECTION_HEADERS
            .iter()
            .any(|section| line.starts_with(section))
}

/// Returns whether `line` ends a patch.
pub fn is_end_marker(line: &str) -> bool {
    line.trim() == END_MARKER
}

/// Parses each section of each patch in `lines`. Paths are relative to a preceding `cd` command.
pub fn parse(lines: &[&str], _: Option<&Path>) -> Result<Vec<FileRequest>> {
    let mut files = Vec::new();
    let mut rest = lines;
    let mut directory = Path::new("");
    while let Some(start) = rest.iter().position(|line| is_start_marker(line)) {
        validate_surrounding_text(&rest[..start])?;
        let command = rest[..start]
            .last()
            .and_then(|line| line.trim().strip_prefix("cd ")?.split_once(" && apply"));
        directory = command.map_or(directory, |(directory, _)| {
            Path::new(directory.trim_matches(['\'', '"', ' ']))
        });
        rest = &rest[start + usize::from(rest[start].trim().ends_with(BEGIN_MARKER))..];

        let is_end = |line: &&str| line.trim().trim_end_matches(['"', '\'']) == END_MARKER;
        // An indented marker may be a context line, so an unindented marker takes precedence.
        let next_patch = rest
            .iter()
            .position(|line| line.trim_end() == BEGIN_MARKER)
            .unwrap_or(rest.len());
        let end = rest[..next_patch]
            .iter()
            .position(|line| is_end(line) && !line.starts_with(' '));

        let end = end
            .or_else(|| rest[..next_patch].iter().rposition(is_end))
            .ok_or_else(|| {
                RequestError::invalid_request(format!(
                    "the patch has no `{END_MARKER}`, so it may be truncated"
                ))
                .with_suggestion(FORMAT_HELP)
            })?;

        for section in rest[..end].chunk_by(|_, next| !is_header(next)) {
            files.extend(self::parse_section(section, directory)?);
        }
        rest = &rest[end + 1..];
    }
    validate_surrounding_text(rest).map(|()| files)
}

/// Returns whether `line` starts a section. A header after exactly one space is a context line.
fn is_header(line: &str) -> bool {
    !line.starts_with(" *")
        && SECTION_HEADERS
            .iter()
            .any(|section| line.trim_start().starts_with(section))
}

/// Parses one section. Returns `None` for the preamble before the first header.
fn parse_section(lines: &[&str], directory: &Path) -> Result<Option<FileRequest>> {
    let header = lines[0].trim();
    let body = hunk::trim_trailing_empty_lines(&lines[1..]);
    let Some((kind, name)) = SECTION_HEADERS
        .iter()
        .find_map(|kind| Some((*kind, header.strip_prefix(kind)?.trim())))
    else {
        let unexpected_line = lines
            .iter()
            .find(|line| !line.trim().is_empty() && !line.starts_with("*** Environment ID:"));
        return unexpected_line.map_or(Ok(None), |line| Err(build_syntax_error(line)));
    };

    let mut file = FileRequest::new(directory.join(name), FileOperation::Delete(None));
    let attach_path = |error: RequestError| error.with_path(name);
    match kind {
        _ if name.is_empty() => return Err(build_syntax_error(header)),
        ADD_HEADER => {
            let body = body.strip_suffix(&[END_OF_FILE_MARKER]).unwrap_or(body);
            if let Some(line) = body.iter().find(|line| {
                !line.is_empty() && !line.starts_with('+') && !hunk::is_no_newline_marker(line)
            }) {
                return Err(attach_path(
                    build_syntax_error(line)
                        .with_suggestion("Every line of a new file starts with `+`."),
                ));
            }
            file.operation = FileOperation::Create(hunk::split_old_and_new(body).1.into());
        }
        DELETE_HEADER => body
            .iter()
            .find(|line| !line.starts_with('-'))
            .map_or(Ok(()), |line| Err(attach_path(build_syntax_error(line))))?,
        _ => {
            file.move_to = body
                .first()
                .and_then(|line| line.trim().strip_prefix(MOVE_HEADER))
                .map(|destination| directory.join(destination.trim()));
            let edits =
                parse_chunks(&body[usize::from(file.move_to.is_some())..]).map_err(attach_path)?;
            if edits.is_empty() && file.move_to.is_none() {
                return Err(attach_path(
                    RequestError::invalid_request("the update changes nothing")
                        .with_suggestion("Add a chunk with `-` or `+` lines."),
                ));
            }
            file.operation = FileOperation::Edit(edits);
        }
    }
    Ok(Some(file))
}

/// Parses the chunks of an `Update File` section.
fn parse_chunks(body: &[&str]) -> Result<Vec<Edit>> {
    let is_anchor = |line: &str| line.starts_with("@@");
    let mut edits = Vec::new();
    let mut anchors = Vec::new();
    for chunk in body.chunk_by(|previous, next| {
        (is_anchor(previous) || !is_anchor(next)) && previous.trim_end() != END_OF_FILE_MARKER
    }) {
        let (headers, lines) =
            chunk.split_at(chunk.iter().take_while(|line| is_anchor(line)).count());
        let ranges = headers
            .iter()
            .find_map(|header| unified::parse_hunk_header(header).ranges);
        anchors.extend(
            headers
                .iter()
                .map(|header| unified::parse_hunk_header(header).heading)
                .filter(|heading| !heading.is_empty())
                .map(str::to_owned),
        );

        let is_at_end = lines
            .last()
            .is_some_and(|line| line.trim_end() == END_OF_FILE_MARKER);
        let lines = hunk::trim_trailing_empty_lines(&lines[..lines.len() - usize::from(is_at_end)]);
        if let Some(line) = lines.iter().find(|line| line.starts_with("*** ")) {
            return Err(build_syntax_error(line));
        }

        let line = ranges.map(|ranges| ranges.get_first_line());
        match hunk::build_edit(
            lines,
            HunkHints {
                anchors: std::mem::take(&mut anchors),
                is_at_end,
                line,
                ..HunkHints::default()
            },
        ) {
            Some(edit) => edits.push(edit),
            // A chunk without changes is an anchor for the next chunk.
            None => anchors.extend(
                lines
                    .iter()
                    .rfind(|line| !line.trim().is_empty())
                    .map(|line| line.trim().to_owned()),
            ),
        }
    }
    Ok(edits)
}

fn build_syntax_error(line: &str) -> RequestError {
    RequestError::invalid_request(format!(
        "`{}` is not valid at this position in a patch",
        truncate_for_message(line.trim())
    ))
    .with_suggestion(FORMAT_HELP)
}
