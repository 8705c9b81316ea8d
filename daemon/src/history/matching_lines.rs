//! Finds the changed lines that contain a search text.

use std::collections::BTreeMap;

use belay_text::diff::compute_hunks;
use memchr::memmem::Finder;

/// A line is cut to about this many bytes on each side of the start of its first match.
const MAX_CONTEXT_BYTES: usize = 160;

pub struct MatchingLine {
    pub index: usize,
    pub is_added: bool,
    pub text: String,
}

/// Returns up to `limit` lines that were removed from `old` or added to `new`, and overlap a match of `finders`.
pub fn find_matching_lines(
    old: &str,
    new: &str,
    finders: &[Finder],
    limit: usize,
) -> Vec<MatchingLine> {
    let [old_lines, new_lines] =
        [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let [old_columns, new_columns] = [old, new].map(|text| find_match_columns(text, finders));
    let sides = compute_hunks(&old_lines, &new_lines)
        .into_iter()
        .flat_map(|hunk| {
            [
                (false, &old_lines, old_columns.range(hunk.old)),
                (true, &new_lines, new_columns.range(hunk.new)),
            ]
        });
    sides
        .flat_map(|(is_added, lines, columns)| {
            columns.map(move |(&index, &column)| MatchingLine {
                index,
                is_added,
                text: format_excerpt(lines[index], column),
            })
        })
        .take(limit)
        .collect()
}

/// Maps the index of each line of `text` that overlaps a match to the byte column at which the overlap starts.
fn find_match_columns(text: &str, finders: &[Finder]) -> BTreeMap<usize, usize> {
    let line_starts: Vec<usize> = [0]
        .into_iter()
        .chain(text.match_indices('\n').map(|(offset, _)| offset + 1))
        .collect();
    let get_line_index = |offset| line_starts.partition_point(|start| *start <= offset) - 1;
    let mut columns = BTreeMap::new();
    for finder in finders {
        for start in finder.find_iter(text.as_bytes()) {
            let line_indexes =
                get_line_index(start)..=get_line_index(start + finder.needle().len() - 1);
            for (index, line_start) in line_indexes.clone().zip(&line_starts[line_indexes]) {
                columns
                    .entry(index)
                    .or_insert(start.saturating_sub(*line_start));
            }
        }
    }
    columns
}

fn format_excerpt(line: &str, column: usize) -> String {
    let line = line.trim_end_matches(['\r', '\n']);
    let start = line.floor_char_boundary(column.saturating_sub(MAX_CONTEXT_BYTES));
    let end = line.floor_char_boundary(column + MAX_CONTEXT_BYTES);
    let get_ellipsis = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{}{}",
        get_ellipsis(start > 0),
        &line[start..end],
        get_ellipsis(end < line.len())
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_matches(old: &str, new: &str, needle: &str) -> Vec<String> {
        let lines = find_matching_lines(old, new, &[Finder::new(needle)], 10);
        lines
            .iter()
            .map(|line| {
                format!(
                    "{}{} {}",
                    if line.is_added { '+' } else { '-' },
                    line.index,
                    line.text
                )
            })
            .collect()
    }

    #[test]
    fn find_matching_lines_omits_unchanged_lines() {
        assert_eq!(
            format_matches("key 1\nkey 2\n", "key 1\nx\nkey key\r\n", "key"),
            ["-1 key 2", "+2 key key"]
        );
        assert_eq!(format_matches("a\nc\n", "a\nb\nc\n", "a\nb\n"), ["+1 b"]);
    }

    #[test]
    fn find_matching_lines_cuts_long_line_around_match() {
        let line = format!("{0}key{0}", "€".repeat(1000));
        let excerpt = &format_matches("", &line, "key")[0];
        assert!(
            excerpt.contains("€key€") && excerpt.len() < 400,
            "{excerpt}"
        );
    }
}
