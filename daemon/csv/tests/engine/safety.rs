//! Safeguards against changing the wrong cell or a value's meaning.

use belay_proto::fix::WriteMode;
use encoding_rs::{BIG5, GBK, SHIFT_JIS, WINDOWS_1250};

use super::*;

fn build_canonical_request() -> FixRequest {
    FixRequest {
        write_mode: WriteMode::Canonical,
        ..FixRequest::default()
    }
}

#[test]
fn fix_reports_and_skips_malformed_rows() {
    for (row, code) in [
        ("b2;2.5", "row.width"),
        ("b2;x;y;2.5;z", "row.width"),
        ("B2;x;2;", "row.width"),
        ("b2;\"say \"hi\" now\";2.5", "row.quote"),
        ("b2;\"Nord;2.5\nc3;24\" matt;3.5", "row.quote"),
        ("b2;\"Nord;2.5\nc3;Monitor 24\";3.5", "row.quote"),
        ("sku;name;price", "row.header"),
        ("\u{feff}\"sku\";\"name\";\"price\"", "row.header"),
    ] {
        let request = build_product_request(Risk::High);
        let input = format!("sku;name;price\na1;x;1.5\n{row}\nd4;x;4.5\n");
        let output = run_fix(input, &request).unwrap();
        assert_eq!(
            output.get_text(),
            format!("sku;name;price\nA1;x;1,5\n{row}\nD4;x;4,5\n")
        );
        assert_eq!(output.list_violated_rows(), vec![3], "{row}");
        assert_eq!(&*output.report.violations[0].rule_code, code, "{row}");
    }
}

#[test]
fn delimiter_detection_accepts_ragged_rows() {
    let request = FixRequest::default();
    let input = "a,b,c\n1,2,,long\n,short\n3,4,5\n";
    assert_eq!(
        run_fix(input, &request).unwrap().list_violated_rows(),
        [2, 3]
    );
}

#[test]
fn quote_check_accepts_well_formed_fields() {
    for name in [
        "24\" matt",
        "\"a\" ",
        "\"Street 1; floor 2\nTown; State\"",
        "\"\"\"a\"\"\"",
    ] {
        let request = build_product_request(Risk::Low);
        let input = format!("sku;name;price\na1;{name};1.5\n");
        assert_eq!(run_fix(input, &request).unwrap().get_counts(), [2, 0, 0, 0]);
    }
}

#[test]
fn canonical_writer_rejects_stray_quote() {
    let request = build_canonical_request();
    assert_error_contains(
        run_fix("a;b\n1;\"x\n2;24\" y\n3;z\n", &request),
        "in row 2, a quoted field",
    );
}

#[test]
fn fix_stops_at_second_table() {
    let file = "sku;name;price\nA1;x;1\nB2;y;2\n\nname;price;sku\nsaw;3;4.5\n";
    let output = run_fix(file, &build_product_request(Risk::High)).unwrap();
    assert_eq!(output.get_text(), file);
    assert_eq!(output.list_violated_rows(), vec![5]);
}

#[test]
fn header_detection_skips_preamble() {
    let rules =
        json!([{"name": "Konto", "constraints": {"pattern": "[A-Z0-9]+"}, "fixes": ["upper"]}]);
    for preamble in [
        "Konto;1200\n",
        "Konto;giro\nSaldo;5\n\n",
        "Konto;giro;\n;;\n",
        "Konto;1200;eur\nvon;a;b\n",
    ] {
        let file =
            format!("{preamble}Datum;Text;Konto\n02.01.2025;Miete;ab1\n03.01.2025;Konto;CD\n");

        let request = build_fields_request(rules.clone(), Risk::Low);
        let output = run_fix(&file, &request).unwrap();
        assert_eq!(output.get_text(), &*file.replace("ab1", "AB1"));
        assert_eq!(output.get_counts(), [1, 0, 0, 0]);
    }
}

#[test]
fn delimiter_detection_lists_candidates_when_ambiguous() {
    assert_error_contains(
        run_fix("a,b;c\n1,2;3\n", &build_canonical_request()),
        "`,` (2 columns) or `;` (2 columns)",
    );
    assert_error_contains(
        run_fix("a|b\tc\nx|y\tz\n", &FixRequest::default()),
        "tab (2 columns) or `|` (2 columns)",
    );
    for file in [
        "Text;Betrag (brutto, EUR)\nMiete;850,00\n",
        "a;b;c\na;850,00;EUR\nb;7,40;EUR\nc;4,90\n",
        "Betrag\n850,00\n7,40\n",
    ] {
        assert!(
            run_fix(file, &build_canonical_request())
                .unwrap()
                .get_text()
                .contains("\"850,00\""),
            "{file}"
        );
    }
}

#[test]
fn fix_skips_units_row() {
    for units in [";;EUR", "code;text;[€/kg]", "-;-;in €"] {
        let request = build_product_request(Risk::High);
        let input = format!("sku;name;price\n{units}\na1;x;1.5\n");
        let output = run_fix(input, &request).unwrap();
        assert_eq!(
            output.get_text(),
            format!("sku;name;price\n{units}\nA1;x;1,5\n")
        );
        assert_eq!(output.get_counts(), [2, 0, 0, 0]);
        assert_eq!(output.report.summary.rows, 1);
        assert!(output.warnings.contains("row 2 looks like a row of units"));
    }

    let request = build_product_request(Risk::Low);
    assert_eq!(
        run_fix("sku;price\nKG;n/a\nA1;1\n", &request)
            .unwrap()
            .list_violated_rows(),
        [2]
    );
}

