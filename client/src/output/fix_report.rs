//! The report and audit log of a CSV fix, as tables and as JSON views.

use belay_proto::{
    ChangeId, ContentHash, FsPath, Timestamp,
    fix::{
        AuditResponse, ControlTotals, CsvPatch, DetectedFormat, EngineVersions, FixReport,
        FixResponse, FixSummary, Operation, PatchGroupSummary, PatchStatus, Risk, RuleViolation,
    },
    response::WriteResponse,
};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::{
    change::format_written_file,
    control_totals::list_total_rows,
    style::{BOLD, DIM, Styler, escape_line, format_count, pad_to_width},
    write_summary::format_notes,
};

/// The row limit of each table after a fix. A dry run, `audit` and `--json` list more.
const MAX_TABLE_ROWS: usize = 50;
const MAX_CELL_CHARS: usize = 40;
const PATCH_HEADINGS: [&str; 5] = ["row", "column", "old", "new", "why"];
const TOTAL_HEADINGS: [&str; 3] = ["total", "before", "after"];
const VIOLATION_HEADINGS: [&str; 4] = ["row", "column", "value", "why"];

/// The JSON output of a fix.
#[derive(Serialize)]
pub struct FixView<'a> {
    #[serde(flatten)]
    written: &'a WriteResponse,
    run_id: Option<&'a str>,
    checksum_before: Option<ContentHash>,
    detected: &'a Option<DetectedFormat>,
    #[serde(flatten)]
    report: &'a FixReport,
}

impl<'a> FixView<'a> {
    pub fn new(response: &'a FixResponse) -> Self {
        Self {
            written: &response.written,
            run_id: response.run_id.as_deref(),
            checksum_before: response.checksum_before,
            detected: &response.detected,
            report: &response.report,
        }
    }
}

/// The JSON output of `belay audit`.
#[derive(Serialize)]
pub struct AuditLogView<'a> {
    #[serde(flatten)]
    pub run: AuditView<'a>,
    pub patches: &'a [CsvPatch],
    pub violations: &'a [RuleViolation],
}

/// The metadata of a recorded fix as JSON.
#[derive(Serialize)]
pub struct AuditView<'a> {
    run_id: &'a str,
    change: ChangeId,
    timestamp: Timestamp,
    author: &'a str,
    versions: &'a EngineVersions,
    file: AuditedFileView<'a>,
    summary: FixSummary,
    warnings: &'a [String],
    rolled_back_by: Option<ChangeId>,
    totals: &'a Option<ControlTotals>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

#[derive(Serialize)]
struct AuditedFileView<'a> {
    path: &'a FsPath,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: &'a Option<FsPath>,
    checksum_before: Option<ContentHash>,
    checksum_after: Option<ContentHash>,
    parts: Vec<PartView<'a>>,
    backup: &'a str,
}

#[derive(Serialize)]
struct PartView<'a> {
    path: &'a FsPath,
    checksum: &'a ContentHash,
}

impl<'a> AuditView<'a> {
    pub fn new(response: &'a AuditResponse) -> Self {
        let file = &response.file;
        let parts = file
            .parts
            .iter()
            .map(|(path, checksum)| PartView { path, checksum })
            .collect();
        Self {
            run_id: &response.run_id,
            change: response.change,
            timestamp: response.timestamp,
            author: &response.author,
            versions: &response.versions,
            file: AuditedFileView {
                path: &file.path,
                input: &file.input,
                checksum_before: file.checksum_before,
                checksum_after: file.checksum_after,
                parts,
                backup: &file.backup,
            },
            summary: response.summary,
            warnings: &response.warnings,
            rolled_back_by: response.rolled_back_by,
            totals: &response.totals,
            note: response.totals.is_none().then_some(
                "an earlier release recorded this fix, without its violations and totals",
            ),
        }
    }
}

/// The wording and size of a report.
///
/// The stored-journal tests compare the text of `belay audit`, including its titles, byte for byte.
struct ReportLayout {
    applied_title: &'static str,
    applied_label: &'static str,
    max_rows: usize,
}

impl ReportLayout {
    const DRY_RUN: Self = Self {
        applied_title: "Would be mended",
        applied_label: "to apply",
        max_rows: usize::MAX,
    };
    const APPLIED: Self = Self {
        applied_title: "Mended",
        applied_label: "applied",
        max_rows: MAX_TABLE_ROWS,
    };
    const AUDIT: Self = Self {
        max_rows: usize::MAX,
        ..Self::APPLIED
    };
}

