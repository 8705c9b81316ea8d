//! Validation and fixes of individual values.

use super::*;

#[test]
fn normalize_decimal_converts_only_unambiguous_numbers() {
    let cases = [
        ("12.5", "12,5"),
        ("1,234.56", "1234,56"),
        ("1.234,56", "1234,56"),
        ("1 234.500", "1234,500"),
        ("1'234.5", "1234,5"),
        ("1.234.567", "1234567"),
        ("0.125", "0,125"),
        ("1234.567", "1234,567"),
        ("-.5", "-0,5"),
        (" 7.25 ", "7,25"),
        ("007.5", "007,5"),
    ];
    for (old, new) in cases {
        let request = build_product_request(Risk::Low);
        let input = format!("sku;price\nA;{old}\n");
        assert_eq!(
            run_fix(input, &request).unwrap().get_text(),
            format!("sku;price\nA;{new}\n")
        );
    }
    for value in [
        "1.000",
        "-1.000",
        "12.345",
        "1.355,90€",
        "1.2.3",
        "12,34.5",
        "1.5-",
        "(1.5)",
        "1.5e3",
    ] {
        let request = build_product_request(Risk::High);
        let input = format!("sku;price\nA;{value}\n");
        let output = run_fix(input, &request).unwrap();
        assert_eq!(output.get_counts(), [0, 0, 0, 1]);
        assert_eq!(output.report.violations[0].value, value);
    }

    let request = build_product_request(Risk::Low);
    assert!(
        run_fix("sku;price\nA;1.000\n", &request)
            .unwrap()
            .report
            .violations[0]
            .reason
            .contains("ambiguous")
    );
}

#[test]
fn fix_chain_stops_at_first_unaccepted_risk() {
    let file = "sku,price\n\"ab-12.cd-345\",1.5\nß1,2\n";
    let low = run_fix(file, &build_product_request(Risk::Low)).unwrap();
    assert_eq!(
        low.get_text(),
        "sku,price\n\"AB-12.CD-345\",\"1,5\"\nß1,2\n"
    );
    assert_eq!(low.get_counts(), [2, 3, 0, 2]);
    let medium = run_fix(file, &build_product_request(Risk::Medium)).unwrap();
    assert_eq!(
        medium.get_text(),
        "sku,price\n\"AB12CD34\",\"1,5\"\nSS1,2\n"
    );
    assert_eq!(medium.get_counts(), [5, 0, 0, 0]);

    let request = build_product_request(Risk::Medium);
    assert_eq!(
        run_fix(medium.get_text(), &request).unwrap().get_counts(),
        [0; 4]
    );
}

#[test]
fn sanitize_chars_is_skipped_when_result_is_formula() {
    let rules =
        json!([{"name": "note", "constraints": {"pattern": "[^#]*"}, "fixes": ["sanitize_chars"]}]);

    let request = build_fields_request(rules, Risk::High);
    let output = run_fix("note\n#=1+1\n#@a\n#-5\n=a#\n", &request).unwrap();
    assert_eq!(output.get_text(), "note\n#=1+1\n#@a\n-5\n=a#\n");
    assert!(output.warnings.contains("formula"));
}

#[test]
fn fix_warns_when_identifiers_collide() {
    let get_warnings = |rows: &str| {
        run_fix(
            format!("sku;price\n{rows}"),
            &build_product_request(Risk::Medium),
        )
        .unwrap()
        .warnings
    };
    assert!(get_warnings("A-1;1\nB;1\nA1;1\n").contains("rows 2 and 4"));
    assert!(get_warnings("ABCDEFGH1;1\nABCDEFGH2;1\n").contains("rows 2 and 3"));
    assert_eq!(get_warnings("A-1;1\nA-1;1\n"), "");
}

