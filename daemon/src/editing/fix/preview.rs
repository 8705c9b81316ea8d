//! Computes the audit log of a fix that is not recorded.

use std::{io, path::Path};

use belay_csv::fix_csv;
use belay_journal::BlobHasher;
use belay_proto::{
    Timestamp,
    fix::{FixRequest, PreviewAuditResponse, PreviewedFile},
};

use super::{FixError, open_regular_file};
use crate::editing::Committer;

/// Runs `request` on the file at the resolved `path`, ignoring `strict`, and passes the log to `send_entries`.
pub fn preview_audit_log(
    committer: &Committer,
    path: &Path,
    request: FixRequest,
    send_entries: impl Fn(&[u8]) -> io::Result<()>,
) -> Result<PreviewAuditResponse, FixError> {
    let (file, _) = open_regular_file(path)?;
    let request = FixRequest {
        strict: false,
        ..request
    };
    let mut hasher = BlobHasher::default();
    let output = fix_csv(&file, &request, |chunk| {
        hasher.update(&chunk.old_bytes);
        Ok(send_entries(&chunk.audit_log)?)
    })
    .map_err(FixError::Engine)?;

    let checksum_before = hasher.finish().hash;
    if request
        .content_hash
        .is_some_and(|expected_hash| expected_hash != checksum_before)
    {
        return Err(FixError::HashMismatch);
    }
    Ok(PreviewAuditResponse {
        timestamp: Timestamp::now(),
        author: committer.caller.author.clone(),
        versions: output.versions,
        file: PreviewedFile {
            path: if request.is_stdin {
                "-".into()
            } else {
                committer.history.paths.to_display_path(path)
            },
            checksum_before,
        },
        summary: output.report.summary,
        totals: output.report.totals,
        warnings: output.warnings,
    })
}
