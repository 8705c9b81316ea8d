//! Finishes an undo by running git: restores deleted refs and stashes, and with `--git` moves the rest back.
//!
//! [`commit`] runs git to commit turns.

pub mod command;
pub mod commit;
mod repair;
mod state;
mod update;
mod worktree;

use std::{collections::BTreeSet, path::Path};

use belay_proto::{
    response::{UnrevertedPath, WriteResponse},
    write::{GitMode, GitPlan, GitRepositoryPlan},
};

use self::{
    command::{Git, GitResult},
    state::{GitState, HEAD, list_changed_keys, revert_entries, revert_stashes},
};

const BRANCH_PREFIX: &str = "refs/heads/";

struct PlanRunner<'a> {
    plan: &'a GitPlan,
    repository: &'a GitRepositoryPlan,
    mode: GitMode,
    git: Git,
    response: &'a mut WriteResponse,
}

/// The result of reverting all steps of a repository in memory.
struct RevertedState {
    state: GitState,
    /// The refs that have changed since the target changed them.
    conflicting_refs: BTreeSet<String>,
    has_index_conflict: bool,
    /// The refs that the target deleted.
    deleted_refs: BTreeSet<String>,
}

/// Runs and removes the plan of `response`, and adds the outcome to it.
pub fn run_git_plan(response: &mut WriteResponse, mode: GitMode) {
    let Some(plan) = response.git_plan.take() else {
        return;
    };
    for repair in &plan.repairs {
        let path = repair.display_path.clone();
        let prefix = if response.dry_run { "would " } else { "" };
        match repair::repair_repository(repair, response.dry_run) {
            Ok(0) => {}
            Ok(entry_count) => response.notes.push(format!(
                "{path}: {prefix}restore deleted entries: {entry_count}"
            )),
            Err(reason) => response.incomplete.push(UnrevertedPath { path, reason }),
        }
    }
    for repository in &plan.repositories {
        let mut runner = PlanRunner {
            plan: &plan,
            repository,
            mode,
            git: Git::new(&repository.git_directory),
            response,
        };
        let result = runner.revert_repository();
        runner.restore_worktrees();
        if let Err(error) = result {
            let reason = error.to_string();
            // Without `--git` or a recorded loss, the files are all that was requested.
            if repository.lost_refs.is_empty()
                && !plan.has_deletions
                && mode != GitMode::RevertAll
                && !runner.response.files.is_empty()
            {
                runner
                    .response
                    .warnings
                    .push(format!("git's state was not checked: {reason}"));
            } else if repository.lost_refs.is_empty() {
                runner.report_incomplete("", &reason);
            }
            for name in &repository.lost_refs {
                runner.report_incomplete(&format!("logs/{name}"), &reason);
            }
        }
    }
    if !response.incomplete.is_empty()
        && !response.dry_run
        && let Some(summary) = response.notes.first_mut()
    {
        *summary = plan.incomplete_summary;
    }
}

