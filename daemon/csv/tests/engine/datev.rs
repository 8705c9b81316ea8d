//! The built-in rules for DATEV booking batches.

use belay_proto::fix::WriteMode;
use encoding_rs::WINDOWS_1252;

use super::*;

pub const DATEV_HEADER: &str = "\"EXTF\";700;21;\"Buchungsstapel\";13;20270104090000000;;\"RE\";\"\";\"\";1001;1;20270101;4;20270101;20270131;\"Januar\";\"\";1;0;0;\"EUR\";;\"\";;;\"\";;;\"\";\"\"\r\n";
const COLUMN_NAMES: &str = "Umsatz;S/H;WKZ;Kurs;Basis;WKZ Basis;Konto;Gegenkonto;BU;Belegdatum;Belegfeld 1;Belegfeld 2;Skonto;Text\r\n";

fn format_booking(amount: &str, debit_credit: &str, document: &str, text: &str) -> String {
    format!(
        "{amount};\"{debit_credit}\";\"\";;;\"\";1200;8400;\"\";0501;\"{document}\";\"\";;\"{text}\"\r\n"
    )
}

fn encode_batch(bookings: &str) -> Vec<u8> {
    WINDOWS_1252
        .encode(&format!("{DATEV_HEADER}{COLUMN_NAMES}{bookings}"))
        .0
        .into()
}

#[test]
fn fix_changes_only_values_that_datev_rejects() {
    let long_text = "ü".repeat(61);
    let old = encode_batch(
        &(format_booking("1,190.5", "s", "re_1", "Café – 5 €")
            + &format_booking("7", "H", "RE 2.ä", &long_text)),
    );
    let low = run_fix(&old, &build_request(Risk::Low)).unwrap();
    assert_eq!(
        low.files[0],
        encode_batch(
            &(format_booking("1190,50", "S", "re_1", "Café – 5 €")
                + &format_booking("7,00", "H", "RE 2.ä", &long_text))
        )
    );
    assert_eq!(low.get_counts(), [3, 2, 0, 2]);
    let medium = run_fix(&old, &build_request(Risk::Medium)).unwrap();
    assert_eq!(
        medium.files[0],
        encode_batch(
            &(format_booking("1190,50", "S", "re_1", "Café – 5 €")
                + &format_booking("7,00", "H", "RE2ae", &long_text[2..]))
        )
    );
}

#[test]
fn fix_reports_and_skips_unfixable_amounts() {
    for (amount, reason) in [
        ("1.000", "ambiguous"),
        ("1,000", "ambiguous"),
        ("0.125", "rounded"),
        ("0,00", "zero"),
        ("", "empty"),
    ] {
        let request = build_request(Risk::High);
        let input = encode_batch(&format_booking(amount, "S", "", ""));
        let output = run_fix(input, &request).unwrap();
        assert_eq!(output.get_counts(), [0, 0, 0, 1], "{amount}");
        assert!(
            output.report.violations[0].reason.contains(reason),
            "{amount}"
        );
    }
}

#[test]
fn canonical_writer_quotes_by_column_type() {
    let clean = encode_batch(&format_booking("5,00", "S", "1", "Süß"));
    let resaved = format!(
        "{DATEV_HEADER}{COLUMN_NAMES}{}",
        format_booking("5,00", "S", "1", "Süß")
    );
    let resaved = resaved
        .replace('"', "")
        .replace(';', "\t")
        .replace('\r', "");
    assert!(
        run_fix(&resaved, &FixRequest::default())
            .unwrap()
            .warnings
            .contains("canonical")
    );

    let request = FixRequest {
        write_mode: WriteMode::Canonical,
        ..FixRequest::default()
    };
    assert_eq!(run_fix(&resaved, &request).unwrap().files[0], clean);
}

#[test]
fn split_file_repeats_header_in_each_file() {
    let row = format_booking("1,00", "S", "", "");

    let request = build_request(Risk::Medium);
    let input = encode_batch(&row.repeat(99_999));
    assert_eq!(run_fix(input, &request).unwrap().files.len(), 1);
    let long = encode_batch(&row.repeat(100_001));
    assert_eq!(
        run_fix(&long, &build_request(Risk::Low))
            .unwrap()
            .get_counts(),
        [0, 1, 0, 1]
    );
    assert!(
        run_fix(&long, &build_request(Risk::Medium)).unwrap().files
            == [
                encode_batch(&row.repeat(99_999)),
                encode_batch(&row.repeat(2))
            ]
    );
}

