//! Finds the first failing state. State 0 is the start, and state N follows the Nth change.

use std::{
    collections::{HashMap, HashSet},
    ops::RangeInclusive,
};

use belay_proto::{ChangeId, RequestError};

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Pass,
    Fail,
    Skip,
}

/// Returns the states that can be the first to fail. They are several only if states were skipped.
///
/// `turn_ids` has the turn of each change. Unless `is_start_good`, it searches backward for a passing state.
pub fn find_first_failure(
    turn_ids: &[Option<ChangeId>],
    is_start_good: bool,
    mut test_state: impl FnMut(usize) -> Result<Verdict>,
) -> Result<RangeInclusive<usize>> {
    let mut bad = turn_ids.len();
    match test_state(bad)? {
        Verdict::Fail => {}
        Verdict::Pass => {
            return Err(RequestError::invalid_request(
                "the command passes in the bad state, so there is no failure to find",
            )
            .with_suggestion("Name a failing state with `--bad WHEN`."));
        }
        Verdict::Skip => {
            return Err(RequestError::invalid_request(
                "the command skips the bad state with status 125",
            )
            .with_suggestion("Name a failing state with `--bad WHEN`."));
        }
    }

    let boundaries = list_turn_boundaries(turn_ids);
    let earlier_states = (0..usize::BITS)
        .map_while(|exponent| boundaries.len().checked_sub(1 << exponent))
        .map(|index| boundaries[index]);
    let mut skipped = HashSet::new();
    let mut good = None;
    for state in earlier_states.filter(|_| !is_start_good).chain([0]) {
        match test_state(state)? {
            Verdict::Pass => {
                good = Some(state);
                break;
            }
            Verdict::Fail => bad = state,
            Verdict::Skip => {
                skipped.insert(state);
            }
        }
    }
    let Some(mut good) = good else {
        let outcome = if skipped.contains(&0) {
            "exits with status 125"
        } else {
            "fails"
        };
        let state_name = if is_start_good {
            "the good state"
        } else {
            "the oldest recorded state"
        };
        return Err(RequestError::invalid_request(format!("the command {outcome} in {state_name} too")).with_suggestion(
            "Name a passing state with `--good WHEN`. Ignored files keep their current content in every state, and `.git` is absent.",
        ));
    };

    for states in [boundaries, (1..bad).collect()] {
        loop {
            let candidates: Vec<usize> = states
                .iter()
                .copied()
                .filter(|state| good < *state && *state < bad && !skipped.contains(state))
                .collect();
            let Some(&state) = candidates.get(candidates.len() / 2) else {
                break;
            };
            match test_state(state)? {
                Verdict::Pass => good = state,
                Verdict::Fail => bad = state,
                Verdict::Skip => {
                    skipped.insert(state);
                }
            }
        }
    }
    Ok(good + 1..=bad)
}

/// Lists the states at which no turn is unfinished, except the first and the last state.
fn list_turn_boundaries(turn_ids: &[Option<ChangeId>]) -> Vec<usize> {
    let final_states: HashMap<ChangeId, usize> = turn_ids
        .iter()
        .zip(1..)
        .filter_map(|(id, state)| Some(((*id)?, state)))
        .collect();
    let mut busy_until = 0;
    let is_boundary = |state: &usize| {
        busy_until = busy_until.max(turn_ids[state - 1].map_or(0, |id| final_states[&id]));
        busy_until <= *state
    };
    (1..turn_ids.len()).filter(is_boundary).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `verdicts` has one letter for each state.
    fn search_states(
        turn_ids: &[Option<ChangeId>],
        verdicts: &str,
        is_start_good: bool,
    ) -> Option<RangeInclusive<usize>> {
        let test_state = |state: usize| {
            Ok(match verdicts.as_bytes()[state] {
                b'p' => Verdict::Pass,
                b'f' => Verdict::Fail,
                _ => Verdict::Skip,
            })
        };
        find_first_failure(turn_ids, is_start_good, test_state).ok()
    }

    #[test]
    fn find_first_failure_returns_each_failing_state() {
        for pass_count in 1..=9 {
            let verdicts = "p".repeat(pass_count) + &"f".repeat(10 - pass_count);
            for is_start_good in [false, true] {
                assert_eq!(
                    search_states(&[None; 9], &verdicts, is_start_good),
                    Some(pass_count..=pass_count)
                );
            }
        }
    }

    #[test]
    fn find_first_failure_ignores_broken_states_within_earlier_turn() {
        assert_eq!(
            search_states(&[1, 1, 1, 1, 1, 2, 2].map(Some), "pffffppf", true),
            Some(7..=7)
        );
    }

    #[test]
    fn find_first_failure_returns_range_when_states_are_skipped() {
        assert_eq!(search_states(&[None; 5], "ppssff", true), Some(2..=4));
        assert_eq!(search_states(&[None; 5], "psspff", true), Some(4..=4));
    }

    #[test]
    fn find_first_failure_verifies_both_ends() {
        for verdicts in ["ppp", "pps", "fpf", "spf"] {
            assert_eq!(
                search_states(&[None; 2], verdicts, true),
                None,
                "{verdicts}"
            );
        }
        assert_eq!(search_states(&[None; 2], "fpf", false), Some(2..=2));
    }
}
