//! Classification of files by their extension.

use std::path::Path;

/// A group of file formats that the engines treat alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileType {
    /// Prose in a markup language.
    Markup,
    /// Prose or data.
    PlainText,
    /// A diff, which contains edit markers as content.
    Patch,
    /// Data whose lines may start with a number and may repeat.
    Records,
    /// Other data whose lines may start with a number.
    KeyedData,
    /// Other data whose lines may repeat, usually written by a program.
    GeneratedData,
    /// A Python stub, in which `...` is a function body.
    PythonStub,
    /// Source code in a language without function overloading.
    CodeWithoutOverloading,
    NoExtension,
    Other,
}

const EXTENSIONS: [(FileType, &[&str]); 8] = [
    (
        FileType::Markup,
        &["md", "markdown", "mdx", "rst", "adoc", "tex", "org"],
    ),
    (FileType::PlainText, &["txt"]),
    (FileType::Patch, &["patch", "diff", "rej"]),
    (FileType::Records, &["csv", "tsv", "dat", "log"]),
    (FileType::KeyedData, &["tab", "psv", "yml", "yaml"]),
    (
        FileType::GeneratedData,
        &["jsonl", "snap", "lock", "svg", "po"],
    ),
    (FileType::PythonStub, &["pyi"]),
    (
        FileType::CodeWithoutOverloading,
        &[
            "py", "js", "mjs", "jsx", "rs", "go", "rb", "lua", "pl", "php", "sh",
        ],
    ),
];

/// The extensions that identify a word in prose as a file name. Most other dotted words are code.
pub const COMMON_EXTENSIONS: [&str; 14] = [
    "c", "css", "go", "h", "html", "js", "json", "md", "py", "rs", "toml", "ts", "yaml", "yml",
];

impl FileType {
    /// Classifies `path` by its extension, ignoring case.
    pub fn from_path(path: &Path) -> Self {
        let extension = path
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        if extension.is_empty() {
            return Self::NoExtension;
        }

        EXTENSIONS
            .iter()
            .find(|(_, extensions)| extensions.contains(&&*extension))
            .map_or(Self::Other, |(file_type, _)| *file_type)
    }

    /// Returns whether the extension indicates natural language.
    pub fn is_prose(self) -> bool {
        matches!(self, Self::Markup | Self::PlainText)
    }

    /// Returns whether repeated lines are normal content.
    pub fn allows_repeated_lines(self) -> bool {
        matches!(self, Self::Records | Self::GeneratedData)
    }

    /// Returns whether consecutively numbered lines are normal content.
    pub fn allows_numbered_lines(self) -> bool {
        matches!(self, Self::Records | Self::KeyedData | Self::PlainText)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_path_uses_last_extension_and_ignores_case() {
        assert_eq!(
            FileType::from_path(Path::new("README.MD")),
            FileType::Markup
        );
        assert_eq!(
            FileType::from_path(Path::new("main.py.rej")),
            FileType::Patch
        );
        assert_eq!(
            FileType::from_path(Path::new(".gitignore")),
            FileType::NoExtension
        );
        assert_eq!(FileType::from_path(Path::new("Main.java")), FileType::Other);
    }
}
