//! Merges changes to a sequence of one-line import statements that their version has reordered.

use std::ops::Range;

use belay_text::lines::strip_terminator;
use itertools::Itertools;

use crate::{Adaptation, ThreeWayDiff, imports::is_import_statement, replacement::Replacement};

/// A longer sequence is merged like other lines.
const MAX_STATEMENT_COUNT: usize = 200;
/// The sort keys of a statement that are recognized, in the order of preference.
const SORT_KEYS: [fn(&str) -> String; 4] = [
    str::to_owned,
    str::to_lowercase,
    get_module_name,
    get_sectioned_module_name,
];

/// Merges all of our hunks in the import statements around those at `hunk_indexes`, if their order has changed.
pub fn merge_reordered_imports(
    diff: &ThreeWayDiff,
    mut hunk_indexes: Range<usize>,
) -> Option<Replacement> {
    let lines =
        diff.our_hunks[hunk_indexes.start].old.start..diff.our_hunks[hunk_indexes.end - 1].old.end;
    let base_lines = extend_to_statements(&diff.base, lines)?;
    let their_lines = extend_to_statements(&diff.theirs, diff.map_base_range(&base_lines))?;
    let mut touched_lines = base_lines.clone();
    diff.include_touched_hunks(&mut hunk_indexes, &mut touched_lines);
    let [base, ours, theirs] = [
        &diff.base[base_lines.clone()],
        &diff.ours[diff.map_to_ours(&hunk_indexes, &touched_lines)],
        &diff.theirs[their_lines.clone()],
    ]
    .map(|lines| {
        lines
            .iter()
            .map(|line| strip_terminator(line))
            .collect::<Vec<_>>()
    });

    let is_reordered = base
        .iter()
        .filter(|line| theirs.contains(line))
        .ne(theirs.iter().filter(|line| base.contains(line)));
    // If both sides remove a statement, they may have replaced it in different ways.
    let is_mergeable = touched_lines == base_lines
        && ours.iter().all(|line| is_import_statement(line))
        && base
            .iter()
            .all(|line| ours.contains(line) || theirs.contains(line));
    if !is_reordered || !is_mergeable {
        return None;
    }

    let sort_key = SORT_KEYS
        .into_iter()
        .find(|get_key| theirs.is_sorted_by_key(|line| get_key(line)));
    let mut merged = theirs.clone();
    merged.retain(|line| ours.contains(line) || !base.contains(line));
    for index in ours
        .iter()
        .positions(|line| !base.contains(line) && !theirs.contains(line))
    {
        let position = match sort_key {
            Some(get_key) => merged.partition_point(|line| get_key(line) <= get_key(ours[index])),
            None => ours[..index]
                .iter()
                .rev()
                .find_map(|predecessor| merged.iter().position(|line| line == predecessor))
                .map_or(0, |position| position + 1),
        };
        merged.insert(position, ours[index]);
    }
    let terminator = &diff.base[base_lines.start][base[0].len()..];
    Some(Replacement {
        hunk_indexes,
        base_lines,
        their_lines,
        text: merged.iter().flat_map(|line| [*line, terminator]).collect(),
        conflict: None,
        adaptations: vec![Adaptation::ImportList],
    })
}

/// Extends `range` over the adjacent import statements. Returns `None` if it has any other line.
fn extend_to_statements(lines: &[&str], range: Range<usize>) -> Option<Range<usize>> {
    let is_statement = |line: &&&str| is_import_statement(line);
    let preceding = lines[..range.start].iter().rev().take(MAX_STATEMENT_COUNT);
    let following = lines[range.end..].iter().take(MAX_STATEMENT_COUNT);
    let range = range.start - preceding.take_while(is_statement).count()
        ..range.end + following.take_while(is_statement).count();
    ((1..MAX_STATEMENT_COUNT).contains(&range.len())
        && lines[range.clone()]
            .iter()
            .all(|line| is_import_statement(line)))
    .then_some(range)
}

/// Returns the quoted path of `statement`, or else its second word, in lowercase.
fn get_module_name(statement: &str) -> String {
    let path = statement.split(['"', '\'', '<']).nth(1);
    path.or_else(|| statement.split_whitespace().nth(1))
        .unwrap_or_default()
        .to_lowercase()
}

/// Orders Python's `import` statements before its `from` statements.
fn get_sectioned_module_name(statement: &str) -> String {
    format!(
        "{}{}",
        statement.trim_start().starts_with("from "),
        get_module_name(statement)
    )
}
