//! The bincode configuration of all stored values.

use serde::{Serialize, de::DeserializeOwned};

use crate::{Corruption, Result};

/// Limits the allocation that a corrupt length can cause.
const MAX_DECODED_BYTES: usize = 1 << 30;

pub fn encode_value(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    bincode::serde::encode_into_std_write(value, &mut bytes, bincode::config::standard())
        .expect("encoding a stored type into memory cannot fail");
    bytes
}

pub fn decode_value<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode_value_prefix(bytes).map(|(value, _)| value)
}

/// Decodes the value at the start of `bytes`, and returns it with its encoded length.
pub fn decode_value_prefix<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, usize)> {
    let config = bincode::config::standard().with_limit::<MAX_DECODED_BYTES>();
    Ok(bincode::serde::decode_from_slice(bytes, config).map_err(Corruption::Decode)?)
}
