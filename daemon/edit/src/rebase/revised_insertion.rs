//! Detects an insertion that is sent again with a small change, which its unchanged anchor would accept.

use belay_syntax::comments::{parse_comment, strip_trailing_comment};
use belay_text::{
    diff::{self, find_changed_region},
    lines::{contains_text, is_blank},
    normalize::normalize_text,
    tokens::{find_token_spans, is_word_char, slice_spans},
};

use super::{
    TextOrigin,
    version_cache::{MAX_CROSS_CHECK_VERSIONS, VersionCache},
};
use crate::matching::{Match, Matcher};

/// The minimum share of common tokens in two versions of one insertion.
const MIN_COMMON_PERCENT: usize = 80;
/// The same for two single-line assignments to one name.
const MIN_COMMON_ASSIGNMENT_PERCENT: usize = 65;
/// Shorter insertions are similar by coincidence.
const MIN_INSERTED_BYTES: usize = 12;
const MAX_INSERTED_BYTES: usize = 64 << 10;
/// The number of lines by which two versions of one insertion may differ in length.
const MAX_LINE_COUNT_DIFFERENCE: usize = 2;
/// Where an insertion can be shifted without changing its result, this many positions are tried at each end.
const MAX_TRIED_POSITIONS: usize = 8;

/// Text that is inserted into `text` at `offset`.
struct Insertion<'a, 'i> {
    text: &'a str,
    offset: usize,
    inserted_text: &'i str,
    /// Whether the insertion follows its anchor, so that an earlier one would be after `offset`.
    follows_anchor: bool,
}

impl VersionCache<'_> {
    /// Returns the first line of the text that a recent change inserted at the same anchor, if the edit inserts a
    /// revision of that text.
    pub fn find_revised_insertion<'a>(
        &self,
        current: &Matcher<'a>,
        matched: &Match,
    ) -> Option<&'a str> {
        let anchor = Some(current.edit.target.trim()).filter(|anchor| !anchor.is_empty())?;
        let replacement = current.edit.replacement.trim();
        let appended = replacement.strip_prefix(anchor);
        let insertion = Insertion {
            text: current.text,
            offset: if appended.is_some() {
                matched.span.end
            } else {
                matched.span.start
            },
            inserted_text: appended.or_else(|| replacement.strip_suffix(anchor))?,
            follows_anchor: appended.is_some(),
        };
        insertion.find_earlier_draft(|lines| {
            let find_anchor = |matcher: &Matcher| {
                lacks_lines(matcher.text, current.text, lines)
                    .then(|| matcher.find_strict_match().ok().flatten())?
            };
            self.find_in_versions(current, MAX_CROSS_CHECK_VERSIONS, find_anchor)
                .is_some_and(|base| base.origin != TextOrigin::RequestStart)
        })
    }

    /// Like [`Self::find_revised_insertion`], for an edit of which only the texts `old` and `new` are known.
    pub fn find_revised_insertion_in_change<'a>(&self, old: &'a str, new: &str) -> Option<&'a str> {
        let size = new
            .len()
            .checked_sub(old.len())
            .filter(|size| *size <= MAX_INSERTED_BYTES)?;
        // The common prefix leaves the insertion at its last possible position.
        let last_offset = find_changed_region(old.as_bytes(), new.as_bytes(), 0).start;
        let mut offset = last_offset;
        if new.get(offset + size..) != Some(&old[offset..]) {
            return None;
        }
        let mut offsets = vec![offset];
        for line in old[..last_offset].split_inclusive('\n').rev() {
            if !new[..offset + size].ends_with(line) || last_offset - offset > size {
                break;
            }
            offset -= line.len();
            offsets.push(offset);
        }

        let first_offsets = offsets
            .iter()
            .rev()
            .take(MAX_TRIED_POSITIONS)
            .map(|offset| (*offset, true));
        let last_offsets = offsets
            .iter()
            .take(MAX_TRIED_POSITIONS)
            .map(|offset| (*offset, false));
        first_offsets
            .chain(last_offsets)
            .find_map(|(offset, follows_anchor)| {
                let insertion = Insertion {
                    text: old,
                    offset,
                    inserted_text: &new[offset..offset + size],
                    follows_anchor,
                };
                insertion.find_earlier_draft(|lines| {
                    // Without the anchor, only a version in which the neighbors of `lines` meet shows that they were inserted.
                    let (before_count, after_count) = if follows_anchor {
                        (0, lines.len())
                    } else {
                        (lines.len(), 0)
                    };
                    let neighbors = [
                        old[..offset]
                            .lines()
                            .filter(has_text)
                            .nth_back(before_count),
                        old[offset..].lines().filter(has_text).nth(after_count),
                    ];
                    self.iter_texts()
                        .take(MAX_CROSS_CHECK_VERSIONS)
                        .any(|version| {
                            lacks_lines(version, old, lines)
                                && has_adjacent_lines(version, neighbors)
                        })
                })
            })
    }
}

