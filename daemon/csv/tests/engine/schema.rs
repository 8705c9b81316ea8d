//! Conformance to the Table Schema specification.

use super::*;

fn build_schema_request(schema: Value, strict: bool) -> FixRequest {
    FixRequest {
        rules: Some(schema.to_string()),
        strict,
        ..FixRequest::default()
    }
}

#[test]
fn validation_reports_only_invalid_values() {
    let build_affixed_field =
        |constraints| json!({"type": "number", "bareNumber": false, "constraints": constraints});
    for (mut field, valid, invalid) in [
        (
            json!({"type": "date", "format": "%d%m%y"}),
            "010525",
            "10525|310225",
        ),
        (
            json!({"type": "date", "format": "%Y%m%d"}),
            "20250501",
            "2025051",
        ),
        (
            json!({"type": "date", "format": "fmt:%d.%m.%Y"}),
            "01.05.2025",
            "2025-05-01",
        ),
        (
            json!({"type": "datetime", "format": "%d%m%Y %H%M"}),
            "01052025 1030",
            "01052025 130",
        ),
        (
            json!({"type": "time"}),
            "15:00:00|15:00:00+03:00|15:00:00.5Z",
            "25:00:00|15:00",
        ),
        (
            json!({"type": "datetime"}),
            "2024-01-26T15:00:00|2024-01-26T15:00:00.300-05:00",
            "2025-02-30T10:00:00Z|x",
        ),
        (json!({"type": "number"}), "NaN|INF|-inf", "infinite"),
        (
            json!({"type": "number", "constraints": {"minimum": 0}}),
            "INF",
            "-INF|NaN",
        ),
        (json!({"type": "integer"}), "1", "NaN"),
        (json!({"type": "year"}), "2025", "25"),
        (
            build_affixed_field(json!({"maximum": 1})),
            ".5|€.5|-€5|EUR -5|.5%",
            "5|Fr.5",
        ),
        (
            json!({"type": "integer", "missingValues": [{"value": "NA", "label": "x"}]}),
            "NA|1",
            "n/a|",
        ),
        (
            json!({"type": "integer", "categories": [{"value": 1, "label": "x"}, {"value": 2}]}),
            "1|2",
            "3",
        ),
        (
            json!({"type": "boolean", "constraints": {"enum": [true]}}),
            "true|1",
            "false",
        ),
        (
            json!({"constraints": {"pattern": "[a-z-[aeiou]]+"}}),
            "xyz",
            "abc",
        ),
    ] {
        field["name"] = "a".into();
        let rows: String = valid
            .split('|')
            .chain(invalid.split('|'))
            .map(|value| format!("1;{value}\n"))
            .collect();

        let request = build_fields_request(json!([field]), Risk::Low);
        let output = run_fix(format!("id;a\n{rows}"), &request).unwrap();
        let reported: Vec<&str> = output
            .report
            .violations
            .iter()
            .map(|violation| &*violation.value)
            .collect();
        assert_eq!(&*reported.join("|"), invalid, "{field}");
        assert_eq!(&*output.warnings, "", "{field}");
    }
}

#[test]
fn fields_match_restricts_allowed_columns() {
    for (mode, expected) in [
        ("exact", [true, false, false, false, false, false]),
        ("equal", [true, true, false, false, false, false]),
        ("subset", [true, true, true, false, false, false]),
        ("superset", [true, true, false, true, false, false]),
        ("partial", [true, true, true, true, true, false]),
    ] {
        let request = build_schema_request(
            json!({"fields": [{"name": "a"}, {"name": "b"}], "fieldsMatch": mode}),
            true,
        );
        let accepted = ["a,b\n", "b,a\n", "a,b,c\n", "a\n", "a,c\n", "c,d\n"]
            .map(|file| run_fix(file, &request).is_ok());
        assert_eq!(accepted, expected, "{mode}");
    }
}

#[test]
fn column_lookup_ignores_unicode_normalization() {
    for (column_name, name) in [("Gr\u{f6}ße", "Gro\u{308}ße"), ("A\u{308}ra", "\u{c4}ra")] {
        let request = build_fields_request(json!([{"name": name, "type": "integer"}]), Risk::Low);
        assert_eq!(
            run_fix(format!("id;{column_name}\n1;x\n"), &request)
                .unwrap()
                .list_violated_rows(),
            [2]
        );
    }
}

#[test]
fn key_check_reports_duplicate_rows() {
    let fields = json!([{"name": "id"}, {"name": "b"}]);
    let file = "id,b\n1,x\n1,x\n2,\n2,\n";
    let list_rows = |schema| {
        run_fix(file, &build_schema_request(schema, false))
            .unwrap()
            .list_violated_rows()
    };
    assert_eq!(
        list_rows(json!({"fields": fields, "primaryKey": "ID"})),
        [3, 5]
    );
    assert_eq!(
        list_rows(json!({"fields": fields, "uniqueKeys": [["id", "b"]]})),
        [3]
    );
}

#[test]
fn strict_fails_when_rule_is_unchecked() {
    for (schema, cause) in [
        (
            json!({"fields": [{"name": "a", "type": "duration"}]}),
            "duration",
        ),
        (
            json!({"fields": [{"name": "a", "type": "date", "format": "any"}]}),
            "any",
        ),
        (
            json!({"fields": [{"name": "a"}], "primaryKey": ["a", "z"]}),
            "`z`",
        ),
        (
            json!({"fields": [{"name": "a"}], "primarykey": "a"}),
            "primarykey",
        ),
    ] {
        let request = build_schema_request(schema.clone(), false);
        assert!(
            run_fix("a\n1\n", &request)
                .unwrap()
                .warnings
                .contains(cause)
        );
        assert_error_contains(
            run_fix("a\n1\n", &build_schema_request(schema, true)),
            "--strict allows no warnings",
        );
    }

    let request = FixRequest {
        strict: true,
        ..FixRequest::default()
    };
    assert_error_contains(run_fix("a\n1\n", &request), "--strict allows no warnings");

    let request = FixRequest {
        strict: true,
        ..build_product_request(Risk::High)
    };
    assert_eq!(
        run_fix("sku;price\na;1\n", &request).unwrap().get_counts(),
        [1, 0, 0, 0]
    );
}
