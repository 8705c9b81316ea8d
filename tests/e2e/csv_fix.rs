//! `belay fix` and `belay audit`, including files that are split or streamed.

use serde_json::json;

use crate::support::*;

const ITEMS: &str = "sku;price\r\na1;1.5\r\nB-2;2\r\nC3;1.000\r\n";

fn create_csv_project() -> Sandbox {
    Sandbox::new(&[("my items.csv", ITEMS), ("rules.json", CSV_RULES)])
}

#[test]
fn fix_is_audited_and_can_be_rolled_back() {
    let sandbox = create_csv_project();
    assert_eq!(
        sandbox.run_expecting_success("fix 'my items.csv' --rules rules.json --dry-run")["patches"]
            [0]["new_value"],
        "A1"
    );
    sandbox.run_expecting_error(
        "fix 'my items.csv' --rules rules.json --strict",
        "check_failed",
    );

    let response = sandbox.run_expecting_success("fix 'my items.csv' --rules rules.json");
    assert_eq!(
        response["summary"],
        json!({
            "patches_applied": 2,
            "patches_skipped": 1,
            "conflicts": 0,
            "violations": 2,
            "rows": 3,
        })
    );

    let after = sandbox.read_file("my items.csv");
    assert_eq!(after, ITEMS.replace("a1;1.5", "A1;1,5"));

    sandbox.run_shell("belay gc");
    sandbox.kill_daemon();

    let audit = sandbox.run_expecting_success(&format!("audit {}", get_change_id(&response)));
    assert_eq!(audit["file"]["checksum_before"], compute_hash(ITEMS));
    assert_eq!(audit["file"]["checksum_after"], compute_hash(after));
    assert_eq!(
        collect_field(&audit["patches"], "status"),
        ["applied", "applied", "skipped"]
    );
    assert_eq!(audit["summary"], response["summary"]);
    assert_eq!(
        sandbox.run_shell(audit["file"]["backup"].as_str().unwrap()),
        ITEMS
    );

    let rollback = sandbox.run_expecting_success(&format!("rollback {}", get_change_id(&response)));
    assert_eq!(sandbox.read_file("my items.csv"), ITEMS);

    let response = sandbox.run_expecting_success(&format!("audit {}", get_change_id(&response)));
    assert_eq!(response["rolled_back_by"], rollback["change"]);

    sandbox.run_expecting_success("purge 'my items.csv' --yes");
    assert!(!sandbox.state_directory_contains(b"B-2"));
}

#[test]
fn fix_prompts_for_patches_above_accepted_risk() {
    for (answer, sku) in [("n\n", "B-2"), ("y\n", "B2")] {
        let sandbox = create_csv_project();
        let output = sandbox.run_in_pty("belay fix my*.csv --rules rules.json", answer);
        assert!(
            output.contains("sku.pattern: sanitize_chars (medium risk)")
                && output.contains("ambiguous"),
            "{output}"
        );
        assert_eq!(
            sandbox.read_file("my items.csv"),
            ITEMS.replace("a1;1.5", "A1;1,5").replace("B-2", sku)
        );
    }
}

