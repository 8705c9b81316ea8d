//! The edits that each guard reports, and similar edits that it accepts.

use super::*;

const PARAGRAPH: &str =
    "The ferry leaves the harbour at seven and reaches the island shortly before noon.";
const CODE: &str = "def load_rows(path):\n    with open(path) as handle:\n        rows = handle.readlines()\n    return [parse(row) for row in rows]\n";

fn write_content(name: &str, old: &str, new: &str) -> Result<EditOutput, RequestError> {
    run_request(
        name,
        old,
        &[],
        &json!({"op": "write", "content": new}).to_string(),
    )
}

#[test]
fn duplicate_guard_reports_repeated_prose() {
    let old = format!("# Trip\n\n{PARAGRAPH}\n\nBring a coat.\n");
    let revision = "The ferry leaves the harbour at seven and gets to the island just before noon.";
    for new in [
        old.replace("\n\nBring", &format!("\n\n{revision}\n\nBring")),
        format!("{old}\n{PARAGRAPH}\n"),
        old.replace("noon.", &format!("noon. {PARAGRAPH}")),
        format!("{old}\n# Trip\n\nAll new.\n"),
    ] {
        assert_rejected(
            write_content("a.md", &old, &new),
            ErrorCode::DuplicateDetected,
        );
    }
    assert_applied(write_content(
        "a.md",
        &old,
        &old.replace(PARAGRAPH, revision),
    ));
    assert_applied(write_content(
        "a.md",
        &old,
        &format!("{old}\n## Return\n\n{PARAGRAPH}\n"),
    ));
}

#[test]
fn duplicate_guard_reports_repeated_definition() {
    let header_only = build_replacement(
        "def load_rows(path):",
        &CODE.replace("(path):", "(path, strict):"),
    );
    for request in [
        header_only,
        build_replacement("in rows]", &format!("in rows]\n\n{CODE}")),
        build_replacement(
            "in rows]",
            "in rows]\n\ndef load_rows(path):\n    return []",
        ),
    ] {
        assert_rejected(
            run_request("a.py", CODE, &[], &request),
            ErrorCode::DuplicateDetected,
        );
    }
    assert_applied(write_content(
        "a.py",
        CODE,
        &format!("{CODE}\n{}", CODE.replace("load", "reload")),
    ));
    assert_applied(write_content(
        "a.py",
        &format!("{CODE}{CODE}"),
        &format!("import os\n{CODE}{CODE}"),
    ));
    let stub = "@overload\ndef load_rows(\n    path: str, encoding: str\n) -> list[Row]: ...\n";
    assert_applied(write_content("a.py", stub, &format!("{stub}{stub}")));
}

#[test]
fn duplicate_guard_reports_repeated_neighbor_line() {
    let lines =
        |new: &str| json!({"edits": [{"start_line": 2, "replacement_string": new}]}).to_string();
    let file = "if (open) {\n  shut();\n}\n";
    assert_rejected(
        run_request("a.js", file, &[], &lines("if (open) {\n  lock();")),
        ErrorCode::DuplicateDetected,
    );
    assert_rejected(
        run_request("a.js", file, &[], &lines("  lock();\n}")),
        ErrorCode::DuplicateDetected,
    );
    assert_applied(run_request(
        "a.js",
        file,
        &[],
        &lines("  shut();\n}\nif (dark) {\n}\nif (late) {"),
    ));
}

#[test]
fn split_token_guard_reports_changed_partial_word() {
    assert_rejected(
        run_request(
            "a.py",
            "counter += 1\n",
            &[],
            &build_replacement("count", "total"),
        ),
        ErrorCode::SplitToken,
    );
    assert_eq!(
        assert_applied(run_request(
            "a.py",
            "counter += 1\n",
            &[],
            &build_replacement("ter += 1", "ter += 2")
        )),
        "counter += 2\n"
    );

    let all =
        json!({"old_string": "count", "new_string": "total", "replace_all": true}).to_string();
    assert_eq!(
        assert_applied(run_request("a.py", "counter += 1\n", &[], &all)),
        "totaler += 1\n"
    );
}

#[test]
fn placeholder_guard_reports_placeholder_that_replaces_code() {
    for line in [
        "# ... existing code ...",
        "// rest of the function remains unchanged",
        "/* … */",
        "...",
        "<!-- existing content -->",
        "# (unchanged)",
    ] {
        assert_rejected(
            write_content("a.py", CODE, &format!("def load_rows(path):\n    {line}\n")),
            ErrorCode::Placeholder,
        );
    }
    assert_applied(write_content(
        "a.py",
        "def do_first():\n    pass\n",
        "def do_first():\n    ...\n",
    ));
    assert_applied(write_content(
        "a.py",
        CODE,
        "def load_rows(path):\n    # Other formats are read elsewhere...\n    return []\n",
    ));
}

