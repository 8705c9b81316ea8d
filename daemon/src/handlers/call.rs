//! The inputs of a handler. It builds the domain objects from them, and passes on only those.

use std::io;

use belay_proto::{
    frame::{ResponseFrame, encode_frame},
    request::Caller,
};

use crate::{
    agents::AgentSessions,
    editing::Committer,
    history::{CancelCheck, History},
    review::ReviewCache,
    services::Services,
    telemetry::RejectedEditCache,
    workspace::PathResolver,
};

const OUTPUT_CHUNK_BYTES: usize = 256 << 10;
const MAX_AUTHOR_BYTES: usize = 200;

/// The connection to the client.
pub trait ResponseWriter: Sync {
    fn get_connection_id(&self) -> u64;
    /// Blocks until the client has read `frame`.
    fn send_frame(&self, frame: &[u8]) -> io::Result<()>;
    /// Drops `frame` if the client has not read the earlier ones.
    fn try_send_frame(&self, frame: &[u8]);
    /// Returns whether the client has closed the connection or the daemon is stopping. It costs one system call.
    fn is_cancelled(&self) -> bool;
}

/// The in-memory state that handlers share across requests.
#[derive(Default)]
pub struct HandlerState {
    pub sessions: AgentSessions,
    pub rejected_edits: RejectedEditCache,
    pub reviews: ReviewCache,
}

/// One request in progress.
pub struct Call<'a> {
    pub services: &'a Services,
    pub state: &'a HandlerState,
    pub caller: Caller,
    pub paths: PathResolver,
    pub response_writer: &'a dyn ResponseWriter,
    cancel_check: Box<dyn Fn() -> bool + Sync + 'a>,
}

impl<'a> Call<'a> {
    pub fn new(
        services: &'a Services,
        state: &'a HandlerState,
        mut caller: Caller,
        response_writer: &'a dyn ResponseWriter,
    ) -> Self {
        caller
            .author
            .truncate(caller.author.floor_char_boundary(MAX_AUTHOR_BYTES));

        let cwd = PathResolver::resolve_cwd(&caller);
        if services.workspaces.find_enclosing_workspace(&cwd).is_none() {
            services.watcher.follow_renamed_workspaces(Some(&cwd));
        }

        let paths = PathResolver::new(&services.workspaces, &services.state_directory, &caller);
        let cancel_check = Box::new(|| response_writer.is_cancelled());
        Self {
            services,
            state,
            caller,
            paths,
            response_writer,
            cancel_check,
        }
    }

    /// Returns a call on the same connection for another `caller`, whose paths are resolved anew.
    pub fn with_caller(&self, caller: Caller) -> Self {
        Self::new(self.services, self.state, caller, self.response_writer)
    }

    pub fn get_history(&self) -> History<'_> {
        History {
            journal: &self.services.journal,
            workspaces: &self.services.workspaces,
            paths: &self.paths,
        }
    }

    pub fn get_committer(&self) -> Committer<'_> {
        Committer {
            history: self.get_history(),
            writer: &self.services.writer,
            scopes: &self.services.scopes,
            config: self.services.config.get_current(),
            health: &self.services.health,
            maintenance_signal: &self.services.maintenance_signal,
            caller: &self.caller,
            is_cancelled: self.get_cancel_check(),
        }
    }

    pub fn get_cancel_check(&self) -> CancelCheck<'_> {
        &*self.cancel_check
    }

    /// Runs the barrier for the caller's workspace, and returns a warning if it fails.
    pub fn flush_watcher(&self) -> Option<String> {
        self.services.barrier.flush_or_warn(&self.paths.root)
    }

    pub fn send_progress(&self, done: u64, total: u64) {
        if let Ok(frame) = encode_frame(&ResponseFrame::<()>::Progress { done, total }) {
            self.response_writer.try_send_frame(&frame);
        }
    }

    /// Blocks until the client has read `bytes`, so the caller must hold no lock and no pin.
    pub fn send_output(&self, bytes: &[u8]) -> io::Result<()> {
        bytes.chunks(OUTPUT_CHUNK_BYTES).try_for_each(|chunk| {
            self.response_writer
                .send_frame(&encode_frame(&ResponseFrame::<()>::Output(chunk.into()))?)
        })
    }
}
