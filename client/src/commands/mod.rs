//! The subcommands. Each module defines a command's arguments, sends its request and prints the response.

mod apply;
mod audit;
mod bisect;
mod blame;
mod checkpoint;
mod commit;
mod completions;
mod daemon;
mod demo;
mod diff;
mod doctor;
mod events;
mod fix;
mod frontends;
mod gc;
mod log;
mod protect;
mod purge;
mod read;
mod replace;
mod restore;
mod review;
mod rollback;
mod run;
mod service;
mod setup;
mod show;
mod stats;
mod status;
pub mod undo;
mod verify;
mod watch;

use std::process::ExitCode;

use clap::Subcommand;

use crate::{Result, output::Output};

/// A section of `belay --help`.
pub struct CommandGroup {
    pub heading: &'static str,
    /// The variants of [`Command`], whose names in lowercase are the command names.
    pub variant_names: &'static [&'static str],
}

/// Defines [`Command`], its dispatch and [`COMMAND_GROUPS`] from one list.
macro_rules! define_commands {
    ($($heading:literal => [$($module:ident::$name:ident),* $(,)?],)*) => {
        #[derive(Subcommand)]
        // Build only the invoked command's arguments, to keep start-up fast.
        #[command(defer = true)]
        pub enum Command {
            $($($name($module::$name),)*)*
        }

        impl Command {
            pub fn run(self, output: Output) -> Result<ExitCode> {
                match self {
                    $($(Self::$name(command) => command.run(output),)*)*
                }
            }
        }

        pub const COMMAND_GROUPS: &[CommandGroup] = &[$(CommandGroup {
            heading: $heading,
            variant_names: &[$(stringify!($name)),*],
        }),*];
    };
}

define_commands! {
    "Browse history" => [log::Log, diff::Diff, show::Show, blame::Blame, frontends::Ui],
    "Review turns" => [review::Review, commit::Commit, bisect::Bisect],
    "Revert changes" => [undo::Undo, undo::Redo, undo::Rewind, restore::Restore, rollback::Rollback],
    "Record changes" => [
        watch::Watch,
        watch::Unwatch,
        status::Status,
        checkpoint::Checkpoint,
        protect::Protect,
        run::Run,
    ],
    "Edit files" => [read::Read, apply::Apply, replace::Replace, fix::Fix, audit::Audit],
    "Connect agents and editors" => [
        setup::Setup,
        frontends::Hook,
        frontends::Mcp,
        frontends::Lsp,
        events::Events,
        stats::Stats,
    ],
    "Maintain belay" => [
        doctor::Doctor,
        daemon::Daemon,
        service::Service,
        gc::Gc,
        purge::Purge,
        verify::Verify,
        completions::Completions,
        completions::Man,
        demo::Demo,
    ],
}
