//! Reads the git settings that affect ignore rules from git's configuration files.

use std::{
    env,
    path::{Path, PathBuf},
};

use gix_config::{
    File, Source,
    file::{Metadata, includes, init},
    path::interpolate,
};

use crate::workspace::git;

/// The effective ignore settings of one work tree.
pub struct IgnoreConfig {
    /// `core.ignoreCase`.
    pub ignore_case: bool,
    /// `core.excludesFile` or its default, then `info/exclude`: in order of increasing precedence.
    pub exclude_files: Vec<PathBuf>,
}

impl IgnoreConfig {
    /// Loads the settings of `work_tree`.
    ///
    /// If `work_tree` has no `.git`, only the system's and the user's settings apply.
    pub fn load_for_work_tree(work_tree: &Path) -> Self {
        let home_directory = env::home_dir();
        let interpolation = interpolate::Context {
            home_dir: home_directory.as_deref(),
            ..Default::default()
        };
        let directories = git::find_git_directories(work_tree);
        let git_directory = directories
            .as_ref()
            .map(|directories| directories.git_directory.as_path());
        let common_directory = directories
            .as_ref()
            .map(|directories| directories.common_directory.as_path());

        let head =
            git_directory.and_then(|git_directory| git::read_trimmed(&git_directory.join("HEAD")));
        let conditions = includes::conditional::Context {
            git_dir: git_directory,
            current_dir: Some(work_tree),
            branch_name: head
                .as_deref()
                .and_then(|head| head.strip_prefix("ref: ")?.try_into().ok()),
            hostname: Some(&includes::conditional::hostname),
        };
        let includes = includes::Options::follow(interpolation, conditions);
        let read_config = |files: &[(Source, PathBuf)]| {
            let files = files.iter().filter(|(_, path)| path.is_file());
            let options = init::Options {
                includes,
                lossy: true,
                ignore_io_errors: true,
            };
            File::from_paths_metadata(
                files.map(|(source, path)| Metadata::from(*source).at(path)),
                options,
            )
            .inspect_err(
                |error| tracing::warn!(?work_tree, %error, "cannot parse the git configuration"),
            )
            .unwrap_or_default()
            .unwrap_or_default()
        };

        let mut files: Vec<_> = [Source::System, Source::Git, Source::User]
            .into_iter()
            .filter_map(|source| {
                Some((
                    source,
                    source.storage_location(&mut |name| env::var_os(name))?,
                ))
            })
            .chain(
                common_directory
                    .iter()
                    .map(|common_directory| (Source::Local, common_directory.join("config"))),
            )
            .collect();
        let mut config = read_config(&files);
        if is_enabled(&config, "extensions.worktreeConfig") {
            files.extend(
                git_directory
                    .iter()
                    .map(|git_directory| (Source::Worktree, git_directory.join("config.worktree"))),
            );
            config = read_config(&files);
        }

        let excludes_file = match config.path("core.excludesFile") {
            Some(path) => path
                .interpolate(interpolation)
                .ok()
                .map(|path| work_tree.join(path)),
            None => {
                let config_home = env::var_os("XDG_CONFIG_HOME")
                    .filter(|value| !value.is_empty())
                    .map(PathBuf::from);
                config_home
                    .or_else(|| Some(home_directory.as_ref()?.join(".config")))
                    .map(|path| path.join("git/ignore"))
            }
        };
        let info_exclude =
            common_directory.map(|common_directory| common_directory.join("info/exclude"));
        Self {
            ignore_case: is_enabled(&config, "core.ignoreCase"),
            exclude_files: excludes_file.into_iter().chain(info_exclude).collect(),
        }
    }
}

fn is_enabled(config: &File, key: &str) -> bool {
    matches!(config.boolean(key), Ok(Some(true)))
}
