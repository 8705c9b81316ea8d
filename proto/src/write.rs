//! The undo request, and the response of every request that writes files.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{ChangeId, FsPath, response::FileWriteSummary};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UndoRequest {
    pub target: UndoTarget,
    /// Limits the undo to these paths and their descendants.
    pub path_filter: Vec<FsPath>,
    /// Limits the undo to these hunks, together with the paths of `path_filter`.
    pub hunk_filter: Vec<HunkLocation>,
    pub hunk_selection: HunkSelection,
    /// Leaves these paths and their descendants unchanged.
    pub excluded_paths: Vec<FsPath>,
    pub conflict_mode: ConflictMode,
    pub dry_run: bool,
    /// See [`RestoreRequest::require_confirmation`].
    pub require_confirmation: bool,
    pub git_mode: GitMode,
    /// Limits a target without an ID to the agent session whose ID has this prefix.
    pub session: Option<String>,
    pub uncertain_policy: UncertainPolicy,
}

/// Identifies a hunk by one of its lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HunkLocation {
    pub path: FsPath,
    /// A 1-based line number in the current file.
    pub line: usize,
}

/// Identifies a hunk for as long as its file and the daemon's build are unchanged.
pub type HunkId = u64;

/// The hunks that an undo reverts, of those that its filters select.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum HunkSelection {
    #[default]
    All,
    /// Fails with `needs_confirmation` and the hunks in `details.hunks`, if there are any.
    Ask,
    Ids(BTreeSet<HunkId>),
}

/// A hunk that an undo can revert by itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UndoHunk {
    pub id: HunkId,
    pub path: FsPath,
    /// The 1-based line in the current file. `None` for a whole file.
    pub line: Option<usize>,
    /// What reverting does, as diff lines or as a sentence.
    pub lines: Vec<String>,
}

/// What an undo does if a later change conflicts with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ConflictMode {
    /// Fails with `conflict`, and writes nothing.
    #[default]
    Refuse,
    /// Reverts the hunks that do not conflict.
    Skip,
    /// Like `Skip`, and writes conflict markers around the other hunks.
    Markers,
    /// Also reverts each later turn that conflicts, transitively.
    Cascade,
}

/// What an undo does with the files of changes whose author is uncertain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum UncertainPolicy {
    /// Reverts them with a warning.
    #[default]
    Warn,
    /// Fails with `needs_confirmation` if there are any. `details.change` is the ID of the selected target.
    Ask,
    /// Reverts them, as the user has confirmed.
    Revert,
    /// Leaves them unchanged, so that a later undo can revert them.
    Keep,
}

/// How much of git's state an undo reverts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum GitMode {
    /// Nothing. The caller runs no [`GitPlan`].
    #[default]
    Unchanged,
    /// A deleted `.git`, and deleted branches, tags and stashes.
    RestoreDeleted,
    /// Also the positions of branches and `HEAD`, and the index.
    RevertAll,
}

/// The part of an undo that the client performs by running git.
#[derive(Debug, Serialize, Deserialize)]
pub struct GitPlan {
    /// The numbers of the changes and turns that are reverted.
    pub target_ids: Vec<ChangeId>,
    /// Whether the target is an undo, so that the refs which it restored are deleted again.
    pub is_redo: bool,
    /// Whether the target may have deleted a ref or a stash.
    pub has_deletions: bool,
    /// Whether a deleted `.git`, or a part of one, is restored.
    pub has_restored_repository: bool,
    /// Replaces the response's first note if the plan fails in part.
    pub incomplete_summary: String,
    /// The client runs these before `repositories`, which need a valid repository.
    pub repairs: Vec<GitRepair>,
    pub repositories: Vec<GitRepositoryPlan>,
}

/// The files that the target deleted from a `.git` that still exists.
#[derive(Debug, Serialize, Deserialize)]
pub struct GitRepair {
    pub git_directory: FsPath,
    /// The path of the repository in messages.
    pub display_path: FsPath,
    /// A directory precedes its entries.
    pub files: Vec<DeletedGitFile>,
    /// `git gc` deletes objects too, so the client restores these only if the repository needs one.
    pub objects: Vec<DeletedGitFile>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DeletedGitFile {
    /// A read-only copy.
    pub source: FsPath,
    pub destination: FsPath,
    pub mode: u32,
}

/// The plan for the work tree's repository, or for one submodule.
#[derive(Debug, Serialize, Deserialize)]
pub struct GitRepositoryPlan {
    pub git_directory: FsPath,
    /// The path of the repository in messages.
    pub display_path: FsPath,
    /// An object directory with the objects of all `steps`.
    pub object_directory: FsPath,
    /// Newest first.
    pub steps: Vec<GitStep>,
    /// The refs whose reflogs the target deleted. The client reports each that it does not restore.
    pub lost_refs: Vec<String>,
    pub removed_worktrees: Vec<RemovedWorktree>,
}

/// A linked worktree whose files the undo restored, and which the client registers again.
#[derive(Debug, Serialize, Deserialize)]
pub struct RemovedWorktree {
    /// The missing `.git` file.
    pub git_file: FsPath,
    /// The path of `git_file` in messages.
    pub display_path: FsPath,
    /// The worktree's directory in `.git/worktrees`.
    pub git_directory: FsPath,
    /// A read-only copy of `git_directory` from before the removal.
    pub snapshot_directory: FsPath,
}

/// Two read-only git directories, with the states before and after consecutive commands.
#[derive(Debug, Serialize, Deserialize)]
pub struct GitStep {
    pub before: FsPath,
    pub after: FsPath,
}

/// The change or turn that an undo reverts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum UndoTarget {
    /// The newest change that has not been undone.
    #[default]
    LastChange,
    /// The newest turn that has not been undone.
    LastTurn,
    /// The change or turn with this ID.
    Id(ChangeId),
    /// Like `Id`, for an automatic revert after the caller's check command failed.
    FailedCheck(ChangeId),
    /// The newest undo that has not itself been reverted.
    Redo,
    /// The undo with this ID, or else the newest undo of the change or turn with this ID.
    RedoOf(ChangeId),
    /// These changes and turns, in any order.
    Ids(Vec<ChangeId>),
    /// The turn with this ID and all later turns.
    Rewind(ChangeId),
}

impl UndoTarget {
    pub fn is_redo(&self) -> bool {
        matches!(self, Self::Redo | Self::RedoOf(_))
    }
}

/// Formats `ids` as the arguments of `belay undo`.
pub fn format_target_ids(ids: &[ChangeId]) -> String {
    let arguments: Vec<_> = ids.iter().map(ChangeId::to_string).collect();
    arguments.join(" ")
}

/// The response to every request that writes files.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WriteResponse {
    /// `None` for a dry run, or if nothing changed.
    pub change: Option<ChangeId>,
    pub dry_run: bool,
    pub files: Vec<FileWriteSummary>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// The diff that a dry run would apply.
    pub diff: Option<String>,
    /// The paths that an undo, rollback or restore could not revert. If there are any, the exit
    /// status is 4.
    pub incomplete: Vec<UnrevertedPath>,
    /// The files that an undo reverted, although the user may have written them.
    pub uncertain: Vec<FsPath>,
    /// The numbers of the changes and turns that an undo reverted, in ascending order.
    pub targets: Vec<ChangeId>,
    /// What the client must do to finish an undo.
    pub git_plan: Option<Box<GitPlan>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnrevertedPath {
    pub path: FsPath,
    pub reason: String,
}
