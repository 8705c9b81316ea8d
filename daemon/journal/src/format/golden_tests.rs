//! Pins the encoding of every stored type and variant to format 1.
//!
//! If a test here fails, existing journals are unreadable: change the type, never the expected bytes.
//!
//! In bincode, an integer below 251 is one byte, a signed integer `n >= 0` is stored as `2 * n`, a variant starts with
//! its index, an `Option` with 0 or 1, and a string or list with its length.

use std::{path::Path, sync::Arc};

use belay_proto::{
    ContentHash, ErrorCode, FsPath, Timestamp,
    event::{DiffSummary, Event, EventKind, RevertStage},
    response::{ChangeKind, GitHead, UntrackedReason},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    block::{BlockLayout, Delta},
    proto_types::*,
    *,
};

const ADDRESS: BlobAddress = BlobAddress {
    block_offset: 3,
    member_index: 4,
};
const BLOB: BlobRef = BlobRef {
    hash: ContentHash([0xAB; 32]),
    size: 2,
    address: ADDRESS,
};
const REVISION: Revision = Revision {
    offset: Some(5),
    time: Timestamp(6),
    before_change: Some(7),
};
const REVISION_BYTES: &[u8] = &[1, 5, 12, 1, 7];
/// The encoding of [`build_change_info`].
const CHANGE_INFO_BYTES: &[u8] =
    b"\x04\x01a\x01r\x01\x01l\x01\x01p\x01\x02\x01\x03\x01\x04\x01\x05\x01\x01o\x01";

/// Asserts that `value` encodes to the concatenation of `expected_parts`, and that decoding loses nothing.
#[track_caller]
fn assert_encoding<T: Serialize + DeserializeOwned>(value: T, expected_parts: &[&[u8]]) {
    let expected = expected_parts.concat();
    assert_eq!(encode_value(&value), expected);
    assert_eq!(
        encode_value(&decode_value::<T>(&expected).unwrap()),
        expected
    );
}

/// Asserts that the variant with each index has the corresponding name in the whitespace-separated `names`.
#[track_caller]
fn assert_variant_order<Stored, Protocol>(names: &str)
where
    Stored: From<Protocol> + Serialize + DeserializeOwned,
    Protocol: From<Stored> + std::fmt::Debug,
{
    let mut index = 0;
    for name in names.split_whitespace() {
        let value = Protocol::from(decode_value::<Stored>(&[index]).unwrap());
        assert_eq!(format!("{value:?}"), name);
        assert_eq!(encode_value(&Stored::from(value)), [index]);
        index += 1;
    }
    assert!(
        decode_value::<Stored>(&[index]).is_err(),
        "variant {index} is missing from `names`"
    );
}

fn build_path(path: &str) -> FsPath {
    Path::new(path).into()
}

fn build_blob_bytes() -> Vec<u8> {
    [&[0xAB; 32][..], &[2, 3, 4]].concat()
}

fn build_change_info() -> ChangeInfo {
    ChangeInfo {
        kind: ChangeKind::Apply,
        author: "a".into(),
        root: build_path("r"),
        description: ChangeDescription {
            label: Some("l".into()),
            prompt: Some("p".into()),
        },
        turn_id: Some(2),
        request_id: Some(3),
        mcp_client_id: Some(4),
        reverted_changes: vec![5],
        reverted_paths: vec![build_path("o")],
        attribution: Attribution {
            is_overlapped: true,
            ..Attribution::default()
        },
    }
}

#[test]
fn protocol_enums_match_format_1() {
    assert_variant_order::<StoredChangeKind, ChangeKind>(
        "Watch Found Save Late Apply Restore Rollback Undo Redo Run Tool Fix",
    );
    assert_variant_order::<StoredUntrackedReason, UntrackedReason>(
        "NotWatched Gitignore Belayignore VersionControl TooLarge Unreadable SpecialFile BelayHome
         Expired Purged Regenerable",
    );
    assert_variant_order::<StoredEventKind, EventKind>(
        "EditApplied EditRejected EditRetried DuplicateDetected AutoRevert Rollback
         RetentionFailed GuardObserved EditRepaired DamageRepaired",
    );
    assert_variant_order::<StoredRevertStage, RevertStage>("Buffer Disk");
    assert_variant_order::<StoredErrorCode, ErrorCode>(
        "InvalidRequest TargetNotFound AmbiguousMatch TargetTooLong TooManyCandidates NoCloseMatch
         HashMismatch HashRequired Conflict AlreadyApplied DuplicateDetected SplitToken Placeholder
         EditMarkers CheckFailed FileExists FileNotFound OutsideWorkspace ModifiedSince
         JournalCorrupt TooLarge NotInHistory Usage DiskFailed DaemonFailed NeedsConfirmation
         ReadOnly",
    );
}

