//! Reads the fields of a JSON object, with keys in any case style. An unknown key is an error, so
//! that it is not silently ignored.

use belay_proto::RequestError;
use belay_text::truncate_text;
use serde_json::Value;

use crate::Result;

const MAX_QUOTED_KEY_BYTES: usize = 60;

/// The non-null fields that have not been read yet. In each `names` parameter, the first name is
/// belay's own and the others are aliases.
pub struct JsonFields(Vec<(String, Value)>);

impl JsonFields {
    /// Wraps an object. `description` names the value in the error if it is not one.
    pub fn from_value(value: Value, description: &str) -> Result<Self> {
        match value {
            Value::Object(fields) => Ok(Self(
                fields
                    .into_iter()
                    .filter(|(_, value)| !value.is_null())
                    .collect(),
            )),
            _ => Err(RequestError::invalid_request(format!(
                "{description} must be a JSON object"
            ))),
        }
    }

    /// Removes the first field that has one of `names`.
    pub fn take_value(&mut self, names: &[&str]) -> Option<Value> {
        let index = self
            .0
            .iter()
            .position(|(key, _)| names.iter().any(|name| is_same_name(key, name)))?;
        Some(self.0.remove(index).1)
    }

    /// Returns whether a field has one of `names`.
    pub fn contains_any(&self, names: &[&str]) -> bool {
        self.0
            .iter()
            .any(|(key, _)| names.iter().any(|name| is_same_name(key, name)))
    }

    /// Removes the field `name` if its value satisfies `predicate`.
    pub fn take_if(&mut self, name: &str, predicate: impl Fn(&Value) -> bool) -> Option<Value> {
        let index = self
            .0
            .iter()
            .position(|(key, value)| is_same_name(key, name) && predicate(value))?;
        Some(self.0.remove(index).1)
    }

    /// Removes the field `name` and looks up its value in `choices`.
    pub fn take_choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let expected_type = format!(
            "one of {}",
            choices
                .iter()
                .map(|(name, _)| *name)
                .collect::<Vec<_>>()
                .join(", ")
        );

        let find_choice = |value: Value| {
            choices
                .iter()
                .find(|(name, _)| value.as_str().is_some_and(|text| is_same_name(text, name)))
        };
        Ok(self
            .take_typed(&[name], &expected_type, find_choice)?
            .map(|(_, choice)| *choice))
    }

    /// Removes a string field.
    pub fn take_string(&mut self, names: &[&str]) -> Result<Option<String>> {
        self.take_typed(names, "a string", |value| {
            if let Value::String(text) = value {
                Some(text)
            } else {
                None
            }
        })
    }

    /// Removes a non-negative integer field.
    pub fn take_number(&mut self, names: &[&str]) -> Result<Option<usize>> {
        self.take_typed(names, "a whole number, 0 or more", |value| {
            parse_number(&value)
        })
    }

    /// Removes a boolean field, which defaults to false.
    pub fn take_flag(&mut self, names: &[&str]) -> Result<bool> {
        let parse_flag = |value: Value| {
            value
                .as_bool()
                .or_else(|| value.as_str()?.to_lowercase().parse().ok())
        };
        Ok(self
            .take_typed(names, "true or false", parse_flag)?
            .unwrap_or(false))
    }

    /// Removes a list field. Any other value is a list of one item.
    pub fn take_list(&mut self, names: &[&str]) -> Result<Option<Vec<Value>>> {
        self.take_typed(names, "a list", |value| match value {
            Value::Array(items) => Some(items),
            // Models sometimes encode a list as a JSON string.
            Value::String(text) if text.trim_start().starts_with('[') => {
                serde_json::from_str(&text).ok()
            }
            item => Some(vec![item]),
        })
    }

    /// Removes a field and converts its value. If `convert` fails, the error names `expected_type`.
    pub fn take_typed<T>(
        &mut self,
        names: &[&str],
        expected_type: &str,
        convert: impl FnOnce(Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let build_type_error =
            || RequestError::invalid_request(format!("{} must be {expected_type}", names[0]));
        self.take_value(names)
            .map(|value| convert(value).ok_or_else(build_type_error))
            .transpose()
    }

    /// Fails if any field was not read.
    pub fn reject_remaining(self, suggestion: &str) -> Result<()> {
        let Some((key, _)) = self.0.first() else {
            return Ok(());
        };
        let key = truncate_text(key, MAX_QUOTED_KEY_BYTES, "");
        Err(
            RequestError::invalid_request(format!("`{key}` is not a valid field here"))
                .with_suggestion(suggestion),
        )
    }
}

/// Reads a non-negative integer from a number or a string.
pub fn parse_number(value: &Value) -> Option<usize> {
    value
        .as_u64()
        .map(|number| number as usize)
        .or_else(|| value.as_str()?.trim().parse().ok())
}

/// Compares two keys, ignoring case, underscores and hyphens.
pub fn is_same_name(left: &str, right: &str) -> bool {
    fn normalize_name(name: &str) -> impl Iterator<Item = u8> {
        name.bytes()
            .filter(|byte| !b"_-".contains(byte))
            .map(|byte| byte.to_ascii_lowercase())
    }
    normalize_name(left).eq(normalize_name(right))
}
