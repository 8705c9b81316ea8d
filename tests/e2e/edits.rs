//! `belay read`, `replace` and `apply`: matching modes, line ranges, hashes and validation.

use serde_json::json;

use crate::support::*;

const CONFIG: &str = "[up]\nretries = 2\nsize = 1\n\n[down]\nretries = 2\nsize = 9\n";

fn build_config_edit(extra_fields: serde_json::Value) -> serde_json::Value {
    let mut request = build_edit_request("c.ini", "retries = 2", "retries = 5");
    request["edits"][0]
        .as_object_mut()
        .unwrap()
        .extend(extra_fields.as_object().unwrap().clone());
    request
}

#[test]
fn edit_is_journaled_in_unwatched_directory() {
    let sandbox = Sandbox::new(&[("a", "one\ntwo\n")]);
    let response = sandbox.apply_request(build_edit_request("a", "two", "2\n3"));
    let file = &response["files"][0];
    assert_eq!(file["path"], json!("a"));
    assert_eq!(file["added"], json!(2));
    assert_eq!(file["removed"], json!(1));
    assert_eq!(file["content_hash"], compute_hash("one\n2\n3\n"));
    assert_eq!(sandbox.list_versions("a"), ["one\ntwo\n", "one\n2\n3\n"]);
    assert_eq!(sandbox.list_changes("")[0]["author"], "ada");
}

#[test]
fn read_returns_content_and_hash() {
    let sandbox = Sandbox::new(&[("a", "one\ntwo\nthree\n")]);
    let response = sandbox.run_expecting_success("read a --lines 2:2");
    assert_eq!(response["content"], json!("two\n"));
    assert_eq!(
        response["content_hash"],
        json!(compute_hash("one\ntwo\nthree\n"))
    );
    assert_eq!(sandbox.list_versions("a"), ["one\ntwo\nthree\n"]);
    sandbox.run_expecting_error("read a --lines 9:10", "invalid_request");
    sandbox.run_expecting_error("read b", "file_not_found");
}

#[test]
fn ambiguous_match_reports_conflicting_lines() {
    let sandbox = Sandbox::new(&[("c.ini", CONFIG)]);
    let error = sandbox.apply_expecting_error(build_config_edit(json!({})), "ambiguous_match");
    assert_eq!(error["details"]["conflicting_lines"], json!([2, 6]));
    assert_contains(&error["suggestion"], "lines 2 and 6");
    assert_contains(&error["suggestion"], "line_range");
    assert_eq!(error["path"], "c.ini");
}

#[test]
fn context_or_line_range_disambiguates_target() {
    for extra_fields in [
        json!({"before_context": "[down]"}),
        json!({"afterContext": "size = 9"}),
        json!({"line_range": {"start": 5, "end": 7}}),
    ] {
        let sandbox = Sandbox::new(&[("c.ini", CONFIG)]);
        sandbox.apply_request(build_config_edit(extra_fields));
        assert_eq!(
            sandbox.read_file("c.ini"),
            "[up]\nretries = 2\nsize = 1\n\n[down]\nretries = 5\nsize = 9\n"
        );
    }

    let sandbox = Sandbox::new(&[("c.ini", CONFIG)]);
    sandbox.apply_expecting_error(
        build_config_edit(json!({"before_context": "[sideways]"})),
        "target_not_found",
    );

    sandbox.apply_request(build_config_edit(json!({"all_occurrences": true})));
    assert_eq!(sandbox.read_file("c.ini"), CONFIG.replace("= 2", "= 5"));
}

#[test]
fn exact_mode_rejects_and_whitespace_mode_preserves_different_spacing() {
    let sandbox = Sandbox::new(&[("a", "\tif (x)  {\n\t\trun( 1 );\n\t}\n")]);
    sandbox.run_expecting_error(
        "replace a 'run(1);' 'run(2);' --mode exact",
        "target_not_found",
    );
    let response = sandbox.run_expecting_success("replace a 'run(1);' 'run(2);' --mode whitespace");
    assert_contains(&response["notes"], "line 2");
    assert_eq!(sandbox.read_file("a"), "\tif (x)  {\n\t\trun( 2 );\n\t}\n");
}