impl PlanRunner<'_> {
    fn revert_repository(&mut self) -> GitResult<()> {
        let object_directory = self.git.find_object_directory()?;
        let current = GitState::read_state(&self.git)?;
        let reverted = self.revert_steps(&current, object_directory.as_ref())?;
        let has_conflict = reverted.has_index_conflict || !reverted.conflicting_refs.is_empty();
        let moves_all = self.mode == GitMode::RevertAll && !has_conflict;
        let target = if moves_all {
            reverted.state.clone()
        } else {
            self.select_default_state(&current, &reverted.state)
        };

        if !self.response.dry_run {
            update::copy_objects(
                &self.git,
                &self.repository.object_directory,
                &object_directory,
                &current,
                &target,
            )?;
            update::update_index(&self.git, &current, &target)?;
            update::update_refs(&self.git, &current, &target)?;
            update::update_stashes(&self.git, &current.stashes, &target.stashes)?;
            update::add_settings(&self.git, &current, &target)?;
        }

        let actions = describe_actions(&current, &target);
        let prefix = if self.response.dry_run { "would " } else { "" };
        let path = &self.repository.display_path;
        self.response.notes.extend(
            actions
                .iter()
                .map(|action| format!("{path}: {prefix}{action}")),
        );
        self.report_remainder(&target, &reverted, !actions.is_empty());
        Ok(())
    }

    fn restore_worktrees(&mut self) {
        for removed in &self.repository.removed_worktrees {
            let path = removed.display_path.clone();
            if self.response.dry_run {
                self.response.notes.push(format!("would restore {path}"));
                continue;
            }
            match worktree::restore_worktree(&self.git, &self.repository.object_directory, removed)
            {
                Ok(()) => self.response.notes.push(format!("restored {path}")),
                Err(reason) => self
                    .response
                    .incomplete
                    .push(UnrevertedPath { path, reason }),
            }
        }
    }

    fn revert_steps(
        &self,
        current: &GitState,
        object_directory: &Path,
    ) -> GitResult<RevertedState> {
        let open_snapshot = |path: &Path| {
            Git::from_snapshot(path, &self.repository.object_directory, object_directory)
        };
        let mut reverted = RevertedState {
            state: current.clone(),
            conflicting_refs: BTreeSet::new(),
            has_index_conflict: false,
            deleted_refs: BTreeSet::new(),
        };
        // Work in another worktree moves its branch at the same time as the target's commands.
        let other_branches = self.git.run_command(&[
            "for-each-ref",
            "--format=%(if)%(worktreepath)%(then)%(refname)%(end)",
            "refs/heads",
        ])?;
        for step in &self.repository.steps {
            let mut before = GitState::read_state(&open_snapshot(&step.before))?;
            let mut after = GitState::read_state(&open_snapshot(&step.after))?;
            for name in other_branches
                .lines()
                .filter(|name| *name != current.refs[HEAD])
            {
                before.refs.remove(name);
                after.refs.remove(name);
            }

            reverted.conflicting_refs.extend(revert_entries(
                &mut reverted.state.refs,
                &before.refs,
                &after.refs,
            ));
            reverted.has_index_conflict |=
                !revert_entries(&mut reverted.state.index, &before.index, &after.index).is_empty();
            revert_stashes(&mut reverted.state.stashes, &before.stashes, &after.stashes);
            reverted.deleted_refs.extend(
                before
                    .refs
                    .into_keys()
                    .filter(|name| !after.refs.contains_key(name)),
            );
            for (key, values) in before
                .settings
                .into_iter()
                .filter(|(key, _)| !after.settings.contains_key(key))
            {
                reverted.state.settings.entry(key).or_insert(values);
            }
        }
        Ok(reverted)
    }

    /// Returns `current` with what only `reverted` has. A redo also deletes the refs and stashes that it lacks.
    fn select_default_state(&self, current: &GitState, reverted: &GitState) -> GitState {
        let mut state = current.clone();
        for (name, value) in &reverted.refs {
            state
                .refs
                .entry(name.clone())
                .or_insert_with(|| value.clone());
        }
        state.settings = reverted.settings.clone();
        state.stashes = reverted.stashes.clone();
        if self.plan.is_redo {
            state
                .refs
                .retain(|name, _| reverted.refs.contains_key(name) || *name == current.refs[HEAD]);
        } else {
            state.stashes.extend(
                current
                    .stashes
                    .iter()
                    .filter(|stash| !reverted.stashes.contains(stash))
                    .cloned(),
            );
        }
        state
    }

    /// Reports how `state`, which the repository now has, differs from `reverted`.
    fn report_remainder(&mut self, state: &GitState, reverted: &RevertedState, has_actions: bool) {
        for name in &self.repository.lost_refs {
            if name != "refs/stash" && !reverted.deleted_refs.contains(name) {
                self.report_incomplete(
                    &format!("logs/{name}"),
                    "its earlier content was not restored",
                );
            }
        }
        for name in &reverted.conflicting_refs {
            if self.mode == GitMode::RevertAll || reverted.deleted_refs.contains(name) {
                self.report_incomplete(name, "it has changed since, so no branch was moved");
            }
        }
        if self.mode == GitMode::RevertAll {
            if reverted.has_index_conflict {
                self.report_incomplete(
                    "index",
                    "the same files have been staged since, so no branch was moved",
                );
            }
            return;
        }

        let remaining_actions = describe_actions(state, &reverted.state);
        if remaining_actions.is_empty() {
            return;
        }
        let command = format!(
            "`belay undo {} --git` would {}",
            belay_proto::write::format_target_ids(&self.plan.target_ids),
            remaining_actions.join(", ")
        );
        if state.refs[HEAD] != reverted.state.refs[HEAD] {
            self.response.warnings.push(format!(
                "the reverted commands switched from {} to {}, which is still checked out",
                describe_ref(&reverted.state.refs[HEAD]),
                describe_ref(&state.refs[HEAD])
            ));
        }
        if self.response.incomplete.is_empty()
            && self.response.files.is_empty()
            && !has_actions
            && !self.plan.has_restored_repository
        {
            self.report_incomplete("", &command);
        } else {
            self.response.warnings.push(format!(
                "{} is not reverted: {command}",
                self.repository.display_path
            ));
        }
    }

    fn report_incomplete(&mut self, relative_path: &str, reason: &str) {
        let path: std::path::PathBuf = self
            .repository
            .display_path
            .join(relative_path)
            .components()
            .collect();
        self.response.incomplete.push(UnrevertedPath {
            path: path.into(),
            reason: reason.into(),
        });
    }
}

/// Describes each update from `current` to `target`.
fn describe_actions(current: &GitState, target: &GitState) -> Vec<String> {
    let describe_update = |name: &String| match (current.refs.get(name), target.refs.get(name)) {
        (None, _) => format!("restore {}", describe_ref(name)),
        (Some(old), None) => format!("delete {} (was {old:.12})", describe_ref(name)),
        (_, Some(new)) => format!("move {} to {}", describe_ref(name), describe_ref(new)),
    };
    let mut actions: Vec<String> = list_changed_keys(&current.refs, &target.refs)
        .into_iter()
        .map(describe_update)
        .collect();
    for (verb, stashes, others) in [
        ("restore", &target.stashes, &current.stashes),
        ("drop", &current.stashes, &target.stashes),
    ] {
        actions.extend(
            stashes
                .iter()
                .filter(|stash| !others.contains(stash))
                .map(|stash| format!("{verb} stash {:.12} ({})", stash.commit_id, stash.message)),
        );
    }
    actions.extend(
        list_changed_keys(&current.settings, &target.settings)
            .into_iter()
            .map(|key| format!("restore setting {key}")),
    );
    actions.extend((current.index != target.index).then(|| "reset the index".into()));
    actions
}

/// Describes a ref name or an object ID.
fn describe_ref(name: &str) -> String {
    match (
        name.strip_prefix(BRANCH_PREFIX),
        name.strip_prefix("refs/tags/"),
    ) {
        (Some(branch), _) => format!("branch {branch}"),
        (_, Some(tag)) => format!("tag {tag}"),
        _ => format!("{name:.12}"),
    }
}
