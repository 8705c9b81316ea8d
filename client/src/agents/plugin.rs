//! The TypeScript files that belay installs for agents without command hooks.

use std::path::Path;

use serde_json::{Value, json};

use super::LaunchCommand;

/// The object in a template that is replaced with the launch command.
const TEMPLATE_LAUNCH_COMMAND: &str = r#"{ program: "belay", env: {} }"#;

/// Returns the 64-bit FNV-1a hash of `path`. Unlike the standard library's hash, it is the same in every release.
pub fn hash_path(path: &Path) -> u64 {
    let bytes = path.as_os_str().as_encoded_bytes();
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// Returns the whole text of the file, which is empty if `launch_command` is `None`.
pub fn render_plugin(template: &str, launch_command: Option<&LaunchCommand>) -> String {
    render_plugin_with_options(template, launch_command, json!({}))
}

/// Like [`render_plugin`], and passes the members of the object `options` to the plugin.
pub fn render_plugin_with_options(
    template: &str,
    launch_command: Option<&LaunchCommand>,
    mut options: Value,
) -> String {
    launch_command.map_or_default(|command| {
        options["program"] = command.program.as_str().into();
        options["env"] = json!({});
        let object = command.add_environment("env", options);
        template.replacen(TEMPLATE_LAUNCH_COMMAND, &object.to_string(), 1)
    })
}
