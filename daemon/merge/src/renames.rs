//! Detects renamed identifiers, and applies the renames to another version.
//!
//! A rename replaces every remaining use of a name, in the file or in one block, with a name that did not occur before.

use std::{collections::BTreeMap, ops::Range};

use belay_syntax::Language;
use belay_text::{
    diff::compute_hunks,
    lines::{is_blank, measure_indent},
};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::{
    declarations::{Declaration, classify_declaration},
    document::Document,
};

/// A longer sequence of replaced tokens is rewritten code.
const MAX_REPLACED_TOKENS: usize = 3;
/// Bounds the time for a file whose names were all replaced, as by a minifier.
const MAX_RENAME_COUNT: usize = 1000;

#[derive(Clone, Debug)]
pub struct Rename {
    pub old_name: String,
    pub new_name: String,
    /// The lines of the old version in which the name was renamed, or `None` for all.
    pub lines: Option<Range<usize>>,
    /// The lines of the old version in which a use was replaced.
    pub replaced_lines: Vec<usize>,
    pub is_declared: bool,
    includes_text: bool,
    includes_members: bool,
}

/// Returns the renames that lead from `old` to `new`.
pub fn find_renames(language: Option<Language>, old: &Document, new: &Document) -> Vec<Rename> {
    let (replacements, retained_flags) = match_identifiers(old, new);
    let mut uses_by_name: HashMap<&str, Vec<usize>> = replacements
        .iter()
        .flat_map(|(old_name, new_names)| new_names.keys().chain([old_name]))
        .map(|name| (*name, Vec::new()))
        .collect();
    if uses_by_name.is_empty() {
        return Vec::new();
    }
    for index in 0..old.tokens.len() {
        if let Some(indexes) = uses_by_name.get_mut(old.get_token_text(index)) {
            indexes.push(index);
        }
    }

    let mut renames = Vec::new();
    for (old_name, mut new_names) in replacements.into_iter().take(MAX_RENAME_COUNT) {
        new_names.retain(|new_name, _| uses_by_name[new_name].is_empty());
        // Rewritten code beside the rename can pair the name with others by coincidence.
        let total_count: usize = new_names.values().map(Vec::len).sum();
        let Some((new_name, mut replaced)) = new_names
            .into_iter()
            .find(|(_, indexes)| 3 * indexes.len() > 2 * total_count)
        else {
            continue;
        };
        replaced.sort_unstable();
        let retained: Vec<usize> = uses_by_name[old_name]
            .iter()
            .copied()
            .filter(|index| retained_flags[*index])
            .collect();
        let is_declared = replaced
            .iter()
            .any(|index| classify_declaration(old, *index).is_some());
        let is_code = language.is_some_and(Language::is_code)
            && replaced.iter().any(|index| old.is_code(*index));
        let is_compound =
            old_name.contains('_') || old_name.chars().skip(1).any(char::is_uppercase);
        let is_consistent = replaced.len() > 1 && (is_code || is_compound)
            || is_code && is_declared && uses_by_name[old_name].len() == 1 + retained.len();
        if !is_consistent {
            continue;
        }

        let is_member = |index: &usize| old.get_token_text(index.wrapping_sub(1)) == ".";
        let mut rename = Rename {
            old_name: old_name.into(),
            new_name: new_name.into(),
            lines: None,
            replaced_lines: replaced
                .iter()
                .map(|index| old.tokens[*index].line)
                .collect(),
            is_declared,
            includes_text: retained.iter().all(|index| old.is_code(*index)),
            includes_members: replaced.iter().any(is_member) || !retained.iter().any(is_member),
        };
        if retained
            .iter()
            .any(|index| rename.covers_token(old, *index))
        {
            rename.lines = Some(find_enclosing_block(
                old,
                rename.replaced_lines[0],
                rename.replaced_lines[replaced.len() - 1],
            ));
            if !is_declared
                || retained
                    .iter()
                    .any(|index| rename.covers_token(old, *index))
            {
                continue;
            }
        }
        renames.push(rename);
    }
    renames
}

/// Returns the old and the new name of each function, type or import that was renamed throughout the file `old`.
pub fn list_renamed_globals(language: Language, old: &str, new: &str) -> Vec<(String, String)> {
    let [old, new] = [old, new].map(|text| Document::new(Some(language), text));
    let mut renames = find_renames(Some(language), &old, &new);
    renames.retain(|rename| {
        rename.lines.is_none()
            && rename
                .replaced_lines
                .iter()
                .dedup()
                .flat_map(|line| old.find_tokens(&(*line..line + 1)))
                .any(|index| {
                    old.get_token_text(index) == rename.old_name
                        && classify_declaration(&old, index) == Some(Declaration::Global)
                })
    });
    renames
        .into_iter()
        .map(|rename| (rename.old_name, rename.new_name))
        .collect()
}

