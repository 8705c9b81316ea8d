//! The file that defines the `/belay` command of an agent. The prompt hook answers the command.

use crate::agents::{Agent, SettingsFile, SettingsScope};

const DESCRIPTION: &str = "Run belay undo, redo, rewind, diff or log";
/// The comment that identifies the file as belay's.
const MARKER: &str = "writes this file, and `--remove` deletes it.";

/// How an agent's file in `commands/` defines a slash command.
pub struct SlashCommandFormat {
    /// Its extension selects TOML or Markdown.
    pub file_name: &'static str,
    /// The text that the agent replaces with the command's arguments.
    pub placeholder: &'static str,
}

/// Returns `None` if `agent` reads no command files.
pub fn describe_slash_command(agent: Agent, scope: &SettingsScope) -> Option<SettingsFile> {
    let SlashCommandFormat {
        file_name,
        placeholder,
    } = agent.get_slash_command_format()?;
    let directory = agent.get_settings_directory(scope).join("commands");
    Some(SettingsFile::new(
        directory.join(file_name),
        move |old_text, launch_command| {
            if !old_text.is_empty() && !old_text.contains(MARKER) {
                return Ok(old_text.into());
            }
            Ok(launch_command.map_or_default(|command| {
                // `setup` recognizes a shared file by its text, so that of a personal file must differ.
                let option = if command.is_portable() { " --shared" } else { "" };
                let comment = format!("# `belay setup{option}` {MARKER}");
                let prompt = format!("belay {placeholder}");
                if file_name.ends_with(".toml") {
                    format!("{comment}\ndescription = \"{DESCRIPTION}\"\nprompt = \"{prompt}\"\n")
                } else {
                    format!("---\n{comment}\ndescription: {DESCRIPTION}\ndisable-model-invocation: true\n---\n{prompt}\n")
                }
            }))
        },
    ))
}
