//! Selects the packs that compaction rewrites.

use std::sync::Arc;

use super::{
    blocks::{BlockInfo, LiveBlockSet},
    records::{PackPosition, RetainedRecords, filter_records},
};
use crate::{
    Journal, Result,
    format::FrameKind,
    log::{MAX_PACK_BYTES, Pack, ScanItem},
};

/// A pack with fewer live bytes is merged with adjacent packs, even if it has nothing to drop.
const SMALL_PACK_BYTES: u64 = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CompactionMode {
    /// Rewrites the packs of which more than a fifth is dead.
    Incremental,
    /// Rewrites every pack that has dead or corrupt bytes.
    Full,
}

/// The analysis of one sealed pack.
pub struct PackPlan {
    pub pack: Arc<Pack>,
    pub position: PackPosition,
    pub usage: PackUsage,
    pub is_corrupt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PackUsage {
    /// The estimated size of the pack after compaction.
    live_bytes: u64,
    should_rewrite: bool,
}

/// The measurements from which [`CompactionMode`] decides to rewrite a pack.
struct PackStats {
    total_bytes: u64,
    dead_bytes: u64,
    is_corrupt: bool,
}

impl CompactionMode {
    fn should_rewrite(self, stats: &PackStats) -> bool {
        match self {
            Self::Incremental => stats.dead_bytes > stats.total_bytes / 5,
            Self::Full => stats.dead_bytes > 0 || stats.is_corrupt,
        }
    }
}

impl PackUsage {
    fn can_join_run(self) -> bool {
        self.should_rewrite || self.live_bytes < SMALL_PACK_BYTES
    }
}

/// Analyzes `packs`, which must be oldest first because a delta always follows its base.
pub fn plan_compaction(
    journal: &Journal,
    packs: Vec<Arc<Pack>>,
    live_blocks: &mut LiveBlockSet,
    mode: CompactionMode,
) -> Result<Vec<PackPlan>> {
    let mut plans = Vec::new();
    let mut earlier_packs_are_clean = true;

    for pack in packs {
        let position = PackPosition {
            start_offset: pack.start_offset,
            earlier_packs_are_clean,
        };
        let mut stats = PackStats {
            total_bytes: pack.get_file_len()?,
            dead_bytes: 0,
            is_corrupt: pack.is_truncated(),
        };
        let mut blocks = Vec::new();

        let analyze_frame = |item: ScanItem| {
            let ScanItem::Frame {
                header,
                payload: Some(payload),
                ..
            } = item
            else {
                stats.is_corrupt = true;
                return Ok(());
            };

            if header.kind == FrameKind::Block {
                let block = BlockInfo::parse(header.offset, payload)?;
                stats.dead_bytes += live_blocks.estimate_dead_bytes(&block, header.get_frame_len());
                blocks.push(block);
            } else if let RetainedRecords::Subset {
                dropped_percent,
                has_expired_data,
                ..
            } = filter_records(journal, position, header.offset, payload)?
            {
                stats.dead_bytes += (header.get_frame_len() * dropped_percent).div_ceil(100);
                earlier_packs_are_clean &= !has_expired_data;
            }
            Ok(())
        };
        pack.scan_frames(|_| true, analyze_frame)?;

        // A dead delta also forces a rewrite, because a live delta can depend on it.
        let should_rewrite = mode.should_rewrite(&stats)
            || blocks
                .iter()
                .any(|block| live_blocks.has_dropped_base(block));
        let usage = PackUsage {
            live_bytes: stats.total_bytes.saturating_sub(stats.dead_bytes),
            should_rewrite,
        };
        if usage.can_join_run() {
            live_blocks.record_dropped_blocks(&blocks);
        }
        plans.push(PackPlan {
            pack,
            position,
            usage,
            is_corrupt: stats.is_corrupt,
        });
    }
    Ok(plans)
}

/// Returns the runs of consecutive `packs` to rewrite. Each run becomes one pack.
pub fn group_into_runs<T>(packs: &[T], get_usage: impl Fn(&T) -> PackUsage) -> Vec<&[T]> {
    let mut runs = Vec::new();
    let mut remaining = packs;

    while !remaining.is_empty() {
        let mut run_bytes = 0;
        let fits_in_run = |usage: &PackUsage| {
            run_bytes += usage.live_bytes;
            usage.can_join_run() && run_bytes <= MAX_PACK_BYTES
        };
        let pack_count = remaining
            .iter()
            .map(&get_usage)
            .take_while(fits_in_run)
            .count()
            .max(1);

        let (run, later_packs) = remaining.split_at(pack_count);
        if run.len() > 1 || get_usage(&run[0]).should_rewrite {
            runs.push(run);
        }
        remaining = later_packs;
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL_CLEAN: PackUsage = PackUsage {
        live_bytes: 1,
        should_rewrite: false,
    };
    const LARGE_CLEAN: PackUsage = PackUsage {
        live_bytes: SMALL_PACK_BYTES,
        should_rewrite: false,
    };
    const HALF_DEAD: PackUsage = PackUsage {
        live_bytes: MAX_PACK_BYTES / 2,
        should_rewrite: true,
    };

    /// Returns the runs as indexes into `usages`.
    fn group_indexes(usages: &[PackUsage]) -> Vec<Vec<usize>> {
        let indexes = Vec::from_iter(0..usages.len());
        group_into_runs(&indexes, |index| usages[*index])
            .into_iter()
            .map(Vec::from)
            .collect()
    }

    #[test]
    fn group_into_runs_merges_small_pack_only_when_adjacent_pack_can_join() {
        assert!(group_indexes(&[SMALL_CLEAN, LARGE_CLEAN, SMALL_CLEAN]).is_empty());
        assert_eq!(
            group_indexes(&[
                SMALL_CLEAN,
                HALF_DEAD,
                LARGE_CLEAN,
                SMALL_CLEAN,
                SMALL_CLEAN
            ]),
            [[0, 1], [3, 4]]
        );
    }

    #[test]
    fn group_into_runs_splits_at_maximum_pack_size() {
        assert_eq!(group_indexes(&[HALF_DEAD; 3]), [vec![0, 1], vec![2]]);
    }

    #[test]
    fn should_rewrite_applies_threshold_only_when_incremental() {
        let build_stats = |dead_bytes| PackStats {
            total_bytes: 100,
            dead_bytes,
            is_corrupt: false,
        };
        let corrupt_stats = PackStats {
            is_corrupt: true,
            ..build_stats(0)
        };

        assert!(CompactionMode::Incremental.should_rewrite(&build_stats(21)));
        assert!(!CompactionMode::Incremental.should_rewrite(&build_stats(20)));
        assert!(!CompactionMode::Incremental.should_rewrite(&corrupt_stats));

        assert!(CompactionMode::Full.should_rewrite(&build_stats(1)));
        assert!(!CompactionMode::Full.should_rewrite(&build_stats(0)));
        assert!(CompactionMode::Full.should_rewrite(&corrupt_stats));
    }
}
