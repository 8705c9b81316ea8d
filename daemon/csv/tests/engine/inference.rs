//! `--infer-rules`.

use super::*;

/// Returns the fields inferred from `input`, and asserts that they accept it.
fn infer_fields(input: &str) -> Value {
    let request = FixRequest {
        infer_rules: true,
        ..FixRequest::default()
    };
    let rules = belay_csv::fix_csv(Cursor::new(input), &request, |_| Ok(()))
        .unwrap()
        .inferred_rules
        .unwrap();
    let schema: Value = serde_json::from_str(&rules).unwrap();
    let request = FixRequest {
        rules: Some(rules),
        ..build_request(Risk::Medium)
    };
    assert_eq!(
        run_fix(input, &request).unwrap().get_counts(),
        [0; 4],
        "{input}{schema}"
    );
    schema["fields"].clone()
}

fn build_table(values: &[&str]) -> String {
    values.iter().fold("name;value\n".into(), |table, value| {
        table + "x;" + value + "\n"
    })
}

#[test]
fn infer_rules_chooses_type_when_values_are_unambiguous() {
    let cases: &[(&[&str], Value)] = &[
        (
            &["1", "-20", ""],
            json!({"type": "integer", "constraints": null}),
        ),
        (
            &["01067", "50999"],
            json!({"type": "string", "constraints": {"pattern": "[0-9]+", "required": true}}),
        ),
        (&["1234567890123456789"], json!({"type": "string"})),
        (&["+4930123", "12E4"], json!({"type": "string"})),
        (
            &["1.000", "12.5"],
            json!({"type": "number", "decimalChar": ".", "groupChar": null}),
        ),
        (
            &["1.000", "-1.234,50", "0,5"],
            json!({"type": "number", "decimalChar": ",", "groupChar": "."}),
        ),
        (
            &["1.000", "2.500", "7"],
            json!({"type": "string", "description": "The number decimalChar is ambiguous: `.` or `,`."}),
        ),
        (&["2027-01-05"], json!({"type": "date", "format": null})),
        (
            &["05.01.2027"],
            json!({"type": "date", "format": "%d.%m.%Y"}),
        ),
        (
            &["01/02/2027", "01/13/2027"],
            json!({"type": "date", "format": "%m/%d/%Y"}),
        ),
        (&["01/02/2027", "03/04/2027"], json!({"type": "string"})),
        (&["13/02/2027", "02/13/2027"], json!({"type": "string"})),
        (&["true", "FALSE"], json!({"type": "boolean"})),
    ];
    for (values, expected) in cases {
        let field = &infer_fields(&build_table(values))[1];
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(field[key], *value, "{values:?}");
        }
    }
}

#[test]
fn infer_rules_accepts_any_mix_of_values() {
    let values = [
        "",
        "7",
        "007",
        "1,234",
        "1.234",
        "1,5",
        "1.5",
        "1.234,5",
        "1,234.5",
        "1,234,567",
        "1.234.567",
        "1 234,5",
        "1'234.5",
        "-0,5",
        "5.",
        "01/02/2027",
    ];
    let mut random = fastrand::Rng::with_seed(20);
    for _ in 0..300 {
        let column: Vec<_> = (0..3)
            .map(|_| values[random.usize(..values.len())])
            .collect();
        assert_eq!(infer_fields(&build_table(&column))[1]["name"], "value");
    }
}

#[test]
fn infer_rules_omits_columns_with_duplicate_names() {
    let fields = infer_fields("id;note;note\n1;a;b\n2;c;d\n");
    assert_eq!(
        fields,
        json!([{"name": "id", "type": "integer", "constraints": {"required": true}}])
    );
}
