//! Compares a target line with a file line. Formatting differences and typos have a cost, and a
//! difference in content prevents a match.

use std::borrow::Cow;

use belay_syntax::{
    comments::{parse_comment, strip_trailing_comment},
    definitions::parse_definition_name,
};
use belay_text::{
    Span, diff,
    normalize::normalize_text,
    tokens::{contains_word, find_token_spans, slice_spans},
    work::charge_work,
};
use foldhash::HashSet;

use crate::rewrite::MatchQuality;

const TYPO_COST: u32 = 2;
const UNCERTAIN_COST: u32 = 3;
/// The cost of a comment line with different words.
pub const REWORDED_COMMENT_COST: u32 = 5;
const MAX_TYPOS: usize = 2;
const MIN_TYPO_WORD_CHARS: usize = 5;

/// A line with its normalized bytes.
pub struct NormalizedLine<'a> {
    pub text: &'a str,
    pub normalized: Vec<u8>,
    pub is_comment: bool,
}

/// The result of a successful line comparison.
#[derive(Clone)]
pub struct LineSimilarity {
    pub cost: u32,
    pub quality: MatchQuality,
    /// The matched part of the file's line, or `None` for the whole line.
    pub part: Option<Span>,
}

/// The ends at which a target line may match only a part of a file line.
#[derive(Clone, Copy, Default)]
pub struct PartialEdges {
    pub at_start: bool,
    pub at_end: bool,
}

/// How certain it is that a one-letter difference is unintended.
#[derive(Clone, Copy, PartialEq)]
enum TypoKind {
    Certain,
    /// The words may be different identifiers, as `item` and `items` are.
    Uncertain,
}

impl<'a> NormalizedLine<'a> {
    /// Normalizes and classifies `text`.
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            normalized: normalize_text(text),
            is_comment: parse_comment(text).is_some(),
        }
    }

    /// Iterates over the alphanumeric runs of the line.
    pub fn iter_words(&self) -> impl Iterator<Item = &'a str> {
        self.text
            .split(|character: char| !character.is_alphanumeric())
            .filter(|word| !word.is_empty())
    }

    /// Returns whether at least half of the distinct words are common to both lines, ignoring case.
    pub fn shares_most_words(&self, other: &Self) -> bool {
        let [left, right]: [HashSet<String>; 2] =
            [self, other].map(|line| line.iter_words().map(str::to_lowercase).collect());
        2 * left.intersection(&right).count() >= left.len().max(right.len())
    }
}

/// Returns the similarity of two lines, or `None` if their content differs.
///
/// A misspelled word costs more if it occurs in `file_text`.
pub fn compare_lines(
    target_line: &NormalizedLine,
    file_line: &NormalizedLine,
    partial_edges: PartialEdges,
    file_text: &str,
) -> Option<LineSimilarity> {
    charge_work(100 + 2 * (target_line.text.len() + file_line.text.len()));
    let build_similarity = |cost, fit| {
        Some(LineSimilarity {
            cost,
            quality: fit,
            part: None,
        })
    };
    if target_line.normalized == file_line.normalized {
        return build_similarity(0, MatchQuality::Equivalent);
    }

    let is_longer = file_line.normalized.len() + MAX_TYPOS > target_line.normalized.len();
    if target_line
        .normalized
        .len()
        .abs_diff(file_line.normalized.len())
        <= MAX_TYPOS
        || (partial_edges.at_start || partial_edges.at_end) && is_longer
    {
        let similarity = compare_words(target_line.text, file_line.text, partial_edges, file_text);
        if similarity.is_some() {
            return similarity;
        }
    }

    if collapse_rule_characters(&target_line.normalized)
        .eq(collapse_rule_characters(&file_line.normalized))
    {
        return build_similarity(
            1,
            MatchQuality::Approximate("with a horizontal rule of a different length"),
        );
    }

    let is_example = |line: &NormalizedLine| line.is_comment && line.normalized.ends_with(b";");
    if differs_in_names(target_line, file_line) || is_example(target_line) && is_example(file_line)
    {
        return None;
    } else if target_line.is_comment && file_line.is_comment {
        return build_similarity(
            REWORDED_COMMENT_COST,
            MatchQuality::Approximate("with a reworded comment"),
        );
    }

    let [target_code, file_code] =
        [target_line, file_line].map(|line| normalize_text(strip_trailing_comment(line.text)));
    let strip_separator = |code: &[u8]| {
        code.strip_suffix(b";")
            .or(code.strip_suffix(b","))
            .unwrap_or(code)
            .to_vec()
    };

    let is_abbreviated = target_line
        .normalized
        .strip_suffix(b"...")
        .is_some_and(|prefix| prefix.len() >= 20 && file_line.normalized.starts_with(prefix));
    match () {
        _ if target_code == file_code && !target_code.is_empty() => build_similarity(
            UNCERTAIN_COST,
            MatchQuality::Approximate("with a different trailing comment"),
        ),
        _ if target_code.len() != file_code.len()
            && strip_separator(&target_code) == strip_separator(&file_code) =>
        {
            build_similarity(
                UNCERTAIN_COST,
                MatchQuality::Approximate("with different trailing punctuation"),
            )
        }
        _ if is_abbreviated => build_similarity(
            UNCERTAIN_COST,
            MatchQuality::Approximate("with a shortened line"),
        ),
        _ => None,
    }
}

