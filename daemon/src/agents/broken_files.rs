//! Remembers the files to which an agent added a syntax error, to report those that still have it when it finishes.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
};

use belay_edit::list_error_lines;
use belay_proto::ChangeId;
use parking_lot::Mutex;

use super::{HookError, HookSession, seen_files::read_checked_file};

/// The number of entries for all sessions together.
const MAX_BROKEN_FILES: usize = 256;

/// The [`MAX_BROKEN_FILES`] files that were broken most recently, oldest first.
#[derive(Default)]
pub(super) struct BrokenFiles(Mutex<VecDeque<BrokenFile>>);

struct BrokenFile {
    turn_id: ChangeId,
    subagent_id: u64,
    path: PathBuf,
    /// The number of errors that the parser reported before the turn broke the file.
    old_error_count: usize,
}

impl HookSession<'_> {
    pub(super) fn add_broken_file(&self, turn_id: ChangeId, path: &Path, old_error_count: usize) {
        let mut files = self.sessions.broken_files.0.lock();
        if files
            .iter()
            .any(|file| file.turn_id == turn_id && file.path == path)
        {
            return;
        }
        files.push_back(BrokenFile {
            turn_id,
            subagent_id: self.subagent_id,
            path: path.into(),
            old_error_count,
        });
        if files.len() > MAX_BROKEN_FILES {
            files.pop_front();
        }
    }

    /// Returns the files that the agent broke in its turn and that are still broken, each with a 1-based error line.
    ///
    /// It returns files only once in a turn, so that a blocked stop cannot repeat.
    pub fn take_broken_files(&self) -> Result<Vec<(PathBuf, usize)>, HookError> {
        if self.is_new {
            return Ok(Vec::new());
        }
        let turn_id = self.get_current_turn()?.id;
        let mut files = Vec::new();
        self.sessions.broken_files.0.lock().retain(|file| {
            let is_own = file.turn_id == turn_id && file.subagent_id == self.subagent_id;
            files.extend(is_own.then(|| (file.path.clone(), file.old_error_count)));
            !is_own
        });

        let find_error_line = |(path, old_error_count): (PathBuf, usize)| {
            let error_lines = list_error_lines(&path, &read_checked_file(&path)?)?;
            Some((path, error_lines.get(old_error_count)? + 1))
        };
        let broken_files: Vec<_> = files
            .into_iter()
            .take_while(|_| self.is_hook_waiting())
            .filter_map(find_error_line)
            .collect();
        let key = self.compute_key(&format!("stop of {} in turn {turn_id}", self.subagent_id));
        let should_report =
            !broken_files.is_empty() && self.sessions.register_rejection(self.id, key);
        Ok(if should_report {
            broken_files
        } else {
            Vec::new()
        })
    }
}
