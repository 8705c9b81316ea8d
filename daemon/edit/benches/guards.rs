//! Replays the changes between two releases through the checks that follow an agent's edit, and lists the findings.
//!
//!     cargo bench -p belay-edit --bench guards -- [--no-syntax] OLD_DIRECTORY NEW_DIRECTORY ...
//!
//! `--no-syntax` skips the syntax check, which takes most of the time and reverts nothing.

use std::{env, fs, path::Path};

use belay_edit::{
    EditInput, PreviousVersion, check_written_content, find_added_syntax_error, find_truncation,
    repair_damage,
};
use belay_text::diff;

/// Hunks within this distance form one edit, as in a diff with three context lines.
const MAX_HUNK_GAP_LINES: usize = 6;
/// A file with a longer line is generated, and is skipped unless it is a notebook.
const MAX_LINE_BYTES: usize = 1000;

#[derive(Clone, Default)]
struct ReplayCounts {
    checks_syntax: bool,
    edit_count: usize,
    reverted_count: usize,
    /// The edits that draw any message, including the reverted ones.
    reported_count: usize,
}

impl ReplayCounts {
    /// Checks and counts the edit that wrote `new` over the last of `versions`, which are given oldest first.
    fn check_edit(&mut self, path: &Path, location: &str, versions: &[String], new: &str) {
        let get_version = |age| versions.iter().nth_back(age).map(String::as_bytes);
        let load_version = |age: usize| {
            Some(PreviousVersion {
                bytes: get_version(age + 1)?.into(),
                replaced_by: None,
                is_replaced_by_caller: true,
            })
        };
        let (old, new) = (get_version(0).unwrap_or_default(), new.as_bytes());
        let violations = check_written_content(
            EditInput {
                path,
                bytes: old,
                versions: &load_version,
            },
            new,
        );
        let mut messages: Vec<String> = violations
            .iter()
            .map(|violation| {
                let lines = violation
                    .excerpt
                    .iter()
                    .flat_map(|excerpt| excerpt.text.lines());
                let excerpt: Vec<_> = lines.take(8).map(str::trim).collect();
                format!("reverted: {}: {excerpt:?}", violation.message)
            })
            .collect();
        let syntax_error = self
            .checks_syntax
            .then(|| find_added_syntax_error(path, old, new));
        let warnings = find_truncation(old, new)
            .into_iter()
            .chain(syntax_error.flatten());
        messages.extend(warnings.map(|warning| warning.to_string()));
        messages.extend(
            repair_damage(old, new).map(|repair| format!("repaired: {:?}", repair.damages)),
        );

        self.edit_count += 1;
        self.reverted_count += usize::from(!violations.is_empty());
        self.reported_count += usize::from(!messages.is_empty());
        for message in messages {
            println!("{}{location}: {message}", path.display());
        }
    }

    /// Applies the groups of hunks in file order, each to the result of the previous ones.
    fn replay_hunks(&mut self, path: &Path, before: &str, after: &str) {
        let [old, new] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let mut versions = vec![before.to_owned()];
        let hunks = diff::compute_hunks(&old, &new);
        for group in
            hunks.chunk_by(|left, right| right.old.start - left.old.end <= MAX_HUNK_GAP_LINES)
        {
            let last = &group[group.len() - 1];
            let text = new[..last.new.end].concat() + &old[last.old.end..].concat();
            self.check_edit(
                path,
                &format!(":{}", group[0].new.start + 1),
                &versions,
                &text,
            );
            versions.push(text);
        }
    }
}

fn main() {
    let directories: Vec<String> = env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with("--"))
        .collect();
    let mut hunk_counts = ReplayCounts {
        checks_syntax: env::args().all(|argument| argument != "--no-syntax"),
        ..ReplayCounts::default()
    };
    let mut file_counts = hunk_counts.clone();
    for [old, new] in directories.as_chunks().0 {
        for entry in ignore::WalkBuilder::new(new)
            .standard_filters(false)
            .build()
            .flatten()
        {
            let path = entry.path();
            let relative_path = path
                .strip_prefix(new)
                .expect("the entry is inside the directory");
            let Ok(after) = fs::read_to_string(path) else {
                continue;
            };
            let before = fs::read_to_string(Path::new(old).join(relative_path)).ok();
            let is_generated = after.lines().any(|line| line.len() > MAX_LINE_BYTES)
                && path
                    .extension()
                    .is_none_or(|extension| extension != "ipynb");
            if before.as_ref() == Some(&after) || is_generated {
                continue;
            }

            file_counts.check_edit(path, "", before.as_slice(), &after);
            if let Some(before) = before {
                hunk_counts.replay_hunks(path, &before, &after);
            }
        }
    }

    for (name, counts) in [("hunks", hunk_counts), ("whole files", file_counts)] {
        let ReplayCounts {
            edit_count,
            reverted_count,
            reported_count,
            ..
        } = counts;
        let percent = 100.0 * reported_count as f64 / edit_count.max(1) as f64;
        println!(
            "{name}: {reverted_count} of {edit_count} reverted, {reported_count} with a message ({percent:.2}%)"
        );
    }
}
