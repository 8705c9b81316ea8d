//! The arguments of the MCP tools, and their parser.
//!
//! The doc comments on the argument types are the descriptions that the model reads. Fields with `schemars(skip)` are
//! accepted but not advertised.

use std::{cell::Cell, iter, ops::Deref, path::PathBuf, slice};

use belay_proto::{
    ChangeId, RequestError,
    fix::{Charset, Risk, WriteMode},
};
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error, Visitor, value::MapDeserializer},
};
use serde_json::{Map, Value};

use crate::Result;

pub type RawArguments = Map<String, Value>;

const ALLOW_DESCRIPTION: &str =
    "Guards to skip. Use it only if an error names a guard and the edit is intended.";
const HASH_DESCRIPTION: &str = "From read_file, or from the result of your last edit.";
const DRY_RUN_DESCRIPTION: &str = "Show the diff and write nothing.";
const AT_DESCRIPTION: &str =
    "The version after this change or turn, or at this checkpoint or time.";
const BEFORE_DESCRIPTION: &str = "The version before this change or turn.";

/// A string argument for which the model may also send a number.
#[derive(JsonSchema)]
#[schemars(transparent)]
pub struct Scalar(String);

impl Deref for Scalar {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) => Ok(Self(number.to_string().trim_end_matches(".0").into())),
            value => Err(Error::custom(format!("expected a string, found {value}"))),
        }
    }
}

/// An array argument for which the model may also send its only item.
#[derive(Default, JsonSchema)]
#[schemars(transparent)]
pub struct ScalarList(#[schemars(with = "Vec<String>")] pub Vec<Scalar>);

impl ScalarList {
    pub fn to_paths(&self) -> Vec<PathBuf> {
        self.0.iter().map(|item| PathBuf::from(&item.0)).collect()
    }
}

impl<'de> Deserialize<'de> for ScalarList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let items: Result<_, _> = list_items(&value).iter().map(Scalar::deserialize).collect();
        items.map(Self).map_err(Error::custom)
    }
}

/// Returns the items of an array, or else `value` as the only item.
pub fn list_items(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(slice::from_ref(value), Vec::as_slice)
}

/// Read a text file, or an earlier version of it. The first line of the result has its content_hash.
#[derive(Deserialize, JsonSchema)]
pub struct ReadFileArgs {
    /// The file.
    pub path: PathBuf,
    /// Only these lines, such as 10:40.
    pub lines: Option<String>,
    /// Continues a truncated line.
    pub start_column: Option<usize>,
    #[schemars(description = AT_DESCRIPTION)]
    pub at: Option<Scalar>,
    #[schemars(description = BEFORE_DESCRIPTION)]
    pub before: Option<Scalar>,
}

/// Edit a file atomically. Differences in whitespace are tolerated. Line edits need content_hash.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "the daemon's edit engine parses these arguments")]
pub struct EditFileArgs {
    /// The file.
    path: PathBuf,
    /// Applied in order.
    edits: Vec<Edit>,
    #[schemars(description = HASH_DESCRIPTION)]
    content_hash: Option<String>,
    /// Merge if the file has changed since content_hash.
    retry: Option<bool>,
    #[schemars(description = ALLOW_DESCRIPTION)]
    allow: Option<Vec<String>>,
    #[schemars(description = DRY_RUN_DESCRIPTION)]
    dry_run: Option<bool>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "the daemon's edit engine parses these arguments")]
struct Edit {
    /// The text to replace, in whole words. It must be unique.
    target_string: Option<String>,
    /// The complete new text.
    replacement_string: String,
    line_range: Option<LineRange>,
    /// Replace every occurrence.
    all_occurrences: Option<bool>,
    /// Instead of target_string: the first line to replace.
    start_line: Option<usize>,
    /// The last line to replace, inclusive.
    end_line: Option<usize>,
    /// Instead of target_string: insert after this line.
    after_line: Option<usize>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "the daemon's edit engine parses these arguments")]
struct LineRange {
    /// First line.
    start: Option<usize>,
    /// Last line.
    end: Option<usize>,
}

