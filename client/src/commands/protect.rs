//! `belay protect`.

use std::{path::PathBuf, process::ExitCode};

use belay_proto::protection::ProtectRequest;
use clap::Args;

use crate::{
    Result,
    daemon::send_request,
    output::{Output, style::escape_line},
};

/// Always store these paths, even if they are large or ignored.
///
/// The command returns when their content is stored. `.belayignore` takes precedence.
#[derive(Args)]
pub struct Protect {
    /// Files or directories. Without any, the protected paths are listed.
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Apply the default rules to these paths again.
    #[arg(long, requires = "paths")]
    remove: bool,
}

impl Protect {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let response = send_request(ProtectRequest {
            paths: self.paths.into_iter().map(Into::into).collect(),
            remove: self.remove,
        })?;

        output.print_warnings(&response.warnings);
        output.print_response(&response, || {
            if response.paths.is_empty() {
                return "The default rules apply to every path.\n".into();
            }
            response
                .paths
                .iter()
                .map(|path| format!("Always stored: {}\n", escape_line(&path.to_string())))
                .collect()
        });
        Ok(ExitCode::SUCCESS)
    }
}
