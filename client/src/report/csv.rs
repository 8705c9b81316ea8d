//! The report as one CSV table, whose first column is the kind of the row.

use std::io::{self, Write};

use belay_proto::fix::AuditEntry;

use super::ReportContent;

/// The header row. Spreadsheets need the BOM to detect UTF-8.
pub const SIGNATURE: &str =
    "\u{feff}kind,row_no,field,value,new_value,status,operation,risk,rule_code,reason\r\n";
/// The words that an English or German spreadsheet converts to a boolean.
const BOOLEAN_NAMES: [&str; 4] = ["true", "false", "wahr", "falsch"];

pub fn write_report(content: &ReportContent, writer: &mut impl Write) -> io::Result<()> {
    writer.write_all(SIGNATURE.as_bytes())?;
    for (name, value) in content.list_properties() {
        write_row(writer, "run", None, [&name, &value, "", "", "", "", "", ""])?;
    }
    content.for_each_entry(|entry| match entry {
        AuditEntry::Patch(patch) => {
            let [status, operation, risk] = [
                patch.status.to_string(),
                patch.operation.to_string(),
                patch.risk.to_string(),
            ];
            write_row(
                writer,
                "patch",
                Some(patch.row_no),
                [
                    &patch.field,
                    &patch.old_value,
                    &patch.new_value,
                    &status,
                    &operation,
                    &risk,
                    &patch.rule_code,
                    &patch.reason,
                ],
            )
        }
        AuditEntry::Violation(violation) => write_row(
            writer,
            "violation",
            Some(violation.row_no),
            [
                &violation.field,
                &violation.value,
                "",
                "",
                "",
                "",
                &violation.rule_code,
                &violation.reason,
            ],
        ),
    })
}

fn write_row(
    writer: &mut impl Write,
    kind: &str,
    row_number: Option<u64>,
    cells: [&str; 8],
) -> io::Result<()> {
    write!(
        writer,
        "{kind},{}",
        row_number.map_or_default(|number| number.to_string())
    )?;
    for cell in cells {
        let prefix = if needs_text_prefix(cell) { "'" } else { "" };
        write!(writer, ",\"{prefix}{}\"", cell.replace('"', "\"\""))?;
    }
    writer.write_all(b"\r\n")
}

/// Returns whether a spreadsheet could convert `cell` to a formula, number, date or boolean, even if it is quoted.
fn needs_text_prefix(cell: &str) -> bool {
    // A date or an amount, such as `Jan 5` or `EUR 5`, has at most two words of over two letters.
    let word_count = cell
        .split(|character: char| !character.is_alphabetic())
        .filter(|word| word.len() > 2)
        .count();
    cell.starts_with(|character: char| !character.is_alphabetic())
        || word_count <= 2 && cell.contains(char::is_numeric)
        || BOOLEAN_NAMES
            .iter()
            .any(|name| cell.trim().eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn needs_text_prefix_selects_convertible_values() {
        for cell in [
            "=1+1",
            "@A",
            "-5",
            "0501",
            " 1",
            "\t=A",
            "'a",
            "1E5",
            "Jan 5",
            "Mon, 5 Jan",
            "EUR 5",
            "True",
        ] {
            assert!(needs_text_prefix(cell), "{cell}");
        }
        for cell in ["", "Müller", "the value has over 60 characters"] {
            assert!(!needs_text_prefix(cell), "{cell}");
        }
    }
}
