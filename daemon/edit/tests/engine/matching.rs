//! Target matching: the differences that are tolerated, and those that are rejected.

use super::*;

const FILE: &str = r#"class Oven:
    def bake_loaf(self, loaf, minutes=40):
        # Preheat first: it’s slow.
        self.temperature = max(self.temperature, 220)  # at least

        for step in loaf.schedule:
            self.wait(step.minutes)
        self.door.open()
        self.light.off()
        return loaf.finish("crust")
"#;

/// Each case is the same edit with a different inexact target.
#[test]
fn auto_match_preserves_file_bytes_when_formatting_differs() {
    let expected = FILE.replace(
        "            self.wait(step.minutes)\n",
        "            if step.due:\n                self.wait(step.seconds)\n",
    );
    let old = "            self.wait(step.minutes)";
    let new = "            if step.due:\n                self.wait(step.seconds)";
    let signature_line = "    def bake_loaf(self, loaf, minutes=40):";

    let comment = "        # Preheat first: it’s slow.";
    let assignment_line = "        self.temperature = max(self.temperature, 220)  # at least";
    let loop_line = "        for step in loaf.schedule:";
    let call_line = "        self.door.open()";
    let return_line = "        return loaf.finish(\"crust\")";
    let build_pair = |above: &[&str], below: &[&str]| {
        [old, new].map(|middle| [above, &[middle], below].concat().join("\n"))
    };

    let build_full_pair = || {
        build_pair(
            &[signature_line, comment, assignment_line, "", loop_line],
            &[call_line, "        self.light.off()", return_line],
        )
    };

    let build_variant = |from: &str, to: &str| build_full_pair().map(|text| text.replace(from, to));
    let add_line_numbers = |text: &String| {
        text.lines()
            .zip(2..)
            .map(|(line, n)| format!("{n:>6}\t{line}"))
            .collect::<Vec<_>>()
            .join("\n")
    };

    for (expected_note, [target, replacement]) in [
        (
            "indented 4 more",
            build_full_pair().map(|text| text.replace("\n    ", "\n")[4..].to_owned()),
        ),
        ("indented differently", build_variant("    ", "  ")),
        ("indented differently", build_variant("    ", "\t")),
        ("spacing", build_variant(", ", ",")),
        ("quotes", build_variant("’", "'")),
        ("quotes", build_variant("\"", "'")),
        ("blank lines", build_variant("\n\n", "\n")),
        ("blank lines", build_variant("open()", "open()\n")),
        (
            "line breaks",
            build_variant("self, loaf", "self,\n             loaf"),
        ),
        ("misspelled", build_variant("schedule", "shcedule")),
        ("misspelled", build_variant("step.minutes", "step.minuts")),
        ("omitted", build_variant(&format!("{comment}\n"), "")),
        ("omitted", build_variant("        self.light.off()\n", "")),
        (
            "reworded",
            build_variant("Preheat first: it’s slow.", "Warm it up"),
        ),
        (
            "different trailing comment",
            build_variant("  # at least", ""),
        ),
        (
            "placeholder",
            build_pair(
                &[signature_line, "        # ... existing code ...", loop_line],
                &[call_line],
            ),
        ),
        (
            "placeholders around",
            build_pair(
                &["# ... existing code ...", loop_line],
                &["# ... rest of the code ..."],
            ),
        ),
        (
            "line numbers",
            [
                add_line_numbers(&build_full_pair()[0]),
                build_full_pair()[1].clone(),
            ],
        ),
        (
            "line numbers",
            build_full_pair().each_ref().map(add_line_numbers),
        ),
        (
            "escaping",
            build_variant("\"", "\\\"").map(|text| text.replace('\n', "\\n")),
        ),
        (
            "indented 12 more",
            [
                "self.wait(step.minutes)".into(),
                "if step.due:\n    self.wait(step.seconds)".into(),
            ],
        ),
        (
            "indented 4 more",
            [
                build_full_pair()[0].replace("\n    ", "\n")[4..].into(),
                build_full_pair()[1].clone(),
            ],
        ),
    ] {
        for terminator in ["\n", "\r\n"] {
            let edited = run_request(
                "a.py",
                &FILE.replace('\n', terminator),
                &[],
                &build_replacement(&target, &replacement),
            );
            assert!(
                edited
                    .as_ref()
                    .is_ok_and(|output| output.notes[0].contains(expected_note)),
                "{expected_note}: {edited:?}\n{target}"
            );
            assert_eq!(
                assert_applied(edited),
                expected.replace('\n', terminator),
                "{expected_note}"
            );
        }
    }
}