#[test]
fn totals_detection_treats_payee_named_total_as_data() {
    for file in [
        "sku;price\nA;1\nTOTAL;5.25\nB;2\n",
        "sku;day;price\nA;04.01.2025;1\nTOTAL;05.01.2025;5.25\n",
    ] {
        let output = run_fix(file, &build_product_request(Risk::Low)).unwrap();
        assert_eq!(output.get_text(), &*file.replace("5.25", "5,25"));
        assert_eq!(&*output.warnings, "");
    }
}

#[test]
fn validation_reports_number_when_column_contradicts_separator() {
    for (decimal_char, group_char, values, expected) in [
        (",", ".", "0.125 12.500 3.75", vec![3, 4]),
        (",", ".", "1,50 12.500 3.75", vec![4, 5]),
        (",", ".", "1,50 12.500 1.234.567", vec![]),
        (",", "", "1,234 1,234,567", vec![3, 4]),
        (",", "", "2,5 1,234,567 1,234", vec![4, 5]),
        (",", "", "3,50 12.50 7.25 1,234", vec![4, 6]),
        (".", "", "1.234 1.234.567", vec![3, 4]),
        (".", ",", "1,234 2,5", vec![3, 4]),
        (".", ",", "1,234 2.5 1,234,567", vec![]),
    ] {
        let field = json!({"name": "a", "type": "number", "decimalChar": decimal_char, "groupChar": group_char, "fixes": ["normalize_decimal"]});

        let request = build_fields_request(json!([field]), Risk::Low);
        let input = format!("sep=;\na\n{}\n", values.replace(' ', "\n"));
        let output = run_fix(input, &request).unwrap();
        assert_eq!(output.list_violated_rows(), expected, "{values}");

        let second_output = run_fix(output.get_text(), &request).unwrap();
        assert_eq!(second_output.list_violated_rows(), expected, "{values}");
    }
}

#[test]
fn lossy_fixes_skip_numbers_and_keys() {
    let field = json!({"name": "a", "constraints": {"pattern": "[0-9]+", "maxLength": 4}, "fixes": ["sanitize_chars", "truncate"]});
    for value in [
        "4E+12",
        "1.23457e+11",
        "4E12",
        "1e-3",
        "12.50",
        "-5",
        "5,00 €",
        "EUR 1.50",
        "123456",
    ] {
        let request = build_fields_request(json!([field]), Risk::High);
        let output = run_fix(format!("id;a\n1;{value}\n"), &request).unwrap();
        assert_eq!(output.get_counts(), [0, 0, 0, 1], "{value}");
    }
    for key in [
        json!({"primaryKey": "a"}),
        json!({"primaryKey": ["id", "a"]}),
        json!({"uniqueKeys": [["a"]]}),
    ] {
        let mut schema = key;
        schema["fields"] = json!([{"name": "id"}, field]);
        let request = FixRequest {
            rules: Some(schema.to_string()),
            ..build_request(Risk::High)
        };
        assert_eq!(
            run_fix("id;a\n1;x-12345\n", &request).unwrap().get_counts(),
            [0, 0, 0, 1]
        );
    }
}

#[test]
fn fixes_and_writers_never_produce_formula() {
    let rules =
        json!([{"name": "a", "constraints": {"pattern": "[!-~]+"}, "fixes": ["sanitize_chars"]}]);
    let file = "id;a\n1;\"\t=1+1\"\n2;+ A1\n3;@ x\n";
    assert_eq!(
        run_fix(file, &build_fields_request(rules, Risk::High))
            .unwrap()
            .get_text(),
        file
    );
    let patches = json!([{"row_no": 3, "field": "a", "operation": "set_field", "old_value": "+ A1", "new_value": "=1"}]);

    let request = FixRequest {
        patches: Some(patches.to_string()),
        ..build_request(Risk::High)
    };
    assert_eq!(run_fix(file, &request).unwrap().get_text(), file);
    assert_eq!(
        run_fix("a, b\n1, =A1\n", &build_canonical_request())
            .unwrap()
            .get_text(),
        "\"a\",\"b\"\r\n\"1\",\" =A1\"\r\n"
    );

    let request = build_product_request(Risk::Medium);
    let output = run_fix("sku;price\n=ab;-1 234.5\n", &request).unwrap();
    assert_eq!(output.get_text(), "sku;price\nAB;-1234,5\n");
}

#[test]
fn encoding_detection_identifies_legacy_encodings() {
    // In the double-byte encodings, a character of each text has `|` as its second byte.
    for (encoding, text) in [
        (SHIFT_JIS, "ポイントの表示を保存します"),
        (GBK, "这是一个配置文件，请不要修改億"),
        (BIG5, "這是一個會計的設定檔案，請不要修改"),
        (WINDOWS_1250, "Příliš žluťoučký kůň úpěl ďábelské ódy"),
    ] {
        assert!(encoding.is_single_byte() || encoding.encode(text).0.contains(&b'|'));
        let encode_file = |sku, price| {
            encoding
                .encode(&format!("sku|name|price\n{sku}|{text}|{price}\n"))
                .0
                .into_owned()
        };

        let request = FixRequest {
            strict: true,
            ..build_product_request(Risk::Low)
        };
        let output = run_fix(encode_file("a1", "1.5"), &request).unwrap();
        assert_eq!(output.files[0], encode_file("A1", "1,5"));
        assert!(output.notes.contains(encoding.name()), "{}", output.notes);

        let request = build_canonical_request();
        assert!(
            run_fix(encode_file("a1", "1.5"), &request)
                .unwrap()
                .get_text()
                .contains(text)
        );
    }
}
