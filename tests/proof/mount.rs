//! Temporary file system mounts.

use std::path::{Path, PathBuf};

use crate::support::*;

/// A mounted file system. Dropping it stops the daemon and unmounts `mount_point`.
pub struct Mount<'a> {
    sandbox: &'a Sandbox,
    mount_point: PathBuf,
}

impl<'a> Mount<'a> {
    pub fn new(sandbox: &'a Sandbox, mount_arguments: &str, mount_point: &Path) -> Self {
        run_outside_workspace(
            sandbox,
            &format!(
                "mkdir -p {mount_point}; mount {mount_arguments} {mount_point}",
                mount_point = mount_point.display()
            ),
        );
        Self {
            sandbox,
            mount_point: mount_point.into(),
        }
    }
}

impl Drop for Mount<'_> {
    fn drop(&mut self) {
        self.sandbox
            .build_command(BELAY_PATH)
            .current_dir("/")
            .args(["daemon", "stop"])
            .output()
            .ok();
        self.sandbox
            .build_command("umount")
            .current_dir("/")
            .arg("--lazy")
            .arg(&self.mount_point)
            .output()
            .ok();
    }
}

/// Runs `script` in the sandbox's temporary directory, so that it keeps no mount busy.
pub fn run_outside_workspace(sandbox: &Sandbox, script: &str) {
    let output = sandbox
        .build_command("sh")
        .current_dir(&sandbox.temp_directory)
        .args(["-ec", script])
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
}