#[test]
fn edit_markers_guard_reports_markers_and_line_numbers() {
    let numbered: String = CODE
        .lines()
        .zip(1..)
        .map(|(line, n)| format!("{n}: {line}\n"))
        .collect();
    for new in [
        format!("{CODE}>>>>>>> REPLACE\n"),
        format!("<<<<<<< HEAD\n{CODE}"),
        format!("{CODE}=======\n"),
        numbered,
    ] {
        assert_rejected(write_content("a.py", CODE, &new), ErrorCode::EditMarkers);
    }
    assert_applied(write_content(
        "a.md",
        "Use:\n",
        "Use:\n```\n<<<<<<< SEARCH\n```\nHeading\n=======\n",
    ));
    assert_applied(write_content(
        "a.py",
        "names = {\n}\n",
        "names = {\n    2: 'two',\n    3: 'three',\n}\n",
    ));
    assert_applied(write_content("a.tsv", "", "1\tone\n2\ttwo\n"));
}

#[test]
fn guards_report_escapes_prefixes_and_placeholders_in_replacement() {
    let file = "def do_first():\n    start()\n    stop()\n";
    for new in [
        "    start()\\n    wait()",
        "    start()\n+    wait()",
        "    start(\"\u{8}egin\")",
    ] {
        assert_rejected(
            run_request("a.py", file, &[], &build_replacement("    start()", new)),
            ErrorCode::EditMarkers,
        );
    }

    for new in [
        "# keep existing logic",
        "# [previous code here]",
        "# <snip>",
        "pass  # ... existing code ...",
        "\"\"\"... rest unchanged ...\"\"\"",
        "# ... 其余代码不变 ...",
    ] {
        assert_rejected(
            run_request("a.py", file, &[], &build_replacement("start()", new)),
            ErrorCode::Placeholder,
        );
    }
    assert_eq!(
        assert_applied(run_request(
            "a.py",
            "say('start')\n",
            &[],
            &build_replacement("start", "start\\nstop")
        )),
        "say('start\\nstop')\n"
    );
}

#[test]
fn placeholder_guard_reports_truncation_notice() {
    let old = format!("import os\n{CODE}");
    for notice in [
        "[Showing lines 1-20 of 60. Use offset=21 to continue.]",
        "(File has more lines. Use 'offset' parameter to read beyond line 2000)",
        "... [123 lines truncated] ...",
        "[... omitted 100 of 356 lines ...]",
        "…1234 tokens truncated…",
        "<response clipped>",
    ] {
        for name in ["a.py", "test_a.py", "a.md"] {
            let new = format!("import os\n{notice}\n");
            assert_rejected(write_content(name, &old, &new), ErrorCode::Placeholder);
        }
        for mention in [
            format!("{old}print(\"{notice}\")\n"),
            format!("{old}# The tool prints {notice} here.\n"),
            format!("{old}NOTICE = '''\n{notice}\n'''\n"),
        ] {
            assert_applied(write_content("a.py", &old, &mention));
        }
        assert_applied(write_content(
            "a.md",
            "Output:\n",
            &format!("Output:\n\n{notice}\n"),
        ));
    }

    let line = PARAGRAPH.repeat(3);
    let truncated = format!("{}... [truncated]\n", &line[..100]);
    assert_rejected(
        write_content("a.txt", &line, &truncated),
        ErrorCode::Placeholder,
    );
}

#[test]
fn edit_markers_guard_reports_tool_call_tags() {
    for element in ["content", "invoke", "tool_call", "ns:parameter"] {
        let tag = format!("</{element}>");
        for (name, new) in [
            ("a.py", format!("{CODE}{tag}\n")),
            ("a.py", format!("{tag}\n{CODE}")),
            ("test_a.py", format!("{CODE}{tag}\n")),
            ("a.js", format!("start();{tag}")),
            ("a.md", format!("{PARAGRAPH}\n{tag}\n")),
        ] {
            assert_rejected(write_content(name, "", &new), ErrorCode::EditMarkers);
        }
        for (name, new) in [
            ("a.py", format!("{CODE}# Removes {tag}\n")),
            ("a.py", format!("FOOTER = '''\n{tag}\n'''\n")),
            ("a.xml", format!("<{element} id=\"1\">\n{tag}\n")),
            ("a.md", format!("It ends with:\n```\n{tag}\n```\n")),
            ("a.md", format!("It ends with {tag}\n")),
        ] {
            assert_applied(write_content(name, "", &new));
        }
    }
}