#[test]
fn validation_reports_constraints_without_fixes() {
    let rules = json!([
        {"name": "id", "type": "integer", "constraints": {"required": true, "unique": true, "maximum": 5}},
        {"name": "day", "type": "date", "format": "%d.%m.%Y"},
        {"name": "unit", "constraints": {"enum": ["KG", "m"]}, "fixes": ["upper"]},
    ]);

    let request = build_fields_request(rules, Risk::Low);
    let input = "id,day,unit\n1,29.02.2024,kg\n1,30.02.2024,m\n,,l\n6,,\n2,,KG,5\n";
    let output = run_fix(input, &request).unwrap();
    let codes: Vec<&str> = output
        .report
        .violations
        .iter()
        .map(|violation| &*violation.rule_code)
        .collect();
    assert_eq!(
        codes,
        [
            "id.unique",
            "day.type",
            "id.required",
            "unit.enum",
            "id.range",
            "row.width"
        ]
    );
    assert_eq!(output.get_counts()[0], 1);
}

#[test]
fn schema_error_names_invalid_rule() {
    let request = build_fields_request(json!([{"name": "a", "fixes": ["round"]}]), Risk::Low);
    assert_error_contains(run_fix("a\n", &request), "round");

    let request = build_fields_request(
        json!([{"name": "a", "constraints": {"pattern": "("}}]),
        Risk::Low,
    );
    assert_error_contains(run_fix("a\n", &request), "pattern");
    assert_error_contains(
        run_fix("sku,cost\n", &build_product_request(Risk::Low)),
        "no column `price`",
    );
}

#[test]
fn schema_fails_when_two_fields_match_one_column() {
    let format_field = |name| {
        format!(
            r#"{{"name": "{name}", "constraints": {{"pattern": "[A-Z]+"}}, "fixes": ["upper"]}}"#
        )
    };
    let rules = Some(format!(
        r#"{{"fields": [{}, {}]}}"#,
        format_field("sku"),
        format_field("SKU")
    ));

    let request = FixRequest {
        rules,
        ..FixRequest::default()
    };
    assert_error_contains(
        run_fix("sku;price\na;1\n", &request),
        "two fields for the column `sku`",
    );
}

#[test]
fn fix_skips_row_with_extra_empty_field() {
    let request = build_product_request(Risk::Low);
    let input = "name,sku,price,note\nX,A1,1,n\nSmith,john,2,3,\n";
    let output = run_fix(input, &request).unwrap();
    assert_eq!(output.get_counts(), [0, 0, 0, 1]);
    assert_eq!(output.report.violations[0].rule_code, "row.width");

    let request = build_product_request(Risk::Low);
    assert_eq!(
        run_fix("sku,price\na,1,\nb,2,\n", &request)
            .unwrap()
            .get_counts(),
        [2, 0, 0, 0]
    );
}

#[test]
fn validation_reports_group_separator_that_parses_as_decimal() {
    let list_violated_rows = |rows: &str| {
        let violations = run_fix(
            format!("sku;price\n{rows}"),
            &build_product_request(Risk::Low),
        )
        .unwrap()
        .report
        .violations;
        violations
            .iter()
            .map(|violation| violation.row_no)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        list_violated_rows("A;1,234\nB;1,234.50\nC;12.50\nD;7\n"),
        [2, 3]
    );
    assert_eq!(list_violated_rows("A;1,234\nB;3,50\nC;12.50\n"), [2, 4]);
    assert_eq!(list_violated_rows("A;1,234\nB;5,678\n"), [0; 0]);
}

