//! One request type per command. Paths are as the user typed them, relative to [`Caller::cwd`].

use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use crate::fix::{AuditRequest, FixRequest, ListRunsRequest, PreviewAuditRequest};
use crate::{ChangeId, FsPath, GuardKind, Timestamp, protection, repair, response, review, turn};
pub use crate::{
    hook::{EditorRequest, HookEvent, HookRequest, ToolCall},
    write::{UndoRequest, UndoTarget},
};

/// The payload of a request frame.
#[derive(Debug, Serialize, Deserialize)]
pub struct RequestEnvelope {
    pub caller: Caller,
    pub request: Request,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Caller {
    pub cwd: FsPath,
    pub author: String,
    /// The umask for new files and directories.
    pub umask: u32,
    /// A random ID for this request, which is stored with the resulting change.
    pub request_id: u64,
    /// Whether the daemon exited before answering an earlier attempt, which may have been committed.
    pub is_retry: bool,
    /// The ID of the enclosing `belay run`.
    pub run_id: Option<u64>,
    /// The random ID of an MCP server. It confines paths to `cwd`, and limits an undo without a
    /// target to that server's own changes.
    pub mcp_client_id: Option<u64>,
    /// The client's process. The daemon reads it from the socket.
    #[serde(skip)]
    pub pid: Option<i32>,
}

/// Associates a request with its response type.
pub trait TypedRequest: Into<Request> {
    type Response: Serialize + DeserializeOwned;
}

macro_rules! define_requests {
    ($($variant:ident($request:ty) -> $response:ty,)*) => {
        #[derive(Debug, Serialize, Deserialize)]
        pub enum Request {
            $($variant($request),)*
        }
        $(
            impl From<$request> for Request {
                fn from(request: $request) -> Self {
                    Self::$variant(request)
                }
            }
            impl TypedRequest for $request {
                type Response = $response;
            }
        )*
    };
}

define_requests! {
    Ping(PingRequest) -> response::DaemonInfo,
    Status(StatusRequest) -> response::StatusResponse,
    Watch(WatchRequest) -> response::WatchResponse,
    Unwatch(UnwatchRequest) -> response::UnwatchResponse,
    Checkpoint(CheckpointRequest) -> response::CheckpointResponse,
    Protect(protection::ProtectRequest) -> protection::ProtectResponse,
    Read(ReadRequest) -> response::ReadResponse,
    ReadVersion(ReadVersionRequest) -> response::ReadVersionResponse,
    Apply(ApplyRequest) -> response::WriteResponse,
    Fix(FixRequest) -> response::FixResponse,
    Audit(AuditRequest) -> response::AuditResponse,
    PreviewAudit(PreviewAuditRequest) -> crate::fix::PreviewAuditResponse,
    ListRuns(ListRunsRequest) -> Vec<crate::fix::RunEntry>,
    Log(LogRequest) -> response::LogResponse,
    TurnLog(turn::TurnLogRequest) -> turn::TurnLogResponse,
    ResolveTurn(turn::ResolveTurnRequest) -> turn::ResolveTurnResponse,
    Timeline(TimelineRequest) -> turn::TimelineResponse,
    CommitPaths(crate::commit::CommitPathsRequest) -> crate::commit::CommitPathsResponse,
    PlanCommits(crate::commit::PlanCommitsRequest) -> crate::commit::PlanCommitsResponse,
    ListStates(crate::bisect::ListStatesRequest) -> crate::bisect::ListStatesResponse,
    ExportState(crate::bisect::ExportStateRequest) -> crate::bisect::ExportStateResponse,
    Show(ShowRequest) -> response::ShowResponse,
    Diff(DiffRequest) -> response::DiffResponse,
    DiffStat(DiffStatRequest) -> response::DiffStatResponse,
    Restore(RestoreRequest) -> response::WriteResponse,
    Rollback(RollbackRequest) -> response::WriteResponse,
    Undo(UndoRequest) -> response::WriteResponse,
    Blame(BlameRequest) -> response::BlameResponse,
    Review(review::ReviewRequest) -> review::ReviewResponse,
    AcceptHunks(review::AcceptHunksRequest) -> review::AcceptHunksResponse,
    RejectHunks(review::RejectHunksRequest) -> response::WriteResponse,
    BeginRun(BeginRunRequest) -> response::BeginRunResponse,
    EndRun(EndRunRequest) -> response::EndRunResponse,
    Purge(PurgeRequest) -> response::PurgeResponse,
    Verify(VerifyRequest) -> response::VerifyResponse,
    Gc(GcRequest) -> response::GcResponse,
    Events(EventsRequest) -> response::EventsResponse,
    Stats(StatsRequest) -> response::StatsResponse,
    GetRejectedEdit(GetRejectedEditRequest) -> response::RejectedEdit,
    Highlight(crate::highlight::HighlightRequest) -> Vec<crate::highlight::HighlightSpan>,
    Hook(HookRequest) -> response::HookResponse,
    Repair(repair::RepairRequest) -> repair::RepairResponse,
    Editor(EditorRequest) -> (),
    ResolveRoot(ResolveRootRequest) -> FsPath,
    WaitForJournal(WaitForJournalRequest) -> response::JournalPosition,
}

/// A point in history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RevisionSpec {
    After(ChangeId),
    Before(ChangeId),
    /// A checkpoint name. If no such checkpoint exists, it is `@N`, or `time` is used: the same text
    /// parsed as a time, if it is one.
    Named {
        name: String,
        time: Option<Timestamp>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PingRequest;

#[derive(Debug, Serialize, Deserialize)]
pub struct StatusRequest;

#[derive(Debug, Serialize, Deserialize)]
pub struct WatchRequest {
    pub directory: FsPath,
    /// Whether to allow the user's home directory or one of its ancestors.
    pub force: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnwatchRequest {
    pub directory: Option<FsPath>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckpointRequest {
    pub name: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadRequest {
    pub path: FsPath,
    /// An inclusive range of 1-based line numbers.
    pub lines: Option<(usize, usize)>,
}

/// Like [`ReadRequest`], for an earlier version. It refuses an ignored, excluded or external file.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReadVersionRequest {
    pub path: FsPath,
    pub at: RevisionSpec,
    pub lines: Option<(usize, usize)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ApplyRequest {
    /// The edits, in any format that the edit engine parses.
    #[serde(with = "serde_bytes")]
    pub input: Vec<u8>,
    /// The target file if `input` does not name one.
    pub path: Option<FsPath>,
    pub dry_run: bool,
    pub retry: bool,
    pub allow: Vec<GuardKind>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LogRequest {
    pub path: Option<FsPath>,
    pub limit: usize,
    /// The most files to list per change.
    pub max_files: usize,
    pub since: Option<RevisionSpec>,
    pub author: Option<String>,
    /// Selects only the agent session whose ID has this prefix.
    pub session: Option<String>,
    pub deleted: bool,
    /// Selects only files in which this text was added or removed.
    pub search: Option<String>,
    /// The most lines that contain `search` to list per change.
    pub max_matches: usize,
    /// Selects only changes with a lower ID.
    pub before_id: Option<ChangeId>,
}

/// Like [`LogRequest`], but the changes of one turn count as one entry.
#[derive(Debug, Serialize, Deserialize)]
pub struct TimelineRequest {
    pub filter: LogRequest,
}

/// Requests one version of a file. The content is streamed in output frames.
#[derive(Debug, Serialize, Deserialize)]
pub struct ShowRequest {
    pub path: FsPath,
    pub at: Option<RevisionSpec>,
}

/// Requests a diff, which is streamed in output frames.
#[derive(Debug, Serialize, Deserialize)]
pub struct DiffRequest {
    pub path: Option<FsPath>,
    pub range: DiffRange,
    /// A size limit in bytes. The diff is truncated within the file that exceeds it.
    pub limit: Option<usize>,
    /// Whether to include binary patches for `git apply`.
    pub binary: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum DiffRange {
    /// One change or turn. `None` selects the newest.
    Change(Option<ChangeId>),
    Between {
        from: RevisionSpec,
        to: Option<RevisionSpec>,
    },
    /// The changes in `range` whose author contains `author`. `None` selects the whole history.
    ByAuthor {
        author: String,
        range: Option<Box<DiffRange>>,
    },
}

/// Requests the line counts of a diff.
#[derive(Debug, Serialize, Deserialize)]
pub struct DiffStatRequest {
    pub path: Option<FsPath>,
    pub range: DiffRange,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RestoreRequest {
    pub paths: Vec<FsPath>,
    pub at: Option<RevisionSpec>,
    /// A directory to write the files to, instead of overwriting `paths`.
    pub output_directory: Option<FsPath>,
    pub dry_run: bool,
    /// Whether to fail with `needs_confirmation` if git's branch or commit has changed since then.
    pub require_confirmation: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RollbackRequest {
    pub target: crate::fix::RunSpec,
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BlameRequest {
    pub path: FsPath,
    pub at: Option<RevisionSpec>,
}

/// Groups all writes in the caller's workspace into one change, until an [`EndRunRequest`] arrives
/// or the connection closes.
#[derive(Debug, Serialize, Deserialize)]
pub struct BeginRunRequest {
    pub command: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EndRunRequest {
    pub run_id: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PurgeRequest {
    pub path: FsPath,
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VerifyRequest;

#[derive(Debug, Serialize, Deserialize)]
pub struct GcRequest;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EventsRequest {
    pub limit: usize,
    pub failed: bool,
    pub since: Option<RevisionSpec>,
    /// Selects only events with a higher ID.
    pub after: u64,
    /// Whether to include workspaces other than the caller's.
    pub all_workspaces: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StatsRequest {
    pub since: Option<RevisionSpec>,
    pub all_workspaces: bool,
    /// The caller's UTC offset in seconds, which determines the day boundaries.
    pub utc_offset: i32,
}

/// Requests the edit that caused an `edit_rejected` event. The daemon keeps only the most recent
/// ones, in memory.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetRejectedEditRequest {
    pub event: u64,
}

/// Requests the directory that corresponds to [`Caller::cwd`], an MCP server's root, in the git worktree of the agent
/// that is calling the server.
#[derive(Debug, Serialize, Deserialize)]
pub struct ResolveRootRequest {
    /// The agent's ID for the tool call, if it tells the server.
    pub call_id: Option<String>,
}

/// Blocks until the journal's position differs from `position`.
#[derive(Debug, Serialize, Deserialize)]
pub struct WaitForJournalRequest {
    pub position: u64,
}
