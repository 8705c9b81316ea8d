//! Installation of the daemon as a systemd or launchd user service.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use belay_proto::{FsPath, RequestError, StateDirectory};
use serde::Serialize;

use super::{build_daemon_error, process};
use crate::{Result, agents::LaunchCommand, user};

const SOCKET_TEMPLATE: &str = include_str!("../../../packaging/systemd/belay.socket");
const UNIT_TEMPLATE: &str = include_str!("../../../packaging/systemd/belay.service");
const PLIST_TEMPLATE: &str = include_str!("../../../packaging/launchd/belay.daemon.plist");
/// The executable path in the templates, which installation replaces.
const TEMPLATE_EXECUTABLE: &str = "/usr/bin/belayd";
/// The socket path in the socket template, which installation replaces if `BELAY_HOME` is set.
const TEMPLATE_SOCKET_PATH: &str = "%h/.local/state/belay/belay.sock";
/// The capacity of `sockaddr_un` on Linux.
const MAX_SOCKET_PATH_BYTES: usize = 107;

/// The files that a service manager needs, and the commands that control the service.
pub struct ServiceDefinition {
    pub files: Vec<ServiceFile>,
    /// A command that fails if the service manager is unavailable.
    probe_command: Vec<String>,
    start_commands: Vec<Vec<String>>,
    stop_command: Vec<String>,
}

#[derive(Serialize)]
pub struct ServiceFile {
    pub path: FsPath,
    pub content: String,
}

impl ServiceDefinition {
    /// Builds the definition for this platform's service manager.
    pub fn new(state_directory: &StateDirectory) -> Result<Self> {
        let launch_command = LaunchCommand::new()?;
        let sibling = Path::new(&launch_command.program).with_file_name("belayd");
        let executable = if sibling.exists() {
            sibling
        } else {
            process::find_daemon_executable()
        };
        if !executable.is_absolute() {
            return Err(RequestError::invalid_request(
                "belayd is not in the same directory as belay",
            )
            .with_suggestion("Install belay and belayd together."));
        }

        let executable = executable.to_string_lossy();
        let belay_home = launch_command.belay_home.as_deref();
        if cfg!(target_os = "macos") {
            Self::for_launchd(&executable, belay_home)
        } else {
            Self::for_systemd(&executable, belay_home, state_directory)
        }
    }

    /// Installs and starts the service, replacing a running daemon. On failure, restarts that daemon.
    pub fn install_service(&self, state_directory: &StateDirectory) -> Result<()> {
        run_service_command(&self.probe_command).map_err(|error| {
            error.with_suggestion(
                "Nothing was changed. Without a service, any command starts the daemon.",
            )
        })?;
        state_directory.create_directory()?;
        let was_running = process::is_daemon_running(state_directory);

        let start_lock = process::acquire_start_lock(state_directory)?;
        let result = self.write_files_and_start(state_directory);
        drop(start_lock);

        // A failed installation must not leave the workspaces unwatched.
        if result.is_err() {
            self.uninstall_service().ok();
            if was_running {
                process::start_daemon(state_directory).ok();
            }
        }
        result
    }

    /// Stops the service and removes its files. Does nothing if it is not installed.
    pub fn uninstall_service(&self) -> Result<()> {
        let installed_files: Vec<_> = self
            .files
            .iter()
            .filter(|file| file.path.exists())
            .collect();
        if installed_files.is_empty() {
            return Ok(());
        }

        // The stop command fails if the service is not loaded.
        run_service_command(&self.stop_command).ok();
        for file in installed_files {
            fs::remove_file(&*file.path)
                .map_err(|error| RequestError::from(error).with_path(&*file.path))?;
        }
        run_service_command(&self.probe_command).ok();
        Ok(())
    }

