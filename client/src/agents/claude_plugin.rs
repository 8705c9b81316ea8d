//! The plugin through which belay repairs Claude Code's edits.
//!
//! Claude Code loads a plugin without further steps only from the user's directory. Each project gets its own copy
//! there, so that removing one project's setup does not affect the others.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    LaunchCommand, SettingsFile,
    plugin::{hash_path, render_plugin_with_options},
};

const MODULE_TEMPLATE: &str = include_str!("../../claude/belay.ts");

/// Describes the files of the plugin for `project`, or for all projects if it is `None`.
pub fn list_plugin_files(user_directory: &Path, project: Option<&Path>) -> Vec<SettingsFile> {
    let name = project.map_or("belay".into(), |project| {
        format!("belay-{:016x}", hash_path(project))
    });
    let directory = user_directory.join("skills").join(&name);
    let is_for_project = project.is_some();
    let describe_file = |path: &str, render: fn(&LaunchCommand, Value) -> String, value: Value| {
        SettingsFile::new(directory.join(path), move |_, command| {
            // A file that must be portable cannot name the project.
            let command = command.filter(|command| !(is_for_project && command.is_portable()));
            Ok(command.map_or_default(|command| render(command, value.clone())))
        })
    };

    let options = project.map_or(
        json!({}),
        |project| json!({"project": project.to_string_lossy()}),
    );
    vec![
        describe_file(
            ".claude-plugin/plugin.json",
            render_manifest,
            json!({"name": name}),
        ),
        describe_file(
            "hooks/hooks.json",
            render_manifest,
            json!({"modules": ["./belay.ts"]}),
        ),
        describe_file("hooks/belay.ts", render_module, options),
    ]
}

fn render_manifest(command: &LaunchCommand, mut manifest: Value) -> String {
    manifest["description"] = format!("Runs {} to repair inexact edits.", command.program).into();
    format!("{manifest:#}\n")
}

fn render_module(command: &LaunchCommand, options: Value) -> String {
    render_plugin_with_options(MODULE_TEMPLATE, Some(command), options)
}
