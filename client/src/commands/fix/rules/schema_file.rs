//! Reads the file of `--rules`: a Table Schema, a Data Resource or a Data Package, in JSON or YAML.

use std::{
    fs,
    path::{Path, PathBuf},
    slice,
};

use belay_proto::RequestError;
use itertools::Itertools;
use serde_json::Value;

use super::{parse_yaml, read_input_file};
use crate::Result;

pub struct SchemaFile {
    path: PathBuf,
    document: Value,
}

impl SchemaFile {
    /// Parses the file at `path`. Without a JSON or YAML extension, it is JSON if it starts with `{`.
    pub fn read_file(path: &Path) -> Result<Self> {
        let text = read_input_file(path)?;
        let text = text.trim_start_matches('\u{feff}');
        let is_json = match path.extension().and_then(|extension| extension.to_str()) {
            Some("json") => true,
            Some("yaml" | "yml") => false,
            _ => text.trim_start().starts_with('{'),
        };
        let document = if is_json {
            serde_json::from_str(text).map_err(|error| error.to_string())
        } else {
            parse_yaml(text).map_err(|error| error.to_string())
        };
        let document = document.map_err(|reason| {
            RequestError::invalid_request(format!("invalid Table Schema: {reason}")).with_path(path)
        })?;
        Ok(Self {
            path: path.into(),
            document,
        })
    }

    /// Returns the Table Schema for the CSV file at `csv_path`, as JSON text.
    pub fn select_schema(&self, csv_path: &Path) -> Result<String> {
        let resource = match self.document["resources"].as_array() {
            Some(resources) => self.select_resource(resources, csv_path)?,
            None if self.document.get("schema").is_some() => &self.document,
            None => return Ok(self.document.to_string()),
        };
        match &resource["schema"] {
            Value::String(location) if location.contains("://") => Err(self.build_error(format!(
                "the schema of the resource {} is a URL, which belay does not download",
                describe_resource(resource)
            ))),
            Value::String(location) => Ok(Self::read_file(&self.resolve_path(location))?
                .document
                .to_string()),
            Value::Null => Err(self.build_error(format!(
                "the resource {} has no schema",
                describe_resource(resource)
            ))),
            schema => Ok(schema.to_string()),
        }
    }

    /// Returns the resource whose `path` is `csv_path`. If there is none, the candidates are the
    /// resources with the same file name, or else the package's only resource.
    fn select_resource<'a>(&self, resources: &'a [Value], csv_path: &Path) -> Result<&'a Value> {
        let filter_resources = |matches_path: &dyn Fn(&str) -> bool| -> Vec<&Value> {
            resources
                .iter()
                .filter(|resource| list_paths(resource).any(matches_path))
                .collect()
        };
        let real_path = fs::canonicalize(csv_path).ok();
        let mut candidates = filter_resources(&|path| {
            real_path.is_some() && fs::canonicalize(self.resolve_path(path)).ok() == real_path
        });
        if candidates.is_empty() {
            candidates =
                filter_resources(&|path| Path::new(path).file_name() == csv_path.file_name());
        }

        let csv_name = csv_path.display();
        match (&candidates[..], resources) {
            (&[resource], _) | ([], [resource]) => Ok(resource),
            ([], []) => Err(self.build_error("the package has no resources".into())),
            ([], _) => Err(self.build_error(format!(
                "no resource has the path of {csv_name}; the resources are {}",
                resources.iter().map(describe_resource).join(", ")
            ))),
            _ => Err(self.build_error(format!(
                "the resource for {csv_name} is ambiguous: {}",
                candidates.into_iter().map(describe_resource).join(", ")
            ))),
        }
    }

    /// Resolves `relative_path` against the directory of this file.
    fn resolve_path(&self, relative_path: &str) -> PathBuf {
        self.path.with_file_name(relative_path)
    }

    fn build_error(&self, message: String) -> RequestError {
        RequestError::invalid_request(message).with_path(&self.path)
    }
}

/// Returns the `path` of `resource`, which is a string or, for data in several files, an array.
fn list_paths(resource: &Value) -> impl Iterator<Item = &str> {
    let path = &resource["path"];
    path.as_array()
        .map_or(slice::from_ref(path), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}

fn describe_resource(resource: &Value) -> String {
    format!(
        "`{}` ({})",
        resource["name"].as_str().unwrap_or_default(),
        list_paths(resource).join(", ")
    )
}
