//! Keeps the background jobs in a file, so that a restarted daemon continues to follow them.
//!
//! The file has no prompts, which only the journal stores. It is not synced, because no job outlives a power failure.

use std::{
    fs,
    path::{Path, PathBuf},
};

use belay_journal::ChangeInfo;
use belay_platform::{
    allow_missing,
    process::{Pid, read_boot_id},
};
use belay_proto::FsPath;
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "background-jobs";

#[derive(Serialize, Deserialize)]
pub struct SavedJob {
    pub scope_id: u64,
    pub info: ChangeInfo,
    /// Each path, and whether it includes its descendants.
    pub write_set: Option<Vec<(FsPath, bool)>>,
    /// The start time and the pid of each member.
    pub member_ids: Vec<(u64, Pid)>,
    pub session_ids: Vec<Pid>,
}

pub struct JobFile {
    path: PathBuf,
    boot_id: Option<String>,
    /// The current content of the file. Empty if there is none.
    content: Vec<u8>,
}

impl JobFile {
    /// Returns the file in `state_directory`, and the jobs that it has from the current boot.
    pub fn load_jobs(state_directory: &Path) -> (Self, Vec<SavedJob>) {
        let path = state_directory.join(FILE_NAME);
        // A missing or truncated file has no jobs.
        let content = fs::read(&path).unwrap_or_default();
        let boot_id = read_boot_id();
        let jobs = bincode::serde::decode_from_slice::<(Option<String>, Vec<SavedJob>), _>(
            &content,
            bincode::config::standard(),
        )
        .ok()
        .filter(|((saved_boot_id, _), _)| *saved_boot_id == boot_id)
        .map_or_default(|((_, jobs), _)| jobs);
        (
            Self {
                path,
                boot_id,
                content,
            },
            jobs,
        )
    }

    /// Writes `jobs` if they have changed. A failure is only logged: after a restart, their writes count as the user's.
    pub fn save_jobs(&mut self, jobs: &[SavedJob]) {
        let content = match jobs {
            [] => Vec::new(),
            _ => bincode::serde::encode_to_vec((&self.boot_id, jobs), bincode::config::standard())
                .expect("a job is serializable"),
        };
        if content == self.content {
            return;
        }
        // Truncating or replacing the file would make ext4 flush it.
        let result = allow_missing(fs::remove_file(&self.path)).and_then(|_| match jobs {
            [] => Ok(()),
            _ => fs::write(&self.path, &content),
        });
        match result {
            Ok(()) => self.content = content,
            Err(error) => tracing::debug!(%error, "cannot save the background jobs"),
        }
    }
}
