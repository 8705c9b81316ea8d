//! Lists the files that were written after a reverted change, to which its code may have moved or which it may use.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    rc::Rc,
};

use belay_journal::{Change, PathState};
use belay_proto::ChangeId;
use belay_syntax::Language;

use super::{UndoPlanner, stale_names::LaterRenames};
use crate::undo::UndoError;

/// With more later files of one language than this, moved lines are not searched for.
pub const MAX_CANDIDATE_COUNT: usize = 1000;
const MAX_CANDIDATE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct LaterFiles {
    /// For each reverted change, the paths that were written after it, with their states at that time.
    states_by_change: HashMap<ChangeId, Rc<BTreeMap<PathBuf, PathState>>>,
    pub renames_by_change: HashMap<ChangeId, Rc<LaterRenames>>,
    /// The files to lock because they contain moved lines.
    pub destinations: BTreeSet<PathBuf>,
}

impl UndoPlanner<'_, '_> {
    /// Returns the stored content of `state`, if it is text that is small enough to search.
    pub(super) fn load_candidate_text(
        &self,
        state: PathState,
    ) -> Result<Option<Vec<u8>>, UndoError> {
        match state
            .get_blob()
            .is_some_and(|blob| blob.size <= MAX_CANDIDATE_BYTES)
        {
            true => self.load_text(state),
            false => Ok(None),
        }
    }

    /// Returns the source files that the caller may write and that were written after `change`, with their states before that.
    pub(super) fn load_later_files(
        &mut self,
        change: &Change,
    ) -> Result<Rc<BTreeMap<PathBuf, PathState>>, UndoError> {
        if let Some(states) = self.later_files.states_by_change.get(&change.id) {
            return Ok(states.clone());
        }
        let mut states = BTreeMap::new();
        for later_change in self.history.list_changes()? {
            let later_change = later_change?;
            if later_change.id <= change.id {
                break;
            }
            let transitions = self
                .history
                .journal
                .list_change_transitions(&later_change)?;
            let paths = &self.history.paths;
            let sources = transitions.iter().filter(|step| {
                !step.is_ignored
                    && step.path.starts_with(&paths.root)
                    && step.path.starts_with(&paths.allowed_root)
            });
            for step in sources {
                // A renamed file had the content of its former path.
                let former_path = step.moved_from.as_deref();
                let former_step = former_path
                    .and_then(|path| transitions.iter().find(|other| other.path == path));
                states.insert(step.path.clone(), former_step.unwrap_or(step).before);
            }
        }
        let states = Rc::new(states);
        self.later_files
            .states_by_change
            .insert(change.id, states.clone());
        Ok(states)
    }
}

/// Returns whether code can move between the files `left` and `right`, or one can use the other's names.
pub fn are_languages_related(left: &Path, right: &Path) -> bool {
    match (Language::from_path(left), Language::from_path(right)) {
        (Some(left), Some(right)) => left.is_related_to(right),
        _ => left.extension() == right.extension(),
    }
}
