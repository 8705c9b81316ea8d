//! The limit on the size of an edited text.

const MAX_TEXT_BYTES: usize = 512 << 20;

/// A text would exceed the size limit.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the file would grow to {size} bytes, over the limit of {} MiB", MAX_TEXT_BYTES >> 20)]
pub struct SizeLimitError {
    pub size: usize,
}

/// Checks that a text may grow from `old_size` to `new_size` bytes. A text that exceeds the limit already may shrink.
pub fn check_size_limit(old_size: usize, new_size: usize) -> Result<(), SizeLimitError> {
    if new_size <= MAX_TEXT_BYTES.max(old_size) {
        Ok(())
    } else {
        Err(SizeLimitError { size: new_size })
    }
}
