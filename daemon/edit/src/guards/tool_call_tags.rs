//! The `edit_markers` guard for the closing tags of a model's tool call.

use belay_proto::GuardKind;
use belay_syntax::{FileType, comments::parse_comment};
use belay_text::{lines::is_blank, work::charge_work};

use super::{Guard, input::GuardInput, violation::GuardViolation};

/// The elements that delimit a tool call or its arguments.
const TOOL_CALL_ELEMENTS: [&str; 12] = [
    "invoke",
    "function_calls",
    "tool_call",
    "tool_calls",
    "tool_use",
    "arg_value",
    "write_to_file",
    "replace_in_file",
    "file_text",
    "new_string",
    "new_str",
    "old_string",
];
/// The elements of tool calls that XML vocabularies also use.
const GENERIC_ELEMENTS: [&str; 3] = ["content", "parameter", "function"];
/// The number of distinct lines with such a closing tag that are examined. Each costs a pass over the file.
const MAX_EXAMINED_LINES: usize = 16;

/// Detects a closing tag of a tool call that closes no element of the file.
pub struct ToolCallTagsGuard;

impl Guard for ToolCallTagsGuard {
    fn find_violation(&self, input: &GuardInput) -> Option<GuardViolation> {
        if input.file_type == FileType::Patch || input.file_type.allows_repeated_lines() {
            return None;
        }

        let is_xml = input.language.is_none()
            && input.file_type != FileType::Markup
            && input.new_text.trim_start().starts_with('<');
        let (index, name) = input
            .iter_added_lines()
            .filter_map(|(index, _)| Some((index, parse_closing_tag(input.new[index], is_xml)?)))
            .take(MAX_EXAMINED_LINES)
            .find(|(index, name)| is_leaked_tag(input, *index, name))?;
        Some(input.build_violation(
            GuardKind::EditMarkers,
            index..index + 1,
            &format!("the tool call's closing tag `</{name}>` would be written into the file"),
            "Send only the file's text, without the tags of the tool call.",
        ))
    }
}

/// Returns the element's name if `line` ends with the closing tag of a tool call.
fn parse_closing_tag(line: &str, is_xml: bool) -> Option<&str> {
    let (_, name) = line.trim_end().strip_suffix('>')?.rsplit_once("</")?;
    let local_name = name.rsplit([':', '｜']).next()?;
    (TOOL_CALL_ELEMENTS.contains(&local_name) || !is_xml && GENERIC_ELEMENTS.contains(&local_name))
        .then_some(name)
}

/// Returns whether the closing tag of `name` in line `index` is neither markup nor a mention.
fn is_leaked_tag(input: &GuardInput, index: usize, name: &str) -> bool {
    charge_work(input.old_text.len() + input.new_text.len());
    let line = input.new[index];
    let has_only_tags = |line: &str| line.trim_start().starts_with("</");
    let is_at_file_end = input.new[index + 1..]
        .iter()
        .all(|line| is_blank(line) || has_only_tags(line));
    let is_mention = if has_only_tags(line) {
        input.is_example && !is_at_file_end
    } else {
        !is_at_file_end || input.is_prose() || parse_comment(line).is_some()
    };
    let is_fixture =
        input.is_example && input.language.is_none() && input.file_type != FileType::Markup;
    if is_mention || is_fixture || input.is_fenced[index] {
        return false;
    }

    let preceding_text = &input.new_text[..input.find_new_line_end(index)];
    let is_opened = preceding_text
        .split(&format!("<{name}"))
        .skip(1)
        .any(|rest| rest.starts_with(['>', '=', ' ', '\t', '\r', '\n']));
    !is_opened && !input.old_text.contains(&format!("</{name}>")) && !input.ends_in_string(index)
}
