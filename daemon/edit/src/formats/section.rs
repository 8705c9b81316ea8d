//! Collects the headers and hunks of one file in a diff, and converts them to a file request.

use std::path::{Path, PathBuf};

use belay_proto::RequestError;

use super::{
    diff_paths::{NULL_PATH, parse_git_paths, strip_path_prefixes, unquote_path},
    hunk, resolve_path,
    unified::{HunkHeader, HunkRanges},
};
use crate::{
    BinaryPatch, Edit, ExpectedContent, FileOperation, FileRequest, GitObjectId, HunkHints,
    RequestFormat, Result,
    patch::{EXECUTABLE_MODE, SYMLINK_MODE},
};

const SUBMODULE_MODE: u32 = 0o160_000;

/// The part of a diff that describes one file.
#[derive(Default)]
pub struct FileSection<'a> {
    old_path: Option<PathBuf>,
    new_path: Option<PathBuf>,
    /// Whether the `---` and `+++` lines were read.
    pub has_markers: bool,
    has_git_header: bool,
    is_renamed: bool,
    pub is_copied: bool,
    is_created: bool,
    is_deleted: bool,
    /// Whether the old and the new side have the Unix epoch as their date, which `diff -N` uses for
    /// a missing file.
    is_at_epoch: [bool; 2],
    is_link: bool,
    executable: Option<bool>,
    /// The text after `index` in the header.
    index: &'a str,
    binary: Option<BinaryPatch>,
    pub hunks: Vec<(HunkHints, &'a [&'a str])>,
}

impl<'a> FileSection<'a> {
    /// Returns whether the header declares a deletion that no `---` line has followed yet.
    pub fn awaits_deletion(&self) -> bool {
        self.is_deleted && !self.has_markers
    }

    /// Reads the text after `diff --git`.
    pub fn read_git_header(&mut self, paths: &str) {
        self.has_git_header = true;
        (self.old_path, self.new_path) = parse_git_paths(paths).unzip();
    }

    /// Reads the text after `---` and `+++`.
    pub fn read_markers(&mut self, old: &str, new: &str) {
        self.is_at_epoch = [old, new]
            .map(|header| header.contains("\t1970-01-01 ") || header.contains("\t1969-12-31 "));
        let [old, new] =
            [old, new].map(|name| unquote_path(name.split('\t').next().unwrap_or(name).trim_end()));
        self.has_markers = true;
        self.is_created = self.is_created || old == Path::new(NULL_PATH);
        self.is_deleted = self.is_deleted || new == Path::new(NULL_PATH);
        if self.new_path.is_none() {
            let (old, new) = strip_path_prefixes(old, new);
            self.old_path = Some(old);
            self.new_path = Some(new);
        }
    }

    /// Reads one of git's extended header lines, and ignores any other line.
    pub fn read_header(&mut self, line: &'a str) -> Result<()> {
        let strip_any_prefix =
            |prefixes: [&str; 2]| prefixes.iter().find_map(|prefix| line.strip_prefix(prefix));
        if let Some(mode) = strip_any_prefix(["new mode ", "new file mode "]) {
            self.executable = Some(self.read_mode(mode)? == Some(EXECUTABLE_MODE));
            self.is_created |= line.starts_with("new file");
        } else if let Some(from) = strip_any_prefix(["rename from ", "copy from "]) {
            self.old_path = Some(unquote_path(from));
            self.is_renamed = true;
            self.is_copied = line.starts_with("copy");
        } else if let Some(to) = strip_any_prefix(["rename to ", "copy to "]) {
            self.new_path = Some(unquote_path(to));
        } else if let Some(mode) = line.strip_prefix("deleted file mode") {
            self.read_mode(mode)?;
            self.is_deleted = true;
        } else if let Some(index) = line.strip_prefix("index ") {
            self.read_mode(index.split_once(' ').unwrap_or_default().1)?;
            self.index = index;
        }
        Ok(())
    }

    fn read_mode(&mut self, octal: &str) -> Result<Option<u32>> {
        let mode = u32::from_str_radix(octal.trim(), 8).ok();
        if mode == Some(SUBMODULE_MODE) {
            let error = RequestError::invalid_request(
                "the diff changes a submodule's commit, which only git can do",
            );
            return Err(
                error.with_suggestion("Generate the diff with `git diff --ignore-submodules`.")
            );
        }
        self.is_link |= mode == Some(SYMLINK_MODE);
        Ok(mode)
    }