#[test]
fn rewrite_preserves_operator_spacing_when_operand_changes() {
    for expected in [
        "total = round(net + tax(rate, 2))",
        "total = (net + tax(rate, 2))",
        "total = net.amount + tax(rate, 2)",
        "total = abs(net) + tax(rate, 2)",
        "total = net + self.tax(rate, 2)",
        "total = net + tax(rate, int(2))",
        "total[0] = net + tax(rate, 2)",
        "total = tax(rate, 2)",
    ] {
        let request = build_replacement("total=net+tax(rate,2)", &expected.replace(' ', ""));
        assert_eq!(
            assert_applied(run_request(
                "a.py",
                "total = net + tax(rate, 2)\n",
                &[],
                &request
            )),
            format!("{expected}\n")
        );
    }

    // No space comes between the two characters of a new sign.
    assert!(
        assert_applied(run_request(
            "a.py",
            "total = net\n",
            &[],
            &build_replacement("total=net", "total+=net")
        ))
        .contains("+= net")
    );
}

#[test]
fn auto_match_fails_when_content_differs() {
    let target = "        self.temperature = max(self.temperature, 220)  # at least\n\n        for step in loaf.schedule:";
    for (from, to) in [
        ("220", "230"),
        ("max", "min"),
        (" = ", " += "),
        ("max(self.temperature", "max(self.temperatures"),
        ("loaf", "roll"),
    ] {
        let inexact_target = target.replace(from, to);
        let error = assert_rejected(
            run_request(
                "a.py",
                FILE,
                &[],
                &build_replacement(
                    &inexact_target,
                    &inexact_target.replace("(self", "(1 + self"),
                ),
            ),
            ErrorCode::TargetNotFound,
        );
        assert!(
            error.details.text.unwrap().contains(target),
            "the error must include the file's text for a retry"
        );
        assert!(error.details.differences.unwrap()[0].contains(to));
    }

    for (file, inexact_target) in [
        (
            "config.get_timeout(client, 10)\n",
            "config.set_timeout(client, 10)",
        ),
        ("offset = window.size_x * 2\n", "offset = window.size_y * 2"),
        ("#ifndef OVEN_HAS_LIGHT\n", "#ifdef OVEN_HAS_LIGHT"),
        ("#elifdef OVEN_HAS_LIGHT\n", "#elifndef OVEN_HAS_LIGHT"),
        ("ifneq ($(OVEN_LIGHT),yes)\n", "ifeq ($(OVEN_LIGHT),yes)"),
        ("{$IFDEF OVEN_HAS_LIGHT}\n", "{$IFNDEF OVEN_HAS_LIGHT}"),
    ] {
        assert_rejected(
            run_request(
                "a.py",
                file,
                &[],
                &build_replacement(inexact_target, "pass"),
            ),
            ErrorCode::TargetNotFound,
        );
    }
}

#[test]
fn reworded_comment_requires_common_words_when_target_has_no_code() {
    let comment = |summary: &str| {
        format!(
            "}}\n\n/**\n * {summary}\n * @param {{string}} name The name of the oven.\n * @returns {{void}}\n"
        )
    };

    let file = format!(
        "function heat_oven() {{\n{} */\nfunction warn_user(name) {{}}\n",
        comment("Warn if the door is open.")
    );
    let edit = |summary| {
        run_request(
            "a.js",
            &file,
            &[],
            &build_replacement(&comment(summary), &comment(summary).replace("void", "bool")),
        )
    };
    assert_eq!(
        assert_applied(edit("Warn when the door is left open.")),
        file.replace("void", "bool")
    );
    assert_rejected(
        edit("Warn if no loaf has been put in."),
        ErrorCode::TargetNotFound,
    );
}

#[test]
fn auto_match_tolerates_typo_in_partial_line() {
    let file = "We leave at dawn, follow the northern ridge to the hut, and return by the lake.\n";
    let edited = run_request(
        "a.md",
        file,
        &[],
        &build_replacement(
            "follow the nothern ridge to the hut",
            "follow the nothern ridge to the summit",
        ),
    );
    assert_eq!(assert_applied(edited), file.replace("hut", "summit"));
}

#[test]
fn rewrite_uses_file_text_when_inexact_line_moves() {
    let file = "first_step()  \nsecond_step(argument)\nthird_step()\n";
    let edited = run_request(
        "a.py",
        file,
        &[],
        &build_replacement(
            "first_step()\nsecond_step(argumnet)\nthird_step()",
            "third_step()\nsecond_step(argumnet)\nfirst_step()",
        ),
    );
    assert_eq!(
        assert_applied(edited),
        "third_step()\nsecond_step(argument)\nfirst_step()  \n"
    );
}

#[test]
fn rewrite_keeps_quotes_paired() {
    assert_eq!(
        assert_applied(run_request(
            "a.js",
            "say(\"a\")\n",
            &[],
            &build_replacement("say('a')", "say('b')")
        )),
        "say(\"b\")\n"
    );
    assert_eq!(
        assert_applied(run_request(
            "a.js",
            "say(\"a\")\n",
            &[],
            &build_replacement("say('a')", "say('a' + 'b')")
        )),
        "say('a' + 'b')\n"
    );
}

