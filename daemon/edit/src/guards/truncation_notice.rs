//! The `placeholder` guard for the notice with which a read tool marks truncated output.

use belay_proto::GuardKind;
use belay_syntax::FileType;
use belay_text::{diff::Hunk, lines::is_blank, work::charge_work};

use super::{
    Guard,
    input::GuardInput,
    placeholder::{MIN_LOST_LINES, count_content_lines},
    violation::GuardViolation,
};

const MAX_NOTICE_BYTES: usize = 300;
/// The prefixes of a line that contains only a notice.
const NOTICE_PREFIXES: [&str; 8] = [
    "[",
    "(",
    "<",
    "...",
    "…",
    "IMPORTANT: ",
    "Status: ",
    "content_hash: sha256:",
];
/// The phrases of a notice, in lowercase words. `0` is any number.
const NOTICE_PHRASES: [&str; 20] = [
    "showing lines 0",
    "0 more lines",
    "file has more lines",
    "end of file total 0 lines",
    "lines truncated",
    "line truncated",
    "chars truncated",
    "characters truncated",
    "bytes truncated",
    "tokens truncated",
    "content truncated",
    "output truncated",
    "file truncated",
    "truncated 0",
    "has been truncated",
    "truncated continue with lines",
    "omitted 0 of 0 lines",
    "0 lines omitted",
    "output capped at",
    "response clipped",
];
/// A truncated line keeps at least this many bytes before its notice.
const MIN_TRUNCATED_LINE_BYTES: usize = 80;

/// Detects a truncation notice in place of the content that the read tool omitted.
pub struct TruncationNoticeGuard;

impl Guard for TruncationNoticeGuard {
    fn find_violation(&self, input: &GuardInput) -> Option<GuardViolation> {
        if input.file_type == FileType::Patch {
            return None;
        }

        let (index, _) = input.iter_added_lines().find(|(index, hunk)| {
            is_new_notice(input, *index, hunk) || is_truncated_line(input, *index, hunk)
        })?;
        Some(input.build_violation(
            GuardKind::Placeholder,
            index..index + 1,
            "a read tool's truncation notice would be written in place of real text",
            "You have read only a part of the file. Read the rest, or edit only the lines that change.",
        ))
    }
}

/// Returns whether line `index` is a notice that replaces lines or ends a source file.
fn is_new_notice(input: &GuardInput, index: usize, hunk: &Hunk) -> bool {
    let line = input.new[index].trim();
    if !is_notice(line) {
        return false;
    }
    charge_work(input.old_text.len() / 8 + 16 * (hunk.old.len() + hunk.new.len()));

    let is_last_line = input.new[index + 1..].iter().all(|line| is_blank(line));
    let lost_count = (count_content_lines(&input.old[hunk.old.clone()]) + 1)
        .saturating_sub(count_content_lines(&input.new[hunk.new.clone()]));
    let is_misplaced = if is_last_line {
        lost_count >= MIN_LOST_LINES || input.language.is_some()
    } else {
        lost_count >= MIN_LOST_LINES && !input.is_fenced[index]
    };
    is_misplaced && !input.old_text.contains(line)
}

/// Returns whether line `index` is the start of a removed line, followed by a notice.
fn is_truncated_line(input: &GuardInput, index: usize, hunk: &Hunk) -> bool {
    let line = input.new[index].trim_end();
    let notice_start = line
        .ends_with([']', ')'])
        .then(|| line.rfind(['[', '(']))
        .flatten();
    let Some(notice_start) = notice_start.filter(|start| is_notice(&line[*start..])) else {
        return false;
    };

    let kept_text = line[..notice_start].trim_end_matches([' ', '.', '…']);
    charge_work(hunk.old.len() * (8 + kept_text.len() / 8));
    kept_text.len() >= MIN_TRUNCATED_LINE_BYTES
        && input.old[hunk.old.clone()].iter().any(|old_line| {
            old_line
                .strip_prefix(kept_text)
                .is_some_and(|rest| rest.contains(char::is_alphanumeric))
                && !old_line.contains(&line[notice_start..])
        })
}

/// Returns whether all of `text` is a notice, as opposed to code or markup that contains one.
fn is_notice(text: &str) -> bool {
    let is_delimited = NOTICE_PREFIXES
        .iter()
        .any(|prefix| text.starts_with(prefix));
    if !is_delimited
        || text.len() > MAX_NOTICE_BYTES
        || text.contains(['"', '{', '_']) && !text.starts_with("content_hash")
        || text.ends_with([',', ';'])
        || text.contains("](")
        || text.contains("</")
        || text.starts_with("<!--")
        || text[text.ceil_char_boundary(1)..].starts_with(['\'', '`'])
    {
        return false;
    }

    let words: Vec<String> = text
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(|word| match word.parse::<u64>() {
            Ok(_) => "0".into(),
            Err(_) => word.to_lowercase(),
        })
        .collect();
    let sentence = format!(" {} ", words.join(" "));
    sentence == " truncated "
        || NOTICE_PHRASES
            .iter()
            .any(|phrase| sentence.contains(&format!(" {phrase} ")))
}
