//! The report as an HTML page without scripts or external resources.

use std::io::{self, Write};

use super::{ReportContent, format_scalar};
use crate::output::style::escape_line;

pub const SIGNATURE: &str = "<!DOCTYPE html>\n<!-- belay fix report -->\n";
const HEAD: &str = r#"<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>belay fix report</title>
<style>
:root { color-scheme: light dark; font: 14px/1.4 system-ui, sans-serif; }
body { margin: 2rem; }
table { border-collapse: collapse; }
th, td { border: 1px solid #8886; padding: .2rem .6rem; text-align: left; vertical-align: top; }
th { background: Canvas; position: sticky; top: 0; }
td { white-space: pre-wrap; overflow-wrap: break-word; max-width: 75ch; font-variant-numeric: tabular-nums; }
tr:nth-child(even) { background: #8881; }
#patches td:is(:nth-child(3), :nth-child(4)), #violations td:nth-child(3) { font-family: ui-monospace, monospace; }
#totals td:nth-child(n+4) { text-align: right; }
</style>
<h1>belay fix report</h1>
"#;
/// The properties with this prefix have their own table.
const SUMS_PREFIX: &str = "totals.sums.";
const SUM_KEYS: [&str; 5] = ["field", "currency", "side", "before", "after"];

pub fn write_report(content: &ReportContent, writer: &mut impl Write) -> io::Result<()> {
    write!(writer, "{SIGNATURE}{HEAD}")?;
    begin_table(writer, "Run", &["property", "value"])?;
    for (name, value) in content.list_properties() {
        if !name.starts_with(SUMS_PREFIX) {
            write_row(writer, &[&name, &value])?;
        }
    }
    writeln!(writer, "</table>")?;

    if let Some(sums) = content.properties["totals"]["sums"]
        .as_array()
        .filter(|sums| !sums.is_empty())
    {
        begin_table(writer, "Totals", &SUM_KEYS)?;
        for sum in sums {
            write_row(writer, &SUM_KEYS.map(|key| format_scalar(&sum[key])))?;
        }
        writeln!(writer, "</table>")?;
    }

    begin_table(
        writer,
        "Violations",
        &["row", "column", "value", "rule", "reason"],
    )?;
    content.for_each_violation(|violation| {
        write_row(
            writer,
            &[
                violation.row_no.to_string(),
                violation.field,
                violation.value,
                violation.rule_code,
                violation.reason,
            ],
        )
    })?;
    writeln!(writer, "</table>")?;

    begin_table(
        writer,
        "Patches",
        &[
            "row",
            "column",
            "old",
            "new",
            "status",
            "operation",
            "risk",
            "rule",
            "reason",
        ],
    )?;
    content.for_each_patch(|patch| {
        write_row(
            writer,
            &[
                patch.row_no.to_string(),
                patch.field,
                patch.old_value,
                patch.new_value,
                patch.status.to_string(),
                patch.operation.to_string(),
                patch.risk.to_string(),
                patch.rule_code,
                patch.reason,
            ],
        )
    })?;
    writeln!(writer, "</table>\n</html>")
}

fn begin_table(writer: &mut impl Write, title: &str, headings: &[&str]) -> io::Result<()> {
    writeln!(
        writer,
        "<h2>{title}</h2>\n<table id=\"{}\">\n<tr><th>{}</th></tr>",
        title.to_lowercase(),
        headings.join("</th><th>")
    )
}

fn write_row(writer: &mut impl Write, cells: &[impl AsRef<str>]) -> io::Result<()> {
    write!(writer, "<tr>")?;
    for cell in cells {
        write!(writer, "<td>{}</td>", escape_text(cell.as_ref()))?;
    }
    writeln!(writer, "</tr>")
}

/// Escapes `text` for an element's content, and makes its control characters visible.
fn escape_text(text: &str) -> String {
    escape_line(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
