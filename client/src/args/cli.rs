//! The top-level parser and its help, which groups the commands by task.

use clap::{CommandFactory, Parser};

use crate::commands::{COMMAND_GROUPS, Command};

/// Undo and safe edits for directories that AI agents work in.
#[derive(Parser)]
#[command(name = "belay", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object.
    #[arg(long, global = true)]
    pub json: bool,
    /// Do not use a pager. It is hidden, since it affects few commands.
    #[arg(long, global = true, hide = true)]
    pub no_pager: bool,
}

const AFTER_HELP: &str = "\
Start with `belay watch` in your project, or try `belay demo`.
`belay help COMMAND` describes a command.

WHEN is a change number, a checkpoint name or a time:
  20m, \"2 hours ago\", \"yesterday 17:00\", 2027-01-04T09:00

Exit status: 0 success; 1 refused, nothing changed; 2 invalid arguments;
  3 daemon or disk failure; 4 only partly reverted.";

/// Builds the parser with all subcommands, for help, completions and manual pages.
///
/// This is slower than [`Cli::try_parse`], which builds only the invoked subcommand.
pub fn build_cli() -> clap::Command {
    let mut cli = Cli::command();
    cli.build();

    let header = cli.get_styles().get_header();
    let groups = format_command_groups(&cli);
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    cli.help_template(template)
}

/// Lists the visible subcommands of `cli` under the headings of [`COMMAND_GROUPS`].
fn format_command_groups(cli: &clap::Command) -> String {
    let header = cli.get_styles().get_header();
    let literal = cli.get_styles().get_literal();
    let name_width = cli
        .get_subcommands()
        .map(|command| command.get_name().len())
        .max()
        .unwrap_or(0);

    let mut text = String::new();
    for group in COMMAND_GROUPS {
        text += &format!("{header}{}:{header:#}\n", group.heading);
        let commands = group
            .variant_names
            .iter()
            .filter_map(|name| cli.find_subcommand(name.to_lowercase()));
        for command in commands.filter(|command| !command.is_hide_set()) {
            let summary = command
                .get_about()
                .map(ToString::to_string)
                .unwrap_or_default();
            text += &format!(
                "  {literal}{:name_width$}{literal:#}  {summary}\n",
                command.get_name()
            );
        }
        text += "\n";
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_help(command: &clap::Command) -> String {
        command
            .clone()
            .term_width(100)
            .render_long_help()
            .to_string()
    }

    #[test]
    fn help_lists_every_visible_command_once() {
        let cli = build_cli();
        let help = render_help(&cli);

        for command in cli
            .get_subcommands()
            .filter(|command| command.get_name() != "help")
        {
            let prefix = format!("  {} ", command.get_name());
            let line_count = help
                .lines()
                .filter(|line| line.starts_with(&prefix))
                .count();
            assert_eq!(line_count, usize::from(!command.is_hide_set()), "{prefix}");
        }
    }

    #[test]
    fn help_matches_snapshot() {
        insta::assert_snapshot!("top_level_help", render_help(&build_cli()));
    }

    #[test]
    fn command_help_matches_snapshot() {
        let cli = build_cli();
        for command in cli
            .get_subcommands()
            .filter(|command| command.get_name() != "help")
        {
            insta::assert_snapshot!(command.get_name(), render_help(command));
        }
    }
}
