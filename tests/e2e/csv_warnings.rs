//! The warnings and errors that `belay fix` reports before it modifies a file.

use crate::support::*;

#[test]
fn fix_reports_value_collisions_before_prompt() {
    let content = "sku;price\nA-11;1\nA1-1;2\n";
    let sandbox = Sandbox::new(&[("a.csv", content), ("rules.json", CSV_RULES)]);
    let output = sandbox.run_in_pty("belay fix a.csv --rules rules.json", "n\n");
    let (prompt, _) = output.split_once("[y/N]").unwrap();
    assert!(
        prompt.contains("rows 2 and 3 had different values"),
        "{output}"
    );
    assert_eq!(sandbox.read_file("a.csv"), content);
}

#[test]
fn strict_fix_reports_warning_and_writes_nothing() {
    let content = "sku;price\na;1.5\nTotal;1.5\n";
    let sandbox = Sandbox::new(&[("a.csv", content), ("rules.json", CSV_RULES)]);
    let error =
        sandbox.run_expecting_error("fix a.csv --rules rules.json --strict", "check_failed");
    assert!(
        error.to_string().contains("row 3 looks like a total"),
        "{error}"
    );
    assert_eq!(sandbox.read_file("a.csv"), content);
}

#[test]
fn fix_reports_assumed_encoding() {
    let sandbox = Sandbox::new(&[]);
    sandbox.write_file(
        "a.csv",
        b"\xc8\xe1stka;Zpr\xe1va pro p\xf8\xedjemce\n-1,00;\xda\xe8et\n",
    );
    let output = sandbox.run_shell("belay fix a.csv --write-mode canonical");
    assert!(output.contains("assumed to be windows-1250"));
    assert_eq!(
        sandbox.read_file("a.csv"),
        "\"Částka\";\"Zpráva pro příjemce\"\r\n\"-1,00\";\"Účet\"\r\n"
    );
}

#[test]
fn canonical_fix_rejects_ambiguous_encoding() {
    let sandbox = Sandbox::new(&[("rules.json", r#"{"fields": [{"name": "price"}]}"#)]);
    sandbox.write_file("prices.csv", b"item,price\ntea,\xa35\n");
    let error = sandbox.run_expecting_error(
        "fix prices.csv --rules rules.json --write-mode canonical",
        "invalid_request",
    );
    assert_contains(&error["message"], "windows-1252");
}

#[test]
fn fix_rejects_read_only_file_unless_allowed() {
    let sandbox = Sandbox::new(&[
        ("rules.json", r#"{"fields": [{"name": "a"}]}"#),
        ("table.csv", "a,b\n\"1\",2\n"),
    ]);
    sandbox.run_shell("chmod 444 table.csv");
    let command = "fix table.csv --rules rules.json --write-mode canonical";
    sandbox.run_expecting_error(command, "read_only");
    let response = sandbox.run_expecting_success(&format!("{command} --allow read_only"));
    assert!(response["change"].is_u64());
}
