//! `belay mcp`: the protocol.

mod arguments;
mod paging;
mod parse_errors;
mod roots;
mod schema;
mod session;
mod stdio;
mod tools;
mod undo;
mod versions;

use std::{fmt::Display, path::PathBuf};

use belay_proto::{ErrorCode, RequestError, request::ResolveRootRequest};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::{NotificationContext, RequestContext, ServerInitializeError},
};
use tokio::sync::Mutex;

use self::{
    parse_errors::ParseErrorReporter,
    roots::{RootResolver, build_roots_request},
    session::{CallContext, Session},
    tools::{TOOLS, ToolOutput},
};
use crate::{
    Result,
    output::json::{ResultView, format_json},
};

const INSTRUCTIONS: &str = "Edits are atomic, and every change can be undone. A refused edit changes nothing, and its \
    error says how to correct it, so there is no need to read the file again.";
/// The `_meta` key with which Claude Code passes the call ID that its hooks report.
const CALL_ID_KEY: &str = "claudecode/toolUseId";

struct Server {
    /// The lock is fair, so tool calls apply in the order of arrival.
    state: Mutex<ServerState>,
}

struct ServerState {
    root_resolver: RootResolver,
    session: Session,
}

/// Serves MCP on stdin and stdout until the client disconnects.
pub fn run(roots: &[PathBuf]) -> Result<()> {
    let server = Server {
        state: Mutex::new(ServerState {
            root_resolver: RootResolver::new(roots)?,
            session: Session::new(),
        }),
    };

    // `build` would also link the multi-threaded scheduler and libm, which every command would then load.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build_local(Default::default())?;
    let result = runtime.block_on(async {
        let stdin = ParseErrorReporter::new(stdio::open_stdin());
        let service = match server.serve((stdin, stdio::Stdout)).await {
            // A client can disconnect after `server/discover`, without starting a session.
            Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
            result => result.map_err(build_session_error)?,
        };
        service.waiting().await.map_err(build_session_error)?;
        Ok(())
    });
    runtime.shutdown_background();
    result
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("belay", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _request: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            TOOLS.iter().map(schema::describe_tool).collect(),
        ))
    }

    /// Returns only text content, because agents differ in whether they show structured content to the model.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = TOOLS
            .iter()
            .find(|tool| tool.name == request.name)
            .ok_or_else(|| {
                ErrorData::invalid_params(format!("unknown tool {}", request.name), None)
            })?;
        let author = context
            .client_info()
            .map_or_else(|| "mcp".into(), |client| client.name);
        let mut arguments = request.arguments.unwrap_or_default();
        schema::convert_integers(&mut arguments, (tool.generate_schema)().as_value());

        let state = &mut *self.state.lock().await;
        // The previous call blocked this thread, so a cancellation can still be unread.
        tokio::task::yield_now().await;
        let resolution = state
            .root_resolver
            .resolve_roots(&context, request.input_responses.as_ref());
        let roots = tokio::select! {
            biased;
            () = context.ct.cancelled() => return Err(ErrorData::invalid_request("the call was cancelled", None)),
            roots = resolution => roots,
        };
        let Some(roots) = roots.transpose() else {
            return Ok(build_roots_request().into());
        };

        let call_id = context
            .meta
            .get(CALL_ID_KEY)
            .and_then(|id| id.as_str())
            .map(Into::into);
        let root_request =
            (!state.root_resolver.has_explicit_roots()).then_some(ResolveRootRequest { call_id });
        let result = roots.and_then(|roots| {
            let call_context = CallContext {
                author,
                roots,
                root_request,
            };
            state.session.call_tool(tool, &arguments, call_context)
        });
        let result = match result {
            Ok(ToolOutput::Complete(text)) => {
                CallToolResult::success(vec![ContentBlock::text(text)])
            }
            Ok(ToolOutput::Incomplete(text)) => {
                CallToolResult::error(vec![ContentBlock::text(text)])
            }
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format_json(
                &ResultView::from_error(&error),
            ))]),
        };
        Ok(result.into())
    }

    async fn on_roots_list_changed(&self, _context: NotificationContext<RoleServer>) {
        self.state.lock().await.root_resolver.clear_cache();
    }
}

fn build_session_error(cause: impl Display) -> RequestError {
    RequestError::new(ErrorCode::Usage, format!("the MCP session failed: {cause}"))
}
