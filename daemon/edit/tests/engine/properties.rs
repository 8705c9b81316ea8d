//! Seeded property tests over generated files and requests.

use belay_edit::patch;
use belay_merge::MergeOutcome;
use fastrand::Rng;

use super::*;

const CASE_COUNT: u64 = 400;
const WORDS: [&str; 12] = [
    "alpha", "beta", "}", "", "", "-- x", "++ y", "é€", "\"q\"", "@@", "\\n", "# note",
];

fn generate_line(random: &mut Rng, unique: Option<usize>) -> String {
    let tag = unique.map_or(String::new(), |number| format!(" id{number}"));
    format!(
        "{}{}{tag}\n",
        "  ".repeat(random.usize(..3)),
        random.choice(WORDS).unwrap()
    )
}

/// Generates two texts that differ in a few lines.
fn generate_versions(random: &mut Rng, has_unique_lines: bool) -> (String, String) {
    let old: Vec<String> = (0..random.usize(1..40))
        .map(|number| generate_line(random, has_unique_lines.then_some(number)))
        .collect();
    let mut new = old.clone();
    for edit in 0..random.usize(1..5) {
        let index = random.usize(..=new.len());
        let added: Vec<_> = (0..random.usize(..3))
            .map(|number| {
                generate_line(random, has_unique_lines.then_some(100 + 10 * edit + number))
            })
            .collect();
        new.splice(index..(index + random.usize(..3)).min(new.len()), added);
    }
    (old.concat(), new.concat())
}

fn format_hunks(old: &str, new: &str) -> String {
    let mut diff = Vec::new();
    patch::write_hunks(old.as_bytes(), new.as_bytes(), &mut diff);
    String::from_utf8(diff).unwrap()
}

#[track_caller]
fn assert_transforms(old: &str, request: &str, new: &str) {
    let edited =
        run_request("a", old, &[], request).map(|edited| String::from_utf8(edited.bytes).unwrap());
    assert_eq!(
        edited.as_deref().ok(),
        Some(new),
        "{old:?}\n{request}\n{edited:?}"
    );
}

#[test]
fn unified_diff_reproduces_new_text() {
    for seed in 0..CASE_COUNT {
        let mut random = Rng::with_seed(seed);
        let (old, new) = generate_versions(&mut random, false);
        let crlf = random.u8(..4) == 0;
        let [old, new] = [old, new].map(|text| {
            let text = if random.u8(..4) == 0 {
                text.trim_end_matches('\n').into()
            } else {
                text
            };
            if crlf {
                text.replace('\n', "\r\n")
            } else {
                text
            }
        });
        if old != new {
            assert_transforms(
                &old,
                &format!("--- a/a\n+++ b/a\n{}", format_hunks(&old, &new)),
                &new,
            );
        }
    }
}

#[test]
fn formats_without_line_numbers_reproduce_new_text() {
    for seed in 0..CASE_COUNT {
        let (old, new) = generate_versions(&mut Rng::with_seed(seed), true);
        let diff = format_hunks(&old, &new);
        let lines: Vec<&str> = diff.split_inclusive('\n').collect();
        let mut codex = String::new();
        let mut blocks = String::new();
        let mut edits = Vec::new();
        for hunk in lines.split(|line| line.starts_with("@@")).skip(1) {
            let collect_side = |excluded_prefix| {
                hunk.iter()
                    .filter(|line| !line.starts_with(excluded_prefix))
                    .map(|line| &line[1..])
                    .collect::<String>()
            };
            codex += &format!("@@\n{}", hunk.concat());
            blocks += &format!(
                "a\n<<<<<<< SEARCH\n{}=======\n{}>>>>>>> REPLACE\n",
                collect_side('+'),
                collect_side('-')
            );
            edits.push(json!({"oldText": collect_side('+'), "newText": collect_side('-')}));
        }

        let codex = format!("*** Begin Patch\n*** Update File: a\n{codex}*** End Patch\n");
        for request in [codex, blocks, json!({"edits": edits}).to_string()]
            .iter()
            .filter(|_| old != new)
        {
            assert_transforms(&old, request, &new);
        }
    }
}

#[test]
fn normalized_match_preserves_bytes_outside_edit() {
    let mut applied_count = 0;
    for seed in 0..CASE_COUNT {
        let mut random = Rng::with_seed(seed);
        let lines: Vec<String> = (0..12)
            .map(|number| generate_line(&mut random, Some(number)))
            .collect();
        let vary_line_end = |line: &String| {
            line.replace(
                '\n',
                random.choice(["\n", "\r\n", " \n", "\t\r\n"]).unwrap(),
            )
        };

        let file_lines: Vec<String> = lines.iter().map(vary_line_end).collect();
        let index = random.usize(2..10);
        let target = lines[index - 2..index + 3]
            .concat()
            .replace(' ', random.choice([" ", "  "]).unwrap());
        let replacement = target.replace(&format!("id{index}\n"), "changed\n");
        if let Ok(edited) = run_request(
            "a",
            &file_lines.concat(),
            &[],
            &build_replacement(&target, &replacement),
        ) {
            assert_eq!(
                String::from_utf8(edited.bytes).unwrap(),
                file_lines.concat().replacen(
                    &file_lines[index],
                    &file_lines[index].replace(&format!("id{index}"), "changed"),
                    1
                )
            );
            applied_count += 1;
        }
    }
    assert_eq!(applied_count, CASE_COUNT);
}

#[test]
fn merge_versions_combines_disjoint_changes_in_either_order() {
    for seed in 0..CASE_COUNT {
        let mut random = Rng::with_seed(seed);
        let (left, new_a) = generate_versions(&mut random, true);
        let (right, new_b) = generate_versions(&mut random, true);
        let join = |top: &str, bottom: &str| {
            format!("{top}middle\n{}", bottom.replace("id", "other")).into_bytes()
        };

        let base = join(&left, &right);
        let ours = join(&new_a, &right);
        let theirs = join(&left, &new_b);
        let both = join(&new_a, &new_b);
        for (ours, current) in [(&ours, &theirs), (&theirs, &ours)] {
            match belay_merge::merge_versions(Path::new("a"), &base, ours, current) {
                MergeOutcome::Conflict(conflict) => panic!("{conflict:?}"),
                MergeOutcome::Clean(merged) => assert_eq!(merged, both),
                MergeOutcome::AlreadyApplied => assert_eq!(*current, both),
            }
        }
    }
}

#[test]
fn apply_edits_does_not_panic_when_request_is_corrupt() {
    let mut rejected_count = 0;
    for seed in 0..4 * CASE_COUNT {
        let mut random = Rng::with_seed(seed);
        let (old, new) = generate_versions(&mut random, seed % 2 == 0);
        let mut corrupt = |text: String| {
            let mut chars: Vec<char> = text.chars().collect();
            for _ in 0..random.usize(..4).min(chars.len()) {
                let index = random.usize(..chars.len().max(1));
                chars.splice(
                    index..(index + random.usize(..2)).min(chars.len()),
                    random
                        .choice([" ", "\n", "\r", "é", "...", "", "\u{a0}", "\u{200b}"])
                        .unwrap()
                        .chars(),
                );
            }
            String::from_iter(chars)
        };

        let current = corrupt(old.clone());
        let target = corrupt(old.clone());
        for request in [
            corrupt(format_hunks(&old, &new)),
            build_replacement(&target, &corrupt(new.clone())),
        ] {
            rejected_count +=
                usize::from(run_request("a.md", &current, &[&old, &new], &request).is_err());
        }
    }
    assert!(rejected_count > 0);
}
