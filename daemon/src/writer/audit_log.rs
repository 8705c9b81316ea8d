//! Attaches the audit log of a fix to versions.

use std::path::Path;

use belay_journal::{Attachments, BlobRef, VersionEntry};

use super::{Result, Transaction};

impl Transaction<'_> {
    /// Attaches `audit_log` to the planned write of `path`. Without one, `path` gets a version of its current state.
    pub fn plan_audit_log(&mut self, path: &Path, audit_log: BlobRef) {
        if !self.planned_writes.contains_key(path) {
            self.plan_metadata(path, self.get_pre_image(path).metadata.clone());
        }
        if let Some(write) = self.planned_writes.get_mut(path) {
            write.audit_log = Some(audit_log);
        }
    }

    /// Records the pre-image of `path` again with `audit_log`, outside any change. The commit syncs it.
    pub fn record_audited_input(&self, path: &Path, audit_log: BlobRef) -> Result<()> {
        let pre_image = self.get_pre_image(path);
        let entry = VersionEntry {
            is_ignored: pre_image.is_ignored,
            attachments: Attachments {
                metadata: pre_image.metadata.clone(),
                ..Some(audit_log).into()
            },
            ..VersionEntry::new(pre_image.state, &pre_image.state)
        };
        let journal = &self.writer.recorder.journal;
        Ok(journal.record_versions(self.get_pin(), None, vec![(path.into(), entry)])?)
    }
}
