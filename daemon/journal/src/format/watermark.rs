//! The content of the watermark file: a little-endian CRC-32, followed by the encoded [`Watermark`].

use belay_proto::{ChangeId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{LogOffset, decode_value_prefix, encode_value};

/// A lower bound for the journal's progress, from which the loss of packs is detected.
#[derive(Default, Serialize, Deserialize)]
pub struct Watermark {
    /// The log was durable up to this offset.
    pub end_offset: LogOffset,
    pub last_change_id: ChangeId,
    /// Whether the daemon wrote this watermark while stopping.
    pub is_final: bool,
    pub clock: ClockState,
}

/// The part of the retention clock that persists across restarts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ClockState {
    /// The wall time of the last reading.
    pub last_time: Option<Timestamp>,
    /// The start and end of each interval that the wall clock skipped, oldest first.
    pub jumps: Vec<(Timestamp, Timestamp)>,
}

impl Watermark {
    pub fn to_bytes(&self) -> Vec<u8> {
        let payload = encode_value(self);
        [&crc32fast::hash(&payload).to_le_bytes()[..], &payload].concat()
    }

    /// Returns `None` if `bytes` are invalid. Trailing bytes from a longer, earlier watermark are ignored.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (checksum, payload) = bytes.split_first_chunk()?;
        let (watermark, encoded_len) = decode_value_prefix(payload).ok()?;
        (crc32fast::hash(&payload[..encoded_len]).to_le_bytes() == *checksum).then_some(watermark)
    }
}