#[test]
fn batch_split_is_one_change() {
    let header = "\"EXTF\";700;21;\"Buchungsstapel\";13\r\na;b;c;d;e;f;g;h;i;j;k;l;m;n\r\n";
    let generate_rows = |side: &str, range: std::ops::Range<usize>| {
        range
            .map(|index| {
                format!(
                    "1,00;\"{}\";;;;;1200;8400;;0101;\"{index}\";;;\"{:50}\"\r\n",
                    if index % 1000 == 0 { side } else { "S" },
                    ""
                )
            })
            .collect::<String>()
    };
    let sandbox = Sandbox::with_watched_files(&[
        (
            "EXTF_a.csv",
            &(header.to_owned() + &generate_rows("s", 0..100_002)),
        ),
        ("EXTF_a_002.csv", "in the way"),
    ]);
    sandbox.run_expecting_error("fix EXTF_a.csv --accept-risk medium", "file_exists");

    sandbox.run_shell("rm EXTF_a_002.csv; chmod 640 EXTF_a.csv");
    let before = sandbox.read_tree();
    let change =
        get_change_id(&sandbox.run_expecting_success("fix EXTF_a.csv --accept-risk medium"));
    assert_eq!(
        sandbox.run_shell("stat -c '%n %a' *"),
        "EXTF_a_001.csv 640\nEXTF_a_002.csv 640\n"
    );
    assert!(
        [
            sandbox.read_file("EXTF_a_001.csv"),
            sandbox.read_file("EXTF_a_002.csv")
        ] == [0..99_999, 99_999..100_002]
            .map(|range| header.to_owned() + &generate_rows("S", range))
    );

    let response = sandbox.run_expecting_success(&format!("audit {change}"));
    assert_eq!(response["patches"].as_array().unwrap().len(), 102);

    sandbox.run_expecting_success(&format!("rollback {change}"));
    assert!(sandbox.read_tree() == before);

    let command = "fix EXTF_a.csv --accept-risk medium --output parts/b.csv";
    let change = get_change_id(&sandbox.run_expecting_success(command));
    assert_eq!(
        sandbox.run_shell("ls EXTF* parts/*"),
        "EXTF_a.csv\nparts/b_001.csv\nparts/b_002.csv\n"
    );
    sandbox.run_expecting_success(&format!("rollback {change}"));
    assert!(sandbox.read_tree() == before);
}

#[test]
fn large_fixed_file_is_restorable_after_base_version_expires() {
    let generate_rows = |sku: &str| {
        (0..17_000)
            .map(|index| {
                format!(
                    "{}{index};1;{:1000}\n",
                    if index % 3000 == 0 { sku } else { "A" },
                    index
                )
            })
            .collect::<String>()
    };
    let sandbox = Sandbox::new(&[
        ("a.csv", &format!("sku;price;note\n{}", generate_rows("a"))),
        ("rules.json", CSV_RULES),
    ]);
    let sandbox = sandbox.with_config("keep_days = 0\nkeep_versions = 1");
    sandbox.run_shell(
        "belay fix a.csv --rules rules.json
         belay gc
         belay verify
         rm a.csv
         belay restore a.csv",
    );
    assert!(sandbox.read_file("a.csv") == format!("sku;price;note\n{}", generate_rows("A")));
}

#[test]
fn gc_compresses_large_fixed_file() {
    let original = format!(
        "sku;price;note\n{}",
        format!("a1;1;{:1000}\n", "").repeat(9000)
    );
    let sandbox = Sandbox::new(&[("a.csv", &original), ("rules.json", CSV_RULES)]);
    let change = get_change_id(&sandbox.run_expecting_success("fix a.csv --rules rules.json"));
    sandbox.run_expecting_success("gc");
    assert!(sandbox.get_pack_bytes() < 1 << 20);

    sandbox.kill_daemon();
    sandbox.run_expecting_success(&format!("rollback {change}"));
    assert!(sandbox.read_file("a.csv") == original);
}

#[test]
fn rollback_rejects_corrupt_version_of_large_file() {
    let original = format!(
        "sku;price;note\n{}Z;1;the end\n",
        format!("a1;1;{:1000}\n", "").repeat(9000)
    );
    let sandbox = Sandbox::new(&[("a.csv", &original), ("rules.json", CSV_RULES)]);
    let change = get_change_id(&sandbox.run_expecting_success("fix a.csv --rules rules.json"));
    sandbox.corrupt_pack(b"the end");
    sandbox.run_expecting_error(&format!("rollback {change}"), "journal_corrupt");
}

#[test]
fn mcp_client_fixes_csv_file() {
    let sandbox = create_csv_project();
    let rules: serde_json::Value = serde_json::from_str(CSV_RULES).unwrap();
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &[]);
    assert!(
        client
            .call_tool("fix_csv", json!({"path": "my items.csv", "rules": rules}))
            .unwrap()
            .contains("\"patches_applied\":2")
    );

    client.call_tool("undo", json!({})).unwrap();
    assert_eq!(sandbox.read_file("my items.csv"), ITEMS);
}
