//! DATEV's rules across fields, its master data categories, and the repair of the file format.

use belay_proto::{
    ContentHash,
    fix::{FixProfile, Operation, WriteMode},
};
use encoding_rs::WINDOWS_1252;

use super::{
    datev::{DATEV_HEADER, build_full_batch},
    *,
};

const LABELS_HEADER: &str = "\"EXTF\";700;20;\"Kontenbeschriftungen\";3;20270104090000000;;\"RE\";\"\";\"\";1001;1;20270101;4;;;\"\";\"\";;;;\"\";;\"\";;;\"03\";;;\"\";\"\"\r\n";
const LABEL_COLUMNS: &str = "Konto;Kontobeschriftung;SprachId;Kontenbeschriftung lang\r\n";

fn build_strict_request(accept_risk: Risk) -> FixRequest {
    FixRequest {
        strict: true,
        ..build_request(accept_risk)
    }
}

fn list_rule_codes(input: &str, request: &FixRequest) -> Vec<String> {
    let output = run_fix(input, request).unwrap();
    output
        .report
        .violations
        .into_iter()
        .map(|violation| violation.rule_code)
        .collect()
}

/// Builds a file of debtors and creditors with one row, whose `cells` are set by 1-based column number.
fn build_partner_file(cells: &[(usize, &str)]) -> String {
    let mut row = vec![""; 254];
    for (number, value) in [(1, "10000")].iter().chain(cells) {
        row[number - 1] = value;
    }
    let header = LABELS_HEADER.replace(
        "20;\"Kontenbeschriftungen\";3",
        "16;\"Debitoren/Kreditoren\";5",
    );
    format!("{header}Konto{}\r\n{}\r\n", ";x".repeat(253), row.join(";"))
}

