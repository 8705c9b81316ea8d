//! Parses belay's JSON format and the tool calls of other editors, which differ mostly in their key
//! names.

use std::path::{Path, PathBuf};

use belay_proto::{GuardKind, RequestError};
use belay_text::lines::find_line_end;
use serde_json::Value;

use super::{
    build_no_edit_error,
    fields::{JsonFields, is_same_name, parse_number},
    parse_text, resolve_path, validate_surrounding_text,
};
use crate::{
    Edit, EditRequest, FileOperation, FileRequest, LineEdit, LineTarget, MatchMode, Result,
    TextEdit, messages::truncate_for_message,
};

const PATH_KEYS: &[&str] = &[
    "path",
    "file_path",
    "file",
    "filename",
    "target_file",
    "absolute_path",
];
const TARGET_KEYS: &[&str] = &[
    "target_string",
    "old_string",
    "old_str",
    "old_text",
    "search",
    "old",
];
const REPLACEMENT_KEYS: &[&str] = &[
    "replacement_string",
    "new_string",
    "new_str",
    "new_text",
    "insert_text",
    "replace",
    "new",
];
const CONTENT_KEYS: &[&str] = &["content", "file_text", "contents"];
const AFTER_LINE_KEYS: &[&str] = &["after_line", "insert_line"];
/// The keys whose value is a nested tool call or a patch in another format.
const WRAPPER_KEYS: &[&str] = &[
    "tool_input",
    "arguments",
    "input",
    "parameters",
    "args",
    "patch_text",
    "patch",
    "diff",
];
/// The keys that do not affect the edit.
const IGNORED_KEYS: &[&str] = &[
    "instruction",
    "instructions",
    "explanation",
    "description",
    "reason",
    "id",
    "name",
    "tool",
    "tool_name",
    "type",
];

const FILE_FIELDS_HELP: &str = r#"A file has path, content_hash, and either edits or op: "create" or "write" with content, "delete", or "move" with to."#;
const EDIT_FIELDS_HELP: &str = "An edit has replacement_string, and one of: target_string (with before_context, after_context, \
    line_range, fuzzy_mode, all_occurrences); start_line and end_line (with start_column, end_column, expand); after_line.";

/// Returns whether `line` can start a JSON request.
pub fn is_start_line(line: &str) -> bool {
    let get_char_after = |line: &'_ str, bracket| {
        line.trim_start()
            .strip_prefix(bracket)
            .map(|rest: &str| rest.trim_start().chars().next())
    };
    matches!(get_char_after(line, '{'), Some(None | Some('"' | '}')))
        || matches!(get_char_after(line, '['), Some(None | Some('{')))
}

/// Parses every JSON value that starts a line as a part of one request.
///
/// The outer error means that `input` is not JSON, so another format may apply. The inner error
/// means that it is an invalid request.
pub fn parse(input: &str, path: Option<&Path>) -> Result<Result<EditRequest>> {
    let mut values = Vec::new();
    let mut surrounding_lines = Vec::new();
    let mut rest = input;
    while !rest.is_empty() {
        let mut len = find_line_end(rest, 0);
        if is_start_line(&rest[..len]) {
            let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
            let value = stream.next().transpose().map_err(build_parse_error)?;
            len = stream.byte_offset();
            if let Some(Err(error)) = value
                .as_ref()
                .map(|value| reject_duplicate_keys(value, &rest[..len]))
            {
                return Ok(Err(error));
            }
            values.extend(value);
        } else {
            surrounding_lines.push(&rest[..len]);
        }
        rest = &rest[len..];
    }

    let mut request = EditRequest::default();
    let result = parse_value(Value::Array(values), path, &mut request)
        .and_then(|()| validate_surrounding_text(&surrounding_lines));
    Ok(result.and_then(|()| {
        if request.files.is_empty() {
            Err(build_no_edit_error())
        } else {
            Ok(request)
        }
    }))
}

