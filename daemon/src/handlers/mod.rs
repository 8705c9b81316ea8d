//! Runs requests. Each request has one handler file, and one line in [`handle_request`]. No handler imports another.

mod apply;
mod audit;
mod begin_run;
mod bisect;
mod blame;
mod call;
mod checkpoint;
mod commit;
mod diff;
mod editor;
mod end_run;
pub mod errors;
mod events;
mod fix;
mod gc;
mod highlight;
mod hook;
mod log;
mod ping;
mod protect;
mod purge;
mod read;
mod read_version;
mod rejected_edit;
mod repair;
mod resolve_root;
mod restore;
mod review;
mod rollback;
mod sequence;
mod show;
mod stats;
mod status;
mod turns;
mod undo;
mod unwatch;
mod verify;
mod wait_for_journal;
mod watch;

use belay_proto::request::{Request, RequestEnvelope};

pub use self::call::{Call, HandlerState, ResponseWriter};
use self::sequence::{respond_to_request, with_barrier, with_write_protocol};
use crate::services::Services;

/// Runs one request, and sends its response through `response_writer`.
pub fn handle_request(
    services: &Services,
    state: &HandlerState,
    envelope: RequestEnvelope,
    response_writer: &dyn ResponseWriter,
) {
    let call = &Call::new(services, state, envelope.caller, response_writer);
    match envelope.request {
        Request::Ping(request) => respond_to_request(call, request, ping::handle_ping),
        Request::Status(request) => respond_to_request(call, request, status::handle_status),
        Request::Watch(request) => respond_to_request(call, request, watch::handle_watch),
        Request::Unwatch(request) => respond_to_request(call, request, unwatch::handle_unwatch),
        Request::Checkpoint(request) => {
            respond_to_request(call, request, checkpoint::handle_checkpoint)
        }
        Request::Protect(request) => respond_to_request(call, request, protect::handle_protect),
        Request::Read(request) => respond_to_request(call, request, read::handle_read),
        Request::ReadVersion(request) => respond_to_request(
            call,
            request,
            with_barrier(read_version::handle_read_version),
        ),
        Request::Apply(request) => {
            respond_to_request(call, request, with_write_protocol(apply::handle_apply))
        }
        Request::Fix(request) => respond_to_request(
            call,
            request,
            audit::with_audit_details(with_write_protocol(fix::handle_fix)),
        ),
        Request::Audit(request) => respond_to_request(call, request, audit::handle_audit),
        Request::PreviewAudit(request) => {
            respond_to_request(call, request, fix::handle_preview_audit)
        }
        Request::ListRuns(request) => respond_to_request(call, request, audit::handle_list_runs),
        Request::Log(request) => respond_to_request(call, request, with_barrier(log::handle_log)),
        Request::Timeline(request) => {
            respond_to_request(call, request, with_barrier(log::handle_timeline))
        }
        Request::TurnLog(request) => {
            respond_to_request(call, request, with_barrier(turns::handle_turn_log))
        }
        Request::ResolveTurn(request) => {
            respond_to_request(call, request, with_barrier(turns::handle_resolve_turn))
        }
        Request::CommitPaths(request) => {
            respond_to_request(call, request, with_barrier(commit::handle_commit_paths))
        }
        Request::PlanCommits(request) => {
            respond_to_request(call, request, commit::handle_plan_commits)
        }
        Request::ListStates(request) => {
            respond_to_request(call, request, with_barrier(bisect::handle_list_states))
        }
        Request::ExportState(request) => {
            respond_to_request(call, request, with_barrier(bisect::handle_export_state))
        }
        Request::Show(request) => {
            respond_to_request(call, request, with_barrier(show::handle_show))
        }
        Request::DiffStat(request) => {
            respond_to_request(call, request, with_barrier(diff::handle_diff_stat))
        }
        Request::Diff(request) => {
            respond_to_request(call, request, with_barrier(diff::handle_diff))
        }
        Request::Blame(request) => {
            respond_to_request(call, request, with_barrier(blame::handle_blame))
        }
        Request::Restore(request) => respond_to_request(
            call,
            request,
            with_barrier(with_write_protocol(restore::handle_restore)),
        ),
        Request::Rollback(request) => respond_to_request(call, request, rollback::handle_rollback),
        Request::Undo(request) => respond_to_request(
            call,
            request,
            with_barrier(undo::with_resent_git_check(with_write_protocol(
                undo::handle_undo,
            ))),
        ),
        Request::Review(request) => {
            respond_to_request(call, request, with_barrier(review::handle_review))
        }
        Request::AcceptHunks(request) => {
            respond_to_request(call, request, with_barrier(review::handle_accept_hunks))
        }
        Request::RejectHunks(request) => respond_to_request(
            call,
            request,
            with_barrier(with_write_protocol(review::handle_reject_hunks)),
        ),
        Request::BeginRun(request) => {
            respond_to_request(call, request, begin_run::handle_begin_run)
        }
        Request::EndRun(request) => respond_to_request(call, request, end_run::handle_end_run),
        Request::Purge(request) => {
            respond_to_request(call, request, with_barrier(purge::handle_purge))
        }
        Request::Verify(request) => {
            respond_to_request(call, request, with_barrier(verify::handle_verify))
        }
        Request::Gc(request) => respond_to_request(call, request, with_barrier(gc::handle_gc)),
        Request::Events(request) => respond_to_request(call, request, events::handle_events),
        Request::Stats(request) => respond_to_request(call, request, stats::handle_stats),
        Request::GetRejectedEdit(request) => {
            respond_to_request(call, request, rejected_edit::handle_get_rejected_edit)
        }
        Request::Highlight(request) => {
            respond_to_request(call, request, highlight::handle_highlight)
        }
        Request::Hook(request) => respond_to_request(call, request, hook::handle_hook),
        Request::Repair(request) => respond_to_request(call, request, repair::handle_repair),
        Request::Editor(request) => respond_to_request(call, request, editor::handle_editor),
        Request::ResolveRoot(request) => {
            respond_to_request(call, request, resolve_root::handle_resolve_root)
        }
        Request::WaitForJournal(request) => {
            respond_to_request(call, request, wait_for_journal::handle_wait_for_journal)
        }
    }
}
