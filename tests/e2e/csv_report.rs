//! `--report` on `belay fix` and `belay audit`.

use serde_json::Value;

use crate::support::*;

const FIX: &str = "fix a.csv --rules rules.json";

fn create_project(rows: &str) -> Sandbox {
    Sandbox::new(&[
        ("a.csv", &format!("sku;price\n{rows}")),
        ("rules.json", CSV_RULES),
    ])
}

fn read_json_report(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read_file("report.json")).unwrap()
}

#[test]
fn report_lists_every_patch_and_violation_for_each_outcome() {
    let sandbox = create_project(&"a;x\n".repeat(2500));
    let assert_report = |outcome: &str| {
        let report = read_json_report(&sandbox);
        assert_eq!(report["outcome"], outcome);
        assert_eq!(report["totals"]["rows"]["after"], 2500);
        assert_eq!(collect_field(&report["patches"], "new_value"), ["A"; 2500]);
        assert_eq!(collect_field(&report["violations"], "value"), ["x"; 2500]);
        report
    };

    sandbox.run_expecting_success(&format!("{FIX} --dry-run --report report.json"));
    assert_report("dry_run");
    sandbox.run_shell(&format!("! belay {FIX} --strict --report report.json"));
    assert_report("refused");
    let response = sandbox.run_expecting_success(&format!("{FIX} --report report.json"));
    let report = assert_report("applied");
    assert_eq!(report["run_id"], response["run_id"]);
    assert_eq!(report["totals"], response["totals"]);

    sandbox.run_shell("rm report.json");
    sandbox.run_expecting_success(&format!(
        "audit {} --report report.json",
        get_change_id(&response)
    ));
    assert_eq!(read_json_report(&sandbox), report);
}

#[test]
fn report_lists_every_ambiguous_number() {
    let sandbox = create_project(&format!("{}B;1,234,567\n", "A;1,234\n".repeat(2500)));
    sandbox.run_expecting_success(&format!("{FIX} --dry-run --report report.json"));
    let report = read_json_report(&sandbox);
    let values = collect_field(&report["violations"], "value");
    assert_eq!(
        values.iter().filter(|value| **value == "1,234").count(),
        2500
    );
}

#[test]
fn report_keeps_cell_values_as_text() {
    let sandbox = create_project("a;=1+1\n0501a;<script>&\n");
    sandbox.run_expecting_success(&format!("{FIX} --dry-run --report report.csv"));
    let csv = sandbox.read_file("report.csv");
    assert!(csv.contains(r#"violation,2,"price","'=1+1""#), "{csv}");
    assert!(csv.contains(r#"patch,3,"sku","'0501a","'0501A""#), "{csv}");

    sandbox.run_expecting_success(&format!("{FIX} --report report.html"));
    let html = sandbox.read_file("report.html");
    assert!(
        html.contains("&lt;script&gt;&amp;") && !html.contains("<script"),
        "{html}"
    );
}

#[test]
fn fix_writes_nothing_when_report_path_is_invalid() {
    let sandbox = create_project("a;1\n");
    sandbox.run_shell(
        "ln -s a.csv link.csv; ln a.csv hard.csv; mkdir directory.csv; echo data > other.csv",
    );
    let tree = sandbox.read_tree();
    for path in [
        "a.csv",
        "link.csv",
        "hard.csv",
        "rules.json",
        "other.csv",
        "directory.csv",
        "missing/report.csv",
        "report.txt",
    ] {
        sandbox.run_shell(&format!("! belay {FIX} --report {path}"));
        assert_eq!(sandbox.read_tree(), tree, "{path}");
    }
}

#[test]
fn fix_and_audit_show_control_totals() {
    let sandbox = create_project("A;0.1\nB;0,20\nC;1.000\n");
    let fix_output = sandbox.run_shell(&format!("belay {FIX}"));
    let audit_output = sandbox.run_shell(&format!("belay audit {}", sandbox.create_checkpoint()));
    for output in [fix_output, audit_output] {
        let words = output.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            words.contains("rows 3 3 sum of price 0.30 0.30 unreadable amounts, in no sum 1 1"),
            "{output}"
        );
    }
}
