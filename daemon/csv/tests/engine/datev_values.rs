//! The operations on the values of DATEV bookings, and their control totals.

use super::{
    datev::{DATEV_HEADER, build_full_batch},
    totals::format_totals,
    *,
};

/// Cells of a booking by 1-based column number.
type Cells<'a> = &'a [(usize, &'a str)];

#[test]
fn fix_converts_dates_amounts_accounts_and_document_numbers() {
    let cases: &[(Cells, Cells)] = &[
        (
            &[(10, "501"), (117, "1022027")],
            &[(10, "0501"), (117, "01022027")],
        ),
        (
            &[(10, "15.01.2027"), (7, "1200.0"), (8, " 8400")],
            &[(10, "1501")],
        ),
        (
            &[(10, "1/15/2027"), (1, "119")],
            &[(10, "1501"), (1, "119,00")],
        ),
        (
            &[(10, "2027-01-15"), (1, "1.119,5 EUR")],
            &[(10, "1501"), (1, "1119,50")],
        ),
        (&[(1, "(5)"), (2, "\"h\"")], &[]),
        (
            &[(1, "5,00-"), (118, "\"0\"")],
            &[(2, "\"H\""), (118, "\"0\"")],
        ),
        (
            &[(1, "-5"), (5, "-4"), (6, "\"USD\""), (13, "-0,1")],
            &[(2, "\"H\""), (5, "4,00"), (6, "\"USD\""), (13, "0,10")],
        ),
        (&[(11, "\"Müller-é\"")], &[(11, "\"Mueller-e\"")]),
    ];
    for (old_cells, new_cells) in cases {
        let build_file = |cells| format!("\u{feff}{}", build_full_batch(DATEV_HEADER, &[cells]));
        let output = run_fix(build_file(old_cells), &build_request(Risk::Medium)).unwrap();
        assert_eq!(output.get_text(), build_file(new_cells), "{old_cells:?}");
        assert_eq!(output.list_violated_rows(), [0; 0], "{old_cells:?}");
    }
}

#[test]
fn fix_reports_value_when_meaning_is_uncertain() {
    let cases: &[(Cells, &str)] = &[
        (&[(10, "1/2/2027")], "ambiguous"),
        (&[(10, "15.01.2026")], "period"),
        (&[(10, "111")], "period"),
        (&[(1, "$5.00")], "contradicts the row's currency EUR"),
        (&[(1, "-5,0051")], "sign"),
        (&[(1, "-5,00"), (118, "\"1\"")], "reversal"),
        (
            &[(1, "-5,00"), (13, "0,10")],
            "Skonto is not a negative amount",
        ),
        (&[(13, "-0,10")], "sign"),
    ];
    for (cells, expected) in cases {
        let input = build_full_batch(DATEV_HEADER, &[cells]);
        let output = run_fix(&input, &build_request(Risk::High)).unwrap();
        assert_eq!(output.get_text(), input, "{cells:?}");
        let reason = &output.report.violations[0].reason;
        assert!(reason.contains(expected), "{cells:?}: {reason}");
    }
}

#[test]
fn totals_count_negative_debit_as_credit() {
    let rows: &[Cells] = &[
        &[],
        &[(1, "-20")],
        &[(3, "\"usd\""), (4, "1,1")],
        &[(1, "1.000")],
        &[(2, "\"X\"")],
    ];
    for risk in [Risk::Low, Risk::Medium] {
        let output = run_fix(build_full_batch(DATEV_HEADER, rows), &build_request(risk)).unwrap();
        assert_eq!(
            format_totals(&output),
            "5>5 2>2 EUR5.00>5.00 EUR20.00>20.00 USD5.00>5.00 USD0.00>0.00"
        );
    }
}

/// The samples are `batch.csv` as LibreOffice saved it with German and with English locale settings.
#[test]
fn fix_restores_batch_saved_by_libreoffice() {
    let request = build_request(Risk::Medium);
    let original = include_bytes!("samples/batch.csv");
    let expected = run_fix(original, &request).unwrap();
    assert_eq!(expected.get_counts(), [0; 4]);
    // LibreOffice keeps only 15 digits of the creation time.
    let expected_text = String::from_utf8_lossy(original).replace("083015250", "083015300");

    // With English settings, it also reads the rate `1,085` as 1085, which is reported.
    for (saved, rate, violated_rows) in [
        (
            &include_bytes!("samples/batch-libreoffice-de.csv")[..],
            "1,085",
            vec![],
        ),
        (
            include_bytes!("samples/batch-libreoffice-en.csv"),
            "1085",
            vec![5],
        ),
    ] {
        let output = run_fix(saved, &request).unwrap();
        assert_eq!(format_totals(&output), format_totals(&expected));
        assert_eq!(
            String::from_utf8_lossy(&output.files[0]),
            expected_text.replace("1,085", rate)
        );
        assert_eq!(output.list_violated_rows(), violated_rows);
        assert_eq!(output.warnings, "");
    }
}
