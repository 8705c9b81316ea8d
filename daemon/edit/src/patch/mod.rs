//! Writes diffs in the format that `git apply` accepts.

mod binary;
mod object;

use std::{borrow::Cow, os::unix::ffi::OsStrExt, path::Path};

use belay_text::{
    diff::{self, ChangedRegion},
    encoding::contains_nul,
    lines::{count_newlines, split_byte_lines},
};

pub(crate) use self::binary::MAX_BINARY_BYTES;
pub use self::{binary::BinaryPatch, object::GitObjectId};
use self::{binary::write_binary_patch, object::format_index_line};

/// Git's mode for a regular file.
pub const REGULAR_MODE: u32 = 0o100_644;
/// Git's mode for an executable file.
pub const EXECUTABLE_MODE: u32 = 0o100_755;
/// Git's mode for a symlink.
pub const SYMLINK_MODE: u32 = 0o120_000;
const CONTEXT_LINES: usize = 3;

/// How a change to a binary file is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BinaryFormat {
    /// The complete content of both sides, which `git apply` accepts.
    Literal,
    /// Only a line that states that the files differ.
    Summary,
}

/// The old or new version of a file in a patch.
pub struct PatchSide<'a> {
    pub path: &'a Path,
    pub mode: u32,
    pub bytes: Cow<'a, [u8]>,
}

/// Appends the patch from `old` to `new`, where `None` is a missing file. Writes nothing if they
/// are equal.
pub fn write_file_patch(
    old: Option<&PatchSide>,
    new: Option<&PatchSide>,
    binary_format: BinaryFormat,
    output: &mut Vec<u8>,
) {
    let (Some(old_side), Some(new_side)) = (old.or(new), new.or(old)) else {
        return;
    };

    if (old_side.mode == SYMLINK_MODE) != (new_side.mode == SYMLINK_MODE) {
        write_file_patch(old, None, binary_format, output);
        return write_file_patch(None, new, binary_format, output);
    }

    let mut header = String::new();
    match (old, new) {
        (None, _) => header += &format!("new file mode {:o}\n", new_side.mode),
        (_, None) => header += &format!("deleted file mode {:o}\n", old_side.mode),
        _ if old_side.mode != new_side.mode => {
            header += &format!(
                "old mode {:o}\nnew mode {:o}\n",
                old_side.mode, new_side.mode
            )
        }
        _ => {}
    }

    if old_side.path != new_side.path {
        header += &format!(
            "rename from {}\nrename to {}\n",
            quote_path("", old_side.path),
            quote_path("", new_side.path)
        );
    }

    let before = old.map_or(&[][..], |side| &side.bytes);
    let after = new.map_or(&[][..], |side| &side.bytes);
    if header.is_empty() && before == after {
        return;
    }

    let is_binary = before != after && (contains_nul(before) || contains_nul(after));
    let is_retargeted = old.and(new).is_some() && old_side.mode == SYMLINK_MODE && before != after;
    // The `index` line is needed where the hunks do not identify the content, or that the file is a
    // symlink.
    if is_binary || is_retargeted || new.is_none() && before.is_empty() {
        header += &format_index_line(old.map(|_| before), new.map(|_| after));
        header += &if is_retargeted {
            format!(" {SYMLINK_MODE:o}\n")
        } else {
            "\n".into()
        };
    }
    output.extend(
        format!(
            "diff --git {} {}\n{header}",
            quote_path("a/", old_side.path),
            quote_path("b/", new_side.path)
        )
        .bytes(),
    );

    let format_path = |prefix, side: Option<&PatchSide>| {
        side.map_or("/dev/null".into(), |side| quote_path(prefix, side.path))
    };

    let from = format_path("a/", old);
    let to = format_path("b/", new);
    if is_binary && binary_format == BinaryFormat::Literal {
        write_binary_patch(before, after, output);
    } else if is_binary {
        output.extend(format!("Binary files {from} and {to} differ\n").bytes());
    } else if before != after {
        let get_separator = |format_path: &str| if format_path.contains(' ') { "\t" } else { "" };
        output.extend(
            format!(
                "--- {from}{}\n+++ {to}{}\n",
                get_separator(&from),
                get_separator(&to)
            )
            .bytes(),
        );
        write_hunks(before, after, output);
    }
}

/// Appends the unified diff hunks from `old` to `new`, without file headers.
pub fn write_hunks(old: &[u8], new: &[u8], output: &mut Vec<u8>) {
    let ChangedRegion {
        start,
        old_end,
        new_end,
    } = diff::find_changed_region(old, new, CONTEXT_LINES);
    let first_line_index = count_newlines(&old[..start]);
    let old = split_byte_lines(&old[start..old_end]);

    let new = split_byte_lines(&new[start..new_end]);
    for group in diff::compute_hunks(&old, &new)
        .chunk_by(|left, right| right.old.start - left.old.end <= 2 * CONTEXT_LINES)
    {
        let first = &group[0];
        let last = &group[group.len() - 1];
        let leading_context = first.old.start.min(CONTEXT_LINES);
        let trailing_context = (old.len() - last.old.end).min(CONTEXT_LINES);
        let format_range = |start: usize, end: usize| match (
            first_line_index + start - leading_context,
            end - start + leading_context + trailing_context,
        ) {
            (start, 0) => format!("{start},0"),
            (start, 1) => format!("{}", start + 1),
            (start, len) => format!("{},{len}", start + 1),
        };

        let from = format_range(first.old.start, last.old.end);
        let to = format_range(first.new.start, last.new.end);
        output.extend(format!("@@ -{from} +{to} @@\n").bytes());
        let mut index = first.old.start - leading_context;
        for hunk in group {
            write_lines(b' ', &old[index..hunk.old.start], output);
            write_lines(b'-', &old[hunk.old.clone()], output);
            write_lines(b'+', &new[hunk.new.clone()], output);
            index = hunk.old.end;
        }
        write_lines(b' ', &old[index..index + trailing_context], output);
    }
}

fn write_lines(prefix: u8, lines: &[&[u8]], output: &mut Vec<u8>) {
    for line in lines {
        output.push(prefix);
        output.extend(*line);
        if !line.ends_with(b"\n") {
            output.extend(b"\n\\ No newline at end of file\n");
        }
    }
}

/// Formats `path`, with git's C-style quoting if it contains special characters.
fn quote_path(prefix: &str, path: &Path) -> String {
    if let Some(plain) = path.to_str().filter(|name| {
        !name.contains(|character: char| {
            character.is_control() || character == '"' || character == '\\'
        })
    }) {
        return format!("{prefix}{plain}");
    }

    let escape = |byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", *byte as char),
        b' '..=b'~' => (*byte as char).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!(
        "\"{prefix}{}\"",
        path.as_os_str()
            .as_bytes()
            .iter()
            .map(escape)
            .collect::<String>()
    )
}
