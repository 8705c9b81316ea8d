//! Infers from the matched lines how the request's indentation maps to the file's, and applies that
//! mapping to new lines.

use belay_text::{
    lines::{get_indent, is_blank},
    work::charge_work,
};
use foldhash::{HashMap, HashMapExt};

use super::{
    alignment::{AlignedRange, Alignment, MatchQuality},
    build_unsafe_match_error,
};
use crate::Result;

/// The indentation of one line in the target and in the file.
type IndentPair<'a> = (&'a str, &'a str);

/// A mapping from the request's indentation to the file's.
pub enum IndentMapping<'a> {
    /// Each line starts with `file_prefix` in the file where it starts with `target_prefix` in the
    /// request.
    Shift {
        target_prefix: &'a str,
        file_prefix: &'a str,
    },
    /// A width in the file is the request's width times the fraction `scale`, plus `shift`.
    Columns {
        tab_width: usize,
        scale: (isize, isize),
        shift: isize,
        uses_tabs: bool,
    },
    /// No single rule fits all lines.
    Irregular(Vec<IndentPair<'a>>),
}

const IDENTITY_MAPPING: IndentMapping = IndentMapping::Shift {
    target_prefix: "",
    file_prefix: "",
};

impl<'a> IndentMapping<'a> {
    /// Infers the mapping from the aligned lines of `alignment`.
    pub fn infer_mapping(text: &str, alignment: &Alignment<'a>, file: &[&'a str]) -> Self {
        let Alignment { lines, window, .. } = alignment;
        let matched = list_matched_lines(alignment, file);
        let pairs: Vec<IndentPair> = matched
            .iter()
            .map(|(old, file)| (get_indent(old), get_indent(file)))
            .collect();
        if pairs.iter().all(|(old, file)| old == file) {
            return IDENTITY_MAPPING;
        }

        let request_lines = lines
            .old
            .iter()
            .chain(&lines.new)
            .filter(|line| !is_blank(line));
        let request_indents: Vec<&str> = request_lines.map(|line| get_indent(line)).collect();
        let indent_width = detect_indent_width(text, window.start);

        // A target often starts after the indentation of its first line.
        let rest = pairs
            .get(1..)
            .filter(|rest| !rest.is_empty() && pairs[0].0.is_empty());
        let rest = rest.filter(|rest| rest.iter().any(|(old, _)| !old.is_empty()));
        fit_mapping(&pairs, &request_indents, indent_width)
            .or_else(|| fit_mapping(rest?, &request_indents, indent_width))
            .unwrap_or(Self::Irregular(pairs))
    }

    /// Converts an indentation of the request to the file's. It is an error if the mapping does not
    /// cover it.
    pub fn translate_indent(&self, indent: &str) -> Result<String> {
        let translated = match self {
            Self::Shift {
                target_prefix,
                file_prefix,
            } => indent
                .strip_prefix(target_prefix)
                .map(|rest| format!("{file_prefix}{rest}")),
            Self::Columns {
                tab_width,
                scale: (numerator, denominator),
                shift,
                uses_tabs,
            } => {
                usize::try_from(count_columns(indent, *tab_width) * numerator / denominator + shift)
                    .ok()
                    .map(|width| {
                        if *uses_tabs {
                            "\t".repeat(width / tab_width) + &" ".repeat(width % tab_width)
                        } else {
                            " ".repeat(width)
                        }
                    })
            }
            Self::Irregular(pairs) => {
                charge_work(32 * pairs.len());
                translate_by_majority(pairs, indent)
            }
        };

        let is_unindented = indent.is_empty() && !matches!(self, Self::Irregular(_));
        translated.or(is_unindented.then(String::new)).ok_or_else(|| {
            build_unsafe_match_error("the target's indentation differs from the file's, and does not determine the indentation of the new lines")
        })
    }

    /// Describes the mapping for a note, or returns `None` for the identity.
    pub fn describe_mapping(&self) -> Option<String> {
        Some(match self {
            Self::Shift {
                target_prefix: "",
                file_prefix: "",
            } => return None,
            Self::Shift {
                target_prefix: "",
                file_prefix,
            } => format!("indented {} more", file_prefix.chars().count()),
            Self::Shift {
                target_prefix,
                file_prefix: "",
            } => format!("indented {} less", target_prefix.chars().count()),
            Self::Columns {
                uses_tabs: true, ..
            } => "indented with tabs".into(),
            _ => "indented differently".into(),
        })
    }
}

