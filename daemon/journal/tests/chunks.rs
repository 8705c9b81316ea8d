//! Tests the deduplication of content-defined chunks.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
};

use belay_journal::{
    BlobRef, CompactionMode, Journal, PathState, RetentionPolicy, VersionEntry, compute_hash,
};

const MIB: usize = 1 << 20;

/// Returns `len` incompressible bytes.
fn generate_bytes(seed: u8, len: usize) -> Vec<u8> {
    let hashes = (0..len / 32).map(|index| compute_hash(format!("{seed} {index}").as_bytes()).0);
    hashes.collect::<Vec<_>>().into_flattened()
}

/// Records `content` as the next version of one path, and returns its blob and the number of appended bytes.
fn record_content(journal: &Journal, content: &[u8]) -> (BlobRef, usize) {
    let path = Path::new("/workspace/large");
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(content, 0).unwrap();

    let pin = journal.pin();
    let start_offset = journal.get_last_offset();
    let previous = journal
        .get_head(path)
        .unwrap()
        .map_or(PathState::Absent, |head| head.entry.state);
    let blob = journal
        .store_file_version(&pin, &file, previous.get_blob().copied())
        .unwrap();
    let entry = VersionEntry::new(PathState::File { mode: 0o644, blob }, &previous);
    journal
        .record_versions(&pin, None, vec![(path.into(), entry)])
        .unwrap();
    (blob, (journal.get_last_offset() - start_offset) as usize)
}

#[test]
fn overwrite_and_insertion_store_only_changed_chunks() {
    let directory = tempfile::tempdir().unwrap();
    let journal = Journal::open(&directory.path().join("journal")).unwrap();
    let mut content = generate_bytes(0, 12 * MIB);
    record_content(&journal, &content);

    for (seed, range) in [(1, 5 * MIB..6 * MIB), (2, 12_345..12_345)] {
        content.splice(range, generate_bytes(seed, MIB));
        let (blob, appended_bytes) = record_content(&journal, &content);
        assert!((MIB..4 * MIB).contains(&appended_bytes), "{appended_bytes}");

        // The shared chunks must outlive the version that first stored them.
        let maintenance = journal.lock_maintenance();
        let policy = RetentionPolicy {
            max_age: std::time::Duration::ZERO,
            min_version_count: 1,
        };
        assert_eq!(maintenance.expire_all(policy).unwrap(), 1);
        maintenance.compact(CompactionMode::Full).unwrap();
        assert!(journal.load_blob(&blob).unwrap() == content);
    }
}

#[test]
fn corrupt_chunk_is_stored_again() {
    let directory = tempfile::tempdir().unwrap();
    let journal = Journal::open(&directory.path().join("journal")).unwrap();
    let content = generate_bytes(0, 2 * MIB);
    let (corrupt_blob, _) = record_content(&journal, &content);

    let pack = fs::read_dir(directory.path().join("journal/packs"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    File::options()
        .write(true)
        .open(pack.path())
        .unwrap()
        .write_all_at(b"corrupt", 1000)
        .unwrap();
    assert!(journal.load_blob(&corrupt_blob).is_err());

    let (blob, _) = record_content(&journal, &content);
    assert!(journal.load_blob(&blob).unwrap() == content);
}
