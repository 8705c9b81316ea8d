//! Reviews an edit that the guards have kept: repairs damaged bytes, keeps the user's unseen edits, and finds warnings.
//!
//! A repair is part of the tool call's change. A write that is repeated after its repair stays as it is.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    slice,
};

use belay_edit::{
    Damage, EditWarning, find_added_syntax_error, find_truncation, repair_damage, run_bounded,
};
use belay_journal::{BlobRef, MovePairs, PathState, PendingChange, Transition, compute_hash};
use belay_proto::{
    ChangeId,
    event::{Event, EventKind},
};

use super::{
    HookError, HookSession,
    seen_files::{MAX_CHECKED_BYTES, SeenVersion},
    stable_key::compute_stable_key,
    user_edits::{UserEditMerge, merge_user_edits},
};
use crate::{
    config::GuardMode,
    editing::Committer,
    snapshot::Content,
    writer::{PlannedWrite, WriteError},
};

/// What the model is told about one edited file. It has no file content.
pub struct EditNotice {
    pub path: PathBuf,
    pub finding: EditFinding,
}

pub enum EditFinding {
    Damage {
        damages: Vec<Damage>,
        is_repaired: bool,
    },
    /// The write was merged with the user's edits. At the 1-based `conflict_lines`, the user's text stays.
    UserEditsKept {
        conflict_lines: Vec<usize>,
    },
    UserEditsOverwritten,
    Warning(EditWarning),
}

/// The review of the change that an edit tool has made.
pub(super) struct EditReview<'a> {
    pub session: &'a HookSession<'a>,
    pub committer: &'a Committer<'a>,
    pub change: &'a PendingChange,
    pub change_id: ChangeId,
    pub is_overwrite: bool,
}

#[derive(Default)]
struct Repair {
    /// `None` if the written content needs no repair, or none is possible.
    bytes: Option<Vec<u8>>,
    damages: Vec<Damage>,
    /// The conflicting lines, if `bytes` are merged with the user's edits.
    conflict_lines: Option<Vec<usize>>,
    drops_user_edits: bool,
}

