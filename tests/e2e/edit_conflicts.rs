//! Conflicts, retries, guards and `--check` commands, which combine the edit engine with the
//! journal.

use serde_json::{Value, json};

use crate::support::*;

const DRAFT: &str =
    "The ferry leaves the harbour at seven and reaches the island shortly before noon.";
const REWRITE: &str =
    "The ferry leaves the harbour at seven and gets to the island just before noon.";

fn build_document(paragraph: &str) -> String {
    format!("# Trip\n\n{paragraph}\n\nBring a coat.\n")
}

fn list_events(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox
        .run_shell(&format!("belay events --json {arguments}"))
        .lines()
        .map(|line| line.parse::<Value>().unwrap())
        .collect()
}

#[test]
fn paragraph_expansion_replaces_whole_paragraph() {
    let sandbox = Sandbox::with_watched_files(&[("a.md", &build_document(DRAFT))]);
    let edit = json!({
        "start_line": 3,
        "start_column": 7,
        "end_column": 30,
        "expand": "paragraph",
        "replacement_string": REWRITE,
    });
    let response = sandbox.apply_request(json!({
        "path": "a.md",
        "content_hash": sandbox.run_expecting_success("read a.md")["content_hash"],
        "edits": [edit],
    }));
    assert_contains(&response["notes"], "paragraph");
    assert_eq!(sandbox.read_file("a.md"), build_document(REWRITE));
}

#[test]
fn stale_target_is_rejected_as_conflict() {
    let sandbox = Sandbox::with_watched_files(&[("a.md", &build_document(DRAFT))]);
    sandbox.run_shell(&format!(
        "BELAY_AUTHOR=bo belay replace a.md '{DRAFT}' 'We fly.'"
    ));
    let conflict =
        sandbox.apply_expecting_error(build_edit_request("a.md", DRAFT, REWRITE), "conflict");
    let details = &conflict["details"];
    assert_eq!(details["author"], json!("bo"));
    assert_eq!(details["change"], json!(2));
    assert_eq!(
        details["content_hash"],
        compute_hash(build_document("We fly."))
    );
    assert!(details["time"].is_string());
    assert_contains(&details["text"], "We fly.");
}

#[test]
fn repeated_edit_is_rejected_until_rolled_back() {
    let sandbox = Sandbox::new(&[("a.py", "import os\n")]);
    let request = build_edit_request("a.py", "import os", "import os\nimport re");
    let first_change = get_change_id(&sandbox.apply_request(&request));
    let error = sandbox.apply_expecting_error(&request, "already_applied");
    assert_eq!(error["details"]["change"], first_change);

    sandbox.run_expecting_success(&format!("rollback {first_change}"));
    sandbox.apply_request(&request);
    assert_eq!(sandbox.read_file("a.py"), "import os\nimport re\n");
}

#[test]
fn retry_rebases_edit_or_reports_conflicting_change() {
    let sandbox = Sandbox::with_watched_files(&[("a", "1\n2\n3\n4\n")]);
    let build_request = |line, retry| {
        let edits = json!([{"start_line": line, "replacement_string": "mine"}]);
        json!({
            "path": "a",
            "content_hash": compute_hash("1\n2\n3\n4\n"),
            "retry": retry,
            "edits": edits,
        })
    };
    let conflicting_change = sandbox.write_and_checkpoint("a", "1\ntwo\n3\n4\n");
    sandbox.write_file("a", "0\n1\ntwo\n3\n4\n");
    let error = sandbox.apply_expecting_error(build_request(4, false), "hash_mismatch");
    assert_contains(&error["details"]["text"], "two");

    let error = sandbox.apply_expecting_error(build_request(2, true), "conflict");
    assert_eq!(error["details"]["change"], conflicting_change);

    sandbox.apply_request(build_request(4, true));
    assert_eq!(sandbox.read_file("a"), "0\n1\ntwo\n3\nmine\n");
    sandbox.apply_expecting_error(build_request(4, true), "already_applied");

    let stats = sandbox.run_expecting_success("stats");
    let counts = ["applied", "rejected", "retries", "retries_succeeded"]
        .map(|name| stats[name].as_u64().unwrap());
    assert_eq!(counts, [1, 3, 3, 1]);
    assert_eq!(stats["rejection_rate"], json!(0.75));
    assert_eq!(stats["by_author"]["ada"]["rejections"]["conflict"], 1);
    assert_eq!(
        stats["by_day"]
            .as_object()
            .unwrap()
            .values()
            .map(|day_stats| day_stats["rejected"].as_u64().unwrap())
            .sum::<u64>(),
        3
    );
}