#[test]
fn rewrite_fails_when_change_touches_omitted_line() {
    let file = "open_the_valve(main)\n# never on Sundays\nclose_the_valve(main)\n";
    let both = "open_the_valve(main)\nclose_the_valve(main)";
    assert_rejected(
        run_request("a.py", file, &[], &build_replacement(both, "pass")),
        ErrorCode::TargetNotFound,
    );
    assert_rejected(
        run_request(
            "a.py",
            file,
            &[],
            &build_replacement(both, "open_the_valve(main)\nwait()\nclose_the_valve(main)"),
        ),
        ErrorCode::TargetNotFound,
    );
}

#[test]
fn normalized_match_is_ambiguous_when_similar_block_has_target_indentation() {
    let file = "if ready:\n    start(engine)\n    speed = 6\n\ndef do_first():\n    if ready:\n        start(engine)\n        speed = 5\n";
    let request = build_replacement(
        "if ready:\n    start(engine)\n    speed = 5",
        "if ready:\n    start(engine)\n    speed = 7",
    );
    assert_eq!(
        assert_rejected(
            run_request("a.py", file, &[], &request),
            ErrorCode::AmbiguousMatch
        )
        .details
        .conflicting_lines,
        Some(vec![1, 6])
    );
}

#[test]
fn exact_match_applies_replacement_literally() {
    let edited = run_request(
        "a.py",
        "def do_first():\n    return 1\n",
        &[],
        &build_replacement("return 1", "return 1\n\ndef do_second():\n    return 2"),
    );
    assert_eq!(
        assert_applied(edited),
        "def do_first():\n    return 1\n\ndef do_second():\n    return 2\n"
    );
    assert_eq!(
        assert_applied(run_request(
            "a",
            "max_retries = 2\nretries = 2\n",
            &[],
            &build_replacement("retries = 2", "retries = 3")
        )),
        "max_retries = 2\nretries = 3\n"
    );
}

#[test]
fn apply_edits_preserves_single_byte_encoding() {
    let edit = |new: &str| {
        let request = belay_edit::parse_request(
            build_replacement("Größe", new).as_bytes(),
            Some(Path::new("a")),
        )
        .unwrap();
        let FileOperation::Edit(edits) = &request.files[0].operation else {
            panic!()
        };
        belay_edit::apply_edits(
            EditInput {
                path: Path::new("a"),
                bytes: b"Gr\xF6\xDFe\n",
                versions: &|_| None,
            },
            edits,
            belay_edit::RepeatPolicy::Reject,
        )
    };
    assert_eq!(edit("Maß €").unwrap().bytes, b"Ma\xDF \x80\n");
    assert!(
        assert_rejected(edit("尺寸"), ErrorCode::InvalidRequest)
            .message
            .contains("U+5C3A")
    );
}

#[test]
fn exact_match_keeps_trailing_whitespace_on_its_line() {
    for (file, old, new, expected) in [
        (
            "one\ntwo  \nend\n",
            "one\ntwo",
            "one\ntwo\nthree",
            "one\ntwo  \nthree\nend\n",
        ),
        (
            "one\r\ntwo\t\r\n",
            "one\ntwo",
            "1\ntwo\nthree",
            "1\r\ntwo\t\r\nthree\r\n",
        ),
        ("two  # why\n", "two", "two\nthree", "two  # why\nthree\n"),
        ("two  ", "two", "two\nthree", "two  \nthree"),
        ("two  \n", "two", "one\ntwo", "one\ntwo  \n"),
        ("two  \n", "two", "2", "2  \n"),
    ] {
        assert_eq!(
            assert_applied(run_request("a.md", file, &[], &build_replacement(old, new))),
            expected
        );
    }
}

#[test]
fn gutter_removal_preserves_numeric_keys() {
    let file = "names = {\n    1: 'one',\n}\n";
    let old = "2:     1: 'one',\n3: }";
    for (new, entries) in [
        (
            "    1: 'one',\n    2: 'two',\n}",
            "    1: 'one',\n    2: 'two',\n",
        ),
        (
            "2:     1: 'one',\n3:     2: 'two',\n4: }",
            "    1: 'one',\n    2: 'two',\n",
        ),
        ("    2: 'two',\n}", "    2: 'two',\n"),
    ] {
        assert_eq!(
            assert_applied(run_request("a.py", file, &[], &build_replacement(old, new))),
            format!("names = {{\n{entries}}}\n")
        );
    }
}

