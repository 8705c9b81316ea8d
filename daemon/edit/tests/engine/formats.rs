//! Request parsing in each supported format.

use super::*;

const FILE: &str = "def do_first():\n    a = 1\n\n    return a\n";

#[test]
fn parse_request_accepts_same_edit_in_every_format() {
    let codex = "*** Begin Patch\n*** Update File: src/a.py\n@@ def do_first():\n-    a = 1\n+    a = 2\n*** End Patch\n";
    let unified = "--- a/src/a.py\n+++ b/src/a.py\n@@ -1,3 +1,3 @@\n def do_first():\n-    a = 1\n+    a = 2\n \n";
    let block = "<<<<<<< SEARCH\n    a = 1\n=======\n    a = 2\n>>>>>>> REPLACE\n";
    let call = json!({"file_path": "src/a.py", "old_string": "a = 1", "new_string": "a = 2", "replace_all": false});
    let requests = [
        codex.into(),
        codex.replace("@@ def do_first():", "@@ def do_first():\n@@ nothing such"),
        format!("cd src && apply_patch <<'EOF'\n{}EOF\n", codex.replace("src/", "")),
        unified.into(),
        unified.replace("-1,3 +1,3", "-40,9 +40,1"),
        unified.replace("-1,3 +1,3", "...").replace("\n \n", "\n\n     return a\n").replace(" def", "def"),
        format!(
            "From 0 Mon\nSubject: x\n---\n a | 2\n\ndiff --git a/src/a.py b/src/a.py\nindex 1..2 100644\n{unified}-- \n2.47\n"
        ),
        format!("src/a.py\n{block}"),
        format!("### `src/a.py`\n```python\n{block}```\n"),
        format!("src/a.py\n{}", block.replace("    a = ", "= ")),
        "<path>src/a.py</path>\n<diff>\n------- SEARCH\n    a = 1\n=======\n    a = 2\n+++++++ REPLACE\n</diff>\n"
            .into(),
        format!("src/a.py\n{}", block.replace("SEARCH\n", "SEARCH\n:start_line:2\n-------\n")),
        call.to_string(),
        format!("{:#}", json!({"name": "Edit", "input": call})),
        json!({"name": "edit", "arguments": call.to_string()}).to_string(),
        json!([{"filePath": "src/a.py", "oldString": "a = 1", "newString": "a = 2"}]).to_string(),
        json!({"command": "str_replace", "path": "src/a.py", "old_str": "a = 1", "new_str": "a = 2"}).to_string(),
        json!({"command": ["apply_patch", codex]}).to_string(),
        json!({"patchText": codex}).to_string(),
        json!({"path": "src/a.py", "diff": block}).to_string(),
        json!({"path": "src/a.py", "edits": [{"oldText": "a = 1", "newText": "a = 2"}], "dryRun": false}).to_string(),
    ];

    for request in requests {
        let with_prose = format!(
            "Sure! I changed it as you asked:\n\n````\n{request}\n````\n\nThat is all:\n- it is 2 now\n"
        );
        for request in [
            request.replace('\n', "\r\n"),
            format!("\u{feff}{request}"),
            with_prose,
        ] {
            let parsed = belay_edit::parse_request(request.as_bytes(), None).expect(&request);
            assert_eq!(parsed.files[0].path, Path::new("src/a.py"), "{request}");
            assert_eq!(
                assert_applied(run_request("", FILE, &[], &request)),
                FILE.replace('1', "2"),
                "{request}"
            );
        }
    }
}

#[test]
fn parse_request_fails_when_input_has_no_complete_edit() {
    for (request, expected_message) in [
        ("", "no edit"),
        (
            "I would change the function.\n```py\ndef do_first(): pass\n```\n",
            "no edit",
        ),
        ("*** Begin Patch\n*** End Patch\n", "no edit"),
        (
            "*** Begin Patch\n*** Update File: a\n@@\n-    a = 1\n+    a =",
            "truncated",
        ),
        (
            "a\n<<<<<<< SEARCH\n    a = 1\n=======\n    a =",
            "truncated",
        ),
        (
            "--- a/a\n+++ b/a\n@@ -1 +1 @@\n def do_first():\n",
            "changes nothing",
        ),
        ("--- a/a\n+++ b/a\n@@ ... @@\n+new\n", "where"),
        (
            "diff --git a/a b/a\nBinary files a/a and b/a differ\n",
            "binary",
        ),
        (&"[".repeat(100_000), "no edit"),
        (&"{\"input\":".repeat(1000), "does not parse"),
    ] {
        let message = belay_edit::parse_request(request.as_bytes(), None)
            .unwrap_err()
            .message;
        assert!(
            message.contains(expected_message),
            "{request:.80}: {message}"
        );
    }
}

