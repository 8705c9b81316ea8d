//! Merges of our change into a version with each kind of later change.

use std::path::Path;

use belay_merge::{ConflictCause, MergeOptions, MergeReport, merge_texts};

fn merge_file(file_name: &str, versions: [&str; 3]) -> MergeReport<String> {
    merge_texts(Path::new(file_name), versions, &MergeOptions::default())
}

/// `versions` are base, ours and theirs.
#[track_caller]
fn assert_merged(file_name: &str, versions: [&str; 3], expected: &str, expected_note: &str) {
    let report = merge_file(file_name, versions);
    assert_eq!(report.list_conflicts().next(), None);
    assert_eq!(report.content, expected);
    assert_eq!(
        report.describe_adaptations().unwrap_or_default(),
        expected_note
    );
}

#[track_caller]
fn assert_conflict(file_name: &str, versions: [&str; 3], expected: ConflictCause) {
    let report = merge_file(file_name, versions);
    assert_eq!(
        report.list_conflicts().next().map(|(_, cause)| cause),
        Some(&expected),
        "{}",
        report.content
    );
    assert_eq!(report.content, versions[2]);
}

/// Asserts that merging through `transform` gives the transformed text of ours.
#[track_caller]
fn assert_commutes(
    file_name: &str,
    [base, ours]: [&str; 2],
    transform: impl Fn(&str) -> String,
    expected_note: &str,
) {
    assert_merged(
        file_name,
        [base, ours, &transform(base)],
        &transform(ours),
        expected_note,
    );
}

const BASE: &str = "def load(path):\n    raw_text = read(path)\n    return parse(raw_text, strict=True)\n\ndef save(path):\n    write(path, 1)\n    close(path)\n";
const OURS: &str = "def load(path):\n    raw_text = read(path)\n    if not raw_text:\n        return None\n    return parse(raw_text)\n\ndef save(path):\n    write(path, 1)\n    close(path)\n";

#[test]
fn restored_lines_take_current_names_indentation_and_line_endings() {
    let versions = [BASE, OURS];
    assert_commutes(
        "a.py",
        versions,
        |text| text.replace("raw_text", "source"),
        "the rename of `raw_text` to `source`",
    );
    assert_commutes(
        "a.py",
        versions,
        |text| text.replace("    ", "\t"),
        "new indentation",
    );
    assert_commutes(
        "a.py",
        versions,
        |text| text.replace('\n', "\r\n"),
        "new line endings",
    );
    let wrap_in_class = |text: &str| {
        format!(
            "class A:\n    {}",
            text.trim_end()
                .replace('\n', "\n    ")
                .replace("\n    \n", "\n\n")
        ) + "\n"
    };
    assert_commutes("a.py", versions, wrap_in_class, "new indentation");
}

#[test]
fn rename_applies_only_in_its_block() {
    let other = "\ndef show(raw_text):\n    print(raw_text)\n";
    let rename = |text: &str| text.replace("raw_text", "source") + other;
    let versions = [
        &*(BASE.to_owned() + other),
        &*(OURS.to_owned() + other),
        &*rename(BASE),
    ];
    assert_merged(
        "a.py",
        versions,
        &rename(OURS),
        "the rename of `raw_text` to `source`",
    );
}

#[test]
fn our_rename_applies_to_later_uses() {
    let versions = [
        "def new_name():\n    pass\n\nnew_name()\n",
        "def old_name():\n    pass\n\nold_name()\n",
        "def new_name():\n    pass\n\nnew_name()\n\nx = new_name\n",
    ];
    assert_merged(
        "a.py",
        versions,
        "def old_name():\n    pass\n\nold_name()\n\nx = old_name\n",
        "the rename of `new_name` to `old_name`",
    );
}

#[test]
fn hunk_follows_moved_block() {
    let swap_functions = |text: &str| {
        let (first, second) = text.split_once("\n\n").unwrap();
        format!("{second}    flush(path)\n\n{first}\n")
    };
    let base = BASE.to_owned() + "    a()\n    b()\n";
    let ours = OURS.to_owned() + "    a()\n    b()\n";
    assert_commutes("a.py", [&base, &ours], swap_functions, "a move");
}

