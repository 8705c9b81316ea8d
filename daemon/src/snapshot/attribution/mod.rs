//! Attributes the writes that the watcher sees to a `belay run` command, a tool call, a background job or the user.
//!
//! A tool call claims a write at once only while it has a running process. Any other write during the call is recorded
//! as the user's in a provisional change, which the call can still claim when it reports its end. A call that is
//! waiting, denied or abandoned therefore claims nothing.
//!
//! Callers flush pending watcher events when a scope starts and ends, so that earlier writes are attributed correctly.

mod agent_processes;
mod editors;
mod job_file;
mod jobs;
mod provisional;
mod scope;
mod tool_call;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use belay_journal::{Certainty, ChangeInfo, Journal, JournalError, PendingChange};
use belay_platform::{failpoint::evaluate_failpoint, process::Pid};
use belay_proto::{ChangeId, response::ChangeKind};
use parking_lot::Mutex;

pub use self::{
    agent_processes::AgentProcesses,
    scope::{AttributionScope, ScopeOwner},
    tool_call::{ToolCallEvidence, ToolKind},
};
use self::{
    editors::EditorFiles,
    jobs::BackgroundJobs,
    provisional::{ClaimStrength, EvidenceKey, Owner, ProvisionalChanges},
};
use super::EXTERNAL_AUTHOR;
use crate::workspace::ignore::BELAYIGNORE_FILE_NAME;

/// The open attribution scopes and the other evidence about authors, for all workspaces.
#[derive(Default)]
pub struct AttributionScopes {
    /// Oldest first.
    open_scopes: Mutex<Vec<AttributionScope>>,
    provisional_changes: Mutex<ProvisionalChanges>,
    pub jobs: BackgroundJobs,
    pub editors: EditorFiles,
}

impl AttributionScopes {
    /// Adds `scope`, and replaces any scope with its id.
    pub fn add_scope(&self, scope: AttributionScope) {
        let mut open_scopes = self.open_scopes.lock();
        open_scopes.retain(|existing| {
            existing.id != scope.id
                && !existing
                    .get_tool_call()
                    .is_some_and(|call| call.is_expired())
        });
        open_scopes.push(scope);
    }

    pub fn remove_scope(&self, id: u64) {
        self.open_scopes.lock().retain(|scope| scope.id != id);
    }

    pub fn get_scope(&self, id: u64) -> Option<AttributionScope> {
        self.find_scopes(|scope| scope.id == id).pop()
    }

    /// Returns the scopes that satisfy `predicate`, oldest first.
    pub fn find_scopes(
        &self,
        predicate: impl Fn(&AttributionScope) -> bool,
    ) -> Vec<AttributionScope> {
        let open_scopes = self.open_scopes.lock();
        open_scopes
            .iter()
            .filter(|scope| predicate(scope))
            .cloned()
            .collect()
    }

    /// Returns the tool call in the workspace at `root` on whose behalf the process with `caller_pid` sends a request.
    pub fn find_calling_tool_call(
        &self,
        root: &Path,
        caller_pid: Option<Pid>,
    ) -> Option<AttributionScope> {
        let scopes = self.find_scopes(|scope| scope.paths.is_none() && scope.get_root() == root);
        let ranked_scopes = scopes.iter().filter_map(|scope| {
            let call = scope.get_tool_call()?;
            let is_agent_process = call.is_agent_process(caller_pid);
            // An editor's agent runs its commands and MCP servers outside the process that runs its hooks.
            let is_possible = is_agent_process != Some(false) || call.mentions_belay;
            is_possible.then_some(((is_agent_process == Some(true), call.mentions_belay), scope))
        });
        ranked_scopes
            .max_by_key(|(rank, _)| *rank)
            .map(|(_, scope)| scope.clone())
    }

    /// Returns the open calls of belay's MCP tools that satisfy `has_call_id`, or else those of the agent that runs the
    /// server with `server_pid`.
    pub fn find_mcp_calls(
        &self,
        server_pid: Option<Pid>,
        has_call_id: impl Fn(&AttributionScope, &ToolCallEvidence) -> bool,
    ) -> Vec<AttributionScope> {
        let find_calls = |predicate: &dyn Fn(&AttributionScope, &ToolCallEvidence) -> bool| {
            self.find_scopes(|scope| {
                scope.paths.is_none()
                    && scope.get_tool_call().is_some_and(|call| {
                        call.kind == ToolKind::InProcess
                            && call.mentions_belay
                            && predicate(scope, call)
                    })
            })
        };
        let identified_calls = find_calls(&has_call_id);
        if !identified_calls.is_empty() {
            return identified_calls;
        }
        find_calls(&|_, call| call.is_agent_process(server_pid) == Some(true))
    }

    /// Returns the change of the likeliest scope that can have written `path`, whether or not it claims the write.
    pub fn find_candidate_change(&self, path: &Path) -> Option<Arc<PendingChange>> {
        let candidates = self.find_scopes(|scope| scope.can_write(path) && !scope.is_idle());
        candidates
            .into_iter()
            .max_by_key(AttributionScope::get_rank)
            .map(|scope| scope.change)
    }