#[test]
fn empty_search_block_fails_when_file_is_not_empty() {
    let block = "<<<<<<< SEARCH\n=======\nnew\n>>>>>>> REPLACE\n";
    assert_eq!(assert_applied(run_request("a", "", &[], block)), "new\n");
    assert_rejected(run_request("a", "old\n", &[], block), ErrorCode::FileExists);
}

#[test]
fn hunk_header_selects_among_duplicate_matches() {
    let file = "def do_first():\n    go()\ndef do_second():\n    go()\n";
    let patch = |head: &str, tail: &str| {
        format!(
            "*** Begin Patch\n*** Update File: a\n{head}\n-    go()\n+    stop()\n{tail}*** End Patch"
        )
    };

    for request in [
        patch("@@ def do_second():", ""),
        patch("@@ def do_second(...)", ""),
        patch("@@", "*** End of File\n"),
        "@@ -4 +4 @@\n-    go()\n+    stop()\n".into(),
    ] {
        assert_eq!(
            assert_applied(run_request("a", file, &[], &request)),
            "def do_first():\n    go()\ndef do_second():\n    stop()\n"
        );
    }
    assert_rejected(
        run_request("a", file, &[], &patch("@@", "")),
        ErrorCode::AmbiguousMatch,
    );
    assert_rejected(
        run_request("a", file, &[], "@@ -3 +3 @@\n-    go()\n+    stop()\n"),
        ErrorCode::AmbiguousMatch,
    );
    assert_rejected(
        run_request(
            "a",
            "def do_first():\n    go()\ndef do_second():\n    wait()\n",
            &[],
            &patch("@@ def do_second():", ""),
        ),
        ErrorCode::TargetNotFound,
    );

    let insertion =
        "*** Begin Patch\n*** Update File: a\n@@ def do_second():\n+    look()\n*** End Patch";
    assert_eq!(
        assert_applied(run_request("a", file, &[], insertion)),
        "def do_first():\n    go()\ndef do_second():\n    look()\n    go()\n"
    );
}

#[test]
fn hunk_does_not_match_partial_line() {
    assert_rejected(
        run_request(
            "a.py",
            "# remove(everything)\n",
            &[],
            "@@\n-remove(everything)\n",
        ),
        ErrorCode::TargetNotFound,
    );
}

#[test]
fn parse_request_fails_when_surrounding_text_contains_edit() {
    let diff = "--- a/a\n+++ b/a\n@@ -2 +2 @@\n-    a = 1\n+    a = 2\n";
    let block = "a.py\n<<<<<<< SEARCH\n    a = 1\n=======\n    a = 2\n>>>>>>> REPLACE\n";
    let codex = "*** Begin Patch\n*** Update File: a\n-    a = 1\n+    a = 2\n*** End Patch\n";
    let json = build_replacement("1", "2") + "\n";
    let mut requests = vec![
        (
            format!("{diff}And further down:\n-    return a\n+    return 0\n"),
            "belong to an edit",
        ),
        (
            format!("```\n{diff}```\n```diff\n- return a\n+ return 0\n```\n"),
            "belong to an edit",
        ),
        (
            format!("{block}{}", block.replace("SEARCH", "ORIGINAL")),
            "belong to an edit",
        ),
        (
            format!("{block}{}", block.replace("a.py", "Update b.py too.")),
            "a.py or for b.py",
        ),
        (
            r#"{"old_string": "1", "new_string": "2", "old_string": "f", "new_string": "g"}"#
                .into(),
            "duplicate key",
        ),
        (
            "@@ -1,4 +1,4 @@\n def do_first():\n-    a = 1\n+    a =".into(),
            "truncated",
        ),
    ];

    for (first, second) in [
        (diff, block),
        (block, diff),
        (codex, block),
        (diff, codex),
        (&json, diff),
    ] {
        requests.push((format!("```\n{first}```\n{second}"), "belong to an edit"));
    }

    for (request, expected_message) in requests {
        let message = belay_edit::parse_request(request.as_bytes(), Some(Path::new("a")))
            .unwrap_err()
            .message;
        assert!(message.contains(expected_message), "{request}: {message}");
    }
}

