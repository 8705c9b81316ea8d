//! libFuzzer targets for belay's parsers, selected by `FUZZ`. The `run` script builds and runs them.
#![no_main]

use std::{env, io::Cursor, path::Path, sync::LazyLock};

use belay_edit::{EditInput, FileOperation, RepeatPolicy};
use belay_proto::{
    fix::{FixRequest, Risk, WriteMode},
    frame,
    request::RequestEnvelope,
};

static TARGET: LazyLock<String> =
    LazyLock::new(|| env::var("FUZZ").expect("FUZZ must name a target"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match &**TARGET {
    "requests" => fuzz_requests(bytes),
    "frames" => fuzz_frames(bytes),
    "packs" => belay_daemon::fuzz::parse_stored_bytes(bytes, Path::new(".")),
    "csv" => fuzz_csv(bytes),
    other => panic!("unknown fuzz target {other}"),
});

/// `bytes` holds a request, the file content and an earlier version, separated by NUL bytes.
fn fuzz_requests(bytes: &[u8]) {
    let mut parts = bytes.splitn(3, |byte| *byte == 0);
    let (request, live, earlier) = (
        parts.next().unwrap_or_default(),
        parts.next().unwrap_or_default(),
        parts.next(),
    );
    let get_version = |age| {
        earlier
            .filter(|_| age == 0)
            .map(|content| belay_edit::PreviousVersion {
                bytes: content.into(),
                replaced_by: None,
                is_replaced_by_caller: false,
            })
    };
    for request in belay_edit::parse_request(request, Some(Path::new("a.py")))
        .into_iter()
        .flat_map(|parsed| parsed.files)
    {
        request.estimate_line_counts();
        let file = EditInput {
            path: &request.path,
            bytes: live,
            versions: &get_version,
        };
        let edited = match &request.operation {
            FileOperation::Edit(edits) => {
                belay_edit::apply_edits(file, edits, RepeatPolicy::Reject)
            }
            FileOperation::Write(content) => belay_edit::replace_content(file, content),
            FileOperation::Binary(patch) => {
                patch.apply_to(live).map(|bytes| belay_edit::EditOutput {
                    bytes,
                    ..Default::default()
                })
            }
            _ => continue,
        };
        edited
            .map(|edited| {
                belay_merge::merge_versions(
                    Path::new("a.py"),
                    live,
                    &edited.bytes,
                    earlier.unwrap_or(live),
                )
            })
            .ok();
    }
}

fn fuzz_frames(bytes: &[u8]) {
    bytes.first_chunk().map(frame::parse_header);
    if let Ok(envelope) = frame::decode_payload::<RequestEnvelope>(bytes) {
        let encoded = frame::encode_frame(&envelope).expect("encoding failed");
        assert_eq!(
            frame::encode_frame(
                &frame::read_frame::<RequestEnvelope>(&mut &encoded[..]).expect("decoding failed")
            )
            .expect("encoding failed"),
            encoded
        );
    }
}

/// `bytes` holds the rules, the patches and the file, separated by 0x01 bytes.
/// Asserts that the file is unchanged if no patch was applied.
fn fuzz_csv(bytes: &[u8]) {
    let mut parts = bytes.splitn(3, |byte| *byte == 1);
    let mut text = || {
        parts
            .next()
            .filter(|part| !part.is_empty())
            .map(|part| String::from_utf8_lossy(part).into_owned())
    };
    let (rules, patches, file) = (text(), text(), parts.next().unwrap_or_default());
    let write_mode = if file.len() % 4 == 0 {
        WriteMode::Canonical
    } else {
        WriteMode::Preserve
    };
    let (request, mut new) = (
        FixRequest {
            rules,
            patches,
            accept_risk: Risk::High,
            write_mode,
            ..FixRequest::default()
        },
        Vec::new(),
    );
    let outcome = belay_csv::fix_csv(Cursor::new(file), &request, |chunk| {
        new.extend(chunk.new_segments.concat());
        Ok(())
    });
    if write_mode == WriteMode::Preserve
        && outcome.is_ok_and(|outcome| outcome.report.summary.patches_applied == 0)
    {
        assert_eq!(new, file);
    }
}
