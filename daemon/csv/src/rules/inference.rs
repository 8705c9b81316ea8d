//! Infers a Table Schema from a file's values.
//!
//! Each column starts with every candidate type, and loses those that one of its values violates.
//! The candidates are checked by the same code as a user's schema, so the result accepts the file.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{Column, ColumnType, schema::parse_schema};
use crate::{layout::Layout, records::Record};

/// Longer runs of digits are identifiers: a spreadsheet keeps only this many.
const MAX_INTEGER_DIGITS: usize = 15;
/// Decimal and group separators.
const NUMBER_NOTATIONS: [(char, Option<char>); 6] = [
    ('.', None),
    (',', None),
    ('.', Some(',')),
    (',', Some('.')),
    ('.', Some('\'')),
    (',', Some(' ')),
];
const DATE_FORMATS: [&str; 6] = [
    "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d",
];
const DATETIME_FORMATS: [&str; 4] = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%d %H:%M",
    "%d.%m.%Y %H:%M:%S",
    "%d.%m.%Y %H:%M",
];

/// Accumulates what the rows of one file reveal about its columns.
pub struct SchemaInference {
    /// The field definitions to try, in order of preference, each with its rules.
    candidates: Vec<(Value, Column)>,
    columns: Vec<ColumnEvidence>,
}

#[derive(Clone)]
struct ColumnEvidence {
    /// The indexes of the candidates that accept every value so far.
    candidate_indexes: Vec<usize>,
    has_value: bool,
    has_empty_value: bool,
}

impl SchemaInference {
    pub fn new(layout: &Layout) -> Self {
        let definitions = list_candidate_definitions();
        let schema = parse_schema(&json!({"fields": definitions}).to_string())
            .expect("built-in field definitions are valid");
        let evidence = ColumnEvidence {
            candidate_indexes: (0..definitions.len()).collect(),
            has_value: false,
            has_empty_value: false,
        };
        Self {
            candidates: definitions.into_iter().zip(schema.columns).collect(),
            columns: vec![evidence; layout.named_column_count],
        }
    }

    /// Adds the values of the well-formed `record`, if it is a data row.
    pub fn add_row(&mut self, record: &Record, layout: &Layout) {
        if record.row_number <= layout.header_row
            || layout.units_row == Some(record.row_number)
            || record.count_used_fields() == 0
            || record.fields.len() < self.columns.len()
        {
            return;
        }
        for (index, evidence) in self.columns.iter_mut().enumerate() {
            let value = record
                .decode_field(index)
                .unwrap_or(Cow::Borrowed("\u{fffd}"));
            if value.is_empty() {
                evidence.has_empty_value = true;
                continue;
            }
            evidence.has_value = true;
            evidence.candidate_indexes.retain(|candidate_index| {
                let (_, column) = &self.candidates[*candidate_index];
                column.find_violation(&value).is_none()
                    && (!matches!(column.column_type, ColumnType::Number(_)) || is_quantity(&value))
            });
        }
    }

    /// Returns the schema as JSON text. A column that its name does not identify is omitted, with a warning.
    pub fn format_schema(&self, layout: &Layout, warnings: &mut Vec<String>) -> String {
        let mut fields = Vec::new();
        for (index, evidence) in self.columns.iter().enumerate() {
            let name = layout.get_column_label(index);
            if layout.has_header && layout.find_column(&name).ok() != Some(index) {
                warnings.push(format!(
                    "the schema omits column {}, whose name is empty or not unique",
                    index + 1
                ));
                continue;
            }
            let mut field = self.choose_definition(evidence);
            field["name"] = name.into();
            if evidence.has_value && !evidence.has_empty_value {
                field["constraints"]["required"] = true.into();
            }
            fields.push(field);
        }
        format!("{:#}", json!({"fields": fields}))
    }

    /// Returns the preferred remaining candidate, unless another one reads the values differently.
    fn choose_definition(&self, evidence: &ColumnEvidence) -> Value {
        let mut definitions = evidence
            .candidate_indexes
            .iter()
            .map(|index| &self.candidates[*index].0);
        let Some(preferred) = definitions.next().filter(|_| evidence.has_value) else {
            return json!({"name": "", "type": "string"});
        };
        let find_difference = |other: &Value| {
            let key = ["decimalChar", "format"]
                .into_iter()
                .find(|key| other["type"] == preferred["type"] && other[key] != preferred[key])?;
            Some(
                format!(
                    "The {} {key} is ambiguous: {} or {}.",
                    preferred["type"].as_str()?,
                    preferred[key],
                    other[key]
                )
                .replace('"', "`"),
            )
        };
        match definitions.find_map(find_difference) {
            Some(description) => json!({"name": "", "type": "string", "description": description}),
            None => preferred.clone(),
        }
    }
}

fn list_candidate_definitions() -> Vec<Value> {
    let mut definitions = vec![json!({"name": "", "type": "integer"})];
    for (decimal_separator, group_separator) in NUMBER_NOTATIONS {
        let mut definition = json!({"name": "", "type": "number", "decimalChar": decimal_separator, "fixes": ["normalize_decimal"]});
        if let Some(separator) = group_separator {
            definition["groupChar"] = json!(separator);
        }
        definitions.push(definition);
    }
    definitions.push(json!({"name": "", "type": "string", "constraints": {"pattern": "[0-9]+"}}));
    definitions.push(json!({"name": "", "type": "date", "fixes": ["normalize_date"]}));
    definitions.extend(
        ["boolean", "datetime", "time"].map(|type_name| json!({"name": "", "type": type_name})),
    );
    definitions.extend(DATE_FORMATS.map(
        |format| json!({"name": "", "type": "date", "format": format, "fixes": ["normalize_date"]}),
    ));
    definitions.extend(
        DATETIME_FORMATS.map(|format| json!({"name": "", "type": "datetime", "format": format})),
    );
    definitions
}

/// Returns whether the valid number `value` is unlike an identifier such as `007`, `+4930123` or `12E4`.
fn is_quantity(value: &str) -> bool {
    let digits = value.trim_start_matches(['-', '+']).as_bytes();
    let is_integer = digits.iter().all(u8::is_ascii_digit);
    !(matches!(digits, [b'0', b'0'..=b'9', ..])
        || digits.iter().any(u8::is_ascii_alphabetic)
        || (is_integer && (digits.len() > MAX_INTEGER_DIGITS || value.starts_with('+'))))
}
