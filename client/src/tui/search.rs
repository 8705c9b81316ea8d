//! Search in the list and in the diff.

use std::ops::Range;

use super::{model::Model, row_list::Row, rows::build_row};

#[derive(Clone, Copy, PartialEq)]
pub enum SearchScope {
    List,
    Diff,
}

pub struct Search {
    pub scope: SearchScope,
    pub query: String,
}

/// Returns the byte ranges of `query` in `text`. A query without uppercase letters ignores case.
pub fn find_matches(text: &str, query: &str) -> Vec<Range<usize>> {
    let ignores_case = !query.contains(char::is_uppercase);
    // Only characters whose lowercase form has the same length are converted, so that offsets stay valid.
    let fold_case = |character: char| {
        character
            .to_lowercase()
            .next()
            .filter(|lowercase| ignores_case && lowercase.len_utf8() == character.len_utf8())
            .unwrap_or(character)
    };
    let text: String = text.chars().map(fold_case).collect();
    text.match_indices(query)
        .map(|(start, _)| start..start + query.len())
        .collect()
}

impl Model {
    /// Moves to the next or previous match of the last search.
    pub fn jump_to_match(&mut self, is_forward: bool) {
        let Some(Search { scope, query }) = &self.search else {
            return;
        };
        let (scope, query) = (*scope, query.clone());
        let (is_found, has_more) = match scope {
            SearchScope::Diff => (
                self.detail.jump_to_match(&query, is_forward),
                self.detail.document.is_truncated,
            ),
            SearchScope::List => (
                self.select_matching_row(&query, is_forward),
                self.get_timeline()
                    .is_some_and(|timeline| timeline.has_more),
            ),
        };
        if is_found {
            return;
        }
        if scope == SearchScope::Diff && is_forward && (has_more || self.is_detail_loading()) {
            self.is_search_waiting = true;
            self.extend_detail();
            return;
        }
        self.status_message = Some(match (is_forward, has_more) {
            (true, true) => format!("No match for \"{query}\" yet. Press n to search further."),
            (true, false) => format!("No match for \"{query}\" below. Press N to search upward."),
            (false, _) => format!("No match for \"{query}\" above."),
        });
    }

    fn select_matching_row(&mut self, query: &str, is_forward: bool) -> bool {
        let find_row = |model: &Self| {
            let list = model.get_list();
            let is_match = |index: &usize| model.is_row_match(&list.rows[*index], query);
            if is_forward {
                (list.selected_index + 1..list.rows.len()).find(is_match)
            } else {
                (0..list.selected_index).rfind(is_match)
            }
        };
        let mut target = find_row(self);
        if target.is_none() && is_forward {
            self.load_through_row(2 * self.get_list().rows.len() + 1000);
            target = find_row(self);
        }
        target.map(|index| self.select_index(index)).is_some()
    }

    /// Searches the row's text, the paths and commands of its changes, and a pending hunk's lines.
    fn is_row_match(&self, row: &Row, query: &str) -> bool {
        let is_match = |text: &str| !find_matches(text, query).is_empty();
        let entries = self
            .get_timeline()
            .map(|timeline| timeline.list_entries(row))
            .unwrap_or_default();
        is_match(&build_row(self, row).0.to_string())
            || entries.iter().any(|entry| {
                entry.label.as_deref().is_some_and(is_match)
                    || entry
                        .files
                        .iter()
                        .any(|file| is_match(&file.path.to_string()))
            })
            || matches!(row, Row::Hunk(_))
                && self
                    .pending
                    .list_hunks(row)
                    .iter()
                    .any(|index| is_match(&self.pending.get_hunk(*index).1.diff))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_matches_ignores_case_only_for_lowercase_query() {
        assert_eq!(find_matches("İ Éa éa", "éa"), [3..6, 7..10]);
        assert_eq!(find_matches("Éa éa Éa", "Éa"), [0..3, 8..11]);
    }
}