/// Returns the text of `document` with `renames` applied.
pub fn apply_renames(document: &Document, renames: &[Rename]) -> String {
    let renames: HashMap<&str, &Rename> = renames
        .iter()
        .map(|rename| (&*rename.old_name, rename))
        .collect();
    let mut text = String::with_capacity(document.text.len());
    let mut offset = 0;
    for (index, token) in document.tokens.iter().enumerate() {
        if let Some(rename) = renames
            .get(document.get_text(token))
            .filter(|rename| rename.covers_token(document, index))
        {
            text.extend([&document.text[offset..token.span.start], &rename.new_name]);
            offset = token.span.end;
        }
    }
    text + &document.text[offset..]
}

/// Returns the texts of the tokens of `document`.
pub fn collect_words<'a>(document: &Document<'a>) -> HashSet<&'a str> {
    document
        .tokens
        .iter()
        .map(|token| document.get_text(token))
        .collect()
}

impl Rename {
    fn covers_token(&self, document: &Document, index: usize) -> bool {
        self.lines
            .as_ref()
            .is_none_or(|lines| lines.contains(&document.tokens[index].line))
            && (self.includes_text || document.is_code(index))
            && (self.includes_members || document.get_token_text(index.wrapping_sub(1)) != ".")
    }
}

/// The indexes of the replaced tokens, by old name and new name.
type Replacements<'a> = BTreeMap<&'a str, BTreeMap<&'a str, Vec<usize>>>;

/// Returns the identifiers that `new` replaces one for one, and for each token of `old` whether `new` retains it.
fn match_identifiers<'a>(old: &Document<'a>, new: &Document<'a>) -> (Replacements<'a>, Vec<bool>) {
    let mut replacements = Replacements::new();
    let mut retained_flags = vec![true; old.tokens.len()];
    let mut old_indexes: Vec<usize> = (0..old.tokens.len()).collect();
    let mut new_indexes: Vec<usize> = (0..new.tokens.len()).collect();
    // The second pass compares the removed text with the added text, which finds the renames in a moved block.
    for is_last_pass in [false, true] {
        let list_keys = |document: &Document, indexes: &[usize]| {
            indexes
                .iter()
                .map(|index| document.keys[*index])
                .collect::<Vec<_>>()
        };
        let mut unmatched = (Vec::new(), Vec::new());
        for hunk in compute_hunks(&list_keys(old, &old_indexes), &list_keys(new, &new_indexes)) {
            let (removed, added) = (&old_indexes[hunk.old], &new_indexes[hunk.new]);
            let pairs = || removed.iter().copied().zip(added.iter().copied());
            let is_replacement = removed.len() == added.len()
                && removed.len() <= MAX_REPLACED_TOKENS
                && pairs().all(|(old_index, new_index)| {
                    old.is_identifier(old_index) && new.is_identifier(new_index)
                });
            if is_replacement {
                for (old_index, new_index) in pairs() {
                    let new_names = replacements
                        .entry(old.get_token_text(old_index))
                        .or_default();
                    new_names
                        .entry(new.get_token_text(new_index))
                        .or_default()
                        .push(old_index);
                }
            } else {
                unmatched.0.extend(removed);
                unmatched.1.extend(added);
            }
            if is_replacement || is_last_pass {
                removed
                    .iter()
                    .for_each(|index| retained_flags[*index] = false);
            }
        }
        (old_indexes, new_indexes) = unmatched;
    }
    (replacements, retained_flags)
}

/// Returns the lines of the innermost indented block that contains `first_line` and `last_line`, from `first_line` on.
fn find_enclosing_block(document: &Document, first_line: usize, last_line: usize) -> Range<usize> {
    let list_indents = |lines: Range<usize>| {
        document.lines[lines]
            .iter()
            .filter(|line| !is_blank(line))
            .map(|line| measure_indent(line))
    };
    let first_indent = measure_indent(document.lines[first_line]);
    // If the first line is a signature, the block is its body.
    let indent = match list_indents(first_line + 1..last_line + 1).min() {
        Some(indent) if indent > first_indent => first_indent + 1,
        indent => indent.unwrap_or(first_indent),
    };
    let following = document.lines[last_line + 1..].iter();
    first_line
        ..last_line
            + 1
            + following
                .take_while(|line| is_blank(line) || measure_indent(line) >= indent)
                .count()
}