#[test]
fn hunk_is_found_in_reformatted_code() {
    let versions = [
        "function f(a) {\n  return a.first + a.second\n    + g('new', a)\n}\n",
        "function f(a) {\n  return a.first + a.second\n    + g('old')\n}\n",
        "function f(a) {\n  return (\n    a.first +\n    a.second +\n    g(\n      \"new\",\n      a,\n    )\n  );\n}\n",
    ];
    assert_merged("a.js", versions, versions[1], "reformatting");
}

#[test]
fn restored_prose_takes_current_width() {
    let versions = [
        "one two three four five six new eight nine ten\neleven twelve\n",
        "one two three four five six seventh eight nine ten\neleven twelve\n",
        "one two three four\nfive six new eight\nnine ten eleven\ntwelve\n",
    ];
    assert_merged(
        "a.md",
        versions,
        "one two three four\nfive six seventh\neight nine ten\neleven twelve\n",
        "reformatting",
    );
}

#[test]
fn independent_edits_of_one_line_are_both_kept() {
    let versions = ["x = send(host, 30)\n", "x = send(host, 10)\n"];
    assert_commutes(
        "a.py",
        versions,
        |text| text.replace("host", "address"),
        "an edit on the same line",
    );
    assert_commutes(
        "a.py",
        versions,
        |text| text.replace('\n', "  # seconds\n"),
        "an edit on the same line",
    );
}

#[test]
fn import_lists_are_merged_by_name() {
    let note = "changes to the same imports";
    assert_merged(
        "a.py",
        [
            "from m import a, c\n",
            "from m import a\n",
            "from m import a, c, d\n",
        ],
        "from m import a, d\n",
        note,
    );
    assert_merged(
        "a.rs",
        ["use m::{a};\n", "use m::{a, b};\n", "use m::{a, c};\n"],
        "use m::{a, b, c};\n",
        note,
    );
    assert_merged(
        "a.py",
        ["import a\n", "import a\nimport c\n", "import a\nimport b\n"],
        "import a\nimport b\nimport c\n",
        note,
    );
}

#[test]
fn edits_of_same_code_conflict() {
    for (file_name, versions) in [
        ("a.py", ["f(new)\n", "f(old)\n", "f(other)\n"]),
        (
            "a.py",
            ["a = 1\nb = 2\n", "a = 1\n", "a = 1\nb = 2  # keep\n"],
        ),
        ("a.py", ["x = a + b * c\n", "x = 0\n", "x = (a + b) * c\n"]),
        ("a.py", ["x = 'a b'\n", "x = 1\n", "x = 'a  b'\n"]),
        (
            "a.py",
            [
                "a()\nif x:\n    b()\n    c()\n",
                "a()\n",
                "a()\nif x:\n    b()\nc()\n",
            ],
        ),
        (
            "a.js",
            [
                "import { b } from 'm';\n",
                "import { a } from 'm';\n",
                "import { c } from 'm';\n",
            ],
        ),
    ] {
        assert_conflict(file_name, versions, ConflictCause::Overlap);
    }
}

#[test]
fn merge_that_breaks_later_code_conflicts() {
    let versions = [
        "if a:\n    b()\n    if c:\n        d()\n",
        "if a:\n    b()\n",
        "if a:\n    b()\n    if c:\n        d()\n        e()\n",
    ];
    assert_conflict("a.py", versions, ConflictCause::OrphanedLines);

    let versions = [
        "try:\n    a()\nexcept E:\n    b()\n",
        "a()\n",
        "try:\n    a()\nexcept E:\n    b()\nfinally:\n    c()\n",
    ];
    assert_conflict("a.py", versions, ConflictCause::SyntaxError);

    let versions = [
        "import os\n\na()\n",
        "\na()\n",
        "import os\n\na()\nos.sync()\n",
    ];
    assert_conflict(
        "a.py",
        versions,
        ConflictCause::DanglingName {
            name: "os".into(),
            line: 3,
        },
    );
}

