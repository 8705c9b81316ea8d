//! Repairs the inexact hunks of an `apply_patch` call, or explains why it will fail. Codex reports no failed call.

use std::path::Path;

use belay_proto::repair::{RepairRequest, RepairResponse};
use serde_json::json;

use super::{
    patch::{Hunk, parse_hunks},
    read_text_file,
};
use crate::agents::hook::repair::{Repair, RepairClient};

/// Returns `None` unless the payload of `client` starts a patch with an inexact hunk.
pub fn repair_patch(client: &RepairClient) -> Option<Repair> {
    let json = client.payload.get_json();
    if json["hook_event_name"] != "PreToolUse"
        || json["tool_name"] != "apply_patch"
        || json["tool_target_is_remote"] == true
    {
        return None;
    }
    let lines: Vec<&str> = json["tool_input"]["command"].as_str()?.lines().collect();
    let directory = Path::new(client.payload.get_working_directory());

    let mut rewrites = Vec::new();
    for hunks in parse_hunks(&lines).chunk_by(|previous, next| previous.path == next.path) {
        let path = hunks[0].path;
        // A shell command that became this call can have changed its directory.
        if json["parent_tool_use_id"].is_string() && Path::new(path).is_relative() {
            continue;
        }
        let Some(text) = read_text_file(&directory.join(path)) else {
            continue;
        };
        let file_lines: Vec<&str> = text.trim_start_matches('\u{feff}').lines().collect();
        let build_request = |hunks: &[&Hunk]| {
            client.build_request(
                path,
                hunks.iter().map(|hunk| hunk.to_replacement()).collect(),
            )
        };
        let mut hunks: Vec<&Hunk> = hunks
            .iter()
            .filter(|hunk| !has_match(&file_lines, hunk, str::eq))
            .collect();
        if hunks.is_empty() {
            continue;
        }

        if let RepairResponse::Repaired(replacements) =
            client.send_request(build_request(&hunks))?
        {
            let changes = hunks
                .iter()
                .zip(replacements)
                .filter(|(hunk, replacement)| hunk.to_replacement() != *replacement);
            rewrites.extend(changes.map(|(hunk, replacement)| {
                (hunk.line_range.clone(), hunk.format_lines(&replacement))
            }));
            continue;
        }
        hunks.retain(|hunk| !has_match(&file_lines, hunk, is_similar_line));
        if !hunks.is_empty() {
            return match client.send_request(RepairRequest {
                has_failed: true,
                ..build_request(&hunks)
            })? {
                RepairResponse::Diagnostic(text) => Some(Repair::Diagnostic(text)),
                _ => None,
            };
        }
    }
    if rewrites.is_empty() {
        return None;
    }

    let mut lines: Vec<String> = lines.into_iter().map(Into::into).collect();
    for (line_range, new_lines) in rewrites.into_iter().rev() {
        lines.splice(line_range, new_lines);
    }
    // Codex requires `allow` with `updatedInput`. It only lets the call proceed to the usual approval and sandbox.
    Some(Repair::Output(json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": "allow",
        "updatedInput": {"command": lines.join("\n")},
    }})))
}

/// Returns whether `file_lines` contain the old lines of `hunk`, compared with `is_equal`.
fn has_match(file_lines: &[&str], hunk: &Hunk, is_equal: fn(&str, &str) -> bool) -> bool {
    // Codex also searches without a final empty line.
    let old_lines = match &hunk.old_lines[..] {
        [rest @ .., ""] if !rest.is_empty() => rest,
        old_lines => old_lines,
    };
    file_lines.windows(old_lines.len()).any(|window| {
        window
            .iter()
            .zip(old_lines)
            .all(|(left, right)| is_equal(left, right))
    })
}

/// Returns whether Codex may treat the lines as equal. It trims them, and maps typographic characters to ASCII.
fn is_similar_line(left: &str, right: &str) -> bool {
    let (left, right) = (left.trim().chars(), right.trim().chars());
    left.clone().count() == right.clone().count()
        && left
            .zip(right)
            .all(|(left, right)| left == right || !left.is_ascii() || !right.is_ascii())
}