/// Returns the non-blank target lines whose indentation is known, each with its file line.
fn list_matched_lines<'a>(alignment: &Alignment<'a>, file: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    let has_known_indent = |group: &&AlignedRange| {
        !(group.file.is_empty()
            || group.quality == MatchQuality::Elided
            || alignment.starts_mid_line && group.old.start == 0)
    };
    let pairs = alignment
        .groups
        .iter()
        .filter(has_known_indent)
        .map(|group| (alignment.lines.old[group.old.start], file[group.file.start]));
    pairs.filter(|(old, _)| !is_blank(old)).collect()
}

/// Returns whether only the target is indented incorrectly, and the replacement already has the
/// file's indentation.
pub fn uses_file_indentation(alignment: &Alignment, file: &[&str]) -> bool {
    let matched = list_matched_lines(alignment, file);
    let new = &alignment.lines.new;
    let mut indents: HashMap<&str, Vec<&str>> = HashMap::new();
    new.iter().for_each(|line| {
        indents
            .entry(line.trim())
            .or_default()
            .push(get_indent(line))
    });

    let differing_lines = matched.iter().filter_map(|(old, file)| {
        Some((get_indent(old), get_indent(file), indents.get(old.trim())?))
    });
    let differing_lines: Vec<_> = differing_lines
        .filter(|(old, file, _)| old != file)
        .collect();
    match (
        differing_lines.as_slice(),
        matched.first(),
        new.iter().find(|line| !is_blank(line)),
    ) {
        ([], Some((old, file)), Some(new)) => {
            get_indent(new) == get_indent(file) && get_indent(new) != get_indent(old)
        }
        _ => {
            let file_style_count = differing_lines
                .iter()
                .filter(|(old, file, new)| new.contains(file) && !new.contains(old))
                .count();
            let target_style_count = differing_lines
                .iter()
                .filter(|(old, file, new)| new.contains(old) && !new.contains(file))
                .count();

            let starts_like_target =
                matched
                    .first()
                    .zip(new.first())
                    .is_some_and(|((old, file), new)| {
                        let [target_indent, file_indent, new_indent] =
                            [old, file, new].map(|line| get_indent(line));
                        old == new
                            || target_indent != file_indent
                                && new_indent == target_indent
                                && !is_blank(new)
                    });
            file_style_count > 2 * target_style_count && !starts_like_target
        }
    }
}

/// Finds a mapping that fits all `pairs`. `indent_width` is the file's usual indentation step.
fn fit_mapping<'a>(
    pairs: &[IndentPair<'a>],
    request_indents: &[&str],
    indent_width: isize,
) -> Option<IndentMapping<'a>> {
    let uses_tabs = pairs.iter().any(|(_, file)| file.contains('\t'));
    let unit = request_indents
        .iter()
        .map(|indent| indent.len())
        .fold(0, compute_gcd);
    let fit_columns = |tab_width: usize, scale: (isize, isize), allows_shift: bool| {
        let shift = |(old, file): &IndentPair| {
            count_columns(file, tab_width) - count_columns(old, tab_width) * scale.0 / scale.1
        };
        let first_shift = shift(&pairs[0]);
        ((allows_shift || first_shift == 0) && pairs.iter().all(|pair| shift(pair) == first_shift))
            .then_some(IndentMapping::Columns {
                tab_width,
                scale,
                shift: first_shift,
                uses_tabs,
            })
    };

    let request_uses_tabs = request_indents.iter().any(|indent| indent.contains('\t'));
    if uses_tabs != request_uses_tabs && pairs.iter().any(|(_, file)| !file.is_empty()) && unit > 0
    {
        let likely_tab_width = if uses_tabs {
            unit
        } else {
            indent_width as usize
        }
        .clamp(2, 8);
        let guesses = [
            (4, false),
            (likely_tab_width, true),
            (2, false),
            (8, false),
            (4, true),
            (2, true),
            (8, true),
            (3, true),
        ];
        return guesses
            .into_iter()
            .find_map(|(tab_width, allows_shift)| fit_columns(tab_width, (1, 1), allows_shift));
    }

    let fit_scale = |allows_shift| {
        [(2, 1), (1, 2)]
            .into_iter()
            .find_map(|scale| fit_columns(4, scale, allows_shift))
    };

    let widths_differ =
        !uses_tabs && (indent_width == 2 * unit as isize || 2 * indent_width == unit as isize);
    let needs_scaling = pairs.iter().any(|(old, _)| !old.is_empty()) && widths_differ && unit < 8;
    let ratio_agrees = |mapping: &IndentMapping| matches!(mapping, IndentMapping::Columns { scale, .. } if indent_width * scale.1 == unit as isize * scale.0);
    fit_scale(false)
        .filter(|mapping| needs_scaling && ratio_agrees(mapping))
        .or_else(|| fit_prefix_mapping(pairs))
        .or_else(|| fit_scale(true))
}

