//! The state of an MCP session, and the choice of root for each tool call.

use std::path::{Path, PathBuf};

use belay_proto::{
    ErrorCode, RequestError,
    request::{ApplyRequest, ResolveRootRequest},
};

use super::{
    arguments::{ApplyPatchArgs, RawArguments, find_argument, list_items, parse_arguments},
    tools::{RootSelection, ToolDefinition, ToolOutput},
};
use crate::{Result, daemon::Connection};

pub struct Session {
    /// Distinguishes this session's changes from all others.
    client_id: u64,
    connection: Option<Connection>,
    previous_root: Option<PathBuf>,
}

/// What the client has said about a tool call, besides its arguments.
pub struct CallContext {
    pub author: String,
    pub roots: Vec<PathBuf>,
    /// Moves the first root to the agent's current git worktree. It is `None` for roots from the command line.
    pub root_request: Option<ResolveRootRequest>,
}

impl Session {
    pub fn new() -> Self {
        Self {
            client_id: fastrand::u64(..),
            connection: None,
            previous_root: None,
        }
    }

    /// Runs `tool` in the root that contains its path argument, or else in the root that the tool selects.
    pub fn call_tool(
        &mut self,
        tool: &ToolDefinition,
        arguments: &RawArguments,
        context: CallContext,
    ) -> Result<ToolOutput> {
        let mut roots = context.roots;
        let first_root = roots.first_mut().ok_or_else(|| {
            RequestError::new(
                ErrorCode::OutsideWorkspace,
                "the MCP server has no project directory",
            )
            .with_suggestion("Start it as `belay mcp DIR`.")
        })?;

        let connection = match &mut self.connection {
            Some(connection) => connection,
            slot => slot.insert(Connection::open()?),
        };
        connection.caller.cwd = first_root.as_path().into();
        connection.caller.author = context.author;
        connection.caller.mcp_client_id = Some(self.client_id);
        // Under `belay run -- AGENT`, all edits would form one change, and none could be undone separately.
        connection.caller.run_id = None;
        if let Some(request) = context.root_request {
            connection.caller.cwd = connection.send_request(request)?;
            *first_root = connection.caller.cwd.to_path_buf();
        }

        let roots = roots.as_slice();
        let root = find_argument_root(arguments, roots)
            .or_else(|| match tool.root_selection {
                RootSelection::First => None,
                RootSelection::Previous => roots
                    .iter()
                    .find(|root| Some(*root) == self.previous_root.as_ref()),
                RootSelection::FromPatch => find_patch_root(connection, arguments, roots),
            })
            .unwrap_or(&roots[0]);
        connection.caller.cwd = root.into();
        self.previous_root = Some(root.clone());

        (tool.handler)(connection, arguments)
    }
}

/// Returns the root that contains an absolute path argument.
fn find_argument_root<'a>(arguments: &RawArguments, roots: &'a [PathBuf]) -> Option<&'a PathBuf> {
    let paths: Vec<&Path> = ["path", "only", "except"]
        .iter()
        .filter_map(|name| find_argument(arguments, name))
        .flat_map(list_items)
        .filter_map(|value| value.as_str().map(Path::new))
        .collect();
    roots
        .iter()
        .find(|root| paths.iter().any(|path| path.starts_with(root)))
}

/// Returns the root that contains a path which the patch names outside the first root.
///
/// Only the daemon can parse the paths of a patch, so this requests a dry run in the first root.
fn find_patch_root<'a>(
    connection: &mut Connection,
    arguments: &RawArguments,
    roots: &'a [PathBuf],
) -> Option<&'a PathBuf> {
    let (first_root, other_roots) = roots.split_first()?;
    let ApplyPatchArgs { patch, path, .. } = parse_arguments(arguments).ok()?;
    let candidates: Vec<_> = other_roots
        .iter()
        .filter(|root| patch.contains(&*root.to_string_lossy()))
        .collect();
    if candidates.is_empty() {
        return None;
    }

    let probe = ApplyRequest {
        input: patch.into(),
        path: path.map(Into::into),
        dry_run: true,
        ..ApplyRequest::default()
    };
    let error = connection.send_request(probe).err()?;
    error
        .list_failures()
        .iter()
        .filter(|failure| failure.error_code == ErrorCode::OutsideWorkspace)
        .find_map(|failure| {
            // The daemon reports a path in the same workspace relative to the first root.
            let path = failure.path.as_ref()?.resolve_against(first_root);
            candidates
                .iter()
                .copied()
                .find(|root| path.starts_with(root))
        })
}
