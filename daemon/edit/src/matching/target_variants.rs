//! Derives alternative interpretations of a target, which are tried only if it does not match as
//! written.

use belay_text::lines::{is_blank, split_lines, strip_terminator};

use super::TargetVariant;
use crate::{
    TextEdit,
    gutter::{strip_gutters, strip_matching_gutters},
    placeholder::classify_placeholder,
};

/// Iterates over the variants of `edit`, starting with the unmodified text.
pub fn generate_variants(edit: &TextEdit) -> impl Iterator<Item = TargetVariant<'_>> {
    let strip_one_layer = |variant: &TargetVariant| {
        [
            remove_escapes,
            remove_line_numbers,
            remove_code_fence,
            decode_html_entities,
            remove_outer_placeholders,
        ]
        .iter()
        .find_map(|transform| transform(variant))
    };

    let layers = std::iter::successors(Some(TargetVariant::from_edit(edit)), move |variant| {
        strip_one_layer(variant)
    });
    let may_be_partial = edit.hunk.as_ref().is_some_and(|hunk| hunk.may_be_partial);
    layers
        .take(4)
        .chain(may_be_partial.then(|| build_partial_line_variant(edit)))
}

impl TargetVariant<'_> {
    /// Returns a variant with the given texts, or `None` if `target` is unchanged or blank.
    fn derive_variant(
        &self,
        note: &'static str,
        target: String,
        replacement: String,
    ) -> Option<TargetVariant<'static>> {
        let notes = self.notes.iter().copied().chain([note]).collect();
        let variant = TargetVariant {
            target: target.into(),
            replacement: replacement.into(),
            notes,
            line: self.line,
            is_whole_lines: self.is_whole_lines,
        };
        (variant.target != self.target && !is_blank(&variant.target)).then_some(variant)
    }

    fn map_texts(
        &self,
        note: &'static str,
        transform: impl Fn(&str) -> String,
    ) -> Option<TargetVariant<'static>> {
        self.derive_variant(note, transform(&self.target), transform(&self.replacement))
    }
}

/// Treats a single-line block as a part of a line.
fn build_partial_line_variant(edit: &TextEdit) -> TargetVariant<'_> {
    let [target, replacement] =
        [&edit.target, &edit.replacement].map(|text| strip_terminator(text).into());
    TargetVariant {
        target,
        replacement,
        is_whole_lines: false,
        notes: vec!["as part of a line"],
        ..TargetVariant::from_edit(edit)
    }
}

/// Removes line number prefixes, and uses the first number as the line hint.
fn remove_line_numbers(variant: &TargetVariant) -> Option<TargetVariant<'static>> {
    let (target, line) = strip_gutters(&variant.target)?;
    let replacement = strip_matching_gutters(&variant.replacement, &variant.target);
    Some(TargetVariant {
        line: Some(line),
        ..variant.derive_variant("without its line numbers", target, replacement)?
    })
}

/// Removes one layer of backslash escapes. In a text with real line breaks, `\n`, `\r` and `\t` are
/// preserved.
fn remove_escapes(variant: &TargetVariant) -> Option<TargetVariant<'static>> {
    let is_single_line = |text: &str| !strip_terminator(text).contains('\n');
    let is_target_single_line = is_single_line(&variant.target);
    let unescape = |text: &str| {
        let mut unescaped = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('\\') {
            let parse_unicode_escape = || {
                char::from_u32(u32::from_str_radix(after.strip_prefix('u')?.get(..4)?, 16).ok()?)
            };
            let (character, len) = match after.chars().next() {
                Some(character @ ('"' | '\'' | '`' | '\\')) => (character, 1),
                Some('n') if is_target_single_line && is_single_line(text) => ('\n', 1),
                Some('r') if is_target_single_line && is_single_line(text) => ('\r', 1),
                Some('t') if is_target_single_line && is_single_line(text) => ('\t', 1),
                _ => parse_unicode_escape().map_or(('\\', 0), |character| (character, 5)),
            };
            unescaped.extend(before.chars().chain([character]));
            rest = &after[len..];
        }
        unescaped + rest
    };

    // If the target has escaped line breaks and the replacement has real ones, the replacement is
    // not escaped.
    let is_replacement_literal = is_target_single_line
        && variant.target.contains("\\n")
        && !is_single_line(&variant.replacement);
    let replacement = if is_replacement_literal {
        variant.replacement.to_string()
    } else {
        unescape(&variant.replacement)
    };

    let target = unescape(&variant.target);
    // Source code also contains backslashes. A text can be escaped as a whole only if it has no
    // unescaped quote.
    let has_unescaped_quote = variant
        .target
        .replace("\\\\", "")
        .replace("\\\"", "")
        .contains('"');
    variant
        .derive_variant("without a second layer of escaping", target, replacement)
        .filter(|_| !has_unescaped_quote || is_target_single_line && variant.target.contains("\\n"))
}

fn decode_html_entities(variant: &TargetVariant) -> Option<TargetVariant<'static>> {
    const ENTITIES: [(&str, &str); 7] = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&#39;", "'"),
        ("&#x27;", "'"),
        ("&apos;", "'"),
        ("&amp;", "&"),
    ];

    let decode = |text: &str| {
        ENTITIES
            .iter()
            .fold(text.to_owned(), |text, (entity, character)| {
                text.replace(entity, character)
            })
    };
    variant
        .map_texts("without HTML entities", decode)
        .filter(|_| !variant.target.contains('<'))
}

fn remove_code_fence(variant: &TargetVariant) -> Option<TargetVariant<'static>> {
    let strip_fence = |text: &str| {
        Some(
            text.trim()
                .strip_prefix("```")?
                .split_once('\n')?
                .1
                .strip_suffix("```")?
                .to_owned(),
        )
    };
    variant.derive_variant(
        "without its fence",
        strip_fence(&variant.target)?,
        strip_fence(&variant.replacement)?,
    )
}

/// Removes a first or last line that is a placeholder in both texts.
fn remove_outer_placeholders(variant: &TargetVariant) -> Option<TargetVariant<'static>> {
    let mut old = split_lines(&variant.target);
    let mut new = split_lines(&variant.replacement);
    let is_placeholder =
        |line: Option<&&str>| line.is_some_and(|line| classify_placeholder(line).is_some());
    if is_placeholder(old.last()) && is_placeholder(new.last()) {
        old = old[..old.len() - 1].into();
        new = new[..new.len() - 1].into();
    }

    if is_placeholder(old.first()) && is_placeholder(new.first()) {
        old = old[1..].into();
        new = new[1..].into();
    }
    variant.derive_variant(
        "without the placeholders around it",
        old.concat(),
        new.concat(),
    )
}