#[test]
fn exact_match_preserves_adjacent_lines_when_boundaries_differ() {
    let file = "if on:\n    a()\n    b()\n";
    for (old, new, expected) in [
        ("a()\n", "", "    b()\n"),
        ("a()\n    b()", "    a()\n    c()", "    a()\n    c()\n"),
        ("    a()\n", "    c()", "    c()\n    b()\n"),
        (
            "a()",
            "try:\n    a()\nfinally:\n    c()",
            "    try:\n        a()\n    finally:\n        c()\n    b()\n",
        ),
        ("a()\n", "c()", "    c()\n    b()\n"),
        (
            "a()\n    b()",
            "    if up:\n        a()\n        b()",
            "    if up:\n        a()\n        b()\n",
        ),
        // These differences are intentional.
        ("b()", "    c()", "    a()\n        c()\n"),
        (
            "a()\n    b()",
            "    a()\n        c()",
            "        a()\n        c()\n",
        ),
        ("b()", "    b()", "    a()\n        b()\n"),
        ("a()\n    ", "a(); ", "    a(); b()\n"),
        ("b()\n", "c()", "    a()\n    c()"),
    ] {
        assert_eq!(
            assert_applied(run_request("a.py", file, &[], &build_replacement(old, new))),
            format!("if on:\n{expected}"),
            "{old:?}"
        );
    }
}

/// Each target is similar to the file, and its replacement adds one line.
#[test]
fn auto_match_fails_when_block_is_only_similar() {
    let rule = "//------------------------------------------------\n";
    for (name, file, target) in [
        (
            "a.md",
            "Read this before you upgrade.\n\n# Removed features\n\n- the old parser\n",
            "Read this before you upgrade.\n\n# New features\n\n- the old parser\n",
        ),
        (
            "a.py",
            "def delete_users(db):\n    db.begin()\n    db.commit()\n",
            "def delete_user(db):\n    db.begin()\n    db.commit()\n",
        ),
        ("a.tsv", "7\tapple\n", "12\tapple\n"),
        (
            "a.js",
            &format!("}}\n{rule}// Full schema\n{rule}"),
            &format!("}}\n{rule}// Low-level parts\n{rule}"),
        ),
        (
            "a.rs",
            "/// It waits for the task to end.\n/// use tokio::{time, task};\n/// That is all there is to it.\n",
            "/// It waits for the task to end.\n/// use tokio::time;\n/// That is all there is to it.\n",
        ),
        (
            "a.py",
            "def run_query(self):\n    return execute(self.query)\n",
            "def run_query(self):\n    # Oracle lacks this,\n    # so ask twice.\n    return execute(self.query)\n",
        ),
        (
            "a.py",
            "connection = open_the_pool()\n# close it at once\n",
            "connection = open_the_pool()\n# never share this\n",
        ),
        (
            "a.js",
            "register(first_schema)\nregister(other_schema)\ncompile_all_schemas(strictly)\nlisten_on_port(8080)\nregister(first_schema)\nstop()\nstop()\ncompile_all_schemas(strictly)\nlisten_on_port(8080)\n",
            "register(first_schema)\ncompile_all_schemas(strictly)\nlisten_on_port(8080)\n",
        ),
    ] {
        assert_rejected(
            run_request(
                name,
                file,
                &[],
                &build_replacement(target, &format!("{target}more\n")),
            ),
            ErrorCode::TargetNotFound,
        );
    }

    let above = "theme=the_theme,\nword_wrap=word_wrap,\n";
    let omitted = "max_length=max_length,\n";
    let below = "suppress=suppress,\nmax_frames=max_frames,\n";
    let request = build_replacement(&[above, below].concat(), &[omitted, above, below].concat());
    assert_rejected(
        run_request("a.py", &[above, omitted, below].concat(), &[], &request),
        ErrorCode::TargetNotFound,
    );
}

#[test]
fn auto_match_tolerates_horizontal_rule_length() {
    let file = "| name | size  |\n|------|-------|\n| oak  | large |\n";
    let inexact_target = "| name | size |\n|---|---|\n| oak | large |\n";
    assert_eq!(
        assert_applied(run_request(
            "a.md",
            file,
            &[],
            &build_replacement(inexact_target, &inexact_target.replace("oak", "elm"))
        )),
        file.replace("oak", "elm")
    );
}

#[test]
fn matching_requires_exact_target_when_lines_end_in_cr() {
    assert_rejected(
        run_request(
            "a",
            "one\rtwo\rend\r",
            &[],
            &build_replacement("one\ntwo", "one\nmore\ntwo"),
        ),
        ErrorCode::TargetNotFound,
    );
    assert_eq!(
        assert_applied(run_request(
            "a",
            "one\rtwo\r",
            &[],
            &build_replacement("one\rtwo", "one\rmore\rtwo")
        )),
        "one\rmore\rtwo\r"
    );
}
