//! The evidence about one tool call: what it can write, and when it was running.

use std::{
    collections::HashSet,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, Instant, SystemTime},
};

use belay_journal::Certainty;
use belay_platform::process::{Pid, ProcessId};
use belay_syntax::shell::WritablePath;
use parking_lot::Mutex;

use super::AgentProcesses;

/// The time for which a search that found no process of the call is reused.
const IDLE_CACHE_DURATION: Duration = Duration::from_millis(20);
/// The time for which a call counts as running after a process was found. It exceeds the gap that ends a provisional
/// change, so that two changes of one call never alternate.
const RUNNING_CACHE_DURATION: Duration = Duration::from_millis(300);
/// An upper bound for the time from the end of a tool to the arrival of its hook.
const HOOK_LATENCY: Duration = Duration::from_millis(500);
/// A write that had no process, and is older than this at the end of its call, was probably made by someone else.
const SHORT_COMMAND_DURATION: Duration = Duration::from_secs(1);
/// After this time, a call without a process has probably been denied, unless it still reports its end.
const IDLE_TIMEOUT: Duration = Duration::from_mins(10);

pub struct ToolCallEvidence {
    pub session_id: u64,
    pub subagent_id: u64,
    pub kind: ToolKind,
    /// All paths that the call can write, if they are known.
    pub write_set: Option<Vec<WritablePath>>,
    /// `None` where processes cannot be read.
    pub processes: Option<AgentProcesses>,
    /// Whether the tool or its command can send requests to the daemon.
    pub mentions_belay: bool,
    /// The earliest time at which the agent can stop waiting for the first hook, and run the tool.
    pub hook_deadline: SystemTime,
    pub opened_at: Instant,
    pub state: Mutex<ToolCallState>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ToolKind {
    /// A tool that writes from a process that the agent starts for it.
    Shell,
    /// A tool that writes from the agent's process or from an MCP server.
    InProcess,
    /// The agent's other hooks after an edit, such as a formatter.
    PostEditHooks,
}

#[derive(Default)]
pub struct ToolCallState {
    /// Set once all writes from before the call have been recorded.
    pub is_started: bool,
    /// Set when the agent asks the user for permission. No event reports the answer.
    pub has_asked: bool,
    /// Set when the agent reports the end, until the call's last writes have been recorded.
    pub is_ending: bool,
    /// When a write first coincided with a running process of the call.
    first_seen_at: Option<Instant>,
    last_process_search: Option<(Instant, bool)>,
}

impl ToolCallEvidence {
    /// Returns whether the call could have made the latest write to `path`, given its paths and its start.
    pub(super) fn can_write(&self, path: &Path) -> bool {
        let is_covered = |write_set: &Vec<WritablePath>| {
            write_set.iter().any(|writable| writable.covers_path(path))
        };
        self.write_set.as_ref().is_none_or(is_covered)
            && (self.state.lock().is_started || read_change_time(path) >= self.hook_deadline)
    }

    /// Returns whether the call is known to be running. The processes in `job_ids` belong to earlier calls.
    pub(super) fn is_running(&self, job_ids: &HashSet<ProcessId>) -> bool {
        let mut state = self.state.lock();
        if state.is_ending {
            return true;
        }
        let Some(processes) = self
            .processes
            .as_ref()
            .filter(|_| self.kind == ToolKind::Shell)
        else {
            return false;
        };
        if let Some((time, is_running)) = state.last_process_search
            && time.elapsed()
                < if is_running {
                    RUNNING_CACHE_DURATION
                } else {
                    IDLE_CACHE_DURATION
                }
        {
            return is_running;
        }

        let is_running = processes.list_new_processes(job_ids).next().is_some();
        state.last_process_search = Some((Instant::now(), is_running));
        if is_running {
            state.first_seen_at.get_or_insert_with(Instant::now);
        }
        is_running
    }