/// Edit, create, move or delete several files atomically.
#[derive(Deserialize, JsonSchema)]
pub struct ApplyPatchArgs {
    /// A unified diff, a `*** Begin Patch` patch, or SEARCH/REPLACE blocks under file names.
    pub patch: String,
    #[schemars(description = ALLOW_DESCRIPTION)]
    pub allow: Option<Vec<String>>,
    #[serde(default)]
    #[schemars(description = DRY_RUN_DESCRIPTION)]
    pub dry_run: bool,
    #[schemars(skip)]
    pub path: Option<PathBuf>,
    #[serde(default)]
    #[schemars(skip)]
    pub retry: bool,
}

/// Create a file, or replace its content. Replacing needs content_hash.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "the daemon's edit engine parses these arguments")]
pub struct WriteFileArgs {
    /// The file.
    path: PathBuf,
    /// The complete content.
    content: String,
    #[schemars(description = HASH_DESCRIPTION)]
    content_hash: Option<String>,
    #[schemars(description = ALLOW_DESCRIPTION)]
    allow: Option<Vec<String>>,
}

/// List recent changes by all authors, newest first. With `change`, show that change's diff.
#[derive(Deserialize, JsonSchema)]
pub struct HistoryArgs {
    /// Only this file or directory.
    pub path: Option<PathBuf>,
    /// A change or turn number.
    #[schemars(with = "Option<ChangeId>")]
    pub change: Option<Scalar>,
    /// Only changes that add or remove this text.
    pub search: Option<String>,
    /// Default 20.
    pub limit: Option<usize>,
}

/// Revert changes and keep later edits. Without arguments: your own last change, then the one before.
#[derive(Deserialize, JsonSchema)]
pub struct UndoArgs {
    /// Change or turn numbers from history. @1 is the latest turn, @2 the one before.
    #[serde(default)]
    pub changes: ScalarList,
    #[schemars(skip)]
    pub change: Option<Scalar>,
    /// Also revert all later turns.
    #[serde(default)]
    pub rewind: bool,
    /// Revert an undo, by default the latest.
    #[serde(default)]
    pub redo: bool,
    /// Only these paths. PATH:LINE selects one hunk.
    #[serde(default)]
    pub only: ScalarList,
    /// Leave these paths unchanged.
    #[serde(default)]
    pub except: ScalarList,
    /// Also revert later turns that conflict.
    #[serde(default)]
    pub cascade: bool,
    /// Leave conflicting hunks unchanged.
    #[serde(default)]
    pub skip_conflicts: bool,
    /// Write conflict markers.
    #[serde(default)]
    pub merge: bool,
    #[serde(default)]
    #[schemars(description = DRY_RUN_DESCRIPTION)]
    pub dry_run: bool,
}

/// Replace a file with an earlier version, discarding later edits. Needs `at` or `before`.
#[derive(Deserialize, JsonSchema)]
pub struct RestoreFileArgs {
    /// The file. It may have been deleted.
    pub path: PathBuf,
    #[schemars(description = AT_DESCRIPTION)]
    pub at: Option<Scalar>,
    #[schemars(description = BEFORE_DESCRIPTION)]
    pub before: Option<Scalar>,
    #[serde(default)]
    #[schemars(description = DRY_RUN_DESCRIPTION)]
    pub dry_run: bool,
}

