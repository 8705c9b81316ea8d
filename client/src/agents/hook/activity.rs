//! The time of each agent's last hook, for `belay doctor`. It is the modification time of an empty file.

use std::{fs::File, io, os::unix::fs::OpenOptionsExt, path::PathBuf, time::SystemTime};

use belay_proto::{StateDirectory, Timestamp};

use crate::agents::Agent;

pub fn record_hook_time(agent: Agent) -> io::Result<()> {
    File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(get_marker_path(agent)?)?
        .set_modified(SystemTime::now())
}

/// Returns `None` if no hook of `agent` has fired.
pub fn read_hook_time(agent: Agent) -> Option<Timestamp> {
    let time = get_marker_path(agent)
        .ok()?
        .metadata()
        .ok()?
        .modified()
        .ok()?;
    jiff::Timestamp::try_from(time).ok().map(Into::into)
}

fn get_marker_path(agent: Agent) -> io::Result<PathBuf> {
    Ok(StateDirectory::from_env()?
        .path
        .join(format!("last-hook-{}", agent.get_name())))
}
