//! The part of a fix profile that the daemon needs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ContentHash;

/// A profile's identity and rule selection. The client resolves its other options into the request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FixProfile {
    pub name: String,
    pub version: String,
    /// The hash of the profile's text.
    pub content_hash: ContentHash,
    /// Whether a file without a DATEV header is an error.
    pub requires_datev: bool,
    /// Rule codes or field names.
    pub disabled_rules: Vec<String>,
}

/// Formats the profile as the audit log records it.
impl fmt::Display for FixProfile {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "name={} version={} content_hash={}",
            self.name, self.version, self.content_hash
        )?;
        if !self.disabled_rules.is_empty() {
            write!(
                formatter,
                " disabled_rules={}",
                self.disabled_rules.join(",")
            )?;
        }
        Ok(())
    }
}
