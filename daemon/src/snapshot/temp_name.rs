//! The names of the temporary files that the writer creates and the watcher skips.
//!
//! Recovery finds the files of an interrupted write by name, so the format must not change.

use std::ffi::OsStr;

const TEMP_PREFIX: &str = ".belay-";
const TEMP_SUFFIX: &str = ".tmp";
const HEX_DIGIT_COUNT: usize = 24;

/// Returns the name of temporary file `file_index` of the intent with `nonce`.
pub fn format_temp_name(nonce: u64, file_index: u32) -> String {
    format!("{TEMP_PREFIX}{nonce:016x}{file_index:08x}{TEMP_SUFFIX}")
}

/// Returns whether `name` has the format of [`format_temp_name`].
pub fn is_temp_name(name: &OsStr) -> bool {
    let digits = name
        .to_str()
        .and_then(|name| name.strip_prefix(TEMP_PREFIX)?.strip_suffix(TEMP_SUFFIX));
    digits.is_some_and(|digits| {
        digits.len() == HEX_DIGIT_COUNT && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_temp_name_accepts_only_generated_names() {
        assert!(is_temp_name(format_temp_name(0, 0).as_ref()));
        assert!(is_temp_name(format_temp_name(u64::MAX, u32::MAX).as_ref()));
        assert!(!is_temp_name(".belay-notes.tmp".as_ref()));
        assert!(!is_temp_name(".belay-0123.tmp".as_ref()));
    }
}
