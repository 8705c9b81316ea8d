//! The sources of `belay fix`'s rules: profiles, YAML schemas, data packages and inference.

use serde_json::json;

use crate::support::*;

const ITEMS: &str = "sku;country\na-1;NO\n007;DE\n";
const PROFILE: &str = "\
name: shop
version: 1.10
schema:
  fields:
    - {name: sku, constraints: {pattern: '[A-Z0-9]+'}, fixes: [upper, sanitize_chars]}
    - {name: country, constraints: {enum: [NO]}}
options: {accept_risk: medium, strict: true, disabled_rules: [country.enum]}
";

#[test]
fn profile_sets_options_and_is_recorded_in_audit_log() {
    let sandbox = Sandbox::new(&[("items.csv", ITEMS), ("shop.yaml", PROFILE)]);
    sandbox.run_expecting_error(
        "fix items.csv --profile shop.yaml --accept-risk low",
        "check_failed",
    );
    let preview = sandbox.run_expecting_success(
        "fix items.csv --profile shop.yaml --accept-risk low --no-strict --dry-run",
    );
    assert_eq!(preview["summary"]["patches_skipped"], 1);

    let response = sandbox.run_expecting_success("fix items.csv --profile shop.yaml");
    assert_eq!(sandbox.read_file("items.csv"), ITEMS.replace("a-1", "A1"));
    let audit = sandbox.run_expecting_success(&format!("audit {}", get_change_id(&response)));
    assert_eq!(
        audit["versions"]["profile"],
        format!(
            "accept_risk=medium write_mode=preserve encoding=utf-8 name=shop version=1.10 content_hash={} disabled_rules=country.enum",
            compute_hash(PROFILE)
        )
    );
}

#[test]
fn built_in_profiles_are_listed_and_selected_by_name() {
    let sandbox = Sandbox::new(&[("items.csv", ITEMS)]);
    let response = sandbox.run_expecting_success("fix --list-profiles");
    assert_eq!(
        collect_field(&response["profiles"], "name"),
        ["datev", "datev-repair", "datev-strict"]
    );
    sandbox.run_expecting_error("fix items.csv --profile datev", "invalid_request");
    assert!(
        sandbox
            .run_shell("! belay fix items.csv --profile datv 2>&1")
            .contains("datev-repair")
    );
}

#[test]
fn data_package_selects_resource_by_path() {
    let package = json!({"resources": [
        {"name": "old", "path": "old/items.csv", "schema": {"fields": [{"name": "absent"}]}},
        {"name": "new", "path": ["new/items.csv"], "schema": "schema.yaml"},
    ]});
    let schema = "fields:\n- {name: sku, constraints: {enum: [007, A1]}, fixes: [map_values], valueMap: {a-1: A1}}\n- {name: country, constraints: {enum: [NO, DE]}}\n";
    let sandbox = Sandbox::new(&[
        ("data/datapackage.json", &package.to_string()),
        ("data/schema.yaml", schema),
        ("data/new/items.csv", ITEMS),
        ("items.csv", ITEMS),
        ("other.csv", ITEMS),
    ]);
    sandbox.run_expecting_success(
        "fix data/new/items.csv --rules data/datapackage.json --accept-risk medium --strict",
    );
    assert_eq!(
        sandbox.read_file("data/new/items.csv"),
        ITEMS.replace("a-1", "A1")
    );

    for file_name in ["items.csv", "other.csv"] {
        let error = sandbox.run_expecting_error(
            &format!("fix {file_name} --rules data/datapackage.json"),
            "invalid_request",
        );
        assert!(
            error
                .to_string()
                .contains("`old` (old/items.csv), `new` (new/items.csv)"),
            "{error}"
        );
    }
}

#[test]
fn infer_rules_prints_schema_that_accepts_file() {
    let sandbox = Sandbox::new(&[
        ("items.csv", ITEMS),
        ("bank.csv", "05.01.2027;-1,50\n13.01.2027;20,00\n"),
    ]);
    for arguments in ["items.csv", "bank.csv --no-header"] {
        sandbox.run_shell(&format!("belay fix {arguments} --infer-rules > rules.json"));
        let response =
            sandbox.run_expecting_success(&format!("fix {arguments} --rules rules.json --strict"));
        assert_eq!(response["summary"]["rows"], 2);
    }
    let response = sandbox.run_expecting_success("fix bank.csv --no-header --infer-rules");
    assert_eq!(
        collect_field(&response["schema"]["fields"], "type"),
        ["date", "number"]
    );
}
