//! Reads a repository's refs, stashes and index, and merges the reverse of a step into them.

use std::collections::{BTreeMap, BTreeSet};

use super::command::{Git, GitResult};

pub const HEAD: &str = "HEAD";

#[derive(Clone, Default)]
pub struct GitState {
    /// The object ID of each branch and tag. The value of [`HEAD`] is a ref name, unless it is detached.
    pub refs: BTreeMap<String, String>,
    /// Oldest first.
    pub stashes: Vec<Stash>,
    /// The values of each local setting, except those that describe the repository's format.
    pub settings: BTreeMap<String, Vec<String>>,
    /// For each path, the `MODE ID STAGE` of its entries.
    pub index: BTreeMap<Vec<u8>, Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stash {
    pub commit_id: String,
    pub message: String,
}

impl GitState {
    pub fn read_state(git: &Git) -> GitResult<Self> {
        let mut state = Self::default();
        let listing = git.run_command(&[
            "for-each-ref",
            "--format=%(refname) %(objectname)",
            "refs/heads",
            "refs/tags",
            "refs/stash",
        ])?;
        state.refs.extend(
            listing
                .lines()
                .filter_map(|line| line.split_once(' '))
                .map(|(name, id)| (name.into(), id.into())),
        );
        let branch = git.run_command(&["symbolic-ref", "-q", HEAD])?;
        state.refs.insert(
            HEAD.into(),
            if branch.is_empty() {
                git.run_command(&["rev-parse", HEAD])?
            } else {
                branch
            },
        );

        if state.refs.remove("refs/stash").is_some() {
            let listing = git.run_command(&[
                "log",
                "--walk-reflogs",
                "--no-show-signature",
                "--format=%H %gs",
                "refs/stash",
                "--",
            ])?;
            state.stashes.extend(
                listing
                    .lines()
                    .rev()
                    .filter_map(|line| line.split_once(' '))
                    .map(|(id, message)| Stash {
                        commit_id: id.into(),
                        message: message.into(),
                    }),
            );
        }
        for line in git
            .run_with_input(&["ls-files", "--stage", "-z"], b"")?
            .split(|byte| *byte == 0)
        {
            if let Some(offset) = line.iter().position(|byte| *byte == b'\t') {
                state
                    .index
                    .entry(line[offset + 1..].into())
                    .or_default()
                    .push(String::from_utf8_lossy(&line[..offset]).into());
            }
        }
        let listing = git.run_command(&["config", "--local", "--null", "--list"])?;
        for (key, value) in listing
            .split('\0')
            .filter_map(|setting| setting.split_once('\n'))
        {
            if !key.starts_with("extensions.")
                && !["core.repositoryformatversion", "core.bare", "core.worktree"].contains(&key)
            {
                state
                    .settings
                    .entry(key.into())
                    .or_default()
                    .push(value.into());
            }
        }
        Ok(state)
    }
}

/// Lists the keys whose values differ.
pub fn list_changed_keys<'a, K: Ord, V: PartialEq>(
    left: &'a BTreeMap<K, V>,
    right: &'a BTreeMap<K, V>,
) -> BTreeSet<&'a K> {
    left.keys()
        .chain(right.keys())
        .filter(|key| left.get(key) != right.get(key))
        .collect()
}

/// Reverts the difference from `before` to `after` in `current`. Returns the keys that have a third value, which stays.
pub fn revert_entries<K: Ord + Clone, V: PartialEq + Clone>(
    current: &mut BTreeMap<K, V>,
    before: &BTreeMap<K, V>,
    after: &BTreeMap<K, V>,
) -> Vec<K> {
    let mut conflicts = Vec::new();
    for key in list_changed_keys(before, after) {
        if current.get(key) == after.get(key) {
            current.remove(key);
            current.extend(before.get(key).map(|value| (key.clone(), value.clone())));
        } else if current.get(key) != before.get(key) {
            conflicts.push(key.clone());
        }
    }
    conflicts
}

/// Reverts the difference from `before` to `after` in `current`. A dropped stash returns to its position.
pub fn revert_stashes(current: &mut Vec<Stash>, before: &[Stash], after: &[Stash]) {
    current.retain(|stash| before.contains(stash) || !after.contains(stash));
    let mut index = 0;
    for stash in before {
        if let Some(position) = current.iter().position(|existing| existing == stash) {
            index = position + 1;
        } else if !after.contains(stash) {
            current.insert(index, stash.clone());
            index += 1;
        }
    }
}