/// Formats the patches, remaining violations and written files of a fix.
///
/// `is_stdout` is whether the result went to standard output.
pub fn format_fix_report(response: &FixResponse, is_stdout: bool, styler: Styler) -> String {
    let FixResponse {
        written, report, ..
    } = response;
    let layout = if written.dry_run {
        &ReportLayout::DRY_RUN
    } else {
        &ReportLayout::APPLIED
    };
    let mut text = response
        .detected
        .as_ref()
        .map(format_detected_format)
        .unwrap_or_default();
    text += &format_patch_tables(&report.patches, &report.summary, layout, styler);
    text += &format_violation_table(
        &report.violations,
        report.summary.violations,
        layout,
        styler,
    );
    text += &format_totals_table(&report.totals, styler);
    text += &format_summary(&report.summary, layout);

    let max_skipped_risk = report
        .by_rule
        .iter()
        .filter(|rule| rule.status == PatchStatus::Skipped)
        .map(|rule| rule.group.risk)
        .max();
    if let Some(risk) = max_skipped_risk
        && risk > Risk::Low
    {
        text += &format!(
            "--accept-risk {risk} applies the patches that were skipped for their risk.\n"
        );
    }
    text += &format_notes(&written.notes);

    match written.change {
        None if written.dry_run => text += "Dry run: nothing was written.\n",
        None if is_stdout => text += "The result is on standard output, and has no audit log.\n",
        None => text += "The file is unchanged.\n",
        Some(change) => {
            let heading = styler.apply_style(BOLD, &format!("change {change}"));
            let run = response
                .run_id
                .as_ref()
                .map_or_default(|run_id| format!(", run {run_id}"));
            text += &format!(
                "{heading}{run}: `belay audit {change}` prints the audit log, and `belay rollback {change}` reverts it.\n"
            );
            text.extend(
                written
                    .files
                    .iter()
                    .map(|file| format!("  {}\n", format_written_file(file, styler))),
            );
        }
    }
    text
}

/// Formats the line that states the encoding, the delimiter and the header row.
pub fn format_detected_format(format: &DetectedFormat) -> String {
    let bom = if format.has_bom { " with a BOM" } else { "" };
    let delimiter = match format.delimiter {
        '\t' => "tab".into(),
        other => format!("{other:?}"),
    };
    let header = format.header_row.map_or("no header".into(), |row_number| {
        format!("header in row {row_number}")
    });
    format!(
        "Format: encoding {}{bom}, delimiter {delimiter}, {header}.\n",
        format.encoding
    )
}

/// Formats the metadata and all `patches` and `violations` of an earlier fix.
pub fn format_audit_log(
    response: &AuditResponse,
    patches: &[CsvPatch],
    violations: &[RuleViolation],
    styler: Styler,
) -> String {
    let AuditResponse {
        run_id,
        change,
        author,
        timestamp,
        file,
        versions,
        ..
    } = response;
    let mut fields = vec![
        (
            "run",
            format!("{run_id}, change {change}, by {author}, at {timestamp:.0}"),
        ),
        (
            "versions",
            format!(
                "engine {}; rules: {}; {}",
                versions.engine, versions.ruleset, versions.profile
            ),
        ),
        ("file", file.path.to_string()),
    ];
    fields.extend(file.input.as_ref().map(|path| ("input", path.to_string())));
    fields.extend(
        file.checksum_before
            .map(|checksum| ("before", checksum.to_string())),
    );
    fields.extend(
        file.checksum_after
            .map(|checksum| ("after", checksum.to_string())),
    );
    fields.extend(
        file.parts
            .iter()
            .map(|(path, checksum)| ("part", format!("{checksum}  {path}"))),
    );
    fields.push(("backup", file.backup.clone()));
    fields.extend(
        response
            .rolled_back_by
            .map(|change| ("undone", format!("by change {change}"))),
    );
    fields.extend(
        response
            .warnings
            .iter()
            .map(|warning| ("warning", warning.clone())),
    );

    let mut text = String::new();
    for (name, value) in fields {
        text += &format!(
            "{} {}\n",
            styler.apply_style(DIM, &format!("{name:<9}")),
            escape_line(&value)
        );
    }
    text += "\n";
    text += &format_patch_tables(patches, &response.summary, &ReportLayout::AUDIT, styler);
    text += &format_violation_table(
        violations,
        violations.len() as u64,
        &ReportLayout::AUDIT,
        styler,
    );
    text.extend(
        response
            .totals
            .iter()
            .map(|totals| format_totals_table(totals, styler)),
    );
    text + &format_summary(&response.summary, &ReportLayout::AUDIT)
}

/// Formats the prompt for approving a group of patches, with examples.
pub fn format_approval_question(summary: &PatchGroupSummary) -> String {
    let PatchGroupSummary {
        group,
        count,
        examples,
        ..
    } = summary;
    let title = format!(
        "{}: {} ({} risk)",
        group.rule_code, group.operation, group.risk
    );
    let table = format_table(
        &title,
        PATCH_HEADINGS,
        examples.iter().map(build_patch_row),
        *count,
        Styler::PLAIN,
    );
    if *count == 1 {
        format!("{table}Apply it?")
    } else {
        format!("{table}Apply all {count}? Answer e to decide on each.")
    }
}

