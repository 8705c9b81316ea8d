//! The `belay ui` dashboard.

use crate::support::*;

const ESCAPE: &str = "\x1b";

fn run_turn(sandbox: &Sandbox, prompt: &str, script: &str) {
    let agent = Agent::new(sandbox, CLAUDE);
    agent.submit_prompt(prompt);
    agent.run_shell_tool(script);
}

/// Returns a repository with one commit, in which `a` and `b` have the lines 1 to 30.
fn create_repository() -> Sandbox {
    let sandbox = Sandbox::new(&[]);
    sandbox.run_shell("git init -q; git config user.name Ada; git config user.email ada@example.com; seq 30 > a; seq 30 > b; git add .; git commit -qm Start; belay watch");
    sandbox
}

/// Returns a repository whose second turn edits a line of the first.
fn create_conflicting_turns() -> Sandbox {
    let sandbox = create_repository();
    run_turn(&sandbox, "First", "sed -i 's/^2$/two/; s/^20$/twenty/' a");
    run_turn(&sandbox, "Second", "sed -i 's/^two$/zwei/' a");
    sandbox
}

#[test]
fn timeline_updates_live_and_restores_version() {
    let sandbox = Sandbox::with_watched_files(&[("a", "first\n")]).with_background_scans();
    sandbox.write_and_checkpoint("a", "second\n");
    let dashboard = Dashboard::open(&sandbox, "");
    dashboard.send_keys_and_wait("", "+second");
    sandbox.write_file("a", "third \x1b[2J\n");
    dashboard.send_keys_and_wait("", r"+third \u{1b}[2J");
    dashboard.send_keys_and_wait("\r", "r restore it");
    dashboard.send_keys_and_wait("jj", "change 1, a");
    dashboard.send_keys_and_wait("r", "[y/N]");
    dashboard.send_keys_and_wait("y", "Done, as change 4");
    assert_eq!(sandbox.read_file("a"), "first\n");

    dashboard.send_keys_and_wait("1", "change 4");
    dashboard.send_keys_and_wait("uy", "Done, as change 5");
    assert_eq!(sandbox.read_file("a"), "third \x1b[2J\n");
}

#[test]
fn dashboard_shows_failed_edits_and_rates() {
    let sandbox = Sandbox::with_watched_files(&[("a", "same\nsame\n")]);
    sandbox.run_expecting_error("replace a same other", "ambiguous_match");

    let dashboard = Dashboard::open(&sandbox, "");
    dashboard.send_keys_and_wait("3", "100.0%");
    dashboard.send_keys_and_wait("j", "line_range");
}

#[test]
fn scrolling_loads_older_changes() {
    let sandbox = Sandbox::with_watched_files(&[("a", "0\n")]);
    sandbox.run_shell("for n in $(seq 160); do echo $n > a; belay checkpoint; done");
    Dashboard::open(&sandbox, "").send_keys_and_wait("G", "─ change 1 ");
    Dashboard::open(&sandbox, "a").send_keys_and_wait("Gk", "─ change 2, a");
}

#[test]
fn timeline_folds_turns_and_shows_renames_checkpoints_and_git_moves() {
    let sandbox = create_repository();
    sandbox.run_shell("belay checkpoint stable; git switch -qc topic; belay checkpoint");
    run_turn(&sandbox, "Move \x1b[2J東京", "mv a c");
    Agent::new(&sandbox, CLAUDE).run_shell_tool("echo more >> b");

    let dashboard = Dashboard::open(&sandbox, "");
    dashboard.send_keys_and_wait("", "R a -> c");
    let screen = dashboard.send_keys_and_wait("", "31 +more");
    for expected in [
        r"Move \u{1b}[2J東京",
        "◆ checkpoint stable",
        "to branch topic",
    ] {
        assert!(screen.contains(expected), "{screen}");
    }
    assert!(!screen.contains("echo more"), "{screen}");
    dashboard.send_keys_and_wait("z", "echo more >> b");
    dashboard.send_keys_and_wait("zll", ", c ");
    dashboard.send_keys_and_wait("", "R a -> c");
    dashboard.send_keys_and_wait("?", "rewind: undo this turn");
}

#[test]
fn diff_highlights_syntax_and_changed_words() {
    let sandbox = Sandbox::with_watched_files(&[("a.py", "def get_value():\n\treturn old\n")]);
    sandbox.write_and_checkpoint("a.py", "def get_value():\n\treturn new\n");
    let dashboard = Dashboard::open(&sandbox, "");
    let screen = dashboard.send_keys_and_wait("", "+    return new");

    let get_colors = |text: &str| {
        let (row, column) = screen
            .lines()
            .zip(0..)
            .find_map(|(line, row)| Some((row, line.find(text)?)))
            .unwrap();
        let terminal = dashboard.terminal.lock().unwrap();
        let cell = terminal.screen().cell(row, column as u16).unwrap();
        (cell.fgcolor(), cell.bgcolor())
    };
    assert_ne!(get_colors("def").0, get_colors("():").0);
    assert_ne!(get_colors("new").1, get_colors("return new").1);
    assert_ne!(get_colors("return old").1, get_colors("return new").1);
}

