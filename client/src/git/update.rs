//! Changes a repository from its current state to a target state.

use std::path::Path;

use super::{
    command::{Git, GitResult},
    state::{GitState, HEAD, Stash, list_changed_keys},
};

const REFLOG_MESSAGE: &str = "belay undo";
const GITLINK_MODE: &str = "160000";

/// Copies the objects that `target` needs and `current` does not reach from `source_directory` into a new pack.
pub fn copy_objects(
    git: &Git,
    source_directory: &Path,
    object_directory: &str,
    current: &GitState,
    target: &GitState,
) -> GitResult<()> {
    let is_object_id = |value: &&String| !value.starts_with("refs/");
    let mut ids: Vec<&str> = list_changed_keys(&current.refs, &target.refs)
        .into_iter()
        .filter_map(|name| target.refs.get(name))
        .filter(is_object_id)
        .map(String::as_str)
        .collect();
    ids.extend(
        target
            .stashes
            .iter()
            .filter(|stash| !current.stashes.contains(stash))
            .map(|stash| stash.commit_id.as_str()),
    );
    let entries = list_changed_keys(&current.index, &target.index)
        .into_iter()
        .filter_map(|path| target.index.get(path))
        .flatten();
    ids.extend(
        entries
            .filter(|entry| !entry.starts_with(GITLINK_MODE))
            .filter_map(|entry| entry.split(' ').nth(1)),
    );
    if ids.is_empty() {
        return Ok(());
    }

    ids.push("--not");
    ids.extend(
        current
            .refs
            .values()
            .filter(is_object_id)
            .map(String::as_str),
    );
    let git = Git {
        alternate_directory: Some(source_directory.into()),
        ..git.clone()
    };
    git.run_with_input(
        &[
            "pack-objects",
            "--quiet",
            "--revs",
            "--non-empty",
            &format!("{object_directory}/pack/pack"),
        ],
        (ids.join("\n") + "\n").as_bytes(),
    )
    .map(drop)
}

/// Updates each ref, and fails if another process has moved it.
pub fn update_refs(git: &Git, current: &GitState, target: &GitState) -> GitResult<()> {
    let mut deletions = String::new();
    let mut updates = String::new();
    for name in list_changed_keys(&current.refs, &target.refs)
        .into_iter()
        .filter(|name| *name != HEAD)
    {
        match (current.refs.get(name), target.refs.get(name)) {
            (Some(old), Some(new)) => updates += &format!("update {name} {new} {old}\n"),
            (None, Some(new)) => updates += &format!("create {name} {new}\n"),
            (Some(old), None) => deletions += &format!("delete {name} {old}\n"),
            (None, None) => {}
        }
    }
    // One transaction cannot delete `a/b` and create `a`.
    for commands in [deletions, updates]
        .iter()
        .filter(|commands| !commands.is_empty())
    {
        git.run_with_input(
            &["update-ref", "-m", REFLOG_MESSAGE, "--stdin"],
            commands.as_bytes(),
        )?;
    }

    match &target.refs[HEAD] {
        head if *head == current.refs[HEAD] => Ok(()),
        head if head.starts_with("refs/") => git
            .run_command(&["symbolic-ref", "-m", REFLOG_MESSAGE, HEAD, head])
            .map(drop),
        head => git
            .run_command(&["update-ref", "-m", REFLOG_MESSAGE, "--no-deref", HEAD, head])
            .map(drop),
    }
}

/// Adds the settings that only `target` has, such as a remote or a branch's upstream.
pub fn add_settings(git: &Git, current: &GitState, target: &GitState) -> GitResult<()> {
    for (key, values) in target
        .settings
        .iter()
        .filter(|(key, _)| !current.settings.contains_key(*key))
    {
        for value in values {
            git.run_command(&["config", "--local", "--add", "--", key, value])?;
        }
    }
    Ok(())
}

/// Rewrites the stash list. A stash that stays is in the list at all times.
pub fn update_stashes(git: &Git, current: &[Stash], target: &[Stash]) -> GitResult<()> {
    let drop_stash = |position: usize| {
        git.run_command(&[
            "reflog",
            "delete",
            "--updateref",
            "--rewrite",
            &format!("refs/stash@{{{position}}}"),
        ])
    };
    let mut kept = Vec::new();
    for stash in current.iter().rev() {
        if target.contains(stash) {
            kept.push(stash)
        } else {
            drop_stash(kept.len()).map(drop)?
        }
    }
    if kept.is_empty() && !current.is_empty() {
        git.run_command(&["update-ref", "-d", "refs/stash"])?;
    }

    // git only pushes, so the stashes above a restored one are pushed again, and their old entries are dropped.
    let common_count = kept
        .iter()
        .rev()
        .zip(target)
        .take_while(|(left, right)| **left == *right)
        .count();
    for stash in &target[common_count..] {
        git.run_command(&[
            "update-ref",
            "--create-reflog",
            "-m",
            &stash.message,
            "refs/stash",
            &stash.commit_id,
        ])?;
    }
    for _ in common_count..kept.len() {
        drop_stash(target.len() - common_count)?;
    }
    Ok(())
}

pub fn update_index(git: &Git, current: &GitState, target: &GitState) -> GitResult<()> {
    let mut removals = Vec::new();
    let mut additions = Vec::new();
    for path in list_changed_keys(&current.index, &target.index) {
        if let Some(id) = current
            .index
            .get(path)
            .and_then(|entries| entries[0].split(' ').nth(1))
        {
            removals.extend([format!("0 {id}\t").as_bytes(), path, b"\0"].concat());
        }
        for entry in target.index.get(path).into_iter().flatten() {
            additions.extend([entry.as_bytes(), b"\t", path, b"\0"].concat());
        }
    }
    let input = [removals, additions].concat();
    if input.is_empty() {
        Ok(())
    } else {
        git.run_with_input(&["update-index", "-z", "--index-info"], &input)
            .map(drop)
    }
}
