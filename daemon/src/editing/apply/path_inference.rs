//! Uses the file system to decide which files a request names, where the request's text is ambiguous.

use std::{
    cmp::Ordering,
    iter,
    path::{Path, PathBuf},
};

use belay_edit::{Edit, FileOperation, FileRequest, RequestFormat};
use belay_text::{encoding::decode_for_display, work::charge_work};

use super::ApplyError;
use crate::{
    snapshot::{ReadLimits, read_snapshot_with_limits},
    workspace::{PathResolver, git::find_work_tree},
};

/// A heading is searched for file names only up to this word, since a longer one is prose.
const MAX_HEADING_WORDS: usize = 40;
/// A larger file is not searched for the target texts of a diff.
const MAX_SEARCHED_FILE_BYTES: u64 = 16 << 20;

/// Assigns each SEARCH/REPLACE block to the existing file that its heading names, however unusual that name is.
///
/// Fails if a block would inherit the previous block's path, but its heading mentions another existing file.
pub fn resolve_block_headings(
    paths: &PathResolver,
    files: &mut [FileRequest],
) -> Result<(), ApplyError> {
    let is_file = |name: &str| {
        paths
            .resolve_path(name.as_ref())
            .is_ok_and(|path| path.is_file())
    };

    let mut previous_path = PathBuf::new();
    for file in files {
        let RequestFormat::SearchReplace {
            heading,
            is_inherited,
        } = &file.format
        else {
            continue;
        };
        if !heading.is_empty() && !file.path.ends_with(heading) && is_file(heading) {
            file.path = heading.into();
        } else if *is_inherited {
            if let Some(name) =
                split_heading(heading).find(|name| !previous_path.ends_with(name) && is_file(name))
            {
                return Err(ApplyError::AmbiguousBlockPath {
                    previous_path,
                    mentioned_path: name.into(),
                });
            }
            file.path.clone_from(&previous_path);
        }
        previous_path.clone_from(&file.path);
    }
    Ok(())
}

/// Resolves the paths of a git diff against the root of the work tree, unless they fit only the current directory.
pub fn resolve_git_paths(
    paths: &PathResolver,
    files: &mut [FileRequest],
) -> Result<(), ApplyError> {
    let git_files: Vec<&FileRequest> = files
        .iter()
        .filter(|file| file.format == RequestFormat::GitDiff && file.path.is_relative())
        .collect();
    if git_files.is_empty() {
        return Ok(());
    }
    let Some(work_tree) = find_work_tree(&paths.cwd).filter(|work_tree| *work_tree != paths.cwd)
    else {
        return Ok(());
    };

    if choose_base_directory(paths, work_tree, &git_files)? == work_tree {
        for file in files
            .iter_mut()
            .filter(|file| file.format == RequestFormat::GitDiff)
        {
            for path in iter::once(&mut file.path).chain(&mut file.move_to) {
                *path = work_tree.join(&*path);
            }
        }
    }
    Ok(())
}

/// Returns the words of `heading` without quotes, Markdown markup and trailing punctuation.
fn split_heading(heading: &str) -> impl Iterator<Item = &str> {
    heading
        .split([' ', '`', '*', '"', '\''])
        .map(|word| word.trim_end_matches([':', ',', '.']))
        .filter(|word| !word.is_empty())
        .take(MAX_HEADING_WORDS)
}

/// Returns the directory that the paths of `files` are relative to: `work_tree` or the current directory.
fn choose_base_directory<'a>(
    paths: &'a PathResolver,
    work_tree: &'a Path,
    files: &[&FileRequest],
) -> Result<&'a Path, ApplyError> {
    let cwd = paths.cwd.as_path();
    let choose_by_match_count = |predicate: &dyn Fn(&FileRequest, &Path) -> bool| {
        let count_matches = |base: &Path| {
            files
                .iter()
                .filter(|file| predicate(file, &base.join(&file.path)))
                .count()
        };
        match count_matches(work_tree).cmp(&count_matches(cwd)) {
            Ordering::Greater => Some(work_tree),
            Ordering::Less => Some(cwd),
            Ordering::Equal => None,
        }
    };
    let are_all_inside = |directory: &Path| {
        files
            .iter()
            .flat_map(|file| iter::once(&file.path).chain(&file.move_to))
            .all(|path| work_tree.join(path).starts_with(directory))
    };

    if let Some(base) =
        choose_by_match_count(&|file, path| !file.must_create() && path.symlink_metadata().is_ok())
    {
        return Ok(base);
    }
    if are_all_inside(cwd) {
        return Ok(work_tree);
    }
    if !are_all_inside(&paths.allowed_root) {
        return Ok(cwd);
    }

    // `git apply` silently skips the paths outside the current directory, so its behavior does not decide this case.
    choose_by_match_count(&contains_target_texts)
        .or_else(|| choose_by_match_count(&|_, path| path.parent().is_some_and(Path::is_dir)))
        .ok_or_else(|| ApplyError::AmbiguousDiffBase {
            path: files[0].path.clone(),
            work_tree: work_tree.into(),
            cwd: cwd.into(),
        })
}

/// Returns whether the file at `path` is readable and contains the target text of every edit in `file`.
fn contains_target_texts(file: &FileRequest, path: &Path) -> bool {
    let FileOperation::Edit(edits) = &file.operation else {
        return false;
    };
    let Ok(snapshot) =
        read_snapshot_with_limits(path, ReadLimits::buffer_up_to(MAX_SEARCHED_FILE_BYTES))
    else {
        return false;
    };

    let text = decode_for_display(snapshot.content.as_bytes().unwrap_or_default());
    edits.iter().all(|edit| {
        charge_work(text.len());
        matches!(edit, Edit::Text(edit) if text.contains(&edit.target))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn split_heading_strips_markup_and_punctuation() {
        let words: Vec<&str> = split_heading("In `src/a.rs`, and **b.rs**:").collect();
        assert_eq!(words, ["In", "src/a.rs", "and", "b.rs"]);
    }
}
