//! Finds the effects of an edit that the model should check. Such an edit stays, since a later one may complete it.

use std::{fmt, path::Path};

use belay_syntax::{Language, find_syntax_errors, is_change_well_formed};
use belay_text::{
    diff::find_changed_region,
    encoding::{decode_for_display, is_text},
    lines::count_newlines,
};

use crate::notebook::list_cell_errors;

/// A larger file is not parsed, since the caller waits for the result.
const MAX_PARSED_BYTES: usize = 512 << 10;
/// A file with fewer lines is often rewritten completely.
const MIN_TRUNCATED_LINE_COUNT: usize = 30;
/// A file is truncated if it shrinks by more than this factor, in both lines and bytes.
const TRUNCATION_FACTOR: usize = 3;
/// Parts of the paths of JSON files whose readers accept trailing commas.
const JSONC_PATH_PARTS: [&str; 13] = [
    ".jsonc",
    "tsconfig",
    "jsconfig",
    ".vscode/",
    ".zed/",
    "/User/",
    "devcontainer",
    "eslintrc",
    "babelrc",
    "deno.json",
    "turbo.json",
    "appsettings",
    "opencode.json",
];

/// Its text quotes no content, so it is safe for an ignored or external file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EditWarning {
    /// `line` is 1-based. `old_error_count` is the number of errors that the parser reported before the edit.
    SyntaxError { line: usize, old_error_count: usize },
    /// In a notebook's code cell. `cell` counts all cells from 1, and `line` is 1-based in that cell.
    CellSyntaxError {
        cell: usize,
        line: usize,
        old_error_count: usize,
    },
    Truncation {
        old_line_count: usize,
        new_line_count: usize,
    },
}

impl fmt::Display for EditWarning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::SyntaxError { line, .. } => {
                write!(formatter, "the edit adds a syntax error near line {line}")
            }
            Self::CellSyntaxError { cell, line, .. } => {
                write!(
                    formatter,
                    "the edit adds a syntax error near line {line} of cell {cell}"
                )
            }
            Self::Truncation {
                old_line_count,
                new_line_count,
            } => write!(
                formatter,
                "the edit drops most of the file, leaving {new_line_count} of {old_line_count} lines"
            ),
        }
    }
}

/// Returns a warning if the change from `old` to `new` leaves less than a third of a text file.
pub fn find_truncation(old: &[u8], new: &[u8]) -> Option<EditWarning> {
    if new.len() * TRUNCATION_FACTOR >= old.len() || !is_text(old) {
        return None;
    }
    let [old_line_count, new_line_count] =
        [old, new].map(|bytes| bytes.split_inclusive(|byte| *byte == b'\n').count());
    (old_line_count >= MIN_TRUNCATED_LINE_COUNT
        && new_line_count * TRUNCATION_FACTOR < old_line_count)
        .then_some(EditWarning::Truncation {
            old_line_count,
            new_line_count,
        })
}

/// Returns a warning if `new` has more syntax errors than `old`, which is parsed only if `new` has any.
pub fn find_added_syntax_error(path: &Path, old: &[u8], new: &[u8]) -> Option<EditWarning> {
    if let Some(new_errors) = list_cell_errors(path, new) {
        let old_errors = list_cell_errors(path, old).unwrap_or_default();
        let error = new_errors
            .iter()
            .find(|error| old_errors.iter().all(|other| other.source != error.source))
            .filter(|_| new_errors.len() > old_errors.len())?;
        return Some(EditWarning::CellSyntaxError {
            cell: error.cell_index + 1,
            line: error.line_in_cell + 1,
            old_error_count: old_errors.len(),
        });
    }

    let language = Language::from_path(path).filter(|_| new.len() <= MAX_PARSED_BYTES)?;
    if let (Ok(old), Ok(new)) = (str::from_utf8(old), str::from_utf8(new))
        && is_change_well_formed(language, old, new)
    {
        return None;
    }
    let error_lines = list_error_lines(path, new).filter(|lines| !lines.is_empty())?;
    let old_error_count = list_error_lines(path, old)?.len();
    if error_lines.len() <= old_error_count {
        return None;
    }

    // Without a version that the grammar accepts, an error may be a construct that it does not know, such as a macro.
    let is_grammar_incomplete = matches!(language, Language::C | Language::Cpp | Language::Shell);
    let may_be_unknown_construct = old_error_count > 0 || old.is_empty() && is_grammar_incomplete;
    if may_be_unknown_construct && measure_bracket_imbalance(new) <= measure_bracket_imbalance(old)
    {
        return None;
    }

    // The parser can attribute an error to the start of the enclosing construct.
    let first_changed_line = count_newlines(&new[..find_changed_region(old, new, 0).start]);
    let line = error_lines
        .into_iter()
        .find(|line| *line >= first_changed_line);
    Some(EditWarning::SyntaxError {
        line: line.unwrap_or(first_changed_line) + 1,
        old_error_count,
    })
}

/// Returns the 0-based line of each syntax error, or `None` if `bytes` are a template or cannot be parsed.
pub fn list_error_lines(path: &Path, bytes: &[u8]) -> Option<Vec<usize>> {
    if let Some(errors) = list_cell_errors(path, bytes) {
        return Some(errors.iter().map(|error| error.line_in_file).collect());
    }
    let language = Language::from_path(path)?;
    if bytes.len() > MAX_PARSED_BYTES || !is_text(bytes) {
        return None;
    }
    let mut text = decode_for_display(bytes);
    if text.trim().is_empty() {
        return Some(Vec::new());
    }
    if language == Language::Json && is_jsonc(path, &text) {
        text = remove_trailing_commas(&text).into();
    }
    let error_lines = find_syntax_errors(language, &text)?;
    (error_lines.is_empty() || !is_template(language, &text)).then_some(error_lines)
}