    fn write_files_and_start(&self, state_directory: &StateDirectory) -> Result<()> {
        self.uninstall_service()?;
        for ServiceFile { path, content } in &self.files {
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path.0, content))
                .map_err(|error| RequestError::from(error).with_path(&path.0))?;
        }

        process::stop_daemon(state_directory)?;
        self.start_commands
            .iter()
            .try_for_each(|command| run_service_command(command))
    }

    fn for_systemd(
        executable: &str,
        belay_home: Option<&str>,
        state_directory: &StateDirectory,
    ) -> Result<Self> {
        let socket_path_bytes = state_directory.get_socket_path().as_os_str().len();
        if socket_path_bytes > MAX_SOCKET_PATH_BYTES {
            let message = format!(
                "the socket path is too long for systemd: {socket_path_bytes} bytes, limit {MAX_SOCKET_PATH_BYTES}"
            );
            return Err(RequestError::invalid_request(message)
                .with_suggestion("Set BELAY_HOME to a shorter path."));
        }
        if executable.contains(['"', '\'', '\\']) {
            return Err(RequestError::invalid_request(
                "systemd rejects executable paths with a quote or a backslash",
            )
            .with_path(executable));
        }

        let escape_specifiers = |text: &str| text.replace('%', "%%");
        let quote = |text: &str| {
            format!(
                "\"{}\"",
                escape_specifiers(text)
                    .replace('\\', r"\\")
                    .replace('"', "\\\"")
            )
        };
        let mut exec_start = quote(executable);
        let mut socket_path = TEMPLATE_SOCKET_PATH.to_owned();
        if let Some(belay_home) = belay_home {
            exec_start += &format!(
                "\nEnvironment={}",
                quote(&format!("BELAY_HOME={belay_home}"))
            );
            socket_path = escape_specifiers(belay_home) + "/belay.sock";
        }

        let unit_directory =
            user::get_config_directory(&user::get_home_directory()?).join("systemd/user");
        let build_command = |arguments: &str| split_words(&format!("systemctl --user {arguments}"));
        Ok(Self {
            files: vec![
                ServiceFile {
                    path: unit_directory.join("belay.socket").into(),
                    content: SOCKET_TEMPLATE.replace(TEMPLATE_SOCKET_PATH, &socket_path),
                },
                ServiceFile {
                    path: unit_directory.join("belay.service").into(),
                    content: UNIT_TEMPLATE.replace(TEMPLATE_EXECUTABLE, &exec_start),
                },
            ],
            probe_command: build_command("daemon-reload"),
            start_commands: vec![
                build_command("daemon-reload"),
                build_command("enable --now belay.socket belay.service"),
            ],
            stop_command: build_command("disable --now belay.socket belay.service"),
        })
    }

    fn for_launchd(executable: &str, belay_home: Option<&str>) -> Result<Self> {
        let escape_xml = |text: &str| {
            text.replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
        };
        let mut content = PLIST_TEMPLATE.replace(TEMPLATE_EXECUTABLE, &escape_xml(executable));
        if let Some(belay_home) = belay_home.map(escape_xml) {
            content = content.replace(
                "<dict/>",
                &format!("<dict><key>BELAY_HOME</key><string>{belay_home}</string></dict>"),
            );
        }

        let path = user::get_home_directory()?.join("Library/LaunchAgents/belay.daemon.plist");
        let domain = format!("gui/{}", rustix::process::getuid().as_raw());
        let mut start_command = split_words(&format!("launchctl bootstrap {domain}"));
        start_command.push(path.to_string_lossy().into());

        Ok(Self {
            files: vec![ServiceFile {
                path: path.into(),
                content,
            }],
            probe_command: split_words(&format!("launchctl print {domain}")),
            start_commands: vec![start_command],
            stop_command: split_words(&format!("launchctl bootout {domain}/belay.daemon")),
        })
    }
}

fn run_service_command(command: &[String]) -> Result<()> {
    let cause = match Command::new(&command[0])
        .args(&command[1..])
        .stdin(Stdio::null())
        .output()
    {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    Err(build_daemon_error(format!(
        "`{}` failed: {cause}",
        command.join(" ")
    )))
}

fn split_words(line: &str) -> Vec<String> {
    line.split(' ').map(Into::into).collect()
}
