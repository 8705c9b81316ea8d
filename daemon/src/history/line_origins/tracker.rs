//! Follows the origin of each line through a sequence of texts.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use belay_text::{
    diff::{ChangedRegion, Hunk, compute_hunks, find_changed_region, map_new_to_old},
    normalize::normalize_text,
};

use super::formatting::find_reformatted_lines;

/// Among new lines, a run of formerly removed lines with fewer letters and digits than this is a coincidence.
const MIN_RETURNING_CHARACTERS: usize = 20;

/// The index of the version that first wrote a line.
pub type Origin = u32;

#[derive(Default)]
pub struct OriginTracker {
    text: String,
    /// One for each line of `text`.
    pub origins: Vec<Origin>,
    /// The origins of the removed lines, by the hash of their normalized text. The latest removal is last.
    removed_lines: HashMap<u64, Vec<Origin>>,
    hasher: RandomState,
}

impl OriginTracker {
    /// Replaces the current text with `text`, whose new lines get `origin`.
    ///
    /// If `is_revert` is set, every line that was removed earlier counts as returning, however short it is.
    pub fn advance_to(&mut self, text: String, origin: Origin, is_revert: bool) {
        let old_text = std::mem::take(&mut self.text);
        let ChangedRegion {
            start,
            old_end,
            new_end,
        } = find_changed_region(old_text.as_bytes(), text.as_bytes(), 0);
        let first_index = belay_text::lines::count_newlines(&text.as_bytes()[..start]);
        // Without indentation, so that the braces of a reindented block are not aligned with other braces.
        let [old_lines, new_lines] = [&old_text[start..old_end], &text[start..new_end]]
            .map(|region| region.lines().map(str::trim).collect::<Vec<_>>());
        let old_range = first_index..first_index + old_lines.len();
        let old_origins = self.origins[old_range.clone()].to_vec();

        let hunks = compute_hunks(&old_lines, &new_lines);
        let mut new_origins: Vec<Option<Origin>> = map_new_to_old(&hunks, new_lines.len())
            .into_iter()
            .map(|old_index| Some(old_origins[old_index?]))
            .collect();
        let mut is_formatting_only = true;
        // In reverse, so that equal lines return in their original order.
        for Hunk { old, new } in hunks.iter().rev() {
            let reformatted =
                find_reformatted_lines(&old_lines[old.clone()], &new_lines[new.clone()]);
            is_formatting_only &= reformatted.is_formatting_only;
            for (index, source) in new.clone().zip(reformatted.sources) {
                new_origins[index] = source.map(|source| old_origins[old.start + source]);
            }
            for (index, is_kept) in old.clone().zip(reformatted.is_old_line_kept).rev() {
                if !is_kept {
                    let key = self.compute_key(old_lines[index]);
                    self.removed_lines
                        .entry(key)
                        .or_default()
                        .push(old_origins[index]);
                }
            }
        }
        for Hunk { new, .. } in &hunks {
            self.restore_origins(
                &new_lines[new.clone()],
                &mut new_origins[new.clone()],
                is_revert,
            );
        }

        // A blank line or a bracket that a formatter added belongs with its neighbor.
        let mut neighbor = self.origins.get(first_index.saturating_sub(1)).copied();
        let new_origins = new_origins.into_iter().map(|line_origin| {
            neighbor = line_origin.or(neighbor.filter(|_| is_formatting_only));
            neighbor.unwrap_or(origin)
        });
        self.origins.splice(old_range, new_origins);
        self.text = text;
    }

    /// Fills in the missing `origins` of those `lines` of a hunk that return after an earlier removal.
    fn restore_origins(&mut self, lines: &[&str], origins: &mut [Option<Origin>], is_revert: bool) {
        if self.removed_lines.is_empty() {
            return;
        }
        let candidates: Vec<(usize, Option<u64>)> = (0..lines.len())
            .filter(|index| origins[*index].is_none())
            .map(|index| {
                let key = self.compute_key(lines[index]);
                (index, self.removed_lines.contains_key(&key).then_some(key))
            })
            .collect();

        for run in candidates.chunk_by(|left, right| left.1.is_some() == right.1.is_some()) {
            let characters = run.iter().flat_map(|(index, _)| lines[*index].chars());
            let is_returning = is_revert
                || run.len() == candidates.len()
                || characters
                    .filter(|character| character.is_alphanumeric())
                    .count()
                    >= MIN_RETURNING_CHARACTERS;
            for (index, key) in run.iter().filter(|_| is_returning) {
                origins[*index] = key.and_then(|key| self.removed_lines.get_mut(&key)?.pop());
            }
        }
    }

    fn compute_key(&self, line: &str) -> u64 {
        self.hasher.hash_one(normalize_text(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn track_origins(texts: &[&str]) -> Vec<Origin> {
        let mut tracker = OriginTracker::default();
        for (origin, text) in (0..).zip(texts) {
            tracker.advance_to((*text).into(), origin, false);
        }
        tracker.origins
    }

    #[test]
    fn advance_to_keeps_origin_of_returning_lines() {
        assert_eq!(
            track_origins(&["a\nb\n", "a\nx\nb\n", "a\nb\nc\n", "a\nx\nb\nc\n"]),
            [0, 1, 0, 2]
        );
    }

    #[test]
    fn advance_to_treats_short_line_among_new_lines_as_new() {
        assert_eq!(
            track_origins(&["a\nf {\n}\n", "a\n", "a\ng {\n}\n"]),
            [0, 2, 2]
        );
    }

    #[test]
    fn advance_to_attributes_nothing_to_formatting() {
        assert_eq!(
            track_origins(&["a=1\n", "a=1\nf('x')", "a = 1\n\nf(\n  \"x\",\n)\n"]),
            [0, 0, 1, 1, 1]
        );
    }

    #[test]
    fn advance_to_returns_one_origin_for_each_line() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut tracker = OriginTracker::default();
        for origin in 0..5000 {
            let pieces = ["a", "b ", "\n", "\r\n", "\r", "é", ","];
            let text: String = (0..rng.usize(..8))
                .map(|_| pieces[rng.usize(..pieces.len())])
                .collect();
            tracker.advance_to(text.clone(), origin, rng.bool());
            assert_eq!(tracker.origins.len(), text.lines().count(), "{text:?}");
        }
    }
}
