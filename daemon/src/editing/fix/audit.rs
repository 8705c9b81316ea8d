//! The audit log of a fix: a blob with one line for each patch and violation, followed by a trailer about the run.

use std::{
    io,
    path::{Path, PathBuf},
};

use belay_csv::FixOutput;
use belay_journal::{BlobRef, Change, Journal, JournalError, PathState, Version};
use belay_proto::{
    ChangeId, ContentHash, FsPath,
    fix::{
        AuditResponse, AuditedFile, ControlTotals, EngineVersions, FixSummary, RunEntry, RunSpec,
    },
};
use serde::{Deserialize, Serialize};

use super::FixError;
use crate::{
    history::{History, HistoryError, get_run_id},
    writer::BlobWriter,
};

/// The last line of an audit log. The journal stores it as JSON, so its field names must not change.
#[derive(Serialize, Deserialize)]
struct AuditTrailer {
    versions: EngineVersions,
    summary: FixSummary,
    #[serde(default)]
    totals: Option<ControlTotals>,
    warnings: Vec<String>,
    /// The absolute path and the checksum of the input, if the fix wrote another file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    input: Option<(FsPath, [u8; 32])>,
}

#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error("change {change_id} is not a fix, and has no audit log")]
    NotAFix { change_id: ChangeId },
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Appends the trailer to `audit_log`. The trailer is a separate chunk, and the only one without a line terminator.
pub(super) fn finish_audit_log(
    mut audit_log: BlobWriter,
    output: &FixOutput,
    input: Option<(FsPath, ContentHash)>,
) -> Result<BlobRef, FixError> {
    let trailer = AuditTrailer {
        versions: output.versions.clone(),
        summary: output.report.summary,
        totals: Some(output.report.totals.clone()),
        warnings: output.warnings.clone(),
        input: input.map(|(path, checksum)| (path, checksum.0)),
    };
    audit_log.push_chunk(
        &serde_json::to_vec(&trailer).map_err(io::Error::from)?,
        None,
    )?;
    Ok(audit_log.finish_blob()?.blob)
}

/// The versions that a fix recorded.
struct FixVersions {
    path: PathBuf,
    /// The version that carries `audit_log`.
    version: Version,
    audit_log: BlobRef,
    /// The parts of a split file.
    parts: Vec<(PathBuf, Version)>,
}

/// Returns `None` if no retained version of `change` has an audit log.
fn find_fix_versions(
    journal: &Journal,
    change: &Change,
) -> Result<Option<FixVersions>, JournalError> {
    let mut parts = journal
        .list_change_versions(change)
        .collect::<Result<Vec<_>, _>>()?;
    let found = parts
        .iter()
        .enumerate()
        .find_map(|(index, (_, version))| Some((index, version.entry.attachments.audit_log?)));
    Ok(found.map(|(index, audit_log)| {
        let (path, version) = parts.remove(index);
        FixVersions {
            path,
            version,
            audit_log,
            parts,
        }
    }))
}

/// Lists the fixes of all workspaces whose audit log is retained, newest first.
pub fn list_runs(history: History) -> Result<Vec<RunEntry>, AuditError> {
    let History { journal, paths, .. } = history;
    let mut runs = Vec::new();
    for change in journal.list_fixes() {
        let change = change?;
        if let Some(FixVersions { path, version, .. }) = find_fix_versions(journal, &change)?
            && (!paths.is_mcp_caller() || path.starts_with(&paths.allowed_root))
        {
            runs.push(RunEntry {
                run_id: get_run_id(&change).to_string(),
                change: change.id,
                timestamp: change.time,
                author: change.info.author,
                path: paths.to_display_path(&path),
                rolled_back_by: find_reverting_change(
                    journal,
                    &path,
                    &version,
                    journal.get_state_before(&path, &version)?,
                )?,
            });
        }
    }
    Ok(runs)
}

