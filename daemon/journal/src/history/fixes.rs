//! Queries about CSV fixes, and about the versions that their audit logs require.

use std::{collections::HashSet, path::Path};

use belay_proto::{ChangeId, response::ChangeKind};

use crate::{Change, Journal, LogOffset, PathState, Result, Version};

/// A version, and whether an audit log requires it.
pub(crate) struct ClassifiedVersion {
    pub version: Version,
    /// It is a fix's input or result, the version that the result replaced, or the revert of a fix.
    pub is_audited: bool,
}

impl Change {
    /// Returns whether this change, by writing `state`, reverted fix `fix_id` of a file that had `original_state`.
    pub fn is_revert_of_fix(
        &self,
        state: PathState,
        fix_id: ChangeId,
        original_state: PathState,
    ) -> bool {
        self.info.reverted_changes.contains(&fix_id)
            || self.info.kind == ChangeKind::Rollback && state == original_state
    }
}

impl Journal {
    /// Iterates over the fixes of all workspaces, newest first. It reads every change.
    pub fn list_fixes(&self) -> impl Iterator<Item = Result<Change>> + use<> {
        self.index.list_all_changes().filter(|change| {
            !change
                .as_ref()
                .is_ok_and(|change| change.info.kind != ChangeKind::Fix)
        })
    }

    /// Returns an upper bound on the size of the index, the current versions and the audited versions.
    ///
    /// Audited versions are evicted only if these exceed the size limit. Returns `None` if there is no fix.
    pub fn estimate_permanent_bytes(&self) -> Result<Option<u64>> {
        if self.list_fixes().next().transpose()?.is_none() {
            return Ok(None);
        }

        let mut sizes_by_address = HashSet::new();
        let mut add_version = |version: &Version| {
            sizes_by_address.extend(
                version
                    .entry
                    .list_blobs()
                    .map(|blob| (blob.address, blob.size)),
            )
        };
        for row in self.list_subtree_versions(Path::new("/")) {
            let (path, version) = row?;
            if version.entry.attachments.audit_log.is_some() {
                add_version(&version);
                self.get_predecessor(&path, version.offset)?
                    .iter()
                    .for_each(&mut add_version);
            }
        }
        for row in self.list_subtree_heads(Path::new("/")) {
            add_version(&row?.1);
        }
        Ok(Some(
            self.get_index_bytes() + sizes_by_address.iter().map(|(_, size)| size).sum::<u64>(),
        ))
    }

    /// Returns the versions of `path` up to and including `last_offset`, oldest first.
    pub(crate) fn classify_versions(
        &self,
        path: &Path,
        last_offset: LogOffset,
    ) -> Result<Vec<ClassifiedVersion>> {
        // The head is read first, so that a concurrent write cannot hide it.
        let Some(head) = self.get_head(path)? else {
            return Ok(Vec::new());
        };
        let head_offset = head.offset;
        let older_versions = self.list_older_versions(path).take_while(|version| {
            !version
                .as_ref()
                .is_ok_and(|version| version.offset >= head_offset)
        });

        let mut versions: Vec<ClassifiedVersion> = Vec::new();
        let mut unreverted_fixes: Vec<(ChangeId, PathState)> = Vec::new();
        for version in older_versions.chain([Ok(head)]) {
            let version = version?;
            let change = self.get_version_change(&version)?;
            // A change is indexed after its versions, so the audit log identifies a fix that is being recorded.
            let is_fix = version.entry.attachments.audit_log.is_some()
                || change
                    .as_ref()
                    .is_some_and(|change| change.info.kind == ChangeKind::Fix);
            // The input of a fix that wrote another file has no change, and replaces nothing.
            if is_fix
                && let Some(fix_id) = version.change_id
                && let Some(original) = versions.last_mut()
            {
                original.is_audited = true;
                unreverted_fixes.push((fix_id, original.version.entry.state));
            }
            if version.offset > last_offset {
                break;
            }

            let fix_count = unreverted_fixes.len();
            if let Some(change) = &change {
                unreverted_fixes.retain(|&(id, original_state)| {
                    !change.is_revert_of_fix(version.entry.state, id, original_state)
                });
            }
            versions.push(ClassifiedVersion {
                version,
                is_audited: is_fix || unreverted_fixes.len() < fix_count,
            });
        }
        Ok(versions)
    }
}
