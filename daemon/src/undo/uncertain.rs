//! Finds the files of an undo's target that the user may have written, so that none is reverted without notice.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use belay_journal::{Certainty, JournalError, PathState, Transition};
use belay_proto::response::WriteResponse;
use belay_text::format_list;

use super::{
    moves::LaterMoves,
    select::SelectedChange,
    skipped::{SkipReason, SkippedPaths},
};
use crate::{
    history::History,
    repository::RefMarker,
    workspace::{IgnoreFilter, file_class},
};

const MAX_LISTED_PATHS: usize = 10;

/// Files under their current names.
#[derive(Default)]
pub struct UncertainFiles {
    /// The files of changes with [`Certainty::Uncertain`].
    contested: BTreeSet<PathBuf>,
    /// The other files outside ignored directories that changes with [`Certainty::Timed`] created or modified.
    timed: BTreeSet<PathBuf>,
    later_moves: LaterMoves,
}

impl UncertainFiles {
    /// Examines `changes`, which are given newest first.
    pub fn find_files(history: History, changes: &[SelectedChange]) -> Result<Self, JournalError> {
        let get_certainty = |selected: &SelectedChange| selected.change.info.attribution.certainty;
        if changes
            .iter()
            .all(|selected| get_certainty(selected) == Certainty::Certain)
        {
            return Ok(Self::default());
        }

        let list_steps = || changes.iter().flat_map(|selected| &selected.steps);
        // The oldest step of a path is inserted last.
        let original_states: HashMap<&Path, PathState> = changes
            .iter()
            .flat_map(|selected| selected.steps.iter().rev())
            .map(|step| (step.path.as_path(), step.before))
            .collect();
        let mut files = Self {
            later_moves: LaterMoves::find_moves(history, list_steps())?,
            ..Self::default()
        };
        let root = &history.paths.root;
        let mut ignore_filter = IgnoreFilter::new(root);

        for selected in changes {
            let certainty = get_certainty(selected);
            for step in selected.steps.iter().filter(|step| is_user_file(step)) {
                let path = files.get_current_name(&step.path).to_owned();
                let paths = match certainty {
                    Certainty::Uncertain => &mut files.contested,
                    Certainty::Timed
                        if step.after.has_content()
                            && path.starts_with(root)
                            && !path.parent().is_some_and(|parent| {
                                ignore_filter.is_directory_ignored(parent)
                            }) =>
                    {
                        &mut files.timed
                    }
                    _ => continue,
                };
                let current_state = history
                    .journal
                    .get_head(&path)?
                    .map(|head| head.entry.state);
                // The undo does not write a file that has its original state, such as a temporary one.
                if current_state.as_ref() != original_states.get(path.as_path()) {
                    paths.insert(path);
                }
            }
        }
        files.timed.retain(|path| !files.contested.contains(path));
        Ok(files)
    }

    /// Formats the files for which there is evidence of another author. Returns `None` if there are none.
    pub fn format_contested(&self, history: History) -> Option<String> {
        format_paths(history, &self.contested)
    }

    /// Omits the contested files from the warnings, because the user has agreed to revert them.
    pub fn confirm_contested(&mut self) {
        self.contested.clear();
    }

    /// Moves every step of the contested files, under any of their names, from `changes` to `skipped`.
    pub fn skip_contested(&mut self, changes: &mut [SelectedChange], skipped: &mut SkippedPaths) {
        let contested = std::mem::take(&mut self.contested);
        let mut kept_paths: HashSet<PathBuf> = HashSet::new();
        // Newest first, so that a chain of moves is followed back to its first name.
        for step in changes.iter().flat_map(|selected| &selected.steps) {
            if contested.contains(self.get_current_name(&step.path))
                || kept_paths.contains(&step.path)
            {
                kept_paths.insert(step.path.clone());
                kept_paths.extend(step.moved_from.as_deref().map(Path::to_owned));
            }
        }

        let directories: HashSet<&Path> = kept_paths
            .iter()
            .filter(|path| path.symlink_metadata().is_ok())
            .flat_map(|path| path.ancestors().skip(1))
            .collect();
        for selected in changes {
            selected.steps.retain(|step| {
                if kept_paths.contains(&step.path) {
                    skipped.insert(&step.path, SkipReason::Declined);
                    return false;
                }
                step.before.is_directory() || !directories.contains(step.path.as_path())
            });
        }
    }

    /// Lists in `response` the files that are not `skipped`, and warns about them.
    pub fn add_to_response(
        mut self,
        history: History,
        skipped: &SkippedPaths,
        response: &mut WriteResponse,
    ) {
        for (paths, reason) in [
            (
                &mut self.contested,
                "you or another program may have changed these files",
            ),
            (
                &mut self.timed,
                "these files changed while a command ran, so they may include a save of yours",
            ),
        ] {
            paths.retain(|path| skipped.get(path).is_none());
            let Some(names) = format_paths(history, paths) else {
                continue;
            };
            let advice = match response.dry_run {
                true => "",
                false => " (`belay redo --only PATH` brings one back)",
            };
            response.warnings.push(format!("{reason}: {names}{advice}"));
            response
                .uncertain
                .extend(paths.iter().map(|path| history.paths.to_display_path(path)));
        }
    }

    fn get_current_name<'a>(&'a self, path: &'a Path) -> &'a Path {
        self.later_moves.list_names(path).last().unwrap_or(path)
    }
}

/// Returns whether `step` wrote a file that can hold the user's work.
fn is_user_file(step: &Transition) -> bool {
    (step.before.has_content() || step.after.has_content())
        && RefMarker::from_path(&step.path).is_none()
        && !file_class::is_editor_temp_file(&step.path)
}

fn format_paths(history: History, paths: &BTreeSet<PathBuf>) -> Option<String> {
    let names = paths
        .iter()
        .map(|path| history.paths.to_display_path(path).to_string());
    (!paths.is_empty()).then(|| format_list(names, MAX_LISTED_PATHS))
}
