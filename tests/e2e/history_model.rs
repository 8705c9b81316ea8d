//! Model-based tests: random operations are checked against the list of all previous states.

use crate::support::*;

const NAMES: [&str; 5] = ["a", "b", "d/c", "d/e/f", "g/h"];

/// `large` is ignored and over 16 MiB, so it is stored in chunks.
const PROJECT_SETUP: &str = "mkdir -p ~/ data/nested
    git config --global user.name Ada; git config --global user.email ada@example.invalid
    printf 'data/\\nlarge\\n' > .gitignore; seq 2300000 > large; echo 0 > data/nested/0; echo 0 > a
    git init -qb main --ref-format=$REF_FORMAT; git add -A; git commit -qm 0
    git branch topic $(git commit-tree -m topic HEAD^{tree}); echo 1 >> a; git stash -q
    belay watch; belay checkpoint";
const DESCRIBE_PROJECT: &str = "find . -name .git -prune -o -type f -exec cksum {} + -o -print | sort
    test ! -d .git || { git for-each-ref; git stash list; git status --short --branch; git fsck --no-dangling 2>&1; }";
/// The commands of turns. `STEP` is the step number, and `PRUNE` deletes git's unreachable objects.
const TURN_COMMANDS: [&str; 12] = [
    "echo STEP >> a",
    "test -f large && echo step STEP | dd of=large bs=400K seek=STEP conv=notrunc",
    "rm large || seq STEP 2300000 > large",
    "mkdir -p data/nested; echo STEP > data/nested/STEP; echo STEP > data/table",
    "rm -r data",
    "git clean -qfdx",
    "echo STEP >> a; git commit -qam STEP",
    "git branch topic-STEP $(git commit-tree -m STEP HEAD^{tree})",
    "git branch -D $(git branch --list 'topic*' | head -n 1) && PRUNE",
    "echo STEP >> a; git stash -qm STEP",
    "git stash drop && PRUNE",
    "rm -rf .git",
];
const PRUNE: &str = "git reflog expire --expire-unreachable=now --all && git gc -q --prune=now";

#[test]
fn history_matches_model() {
    for seed in list_seeds(3) {
        run_random_operations(seed, 70);
    }
}

#[test]
fn turns_on_bulk_content_and_git_state_match_model() {
    for seed in list_seeds(2) {
        run_random_turns(seed, 25);
    }
}

/// `MODEL_SEEDS` overrides `default_count`.
pub fn list_seeds(default_count: u64) -> std::ops::Range<u64> {
    0..std::env::var("MODEL_SEEDS").map_or(default_count, |count| count.parse().unwrap())
}

fn run_random_turns(seed: u64, step_count: usize) {
    let sandbox = Sandbox::new(&[]).with_background_scans();
    let ref_format = ["files", "reftable"][seed as usize % 2];
    sandbox.run_shell(&format!("set -e; REF_FORMAT={ref_format}; {PROJECT_SETUP}"));
    let agent = Agent::new(&sandbox, CLAUDE);
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut state = sandbox.run_shell(DESCRIBE_PROJECT);
    // Each turn's command, and the state before it.
    let mut undo_stack: Vec<(String, String)> = Vec::new();
    let revert_turn = |arguments: &str, command: &str, expected: &str| {
        println!("{arguments}: {command}");
        sandbox.run_expecting_success(arguments);
        assert_eq!(
            sandbox.run_shell(DESCRIBE_PROJECT),
            expected,
            "seed {seed}, {arguments}: {command}"
        );
    };

    for step in 0..step_count {
        match rng.usize(..10) {
            operation if operation < 2 || !sandbox.path_exists(".git") && operation < 6 => {
                let Some((command, before)) = undo_stack.pop() else {
                    continue;
                };
                // A redo never deletes `.git`.
                let is_redone = sandbox.path_exists(".git") && rng.bool();
                revert_turn("undo --turn --git", &command, &before);
                if is_redone {
                    revert_turn("redo --git", &command, &state);
                    undo_stack.push((command, before));
                } else {
                    state = before;
                }
            }
            2 => sandbox.kill_daemon(),
            3 => drop(sandbox.run_expecting_success("gc")),
            _ => {
                let command = rng
                    .choice(TURN_COMMANDS)
                    .unwrap()
                    .replace("STEP", &step.to_string())
                    .replace("PRUNE", PRUNE);
                println!("seed {seed}, step {step}: {command}");
                agent.submit_prompt("Continue");
                agent.run_shell_tool(&format!("{command}; true"));
                let before = std::mem::replace(&mut state, sandbox.run_shell(DESCRIBE_PROJECT));
                if before != state {
                    undo_stack.push((command, before));
                }
            }
        }
        // This restarts a killed daemon.
        sandbox.run_expecting_success("log -n 1");
    }

    for (command, before) in undo_stack.iter().rev() {
        revert_turn("undo --turn --git", command, before);
    }
    sandbox.run_expecting_success("verify");
}

