//! Merges decoded texts: applies renames, merges each hunk by its tokens or else by its lines, and validates the result.

use std::{collections::BTreeSet, ops::Range, path::Path};

use belay_syntax::{FileType, Language, MAX_PARSED_BYTES};

use crate::{
    Adaptation, ConflictCause, HunkStatus, LineConflict, MergeOptions, MergeReport, MergedHunk,
    ThreeWayDiff,
    code_style::StyleChange,
    deleted_lines::DeletedLines,
    document::Document,
    renames::{Rename, apply_renames, collect_words, find_renames},
    replacement::{Replacement, apply_replacements},
    token_merge::TokenMerger,
    validation::{find_dangling_names, find_syntax_conflict, orphans_added_line},
};

/// A hunk within this many lines of one of their changes is the likely cause of a syntax error.
const SUSPECT_DISTANCE_LINES: usize = 3;

/// Applies the change from `base` to `ours` to `theirs`.
pub fn merge_texts(
    path: &Path,
    [base, ours, theirs]: [&str; 3],
    options: &MergeOptions,
) -> MergeReport<String> {
    let mut diff = ThreeWayDiff::new(base, ours, theirs);
    let all_hunks = diff.our_hunks.clone();
    let selected_text = options
        .selected_hunks
        .map(|ranges| diff.build_partial_text(ranges));
    if let Some((text, ranges)) = selected_text.as_deref().zip(options.selected_hunks) {
        diff.select_hunks(ranges, text);
    }
    let mut report = merge_selected_hunks(path, &diff, ours, options);
    // The report refers to our whole version, also if only some hunks were selected.
    for hunk in &mut report.hunks {
        let index = all_hunks.partition_point(|other| other.old.start < hunk.lines.base.start);
        hunk.lines.ours = all_hunks[index].new.clone();
    }
    report
}

/// Like [`merge_texts`] with the default options, for a caller that also needs `diff`.
pub fn merge_diff(path: &Path, diff: &ThreeWayDiff) -> MergeReport<String> {
    merge_selected_hunks(path, diff, diff.versions[1], &MergeOptions::default())
}

/// `whole_ours` is our version with the hunks that are not selected too. Files over [`MAX_PARSED_BYTES`] are merged only by lines.
fn merge_selected_hunks(
    path: &Path,
    diff: &ThreeWayDiff,
    whole_ours: &str,
    options: &MergeOptions,
) -> MergeReport<String> {
    let [base, _, theirs] = diff.versions;
    let is_trivial = base == theirs && options.selected_hunks.is_none();
    if !is_trivial
        && diff
            .versions
            .iter()
            .all(|text| text.len() <= MAX_PARSED_BYTES)
    {
        return merge_code(path, diff, whole_ours, options);
    }

    let mut replacements = sort_replacements(list_replacements(diff, None, options), diff);
    let mut text = apply_replacements(&diff.theirs, &replacements, None);
    if let Some(language) = Language::from_path(path).filter(|_| !is_trivial) {
        reject_syntax_errors(
            language,
            diff,
            [base, whole_ours, theirs],
            &mut replacements,
            &mut text,
        );
    }
    if options.marker_labels.is_some() {
        text = apply_replacements(&diff.theirs, &replacements, options.marker_labels);
    }
    build_report(diff, &replacements, text)
}

