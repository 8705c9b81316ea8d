//! Message framing: `BLAY`, the protocol version, the payload length, and a bincode payload.
//!
//! The header layout never changes, so that any two versions can detect a mismatch.

use std::io::{self, ErrorKind, Read};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::RequestError;

pub const PROTOCOL_VERSION: u32 = 2;
pub const HEADER_LEN: usize = 12;
/// The longest payload that either side accepts.
pub const MAX_PAYLOAD_BYTES: usize = 128 << 20;
const MAGIC: &[u8; 4] = b"BLAY";

/// One frame of a response. The daemon sends any number of `Progress` and `Output` frames, then
/// one `Success` or `Error` frame.
#[derive(Debug, Serialize, Deserialize)]
pub enum ResponseFrame<T> {
    Progress { done: u64, total: u64 },
    Output(#[serde(with = "serde_bytes")] Vec<u8>),
    Success(T),
    Error(RequestError),
}

#[derive(Debug)]
pub enum FrameError {
    Io(io::Error),
    /// The peer uses this different protocol version.
    VersionMismatch(u32),
    Malformed(String),
}

impl From<io::Error> for FrameError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Serializes `value` as a complete frame. Fails if it exceeds [`MAX_PAYLOAD_BYTES`].
pub fn encode_frame(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = [&MAGIC[..], &PROTOCOL_VERSION.to_le_bytes(), &[0; 4]].concat();
    let payload_length =
        bincode::serde::encode_into_std_write(value, &mut frame, bincode::config::standard())
            .map_err(io::Error::other)?;
    if payload_length > MAX_PAYLOAD_BYTES {
        return Err(io::Error::new(
            ErrorKind::FileTooLarge,
            format_size_error(payload_length),
        ));
    }
    frame[8..HEADER_LEN].copy_from_slice(&(payload_length as u32).to_le_bytes());
    Ok(frame)
}

/// Validates `header` and returns the length of the payload in bytes.
pub fn parse_header(header: &[u8; HEADER_LEN]) -> Result<usize, FrameError> {
    let ([magic, version, length], []) = header.as_chunks::<4>() else {
        unreachable!("a header consists of three 4-byte fields")
    };
    if magic != MAGIC {
        return Err(FrameError::Malformed(
            "invalid frame header: expected the magic bytes `BLAY`".into(),
        ));
    }

    let version = u32::from_le_bytes(*version);
    if version != PROTOCOL_VERSION {
        return Err(FrameError::VersionMismatch(version));
    }

    let length = u32::from_le_bytes(*length) as usize;
    if length > MAX_PAYLOAD_BYTES {
        return Err(FrameError::Malformed(format_size_error(length)));
    }
    Ok(length)
}

pub fn decode_payload<T: DeserializeOwned>(payload: &[u8]) -> Result<T, FrameError> {
    let config = bincode::config::standard().with_limit::<{ 4 * MAX_PAYLOAD_BYTES }>();
    match bincode::serde::decode_from_slice(payload, config) {
        Ok((value, _)) => Ok(value),
        Err(error) => Err(FrameError::Malformed(format!(
            "cannot decode the frame payload: {error}"
        ))),
    }
}

/// Reads one frame from a blocking stream.
pub fn read_frame<T: DeserializeOwned>(stream: &mut impl Read) -> Result<T, FrameError> {
    let mut header = [0; HEADER_LEN];
    stream.read_exact(&mut header)?;
    let mut payload = vec![0; parse_header(&header)?];
    stream.read_exact(&mut payload)?;
    decode_payload(&payload)
}

fn format_size_error(payload_length: usize) -> String {
    format!(
        "message size {} MiB exceeds the limit of {} MiB",
        payload_length >> 20,
        MAX_PAYLOAD_BYTES >> 20
    )
}
