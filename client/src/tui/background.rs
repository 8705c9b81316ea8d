//! Requests that run on another thread, so that a slow one never blocks the keyboard.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::Duration,
};

use super::Input;
use crate::{Result, daemon::Connection};

type Job<T> = Box<dyn FnOnce(&mut Connection) -> Result<T> + Send>;

/// A thread with its own connection. A new job supersedes all earlier ones.
pub struct Worker<T> {
    job_sender: Sender<(u64, Job<T>)>,
    result_receiver: Receiver<(u64, Result<T>)>,
    latest_job_id: u64,
    pub is_running: bool,
}

impl<T: Send + 'static> Worker<T> {
    /// Starts the thread, which sends [`Input::JobFinished`] to `input_sender` after each job.
    pub fn spawn_thread(input_sender: Sender<Input>) -> Result<Self> {
        let mut connection = Connection::open()?;
        let (job_sender, job_receiver) = mpsc::channel::<(u64, Job<T>)>();
        let (result_sender, result_receiver) = mpsc::channel();
        thread::spawn(move || {
            while let Ok(first) = job_receiver.recv() {
                let (job_id, job) = job_receiver.try_iter().last().unwrap_or(first);
                // The receivers are dropped only when the dashboard exits.
                result_sender.send((job_id, job(&mut connection))).ok();
                input_sender.send(Input::JobFinished).ok();
            }
        });
        Ok(Self {
            job_sender,
            result_receiver,
            latest_job_id: 0,
            is_running: false,
        })
    }

    pub fn start_job(&mut self, job: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static) {
        self.latest_job_id += 1;
        self.is_running = self
            .job_sender
            .send((self.latest_job_id, Box::new(job)))
            .is_ok();
    }

    /// Returns the result of the latest job, if it arrives within `timeout`.
    pub fn take_result(&mut self, timeout: Duration) -> Option<Result<T>> {
        while self.is_running {
            let (job_id, result) = self.result_receiver.recv_timeout(timeout).ok()?;
            if job_id == self.latest_job_id {
                self.is_running = false;
                return Some(result);
            }
        }
        None
    }
}
