//! Applies an edit that identifies its location by a target text, and defines the order of the
//! strategies in `auto` mode.

use std::cell::Cell;

use belay_proto::{ErrorCode, RequestError};

use crate::{
    MatchMode, Result, TextEdit,
    apply::EditOutcome,
    buffer::EditBuffer,
    guards::{build_revised_insertion_violation, check_repeated_insertion, check_split_token},
    limits::{MAX_OCCURRENCES, check_growth},
    matching::{Match, Matcher, TargetVariant, check_literal_whitespace},
    rebase::{
        MAX_CROSS_CHECK_VERSIONS, VersionCache, build_already_applied_error,
        check_better_historical_match, find_whole_line_base,
    },
};

/// Locates the target of `edit` in `buffer` and replaces it.
pub fn apply_text_edit(
    buffer: &mut EditBuffer,
    edit: &TextEdit,
    versions: &VersionCache,
) -> Result<EditOutcome> {
    if edit.all_occurrences
        && !edit.target.is_empty()
        && let Some(count) = replace_all_occurrences(buffer, edit, versions)?
    {
        return Ok(EditOutcome {
            note: Some(format!("replaced {count} occurrences")),
            violation: None,
            inexact_span: None,
        });
    }

    let matcher = Matcher::new(buffer, edit);
    let mut matched =
        find_match(&matcher, versions)?.ok_or_else(|| matcher.build_not_found_error())?;
    versions.check_repeat(&matcher, &matched)?;
    if matched.splice.span.is_empty()
        && matched.splice.text.is_empty()
        && edit.target != edit.replacement
    {
        return Err(build_already_applied_error(None));
    }

    check_literal_whitespace(&matcher, &mut matched)?;

    let check_repeat = || {
        matcher
            .contains_replacement_at(&matched.span)
            .then(|| check_repeated_insertion(matcher.text, &matched.splice))?
    };

    let violation = check_split_token(matcher.text, &matched.span, &matched.splice)
        .or_else(check_repeat)
        .or_else(|| {
            versions
                .find_revised_insertion(&matcher, &matched)
                .map(build_revised_insertion_violation)
        });
    let inexact_span = (!matched.is_exact()).then(|| matched.span.clone());
    let note = matched.format_note(buffer.find_original_line_number(matched.span.start));
    buffer.cursor = matched.splice.span.start + matched.splice.text.len();
    buffer.apply_splice(matched.splice)?;
    Ok(EditOutcome {
        note,
        violation,
        inexact_span,
    })
}

/// Replaces every exact occurrence and returns their number, or `None` if there is none.
fn replace_all_occurrences(
    buffer: &mut EditBuffer,
    edit: &TextEdit,
    versions: &VersionCache,
) -> Result<Option<usize>> {
    let matcher = Matcher::new(buffer, edit);
    let variant = TargetVariant::from_edit(edit);
    let max_count = MAX_OCCURRENCES.saturating_sub(buffer.count_splices());
    let spans = matcher.find_all_matches(&variant, max_count)?;
    let count = spans.len();
    if count == 0 {
        // The caller falls back to a search for one inexact match.
        check_occurrence_count(edit, 1)?;
        return Ok(None);
    }

    let old_size = matcher.text.len();
    let removed_size: usize = spans.iter().map(|span| span.len()).sum();
    check_growth(
        old_size,
        old_size - removed_size + count * edit.replacement.len(),
    )?;
    versions.check_repeat_of_all(&matcher, &spans)?;
    check_occurrence_count(edit, count)?;

    let splices = spans
        .into_iter()
        .map(|span| matcher.build_literal_splice(span, &variant));
    let batch = buffer.prepare_batch(splices)?;
    buffer.apply_batch(batch);
    Ok(Some(count))
}

/// Runs the strategies that the edit's mode allows.
fn find_match(matcher: &Matcher, versions: &VersionCache) -> Result<Option<Match>> {
    if matcher.edit.target.is_empty() {
        return matcher.find_strict_match();
    }

    let variant = TargetVariant::from_edit(matcher.edit);
    match matcher.edit.mode {
        MatchMode::Exact => matcher.find_exact_match(&variant),
        MatchMode::Whitespace => match matcher.find_exact_match(&variant)? {
            Some(matched) => Ok(Some(matched)),
            None => matcher.find_normalized_match(&variant),
        },
        MatchMode::Levenshtein => matcher.find_levenshtein_match(&variant).map(Some),
        MatchMode::Auto => match_automatically(matcher, versions),
    }
}

