//! Corrects an exact match whose target and replacement differ in their leading or trailing
//! whitespace. A literal replacement would corrupt an adjacent line.

use belay_syntax::comments::strip_trailing_comment;
use belay_text::lines::{
    detect_terminator, find_line_end, find_line_start, get_indent, is_blank, measure_indent,
    split_lines, strip_terminator,
};

use super::TargetVariant;
use crate::buffer::Splice;

/// Adjusts the literal `splice` in place. Returns a note if the adjustment should be reported.
pub fn adjust_boundaries(
    text: &str,
    splice: &mut Splice,
    variant: &TargetVariant,
) -> Option<&'static str> {
    preserve_line_suffix(text, splice, variant);
    let next_line = &text[splice.span.end..find_line_end(text, splice.span.end)];
    let ends_line = variant.target.ends_with('\n');
    let is_join = variant.target.trim_end() == variant.replacement;
    let would_join = ends_line
        && !is_join
        && splice
            .text
            .ends_with(|character: char| !character.is_whitespace())
        && !is_blank(next_line);
    if would_join {
        splice.text += detect_terminator(text, splice.span.start);
    }

    let line_start = find_line_start(text, splice.span.start);
    let indent = Some(&text[line_start..splice.span.start])
        .filter(|prefix| !prefix.is_empty() && is_blank(prefix));
    let deletes_lines = ends_line && splice.text.is_empty() && !is_join;
    let would_duplicate_indent =
        indent.is_some_and(|indent| deletes_lines || repeats_indentation(indent, variant));
    if would_duplicate_indent {
        splice.span.start = line_start;
    }
    would_duplicate_indent
        .then_some("with its indentation")
        .or(would_join.then_some("keeping the line break after it"))
}

/// Returns whether the replacement starts with the indentation that the target omits. Only its
/// other lines distinguish that from an intended deeper indentation.
fn repeats_indentation(
    indent: &str,
    TargetVariant {
        target,
        replacement,
        ..
    }: &TargetVariant,
) -> bool {
    let list_depths = |text: &str| {
        text.lines()
            .skip(1)
            .filter(|line| !is_blank(line))
            .map(measure_indent)
            .collect::<Vec<_>>()
    };

    let file_depth = measure_indent(indent);
    let target_depths = list_depths(target);
    let replacement_depths = list_depths(replacement);
    let keeps_depth = replacement_depths
        .iter()
        .min()
        .is_some_and(|replacement_depths| {
            replacement_depths <= target_depths.iter().min().unwrap_or(&file_depth)
        });

    let opens_block = replacement
        .lines()
        .next()
        .is_some_and(|first_line| first_line.trim_end().ends_with([':', '{']));
    let would_flatten_block = opens_block
        && replacement_depths
            .first()
            .is_some_and(|second_depth| *second_depth <= 2 * file_depth);

    let only_indents = target.trim() == replacement.trim();
    get_indent(target).is_empty()
        && get_indent(replacement) == indent
        && !only_indents
        && (keeps_depth || would_flatten_block)
}

/// Keeps trailing whitespace or a trailing comment on the target's last line when the edit adds
/// lines after that line.
fn preserve_line_suffix(text: &str, splice: &mut Splice, variant: &TargetVariant) {
    let suffix = strip_terminator(&text[splice.span.end..find_line_end(text, splice.span.end)]);
    let last_target_line = variant.target.rsplit('\n').next().unwrap_or_default();
    if suffix.is_empty()
        || is_blank(last_target_line)
        || splice.text.lines().last() == Some(last_target_line)
        || !splice.text.contains('\n')
        || !is_blank(strip_trailing_comment(suffix))
    {
        return;
    }

    let lines = split_lines(&splice.text);
    if let Some(index) = lines
        .iter()
        .rposition(|line| strip_terminator(line) == last_target_line)
    {
        let start: usize = lines[..index].iter().map(|line| line.len()).sum();
        splice
            .text
            .insert_str(start + last_target_line.len(), suffix);
        splice.span.end += suffix.len();
    }
}