#[test]
fn options_select_hunks_and_write_markers() {
    let versions = ["one\n2\n3\nfour\n", "1\n2\n3\n4\n", "uno\n2\n3\nfour\n"];
    let options = MergeOptions {
        marker_labels: Some(["current", "undo"]),
        ..MergeOptions::default()
    };
    let content = merge_texts(Path::new("a"), versions, &options).content;
    assert_eq!(
        content,
        "<<<<<<< current\nuno\n=======\n1\n>>>>>>> undo\n2\n3\n4\n"
    );

    let last_hunk = 3..4;
    let options = MergeOptions {
        selected_hunks: Some(std::slice::from_ref(&last_hunk)),
        ..options
    };
    assert_eq!(
        merge_texts(Path::new("a"), versions, &options).content,
        "uno\n2\n3\n4\n"
    );
}

#[test]
fn selected_hunk_conflicts_when_it_alone_breaks_syntax() {
    let base = "if (a) {\nb();\nc();\n}\n";
    let first_hunk = 0..1;
    let options = MergeOptions {
        selected_hunks: Some(std::slice::from_ref(&first_hunk)),
        ..MergeOptions::default()
    };
    let report = merge_texts(Path::new("a.js"), [base, "b();\nc();\n", base], &options);
    assert_eq!(
        report.list_conflicts().next().unwrap().1,
        &ConflictCause::SyntaxError
    );
    assert_eq!(report.content, base);
}