#[test]
fn path_states_match_format_1() {
    assert_encoding(PathState::Untracked(UntrackedReason::Purged), &[&[0, 9]]);
    assert_encoding(PathState::Absent, &[&[1]]);
    assert_encoding(
        PathState::Directory { mode: 0o755 },
        &[&[2, 251, 0xED, 0x01]],
    );
    assert_encoding(
        PathState::File {
            mode: 7,
            blob: BLOB,
        },
        &[&[3, 7], &build_blob_bytes()],
    );
    assert_encoding(
        PathState::Symlink { blob: BLOB },
        &[&[4], &build_blob_bytes()],
    );

    assert_encoding(PreviousPresence::Unknown, &[&[0]]);
    assert_encoding(PreviousPresence::Absent, &[&[1]]);
    assert_encoding(PreviousPresence::Present, &[&[2]]);
}

#[test]
fn versions_match_format_1() {
    let stat = FileStat {
        inode: 5,
        size: 6,
        mtime: Timestamp(7),
        ctime: Timestamp(8),
        is_racy: true,
    };
    let entry = VersionEntry {
        state: PathState::Absent,
        previous_presence: PreviousPresence::Present,
        stat: Some(stat),
        is_ignored: false,
        moved_from: Some(build_path("m")),
        attachments: Some(BLOB).into(),
    };
    let entry_bytes = [
        &[1, 2, 1, 5, 6, 14, 16, 1, 0, 1, 1, b'm', 1][..],
        &build_blob_bytes(),
    ]
    .concat();

    let version = Version {
        offset: 9,
        change_id: Some(10),
        time: Timestamp(11),
        entry: entry.clone(),
    };
    assert_encoding(version, &[&[9, 1, 10, 22], &entry_bytes]);

    let record = Record::Versions {
        change: Some((9, build_change_info())),
        time: Timestamp(10),
        entries: vec![(build_path("f"), entry)],
        expired_count: 11,
    };
    assert_encoding(
        record,
        &[
            &[0, 1, 9],
            CHANGE_INFO_BYTES,
            &[20, 1, 1, b'f'],
            &entry_bytes,
            &[11],
        ],
    );
}

#[test]
fn attribution_matches_format_2() {
    assert_encoding(Attribution::default(), &[&[0]]);
    for (certainty, tag) in [
        (Certainty::Certain, 0),
        (Certainty::Timed, 1),
        (Certainty::Uncertain, 2),
    ] {
        let attribution = Attribution {
            is_overlapped: false,
            certainty,
            is_background: true,
            session: Some("s".into()),
        };
        assert_encoding(attribution, &[&[2, 0, tag, 1, 1, 1, b's']]);
    }
    assert_encoding(
        Record::ChangeAmended(5, build_change_info()),
        &[&[12, 5], CHANGE_INFO_BYTES],
    );
}

#[test]
fn acceptance_record_matches_format_2() {
    use super::{Acceptance, AcceptedPart::*};
    let record = Record::HunksAccepted(vec![Acceptance {
        path: build_path("f"),
        version_offset: 9,
        parts: vec![All, Lines(6..7), Content, Name, Mode],
    }]);
    assert_encoding(record, &[&[13, 1, 1, b'f', 9], &[5, 0, 1, 6, 7, 2, 3, 4]]);
}

#[test]
fn range_expiry_record_matches_format_2() {
    let record = Record::VersionRangeExpired {
        path: build_path("f"),
        first_offset: 5,
        last_offset: 9,
    };
    assert_encoding(record, &[&[14, 1, b'f', 5, 9]]);
}

#[test]
fn attachments_match_format_2() {
    assert_encoding(Attachments::default(), &[&[0]]);
    let attachments = Attachments {
        audit_log: None,
        metadata: FileMetadata {
            owner: Some((3, 4)),
            attributes: vec![("n".into(), "v".into())],
        },
        is_torn: true,
    };
    assert_encoding(attachments, &[&[2, 0, 1, 3, 4, 1, 1, b'n', 1, b'v', 1]]);
}

#[test]
fn intent_records_match_format_1() {
    let step = WriteStep {
        path: build_path("f"),
        before: PathState::Absent,
        after: PathState::Directory { mode: 7 },
        moved_from: Some(build_path("m")),
        audit_log: Some(BLOB),
        temp_ancestor_depth: 8,
        is_in_place: true,
    };
    let intent = Intent {
        info: build_change_info(),
        temp_name_nonce: 9,
        steps: vec![step],
    };
    let step_bytes = [
        &[1, b'f', 1, 2, 7, 1, 1, b'm', 1][..],
        &build_blob_bytes(),
        &[8, 1],
    ]
    .concat();

    assert_encoding(
        Record::Intent(Arc::new(intent)),
        &[&[1], CHANGE_INFO_BYTES, &[9, 1], &step_bytes],
    );
    assert_encoding(Record::IntentResolved(9), &[&[2, 9]]);
}

#[test]
fn workspace_records_match_format_1() {
    let identity = WorkspaceIdentity {
        path: build_path("r"),
        device: 5,
        inode: 6,
        birth_time: Some(Timestamp(7)),
    };
    assert_encoding(
        Record::WorkspaceAdded(identity),
        &[&[3, 1, b'r', 5, 6, 1, 14]],
    );
    assert_encoding(Record::WorkspaceRemoved(build_path("r")), &[&[4, 1, b'r']]);
    assert_encoding(
        Record::WorkspaceRenamed {
            from: build_path("f"),
            to: build_path("t"),
        },
        &[&[10, 1, b'f', 1, b't']],
    );

    let record = Record::CheckpointNamed {
        root: build_path("r"),
        name: "n".into(),
        change_id: 9,
        revision: REVISION,
    };
    assert_encoding(record, &[&[5, 1, b'r', 1, b'n', 9], REVISION_BYTES]);
}

