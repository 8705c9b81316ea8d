//! `belay undo`, `belay redo` and `belay rewind`.

mod hunk_prompts;
mod prompts;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use belay_proto::{
    request::{UndoRequest, UndoTarget},
    response::WriteResponse,
    turn::ChangeSpec,
    write::{ConflictMode, GitMode, HunkSelection, UncertainPolicy},
};
use clap::Args;

pub use self::prompts::list_conflict_choices;
use self::{hunk_prompts::select_hunks, prompts::send_with_prompts};
use crate::{
    Result,
    agents::hook::chat::is_chat_process,
    args::{
        DryRunArgs, confirmation::ConfirmationArgs, path_filter::split_path_filter,
        revision::resolve_change,
    },
    daemon::send_request,
    git::run_git_plan,
    output::Output,
};

/// Revert a change or an agent's turn, keeping later edits.
///
/// Without arguments, each `undo` reverts the next older change.
#[derive(Args)]
pub struct Undo {
    /// Change or turn numbers, or @N for the Nth latest turn. Several are reverted as one change.
    #[arg(value_name = "N")]
    changes: Vec<ChangeSpec>,
    /// Revert the last turn of an agent.
    #[arg(long, conflicts_with = "changes")]
    turn: bool,
    /// Select the turn from this agent session. A unique prefix of its ID is enough.
    #[arg(long, value_name = "ID", requires = "turn", conflicts_with = "changes")]
    session: Option<String>,
    #[command(flatten)]
    undo_args: UndoArgs,
}

impl Undo {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let ids = self
            .changes
            .into_iter()
            .map(resolve_change)
            .collect::<Result<Vec<_>>>()?;
        let target = match ids[..] {
            [] if self.turn => UndoTarget::LastTurn,
            [] => UndoTarget::LastChange,
            [id] => UndoTarget::Id(id),
            _ => UndoTarget::Ids(ids),
        };
        self.undo_args.revert_target(target, self.session, output)
    }
}

/// Reapply what an undo reverted.
#[derive(Args)]
pub struct Redo {
    /// The number of an undo, or of a change or turn that it reverted [default: the last undo]
    #[arg(value_name = "N")]
    change: Option<ChangeSpec>,
    #[command(flatten)]
    undo_args: UndoArgs,
}

impl Redo {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let id = self.change.map(resolve_change).transpose()?;
        let target = id.map_or(UndoTarget::Redo, UndoTarget::RedoOf);
        self.undo_args.revert_target(target, None, output)
    }
}

/// Revert a turn and all later turns, keeping your own edits.
#[derive(Args)]
pub struct Rewind {
    /// A turn number, or @N for the Nth latest turn.
    #[arg(value_name = "N")]
    turn: ChangeSpec,
    #[command(flatten)]
    undo_args: UndoArgs,
}

impl Rewind {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let target = UndoTarget::Rewind(resolve_change(self.turn)?);
        self.undo_args.revert_target(target, None, output)
    }
}

/// The options of `undo`, `redo` and `rewind`.
#[derive(Args)]
struct UndoArgs {
    /// Change only this file or directory, or the hunk at that line. May be repeated.
    #[arg(long, value_name = "PATH[:LINE]")]
    only: Vec<PathBuf>,
    /// Leave this file or directory unchanged. May be repeated.
    #[arg(long, value_name = "PATH")]
    except: Vec<PathBuf>,
    /// Ask about each hunk.
    #[arg(short, long, conflicts_with_all = ["cascade", "git"])]
    patch: bool,
    /// Also revert each later turn that conflicts.
    #[arg(long, group = "conflict_mode")]
    cascade: bool,
    /// Revert only the hunks that do not conflict.
    #[arg(long, group = "conflict_mode")]
    skip_conflicts: bool,
    /// Write conflict markers around the hunks that conflict.
    #[arg(long, group = "conflict_mode")]
    merge: bool,
    /// Also move git's branches, HEAD and index.
    #[arg(long)]
    git: bool,
    #[command(flatten)]
    dry_run: DryRunArgs,
    #[command(flatten)]
    confirmation: ConfirmationArgs,
}

impl UndoArgs {
    fn get_conflict_mode(&self) -> ConflictMode {
        if self.cascade {
            ConflictMode::Cascade
        } else if self.skip_conflicts {
            ConflictMode::Skip
        } else if self.merge {
            ConflictMode::Markers
        } else {
            ConflictMode::Refuse
        }
    }

    fn revert_target(
        self,
        target: UndoTarget,
        session: Option<String>,
        output: Output,
    ) -> Result<ExitCode> {
        let git_mode = if self.git {
            GitMode::RevertAll
        } else {
            GitMode::RestoreDeleted
        };
        let dry_run = self.dry_run.is_enabled;
        let (path_filter, hunk_filter) = split_path_filter(&self.only, Path::new("."));
        let mut request = UndoRequest {
            target,
            path_filter,
            hunk_filter,
            hunk_selection: HunkSelection::All,
            excluded_paths: self.except.iter().map(Into::into).collect(),
            conflict_mode: self.get_conflict_mode(),
            dry_run,
            require_confirmation: false,
            git_mode,
            session,
            uncertain_policy: UncertainPolicy::Warn,
        };
        if self.patch {
            request.hunk_selection = select_hunks(&request)?;
        }
        let mut response = if self.confirmation.can_prompt(output) && !dry_run {
            send_with_prompts(request, output)?
        } else {
            send_request(request)?
        };
        if is_chat_process() {
            // The diff of a dry run can quote an ignored or external file.
            response.diff = None;
        }
        run_git_plan_durably(&mut response, git_mode);
        Ok(output.print_write_summary(&response))
    }
}

/// Runs the git plan of `response`, and syncs the result, since git syncs neither its renames nor its reflogs.
pub fn run_git_plan_durably(response: &mut WriteResponse, git_mode: GitMode) {
    let git_directory = response.git_plan.as_ref().and_then(|plan| {
        let repaired = plan.repairs.iter().map(|repair| &repair.git_directory);
        let reverted = plan
            .repositories
            .iter()
            .map(|repository| &repository.git_directory);
        repaired.chain(reverted).next().cloned()
    });
    let note_count = response.notes.len();
    run_git_plan(response, git_mode);

    // Each modification of a repository adds a note.
    if let Some(git_directory) = git_directory
        && !response.dry_run
        && response.notes.len() > note_count
        && let Err(error) = sync_file_system(&git_directory)
    {
        response
            .warnings
            .push(format!("cannot sync {}: {error}", git_directory.display()));
    }
}

fn sync_file_system(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    cfg_select! {
        target_os = "linux" => Ok(rustix::fs::syncfs(file)?),
        _ => {
            rustix::fs::sync();
            file.sync_all()
        }
    }
}
