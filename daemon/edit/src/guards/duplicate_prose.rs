//! The `duplicate` guard for prose: a repeated paragraph, sentence or heading, or a revised
//! paragraph next to its previous version.

use std::ops::Range;

use belay_proto::GuardKind;
use belay_text::{diff, lines::is_blank, work::charge_work};
use foldhash::HashSet;
use unicode_segmentation::UnicodeSegmentation;

use super::{Guard, duplicate::DUPLICATE_ADVICE, input::GuardInput, violation::GuardViolation};

/// Shorter paragraphs and sentences repeat by coincidence.
const MIN_WORDS: usize = 8;
/// The minimum share of common words in two versions of one paragraph.
const NEAR_DUPLICATE_PERCENT: usize = 62;
/// The maximum distance, in paragraphs, between two identical paragraphs.
const MAX_DUPLICATE_DISTANCE: usize = 6;
/// The maximum distance, in paragraphs, between two versions of one paragraph.
const MAX_NEAR_DUPLICATE_DISTANCE: usize = 1;

struct Paragraph {
    lines: Range<usize>,
    text: String,
    words: Vec<String>,
    is_new: bool,
    is_heading: bool,
    /// False for lists, tables and code, whose entries are similar by design.
    is_body_text: bool,
}

/// Detects repeated sections, paragraphs and sentences.
pub struct DuplicateProseGuard;

impl Guard for DuplicateProseGuard {
    fn find_violation(&self, input: &GuardInput) -> Option<GuardViolation> {
        if !input.is_prose() || input.old_text.is_empty() {
            return None;
        }

        let paragraphs = split_paragraphs(input);
        let old_text = join_words(&input.old);
        let build_violation = |left: &Paragraph, right: &Paragraph, message| {
            Some(input.build_violation(
                GuardKind::Duplicate,
                left.lines.start.min(right.lines.start)..left.lines.end.max(right.lines.end),
                message,
                DUPLICATE_ADVICE,
            ))
        };
        paragraphs
            .iter()
            .enumerate()
            .filter(|(_, other)| other.is_new)
            .find_map(|(index, new)| {
                if new.is_heading {
                    let is_peer = |other: &&Paragraph| {
                        charge_work(8);
                        other.is_heading
                            && get_heading_level(&other.text) <= get_heading_level(&new.text)
                    };

                    let peers = [
                        paragraphs[..index].iter().rfind(is_peer),
                        paragraphs[index + 1..].iter().find(is_peer),
                    ];
                    let duplicate = peers
                        .into_iter()
                        .flatten()
                        .find(|other| other.text == new.text)?;

                    let count_copies = |lines: &[&str]| {
                        lines.iter().filter(|line| line.trim() == new.text).count()
                    };
                    charge_work(8 * input.old.len());
                    return build_violation(new, duplicate, "the section would occur twice")
                        .filter(|_| count_copies(&input.old) == 1);
                }
                if new.is_body_text && repeats_sentence(&new.text, &old_text) {
                    return build_violation(
                        new,
                        new,
                        "a sentence would occur twice in its paragraph",
                    );
                }

                let in_section = |other: &&Paragraph| !other.is_heading;
                let preceding = paragraphs[..index]
                    .iter()
                    .rev()
                    .take_while(in_section)
                    .take(MAX_DUPLICATE_DISTANCE)
                    .enumerate();

                let following = paragraphs[index + 1..]
                    .iter()
                    .take_while(in_section)
                    .take(MAX_DUPLICATE_DISTANCE)
                    .enumerate();
                let is_comparable =
                    |other: &Paragraph| other.is_body_text && other.words.len() >= MIN_WORDS;
                preceding
                    .chain(following)
                    .filter(|(_, old)| is_comparable(new) && is_comparable(old))
                    .find_map(|(distance, old)| {
                        if old.text == new.text {
                            charge_work(old_text.len() / 4);
                            build_violation(new, old, "the paragraph would occur twice")
                                .filter(|_| old_text.matches(&old.text).count() == 1)
                        } else {
                            let is_revision = distance < MAX_NEAR_DUPLICATE_DISTANCE
                                && !old.is_new
                                && is_pure_insertion(input, new)
                                && are_near_duplicates(new, old);
                            build_violation(
                                new,
                                old,
                                "a revised paragraph would be adjacent to its previous version",
                            )
                            .filter(|_| is_revision)
                        }
                    })
            })
    }
}

