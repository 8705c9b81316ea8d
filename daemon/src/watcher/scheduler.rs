//! Runs the background scans of all workspaces on a bounded pool of threads.

use std::{collections::HashMap, io, sync::Arc, thread, time::Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Threads start on demand. A task occupies at most one, so only this many slow scans at once delay another.
const MAX_THREAD_COUNT: usize = 8;

pub type TaskId = u64;
/// Does the work that is due, and returns when to run next.
type Task = Arc<dyn Fn() -> NextRun + Send + Sync>;

pub enum NextRun {
    At(Instant),
    /// Only after a call to [`Scheduler::schedule_task`].
    OnRequest,
    /// The task is removed.
    Never,
}

#[derive(Default)]
pub struct Scheduler {
    state: Mutex<SchedulerState>,
    wakeup: Condvar,
}

#[derive(Default)]
struct SchedulerState {
    entries: HashMap<TaskId, TaskEntry>,
    last_id: TaskId,
    thread_count: usize,
}

struct TaskEntry {
    task: Task,
    due_time: Option<Instant>,
    is_running: bool,
}

impl Scheduler {
    /// Adds `task`, which first runs after a call to [`Self::schedule_task`].
    pub fn add_task(
        self: &Arc<Self>,
        task: impl Fn() -> NextRun + Send + Sync + 'static,
    ) -> io::Result<TaskId> {
        let mut state = self.state.lock();
        if state.thread_count == 0 {
            self.spawn_worker(&mut state)?;
        }
        state.last_id += 1;
        let id = state.last_id;
        let entry = TaskEntry {
            task: Arc::new(task),
            due_time: None,
            is_running: false,
        };
        state.entries.insert(id, entry);
        Ok(id)
    }

    /// Makes the task `id` run at `due_time` or earlier. If it is running, it runs again afterwards.
    pub fn schedule_task(&self, id: TaskId, due_time: Instant) {
        if let Some(entry) = self.state.lock().entries.get_mut(&id)
            && entry.due_time.is_none_or(|current| due_time < current)
        {
            entry.due_time = Some(due_time);
            self.wakeup.notify_all();
        }
    }

    fn spawn_worker(self: &Arc<Self>, state: &mut SchedulerState) -> io::Result<()> {
        let scheduler = self.clone();
        thread::Builder::new()
            .name("watch".into())
            .spawn(move || scheduler.run_worker_loop())?;
        state.thread_count += 1;
        Ok(())
    }

    fn run_worker_loop(self: &Arc<Self>) {
        loop {
            let (id, task) = self.wait_for_due_task(self.state.lock());
            let next_run = task();
            if let Some(entry) = self.state.lock().entries.get_mut(&id) {
                entry.is_running = false;
            }
            match next_run {
                NextRun::At(due_time) => self.schedule_task(id, due_time),
                NextRun::OnRequest => {}
                NextRun::Never => drop(self.state.lock().entries.remove(&id)),
            }
            // The task can have become due while it ran, and this thread may take another one.
            self.wakeup.notify_all();
        }
    }

    /// Blocks until a task is due, and marks it as running.
    fn wait_for_due_task(
        self: &Arc<Self>,
        mut state: MutexGuard<SchedulerState>,
    ) -> (TaskId, Task) {
        loop {
            let earliest = state
                .entries
                .iter_mut()
                .filter(|(_, entry)| !entry.is_running)
                .filter_map(|(id, entry)| Some((entry.due_time?, *id, entry)))
                .min_by_key(|(due_time, ..)| *due_time);
            match earliest {
                None => self.wakeup.wait(&mut state),
                Some((due_time, ..)) if due_time > Instant::now() => {
                    self.wakeup.wait_until(&mut state, due_time);
                }
                Some((_, id, entry)) => {
                    entry.due_time = None;
                    entry.is_running = true;
                    let task = entry.task.clone();
                    self.ensure_idle_worker(&mut state);
                    return (id, task);
                }
            }
        }
    }

    fn ensure_idle_worker(self: &Arc<Self>, state: &mut SchedulerState) {
        let entries = state.entries.values();
        let running_count = entries.filter(|entry| entry.is_running).count();
        if running_count >= state.thread_count
            && state.thread_count < MAX_THREAD_COUNT
            && let Err(error) = self.spawn_worker(state)
        {
            tracing::warn!(%error, "cannot start another watch thread");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    #[test]
    fn blocked_task_does_not_delay_other_tasks() {
        let scheduler = Arc::new(Scheduler::default());
        let barrier = Arc::new(Barrier::new(2));
        let task_barrier = barrier.clone();
        let blocked_task = move || {
            task_barrier.wait();
            NextRun::Never
        };
        scheduler.schedule_task(scheduler.add_task(blocked_task).unwrap(), Instant::now());

        let (sender, receiver) = mpsc::channel();
        for index in 0..100 {
            let sender = sender.clone();
            let task = move || {
                sender.send(index).unwrap();
                NextRun::Never
            };
            scheduler.schedule_task(scheduler.add_task(task).unwrap(), Instant::now());
        }
        drop(sender);

        assert_eq!(receiver.iter().count(), 100);
        assert!(scheduler.state.lock().thread_count <= MAX_THREAD_COUNT);
        barrier.wait();
    }
}
