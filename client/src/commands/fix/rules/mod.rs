//! Resolves the rules and options of `belay fix` from its flags, a profile and a schema file.

mod profile;
mod schema_file;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use belay_proto::{
    ErrorCode, RequestError,
    fix::{Charset, FixRequest, Risk, WriteMode},
    frame::MAX_PAYLOAD_BYTES,
};
use clap::Args;
use serde::de::DeserializeOwned;

pub use self::profile::print_built_in_profiles;
use self::{profile::Profile, schema_file::SchemaFile};
use crate::Result;

/// The flags that select the rules, and those that override a profile.
#[derive(Args)]
pub struct RuleArgs {
    /// A Table Schema in JSON or YAML whose fields list their `fixes`, or a datapackage.json.
    #[arg(long, value_name = "SCHEMA")]
    rules: Option<PathBuf>,
    /// A built-in profile or a profile file. The other flags override its options.
    #[arg(long, value_name = "NAME|PATH")]
    profile: Option<PathBuf>,
    /// List the built-in profiles.
    #[arg(long)]
    pub list_profiles: bool,
    /// Print a Table Schema that accepts the file, and change nothing.
    #[arg(long, conflicts_with_all = ["rules", "profile", "patches", "strict", "output_path"])]
    pub infer_rules: bool,
    /// Apply patches up to this risk: low, medium or high. On a terminal, prompt for the others [default: low]
    #[arg(long, value_name = "RISK")]
    accept_risk: Option<Risk>,
    /// `preserve` changes only the fixed fields; `canonical` rewrites every field [default: preserve]
    #[arg(long, value_name = "MODE")]
    write_mode: Option<WriteMode>,
    /// The encoding for `canonical`: utf-8 or windows-1252 [default: utf-8, or windows-1252 for DATEV]
    #[arg(long)]
    encoding: Option<Charset>,
    /// Write nothing if a value would still violate a rule, or if there is a warning.
    #[arg(long, overrides_with = "no_strict")]
    strict: bool,
    /// Override a profile's `strict`.
    #[arg(long)]
    no_strict: bool,
}

/// The rules and options for every file of one command.
pub struct FixRules {
    /// A request with the resolved options and the profile's schema.
    pub template: FixRequest,
    schema_file: Option<SchemaFile>,
}

impl RuleArgs {
    /// Reads the profile and the schema file, each only once, since either may be a pipe.
    pub fn load_rules(&self) -> Result<FixRules> {
        let mut template = match &self.profile {
            Some(name_or_path) => Profile::load_profile(name_or_path)?.into_request(),
            None => FixRequest::default(),
        };
        template.accept_risk = self.accept_risk.unwrap_or(template.accept_risk);
        template.write_mode = self.write_mode.unwrap_or(template.write_mode);
        if self.write_mode == Some(WriteMode::Preserve) {
            template.encoding = None;
        }
        template.encoding = self.encoding.or(template.encoding);
        template.strict = self.strict || (template.strict && !self.no_strict);
        template.infer_rules = self.infer_rules;
        Ok(FixRules {
            template,
            schema_file: self
                .rules
                .as_deref()
                .map(SchemaFile::read_file)
                .transpose()?,
        })
    }
}

impl FixRules {
    /// Returns the Table Schema for the CSV file at `csv_path` as JSON text. `--rules` overrides the profile.
    pub fn select_schema(&self, csv_path: &Path) -> Result<Option<String>> {
        match &self.schema_file {
            Some(schema_file) => schema_file.select_schema(csv_path).map(Some),
            None => Ok(self.template.rules.clone()),
        }
    }
}

/// Reads up to one byte more than a request can contain, so that an oversized file is rejected and not truncated.
pub fn read_input_file(path: &Path) -> Result<String> {
    File::open(path)
        .and_then(|file| io::read_to_string(file.take(MAX_PAYLOAD_BYTES as u64 + 1)))
        .map_err(|error| {
            RequestError::new(ErrorCode::Usage, format!("cannot read the file: {error}"))
                .with_path(path)
        })
}

/// Parses YAML or JSON. Unquoted values such as `NO` and `007` remain strings.
fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options)
}
