//! Expands words: quotes, `~`, variables, braces, field splitting and globs.
//!
//! A word first becomes a pattern, in which a backslash precedes each quoted special character.

use std::path::Path;

use gix_glob::wildmatch::Mode;
use tree_sitter::Node;

use super::interpreter::{Interpreter, list_children};

/// Stands for text that is known only at run time. No path can contain it.
pub const UNKNOWN: &str = "\0";
/// Separates the fields of an unquoted variable.
const FIELD_SEPARATOR: &str = "\u{1f}";
const MAX_BRACE_EXPANSION_COUNT: usize = 1024;
/// A longer word is unknown, so that repeated assignments cannot grow a value exponentially.
const MAX_WORD_BYTES: usize = 64 << 10;

impl Interpreter<'_> {
    /// Returns the arguments that the word `node` expands to.
    pub(super) fn expand_word(&mut self, node: Node, script: &str) -> Vec<String> {
        let pattern = self.build_pattern(node, script, false);
        if pattern.is_empty() {
            return vec![pattern];
        }
        let alternatives = expand_braces(pattern);
        let fields = alternatives
            .iter()
            .flat_map(|alternative| alternative.split(FIELD_SEPARATOR))
            .filter(|field| !field.is_empty());
        fields
            .flat_map(|field| self.expand_glob(&self.expand_tilde(field)))
            .collect()
    }

    /// Returns the value that `node` assigns to a variable.
    pub(super) fn expand_value(&mut self, node: Node, script: &str) -> String {
        let pattern = self.build_pattern(node, script, true);
        unescape_pattern(&self.expand_tilde(&pattern))
    }

    fn build_pattern(&mut self, node: Node, script: &str, is_quoted: bool) -> String {
        let text = &script[node.byte_range()];
        let format_value = |value: &str| {
            if is_quoted {
                escape_text(value)
            } else {
                value
                    .replace('\\', "\\\\")
                    .replace([' ', '\t', '\n'], FIELD_SEPARATOR)
            }
        };
        let pattern = match node.kind() {
            "word" | "number" | "brace_expression" => text.into(),
            "raw_string" => escape_text(text.trim_matches('\'')),
            "ansi_c_string" if !text.contains('\\') => escape_text(text[1..].trim_matches('\'')),
            "concatenation" | "command_name" => list_children(node)
                .into_iter()
                .map(|child| self.build_pattern(child, script, is_quoted))
                .collect(),
            "string" => self.build_string_pattern(node, script),
            "simple_expansion" | "expansion" => {
                // In a string, the node can include the preceding whitespace.
                let (prefix, reference) = text.split_once('$').unwrap_or_default();
                escape_text(prefix) + &format_value(&self.expand_variable(reference))
            }
            "command_substitution" if matches!(text, "$(pwd)" | "`pwd`") => {
                format_value(self.get_variable("PWD"))
            }
            _ => {
                self.visit_node(node, script);
                UNKNOWN.into()
            }
        };
        if pattern.len() > MAX_WORD_BYTES {
            UNKNOWN.into()
        } else {
            pattern
        }
    }

    fn build_string_pattern(&mut self, node: Node, script: &str) -> String {
        let escape_literal = |start: usize, end: usize| {
            escape_text(
                &script
                    .get(start..end)
                    .unwrap_or_default()
                    .replace("\\\"", "\"")
                    .replace("\\$", "$")
                    .replace("\\`", "`")
                    .replace("\\\\", "\\"),
            )
        };
        let mut pattern = String::new();
        let mut offset = node.start_byte() + 1;
        for child in list_children(node)
            .into_iter()
            .filter(|child| child.kind() != "string_content")
        {
            pattern += &escape_literal(offset, child.start_byte());
            pattern += &self.build_pattern(child, script, true);
            offset = child.end_byte();
            if pattern.len() > MAX_WORD_BYTES {
                return UNKNOWN.into();
            }
        }
        pattern + &escape_literal(offset, node.end_byte().saturating_sub(1))
    }

    /// Expands `NAME`, `{NAME}`, `{NAME:?message}` and `{NAME:-default}`.
    fn expand_variable(&self, reference: &str) -> String {
        let reference = reference
            .strip_prefix('{')
            .and_then(|rest| rest.strip_suffix('}'))
            .unwrap_or(reference);
        let Some((name, default)) = reference.split_once(":-") else {
            return self
                .get_variable(
                    reference
                        .split_once(":?")
                        .map_or(reference, |(name, _)| name),
                )
                .into();
        };
        match self.variables.get(name).filter(|value| !value.is_empty()) {
            Some(value) => value.clone(),
            None => {
                let default = default.replace("$HOME", self.get_variable("HOME"));
                if default.contains(['$', '`', '"', '\'']) {
                    UNKNOWN.into()
                } else {
                    default
                }
            }
        }
    }

    pub(super) fn expand_tilde(&self, pattern: &str) -> String {
        match pattern.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                escape_text(self.get_variable("HOME")) + rest
            }
            _ => pattern.into(),
        }
    }

    /// Returns the paths that match `pattern`, or its literal text if there are none.
    fn expand_glob(&self, pattern: &str) -> Vec<String> {
        let has_wildcard =
            |pattern: &str| list_unescaped(pattern).any(|(_, character)| "*?[".contains(character));
        if !has_wildcard(pattern) {
            return vec![unescape_pattern(pattern)];
        }

        self.has_dynamic_words.set(true);
        let mut prefixes = vec![String::new()];
        for component in pattern.split_inclusive('/') {
            let name_pattern = component.trim_end_matches('/');
            if !has_wildcard(name_pattern) {
                prefixes
                    .iter_mut()
                    .for_each(|prefix| *prefix += &unescape_pattern(component));
                continue;
            }
            let separator = &component[name_pattern.len()..];
            let mut matches = Vec::new();
            for prefix in prefixes.iter().take_while(|_| !self.is_exhausted()) {
                let directory = Path::new(self.get_variable("PWD")).join(prefix);
                let is_match = |name: &String| {
                    (!name.starts_with('.') || name_pattern.starts_with('.'))
                        && matches_glob(name_pattern, name)
                        && (separator.is_empty()
                            || self.file_system.is_directory(&directory.join(name)))
                };
                matches.extend(
                    self.file_system
                        .list_names(&directory)
                        .into_iter()
                        .filter(is_match)
                        .map(|name| format!("{prefix}{name}{separator}")),
                );
            }
            prefixes = matches;
        }
        if prefixes.is_empty() {
            vec![unescape_pattern(pattern)]
        } else {
            prefixes
        }
    }
}

