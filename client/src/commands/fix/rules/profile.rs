//! Loads profiles: named, versioned rule sets with options.

use std::path::Path;

use belay_proto::{
    ContentHash, RequestError,
    fix::{Charset, FixProfile, FixRequest, Risk, WriteMode},
};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{parse_yaml, read_input_file};
use crate::{Result, output::Output};

const BUILT_IN_PROFILES: [&str; 3] = [
    include_str!("profiles/datev.yaml"),
    include_str!("profiles/datev-repair.yaml"),
    include_str!("profiles/datev-strict.yaml"),
];

pub struct Profile {
    document: ProfileDocument,
    content_hash: ContentHash,
}

/// The content of a profile file. The field names are the documented keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProfileDocument {
    name: String,
    version: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    requires_datev: bool,
    /// A Table Schema. It is inline, so that the profile's hash covers it.
    schema: Option<serde_json::Map<String, Value>>,
    #[serde(default)]
    options: ProfileOptions,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ProfileOptions {
    accept_risk: Risk,
    write_mode: WriteMode,
    encoding: Option<Charset>,
    strict: bool,
    disabled_rules: Vec<String>,
}

impl Profile {
    /// Returns the built-in profile called `name_or_path`, or else reads that file.
    pub fn load_profile(name_or_path: &Path) -> Result<Self> {
        if let Some(profile) = list_built_in_profiles()
            .find(|profile| name_or_path.as_os_str() == profile.document.name.as_str())
        {
            return Ok(profile);
        }
        let text = read_input_file(name_or_path).map_err(|error| {
            let names = list_built_in_profiles()
                .map(|profile| profile.document.name)
                .join(", ");
            error.with_suggestion(format!(
                "Pass a profile file, or one of the built-in profiles: {names}."
            ))
        })?;
        Self::parse_profile(&text).map_err(|reason| {
            RequestError::invalid_request(format!("invalid profile: {reason}"))
                .with_path(name_or_path)
        })
    }

    /// Returns a request that has only this profile's rules and options.
    pub fn into_request(self) -> FixRequest {
        let ProfileDocument {
            name,
            version,
            requires_datev,
            schema,
            options,
            ..
        } = self.document;
        FixRequest {
            rules: schema.map(|schema| Value::Object(schema).to_string()),
            accept_risk: options.accept_risk,
            write_mode: options.write_mode,
            encoding: options.encoding,
            strict: options.strict,
            profile: Some(FixProfile {
                name,
                version,
                content_hash: self.content_hash,
                requires_datev,
                disabled_rules: options.disabled_rules,
            }),
            ..FixRequest::default()
        }
    }

    fn parse_profile(text: &str) -> Result<Self, String> {
        let document: ProfileDocument = parse_yaml(text).map_err(|error| error.to_string())?;
        for (key, value) in [("name", &document.name), ("version", &document.version)] {
            if value.trim().is_empty() || value.contains(char::is_control) {
                return Err(format!("`{key}` must be one non-empty line"));
            }
        }
        Ok(Self {
            document,
            content_hash: ContentHash(Sha256::digest(text).into()),
        })
    }
}

pub fn print_built_in_profiles(output: Output) {
    let profiles: Vec<Value> = list_built_in_profiles()
        .map(|Profile { document, content_hash }| json!({"name": document.name, "version": document.version, "content_hash": content_hash, "description": document.description}))
        .collect();
    output.print_response(&json!({"profiles": profiles}), || {
        list_built_in_profiles()
            .map(|Profile { document, .. }| {
                format!(
                    "{:<13} version {}  {}\n",
                    document.name, document.version, document.description
                )
            })
            .collect()
    });
}

fn list_built_in_profiles() -> impl Iterator<Item = Profile> {
    BUILT_IN_PROFILES
        .into_iter()
        .map(|text| Profile::parse_profile(text).expect("built-in profiles are valid"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_profile_keeps_version_text() {
        for text in [
            "name: a\nversion: 1.10",
            "\u{feff}{\n\t\"name\": \"a\",\n\t\"version\": 1.10\n}",
        ] {
            assert_eq!(
                Profile::parse_profile(text).unwrap().document.version,
                "1.10"
            );
        }
    }

    #[test]
    fn parse_profile_names_invalid_key() {
        for (text, expected) in [
            ("name: a", "version"),
            ("name: ''\nversion: 1", "name"),
            (
                "name: a\nversion: 1\noptions: {accept_risks: high}",
                "accept_risks",
            ),
            ("name: a\nversion: 1\noptions: {accept_risk: all}", "all"),
        ] {
            let reason = Profile::parse_profile(text).err().unwrap();
            assert!(reason.contains(expected), "{reason}");
        }
    }
}
