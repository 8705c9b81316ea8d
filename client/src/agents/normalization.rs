//! Payload conversions that several adapters need.

use serde_json::Value;

/// Prefixes the tool name with `mcp_` if it contains the `separator` between an MCP server's name and its tool's.
pub fn mark_mcp_tool(mut payload: Value, separator: &str) -> Value {
    if let Some(Value::String(name)) = payload.get_mut("tool_name")
        && name.contains(separator)
    {
        name.insert_str(0, "mcp_");
    }
    payload
}

/// Converts the notification that an approval dialog has opened to a `PermissionRequest` event.
pub fn convert_permission_notification(mut payload: Value) -> Value {
    if payload["notification_type"] == "permission_prompt" {
        payload["hook_event_name"] = "PermissionRequest".into();
    }
    payload
}
