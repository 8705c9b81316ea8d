//! `belay setup`. The daemon writes the settings files, so the change can be undone.

mod git_exclude;
pub mod plan;

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use belay_proto::{
    ContentHash, ErrorCode, FsPath, GuardKind, RequestError, contains_user_home,
    request::{ApplyRequest, ReadRequest, WatchRequest},
    response::WriteResponse,
};
use clap::{
    Args,
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
};
use serde::Serialize;
use serde_json::json;

use self::plan::{FileUpdate, SetupMode, plan_setup};
use crate::{
    Result,
    agents::{self, AGENTS, Agent, SettingsScope},
    args::DryRunArgs,
    daemon::{Connection, send_request},
    output::Output,
    output::protection::format_protection,
    user,
};

/// Add belay's hooks and MCP server to an agent's settings.
///
/// Without --user, it also starts watching the current project.
#[derive(Args)]
pub struct Setup {
    /// The agent to configure [default: all installed agents]
    #[arg(ignore_case = true, value_parser = build_agent_parser())]
    agent: Option<Agent>,
    /// Configure all your projects, not only the current one.
    #[arg(long)]
    user: bool,
    /// Write settings for your team to commit, which find belay in PATH.
    #[arg(long, conflicts_with = "user")]
    shared: bool,
    /// Remove belay from the settings.
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    dry_run: DryRunArgs,
}

/// One file of a JSON edit request.
#[derive(Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum FileOperation {
    Create {
        path: FsPath,
        content: String,
    },
    Write {
        path: FsPath,
        content_hash: ContentHash,
        content: String,
    },
    Delete {
        path: FsPath,
        content_hash: ContentHash,
    },
}

/// File operations by the working directory of the request that applies them.
type OperationsByDirectory = BTreeMap<PathBuf, Vec<FileOperation>>;

impl Setup {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let agents = self.select_agents()?;
        let scope = self.resolve_scope()?;
        let mode = match (self.remove, self.shared) {
            (true, _) => SetupMode::Remove,
            (_, true) => SetupMode::Shared,
            _ => SetupMode::Personal,
        };

        let mut updates = Vec::new();
        for agent in &agents {
            updates.extend(plan_setup(*agent, &scope, mode)?);
        }
        let mut response = apply_updates(&updates, scope.get_base_directory(), self.dry_run)?;

        if self.remove && !self.dry_run.is_enabled {
            remove_empty_directories(&updates, scope.get_base_directory());
        }
        if !self.remove && !self.dry_run.is_enabled {
            if updates.iter().any(|update| update.is_portable)
                && which::which_global("belay").is_err()
            {
                response.notes.push(
                    "add belay to PATH: settings that git can commit do nothing without it".into(),
                );
            }
            if let SettingsScope::Project(project) = scope {
                let workspace = send_request(WatchRequest {
                    directory: project.into(),
                    force: false,
                })?;
                response.notes.push(format!("watching {}", workspace.root));
                response
                    .notes
                    .extend(format_protection(&workspace.protection));
            }
            for agent in &agents {
                response
                    .notes
                    .extend(agent.get_plugin_notice().map(Into::into));
                response.notes.push(agent.get_activation_hint().into());
            }
        }
        Ok(output.print_write_summary(&response))
    }

    fn select_agents(&self) -> Result<Vec<Agent>> {
        if let Some(agent) = self.agent {
            return Ok(vec![agent]);
        }

        let agents: Vec<_> = AGENTS
            .iter()
            .copied()
            .filter(|agent| self.remove || agent.is_installed())
            .collect();
        if agents.is_empty() {
            return Err(RequestError::invalid_request("no agent is installed")
                .with_suggestion(format!("Specify one of: {}.", agents::format_agent_names())));
        }
        Ok(agents)
    }

    fn resolve_scope(&self) -> Result<SettingsScope> {
        if self.user {
            return Ok(SettingsScope::User(user::get_home_directory()?));
        }

        let project = user::find_project_directory()?;
        if contains_user_home(&project) {
            return Err(RequestError::invalid_request(format!(
                "{} is not a project directory",
                project.display()
            ))
            .with_suggestion("Run the command in your project, or pass --user."));
        }
        Ok(SettingsScope::Project(project))
    }
}

fn build_agent_parser() -> impl TypedValueParser<Value = Agent> {
    let names = AGENTS
        .iter()
        .map(|agent| PossibleValue::new(agent.get_name()).aliases(agent.list_aliases()));
    PossibleValuesParser::new(names)
        .try_map(|name| agents::find_agent(&name).ok_or("unknown agent"))
}

