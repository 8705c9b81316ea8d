//! Converts inexact replacements to the exact ones that an agent's own edit tool accepts. It writes no file.

use std::{borrow::Cow, path::Path};

use belay_edit::{
    Edit, EditInput, RepeatPolicy, TextEdit, VersionProvider, apply_edits, run_bounded,
};
use belay_proto::{
    RequestError,
    repair::{RepairRequest, Replacement},
};
use belay_text::{diff::find_changed_region, encoding::BOM, lines::is_blank};

use super::{Committer, FileViolation, GuardAction, GuardPolicy, apply::PreviousVersionLoader};
use crate::{history::VisibilityFilter, writer::WriteError};

pub enum RepairOutcome {
    /// Every target occurs in the file, or the file is not eligible for a repair.
    Unchanged,
    /// One replacement for each of the request's. Those whose target occurs in the file are unchanged.
    Repaired(Vec<Replacement>),
    /// The engine's diagnostic for the first replacement that it refused.
    Refused(RequestError),
}

/// Resolves the replacements of `request` in the file at the resolved `path`.
///
/// The outcome quotes the file, so only a UTF-8 file that is watched and visible to agents is eligible.
pub fn repair_replacements(
    committer: &Committer,
    path: &Path,
    request: &RepairRequest,
) -> Result<RepairOutcome, WriteError> {
    let history = committer.history;
    if !path.starts_with(&history.paths.root)
        || !history.workspaces.is_path_tracked(path)?
        || VisibilityFilter::new(history).is_path_hidden(path)
    {
        return Ok(RepairOutcome::Unchanged);
    }

    let mut transaction = committer.begin_transaction([path]);
    let pre_image = transaction.read_content(path)?;
    // The read may have recorded a version, which must be synced.
    committer.maintenance_signal.request_maintenance();
    let bytes = pre_image.content.as_bytes().unwrap_or_default();
    let Some(text) = decode_as_tool(bytes, request.normalizes_crlf).filter(|text| !text.is_empty())
    else {
        return Ok(RepairOutcome::Unchanged);
    };

    let loader = PreviousVersionLoader::for_agent(committer, path);
    let versions: VersionProvider = &|age| loader.load_previous_version(age);
    let repair_replacement = |replacement: &Replacement| {
        if text.contains(&*normalize_crlf(
            &replacement.old_text,
            request.normalizes_crlf,
        )) {
            return Ok(replacement.clone());
        }
        let input = EditInput {
            path,
            bytes,
            versions,
        };
        let new_bytes = apply_replacement(committer, input, replacement)?;
        Ok(decode_as_tool(&new_bytes, request.normalizes_crlf)
            .and_then(|new_text| build_unique_replacement(&text, &new_text))
            .unwrap_or_else(|| replacement.clone()))
    };

    let result = run_bounded(committer.is_cancelled, || {
        request
            .replacements
            .iter()
            .map(repair_replacement)
            .collect::<Result<Vec<_>, _>>()
    });
    Ok(match result {
        Ok(replacements) if replacements == request.replacements => RepairOutcome::Unchanged,
        Ok(replacements) => RepairOutcome::Repaired(replacements),
        Err(error) => RepairOutcome::Refused(error),
    })
}

/// Returns the bytes that `belay apply` would write for `replacement`.
fn apply_replacement(
    committer: &Committer,
    input: EditInput,
    replacement: &Replacement,
) -> Result<Vec<u8>, RequestError> {
    let edit = Edit::Text(TextEdit {
        target: replacement.old_text.clone(),
        replacement: replacement.new_text.clone(),
        ..TextEdit::default()
    });
    let output = apply_edits(input, &[edit], RepeatPolicy::Reject)?;

    let add_path = |violation| FileViolation {
        path: input.path.into(),
        violation,
    };
    let mut violations = output.violations.into_iter().map(add_path).collect();
    let policy = GuardPolicy {
        mode: committer.config.safe_ai_edits,
        bypassed_guards: &[],
    };
    match policy.evaluate_violations(&mut violations) {
        GuardAction::Reject => Err(violations[0].violation.to_error_without_allow_hint()),
        GuardAction::Accept | GuardAction::Warn => Ok(output.bytes),
    }
}

/// Returns the text in which the tool searches for a target, or `None` if `bytes` is not UTF-8.
fn decode_as_tool(bytes: &[u8], normalizes_crlf: bool) -> Option<Cow<'_, str>> {
    let text = str::from_utf8(bytes).ok()?;
    Some(normalize_crlf(
        text.strip_prefix(BOM).unwrap_or(text),
        normalizes_crlf,
    ))
}

fn normalize_crlf(text: &str, is_enabled: bool) -> Cow<'_, str> {
    match is_enabled && text.contains('\r') {
        true => text.replace("\r\n", "\n").into(),
        false => text.into(),
    }
}

/// Returns a replacement of whole lines that converts `old` to `new`, and whose target occurs only once in `old`.
///
/// Returns `None` if the texts are equal or `old` is blank.
fn build_unique_replacement(old: &str, new: &str) -> Option<Replacement> {
    if old == new || is_blank(old) {
        return None;
    }
    let mut context_lines = 0;
    loop {
        let region = find_changed_region(old.as_bytes(), new.as_bytes(), context_lines);
        let old_text = &old[region.start..region.old_end];
        if !is_blank(old_text) && old.find(old_text) == old.rfind(old_text) {
            return Some(Replacement {
                old_text: old_text.into(),
                new_text: new[region.start..region.new_end].into(),
            });
        }
        context_lines = (context_lines * 2).max(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_unique_replacement_adds_context_until_target_is_unique() {
        for (old, new, expected_target) in [
            ("a\nb\nc\n", "a\nB\nc\n", "b\n"),
            ("a\nx\nb\nx\nc\n", "a\nx\nb\ny\nc\n", "b\nx\nc\n"),
            ("a\nb\n", "a\nb\nc\n", "b\n"),
            ("x\nx\nx\n", "x\nx\n", "x\nx\nx\n"),
            ("é\nü", "é\nö", "ü"),
        ] {
            let replacement = build_unique_replacement(old, new).unwrap();
            assert_eq!(replacement.old_text, expected_target);
            assert_eq!(old.replace(expected_target, &replacement.new_text), new);
        }
        assert_eq!(build_unique_replacement("a\n", "a\n"), None);
        assert_eq!(build_unique_replacement("\n", "a\n"), None);
    }
}
