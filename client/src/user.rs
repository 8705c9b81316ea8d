//! The current user's name and directories, as given by the environment.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use belay_proto::contains_user_home;

use crate::Result;

/// Returns the login name, or `user` if the environment has none.
pub fn get_user_name() -> String {
    read_env_string("USER")
        .or_else(|| read_env_string("LOGNAME"))
        .unwrap_or_else(|| "user".into())
}

/// Returns the author to record for this process's requests.
pub fn get_author_name() -> String {
    read_env_string("BELAY_AUTHOR").unwrap_or_else(get_user_name)
}

/// Returns the home directory, with symlinks resolved if it exists.
pub fn get_home_directory() -> Result<PathBuf> {
    let home = env::home_dir().ok_or_else(|| io::Error::other("HOME is not set"))?;
    Ok(home.canonicalize().unwrap_or(home))
}

/// Returns `XDG_CONFIG_HOME`, or its default under `home`.
pub fn get_config_directory(home: &Path) -> PathBuf {
    read_env_path("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"))
}

/// Returns the git work tree that contains the current directory, or else the current directory.
pub fn find_project_directory() -> Result<PathBuf> {
    Ok(find_enclosing_project(&env::current_dir()?).into())
}

/// Returns the git work tree that contains `directory`, or else `directory`.
///
/// The search stops below the home directory, which may be a dotfiles repository.
pub fn find_enclosing_project(directory: &Path) -> &Path {
    directory
        .ancestors()
        .take_while(|ancestor| !contains_user_home(ancestor))
        .find(|ancestor| ancestor.join(".git").exists())
        .unwrap_or(directory)
}

/// Returns the environment variable `name` as a path, or `None` if it is unset or empty.
pub fn read_env_path(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(Into::into)
}

fn read_env_string(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
