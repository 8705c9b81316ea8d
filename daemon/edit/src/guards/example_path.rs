//! Identifies the files that quote erroneous text on purpose: documentation, tests and templates.

use std::path::Path;

use belay_syntax::FileType;

/// The lowercase words that mark such a file or directory.
const EXAMPLE_WORDS: [&str; 13] = [
    "test",
    "tests",
    "testdata",
    "spec",
    "specs",
    "fixture",
    "fixtures",
    "snapshots",
    "doc",
    "docs",
    "example",
    "examples",
    "sample",
];
const EXAMPLE_EXTENSIONS: [&str; 5] = ["example", "sample", "template", "snap", "golden"];
/// Paths are absolute, and a more distant directory may be outside the project.
const MAX_DIRECTORY_DEPTH: usize = 3;

/// Returns whether `path` names documentation, a test or a template.
pub fn is_example_path(path: &Path) -> bool {
    let is_example_word = |word: &str| EXAMPLE_WORDS.contains(&&*word.to_lowercase());
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    let mut directories = path.iter().rev().skip(1).take(MAX_DIRECTORY_DEPTH);

    FileType::from_path(path) == FileType::Markup
        || EXAMPLE_EXTENSIONS.contains(&&*extension)
        || stem.split(['_', '-', '.']).any(is_example_word)
        || stem.trim_end_matches('s').ends_with("Test")
        || directories.any(|name| is_example_word(name.to_string_lossy().trim_matches('_')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_example_path_matches_whole_words() {
        for path in [
            "a.md",
            "a.test.ts",
            "LogTests.cs",
            "__tests__/a.js",
            ".env.example",
        ] {
            assert!(is_example_path(Path::new(path)), "{path}");
        }
        for path in ["latest.py", ".env.test", "/tests/app/src/config/a.py"] {
            assert!(!is_example_path(Path::new(path)), "{path}");
        }
    }
}
