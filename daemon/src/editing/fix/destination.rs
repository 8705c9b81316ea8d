//! Validates and plans the files that a fix writes.

use std::path::{Path, PathBuf};

use belay_journal::{BlobRef, PathState};
use belay_proto::fix::FixRequest;
use rustix::fs::{FileType, Stat};

use super::FixError;
use crate::{
    editing::{Committer, read_only::check_writable},
    writer::{PlannedWrite, Transaction, WrittenBlob},
};

const DEFAULT_FILE_MODE: u32 = 0o666;
const OWNER_WRITE_BIT: u32 = 0o200;

/// The resolved paths of one fix.
#[derive(Clone, Copy)]
pub(super) struct FixPaths<'a> {
    pub input_path: &'a Path,
    pub output_path: &'a Path,
}

impl FixPaths<'_> {
    pub fn is_in_place(self) -> bool {
        self.input_path == self.output_path
    }

    /// Fails if a separate output exists and is not a regular file, or is the file that has `input_stat`.
    pub fn validate_output(self, input_stat: &Stat) -> Result<(), FixError> {
        let path = self.output_path.into();
        match rustix::fs::lstat(self.output_path) {
            _ if self.is_in_place() => Ok(()),
            Ok(stat) if !FileType::from_raw_mode(stat.st_mode).is_file() => {
                Err(FixError::OutputNotRegularFile { path })
            }
            Ok(stat) if (stat.st_dev, stat.st_ino) == (input_stat.st_dev, input_stat.st_ino) => {
                Err(FixError::OutputLinksToInput { path })
            }
            // The transaction reports an error other than a missing file.
            _ => Ok(()),
        }
    }

    pub fn list_output_paths(self, part_count: usize) -> Vec<PathBuf> {
        if part_count > 1 {
            build_part_paths(self.output_path, part_count)
        } else {
            vec![self.output_path.into()]
        }
    }

    /// Plans the writes of `outputs`. `transaction` must have the pre-image of the input.
    ///
    /// In place, the input's new version carries `audit_log`. Otherwise the first output's version does, and the
    /// input gets an unchanged version with `audit_log`, so that the original is retained as long as the log.
    pub fn plan_output_files(
        self,
        committer: &Committer,
        transaction: &mut Transaction,
        request: &FixRequest,
        audit_log: BlobRef,
        outputs: impl Iterator<Item = (PathBuf, WrittenBlob)>,
    ) -> Result<(), FixError> {
        let input_state = transaction.get_pre_image(self.input_path).state;
        let new_file_mode = match input_state {
            PathState::File { mode, .. } if self.is_in_place() => mode,
            // As with `cp`, the output is no more readable than the input.
            PathState::File { mode, .. } if !request.is_stdin => {
                (mode | OWNER_WRITE_BIT) & DEFAULT_FILE_MODE & !committer.caller.umask
            }
            _ => DEFAULT_FILE_MODE & !committer.caller.umask,
        };
        let mut audited_path = None;
        if self.is_in_place() {
            check_writable(self.input_path, input_state, &request.allow)?;
            // If the file is not split, its only output replaces this deletion.
            transaction.plan_write(self.input_path, PathState::Absent.into());
            audited_path = Some(self.input_path.to_owned());
        }

        for (path, WrittenBlob { blob, content }) in outputs {
            committer.writer.reject_excluded_fix(&path)?;
            let old_state = if path == self.input_path {
                input_state
            } else {
                transaction.read_state(&path)?
            };
            let mode = match old_state {
                PathState::Absent => new_file_mode,
                _ if path != self.output_path => return Err(FixError::PartExists { path }),
                PathState::File { mode, .. } => mode,
                _ => return Err(FixError::OutputNotRegularFile { path }),
            };
            check_writable(&path, old_state, &request.allow)?;
            transaction.plan_write(
                &path,
                PlannedWrite {
                    content,
                    ..PathState::File { mode, blob }.into()
                },
            );
            audited_path.get_or_insert(path);
        }

        if let Some(path) = audited_path {
            transaction.plan_audit_log(&path, audit_log);
        }
        if !self.is_in_place() {
            transaction.record_audited_input(self.input_path, audit_log)?;
        }
        Ok(())
    }
}

/// Returns `part_count` paths that are `path` with `_001`, `_002` and so on before its extension.
fn build_part_paths(path: &Path, part_count: usize) -> Vec<PathBuf> {
    let build_path = |part_number| {
        let mut file_stem = path.file_stem().unwrap_or_default().to_owned();
        file_stem.push(format!("_{part_number:03}"));
        path.with_file_name(file_stem)
            .with_added_extension(path.extension().unwrap_or_default())
    };
    (1..=part_count).map(build_path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_part_paths_inserts_number_before_last_extension() {
        assert_eq!(
            build_part_paths(Path::new("/a/2027.01.csv"), 2),
            [
                Path::new("/a/2027.01_001.csv"),
                Path::new("/a/2027.01_002.csv")
            ]
        );
        assert_eq!(
            build_part_paths(Path::new("/a/export"), 1),
            [Path::new("/a/export_001")]
        );
    }
}
