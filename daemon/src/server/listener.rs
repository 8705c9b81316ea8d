//! Binds the socket, or inherits it from systemd, and accepts connections until shutdown.

use std::{
    fs, io,
    os::{
        fd::OwnedFd,
        unix::net::{UnixListener, UnixStream},
    },
    pin::pin,
    sync::Arc,
    thread,
    time::Duration,
};

use belay_platform::IoResultExt;
use belay_proto::StateDirectory;
use interprocess::{
    local_socket::{
        GenericFilePath, ListenerOptions, ToFsName,
        tokio::{Listener, prelude::*},
    },
    os::unix::uds_local_socket,
};
use sd_notify::NotifyState;
use tokio::task::JoinSet;

use super::{
    Server,
    connection::handle_connection,
    error::ServerError,
    monitor::{self, HealthMonitor},
};

/// The pause after a failed `accept`, which would otherwise spin while no file descriptor is available.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(20);

/// Serves connections until shutdown is requested or a health check fails, then waits for the requests in progress.
pub async fn serve_connections(
    server: Arc<Server>,
    inherited_listener: Option<UnixListener>,
) -> Result<(), ServerError> {
    let services = &server.services;
    let state_directory = &services.state_directory;
    let socket_path = state_directory.get_socket_path();

    // systemd still passes its socket after the socket's path was deleted, although no client can connect to it.
    let inherited_listener = inherited_listener.filter(|_| {
        state_directory
            .with_socket_path(|path| UnixStream::connect(path))
            .is_ok()
    });
    let owns_socket = inherited_listener.is_none();
    let listener = inherited_listener
        .map_or_else(|| bind_socket(state_directory), convert_inherited_listener)
        .with_path_context("listen on", &socket_path)?;
    notify_service_manager(NotifyState::Ready);

    let monitor = HealthMonitor::new(state_directory);
    let mut connections = JoinSet::new();
    let health = accept_connections(&server, &listener, &monitor, &mut connections).await;

    server.request_shutdown();
    let health = health.and_then(|()| monitor.check_health(services));
    monitor::save_exit_reason(state_directory, &health);
    notify_service_manager(NotifyState::Stopping);
    if owns_socket && monitor.socket.is_unchanged() {
        // The next daemon removes a socket file that remains.
        fs::remove_file(socket_path).ok();
    }
    drop(listener);

    services.watcher.interrupt_scans();
    connections.join_all().await;
    health
}

/// Spawns a task in `connections` for each client. Returns `Ok` on shutdown, or the error of a failed health check.
async fn accept_connections(
    server: &Arc<Server>,
    listener: &Listener,
    monitor: &HealthMonitor,
    connections: &mut JoinSet<()>,
) -> Result<(), ServerError> {
    let mut shutdown = server.shutdown.subscribe();
    let mut failure = pin!(monitor.wait_for_failure(&server.services));

    loop {
        tokio::select! {
            error = &mut failure => return Err(error),
            _ = shutdown.wait_for(|is_requested| *is_requested) => return Ok(()),
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok(stream) => {
                    monitor::request_health_check();
                    connections.spawn(handle_connection(server.clone(), stream));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    thread::sleep(ACCEPT_RETRY_DELAY);
                }
            },
        }
    }
}

/// Registers systemd's listening socket, which outlives the daemon, with the async runtime.
fn convert_inherited_listener(listener: UnixListener) -> io::Result<Listener> {
    listener.set_nonblocking(true)?;
    uds_local_socket::tokio::Listener::try_from(OwnedFd::from(listener)).map(Into::into)
}

/// Creates the listening socket. The caller holds the PID lock, so an existing socket file is stale.
fn bind_socket(state_directory: &StateDirectory) -> io::Result<Listener> {
    // Usually there is no file. If one cannot be removed, binding reports the error.
    fs::remove_file(state_directory.get_socket_path()).ok();
    state_directory.with_socket_path(|path| {
        ListenerOptions::new()
            .name(path.to_fs_name::<GenericFilePath>()?)
            .reclaim_name(false)
            .create_tokio()
    })
}

/// Reports `state` to systemd, if it started the daemon. A failure does not affect clients, and is ignored.
fn notify_service_manager(state: NotifyState) {
    sd_notify::notify(&[state]).ok();
}