    /// Makes the next [`Self::is_running`] search for processes again.
    pub(super) fn expire_process_search(&self) {
        if let Some((time, _)) = &mut self.state.lock().last_process_search {
            *time = time.checked_sub(RUNNING_CACHE_DURATION).unwrap_or(*time);
        }
    }

    /// Returns whether the call has been open for long without any sign that it runs.
    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        let has_process = state
            .last_process_search
            .is_some_and(|(_, is_running)| is_running);
        self.opened_at.elapsed() > IDLE_TIMEOUT && !state.is_ending && !has_process
    }

    /// Returns whether the call will never end, because its agent has exited or cannot be observed.
    pub(super) fn is_expired(&self) -> bool {
        self.is_idle()
            && self
                .processes
                .as_ref()
                .and_then(AgentProcesses::find_agent)
                .is_none()
    }

    /// Returns whether the process with `pid` belongs to the agent, or `None` if that is unknown.
    pub(super) fn is_agent_process(&self, pid: Option<Pid>) -> Option<bool> {
        Some(self.processes.as_ref()?.is_ancestor_of(pid?))
    }

    pub fn has_seen_process(&self) -> bool {
        self.state.lock().first_seen_at.is_some()
    }

    /// Returns how certain a write is that occurred while the call was running.
    pub fn get_certainty(&self) -> Certainty {
        match self.write_set {
            Some(_) => Certainty::Certain,
            None => Certainty::Timed,
        }
    }

    /// Decides about a write at `write_time` that had no process, now that the call has ended after running for `duration`.
    ///
    /// Returns `None` if the write preceded the tool's start.
    pub(super) fn evaluate_write(
        &self,
        write_time: Instant,
        duration: Option<Duration>,
    ) -> Option<Certainty> {
        let state = self.state.lock();
        let age = write_time.elapsed();
        let timed_if_asked = match state.has_asked {
            true => Certainty::Timed,
            false => self.get_certainty(),
        };
        if let Some(duration) = duration {
            return match age.saturating_sub(duration) {
                Duration::ZERO => Some(self.get_certainty()),
                excess => (excess <= HOOK_LATENCY).then_some(timed_if_asked),
            };
        }

        // The tool started shortly before its first process was seen, or else shortly before its end.
        let run_time = state.first_seen_at.unwrap_or_else(Instant::now);
        if run_time.saturating_duration_since(write_time) <= SHORT_COMMAND_DURATION {
            Some(timed_if_asked)
        } else if state.has_asked || state.first_seen_at.is_some() {
            None
        } else if self.write_set.is_some()
            || self.kind == ToolKind::Shell && self.processes.is_some()
        {
            Some(Certainty::Uncertain)
        } else {
            Some(Certainty::Timed)
        }
    }
}

/// Returns the time of the last write to `path`, or the current time if it does not exist.
pub(super) fn read_change_time(path: &Path) -> SystemTime {
    path.symlink_metadata().map_or_else(
        |_| SystemTime::now(),
        |metadata| {
            SystemTime::UNIX_EPOCH
                + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
        },
    )
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn create_evidence(write_set: Option<Vec<WritablePath>>) -> ToolCallEvidence {
        ToolCallEvidence {
            session_id: 0,
            subagent_id: 0,
            kind: ToolKind::Shell,
            write_set,
            processes: None,
            mentions_belay: false,
            hook_deadline: SystemTime::UNIX_EPOCH,
            opened_at: Instant::now(),
            state: Mutex::default(),
        }
    }

    #[test]
    fn evaluate_write_excludes_time_before_tool_started() {
        let seconds = Duration::from_secs;
        for (has_asked, duration, expected) in [
            (false, None, Some(Certainty::Timed)),
            (true, None, None),
            (false, Some(seconds(1)), None),
            (true, Some(seconds(60)), Some(Certainty::Timed)),
        ] {
            let evidence = create_evidence(None);
            evidence.state.lock().has_asked = has_asked;
            assert_eq!(
                evidence.evaluate_write(Instant::now() - seconds(5), duration),
                expected
            );
        }
    }
}