/// Fix a CSV file with the smallest change, and report remaining violations. DATEV files need no rules.
#[derive(Deserialize, JsonSchema)]
pub struct FixCsvArgs {
    /// The file.
    pub path: PathBuf,
    /// A Table Schema. Each field's `fixes` may list upper, sanitize_chars, truncate, normalize_decimal.
    #[schemars(with = "Option<RawArguments>")]
    pub rules: Option<Value>,
    /// Individual changes. row_no counts the header too.
    #[schemars(with = "Option<Vec<CsvPatch>>")]
    pub patches: Option<Value>,
    /// Default low. Ask the user before medium (truncates, removes or sets text) or high (deletes rows).
    #[serde(default)]
    #[schemars(with = "String", extend("enum" = [Risk::Low, Risk::Medium, Risk::High]))]
    pub accept_risk: Risk,
    #[serde(default)]
    #[schemars(with = "String", extend("enum" = [WriteMode::Preserve, WriteMode::Canonical]))]
    pub write_mode: WriteMode,
    /// Write this file instead.
    pub output: Option<PathBuf>,
    /// Default: detected.
    pub delimiter: Option<String>,
    /// Default: detected.
    pub input_encoding: Option<String>,
    /// 1-based, or 0 for no header. Default: detected.
    pub header_row: Option<u64>,
    #[serde(default)]
    #[schemars(skip)]
    pub no_header: bool,
    /// Report and write nothing.
    #[serde(default)]
    pub dry_run: bool,
    #[schemars(skip)]
    pub encoding: Option<Charset>,
    #[serde(default)]
    #[schemars(skip)]
    pub strict: bool,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "the daemon's CSV engine parses patches")]
struct CsvPatch {
    /// 1-based.
    row_no: u64,
    /// The column name.
    field: Option<String>,
    #[schemars(extend("enum" = ["set_field", "delete_row"]))]
    operation: String,
    /// The current value.
    old_value: Option<String>,
    /// The new value.
    new_value: Option<String>,
}

/// Parses `arguments`, matching names like [`find_argument`]. An error names the invalid argument.
pub fn parse_arguments<T: DeserializeOwned>(arguments: &RawArguments) -> Result<T> {
    T::deserialize(ArgumentDeserializer(arguments))
        .map_err(|error| RequestError::invalid_request(error.to_string()))
}

/// Finds the argument `name`, ignoring case, underscores and nulls.
///
/// It also accepts the names that other tools use for the argument, because models confuse them.
pub fn find_argument<'a>(arguments: &'a RawArguments, name: &str) -> Option<&'a Value> {
    let aliases: &[&str] = match name {
        "path" => &["file_path"],
        "patch" => &["input", "patch_text", "diff"],
        _ => &[],
    };
    let normalize = |key: &str| key.replace('_', "").to_lowercase();

    iter::once(&name).chain(aliases).find_map(|candidate| {
        arguments
            .iter()
            .find(|(key, value)| !value.is_null() && normalize(key) == normalize(candidate))
            .map(|(_, value)| value)
    })
}

/// Deserializes a struct by looking up each of its fields with [`find_argument`].
struct ArgumentDeserializer<'a>(&'a RawArguments);

impl<'de> Deserializer<'de> for ArgumentDeserializer<'de> {
    type Error = serde_json::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        // The field being parsed. It is `None` after the last one, when serde reports missing fields.
        let current_field = Cell::new(None);
        let mut entries = fields
            .iter()
            .filter_map(|field| Some((*field, find_argument(self.0, field)?)));
        let tracked_entries = iter::from_fn(|| {
            let entry = entries.next();
            current_field.set(entry.map(|(field, _)| field));
            entry
        });

        visitor
            .visit_map(MapDeserializer::new(tracked_entries))
            .map_err(|error| match current_field.get() {
                Some(field) => Error::custom(format!("{field}: {error}")),
                None => error,
            })
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        self.0.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse_patch_arguments(arguments: Value) -> Result<ApplyPatchArgs> {
        parse_arguments(arguments.as_object().unwrap())
    }

    #[test]
    fn parse_arguments_accepts_aliases_camel_case_and_nulls() {
        let arguments = json!({"patch": null, "patchText": "text", "dryRun": true, "retry": null});
        let parsed = parse_patch_arguments(arguments).unwrap();

        assert_eq!(parsed.patch, "text");
        assert!(parsed.dry_run && !parsed.retry);
    }

    #[test]
    fn parse_arguments_names_invalid_or_missing_argument() {
        let get_message = |arguments| parse_patch_arguments(arguments).err().unwrap().message;

        assert!(
            get_message(json!({"patch": "", "dry_run": 1})).starts_with("dry_run: invalid type")
        );
        assert_eq!(
            get_message(json!({"dry_run": true})),
            "missing field `patch`"
        );
    }
}