/// Limits each run of dashes or similar characters to three, since models do not reproduce their
/// length.
fn collapse_rule_characters(normalized: &[u8]) -> impl Iterator<Item = &[u8]> {
    normalized
        .chunk_by(|left, right| left == right && b"-=_*~".contains(left))
        .map(|run| &run[..run.len().min(3)])
}

/// Returns whether the lines differ only in identifiers or numbers. Such comments differ in
/// meaning, and not in wording.
fn differs_in_names(target_line: &NormalizedLine, file_line: &NormalizedLine) -> bool {
    let [left, right] =
        [target_line, file_line].map(|line| slice_spans(line.text, &find_token_spans(line.text)));
    let is_identifier = |word: &str| {
        word.contains(|character: char| character == '_' || character.is_numeric())
            || word.chars().skip(1).any(char::is_uppercase)
    };
    let iter_differences = || {
        left.iter()
            .zip(&right)
            .filter(|(left, right)| left != right)
    };
    left.len() == right.len()
        && iter_differences().all(|(left, right)| is_identifier(left) || is_identifier(right))
}

/// Compares two lines token by token, allowing [`MAX_TYPOS`] typos. The target must align at
/// exactly one position.
fn compare_words(
    target_line: &str,
    file_line: &str,
    partial_edges: PartialEdges,
    file_text: &str,
) -> Option<LineSimilarity> {
    let file_spans = find_token_spans(file_line);
    let file_words = slice_spans(file_line, &file_spans);
    let target_words = slice_spans(target_line, &find_token_spans(target_line));
    let extra_count = file_words.len().checked_sub(target_words.len())?;

    let start_indexes = match (partial_edges.at_start, partial_edges.at_end) {
        (true, true) => 0..=extra_count,
        (true, false) => extra_count..=extra_count,
        (false, false) if extra_count > 0 => return None,
        (false, _) => 0..=0,
    };

    let mut alignments = start_indexes
        .filter_map(|start| Some((start, list_typos(&target_words, &file_words[start..])?)));
    let (start, typos) = alignments.next().filter(|_| alignments.next().is_none())?;

    // A word that occurs elsewhere in the file may be a different identifier, and not a typo.
    let uncertain_count = typos
        .iter()
        .filter(|(word, kind)| *kind == TypoKind::Uncertain || contains_word(file_text, word))
        .count() as u32;
    if !typos.is_empty() && define_singular_and_plural(target_line, file_line) {
        return None;
    }

    let quality = match (typos.len(), uncertain_count) {
        (0, _) => MatchQuality::Equivalent,
        (_, 0) => MatchQuality::Typo,
        _ => MatchQuality::Approximate("with a misspelled word"),
    };

    let is_partial = extra_count > 0;
    Some(LineSimilarity {
        cost: TYPO_COST * typos.len() as u32 + uncertain_count + u32::from(is_partial),
        quality,
        part: is_partial
            .then(|| file_spans[start].start..file_spans[start + target_words.len() - 1].end),
    })
}

