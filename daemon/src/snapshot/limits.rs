//! The size thresholds that decide whether a file is buffered, streamed or rejected.

use belay_journal::MAX_IN_MEMORY_BYTES;

/// The size of the largest file that belay fixes, replaces or deletes. An edit is limited to [`MAX_IN_MEMORY_BYTES`].
pub const MAX_FILE_BYTES: u64 = 16 << 30;
/// The size of the largest file of which a scan stores every version. A larger file is bulk content.
pub const MAX_SOURCE_FILE_BYTES: u64 = 32 << 20;
/// The same limit for a text file that git ignores.
pub const MAX_IGNORED_FILE_BYTES: u64 = 1 << 20;
/// The size above which a file is hashed but not buffered, unless the caller needs its content.
const MAX_BUFFERED_BYTES: u64 = 16 << 20;
/// The buffer size for streaming a file. It fits in the CPU cache.
pub(super) const READ_BUFFER_BYTES: u64 = 256 << 10;

/// The size limits for reading one file.
#[derive(Clone, Copy)]
pub struct ReadLimits {
    /// A larger file is not read, and its state is `PathState::Untracked`.
    pub max_file_bytes: u64,
    /// A larger file is hashed but not buffered.
    pub max_buffered_bytes: u64,
}

impl ReadLimits {
    /// Accepts every supported file size, and buffers only small files.
    pub const STREAMING: Self = Self {
        max_file_bytes: MAX_FILE_BYTES,
        max_buffered_bytes: MAX_BUFFERED_BYTES,
    };
    /// Accepts the files that can be edited, and buffers all of them.
    pub const IN_MEMORY: Self = Self::buffer_up_to(MAX_IN_MEMORY_BYTES);

    /// Returns limits that buffer files of up to `max_bytes`, and do not read larger ones.
    pub const fn buffer_up_to(max_bytes: u64) -> Self {
        Self {
            max_file_bytes: max_bytes,
            max_buffered_bytes: max_bytes,
        }
    }
}
