//! The rows for accepted hunks.

use std::{os::unix::ffi::OsStrExt, path::Path};

use super::Index;
use crate::{Acceptance, AcceptedPart, LogOffset, Result, compute_hash};

/// The length of the prefix of a path's hash that distinguishes the versions of one frame.
const PATH_HASH_BYTES: usize = 12;

impl Index {
    /// Returns the accepted parts of the version of `path` at `version_offset`.
    pub fn list_accepted_parts(
        &self,
        path: &Path,
        version_offset: LogOffset,
    ) -> Result<Vec<AcceptedPart>> {
        let key = self.build_acceptance_key(path, version_offset);
        Ok(self.acceptances.get(key)?.unwrap_or_default())
    }

    /// Returns whether the version of `acceptance`, which is from a record, is retained.
    pub fn has_accepted_version(&self, acceptance: &Acceptance) -> Result<bool> {
        let offset = acceptance.version_offset;
        let path = self.translate_renamed_path(&acceptance.path, offset);
        Ok(self.get_version(&path, offset)?.is_some())
    }

    /// Adds the parts of `acceptance`, which is from a record, unless its version has expired.
    pub(super) fn insert_acceptance(&self, acceptance: Acceptance) -> Result<()> {
        if !self.has_accepted_version(&acceptance)? {
            return Ok(());
        }
        let key = build_key(&acceptance.path, acceptance.version_offset);
        let mut parts = self.acceptances.get(&key)?.unwrap_or_default();
        parts.extend(acceptance.parts);
        self.acceptances.insert(key, &parts)
    }

    pub(super) fn remove_acceptance(&self, path: &Path, version_offset: LogOffset) -> Result<()> {
        let key = self.build_acceptance_key(path, version_offset);
        // Removing a missing row would write a tombstone.
        match self.acceptances.get(&key)? {
            Some(_) => self.acceptances.remove(key),
            None => Ok(()),
        }
    }

    fn build_acceptance_key(&self, path: &Path, version_offset: LogOffset) -> Vec<u8> {
        build_key(
            &self.get_recorded_path(path, version_offset),
            version_offset,
        )
    }
}

/// Returns a key that the rename of a workspace does not change.
fn build_key(recorded_path: &Path, version_offset: LogOffset) -> Vec<u8> {
    let path_hash = compute_hash(recorded_path.as_os_str().as_bytes());
    [
        &version_offset.to_be_bytes(),
        &path_hash.0[..PATH_HASH_BYTES],
    ]
    .concat()
}
