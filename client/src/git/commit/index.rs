//! Reads and writes the entries of an index.

use std::{
    collections::BTreeMap, ffi::OsString, fs, io::ErrorKind, os::unix::ffi::OsStrExt, path::Path,
};

use belay_proto::{
    FsPath,
    commit::{PlannedContent, PlannedFile},
};
use itertools::Itertools;

use super::repository::{Repository, join_paths, parse_path, split_records};
use crate::{Result, daemon::OutputSpool, git::command::run_git_command};

pub const SUBMODULE_MODE: &str = "160000";

/// The mode and the object ID of a path.
#[derive(Clone, PartialEq)]
pub struct IndexEntry {
    pub mode: String,
    pub object_id: String,
}

/// A path's entries in two trees. `None` if it is absent.
pub type EntryChanges = BTreeMap<FsPath, [Option<IndexEntry>; 2]>;

impl Repository {
    /// Returns this repository with a copy of its index at `index_path`.
    pub fn copy_index(&self, index_path: &Path) -> Result<Self> {
        match fs::copy(&self.index_path, index_path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => drop(result?),
        }
        Ok(Self {
            index_path: index_path.into(),
            ..self.clone()
        })
    }

    pub fn list_entries(&self) -> Result<BTreeMap<FsPath, IndexEntry>> {
        let output = self.run_with_input(&["ls-files", "--stage", "-z"], b"")?;
        let parse_record = |record: &[u8]| {
            let tab_index = record.iter().position(|byte| *byte == b'\t')?;
            let (mode, object_id) = str::from_utf8(&record[..tab_index])
                .ok()?
                .split(' ')
                .next_tuple()?;
            Some((
                parse_path(&record[tab_index + 1..]),
                IndexEntry {
                    mode: mode.into(),
                    object_id: object_id.into(),
                },
            ))
        };
        Ok(split_records(&output).filter_map(parse_record).collect())
    }

    /// Runs `diff-tree` or `diff-index` with `arguments`.
    pub fn list_entry_changes(&self, subcommand: &str, arguments: &[&str]) -> Result<EntryChanges> {
        let output = self.run_with_input(
            &[
                &[subcommand, "-r", "-z", "--no-renames"],
                arguments,
                &["--"],
            ]
            .concat(),
            b"",
        )?;
        let parse_record = |(fields, path): (&[u8], &[u8])| {
            let (old_mode, new_mode, old_id, new_id) =
                str::from_utf8(&fields[1..]).ok()?.split(' ').next_tuple()?;
            let entries = [(old_mode, old_id), (new_mode, new_id)].map(|(mode, object_id)| {
                (mode != "000000").then(|| IndexEntry {
                    mode: mode.into(),
                    object_id: object_id.into(),
                })
            });
            Some((parse_path(path), entries))
        };
        Ok(split_records(&output)
            .tuples()
            .filter_map(parse_record)
            .collect())
    }

    /// Sets or removes entries, in one update of the index.
    pub fn set_entries<'a>(
        &self,
        entries: impl IntoIterator<Item = (&'a FsPath, Option<&'a IndexEntry>)>,
    ) -> Result<()> {
        let null_id = "0".repeat(self.get_empty_tree()?.len());
        let mut input = Vec::new();
        for (path, entry) in entries
            .into_iter()
            .sorted_by_key(|(_, entry)| entry.is_some())
        {
            let fields = entry.map_or_else(
                || format!("0 {null_id}\t"),
                |entry| format!("{} {}\t", entry.mode, entry.object_id),
            );
            input.extend([fields.as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
        }
        self.run_with_input(&["update-index", "-z", "--index-info"], &input)
            .map(drop)
    }

    pub fn get_empty_tree(&self) -> Result<String> {
        self.run_command(&["hash-object", "-t", "tree", "--stdin"])
    }

    /// Writes those `paths` that the index has to `directory`, as a checkout would.
    pub fn export_files(&self, paths: &[FsPath], directory: &Path) -> Result<()> {
        let entries = self.list_entries()?;
        let mut prefix = OsString::from("--prefix=");
        prefix.push(directory.join(""));
        let input = join_paths(paths.iter().filter(|path| entries.contains_key(path)));
        let mut command = self.build_command(&[
            "checkout-index",
            "-z",
            "--stdin",
            "--ignore-skip-worktree-bits",
        ]);
        command.arg(prefix);
        run_git_command(command, "checkout-index", &input)?;
        Ok(())
    }

    /// Stages `files` as `git add` would, without writing to the work tree.
    pub fn stage_files(&self, files: &[PlannedFile], spool: &mut OutputSpool) -> Result<()> {
        let list_paths = |content| {
            join_paths(
                files
                    .iter()
                    .filter(move |file| file.content == content)
                    .map(|file| &file.path),
            )
        };
        self.run_with_input(
            &["update-index", "--force-remove", "-z", "--stdin"],
            &list_paths(PlannedContent::Absent),
        )?;
        self.run_with_input(
            &["update-index", "--add", "-z", "--stdin"],
            &list_paths(PlannedContent::WorkTree),
        )?;

        let all_paths = join_paths(files.iter().map(|file| &file.path));
        let attributes =
            self.run_with_input(&["check-attr", "-z", "--stdin", "filter"], &all_paths)?;
        let directory = tempfile::tempdir()?;
        let mut plain_paths = Vec::new();
        let mut filtered_entries = Vec::new();
        for (file, (_, _, filter)) in files.iter().zip(split_records(&attributes).tuples()) {
            let PlannedContent::Streamed(content) = file.content else {
                continue;
            };
            let path = directory.path().join(&*file.path);
            spool.extract_file(content, &path)?;
            // A filter's command must run in the real work tree, since it can be a relative path.
            match content.mode.filter(|_| filter != b"unspecified") {
                Some(mode) => {
                    let output = self.run_command(&[
                        "hash-object".as_ref(),
                        "-w".as_ref(),
                        "--path".as_ref(),
                        file.path.as_os_str(),
                        path.as_os_str(),
                    ])?;
                    filtered_entries.push((
                        &file.path,
                        IndexEntry {
                            mode: format!("100{mode:o}"),
                            object_id: output,
                        },
                    ));
                }
                None => plain_paths.push(&file.path),
            }
        }
        // Setting an entry again clears its cached metadata and flags, by which git could skip the file.
        let entries = self.list_entries()?;
        self.set_entries(
            plain_paths
                .iter()
                .filter_map(|path| entries.get_key_value(*path))
                .map(|(path, entry)| (path, Some(entry)))
                .chain(
                    filtered_entries
                        .iter()
                        .map(|(path, entry)| (*path, Some(entry))),
                ),
        )?;
        let mut command = self.build_command(&[
            "-c",
            "core.fsmonitor=false",
            "update-index",
            "--add",
            "-z",
            "--stdin",
        ]);
        command
            .env("GIT_DIR", &self.git_directory)
            .env("GIT_WORK_TREE", directory.path())
            .current_dir(directory.path());
        run_git_command(command, "update-index", &join_paths(plain_paths))?;
        Ok(())
    }
}
