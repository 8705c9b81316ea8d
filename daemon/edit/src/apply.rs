//! The entry points that apply a file's operation to its bytes.

use std::path::Path;

use belay_proto::{ErrorCode, RequestError};
use belay_syntax::Language;
use belay_text::{
    Span,
    encoding::{BOM, DecodedText, TextEncoding, is_text},
    lines::{contains_text, convert_terminators, has_bare_lf},
    normalize::normalize_text,
};

use crate::{
    Edit, ExpectedContent, GuardViolation, Result, TextEdit, VersionProvider, attach_changed_lines,
    buffer::EditBuffer,
    errors::convert_encoding_error,
    guards::{build_revised_insertion_violation, run_text_guards},
    line_edit::apply_line_edit,
    matching::{check_inexact_match, find_added_error},
    rebase::{VersionCache, validate_hunk_line_numbers},
    text_edit::apply_text_edit,
};

/// Each failed edit costs a search of the whole file, and a request with this many cannot be fixed edit by edit.
const MAX_FAILURES: usize = 50;

/// The file to edit.
#[derive(Clone, Copy)]
pub struct EditInput<'a> {
    /// Used only to detect the file type.
    pub path: &'a Path,
    pub bytes: &'a [u8],
    pub versions: VersionProvider<'a>,
}

/// The edited file.
#[derive(Debug, Default)]
pub struct EditOutput {
    pub bytes: Vec<u8>,
    /// Describes each normalization and adjustment that was applied.
    pub notes: Vec<String>,
    /// The caller decides whether a violation rejects the edit.
    pub violations: Vec<GuardViolation>,
}

/// Whether to apply an edit that the version history shows as already applied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RepeatPolicy {
    Reject,
    Allow,
}

/// The diagnostics of one successful edit.
pub(crate) struct EditOutcome {
    pub note: Option<String>,
    pub violation: Option<GuardViolation>,
    /// The text that the target matched, if the match was not exact.
    pub inexact_span: Option<Span>,
}

/// Applies `edits` in order. The error lists every edit that failed.
pub fn apply_edits(
    input: EditInput,
    edits: &[Edit],
    repeat_policy: RepeatPolicy,
) -> Result<EditOutput> {
    let decoded =
        DecodedText::decode_with_hint(input.bytes, choose_encoding_hint(input.bytes, edits));
    let is_raw = edits.iter().any(Edit::is_raw);
    let encoding_note = describe_encoding(&decoded).filter(|_| !is_raw);
    let versions = VersionCache::new(input.versions, repeat_policy, decoded.encoding);
    let mut buffer = EditBuffer::new(&decoded.text, input.path);

    let mut output = EditOutput::default();
    let mut has_inexact_match = false;
    let mut failures = Vec::from_iter(validate_hunk_line_numbers(&buffer, edits).err());
    for (edit_number, edit) in (1..).zip(edits) {
        match apply_edit(&mut buffer, edit, &versions) {
            Ok(EditOutcome {
                note,
                violation,
                inexact_span,
            }) => {
                has_inexact_match |= inexact_span.is_some();
                output
                    .notes
                    .extend(note.map(|note| format!("edit {edit_number} {note}")));
                output
                    .violations
                    .extend(violation.map(|violation| GuardViolation {
                        edit_number: Some(edit_number),
                        ..violation
                    }));
            }
            Err(mut error) => {
                error
                    .message
                    .extend(encoding_note.iter().map(|note| format!(" ({note})")));
                failures.push(error.with_details(|details| details.edit = Some(edit_number)));
            }
        }

        let exceeds_limit = failures
            .last()
            .is_some_and(|error| error.error_code == ErrorCode::TooLarge);
        if exceeds_limit || failures.len() == MAX_FAILURES {
            break;
        }
    }
    RequestError::combine_errors(failures)?;
    if has_inexact_match {
        check_syntax(&buffer, edits, &versions)?;
    }

    let is_encoding_confirmed = || {
        is_raw
            || edits
                .iter()
                .any(|edit| confirms_encoding(edit, &decoded.text))
    };
    decoded
        .check_insertion(buffer.get_text(), is_encoding_confirmed)
        .map_err(convert_encoding_error)?;

    output.notes.extend(encoding_note);
    output.violations.extend(run_text_guards(
        input.path,
        &decoded.text,
        buffer.get_text(),
    ));
    output.bytes = decoded
        .encode_text(buffer.into_text())
        .map_err(convert_encoding_error)?;
    Ok(output)
}

fn apply_edit(
    buffer: &mut EditBuffer,
    edit: &Edit,
    versions: &VersionCache,
) -> Result<EditOutcome> {
    match edit {
        Edit::Text(edit) => apply_text_edit(buffer, edit, versions),
        Edit::Lines(edit) => apply_line_edit(buffer, edit),
    }
}

/// Fails if `edited` has an added syntax error that an inexact match caused. Only a result with such an error costs a
/// replay of `edits`, which finds the responsible one.
fn check_syntax(edited: &EditBuffer, edits: &[Edit], versions: &VersionCache) -> Result<()> {
    let Some(language) = Language::from_path(edited.path).filter(|language| {
        find_added_error(*language, edited.original, edited.get_text()).is_some()
    }) else {
        return Ok(());
    };

    let mut buffer = EditBuffer::new(edited.original, edited.path);
    for (edit_number, edit) in (1..).zip(edits) {
        let old_text = buffer.get_text().to_owned();
        let outcome = apply_edit(&mut buffer, edit, versions)?;
        if let (Edit::Text(edit), Some(span)) = (edit, outcome.inexact_span) {
            check_inexact_match(
                edited.path,
                language,
                edit,
                &span,
                [&old_text, buffer.get_text()],
            )
            .map_err(|error| error.with_details(|details| details.edit = Some(edit_number)))?;
        }
    }
    Ok(())
}

