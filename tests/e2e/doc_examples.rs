//! Runs the examples in the documentation.
//!
//! Each `$` line of a `console` block is executed. In its expected output, `…` matches any text.

use std::{fs, path::Path};

use crate::support::*;

fn read_pages() -> Vec<(String, String)> {
    let repository_root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = fs::read_dir(repository_root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([repository_root.join("README.md")]);
    paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .map(|path| {
            (
                path.display().to_string(),
                fs::read_to_string(path).unwrap(),
            )
        })
        .collect()
}

fn find_code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn matches_pattern(text: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('…') else {
        return text == pattern;
    };
    text.strip_prefix(start).is_some_and(|text| {
        (0..=text.len()).any(|offset| {
            text.get(offset..)
                .is_some_and(|tail| matches_pattern(tail, rest))
        })
    })
}

/// Each JSON block is written to the last `.json` file name in the text that precedes it.
#[test]
fn console_examples_produce_documented_output() {
    let mut command_count = 0;

    for (name, page) in read_pages() {
        let sandbox = Sandbox::new(&[]);
        for (before, block) in page.split("```json\n").zip(find_code_blocks(&page, "json")) {
            let file = before
                .split('`')
                .rfind(|word| word.ends_with(".json") && !word.contains(' '));
            sandbox.write_file(file.expect(&name), block);
        }
        for step in
            find_code_blocks(&page, "console").flat_map(|block| block["$ ".len()..].split("\n$ "))
        {
            let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
            let output = sandbox.run_shell(&format!("{{ {line}\n}} 2>&1 || true"));
            assert!(
                matches_pattern(output.trim_end(), expected.trim_end()),
                "in {name}, `{line}` printed:\n{output}"
            );
            command_count += 1;
        }
    }

    assert!(command_count > 15);
}

#[test]
fn documented_commands_and_options_exist() {
    let sandbox = Sandbox::new(&[]);

    for (name, page) in read_pages() {
        let inline = page
            .split("```")
            .step_by(2)
            .flat_map(|prose| prose.split('`').skip(1).step_by(2));
        for line in inline
            .chain(find_code_blocks(&page, "sh").flat_map(str::lines))
            .filter_map(|line| line.strip_prefix("belay "))
        {
            let words: Vec<&str> = line
                .split_whitespace()
                .take_while(|word| !["#", "--", "&&"].contains(word))
                .collect();
            let help = sandbox.run_shell(&format!("belay help {}", words[0]));
            assert!(
                words
                    .iter()
                    .filter(|word| word.starts_with("--"))
                    .all(|option| help.contains(option)),
                "in {name}: {line}"
            );
        }
    }
}
