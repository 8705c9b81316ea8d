//! How an undo reports conflicts, and the options that get past them.

use serde_json::{Value, json};

use crate::support::*;

pub const DIGITS: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// Runs each command as a tool call of a new turn, and returns the turn's number.
pub fn run_turn(sandbox: &Sandbox, prompt: &str, commands: &[&str]) -> u64 {
    let agent = Agent::new(sandbox, CLAUDE);
    agent.submit_prompt(prompt);
    for command in commands {
        agent.run_shell_tool(command);
    }
    sandbox.list_changes("")[0]["turn"].as_u64().unwrap()
}

/// Returns the path, the first line and the turn of each conflict of `belay undo ARGUMENTS`.
fn list_conflicts(sandbox: &Sandbox, arguments: &str) -> Value {
    let error = sandbox.run_expecting_error(&format!("undo {arguments}"), "conflict");
    let conflicts = error["details"]["conflicts"].as_array().unwrap();
    assert_eq!(error["details"]["change"], conflicts[0]["change"]);
    conflicts
        .iter()
        .map(|conflict| json!([conflict["path"], conflict["start_line"], conflict["turn"]]))
        .collect()
}

#[test]
fn conflict_lists_every_range_with_the_turn_that_wrote_it() {
    let sandbox = Sandbox::with_watched_files(&[("a", DIGITS), ("b", DIGITS), ("c", "old\n")]);
    let target = run_turn(
        &sandbox,
        "Spell",
        &[
            "sed -i 's/1/one/; s/5/five/' a",
            "sed -i s/3/three/ b; echo new > c",
        ],
    );
    let rewrite = run_turn(&sandbox, "Translate", &["sed -i s/one/uno/ a"]);
    let deletion = run_turn(
        &sandbox,
        "Shorten",
        &["sed -i /five/d a; sed -i /three/d b; rm c"],
    );
    run_turn(&sandbox, "Unrelated", &["sed -i s/9/nine/ a b"]);

    assert_eq!(
        list_conflicts(&sandbox, &target.to_string()),
        json!([
            ["a", 1, rewrite],
            ["a", 5, deletion],
            ["b", 3, deletion],
            ["c", null, deletion]
        ])
    );
    let text = sandbox.run_shell(&format!("belay undo {target} --except c 2>&1 || true"));
    for expected in [
        "1 | uno",
        "expected: one",
        "would write: 1",
        &format!("turn {rewrite}, prompt: Translate"),
        &format!("`belay undo {target} --except=c --cascade`"),
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
}

#[test]
fn conflict_names_the_turn_that_uses_a_removed_declaration() {
    let program = "import os\n\n\ndef main():\n    start()\n    stop()\n";
    let sandbox = Sandbox::with_watched_files(&[("app.py", program)]);
    let target = run_turn(&sandbox, "Import", &["sed -i '1a import json' app.py"]);
    let usage = run_turn(&sandbox, "Use", &["echo '    json.dumps(1)' >> app.py"]);
    run_turn(
        &sandbox,
        "Unrelated",
        &["sed -i 's/start()/start(1)/' app.py"],
    );

    assert_eq!(
        list_conflicts(&sandbox, &target.to_string()),
        json!([["app.py", 2, usage]])
    );
}

#[test]
fn skip_conflicts_keeps_the_remainder_of_the_turn_as_target() {
    let sandbox = Sandbox::with_watched_files(&[("a", DIGITS), ("older", "old\n")]);
    run_turn(&sandbox, "Older", &["echo new > older"]);
    run_turn(
        &sandbox,
        "Spell",
        &["sed -i 's/1/one/; s/9/nine/' a; echo created > b"],
    );
    sandbox.run_shell("sed -i s/one/uno/ a; echo mine >> b");
    let original_tree = sandbox.read_tree();

    assert_eq!(
        sandbox.run_expecting_incomplete("undo --turn --skip-conflicts --dry-run"),
        ["a", "b"]
    );
    assert_eq!(sandbox.read_tree(), original_tree);
    for _ in 0..2 {
        assert_eq!(
            sandbox.run_expecting_incomplete("undo --turn --skip-conflicts"),
            ["a", "b"]
        );
        assert_eq!(sandbox.read_file("a"), DIGITS.replace('1', "uno"));
    }
    sandbox.run_expecting_success("redo");
    assert_eq!(sandbox.read_tree(), original_tree);

    sandbox.run_expecting_incomplete("undo --turn --skip-conflicts");
    sandbox.run_shell("sed -i s/uno/one/ a; echo created > b");
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.read_file("a"), DIGITS);
    assert!(!sandbox.path_exists("b"));
    assert_eq!(sandbox.read_file("older"), "new\n");
}

