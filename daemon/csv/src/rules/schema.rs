//! Converts a Frictionless Table Schema into column rules.

use belay_proto::{RequestError, fix::Operation};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Column, ColumnType,
    binding::FieldsMatch,
    bounds::{self, Bounds},
    date::DateFormat,
    decimal::Decimal,
    number::NumberFormat,
    pattern::Pattern,
};
use crate::{Result, encoding::UTF8_BOM, layout::normalize_name};

/// Descriptive field keys, which do not constrain values.
const IGNORED_FIELD_KEYS: [&str; 6] = [
    "title",
    "description",
    "example",
    "examples",
    "rdfType",
    "categoriesOrdered",
];
/// Descriptive top-level keys, which do not constrain values.
const IGNORED_SCHEMA_KEYS: [&str; 14] = [
    "$schema",
    "$id",
    "name",
    "title",
    "description",
    "homepage",
    "version",
    "created",
    "keywords",
    "examples",
    "contributors",
    "licenses",
    "sources",
    "path",
];
const DEFAULT_TRUE_VALUES: [&str; 4] = ["true", "True", "TRUE", "1"];
const DEFAULT_FALSE_VALUES: [&str; 4] = ["false", "False", "FALSE", "0"];

/// A schema's rules before they are bound to the columns of a file.
pub struct TableRules {
    pub columns: Vec<Column>,
    pub fields_match: FieldsMatch,
    /// The rule code and field names of each key with several fields.
    pub composite_keys: Vec<(&'static str, Vec<String>)>,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Schema {
    fields: Vec<Field>,
    #[serde(default)]
    fields_match: FieldsMatch,
    missing_values: Option<Vec<LabeledValue>>,
    #[serde(default)]
    unique_keys: Vec<Value>,
    #[serde(default)]
    primary_key: Value,
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Field {
    name: String,
    #[serde(rename = "type")]
    type_name: Option<String>,
    format: Option<String>,
    decimal_char: Option<char>,
    group_char: Option<String>,
    bare_number: Option<bool>,
    true_values: Option<Vec<String>>,
    false_values: Option<Vec<String>>,
    missing_values: Option<Vec<LabeledValue>>,
    categories: Option<Vec<LabeledValue>>,
    #[serde(default)]
    constraints: Constraints,
    #[serde(default)]
    fixes: Vec<Operation>,
    /// The replacements that `map_values` applies.
    #[serde(default)]
    value_map: Map<String, Value>,
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Constraints {
    required: bool,
    unique: bool,
    min_length: usize,
    max_length: Option<usize>,
    pattern: Option<String>,
    #[serde(rename = "enum")]
    allowed_values: Vec<Value>,
    /// The bounds, such as `minimum`, and any unknown constraints.
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

/// An element of `missingValues` or `categories`.
#[derive(Deserialize)]
#[serde(untagged)]
enum LabeledValue {
    Object { value: Value },
    Plain(Value),
}

/// Parses a Table Schema. Each rule that belay does not check produces a warning.
pub fn parse_schema(json: &str) -> Result<TableRules> {
    let schema: Schema = serde_json::from_str(json.trim_start_matches(UTF8_BOM))
        .map_err(|error| RequestError::invalid_request(format!("invalid Table Schema: {error}")))?;
    let mut rules = TableRules {
        columns: Vec::new(),
        fields_match: schema.fields_match,
        composite_keys: Vec::new(),
        warnings: Vec::new(),
    };

    for (key, value) in &schema.other_keys {
        let is_empty_foreign_keys =
            key == "foreignKeys" && value.as_array().is_some_and(Vec::is_empty);
        if !is_empty_foreign_keys && !IGNORED_SCHEMA_KEYS.contains(&key.as_str()) {
            rules.warnings.push(format!(
                "the schema has `{key}`, which belay does not check"
            ));
        }
    }

    for field in &schema.fields {
        let name = &field.name;
        let column = field
            .build_column(schema.missing_values.as_deref())
            .map_err(|reason| {
                RequestError::invalid_request(format!("invalid schema field `{name}`: {reason}"))
            })?;
        for rule in field.list_unchecked_rules(&column.column_type) {
            rules.warnings.push(format!(
                "schema field `{name}` has `{rule}`, which belay does not check"
            ));
        }
        rules.columns.push(column);
    }

    rules.add_unique_key("primaryKey", &schema.primary_key);
    for key in &schema.unique_keys {
        rules.add_unique_key("uniqueKeys", key);
    }
    // Foreign keys are not checked, but their fields must be protected from lossy fixes.
    if let Some(Value::Array(foreign_keys)) = schema.other_keys.get("foreignKeys") {
        for foreign_key in foreign_keys {
            rules.mark_key_fields("foreignKeys", &foreign_key["fields"]);
        }
    }
    Ok(rules)
}

impl TableRules {
    /// Adds `key`, a field name or a list of names. `property` is the schema property that holds it.
    fn add_unique_key(&mut self, property: &'static str, key: &Value) {
        let indexes = self.mark_key_fields(property, key).unwrap_or_default();
        for &index in &indexes {
            self.columns[index].is_required |= property == "primaryKey";
        }

        match indexes[..] {
            [] => {}
            [index] => {
                self.columns[index].is_unique = true;
                self.columns[index].is_identifier = true;
            }
            _ => {
                let names = indexes
                    .iter()
                    .map(|index| self.columns[*index].name.clone());
                self.composite_keys.push((property, names.collect()));
            }
        }
    }

    /// Sets `is_key` on the fields that `key` names, and returns their indexes.
    ///
    /// Adds a warning and returns `None` at the first name that is not a field.
    fn mark_key_fields(&mut self, property: &str, key: &Value) -> Option<Vec<usize>> {
        let names = key
            .as_array()
            .map_or(std::slice::from_ref(key), Vec::as_slice);
        let mut indexes = Vec::new();
        for name in names
            .iter()
            .filter(|name| !name.is_null())
            .map(convert_to_text)
        {
            let exact_match = self.columns.iter().position(|column| column.name == name);
            let index = exact_match.or_else(|| {
                self.columns
                    .iter()
                    .position(|column| normalize_name(&column.name) == normalize_name(&name))
            });
            let Some(index) = index else {
                self.warnings.push(format!(
                    "{property} names the unknown field `{name}`, so the key is not checked"
                ));
                return None;
            };
            self.columns[index].is_key = true;
            indexes.push(index);
        }
        Some(indexes)
    }
}

impl Field {
    /// Builds the field's rules. Its own `missingValues` override `default_missing_values`.
    fn build_column(
        &self,
        default_missing_values: Option<&[LabeledValue]>,
    ) -> Result<Column, String> {
        let column_type = self.build_column_type()?;
        for operation in &self.fixes {
            self.validate_fix(*operation, &column_type)?;
        }

        let constraints = &self.constraints;
        let pattern = constraints
            .pattern
            .as_deref()
            .map(Pattern::from_xsd)
            .transpose()
            .map_err(|reason| format!("invalid pattern: {reason}"))?;
        let missing_values = self
            .missing_values
            .as_deref()
            .or(default_missing_values)
            .map(list_labeled_values);
        let is_typed =
            !matches!(column_type, ColumnType::Text) || self.get_type_name() == "boolean";
        let type_min_chars = if self.get_type_name() == "year" { 4 } else { 0 };

        Ok(Column {
            name: self.name.clone(),
            column_type,
            is_required: constraints.required,
            rejects_empty: is_typed
                && missing_values
                    .as_ref()
                    .is_some_and(|values| !values.iter().any(String::is_empty)),
            missing_values: missing_values.unwrap_or_default(),
            is_unique: constraints.unique,
            is_key: constraints.unique,
            is_identifier: constraints.unique,
            min_chars: constraints.min_length.max(type_min_chars),
            max_chars: constraints.max_length,
            pattern,
            allowed_values: self.list_allowed_values(),
            fixes: self.fixes.clone(),
            value_map: self
                .value_map
                .iter()
                .map(|(old_value, new_value)| {
                    let text = if new_value.is_null() {
                        String::new()
                    } else {
                        convert_to_text(new_value)
                    };
                    (old_value.clone(), text)
                })
                .collect(),
            ..Column::default()
        })
    }

    /// Checks that `operation`, an element of `fixes`, can apply to this field.
    fn validate_fix(&self, operation: Operation, column_type: &ColumnType) -> Result<(), String> {
        use Operation::*;
        let requirement = match operation {
            SetField | DeleteRow | SplitFile | NormalizeFormat => {
                return Err(format!(
                    "{operation} is not allowed in `fixes`; use a patch list"
                ));
            }
            NormalizeDecimal | NormalizeAmount | SwitchSide
                if !matches!(column_type, ColumnType::Number(_)) =>
            {
                "the type number"
            }
            NormalizeInteger if !matches!(self.get_type_name(), "integer" | "year") => {
                "the type integer"
            }
            NormalizeDate if !matches!(column_type, ColumnType::Date(_)) => {
                "a date type with a format other than `any`"
            }
            MapValues if self.value_map.is_empty() => "a `valueMap`",
            _ => return Ok(()),
        };
        Err(format!("{operation} requires {requirement}"))
    }

    /// Returns the values allowed by `enum`, by `categories`, or by the type `boolean`.
    fn list_allowed_values(&self) -> Vec<String> {
        let enum_values: Vec<String> = self
            .constraints
            .allowed_values
            .iter()
            .map(convert_to_text)
            .collect();
        if self.get_type_name() != "boolean" {
            return match &self.categories {
                Some(categories) if enum_values.is_empty() => list_labeled_values(categories),
                _ => enum_values,
            };
        }

        let mut allowed_values = Vec::new();
        for (literal, custom_spellings, default_spellings) in [
            ("true", &self.true_values, DEFAULT_TRUE_VALUES),
            ("false", &self.false_values, DEFAULT_FALSE_VALUES),
        ] {
            let spellings = custom_spellings
                .clone()
                .unwrap_or_else(|| default_spellings.map(String::from).into());
            if enum_values.is_empty()
                || enum_values
                    .iter()
                    .any(|value| value == literal || spellings.contains(value))
            {
                allowed_values.extend(spellings);
            }
        }
        allowed_values
    }

    fn build_column_type(&self) -> Result<ColumnType, String> {
        match self.get_type_name() {
            "number" => self.build_number_type(usize::MAX),
            "integer" | "year" => self.build_number_type(0),
            "date" => self.build_date_type("%Y-%m-%d"),
            "time" => self.build_date_type("%H:%M:%S"),
            "yearmonth" => self.build_date_type("%Y-%m"),
            "datetime" => self.build_date_type("%Y-%m-%dT%H:%M:%S"),
            "string" | "any" | "boolean" | "duration" | "object" | "array" | "list"
            | "geopoint" | "geojson" => Ok(ColumnType::Text),
            other => Err(format!("unknown type `{other}`")),
        }
    }

    fn build_number_type(&self, max_fraction_digits: usize) -> Result<ColumnType, String> {
        let mut format = NumberFormat {
            decimal_separator: self.decimal_char.unwrap_or('.'),
            group_separator: self
                .group_char
                .as_ref()
                .and_then(|text| text.chars().next()),
            allows_affixes: self.bare_number == Some(false),
            max_fraction_digits,
            ..NumberFormat::default()
        };
        if format.group_separator == Some(format.decimal_separator) && max_fraction_digits > 0 {
            return Err("decimalChar and groupChar must differ".into());
        }

        let parse_limit = |text: &str| Decimal::parse(text).or_else(|| format.parse_decimal(text));
        format.bounds = Bounds::from_constraints(|name| self.get_constraint(name), parse_limit)?;
        Ok(ColumnType::Number(format))
    }

    /// Builds a date type. A `format` without directives, such as `any`, is treated as text.
    fn build_date_type(&self, iso_format: &str) -> Result<ColumnType, String> {
        let mut format = match self.get_format() {
            None => DateFormat::new_iso(iso_format),
            Some(custom) if custom.contains('%') => DateFormat::new(custom, custom),
            Some(_) => return Ok(ColumnType::Text),
        };

        let parse_limit = |text: &str| {
            format
                .parse_datetime(text)
                .or_else(|| DateFormat::new_iso(iso_format).parse_datetime(text))
        };
        format.bounds = Bounds::from_constraints(|name| self.get_constraint(name), parse_limit)?;
        Ok(ColumnType::Date(format))
    }

    /// Returns the keys, format and type of this field that belay does not check, including any
    /// misspelled keys.
    fn list_unchecked_rules(&self, column_type: &ColumnType) -> Vec<&str> {
        let is_text = matches!(column_type, ColumnType::Text);
        let field_keys = self
            .other_keys
            .keys()
            .map(String::as_str)
            .filter(|key| !IGNORED_FIELD_KEYS.contains(key));
        let constraint_keys = self
            .constraints
            .other_keys
            .keys()
            .map(String::as_str)
            .filter(|key| is_text || !bounds::is_bound_constraint(key));
        let mut rules: Vec<&str> = field_keys.chain(constraint_keys).collect();
        if !self.value_map.is_empty() && !self.fixes.contains(&Operation::MapValues) {
            rules.push("valueMap");
        }

        let is_checked_as_text = matches!(self.get_type_name(), "string" | "any" | "boolean");
        match self.get_format() {
            _ if matches!(column_type, ColumnType::Date(_)) => {}
            Some("any") if is_checked_as_text => {}
            Some(format) => rules.push(format),
            None if is_text && !is_checked_as_text => rules.push(self.get_type_name()),
            None => {}
        }
        rules
    }

    fn get_type_name(&self) -> &str {
        self.type_name.as_deref().unwrap_or("string")
    }

    /// Returns `format` without any `fmt:` prefix, or `None` for the default format.
    fn get_format(&self) -> Option<&str> {
        let format = self.format.as_deref()?;
        Some(format.strip_prefix("fmt:").unwrap_or(format)).filter(|format| *format != "default")
    }

    fn get_constraint(&self, name: &str) -> Option<String> {
        self.constraints
            .other_keys
            .get(name)
            .filter(|value| !value.is_null())
            .map(convert_to_text)
    }
}

/// Returns the content of a JSON string, or the JSON text of any other value.
fn convert_to_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn list_labeled_values(items: &[LabeledValue]) -> Vec<String> {
    items
        .iter()
        .map(|(LabeledValue::Object { value } | LabeledValue::Plain(value))| convert_to_text(value))
        .collect()
}
