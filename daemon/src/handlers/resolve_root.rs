//! Maps the root of an MCP server to the git worktree in which its agent is working.

use belay_proto::{FsPath, RequestError, request::ResolveRootRequest};

use super::Call;
use crate::{agents::HookSession, workspace::worktree::map_root_to_worktree};

pub fn handle_resolve_root(
    call: &Call,
    request: ResolveRootRequest,
) -> Result<FsPath, RequestError> {
    // The subagents of one process can be in different worktrees, so the call ID takes precedence over the process.
    let calls = call
        .services
        .scopes
        .find_mcp_calls(call.caller.pid, |scope, tool_call| {
            request.call_id.as_ref().is_some_and(|id| {
                scope.id == HookSession::compute_key_in_session(tool_call.session_id, id)
            })
        });
    let agent_directories = calls.iter().map(|scope| scope.get_root());
    Ok(map_root_to_worktree(&call.paths.cwd, agent_directories)?.into())
}
