//! Finds syntax errors. A grammar reports constructs that it does not know too, so callers compare two versions.

use std::time::{Duration, Instant};

use tree_sitter::Node;

use crate::{Language, parser::parse_text};

const PARSE_TIMEOUT: Duration = Duration::from_secs(2);
/// Keywords that continue a statement. Without that statement, a grammar takes them for identifiers.
const CONTINUATION_KEYWORDS: [&str; 4] = ["else", "elif", "except", "finally"];

/// Returns the 0-based line of each syntax error in order, or `None` if `text` is too large or too slow to parse.
pub fn find_syntax_errors(language: Language, text: &str) -> Option<Vec<usize>> {
    language.find_syntax_errors_within(text, PARSE_TIMEOUT)
}

impl Language {
    /// Like [`find_syntax_errors`], but abandons the parse after `timeout`.
    pub fn find_syntax_errors_within(self, text: &str, timeout: Duration) -> Option<Vec<usize>> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let tree = parse_text(self, text, Instant::now() + timeout)?;
        let mut lines = Vec::new();
        let mut cursor = tree.walk();
        loop {
            let node = cursor.node();
            if node.is_error() || node.is_missing() || is_orphaned_keyword(self, node, text) {
                lines.push(node.start_position().row);
            } else if self == Language::Python {
                lines.extend(find_python_layout_error(node, text));
            }

            if !node.is_error() && cursor.goto_first_child() {
                continue;
            }
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    // An error can be in a token that the tree does not show.
                    if lines.is_empty() && tree.root_node().has_error() {
                        lines.push(0);
                    }
                    lines.sort_unstable();
                    return Some(lines);
                }
            }
        }
    }
}

fn is_orphaned_keyword(language: Language, node: Node, text: &str) -> bool {
    let keywords = match language {
        Language::Python => &CONTINUATION_KEYWORDS[..],
        _ if language.is_code() => &CONTINUATION_KEYWORDS[..1],
        _ => return false,
    };
    node.byte_range().len() <= "finally".len()
        && text
            .get(node.byte_range())
            .is_some_and(|word| keywords.contains(&word))
        && matches!(node.kind(), "identifier" | "type_identifier")
}

/// Returns the line of an indentation error among the children of `node`. Python's grammar tolerates these.
fn find_python_layout_error(node: Node, text: &str) -> Option<usize> {
    let kind = node.kind();
    if !matches!(
        kind,
        "module" | "block" | "if_statement" | "try_statement" | "for_statement" | "while_statement"
    ) {
        return None;
    }
    let mut cursor = node.walk();
    let children: Vec<Node> = node
        .named_children(&mut cursor)
        .filter(|child| !child.is_extra())
        .collect();
    let is_clause = |child: &&Node| child.kind().ends_with("_clause");
    if kind == "block" && children.is_empty()
        || kind == "try_statement" && !children.iter().any(|child| is_clause(&child))
    {
        return Some(node.start_position().row);
    }

    let expected_column = match kind {
        "module" => 0,
        "block" => children[0].start_position().column,
        _ => node.start_position().column,
    };
    let starts_line = |child: &Node| {
        let line_start = child.start_byte() - child.start_position().column;
        text.as_bytes()[line_start..child.start_byte()]
            .trim_ascii()
            .is_empty()
    };
    children
        .iter()
        .filter(|child| matches!(kind, "module" | "block") || is_clause(child))
        .find(|child| child.start_position().column != expected_column && starts_line(child))
        .map(|child| child.start_position().row)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn count_errors(file_name: &str, text: &str) -> usize {
        let language = Language::from_path(Path::new(file_name)).unwrap();
        find_syntax_errors(language, text).unwrap().len()
    }

    #[test]
    fn find_syntax_errors_detects_missing_last_delimiter_in_each_language() {
        for (file_name, text) in [
            ("a.c", "int f(void) { return 1; }"),
            ("a.cpp", "namespace n { auto x = 1; }"),
            ("a.cs", "class A { int X => 1; }"),
            ("a.go", "package a\nfunc f() { g() }"),
            ("a.java", "class A { int x; }"),
            ("a.jsx", "const a = <b>{c}</b>"),
            ("a.json", "{\"a\": [1]}"),
            ("a.php", "<?php function f() { return 1; }"),
            ("a.py", "x = f(1)"),
            ("Gemfile", "gem('a')"),
            ("a.rs", "fn f() { g(); }"),
            ("a.sh", "f() { g; }"),
            ("a.toml", "a = [1]"),
            ("a.tsx", "const a: T = <b>{c}</b>"),
            ("a.ts", "function f<T>(a: T) { }"),
            ("a.yml", "a: [1]"),
        ] {
            assert_eq!(
                count_errors(file_name, &format!("{text}\n")),
                0,
                "{file_name}"
            );
            assert_ne!(
                count_errors(file_name, &format!("{}\n", &text[..text.len() - 1])),
                0,
                "{file_name}"
            );
        }
    }

    #[test]
    fn find_syntax_errors_detects_python_layout_errors() {
        assert_eq!(
            count_errors(
                "a.py",
                "if a: b; c\nelse:\n  # note\n    d\n    e = (1,\n 2)\n"
            ),
            0
        );
        for text in [
            "a\n    b\n",
            "def f():\n    a\n        b\n",
            "def f():\nb\n",
            "try:\n    a\nb\n",
            "def f():\n    a\n    except E:\n        b\n",
            "a\nelse:\n    b\n",
        ] {
            assert_ne!(count_errors("a.py", text), 0, "{text}");
        }
    }
}
