//! The description of a file that configures an agent.

use std::{
    fs, iter,
    path::{Path, PathBuf},
};

use belay_proto::RequestError;
use jsonc_parser::{ParseOptions, cst::CstRootNode};
use serde_json::Value;

use super::{
    AgentAdapter, LaunchCommand,
    json_settings::{HookEntry, JsonSettings},
    launch_command::build_directory_restriction,
    server_settings::rewrite_server,
};
use crate::{Result, user};

/// Whether settings apply to one project or to all projects of the user.
pub enum SettingsScope {
    /// Contains the project directory.
    Project(PathBuf),
    /// Contains the home directory.
    User(PathBuf),
}

impl SettingsScope {
    pub fn get_base_directory(&self) -> &Path {
        match self {
            Self::Project(directory) | Self::User(directory) => directory,
        }
    }

    /// Returns the project and the user directory of `agent`, which holds the hooks for the project's subdirectories.
    pub fn get_subdirectory_locations(
        &self,
        agent: &impl AgentAdapter,
    ) -> Option<(PathBuf, PathBuf)> {
        let Self::Project(project) = self else {
            return None;
        };
        let home = user::get_home_directory().ok()?;
        Some((project.clone(), agent.get_user_directory(&home)))
    }
}

const STRICT_JSON: ParseOptions = ParseOptions {
    allow_comments: false,
    allow_loose_object_property_names: false,
    allow_trailing_commas: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

type Rewrite = dyn Fn(&str, Option<&LaunchCommand>) -> Result<String>;

/// A settings file of an agent that belay adds entries to.
pub struct SettingsFile {
    pub path: PathBuf,
    /// A file of the same format that the agent also reads, and that is meant for one user's settings.
    pub local_path: Option<PathBuf>,
    /// Whether the agent runs the file as a program.
    pub is_executable: bool,
    /// The JSON extensions that the agent accepts, if they are fewer than belay accepts.
    json_options: Option<ParseOptions>,
    rewrite: Box<Rewrite>,
}

impl SettingsFile {
    /// `rewrite` converts the current text to text with belay's entries, or without them if the launch command is
    /// `None`. Its result is empty if the file has no other content.
    pub fn new(
        path: PathBuf,
        rewrite: impl Fn(&str, Option<&LaunchCommand>) -> Result<String> + 'static,
    ) -> Self {
        Self {
            path,
            local_path: None,
            is_executable: false,
            json_options: None,
            rewrite: Box::new(rewrite),
        }
    }

    /// Describes the `settings.json` of an agent that has both its hooks and its MCP servers there, and the file for
    /// subdirectories. `list_hooks` builds the entries for a shell command, and the server gets `server_options`.
    pub fn list_combined_settings(
        agent: &impl AgentAdapter,
        scope: &SettingsScope,
        list_hooks: fn(&str) -> Vec<HookEntry>,
        server_options: Value,
    ) -> Vec<Self> {
        let agent_name = agent.get_name();
        let path = agent.get_settings_directory(scope).join("settings.json");
        let file = Self::new(path, move |old_text, launch_command| {
            let settings = JsonSettings::parse(old_text)?;
            let command = launch_command.map(|command| command.build_hook_command(agent_name));
            settings.set_hooks(command.as_deref().map_or_default(list_hooks))?;
            rewrite_server(
                &settings.into_text(),
                launch_command,
                server_options.clone(),
            )
        });
        iter::once(file)
            .chain(Self::for_subdirectory_hooks(agent, scope, list_hooks))
            .map(Self::with_commented_json)
            .collect()
    }

    /// Describes the user-level `settings.json` of `agent`, with hooks that run only in the project's subdirectories.
    ///
    /// It serves an agent that reads project settings only from the directory that it starts in. `list_hooks` builds the
    /// entries for a shell command. Returns `None` unless `scope` is a project and the user has a home directory.
    fn for_subdirectory_hooks(
        agent: &impl AgentAdapter,
        scope: &SettingsScope,
        list_hooks: fn(&str) -> Vec<HookEntry>,
    ) -> Option<Self> {
        let (project, user_directory) = scope.get_subdirectory_locations(agent)?;
        let agent_name = agent.get_name();
        Some(Self::new(
            user_directory.join("settings.json"),
            move |old_text, launch_command| {
                let (prefix, suffix) = build_directory_restriction(&project)?;
                let probe = JsonSettings::parse(old_text)?;
                probe.set_hooks(Vec::new())?;
                let has_user_hooks = probe.into_text() != old_text;

                // A file that must be portable cannot name the project.
                let hooks = launch_command
                    .filter(|command| !command.is_portable() && !has_user_hooks)
                    .map_or_default(|command| {
                        list_hooks(&format!(
                            "{prefix}{}{suffix}",
                            command.build_hook_command(agent_name)
                        ))
                    });
                let settings = JsonSettings::parse(old_text)?;
                settings.replace_hooks(hooks, &|command| command.starts_with(&prefix))?;
                Ok(settings.into_text())
            },
        ))
    }

    pub fn with_local_path(self, local_path: Option<PathBuf>) -> Self {
        Self { local_path, ..self }
    }

    pub fn with_executable_mode(self) -> Self {
        Self {
            is_executable: true,
            ..self
        }
    }

    /// Declares that the agent accepts neither comments nor trailing commas in the file.
    pub fn with_strict_json(self) -> Self {
        Self {
            json_options: Some(STRICT_JSON),
            ..self
        }
    }

    /// Declares that the agent accepts comments in the file, but no trailing commas.
    pub fn with_commented_json(self) -> Self {
        Self {
            json_options: Some(ParseOptions {
                allow_comments: true,
                ..STRICT_JSON
            }),
            ..self
        }
    }

    /// Fails if the agent would reject `text` as the content of the file.
    pub fn check_syntax(&self, text: &str) -> Result<()> {
        let Some(options) = &self.json_options else {
            return Ok(());
        };
        CstRootNode::parse(text, options)
            .map(drop)
            .map_err(|error| {
                RequestError::invalid_request(format!(
                    "the agent rejects the file as invalid JSON: {error}"
                ))
                .with_suggestion("Fix the file and run the command again.")
            })
    }

    /// Iterates over `path` and `local_path`.
    pub fn list_paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.path].into_iter().chain(&self.local_path)
    }

    /// Returns whether the file at one of the paths has entries for belay.
    pub fn has_belay_entries(&self) -> bool {
        self.list_paths()
            .filter_map(|path| fs::read_to_string(path).ok())
            .any(|text| self.is_configured_in(&text))
    }

    /// Returns whether `text` has entries for belay.
    pub fn is_configured_in(&self, text: &str) -> bool {
        self.rewrite_text(text, None).is_ok_and(|rest| rest != text)
    }

    /// Returns `old_text` with belay's entries for `launch_command`, or without belay's entries for `None`.
    pub fn rewrite_text(
        &self,
        old_text: &str,
        launch_command: Option<&LaunchCommand>,
    ) -> Result<String> {
        (self.rewrite)(old_text, launch_command).map_err(|error| error.with_path(&self.path))
    }
}
