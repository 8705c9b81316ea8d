//! Runs random `undo` and `rewind` commands on turns and user saves, and compares the files with a model of their lines.
//!
//! A file consists of slots, which constant lines separate. Each edit gives one slot a new, unique value, so reverting
//! it conflicts exactly if the slot no longer has that value.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{history_model::list_seeds, support::*};

const PATHS: [&str; 3] = ["a.txt", "b.txt", "c.txt"];
const SLOTS_PER_FILE: usize = 5;
const SLOT_COUNT: usize = PATHS.len() * SLOTS_PER_FILE;
const SEPARATOR_LINE_COUNT: usize = 8;
const INITIAL_TURN_COUNT: usize = 3;
const COMMANDS_PER_TURN: usize = 3;
const TURN_COUNT: usize = 9;

#[derive(Clone, Debug)]
struct Edit {
    /// `None` for a save of the user.
    turn: Option<u64>,
    slot: usize,
    is_reverted: bool,
}

/// All edits, oldest first. The edit with index `i` writes the value `i + 1`, and each slot starts with 0.
#[derive(Clone, Debug, Default)]
struct Model {
    edits: Vec<Edit>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Plain,
    Cascade,
    SkipConflicts,
    Merge,
}

#[derive(Debug)]
struct Command {
    arguments: String,
    /// The indexes of the edits that the targets and the path filter select.
    selection: BTreeSet<usize>,
    turns: Vec<u64>,
    mode: Mode,
}

fn get_path(slot: usize) -> &'static str {
    PATHS[slot / SLOTS_PER_FILE]
}

impl Model {
    /// Returns the index of the newest edit of `slot` that is not reverted.
    fn find_current_edit(&self, slot: usize) -> Option<usize> {
        self.edits
            .iter()
            .rposition(|edit| edit.slot == slot && !edit.is_reverted)
    }

    /// Returns the separator and the value of `slot`. The value's line count varies, so edits also shift lines.
    fn render_slot(&self, slot: usize) -> String {
        let value = self.find_current_edit(slot).map_or(0, |index| index + 1);
        let value_line_count = if value == 0 { slot % 2 } else { 1 + value % 2 };
        (0..SEPARATOR_LINE_COUNT)
            .map(|index| format!("separator {slot}.{index}\n"))
            .chain((0..value_line_count).map(|index| format!("slot {slot}.{index} = {value}\n")))
            .collect()
    }

    fn render_file(&self, path: &str) -> String {
        (0..SLOT_COUNT)
            .filter(|slot| get_path(*slot) == path)
            .map(|slot| self.render_slot(slot))
            .collect()
    }

    /// Returns the one-based number of the first line of the value of `slot`.
    fn get_line_number(&self, slot: usize) -> usize {
        let earlier_line_count: usize = (slot - slot % SLOTS_PER_FILE..slot)
            .map(|slot| self.render_slot(slot).lines().count())
            .sum();
        earlier_line_count + SEPARATOR_LINE_COUNT + 1
    }

    /// Returns the turns, oldest first.
    fn list_turns(&self) -> Vec<u64> {
        let turns: BTreeSet<_> = self.edits.iter().filter_map(|edit| edit.turn).collect();
        turns.into_iter().collect()
    }

    /// Returns the indexes of the edits of `turns` that are not reverted.
    fn select_edits(&self, turns: &[u64]) -> BTreeSet<usize> {
        let is_selected =
            |edit: &Edit| !edit.is_reverted && edit.turn.is_some_and(|turn| turns.contains(&turn));
        (0..self.edits.len())
            .filter(|index| is_selected(&self.edits[*index]))
            .collect()
    }

    /// Returns the state after reverting `selection` newest first, and for each conflict the edit that causes it.
    fn revert_edits(&self, selection: &BTreeSet<usize>) -> (Self, BTreeSet<usize>) {
        let mut result = self.clone();
        let mut blocking_edits = BTreeSet::new();
        for &index in selection.iter().rev() {
            match result.find_current_edit(self.edits[index].slot).unwrap() {
                current if current == index => result.edits[index].is_reverted = true,
                current => drop(blocking_edits.insert(current)),
            }
        }
        (result, blocking_edits)
    }

    /// Like [`Self::revert_edits`]. A cascade adds each conflicting turn, so only the user's edits can conflict.
    fn predict_result(&self, command: &Command) -> (Self, BTreeSet<usize>) {
        let mut selection = command.selection.clone();
        loop {
            let (result, blocking_edits) = self.revert_edits(&selection);
            let blocking_turns: Vec<_> = blocking_edits
                .iter()
                .filter_map(|index| self.edits[*index].turn)
                .collect();
            let previous_count = selection.len();
            selection.extend(self.select_edits(&blocking_turns));
            if command.mode != Mode::Cascade || selection.len() == previous_count {
                return (result, blocking_edits);
            }
        }
    }

