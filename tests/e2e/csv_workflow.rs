//! The inputs and outputs of `belay fix`: format options, `--output`, standard streams and several files.

use serde_json::json;

use crate::support::*;

const ORIGINAL: &str = "sku;price\na1;1.5\n";
const FIXED: &str = "sku;price\nA1;1,5\n";

fn create_csv_project() -> Sandbox {
    Sandbox::with_watched_files(&[("a.csv", ORIGINAL), ("rules.json", CSV_RULES)])
}

/// Asserts that the audit log of `change` has the checksums of `ORIGINAL` and `FIXED`, and a working backup command.
fn assert_audited(sandbox: &Sandbox, change: u64) {
    let audit = sandbox.run_expecting_success(&format!("audit {change}"));
    assert_eq!(audit["file"]["checksum_before"], compute_hash(ORIGINAL));
    assert_eq!(audit["file"]["checksum_after"], compute_hash(FIXED));
    assert_eq!(
        sandbox.run_shell(audit["file"]["backup"].as_str().unwrap()),
        ORIGINAL
    );
}

#[test]
fn fix_reports_detected_format_and_accepts_overrides() {
    let sandbox = create_csv_project();
    assert!(
        sandbox
            .run_shell("belay fix a.csv --rules rules.json")
            .starts_with("Format: encoding utf-8, delimiter ';', header in row 1.\n")
    );

    sandbox.write_file("b.csv", b"sku:price\nsku:price:note\na1:1.5:\xa4\n");
    let response = sandbox.run_expecting_success("fix b.csv --rules rules.json --delimiter : --header-row 2 --input-encoding latin-2 --write-mode canonical");
    assert_eq!(
        response["detected"],
        json!({"encoding": "iso-8859-2", "has_bom": false, "delimiter": ":", "header_row": 2})
    );
    assert!(
        sandbox
            .read_file("b.csv")
            .ends_with("\"A1\":\"1,5\":\"¤\"\r\n")
    );

    for option in ["--header-row 9", "--input-encoding ebcdic"] {
        sandbox.run_expecting_error(&format!("fix a.csv {option}"), "invalid_request");
    }
}

#[test]
fn fix_requires_no_header_option_when_first_row_is_data() {
    let sandbox = create_csv_project();
    sandbox.write_file("b.csv", "a1;1.5;x\nb2;2.5;y\n");
    for options in ["", "--rules rules.json"] {
        let error = sandbox.run_expecting_error(&format!("fix b.csv {options}"), "invalid_request");
        assert_contains(&error["suggestion"], "--no-header");
    }

    let response =
        sandbox.run_expecting_success("fix b.csv --rules rules.json --no-header --strict");
    assert!(response["detected"]["header_row"].is_null());
    assert_eq!(sandbox.read_file("b.csv"), "A1;1,5;x\nB2;2,5;y\n");

    sandbox.write_file("years.csv", "city;2024;2025\nUlm;12;14\n");
    sandbox.run_expecting_success("fix years.csv");
}

#[test]
fn fix_names_cause_when_file_has_no_table() {
    let sandbox = Sandbox::new(&[]);
    for (content, expected) in [
        ("\r\n", "is empty"),
        ("a;b\n1;\0\n", "line 2 has a NUL"),
        ("PK\x03\x04\0", "workbook"),
    ] {
        sandbox.write_file("a.csv", content);
        assert_contains(
            &sandbox.run_expecting_error("fix a.csv", "invalid_request")["message"],
            expected,
        );
    }
}

#[test]
fn fix_writes_output_and_keeps_read_only_input() {
    let sandbox = create_csv_project();
    sandbox.run_shell("chmod 400 a.csv");
    let command = "fix a.csv --rules rules.json --output new/b.csv";
    let change = get_change_id(&sandbox.run_expecting_success(command));
    assert_eq!(
        sandbox.run_shell("cat a.csv new/b.csv; stat -c %a new/b.csv"),
        format!("{ORIGINAL}{FIXED}600\n")
    );
    assert_audited(&sandbox, change);

    sandbox.run_expecting_success("undo");
    assert!(!sandbox.path_exists("new"));
    assert_eq!(sandbox.read_file("a.csv"), ORIGINAL);

    // The second run finds its result in place, and is audited too.
    sandbox.run_expecting_success(command);
    assert_audited(
        &sandbox,
        get_change_id(&sandbox.run_expecting_success(command)),
    );

    sandbox.run_expecting_success("fix new/b.csv --rules rules.json --output c.csv");
    assert_eq!(sandbox.read_file("c.csv"), FIXED);
    sandbox.run_expecting_success("verify");
}

