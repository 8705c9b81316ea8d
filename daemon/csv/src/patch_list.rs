//! Parses and validates the explicit patches given with `--patches`.

use std::collections::VecDeque;

use belay_proto::{
    RequestError,
    fix::{Operation, Risk},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Result,
    encoding::UTF8_BOM,
    layout::{Layout, normalize_name},
    rules::{RuleSet, convert_to_uppercase, number},
};

/// The patches that remain to be processed, sorted by row, then deletions first, then by priority.
pub struct PatchList(VecDeque<PatchListEntry>);

/// One element of the JSON array. The field names are the documented keys.
#[derive(Deserialize)]
pub struct PatchListEntry {
    pub row_no: u64,
    /// A column name, or a 1-based column number.
    #[serde(default)]
    field: Value,
    pub operation: Operation,
    pub old_value: Option<String>,
    pub new_value: Option<String>,
    risk: Option<Risk>,
    pub rule_code: Option<String>,
    #[serde(default)]
    requires_approval: bool,
    /// The lowest priority wins a conflict. Ties go to the earlier entry.
    #[serde(default)]
    priority: i64,
    /// The column that `field` resolves to, or `None` for a patch on the whole row.
    #[serde(skip)]
    pub column_index: Option<usize>,
}

pub fn parse_entries(json: &str) -> Result<Vec<PatchListEntry>> {
    serde_json::from_str(json.trim_start_matches(UTF8_BOM))
        .map_err(|error| RequestError::invalid_request(format!("invalid patch list: {error}")))
}

/// Returns the distinct column names that `entries` refer to.
pub fn list_column_names(entries: &[PatchListEntry]) -> Vec<&str> {
    let mut names: Vec<&str> = entries
        .iter()
        .filter_map(|entry| entry.field.as_str())
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}

impl PatchList {
    /// Resolves each entry's `field` to a column index, and validates and sorts the entries.
    ///
    /// In a DATEV file, the standard column names are accepted as well as the file's own.
    pub fn resolve_columns(
        mut entries: Vec<PatchListEntry>,
        layout: &Layout,
        rules: &RuleSet,
    ) -> Result<Self> {
        let find_datev_column = |name: &str| {
            rules
                .datev_columns
                .iter()
                .position(|column| normalize_name(&column.name) == normalize_name(name))
        };
        let mut index_cache = foldhash::HashMap::<String, usize>::default();
        for (patch_number, entry) in (1..).zip(&mut entries) {
            entry.column_index = match entry.get_column_name() {
                Some(name) if let Some(index) = index_cache.get(name) => Some(*index),
                Some(name) => {
                    let index = layout
                        .find_column(name)
                        .or_else(|error| find_datev_column(name).ok_or(error))?;
                    index_cache.insert(name.into(), index);
                    Some(index)
                }
                None => entry
                    .field
                    .as_u64()
                    .filter(|number| *number > 0)
                    .map(|number| number as usize - 1),
            };
            if entry.operation == Operation::Upper && entry.new_value.is_none() {
                entry.new_value = entry.old_value.as_deref().map(convert_to_uppercase);
            }
            entry.validate_entry(layout).map_err(|problem| {
                RequestError::invalid_request(format!("patch {patch_number} {problem}"))
            })?;
        }

        entries.sort_by_key(|entry| {
            (
                entry.row_no,
                entry.operation != Operation::DeleteRow,
                entry.priority,
            )
        });
        Ok(Self(entries.into()))
    }

    /// Removes and returns the next entry if it targets `row_number`.
    pub fn pop_for_row(&mut self, row_number: u64) -> Option<PatchListEntry> {
        self.0.pop_front_if(|entry| entry.row_no == row_number)
    }

    /// Returns the row number of the first entry that no row has consumed.
    pub fn find_unused_row(&self) -> Option<u64> {
        self.0.front().map(|entry| entry.row_no)
    }
}

impl PatchListEntry {
    /// Returns the effective risk of this patch.
    ///
    /// An entry can raise its operation's risk but not lower it. An entry whose `new_value` is not
    /// verified to be a result of its operation has at least medium risk.
    pub fn compute_risk(&self) -> Risk {
        let old_value = self.old_value.as_deref().unwrap_or_default();
        let new_value = self.new_value.as_deref().unwrap_or_default();
        let operation_risk = match self.operation {
            Operation::SetField => self.risk.unwrap_or(Risk::Medium),
            Operation::Upper
                if new_value != convert_to_uppercase(old_value)
                    && new_value != old_value.to_uppercase() =>
            {
                Risk::Medium
            }
            Operation::NormalizeDecimal | Operation::NormalizeInteger
                if !number::is_same_number(old_value, new_value) =>
            {
                Risk::Medium
            }
            Operation::Trim if new_value != old_value.trim() => Risk::Medium,
            Operation::NormalizeDate => Risk::Medium,
            operation => get_default_risk(operation),
        };
        let approval_risk = if self.requires_approval {
            Risk::Medium
        } else {
            Risk::Low
        };
        operation_risk
            .max(self.risk.unwrap_or_default())
            .max(approval_risk)
    }

    /// Returns `field` if it is a column name. A deletion needs one only to verify `old_value`.
    fn get_column_name(&self) -> Option<&str> {
        let name = self.field.as_str()?;
        let targets_whole_row = self.operation == Operation::DeleteRow
            && (self.old_value.is_none() || matches!(name, "" | "*"));
        (!targets_whole_row).then_some(name)
    }

    /// Checks the entry's required keys. The error text continues the phrase "patch N".
    fn validate_entry(&self, layout: &Layout) -> Result<(), &'static str> {
        match self.operation {
            _ if self.row_no == 0 => Err("has row_no 0, but row numbers start at 1"),
            Operation::SplitFile => Err("uses split_file, which only the DATEV rules can propose"),
            Operation::NormalizeFormat => {
                Err("uses normalize_format, which only the DATEV rules can propose")
            }
            Operation::SwitchSide => {
                Err("uses switch_side, which changes several cells; use set_field for each")
            }
            Operation::DeleteRow if self.row_no <= layout.header_row => {
                Err("would delete the header or a row above it")
            }
            Operation::DeleteRow => Ok(()),
            _ if self.column_index.is_none() => Err("has no valid `field`"),
            _ if self.old_value.is_none() || self.new_value.is_none() => {
                Err("is missing `old_value` or `new_value`")
            }
            _ => Ok(()),
        }
    }
}

pub fn get_default_risk(operation: Operation) -> Risk {
    match operation {
        Operation::NormalizeDecimal
        | Operation::Upper
        | Operation::NormalizeDate
        | Operation::NormalizeInteger
        | Operation::Trim => Risk::Low,
        Operation::DeleteRow => Risk::High,
        _ => Risk::Medium,
    }
}
