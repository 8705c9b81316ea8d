//! Edits that were written for a previous version of the file, or that are already applied.

use super::*;

const BASE: &str = "def send_mail(letter):\n    stamp(letter)\n    weigh(letter)\n    post(letter, fast=False)\n    log(letter)\n";

fn build_request() -> String {
    build_replacement(BASE.trim_end(), &BASE.trim_end().replace("False", "True"))
}

#[test]
fn rebase_merges_when_adjacent_line_changed() {
    let current = BASE.replace("weigh", "measure");
    let edited = run_request("a.py", &current, &["unrelated\n", BASE], &build_request()).unwrap();
    assert!(
        edited.notes[0].contains("before change 101"),
        "{:?}",
        edited.notes
    );
    assert_eq!(assert_applied(Ok(edited)), current.replace("False", "True"));
    assert_rejected(
        run_request("a.py", &current, &[], &build_request()),
        ErrorCode::TargetNotFound,
    );
}

#[test]
fn rebase_conflicts_when_same_line_changed() {
    let conflict = assert_rejected(
        run_request(
            "a.py",
            &BASE.replace("False", "None"),
            &[BASE],
            &build_request(),
        ),
        ErrorCode::Conflict,
    );
    assert_eq!(conflict.details.change, Some(100));
    assert!(conflict.details.text.unwrap().contains("fast=None"));
}

#[test]
fn rebase_rejects_similar_block_when_target_was_deleted() {
    let between = "import mail\nimport time\n";
    let similar_block = BASE.replace("send", "send_later");
    let earlier = format!("{BASE}{between}{similar_block}");
    assert_rejected(
        run_request(
            "a.py",
            &format!("{between}{similar_block}"),
            &[&earlier],
            &build_request(),
        ),
        ErrorCode::Conflict,
    );

    let moved = format!("{between}{similar_block}");
    assert_rejected(
        run_request(
            "a.py",
            &moved,
            &[&format!("{BASE}{between}")],
            &build_request(),
        ),
        ErrorCode::Conflict,
    );

    let nested: String = BASE.lines().map(|line| format!("    {line}\n")).collect();
    let edited_text = format!("{}class Old:\n{nested}", BASE.replace("False", "True"));
    assert_rejected(
        run_request(
            "a.py",
            &edited_text,
            &[&format!("{BASE}class Old:\n{nested}")],
            &build_request(),
        ),
        ErrorCode::AlreadyApplied,
    );
}

#[test]
fn repeated_edit_is_rejected_until_reverted() {
    let insertion = build_replacement("    stamp(letter)", "    stamp(letter)\n    seal(letter)");
    for request in [build_request(), insertion] {
        let edited_text = assert_applied(run_request("a.py", BASE, &[], &request));
        assert_eq!(
            assert_rejected(
                run_request("a.py", &edited_text, &[BASE], &request),
                ErrorCode::AlreadyApplied
            )
            .details
            .change,
            Some(100)
        );
        assert_eq!(
            assert_applied(run_request("a.py", BASE, &[&edited_text, BASE], &request)),
            edited_text
        );
    }
}

#[test]
fn repeated_diff_does_not_apply_to_next_copy() {
    let file = "a\nx = 1\nb\na\nx = 1\nb\n";
    let diff = "@@ -1,3 +1,3 @@\n a\n-x = 1\n+x = 2\n b\n";
    let edited_text = assert_applied(run_request("a.py", file, &[], diff));
    assert_rejected(
        run_request("a.py", &edited_text, &[file], diff),
        ErrorCode::AlreadyApplied,
    );
}

#[test]
fn rebase_uses_current_indentation_when_file_was_reindented() {
    let current = BASE.replace("    ", "\t");
    assert_eq!(
        assert_applied(run_request("a.py", &current, &[BASE], &build_request())),
        current.replace("False", "True")
    );
}

#[test]
fn edits_of_one_request_fail_only_when_changes_overlap() {
    let edits = |second: &str| {
        let second = json!({"old_string": "    stamp(letter)\n    weigh(letter)\n    post(letter, fast=False)", "new_string": second});
        json!({"edits": [{"old_string": "stamp(letter)", "new_string": "frank(letter)"}, second]})
            .to_string()
    };

    let edited = run_request(
        "a.py",
        BASE,
        &[],
        &edits("    stamp(letter)\n    weigh(letter)\n    post(letter)"),
    );
    assert_eq!(
        assert_applied(edited),
        BASE.replace("stamp", "frank").replace(", fast=False", "")
    );

    let overlapping = run_request(
        "a.py",
        BASE,
        &[],
        &edits("    weigh(letter)\n    post(letter, fast=False)"),
    );
    assert!(
        assert_rejected(overlapping, ErrorCode::InvalidRequest)
            .message
            .contains("overlaps")
    );
}

