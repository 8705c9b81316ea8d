//! Parses SEARCH/REPLACE blocks, in the dialects of Aider, Cline and Roo.

use std::path::{Path, PathBuf};

use belay_proto::RequestError;
use belay_syntax::COMMON_EXTENSIONS;

use super::{is_fence, resolve_path, validate_surrounding_text};
use crate::{Edit, FileOperation, FileRequest, HunkHints, RequestFormat, Result, TextEdit};

const FORMAT_HELP: &str = "A block is the file's path on a line of its own, `<<<<<<< SEARCH`, the old lines, `=======`, the new \
    lines, and `>>>>>>> REPLACE`.";

/// Returns the number of marker characters if `line` starts a block.
pub fn measure_start_marker(line: &str) -> Option<usize> {
    measure_marker(line, ['<', '-'], "SEARCH")
}

/// Returns whether `line` ends a block.
pub fn is_end_marker(line: &str) -> bool {
    measure_marker(line, ['>', '+'], "REPLACE").is_some()
}

fn measure_marker(line: &str, marker_chars: [char; 2], keyword: &str) -> Option<usize> {
    let run = line
        .trim()
        .trim_end_matches('>')
        .strip_suffix(keyword)?
        .trim_end();
    (run.len() >= 3
        && marker_chars
            .iter()
            .any(|marker_char| run.chars().all(|character| character == *marker_char)))
    .then_some(run.len())
}

/// Parses each block in `lines` into a request with one edit.
pub fn parse(lines: &[&str], default_path: Option<&Path>) -> Result<Vec<FileRequest>> {
    let mut files = Vec::new();
    let mut rest = lines;
    let mut path = None;
    while let Some(start) = rest
        .iter()
        .position(|line| measure_start_marker(line).is_some())
    {
        validate_surrounding_text(&rest[..start])?;
        let named_path = find_preceding_path(&rest[..start]);
        let heading = iter_last_lines(&rest[..start])
            .find(|line| !is_fence(line))
            .map(strip_markup)
            .unwrap_or_default();
        let format = RequestFormat::SearchReplace {
            heading: heading.into(),
            is_inherited: named_path.is_none() && path.is_some(),
        };
        path =
            named_path.map_or_else(|| inherit_path(&rest[..start], path), |path| Ok(Some(path)))?;

        let path = resolve_path(path.clone(), default_path, FORMAT_HELP)?;
        let (edit, line_count) = parse_block(&rest[start..])
            .map_err(|error| error.with_suggestion(FORMAT_HELP).with_path(&path))?;
        files.push(FileRequest {
            format,
            ..FileRequest::new(path, FileOperation::Edit(vec![Edit::Text(edit)]))
        });
        rest = &rest[start + line_count..];
    }
    validate_surrounding_text(rest).map(|()| files)
}

/// Returns the previous block's path for a block without one. It is an error if the preceding text
/// mentions another file.
fn inherit_path(lines: &[&str], previous: Option<PathBuf>) -> Result<Option<PathBuf>> {
    let Some(path) = &previous else {
        return Ok(None);
    };

    let words = iter_last_lines(lines).flat_map(|line| {
        line.split(|character: char| !character.is_alphanumeric() && !"._-/(".contains(character))
    });
    let is_code = |word: &&str| {
        ["self.", "this.", "//", "Node."]
            .iter()
            .any(|prefix| word.starts_with(prefix))
    };

    let is_other_file = |word: &&Path| {
        let is_file_extension = |extension| {
            path.extension() == Some(extension)
                || COMMON_EXTENSIONS.iter().any(|known| *known == extension)
        };
        word.extension().is_some_and(is_file_extension) && !path.ends_with(word)
    };

    match words
        .filter(|word| !is_code(word))
        .map(|word| Path::new(word.trim_start_matches('(').trim_end_matches('.')))
        .find(is_other_file)
    {
        Some(other) => {
            let message = format!(
                "it is ambiguous whether a block is for {} or for {}",
                path.display(),
                other.display()
            );
            Err(RequestError::invalid_request(message).with_suggestion(FORMAT_HELP))
        }
        None => Ok(previous),
    }
}

/// Iterates backward over the last three non-blank lines.
fn iter_last_lines<'a>(lines: &[&'a str]) -> impl Iterator<Item = &'a str> {
    lines
        .iter()
        .rev()
        .map(|line| line.trim())
        .filter(|line| !line.is_empty())
        .take(3)
}

