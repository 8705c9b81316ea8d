//! Explains a missing file whose name differs from an existing one only in invisible or look-alike characters.

use std::path::Path;

use belay_proto::{ErrorCode, RequestError};
use belay_text::confusables::describe_confusion;

const MAX_COMPARED_ENTRIES: usize = 10_000;

/// Adds the code points of the confused characters to a `file_not_found` error for the resolved `path`.
pub fn explain_missing_file(mut error: RequestError, path: &Path) -> RequestError {
    if error.error_code == ErrorCode::FileNotFound
        && let Some(description) = describe_confused_name(path)
    {
        error.message += &format!("; {description}");
        return error.with_suggestion("Write the path with the existing name's characters.");
    }
    error
}

/// Compares the first missing component of `path` with the entries of its directory.
fn describe_confused_name(path: &Path) -> Option<String> {
    let missing_path = path
        .ancestors()
        .take_while(|ancestor| ancestor.symlink_metadata().is_err())
        .last()?;
    let requested_name = missing_path.file_name()?.to_str()?;
    // The description is optional, so an unreadable directory or entry only omits it.
    let entries = missing_path.parent()?.read_dir().ok()?.flatten();
    entries.take(MAX_COMPARED_ENTRIES).find_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let label = format!("the existing name `{name}`");
        describe_confusion(&name, requested_name, [&label, "the requested name"])
    })
}