    /// Returns whether a command, a tool call or a background job can have made the latest write to `path`.
    pub fn is_in_scope(&self, path: &Path) -> bool {
        self.jobs.reserve_claim(path) || self.find_candidate_change(path).is_some()
    }

    /// Returns the change in which to record a write to `path`, or `None` for an ordinary save.
    pub fn attribute_write(&self, path: &Path) -> Option<Arc<PendingChange>> {
        if self.editors.is_saved(path) {
            return None;
        }
        let job_claim = self.jobs.find_claim(path);
        let candidates = self.find_scopes(|scope| scope.can_write(path));
        if candidates.is_empty() && job_claim.is_none() {
            return None;
        }

        let job_ids = self.jobs.list_process_ids();
        // Only the user's save ends an exclusion, so even a provisional one could let excluded content into the journal.
        let has_exclusions = path.ends_with(BELAYIGNORE_FILE_NAME);
        // A call that ends after it was found not to be running must wait until it can claim the provisional change.
        let mut provisional_changes = self.provisional_changes.lock();
        let (claimants, mut undecided): (Vec<_>, Vec<_>) = candidates.iter().partition(|scope| {
            scope
                .get_tool_call()
                .is_none_or(|call| has_exclusions || call.is_running(&job_ids))
        });
        let job_claim = job_claim.map(|claim| {
            let strength = match claim.info.attribution.certainty {
                Certainty::Certain => ClaimStrength::Path,
                _ => ClaimStrength::Activity,
            };
            (
                Owner {
                    scope_id: claim.scope_id,
                    strength,
                },
                claim.info,
            )
        });
        let claimant = select_claimant(&claimants).filter(|scope| {
            job_claim
                .as_ref()
                .is_none_or(|(owner, _)| owner.strength <= scope.get_strength())
        });

        let mut edited_path = self.editors.is_open(path).then(|| path.into());
        let claim = match claimant {
            Some(claimant) => {
                undecided.retain(|scope| {
                    scope.get_strength() >= claimant.get_strength()
                        && !scope.shares_turn_with(&claimant.change)
                });
                // The guards check all files of an edit as one change.
                edited_path.take_if(|_| claimant.paths.is_some());
                if undecided.is_empty() && edited_path.is_none() {
                    return Some(claimant.change.clone());
                }
                let owner = Owner {
                    scope_id: claimant.id,
                    strength: claimant.get_strength(),
                };
                Some((owner, claimant.change.get_current_info()))
            }
            None => job_claim,
        };

        if edited_path.is_none() {
            // An undo reverts changes in the order of their ids, so later writes need a later change.
            candidates
                .iter()
                .filter(|scope| scope.get_tool_call().is_some())
                .for_each(|scope| scope.change.start_new_change());
        }
        let (owner, info) = claim.unzip();
        let info = info.or_else(|| {
            let scope = undecided.iter().max_by_key(|scope| scope.get_rank())?;
            Some(ChangeInfo::new(
                ChangeKind::Save,
                EXTERNAL_AUTHOR,
                scope.get_root(),
            ))
        })?;
        let key = EvidenceKey {
            owner,
            candidate_ids: undecided.iter().map(|scope| scope.id).collect(),
            edited_path,
        };
        let is_open = |id| self.open_scopes.lock().iter().any(|scope| scope.id == id);
        evaluate_failpoint("provisional_write").ok();
        Some(provisional_changes.add_write(key, is_open, || info))
    }

    /// Gives the tool call of `scope` the provisional changes for which `evaluate_write` returns a certainty.
    fn claim_provisional_changes(
        &self,
        journal: &Journal,
        scope: &AttributionScope,
        evaluate_write: impl Fn(Instant) -> Option<Certainty>,
    ) -> Result<(), JournalError> {
        let pin = journal.pin();
        let strength = scope.get_strength();
        let mut newest_claimed = None;
        for provisional in self.provisional_changes.lock().take_candidacy(scope.id) {
            let Some(certainty) = evaluate_write(provisional.first_write_at) else {
                continue;
            };
            let change = &provisional.change;
            let owner_strength = provisional.key.owner.map(|owner| owner.strength);
            if owner_strength < Some(strength) {
                let mut info = scope.change.get_current_info();
                info.attribution.certainty = certainty;
                journal.amend_change(&pin, change, info)?;
                provisional.key.owner = Some(Owner {
                    scope_id: scope.id,
                    strength,
                });
                // The call's further writes must not join a change that someone else can still claim.
                let is_final = provisional.key.candidate_ids.is_empty()
                    && (provisional.key.edited_path.is_none() || scope.paths.is_some());
                newest_claimed = is_final.then(|| change.clone());
            } else if owner_strength == Some(strength) && !scope.shares_turn_with(change) {
                let mut info = change.get_current_info();
                info.attribution.mark_overlapped();
                journal.amend_change(&pin, change, info)?;
            }
        }
        if let Some(change) = newest_claimed {
            scope.change.continue_change(&change);
        }
        Ok(())
    }