/// Parses the block at the start of `lines`. Also returns the number of lines that it occupies.
fn parse_block(lines: &[&str]) -> Result<(TextEdit, usize)> {
    let next_start = lines[1..]
        .iter()
        .position(|line| measure_start_marker(line).is_some())
        .map_or(lines.len(), |index| index + 1);
    let end_marker = lines[..next_start]
        .iter()
        .position(|line| is_end_marker(line));

    let is_divider = |index: &usize| {
        lines[*index].trim().len() >= 3 && lines[*index].trim().bytes().all(|byte| byte == b'=')
    };

    let mut dividers: Vec<usize> = (1..end_marker.unwrap_or(next_start))
        .filter(is_divider)
        .collect();
    // Prefer a divider of the start marker's length, since another one may underline a heading.
    if dividers
        .iter()
        .any(|index| Some(lines[*index].trim().len()) == measure_start_marker(lines[0]))
    {
        dividers.retain(|index| Some(lines[*index].trim().len()) == measure_start_marker(lines[0]));
    }

    let is_wrapper = |line: &str| is_fence(line) || line.trim() == "</diff>";
    let (divider, end) = match (dividers.as_slice(), end_marker) {
        (&[divider], Some(end)) | (&[divider, end], None) => (divider, end),
        (&[divider, second], Some(end)) if second + 1 == end => (divider, second),
        (&[divider], None) => {
            match (divider..next_start)
                .rfind(|index| is_wrapper(lines[*index]))
                .filter(|_| next_start == lines.len())
            {
                Some(end) => (divider, end),
                None => {
                    return Err(RequestError::invalid_request(
                        "a block has no REPLACE marker, so it may be truncated",
                    ));
                }
            }
        }
        ([], _) => return Err(RequestError::invalid_request("a block has no `=======`")),
        _ => {
            return Err(RequestError::invalid_request(
                "a block has several `=======` lines: put `\\` before those that are text",
            ));
        }
    };

    let mut old = &lines[1..divider];
    let mut line = None;
    while let Some((name, number)) = old
        .first()
        .and_then(|text| text.trim().strip_prefix(':')?.split_once("_line:"))
    {
        line = line.or(number.trim().parse().ok().filter(|_| name == "start"));
        old = &old[1..];
    }

    if old.first().is_some_and(|text| text.trim() == "-------")
        && (old.len() < divider - 1 || old.len() > 1 && lines[0].starts_with('<'))
    {
        old = &old[1..];
    }

    let join_lines = |lines: &[&str]| {
        lines
            .iter()
            .flat_map(|line| [unescape_marker(line), "\n"])
            .collect::<String>()
    };

    let target = Some(join_lines(old))
        .filter(|target| !target.trim().is_empty())
        .unwrap_or_default();
    let hunk = (!target.is_empty()).then(|| HunkHints {
        line,
        may_be_partial: true,
        ..HunkHints::default()
    });
    Ok((
        TextEdit {
            target,
            replacement: join_lines(&lines[divider + 1..end]),
            hunk,
            ..TextEdit::default()
        },
        end_marker.unwrap_or(end) + 1,
    ))
}

/// Removes the backslash with which Roo escapes a marker that is content.
fn unescape_marker(line: &str) -> &str {
    let is_marker = |rest: &&str| {
        ["<<<<<<<", "=======", ">>>>>>>", "-------"]
            .iter()
            .any(|marker| rest.starts_with(marker))
    };
    line.strip_prefix('\\').filter(is_marker).unwrap_or(line)
}

/// Removes Markdown markup and a label such as `File:` from a heading.
fn strip_markup(line: &str) -> &str {
    let stripped = line
        .trim_start_matches(['#', '*', '`', ' '])
        .trim_end_matches(['*', '`', ':']);
    let unlabeled = ["File:", "file:", "Path:", "path:", "//"]
        .iter()
        .find_map(|label| stripped.strip_prefix(label));
    unlabeled.unwrap_or(stripped).trim_matches(['*', '`', ' '])
}

/// Finds the path in the lines before a block, which may include code fences.
fn find_preceding_path(lines: &[&str]) -> Option<PathBuf> {
    let looks_like_path = |name: &&str| {
        let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| {
            (1..=10).contains(&extension.len())
                && extension.chars().all(char::is_alphanumeric)
                && extension.contains(char::is_alphabetic)
        });
        let is_dotfile = name.strip_prefix('.').is_some_and(|rest| {
            rest.starts_with(char::is_alphabetic)
                && rest
                    .chars()
                    .all(|character| character.is_alphanumeric() || "._-".contains(character))
        });
        has_extension || is_dotfile || name.contains('/') && !name.contains([' ', '<'])
    };

    let path = iter_last_lines(lines).find_map(|line| {
        if let Some((_, tagged)) = line.split_once("<path>") {
            return tagged.split_once("</path>").map(|(name, _)| name.trim());
        } else if is_fence(line) {
            return line
                .trim_start_matches(['`', '~'])
                .rsplit([' ', ':', '='])
                .next()
                .map(|word| word.trim_matches('"'))
                .filter(looks_like_path);
        }

        let stripped = strip_markup(line);
        let is_sentence = stripped.contains(' ')
            && (line.ends_with(':') || stripped.contains('`') || stripped.matches(' ').count() > 3);
        let is_one_word = !stripped.is_empty()
            && stripped
                .chars()
                .all(|character| character.is_alphanumeric() || "_-".contains(character))
            && !line.ends_with(':');

        let mut mentioned_paths = line
            .split(['`', ' '])
            .map(|word| word.trim_matches([':', ',', '*']))
            .filter(looks_like_path)
            .filter(|word| !word.contains('('));
        let only_path = mentioned_paths
            .next()
            .filter(|_| mentioned_paths.next().is_none() && line.ends_with(':'));

        // For example `notes.c++` or `libz.so.1`.
        let is_dotted_word = stripped.trim_end_matches('.') == stripped
            && stripped.contains('.')
            && stripped.contains(char::is_alphabetic)
            && stripped
                .chars()
                .all(|character| character.is_alphanumeric() || "._-+~@#".contains(character));
        if is_sentence {
            only_path
        } else {
            Some(stripped).filter(|word| looks_like_path(word) || is_one_word || is_dotted_word)
        }
    });
    path.map(PathBuf::from)
}
