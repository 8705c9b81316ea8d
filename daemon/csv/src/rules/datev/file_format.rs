//! Detects where a DATEV file deviates from the required delimiter, quoting, line endings and
//! encoding, as it does after a spreadsheet has saved it.

use std::collections::BTreeSet;

use belay_proto::fix::Charset;

use super::header::{HEADER_FIELD_COUNT, HEADER_TEXT_FIELDS};
use crate::{
    Result,
    encoding::Encoding,
    input::InputReader,
    layout::Layout,
    records::{Record, RecordBatch},
    rules::{ColumnType, RuleSet},
};

pub const RULE_CODE: &str = "file.format";
/// The header fields up to Sachkontenlänge, the last one that every category requires.
const REQUIRED_HEADER_FIELD_COUNT: usize = 14;
const SAMPLE_ROW_COUNT: u64 = 200;

/// Returns the deviations in the first rows of `prefix`, the start of a DATEV file after its BOM.
pub fn list_defects(
    prefix: &[u8],
    has_bom: bool,
    layout: &Layout,
    rules: &RuleSet,
) -> Result<Vec<&'static str>> {
    let dialect = layout.dialect;
    let mut defects = BTreeSet::new();
    let mut add_defect = |is_present: bool, defect| defects.extend(is_present.then_some(defect));
    add_defect(
        dialect.delimiter != b';' || dialect.is_padded,
        "a delimiter other than `;`",
    );
    add_defect(
        dialect.encoding == Encoding::Utf8 && !has_bom,
        "UTF-8 without a BOM, which DATEV would read as Windows-1252",
    );
    add_defect(
        layout.column_names.len() > layout.named_column_count,
        "empty fields after the last column",
    );

    let mut batch = RecordBatch::new(prefix, dialect, false, 0);
    while let Some(record) = batch.read_record()?
        && record.row_number <= layout.header_row + SAMPLE_ROW_COUNT
    {
        add_defect(
            record.span.len() == record.get_line().len() + 1,
            "line endings other than CRLF",
        );
        if is_first_line(&record, layout) {
            add_defect(
                count_canonical_fields(&record, layout) != record.fields.len(),
                "missing or extra empty fields in the first line",
            );
        } else if record.row_number <= layout.header_row || may_be_shifted(&record, layout, rules) {
            continue;
        }

        for index in 0..record.fields.len() {
            let value = record.unquote_field(index);
            if let Some(is_text) = is_text_field(&record, index, layout, rules)
                && !value.is_empty()
            {
                let needs_quotes = is_text || value.iter().any(|byte| b";\"\r\n".contains(byte));
                add_defect(needs_quotes && !record.is_quoted(index), "unquoted text");
                add_defect(!needs_quotes && record.is_quoted(index), "quoted numbers");
            }
        }
    }
    Ok(defects.into_iter().collect())
}

/// Reads all of `input`, and returns the encoding in which the canonical writer loses nothing:
/// Windows-1252 if it has every character. Returns `None` if a stray quote or an undecodable byte
/// prevents a rewrite.
pub fn choose_charset(input: &mut InputReader, layout: &Layout) -> Result<Option<Charset>> {
    let mut charset = Some(Charset::Windows1252);
    input.for_each_batch(layout.dialect, |batch| {
        while let Some(record) = batch.read_record()? {
            match layout.dialect.encoding.decode_text(record.get_line()) {
                Some(line) if !record.has_stray_quote => {
                    if Encoding::WINDOWS_1252.encode_text(&line).is_none() {
                        charset = charset.and(Some(Charset::Utf8));
                    }
                }
                _ => charset = None,
            }
        }
        Ok(())
    })?;
    Ok(charset)
}

/// Returns whether DATEV defines a field of the first line or of a data row as text, or `None` if
/// its column is unknown.
pub fn is_text_field(
    record: &Record,
    column_index: usize,
    layout: &Layout,
    rules: &RuleSet,
) -> Option<bool> {
    if is_first_line(record, layout) {
        return Some(HEADER_TEXT_FIELDS.contains(&(column_index + 1)));
    }
    if record.row_number <= layout.header_row {
        return Some(false);
    }
    rules
        .datev_columns
        .get(column_index)
        .map(|column| matches!(column.column_type, ColumnType::Text))
}

/// Returns the field count of `record` without a spreadsheet's padding. The first line also regains
/// the empty fields at its end, unless required ones are missing.
pub fn count_canonical_fields(record: &Record, layout: &Layout) -> usize {
    let standard_count = if is_first_line(record, layout) {
        if record.fields.len() < REQUIRED_HEADER_FIELD_COUNT {
            record.fields.len()
        } else {
            HEADER_FIELD_COUNT
        }
    } else {
        layout.named_column_count.min(record.fields.len())
    };
    standard_count.max(record.count_used_fields())
}

/// Returns whether the fields of a data row may be in the wrong columns, so that their quoting proves nothing.
fn may_be_shifted(record: &Record, layout: &Layout, rules: &RuleSet) -> bool {
    record.fields.len() != layout.column_names.len()
        || rules
            .datev_columns
            .iter()
            .any(|column| column.is_required && record.unquote_field(column.index).is_empty())
}

fn is_first_line(record: &Record, layout: &Layout) -> bool {
    layout
        .datev_header
        .as_ref()
        .is_some_and(|header| header.row_number == record.row_number)
}
