//! Determines the roots to which the tools are restricted.

#![allow(deprecated, reason = "clients still provide roots")]

use std::{path::PathBuf, time::Duration};

use belay_proto::{ErrorCode, RequestError, contains_user_home};
use rmcp::{
    RoleServer,
    model::{InputRequest, InputRequiredResult, InputResponses, ListRootsResult},
    service::RequestContext,
};
use serde::Deserialize;

use crate::{Result, agents::AGENTS, uri::parse_file_uri};

const LIST_ROOTS_TIMEOUT: Duration = Duration::from_secs(30);
/// The key of the roots in `inputRequests` and `inputResponses`.
const ROOTS_INPUT_KEY: &str = "roots";

pub struct RootResolver {
    /// The roots from the command line, which override the client's.
    explicit_roots: Vec<PathBuf>,
    /// The response to `roots/list` of a client with a session handshake, until it changes its roots.
    cached_client_roots: Option<Vec<PathBuf>>,
}

impl RootResolver {
    pub fn new(explicit_roots: &[PathBuf]) -> Result<Self> {
        let resolve_root = |root: &PathBuf| {
            root.canonicalize().map_err(|error| {
                RequestError::new(ErrorCode::Usage, error.to_string()).with_path(root)
            })
        };
        Ok(Self {
            explicit_roots: explicit_roots
                .iter()
                .map(resolve_root)
                .collect::<Result<_>>()?,
            cached_client_roots: None,
        })
    }

    pub fn has_explicit_roots(&self) -> bool {
        !self.explicit_roots.is_empty()
    }

    pub fn clear_cache(&mut self) {
        self.cached_client_roots = None;
    }

    /// Returns the explicit roots, or else the client's, or else the default root.
    ///
    /// Returns `None` if the client must repeat its call with the input that [`build_roots_request`] requests.
    pub async fn resolve_roots(
        &mut self,
        context: &RequestContext<RoleServer>,
        input_responses: Option<&InputResponses>,
    ) -> Result<Option<Vec<PathBuf>>> {
        let capabilities = context.client_capabilities();
        let mut roots = if self.has_explicit_roots() {
            self.explicit_roots.clone()
        } else if capabilities.is_none_or(|capabilities| capabilities.roots.is_none()) {
            Vec::new()
        } else if context.meta.protocol_version().is_none() {
            self.request_client_roots(context).await?
        } else {
            // Without a session, the server cannot send requests, and no notification reports changed roots.
            let Some(response) = input_responses.and_then(|inputs| inputs.get(ROOTS_INPUT_KEY))
            else {
                return Ok(None);
            };
            let response = ListRootsResult::deserialize(response).map_err(|error| {
                RequestError::invalid_request(format!("invalid roots in inputResponses: {error}"))
            })?;
            parse_roots(&response)
        };

        if roots.is_empty() {
            roots.extend(find_default_root());
        }
        Ok(Some(roots))
    }

    /// A timeout is an error, because the default root can be another project. The next call sends a new request.
    async fn request_client_roots(
        &mut self,
        context: &RequestContext<RoleServer>,
    ) -> Result<Vec<PathBuf>> {
        if let Some(roots) = &self.cached_client_roots {
            return Ok(roots.clone());
        }

        let response = tokio::time::timeout(LIST_ROOTS_TIMEOUT, context.peer.list_roots())
            .await
            .map_err(|_| {
                let message = format!(
                    "the MCP client did not respond to roots/list within {LIST_ROOTS_TIMEOUT:?}"
                );
                RequestError::new(ErrorCode::OutsideWorkspace, message)
                    .with_suggestion("Repeat the call, or start the server as `belay mcp DIR`.")
            })?;
        // A client that responds with an error has no roots.
        let roots = response.map_or_default(|response| parse_roots(&response));
        Ok(self.cached_client_roots.insert(roots).clone())
    }
}

/// Builds the result that asks a client without a session to repeat its call with its roots.
pub fn build_roots_request() -> InputRequiredResult {
    let request = InputRequest::ListRoots(Default::default());
    InputRequiredResult::from_input_requests([(ROOTS_INPUT_KEY.into(), request)].into())
}

/// Returns the roots in `response` that are existing local paths.
fn parse_roots(response: &ListRootsResult) -> Vec<PathBuf> {
    response
        .roots
        .iter()
        .filter_map(|root| parse_file_uri(&root.uri)?.canonicalize().ok())
        .collect()
}

/// Returns the project directory from the agent's environment, or else the current directory.
///
/// Returns `None` for the home directory and its ancestors, where some clients start all servers.
fn find_default_root() -> Option<PathBuf> {
    let directory = AGENTS
        .iter()
        .find_map(|agent| agent.read_project_directory())
        .unwrap_or_else(|| ".".into());
    directory
        .canonicalize()
        .ok()
        .filter(|directory| !contains_user_home(directory))
}
