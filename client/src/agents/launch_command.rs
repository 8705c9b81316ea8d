//! The command with which agents and service managers start belay.

use std::{env, path::Path};

use belay_proto::{RequestError, StateDirectory};
use serde_json::{Value, json};

use crate::Result;

const PROGRAM_NAME: &str = "belay";
/// The start of a hook command that runs only in the subdirectories of a project.
const DIRECTORY_TEST: &str = r#"case "$(pwd -P)" in "#;

/// The executable and environment of this process, for programs that have a different `PATH` and environment.
#[derive(Clone)]
pub struct LaunchCommand {
    /// The absolute path of the `belay` executable, or only its name in a portable command.
    pub program: String,
    /// The value of `BELAY_HOME`, if it is set.
    pub belay_home: Option<String>,
}

impl LaunchCommand {
    /// Describes this process. Prefers a symlink in `PATH` to its target, which package managers replace on upgrade.
    pub fn new() -> Result<Self> {
        let executable = env::current_exe()?.canonicalize()?;
        let state_directory = StateDirectory::from_env()?;
        let symlink = which::which_all_global(PROGRAM_NAME)
            .into_iter()
            .flatten()
            .find(|path| {
                path.is_absolute() && path.canonicalize().is_ok_and(|target| target == executable)
            });

        Ok(Self {
            program: convert_path(&symlink.unwrap_or(executable))?,
            belay_home: state_directory
                .is_overridden
                .then(|| convert_path(&state_directory.path))
                .transpose()?,
        })
    }

    /// Returns a command that names no path of this machine, and finds belay in `PATH`.
    pub fn new_portable() -> Self {
        Self {
            program: PROGRAM_NAME.into(),
            belay_home: None,
        }
    }

    pub fn is_portable(&self) -> bool {
        self.program == PROGRAM_NAME
    }

    /// Builds the shell command of a hook. `arguments` is the agent's name, optionally followed by an event name.
    ///
    /// It succeeds even if belay is uninstalled, because some agents treat a failed hook as a veto.
    pub fn build_hook_command(&self, arguments: &str) -> String {
        if self.is_portable() {
            return format!("command -v belay >/dev/null && belay hook {arguments} || true");
        }

        let env_prefix = self
            .belay_home
            .as_ref()
            .map(|path| format!("env {} ", quote_word(&format!("BELAY_HOME={path}"))))
            .unwrap_or_default();
        format!(
            "{env_prefix}{} hook {arguments} || true",
            quote_word(&self.program)
        )
    }

    /// Adds belay's environment variables to the JSON `object` under `key`, if there are any.
    pub(super) fn add_environment(&self, key: &str, mut object: Value) -> Value {
        if let Some(belay_home) = &self.belay_home {
            object[key] = json!({"BELAY_HOME": belay_home});
        }
        object
    }
}

/// Returns the text before and after a shell command that makes it run only in the subdirectories of `project`.
pub fn build_directory_restriction(project: &Path) -> Result<(String, &'static str)> {
    Ok((
        format!(
            "{DIRECTORY_TEST}{}/*) ",
            quote_word(&convert_path(project)?)
        ),
        ";; esac",
    ))
}

pub fn is_directory_restricted(command: &str) -> bool {
    command.starts_with(DIRECTORY_TEST)
}

fn quote_word(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

fn convert_path(path: &Path) -> Result<String> {
    match path.to_str() {
        Some(text) if !text.contains(char::is_control) => Ok(text.into()),
        _ => Err(RequestError::invalid_request(
            "a path in a settings file must be UTF-8 without control characters",
        )
        .with_path(path)),
    }
}