/// Finds the match for `auto` mode.
///
/// Previous versions are searched before a fuzzy match is accepted. Otherwise similar text would be
/// preferred to a target that another author changed.
fn match_automatically(current: &Matcher, versions: &VersionCache) -> Result<Option<Match>> {
    let strict_match = current
        .find_strict_match()
        .map_err(|error| current.attach_nearest_text(error))?;
    if let Some(current_match) = strict_match {
        return verify_strict_match(current, versions, current_match).map(Some);
    }

    let find_strict = |matcher: &Matcher| matcher.find_strict_match().ok().flatten();
    match versions.find_in_versions(current, usize::MAX, find_strict) {
        Some(base) => base.rebase_edit(current, None).map(Some),
        None => match_fuzzily(current, versions),
    }
}

/// Returns `current_match`, unless a previous version shows that the edit was written for other text.
fn verify_strict_match(
    current: &Matcher,
    versions: &VersionCache,
    current_match: Match,
) -> Result<Match> {
    check_better_historical_match(current, versions, &current_match)?;
    if let Some(base) = find_whole_line_base(current, versions, &current_match) {
        return base.rebase_edit(current, None);
    }
    if current_match.is_exact() {
        return Ok(current_match);
    }

    let variant = TargetVariant::from_edit(current.edit);
    let find_exact = |matcher: &Matcher| matcher.find_exact_match(&variant).ok().flatten();
    match versions.find_in_versions(current, MAX_CROSS_CHECK_VERSIONS, find_exact) {
        Some(base) => base.rebase_edit(current, Some(current_match)),
        None => cross_check_match(current, versions, current_match, |matcher| {
            matcher.find_strict_match()
        }),
    }
}

/// Finds the cheapest fuzzy match in the current text or a recent version, unless the edit appears
/// to be already applied.
fn match_fuzzily(current: &Matcher, versions: &VersionCache) -> Result<Option<Match>> {
    let fuzzy_result = current
        .find_fuzzy_match()
        .map_err(|error| current.attach_nearest_text(error));
    let fuzzy_candidate = fuzzy_result.iter().flatten().next();
    let find_closer_match = |matcher: &Matcher| {
        matcher.find_fuzzy_match().ok().flatten().filter(|matched| {
            fuzzy_candidate.is_none_or(|fuzzy_match| matched.cost < fuzzy_match.cost)
        })
    };

    if let Some(base) =
        versions.find_in_versions(current, MAX_CROSS_CHECK_VERSIONS, find_closer_match)
    {
        return base.rebase_edit(current, None).map(Some);
    }

    if let Some(span) = current.find_replacement().filter(|span| {
        fuzzy_candidate
            .is_none_or(|matched| matched.span.start < span.end && span.start < matched.span.end)
    }) {
        let message = format!(
            "the target is not in the file, but the replacement is at line {}",
            current.buffer.find_original_line_number(span.start)
        );
        let error = RequestError::new(ErrorCode::AlreadyApplied, message).with_suggestion(
            "If that is the intended location, the edit is already applied. Otherwise copy the target from the intended location.",
        );
        return Err(current.attach_span_excerpt(error, &span));
    }
    fuzzy_result?
        .map(|current_match| {
            cross_check_match(current, versions, current_match, |matcher| {
                matcher.find_fuzzy_match()
            })
        })
        .transpose()
}

/// Checks an inexact match against the previous version: if `find` matches there, it must be the
/// same location.
fn cross_check_match(
    current: &Matcher,
    versions: &VersionCache,
    current_match: Match,
    find: impl Fn(&Matcher) -> Result<Option<Match>>,
) -> Result<Match> {
    let was_ambiguous = Cell::new(false);
    let base = versions.find_in_versions(current, 1, |previous| {
        let result = find(previous);
        was_ambiguous.set(
            result
                .as_ref()
                .is_err_and(|error| error.error_code == ErrorCode::AmbiguousMatch),
        );
        result
            .ok()
            .flatten()
            .filter(|result| result.cost <= current_match.cost)
    });

    match base {
        Some(base) => base.rebase_edit(current, Some(current_match)),
        None if was_ambiguous.get() => {
            let message = "the target is inexact, and before the last change it matched more than one location";
            let error = RequestError::new(ErrorCode::AmbiguousMatch, message).with_suggestion(
                "If this is the intended location, copy the target from it exactly.",
            );
            Err(current.attach_span_excerpt(error, &current_match.span))
        }
        None => current
            .check_competing_match(&current_match)
            .map(|()| current_match),
    }
}

/// Checks `count` against the edit's `expected_count`.
fn check_occurrence_count(edit: &TextEdit, count: usize) -> Result<()> {
    match edit.expected_count.filter(|expected| *expected != count) {
        Some(expected) => Err(RequestError::new(
            ErrorCode::AmbiguousMatch,
            format!("the target does not occur {expected} times as written"),
        )
        .with_suggestion("Correct expected_replacements, or set all_occurrences instead.")),
        None => Ok(()),
    }
}
