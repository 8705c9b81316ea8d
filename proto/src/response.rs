//! The response types. Workspace roots are absolute; other paths are relative to the caller's
//! working directory.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ChangeId, ContentHash, FsPath, Timestamp, protection::ProtectionSummary};
pub use crate::{
    event::{EventsResponse, StatsResponse},
    fix::{AuditResponse, FixResponse},
    hook::HookResponse,
    write::{UnrevertedPath, WriteResponse},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct DaemonInfo {
    pub pid: u32,
    pub version: String,
    pub started: Timestamp,
    pub home: FsPath,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StatusResponse {
    pub daemon: DaemonInfo,
    pub journal_bytes: u64,
    pub max_store: u64,
    pub workspaces: Vec<WorkspaceStatus>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkspaceStatus {
    pub root: FsPath,
    pub state: WorkspaceState,
    /// Whether the caller's working directory is in this workspace.
    pub current: bool,
    /// The untracked paths, relative to `root`. A directory entry covers its whole subtree.
    pub unprotected: Vec<UntrackedPath>,
    /// `None` unless the workspace is `current`.
    pub protection: Option<ProtectionSummary>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkspaceState {
    Scanning,
    Watching,
    /// The system's watch limit is reached, so the tree is scanned periodically.
    Polling,
    /// The root directory is deleted or unmounted.
    Missing,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UntrackedPath {
    pub path: FsPath,
    pub reason: UntrackedReason,
}

/// The reason why the journal does not track a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UntrackedReason {
    NotWatched,
    Gitignore,
    Belayignore,
    VersionControl,
    TooLarge,
    Unreadable,
    SpecialFile,
    BelayHome,
    /// Retention removed the version.
    Expired,
    /// The path's history was purged. Tracking resumes when it next changes.
    Purged,
    /// A git-ignored directory that a build or a package manager regenerates.
    Regenerable,
}

impl fmt::Display for UntrackedReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::NotWatched => "not watched",
            Self::Gitignore | Self::Regenerable => "excluded by .gitignore",
            Self::Belayignore => "excluded by .belayignore",
            Self::VersionControl => "version control metadata",
            Self::TooLarge => "too large",
            Self::Unreadable => "not readable",
            Self::SpecialFile => "a socket, pipe or device",
            Self::BelayHome => "belay's state directory",
            Self::Expired => "removed by retention",
            Self::Purged => "purged, and unchanged since",
        })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WatchResponse {
    pub root: FsPath,
    pub files: u64,
    pub bytes: u64,
    pub unprotected: usize,
    pub protection: ProtectionSummary,
    pub change: ChangeId,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnwatchResponse {
    pub root: FsPath,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckpointResponse {
    pub change: ChangeId,
    pub name: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadResponse {
    pub path: FsPath,
    pub content_hash: ContentHash,
    pub start_line: usize,
    pub end_line: usize,
    pub total_lines: usize,
    /// Set if the file is neither valid UTF-8 nor UTF-16 with a BOM.
    pub assumed_encoding: Option<String>,
    pub content: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadVersionResponse {
    pub version: ReadResponse,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FileWriteSummary {
    pub path: FsPath,
    pub action: FileAction,
    pub kind: FileKind,
    pub content_hash: Option<ContentHash>,
    pub moved_from: Option<FsPath>,
    /// The number of added lines. Like `removed`, it is set only if both versions were loaded.
    pub added: Option<usize>,
    pub removed: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileAction {
    /// The path already existed when belay first scanned it.
    Found,
    Created,
    Modified,
    Deleted,
    Moved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    File,
    Symlink,
    #[serde(rename = "folder")]
    Directory,
    Absent,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LogResponse {
    pub changes: Vec<LogEntry>,
    /// The changes of git's branch or commit in the same period, newest first.
    pub git: Vec<GitHeadChange>,
    /// The added and removed lines that contain the search text, in the order of `changes`.
    pub matches: Vec<LineMatch>,
    /// Whether older changes were omitted because of the limit.
    pub more: bool,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LineMatch {
    pub change: ChangeId,
    pub path: FsPath,
    /// The 1-based number in the new version if the line was `added`, and otherwise in the old one.
    pub line: usize,
    pub added: bool,
    /// A long line is cut to the text around the match.
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LogEntry {
    pub change: ChangeId,
    pub time: Timestamp,
    pub kind: ChangeKind,
    pub author: String,
    /// The agent's ID for its session.
    pub session: Option<String>,
    pub turn: Option<ChangeId>,
    /// The first line of the turn's prompt.
    pub prompt: Option<String>,
    pub label: Option<String>,
    /// The changes that an undo or redo reverted.
    pub reverts: Vec<ChangeId>,
    /// Whether a concurrent command may have made some of these writes.
    pub overlapped: bool,
    /// Whether there is evidence for another author too.
    pub uncertain: bool,
    /// Whether a process made these writes after its tool call had ended.
    pub background: bool,
    pub checkpoints: Vec<String>,
    pub files: Vec<ChangedFile>,
    /// Whether `files` is truncated.
    pub more_files: bool,
    /// The number of file and directory versions in the change.
    pub versions: u64,
}

/// The operation that produced a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// The initial scan of a workspace.
    Watch,
    /// The first observed version of a file, recorded outside a scan.
    Found,
    /// A write by another program.
    Save,
    /// A write by another program to a file that belay had already replaced.
    Late,
    Apply,
    Restore,
    Rollback,
    Undo,
    Redo,
    /// The writes during a `belay run` command.
    Run,
    /// The writes during an agent's tool call.
    Tool,
    Fix,
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: FsPath,
    pub action: FileAction,
    pub kind: FileKind,
    pub content_hash: Option<ContentHash>,
    pub moved_from: Option<FsPath>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ShowResponse {
    pub path: FsPath,
    pub change: ChangeId,
    pub kind: FileKind,
    pub content_hash: ContentHash,
    pub size: u64,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DiffResponse {
    pub files: usize,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DiffStatResponse {
    /// Sorted by path.
    pub stat: Vec<FileDiffStat>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FileDiffStat {
    pub path: FsPath,
    pub moved_from: Option<FsPath>,
    pub added: usize,
    pub removed: usize,
    /// A binary file has no line counts.
    pub binary: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GcResponse {
    pub versions_removed: u64,
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GitHead {
    /// `None` if `HEAD` is detached.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub commit: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GitHeadChange {
    pub time: Timestamp,
    pub from: GitHead,
    pub to: GitHead,
}

impl fmt::Display for GitHeadChange {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let format_branch = |head: &GitHead| {
            head.branch
                .as_ref()
                .map_or("no branch".into(), |name| format!("branch {name}"))
        };
        let format_commit = |head: &GitHead| {
            head.commit
                .as_ref()
                .map_or("no commit".into(), |id| format!("{id:.8}"))
        };
        let Self { from, to, .. } = self;
        if from.branch == to.branch {
            write!(
                formatter,
                "{} went from {} to {}",
                format_branch(to),
                format_commit(from),
                format_commit(to)
            )
        } else {
            write!(
                formatter,
                "switched from {} ({}) to {} ({})",
                format_branch(from),
                format_commit(from),
                format_branch(to),
                format_commit(to)
            )
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BlameResponse {
    pub path: FsPath,
    /// The path relative to git's work tree, or else to the workspace root.
    pub repository_path: FsPath,
    pub lines: Vec<BlameLine>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BlameLine {
    pub line: usize,
    pub change: ChangeId,
    pub author: String,
    pub time: Timestamp,
    /// Whether the line exists in the oldest retained version, and so may be older than `change`.
    pub or_earlier: bool,
    pub turn: Option<ChangeId>,
    /// The first line of the turn's prompt.
    pub prompt: Option<String>,
    pub session: Option<String>,
    pub contributor: Contributor,
    pub text: String,
}

/// The kind of a line's author, with the names of the Agent Trace format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contributor {
    Human,
    Ai,
    Unknown,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BeginRunResponse {
    pub run_id: u64,
    /// The directory that this request started watching, if any.
    pub now_watching: Option<FsPath>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct EndRunResponse {
    /// `None` if the command changed nothing.
    pub change: Option<ChangeId>,
    pub versions: u64,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PurgeResponse {
    pub dry_run: bool,
    pub paths: usize,
    pub versions_removed: u64,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VerifyResponse {
    pub versions: u64,
    pub bytes: u64,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JournalPosition {
    pub position: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RejectedEdit {
    pub cwd: FsPath,
    pub request: crate::request::ApplyRequest,
    pub error: crate::RequestError,
}