/// Passes the entries of the audit log of `run` to `send_entries`, and returns the fix's metadata.
pub fn read_audit_log(
    history: History,
    run: RunSpec,
    send_entries: impl Fn(&[u8]) -> io::Result<()>,
) -> Result<AuditResponse, AuditError> {
    let History { journal, paths, .. } = history;
    let change = history.get_workspace_change(history.resolve_run(run)?)?;
    let change_id = change.id;
    let FixVersions {
        path,
        version,
        audit_log,
        parts,
    } = find_fix_versions(journal, &change)?.ok_or(AuditError::NotAFix { change_id })?;
    let parts = parts.iter().filter_map(|(part_path, part)| {
        Some((
            paths.to_display_path(part_path),
            part.entry.state.get_hash()?,
        ))
    });

    let trailer = stream_entries(journal, &audit_log, send_entries)?;
    let previous_state = journal.get_state_before(&path, &version)?;
    let display_path = paths.to_display_path(&path);

    let input_path = trailer.input.as_ref().map(|(input_path, _)| {
        paths.to_display_path(&journal.translate_recorded_path(input_path, version.offset))
    });

    Ok(AuditResponse {
        run_id: get_run_id(&change).to_string(),
        change: change_id,
        timestamp: change.time,
        author: change.info.author,
        versions: trailer.versions,
        file: AuditedFile {
            backup: format_backup_command(input_path.as_ref().unwrap_or(&display_path), change_id),
            input: input_path,
            path: display_path,
            checksum_before: trailer
                .input
                .map(|(_, checksum)| ContentHash(checksum))
                .or(previous_state.get_hash()),
            checksum_after: version.entry.state.get_hash(),
            parts: parts.collect(),
        },
        summary: trailer.summary,
        totals: trailer.totals,
        warnings: trailer.warnings,
        rolled_back_by: find_reverting_change(journal, &path, &version, previous_state)?,
    })
}

/// Passes each chunk of entries in `audit_log` to `send_entries`, and returns the trailer.
fn stream_entries(
    journal: &Journal,
    audit_log: &BlobRef,
    send_entries: impl Fn(&[u8]) -> io::Result<()>,
) -> Result<AuditTrailer, AuditError> {
    let mut trailer_json = Vec::new();
    journal.create_reader().stream_blob(audit_log, |chunk| {
        if chunk.ends_with(b"\n") {
            send_entries(chunk)?;
        } else {
            trailer_json = chunk.into();
        }
        Ok::<_, AuditError>(())
    })?;
    Ok(serde_json::from_slice(&trailer_json).map_err(io::Error::from)?)
}

/// Returns the oldest change that undid `fix_version` of `path`, or rolled the path back to `previous_state`.
fn find_reverting_change(
    journal: &Journal,
    path: &Path,
    fix_version: &Version,
    previous_state: PathState,
) -> Result<Option<ChangeId>, JournalError> {
    let mut oldest_change_id = None;
    for version in journal.list_versions(path) {
        let version = version?;
        if version.offset <= fix_version.offset {
            break;
        }
        let Some(change_id) = version.change_id else {
            continue;
        };
        let Some(change) = journal.get_change(change_id)? else {
            continue;
        };

        if fix_version.change_id.is_some_and(|fix_id| {
            change.is_revert_of_fix(version.entry.state, fix_id, previous_state)
        }) {
            oldest_change_id = Some(change_id);
        }
    }
    Ok(oldest_change_id)
}

/// Returns the shell command that prints the file at `display_path` as it was before the change with `change_id`.
fn format_backup_command(display_path: &FsPath, change_id: ChangeId) -> String {
    let path = display_path.to_string();
    // Without the prefix, the path would be parsed as an option.
    let prefix = if path.starts_with('-') { "./" } else { "" };
    // Quoting fails only for a NUL byte, which no path contains.
    let quoted_path = shlex::try_quote(&path).unwrap_or_default();
    format!("belay show {prefix}{quoted_path} --before {change_id}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_backup_command_quotes_path_and_avoids_option_syntax() {
        assert_eq!(
            format_backup_command(&Path::new("-a b.csv").into(), 7),
            "belay show ./'-a b.csv' --before 7"
        );
    }
}
