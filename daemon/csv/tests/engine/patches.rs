//! Explicit patch lists given with `--patches`.

use super::*;

const INPUT: &str = "Stock\n\nsku,price\n\"a\nb\",1\nc,2\n";

fn build_patch_request(patches: Value, risk: Risk) -> FixRequest {
    FixRequest {
        patches: Some(patches.to_string()),
        ..build_request(risk)
    }
}

fn build_set_field_patch(row: u64, field: &str, old: &str, new: &str) -> Value {
    json!({"row_no": row, "field": field, "operation": "set_field", "old_value": old, "new_value": new, "rule_code": new})
}

#[test]
fn patch_counts_records_instead_of_lines() {
    let patches = json!([build_set_field_patch(5, "Price", "2", "2,5")]);
    let output = run_fix(INPUT, &build_patch_request(patches, Risk::Medium)).unwrap();
    assert_eq!(output.get_text(), INPUT.replace(",2", ",\"2,5\""));
}

#[test]
fn patch_fails_when_target_does_not_match_file() {
    for (row_number, field, expected) in [
        (4, "price", "row 4, price contains \"1\""),
        (9, "price", "row 9"),
        (5, "cost", "no column `cost`"),
    ] {
        let patches = json!([build_set_field_patch(row_number, field, "2", "3")]);
        let request = build_patch_request(patches, Risk::Low);
        assert_error_contains(run_fix(INPUT, &request), expected);
    }
}

#[test]
fn patch_list_cannot_lower_operation_risk() {
    let run_low_risk_patch = |operation: &str, new_value: &str, accept_risk| {
        let mut patch = build_set_field_patch(5, "sku", "c", new_value);
        patch["operation"] = operation.into();
        patch["risk"] = "low".into();
        run_fix(INPUT, &build_patch_request(json!([patch]), accept_risk)).unwrap()
    };
    for (operation, new_value, accept_risk, expected_count) in [
        ("upper", "C", Risk::Low, 1),
        ("set_field", "d", Risk::Low, 1),
        ("upper", "D", Risk::Low, 0),
        ("delete_row", "", Risk::Medium, 0),
    ] {
        let output = run_low_risk_patch(operation, new_value, accept_risk);
        assert_eq!(output.report.summary.patches_applied, expected_count);
    }

    let output = run_low_risk_patch("delete_row", "", Risk::High);
    assert_eq!(output.get_text(), INPUT.replace("c,2\n", ""));
    assert!(output.warnings.contains("high"));
}

#[test]
fn conflict_resolves_to_first_patch() {
    let patches = json!([
        build_set_field_patch(5, "sku", "c", "X"),
        build_set_field_patch(5, "sku", "c", "Y")
    ]);

    let request = FixRequest {
        patches: Some(patches.to_string()),
        ..build_product_request(Risk::Medium)
    };
    let output = run_fix("\n\nsku,price\nA,1\nc,2\n", &request).unwrap();
    assert_eq!(output.get_text(), "\n\nsku,price\nA,1\nX,2\n");
    assert_eq!(output.get_counts(), [1, 0, 2, 0]);
    assert!(output.warnings.contains("X overrides Y"));
    assert!(output.warnings.contains("X overrides sku.pattern"));
}