/// Splits the new lines at blank lines and headings.
fn split_paragraphs(input: &GuardInput) -> Vec<Paragraph> {
    let is_heading =
        |index: usize| !input.is_fenced[index] && get_heading_level(input.new[index]) > 0;
    let non_blank_indexes: Vec<usize> = (0..input.new.len())
        .filter(|index| !is_blank(input.new[*index]))
        .collect();
    let runs = non_blank_indexes
        .chunk_by(|left, right| left + 1 == *right && !is_heading(*left) && !is_heading(*right));

    let build_paragraph = |run: &[usize]| {
        let lines = run[0]..run[run.len() - 1] + 1;
        let text = join_words(&input.new[lines.clone()]);
        let is_structured = |line: &&str| {
            line.starts_with("    ")
                || line.trim_start().starts_with(|character: char| {
                    "-*+|<[>!".contains(character) && !line.starts_with("**")
                        || character.is_ascii_digit() && line.contains(". ")
                })
        };

        let is_body_text =
            !input.is_fenced[run[0]] && !input.new[lines.clone()].iter().any(is_structured);
        let words = if is_body_text {
            text.unicode_words().map(str::to_lowercase).collect()
        } else {
            Vec::new()
        };
        Paragraph {
            is_new: run.iter().any(|index| input.is_added(*index)),
            is_heading: is_heading(run[0]),
            is_body_text,
            lines,
            text,
            words,
        }
    };
    runs.map(build_paragraph).collect()
}

/// Returns whether `paragraph` was added without replacing any text.
fn is_pure_insertion(input: &GuardInput, paragraph: &Paragraph) -> bool {
    let contains_paragraph = |hunk: &&diff::Hunk| {
        hunk.new.start <= paragraph.lines.start && paragraph.lines.end <= hunk.new.end
    };
    input
        .hunks
        .get(
            input
                .hunks
                .partition_point(|hunk| hunk.new.end < paragraph.lines.end),
        )
        .filter(contains_paragraph)
        .is_some_and(|hunk| {
            input.old[hunk.old.clone()]
                .iter()
                .all(|line| is_blank(line))
        })
}

/// Returns whether two paragraphs are versions of one. Paragraphs that differ in code spans or
/// numbers are parallel statements instead.
fn are_near_duplicates(left: &Paragraph, right: &Paragraph) -> bool {
    let [left_words, right_words] =
        [left, right].map(|paragraph| paragraph.words.iter().collect::<HashSet<_>>());
    let collect_literals = |paragraph: &Paragraph| {
        let code = paragraph
            .text
            .split('`')
            .skip(1)
            .step_by(2)
            .map(str::to_owned);
        code.chain(
            paragraph
                .words
                .iter()
                .filter(|word| word.contains(char::is_numeric))
                .cloned(),
        )
        .collect::<HashSet<_>>()
    };

    let left_literals = collect_literals(left);
    let right_literals = collect_literals(right);
    200 * left_words.intersection(&right_words).count()
        >= NEAR_DUPLICATE_PERCENT * (left_words.len() + right_words.len())
        && (left_literals.is_subset(&right_literals) || right_literals.is_subset(&left_literals))
}

/// Returns whether `paragraph` repeats a sentence that occurred once in `old_text`.
fn repeats_sentence(paragraph: &str, old_text: &str) -> bool {
    let mut seen = HashSet::default();
    let sentences = paragraph
        .unicode_sentences()
        .map(str::trim)
        .filter(|sentence| sentence.unicode_words().count() >= MIN_WORDS - 2);
    let repeated = sentences
        .into_iter()
        .find(|sentence| !seen.insert(*sentence));
    repeated
        .inspect(|_| charge_work(old_text.len() / 4))
        .is_some_and(|sentence| old_text.matches(sentence).count() == 1)
}

/// Joins the words of `lines` with single spaces.
fn join_words(lines: &[&str]) -> String {
    lines
        .iter()
        .flat_map(|line| line.split_whitespace())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Returns the level of a Markdown heading, or 0 for any other line.
fn get_heading_level(line: &str) -> usize {
    line.split_once(' ')
        .filter(|(prefix, _)| prefix.bytes().all(|byte| byte == b'#'))
        .map_or(0, |(prefix, _)| prefix.len())
}