/// Writes the files of `updates`, and their patterns in `info/exclude`.
fn apply_updates(
    updates: &[FileUpdate],
    base_directory: &Path,
    dry_run: DryRunArgs,
) -> Result<WriteResponse> {
    let mut operations = OperationsByDirectory::new();
    for update in updates.iter().filter(|update| update.has_new_text()) {
        add_operation(update, base_directory, &mut operations)?;
    }
    if dry_run.is_enabled {
        return apply_operations(operations, dry_run);
    }

    // A file is excluded for as long as it can name a path of this machine, even if a write fails.
    let update_patterns = |is_excluded| {
        updates
            .iter()
            .filter(|update| update.is_excluded == Some(is_excluded))
            .try_for_each(|update| {
                git_exclude::set_excluded(base_directory, &update.target, is_excluded)
            })
    };
    update_patterns(true)?;
    let response = apply_operations(operations, dry_run)?;
    update_patterns(false)?;

    for update in updates.iter().filter(|update| update.is_executable) {
        fs::set_permissions(&update.target, fs::Permissions::from_mode(0o755))?;
    }
    Ok(response)
}

/// Removes the directories that held only the deleted files of `updates`.
///
/// It keeps `base_directory` and each agent's user directory, which an environment variable can require.
fn remove_empty_directories(updates: &[FileUpdate], base_directory: &Path) {
    let home = user::get_home_directory().unwrap_or_default();
    let mut retained_paths: Vec<PathBuf> = AGENTS
        .iter()
        .map(|agent| agent.get_user_directory(&home))
        .collect();
    retained_paths.push(base_directory.into());

    for update in updates.iter().filter(|update| update.has_new_text()) {
        for directory in update.path.ancestors().skip(1) {
            // `remove_dir` fails for a symlink and for a directory that has other entries, and both must stay.
            if retained_paths
                .iter()
                .any(|path| path.starts_with(directory))
                || fs::remove_dir(directory).is_err()
            {
                break;
            }
        }
    }
}

/// Adds the operation that writes the new text of `update` to `operations`.
fn add_operation(
    update: &FileUpdate,
    base_directory: &Path,
    operations: &mut OperationsByDirectory,
) -> Result<()> {
    let target = &update.target;
    let content = update.new_text.clone();
    let directory = if target.starts_with(base_directory) {
        base_directory
    } else {
        target
            .ancestors()
            .find(|ancestor| ancestor.is_dir())
            .unwrap_or(base_directory)
    };
    let content_hash = update
        .old_text
        .as_ref()
        .map(|text| fetch_content_hash(directory, target, text))
        .transpose()?;
    let is_json = target
        .extension()
        .is_some_and(|extension| extension == "json");
    let path = FsPath::from(target);

    let operation = match content_hash {
        None => FileOperation::Create { path, content },
        Some(content_hash) if content.is_empty() && !update.path.is_symlink() => {
            FileOperation::Delete { path, content_hash }
        }
        // Deleting the target of a symlink would leave the symlink dangling.
        Some(content_hash) if content.is_empty() && is_json => FileOperation::Write {
            path,
            content_hash,
            content: "{}\n".into(),
        },
        Some(content_hash) => FileOperation::Write {
            path,
            content_hash,
            content,
        },
    };
    operations
        .entry(directory.into())
        .or_default()
        .push(operation);
    Ok(())
}

/// Returns the hash of `path`, which makes the write fail on a concurrent change. Fails unless it has `expected_text`.
fn fetch_content_hash(directory: &Path, path: &Path, expected_text: &str) -> Result<ContentHash> {
    let response = Connection::open_in(directory)?.send_request(ReadRequest {
        path: path.into(),
        lines: None,
    })?;
    if response.content != expected_text {
        return Err(
            RequestError::new(ErrorCode::HashMismatch, "the file changed during setup")
                .with_suggestion("Run the command again.")
                .with_path(path),
        );
    }
    Ok(response.content_hash)
}

/// Sends one request for each directory and combines the responses.
fn apply_operations(
    operations: OperationsByDirectory,
    dry_run: DryRunArgs,
) -> Result<WriteResponse> {
    let mut combined = WriteResponse {
        dry_run: dry_run.is_enabled,
        ..WriteResponse::default()
    };

    for (directory, files) in operations {
        let allow = GuardKind::list_all()
            .into_iter()
            .filter(|guard| *guard != GuardKind::ReadOnly)
            .collect();
        let request = ApplyRequest {
            input: json!({"files": files}).to_string().into(),
            dry_run: dry_run.is_enabled,
            allow,
            ..ApplyRequest::default()
        };
        let response = Connection::open_in(&directory)?.send_request(request)?;

        combined.change = response.change;
        combined.files.extend(response.files);
        if let Some(diff) = response.diff {
            combined.diff.get_or_insert_default().push_str(&diff);
        }
    }
    Ok(combined)
}
