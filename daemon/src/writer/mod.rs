//! The only layer that modifies workspace files. A write is applied completely or not at all.
//!
//! A [`Transaction`] locks its paths and records their current versions. Its commit syncs an intent to the journal,
//! stages the new files under temporary names, exchanges them with the old ones, verifies what each exchange
//! displaced, and records the outcome. [`Writer::recover_intents`] resolves the intents that have no outcome.

mod audit_log;
mod backup;
mod blob_writer;
mod commit;
mod durability;
mod error;
mod exclusions;
mod executor;
mod late_writes;
mod metadata;
mod pre_image;
mod recovery;
mod sidecars;
mod staging;
mod temp_files;
mod transaction;
mod write_plan;

use std::{path::Path, sync::Arc};

use self::late_writes::LateWriteMonitor;
pub use self::{
    blob_writer::{BlobWriter, WrittenBlob},
    error::{ExclusionViolation, WriteError},
    pre_image::PreImage,
    staging::restore_anonymous_file,
    transaction::{PlannedWrite, Transaction},
    write_plan::WritePlan,
};
use crate::{
    health::{HealthWarnings, MaintenanceSignal},
    snapshot::Recorder,
    workspace::WorkspaceRegistry,
};

/// The operation name of the health warning for an unresolved intent.
const RECOVERY_OPERATION: &str = "recovery";

type Result<T, E = WriteError> = std::result::Result<T, E>;

/// The dependencies of a [`Writer`].
pub struct WriterParts {
    pub recorder: Recorder,
    pub workspaces: Arc<WorkspaceRegistry>,
    pub health: Arc<HealthWarnings>,
    pub maintenance_signal: Arc<MaintenanceSignal>,
}

/// Starts transactions, recovers interrupted ones, and monitors the files that they replaced.
pub struct Writer {
    recorder: Recorder,
    workspaces: Arc<WorkspaceRegistry>,
    health: Arc<HealthWarnings>,
    maintenance_signal: Arc<MaintenanceSignal>,
    late_writes: LateWriteMonitor,
}

impl Writer {
    pub fn new(parts: WriterParts) -> Self {
        Self {
            recorder: parts.recorder,
            workspaces: parts.workspaces,
            health: parts.health,
            maintenance_signal: parts.maintenance_signal,
            late_writes: LateWriteMonitor::default(),
        }
    }

    /// Locks `paths`, after recovering any unresolved write to one of them.
    ///
    /// `paths` must include every path that the transaction may read or write. `root` is their workspace.
    pub fn begin_transaction<'p>(
        &self,
        root: &Path,
        paths: impl IntoIterator<Item = &'p Path>,
    ) -> Transaction<'_> {
        Transaction::new(self, root, &paths.into_iter().collect::<Vec<_>>())
    }

    /// Resolves every open intent. One that cannot be resolved stays open, and blocks writes to its own paths only.
    pub fn recover_intents(&self) -> Result<()> {
        recovery::resolve_intents(self, self.recorder.journal.list_open_intents())
    }

    /// Records the writes that other programs made to replaced files. The caller must not hold path locks.
    pub fn record_late_writes(&self) -> Result<()> {
        self.late_writes.record_late_writes(self)
    }

    /// Returns whether any replaced file is still monitored for late writes.
    pub fn has_monitored_files(&self) -> bool {
        !self.late_writes.is_empty()
    }
}
