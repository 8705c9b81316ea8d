//! Controls a sandbox's daemon through signals and failpoints.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Child,
};

use rustix::process::{Pid, Signal, kill_process};

use super::{Sandbox, wait_until};

impl Sandbox {
    pub fn get_daemon_pid(&self) -> Pid {
        let content = fs::read_to_string(self.state_directory.join("belayd.pid")).unwrap();
        Pid::from_raw(content.trim().parse().unwrap()).unwrap()
    }

    pub fn signal_daemon(&self, signal: Signal) {
        kill_process(self.get_daemon_pid(), signal).unwrap();
    }

    /// Sends `SIGKILL` to the daemon and waits for it to exit.
    pub fn kill_daemon(&self) {
        self.signal_daemon(Signal::KILL);
        self.wait_for_exit();
    }

    /// Waits until the daemon has released its lock on `belayd.pid`.
    pub fn wait_for_exit(&self) {
        let pid_path = self.state_directory.join("belayd.pid");
        wait_until(|| File::open(&pid_path).unwrap().try_lock_shared().is_ok());
    }

    pub(super) fn get_failpoint_directory(&self) -> PathBuf {
        self.state_directory.join("failpoints")
    }

    /// Sets the `action` of `failpoint`, such as `fail`, `die`, `panic` or `pause`.
    pub fn set_failpoint(&self, failpoint: &str, action: &str) {
        fs::write(self.get_failpoint_directory().join(failpoint), action).unwrap();
    }

    pub fn clear_failpoint(&self, failpoint: &str) {
        fs::remove_file(self.get_failpoint_directory().join(failpoint)).unwrap();
    }

    /// Waits until the daemon has paused at `failpoint`.
    pub fn wait_for_failpoint(&self, failpoint: &str) {
        let marker_path = self
            .get_failpoint_directory()
            .join(format!("{failpoint}.reached"));
        wait_until(|| fs::remove_file(&marker_path).is_ok());
    }

    /// Spawns `belay apply`, and returns the client once the daemon has paused at `failpoint`.
    pub fn apply_until_failpoint(&self, failpoint: &str, request: impl ToString) -> Child {
        self.set_failpoint(failpoint, "pause");
        let client = self.spawn_apply(request);
        self.wait_for_failpoint(failpoint);
        client
    }

    /// Applies `request` and kills the daemon at `failpoint`.
    ///
    /// The client is killed first, because it would otherwise restart the daemon immediately.
    pub fn crash_at_failpoint(&self, failpoint: &str, request: impl ToString) {
        self.set_failpoint(failpoint, "pause");
        let mut client = self.spawn_shell_with_input("exec belay apply", request.to_string());
        self.wait_for_failpoint(failpoint);

        client.kill().unwrap();
        client.wait().unwrap();
        self.kill_daemon();
        self.clear_failpoint(failpoint);
    }
}
