//! The JSON representation of results and errors, shared by `--json` and MCP.

use belay_proto::{ErrorCode, FsPath, RequestError};
use serde::Serialize;
use serde_json::{Map, Value};

/// The top-level object: `ok`, followed by the fields of `body`.
#[derive(Serialize)]
pub struct ResultView<T> {
    pub ok: bool,
    #[serde(flatten)]
    pub body: T,
}

impl<T> ResultView<T> {
    pub fn from_response(body: T) -> Self {
        Self { ok: true, body }
    }
}

impl<'a> ResultView<ErrorView<'a>> {
    pub fn from_error(error: &'a RequestError) -> Self {
        Self {
            ok: false,
            body: ErrorView::new(error),
        }
    }
}

/// A [`RequestError`] without its unset details. The wire type cannot skip them, because bincode is positional.
#[derive(Serialize)]
pub struct ErrorView<'a> {
    error_code: ErrorCode,
    message: &'a str,
    path: &'a Option<FsPath>,
    details: DetailsView<'a>,
    suggestion: &'a Option<String>,
}

#[derive(Serialize)]
struct DetailsView<'a> {
    #[serde(flatten)]
    set_fields: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failures: Option<Vec<ErrorView<'a>>>,
}

impl<'a> ErrorView<'a> {
    pub fn new(error: &'a RequestError) -> Self {
        let RequestError {
            error_code,
            message,
            path,
            details,
            suggestion,
        } = error;
        let mut set_fields = match serde_json::to_value(details) {
            Ok(Value::Object(fields)) => fields,
            _ => Map::new(),
        };
        set_fields.retain(|name, value| !value.is_null() && name != "failures");

        let failures = details
            .failures
            .as_ref()
            .map(|failures| failures.iter().map(Self::new).collect());
        Self {
            error_code: *error_code,
            message,
            path,
            details: DetailsView {
                set_fields,
                failures,
            },
            suggestion,
        }
    }
}

/// Serializes `value` as compact JSON.
///
/// # Panics
/// Panics if `value` has no JSON representation, which no response or view type lacks.
pub fn format_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("responses and views serialize to JSON")
}

/// Serializes `value` as one line, escaping U+007F to U+009F, which JSON permits and terminals interpret.
pub fn format_json_line(value: &impl Serialize) -> String {
    let json = format_json(value);
    if !json.contains(char::is_control) {
        return json + "\n";
    }

    let mut line = String::with_capacity(json.len());
    for character in json.chars() {
        if character.is_control() {
            line += &format!("\\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    line + "\n"
}
