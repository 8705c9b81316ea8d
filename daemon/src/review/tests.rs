//! Tests of the replay, on texts of one word for each line.

use std::sync::Arc;

use belay_journal::{AcceptedPart, BlobRef, PathState, compute_hash};

use super::{
    authorship::{AgentChange, Authorship},
    commit_timeline::CommittedFile,
    line_hunk::HunkId,
    text::Text,
    tracker::{FileVersion, Tracker, build_reverted_content},
};

/// A file whose every agent's edit is a turn of its own.
struct TestFile {
    tracker: Tracker,
    version_count: u64,
}

fn build_version(words: &str) -> FileVersion {
    let content: Vec<u8> = words
        .split_whitespace()
        .flat_map(|word| format!("{word}\n").into_bytes())
        .collect();
    FileVersion {
        path: "/file".into(),
        state: PathState::File {
            mode: 0o644,
            blob: BlobRef::from_bytes(&content),
        },
        text: Text::from_content(content).map(Arc::new),
    }
}

fn join_words(lines: &[&[u8]]) -> String {
    String::from_utf8_lossy(&lines.concat())
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

impl TestFile {
    fn new(words: &str) -> Self {
        Self {
            tracker: Tracker::new(build_version(words)),
            version_count: 0,
        }
    }

    fn write_version(&mut self, words: &str, authorship: Authorship) -> &mut Self {
        self.version_count += 1;
        let version_key =
            HunkId::from_parts(HunkId::default(), [&self.version_count.to_le_bytes()[..]]);
        self.tracker
            .advance_to(build_version(words), version_key, &authorship);
        self
    }

    fn write_as_agent(&mut self, words: &str) -> &mut Self {
        let change = AgentChange {
            id: self.version_count + 1,
            ..AgentChange::default()
        };
        self.write_version(words, Authorship::Agent(change.into()))
    }

    fn write_as_user(&mut self, words: &str) -> &mut Self {
        self.write_version(words, Authorship::User)
    }

    fn write_as_revert(&mut self, words: &str) -> &mut Self {
        self.write_version(words, Authorship::Revert)
    }

    fn accept_hunk(&mut self, index: usize) -> &mut Self {
        let range = self.tracker.pending.hunks[index].range.clone();
        self.tracker
            .accept_parts(&[AcceptedPart::Lines(range.start as u64..range.end as u64)]);
        self
    }

    fn commit_text(&mut self, words: &str) -> &mut Self {
        let text = build_version(words).text;
        let hash = compute_hash(&text.as_ref().unwrap().bytes);
        self.tracker.accept_commit(Some(&CommittedFile {
            hash,
            text,
            is_executable: false,
        }));
        self
    }

    /// Formats each hunk as `removed>added`.
    fn format_hunks(&self) -> Vec<String> {
        let lines = self.tracker.current.text.as_ref().unwrap().split_lines();
        let hunks = self.tracker.pending.hunks.iter();
        hunks
            .map(|hunk| {
                format!(
                    "{}>{}",
                    join_words(&hunk.list_removed_lines()),
                    join_words(&lines[hunk.range.clone()])
                )
            })
            .collect()
    }

    fn list_ids(&self) -> Vec<HunkId> {
        self.tracker
            .pending
            .list_origins()
            .map(|origin| origin.id)
            .collect()
    }

    fn format_base(&self) -> String {
        let base = build_reverted_content(&self.tracker.current, &self.tracker.pending.hunks);
        join_words(&base.text.unwrap().split_lines())
    }
}

#[test]
fn agent_edits_produce_net_hunks() {
    let mut file = TestFile::new("a b c d e");
    assert_eq!(
        file.write_as_agent("a B c e")
            .write_as_agent("a BB c e")
            .format_hunks(),
        ["b>BB", "d>"]
    );
    assert_eq!(file.write_as_agent("a b c e").format_hunks(), ["d>"]);
    assert_eq!(file.write_as_agent("a b c D e").format_hunks(), ["d>D"]);
    assert_eq!(
        file.write_as_agent("a b c D E").format_hunks(),
        ["d>D", "e>E"]
    );
}

#[test]
fn agent_edits_cancel_when_lines_repeat() {
    let mut file = TestFile::new("a x x b c");
    file.write_as_agent("a x x b C")
        .write_as_agent("a y x x x b C")
        .write_as_agent("a x x x b C");
    assert_eq!(file.write_as_agent("a x x b C").format_hunks(), ["c>C"]);
}

#[test]
fn user_insertions_keep_distinct_ids() {
    let mut file = TestFile::new("a b c");
    let ids = file.write_as_agent("a x b x c").list_ids();
    assert_ne!(ids[0], ids[1]);
    assert_eq!(file.write_as_user("u a v x w b x c").list_ids(), ids);
    assert_eq!(file.format_base(), "u a v w b c");
}

#[test]
fn user_rewrite_removes_only_the_rewritten_lines() {
    let mut file = TestFile::new("a b c d e");
    assert_eq!(
        file.write_as_agent("a B C D e")
            .write_as_user("a B u D e")
            .format_hunks(),
        ["b>B", "d>D"]
    );
    let mut file = TestFile::new("a b c d e");
    assert_eq!(
        file.write_as_agent("a e")
            .write_as_user("a c e")
            .format_hunks(),
        ["b>", "d>"]
    );
}

#[test]
fn agent_edit_is_relative_to_accepted_text() {
    let mut file = TestFile::new("a b c d");
    file.write_as_agent("a B c D").accept_hunk(0);
    assert_eq!(
        file.write_as_agent("a b c D").format_hunks(),
        ["B>b", "d>D"]
    );
    assert_eq!(file.write_as_revert("a B c D").format_hunks(), ["d>D"]);
}

#[test]
fn redo_restores_hunk_and_id_when_user_edited_elsewhere() {
    let mut file = TestFile::new("a b c d e");
    let first_ids = file.write_as_agent("a B c d e").list_ids();
    let second_ids = file.write_as_agent("a BB c d e").list_ids();
    assert_eq!(
        file.write_as_user("a BB c d u")
            .write_as_revert("a B c d u")
            .list_ids(),
        first_ids
    );
    assert!(file.write_as_revert("a b c d u").list_ids().is_empty());
    assert_eq!(
        file.write_as_user("a b c d v")
            .write_as_revert("a BB c d v")
            .list_ids(),
        second_ids
    );
}

#[test]
fn user_edit_is_not_pending_when_it_repeats_rejected_hunk() {
    let mut file = TestFile::new("a b c");
    assert!(
        file.write_as_agent("a B c")
            .write_as_revert("a b c")
            .write_as_user("a B c")
            .list_ids()
            .is_empty()
    );
}

#[test]
fn commit_removes_only_its_lines() {
    let mut file = TestFile::new("a b c d e f");
    assert_eq!(
        file.write_as_agent("A b C D e")
            .commit_text("A b c d e f")
            .format_hunks(),
        ["c d>C D", "f>"]
    );
    assert_eq!(file.commit_text("A b c D e").format_hunks(), ["c>C"]);
    let mut file = TestFile::new("a user c d");
    assert_eq!(
        file.write_as_agent("a agent c D")
            .commit_text("a b c D")
            .format_hunks(),
        ["user>agent"]
    );
}

/// A line of the model: its word, and whether the text with and without the agents' edits has it.
struct ModelLine {
    word: String,
    is_current: bool,
    is_base: bool,
}

#[test]
fn rejecting_everything_equals_the_user_edits_alone() {
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut model: Vec<ModelLine> = (0..20)
            .map(|index| ModelLine {
                word: format!("line{index}"),
                is_current: true,
                is_base: true,
            })
            .collect();
        let format_model = |model: &[ModelLine], predicate: fn(&ModelLine) -> bool| {
            model
                .iter()
                .filter(|line| predicate(line))
                .map(|line| &*line.word)
                .collect::<Vec<_>>()
                .join(" ")
        };
        let mut file = TestFile::new(&format_model(&model, |line| line.is_current));
        for step in 0..25 {
            let is_agent = rng.bool();
            let index = rng.usize(..model.len());
            // Next to a pending hunk, the order of the user's lines and the removed lines is ambiguous.
            let neighbors = &model[index.saturating_sub(1)..model.len().min(index + 2)];
            if !model[index].is_current
                || !is_agent && neighbors.iter().any(|line| line.is_current != line.is_base)
            {
                continue;
            }
            if rng.bool() {
                model[index].is_current = false;
                model[index].is_base &= is_agent;
            }
            let build_line = |number| ModelLine {
                word: format!("step{step}.{number}"),
                is_current: true,
                is_base: !is_agent,
            };
            model.splice(index..index, (0..rng.usize(..3)).map(build_line));
            model.retain(|line| line.is_current || line.is_base);
            let words = format_model(&model, |line| line.is_current);
            if is_agent {
                file.write_as_agent(&words)
            } else {
                file.write_as_user(&words)
            };
            assert_eq!(
                file.format_base(),
                format_model(&model, |line| line.is_base),
                "seed {seed}, step {step}"
            );
        }
        while !file.list_ids().is_empty() {
            let mut expected_ids = file.list_ids();
            let index = rng.usize(..expected_ids.len());
            expected_ids.remove(index);
            assert_eq!(
                file.accept_hunk(index).list_ids(),
                expected_ids,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn hunks_stay_sorted_and_unique_when_lines_repeat() {
    for seed in 0..600 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut words = vec!["a", "b", "c", "a", "d"];
        let mut file = TestFile::new(&words.join(" "));
        for _ in 0..20 {
            for _ in 0..rng.usize(1..3) {
                let start = rng.usize(..=words.len());
                let end = words.len().min(start + rng.usize(..3));
                words.splice(
                    start..end,
                    (0..rng.usize(..3))
                        .map(|_| ["a", "b", "c", "d"][rng.usize(..4)])
                        .collect::<Vec<_>>(),
                );
            }
            let (text, base) = (words.join(" "), file.format_base());
            match rng.usize(..5) {
                0 => _ = file.write_as_user(&text),
                1 => _ = file.write_as_revert(&text),
                2 => _ = file.commit_text(&text),
                _ => assert_eq!(
                    file.write_as_agent(&text).format_base(),
                    base,
                    "seed {seed}"
                ),
            }
            assert!(
                file.tracker
                    .pending
                    .hunks
                    .is_sorted_by(|left, right| left.range.end <= right.range.start),
                "seed {seed}"
            );
            let ids = file.list_ids();
            assert_eq!(
                ids.iter().collect::<std::collections::HashSet<_>>().len(),
                ids.len(),
                "seed {seed}"
            );
        }
    }
}