/// Formats the prompt for approving only `patches`, the first of which has `patch_number`.
pub fn format_patch_question(patches: &[CsvPatch], patch_number: u64, patch_count: u64) -> String {
    let title = format!("Patch {patch_number} of {patch_count}");
    let table = format_table(
        &title,
        PATCH_HEADINGS,
        patches.iter().map(build_patch_row),
        patches.len() as u64,
        Styler::PLAIN,
    );
    format!("{table}Apply it? Answer a to apply or d to skip the rest of this rule.")
}

fn format_violation_table(
    violations: &[RuleViolation],
    total_count: u64,
    layout: &ReportLayout,
    styler: Styler,
) -> String {
    let rows = violations.iter().take(layout.max_rows).map(|violation| {
        [
            violation.row_no.to_string(),
            violation.field.clone(),
            format_cell_value(&violation.value),
            violation.reason.clone(),
        ]
    });
    format_table("Still wrong", VIOLATION_HEADINGS, rows, total_count, styler)
}

fn format_patch_tables(
    patches: &[CsvPatch],
    summary: &FixSummary,
    layout: &ReportLayout,
    styler: Styler,
) -> String {
    let tables = [
        (
            layout.applied_title,
            PatchStatus::Applied,
            summary.patches_applied,
        ),
        ("Skipped", PatchStatus::Skipped, summary.patches_skipped),
        (
            "Skipped for a conflict",
            PatchStatus::Conflict,
            summary.conflicts,
        ),
    ];

    let mut text = String::new();
    for (title, status, total_row_count) in tables {
        let rows = patches
            .iter()
            .filter(|patch| patch.status == status)
            .take(layout.max_rows)
            .map(build_patch_row);
        text += &format_table(title, PATCH_HEADINGS, rows, total_row_count, styler);
    }
    text
}

fn build_patch_row(patch: &CsvPatch) -> [String; 5] {
    let new_value = match patch.operation {
        Operation::DeleteRow => "(the row is deleted)".into(),
        Operation::SplitFile => "(a new file begins)".into(),
        _ => format_cell_value(&patch.new_value),
    };
    let reason = match patch.status {
        PatchStatus::Skipped => format!("{} ({} risk)", patch.reason, patch.risk),
        _ => patch.reason.clone(),
    };
    [
        patch.row_no.to_string(),
        patch.field.clone(),
        format_cell_value(&patch.old_value),
        new_value,
        reason,
    ]
}

/// Quotes a value that is empty or has surrounding whitespace, and shortens a long one.
///
/// Both ends are kept, because old and new values usually differ there.
fn format_cell_value(value: &str) -> String {
    if value.is_empty() || value.trim() != value {
        return format!("{value:.MAX_CELL_CHARS$?}");
    }

    let characters: Vec<char> = value.chars().collect();
    if characters.len() <= MAX_CELL_CHARS {
        return value.into();
    }

    let prefix = &characters[..MAX_CELL_CHARS / 2];
    let suffix = &characters[characters.len() - MAX_CELL_CHARS / 2 + 1..];
    prefix.iter().chain(&['…']).chain(suffix).collect()
}

/// Formats an aligned table, or nothing if it is empty. `total_row_count` includes rows omitted from `rows`.
pub(super) fn format_table<const N: usize>(
    title: &str,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    total_row_count: u64,
    styler: Styler,
) -> String {
    if total_row_count == 0 {
        return String::new();
    }

    let rows: Vec<_> = rows
        .map(|row| row.map(|cell| escape_line(&cell).replace('\t', "\\t")))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|index| {
        rows.iter()
            .map(|row| row[index].width())
            .fold(headings[index].width(), usize::max)
    });
    let format_row = |row: &[String; N]| {
        let line: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("  {}", pad_to_width(cell, width)))
            .collect();
        line.trim_end().to_owned()
    };

    let mut text = format!(
        "{}\n{}\n",
        styler.apply_style(BOLD, title),
        styler.apply_style(DIM, &format_row(&headings.map(String::from)))
    );
    text.extend(rows.iter().map(|row| format_row(row) + "\n"));

    let omitted_row_count = total_row_count.saturating_sub(rows.len() as u64);
    if omitted_row_count > 0 {
        text += &format!("  and {omitted_row_count} more\n");
    }
    text + "\n"
}

fn format_totals_table(totals: &ControlTotals, styler: Styler) -> String {
    let rows = list_total_rows(totals);
    let row_count = rows.len() as u64;
    format_table(
        "Control totals",
        TOTAL_HEADINGS,
        rows.into_iter(),
        row_count,
        styler,
    )
}

fn format_summary(summary: &FixSummary, layout: &ReportLayout) -> String {
    format!(
        "{}: {} {}, {} skipped, {}, {} still wrong.\n",
        format_count(summary.rows, "row"),
        summary.patches_applied,
        layout.applied_label,
        summary.patches_skipped,
        format_count(summary.conflicts, "conflict"),
        format_count(summary.violations, "value")
    )
}