#[test]
fn placeholder_guard_reports_mask_over_value() {
    let old = "token = \"f3a9c1d07b\"\nport = 80\n";
    for mask in [
        "[REDACTED]",
        "<redacted:api-key>",
        "***MASKED***",
        "f3a*****",
    ] {
        let new = old.replace("f3a9c1d07b", mask).replace("80", "81");
        for name in [".env", "settings.py"] {
            assert_rejected(write_content(name, old, &new), ErrorCode::Placeholder);
        }
        for name in ["a.md", "tests/settings.py", ".env.example"] {
            assert_applied(write_content(name, old, &new));
        }
        assert_applied(write_content(
            "a.py",
            old,
            &format!("{old}mask = \"{mask}\"\n"),
        ));
    }
    for old in ["log(token)\n", "log(\"${token}\")\n", "log(\"<masked>\")\n"] {
        assert_applied(write_content("a.js", old, "log(\"[REDACTED]\")\n"));
    }
}

#[test]
fn guards_accept_placeholder_in_code_sample() {
    let old = format!("# Design\n\n```python\n{CODE}```\n");
    let new = old.replace(CODE, "class Options:\n    # ... existing fields\n");
    assert_applied(write_content("a.md", &old, &new));
}

#[test]
fn guards_accept_fence_that_gains_language() {
    for sample in [
        "```shell\nmake install PREFIX=/usr/local\n```\n\n".to_owned(),
        format!("{PARAGRAPH}\n```shell\nmake\n```\n\nOr, on the second machine:\n\n"),
    ] {
        let old = format!("{sample}{}", sample.replace("shell", ""));
        assert_applied(write_content("a.md", &old, &sample.repeat(2)));
    }

    let request = build_replacement("Run:\n```", "Run:\n```markdown");
    assert_eq!(
        assert_applied(run_request(
            "a.md",
            "Run:\n```\nmarkdown a.md\n```\n",
            &[],
            &request
        )),
        "Run:\n```markdown\nmarkdown a.md\n```\n"
    );
}

#[test]
fn duplicate_guard_reports_revised_insertion() {
    let base = "import os\nstart()\n";
    let insert = |earlier: &str, later: &str, versions: &[&str]| {
        let request = build_replacement("import os", &format!("import os\n{later}"));
        run_request(
            "a.py",
            &format!("import os\n{earlier}\nstart()\n"),
            versions,
            &request,
        )
    };
    let block = "if not os.path.exists(path):\n    log('missing input file')\n    sys.exit(1)";
    for (earlier, later) in [
        (block, &*block.replace("exit(1)", "exit(2)")),
        (block, &format!("# Check the input.\n{block}")),
        ("MAX_RETRIES = 3", "MAX_RETRIES = 5"),
        ("log('starting server')", "log('starting the server')"),
    ] {
        assert_rejected(
            insert(earlier, later, &[base]),
            ErrorCode::DuplicateDetected,
        );
    }

    assert_applied(insert("MAX_RETRIES = 3", "MAX_RETRIES = 5", &[]));
    for (earlier, later) in [
        (block, &*block.replace("(path)", "(cache)")),
        ("MAX_RETRIES = 3", "MAX_WORKERS = 3"),
        (
            "from app.models import User",
            "from app.models import Order",
        ),
    ] {
        assert_applied(insert(earlier, later, &[base]));
    }
}

#[test]
fn duplicate_guard_accepts_equalized_siblings_and_moved_definition() {
    let overloads = "  path: string,\n  first(options: Options): Result;\nget<A>(\n  path: string,\n  first(options: Options): Result;\nget<B>(\n";
    let point = "struct Point {\n    x: u32,\n}\n\n";
    let rest = format!("impl Seed {{\n    fn new() {{}}\n}}\n\n{point}");
    for (name, old, new) in [
        (
            "a.ts",
            overloads.to_owned(),
            overloads.replace("<A>", "<C>").replace("<B>", "<C>"),
        ),
        ("a.rs", rest.clone(), format!("{point}{rest}")),
    ] {
        let violations = belay_edit::run_guards(name.as_ref(), old.as_bytes(), new.as_bytes());
        assert!(violations.is_empty(), "{violations:?}");
    }
}