/// A merge into an unchanged version must give ours exactly, and no input may make the merge panic.
#[test]
fn merge_of_random_fragments_is_exact_beside_distant_change() {
    const FRAGMENTS: [&str; 22] = [
        "a", "b_c", "é", " ", "    ", "\n", "\n", "\n\n", "(", ")", "{", "}", ",", ";", "'", "\"",
        "# ", "// ", "import ", "def ", " = ", "\r\n",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..3000 {
        let base: Vec<&str> = (0..random.usize(..40))
            .map(|_| FRAGMENTS[random.usize(..FRAGMENTS.len())])
            .collect();
        let mut mutate_base = || {
            let mut fragments = base.clone();
            for _ in 0..random.usize(1..4) {
                let start = random.usize(..=fragments.len());
                let end = fragments.len().min(start + random.usize(..3));
                fragments.splice(start..end, random.choose_multiple(FRAGMENTS, round % 3));
            }
            fragments.concat()
        };
        let (ours, theirs, base) = (mutate_base(), mutate_base(), base.concat());
        let file_name = ["a.py", "a.js", "a.rs", "a.md", "a"][round % 5];

        let report = merge_file(file_name, [&base, &ours, &theirs]);
        assert!(
            report
                .hunks
                .iter()
                .all(|hunk| hunk.lines.theirs.end <= theirs.split_inclusive('\n').count())
        );

        let [base, ours, theirs, expected] =
            [("1", &base), ("1", &ours), ("2", &base), ("2", &ours)]
                .map(|(number, text)| format!("x = {number}\nfirst\nsecond\n{text}"));
        let report = merge_file(file_name, [&base, &ours, &theirs]);
        assert!(
            report.content == expected
                || report
                    .list_conflicts()
                    .any(|(_, cause)| *cause == ConflictCause::SyntaxError),
            "{base:?} {ours:?} {report:?}"
        );
    }
}

#[test]
fn hunk_conflicts_when_its_block_was_deleted_beside_similar_block() {
    let block = "@cached\ndef load(path):\n    text = read(path, 'utf-8')\n    check(text, strict=True)\n    return parse(text)\n\n";
    // The blocks differ before the hunk, or after it.
    for similar_block in [
        block.replace("load", "fetch"),
        block.replace("parse", "split"),
    ] {
        let theirs = format!("import os\n\n{similar_block}main()\n");
        for base in [
            format!("import os\n\n{block}{similar_block}main()\n"),
            format!("import os\n\n{similar_block}{block}main()\n"),
        ] {
            let ours = base.replace(block, &block.replace("True", "False"));
            assert_conflict("a.py", [&base, &ours, &theirs], ConflictCause::Overlap);

            let [ours, expected] = [&base, &theirs]
                .map(|text| text.replace(&similar_block, &similar_block.replace("True", "False")));
            let report = merge_file("a.py", [&base, &ours, &theirs]);
            assert_eq!(report.content, expected);
        }
    }
}

#[test]
fn restored_prose_is_filled_like_rewrapped_paragraphs() {
    let markup = "`one` two three four five six\nseven\n\n".repeat(3);
    let versions = [
        "one two three four five six seven\neight nine\n",
        "one two three four five six seventeenth\neight nine\n\n`a` b c d e f g h i j k l\n",
        "one two three four\nfive six seven eight\nnine\n",
    ]
    .map(|text| format!("{markup}{text}"));
    let expected = format!(
        "{markup}one two three four\nfive six seventeenth\neight nine\n\n`a` b c d e f g h i j k l\n"
    );
    assert_merged(
        "a.md",
        versions.each_ref().map(String::as_str),
        &expected,
        "reformatting",
    );
}

#[test]
fn restored_prose_conflicts_when_width_is_ambiguous() {
    let versions = [
        "one two three four\n",
        "one two three a four\n",
        "one two three\nfour\n",
    ];
    assert_conflict("a.md", versions, ConflictCause::Overlap);
}

#[test]
fn syntax_is_checked_when_file_exceeds_parser_limit() {
    let statement = format!("x = '{}'\n", "a".repeat(1000));
    let padding = statement.repeat(belay_syntax::MAX_PARSED_BYTES / statement.len() + 1);
    let [base, ours, broken, edited, expected] = [
        "try:\n    a()\nexcept E:\n    b()\n",
        "a()\n",
        "try:\n    a()\nexcept E:\n    b()\nfinally:\n    c()\n",
        "try:\n    a()\nexcept E:\n    b()\nc()\n",
        "a()\nc()\n",
    ]
    .map(|text| format!("{padding}{text}"));
    assert_conflict("a.py", [&base, &ours, &broken], ConflictCause::SyntaxError);
    assert_merged("a.py", [&base, &ours, &edited], &expected, "");

    let long_line = padding.replace('\n', ";");
    let versions = ["a\nb\n", "c\nb\n", "a\nd\n"].map(|text| format!("{text}{long_line}\n"));
    assert_conflict(
        "a.py",
        versions.each_ref().map(String::as_str),
        ConflictCause::UncheckedSyntax,
    );
}

#[test]
fn deletion_follows_lines_that_were_moved_as_a_whole() {
    let added = "def print_file(path):\n    print(read(path), end='')\n\n";
    let (base, theirs) = (
        format!("{added}{BASE}"),
        BASE.replace("def save", &format!("{added}def save")),
    );
    let report = merge_file("a.py", [&base, BASE, &theirs]);
    assert_eq!(report.content, BASE);

    // A move that both sides have made is not repeated.
    assert_eq!(
        merge_file("a.py", [&base, &theirs, &theirs]).content,
        theirs
    );
}

#[test]
fn import_statements_take_sorted_order() {
    let sort_lines = |text: &str| {
        let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
        lines.sort_unstable();
        lines.concat()
    };
    let base = "import sys\nimport re\nimport os\nimport abc\n";
    for ours in [
        base.replace("import sys\n", ""),
        base.replace("sys", "json"),
        format!("{base}import io\n"),
    ] {
        assert_commutes(
            "a.py",
            [base, &ours],
            sort_lines,
            "changes to the same imports",
        );
    }
}

#[test]
fn restored_lines_take_current_quotes_and_semicolon_style() {
    let base = "a('x');\nb('y');\nc('z');\nd();\n";
    let ours = "a('x');\nb('w', 'say \"w\"');\ne();\n[f] = `\n'g'\n`;\nc('z');\nd();\n";
    let theirs = "a(\"x\")\nb(\"y\")\nc(\"z\")\nd()\n";
    let expected = "a(\"x\")\nb(\"w\", 'say \"w\"')\ne();\n[f] = `\n'g'\n`\nc(\"z\")\nd()\n";
    assert_merged("a.js", [base, ours, theirs], expected, "reformatting");
}

#[test]
fn added_import_conflicts_when_its_neighbors_were_deleted() {
    let versions = [
        "import a\nimport c\nf()\n",
        "import a\nimport b\nimport c\nf()\n",
        "f()\n",
    ];
    assert_conflict("a.py", versions, ConflictCause::Overlap);
}
