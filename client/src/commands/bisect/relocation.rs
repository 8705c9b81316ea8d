//! Redirects references to the workspace to its copy: in symlinks, arguments, variables and Python environments.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use belay_proto::FsPath;

/// Scripts and path files are smaller than this.
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

pub struct Relocation {
    pub workspace: PathBuf,
    pub copy: PathBuf,
}

impl Relocation {
    /// Returns the copy's path for a `path` in the workspace, and any other path unchanged.
    pub fn relocate_path(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.workspace) {
            Ok(relative_path) => self
                .copy
                .components()
                .chain(relative_path.components())
                .collect(),
            Err(_) => path.into(),
        }
    }

    /// Returns the target for the copy of the symlink at `relative_path`.
    pub fn relocate_link(&self, relative_path: &Path, target: &Path) -> PathBuf {
        let resolve_in = |root: &Path| {
            FsPath::from(Path::new("..").join(target)).resolve_against(&root.join(relative_path))
        };
        if target.is_relative() && resolve_in(&self.copy).starts_with(&self.copy) {
            return target.into();
        }
        let resolved = resolve_in(&self.workspace);
        let canonical = resolved.canonicalize().ok().filter(|path| {
            path.starts_with(&self.workspace) && !resolved.starts_with(&self.workspace)
        });
        self.relocate_path(&canonical.unwrap_or(resolved))
    }

    /// Replaces each mention of the workspace's path in `text`, such as a shell script or a list of paths.
    pub fn relocate_text(&self, text: &[u8]) -> Vec<u8> {
        let workspace = self.workspace.as_os_str().as_bytes();
        let is_name_byte =
            |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"-_.+".contains(byte);
        let mut result = Vec::new();
        let mut remainder = text;
        while let Some((byte, tail)) = remainder.split_first() {
            match remainder.strip_prefix(workspace).filter(|tail| {
                !tail.first().is_some_and(is_name_byte) && !result.last().is_some_and(is_name_byte)
            }) {
                Some(tail) => {
                    result.extend(self.copy.as_os_str().as_bytes());
                    remainder = tail;
                }
                None => {
                    result.push(*byte);
                    remainder = tail;
                }
            }
        }
        result
    }

    pub fn relocate_word(&self, word: &OsStr) -> OsString {
        OsStr::from_bytes(&self.relocate_text(word.as_bytes())).into()
    }

    /// Rewrites the copied file at `path` if it is a script of a virtual environment or describes an editable install.
    pub fn relocate_python_file(&self, path: &Path, size: u64) -> io::Result<()> {
        let is_script = path.parent().is_some_and(|parent| {
            parent.ends_with("bin")
                && self
                    .workspace
                    .join(parent.strip_prefix(&self.copy).unwrap_or(parent))
                    .with_file_name("pyvenv.cfg")
                    .exists()
        });
        if size <= MAX_SCRIPT_BYTES && (is_script || is_editable_install_file(path)) {
            let text = fs::read(path)?;
            let relocated = self.relocate_text(&text);
            if relocated != text && !text.contains(&0) {
                let permissions = path.metadata()?.permissions();
                fs::remove_file(path)?;
                fs::write(path, relocated)?;
                fs::set_permissions(path, permissions)?;
            }
        }
        Ok(())
    }

    /// Returns the variables to override for `program`, and a warning for each editable install that they do not cover.
    pub fn build_environment(&self, program: &Path) -> (Vec<(OsString, OsString)>, Vec<String>) {
        let mut variables: Vec<_> = env::vars_os()
            .filter(|(name, _)| name != "BELAY_HOME")
            .map(|(name, value)| (name, self.relocate_word(&value)))
            .collect();
        let mut import_paths: Vec<OsString> = env::var_os("PYTHONPATH")
            .map(|paths| self.relocate_word(&paths))
            .into_iter()
            .collect();
        let mut warnings = Vec::new();
        for path in self.list_external_install_files(program) {
            // A file that the user cannot read has no effect on Python either.
            let text = fs::read(&path).unwrap_or_default();
            let lines = text
                .split(|byte| *byte == b'\n')
                .map(|line| Path::new(OsStr::from_bytes(line)));
            let directories: Vec<_> = lines
                .filter(|line| line.starts_with(&self.workspace))
                .map(|line| self.relocate_path(line).into_os_string())
                .collect();
            if directories.is_empty() && self.relocate_text(&text) != text {
                warnings.push(format!(
                    "{} is an editable install that imports from the live workspace; to test earlier states, set PYTHONPATH to the directory that contains the package",
                    path.display()
                ));
            }
            import_paths.extend(directories);
        }
        if !import_paths.is_empty() {
            variables.push(("PYTHONPATH".into(), import_paths.join(OsStr::new(":"))));
        }
        (variables, warnings)
    }

    /// Lists the editable installs of the Python environments outside the workspace that `program` is likely to use.
    fn list_external_install_files(&self, program: &Path) -> Vec<PathBuf> {
        let programs = [program, "python3".as_ref(), "python".as_ref()]
            .into_iter()
            .filter_map(|name| which::which(name).ok());
        let mut prefixes: Vec<PathBuf> = programs
            .filter_map(|path| Some(path.parent()?.parent()?.into()))
            .collect();
        prefixes.extend(
            ["VIRTUAL_ENV", "CONDA_PREFIX"]
                .into_iter()
                .filter_map(env::var_os)
                .map(PathBuf::from),
        );
        prefixes.extend(env::home_dir().map(|home| home.join(".local")));
        prefixes.retain(|prefix| !prefix.starts_with(&self.workspace));
        prefixes.sort();
        prefixes.dedup();
        // Most of these directories do not exist.
        let list_entries = |directory: PathBuf| {
            directory
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
        };
        let libraries = prefixes
            .into_iter()
            .flat_map(|prefix| list_entries(prefix.join("lib")));
        libraries
            .flat_map(|library| list_entries(library.join("site-packages")))
            .filter(|path| is_editable_install_file(path))
            .collect()
    }
}

fn is_editable_install_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.parent()
        .is_some_and(|parent| parent.ends_with("site-packages"))
        && (name.ends_with(".pth")
            || name.ends_with(".egg-link")
            || name.contains("editable") && name.ends_with(".py"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_relocation() -> Relocation {
        Relocation {
            workspace: "/src/app".into(),
            copy: "/scratch/app".into(),
        }
    }

    #[test]
    fn relocate_word_replaces_only_whole_paths() {
        let word = create_relocation()
            .relocate_word("/src/app/bin:/src/app2:/usr/src/app:'/src/app'".as_ref());
        assert_eq!(
            word,
            "/scratch/app/bin:/src/app2:/usr/src/app:'/scratch/app'"
        );
    }

    #[test]
    fn relocate_link_never_points_into_workspace() {
        for (target, expected) in [
            ("../b", "../b"),
            ("/src/app/b", "/scratch/app/b"),
            ("../../../src/app/b", "/scratch/app/b"),
            ("../../other", "/src/other"),
        ] {
            assert_eq!(
                create_relocation().relocate_link("a/link".as_ref(), target.as_ref()),
                Path::new(expected)
            );
        }
    }
}