/// Adds the files and options of `value` to `request`, unwrapping nested tool calls.
fn parse_value(value: Value, default_path: Option<&Path>, request: &mut EditRequest) -> Result<()> {
    let mut fields = match value {
        Value::Array(items) => {
            return items
                .into_iter()
                .try_for_each(|item| parse_value(item, default_path, request));
        }
        Value::String(text) => {
            return parse_text(&text, default_path).map(|inner| request.extend(inner));
        }
        value => JsonFields::from_value(value, "the request")?,
    };

    while fields.take_value(IGNORED_KEYS).is_some() {}
    request.dry_run |= fields.take_flag(&["dry_run"])?;
    request.retry |= fields.take_flag(&["retry"])?;
    for name in fields.take_list(&["allow"])?.unwrap_or_default() {
        request.allow.push(
            name.as_str()
                .unwrap_or_default()
                .parse::<GuardKind>()
                .map_err(RequestError::invalid_request)?,
        );
    }

    let path = fields
        .take_string(PATH_KEYS)?
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    let content_hash = fields
        .take_string(&["content_hash"])?
        .map(|hash| hash.parse().map_err(RequestError::invalid_request))
        .transpose()?;

    let first_file_index = request.files.len();
    let shell_patch = fields.take_if("command", |command| {
        command.is_array() || command.as_str().is_some_and(|text| text.contains('\n'))
    });
    let inner = shell_patch.map(|command| {
        command
            .as_array()
            .and_then(|words| words.last().cloned())
            .unwrap_or(command)
    });
    if let Some(inner) = inner
        .or_else(|| fields.take_value(&["files"]))
        .or_else(|| fields.take_value(WRAPPER_KEYS))
    {
        fields.reject_remaining(FILE_FIELDS_HELP)?;
        parse_value(inner, path.as_deref().or(default_path), request)?;
    } else {
        let path = resolve_path(path, default_path, FILE_FIELDS_HELP)?;
        request
            .files
            .push(parse_file_request(fields, path.clone()).map_err(|error| error.with_path(path))?);
    }

    match (content_hash, &mut request.files[first_file_index..]) {
        (None, _) => {}
        (hash, [file, rest @ ..]) if rest.iter().all(|other| other.path == file.path) => {
            file.content_hash = hash
        }
        _ => {
            return Err(RequestError::invalid_request(
                "one content_hash cannot apply to several files",
            ));
        }
    }
    Ok(())
}

/// Parses an object that describes one file's operation.
fn parse_file_request(mut fields: JsonFields, path: PathBuf) -> Result<FileRequest> {
    let move_to = fields
        .take_string(&["to", "move_to", "new_path"])?
        .map(PathBuf::from);
    let content = fields.take_string(CONTENT_KEYS)?;
    let operation_name = fields
        .take_string(&["op", "command"])?
        .unwrap_or(if content.is_some() { "write" } else { "edit" }.into());

    let is_named = |names: &[&str]| {
        names
            .iter()
            .any(|candidate| is_same_name(&operation_name, candidate))
    };

    let operation = match content {
        Some(content) if is_named(&["create"]) => FileOperation::Create(content.into()),
        Some(content) if is_named(&["write", "replace_all"]) => FileOperation::Write(content),
        None if is_named(&["create", "write", "replace_all"]) => {
            return Err(RequestError::invalid_request(format!(
                "{operation_name} needs content"
            )));
        }
        None if is_named(&["delete"]) && move_to.is_none() => FileOperation::Delete(None),
        None if is_named(&["edit", "move", "rename", "str_replace", "insert"]) => {
            FileOperation::Edit(parse_edits(&mut fields)?)
        }
        _ => {
            return Err(RequestError::invalid_request(format!(
                "`{}` is not a valid op for these fields",
                truncate_for_message(&operation_name)
            ))
            .with_suggestion(FILE_FIELDS_HELP));
        }
    };
    fields.reject_remaining(FILE_FIELDS_HELP)?;
    if move_to.is_none()
        && (is_named(&["move", "rename"])
            || matches!(&operation, FileOperation::Edit(edits) if edits.is_empty()))
    {
        let message = if is_named(&["move", "rename"]) {
            "move requires the field `to`"
        } else {
            "there is no edit for this file"
        };
        return Err(RequestError::invalid_request(message).with_suggestion(FILE_FIELDS_HELP));
    }
    Ok(FileRequest {
        move_to,
        ..FileRequest::new(path, operation)
    })
}

/// Parses the `edits` list, or a single edit whose fields are in the file's object.
fn parse_edits(fields: &mut JsonFields) -> Result<Vec<Edit>> {
    if fields.contains_any(TARGET_KEYS) || fields.contains_any(REPLACEMENT_KEYS) {
        return Ok(vec![parse_edit(fields)?]);
    }

    let parse_item = |value| {
        let mut fields = JsonFields::from_value(decode_embedded_object(value)?, "an edit")?;
        while fields.take_value(IGNORED_KEYS).is_some() {}
        let edit = parse_edit(&mut fields)?;
        fields.reject_remaining(EDIT_FIELDS_HELP).map(|()| edit)
    };

    let values = fields
        .take_list(&["edits"])?
        .unwrap_or_default()
        .into_iter()
        .zip(1..);
    values
        .map(|(value, number)| {
            parse_item(value)
                .map_err(|error| error.with_details(|details| details.edit = Some(number)))
        })
        .collect()
}