/// Returns whether `text` matches `pattern`, whose wildcards also match `/`.
pub fn matches_glob(pattern: &str, text: &str) -> bool {
    gix_glob::wildmatch(pattern.into(), text.into(), Mode::empty())
}

/// Expands each `{a,b}` and `{1..3}` in `pattern`.
fn expand_braces(pattern: String) -> Vec<String> {
    let mut pending = vec![pattern];
    let mut expansions = Vec::new();
    while let Some(pattern) = pending.pop() {
        match expand_first_brace(&pattern) {
            Some(alternatives) => pending.extend(alternatives.into_iter().rev()),
            None => expansions.push(pattern),
        }
        if pending.len() + expansions.len() > MAX_BRACE_EXPANSION_COUNT {
            return vec![UNKNOWN.into()];
        }
    }
    expansions
}

fn expand_first_brace(pattern: &str) -> Option<Vec<String>> {
    let (end, _) = list_unescaped(pattern).find(|(_, character)| *character == '}')?;
    let (start, _) = list_unescaped(&pattern[..end])
        .filter(|(_, character)| *character == '{')
        .last()?;
    let body = &pattern[start + 1..end];
    let alternatives: Vec<String> = if body.contains(',') {
        body.split(',')
            .take(MAX_BRACE_EXPANSION_COUNT + 1)
            .map(Into::into)
            .collect()
    } else {
        let (first, last) = body.split_once("..")?;
        let width = if first.starts_with('0') {
            first.len()
        } else {
            0
        };
        (first.parse::<u32>().ok()?..=last.parse().ok()?)
            .take(MAX_BRACE_EXPANSION_COUNT + 1)
            .map(|number| format!("{number:0width$}"))
            .collect()
    };
    Some(
        alternatives
            .iter()
            .map(|alternative| format!("{}{alternative}{}", &pattern[..start], &pattern[end + 1..]))
            .collect(),
    )
}

/// Lists the characters of `pattern` that no backslash precedes, with their offsets.
fn list_unescaped(pattern: &str) -> impl Iterator<Item = (usize, char)> {
    let mut is_escaped = false;
    pattern.char_indices().filter(move |(_, character)| {
        let was_escaped = is_escaped;
        is_escaped = !was_escaped && *character == '\\';
        !was_escaped
    })
}

fn escape_text(text: &str) -> String {
    text.chars()
        .flat_map(|character| {
            "\\*?[{}~"
                .contains(character)
                .then_some('\\')
                .into_iter()
                .chain([character])
        })
        .collect()
}

fn unescape_pattern(pattern: &str) -> String {
    let mut characters = pattern.chars();
    std::iter::from_fn(|| match characters.next()? {
        '\\' => characters.next(),
        character => Some(character),
    })
    .collect()
}