    /// Lets the tool call of `scope`, which has reported its end, claim the writes of its last `duration`.
    ///
    /// The call also claims all writes that are recorded until its scope is removed.
    pub fn end_tool_call(
        &self,
        journal: &Journal,
        scope: &AttributionScope,
        duration: Option<Duration>,
    ) -> Result<(), JournalError> {
        let Some(call) = scope.get_tool_call() else {
            return Ok(());
        };
        call.state.lock().is_ending = true;
        // A call that was denied without an event may have taken this call's processes for its own.
        self.open_scopes
            .lock()
            .iter()
            .filter_map(AttributionScope::get_tool_call)
            .for_each(|other_call| other_call.expire_process_search());
        self.claim_provisional_changes(journal, scope, |write_time| {
            call.evaluate_write(write_time, duration)
        })
    }

    /// Returns the id of the newest change of `scope`. It is a provisional one if another turn can have made its writes.
    pub fn find_last_change_id(&self, scope: &AttributionScope) -> Option<ChangeId> {
        let provisional = self.provisional_changes.lock().find_owned_change(scope.id);
        scope
            .change
            .get_id()
            .max(provisional.and_then(|change| change.get_id()))
    }

    /// Lets the tool call of `scope` claim all undecided writes as uncertain. For a call that cannot be observed.
    pub fn claim_all_writes(
        &self,
        journal: &Journal,
        scope: &AttributionScope,
    ) -> Result<(), JournalError> {
        self.claim_provisional_changes(journal, scope, |_| Some(Certainty::Uncertain))
    }

    /// Attributes the newest version of `path` to the user, if it is the only write of a provisional change.
    pub fn attribute_to_user(&self, journal: &Journal, path: &Path) -> Result<(), JournalError> {
        let Some(change) = self.provisional_changes.lock().take_editor_change(path) else {
            return Ok(());
        };
        if journal
            .get_head(path)?
            .is_some_and(|head| head.change_id == change.get_id())
        {
            let info = ChangeInfo::new(ChangeKind::Save, EXTERNAL_AUTHOR, &change.info.root);
            journal.amend_change(&journal.pin(), &change, info)?;
        }
        Ok(())
    }
}

/// Returns the newest of the likeliest `claimants`. If those belong to several turns, marks them as overlapped.
fn select_claimant<'a>(claimants: &[&'a AttributionScope]) -> Option<&'a AttributionScope> {
    let selected = *claimants.iter().max_by_key(|scope| scope.get_rank())?;
    let list_competitors = || {
        claimants
            .iter()
            .filter(|scope| scope.get_strength() == selected.get_strength())
    };
    if !list_competitors().all(|scope| scope.shares_turn_with(&selected.change)) {
        list_competitors().for_each(|scope| {
            scope
                .change
                .update_attribution(|attribution| attribution.mark_overlapped())
        });
    }
    Some(selected)
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::{tool_call::tests::create_evidence, *};

    fn open_scope(
        scopes: &AttributionScopes,
        id: u64,
        root: &str,
        paths: Option<Vec<PathBuf>>,
        owner: ScopeOwner,
    ) -> AttributionScope {
        let info = ChangeInfo::new(ChangeKind::Tool, "agent", Path::new(root));
        let scope = AttributionScope {
            id,
            change: PendingChange::new(info).into(),
            owner,
            paths,
        };
        scopes.add_scope(scope.clone());
        scope
    }

    #[test]
    fn attribute_write_prefers_listed_paths_then_innermost_workspace() {
        let scopes = AttributionScopes::default();
        let open_run = |id, root, paths| {
            open_scope(&scopes, id, root, paths, ScopeOwner::Connection(id)).change
        };
        let restricted = open_run(1, "/outer", Some(vec!["/outer/listed".into()]));
        let inner = open_run(2, "/outer/inner", None);
        let outer = open_run(3, "/outer", None);

        for (path, expected) in [
            ("/outer/listed", restricted),
            ("/outer/inner/file", inner),
            ("/outer/file", outer),
        ] {
            assert!(
                Arc::ptr_eq(&scopes.attribute_write(Path::new(path)).unwrap(), &expected),
                "{path}"
            );
        }
        assert!(scopes.attribute_write(Path::new("/unrelated")).is_none());
    }

    #[test]
    fn write_without_process_is_a_save_until_call_ends() {
        let directory = tempfile::tempdir().unwrap();
        let journal = Journal::open(&directory.path().join("journal")).unwrap();
        let scopes = AttributionScopes::default();
        let scope = open_scope(
            &scopes,
            1,
            "/root",
            None,
            ScopeOwner::Agent(create_evidence(None).into()),
        );

        let change = scopes.attribute_write(Path::new("/root/file")).unwrap();
        assert_eq!(change.get_current_info().kind, ChangeKind::Save);
        scopes.end_tool_call(&journal, &scope, None).unwrap();
        assert_eq!(change.get_current_info().author, "agent");
    }
}
