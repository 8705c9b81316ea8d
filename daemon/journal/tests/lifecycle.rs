//! Tests the public API across compaction and index rebuilds.

use std::path::Path;

use belay_journal::{
    BlobInput, BlobRef, BlockPacking, ChangeInfo, CompactionMode, DeltaBase, Journal, PathState,
    PendingChange, RetentionPolicy, VersionEntry,
};
use belay_proto::response::ChangeKind;

/// Records `content` as a new version of `path`, as a delta if the path has a previous version.
fn record_file(journal: &Journal, path: &Path, content: &[u8]) {
    let pin = journal.pin();
    let previous_state = journal
        .get_head(path)
        .unwrap()
        .map_or(PathState::Absent, |head| head.entry.state);
    let base = previous_state.get_blob().map(|blob| DeltaBase {
        blob: *blob,
        bytes: None,
        chain_length: None,
    });

    let mut blob = BlobRef::from_bytes(content);
    let input = BlobInput {
        path,
        bytes: content,
        blob: &mut blob,
        base,
    };
    journal
        .store_blobs(&pin, vec![input], BlockPacking::PerFile)
        .unwrap();

    let change = PendingChange::new(ChangeInfo::new(
        ChangeKind::Save,
        "test",
        path.parent().unwrap(),
    ));
    let entry = VersionEntry::new(PathState::File { mode: 0o644, blob }, &previous_state);
    journal
        .record_versions(&pin, Some(&change), vec![(path.into(), entry)])
        .unwrap();
}

#[test]
fn rebuild_restores_retained_versions_after_rename_and_compaction() {
    let state_directory = tempfile::tempdir().unwrap();
    let journal_directory = state_directory.path().join("journal");
    let build_content =
        |version: u32| format!("{}{version}\n", "shared line\n".repeat(100)).into_bytes();

    let journal = Journal::open(&journal_directory).unwrap();
    for version in 1..=4 {
        record_file(&journal, Path::new("/old/file"), &build_content(version));
    }
    journal
        .rename_workspace(
            &journal.lock_for_rename(),
            Path::new("/old"),
            Path::new("/new"),
        )
        .unwrap();

    let maintenance = journal.lock_maintenance();
    let policy = RetentionPolicy {
        max_age: std::time::Duration::ZERO,
        min_version_count: 2,
    };
    assert_eq!(maintenance.expire_all(policy).unwrap(), 2);
    maintenance.compact(CompactionMode::Full).unwrap();
    drop(maintenance);

    drop(journal);
    std::fs::remove_dir_all(journal_directory.join("index")).unwrap();
    let journal = Journal::open(&journal_directory).unwrap();

    let contents: Vec<_> = journal
        .list_versions(Path::new("/new/file"))
        .map(|version| {
            journal
                .create_reader()
                .load_content(&version.unwrap().entry.state)
                .unwrap()
        })
        .collect();
    assert_eq!(contents, [build_content(4), build_content(3)]);
    assert_eq!(journal.get_last_change_id(), 4);

    let report = journal
        .lock_maintenance()
        .verify_journal(&|| false)
        .unwrap();
    assert_eq!(report.version_count, 2);
    assert!(report.corrupt_frames.is_empty() && report.corrupt_versions.is_empty());
}
