//! The `belayd` process: its command line, start-up, socket, signals, log and shutdown.
//!
//! One process runs for each state directory. It decodes requests and passes them to [`crate::handlers`].

mod connection;
mod error;
mod listener;
mod logging;
mod monitor;
mod pid_lock;
mod response_writer;
mod signals;

use std::{io, process::ExitCode, sync::Arc};

use belay_platform::{allocator, failpoint, panics};
use belay_proto::{RequestError, StateDirectory};
use clap::{CommandFactory, Parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::watch;

use self::{error::ServerError, pid_lock::PidLock};
use crate::{config::Config, handlers::HandlerState, services::Services};

const FAILURE_EXIT_STATUS: u8 = 3;
/// The highest soft limit on open files that macOS grants.
const TARGET_OPEN_FILE_LIMIT: u64 = 10_240;

/// Run the belay daemon in the foreground. `belay` starts it automatically when needed.
///
/// The state directory is $BELAY_HOME, by default ~/.local/state/belay. SIGTERM completes the writes in progress and
/// exits; SIGHUP reloads the settings.
#[derive(Parser)]
#[command(name = "belayd", version)]
struct Arguments {
    /// Only check that the settings and the journal's format can be read, and print the version.
    #[arg(long)]
    check: bool,
    /// Print the manual page.
    #[arg(long, hide = true)]
    man: bool,
}

/// The state that the listener, the connections and the signal thread share.
struct Server {
    services: Arc<Services>,
    handler_state: HandlerState,
    /// Becomes `true` when the daemon starts to shut down.
    shutdown: watch::Sender<bool>,
}

impl Server {
    fn request_shutdown(&self) {
        self.shutdown.send_replace(true);
    }
}

/// Runs `belayd` with the arguments of this process.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    allocator::configure_allocator();

    let result = match arguments {
        Arguments { man: true, .. } => print_manual_page(),
        Arguments { check: true, .. } => check_config(),
        _ => run_daemon(),
    };
    let Err(error) = result.map_err(RequestError::from) else {
        return ExitCode::SUCCESS;
    };

    tracing::error!(%error, "stopping");
    eprintln!("belayd: {error}");
    if let Some(suggestion) = error.suggestion {
        eprintln!("{suggestion}");
    }
    ExitCode::from(FAILURE_EXIT_STATUS)
}

fn print_manual_page() -> Result<(), ServerError> {
    Ok(clap_mangen::Man::new(Arguments::command()).render(&mut io::stdout())?)
}

/// Validates the settings and the journal's format version, and prints the daemon's version.
fn check_config() -> Result<(), ServerError> {
    let state_directory = StateDirectory::from_env()?;
    Config::read_file(&state_directory.config_path)?;
    belay_journal::check_format_version(&state_directory.path.join("journal"))?;
    println!("{}", env!("CARGO_PKG_VERSION"));
    Ok(())
}

/// Starts the services, serves requests until shutdown, and stops the services.
fn run_daemon() -> Result<(), ServerError> {
    // `ListenFd` modifies the environment, so it must run before any thread starts.
    let inherited_listener = listenfd::ListenFd::from_env().take_unix_listener(0)?;
    // Registering early queues a signal that arrives during recovery until recovery has finished.
    let signals = signals::register_signals()?;

    let state_directory = StateDirectory::from_env()?;
    let pid_lock = PidLock::acquire_lock(&state_directory)?;
    logging::initialize_logging(&state_directory);
    panics::install_hook(monitor::request_health_check);
    failpoint::set_directory(state_directory.path.join("failpoints"));
    raise_open_file_limit();

    let server = Arc::new(Server {
        services: Services::start_services(pid_lock.state_directory.clone())?,
        handler_state: HandlerState::default(),
        shutdown: watch::Sender::new(false),
    });
    monitor::report_previous_failure(&server.services);
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        pid = std::process::id(),
        "started"
    );
    signals::spawn_signal_handler(signals, server.clone())?;

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    // The worker thread polls the socket, so accepting there saves a thread wakeup for each connection.
    let listener_task = runtime.spawn(listener::serve_connections(
        server.clone(),
        inherited_listener,
    ));
    let serve_result = runtime.block_on(listener_task).map_err(io::Error::from)?;

    let stop_result = server.services.stop_services();
    runtime.shutdown_background();
    tracing::info!("stopped");
    serve_result?;
    Ok(stop_result?)
}

/// Raises the soft limit on open files to [`TARGET_OPEN_FILE_LIMIT`], or to the hard limit if that is lower.
fn raise_open_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < TARGET_OPEN_FILE_LIMIT) {
        let target = maximum
            .unwrap_or(TARGET_OPEN_FILE_LIMIT)
            .min(TARGET_OPEN_FILE_LIMIT);
        // The daemon also works under the lower limit.
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(target),
                maximum,
            },
        )
        .ok();
    }
}
