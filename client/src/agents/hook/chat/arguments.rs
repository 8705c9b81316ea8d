//! Converts a prompt to belay's command-line arguments. No shell is involved.

use belay_proto::turn::ChangeSpec;
use clap::{ArgMatches, CommandFactory, error::ErrorKind};

use crate::args::cli::Cli;

const SUBCOMMANDS: [&str; 5] = ["undo", "redo", "rewind", "diff", "log"];

/// Splits `prompt` into words, if it is one line that starts with `belay` or `/belay` and one of [`SUBCOMMANDS`].
pub fn split_command(prompt: &str) -> Option<Vec<String>> {
    let line = prompt.trim();
    let line = line.strip_prefix('/').unwrap_or(line);
    // `shlex` drops a comment, which would turn `belay undo #3` into an undo of another change.
    if !line.starts_with("belay ")
        || line.contains(['\n', '\r'])
        || line.split_whitespace().any(|word| word.starts_with('#'))
    {
        return None;
    }
    shlex::split(line).filter(|words| {
        words
            .get(1)
            .is_some_and(|word| SUBCOMMANDS.contains(&word.as_str()))
    })
}

/// Returns the arguments for the result of [`split_command`], or `None` if `words` do not parse as the command.
///
/// An `undo` without a target gets the last turn of the session with `session_id`.
pub fn build_arguments(words: Vec<String>, session_id: &str) -> Option<Vec<String>> {
    let mut arguments = words[1..].to_vec();
    let matches = match Cli::command().try_get_matches_from(words) {
        Ok(matches) => matches,
        Err(error) => return (error.kind() == ErrorKind::DisplayHelp).then_some(arguments),
    };
    match matches.subcommand()? {
        ("undo", undo) if !undo.contains_id("changes") => {
            if !undo.contains_id("session") && !session_id.is_empty() {
                arguments.insert(1, format!("--session={session_id}"));
            }
            if !undo.get_flag("turn") {
                arguments.insert(1, "--turn".into());
            }
        }
        // A second operand is valid only after a number, unlike in the sentence "belay diff looks wrong".
        ("diff", diff) if diff.contains_id("path") && !has_change_operand(diff) => return None,
        _ => {}
    }
    Some(arguments)
}

fn has_change_operand(diff: &ArgMatches) -> bool {
    diff.get_raw("change_or_path")
        .and_then(|mut values| values.next()?.to_str())
        .is_some_and(|operand| operand.parse::<ChangeSpec>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_prompt(prompt: &str) -> Option<String> {
        Some(build_arguments(split_command(prompt)?, "s1")?.join("|"))
    }

    #[test]
    fn parse_prompt_adds_session_only_to_undo_without_target() {
        for (prompt, expected) in [
            (" /belay undo\n", "undo|--turn|--session=s1"),
            ("belay undo --turn", "undo|--session=s1|--turn"),
            ("belay undo --turn --session x", "undo|--turn|--session|x"),
            ("belay undo 3 --only 'a $b'", "undo|3|--only|a $b"),
            ("belay rewind @3", "rewind|@3"),
            ("belay diff @1 a.py", "diff|@1|a.py"),
            ("belay redo --help", "redo|--help"),
        ] {
            assert_eq!(parse_prompt(prompt).as_deref(), Some(expected));
        }
    }

    #[test]
    fn parse_prompt_rejects_sentences_and_other_commands() {
        for prompt in [
            "belay undo is broken",
            "belay undo doesn't work",
            "belay diff looks wrong",
            "belay undo #3",
            "belay undo\n3",
            "belay undo; ls",
            "belay purge a.py",
            "run belay undo",
        ] {
            assert_eq!(parse_prompt(prompt), None, "{prompt}");
        }
    }
}