#[test]
fn hinted_edit_conflicts_when_only_duplicate_remains() {
    let original = "def do_a():\n    x = 1\n\ndef do_b():\n    x = 1\n";
    for request in [
        "*** Begin Patch\n*** Update File: a.py\n@@ def do_a():\n-    x = 1\n+    x = 2\n*** End Patch".into(),
        "@@ -2 +2 @@\n-    x = 1\n+    x = 2\n".into(),
        "<<<<<<< SEARCH\n:start_line:2\n-------\n    x = 1\n=======\n    x = 2\n>>>>>>> REPLACE\n".into(),
        json!({"old_string": "x = 1", "new_string": "x = 2", "before_context": "def do_a():"}).to_string(),
        build_replacement("2:     x = 1", "    x = 2"),
    ] {
        assert_rejected(run_request("a.py", &original.replacen('1', "5", 1), &[original], &request), ErrorCode::Conflict);
        let (original, current) = (&original[..22], format!("import os\n{}", &original[..22]));
        assert_eq!(assert_applied(run_request("a.py", &current, &[original], &request)), current.replace('1', "2"), "{request}");
    }
}

#[test]
fn rebase_conflicts_when_target_was_commented_out() {
    let current = BASE.replace("weigh", "# weigh");
    let request = build_replacement("weigh(letter)", "weigh(parcel)");
    assert_rejected(
        run_request("a.py", &current, &[BASE], &request),
        ErrorCode::Conflict,
    );
    assert_eq!(
        assert_applied(run_request("a.py", &current, &[], &request)),
        current.replace("weigh(letter)", "weigh(parcel)")
    );
}

#[test]
fn repeated_replace_all_is_rejected_when_replacement_contains_target() {
    let request =
        json!({"old_string": "letter", "new_string": "letter_id", "replace_all": true}).to_string();
    let edited_text = assert_applied(run_request("a.py", BASE, &[], &request));
    assert_rejected(
        run_request("a.py", &edited_text, &[BASE], &request),
        ErrorCode::AlreadyApplied,
    );
}

#[test]
fn repeated_formatting_edit_is_rejected() {
    for edited_text in [
        BASE.replace("    weigh", "        weigh"),
        BASE.replace("\n    ", "\n\n    "),
    ] {
        let request = build_replacement(BASE.trim_end(), edited_text.trim_end());
        assert_eq!(
            assert_rejected(
                run_request("a.py", &edited_text, &[BASE], &request),
                ErrorCode::AlreadyApplied
            )
            .details
            .change,
            Some(100)
        );
        assert_rejected(
            run_request("a.py", &edited_text, &[], &request),
            ErrorCode::AlreadyApplied,
        );
    }
}

#[test]
fn diff_applies_when_target_moved() {
    let moved = "import mail\n";
    let rest = "one()\ntwo()\nthree()\nfour()\n";
    let edited = run_request(
        "a.py",
        &[rest, moved].concat(),
        &[&[moved, rest].concat()],
        "@@ -1 +1 @@\n-import mail\n+import post\n",
    );
    assert_eq!(assert_applied(edited), [rest, "import post\n"].concat());
}

#[test]
fn rebase_conflicts_when_replaced_line_was_extended() {
    let original = "import a\nwait = 30\n";
    let current = "import a, b\nwait = 30.5\n";
    let request = build_replacement("import a", "import a\nimport os");
    assert_eq!(
        assert_applied(run_request("a.py", current, &[original], &request)),
        "import a, b\nimport os\nwait = 30.5\n"
    );
    for (old, new) in [("import a", ""), ("wait = 30", "wait = 60")] {
        assert_rejected(
            run_request("a.py", current, &[original], &build_replacement(old, new)),
            ErrorCode::Conflict,
        );
    }
}

#[test]
fn repeated_whitespace_insertion_is_rejected() {
    for request in [
        build_replacement("    log(letter)", "\n    log(letter)"),
        build_replacement("    log(letter)", "        log(letter)"),
    ] {
        let edited_text = assert_applied(run_request("a.py", BASE, &[], &request));
        assert_rejected(
            run_request("a.py", &edited_text, &[BASE], &request),
            ErrorCode::AlreadyApplied,
        );
    }
}

#[test]
fn rebase_conflicts_when_target_was_deleted_beside_similar_block() {
    let block =
        "def load(path):\n    text = read(path, 'utf-8')\n    return parse(text, strict=True)\n";
    let similar_block = block.replace("load", "load_async");
    let rest = format!("import os\nimport re\nimport sys\n\n{similar_block}");
    let original = format!("{block}{rest}");
    let request = build_replacement(block, &block.replace("True", "False"));
    assert_rejected(
        run_request("a.py", &rest, &[&original], &request),
        ErrorCode::Conflict,
    );
}