/// Each case has a schema field, its valid values, and its invalid values.
#[test]
fn constraints_follow_table_schema_semantics() {
    let build_number_field =
        |constraints| json!({"type": "number", "decimalChar": ",", "constraints": constraints});
    let build_date_field =
        |format, constraints| json!({"type": "date", "format": format, "constraints": constraints});
    for (mut field, valid, invalid) in [
        (
            build_number_field(json!({"enum": [5.5, 19]})),
            "5,5 19,00",
            "7",
        ),
        (
            build_number_field(json!({"maximum": "10,5", "exclusiveMinimum": 0})),
            "10,5 0,1",
            "12,5 0",
        ),
        (
            build_number_field(json!({"maximum": 9007199254740992_u64})),
            "9007199254740992 9e15",
            "9007199254740993",
        ),
        (
            build_number_field(json!({"minimum": -1.5, "maximum": 0.3})),
            "-1,50 -0 -0,09 3e-1",
            "-1,51 -10 0,30000000000000001",
        ),
        (
            build_number_field(json!({"unique": true})),
            "1 10 0,1 -1 0 9007199254740992 9007199254740993",
            "01 1,0 1e1 -0,0",
        ),
        (
            json!({"type": "number", "bareNumber": false, "constraints": {"enum": [19]}}),
            "19% 19.0",
            "7%",
        ),
        (json!({"constraints": {"unique": true}}), "1 01", "1"),
        (
            build_date_field("%d.%m.%Y", json!({"unique": true})),
            "01.02.2024 02.01.2024",
            "1.2.2024",
        ),
        (
            build_date_field("%Y-%j", json!({"unique": true, "maximum": "2024-02-01"})),
            "2024-001 2024-032",
            "2024-033",
        ),
        (
            build_date_field("%Y-W%W", json!({"unique": true})),
            "2024-W01 2024-W02",
            "2024-W1",
        ),
        (
            build_date_field("%H:%M%z", json!({"maximum": "09:00Z"})),
            "10:00+01:00",
            "09:00-01:00",
        ),
        (
            build_date_field("%d.%m.%Y", json!({})),
            "31.12.2024 1.1.2025",
            "31.12.24 1.1.5",
        ),
        (
            build_date_field(
                "%d.%m.%Y",
                json!({"minimum": "2024-03-01", "maximum": "31.03.2024"}),
            ),
            "01.03.2024",
            "29.02.2024 01.04.2024",
        ),
        (
            json!({"type": "datetime", "format": "%H:%M%z"}),
            "09:00+0100 09:00+01:00 09:00Z",
            "09:00",
        ),
        (
            json!({"type": "integer", "missingValues": ["NA"]}),
            "NA 1",
            "n/a",
        ),
    ] {
        field["name"] = "a".into();
        let file = format!(
            "sep=;\na\n{}\n",
            format!("{valid} {invalid}").replace(' ', "\n")
        );

        let request = build_fields_request(json!([field]), Risk::Low);
        let output = run_fix(file, &request).unwrap();
        let reported: Vec<&str> = output
            .report
            .violations
            .iter()
            .map(|violation| &*violation.value)
            .collect();
        assert_eq!(&*reported.join(" "), invalid);
        assert_eq!(&*output.warnings, "");
    }
    let rules = Some(
        json!({"fields": [{"name": "a"}, {"name": "b", "type": "integer"}], "primaryKey": ["a", "b"]}).to_string(),
    );

    let request = FixRequest {
        rules,
        ..FixRequest::default()
    };
    let output = run_fix("a,b\n1,1\n1,2\n01,1\n1,02\n", &request).unwrap();
    assert_eq!(
        output
            .report
            .violations
            .iter()
            .map(|violation| violation.row_no)
            .collect::<Vec<_>>(),
        [5]
    );
}

#[test]
fn schema_warning_names_unchecked_rules() {
    let field = json!({"name": "a", "title": "A", "fix": [], "format": "email", "constraints": {"maxlength": 1, "minimum": 1}});
    let warnings = run_fix("a\n", &build_fields_request(json!([field]), Risk::Low))
        .unwrap()
        .warnings;
    assert_eq!(
        warnings.split('`').skip(3).step_by(4).collect::<Vec<_>>(),
        ["fix", "maxlength", "minimum", "email"]
    );
}

#[test]
fn fix_skips_value_when_spreadsheet_rounded_it() {
    let request = build_product_request(Risk::High);
    let output = run_fix("sku;price\n1,23457E+11;1\n", &request).unwrap();
    assert_eq!(output.get_counts(), [0, 0, 0, 1]);
    assert!(output.report.violations[0].reason.contains("spreadsheet"));
}

#[test]
fn fix_is_skipped_when_result_is_missing_value() {
    let field = json!({"name": "a", "missingValues": ["NA"], "constraints": {"pattern": "[A-Z]+"}, "fixes": ["upper"]});

    let request = build_fields_request(json!([field]), Risk::Low);
    assert_eq!(
        run_fix("a\nna\nde\n", &request).unwrap().get_text(),
        "a\nna\nDE\n"
    );
}
