//! Checks of the agents' settings.

use std::path::Path;

use super::report::{Check, Report};
use crate::{
    Result,
    agents::{Agent, SettingsFile, SettingsScope, hook::activity::read_hook_time},
    commands::setup::plan::{FileUpdate, SetupMode, plan_setup, read_settings_text},
    output::style::format_relative_time,
    user,
};

/// Checks the project-level and user-level settings of `agent`.
pub fn check_agent(report: &mut Report, agent: Agent, project: &Path) -> Result<()> {
    let name = agent.get_name();
    let scopes = [
        (SettingsScope::Project(project.into()), ""),
        (SettingsScope::User(user::get_home_directory()?), " --user"),
    ];

    let mut is_configured = false;
    for (scope, flag) in scopes {
        let setup_command = format!("`belay setup {name}{flag}`");
        match plan_if_configured(agent, &scope) {
            Ok(None) => continue,
            Ok(Some(updates)) => check_updates(report, agent, &updates, &setup_command),
            Err(error) => report.add_problem(
                Check::Agents,
                error.to_string(),
                format!("Fix the file, and run {setup_command}."),
            ),
        }
        is_configured = true;
    }

    if !is_configured && agent.is_installed() {
        report.add_warning(
            Check::Agents,
            format!("{name} is installed, and not set up"),
            format!("Run `belay setup {name}`."),
        );
    }
    Ok(())
}

/// Returns what `belay setup` would do in `scope`, or `None` if no file has entries for belay.
///
/// Fails if belay or the agent cannot parse one of the files.
fn plan_if_configured(agent: Agent, scope: &SettingsScope) -> Result<Option<Vec<FileUpdate>>> {
    let files = agent.list_settings_files(scope);
    let is_configured = files.iter().any(SettingsFile::has_belay_entries);
    for file in &files {
        for path in file.list_paths() {
            let text = read_settings_text(path)?.unwrap_or_default();
            file.rewrite_text(&text, None)
                .and_then(|_| {
                    if is_configured {
                        file.check_syntax(&text)
                    } else {
                        Ok(())
                    }
                })
                .map_err(|error| error.with_path(path))?;
        }
    }
    is_configured
        .then(|| plan_setup(agent, scope, SetupMode::Personal))
        .transpose()
}

fn check_updates(report: &mut Report, agent: Agent, updates: &[FileUpdate], setup_command: &str) {
    let name = agent.get_name();
    let fix = format!("Run {setup_command}.");
    let activity = describe_last_hook(agent);
    if updates.iter().any(FileUpdate::has_new_text) {
        let message = format!(
            "{name}'s settings are incomplete, or refer to another belay executable; {activity}"
        );
        report.add_warning(Check::Agents, message, fix);
    } else if let Some(update) = updates
        .iter()
        .find(|update| update.is_excluded == Some(true))
    {
        let message = format!(
            "git would commit {}, which is for this machine only",
            update.path.display()
        );
        report.add_warning(Check::Agents, message, fix);
    } else {
        report.add_ok(Check::Agents, format!("{name} is set up; {activity}"));
    }

    if updates.iter().any(|update| update.is_portable) && which::which_global("belay").is_err() {
        report.add_warning(
            Check::Agents,
            format!("{name}'s settings find belay in PATH, where it is absent"),
            "Add belay's directory to PATH.",
        );
    }
    if let Some(setting) = updates
        .iter()
        .find_map(|update| agent.find_hook_disabling_setting(update.old_text.as_ref()?))
    {
        report.add_warning(
            Check::Agents,
            format!("{name}'s hooks are disabled"),
            format!("Remove {setting} from its settings."),
        );
    }
}

fn describe_last_hook(agent: Agent) -> String {
    match read_hook_time(agent) {
        Some(time) => format!("a hook last fired {}", format_relative_time(time)),
        None => "no hook has fired yet".into(),
    }
}