#[test]
fn retention_records_match_format_1() {
    assert_encoding(
        Record::VersionsExpired(vec![(build_path("f"), 5)]),
        &[&[6, 1, 1, b'f', 5]],
    );
    assert_encoding(Record::EventsExpired(5), &[&[9, 5]]);
    assert_encoding(Record::IdAllocated(5), &[&[11, 5]]);
}

#[test]
fn event_record_matches_format_1() {
    let event = Event {
        event: EventKind::AutoRevert,
        id: 5,
        time: Timestamp(6),
        path: Some(build_path("f")),
        author: "a".into(),
        change: Some(7),
        error_code: Some(ErrorCode::Conflict),
        stage: Some(RevertStage::Disk),
        line: Some(9),
        diff_summary: Some(DiffSummary {
            added: 10,
            removed: 11,
        }),
    };
    let record = Record::Events(RequestEvents {
        root: build_path("r"),
        events: vec![event],
    });

    assert_encoding(
        record,
        &[
            &[7, 1, b'r', 1],
            &[
                4, 5, 12, 1, 1, b'f', 1, b'a', 1, 7, 1, 8, 1, 1, 1, 9, 1, 10, 11,
            ],
        ],
    );
}

#[test]
fn git_head_record_matches_format_1() {
    let from = GitHead {
        branch: Some("b".into()),
        commit: None,
    };
    let to = GitHead {
        branch: None,
        commit: Some("c".into()),
    };
    let record = Record::GitHead(GitHeadRecord {
        root: build_path("r"),
        time: Timestamp(5),
        from: Some(from),
        to,
    });

    assert_encoding(
        record,
        &[&[8, 1, b'r', 10], &[1, 1, 1, b'b', 0], &[0, 1, 1, b'c']],
    );
}

#[test]
fn index_rows_match_format_1() {
    let change = Change {
        id: 6,
        info: build_change_info(),
        time: Timestamp(7),
        first_offset: 8,
        last_offset: 9,
        version_count: 10,
        expired_count: 11,
        description_offset: 12,
    };
    assert_encoding(change, &[&[6], CHANGE_INFO_BYTES, &[14, 8, 9, 10, 11, 12]]);

    let checkpoint = Checkpoint {
        name: "n".into(),
        root: build_path("r"),
        change_id: 9,
        revision: REVISION,
    };
    assert_encoding(checkpoint, &[&[1, b'n', 1, b'r', 9], REVISION_BYTES]);
    assert_encoding(
        WorkspaceRename {
            from: build_path("f"),
            to: build_path("t"),
        },
        &[&[1, b'f', 1, b't']],
    );
}

#[test]
fn block_layouts_match_format_1() {
    assert_encoding(BlockLayout::Full(vec![5, 6]), &[&[0, 2, 5, 6]]);
    assert_encoding(
        BlockLayout::Delta(Delta {
            base: ADDRESS,
            prefix_len: 5,
            suffix_len: 6,
        }),
        &[&[1, 3, 4, 5, 6]],
    );
    assert_encoding(BlockLayout::Spliced(ADDRESS), &[&[2, 3, 4]]);
    assert_encoding(BlockLayout::Chunks(vec![ADDRESS]), &[&[3, 1, 3, 4]]);
    assert_encoding(BlockLayout::Uncompressed, &[&[4]]);
    assert_encoding::<Splice>((5..6, b"x".to_vec()), &[&[5, 6, 1, b'x']]);
}

#[test]
fn frames_match_format_1() {
    let payload = encode_records(&[Record::IdAllocated(5)]).unwrap();
    assert_eq!(payload, [1, 11, 5, 0]);

    for (kind, kind_byte) in [(FrameKind::Records, 1), (FrameKind::Block, 2)] {
        let mut expected = vec![0xB7, b'p', b'k', 0x1A, 1, kind_byte];
        expected.extend([9, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0]);
        expected.extend(crc32fast::hash(&payload).to_le_bytes());
        expected.extend(crc32fast::hash(&expected).to_le_bytes());
        expected.extend(&payload);
        assert_eq!(Frame::new(kind, &payload).unwrap().encode_at(9), expected);
    }
}

#[test]
fn watermark_matches_format_1() {
    let clock = ClockState {
        last_time: Some(Timestamp(7)),
        jumps: vec![(Timestamp(8), Timestamp(9))],
    };
    let watermark = Watermark {
        end_offset: 5,
        last_change_id: 6,
        is_final: true,
        clock,
    };
    let payload = [5, 6, 1, 1, 14, 1, 16, 18];

    assert_eq!(
        watermark.to_bytes(),
        [&crc32fast::hash(&payload).to_le_bytes()[..], &payload].concat()
    );
    assert_encoding(watermark, &[&payload]);
}
