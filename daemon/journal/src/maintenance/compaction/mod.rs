//! Rewrites packs without the data that is no longer retained, concurrently with requests.
//!
//! Frames keep their log offsets, so the index is not modified. `plan` selects runs of packs, and one rename replaces
//! each run. The newest run is replaced first, so a live delta becomes a full block before its base is dropped.

mod blocks;
mod plan;
mod records;

use std::collections::BTreeMap;

pub use self::plan::CompactionMode;
use self::{
    blocks::LiveBlockSet,
    plan::{PackPlan, group_into_runs, plan_compaction},
    records::filter_records,
};
use crate::{
    LogOffset, MaintenanceGuard, Result,
    format::{FrameHeader, FrameKind, Record},
    log::{FrameSink, ScanItem},
};

impl MaintenanceGuard<'_> {
    /// Rewrites the packs that `mode` selects. The caller must hold no [`crate::CompactionPin`].
    pub fn compact(&self, mode: CompactionMode) -> Result<()> {
        let run_count = self.run_compaction_pass(mode)?;

        // An expiry record can be dropped only after the versions that it expires, which takes a second pass.
        if run_count > 0 && mode == CompactionMode::Full {
            self.run_compaction_pass(mode)?;
        }
        Ok(())
    }

    /// Returns the number of runs of packs that were rewritten.
    fn run_compaction_pass(&self, mode: CompactionMode) -> Result<usize> {
        let journal = self.journal;

        // A writer that read a version before it expired may be storing a delta of it, which must be in a sealed pack.
        journal.pins.wait_for_pins();
        let sealed_packs = journal.log.seal_packs()?;
        // A writer that stored a block in a sealed pack must record it before liveness is computed.
        journal.pins.wait_for_pins();
        journal.append_record(Record::IdAllocated(journal.index.get_last_change_id()))?;
        journal.sync()?;
        // After a crash, the index can be used only if its position is past the rewritten packs. Otherwise it is
        // rebuilt, so a failure on a full disk is harmless.
        let _ = journal.flush_index();

        let mut live_blocks = LiveBlockSet::from_index(journal)?;
        let plans = plan_compaction(journal, sealed_packs, &mut live_blocks, mode)?;
        let runs = group_into_runs(&plans, |plan| plan.usage);
        let drops_corruption = runs.iter().copied().flatten().any(|plan| plan.is_corrupt);
        let repairs = if drops_corruption {
            journal.rebuild_records()?
        } else {
            BTreeMap::new()
        };

        for run in runs.iter().rev() {
            let old_packs: Vec<_> = run.iter().map(|plan| plan.pack.clone()).collect();
            journal.log.replace_packs(&old_packs, |write_frame| {
                run.iter().try_for_each(|plan| {
                    self.copy_live_frames(plan, &live_blocks, &repairs, write_frame)
                })
            })?;
        }
        Ok(runs.len())
    }

    /// Passes the retained frames of one pack to `write_frame`.
    ///
    /// `repairs` contains the payloads that replace corrupt records, by offset.
    fn copy_live_frames(
        &self,
        plan: &PackPlan,
        live_blocks: &LiveBlockSet,
        repairs: &BTreeMap<LogOffset, Vec<u8>>,
        write_frame: FrameSink,
    ) -> Result<()> {
        let mut repairs = repairs
            .range(plan.pack.start_offset..plan.pack.get_end_offset()?)
            .peekable();
        let needs_payload = |header: &FrameHeader| {
            header.kind == FrameKind::Records || live_blocks.is_live_block(header.offset)
        };

        plan.pack.scan_frames(needs_payload, |item| {
            let ScanItem::Frame {
                header,
                payload: Some(payload),
                ..
            } = item
            else {
                return Ok(());
            };
            while let Some((offset, repair)) =
                repairs.next_if(|(offset, _)| **offset <= header.offset)
            {
                // A frame whose read failed only temporarily needs no repair.
                if *offset < header.offset {
                    write_frame(FrameKind::Records, *offset, repair)?;
                }
            }

            let new_payload = match header.kind {
                FrameKind::Block => {
                    Some(live_blocks.rewrite_block(self.journal, header.offset, payload)?)
                }
                FrameKind::Records => {
                    filter_records(self.journal, plan.position, header.offset, payload)?
                        .into_payload(payload)?
                }
            };
            new_payload.map_or(Ok(()), |payload| {
                write_frame(header.kind, header.offset, &payload)
            })
        })?;

        repairs.try_for_each(|(offset, repair)| write_frame(FrameKind::Records, *offset, repair))
    }
}