#[test]
fn guards_follow_configured_mode_and_allow_flag() {
    let build_duplicate_edit = || {
        build_edit_request(
            "a.md",
            "Bring a coat.",
            &format!("{REWRITE}\n\nBring a coat."),
        )
    };
    let create_sandbox =
        |config: &str| Sandbox::new(&[("a.md", &build_document(DRAFT))]).with_config(config);

    let sandbox = create_sandbox("");
    let error = sandbox.apply_expecting_error(build_duplicate_edit(), "duplicate_detected");
    assert_contains(&error["suggestion"], "allow");

    let recorded_events = list_events(&sandbox, "");
    assert_eq!(
        collect_field(&recorded_events, "event"),
        ["duplicate_detected", "auto_revert", "edit_rejected"]
    );
    assert_eq!(recorded_events[1]["stage"], json!("buffer"));
    assert_eq!(recorded_events[2]["path"], json!("a.md"));
    assert_eq!(
        recorded_events[2]["diff_summary"],
        json!({"added": 2, "removed": 0})
    );

    wait_for_response(
        sandbox.spawn_shell_with_input(
            "belay apply --json --allow placeholder",
            build_duplicate_edit().to_string(),
        ),
        EXIT_REJECTED,
    );
    wait_for_response(
        sandbox.spawn_shell_with_input(
            "belay apply --json --allow duplicate",
            build_duplicate_edit().to_string(),
        ),
        EXIT_SUCCESS,
    );

    let sandbox = create_sandbox("safe_ai_edits = 'observe'");
    let response = sandbox.apply_request(build_duplicate_edit());
    assert_contains(&response["warnings"], "duplicate_detected");
    assert_eq!(
        collect_field(&list_events(&sandbox, ""), "event"),
        ["duplicate_detected", "edit_applied"]
    );
    assert_eq!(
        create_sandbox("safe_ai_edits = 'off'").apply_request(build_duplicate_edit())["warnings"],
        json!([])
    );
}

#[test]
fn failed_check_rolls_back_change() {
    let sandbox = Sandbox::with_watched_files(&[("a", "one\n")]);
    let error =
        sandbox.run_expecting_error("replace a one two --check 'cat a; false'", "check_failed");
    assert_eq!(error["details"]["output"], json!(["two"]));
    assert_eq!(list_events(&sandbox, "--failed")[0]["stage"], "disk");

    sandbox.run_expecting_success("replace a one two --check 'grep two a'");
    assert_eq!(sandbox.run_expecting_success("stats")["auto_reverts"], 1);
}

#[test]
fn failed_check_reverts_reformatting_but_preserves_conflicting_edit() {
    let sandbox = Sandbox::with_watched_files(&[("a", "f(one)\n")]);
    sandbox.write_file("../formatted", "f(\n    two,\n)\n");
    sandbox.run_expecting_error(
        "replace a one two --check 'cp ../formatted a; false'",
        "check_failed",
    );
    assert_eq!(sandbox.read_file("a"), "f(one)\n");
    assert!(
        sandbox
            .list_versions("a")
            .contains(&sandbox.read_file("../formatted"))
    );

    sandbox.write_file(
        "../create",
        json!({"path": "b", "op": "create", "content": "f(two)"}).to_string(),
    );
    sandbox.run_expecting_error(
        "apply ../create --check 'cp ../formatted b; false'",
        "check_failed",
    );
    assert!(!sandbox.path_exists("b"));

    let error = sandbox.run_shell_json(
        "belay --json replace a one two --check 'echo three > a; false'",
        EXIT_FAILED,
    );
    assert_contains(&error["message"], "could not be rolled back");
    assert_eq!(sandbox.read_file("a"), "three\n");
}

#[test]
fn events_and_log_omit_file_content_and_survive_index_rebuild() {
    let sandbox = Sandbox::new(&[("a", "hunter2\n")]);
    sandbox.run_expecting_error("replace a swordfish tiger", "target_not_found");
    sandbox.apply_expecting_error("swordfish", "invalid_request");

    let before = list_events(&sandbox, "--failed -n 5");
    assert_eq!(
        collect_field(&before, "error_code"),
        ["target_not_found", "invalid_request"]
    );

    sandbox.kill_daemon();
    assert_eq!(list_events(&sandbox, ""), before);

    sandbox.run_expecting_success("daemon stop");
    sandbox.run_shell(
        "! grep -rq 'hunter2\\|swordfish' $BELAY_HOME/belayd.log $BELAY_HOME/journal/index",
    );
}