/// Decodes an object that a model encoded as a JSON string. Any other value is returned unchanged.
fn decode_embedded_object(value: Value) -> Result<Value> {
    match value
        .as_str()
        .filter(|text| text.trim_start().starts_with('{'))
    {
        Some(text) => {
            let object = serde_json::from_str(text).map_err(build_parse_error)?;
            reject_duplicate_keys(&object, text).map(|()| object)
        }
        None => Ok(value),
    }
}

fn build_parse_error(error: serde_json::Error) -> RequestError {
    RequestError::invalid_request(format!("the JSON does not parse: {error}"))
}

/// Fails if `source`, which was parsed as `value`, has a duplicate key.
fn reject_duplicate_keys(value: &Value, source: &str) -> Result<()> {
    // `serde_json` keeps only the last entry of a duplicate key, so the parsed value has
    // fewer colons than its source.
    let count_colons = |text: &str| memchr::memchr_iter(b':', text.as_bytes()).count();
    if count_colons(&value.to_string()) < count_colons(source) {
        return Err(
            RequestError::invalid_request("a JSON object has a duplicate key")
                .with_suggestion("Put several edits in a list, `edits`."),
        );
    }
    Ok(())
}

/// Parses a text edit or a line edit, depending on the fields that are present.
fn parse_edit(fields: &mut JsonFields) -> Result<Edit> {
    let build_missing_error = |field_name: &str| {
        RequestError::invalid_request(format!("the edit has no {field_name}"))
            .with_suggestion(EDIT_FIELDS_HELP)
    };

    // In Anthropic's editor tool, a missing `new_str` deletes the target.
    let replacement = fields
        .take_string(REPLACEMENT_KEYS)?
        .or(fields.contains_any(&["old_str"]).then(String::new));
    let replacement = replacement.ok_or_else(|| build_missing_error("replacement_string"))?;
    if let Some(target) = fields.take_string(TARGET_KEYS)? {
        return parse_text_edit(fields, target, replacement).map(Edit::Text);
    } else if let Some(line) = fields.take_number(AFTER_LINE_KEYS)? {
        return Ok(Edit::Lines(LineEdit::new(
            LineTarget::InsertAfter(line),
            replacement,
        )));
    }

    let first = fields
        .take_number(&["start_line"])?
        .ok_or_else(|| build_missing_error("target_string, start_line or after_line"))?;
    let (first, last) = check_range((first, fields.take_number(&["end_line"])?.unwrap_or(first)))?;
    Ok(Edit::Lines(LineEdit {
        start_column: fields.take_number(&["start_column"])?,
        end_column: fields.take_number(&["end_column"])?,
        expands_to_paragraph: fields
            .take_choice("expand", &[("word", false), ("paragraph", true)])?
            .unwrap_or(false),
        ..LineEdit::new(LineTarget::Replace(first, last), replacement)
    }))
}

fn parse_text_edit(
    fields: &mut JsonFields,
    target: String,
    replacement: String,
) -> Result<TextEdit> {
    const MODES: [(&str, MatchMode); 4] = [
        ("auto", MatchMode::Auto),
        ("exact", MatchMode::Exact),
        ("whitespace", MatchMode::Whitespace),
        ("levenshtein", MatchMode::Levenshtein),
    ];
    let parse_range = |value: Value| {
        let get_bound = |name, index: usize| parse_number(value.get(name).or(value.get(index))?);
        Some((get_bound("start", 0)?, get_bound("end", 1)?))
    };

    let line_range = fields.take_typed(
        &["line_range"],
        r#"like {"start": 10, "end": 40}"#,
        parse_range,
    )?;
    let expected_count = fields
        .take_number(&["expected_replacements"])?
        .filter(|count| *count > 1);
    Ok(TextEdit {
        target,
        replacement,
        before_context: fields.take_string(&["before_context"])?,
        after_context: fields.take_string(&["after_context"])?,
        line_range: line_range.map(check_range).transpose()?,
        mode: fields
            .take_choice("fuzzy_mode", &MODES)?
            .unwrap_or_default(),
        all_occurrences: fields.take_flag(&["all_occurrences", "replace_all", "allow_multiple"])?
            || expected_count.is_some(),
        expected_count,
        hunk: None,
    })
}

/// Checks that the range is 1-based and not reversed.
fn check_range((first, last): (usize, usize)) -> Result<(usize, usize)> {
    if (1..=last).contains(&first) {
        return Ok((first, last));
    }
    Err(
        RequestError::invalid_request(format!("lines {first} to {last} are not a valid range"))
            .with_suggestion("Line numbers are 1-based and inclusive. To insert, use after_line."),
    )
}
