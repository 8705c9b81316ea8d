//! Checks the path of a report, and replaces the file there atomically.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, Read},
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

use belay_proto::{ErrorCode, RequestError};

use super::{csv, html, json};
use crate::Result;

#[derive(Clone, Copy)]
pub enum ReportFormat {
    Csv,
    Json,
    Html,
}

pub struct Destination {
    /// Absolute, and without symlinks.
    path: PathBuf,
    format: ReportFormat,
}

impl Destination {
    pub fn resolve_path<'a>(
        path: &Path,
        protected_paths: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self> {
        let format = match path
            .extension()
            .unwrap_or_default()
            .to_ascii_lowercase()
            .to_str()
        {
            Some("csv") => ReportFormat::Csv,
            Some("json") => ReportFormat::Json,
            Some("html" | "htm") => ReportFormat::Html,
            _ => {
                return Err(build_path_error(
                    path,
                    "the --report path must end in .csv, .json or .html",
                ));
            }
        };
        let destination = Self {
            path: resolve_symlinks(path)?,
            format,
        };
        for protected_path in protected_paths {
            destination.reject_protected_path(protected_path)?;
        }
        destination.check_existing_file()?;
        Ok(destination)
    }

    /// Fails if the report would be written to `protected_path`, which need not exist.
    pub fn reject_protected_path(&self, protected_path: &Path) -> Result<()> {
        if resolve_symlinks(protected_path).is_ok_and(|path| path == self.path) {
            return Err(build_path_error(
                &self.path,
                "--report names an input or output file of the fix",
            ));
        }
        Ok(())
    }

    /// Creates an anonymous file beside the report, which also proves that its directory is writable.
    pub fn create_spool(&self) -> Result<File> {
        tempfile::tempfile_in(self.get_directory()).map_err(|error| self.convert_error(error))
    }

    pub fn write_atomically(
        &self,
        write_content: impl FnOnce(ReportFormat, &mut BufWriter<&File>) -> io::Result<()>,
    ) -> Result<()> {
        // The fix can have created a file at this path, such as a part of a split file.
        let permissions = self.check_existing_file()?;
        let write_file = || {
            let file = tempfile::Builder::new()
                .permissions(permissions)
                .tempfile_in(self.get_directory())?;
            let mut writer = BufWriter::new(file.as_file());
            write_content(self.format, &mut writer)?;
            writer.into_inner()?.sync_all()?;
            file.persist(&self.path)?;
            Ok(())
        };
        write_file().map_err(|error| self.convert_error(error))
    }

    pub fn convert_error(&self, error: io::Error) -> RequestError {
        let message = format!("cannot write the report: {error}");
        RequestError {
            message,
            ..error.into()
        }
        .with_path(&self.path)
    }

    /// Fails unless the path is absent, or is a writable file that is empty or a report. Returns the permissions to use.
    fn check_existing_file(&self) -> Result<Permissions> {
        let metadata = match fs::symlink_metadata(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Permissions::from_mode(0o666));
            }
            result => result.map_err(|error| self.convert_error(error))?,
        };
        let signature = match self.format {
            ReportFormat::Csv => csv::SIGNATURE,
            ReportFormat::Json => json::SIGNATURE,
            ReportFormat::Html => html::SIGNATURE,
        };
        let mut prefix = Vec::new();
        if metadata.is_file() {
            File::options()
                .read(true)
                .write(true)
                .open(&self.path)
                .and_then(|file| file.take(signature.len() as u64).read_to_end(&mut prefix))
                .map_err(|error| self.convert_error(error))?;
            if prefix.is_empty() || prefix == signature.as_bytes() {
                return Ok(metadata.permissions());
            }
        }
        Err(build_path_error(
            &self.path,
            "the --report path exists and is not an earlier report, so it is not replaced",
        ))
    }

    fn get_directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

/// Makes `path` absolute, and resolves its symlinks. If it does not exist, resolves those of its parent, if possible.
fn resolve_symlinks(path: &Path) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    let resolve_parent = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    Ok(path
        .canonicalize()
        .ok()
        .or_else(resolve_parent)
        .unwrap_or(path))
}

fn build_path_error(path: &Path, message: &str) -> RequestError {
    RequestError::new(ErrorCode::Usage, message).with_path(path)
}