#[test]
fn levenshtein_mode_selects_closest_match_within_limits() {
    let target = "the quick brown fox jumps over it";
    let distance_2 = "the quick brown fXX jumps over it";
    let distance_5 = "the XXXXX brown fox jumps over it";
    let distance_8 = "the XXXXX brown XXX jumps over it";
    let arguments = format!("replace a '{target}' hit --mode levenshtein");
    let sandbox = Sandbox::new(&[("a", &format!("{distance_8}\n{distance_2}\n{distance_5}\n"))]);
    sandbox.run_expecting_success(&arguments);
    assert_eq!(
        sandbox.read_file("a"),
        format!("{distance_8}\nhit\n{distance_5}\n")
    );

    sandbox.write_file(
        "a",
        format!(
            "{distance_2}\n{distance_5}\n{}\n",
            distance_2.replace('X', "Y")
        ),
    );
    let error = sandbox.run_expecting_error(&arguments, "ambiguous_match");
    assert_eq!(error["details"]["conflicting_lines"], json!([1, 3]));

    sandbox.write_file(
        "a",
        format!("{distance_2}\n{}", format!("{distance_5}\n").repeat(10)),
    );
    sandbox.run_expecting_error(&arguments, "too_many_candidates");

    sandbox.run_expecting_success(&format!("{arguments} --lines 1:10"));
    sandbox.write_file("a", "the XXXXX XXXXX XXX jumps over it\n");
    sandbox.run_expecting_error(&arguments, "no_close_match");
    sandbox.run_expecting_error(
        &format!("replace a {} hit --mode levenshtein", "x".repeat(256)),
        "target_too_long",
    );
}

#[test]
fn line_numbers_refer_to_hashed_version() {
    let sandbox = Sandbox::new(&[("a", "1\n2\n3\n4\n5")]);
    let edits = json!([
        {"afterLine": 0, "replacementString": "top"},
        {"target_string": "2", "replacement_string": "2a\n2b"},
        {"start_line": 3, "end_line": 4, "replacement_string": ""},
        {"after_line": 5, "replacement_string": "end\n"},
    ]);
    sandbox.apply_expecting_error(json!({"path": "a", "edits": edits}), "hash_required");

    sandbox.apply_request(
        json!({"path": "a", "contentHash": compute_hash("1\n2\n3\n4\n5")[7..19], "edits": edits}),
    );
    assert_eq!(sandbox.read_file("a"), "top\n1\n2a\n2b\n5\nend");
}

#[test]
fn apply_reports_every_failed_edit() {
    let sandbox = Sandbox::new(&[("a", "1\n2\n3\n")]);
    let edits = json!([
        {"start_line": 1, "end_line": 2, "replacement_string": "x"},
        {"start_line": 2, "end_line": 3, "replacement_string": "y"},
        {"start_line": 7, "end_line": 7, "replacement_string": "z"},
    ]);
    let files = json!([{"path": "a", "content_hash": compute_hash("1\n2\n3\n"), "edits": edits}, {"path": "b", "op": "delete"}]);
    let failures = &sandbox.apply_expecting_error(json!({"files": files}), "invalid_request")["details"]
        ["failures"];
    assert_eq!(collect_field(failures, "path"), ["a", "a", "b"]);
    assert_contains(&failures[0]["message"], "overlaps");
}

#[test]
fn stale_hash_is_rejected_with_current_hash() {
    let sandbox = Sandbox::with_watched_files(&[("a", "one\n")]);
    sandbox.write_file("a", "one\ntwo\n");
    let error = sandbox.run_expecting_error(
        &format!("replace a one 1 --hash {}", compute_hash("one\n")),
        "hash_mismatch",
    );
    assert_eq!(error["details"]["content_hash"], compute_hash("one\ntwo\n"));
    assert_eq!(error["details"]["author"], "outside");
}

#[test]
fn multi_file_request_is_one_change() {
    let sandbox = Sandbox::with_watched_files(&[("a", "a\n"), ("b", "b\n"), ("c", "c\n")]);
    let before = sandbox.read_tree();
    let request = json!({"files": [
        {"path": "new/deep/n", "op": "create", "content": "n\n"},
        {"path": "a", "op": "replace_all", "content": "A\n", "content_hash": compute_hash("a\n")},
        {"path": "b", "op": "delete"},
        {"path": "c", "op": "move", "to": "moved/c"},
    ]});
    let preview = wait_for_response(
        sandbox.spawn_shell_with_input("belay apply --dry-run --json", request.to_string()),
        EXIT_SUCCESS,
    );
    assert_contains(&preview["diff"], "+A");
    assert_eq!(sandbox.read_tree(), before);

    let response = sandbox.apply_request(request);
    assert_eq!(
        collect_field(&response["files"], "action"),
        ["modified", "deleted", "moved", "created"]
    );
    assert_eq!(
        [
            sandbox.read_file("a"),
            sandbox.read_file("moved/c"),
            sandbox.read_file("new/deep/n")
        ],
        ["A\n", "c\n", "n\n"]
    );
    assert_eq!(
        sandbox.list_changes("").len(),
        2,
        "the watcher must not record the daemon's own write as an external change"
    );

    sandbox.run_expecting_success(&format!("rollback {}", get_change_id(&response)));
    assert_eq!(sandbox.read_tree(), before);
}

