//! The work limit, cancellation, and searches that have many candidates.

use belay_text::work::{self, Interruption};

use super::*;

#[test]
fn matching_stops_at_work_limit_and_on_cancellation() {
    let file = "a = 1\n".repeat(100_000);
    let request = build_replacement("a", "b");
    let edit_file = || run_request("a.py", &file, &[], &request);
    assert_eq!(
        work::run_bounded(1 << 20, &|| false, edit_file).unwrap_err(),
        Interruption::LimitExceeded
    );
    assert_eq!(
        belay_edit::run_bounded(&|| true, edit_file)
            .unwrap_err()
            .error_code,
        ErrorCode::DaemonFailed
    );
}

#[test]
fn fuzzy_match_finds_copy_outside_top_ranked_candidates() {
    let build_section = |number| {
        format!(
            "section_{number}:\ncompute_total(first, second)\n{}",
            "pass\n".repeat(40)
        )
    };

    let file: String = (0..20).map(build_section).collect();
    let edit = json!({
        "target_string": "compute_ttoal(first, second)", "replacement_string": "compute_ttoal(first, third)",
        "before_context": "section_19:",
    });
    let edited = assert_applied(run_request(
        "a.py",
        &file,
        &[],
        &json!({"edits": [edit]}).to_string(),
    ));
    assert!(edited.contains("section_19:\ncompute_total(first, third)"));
}
