//! The findings of `belay doctor`.

use serde::Serialize;

use crate::output::style::{ERROR, SUCCESS, Styler, WARNING, escape_lines};

#[derive(Default, Serialize)]
pub struct Report {
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    check: Check,
    level: Level,
    message: String,
    fix: Option<String>,
}

/// The subject of a finding. The serialized names are part of the JSON output.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Versions,
    #[serde(rename = "home")]
    StateDirectory,
    Socket,
    Journal,
    #[serde(rename = "watch limit")]
    WatchLimit,
    Workspace,
    #[serde(rename = "disk space")]
    DiskSpace,
    #[serde(rename = "file system")]
    FileSystem,
    Agents,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Warning,
    Problem,
}

impl std::fmt::Display for Check {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::StateDirectory => formatter.pad("state directory"),
            _ => self.serialize(formatter),
        }
    }
}

impl Report {
    pub fn add_ok(&mut self, check: Check, message: impl Into<String>) {
        self.add_finding(check, Level::Ok, message.into(), None);
    }

    pub fn add_warning(
        &mut self,
        check: Check,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.add_finding(check, Level::Warning, message.into(), Some(fix.into()));
    }

    pub fn add_problem(
        &mut self,
        check: Check,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.add_finding(check, Level::Problem, message.into(), Some(fix.into()));
    }

    /// Returns whether there are no problems. Warnings do not count.
    pub fn is_healthy(&self) -> bool {
        self.findings
            .iter()
            .all(|finding| finding.level != Level::Problem)
    }

    /// Formats one line for each finding, with its fix on the next line.
    pub fn format_text(&self, styler: Styler) -> String {
        let mut text = String::new();
        for Finding {
            check,
            level,
            message,
            fix,
        } in &self.findings
        {
            let (style, label) = match level {
                Level::Ok => (SUCCESS, "ok"),
                Level::Warning => (WARNING, "warning"),
                Level::Problem => (ERROR, "problem"),
            };
            let label = styler.apply_style(style, &format!("{label:<7}"));
            text += &format!("{label} {check:<16} {}\n", escape_lines(message));
            if let Some(fix) = fix {
                text += &format!("{:7} {:16} {}\n", "", "", escape_lines(fix));
            }
        }
        text
    }

    fn add_finding(&mut self, check: Check, level: Level, message: String, fix: Option<String>) {
        self.findings.push(Finding {
            check,
            level,
            message,
            fix,
        });
    }
}