fn merge_code(
    path: &Path,
    diff: &ThreeWayDiff,
    whole_ours: &str,
    options: &MergeOptions,
) -> MergeReport<String> {
    let language = Language::from_path(path);
    let [mut base, mut ours, theirs] = diff.versions.map(|text| Document::new(language, text));
    let renames = match options.is_other_file {
        true => Vec::new(),
        false => find_their_renames(language, diff, [&base, &ours, &theirs]),
    };

    let style_change = language
        .filter(|_| !options.is_other_file && !has_formatting_hunk(diff, &base, &ours))
        .and_then(|language| {
            Some((
                language,
                StyleChange::from_versions(language, &base, &theirs)?,
            ))
        });

    // After their renames and their style are applied to the other two versions, these are no longer differences.
    let (converted_base, converted_ours, converted_diff);
    let mut diff = diff;
    if !renames.is_empty() || style_change.is_some() {
        let map_rename = |rename: &Rename| {
            let mut rename = rename.clone();
            rename.lines = rename.lines.map(|lines| diff.map_enclosing_to_ours(&lines));
            rename
        };
        let convert_text = |document: &Document, renames: &[Rename]| {
            let text = apply_renames(document, renames);
            match style_change {
                Some((language, change)) => {
                    change.convert_text(language, &Document::new(Some(language), &text))
                }
                None => text,
            }
        };
        converted_base = convert_text(&base, &renames);
        converted_ours = convert_text(&ours, &renames.iter().map(map_rename).collect::<Vec<_>>());
        converted_diff = ThreeWayDiff::with_our_hunks(
            [&converted_base, &converted_ours, theirs.text],
            diff.our_hunks.clone(),
        );
        (base, ours) = (
            Document::new(language, &converted_base),
            Document::new(language, &converted_ours),
        );
        diff = &converted_diff;
    }

    let documents = [&base, &ours, &theirs];
    let merger = TokenMerger::new(
        diff,
        documents,
        language,
        FileType::from_path(path).is_prose(),
        options.is_other_file,
    );
    let mut replacements = sort_replacements(list_replacements(diff, Some(&merger), options), diff);
    let mut text = apply_replacements(&diff.theirs, &replacements, None);
    let mut our_renames = Vec::new();
    if let Some(language) = language.filter(|_| text != theirs.text) {
        if !options.is_other_file
            && replacements
                .iter()
                .all(|replacement| replacement.conflict.is_none())
        {
            our_renames = rename_their_new_uses(language, documents, &mut text);
        }
        if language.is_code() {
            reject_dangling_names(language, diff, documents, &mut replacements, &mut text);
        }
        // The errors of one file do not account for errors in another.
        let versions = match options.is_other_file {
            true => [theirs.text; 3],
            false => [base.text, whole_ours, theirs.text],
        };
        reject_syntax_errors(language, diff, versions, &mut replacements, &mut text);
    }
    let has_conflicts = replacements
        .iter()
        .any(|replacement| replacement.conflict.is_some());
    if has_conflicts {
        our_renames.clear();
        text = apply_replacements(&diff.theirs, &replacements, options.marker_labels);
    }

    let mut report = build_report(diff, &replacements, text);
    report
        .adaptations
        .extend(style_change.map(|_| Adaptation::Formatting));
    let renames = renames.into_iter().chain(our_renames);
    report.adaptations.extend(renames.map(
        |Rename {
             old_name, new_name, ..
         }| Adaptation::Rename { old_name, new_name },
    ));
    report
}

/// Returns whether one of our hunks changes only quotes or optional tokens. A conversion of style could discard it.
fn has_formatting_hunk(diff: &ThreeWayDiff, base: &Document, ours: &Document) -> bool {
    diff.our_hunks.iter().any(|hunk| {
        let keys = &base.keys[base.find_tokens(&hunk.old)];
        !keys.is_empty() && *keys == ours.keys[ours.find_tokens(&hunk.new)]
    })
}

/// Returns the renames from the base to their version that affect our hunks.
fn find_their_renames(
    language: Option<Language>,
    diff: &ThreeWayDiff,
    [base, ours, theirs]: [&Document; 3],
) -> Vec<Rename> {
    let mut renames = find_renames(language, base, theirs);
    if renames.is_empty() {
        return renames;
    }
    let hunk_words: BTreeSet<&str> = (diff.our_hunks.iter())
        .flat_map(|hunk| [(base, &hunk.old), (ours, &hunk.new)])
        .flat_map(|(document, lines)| {
            document
                .find_tokens(lines)
                .map(|index| document.get_token_text(index))
        })
        .collect();
    let our_words = collect_words(ours);
    renames.retain(|rename| {
        // If all uses are in lines that we replace, their change can just as well be an edit of those lines.
        let is_confirmed = rename
            .replaced_lines
            .iter()
            .any(|line| !diff.is_replaced_by_ours(*line))
            || rename.replaced_lines.len() > 1
                && (rename.is_declared || our_words.contains(&*rename.old_name));
        is_confirmed
            && hunk_words.contains(&*rename.old_name)
            && !our_words.contains(&*rename.new_name)
    });
    renames
}