/// Replaces the whole file with `content`, preserving its encoding and line terminators.
pub fn replace_content(input: EditInput, content: &str) -> Result<EditOutput> {
    let decoded = DecodedText::from_bytes(input.bytes);
    decoded
        .check_insertion(content, || decoded.shares_non_ascii_line(content))
        .map_err(convert_encoding_error)?;

    let old_text = &*decoded.text;
    let changes_only_terminators = old_text.lines().eq(content.lines());
    let is_crlf = contains_text(old_text, "\r\n") && !has_bare_lf(old_text);
    let needs_crlf =
        is_crlf && !changes_only_terminators && !content.contains('\r') && content.contains('\n');

    let mut notes = Vec::new();
    let content = if needs_crlf {
        notes.push("the file keeps its CRLF line endings".into());
        convert_terminators(content, "\r\n")
    } else {
        content.into()
    };
    notes.extend(describe_encoding(&decoded));

    let violations = run_text_guards(input.path, old_text, &content);
    let bytes = decoded
        .encode_text(content.into_owned())
        .map_err(convert_encoding_error)?;
    Ok(EditOutput {
        bytes,
        notes,
        violations,
    })
}

/// Runs the guards on `new`, which another tool has written over `input`, including those that need previous versions.
pub fn check_written_content(input: EditInput, new: &[u8]) -> Vec<GuardViolation> {
    if !is_text(new) {
        return Vec::new();
    }
    let new = DecodedText::from_bytes(new);
    let old = DecodedText::decode_with_hint(input.bytes, new.encoding);
    let mut violations = run_text_guards(input.path, &old.text, &new.text);
    if violations.is_empty() {
        let versions = VersionCache::new(input.versions, RepeatPolicy::Reject, new.encoding);
        let first_line = versions.find_revised_insertion_in_change(&old.text, &new.text);
        violations.extend(first_line.map(build_revised_insertion_violation));
    }
    violations
}

/// Checks that a file that a diff deletes has the content that the diff specifies, ignoring formatting.
pub fn verify_deleted_content(bytes: &[u8], expected: &ExpectedContent) -> Result<()> {
    let error = RequestError::new(
        ErrorCode::Conflict,
        "the file differs from the content that the diff deletes",
    )
    .with_suggestion("To delete it regardless, send \"op\": \"delete\".");
    match expected {
        ExpectedContent::Text(text)
            if normalize_text(&DecodedText::from_bytes(bytes).text) != normalize_text(text) =>
        {
            Err(attach_changed_lines(text.as_bytes(), bytes, error))
        }
        ExpectedContent::ObjectId(object_id) if !object_id.matches_content(bytes) => Err(error),
        _ => Ok(()),
    }
}

/// Returns `new` as a symlink's target, if its `current` target equals `old`.
pub fn retarget_symlink(current: &[u8], old: &str, new: &str) -> Result<EditOutput> {
    if current == new.as_bytes() {
        return Err(RequestError::new(
            ErrorCode::AlreadyApplied,
            "the symlink already has the new target",
        ));
    }

    if current != old.as_bytes() {
        let message = format!(
            "the symlink's target is {}, but the diff expects {old}",
            String::from_utf8_lossy(current)
        );
        return Err(RequestError::new(ErrorCode::Conflict, message)
            .with_suggestion("Regenerate the diff from the current symlink."));
    }

    Ok(EditOutput {
        bytes: new.into(),
        ..EditOutput::default()
    })
}

fn choose_encoding_hint(bytes: &[u8], edits: &[Edit]) -> TextEncoding {
    let is_hunk_with_bom = |edit: &Edit| {
        let Edit::Text(edit) = edit else { return false };
        edit.target.starts_with(BOM) && edit.hunk.as_ref().is_some_and(|hunk| hunk.follows_previous)
    };

    if edits.iter().any(Edit::is_raw) {
        TextEncoding::Raw
    } else if bytes.starts_with(b"\xEF\xBB\xBF") && edits.iter().any(is_hunk_with_bom) {
        TextEncoding::Utf8WithBomAsText
    } else {
        TextEncoding::Utf8
    }
}

/// Returns whether the target has non-ASCII characters, all of which occur in `text`.
///
/// Normalized matching equates typographic punctuation with ASCII, so a match alone confirms nothing.
fn confirms_encoding(edit: &Edit, text: &str) -> bool {
    let Edit::Text(TextEdit { target, .. }) = edit else {
        return false;
    };
    !target.is_ascii()
        && target.chars().all(|character| {
            character.is_ascii() || contains_text(text, character.encode_utf8(&mut [0; 4]))
        })
}

fn describe_encoding(decoded: &DecodedText) -> Option<String> {
    let name = decoded.get_assumed_encoding()?;
    Some(format!(
        "the file is not valid UTF-8; its encoding is assumed to be {name}"
    ))
}
