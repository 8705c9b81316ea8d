//! Text primitives that the engines share: encodings, lines, tokens, normalization, diffs and work limits.
//!
//! This crate does no I/O and depends on no other belay crate.

pub mod confusables;
pub mod diff;
pub mod encoding;
pub mod line_index;
pub mod lines;
pub mod normalize;
pub mod size_limit;
pub mod tokens;
mod truncate;
pub mod work;

pub use self::truncate::{format_list, truncate_text};

/// A range of byte offsets in a text.
pub type Span = std::ops::Range<usize>;
