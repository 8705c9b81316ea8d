//! Detects the files that a shell command has shown to the model. Codex has no read tool.

use std::{collections::HashSet, path::Path};

use itertools::Itertools;
use serde_json::Value;

use super::read_text_file;

const PRINTING_PROGRAMS: [&str; 9] = [
    "awk", "bat", "cat", "grep", "head", "nl", "rg", "sed", "tail",
];
/// Bounds the files that one hook examines.
const MAX_OPERAND_COUNT: usize = 64;

/// Returns the files that the finished command of `payload` names and has printed, or `None` if there are none.
///
/// The output must contain a line of the file, because Codex's sandbox may have denied the read.
pub fn find_read_paths(payload: &Value) -> Option<Vec<String>> {
    if payload["hook_event_name"] != "PostToolUse" || payload["tool_name"] != "Bash" {
        return None;
    }
    let directory = Path::new(payload["cwd"].as_str()?);
    let output = payload["tool_response"].as_str()?;
    let paths: Vec<String> = list_operands(payload["tool_input"]["command"].as_str()?)
        .filter(|operand| {
            read_text_file(&directory.join(operand))
                .is_some_and(|text| has_common_line(&text, output))
        })
        .collect();
    (!paths.is_empty()).then_some(paths)
}

/// Lists the arguments of each of the [`PRINTING_PROGRAMS`] in `script`.
fn list_operands(script: &str) -> impl Iterator<Item = String> {
    script
        .split(['\n', ';', '|', '&'])
        .filter_map(shlex::split)
        .filter(|words| {
            words
                .first()
                .is_some_and(|program| PRINTING_PROGRAMS.contains(&program.as_str()))
        })
        .flat_map(|words| words.into_iter().skip(1))
        .unique()
        .take(MAX_OPERAND_COUNT)
}

/// Returns whether `output` has a line of `text` that contains a letter, with or without a line number.
fn has_common_line(text: &str, output: &str) -> bool {
    fn strip_prefix(line: &str) -> &str {
        line.trim_start_matches(|character: char| !character.is_alphabetic())
            .trim_end()
    }
    let output_lines: HashSet<&str> = output.lines().map(strip_prefix).collect();
    text.lines()
        .map(strip_prefix)
        .any(|line| !line.is_empty() && output_lines.contains(line))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn find_read_paths_requires_printing_program_and_line_in_output() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("a b.py"), "\nfirst()\n\tsecond()\n").unwrap();
        for (command, output, is_read) in [
            ("cat 'a b.py'", "\nfirst()\n\tsecond()\n", true),
            (
                "ls && nl -ba 'a b.py' | sed -n 3p",
                "     3\t\tsecond()\n",
                true,
            ),
            ("cat 'a b.py'", "cat: a b.py: Permission denied\n\n", false),
            ("python 'a b.py'", "first()\n", false),
        ] {
            let payload = json!({
                "hook_event_name": "PostToolUse",
                "cwd": directory.path(),
                "tool_name": "Bash",
                "tool_input": {"command": command},
                "tool_response": output,
            });
            assert_eq!(
                find_read_paths(&payload),
                is_read.then(|| vec!["a b.py".into()]),
                "{command}"
            );
        }
    }
}
