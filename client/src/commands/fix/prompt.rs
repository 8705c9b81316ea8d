//! Asks the user to approve patches, by group or singly.

use belay_proto::fix::{
    CsvPatch, FixRequest, FixResponse, Operation, PatchApproval, PatchGroupSummary, PatchStatus,
};

use crate::{
    Result,
    args::confirmation::{prompt_for_answer, prompt_yes_no},
    daemon::send_request,
    output::{
        Output,
        fix_report::{format_approval_question, format_detected_format, format_patch_question},
    },
};

/// Prompts for each patch group that exceeds the accepted risk or deletes rows, and adds the answers to `request`.
///
/// Before each prompt, it prints the warnings that approval would cause. Returns all printed warnings.
pub fn prompt_for_approvals(request: &mut FixRequest, output: Output) -> Result<Vec<String>> {
    let proposal = preview_fix(request.clone())?;
    request.content_hash = proposal.checksum_before;
    let needs_approval = |summary: &&PatchGroupSummary| {
        summary.status != PatchStatus::Conflict
            && (summary.group.risk > request.accept_risk
                || summary.group.operation == Operation::DeleteRow)
    };
    let pending_groups: Vec<_> = proposal
        .report
        .by_rule
        .iter()
        .filter(needs_approval)
        .collect();

    if !pending_groups.is_empty()
        && let Some(format) = &proposal.detected
    {
        eprint!("{}", format_detected_format(format));
    }

    let mut printed_warnings = Vec::new();
    for summary in &pending_groups {
        // The preview assumes approval of all open groups, so only a rejection changes it.
        if request
            .approvals
            .last()
            .is_none_or(|(_, is_approved)| !is_approved)
        {
            // The daemon uses the first answer for each group, so the earlier answers take precedence.
            let mut preview_request = request.clone();
            preview_request.approvals.extend(
                pending_groups
                    .iter()
                    .map(|pending| (pending.group.clone(), true)),
            );

            let mut warnings = preview_fix(preview_request)?.written.warnings;
            warnings.retain(|warning| !printed_warnings.contains(warning));
            output.print_warnings(&warnings);
            printed_warnings.extend(warnings);
        }

        let is_approved = match prompt_for_answer(&format_approval_question(summary))?.as_deref() {
            Some("e" | "each") => prompt_for_each_patch(request, summary)?,
            answer => matches!(answer, Some("y" | "yes")),
        };
        request.approvals.push((summary.group.clone(), is_approved));
    }
    Ok(printed_warnings)
}

/// Prompts for each patch in the group of `summary`, and adds the answers to `request`.
///
/// Returns the answer for the group's remaining patches.
fn prompt_for_each_patch(request: &mut FixRequest, summary: &PatchGroupSummary) -> Result<bool> {
    let group = &summary.group;
    let mut preview_request = FixRequest {
        listed_group: Some(group.clone()),
        ..request.clone()
    };
    preview_request.approvals.push((group.clone(), true));
    let report = preview_fix(preview_request)?.report;
    let patch_count: u64 = report
        .by_rule
        .iter()
        .filter(|other| other.group == *group && other.status == PatchStatus::Applied)
        .map(|other| other.count)
        .sum();

    let mut patches = report.patches;
    patches.retain(|patch| patch.status == PatchStatus::Applied);
    // The patches that switch the side of one booking are applied together or not at all.
    let is_joint = |left: &CsvPatch, right: &CsvPatch| {
        left.operation == Operation::SwitchSide && left.row_no == right.row_no
    };
    let mut answer_count = 0;
    for joint_patches in patches.chunk_by(is_joint) {
        let question = format_patch_question(joint_patches, answer_count + 1, patch_count);
        let is_approved = match prompt_for_answer(&question)?.as_deref() {
            Some("a" | "all") => return Ok(true),
            Some("d" | "q") | None => return Ok(false),
            answer => matches!(answer, Some("y" | "yes")),
        };
        for patch in joint_patches {
            answer_count += 1;
            let approval = PatchApproval {
                group: group.clone(),
                field: patch.field.clone(),
                is_approved,
            };
            request
                .patch_approvals
                .entry(patch.row_no)
                .or_default()
                .push(approval);
        }
    }

    // A report lists a limited number of patches.
    let remaining_count = patch_count.saturating_sub(answer_count);
    Ok(remaining_count > 0 && prompt_yes_no(&format!("Apply the remaining {remaining_count}?"))?)
}

fn preview_fix(request: FixRequest) -> Result<FixResponse> {
    send_request(FixRequest {
        dry_run: true,
        strict: false,
        ..request
    })
}