#[test]
fn apply_does_not_overwrite_existing_file_without_hash() {
    let sandbox = Sandbox::new(&[("a", "a\n"), ("b", "b\n")]);
    sandbox.apply_expecting_error(
        json!({"path": "a", "op": "create", "content": ""}),
        "file_exists",
    );
    sandbox.apply_expecting_error(json!({"path": "a", "op": "move", "to": "b"}), "file_exists");
    sandbox.apply_expecting_error(
        json!({"path": "a/inner", "op": "create", "content": ""}),
        "file_exists",
    );
    sandbox.apply_expecting_error(
        json!({"path": "a", "op": "write", "content": ""}),
        "hash_required",
    );
}

#[test]
fn invalid_request_reports_cause() {
    let sandbox = Sandbox::new(&[("a", "a\n")]);

    for (request, expected_message) in [
        (r#"{"path": "a", "edits": ["#, "does not parse"),
        (r#"{"path": "a", "edits": []}"#, "no edit"),
        (
            r#"{"path": "a", "op": "delete", "contnet_hash": "1"}"#,
            "contnet_hash",
        ),
        (
            r#"{"path": "a", "op": "delete", "content_hash": "abc"}"#,
            "hex digits",
        ),
        (
            r#"{"path": "a", "edits": [{"target_string": "a"}]}"#,
            "replacement_string",
        ),
        (
            r#"{"path": "a", "edits": [{"start_line": 0, "replacement_string": ""}]}"#,
            "not a valid range",
        ),
    ] {
        let error = sandbox.apply_expecting_error(request, "invalid_request");
        assert_contains(&error["message"], expected_message);
    }
}

fn format_block(heading: &str, old: &str, new: &str) -> String {
    format!("{heading}\n```\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n```\n\n")
}

#[test]
fn search_replace_block_resolves_unusual_file_names() {
    for name in [
        ".editorconfig",
        "libz.so.1",
        "main.c++",
        "release notes",
        "a(1)",
        "Gemfile:",
    ] {
        let file_name = name.trim_end_matches(':');
        let sandbox = Sandbox::new(&[("app.py", "one\ntwo\nthree\n"), (file_name, "two\nthree\n")]);
        sandbox.apply_request(
            format_block("app.py", "one", "1")
                + &format_block(name, "two", "2")
                + &format_block("", "three", "3"),
        );
        assert_eq!(sandbox.read_file("app.py"), "1\ntwo\nthree\n", "{name}");
        assert_eq!(sandbox.read_file(file_name), "2\n3\n", "{name}");
    }

    let sandbox = Sandbox::new(&[("app.py", "one\ntwo\n"), ("Gemfile", "two\n")]);
    let request = format_block("app.py", "one", "1")
        + &format_block("Then the Gemfile needs it too:", "two", "2");
    sandbox.apply_expecting_error(request, "invalid_request");
}

#[test]
fn replace_detects_ambiguity_after_many_substring_matches() {
    let sandbox = Sandbox::new(&[(
        "a.py",
        &format!("id = 1\n{}id = 2\n", "valid = 0\n".repeat(10_500)),
    )]);
    let error = sandbox.run_expecting_error("replace a.py id key", "ambiguous_match");
    assert_eq!(error["details"]["conflicting_lines"], json!([1, 10_502]));
}

#[test]
fn edit_rejects_read_only_file_unless_allowed() {
    let sandbox = Sandbox::new(&[("a", "one\n")]).with_config("safe_ai_edits = \"off\"");
    sandbox.run_shell("chmod 444 a && belay watch");
    sandbox.run_expecting_error("replace a one two", "read_only");
    sandbox.apply_expecting_error(
        json!({"path": "a", "op": "write", "content": "", "content_hash": compute_hash("one\n")}),
        "read_only",
    );

    sandbox.run_expecting_success("replace a one two --allow read_only");
    assert_eq!(sandbox.read_file("a"), "two\n");

    sandbox.run_expecting_success("undo");
    assert_eq!(sandbox.read_file("a"), "one\n");
}

#[test]
fn file_not_found_error_names_confusable_characters() {
    let sandbox = Sandbox::new(&[("10\u{202f}AM/a", "one\n"), ("c\u{43e}st", "one\n")]);
    let request = build_edit_request("10 AM/a", "one", "two");
    let error = sandbox.apply_expecting_error(request, "file_not_found");
    assert_contains(&error["message"], "has U+202F");
    let error = sandbox.run_expecting_error("read cost", "file_not_found");
    assert_contains(&error["message"], "has U+043E");
}
