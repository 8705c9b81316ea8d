//! Loads a file's previous versions on demand, and searches them for an edit's target.

use std::cell::OnceCell;

use belay_proto::ChangeId;
use belay_text::encoding::{DecodedText, TextEncoding};

use super::{HistoricalMatch, TextOrigin};
use crate::{
    RepeatPolicy,
    buffer::EditBuffer,
    matching::{Match, Matcher},
};

/// The maximum number of previous versions that are searched.
pub const MAX_VERSIONS: usize = 32;
/// No further versions are searched once their total size reaches this limit.
const MAX_SEARCHED_BYTES: usize = 4 << 20;
/// The number of previous versions that are searched for a better match than the one in the current
/// text.
pub const MAX_CROSS_CHECK_VERSIONS: usize = 8;

/// Returns a previous version of the file by age, where 0 is the most recent. It is called only if
/// a match is missing or uncertain.
pub type VersionProvider<'a> = &'a dyn Fn(usize) -> Option<PreviousVersion>;

/// A previous content of the edited file.
pub struct PreviousVersion {
    pub bytes: Vec<u8>,
    /// The change that replaced this version.
    pub replaced_by: Option<ChangeId>,
    /// Whether that change was an edit by the author of the current request.
    pub is_replaced_by_caller: bool,
}

/// The decoded previous versions of one file, most recent first.
pub struct VersionCache<'a> {
    provider: VersionProvider<'a>,
    slots: [OnceCell<Option<DecodedVersion>>; MAX_VERSIONS],
    /// The encoding of the current file, which is the hint for decoding previous versions.
    encoding: TextEncoding,
    pub repeat_policy: RepeatPolicy,
}

struct DecodedVersion {
    text: String,
    origin: TextOrigin,
    is_replaced_by_caller: bool,
}

impl<'a> VersionCache<'a> {
    /// Creates an empty cache.
    pub fn new(
        provider: VersionProvider<'a>,
        repeat_policy: RepeatPolicy,
        encoding: TextEncoding,
    ) -> Self {
        Self {
            provider,
            slots: Default::default(),
            encoding,
            repeat_policy,
        }
    }

    /// Returns the most recent match of `find` in the text before this request's edits, or in the
    /// last `max_versions` versions.
    pub fn find_in_versions<'s>(
        &'s self,
        current: &Matcher<'s>,
        max_versions: usize,
        find: impl Fn(&Matcher) -> Option<Match>,
    ) -> Option<HistoricalMatch<'s>> {
        let buffer = current.buffer;
        if buffer.is_changed()
            && let Some(base) =
                search_text(buffer.original, TextOrigin::RequestStart, current, &find)
        {
            return Some(base);
        }

        self.iter_versions()
            .take(max_versions)
            .find_map(|version| search_text(&version.text, version.origin, current, &find))
    }

    /// Like [`Self::find_in_versions`], limited to the versions that other authors replaced after
    /// the caller's last change. The caller may believe that one of those is current.
    pub fn find_in_unread_versions<'s>(
        &'s self,
        current: &Matcher<'s>,
        find: impl Fn(&Matcher) -> Option<Match>,
    ) -> Option<HistoricalMatch<'s>> {
        self.iter_versions()
            .take(MAX_CROSS_CHECK_VERSIONS)
            .take_while(|version| !version.is_replaced_by_caller)
            .find_map(|version| search_text(&version.text, version.origin, current, &find))
    }

    /// Iterates over the texts of the previous versions, from the most recent.
    pub fn iter_texts(&self) -> impl Iterator<Item = &str> {
        self.iter_versions().map(|version| &*version.text)
    }

    /// Iterates from the most recent version, up to the count and size limits.
    fn iter_versions(&self) -> impl Iterator<Item = &DecodedVersion> {
        let mut searched_bytes = 0;
        self.slots.iter().enumerate().map_while(move |(age, slot)| {
            if searched_bytes >= MAX_SEARCHED_BYTES {
                return None;
            }
            let version = slot.get_or_init(|| self.load_version(age)).as_ref()?;
            searched_bytes += version.text.len();
            Some(version)
        })
    }

    fn load_version(&self, age: usize) -> Option<DecodedVersion> {
        let version = (self.provider)(age)?;
        let decoded = DecodedText::decode_with_hint(&version.bytes, self.encoding);
        Some(DecodedVersion {
            text: decoded.text.into_owned(),
            origin: TextOrigin::Version {
                replaced_by: version.replaced_by,
            },
            is_replaced_by_caller: version.is_replaced_by_caller,
        })
    }
}

/// Runs `find` for the edit of `current` on `text`.
fn search_text<'s>(
    text: &'s str,
    origin: TextOrigin,
    current: &Matcher,
    find: impl Fn(&Matcher) -> Option<Match>,
) -> Option<HistoricalMatch<'s>> {
    let buffer = EditBuffer::new(text, current.buffer.path);
    let matched = find(&Matcher::new(&buffer, current.edit))?;
    Some(HistoricalMatch {
        text,
        origin,
        matched,
    })
}
