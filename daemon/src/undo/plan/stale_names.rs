//! Reports the names in a restored file that later changes have renamed in other files.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    rc::Rc,
};

use belay_journal::{Change, PathState};
use belay_merge::list_renamed_globals;
use belay_syntax::Language;
use belay_text::{encoding::decode_for_display, tokens::is_word_char};

use super::{UndoPlanner, later_files::are_languages_related, steps::RevertStep};
use crate::undo::UndoError;

/// No further file is compared once this many bytes were.
const MAX_COMPARED_BYTES: usize = 4 << 20;

/// For each old name, the new name and the file in which it was renamed.
pub type LaterRenames = HashMap<String, (String, PathBuf)>;

impl UndoPlanner<'_, '_> {
    /// Adds a note for each renamed name in `state`, the content with which the deleted file `path` is restored.
    pub(super) fn report_stale_names(
        &mut self,
        step: &RevertStep,
        path: &Path,
        state: PathState,
    ) -> Result<(), UndoError> {
        if !Language::from_path(path).is_some_and(Language::is_code) {
            return Ok(());
        }
        let renames = self.load_later_renames(step.newest_change)?;
        if renames.is_empty() || self.is_hidden(step) {
            return Ok(());
        }
        let bytes = self.load_candidate_text(state)?.unwrap_or_default();
        let text = decode_for_display(&bytes);
        let stale_names: BTreeMap<_, _> = text
            .split(|character| !is_word_char(character))
            .filter_map(|word| renames.get_key_value(word))
            .filter(|(_, (_, source))| are_languages_related(path, source))
            .collect();
        for (old_name, (new_name, source)) in stale_names {
            let [path, source] =
                [path, source].map(|path| self.history.paths.to_display_path(path));
            self.notes.push(format!("{path} is restored with `{old_name}`, which was since renamed to `{new_name}` in {source}"));
        }
        Ok(())
    }

    /// Returns the renames in the source files that changes after `change` wrote, other than those that are reverted too.
    fn load_later_renames(&mut self, change: &Change) -> Result<Rc<LaterRenames>, UndoError> {
        if let Some(renames) = self.later_files.renames_by_change.get(&change.id) {
            return Ok(renames.clone());
        }
        let mut renames = LaterRenames::new();
        let mut compared_bytes = 0;
        for (path, earlier_state) in self.load_later_files(change)?.iter() {
            let Some(language) = Language::from_path(path).filter(|language| language.is_code())
            else {
                continue;
            };
            let head = self.history.journal.get_head(path)?;
            let Some(head) = head.filter(|head| {
                head.change_id
                    .is_none_or(|id| !self.selected_ids.contains(&id))
            }) else {
                continue;
            };
            let Some(old) = self.load_candidate_text(*earlier_state)? else {
                continue;
            };
            let new = self
                .load_candidate_text(head.entry.state)?
                .unwrap_or_default();
            for (old_name, new_name) in list_renamed_globals(
                language,
                &decode_for_display(&old),
                &decode_for_display(&new),
            ) {
                renames
                    .entry(old_name)
                    .or_insert_with(|| (new_name, path.clone()));
            }
            compared_bytes += old.len() + new.len();
            if compared_bytes > MAX_COMPARED_BYTES {
                break;
            }
        }
        let renames = Rc::new(renames);
        self.later_files
            .renames_by_change
            .insert(change.id, renames.clone());
        Ok(renames)
    }
}
