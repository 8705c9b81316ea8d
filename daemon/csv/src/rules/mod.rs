//! Defines the constraints on each column and the fixes that may be applied to its values.

mod binding;
mod bounds;
mod column;
mod date;
pub mod datev;
mod decimal;
mod disabled;
pub mod inference;
pub mod number;
mod pattern;
pub mod schema;
mod xsd;

use belay_proto::{RequestError, fix::FixRequest};

pub use self::column::{
    Column, ColumnType, FixContext, ViolationKind, convert_to_uppercase, trim_value,
};
use self::{
    datev::{HeaderViolation, RowRule},
    schema::TableRules,
};
use crate::{Result, layout::Layout};

/// All rules that apply to one file, bound to its column indexes.
#[derive(Default)]
pub struct RuleSet {
    /// The sources of the rules, recorded in the audit log as `ruleset`.
    pub name: String,
    /// The columns to check, sorted by index.
    pub columns: Vec<Column>,
    pub composite_keys: Vec<CompositeKey>,
    /// The rules across the fields of a row, sorted by trigger index.
    pub row_rules: Vec<RowRule>,
    /// For a DATEV file, every standard column by position. The types determine quoting.
    pub datev_columns: Vec<Column>,
    /// The most data rows per file.
    pub max_row_count: Option<u64>,
    pub warnings: Vec<String>,
    pub header_violations: Vec<HeaderViolation>,
    /// Whether the built-in rules may fix the file, and not only check it.
    pub allows_built_in_fixes: bool,
    /// Whether the check of the DATEV file format is disabled.
    pub skips_file_format: bool,
}

/// Several columns whose combined values must be unique.
pub struct CompositeKey {
    pub rule_code: &'static str,
    pub columns: Vec<Column>,
}

impl RuleSet {
    /// Combines the built-in DATEV rules with `schema`.
    ///
    /// The DATEV rules always check a DATEV file, but fix it only if the request has neither a
    /// schema nor a patch list. A request for inference has no rules.
    pub fn select_rules(
        schema: Option<TableRules>,
        layout: &Layout,
        request: &FixRequest,
    ) -> Result<Self> {
        if request.infer_rules {
            return Ok(Self {
                skips_file_format: true,
                ..Self::default()
            });
        }
        if let Some(profile) = &request.profile
            && profile.requires_datev
            && layout.datev_header.is_none()
        {
            return Err(RequestError::invalid_request(format!(
                "the profile `{}` requires a DATEV file, but the file has no EXTF or DTVF line",
                profile.name
            )));
        }

        let has_patch_list = request.patches.is_some();
        let mut rules = Self::default();
        let mut source_names = Vec::new();
        if let Some(header_row) = &layout.datev_header {
            rules = datev::build_rules(header_row, layout);
            source_names.push(rules.name.clone());
        }
        rules.allows_built_in_fixes = !has_patch_list && schema.is_none();
        if !rules.allows_built_in_fixes {
            for column in &mut rules.columns {
                column.fixes.clear();
            }
        }

        if let Some(schema) = schema {
            rules.add_schema(schema, layout)?;
            source_names.push("table schema".into());
        }
        if has_patch_list {
            source_names.push("patch list".into());
        }
        if source_names.is_empty() {
            source_names.push("none".into());
            rules.warnings.push("no value was checked: the file is not a DATEV file, and neither --rules nor --patches was given".into());
        }

        if let Some(profile) = &request.profile {
            rules.disable_rules(&profile.disabled_rules);
        }
        rules.name = source_names.join(", ");
        Ok(rules)
    }

    /// Adds the rules of `schema`, replacing any DATEV rules for the same columns.
    fn add_schema(&mut self, schema: TableRules, layout: &Layout) -> Result<()> {
        let schema_columns = binding::bind_fields(schema.columns, schema.fields_match, layout)?;
        let find_column = |name: &String| {
            schema_columns
                .iter()
                .find(|column| column.name == *name)
                .cloned()
        };
        for (rule_code, field_names) in schema.composite_keys {
            if let Some(columns) = field_names.iter().map(find_column).collect() {
                self.composite_keys
                    .push(CompositeKey { rule_code, columns });
            }
        }

        self.columns.retain(|existing| {
            schema_columns
                .iter()
                .all(|column| column.index != existing.index)
        });
        self.columns.extend(schema_columns);
        self.columns.sort_by_key(|column| column.index);
        self.warnings.extend(schema.warnings);
        Ok(())
    }
}
