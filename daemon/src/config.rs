//! The settings in `config.toml`.

use std::{
    fs, io,
    num::NonZero,
    path::{Path, PathBuf},
    time::Duration,
};

use belay_journal::RetentionPolicy;
use belay_platform::{IoError, IoResultExt};
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, de::Error};

/// A smaller `max_store` is a mistake: a user who writes 500 means megabytes, and would lose all history.
const MIN_STORE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub keep_days: u32,
    pub keep_versions: NonZero<usize>,
    #[serde(deserialize_with = "deserialize_byte_size")]
    pub max_store: u64,
    pub require_hash: bool,
    pub safe_ai_edits: GuardMode,
    pub ask_first: bool,
}

/// What happens to an edit that violates a guard.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuardMode {
    /// Reject or revert the edit.
    On,
    /// Apply the edit, warn, and record the event.
    Observe,
    Off,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Read(#[from] IoError),
    #[error("{}: {}", path.display(), source.to_string().trim_end())]
    Parse {
        path: PathBuf,
        source: toml::de::Error,
    },
}

/// The current settings, which can be reloaded while the daemon runs.
pub struct SharedConfig {
    path: PathBuf,
    current: Mutex<Config>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            keep_days: 30,
            keep_versions: const { NonZero::new(10).unwrap() },
            max_store: 5 << 30,
            require_hash: false,
            safe_ai_edits: GuardMode::On,
            ask_first: true,
        }
    }
}

impl Config {
    /// Returns the defaults if there is no file at `path`.
    pub fn read_file(path: &Path) -> Result<Self, ConfigError> {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            result => result.with_path_context("read", path)?,
        };
        toml::from_str(&text).map_err(|source| ConfigError::Parse {
            path: path.into(),
            source,
        })
    }

    pub fn get_retention_policy(&self) -> RetentionPolicy {
        RetentionPolicy {
            max_age: Duration::from_hours(u64::from(self.keep_days) * 24),
            min_version_count: self.keep_versions.get(),
        }
    }
}

impl SharedConfig {
    pub fn from_file(path: &Path) -> Result<Self, ConfigError> {
        Ok(Self {
            path: path.into(),
            current: Config::read_file(path)?.into(),
        })
    }

    pub fn get_current(&self) -> Config {
        *self.current.lock()
    }

    /// Reads the file again. After an error the previous settings stay in effect.
    pub fn reload_file(&self) -> Result<(), ConfigError> {
        *self.current.lock() = Config::read_file(&self.path)?;
        Ok(())
    }
}

/// Accepts a number of bytes, or text such as `"5 GiB"`.
fn deserialize_byte_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let size = match toml::Value::deserialize(deserializer)? {
        toml::Value::Integer(bytes) => u64::try_from(bytes).ok(),
        toml::Value::String(text) => parse_size::parse_size(text).ok(),
        _ => None,
    };
    size.filter(|size| *size >= MIN_STORE_BYTES)
        .ok_or_else(|| D::Error::custom(r#"expected a size of at least 1 MiB, such as "5 GiB""#))
}
