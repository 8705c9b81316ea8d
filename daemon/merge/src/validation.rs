//! Detects merges whose edits do not overlap, but whose result is broken.

use std::{ops::Range, time::Duration};

use belay_syntax::Language;
use belay_text::lines::{is_blank, measure_indent};
use foldhash::HashMap;

use crate::{
    ConflictCause,
    declarations::{Declaration, classify_declaration},
    document::Document,
    excerpts::omit_common_statements,
    renames::collect_words,
};

/// A timeout can refuse a valid merge, so it allows for a machine under load.
const PARSE_TIMEOUT: Duration = Duration::from_secs(15);
/// The number of characters by which two lines are recognized as the same, whatever a formatter did to their ends.
const LINE_PREFIX_LEN: usize = 6;

/// Returns why the syntax of `merged` is not acceptable, if it is not. `versions` are base, ours and theirs.
pub fn find_syntax_conflict(
    language: Language,
    [base, ours, theirs]: [&str; 3],
    merged: &str,
) -> Option<ConflictCause> {
    let versions = [base, ours, theirs, merged];
    let has_new_error = has_new_syntax_error(language, versions).or_else(|| {
        has_new_syntax_error(
            language,
            omit_common_statements(versions)
                .each_ref()
                .map(String::as_str),
        )
    });
    match has_new_error {
        Some(has_new_error) => has_new_error.then_some(ConflictCause::SyntaxError),
        None => Some(ConflictCause::UncheckedSyntax),
    }
}

/// Returns whether `merged` has a syntax error that neither side accounts for, or `None` if a parse exceeds its limits.
fn has_new_syntax_error(
    language: Language,
    [base, ours, theirs, merged]: [&str; 4],
) -> Option<bool> {
    let count_errors = |text| {
        Some(
            language
                .find_syntax_errors_within(text, PARSE_TIMEOUT)?
                .len(),
        )
    };
    let merged_count = count_errors(merged)?;
    if merged_count == 0 || merged_count <= count_errors(theirs)? {
        return Some(false);
    }

    // Our change can lead to a broken state on purpose. The count of errors in such a state is unreliable.
    let (base_count, our_count) = (count_errors(base)?, count_errors(ours)?);
    Some(our_count <= base_count && merged_count > our_count)
}

/// Returns whether their next line is new, and belongs to a block whose header `new_text` removes.
///
/// `new_text` replaces `their_lines`, which correspond to `base_lines`.
pub fn orphans_added_line(
    (base, base_lines): (&[&str], &Range<usize>),
    (theirs, their_lines): (&[&str], &Range<usize>),
    new_text: &str,
) -> bool {
    let has_text = |line: &&str| !is_blank(line);
    let Some(next_line) = theirs[their_lines.end..].iter().copied().find(has_text) else {
        return false;
    };
    let is_less_indented =
        |line: &str| has_text(&line) && measure_indent(line) < measure_indent(next_line);
    let get_prefix = |line: &str| {
        line.chars()
            .filter(|character| character.is_alphanumeric())
            .take(LINE_PREFIX_LEN)
            .collect::<String>()
    };
    let base_line = base[base_lines.end..].iter().copied().find(has_text);
    theirs[their_lines.clone()]
        .iter()
        .any(|line| is_less_indented(line))
        && !new_text.lines().any(is_less_indented)
        && base_line.is_none_or(|line| get_prefix(line) != get_prefix(next_line))
}

/// A name whose declaration our change removes, and that their version has begun to use.
pub struct DanglingName {
    pub name: String,
    /// The line of the declaration in the base.
    pub base_line: usize,
    /// The line of the use in their version.
    pub their_line: usize,
}

/// Finds the names that are declared in the base's `removed_lines`, are not in `ours`, and are used in `merged`.
pub fn find_dangling_names(
    [base, ours, theirs]: [&Document; 3],
    removed_lines: impl Iterator<Item = Range<usize>>,
    language: Language,
    merged: &str,
) -> Vec<DanglingName> {
    let our_words = collect_words(ours);
    let mut declarations: HashMap<&str, (usize, Declaration)> = HashMap::default();
    for index in removed_lines.flat_map(|lines| base.find_tokens(&lines)) {
        let name = base.get_token_text(index);
        if base.is_identifier(index)
            && !our_words.contains(name)
            && !declarations.contains_key(name)
        {
            declarations.extend(
                classify_removed_declaration(base, index)
                    .map(|declaration| (name, (index, declaration))),
            );
        }
    }
    if declarations.is_empty() {
        return Vec::new();
    }

    let merged = Document::new(Some(language), merged);
    let mut uses: HashMap<&str, Option<usize>> = HashMap::default();
    for index in (0..merged.tokens.len()).filter(|index| merged.is_code(*index)) {
        let name = merged.get_token_text(index);
        let Some((base_index, declaration)) = declarations.get(name) else {
            continue;
        };
        let is_member = merged.get_token_text(index.wrapping_sub(1)) == ".";
        let is_method = base.lines[base.tokens[*base_index].line].starts_with(char::is_whitespace)
            && *declaration == Declaration::Global
            && matches!(
                merged.get_token_text(index.wrapping_sub(2)),
                "self" | "this"
            );
        if classify_declaration(&merged, index).is_some() {
            uses.insert(name, None);
        } else if !is_member || is_method {
            uses.entry(name).or_insert(Some(index));
        }
    }

    let build_result = |(name, index): (&str, Option<usize>)| {
        let line_text = merged.lines[merged.tokens[index?].line];
        Some(DanglingName {
            name: name.into(),
            base_line: base.tokens[declarations[name].0].line,
            their_line: theirs.lines.iter().position(|line| *line == line_text)?,
        })
    };
    uses.into_iter().filter_map(build_result).collect()
}

/// Like [`classify_declaration`], but accepts a local name only at the start of its statement, unlike a keyword argument.
fn classify_removed_declaration(base: &Document, index: usize) -> Option<Declaration> {
    let declaration = classify_declaration(base, index)?;
    let previous = base.get_token_text(index.wrapping_sub(1));
    let is_statement =
        base.find_line_tokens(index).start == index && base.get_token_text(index + 1) == "=";
    let is_variable = is_statement || matches!(previous, "const" | "let" | "mut" | "var");
    let is_keyword = index == base.find_line_tokens(index).start && !is_statement;
    (!is_keyword && (declaration == Declaration::Global || is_variable)).then_some(declaration)
}
