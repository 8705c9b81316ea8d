//! Verifies every stored byte.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use belay_platform::parallel;

use crate::{BlobAddress, BlobRef, JournalError, MaintenanceGuard, Result, Version, log::ScanItem};

const BLOBS_PER_TASK: usize = 256;

/// The result of [`MaintenanceGuard::verify_journal`].
#[derive(Debug, Default)]
pub struct VerifyReport {
    /// The number of versions of files and symlinks.
    pub version_count: u64,
    /// The number of bytes in all packs.
    pub byte_count: u64,
    pub corrupt_frames: Vec<CorruptFrame>,
    pub corrupt_versions: Vec<CorruptVersion>,
}

/// A position in a pack at which a checksum fails.
#[derive(Debug)]
pub struct CorruptFrame {
    pub pack_path: PathBuf,
    pub file_offset: u64,
}

/// A version whose content or audit log is unreadable.
#[derive(Debug)]
pub struct CorruptVersion {
    pub path: PathBuf,
    pub version: Version,
    /// Shared by all versions that refer to the same blob.
    pub error: Arc<JournalError>,
}

type BlobFailure = (BlobAddress, Arc<JournalError>);

impl MaintenanceGuard<'_> {
    /// Verifies each frame against its checksum, and each version against its hash.
    ///
    /// Fails with [`JournalError::Cancelled`] as soon as `is_cancelled` returns `true`.
    pub fn verify_journal(&self, is_cancelled: &(dyn Fn() -> bool + Sync)) -> Result<VerifyReport> {
        let check_cancelled = || {
            if is_cancelled() {
                Err(JournalError::Cancelled)
            } else {
                Ok(())
            }
        };
        let mut report = VerifyReport::default();
        self.journal.check_packs()?;
        self.verify_frames(&mut report, check_cancelled)?;

        let blobs = self.collect_blobs(&mut report)?;
        let verify_batch = |batch: &[BlobRef]| self.verify_blobs(batch, check_cancelled);
        let failures = parallel::map_batches(&blobs, BLOBS_PER_TASK, verify_batch)?.concat();
        if !failures.is_empty() {
            report.corrupt_versions = self.find_corrupt_versions(&failures)?;
        }
        Ok(report)
    }

    fn verify_frames(
        &self,
        report: &mut VerifyReport,
        check_cancelled: impl Fn() -> Result<()>,
    ) -> Result<()> {
        // A frame after this offset can be incomplete, because it is being appended.
        let end_offset = self.journal.log.get_end_offset();

        for pack in self.journal.log.list_packs() {
            let collect_corruption = |item: ScanItem| {
                if let ScanItem::Corruption { file_offset } = item
                    && pack.start_offset + file_offset < end_offset
                {
                    report.corrupt_frames.push(CorruptFrame {
                        pack_path: pack.path.clone(),
                        file_offset,
                    });
                }
                check_cancelled()
            };
            report.byte_count += pack.scan_frames(|_| true, collect_corruption)?;
        }
        Ok(())
    }

    /// Returns the distinct blobs of all versions, sorted by address, and counts the versions in `report`.
    fn collect_blobs(&self, report: &mut VerifyReport) -> Result<Vec<BlobRef>> {
        let mut blobs: Vec<BlobRef> = Vec::new();
        let rename_blocker = self.journal.block_renames();
        for row in self.journal.index.list_subtree_versions(Path::new("/")) {
            let (_, version) = row?;
            report.version_count += u64::from(version.entry.state.has_content());
            blobs.extend(version.entry.list_blobs());
        }
        drop(rename_blocker);

        blobs.sort_unstable_by_key(|blob| blob.address);
        blobs.dedup_by_key(|blob| blob.address);
        Ok(blobs)
    }

    fn verify_blobs(
        &self,
        blobs: &[BlobRef],
        check_cancelled: impl Fn() -> Result<()>,
    ) -> Result<Vec<BlobFailure>> {
        let mut reader = self.journal.create_reader();
        let mut failures = Vec::new();
        for blob in blobs {
            match reader.stream_blob(blob, |_| check_cancelled()) {
                Ok(()) => {}
                Err(JournalError::Cancelled) => return Err(JournalError::Cancelled),
                Err(error) => {
                    check_cancelled()?;
                    failures.push((blob.address, Arc::new(error)));
                }
            }
        }
        Ok(failures)
    }

    /// Returns the versions that refer to a blob in `failures`, which is sorted by address.
    fn find_corrupt_versions(&self, failures: &[BlobFailure]) -> Result<Vec<CorruptVersion>> {
        let find_error = |blob: &BlobRef| {
            let index = failures
                .binary_search_by_key(&blob.address, |(address, _)| *address)
                .ok()?;
            Some(failures[index].1.clone())
        };

        let _rename_blocker = self.journal.block_renames();
        let mut corrupt_versions = Vec::new();
        for row in self.journal.index.list_subtree_versions(Path::new("/")) {
            let (path, version) = row?;
            let error = version.entry.list_blobs().find_map(find_error);
            if let Some(error) = error {
                corrupt_versions.push(CorruptVersion {
                    path,
                    version,
                    error,
                });
            }
        }
        Ok(corrupt_versions)
    }
}
