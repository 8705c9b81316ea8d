//! Detects an edit that was already applied although its target still matches.

use belay_merge::{MergeOptions, merge_texts};
use belay_proto::{ChangeId, ErrorCode, RequestError};
use belay_text::{
    Span,
    lines::{contains_text, get_outer_whitespace},
    normalize::normalize_text,
};

use super::{
    HistoricalMatch, TextOrigin,
    version_cache::{MAX_VERSIONS, VersionCache},
};
use crate::{
    RepeatPolicy, Result,
    limits::MAX_OCCURRENCES,
    matching::{Match, Matcher, TargetVariant},
};

impl VersionCache<'_> {
    /// Rejects a repeated edit, such as an insertion or an edit of one of two equal blocks.
    pub fn check_repeat(&self, current: &Matcher, matched: &Match) -> Result<()> {
        if self.repeat_policy == RepeatPolicy::Allow {
            return Ok(());
        }

        let edit = current.edit;
        let find_strict = |matcher: &Matcher| matcher.find_strict_match().ok().flatten();
        let changes_only_formatting =
            normalize_text(&edit.target) == normalize_text(&edit.replacement);

        // After normalization, the target of a formatting edit also matches its own result.
        if changes_only_formatting && is_formatted_result(current, matched) {
            let base = self.find_in_versions(current, 1, |matcher| {
                find_strict(matcher).filter(Match::is_exact)
            });
            return Err(build_already_applied_error(
                base.and_then(|base| base.origin.get_replacing_change()),
            ));
        }

        let contains_replacement = current.contains_replacement_at(&matched.span);
        if contains_replacement && edit.replacement.len() > edit.target.len() {
            let find_unapplied = |matcher: &Matcher| {
                find_strict(matcher)
                    .filter(|matched| !matcher.contains_replacement_at(&matched.span))
            };
            return reject_if_applied(self.find_in_versions(current, MAX_VERSIONS, find_unapplied));
        }

        let may_be_applied = changes_only_formatting
            || contains_replacement
            || edit.has_location_hint() && contains_text(current.text, &edit.replacement);
        if !may_be_applied {
            return Ok(());
        }

        let base = self.find_in_versions(current, 1, find_strict);
        reject_if_applied(
            base.filter(|base| {
                base.origin != TextOrigin::RequestStart && is_applied_in(current, base)
            }),
        )
    }

    /// Like [`Self::check_repeat`] for `all_occurrences`, if the replacement contains the target:
    /// `get` must not become `get_item_item`.
    pub fn check_repeat_of_all(&self, current: &Matcher, spans: &[Span]) -> Result<()> {
        let is_replaced = |span: &Span| current.contains_replacement_at(span);
        let contains_target = current.edit.replacement.contains(&current.edit.target);
        if self.repeat_policy == RepeatPolicy::Allow
            || !contains_target
            || !spans.first().is_none_or(is_replaced)
        {
            return Ok(());
        }

        let variant = TargetVariant::from_edit(current.edit);
        let find_unreplaced = |matcher: &Matcher| {
            let spans = matcher.find_all_matches(&variant, MAX_OCCURRENCES).ok()?;
            let span = spans
                .into_iter()
                .find(|span| !matcher.contains_replacement_at(span))?;
            let splice = matcher.build_literal_splice(span.clone(), &variant);
            Some(Match::new_exact(span, splice))
        };

        let base = self.find_in_versions(current, MAX_VERSIONS, find_unreplaced);
        reject_if_applied(base.filter(|base| {
            base.origin != TextOrigin::RequestStart && spans.iter().all(is_replaced)
        }))
    }
}

/// Builds the error for an edit that `change`, if known, already applied.
pub fn build_already_applied_error(change: Option<ChangeId>) -> RequestError {
    RequestError::new(ErrorCode::AlreadyApplied, "this edit is already applied")
        .with_suggestion(
            "The file has the new text, so do not send it again. To add the same lines once more, allow \"duplicate\".",
        )
        .with_details(|details| details.change = change)
}

/// Returns whether the inexact match `matched` already has the formatting of the replacement.
fn is_formatted_result(current: &Matcher, matched: &Match) -> bool {
    let edit = current.edit;
    let matched_lines = current.text[matched.span.clone()].trim().lines();
    !matched.is_exact()
        && get_outer_whitespace(&edit.target) == get_outer_whitespace(&edit.replacement)
        && matched_lines.eq(edit.replacement.trim().lines())
}

/// Returns whether the text of `current` contains the change that the edit makes to `base`.
fn is_applied_in(current: &Matcher, base: &HistoricalMatch) -> bool {
    let edited_text = base.matched.splice.apply_to(base.text);
    let report = merge_texts(
        current.buffer.path,
        [base.text, &edited_text, current.text],
        &MergeOptions::default(),
    );
    report.list_conflicts().next().is_none() && report.content == current.text
}

/// Returns `already_applied` if `base` is a match in a previous version of the file.
fn reject_if_applied(base: Option<HistoricalMatch>) -> Result<()> {
    match base.map(|base| base.origin) {
        Some(TextOrigin::Version { replaced_by }) => Err(build_already_applied_error(replaced_by)),
        Some(TextOrigin::RequestStart) | None => Ok(()),
    }
}
