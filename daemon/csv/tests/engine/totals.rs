//! The control totals of files with a schema.

use belay_proto::fix::WriteMode;

use super::*;

/// Returns the rows, the unreadable amounts and then each sum, as `before>after`.
pub fn format_totals(output: &TestOutput) -> String {
    let totals = &output.report.totals;
    let counts = [totals.rows, totals.unreadable_amounts]
        .map(|count| format!("{}>{}", count.before, count.after));
    let sums = totals.sums.iter().map(|sum| {
        format!(
            "{}{}>{}",
            sum.currency.as_deref().unwrap_or_default(),
            sum.before,
            sum.after
        )
    });
    counts.into_iter().chain(sums).collect::<Vec<_>>().join(" ")
}

#[test]
fn totals_are_exact_and_count_unreadable_amounts() {
    let input =
        "sku;price\nA;0,1\nB;0.2\nC;9007199254740992\nD;1.000\nE;\nF;1;2\nG;-1e2\nSumme;99\n";
    for write_mode in [WriteMode::Preserve, WriteMode::Canonical] {
        let request = FixRequest {
            write_mode,
            ..build_product_request(Risk::Low)
        };
        let output = run_fix(input, &request).unwrap();
        assert_eq!(
            format_totals(&output),
            "8>8 2>2 9007199254740892.3>9007199254740892.3"
        );
    }
}

#[test]
fn totals_change_by_listed_patches() {
    let patches = json!([
        {"row_no": 2, "operation": "delete_row"},
        {"row_no": 3, "field": "price", "operation": "set_field", "old_value": "1.000", "new_value": "1000"},
    ]);
    let request = FixRequest {
        patches: Some(patches.to_string()),
        ..build_product_request(Risk::High)
    };
    let output = run_fix("sku;price\nA;2,50\nB;1.000\nC;4\n", &request).unwrap();
    assert_eq!(format_totals(&output), "3>2 1>0 6.50>1004.00");
}

#[test]
fn fix_keeps_totals_for_any_amount_notation() {
    const PARTS: [&str; 16] = [
        "1", "0", "234", "12", ".", ",", "-", "+", "(", ")", " ", "€", "$", "e", "'", "−",
    ];
    let mut rng = fastrand::Rng::with_seed(7);
    let rows: String = (0..4000)
        .map(|_| {
            let amount: String = (0..rng.usize(1..7))
                .map(|_| PARTS[rng.usize(..PARTS.len())])
                .collect();
            format!("{};{amount}\n", ["S", "h", " H"][rng.usize(..3)])
        })
        .collect();

    for mut field in [
        json!({}),
        json!({"decimalChar": ",", "groupChar": "."}),
        json!({"bareNumber": false}),
        json!({"type": "integer"}),
    ] {
        field["name"] = "amount".into();
        field["type"] = field["type"].as_str().unwrap_or("number").into();
        field["constraints"] = json!({"minimum": 0});
        field["fixes"] = json!([
            "trim",
            "normalize_amount",
            "normalize_decimal",
            "switch_side"
        ]);
        let side = json!({"name": "side", "constraints": {"enum": ["S", "H"]}, "fixes": ["trim", "upper"]});
        let output = run_fix(
            format!("side;amount\n{rows}"),
            &build_fields_request(json!([side, field]), Risk::High),
        )
        .unwrap();
        assert!(output.report.summary.patches_applied > 1000);
        assert!(
            output
                .report
                .totals
                .sums
                .iter()
                .all(|sum| sum.before == sum.after),
            "{field}"
        );
    }
}
