//! Decides which entries each settings file gets, so that no file that git would commit names a path of this machine.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use belay_proto::RequestError;

use super::git_exclude::{GitStatus, read_git_status};
use crate::{
    Result,
    agents::{
        Agent, LaunchCommand, SettingsFile, SettingsScope, hook::chat::describe_slash_command,
    },
};

#[derive(Clone, Copy, PartialEq)]
pub enum SetupMode {
    /// Configures the agent for this user. Entries that are already shared stay shared.
    Personal,
    /// Also writes portable entries to the files that a team commits.
    Shared,
    Remove,
}

/// The current and the intended state of one settings file.
pub struct FileUpdate {
    pub path: PathBuf,
    /// `path` with symlinks resolved. Settings files are often symlinks into a dotfiles repository.
    pub target: PathBuf,
    /// `None` if the file does not exist.
    pub old_text: Option<String>,
    /// Empty if the file has no content left.
    pub new_text: String,
    /// Whether the file gets entries that find belay in `PATH`.
    pub is_portable: bool,
    pub is_executable: bool,
    /// Whether `info/exclude` must have belay's pattern for `target`. `None` leaves it as it is.
    pub is_excluded: Option<bool>,
}

impl FileUpdate {
    pub fn has_new_text(&self) -> bool {
        self.new_text != self.old_text.as_deref().unwrap_or_default()
    }
}

/// Returns an update for each settings file of `agent` in `scope`, including the files that are up to date.
pub fn plan_setup(agent: Agent, scope: &SettingsScope, mode: SetupMode) -> Result<Vec<FileUpdate>> {
    let mut updates = Vec::new();
    let files = agent.list_settings_files(scope);
    for file in files
        .into_iter()
        .chain(describe_slash_command(agent, scope))
    {
        let main = FileState::read(&file, &file.path, scope)?;
        let local = file
            .local_path
            .as_ref()
            .map(|path| FileState::read(&file, path, scope))
            .transpose()?;

        let is_shared =
            main.is_in_project && (mode == SetupMode::Shared || main.has_shared_entries());
        let (main_entries, local_entries) = match mode {
            SetupMode::Remove => (Entries::None, Entries::None),
            // The agent runs identical commands only once, so the local file repeats the shared one.
            _ if is_shared => (Entries::Portable, Entries::Portable),
            _ if local.is_some() => (Entries::None, Entries::Personal),
            _ if main.is_committable() => (Entries::Portable, Entries::None),
            _ => (Entries::Personal, Entries::None),
        };
        updates.push(main.plan_update(main_entries, main_entries == Entries::Personal)?);
        if let Some(local) = local {
            let entries = match local_entries {
                Entries::Personal if local.status == GitStatus::Committed => Entries::Portable,
                entries => entries,
            };
            updates.push(local.plan_update(entries, entries != Entries::None)?);
        }
    }
    Ok(updates)
}

/// Reads `path` without its byte order mark. Returns `None` if it does not exist.
pub fn read_settings_text(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').into())),
        Err(error)
            if [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory].contains(&error.kind()) =>
        {
            Ok(None)
        }
        Err(error) => Err(RequestError::from(error).with_path(path)),
    }
}

/// The kind of belay's entries in a file.
#[derive(Clone, Copy, PartialEq)]
enum Entries {
    None,
    /// They name the executable and the state directory of this machine.
    Personal,
    Portable,
}

struct FileState<'a> {
    file: &'a SettingsFile,
    path: &'a Path,
    target: PathBuf,
    text: Option<String>,
    status: GitStatus,
    is_in_project: bool,
}

impl<'a> FileState<'a> {
    fn read(file: &'a SettingsFile, path: &'a Path, scope: &SettingsScope) -> Result<Self> {
        let target = resolve_symlinks(path);
        Ok(Self {
            file,
            path,
            text: read_settings_text(&target)?,
            status: read_git_status(&target),
            is_in_project: matches!(scope, SettingsScope::Project(project) if path.starts_with(project)),
            target,
        })
    }

    fn get_text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    /// Returns whether the file has entries that a team can depend on, because they are committed or portable.
    fn has_shared_entries(&self) -> bool {
        let text = self.get_text();
        self.file.is_configured_in(text)
            && (self.status == GitStatus::Committed
                || self
                    .file
                    .rewrite_text(text, Some(&LaunchCommand::new_portable()))
                    .is_ok_and(|portable| portable == text))
    }

    /// Returns whether git would commit the file, and excluding it is impossible or would hide the user's settings.
    fn is_committable(&self) -> bool {
        match self.status {
            GitStatus::Committed => true,
            GitStatus::Untracked if self.is_in_project => {
                self.target != self.path
                    || !self
                        .file
                        .rewrite_text(self.get_text(), None)
                        .is_ok_and(|rest| rest.is_empty())
            }
            _ => false,
        }
    }

    /// `is_private` is whether git must ignore the file.
    fn plan_update(self, entries: Entries, is_private: bool) -> Result<FileUpdate> {
        let launch_command = match entries {
            Entries::None => None,
            Entries::Personal => Some(LaunchCommand::new()?),
            Entries::Portable => Some(LaunchCommand::new_portable()),
        };
        let text = self.get_text();
        let add_path = |error: RequestError| error.with_path(self.path);
        let new_text = self
            .file
            .rewrite_text(text, launch_command.as_ref())
            .map_err(add_path)?;
        if launch_command.is_some() {
            self.file.check_syntax(text).map_err(add_path)?;
        }

        let is_excluded = match self.status {
            GitStatus::Untracked if is_private => Some(true),
            GitStatus::Ignored if !is_private => Some(false),
            _ => None,
        };
        Ok(FileUpdate {
            path: self.path.into(),
            target: self.target,
            old_text: self.text,
            new_text,
            is_portable: entries == Entries::Portable,
            is_executable: self.file.is_executable && entries != Entries::None,
            is_excluded: is_excluded.filter(|_| self.is_in_project),
        })
    }
}

/// Resolves the symlinks in the longest existing prefix of `path`.
fn resolve_symlinks(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
            Some((parent, name)) => resolve_symlinks(parent).join(name),
            None => path.into(),
        })
}
