//! Binds a schema's fields to the file's columns according to `fieldsMatch`.

use belay_proto::RequestError;
use serde::Deserialize;

use super::Column;
use crate::{
    Result,
    layout::{Layout, normalize_name},
};

/// How the schema's fields must correspond to the file's columns.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FieldsMatch {
    /// The same columns in the same order.
    Exact,
    /// The same columns in any order.
    Equal,
    /// The file may have additional columns.
    #[default]
    Subset,
    /// The file may omit fields.
    Superset,
    /// The file must have at least one of the fields.
    Partial,
}

/// Returns the `fields` that occur in the file, with `index` set, sorted by index.
pub fn bind_fields(fields: Vec<Column>, mode: FieldsMatch, layout: &Layout) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    let mut first_absent_name = None;
    for (field_index, field) in fields.into_iter().enumerate() {
        let matches_field = |name: &String| normalize_name(name) == normalize_name(&field.name);
        let index = match mode {
            FieldsMatch::Exact
                if layout
                    .column_names
                    .get(field_index)
                    .is_some_and(matches_field) =>
            {
                field_index
            }
            FieldsMatch::Exact => {
                let actual_index = layout.find_column(&field.name)?;
                return Err(RequestError::invalid_request(format!(
                    "fieldsMatch is exact, so `{}` must be column {}, not {}",
                    field.name,
                    field_index + 1,
                    actual_index + 1
                )));
            }
            FieldsMatch::Superset | FieldsMatch::Partial
                if !field.is_required && !layout.column_names.iter().any(matches_field) =>
            {
                first_absent_name.get_or_insert(field.name);
                continue;
            }
            _ => layout.find_column(&field.name)?,
        };
        columns.push(Column { index, ..field });
    }
    // If no field matched, this lookup returns the unknown-column error.
    if columns.is_empty()
        && let Some(name) = first_absent_name
    {
        layout.find_column(&name)?;
    }

    columns.sort_by_key(|column| column.index);
    if let Some([column, _]) = columns
        .array_windows()
        .find(|[left, right]| left.index == right.index)
    {
        let message = format!(
            "the schema has two fields for the column `{}`",
            layout.get_column_label(column.index)
        );
        return Err(RequestError::invalid_request(message).with_suggestion("Merge the two fields."));
    }

    let is_unbound = |index: &usize| {
        columns
            .binary_search_by_key(index, |column| column.index)
            .is_err()
    };
    if !matches!(mode, FieldsMatch::Subset | FieldsMatch::Partial)
        && let Some(index) = (0..layout.named_column_count).find(is_unbound)
    {
        return Err(RequestError::invalid_request(format!(
            "the schema has no field for the column `{}`, and its fieldsMatch allows no extra columns",
            layout.get_column_label(index)
        )));
    }
    Ok(columns)
}
