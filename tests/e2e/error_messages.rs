//! Snapshots of the text output and exit status of common errors.
//!
//! To accept new output, run `INSTA_UPDATE=always cargo test --test e2e error_messages::`.

use insta::assert_snapshot;
use regex::Regex;

use crate::support::*;

/// Patterns for output that differs between runs, and their replacements.
const MASKS: [(&str, &str); 2] = [
    (r"sha256:[0-9a-f]{12,64}", "[HASH]"),
    (
        r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?",
        "[TIME]",
    ),
];

/// Runs each script, asserts that it fails, and returns the masked output and exit statuses.
fn record_failures(sandbox: &Sandbox, scripts: &[&str]) -> String {
    let mut transcript = String::new();
    for script in scripts {
        let output = sandbox.spawn_shell(script).wait_with_output().unwrap();
        assert!(!output.status.success(), "`{script}` must fail: {output:?}");

        transcript += &format!("$ {script}\n");
        for (name, bytes) in [("stdout", &output.stdout), ("stderr", &output.stderr)] {
            if !bytes.is_empty() {
                transcript += &format!("[{name}]\n{}", String::from_utf8_lossy(bytes));
            }
        }
        transcript += &format!("[{}]\n\n", output.status);
    }

    transcript = transcript.replace(sandbox.temp_directory.to_str().unwrap(), "[TEMP]");
    for (pattern, replacement) in MASKS {
        transcript = Regex::new(pattern)
            .unwrap()
            .replace_all(&transcript, replacement)
            .into_owned();
    }
    transcript
}

#[test]
fn edit_errors_match_snapshot() {
    let sandbox = Sandbox::with_watched_files(&[
        (
            "config.ini",
            "[up]\nretries = 2\n\n[down]\nretries = 2\nsize = 9\n",
        ),
        ("locked.txt", "text\n"),
    ]);
    sandbox.run_shell("chmod 444 locked.txt; belay replace config.ini 'size = 9' 'size = 10'");

    let transcript = record_failures(
        &sandbox,
        &[
            "belay read missing.txt",
            "belay read ../outside.txt",
            "belay read config.ini --lines 20:30",
            "belay replace config.ini 'timeout = 5' 'timeout = 6'",
            "belay replace config.ini 'retries = 2' 'retries = 5'",
            "belay replace config.ini 'size = 9' 'size = 10'",
            "belay replace config.ini '[up]' '[top]' --hash 0123456789ab",
            "belay replace config.ini '[up]' '[top]' --check 'echo failed; false'",
            "belay replace config.ini '[up]' '<<<<<<< SEARCH'",
            "belay replace locked.txt text other",
        ],
    );
    assert_snapshot!("edit", transcript);
}

#[test]
fn apply_errors_match_snapshot() {
    let sandbox = Sandbox::with_watched_files(&[("a", "one\n")]);

    let transcript = record_failures(
        &sandbox,
        &[
            r#"echo '{"path": "a", "edits": [' | belay apply"#,
            r#"echo '{"path": "a", "op": "delete", "contnet_hash": "1"}' | belay apply"#,
            r#"echo '{"path": "a", "op": "create", "content": ""}' | belay apply"#,
            r#"echo '{"path": "a", "op": "write", "content": ""}' | belay apply"#,
            "belay apply missing.patch",
        ],
    );
    assert_snapshot!("apply", transcript);
}

#[test]
fn history_errors_match_snapshot() {
    let sandbox = Sandbox::with_watched_files(&[("notes.txt", "one\n")]);
    sandbox.run_expecting_success("replace notes.txt one two");
    sandbox.write_and_checkpoint("notes.txt", "three\n");

    let transcript = record_failures(
        &sandbox,
        &[
            "belay undo 2",
            "belay undo --turn",
            "belay redo",
            "belay rollback 2",
            "belay rollback 99",
            "belay show notes.txt --at HEAD",
            "belay restore missing.txt",
            "belay purge notes.txt",
        ],
    );
    assert_snapshot!("history", transcript);
}

#[test]
fn csv_errors_match_snapshot() {
    let sandbox = Sandbox::new(&[
        ("items.csv", "sku;price\na;1.5\nTotal;1.5\n"),
        ("rules.json", CSV_RULES),
        ("invalid.json", r#"{"fields": ["#),
    ]);

    let transcript = record_failures(
        &sandbox,
        &[
            "belay fix items.csv --rules invalid.json",
            "belay fix items.csv --rules rules.json --strict",
        ],
    );
    assert_snapshot!("csv", transcript);
}

#[test]
fn workspace_errors_match_snapshot() {
    let sandbox = Sandbox::new(&[(".mcp.json", r#"{"mcpServers": "#)]);

    let transcript = record_failures(
        &sandbox,
        &[
            "belay daemon status",
            "belay watch missing",
            "belay unwatch",
            "belay setup claude",
            "belay rollback",
        ],
    );
    assert_snapshot!("workspace", transcript);
}

#[test]
fn config_error_matches_snapshot() {
    let sandbox = Sandbox::new(&[]).with_config("keep_days = 'many'");

    assert_snapshot!("config", record_failures(&sandbox, &["belay status"]));
}
