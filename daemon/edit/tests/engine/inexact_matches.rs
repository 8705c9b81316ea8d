//! The checks on a target that does not match exactly, and the diagnostics for one that appears to.

use super::*;

fn replace_text(name: &str, file: &str, old: &str, new: &str) -> Result<EditOutput, RequestError> {
    run_request(name, file, &[], &build_replacement(old, new))
}

#[test]
fn inexact_match_fails_when_changed_string_differs_in_whitespace() {
    for (file, old, new) in [
        (
            "parts = line.split(\"  \")\n",
            "line.split(\" \")",
            "line.rsplit(\" \")",
        ),
        (
            "text = ''.join(parts)\n",
            "text = ' '.join(parts)",
            "text = ' '.join(words)",
        ),
        ("say('a\tb')\n", "say('a b')", "say('a c')"),
    ] {
        let error = assert_rejected(
            replace_text("a.py", file, old, new),
            ErrorCode::TargetNotFound,
        );
        assert!(error.message.contains("the string at line 1"), "{error:?}");
    }
}

#[test]
fn inexact_match_preserves_unchanged_string() {
    let output = replace_text(
        "a.py",
        "a = 'x,  y'\nb = 1\n",
        "a = 'x, y'\nb = 1",
        "a = 'x, y'\nb = 2",
    )
    .unwrap();
    assert!(output.notes[0].contains("unchanged string at line 1"));
    assert_eq!(assert_applied(Ok(output)), "a = 'x,  y'\nb = 2\n");
    assert_eq!(
        assert_applied(replace_text(
            "a.py",
            "a = '5\u{a0}km'\n",
            "a = '5 km'",
            "b = '5 km'"
        )),
        "b = '5\u{a0}km'\n"
    );
}

#[test]
fn inexact_match_fails_when_new_string_would_gain_whitespace() {
    assert_rejected(
        replace_text("a.py", "show(x, y)\n", "show(x,y)", "show('x,y')"),
        ErrorCode::TargetNotFound,
    );
}

#[test]
fn inexact_match_fails_when_it_adds_syntax_error() {
    // The target has one line where the file has two, and the file's line break would end the new comment.
    let error = assert_rejected(
        replace_text(
            "a.js",
            "start(first,\n  second);\n",
            "start(first, second);",
            "// start(first, second);",
        ),
        ErrorCode::TargetNotFound,
    );
    assert!(error.message.contains("syntax error"), "{error:?}");
}

#[test]
fn inexact_match_fails_when_replacement_has_syntax_error() {
    let script = "function run() {\n  start(1, 2);\n}\n";
    for (name, file, old, new) in [
        ("a.js", script, "start(1,2);", "if (ready) { start(1,2);"),
        ("a.ts", script, "start(1,2);", "start(wrap(1,2);"),
        ("a.js", script, "function run(){", "function run(a{"),
        ("a.py", "if a == 1:\n    b\n", "if a==1:", "if a==2"),
        ("a.json", "{\"a\": 1, \"b\": 2}\n", "\"a\":1,", "\"a\":3"),
    ] {
        let error = assert_rejected(
            replace_text(name, file, old, new),
            ErrorCode::TargetNotFound,
        );
        assert!(error.message.contains("syntax error"), "{error:?}");
    }
    assert_applied(replace_text("a.js", script, "start(1, 2);", "start(1, 2;"));
}

#[test]
fn inexact_match_succeeds_when_later_edit_must_complete_it() {
    let file = "queue(() => {\n  start(1, 2);\n  stop();\n});\n";
    let [old, new] = [
        "queue(() => {\n  start(1,2);",
        "queue(async () => {\n  try {\n  start(1,2);",
    ];
    assert_eq!(
        assert_applied(replace_text("a.js", file, old, new)),
        "queue(async () => {\n  try {\n  start(1, 2);\n  stop();\n});\n"
    );
}

#[test]
fn not_found_error_names_confusable_characters() {
    for (file, old, expected) in [
        (
            "[a]\nicon = \"\u{e725} \"\n",
            "icon = \" \"",
            "line 2 has U+E725",
        ),
        ("c\u{43e}st = 1\n", "cost", "line 1 has U+043E"),
        ("run(a);\n", "run(a)\u{ff1b}", "the target has U+FF1B"),
    ] {
        let error = assert_rejected(
            replace_text("a.toml", file, old, "x"),
            ErrorCode::TargetNotFound,
        );
        assert!(
            error.details.differences.unwrap()[0].starts_with(expected),
            "{expected}"
        );
    }
}