/// Finds a mapping that replaces one indentation prefix with another.
fn fit_prefix_mapping<'a>(pairs: &[IndentPair<'a>]) -> Option<IndentMapping<'a>> {
    let (old, file) = pairs[0];
    let common_suffix_len: usize = old
        .chars()
        .rev()
        .zip(file.chars().rev())
        .take_while(|(left, right)| left == right)
        .map(|pair| pair.0.len_utf8())
        .sum();

    let target_prefix = &old[..old.len() - common_suffix_len];
    let file_prefix = &file[..file.len() - common_suffix_len];
    let is_consistent = |(old, file): &IndentPair| {
        old.strip_prefix(target_prefix)
            .is_some_and(|rest| file.strip_prefix(file_prefix) == Some(rest))
    };
    pairs
        .iter()
        .all(is_consistent)
        .then_some(IndentMapping::Shift {
            target_prefix,
            file_prefix,
        })
}

/// Translates `indent` by its longest prefix among `pairs`, if at most one line with that prefix
/// disagrees.
fn translate_by_majority(pairs: &[IndentPair], indent: &str) -> Option<String> {
    let is_flat = pairs.iter().all(|(old, _)| *old == pairs[0].0);
    let prefix = pairs
        .iter()
        .map(|(old, _)| *old)
        .filter(|old| indent.starts_with(old))
        .max_by_key(|old| old.len())?;
    let mut file_indents: Vec<&str> = pairs
        .iter()
        .filter(|(old, _)| *old == prefix)
        .map(|(_, file)| *file)
        .collect();
    file_indents.sort_unstable();
    let majority = file_indents[file_indents.len() / 2];
    let outlier_count = file_indents
        .iter()
        .filter(|file_indent| **file_indent != majority)
        .count();
    let is_decisive = outlier_count == 0
        || outlier_count == 1 && file_indents.len() > 2 && !(is_flat && prefix.is_empty());
    is_decisive.then(|| format!("{majority}{}", &indent[prefix.len()..]))
}

/// Returns the most common increase in indentation between consecutive lines near `offset`.
fn detect_indent_width(text: &str, offset: usize) -> isize {
    let sample = &text[text.floor_char_boundary(offset.saturating_sub(4000))
        ..text.ceil_char_boundary(offset + 4000)];
    let widths: Vec<usize> = sample
        .lines()
        .filter(|line| !is_blank(line))
        .map(|line| get_indent(line).len())
        .collect();
    let count_increases = |step: &usize| {
        widths
            .windows(2)
            .filter(|pair| pair[1] == pair[0] + step)
            .count()
    };
    [8, 3, 2, 4]
        .into_iter()
        .max_by_key(count_increases)
        .unwrap_or(4) as isize
}

fn count_columns(indent: &str, tab_width: usize) -> isize {
    indent
        .chars()
        .map(|character| if character == '\t' { tab_width } else { 1 })
        .sum::<usize>() as isize
}

fn compute_gcd(left: usize, right: usize) -> usize {
    if right == 0 {
        left
    } else {
        compute_gcd(right, left % right)
    }
}
