//! The `mcpServers` section that most agents read.

use serde_json::{Value, json};

use super::{LaunchCommand, json_settings::JsonSettings};
use crate::Result;

/// Returns `old_text` with belay's server, which also has the fields of `options`. `None` removes the server.
pub fn rewrite_server(
    old_text: &str,
    launch_command: Option<&LaunchCommand>,
    mut options: Value,
) -> Result<String> {
    let server = launch_command.map(|command| {
        options["command"] = command.program.as_str().into();
        options["args"] = json!(["mcp"]);
        command.add_environment("env", options)
    });

    let settings = JsonSettings::parse(old_text)?;
    settings.set_server("mcpServers", server)?;
    Ok(settings.into_text())
}