impl<'a> Insertion<'a, '_> {
    /// Returns the first of the adjacent lines that the insertion revises, if they satisfy `is_recently_added`.
    fn find_earlier_draft(&self, is_recently_added: impl Fn(&[&str]) -> bool) -> Option<&'a str> {
        let Self {
            text,
            offset,
            inserted_text,
            follows_anchor,
        } = *self;
        if !inserted_text.contains('\n')
            || !(MIN_INSERTED_BYTES..=MAX_INSERTED_BYTES).contains(&inserted_text.trim().len())
        {
            return None;
        }

        let inserted: Vec<&str> = inserted_text.lines().filter(has_text).collect();
        let min_count = inserted
            .len()
            .saturating_sub(MAX_LINE_COUNT_DIFFERENCE)
            .max(1);
        (min_count..=inserted.len() + MAX_LINE_COUNT_DIFFERENCE).find_map(|line_count| {
            let adjacent: Vec<&str> = if follows_anchor {
                text[offset..]
                    .lines()
                    .filter(has_text)
                    .take(line_count)
                    .collect()
            } else {
                let lines = text[..offset].lines().rev();
                let mut lines: Vec<_> = lines.filter(has_text).take(line_count).collect();
                lines.reverse();
                lines
            };
            (is_revision(text, &adjacent, &inserted) && is_recently_added(&adjacent))
                .then(|| adjacent[0])
        })
    }
}

fn has_text(line: &&str) -> bool {
    !is_blank(line)
}

/// Returns whether `text` has these two lines in a row, ignoring blank lines. `None` is its start or its end.
fn has_adjacent_lines(text: &str, [first, second]: [Option<&str>; 2]) -> bool {
    let mut previous = None;
    let mut lines = text.lines().filter(has_text).map(Some).chain([None]);
    lines.any(|line| std::mem::replace(&mut previous, line) == first && line == second)
}

/// Returns whether `version` lacks one of the `lines` of `current`, and is shorter by their size.
fn lacks_lines(version: &str, current: &str, lines: &[&str]) -> bool {
    let added_bytes: usize = lines.iter().map(|line| line.len()).sum();
    version.len() + added_bytes <= current.len()
        && lines
            .iter()
            .any(|line| !contains_text(version, line.trim()))
}

/// Returns whether `new` is a revision of `old`. Similar blocks with different names are siblings instead.
fn is_revision(text: &str, old: &[&str], new: &[&str]) -> bool {
    if old.iter().map(|line| line.len()).sum::<usize>() > 2 * MAX_INSERTED_BYTES {
        return false;
    }

    let [old_code, new_code] = [old, new].map(list_code_lines);
    let (Some(old_head), Some(new_head)) = (find_head(&old_code), find_head(&new_code)) else {
        return false;
    };
    let [old_tokens, new_tokens] = [&old_code, &new_code].map(|lines| list_tokens(lines));
    let hunks = diff::compute_hunks(&old_tokens, &new_tokens);
    let changed_count: usize = hunks
        .iter()
        .map(|hunk| hunk.old.len() + hunk.new.len())
        .sum();
    let common_percent = 100 - 100 * changed_count / (old_tokens.len() + new_tokens.len());

    let key = parse_assigned_name(new_head);
    let has_same_key = key.is_some() && key == parse_assigned_name(old_head);
    if has_same_key && old_code.len() == 1 && new_code.len() == 1 {
        return common_percent >= MIN_COMMON_ASSIGNMENT_PERCENT;
    }

    let contains_word = |tokens: &[Vec<u8>]| tokens.iter().flatten().any(u8::is_ascii_alphanumeric);
    let replaces_word = hunks.iter().any(|hunk| {
        contains_word(&old_tokens[hunk.old.clone()]) && contains_word(&new_tokens[hunk.new.clone()])
    });
    // A head that the file already repeats, as the entries of a list do, names no block.
    let has_same_name = || {
        (has_same_key || normalize_text(old_head) == normalize_text(new_head))
            && memchr::memmem::find_iter(text.as_bytes(), old_head)
                .nth(1)
                .is_none()
    };
    common_percent >= MIN_COMMON_PERCENT && (!replaces_word || has_same_name())
}

/// Returns `lines` without comments, unless they consist only of comments.
fn list_code_lines<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let code: Vec<&str> = lines
        .iter()
        .filter(|line| parse_comment(line).is_none())
        .map(|line| strip_trailing_comment(line))
        .collect();
    if code.is_empty() {
        lines.to_vec()
    } else {
        code
    }
}

/// Returns the line that names a block: the first one that has two words and is not an attribute.
fn find_head<'a>(lines: &[&'a str]) -> Option<&'a str> {
    lines.iter().map(|line| line.trim()).find(|line| {
        let mut words = line
            .split(|character| !is_word_char(character))
            .filter(|word| !word.is_empty());
        words.nth(1).is_some() && !line.starts_with('@') && !line.starts_with("#[")
    })
}

/// Returns the left side of a plain assignment whose value does not depend on it.
fn parse_assigned_name(line: &str) -> Option<&str> {
    let (name, value) = line.split_once('=')?;
    let is_name = name
        .chars()
        .all(|character| is_word_char(character) || " .$".contains(character));
    (is_name && !value.starts_with('>') && !value.contains('=') && !value.contains(name.trim()))
        .then(|| name.trim())
}

fn list_tokens(lines: &[&str]) -> Vec<Vec<u8>> {
    lines
        .iter()
        .flat_map(|line| slice_spans(line, &find_token_spans(line)))
        .map(normalize_text)
        .collect()
}
