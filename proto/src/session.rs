//! The short form of an agent's session ID.

const MIN_PREFIX_BYTES: usize = 8;

/// Returns the shortest prefix of `id`, of at least 8 bytes, with which no other member of `all_ids` starts.
///
/// A fixed length is not enough, since some agents' IDs start with a timestamp.
pub fn abbreviate_session_id<'a, 'b>(
    id: &'a str,
    all_ids: impl IntoIterator<Item = &'b str>,
) -> &'a str {
    let count_common_bytes = |other: &str| {
        let pairs = id.bytes().zip(other.bytes());
        pairs.take_while(|(left, right)| left == right).count()
    };
    let prefix_len = all_ids
        .into_iter()
        .filter(|other| *other != id)
        .map(|other| count_common_bytes(other) + 1)
        .fold(MIN_PREFIX_BYTES, usize::max);
    &id[..id.ceil_char_boundary(prefix_len)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abbreviate_session_id_returns_unique_prefix() {
        let ids = ["0199aaaa-1111", "0199aaaa-2222", "ffffffff-3333", "s1"];
        assert_eq!(
            ids.map(|id| abbreviate_session_id(id, ids)),
            ["0199aaaa-1", "0199aaaa-2", "ffffffff", "s1"]
        );
    }
}
