//! Detects a directory that a request replaces with a file, after it deletes or moves every entry in it.

use std::{
    collections::BTreeSet,
    ops::Bound,
    path::{Path, PathBuf},
};

use super::file_edit::FileEdit;

/// Sets `replaced_directories` on each edit, and moves the edits that replace a directory after all others.
pub fn mark_replaced_directories(edits: &mut [FileEdit]) {
    let removed_paths: BTreeSet<PathBuf> = edits
        .iter()
        .filter(|edit| edit.removes_source())
        .map(|edit| edit.path.clone())
        .collect();
    for edit in edits.iter_mut() {
        if edit.destination.is_some() || edit.request.can_create() {
            edit.replaced_directories =
                find_emptied_directories(edit.get_output_path(), &removed_paths);
        }
    }
    edits.sort_by_key(|edit| !edit.replaced_directories.is_empty());
}

/// Returns `root` and its subdirectories if they contain only `removed_paths`, and an empty list otherwise.
fn find_emptied_directories(root: &Path, removed_paths: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let removed_descendants = removed_paths
        .range::<Path, _>((Bound::Excluded(root), Bound::Unbounded))
        .take_while(|path| path.starts_with(root));
    let directories: BTreeSet<PathBuf> = removed_descendants
        .flat_map(|path| {
            path.ancestors()
                .skip(1)
                .take_while(|ancestor| ancestor.starts_with(root))
        })
        .filter(|ancestor| ancestor.is_dir())
        .map(Path::to_owned)
        .collect();

    let is_removed = |path: PathBuf| removed_paths.contains(&path) || directories.contains(&path);
    // A directory that cannot be listed is treated as not empty.
    let is_emptied = |directory: &PathBuf| {
        directory.read_dir().is_ok_and(|mut entries| {
            entries.all(|entry| entry.is_ok_and(|entry| is_removed(entry.path())))
        })
    };
    if directories.iter().all(is_emptied) {
        directories.into_iter().collect()
    } else {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn find_emptied_directories_requires_every_entry_to_be_removed() {
        let temp_directory = tempfile::tempdir().unwrap();
        let root = temp_directory.path();
        fs::create_dir(root.join("nested")).unwrap();
        let files = [root.join("nested/a"), root.join("b")];
        files.iter().for_each(|path| fs::write(path, "").unwrap());

        assert!(find_emptied_directories(root, &BTreeSet::from([files[0].clone()])).is_empty());
        assert_eq!(
            find_emptied_directories(root, &files.into()),
            [root.to_owned(), root.join("nested")]
        );
    }
}
