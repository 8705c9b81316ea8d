//! Reads the previous contents of a file from the journal, across renames.

use std::{
    cell::RefCell,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use belay_edit::PreviousVersion;
use belay_journal::{BlobReader, BlobRef, JournalError, Version};
use belay_proto::{ChangeId, response::ChangeKind};

use crate::{editing::Committer, history::VisibilityFilter};

/// The number of a file's most recent versions that are searched.
pub(super) const MAX_SEARCHED_VERSIONS: usize = 1000;

/// A version that has content, and the change that wrote it.
#[derive(Clone, Copy)]
pub(super) struct ContentVersion {
    pub blob: BlobRef,
    pub change_id: Option<ChangeId>,
}

/// Provides one file's previous versions to the engine, which uses them to locate and cross-check a target text.
pub struct PreviousVersionLoader<'a> {
    committer: &'a Committer<'a>,
    path: &'a Path,
    /// Set for an agent, to which a match or a diagnostic would reveal the content of a hidden version.
    visibility: Option<RefCell<VisibilityFilter<'a>>>,
    /// Shared between loads, so that it can reuse delta bases.
    reader: RefCell<BlobReader<'a>>,
}

impl<'a> PreviousVersionLoader<'a> {
    /// Like [`Self::for_agent`] if the caller is an MCP server. For other callers, it provides every version.
    pub fn new(committer: &'a Committer<'a>, path: &'a Path) -> Self {
        let mut loader = Self::for_agent(committer, path);
        loader
            .visibility
            .take_if(|_| !committer.history.paths.is_mcp_caller());
        loader
    }

    /// Ends the history at an ignored, excluded or external version, unless the caller's MCP server replaced it.
    pub fn for_agent(committer: &'a Committer<'a>, path: &'a Path) -> Self {
        Self {
            committer,
            path,
            visibility: Some(VisibilityFilter::new(committer.history).into()),
            reader: committer.history.journal.create_reader().into(),
        }
    }

    /// Returns the distinct previous content at index `age`, where 0 is the one before the current content.
    ///
    /// An unreadable version ends the history: damage to old versions must not prevent editing the current one.
    pub fn load_previous_version(&self, age: usize) -> Option<PreviousVersion> {
        self.try_load_previous_version(age).unwrap_or_else(|error| {
            tracing::debug!(%error, "cannot load a previous version");
            None
        })
    }

    fn try_load_previous_version(
        &self,
        age: usize,
    ) -> Result<Option<PreviousVersion>, JournalError> {
        let mut distinct_blobs = Vec::new();
        let mut replaced_by = None;
        for version in self.list_content_versions() {
            let ContentVersion { blob, change_id } = version?;
            if !distinct_blobs.contains(&blob) {
                if distinct_blobs.len() > age {
                    let is_replaced_by_caller = self.is_edit_by_caller(replaced_by)?;
                    let bytes = self.reader.borrow_mut().load_unverified(&blob)?;
                    return Ok(Some(PreviousVersion {
                        bytes,
                        replaced_by,
                        is_replaced_by_caller,
                    }));
                }
                distinct_blobs.push(blob);
            }
            replaced_by = change_id;
        }
        Ok(None)
    }

    fn is_edit_by_caller(&self, change_id: Option<ChangeId>) -> Result<bool, JournalError> {
        let Some(change_id) = change_id else {
            return Ok(false);
        };
        let change = self.committer.history.journal.get_change(change_id)?;
        Ok(change.is_some_and(|change| {
            change.info.kind == ChangeKind::Apply
                && change.info.author == self.committer.caller.author
        }))
    }

    /// Returns those of the last [`MAX_SEARCHED_VERSIONS`] versions that have content, newest first.
    pub(super) fn list_content_versions(
        &self,
    ) -> impl Iterator<Item = Result<ContentVersion, JournalError>> {
        let versions = self.committer.history.journal.follow_renames(self.path);
        let mut successor: Option<ContentVersion> = None;
        let mut convert_version = move |(path, version): (PathBuf, Version)| {
            let Some(&blob) = version.entry.state.get_blob() else {
                return Ok(ControlFlow::Continue(None));
            };
            if let Some(visibility) = &self.visibility
                && let Some(successor) = successor.filter(|successor| successor.blob != blob)
                && (version.entry.is_ignored || visibility.borrow_mut().is_path_hidden(&path))
                && !self.is_change_by_mcp_server(successor.change_id)?
            {
                return Ok(ControlFlow::Break(()));
            }
            successor = Some(ContentVersion {
                blob,
                change_id: version.change_id,
            });
            Ok(ControlFlow::Continue(successor))
        };
        versions
            .take(MAX_SEARCHED_VERSIONS)
            .map(move |result| result.and_then(&mut convert_version))
            .map_while(|result| result.map(ControlFlow::continue_value).transpose())
            .filter_map(Result::transpose)
    }

    fn is_change_by_mcp_server(&self, change_id: Option<ChangeId>) -> Result<bool, JournalError> {
        let Some(change_id) = change_id else {
            return Ok(false);
        };
        let change = self.committer.history.journal.get_change(change_id)?;
        Ok(change.is_some_and(|change| self.committer.is_own_mcp_change(&change)))
    }
}
