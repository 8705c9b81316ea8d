//! Derives numeric keys from agents' identifiers.

use sha2::{Digest, Sha256};

/// Returns the first 64 bits of the SHA-256 of the length-prefixed `parts`.
///
/// Turn keys are stored in the journal and compared after a restart, so the result must be the same in every build.
pub fn compute_stable_key(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> u64 {
    let mut hasher = Sha256::new();
    for part in parts {
        let bytes = part.as_ref();
        hasher.update((bytes.len() as u64).to_le_bytes());
        hasher.update(bytes);
    }
    let digest: [u8; 32] = hasher.finalize().into();
    u64::from_be_bytes(digest.as_chunks().0[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compute_stable_key_returns_sha256_prefix() {
        assert_eq!(
            compute_stable_key(["agent", "session"]),
            0xa328_981e_9a32_2bf1
        );
    }

    #[test]
    fn compute_stable_key_depends_on_part_boundaries() {
        assert_ne!(
            compute_stable_key(["ab", "c"]),
            compute_stable_key(["a", "bc"])
        );
    }
}
