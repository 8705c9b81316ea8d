//! The fields after the hash in the first line of `belay read` and of the MCP tool `read_file`.

use belay_proto::response::ReadResponse;

pub fn format_line_range(response: &ReadResponse) -> String {
    format!(
        "  lines {}:{} of {}",
        response.start_line, response.end_line, response.total_lines
    )
}

/// Formats the encoding if the daemon had to guess it, and otherwise returns an empty string.
pub fn format_encoding(response: &ReadResponse) -> String {
    response
        .assumed_encoding
        .as_ref()
        .map(|name| format!("  assumed encoding: {name}"))
        .unwrap_or_default()
}