fn run_random_operations(seed: u64, step_count: usize) {
    let sandbox =
        Sandbox::with_watched_files(&[("a", &generate_numbered_lines(20))]).with_background_scans();
    let mut rng = fastrand::Rng::with_seed(seed);
    // `history` pairs each change with its resulting tree. The stacks hold the trees that undo
    // and redo must produce.
    let mut history = vec![(sandbox.create_checkpoint(), sandbox.read_tree())];
    let mut undo_stack = Vec::new();
    let mut redo_stack = Vec::new();

    for step in 0..step_count {
        let [name, other_name] = [(); 2].map(|()| *rng.choice(&NAMES).unwrap());
        let before = sandbox.read_tree();
        let context = format!("seed {seed}, step {step}");
        let mut is_undoable = true;
        let run_script = |script: String| {
            drop(sandbox.run_shell(&format!("belay run -- sh -c '{script}; true'")))
        };
        match rng.usize(..14) {
            0 | 1 if sandbox.path_exists(name) => {
                drop(sandbox.run_expecting_success(&format!(
                    "replace {name} 'line 7' 'line 7 {step}' --all"
                )))
            }
            0..=2 => run_script(format!(
                "mkdir -p $(dirname {name}); seq -f \"line %g\" {} > {name}",
                8 + step
            )),
            3 if sandbox.path_exists(name) => {
                sandbox.write_file(name, sandbox.read_file(name) + &format!("saved {step}\n"))
            }
            3 | 4 => run_script(format!(
                "mkdir -p $(dirname {other_name}); mv {name} {other_name}"
            )),
            5 => run_script(
                [
                    format!("rm -f {name}"),
                    format!("chmod 7{}0 {name}", step % 8),
                    "rm -rf d".into(),
                ][rng.usize(..3)]
                .clone(),
            ),
            6 => {
                let (change, tree) = rng.choice(&history).unwrap();
                sandbox.run_expecting_success(&format!("restore . --at {change}"));
                assert_eq!(sandbox.read_tree(), *tree, "{context}");
            }
            operation @ 7..=9 => {
                let (subcommand, source_stack, target_stack) = if operation < 9 {
                    ("undo", &mut undo_stack, &mut redo_stack)
                } else {
                    ("redo", &mut redo_stack, &mut undo_stack)
                };
                if let Some(expected) = source_stack.pop() {
                    sandbox.run_expecting_success(subcommand);
                    assert_eq!(sandbox.read_tree(), expected, "{subcommand}, {context}");
                    target_stack.push(before.clone());
                }
                is_undoable = false;
            }
            10 => drop(sandbox.run_expecting_success("gc")),
            11 => run_script(format!(
                "mkdir -p $(dirname {other_name}); mv {name} {other_name} && sed -i 1i{step} {other_name}"
            )),
            12 => run_script(format!(
                "mv {name} aside && mv {other_name} {name}; mv aside {other_name} || mv aside {name}"
            )),
            _ if rng.bool() => sandbox.kill_daemon(),
            _ => drop(sandbox.run_expecting_success("daemon stop")),
        }
        let change = sandbox.create_checkpoint();
        if sandbox.read_tree() != before {
            history.push((change, sandbox.read_tree()));
            if is_undoable {
                undo_stack.push(before);
                redo_stack.clear();
            }
        }
    }

    sandbox.run_expecting_success("verify");

    for (change, tree) in history {
        sandbox.run_expecting_success(&format!("restore . --at {change}"));
        assert_eq!(sandbox.read_tree(), tree, "seed {seed}, change {change}");
    }
}