/// Lists the target words that differ from their file word. Returns `None` if one is not a typo, or
/// if there are more than [`MAX_TYPOS`].
fn list_typos<'a>(
    target_words: &[&'a str],
    file_words: &[&str],
) -> Option<Vec<(&'a str, TypoKind)>> {
    let differences = target_words
        .iter()
        .zip(file_words)
        .inspect(|_| charge_work(8))
        .filter(|(left, right)| left != right && normalize_text(left) != normalize_text(right));
    let typos: Vec<_> = differences
        .take(MAX_TYPOS + 1)
        .map(|(target_word, file_word)| {
            Some((*target_word, classify_typo(target_word, file_word)?))
        })
        .collect::<Option<_>>()?;
    (typos.len() <= MAX_TYPOS).then_some(typos)
}

/// Returns whether the lines define different functions such as `delete_user` and `delete_users`.
fn define_singular_and_plural(target_line: &str, file_line: &str) -> bool {
    let names = parse_definition_name(target_line).zip(parse_definition_name(file_line));
    names.is_some_and(|(left, right)| {
        left != right && left.trim_end_matches('s') == right.trim_end_matches('s')
    })
}

/// Classifies a difference of one deleted, inserted, substituted or transposed letter. Returns
/// `None` for any other difference, including one in a digit or in the first letter, as in `get`
/// and `set`.
fn classify_typo(left: &str, right: &str) -> Option<TypoKind> {
    if left.len().abs_diff(right.len()) > 4 || left.len() > 100 {
        return None;
    }

    let [left, right]: [Cow<[char]>; 2] = [left, right].map(|word| word.chars().collect());
    let (prefix_len, suffix_len) = diff::measure_common_affixes(&left, &right);
    let left_diff = &left[prefix_len..left.len() - suffix_len];
    let right_diff = &right[prefix_len..right.len() - suffix_len];
    let is_transposition = left_diff.len() == 2
        && right_diff.len() == 2
        && left_diff[0] == right_diff[1]
        && left_diff[1] == right_diff[0];

    let has_only_letters = left_diff
        .iter()
        .chain(right_diff)
        .all(|character| character.is_alphabetic() || *character == '_');
    if !(is_transposition || left_diff.len().max(right_diff.len()) == 1)
        || !has_only_letters
        || prefix_len == 0
        || left.len().max(right.len()) < MIN_TYPO_WORD_CHARS
    {
        return None;
    }

    // `ifndef` and `ifneq` are the negations of `ifdef` and `ifeq`.
    let follows_if = || {
        matches!(
            &*String::from_iter(&left[..prefix_len]).to_lowercase(),
            "if" | "elif" | "elsif" | "elseif"
        )
    };

    if matches!(
        (left_diff, right_diff),
        ([], ['n' | 'N']) | (['n' | 'N'], [])
    ) && follows_if()
    {
        return None;
    }

    let is_substitution = left_diff.len() == 1
        && right_diff.len() == 1
        && !left_diff[0].eq_ignore_ascii_case(&right_diff[0]);
    let part_start = left[..prefix_len]
        .iter()
        .rposition(|character| !character.is_lowercase())
        .map_or(0, |index| index + usize::from(left[index] == '_'));

    // The first letter of each part of a compound name is also significant: `size_x` and `size_y`,
    // `onGet` and `onSet`.
    if is_substitution && (prefix_len == part_start || left_diff[0].is_uppercase()) {
        return None;
    }

    let is_at_word_end = left
        .get(left.len() - suffix_len)
        .is_none_or(|next| !next.is_lowercase())
        && !is_transposition;
    let is_suffix_letter = left_diff
        .iter()
        .chain(right_diff)
        .any(|character| matches!(character, 's' | 'd' | 'r' | 'n'));

    let is_doubled_letter = left_diff
        .iter()
        .chain(right_diff)
        .all(|character| *character == left[prefix_len - 1]);
    let may_be_intended = is_at_word_end
        && prefix_len > 2
        && !is_doubled_letter
        && (is_suffix_letter || is_substitution || suffix_len == 0);
    Some(if may_be_intended {
        TypoKind::Uncertain
    } else {
        TypoKind::Certain
    })
}