#[test]
fn fix_checks_rules_across_booking_fields() {
    type Case<'a> = (&'a [(usize, &'a str)], &'a [&'a str]);
    let cases: &[Case] = &[
        (&[(3, "\"EUR\"")], &[]),
        (&[(3, "\"eur\"")], &[]),
        (&[(3, "\"usd\"")], &["currency.rate"]),
        (&[(3, "\"USD\""), (4, "1,08")], &[]),
        (&[(3, "\"USD\""), (5, "4,63"), (6, "\"EUR\"")], &[]),
        (&[(3, "\"EU\"")], &["WKZ.minLength"]),
        (&[(5, "4,63")], &["pair"]),
        (&[(7, "0400"), (8, "400")], &["account.distinct"]),
        (&[(7, "8400.0")], &["account.distinct"]),
        (&[(7, "123456")], &["Konto.range"]),
        (&[(7, "0"), (8, "0")], &["Konto.range", "Gegenkonto.range"]),
        (
            &[
                (9, "\"9\""),
                (15, "1"),
                (18, "31"),
                (42, "\"i\""),
                (118, "\"G\""),
            ],
            &[],
        ),
        (
            &[(9, "\"VSt\""), (114, "2")],
            &["BU-Schlüssel.pattern", "Festschreibung.enum"],
        ),
        (&[(96, "\"XY\"")], &["Buchungstyp.enum"]),
        (&[(11, "\"4E+12\"")], &["identifier.exponent"]),
        (&[(11, "\"4,1E+12\"")], &["Belegfeld 1.pattern"]),
        (&[(22, "\"text\"")], &["pair"]),
        (&[(105, "\"M-1\"")], &["pair"]),
        (&[(115, "05012027")], &["pair"]),
        (&[(116, "05012027")], &[]),
    ];
    for (cells, expected) in cases {
        let input = build_full_batch(DATEV_HEADER, &[cells]);
        assert_eq!(
            list_rule_codes(&input, &FixRequest::default()),
            *expected,
            "{cells:?}"
        );
    }
}

#[test]
fn rate_rule_uses_header_currency() {
    let input = build_full_batch(
        &DATEV_HEADER.replace("EUR", "CHF"),
        &[&[(3, "\"CHF\"")], &[(3, "\"EUR\"")], &[]],
    );
    assert_eq!(
        run_fix(input, &FixRequest::default())
            .unwrap()
            .list_violated_rows(),
        [4]
    );
}

#[test]
fn fix_checks_debtors_and_creditors() {
    let valid = [
        (7, "\"2\""),
        (18, "\"01067\""),
        (20, "\"DE\""),
        (108, "1.500.000"),
        (127, "12.000,50"),
        (254, "14"),
    ];
    let output = run_fix(
        build_partner_file(&valid),
        &build_strict_request(Risk::High),
    )
    .unwrap();
    assert_eq!(output.get_counts(), [0; 4]);

    let invalid = [
        (1, "1200"),
        (7, "\"3\""),
        (18, "\"1067\""),
        (20, "\"de\""),
        (43, "\"5E+09\""),
        (233, "31022027"),
    ];
    assert_eq!(
        list_rule_codes(&build_partner_file(&invalid), &FixRequest::default()),
        [
            "Konto.minLength",
            "Adressatentyp.enum",
            "Mahnsperre bis.type",
            "address.postalCode",
            "identifier.exponent"
        ]
    );
}

#[test]
fn fix_checks_account_labels() {
    let rows = format!(
        "400;\"Kasse\";\"de-DE\";\"\"\r\nx;\"{}\";\"de\";\"\"\r\n",
        "a".repeat(41)
    );
    assert_eq!(
        list_rule_codes(
            &format!("{LABELS_HEADER}{LABEL_COLUMNS}{rows}"),
            &FixRequest::default()
        ),
        [
            "Konto.type",
            "Kontenbeschriftung.maxLength",
            "Sprach-ID.enum"
        ]
    );
    let reordered = format!("{LABELS_HEADER}Kontenbeschriftung;Konto\r\n\"Kasse\";400\r\n");
    assert_eq!(
        list_rule_codes(&reordered, &FixRequest::default()),
        ["header.columns"]
    );
}

#[test]
fn fix_warns_when_category_has_no_rules() {
    let input = format!("{}a;b\r\n1;2\r\n", LABELS_HEADER.replace(";20;", ";46;"));
    let output = run_fix(input, &FixRequest::default()).unwrap();
    assert!(
        output
            .warnings
            .contains("category 46 has no built-in rules"),
        "{}",
        output.warnings
    );
}

#[test]
fn normalize_format_restores_file_saved_by_spreadsheet() {
    let original =
        format!("{LABELS_HEADER}{LABEL_COLUMNS}400;\"Büro, \"\"alt\"\"\";\"de-DE\";\"\"\r\n");
    let first_line = "EXTF,700,20,Kontenbeschriftungen,3,2.027010409E+016,,RE,,,1001,1,20270101,4,,,,,,,,,,,,,3\n";
    let padding = ",".repeat(23);
    let saved = format!(
        "{first_line}{}{padding}\n\"400\",\"Büro, \"\"alt\"\"\",de-DE,{padding}\n",
        LABEL_COLUMNS.trim_end().replace(';', ",")
    );

    let unapproved = run_fix(&saved, &FixRequest::default()).unwrap();
    assert_eq!(unapproved.get_text(), saved.replace(",3\n", ",03\n"));
    for defect in [
        "delimiter",
        "UTF-8",
        "unquoted text",
        "quoted numbers",
        "CRLF",
        "first line",
        "last column",
    ] {
        assert!(unapproved.warnings.contains(defect), "{defect}");
    }

    let output = run_fix(&saved, &build_strict_request(Risk::Medium)).unwrap();
    assert_eq!(
        output.files[0],
        *WINDOWS_1252
            .encode(&original.replace("20270104090000000", ""))
            .0
    );
    let operations: Vec<_> = output
        .report
        .patches
        .iter()
        .map(|patch| patch.operation)
        .collect();
    assert_eq!(
        operations,
        [
            Operation::NormalizeFormat,
            Operation::SetField,
            Operation::NormalizeInteger
        ]
    );
    assert_eq!(
        run_fix(&output.files[0], &build_strict_request(Risk::High))
            .unwrap()
            .get_counts(),
        [0; 4]
    );
}

#[test]
fn fix_restores_timestamp_when_its_digits_remain() {
    let original = build_full_batch(&DATEV_HEADER.replace("090000000", "091501000"), &[&[]]);
    let saved = original.replace("20270104091501000", "2,0270104091501E+016");
    assert_eq!(
        run_fix(saved, &build_strict_request(Risk::Low))
            .unwrap()
            .get_text(),
        original
    );
}

#[test]
fn canonical_writer_removes_padding_of_first_line() {
    let padded_header = DATEV_HEADER.replace("\r\n", &format!("{}\r\n", ";".repeat(94)));
    let request = FixRequest {
        write_mode: WriteMode::Canonical,
        ..build_strict_request(Risk::Low)
    };
    let output = run_fix(build_full_batch(&padded_header, &[&[]]), &request).unwrap();
    assert!(output.get_text().starts_with(DATEV_HEADER));
}

#[test]
fn normalize_format_writes_utf8_when_windows_1252_lacks_character() {
    let input = build_full_batch(DATEV_HEADER, &[&[(14, "\"Łódź\"")]]);
    let output = run_fix(input, &build_strict_request(Risk::Medium)).unwrap();
    assert!(output.get_text().starts_with('\u{feff}') && output.get_text().contains("Łódź"));
}

#[test]
fn normalize_format_is_not_proposed_when_quote_is_stray() {
    let input = build_full_batch(DATEV_HEADER, &[&[(14, "\"a\"b\"")]]).replace('\r', "");
    let output = run_fix(&input, &build_request(Risk::High)).unwrap();
    assert_eq!(
        (output.get_text(), output.get_counts()),
        (&*input, [0, 0, 0, 1])
    );
    assert!(output.warnings.contains("CRLF"));
}

#[test]
fn disabled_rules_are_neither_reported_nor_fixed() {
    let disabled_rules = [
        "account.distinct",
        "Belegfeld 1.pattern",
        "Buchungstyp",
        "file.format",
        "Belegfeld 1.size",
    ];
    let request = FixRequest {
        profile: Some(FixProfile {
            name: "test".into(),
            version: "1".into(),
            content_hash: ContentHash([0; 32]),
            requires_datev: true,
            disabled_rules: disabled_rules.map(String::from).into(),
        }),
        ..build_request(Risk::Medium)
    };
    let input = build_full_batch(
        DATEV_HEADER,
        &[&[(8, "1200"), (11, "RE 1"), (96, "xy"), (114, "2")]],
    )
    .replace('\r', "");
    let output = run_fix(&input, &request).unwrap();
    assert_eq!(
        (output.get_text(), output.get_counts()),
        (&*input, [0, 0, 0, 1])
    );
    assert!(
        output.warnings.contains("`Belegfeld 1.size`") && !output.warnings.contains('\n'),
        "{}",
        output.warnings
    );
    assert_error_contains(run_fix("a;b\n1;2\n", &request), "requires a DATEV file");
}