/// Returns whether `text` has a directive of Jinja, Go templates, ERB or the like outside a string.
fn is_template(language: Language, text: &str) -> bool {
    let markers: &[&str] = match language {
        Language::Json => &["{{", "{%", "<%", "${"],
        Language::Toml | Language::Yaml => &["{{", "{%", "<%"],
        _ => &["{% ", "{%-", "<%", "{{ cookiecutter", "{{cookiecutter"],
    };
    let has_marker = |code: &str| {
        // `${{` is an expression of GitHub Actions, in valid YAML.
        let code = code.replace("${{", "");
        markers.iter().any(|marker| code.contains(marker))
    };
    text.lines().any(|line| {
        line.replace("\\\"", "")
            .split('"')
            .step_by(2)
            .any(has_marker)
    })
}

fn is_jsonc(path: &Path, text: &str) -> bool {
    let path = path.to_string_lossy();
    JSONC_PATH_PARTS.iter().any(|part| path.contains(part)) || text.lines().any(starts_with_comment)
}

fn starts_with_comment(text: &str) -> bool {
    let text = text.trim_start();
    text.starts_with("//") || text.starts_with("/*")
}

/// Removes each comma that only whitespace and comments separate from a closing bracket. Line numbers are preserved.
fn remove_trailing_commas(text: &str) -> String {
    let is_before_closing_bracket = |mut rest: &str| {
        while starts_with_comment(rest) {
            let terminator = if rest.trim_start().starts_with("//") {
                "\n"
            } else {
                "*/"
            };
            rest = rest
                .trim_start()
                .split_once(terminator)
                .map_or("", |(_, rest)| rest);
        }
        rest.trim_start().starts_with([']', '}'])
    };
    text.char_indices()
        .filter(|(index, character)| {
            *character != ',' || !is_before_closing_bracket(&text[index + 1..])
        })
        .map(|(_, character)| character)
        .collect()
}

/// Returns the number of brackets in `bytes` that have no counterpart, including those in strings and comments.
fn measure_bracket_imbalance(bytes: &[u8]) -> usize {
    let count_byte = |byte| memchr::memchr_iter(byte, bytes).count();
    [b"()", b"[]", b"{}"]
        .into_iter()
        .map(|&[open, close]| count_byte(open).abs_diff(count_byte(close)))
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_error_line(name: &str, old: &str, new: &str) -> Option<usize> {
        match find_added_syntax_error(Path::new(name), old.as_bytes(), new.as_bytes())? {
            EditWarning::SyntaxError { line, .. } => Some(line),
            _ => None,
        }
    }

    #[test]
    fn find_added_syntax_error_reports_line() {
        for (name, old, new) in [
            ("a.py", "a = 1\nb = f(2)\n", "a = 1\nb = f(2\n"),
            ("package.json", "{\n\"a\": 1\n}\n", "{\n\"a\": 1,\n}\n"),
            ("a.ipynb", "{\n\"cells\": []\n}\n", "{\n\"cells\": [\n}\n"),
            ("a.yml", "a: ${{ b }}\nc: [1]\n", "a: ${{ b }}\nc: [1\n"),
            ("a.toml", "a = 1\nb = 2\n", "a = 1\nb = \"2\n"),
            ("tsconfig.json", "{\n\"a\": 1,\n}\n", "{\n\"a\" 1,\n}\n"),
        ] {
            assert_eq!(find_error_line(name, old, new), Some(2), "{name}");
        }
    }

    #[test]
    fn find_added_syntax_error_ignores_dialects_and_existing_errors() {
        for (name, old, new) in [
            ("tsconfig.json", "{}", "{\"a\": [1,], // b\n}"),
            ("a.json", "{}", "{\n// b\n\"a\": 1,\n}"),
            ("a.json", "{}", "{\"a\": {{ value }}}"),
            (
                "a.yaml",
                "a: 1\n",
                "{{- if .Values.a }}\na: 1\n{{- end }}\n",
            ),
            ("a.py", "", "{% if a %}\nb = 1\n{% endif %}\n"),
            ("a.py", "f(\nb = 1\n", "f(\nb = 2\n"),
            (
                "a.c",
                "",
                "EXPORT API int CALL f(void) { each(a, b) { } }\n",
            ),
            ("a.txt", "", "f("),
        ] {
            assert_eq!(find_error_line(name, old, new), None, "{name}: {new}");
        }
    }

    #[test]
    fn find_truncation_requires_large_loss_of_lines_and_bytes() {
        let old = "line\n".repeat(60);
        let find = |new: &str| find_truncation(old.as_bytes(), new.as_bytes());
        let expected = EditWarning::Truncation {
            old_line_count: 60,
            new_line_count: 1,
        };
        assert_eq!(find("line\n"), Some(expected));
        assert_eq!(find(&"line\n".repeat(25)), None);
        assert_eq!(find(&"line ".repeat(60)), None);
        assert_eq!(find_truncation(&old.as_bytes()[..50], b""), None);
    }
}