#[test]
fn merge_writes_markers_once_for_several_changes_of_a_turn() {
    let sandbox = Sandbox::with_watched_files(&[("a", DIGITS), ("older", "old\n")]);
    run_turn(&sandbox, "Older", &["echo new > older"]);
    let turn = run_turn(
        &sandbox,
        "Spell",
        &["sed -i s/1/one/ a", "sed -i 's/one/ONE/; s/9/nine/' a"],
    );
    sandbox.run_shell("sed -i s/ONE/uno/ a");

    let markers =
        format!("<<<<<<< current (belay undo)\nuno\n=======\n1\n>>>>>>> before turn {turn}");
    for _ in 0..2 {
        assert_eq!(
            sandbox.run_expecting_incomplete("undo --turn --merge"),
            ["a"]
        );
        assert_eq!(sandbox.read_file("a"), DIGITS.replace('1', &markers));
    }
    sandbox.run_expecting_error("undo --turn", "conflict");

    sandbox.write_file("a", DIGITS.replace('5', "five"));
    sandbox.run_expecting_error("undo --turn", "already_applied");
    assert_eq!(sandbox.read_file("older"), "new\n");
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.read_file("older"), "old\n");
}

#[test]
fn merge_does_not_nest_markers_when_a_save_interrupts_the_turn() {
    let sandbox = Sandbox::with_watched_files(&[("a", DIGITS)]);
    let turn = run_turn(&sandbox, "Spell", &["sed -i s/1/one/ a"]);
    sandbox.write_and_checkpoint("a", sandbox.read_file("a").replace('5', "five"));
    Agent::new(&sandbox, CLAUDE).run_shell_tool("sed -i s/one/ONE/ a");
    sandbox.run_shell("sed -i s/ONE/uno/ a");

    sandbox.run_expecting_incomplete(&format!("undo {turn} --merge"));
    let text = sandbox.read_file("a");
    assert_eq!(text.matches("<<<<<<<").count(), 1, "{text}");
    assert!(
        text.contains("\nuno\n=======\n1\n") && text.contains("five"),
        "{text}"
    );
}

#[test]
fn merge_names_file_by_the_path_that_it_moved_back_to() {
    let sandbox = Sandbox::with_watched_files(&[("old", DIGITS)]);
    run_turn(&sandbox, "Move", &["sed -i s/1/one/ old; mv old new"]);
    sandbox.run_shell("sed -i s/one/uno/ new");

    assert_eq!(
        sandbox.run_expecting_incomplete("undo --turn --merge"),
        ["old"]
    );
    assert!(sandbox.read_file("old").starts_with("<<<<<<<"));
}

#[test]
fn conflict_quotes_nothing_from_ignored_file() {
    let sandbox =
        Sandbox::with_watched_files(&[(".gitignore", ".env\n"), (".env", "KEY=secret1\n")]);
    run_turn(&sandbox, "Rotate", &["echo KEY=secret2 > .env"]);
    sandbox.write_file(".env", "KEY=secret3\n");

    let error = sandbox.run_expecting_error("undo --turn", "conflict");
    assert_eq!(error["details"]["conflicts"][0]["start_line"], 1);
    assert!(!error.to_string().contains("secret"), "{error}");
}

#[test]
fn undo_ignores_unparsable_intermediate_version() {
    let program = "function run() {\n  first();\n  second();\n  third();\n}\n";
    let sandbox = Sandbox::with_watched_files(&[("app.js", program)]);
    run_turn(
        &sandbox,
        "Guard",
        &[
            "sed -i '1a if (ready) {' app.js",
            "sed -i '/first/a }' app.js",
        ],
    );
    sandbox.run_shell("sed -i 's/third()/third(3)/' app.js");

    sandbox.run_expecting_success("undo --turn");
    assert_eq!(
        sandbox.read_file("app.js"),
        program.replace("third()", "third(3)")
    );
}

const HELPER: &str = "def compute_total(items):\n    total = sum(item.price for item in items)\n    return round(total, 2)\n";
const MAIN: &str = "def main():\n    print(compute_total(load_items()))\n";

