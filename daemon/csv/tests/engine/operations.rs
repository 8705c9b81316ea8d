//! The operations for dates, amounts, sides, integers, whitespace and value maps in a schema.

use super::*;

/// Fixes a column `a` with the rules in `field`, and returns its new values and the reasons of its violations.
fn fix_column(mut field: Value, values: &[&str], accept_risk: Risk) -> (Vec<String>, Vec<String>) {
    field["name"] = "a".into();
    let output = run_fix(
        format!("sep=;\na;b\n{};x\n", values.join(";x\n")),
        &build_fields_request(json!([field]), accept_risk),
    )
    .unwrap();
    let new_values = output
        .get_text()
        .lines()
        .skip(2)
        .map(|line| line.replace(";x", ""))
        .collect();
    (
        new_values,
        output
            .report
            .violations
            .into_iter()
            .map(|violation| violation.reason)
            .collect(),
    )
}

#[test]
fn normalize_date_reports_ambiguous_and_out_of_range_dates() {
    let field = json!({"type": "date", "format": "%d.%m.%Y", "constraints": {"maximum": "2025-01-31"}, "fixes": ["normalize_date"]});
    let (values, reasons) = fix_column(
        field,
        &[
            "2025-01-15",
            "1/15/2025",
            "15.1.25",
            "1/2/2025",
            "2025-02-15",
        ],
        Risk::Low,
    );
    assert_eq!(
        values,
        [
            "15.01.2025",
            "15.01.2025",
            "15.01.2025",
            "1/2/2025",
            "2025-02-15"
        ]
    );
    assert_eq!(
        reasons,
        [
            "the date is ambiguous: it may be 2025-01-02 or 2025-02-01",
            "the value must be at most 2025-01-31"
        ]
    );
}

#[test]
fn normalize_amount_reports_second_currency_and_ambiguous_digits() {
    let field = json!({"type": "number", "fixes": ["normalize_amount", "normalize_decimal"]});
    let input = [
        "1.355,90€",
        "(5.00)",
        "7,5-",
        "−3",
        "EUR 2",
        "$4",
        "1.000 €",
    ];
    let (values, reasons) = fix_column(field.clone(), &input, Risk::Medium);
    assert_eq!(
        values,
        ["1355.90", "-5.00", "-7.5", "-3", "2", "$4", "1.000 €"]
    );
    assert_eq!(
        reasons[0],
        "the currency `$` contradicts the column's currency €"
    );
    assert!(reasons[1].contains("ambiguous"));
    assert_eq!(fix_column(field, &input, Risk::Low).0, input);
}

#[test]
fn normalize_integer_removes_only_zero_fraction() {
    let field = json!({"type": "integer", "fixes": ["trim", "normalize_integer"]});
    let (values, reasons) = fix_column(
        field,
        &["8400.0", "0815,00", " 7\u{a0}", " ", "8400.5", "8.000"],
        Risk::Low,
    );
    assert_eq!(values, ["8400", "0815", "7", "", "8400.5", "8.000"]);
    assert_eq!(reasons.len(), 2);
}

#[test]
fn map_values_replaces_listed_values() {
    let field = json!({"valueMap": {"Deutschland": "DE", "n/a": ""}, "fixes": ["map_values"]});
    assert_eq!(
        fix_column(field, &["Deutschland", "n/a", "FR"], Risk::Medium).0,
        ["DE", "", "FR"]
    );
}

#[test]
fn sanitize_chars_transliterates_before_removing() {
    let field = json!({"constraints": {"pattern": "[A-Za-z]+"}, "fixes": ["sanitize_chars"]});
    assert_eq!(
        fix_column(field, &["Müller", "Cafe\u{301} #1", "Straße"], Risk::Medium).0,
        ["Muller", "Cafe", "Strasse"]
    );
}

#[test]
fn switch_side_changes_both_cells_or_neither() {
    let fields = json!([
        {"name": "side", "constraints": {"enum": ["credit", "debit"]}, "valueMap": {"D": "debit"}, "fixes": ["trim", "map_values"]},
        {"name": "amount", "type": "number", "constraints": {"minimum": 0}, "fixes": ["normalize_amount", "switch_side"]},
    ]);
    let input = "side;amount\ndebit;-5\ncredit ;(2.5)\nD;-1\nx;-7\n";
    let output = run_fix(input, &build_fields_request(fields.clone(), Risk::Medium)).unwrap();
    assert_eq!(
        output.get_text(),
        "side;amount\ncredit;5\ndebit;2.5\ncredit;1\nx;-7\n"
    );
    assert!(
        output.report.violations[1]
            .reason
            .contains("side is neither debit nor credit")
    );

    let output = run_fix(input, &build_fields_request(fields, Risk::Low)).unwrap();
    assert_eq!(output.get_text(), input.replace("credit ", "credit"));
}

#[test]
fn switch_side_warns_when_schema_has_no_side_column() {
    let fields = json!([{"name": "a", "type": "number", "fixes": ["switch_side"]}]);
    let output = run_fix("a\n-1\n", &build_fields_request(fields, Risk::Medium)).unwrap();
    assert!(output.warnings.contains("switch_side is not applied"));
}
