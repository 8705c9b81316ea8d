//! A frame: the checksummed unit of the log.

use std::io;

use super::LogOffset;

/// The version of the header's layout, which is the same in journal formats 1 and 2.
const FRAME_VERSION: u8 = 1;
pub const HEADER_BYTES: usize = 26;
pub const FRAME_MAGIC: &[u8; 4] = b"\xB7pk\x1A";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Records = 1,
    Block = 2,
}

/// The header of a frame.
///
/// It is stored as the magic number, the frame version, these fields in little-endian order, and a CRC-32 of all
/// preceding bytes.
#[derive(Clone, Copy, Debug)]
pub struct FrameHeader {
    pub kind: FrameKind,
    pub offset: LogOffset,
    pub payload_len: u32,
    pub payload_checksum: u32,
}

/// An encoded frame whose offset is not assigned yet, so that it can be prepared outside the log's lock.
pub struct Frame {
    header: FrameHeader,
    bytes: Vec<u8>,
}

/// The end of a payload, which is written without being copied or checksummed again.
#[derive(Clone, Copy, Default)]
pub struct PayloadSuffix<'a> {
    pub bytes: &'a [u8],
    pub crc32: u32,
}

impl Frame {
    /// Copies and checksums `payload`. Fails if its length does not fit in 32 bits.
    pub fn new(kind: FrameKind, payload: &[u8]) -> io::Result<Self> {
        Self::with_suffix(kind, payload, PayloadSuffix::default())
    }

    /// Like [`Self::new`], for a payload of `prefix` and `suffix`. The caller writes `suffix` after the encoded frame.
    pub fn with_suffix(kind: FrameKind, prefix: &[u8], suffix: PayloadSuffix) -> io::Result<Self> {
        let payload_len = u32::try_from(prefix.len() + suffix.bytes.len())
            .map_err(|_| io::Error::from(io::ErrorKind::FileTooLarge))?;
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(prefix);
        if !suffix.bytes.is_empty() {
            hasher.combine(&crc32fast::Hasher::new_with_initial_len(
                suffix.crc32,
                suffix.bytes.len() as u64,
            ));
        }
        let header = FrameHeader {
            kind,
            offset: 0,
            payload_len,
            payload_checksum: hasher.finalize(),
        };
        Ok(Self {
            header,
            bytes: [&[0; HEADER_BYTES], prefix].concat(),
        })
    }

    /// Writes `offset` into the header, and returns the frame without its suffix.
    pub fn encode_at(&mut self, offset: LogOffset) -> &[u8] {
        self.header.offset = offset;
        self.bytes[..HEADER_BYTES].copy_from_slice(&self.header.to_bytes());
        &self.bytes
    }
}

impl FrameHeader {
    /// Returns `None` if the magic number, frame version, kind or checksum is invalid.
    pub fn from_bytes(bytes: &[u8; HEADER_BYTES]) -> Option<Self> {
        let kind = [FrameKind::Records, FrameKind::Block]
            .into_iter()
            .find(|kind| *kind as u8 == bytes[5])?;
        let header = Self {
            kind,
            offset: u64::from_le_bytes(*bytes[6..].first_chunk()?),
            payload_len: u32::from_le_bytes(*bytes[14..].first_chunk()?),
            payload_checksum: u32::from_le_bytes(*bytes[18..].first_chunk()?),
        };
        (header.to_bytes() == bytes).then_some(header)
    }

    /// Returns the length in bytes of the header and the payload.
    pub fn get_frame_len(&self) -> u64 {
        HEADER_BYTES as u64 + u64::from(self.payload_len)
    }

    pub fn matches_payload(&self, payload: &[u8]) -> bool {
        crc32fast::hash(payload) == self.payload_checksum
    }

    fn to_bytes(self) -> Vec<u8> {
        let fields: [&[u8]; 5] = [
            FRAME_MAGIC,
            &[FRAME_VERSION, self.kind as u8],
            &self.offset.to_le_bytes(),
            &self.payload_len.to_le_bytes(),
            &self.payload_checksum.to_le_bytes(),
        ];
        let mut bytes = fields.concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encode_frame_matches_contiguous_payload_when_suffix_is_separate() {
        let suffix = PayloadSuffix {
            bytes: b"suffix",
            crc32: crc32fast::hash(b"suffix"),
        };
        let mut split_frame = Frame::with_suffix(FrameKind::Block, b"prefix", suffix).unwrap();
        let mut whole_frame = Frame::new(FrameKind::Block, b"prefixsuffix").unwrap();
        assert_eq!(
            [split_frame.encode_at(9), suffix.bytes].concat(),
            whole_frame.encode_at(9)
        );
    }
}
