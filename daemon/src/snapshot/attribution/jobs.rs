//! Follows the background jobs of tool calls, and decides whether one can have made a write.
//!
//! The kernel does not tell an unprivileged watcher which process wrote a file. A job therefore claims a write only if
//! it has the file open, or if its counters show activity of the right kind at that time.

use std::{
    collections::{HashMap, HashSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use belay_journal::{Certainty, ChangeInfo, FileStat};
use belay_platform::process::{Activity, OpenFiles, Pid, Process, ProcessId};
use belay_proto::FsPath;
use belay_syntax::shell::WritablePath;
use parking_lot::Mutex;

use super::{
    ToolCallEvidence,
    job_file::{JobFile, SavedJob},
    tool_call::read_change_time,
};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// The poll interval is the age of the youngest job divided by this value.
const POLLS_PER_JOB_AGE: u32 = 100;
/// The time for which a sample is reused for further writes.
const SAMPLE_CACHE_DURATION: Duration = Duration::from_millis(10);
/// A write is recorded within this time after the activity that made it, unless its file is written without a pause.
const RECORDING_DELAY: Duration = Duration::from_millis(400);
/// The time that a forked process gets to call `exec`.
const EXEC_DELAY: Duration = Duration::from_millis(50);
const MAX_JOB_COUNT: usize = 64;
const MAX_RESERVED_CLAIM_COUNT: usize = 50_000;

#[derive(Clone, Default)]
pub struct BackgroundJobs {
    state: Arc<Mutex<JobsState>>,
}

#[derive(Default)]
struct JobsState {
    /// Oldest first.
    jobs: Vec<Job>,
    is_polling: bool,
    file: Option<JobFile>,
    /// The claims to writes that are not recorded yet, each with the status of its file after that write.
    reserved_claims: HashMap<PathBuf, (FileStat, JobClaim)>,
}

struct Job {
    scope_id: u64,
    info: ChangeInfo,
    /// All paths that the job's command can write, if they are known.
    write_set: Option<Vec<WritablePath>>,
    started_at: Instant,
    /// When this daemon took over the job from an earlier one. It has no samples from before that time.
    resumed_at: Option<SystemTime>,
    members: HashMap<ProcessId, Process>,
    /// The sessions that the job's command created. A process in one of them is a member even if its parent has exited.
    session_ids: HashSet<Pid>,
    /// The newest member that has been seen.
    newest_id: ProcessId,
    activity: Activity,
    /// Read on demand for the current sample.
    open_files: Option<Vec<OpenFiles>>,
    sampled_at: Instant,
    ran_at: Option<Instant>,
    wrote_at: Option<Instant>,
}

/// A job's claim to a write.
#[derive(Clone)]
pub struct JobClaim {
    pub scope_id: u64,
    pub info: ChangeInfo,
}

impl BackgroundJobs {
    /// Follows the processes that outlive `call` and run in its workspace, if there are any.
    pub fn adopt_processes(&self, scope_id: u64, info: &ChangeInfo, call: &Arc<ToolCallEvidence>) {
        let Some(processes) = &call.processes else {
            return;
        };
        let is_in_workspace = |process: &Process| {
            process
                .read_working_directory()
                .is_some_and(|directory| directory.starts_with(&*info.root))
        };
        let list_members = || -> HashMap<ProcessId, Process> {
            processes
                .list_new_processes(&self.list_process_ids())
                .filter(is_in_workspace)
                .map(|process| (process.id, process))
                .collect()
        };
        let mut members = list_members();
        // Until its `exec`, the hook of a parallel call has the agent's name, and cannot be told from a job.
        if processes.find_agent().is_some_and(|agent| {
            members
                .values()
                .any(|process| process.parent_pid == agent.id.pid && process.name == agent.name)
        }) {
            thread::sleep(EXEC_DELAY);
            members = list_members();
        }
        let agent_session_id = processes.find_agent().map(|agent| agent.session_id);
        let session_ids = members.values().map(|process| process.session_id);
        let mut info = info.clone();
        info.attribution.is_background = true;
        let session_ids = session_ids
            .filter(|id| Some(*id) != agent_session_id)
            .collect();
        if let Some(job) = Job::new(scope_id, info, call.write_set.clone(), members, session_ids) {
            self.add_job(Job {
                started_at: call.opened_at,
                ..job
            });
        }
    }

    /// Follows the running jobs that an earlier daemon saved in `state_directory`, and saves all jobs there from now on.
    pub fn resume_jobs(&self, state_directory: &Path) {
        let (file, saved_jobs) = JobFile::load_jobs(state_directory);
        saved_jobs
            .into_iter()
            .filter_map(Job::from_saved)
            .for_each(|job| self.add_job(job));
        let mut state = self.state.lock();
        state.file = Some(file);
        state.save_jobs();
    }

    fn add_job(&self, job: Job) {
        let mut state = self.state.lock();
        if state.jobs.len() == MAX_JOB_COUNT {
            state.jobs.remove(0);
        }
        state.jobs.push(job);
        state.save_jobs();
        if !state.is_polling {
            let jobs = self.clone();
            // Without the thread, each write still takes a sample, which then covers a longer time.
            state.is_polling = thread::Builder::new()
                .name("jobs".into())
                .spawn(move || jobs.poll_jobs())
                .is_ok();
        }
    }

    pub fn list_process_ids(&self) -> HashSet<ProcessId> {
        let state = self.state.lock();
        state
            .jobs
            .iter()
            .flat_map(|job| job.members.keys().copied())
            .collect()
    }

    /// Returns the job that most certainly wrote `path`, and the newest of several.
    pub fn find_claim(&self, path: &Path) -> Option<JobClaim> {
        let mut state = self.state.lock();
        let reserved_claim = state.take_reserved_claim(path);
        reserved_claim.or_else(|| state.evaluate_write(path))
    }

    /// Returns whether a job claims the latest write to `path`. If so, [`Self::find_claim`] returns that claim until the
    /// next write, since an ignored file is recorded only at the next barrier.
    pub fn reserve_claim(&self, path: &Path) -> bool {
        let mut state = self.state.lock();
        let Some(claim) = state
            .take_reserved_claim(path)
            .or_else(|| state.evaluate_write(path))
        else {
            return false;
        };
        if state.reserved_claims.len() == MAX_RESERVED_CLAIM_COUNT {
            state.reserved_claims.clear();
        }
        if let Some(stat) = read_stat(path) {
            state.reserved_claims.insert(path.into(), (stat, claim));
        }
        true
    }

    /// Samples the jobs until none is left, so that old activity is not mistaken for the cause of a later write.
    fn poll_jobs(&self) {
        loop {
            let mut state = self.state.lock();
            state.jobs.iter_mut().for_each(Job::take_sample);
            state
                .jobs
                .retain(|job| !job.members.is_empty() || is_recent(job.ran_at));
            state.save_jobs();
            let Some(age) = state.jobs.iter().map(|job| job.started_at.elapsed()).min() else {
                state.is_polling = false;
                return;
            };
            drop(state);
            thread::sleep((age / POLLS_PER_JOB_AGE).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL));
        }
    }
}

impl JobsState {
    fn evaluate_write(&mut self, path: &Path) -> Option<JobClaim> {
        let jobs = self.jobs.iter_mut().rev();
        let (certainty, job) = jobs
            .filter_map(|job| Some((job.evaluate_write(path)?, job)))
            .min_by_key(|(certainty, _)| *certainty)?;

        let mut info = job.info.clone();
        info.attribution.certainty = certainty;
        Some(JobClaim {
            scope_id: job.scope_id,
            info,
        })
    }

    /// Returns `None` if `path` has been written since its claim was reserved.
    fn take_reserved_claim(&mut self, path: &Path) -> Option<JobClaim> {
        let (stat, claim) = self.reserved_claims.remove(path)?;
        stat.has_same_metadata(&read_stat(path)?).then_some(claim)
    }

    fn save_jobs(&mut self) {
        if let Some(file) = &mut self.file {
            file.save_jobs(&self.jobs.iter().map(Job::to_saved).collect::<Vec<_>>());
        }
    }
}

impl Job {
    /// Returns `None` if there are no `members`.
    fn new(
        scope_id: u64,
        info: ChangeInfo,
        write_set: Option<Vec<WritablePath>>,
        members: HashMap<ProcessId, Process>,
        session_ids: HashSet<Pid>,
    ) -> Option<Self> {
        Some(Self {
            scope_id,
            info,
            write_set,
            started_at: Instant::now(),
            resumed_at: None,
            session_ids,
            newest_id: *members.keys().max()?,
            activity: sum_activity(members.values()),
            members,
            open_files: None,
            sampled_at: Instant::now(),
            ran_at: None,
            wrote_at: None,
        })
    }

    /// Returns `None` if all members of `saved` have exited.
    fn from_saved(saved: SavedJob) -> Option<Self> {
        let members = saved
            .member_ids
            .into_iter()
            .filter_map(|(start_ticks, pid)| ProcessId { start_ticks, pid }.read_process())
            .map(|process| (process.id, process))
            .collect();
        let to_writable = |(path, includes_descendants): (FsPath, bool)| WritablePath {
            path: path.to_path_buf(),
            includes_descendants,
        };
        let write_set = saved
            .write_set
            .map(|paths| paths.into_iter().map(to_writable).collect());
        let job = Self::new(
            saved.scope_id,
            saved.info,
            write_set,
            members,
            saved.session_ids.into_iter().collect(),
        )?;
        Some(Self {
            resumed_at: Some(SystemTime::now()),
            ..job
        })
    }

    fn to_saved(&self) -> SavedJob {
        let mut info = self.info.clone();
        info.description.prompt = None;
        let to_pair = |writable: &WritablePath| {
            (
                writable.path.as_path().into(),
                writable.includes_descendants,
            )
        };
        SavedJob {
            scope_id: self.scope_id,
            info,
            write_set: self
                .write_set
                .as_ref()
                .map(|paths| paths.iter().map(to_pair).collect()),
            member_ids: self
                .members
                .keys()
                .map(|id| (id.start_ticks, id.pid))
                .collect(),
            session_ids: self.session_ids.iter().copied().collect(),
        }
    }

    fn evaluate_write(&mut self, path: &Path) -> Option<Certainty> {
        let is_covered = |write_set: &Vec<WritablePath>| {
            write_set.iter().any(|writable| writable.covers_path(path))
        };
        if !path.starts_with(&*self.info.root) || !self.write_set.as_ref().is_none_or(is_covered) {
            return None;
        }
        self.take_sample();
        let is_unobserved = self
            .resumed_at
            .is_some_and(|time| path.exists() && read_change_time(path) < time);
        if !is_unobserved
            && !is_recent(if has_new_content(path) {
                self.wrote_at
            } else {
                self.ran_at
            })
        {
            return None;
        }

        let open_files = self.open_files.get_or_insert_with(|| {
            self.members
                .values()
                .map(Process::read_open_files)
                .collect()
        });
        let is_open = open_files.iter().any(|files| {
            files
                .writable_paths
                .iter()
                .any(|open_path| open_path == path)
        });
        if is_unobserved {
            return is_open.then_some(Certainty::Uncertain);
        }
        if is_open || self.write_set.is_some() {
            return Some(Certainty::Certain);
        }
        // A development server or a build in watch mode becomes active because the user has saved a file.
        let is_reacting = open_files.iter().any(|files| files.is_watching_files);
        (!is_reacting).then_some(Certainty::Uncertain)
    }

    fn take_sample(&mut self) {
        if self.members.is_empty() || self.sampled_at.elapsed() < SAMPLE_CACHE_DURATION {
            return;
        }
        for process in Process::list_started_after(self.newest_id) {
            let has_member_parent = self.members.keys().any(|id| id.pid == process.parent_pid);
            if has_member_parent || self.session_ids.contains(&process.session_id) {
                self.newest_id = process.id;
                self.members.insert(process.id, process);
            }
        }
        self.members.retain(|id, _| id.read_process().is_some());

        // The sums also differ if a process has exited with counters that no other member has inherited.
        let activity = sum_activity(self.members.values());
        self.sampled_at = Instant::now();
        if activity != self.activity || self.members.is_empty() {
            self.ran_at = Some(self.sampled_at);
        }
        if activity.write_call_count != self.activity.write_call_count || self.members.is_empty() {
            self.wrote_at = Some(self.sampled_at);
        }
        self.activity = activity;
        self.open_files = None;
    }
}

fn sum_activity<'a>(processes: impl Iterator<Item = &'a Process>) -> Activity {
    processes
        .map(Process::read_activity)
        .fold(Activity::default(), |sum, activity| Activity {
            write_call_count: sum.write_call_count + activity.write_call_count,
            run_count: sum.run_count + activity.run_count,
        })
}

fn read_stat(path: &Path) -> Option<FileStat> {
    rustix::fs::lstat(path)
        .ok()
        .map(|stat| FileStat::from_stat(&stat))
}

fn is_recent(time: Option<Instant>) -> bool {
    time.is_some_and(|time| time.elapsed() < RECORDING_DELAY)
}

/// Returns whether the last change of `path` took a `write` call, as opposed to a rename, a deletion or a `chmod`.
fn has_new_content(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| {
        metadata.is_file() && metadata.len() > 0 && metadata.ctime() - metadata.mtime() <= 1
    })
}
