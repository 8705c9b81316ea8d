//! Recognizes the declarations of names by the tokens around them.

use crate::{
    document::Document,
    imports::{ImportList, is_import_line},
};

const DEFINITION_KEYWORDS: [&str; 13] = [
    "class",
    "def",
    "define",
    "enum",
    "fn",
    "func",
    "function",
    "interface",
    "mod",
    "static",
    "struct",
    "trait",
    "type",
];
const BINDING_KEYWORDS: [&str; 7] = ["as", "const", "for", "lambda", "let", "mut", "var"];

#[derive(Clone, Copy, PartialEq)]
pub enum Declaration {
    /// A function, a type, an import or a top-level variable, which the whole file can use.
    Global,
    /// An indented assignment or binding, or a parameter.
    Local,
}

/// Returns how the identifier at `index` is declared there, or `None` if it is only used.
pub fn classify_declaration(document: &Document, index: usize) -> Option<Declaration> {
    if !document.is_code(index) {
        return None;
    }
    let [previous, next, after_next] =
        [index.wrapping_sub(1), index + 1, index + 2].map(|index| document.get_token_text(index));
    let line = document.tokens[index].line;
    let line_tokens = document.find_line_tokens(index);
    let is_last_in_path =
        !matches!(next, "." | ":" | "as" | "import") || index + 1 == line_tokens.end;
    let is_imported = || {
        is_import_line(document.lines[line])
            || ImportList::find_enclosing(document, &(line..line + 1)).is_some()
    };
    if DEFINITION_KEYWORDS.contains(&previous) && index > line_tokens.start
        || is_last_in_path
            && index
                > line_tokens
                    .start
                    .saturating_sub(usize::from(!is_import_line(document.lines[line])))
            && is_imported()
    {
        return Some(Declaration::Global);
    }

    let is_assigned =
        previous != "." && (next == "=" && after_next != "=" || next == ":" && after_next != ":");
    let is_in_signature = line_tokens.clone().take(4).any(|index| {
        matches!(
            document.get_token_text(index),
            "def" | "fn" | "func" | "function"
        )
    });
    let is_bound =
        BINDING_KEYWORDS.contains(&previous) || is_assigned || is_in_signature || next == "in";
    is_bound.then(|| {
        match document.lines[line].starts_with(char::is_whitespace) || is_in_signature {
            true => Declaration::Local,
            false => Declaration::Global,
        }
    })
}