    /// Reads the `lines` after `GIT binary patch`, and subtracts the decoded size from
    /// `remaining_bytes`.
    pub fn read_binary(&mut self, lines: &[&str], remaining_bytes: &mut usize) -> Result<()> {
        self.binary = (!self.is_deleted)
            .then(|| BinaryPatch::parse(self.index, lines, remaining_bytes))
            .transpose()?;
        Ok(())
    }

    /// Adds a hunk. `has_valid_counts` is whether the header's line counts agree with `lines`.
    pub fn add_hunk(
        &mut self,
        header: HunkHeader,
        lines: &'a [&'a str],
        has_valid_counts: bool,
    ) -> Result<()> {
        let has_only = |prefix| {
            self.hunks.is_empty() && lines.iter().all(|line| line.starts_with([prefix, '\\']))
        };
        self.is_created |= self.is_at_epoch[0]
            && has_only('+')
            && header
                .ranges
                .is_some_and(|ranges| ranges.get_first_line() == 1);
        self.is_deleted |= self.is_at_epoch[1] && has_only('-');
        if !has_valid_counts
            && !self.is_created
            && lines.iter().all(|line| line.starts_with('+'))
            && !lines.is_empty()
        {
            return Err(RequestError::invalid_request(
                "a hunk only adds lines, and has no reliable line number or context that specifies where",
            )
            .with_suggestion("Add a few context lines to the hunk."));
        }

        let anchors = Some(header.heading.to_owned())
            .filter(|heading| !heading.is_empty() && header.ranges.is_none());
        let hunk = HunkHints {
            line: header.ranges.map(HunkRanges::get_first_line),
            anchors: Vec::from_iter(anchors),
            ..HunkHints::default()
        };
        self.hunks.push((hunk, lines));
        Ok(())
    }

    /// Converts the section to a request. `default_path` is used if it has no path.
    pub fn into_request(self, default_path: Option<&Path>) -> Result<FileRequest> {
        let (source_path, move_to) = if self.is_renamed || self.is_deleted {
            (self.old_path, self.new_path.filter(|_| self.is_renamed))
        } else {
            (self.new_path, None)
        };

        let path = resolve_path(
            source_path,
            default_path,
            "Begin the diff with `--- a/PATH` and `+++ b/PATH`.",
        )?;
        let collect_texts = || {
            self.hunks
                .iter()
                .map(|(_, lines)| hunk::split_old_and_new(lines))
                .collect::<(String, String)>()
        };

        let mut object_id = GitObjectId::parse_pair(self.index).map(|(old, _)| old);
        let operation = if let Some(patch) = self.binary {
            FileOperation::Binary(patch)
        } else if self.is_deleted && self.hunks.is_empty() {
            FileOperation::Delete(object_id.take().map(ExpectedContent::ObjectId))
        } else if self.is_deleted {
            FileOperation::Delete(
                Some(collect_texts().0)
                    .filter(|text| !text.is_empty())
                    .map(ExpectedContent::Text),
            )
        } else if self.is_link {
            let (old, new) = collect_texts();
            if new.is_empty() || new.contains(['\n', '\0']) {
                let message = "a symlink's target must be one line, followed by `\\ No newline at end of file`";
                return Err(RequestError::invalid_request(message).with_path(path));
            }
            FileOperation::Link {
                old: (!self.is_created).then_some(old),
                new,
            }
        } else if self.is_created {
            FileOperation::Create(collect_texts().1.into())
        } else {
            let edits: Vec<_> = self
                .hunks
                .into_iter()
                .filter_map(|(hunk, lines)| hunk::build_edit(lines, hunk))
                .collect();
            if edits.is_empty() && move_to.is_none() && self.executable.is_none() {
                return Err(
                    RequestError::invalid_request("the diff changes nothing in this file")
                        .with_suggestion("Mark the lines with `-` and `+`.")
                        .with_path(path),
                );
            }
            FileOperation::Edit(edits)
        };

        let lacks_context = matches!(&operation, FileOperation::Edit(edits) if edits.iter().any(Edit::has_no_context));
        let base_object_id = object_id.filter(|object_id| lacks_context && !object_id.is_null());
        Ok(FileRequest {
            base_object_id,
            format: if self.has_git_header {
                RequestFormat::GitDiff
            } else {
                RequestFormat::UnifiedDiff
            },
            move_to,
            is_copy: self.is_copied,
            executable: self.executable,
            ..FileRequest::new(path, operation)
        })
    }
}
