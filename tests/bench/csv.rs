//! Fixes one row in a hundred. The baseline is `xan transform`, which keeps no history and does not
//! sync. Every fix computes control totals, so their cost is the time of summing two more columns.

use std::{
    fs::File,
    io::{BufWriter, Write},
};

use crate::{measure::*, support::*};

const RULES: &str = r#"{"fields": [
    {"name": "sku", "constraints": {"pattern": "[A-Z0-9]+", "maxLength": 12}, "fixes": ["upper"]},
    {"name": "price", "type": "number", "decimalChar": ",", "fixes": ["normalize_decimal"]}]}"#;

const TOTALS_RULES: &str = r#"{"fields": [
    {"name": "id", "type": "integer"}, {"name": "count", "type": "integer"},
    {"name": "price", "type": "number", "decimalChar": ",", "fixes": ["normalize_decimal"]}]}"#;
const DATEV_BATCH: &[u8] = include_bytes!("../../daemon/csv/tests/engine/samples/batch.csv");

pub fn run() {
    for (row_count, run_count) in [(1000, 21), (1_000_000, 5), (10_000_000, 1)] {
        benchmark_fix(
            &format!("{row_count} rows"),
            run_count,
            Some(RULES),
            |sandbox| generate_csv(sandbox, row_count),
        );
    }
    benchmark_fix("1000000 rows, 3 totals", 5, Some(TOTALS_RULES), |sandbox| {
        generate_csv(sandbox, 1_000_000)
    });
    // The larger batch is split into 11 files.
    for (row_count, run_count) in [(99_999, 5), (1_000_000, 1)] {
        benchmark_fix(
            &format!("{row_count} DATEV bookings"),
            run_count,
            None,
            |sandbox| generate_datev_batch(sandbox, row_count),
        );
    }
}

/// Times the fix of the `items.csv` that `generate_input` writes, with `rules` or else the built-in rules.
fn benchmark_fix(
    label: &str,
    run_count: usize,
    rules: Option<&str>,
    generate_input: impl Fn(&Sandbox),
) {
    let sandbox = create_sandbox();
    let mut arguments = vec!["fix", "items.csv", "--accept-risk", "medium"];
    if let Some(rules) = rules {
        sandbox.write_file("rules.json", rules);
        arguments.extend(["--rules", "rules.json"]);
    }
    sandbox.run_expecting_success("daemon start");
    generate_input(&sandbox);
    let size_mb = sandbox.root.join("items.csv").metadata().unwrap().len() as f64 / 1e6;
    let (xan_input, xan_column) = if rules.is_some() {
        ("items.csv", "sku")
    } else {
        // A split removes its input, and xan needs the column names in the first line.
        sandbox.run_shell("tail -n +2 items.csv > ../xan.csv; sync");
        ("../xan.csv", "WKZ")
    };

    let time_fix = || {
        sandbox.run_shell("rm -f items_*.csv");
        generate_input(&sandbox);
        time_belay(&sandbox, &arguments)
    };
    let time_xan = || {
        sandbox.run_shell("sleep 0.1");
        let elapsed_ms = time_command(sandbox.build_command("xan").args([
            "transform",
            "-d",
            ";",
            xan_column,
            &format!("upper({xan_column})"),
            xan_input,
            "-o",
            "out.csv",
        ]));
        sandbox.run_shell("rm out.csv; sync");
        elapsed_ms
    };
    benchmark_pair(
        &format!("fix {label} ({size_mb:.1} MB)"),
        run_count,
        time_fix,
        "xan transform",
        time_xan,
    );
    print_row("peak memory", "MiB", read_memory_mib(&sandbox, "VmHWM"));
    print_row(
        "rollback",
        "ms",
        time_belay(
            &sandbox,
            &["rollback", &sandbox.create_checkpoint().to_string()],
        ),
    );
}

/// Writes the sample batch's first booking `row_count` times, with random amounts and days.
fn generate_datev_batch(sandbox: &Sandbox, row_count: usize) {
    let sample = String::from_utf8_lossy(DATEV_BATCH);
    let lines: Vec<&str> = sample.lines().collect();
    let mut fields: Vec<String> = lines[2].split(';').map(String::from).collect();
    let mut writer = BufWriter::new(File::create(sandbox.root.join("items.csv")).unwrap());
    write!(writer, "{}\r\n{}\r\n", lines[0], lines[1]).unwrap();
    for id in 0..row_count {
        let decimal_separator = if fastrand::usize(..100) == 0 {
            '.'
        } else {
            ','
        };
        fields[0] = format!(
            "{}{decimal_separator}{:02}",
            fastrand::usize(1..5000),
            fastrand::usize(..100)
        );
        fields[9] = format!("{:02}01", fastrand::usize(1..29));
        fields[10] = format!("\"RE-{id}\"");
        write!(writer, "{}\r\n", fields.join(";")).unwrap();
    }
    writer.into_inner().unwrap().sync_all().unwrap();
}

fn generate_csv(sandbox: &Sandbox, row_count: usize) {
    const WORDS: [&str; 12] = [
        "Schraube", "Mutter", "verzinkt", "Stahl", "groß", "klein", "Paket", "Winkel", "M8",
        "Holz", "rund", "flach",
    ];
    let mut writer = BufWriter::new(File::create(sandbox.root.join("items.csv")).unwrap());
    writeln!(writer, "id;sku;day;name;price;count;customer;note").unwrap();

    for id in 0..row_count {
        let (letters, decimal_separator) = [("ab", ','), ("AB", '.')]
            .get(fastrand::usize(..200))
            .copied()
            .unwrap_or(("AB", ','));
        let generate_words = |count| {
            (0..count)
                .map(|_| WORDS[fastrand::usize(..12)])
                .collect::<Vec<_>>()
                .join(" ")
        };
        let [sku, month, day, euros, cents, count] =
            [1_000_000, 12, 28, 5000, 100, 500].map(|limit| fastrand::usize(..limit));
        let name = generate_words(3);
        let note = generate_words(3);
        let customer = fastrand::usize(10_000..70_000);
        writeln!(
            writer,
            "{id};{letters}{sku:06};2026-{:02}-{:02};\"{name}\";{euros}{decimal_separator}{cents:02};{count};K{customer};\"{note}\"",
            month + 1,
            day + 1
        )
        .unwrap();
    }

    writer.into_inner().unwrap().sync_all().unwrap();
}