#[test]
fn hunk_applies_when_missing_prefixes_are_unambiguous() {
    for (diff, expected) in [
        (
            "@@\ndef do_first():\n    a = 1\n+    b = 2\n",
            FILE.replace("1\n", "1\n    b = 2\n"),
        ),
        (
            "@@\n     a = 1\n+    b = 2\n\n+    c = 3\n \n     return a\n",
            FILE.replace("1\n", "1\n    b = 2\n\n    c = 3\n"),
        ),
        (
            "@@\n def do_first():\n+    b = 2\n\n+    c = 3\n     a=1\n",
            FILE.replace(":\n", ":\n    b = 2\n\n    c = 3\n"),
        ),
        (
            "1. This:\n   ```diff\n   @@\n   -    a = 1\n   +    a = 2\n   ```\n",
            FILE.replace('1', "2"),
        ),
    ] {
        assert_eq!(
            assert_applied(run_request("a.py", FILE, &[], diff)),
            expected,
            "{diff}"
        );
    }

    for diff in [
        "@@ -4 +4,3 @@\n     return a\n+def do_second():\npass\n",
        "@@\n def do_first():\n     a = 1\n     # why\n+    b = 2\n \n     return a\n",
    ] {
        assert_rejected(
            run_request("a.py", FILE, &[], diff),
            ErrorCode::TargetNotFound,
        );
    }
}

#[test]
fn hunk_skips_lines_only_when_both_parts_are_unique() {
    let file = "a = 1\nb = 2\nc = 3\nd = 4\ne = 5\n";
    let diff = "@@ ... @@\n-a = 1\n+a = 0\n d = 4\n-e = 5\n+e = 0\n";
    assert_eq!(
        assert_applied(run_request("a.py", file, &[], diff)),
        file.replace(['1', '5'], "0")
    );
    assert_rejected(
        run_request("a.py", &format!("{file}d = 4\ne = 5\n"), &[], diff),
        ErrorCode::TargetNotFound,
    );
}

#[test]
fn parse_request_ignores_prose_that_resembles_diff_lines() {
    let diff = "--- a/a\n+++ b/a\n@@ -2,2 +2,2 @@\n-    a = 1\n+    a = 2";
    let block = |n: u8| {
        format!(
            "<<<<<<< SEARCH\n    a = {n}\n=======\n    a = {}\n>>>>>>> REPLACE\n",
            n + 1
        )
    };

    for request in [
        diff.into(),
        format!("{diff}\nEOF\n"),
        format!(
            "```diff\n{diff}\n```\n-   Fixed it\n-1 is gone\n- slower\n+ safer\n```sh\n-k save\n```\n"
        ),
        format!(
            "a.py\n{}>>>>>>> REPLACE\n\nAs in Node.js, `reply.json()` needs Python 3.11:\n{}",
            block(1).replace('2', "0"),
            block(0).replace('1', "2")
        ),
    ] {
        assert_eq!(
            assert_applied(run_request("a", FILE, &[], &request)),
            FILE.replace('1', "2"),
            "{request}"
        );
    }
}

#[test]
fn directory_diff_creates_and_deletes_files_with_epoch_dates() {
    let epoch = "1970-01-01 00:00:00.000000000 +0000";
    let now = "2027-01-04 09:00:00.000000000 +0000";
    let diff = format!(
        "--- x/a\t{epoch}\n+++ y/a\t{now}\n@@ -0,0 +1 @@\n+a\n--- x/b\t{now}\n+++ y/b\t{epoch}\n@@ -1 +0,0 @@\n-b\n"
    );
    let files = belay_edit::parse_request(diff.as_bytes(), None)
        .unwrap()
        .files;
    assert!(
        matches!(
            [&files[0].operation, &files[1].operation],
            [FileOperation::Create(_), FileOperation::Delete(Some(_))]
        ),
        "{files:?}"
    );

    let binary = format!("{diff}Binary files x/c and y/c differ\n");
    assert!(
        belay_edit::parse_request(binary.as_bytes(), None)
            .unwrap_err()
            .message
            .contains("binary")
    );
}

#[test]
fn parse_request_accepts_edits_as_json_strings() {
    let edit = json!({"target_string": "1", "replacement_string": "2"}).to_string();
    for edits in [json!([edit]), json!(edit), json!(json!([edit]).to_string())] {
        let request = json!({"edits": edits}).to_string();
        assert_eq!(
            assert_applied(run_request("a", "1\n", &[], &request)),
            "2\n"
        );
    }
    for edit in [
        r#"{"old": "1", "new": "2""#,
        r#"{"old": "1", "new": "2", "new": "3"}"#,
    ] {
        let request = json!({"edits": [edit]}).to_string();
        assert_rejected(
            run_request("a", "1\n", &[], &request),
            ErrorCode::InvalidRequest,
        );
    }
}
