//! Detects a prompt that two hooks receive, such as the user's and the project's. A second undo would revert another turn.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::{FileExt, OpenOptionsExt},
    time::{Duration, SystemTime},
};

use belay_proto::StateDirectory;
use serde_json::Value;
use sha2::{Digest, Sha256};

const FILE_NAME: &str = "last-chat-command";
/// The maximum time between the start or the end of one hook and the start of its duplicate.
const DUPLICATE_INTERVAL: Duration = Duration::from_secs(2);
/// The payload fields, besides a turn ID, that differ when the user repeats a prompt.
const UNIQUE_FIELDS: [&str; 2] = ["timestamp", "message_id"];

/// The hash of a prompt's payload. A file in the state directory holds that of the last command.
pub struct PromptMarker(Vec<u8>);

impl PromptMarker {
    /// Returns `None` if a repeated prompt would have the same `payload`.
    pub fn new(payload: &Value, has_turn_id: bool) -> Option<Self> {
        (has_turn_id || UNIQUE_FIELDS.iter().any(|field| !payload[field].is_null()))
            .then(|| Self(Sha256::digest(payload.to_string()).to_vec()))
    }

    /// Stores the hash, and returns whether another hook has just stored the same one.
    pub fn is_duplicate(&self) -> bool {
        self.exchange_hash().unwrap_or(false)
    }

    /// Restarts the interval, for an agent that runs its hooks in sequence.
    pub fn refresh(&self) {
        self.exchange_hash().ok();
    }

    fn exchange_hash(&self) -> io::Result<bool> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(StateDirectory::from_env()?.path.join(FILE_NAME))?;
        file.lock()?;
        let age = SystemTime::now().duration_since(file.metadata()?.modified()?);
        let mut previous_hash = Vec::new();
        file.read_to_end(&mut previous_hash)?;
        file.write_all_at(&self.0, 0)?;
        Ok(previous_hash == self.0 && age.unwrap_or_default() < DUPLICATE_INTERVAL)
    }
}
