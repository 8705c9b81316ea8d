//! The row and range types that the layers of the index share.

use std::ops::Bound;

use sled::IVec;

/// A key and its encoded value.
pub type Row = (IVec, IVec);

pub type KeyRange = (Bound<IVec>, Bound<IVec>);

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    /// Returns the first remaining item of `items` in this direction.
    pub fn take_next<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        match self {
            Self::Ascending => items.next(),
            Self::Descending => items.next_back(),
        }
    }
}

/// Returns the range of all keys that start with `prefix`.
pub fn build_prefix_range(prefix: &[u8]) -> KeyRange {
    let end = match prefix.iter().rposition(|byte| *byte != u8::MAX) {
        Some(index) => Bound::Excluded([&prefix[..index], &[prefix[index] + 1]].concat().into()),
        None => Bound::Unbounded,
    };
    (Bound::Included(prefix.into()), end)
}

/// Returns whether `key` sorts before all keys of `range`.
pub fn is_before_range(key: &[u8], range: &KeyRange) -> bool {
    match &range.0 {
        Bound::Included(start) => key < start.as_ref(),
        Bound::Excluded(start) => key <= start.as_ref(),
        Bound::Unbounded => false,
    }
}

/// Returns whether `key` sorts after all keys of `range`.
pub fn is_after_range(key: &[u8], range: &KeyRange) -> bool {
    match &range.1 {
        Bound::Included(end) => key > end.as_ref(),
        Bound::Excluded(end) => key >= end.as_ref(),
        Bound::Unbounded => false,
    }
}