#[test]
fn review_accepts_rejects_and_commits_hunks() {
    let sandbox = create_repository();
    run_turn(
        &sandbox,
        "Spell numbers",
        "sed -i 's/^2$/two/; s/^20$/twenty/' a b",
    );
    let dashboard = Dashboard::open(&sandbox, "");
    dashboard.send_keys_and_wait("", "Review: 4 pending");

    dashboard.send_keys_and_wait("4ja", "Review: 3 pending");
    dashboard.send_keys_and_wait("x", "Reject 1 hunk?");
    dashboard.send_keys_and_wait("y", "Review: 2 pending");
    dashboard.send_keys_and_wait("A", "No hunks are pending");
    dashboard.send_keys_and_wait("c", "[y/N]");
    dashboard.send_keys_and_wait("mSpell some\r", "write another message");
    dashboard.send_keys_and_wait("y", "Committed ");

    assert_eq!(
        sandbox.run_shell(
            "git log -1 --format=%s; git status --short; git grep -e two -e twenty HEAD"
        ),
        "Spell some\nHEAD:a:two\nHEAD:b:two\nHEAD:b:twenty\n"
    );
}

#[test]
fn undo_reports_incomplete_result_when_conflicts_are_skipped() {
    let sandbox = create_conflicting_turns();
    let dashboard = Dashboard::open(&sandbox, "");
    dashboard.send_keys_and_wait("ju", "a later change conflicts");
    dashboard.send_keys_and_wait("s", "[y/N]");
    assert!(sandbox.read_file("a").contains("twenty"));

    dashboard.send_keys_and_wait("y", "Incomplete (status 4)");
    dashboard.send_keys_and_wait("", "not reverted: a");
    assert_eq!(sandbox.run_shell("grep '[a-z]' a"), "zwei\n");
}

#[test]
fn cascade_reverts_later_turn_and_redo_reapplies_both() {
    let sandbox = create_conflicting_turns();
    let edited = sandbox.read_file("a");
    let dashboard = Dashboard::open(&sandbox, "");
    dashboard.send_keys_and_wait("juc", "(cascade)?");
    dashboard.send_keys_and_wait("y", "Done, as change");
    assert_eq!(sandbox.read_file("a"), sandbox.read_file("b"));

    dashboard.send_keys_and_wait("U", "[y/N]");
    dashboard.send_keys_and_wait("y", "Done, as change");
    assert_eq!(sandbox.read_file("a"), edited);
}

#[test]
fn rewind_asks_again_when_turn_is_added_after_preview() {
    let sandbox = create_conflicting_turns();
    let dashboard = Dashboard::open(&sandbox, "");
    dashboard.send_keys_and_wait("jw", "[y/N]");
    run_turn(&sandbox, "Third", "echo new > c");

    dashboard.send_keys_and_wait("y", "The history has changed");
    assert!(sandbox.path_exists("c"));
    dashboard.send_keys_and_wait("y", "Done, as change");
    assert!(!sandbox.path_exists("c"));
    assert_eq!(sandbox.read_file("a"), sandbox.read_file("b"));
}

#[test]
fn undo_moves_branch_back_when_git_is_included() {
    let sandbox = create_repository();
    run_turn(&sandbox, "Commit", "echo more >> a; git commit -qam More");
    let dashboard = Dashboard::open(&sandbox, "");
    dashboard.send_keys_and_wait("g/claude\rN", "─ turn");
    dashboard.send_keys_and_wait("ui", "would move branch");
    dashboard.send_keys_and_wait("y", "Done, as change");
    assert_eq!(sandbox.run_shell("git log --format=%s"), "Start\n");
}

#[test]
fn search_finds_row_and_line_beyond_first_part_of_diff() {
    let sandbox = create_repository();
    run_turn(
        &sandbox,
        "Generate the Table",
        "seq 30000 > table; echo needle >> table",
    );
    run_turn(&sandbox, "Other", "echo more >> a");
    let dashboard = Dashboard::open(&sandbox, "");
    dashboard.send_keys_and_wait("/the table\r", "A table");
    dashboard.send_keys_and_wait("fneedle\r", "30001 +needle");
    dashboard.send_keys_and_wait("n", "No match");
}

#[test]
fn pasted_text_triggers_no_keys() {
    let sandbox = create_conflicting_turns();
    let edited = sandbox.read_file("a");
    let dashboard = Dashboard::open(&sandbox, "");
    dashboard.send_keys_and_wait(&format!("{ESCAPE}[200~uy{ESCAPE}[201~?"), "─ Keys");
    assert_eq!(sandbox.read_file("a"), edited);
}
