//! Turns edit and CSV fix requests into transactions, and commits or previews any transaction.
//!
//! The engines (`belay_edit`, `belay_csv`) compute new content from bytes. This layer adds what needs the disk or the
//! journal: path resolution, hash checks, previous versions, the guard policy and events.

mod apply;
mod commit;
mod events;
mod fix;
mod guard_policy;
mod read;
mod read_only;
mod read_version;
mod repair;
mod summary;

pub use self::{
    apply::{ApplyError, EditApplier, EditError, FileFailure, PreviousVersionLoader},
    commit::{
        CommitError, CommitEvents, CommitRequest, Committer, is_label_truncated, truncate_label,
    },
    events::build_auto_revert_events,
    fix::{AuditError, FixError, fix_file, list_runs, preview_audit_log, read_audit_log},
    guard_policy::{FileViolation, GuardAction, GuardPolicy},
    read::{ReadError, read_file},
    read_only::ReadOnlyError,
    read_version::{find_visible_version, read_version},
    repair::{RepairOutcome, repair_replacements},
};