#[test]
fn fix_replaces_existing_output_reversibly() {
    let sandbox = create_csv_project();
    sandbox.run_shell("echo old > b.csv; ln -s b.csv link.csv; ln a.csv hard.csv; mkdir directory");
    let change =
        get_change_id(&sandbox.run_expecting_success("fix a.csv --rules rules.json -o link.csv"));
    assert_eq!(
        sandbox.run_shell("readlink link.csv; cat b.csv"),
        format!("b.csv\n{FIXED}")
    );
    sandbox.run_expecting_success(&format!("rollback {change}"));
    assert_eq!(sandbox.read_file("b.csv"), "old\n");

    sandbox.run_shell("chmod 444 b.csv");
    for (path, error_code) in [
        ("hard.csv", "invalid_request"),
        ("directory", "invalid_request"),
        ("b.csv", "read_only"),
    ] {
        sandbox.run_expecting_error(
            &format!("fix a.csv --rules rules.json -o {path}"),
            error_code,
        );
    }
    assert_eq!(sandbox.read_file("a.csv"), ORIGINAL);
    assert_audited(
        &sandbox,
        get_change_id(&sandbox.run_expecting_success("fix a.csv --rules rules.json -o ./a.csv")),
    );
}

#[test]
fn fix_stores_nothing_when_input_or_output_is_excluded() {
    let sandbox = Sandbox::new(&[
        ("a.csv", ORIGINAL),
        ("secret.csv", "sku;price\nclassified;1\n"),
        ("rules.json", CSV_RULES),
        (".belayignore", "secret*\n"),
    ]);
    sandbox.run_shell("! belay fix secret.csv --rules rules.json -o b.csv && ! belay fix a.csv --rules rules.json -o secret2.csv");
    assert_eq!(
        sandbox.run_shell("belay fix secret.csv --rules rules.json -o - 2>/dev/null"),
        "sku;price\nCLASSIFIED;1\n"
    );
    assert!(
        !sandbox.state_directory_contains(b"classified") && !sandbox.path_exists("secret2.csv")
    );
}

#[test]
fn fix_uses_standard_streams() {
    let sandbox = create_csv_project();
    let script = "mkdir spool; cat a.csv | TMPDIR=$PWD/spool belay fix - --rules rules.json --json 2>report.json; rmdir spool";
    assert_eq!(sandbox.run_shell(script), FIXED);
    assert!(
        sandbox
            .read_file("report.json")
            .contains("\"patches_applied\":2")
    );
    assert_eq!(sandbox.run_shell("printf 'sku;price\\nA;x\\n' | belay fix - -o - --rules rules.json --strict --json 2>/dev/null || echo $?"), "1\n");

    let change =
        get_change_id(&sandbox.run_expecting_success("fix - --rules rules.json -o b.csv < a.csv"));
    assert_eq!(sandbox.read_file("b.csv"), FIXED);
    assert_audited(&sandbox, change);
}

#[test]
fn fix_continues_after_failure_when_given_several_files() {
    let sandbox = create_csv_project();
    let response =
        sandbox.run_shell_json("belay fix missing.csv a.csv --rules rules.json --json", 1);
    assert_eq!(response["error_code"], "file_not_found");
    assert_eq!(
        collect_field(&response["results"], "file"),
        ["missing.csv", "a.csv"]
    );
    assert_eq!(response["results"][1]["summary"]["patches_applied"], 2);
    assert_eq!(sandbox.read_file("a.csv"), FIXED);
    sandbox.run_shell_json("belay fix a.csv a.csv -o b.csv --json", 2);
}

#[test]
fn fix_accepts_file_outside_workspace_except_from_mcp() {
    let sandbox = create_csv_project();
    sandbox.run_shell("mkdir ../outside; cp a.csv ../outside");
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &[]);
    for arguments in [
        json!({"path": "../outside/a.csv"}),
        json!({"path": "a.csv", "output": "../outside/b.csv"}),
    ] {
        assert!(
            client
                .call_tool("fix_csv", arguments)
                .unwrap_err()
                .to_string()
                .contains("outside")
        );
    }
    client
        .call_tool(
            "fix_csv",
            json!({"path": "a.csv", "output": "b.csv", "header_row": 0, "delimiter": ";"}),
        )
        .unwrap();
    assert_eq!(sandbox.read_file("b.csv"), ORIGINAL);

    for revert_command in [
        "belay rollback",
        "cd ../outside; belay rollback",
        "belay undo",
    ] {
        let change = get_change_id(
            &sandbox.run_expecting_success("fix ../outside/a.csv --rules rules.json"),
        );
        assert_audited(&sandbox, change);
        sandbox.run_shell(&format!("{revert_command} {change}"));
        assert_eq!(sandbox.read_file("../outside/a.csv"), ORIGINAL);
    }
}

#[test]
fn fix_prompts_for_each_patch_when_requested() {
    for (answers, expected) in [
        ("e\nn\ny\nd\n", "A-1 B2 C-3 D-4"),
        ("e\ny\nn\na\n", "A1 B-2 C3 D4"),
    ] {
        // The low-risk patches fill the report's list before the first patch that needs approval.
        let build_file = |filler: &str, skus: &str| {
            format!(
                "sku;price\n{}{};1\n",
                filler.repeat(1001),
                skus.replace(' ', ";1\n")
            )
        };
        let sandbox = Sandbox::new(&[
            ("a.csv", &build_file("X;1.5\n", "A-1 B-2 C-3 D-4")),
            ("rules.json", CSV_RULES),
        ]);
        let output = sandbox.run_in_pty("belay fix a.csv --rules rules.json", answers);
        assert!(
            sandbox.read_file("a.csv") == build_file("X;1,5\n", expected),
            "{output}"
        );
    }
}
