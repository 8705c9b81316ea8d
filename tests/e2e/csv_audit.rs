//! The retention of audit logs and originals, and run IDs.

use serde_json::Value;

use crate::support::*;

const ORIGINAL: &str = "sku;price\na1;1.5\n";
const REBUILD_INDEX: &str = "belay daemon stop; rm -r $BELAY_HOME/journal/index";

/// Returns a watched workspace in which `a.csv` is fixed, and the run ID of that fix.
fn create_fixed_project(config: &str) -> (Sandbox, String) {
    let sandbox =
        Sandbox::new(&[("a.csv", ORIGINAL), ("rules.json", CSV_RULES)]).with_config(config);
    sandbox.run_expecting_success("watch");
    let response = sandbox.run_expecting_success("fix a.csv --rules rules.json");
    let run_id = response["run_id"].as_str().unwrap().to_owned();
    (sandbox, run_id)
}

/// Asserts that `audit` and its backup command work for `run_id`, and returns the audit log.
fn assert_run_is_retained(sandbox: &Sandbox, run_id: &str) -> Value {
    let audit = sandbox.run_expecting_success(&format!("audit {run_id}"));
    assert_eq!(collect_field(&audit["patches"], "old_value"), ["a1", "1.5"]);
    assert_eq!(
        sandbox.run_shell(audit["file"]["backup"].as_str().unwrap()),
        ORIGINAL
    );
    audit
}

#[test]
fn retention_keeps_fix_and_expires_later_versions() {
    let (sandbox, run_id) = create_fixed_project("keep_days = 0\nkeep_versions = 1");
    let fixed = sandbox.read_file("a.csv");
    sandbox.set_failpoint("clock", "4000");
    for round in 0..2 {
        sandbox.write_and_checkpoint("a.csv", format!("expired content {round}"));
        sandbox.run_shell("belay checkpoint middle");
        sandbox.write_and_checkpoint("a.csv", "newer");
        sandbox.write_and_checkpoint("a.csv", &fixed);
        for script in ["belay gc", REBUILD_INDEX] {
            sandbox.run_shell(script);
            assert_run_is_retained(&sandbox, &run_id);
            sandbox.run_expecting_error("show a.csv --at middle", "not_in_history");
            assert!(!sandbox.state_directory_contains(b"expired content"));
        }
    }

    let rollback = sandbox.run_expecting_success(&format!("rollback {run_id}"));
    assert_eq!(sandbox.read_file("a.csv"), ORIGINAL);
    sandbox.run_shell(&format!("belay replace a.csv a1 b1; belay replace a.csv b1 c1; {REBUILD_INDEX}; belay gc; belay verify"));
    assert_eq!(
        assert_run_is_retained(&sandbox, &run_id)["rolled_back_by"],
        rollback["change"]
    );

    sandbox.run_expecting_success("purge a.csv --yes");
    sandbox.run_expecting_error(&format!("audit {run_id}"), "not_in_history");
}

#[test]
fn retention_keeps_fix_when_file_is_renamed_or_deleted() {
    let (sandbox, run_id) = create_fixed_project("keep_days = 0\nkeep_versions = 1");
    for script in ["mv a.csv b.csv", "rm b.csv", REBUILD_INDEX] {
        sandbox.run_shell(&format!("{script}; belay checkpoint; belay gc"));
        assert_run_is_retained(&sandbox, &run_id);
    }
}

#[test]
fn retention_keeps_fix_when_workspace_is_deleted() {
    let sandbox = Sandbox::new(&[("a.csv", ORIGINAL), ("rules.json", CSV_RULES)])
        .with_config("keep_days = 0");
    sandbox.run_shell(&format!(
        "cp -R . ../other; (cd ../other; belay watch; belay fix a.csv --rules rules.json)
         belay daemon stop; rm -r ../other; belay gc; belay gc; {REBUILD_INDEX}; belay gc"
    ));
    let response = sandbox.run_expecting_success("audit");
    let run_ids = collect_field(&response["runs"], "run_id");
    assert_eq!(run_ids.len(), 1);
    assert_run_is_retained(&sandbox, run_ids[0]);
}

#[test]
fn retention_keeps_input_when_fix_wrote_another_file() {
    let sandbox = Sandbox::new(&[("a.csv", ORIGINAL), ("rules.json", CSV_RULES)])
        .with_config("keep_days = 0\nkeep_versions = 1");
    sandbox.run_expecting_success("watch");
    let response = sandbox.run_expecting_success("fix a.csv --rules rules.json --output b.csv");
    for script in [
        "echo edited | tee a.csv b.csv",
        "rm a.csv b.csv",
        REBUILD_INDEX,
    ] {
        sandbox.run_shell(&format!("{script}; belay checkpoint; belay gc"));
        assert_run_is_retained(&sandbox, response["run_id"].as_str().unwrap());
    }
}

#[test]
fn size_limit_evicts_other_versions_before_fix() {
    let (sandbox, run_id) = create_fixed_project("max_store = \"8MiB\"");
    for seed in 0..12 {
        sandbox.write_and_checkpoint("a.csv", generate_random_bytes(seed, 1 << 20));
    }
    sandbox.run_shell("belay gc");
    assert_contains(
        &sandbox.run_expecting_success("status")["warnings"],
        "evicted early",
    );
    assert_run_is_retained(&sandbox, &run_id);
}

#[test]
fn size_limit_evicts_oldest_fix_after_warning() {
    let sandbox = Sandbox::new(&[("rules.json", CSV_RULES)]).with_config("max_store = \"8MiB\"");
    let mut responses = Vec::new();
    for seed in 0..12 {
        let rows: String = generate_random_bytes(seed, 1 << 20)
            .chunks(1024)
            .map(|bytes| {
                format!(
                    "A;1;{}\n",
                    bytes
                        .iter()
                        .map(|byte| char::from(b'?' + byte % 64))
                        .collect::<String>()
                )
            })
            .collect();
        sandbox.write_file("a.csv", format!("sku;price;note\na;1;x\n{rows}"));
        responses.push(sandbox.run_expecting_success("fix a.csv --rules rules.json"));
        sandbox.run_shell("belay gc");
    }

    let first_warning = responses
        .iter()
        .find_map(|response| response["warnings"].get(0));
    assert_contains(first_warning.unwrap(), "can be evicted");
    assert_contains(
        &sandbox.run_expecting_success("status")["warnings"],
        "oldest fixes were evicted",
    );
    sandbox.run_expecting_error(
        &format!("audit {}", get_change_id(&responses[0])),
        "not_in_history",
    );
    sandbox.run_expecting_success(&format!("rollback {}", get_change_id(&responses[11])));
}

#[test]
fn rollback_of_large_fix_fails_when_only_content_differs() {
    let original = format!(
        "sku;price;note\n{}",
        format!("a;1;{:1000}\n", "x").repeat(9000)
    );
    let sandbox = Sandbox::new(&[("a.csv", &original), ("rules.json", CSV_RULES)]);
    let change_id = get_change_id(&sandbox.run_expecting_success("fix a.csv --rules rules.json"));
    let fixed = sandbox.read_file("a.csv");

    sandbox.write_file("a.csv", fixed.replacen('x', "y", 1));
    sandbox.run_expecting_error(&format!("rollback {change_id}"), "modified_since");
    sandbox.write_file("a.csv", fixed);
    sandbox.run_expecting_success(&format!("rollback {change_id}"));
    assert_eq!(
        compute_hash(sandbox.read_file("a.csv")),
        compute_hash(original)
    );
}
