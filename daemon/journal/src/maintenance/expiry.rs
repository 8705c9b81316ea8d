//! Removes the oldest versions of paths, except those that an audit log requires.
//!
//! Expired versions that follow a retained one are replaced with a tombstone, so that no query mistakes the retained
//! version for the state during that time.

use belay_proto::FsPath;

use crate::{Journal, LogOffset, Result, format::Record};

/// The maximum number of paths in one expiry record, so that no edit waits long for the append lock.
const EXPIRY_BATCH_SIZE: usize = 64;

/// What an expiry does with the versions that an audit log requires.
#[derive(Clone, Copy, PartialEq)]
pub enum AuditedVersions {
    Retain,
    Remove,
}

impl Journal {
    /// Removes each path's versions up to and including its offset, and returns their number.
    ///
    /// A path with a retained version also retains its head.
    pub(super) fn remove_versions(
        &self,
        expiry_cutoffs: impl IntoIterator<Item = (FsPath, LogOffset)>,
        audited_versions: AuditedVersions,
    ) -> Result<u64> {
        let mut prefix_cutoffs = Vec::new();
        let mut removed_count = 0;
        for (path, offset) in expiry_cutoffs {
            let versions = self.classify_versions(&path, offset)?;
            let prefix_len = versions
                .iter()
                .take_while(|classified| {
                    !classified.is_audited || audited_versions == AuditedVersions::Remove
                })
                .count();
            let (prefix, mut remainder) = versions.split_at(prefix_len);
            if let Some((last, others)) = remainder.split_last()
                && self
                    .get_head(&path)?
                    .is_none_or(|head| head.offset == last.version.offset)
            {
                remainder = others;
            }

            for range in remainder.chunk_by(|left, right| left.is_audited == right.is_audited) {
                let version_count = range
                    .iter()
                    .filter(|classified| {
                        !classified.is_audited && !classified.version.entry.is_tombstone()
                    })
                    .count();
                if version_count > 0 {
                    removed_count += version_count as u64;
                    self.append_record(Record::VersionRangeExpired {
                        path: path.clone(),
                        first_offset: range[0].version.offset,
                        last_offset: range[range.len() - 1].version.offset,
                    })?;
                }
            }
            if let Some(last) = prefix.last() {
                removed_count += prefix_len as u64;
                prefix_cutoffs.push((path, last.version.offset));
            }
        }
        self.expire_versions(&prefix_cutoffs)?;
        Ok(removed_count)
    }

    /// Removes each path's versions up to and including its offset, without exception.
    pub(super) fn expire_versions(&self, expiry_cutoffs: &[(FsPath, LogOffset)]) -> Result<()> {
        for batch in expiry_cutoffs.chunks(EXPIRY_BATCH_SIZE) {
            self.append_record(Record::VersionsExpired(batch.into()))?;
        }
        Ok(())
    }
}