/// Applies our renames to the uses in `merged` that their version has added. Returns the renames that had an effect.
fn rename_their_new_uses(
    language: Language,
    [base, ours, theirs]: [&Document; 3],
    merged: &mut String,
) -> Vec<Rename> {
    let mut renames = find_renames(Some(language), base, ours);
    renames.retain(|rename| rename.lines.is_none() && rename.is_declared);
    if renames.is_empty() {
        return renames;
    }
    let document = Document::new(Some(language), merged);
    let [merged_words, our_words, their_words] = [&document, ours, theirs].map(collect_words);
    renames.retain(
        |Rename {
             old_name, new_name, ..
         }| {
            merged_words.contains(&**old_name)
                && !our_words.contains(&**old_name)
                && !their_words.contains(&**new_name)
        },
    );
    *merged = apply_renames(&document, &renames);
    renames
}

/// Returns the replacements for all of our hunks, in the order of the base.
fn list_replacements(
    diff: &ThreeWayDiff,
    merger: Option<&TokenMerger>,
    options: &MergeOptions,
) -> Vec<Replacement> {
    let mut replacements: Vec<Replacement> = Vec::new();
    let deleted_lines = (!options.is_other_file).then(|| DeletedLines::new(diff));
    let is_misapplied = |replacement: &Replacement| {
        deleted_lines
            .as_ref()
            .is_some_and(|lines| lines.is_misapplied(replacement))
            && !is_without_effect(replacement, diff)
    };
    let mut index = 0;
    while index < diff.our_hunks.len() {
        let merge_by_tokens = || {
            let merger = merger?;
            let mut replacement = match diff.is_applied_by_theirs(index) {
                true => merger.merge_common_hunk(index),
                false => merger.merge_hunks(index..index + 1),
            }?;
            // The lines can extend into those of earlier replacements, which are then merged again with this one.
            let mut kept_count = replacements.len();
            while let Some(earlier) = replacements[..kept_count].last().filter(|earlier| {
                earlier.hunk_indexes.end > replacement.hunk_indexes.start
                    || earlier.base_lines.end > replacement.base_lines.start
            }) {
                kept_count -= 1;
                replacement = merger.merge_hunks(
                    earlier
                        .hunk_indexes
                        .start
                        .min(replacement.hunk_indexes.start)
                        ..replacement.hunk_indexes.end,
                )?;
            }
            (!is_misapplied(&replacement)).then_some((kept_count, replacement))
        };
        let (kept_count, mut replacement) = merge_by_tokens().unwrap_or_else(|| {
            let mut replacement = diff.merge_hunk_by_lines(index);
            if options.is_other_file || is_misapplied(&replacement) {
                replacement.conflict = Some(ConflictCause::Overlap);
            } else if let Some(merger) = merger.filter(|_| !diff.is_applied_by_theirs(index)) {
                replacement.text = merger.file_reindentation.translate_text(&replacement.text);
            }
            (replacements.len(), replacement)
        });

        replacement.convert_line_endings(&diff.base, &diff.theirs);
        if replacement.conflict.is_none()
            && !options.is_other_file
            && !replacement.adaptations.contains(&Adaptation::Move)
            && orphans_added_line(
                (&diff.base, &replacement.base_lines),
                (&diff.theirs, &replacement.their_lines),
                &replacement.text,
            )
        {
            replacement.conflict = Some(ConflictCause::OrphanedLines);
        }
        index = replacement.hunk_indexes.end;
        replacements.truncate(kept_count);
        replacements.push(replacement);
    }
    replacements
}

/// Sorts `replacements` by their lines. Those that overlap there conflict.
fn sort_replacements(mut replacements: Vec<Replacement>, diff: &ThreeWayDiff) -> Vec<Replacement> {
    replacements
        .sort_by_key(|replacement| (replacement.their_lines.start, replacement.their_lines.end));
    let mut previous: Option<usize> = None;
    for index in 0..replacements.len() {
        if replacements[index].conflict.is_some() || is_without_effect(&replacements[index], diff) {
            continue;
        }
        if let Some(previous) = previous.replace(index)
            && replacements[previous].their_lines.end > replacements[index].their_lines.start
        {
            replacements[previous].conflict = Some(ConflictCause::Overlap);
            replacements[index].conflict = Some(ConflictCause::Overlap);
        }
    }
    replacements
}