/// Builds a UTF-8 batch with all 125 columns.
///
/// Each element of `rows` overrides cells of a valid booking, by 1-based column number.
pub fn build_full_batch(first_line: &str, rows: &[&[(usize, &str)]]) -> String {
    let mut text = format!(
        "{first_line}{}{}\r\n",
        COLUMN_NAMES.trim_end(),
        ";x".repeat(111)
    );
    for row in rows {
        let mut cells = vec![""; 125];
        for (number, value) in [
            (1, "5,00"),
            (2, "\"S\""),
            (7, "1200"),
            (8, "8400"),
            (10, "0501"),
        ]
        .iter()
        .chain(*row)
        {
            cells[number - 1] = value;
        }
        text += &(cells.join(";") + "\r\n");
    }
    text
}

#[test]
fn fix_reports_and_skips_missing_or_reordered_columns() {
    for table in [
        "Umsatz;S/H;WKZ;Konto;Gegenkonto;Belegdatum\r\n5;\"s\";\"\";1200;8400;0501\r\n".to_owned(),
        COLUMN_NAMES.replace("Basis;WKZ Basis;Konto", "Konto;WKZ Basis;Basis")
            + "5;\"S\";;;1200;;;8400;;0501;;;;\r\n",
        "a;b;c;d;e;f;g;h;i;j;k;l;m;n\r\n5,00;\"S\";;1200;8400;;;;;;0501;;;\r\n".to_owned(),
        format_booking("5", "S", "", "").repeat(2),
    ] {
        let file = format!("{DATEV_HEADER}{table}");
        let output = run_fix(&file, &build_request(Risk::High)).unwrap();
        assert_eq!(output.get_text(), file, "{table}");
        assert!(output.get_counts()[3] > 0, "{table}");
    }
}

#[test]
fn fix_stops_at_second_datev_header() {
    let second = format!(
        "{DATEV_HEADER}{COLUMN_NAMES}{}",
        format_booking("7", "s", "", "")
    );

    let request = build_request(Risk::High);
    let input = encode_batch(&(format_booking("5", "S", "", "") + &second));
    let output = run_fix(input, &request).unwrap();
    assert_eq!(
        &output.files[0],
        &encode_batch(&(format_booking("5,00", "S", "", "") + &second))
    );
    assert_eq!(output.list_violated_rows(), vec![4]);
}

#[test]
fn truncate_skips_keys_and_identifiers() {
    let row = [
        (9, "\"0000A\""),
        (16, "\"K123456789\""),
        (40, "\"DE 123 456 789 01\""),
        (118, "\"false\""),
    ];

    let request = build_request(Risk::High);
    let input = build_full_batch(DATEV_HEADER, &[&row]);
    assert_eq!(run_fix(input, &request).unwrap().get_counts(), [0, 0, 0, 4]);
}

#[test]
fn document_date_uses_fiscal_year() {
    let list_rows = |dates: &str| {
        let first_line = DATEV_HEADER.replace("20270101;4;20270101;20270131", dates);
        let file = build_full_batch(
            &first_line,
            &[&[(10, "3112")], &[(10, "2902")], &[(10, "0104")]],
        );
        run_fix(file, &FixRequest::default())
            .unwrap()
            .list_violated_rows()
    };
    assert_eq!(list_rows("20270701;4;20271201;20280331"), [5]);
    assert_eq!(list_rows("20270101;4;20270101;20271231"), [4]);
    assert_eq!(list_rows("20280101;4;20280301;20281231"), [4]);
}

#[test]
fn strict_fails_when_batch_is_invalid() {
    let strict = FixRequest {
        strict: true,
        ..FixRequest::default()
    };
    let valid = build_full_batch(DATEV_HEADER, &[&[(14, "\"Miete\"")]]);
    assert_eq!(run_fix(&valid, &strict).unwrap().get_counts(), [0; 4]);

    let input = format!("\u{feff}{}", valid.replace("Miete", "Büro"));
    assert!(run_fix(input, &strict).is_ok());
    for (from, to) in [
        (";1001;", ";0;"),
        (";700;", ";7;"),
        (";13;", ";14;"),
        ("20270104090000000", "20271304090000000"),
        ("20270131", "20280131"),
        ("\"EUR\"", "\"Euro\""),
        ("\"EXTF\"", "Export\r\n\"EXTF\""),
        ("Miete", "Büro"),
        ("5,00;", "Summe;"),
    ] {
        assert_error_contains(
            run_fix(valid.replace(from, to), &strict),
            "nothing was written",
        );
    }
}

#[test]
fn encoding_detection_assumes_windows_1252_for_datev() {
    let text = "Pøíliš žluouèký kùò úpìl ïábelské ódy";
    let request = FixRequest {
        write_mode: WriteMode::Canonical,
        encoding: "utf-8".parse().ok(),
        ..FixRequest::default()
    };

    let input = encode_batch(&format_booking("5,00", "S", "", text));
    let output = run_fix(input, &request).unwrap();
    assert!(output.get_text().contains(text));
    assert!(output.notes.is_empty());
}