/// Returns a project in which a turn edited `HELPER`, and that turn's number.
fn create_edited_helper() -> (Sandbox, u64) {
    let sandbox = Sandbox::with_watched_files(&[("app.py", &format!("{HELPER}\n\n{MAIN}"))]);
    let turn = run_turn(&sandbox, "Round", &["sed -i 's/total, 2/total, 4/' app.py"]);
    (sandbox, turn)
}

#[test]
fn undo_reverts_block_in_the_file_that_it_moved_to() {
    let (sandbox, turn) = create_edited_helper();
    run_turn(
        &sandbox,
        "Extract",
        &[
            "head -3 app.py > totals.py",
            "sed -i '1,3c from totals import compute_total' app.py",
        ],
    );
    let original_tree = sandbox.read_tree();

    let response = sandbox.run_expecting_success(&format!("undo {turn}"));
    assert_contains(&response["notes"], "moved from app.py to totals.py");
    assert_eq!(sandbox.read_file("totals.py"), HELPER);
    assert_eq!(
        sandbox.read_file("app.py"),
        format!("from totals import compute_total\n\n\n{MAIN}")
    );
    sandbox.run_expecting_success("redo");
    assert_eq!(sandbox.read_tree(), original_tree);
}

#[test]
fn undo_follows_block_to_other_extension_of_its_language() {
    let function = "function computeTotal(items) {\n  const rate = 2;\n  return items.reduce((sum, item) => sum + item * rate, 0);\n}\n";
    let sandbox = Sandbox::with_watched_files(&[("app.js", &format!("{function}start();\n"))]);
    let turn = run_turn(&sandbox, "Edit", &["sed -i s/2/3/ app.js"]);
    run_turn(
        &sandbox,
        "Move",
        &["head -4 app.js > totals.ts; sed -i 1,4d app.js"],
    );

    sandbox.run_expecting_success(&format!("undo {turn}"));

    assert_eq!(sandbox.read_file("totals.ts"), function);
}

#[test]
fn undo_reports_renamed_name_in_restored_file() {
    let caller = "from totals import compute_total\n\nprint(compute_total([]))\n";
    let sandbox = Sandbox::with_watched_files(&[("totals.py", HELPER), ("report.py", caller)]);
    let turn = run_turn(&sandbox, "Delete", &["rm report.py"]);
    run_turn(
        &sandbox,
        "Rename",
        &["sed -i s/compute_total/sum_items/ totals.py"],
    );

    let response = sandbox.run_expecting_success(&format!("undo {turn}"));

    assert_contains(
        &response["notes"],
        "`compute_total`, which was since renamed to `sum_items` in totals.py",
    );
    assert_eq!(sandbox.read_file("report.py"), caller);
}

#[test]
fn undo_refuses_moved_block_when_it_has_two_copies() {
    let (sandbox, turn) = create_edited_helper();
    let later = run_turn(
        &sandbox,
        "Copy",
        &["head -3 app.py | tee one.py > two.py; sed -i 1,5d app.py"],
    );
    assert_eq!(
        list_conflicts(&sandbox, &turn.to_string()),
        json!([["app.py", 1, later]])
    );
}

#[test]
fn undo_leaves_file_that_had_the_block_before() {
    let copy = HELPER.replace('2', "4");
    let sandbox = Sandbox::with_watched_files(&[
        ("app.py", &format!("{HELPER}\n\n{MAIN}")),
        ("other.py", &copy),
    ]);
    let turn = run_turn(&sandbox, "Round", &["sed -i 's/total, 2/total, 4/' app.py"]);
    run_turn(
        &sandbox,
        "Delete",
        &["sed -i 1,5d app.py; echo 'LIMIT = 1' >> other.py"],
    );
    sandbox.run_expecting_error(&format!("undo {turn}"), "conflict");
}

#[test]
fn undo_and_retry_name_the_rename_that_they_followed() {
    let (sandbox, turn) = create_edited_helper();
    let stale_hash = compute_hash(sandbox.read_file("app.py"));
    sandbox.run_shell(r"sed -i 's/\btotal\b/amount/' app.py");

    let response = sandbox.run_expecting_success(&format!("undo {turn} --dry-run"));
    assert_contains(&response["notes"], "the rename of `total` to `amount`");

    let mut request = build_edit_request("app.py", "round(total, 4)", "round(total, 6)");
    request["content_hash"] = json!(stale_hash);
    sandbox.write_file("../request.json", request.to_string());
    let response = sandbox.run_shell_json("belay apply --retry --json < ../request.json", 0);
    assert_contains(&response, "the rename of `total` to `amount`");
}