impl EditReview<'_> {
    pub fn review_files(&self) -> Result<Vec<EditNotice>, HookError> {
        let history = self.committer.history;
        let change = history.get_workspace_change(self.change_id)?;
        let transitions = history
            .journal
            .list_net_transitions(slice::from_ref(&change))?;
        let move_pairs = MovePairs::new(&transitions);
        let is_small_file =
            |state| matches!(state, PathState::File { blob, .. } if blob.size <= MAX_CHECKED_BYTES);

        // A tool that writes atomically renames its temporary file, which did not exist before this change.
        let is_moved_file = |transition: &Transition| {
            move_pairs
                .get_source(&transition.path)
                .is_some_and(|source| {
                    transitions
                        .iter()
                        .any(|other| other.path == source && other.before.has_content())
                })
        };

        let mut notices = Vec::new();
        for transition in &transitions {
            if is_small_file(transition.after)
                && (is_small_file(transition.before) || transition.before == PathState::Absent)
                && !is_moved_file(transition)
            {
                let findings = self.review_file(transition)?;
                notices.extend(findings.into_iter().map(|finding| EditNotice {
                    path: transition.path.clone(),
                    finding,
                }));
            }
        }
        Ok(notices)
    }

    fn review_file(&self, transition: &Transition) -> Result<Vec<EditFinding>, HookError> {
        let Self {
            session, committer, ..
        } = self;
        let path = transition.path.as_path();
        let Some(written_hash) = transition.after.get_hash() else {
            return Ok(Vec::new());
        };
        let unseen_base = session.find_seen_version(path).filter(|seen| {
            transition
                .before
                .get_hash()
                .is_some_and(|hash| hash != seen.hash)
        });
        // An edit of one part does not show the agent what has changed in the others.
        let knows_result = self.is_overwrite || unseen_base.is_none();
        if knows_result {
            session.set_seen_version(path, written_hash.into());
        }
        if committer.config.safe_ai_edits == GuardMode::Off || !session.is_hook_waiting() {
            return Ok(Vec::new());
        }

        let mut reader = committer.history.journal.create_reader();
        let old = reader.load_content(&transition.before)?;
        let mut new = reader.load_content(&transition.after)?;
        let stale_version = unseen_base.filter(|_| self.is_overwrite);
        // A repair that exceeds the work limit, or whose hook has exited, is omitted.
        let mut repair = run_bounded(committer.is_cancelled, || {
            Ok(self.compute_repair(path, stale_version, &old, &new))
        })
        .unwrap_or_else(|_| Ok(Repair::default()))?;

        let key = compute_stable_key([b"repair", path.as_os_str().as_bytes(), &written_hash.0]);
        if repair.bytes.is_some() && !session.sessions.register_rejection(session.id, key) {
            repair = Repair::default();
        }
        let mut is_repaired = false;
        if let Some(bytes) = repair.bytes.take()
            && self.try_write_repair(transition, &bytes)
        {
            let repaired_hash = compute_hash(&bytes);
            if repair.conflict_lines.is_some() {
                session.set_seen_version(
                    path,
                    SeenVersion {
                        hash: written_hash,
                        merged_hash: Some(repaired_hash),
                    },
                );
            } else if knows_result {
                session.set_seen_version(path, repaired_hash.into());
            }
            (new, is_repaired) = (bytes, true);
        }

        let mut findings = repair.into_findings(is_repaired);
        let syntax_error = find_added_syntax_error(path, &old, &new);
        if let Some(
            EditWarning::SyntaxError {
                old_error_count, ..
            }
            | EditWarning::CellSyntaxError {
                old_error_count, ..
            },
        ) = syntax_error
            && let Some(turn_id) = self.change.info.turn_id
        {
            session.add_broken_file(turn_id, path, old_error_count);
        }
        let warnings = find_truncation(&old, &new).into_iter().chain(syntax_error);
        findings.extend(warnings.map(EditFinding::Warning));
        Ok(findings)
    }

    /// `stale_version` is the version from which the agent wrote the whole of `new`, if that is not `old`.
    fn compute_repair(
        &self,
        path: &Path,
        stale_version: Option<SeenVersion>,
        old: &[u8],
        new: &[u8],
    ) -> Result<Repair, HookError> {
        let mut repair = repair_damage(old, new).map_or_default(|content| Repair {
            bytes: Some(content.bytes),
            damages: content.damages,
            ..Repair::default()
        });
        let Some(seen) = stale_version else {
            return Ok(repair);
        };

        let versions = [old, repair.bytes.as_deref().unwrap_or(new)];
        let journal = self.committer.history.journal;
        let merge = merge_user_edits(journal, path, self.change_id, seen, versions)?;
        repair.drops_user_edits = merge.is_some();
        if let Some(UserEditMerge::Merged {
            bytes,
            conflict_lines,
        }) = merge
        {
            repair.bytes = Some(bytes);
            repair.conflict_lines = Some(conflict_lines);
        }
        Ok(repair)
    }

    /// Replaces the result of `transition` with `bytes`. Returns whether it did so.
    fn try_write_repair(&self, transition: &Transition, bytes: &[u8]) -> bool {
        let committer = self.committer;
        if committer.config.safe_ai_edits != GuardMode::On {
            return false;
        }
        // After a failure, the model is told of the damage instead.
        let is_written = self
            .write_repair(transition, bytes)
            .inspect_err(|error| tracing::warn!(%error, "cannot repair the edit of a tool call"))
            .unwrap_or(false);
        if is_written {
            committer.record_events(vec![Event {
                path: Some((&transition.path).into()),
                change: self.change.get_id(),
                ..committer.build_event(EventKind::DamageRepaired)
            }]);
        }
        is_written
    }

    /// Writes nothing if the file has changed again, or if the model would not learn of the repair.
    fn write_repair(&self, transition: &Transition, bytes: &[u8]) -> Result<bool, WriteError> {
        let path = transition.path.as_path();
        let mut transaction = self.committer.begin_transaction([path]);
        let state = transaction.read_content(path)?.state;
        let PathState::File { mode, .. } = state else {
            return Ok(false);
        };
        if state != transition.after || !self.session.is_hook_waiting() {
            return Ok(false);
        }

        let blob = BlobRef::from_bytes(bytes);
        let write = PlannedWrite {
            content: Content::Memory(bytes.into()),
            ..PathState::File { mode, blob }.into()
        };
        transaction.plan_write(path, write);
        Ok(transaction.commit_writes(self.change, None)?.is_some())
    }
}

impl Repair {
    fn into_findings(self, is_repaired: bool) -> Vec<EditFinding> {
        let damages = self.damages;
        let damage = (!damages.is_empty()).then_some(EditFinding::Damage {
            damages,
            is_repaired,
        });
        let user_edits = match self.conflict_lines {
            Some(conflict_lines) if is_repaired => {
                Some(EditFinding::UserEditsKept { conflict_lines })
            }
            _ => self
                .drops_user_edits
                .then_some(EditFinding::UserEditsOverwritten),
        };
        damage.into_iter().chain(user_edits).collect()
    }
}
