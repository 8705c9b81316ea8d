//! CSV fixes: the request and its response.

mod audit;
mod input;
mod patch;
mod profile;
mod report;

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{
    Deserialize, Serialize,
    de::{IntoDeserializer, value},
};

pub use self::{audit::*, input::*, patch::*, profile::*, report::*};
use crate::{ContentHash, FsPath, response::WriteResponse};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FixRequest {
    pub path: FsPath,
    /// Whether `path` is a temporary copy of the client's standard input.
    pub is_stdin: bool,
    pub input: InputOptions,
    pub destination: Destination,
    /// A Table Schema as JSON text.
    pub rules: Option<String>,
    pub profile: Option<FixProfile>,
    /// Whether the response is to include a Table Schema that accepts the file.
    pub infer_rules: bool,
    /// A patch list as JSON text.
    pub patches: Option<String>,
    pub accept_risk: Risk,
    /// The user's answer for each group of patches. An answer overrides `accept_risk`.
    pub approvals: Vec<(PatchGroup, bool)>,
    /// The user's answers for single patches, by row number. An answer overrides `approvals`.
    pub patch_approvals: BTreeMap<u64, Vec<PatchApproval>>,
    /// The only group whose patches the report lists, so that other groups do not use up its limit.
    pub listed_group: Option<PatchGroup>,
    pub write_mode: WriteMode,
    pub encoding: Option<Charset>,
    /// Whether any remaining violation or warning fails the request.
    pub strict: bool,
    pub dry_run: bool,
    pub allow: Vec<crate::GuardKind>,
    /// The hash of the file version that `approvals` refers to. Any other version is rejected.
    pub content_hash: Option<ContentHash>,
}

impl FixRequest {
    /// Returns the user's answer for `patch` or else for its group, or else whether its risk is accepted.
    pub fn is_patch_accepted(&self, patch: &CsvPatch) -> bool {
        let row_approvals = self
            .patch_approvals
            .get(&patch.row_no)
            .into_iter()
            .flatten();
        row_approvals
            .filter(|approval| approval.field == patch.field)
            .map(|approval| (&approval.group, approval.is_approved))
            .chain(
                self.approvals
                    .iter()
                    .map(|(group, is_approved)| (group, *is_approved)),
            )
            .find(|(group, _)| group.contains_patch(patch))
            .map_or(patch.risk <= self.accept_risk, |(_, is_approved)| {
                is_approved
            })
    }

    /// Returns whether the run is recorded in the journal if it writes a file.
    pub fn is_journaled(&self) -> bool {
        !self.dry_run && !matches!(self.destination, Destination::Spool(_))
    }
}

/// Where a fix writes its result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Destination {
    #[default]
    InPlace,
    File(FsPath),
    /// An existing temporary file, which the client copies to its standard output. Nothing is journaled.
    Spool(FsPath),
}

/// The user's answer for the patch of `group` in `field` of one row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PatchApproval {
    pub group: PatchGroup,
    pub field: String,
    pub is_approved: bool,
}

impl PatchGroup {
    pub fn contains_patch(&self, patch: &CsvPatch) -> bool {
        self.operation == patch.operation
            && self.risk == patch.risk
            && self.rule_code == patch.rule_code
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteMode {
    #[default]
    Preserve,
    Canonical,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Charset {
    #[serde(rename = "utf-8", alias = "utf8")]
    Utf8,
    #[serde(rename = "windows-1252", alias = "cp1252")]
    Windows1252,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FixResponse {
    pub written: WriteResponse,
    /// Set if the fix recorded a change.
    pub run_id: Option<String>,
    pub checksum_before: Option<ContentHash>,
    /// `None` in the response to a resent request.
    pub detected: Option<DetectedFormat>,
    pub report: FixReport,
    /// A Table Schema as JSON text, if `infer_rules` was set.
    pub inferred_rules: Option<String>,
}

/// Implements `FromStr` and `Display` with each enum's serde names.
macro_rules! impl_name_conversions {
    ($($enum_type:ty),*) => {$(
        impl FromStr for $enum_type {
            type Err = value::Error;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                Self::deserialize(name.trim().to_lowercase().into_deserializer())
            }
        }

        impl fmt::Display for $enum_type {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.serialize(formatter)
            }
        }
    )*};
}

impl_name_conversions!(Risk, Operation, WriteMode, Charset, PatchStatus);

impl From<WriteResponse> for FixResponse {
    fn from(written: WriteResponse) -> Self {
        Self {
            written,
            ..Self::default()
        }
    }
}