    fn generate_command(&self, random: &mut Rng) -> Command {
        let all_turns = self.list_turns();
        let mut indexes: Vec<_> = (0..all_turns.len()).collect();
        random.shuffle(&mut indexes);
        let (verb, target_count) =
            [("undo", 1), ("undo", 1), ("undo", 3), ("rewind", 1)][random.usize(..4)];
        indexes.truncate(random.usize(1..=target_count));

        let mut arguments = verb.to_owned();
        for &index in &indexes {
            arguments += &match random.bool() {
                true => format!(" @{}", all_turns.len() - index),
                false => format!(" {}", all_turns[index]),
            };
        }
        let turns: Vec<_> = match verb {
            "rewind" => all_turns[indexes[0]..].into(),
            _ => indexes.iter().map(|index| all_turns[*index]).collect(),
        };

        let mut selection = self.select_edits(&turns);
        let chosen_index = *random.choice(&selection).unwrap();
        let slot = self.edits[chosen_index].slot;
        let path = get_path(slot);
        let mut mode = Mode::Plain;
        match random.u8(..7) {
            0 | 1 => mode = Mode::Cascade,
            2 => mode = Mode::SkipConflicts,
            // The model does not define the markers of several conflicts in one slot.
            3 if turns.len() == 1 => mode = Mode::Merge,
            4 => {
                arguments += &format!(" --except {path}");
                selection.retain(|index| get_path(self.edits[*index].slot) != path);
            }
            5 if self.find_current_edit(slot) == Some(chosen_index) => {
                arguments += &format!(" --only {path}:{}", self.get_line_number(slot));
                selection.retain(|index| self.edits[*index].slot == slot);
            }
            _ => {}
        }
        arguments += match mode {
            Mode::Plain => "",
            Mode::Cascade => " --cascade",
            Mode::SkipConflicts => " --skip-conflicts",
            Mode::Merge => " --merge",
        };
        Command {
            arguments,
            selection,
            turns,
            mode,
        }
    }

    /// Returns the command that reverts what is left of `turns`, or `None` if nothing is left.
    fn build_remainder_command(&self, turns: &[u64]) -> Option<Command> {
        let mut turns = turns.to_vec();
        turns.retain(|turn| !self.select_edits(&[*turn]).is_empty());
        let targets: String = turns.iter().map(|turn| format!(" {turn}")).collect();
        (!turns.is_empty()).then(|| Command {
            arguments: format!("undo{targets} --cascade"),
            selection: self.select_edits(&turns),
            turns,
            mode: Mode::Cascade,
        })
    }
}

#[test]
fn undo_commands_match_model() {
    for seed in list_seeds(2) {
        let mut random = Rng::with_seed(seed);
        let mut model = Model::default();
        let contents = PATHS.map(|path| model.render_file(path));
        let files: Vec<_> = PATHS
            .into_iter()
            .zip(contents.iter().map(String::as_str))
            .collect();
        let sandbox = Sandbox::with_watched_files(&files);

        for turn_index in 0..TURN_COUNT {
            run_turn(&sandbox, &mut model, &mut random);
            if random.u8(..3) == 0 {
                write_edit(&sandbox, &mut model, random.usize(..SLOT_COUNT));
                sandbox.create_checkpoint();
            }
            for _ in (0..COMMANDS_PER_TURN).filter(|_| turn_index + 1 >= INITIAL_TURN_COUNT) {
                let command = model.generate_command(&mut random);
                println!("seed {seed}:");
                check_command(&sandbox, &model, &command);
            }
        }
    }
}

#[test]
fn cascade_keeps_unrelated_turn_when_undo_and_redo_follow_it() {
    let original = generate_numbered_lines(20);
    let sandbox = Sandbox::with_watched_files(&[("a", &original)]);
    let agent = Agent::new(&sandbox, CLAUDE);
    let run_script = |script| {
        agent.submit_prompt(script);
        agent.run_shell_tool(&format!("sed -i '{script}' a"));
        agent.send_event(HookEvent::Stop, json!({}));
    };

    ["2c x = 1", "2c x = 2", "18c unrelated"]
        .into_iter()
        .for_each(run_script);
    sandbox.run_shell("belay undo @3 --cascade && belay redo");
    run_script("2c x = 3");
    sandbox.run_expecting_success("undo @4 --cascade");
    assert_eq!(
        sandbox.read_file("a"),
        original.replace("line 18", "unrelated")
    );
}

/// Writes a new value to `slot`, and adds it to `model` as an edit of the user.
fn write_edit(sandbox: &Sandbox, model: &mut Model, slot: usize) {
    model.edits.push(Edit {
        turn: None,
        slot,
        is_reverted: false,
    });
    println!("slot {slot} = {}", model.edits.len());
    sandbox.write_file(get_path(slot), model.render_file(get_path(slot)));
}

