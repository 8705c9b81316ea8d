//! Records what the tool calls that an earlier daemon left open did.
//!
//! After a power failure no hook ends such a call, and its spool holds the only copy of what it destroyed.

use std::{path::Path, time::Duration};

use belay_journal::{Certainty, PendingChange};
use belay_proto::{Timestamp, hook::HOOK_TIMEOUT, response::ChangeKind};

use super::{
    AgentSessions, HookError, HookSession,
    capture::{Spool, record_changed_entries},
};
use crate::{
    editing::Committer,
    snapshot::{AttributionScope, Recorder},
};

/// The assumed duration of a command whose agent reports none.
const MAX_COMMAND_DURATION: Duration = Duration::from_mins(10);

impl AgentSessions {
    /// Records the changed paths of each spool that has no open scope. Only the daemon's first call has an effect.
    ///
    /// It does not run at startup, so that the hook of a call that outlived a crash can record the whole call.
    pub fn recover_interrupted_calls(
        &self,
        committer: &Committer,
        recorder: &Recorder,
        state_directory: &Path,
    ) {
        self.recovery.get_or_init(|| {
            let recover_spool = |spool: &Spool| -> Result<(), HookError> {
                match spool.read_call()? {
                    Some(call) if committer.scopes.get_scope(call.scope_id).is_none() => {
                        let change = PendingChange::new(call.change_info);
                        record_changed_entries(committer, recorder, spool, &change)
                    }
                    _ => Ok(()),
                }
            };
            // A damaged spool must not prevent the recovery of the others.
            let result = Spool::list_spools(state_directory)
                .map_err(HookError::from)
                .and_then(|spools| spools.iter().map(recover_spool).fold(Ok(()), Result::and));
            committer
                .health
                .update_warning("recording an interrupted tool call", result);
        });
    }
}

impl HookSession<'_> {
    /// Gives the command of `scope`, which began under an earlier daemon, the saves that this daemon has recorded.
    ///
    /// They are marked as uncertain, since the user can have made some of them.
    pub(super) fn claim_saves_since_restart(
        &self,
        committer: &Committer,
        scope: &AttributionScope,
        duration: Option<Duration>,
    ) -> Result<(), HookError> {
        let journal = committer.history.journal;
        self.barrier.flush(scope.get_root())?;
        let max_age =
            self.start_time.elapsed() + duration.unwrap_or(MAX_COMMAND_DURATION) + HOOK_TIMEOUT;
        let mut info = scope.change.info.clone();
        info.attribution.certainty = Certainty::Uncertain;

        for change in committer.history.list_changes()? {
            let change = change?;
            // A turn's id precedes those of its changes.
            if Some(change.id) < info.turn_id
                || change.first_offset < journal.get_opening_offset()
                || Timestamp::now().duration_since(change.time) > max_age
            {
                break;
            }
            if change.info.kind == ChangeKind::Save && change.info.root == info.root {
                let change = PendingChange::from_change(change);
                journal.amend_change(&journal.pin(), &change, info.clone())?;
                scope.change.continue_change(&change);
            }
        }
        Ok(())
    }
}
