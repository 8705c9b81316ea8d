//! The tool descriptions of `tools/list`, generated from the argument types.

use rmcp::model::{Tool, ToolAnnotations};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::Value;

use super::{
    arguments::RawArguments,
    tools::{Access, ToolDefinition},
};

/// Keywords that cost the model tokens without informing it, or that some model APIs reject.
const OMITTED_KEYWORDS: [&str; 6] = [
    "$schema",
    "title",
    "format",
    "minimum",
    "default",
    "additionalProperties",
];

/// Builds the protocol's description of `tool`.
pub fn describe_tool(tool: &ToolDefinition) -> Tool {
    let mut schema = (tool.generate_schema)();
    let description = schema.remove("description");
    let description = description
        .as_ref()
        .and_then(Value::as_str)
        .unwrap_or_default();

    let is_read_only = tool.access == Access::Read;
    let annotations = ToolAnnotations::new()
        .read_only(is_read_only)
        .destructive(!is_read_only)
        .idempotent(is_read_only)
        .open_world(false);
    let mut input_schema = std::mem::take(schema.ensure_object());
    input_schema
        .entry("required")
        .or_insert(Value::Array(Vec::new()));
    Tool::new(tool.name, description.to_owned(), input_schema).annotate(annotations)
}

/// Generates the schema of `T` without references or type unions, which not all model APIs accept.
pub fn generate_schema<T: JsonSchema>() -> Schema {
    SchemaSettings::default()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(RecursiveTransform(simplify_schema))
        .into_generator()
        .into_root_schema_for::<T>()
}

/// Converts numbers such as `5.0` to integers where `schema` expects one. JSON Schema accepts them, but serde does not.
pub fn convert_integers(arguments: &mut RawArguments, schema: &Value) {
    for (name, value) in arguments {
        convert_value(value, &schema["properties"][name]);
    }
}

fn convert_value(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(members) => convert_integers(members, schema),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| convert_value(item, &schema["items"])),
        Value::Number(number) if number.is_f64() && schema["type"] == "integer" => {
            if let Some(float) = number.as_f64().filter(|float| float.fract() == 0.0) {
                *number = (float as i64).into();
            }
        }
        _ => {}
    }
}

fn simplify_schema(schema: &mut Schema) {
    for keyword in OMITTED_KEYWORDS {
        schema.remove(keyword);
    }

    // An `Option<T>` has the type `[T, "null"]`. Its absence from `required` already makes it optional.
    if let Some(Value::Array(types)) = schema.get("type")
        && let Some(value_type) = types.iter().find(|name| *name != "null").cloned()
    {
        schema.insert("type".into(), value_type);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mcp::tools::TOOLS;

    #[test]
    fn tool_descriptions_match_snapshot() {
        let tools: Vec<_> = TOOLS.iter().map(describe_tool).collect();
        insta::assert_snapshot!(serde_json::to_string_pretty(&tools).unwrap());
    }
}