/// Runs a turn that edits distinct slots, with one tool call for each file.
fn run_turn(sandbox: &Sandbox, model: &mut Model, random: &mut Rng) {
    let agent = Agent::new(sandbox, CLAUDE);
    let first_index = model.edits.len();
    let slots: BTreeSet<_> = (0..3).map(|_| random.usize(..SLOT_COUNT)).collect();

    agent.submit_prompt(&format!("edit {slots:?}"));
    for file_slots in Vec::from_iter(slots).chunk_by(|a, b| get_path(*a) == get_path(*b)) {
        let input = json!({"file_path": get_path(file_slots[0])});
        agent.run_tool(json!({"tool_name": "Edit", "tool_input": input}), || {
            for &slot in file_slots {
                write_edit(sandbox, model, slot);
            }
        });
    }
    agent.send_event(HookEvent::Stop, json!({}));

    let turn = sandbox.list_changes("--limit 1")[0]["turn"].as_u64();
    println!("end of turn {}", turn.unwrap());
    for edit in &mut model.edits[first_index..] {
        edit.turn = turn;
    }
}

/// Checks `command`, its dry run and the undo of its remainder, and then redoes it.
fn check_command(sandbox: &Sandbox, model: &Model, command: &Command) {
    println!("belay {}", command.arguments);
    let (expected, blocking_edits) = model.predict_result(command);
    let original_tree = sandbox.read_tree();
    let original_change = sandbox.create_checkpoint();
    let assert_unchanged = || {
        assert_eq!(sandbox.read_tree(), original_tree);
        assert_eq!(sandbox.create_checkpoint(), original_change);
    };
    let script = format!("belay --json {}", command.arguments);
    let dry_run_script = format!("{script} --dry-run");

    let expected_status = match command.mode {
        _ if blocking_edits.is_empty() => EXIT_SUCCESS,
        Mode::SkipConflicts | Mode::Merge => EXIT_INCOMPLETE,
        Mode::Plain | Mode::Cascade => {
            for script in [dry_run_script, script] {
                let error = sandbox.run_shell_json(&script, EXIT_REJECTED);
                assert_eq!(error["error_code"], "conflict", "{error}");
                if command.mode == Mode::Plain && command.turns.len() == 1 {
                    assert_conflicts(model, &blocking_edits, &error);
                }
            }
            return assert_unchanged();
        }
    };
    let has_same_text = |path: &&str| expected.render_file(path) == model.render_file(path);
    if command.mode != Mode::Merge && PATHS.iter().all(has_same_text) {
        let output = sandbox.spawn_shell(&script).wait_with_output().unwrap();
        assert!(blocking_edits.is_empty() || !output.status.success());
        return assert_unchanged();
    }

    sandbox.run_shell_json(&dry_run_script, expected_status);
    assert_unchanged();

    let response = sandbox.run_shell_json(&script, expected_status);
    let undo_id = get_change_id(&response);
    let changes = sandbox.list_changes("--limit 2");
    assert_eq!(
        Vec::from_iter(changes.iter().map(get_change_id)),
        [undo_id, original_change]
    );
    let mut marker_count = 0;
    for path in PATHS {
        let text = sandbox.read_file(path);
        marker_count += text.matches("<<<<<<<").count();
        assert_eq!(
            keep_current_side(&text),
            expected.render_file(path),
            "{response}"
        );
    }
    let has_markers = command.mode == Mode::Merge;
    assert_eq!(
        marker_count,
        usize::from(has_markers) * blocking_edits.len()
    );

    let remainder = expected.build_remainder_command(&command.turns);
    match remainder.filter(|_| !has_markers) {
        Some(remainder) => {
            check_command(sandbox, &expected, &remainder);
            sandbox.run_expecting_success(&format!("redo {undo_id}"))
        }
        None => sandbox.run_expecting_success("redo"),
    };
    assert_eq!(sandbox.read_tree(), original_tree);
}

/// Asserts that `error` reports the position and the turn of each of `blocking_edits`.
fn assert_conflicts(model: &Model, blocking_edits: &BTreeSet<usize>, error: &Value) {
    let expected: BTreeSet<_> = blocking_edits
        .iter()
        .map(|index| {
            let Edit { turn, slot, .. } = model.edits[*index];
            (get_path(slot), model.get_line_number(slot) as u64, turn)
        })
        .collect();
    let conflicts = error["details"]["conflicts"].as_array().unwrap();
    let actual: BTreeSet<_> = conflicts
        .iter()
        .map(|conflict| {
            (
                conflict["path"].as_str().unwrap(),
                conflict["start_line"].as_u64().unwrap(),
                conflict["turn"].as_u64(),
            )
        })
        .collect();
    assert_eq!(actual, expected, "{error}");
}

/// Resolves each conflict in `text` to its first side.
fn keep_current_side(text: &str) -> String {
    let mut is_in_other_side = false;
    text.split_inclusive('\n')
        .filter(|line| match line.get(..7) {
            Some("<<<<<<<") => false,
            Some(marker @ ("|||||||" | "=======" | ">>>>>>>")) => {
                is_in_other_side = marker != ">>>>>>>";
                false
            }
            _ => !is_in_other_side,
        })
        .collect()
}