#[test]
fn git_diff_applies_completely() {
    let lines: String = (0..30).map(|index| format!("line {index}\n")).collect();
    let sandbox = Sandbox::new(&[
        ("moved é", &lines),
        ("open end", "a\nb"),
        ("gone", "g\n"),
        ("run", "r\n"),
        ("crlf", "a\r\nb\r\n"),
    ]);
    sandbox.run_shell(
        "git init -q &&
         git add . &&
         git -c user.name=t -c user.email=t@example.com commit -qm t &&
         cp -a . ../new",
    );
    sandbox.run_shell(
        "cd ../new &&
         sed s/9/nine/ 'moved é' > there &&
         rm 'moved é' gone &&
         echo c >> 'open end' &&
         chmod +x run",
    );
    sandbox.run_shell(
        "cd ../new &&
         mkdir d &&
         printf x > d/new &&
         touch empty &&
         sed -i s/b/c/ crlf &&
         git add -A",
    );
    sandbox.run_shell(
        "(cd ../new &&
         git diff --cached -M) | belay apply &&
         rm -rf .git ../new/.git",
    );
    assert_eq!(
        sandbox.read_tree(),
        read_tree(&sandbox.temp_directory.join("new"))
    );
}

#[test]
fn deletion_diff_is_rejected_when_content_differs() {
    let sandbox = Sandbox::new(&[("a", "one\nadded since\n")]);
    sandbox.apply_expecting_error("--- a/a\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n", "conflict");
}

#[test]
fn patch_with_one_invalid_section_changes_nothing() {
    let sandbox = Sandbox::with_watched_files(&[("a", "alpha\n"), ("b", "beta\n")]);
    let valid_sections = [
        "*** Update File: a\n-alpha\n+1\n",
        "*** Add File: d/c\n+c\n",
        "*** Update File: b\n*** Move to: e\n",
    ];

    for (invalid_section, error_code) in [
        ("*** Delete File: none\n", "file_not_found"),
        ("*** Add File: ../x\n+x\n", "outside_workspace"),
        ("*** Update File: a\n-gamma\n+3\n", "target_not_found"),
        ("*** Add File: m\n+<<<<<<< SEARCH\n", "edit_markers"),
    ] {
        for index in 0..=valid_sections.len() {
            sandbox.apply_expecting_error(
                format!(
                    "*** Begin Patch\n{}{invalid_section}{}*** End Patch",
                    valid_sections[..index].concat(),
                    valid_sections[index..].concat()
                ),
                error_code,
            );
        }
    }
}

#[test]
fn partially_applied_request_suggests_resending_remaining_edits() {
    let sandbox = Sandbox::with_watched_files(&[("a", "x = 1\ny = 1\n")]);
    sandbox.apply_request(build_edit_request("a", "x = 1", "x = 2"));
    let request = serde_json::json!([
        build_edit_request("a", "x = 1", "x = 2"),
        build_edit_request("a", "y = 1", "y = 2")
    ]);
    let error = sandbox.apply_expecting_error(request, "already_applied");
    assert_contains(&error["suggestion"], "again without edit 1");
}

#[test]
fn duplicate_blocks_are_edited_in_order_unless_changed_externally() {
    let content = "def run():\n    a = 1\n    go()\n    a = 1\n    go()\n";
    let patch = "@@ def run():\n     a = 1\n-    go()\n+    stop()\n";
    let patch = format!("*** Begin Patch\n*** Update File: a\n{patch}*** End Patch\n");
    let sandbox = Sandbox::with_watched_files(&[("a", content)]);
    sandbox.apply_request(build_edit_request(
        "a",
        "run():\n    a = 1",
        "run():\n    a = 2",
    ));
    sandbox.apply_request(&patch);
    assert!(
        sandbox
            .read_file("a")
            .ends_with("a = 2\n    go()\n    a = 1\n    stop()\n")
    );

    sandbox.write_and_checkpoint("a", content);
    sandbox.write_and_checkpoint("a", content.replacen('1', "3", 1));
    sandbox.apply_expecting_error(&patch, "ambiguous_match");
}