/// Marks the `replacements` that remove a declaration which `merged` uses as conflicts.
fn reject_dangling_names(
    language: Language,
    diff: &ThreeWayDiff,
    documents: [&Document; 3],
    replacements: &mut [Replacement],
    merged: &mut String,
) {
    let removed_lines = diff.our_hunks.iter().map(|hunk| hunk.old.clone());
    let names = find_dangling_names(documents, removed_lines, language, merged);
    if !names.is_empty() {
        *merged = reject_replacements(diff, replacements, |base_lines| {
            let names = names
                .iter()
                .filter(|name| base_lines.contains(&name.base_line));
            let name = names.min_by_key(|name| (name.their_line, &name.name))?;
            Some(ConflictCause::DanglingName {
                name: name.name.clone(),
                line: name.their_line,
            })
        });
    }
}

/// Marks the `replacements` that break the syntax of `merged` as conflicts. `versions` are base, ours and theirs.
fn reject_syntax_errors(
    language: Language,
    diff: &ThreeWayDiff,
    versions: [&str; 3],
    replacements: &mut [Replacement],
    merged: &mut String,
) {
    // The hunks near their changes are rejected first, and all others if that is not enough.
    for rejects_all in [false, true] {
        if merged == versions[2] {
            break;
        }
        let Some(cause) = find_syntax_conflict(language, versions, merged) else {
            break;
        };
        let rejects_all = rejects_all || cause == ConflictCause::UncheckedSyntax;
        *merged = reject_replacements(diff, replacements, |base_lines| {
            let nearby_lines = base_lines.start.saturating_sub(SUSPECT_DISTANCE_LINES)
                ..base_lines.end + SUSPECT_DISTANCE_LINES;
            (rejects_all || !diff.find_touching_hunks(&nearby_lines).is_empty())
                .then(|| cause.clone())
        });
    }
}

/// Gives each effective replacement the conflict that `find_cause` returns for its base lines. Returns the text with the others.
fn reject_replacements(
    diff: &ThreeWayDiff,
    replacements: &mut [Replacement],
    find_cause: impl Fn(&Range<usize>) -> Option<ConflictCause>,
) -> String {
    for replacement in replacements.iter_mut() {
        if replacement.conflict.is_none() && !is_without_effect(replacement, diff) {
            replacement.conflict = find_cause(&replacement.base_lines);
        }
    }
    apply_replacements(&diff.theirs, replacements, None)
}

fn build_report(
    diff: &ThreeWayDiff,
    replacements: &[Replacement],
    content: String,
) -> MergeReport<String> {
    let mut report = MergeReport {
        content,
        hunks: Vec::new(),
        adaptations: BTreeSet::new(),
    };
    for replacement in replacements {
        let status = match &replacement.conflict {
            Some(cause) => HunkStatus::Conflict(cause.clone()),
            None if is_without_effect(replacement, diff) => HunkStatus::AlreadyApplied,
            None => HunkStatus::Applied,
        };
        if status == HunkStatus::Applied {
            report
                .adaptations
                .extend(replacement.adaptations.iter().cloned());
        }
        report.hunks.extend(
            diff.our_hunks[replacement.hunk_indexes.clone()]
                .iter()
                .map(|hunk| MergedHunk {
                    lines: LineConflict {
                        base: hunk.old.clone(),
                        ours: hunk.new.clone(),
                        theirs: replacement.their_lines.clone(),
                    },
                    status: status.clone(),
                }),
        );
    }
    report.hunks.sort_by_key(|hunk| hunk.lines.base.start);
    report
}

fn is_without_effect(replacement: &Replacement, diff: &ThreeWayDiff) -> bool {
    replacement
        .text
        .split_inclusive('\n')
        .eq(diff.theirs[replacement.their_lines.clone()].iter().copied())
}
