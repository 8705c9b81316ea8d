//! Resolves the run IDs of CSV fixes.

use belay_journal::Change;
use belay_proto::{
    ChangeId,
    fix::{RunId, RunSpec},
};

use super::{History, HistoryError};

/// Returns the run ID of `fix`.
pub fn get_run_id(fix: &Change) -> RunId {
    RunId(fix.info.request_id.unwrap_or(fix.id))
}

impl History<'_> {
    /// Returns the change number that `spec` names. A number is returned without a check.
    pub fn resolve_run(self, spec: RunSpec) -> Result<ChangeId, HistoryError> {
        let run_id = match spec {
            RunSpec::Change(id) => return Ok(id),
            RunSpec::Run(run_id) => run_id,
        };
        for fix in self.journal.list_fixes() {
            let fix = fix?;
            if get_run_id(&fix) == run_id {
                return Ok(fix.id);
            }
        }
        Err(HistoryError::UnknownRun { run_id })
    }
}
