//! Enforces the order of the daemon's layers, as `docs/architecture.md` shows it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

/// A module may import only modules on earlier lines.
const LAYERS: &[&[&str]] = &[
    &["config", "health"],
    &["workspace", "budget"],
    &["snapshot"],
    &["writer", "watcher", "repository"],
    &["maintenance"],
    &["services"],
    &["history"],
    &["editing", "commit"],
    &["undo", "telemetry"],
    &["agents", "review"],
    &["handlers"],
    &["server"],
];

struct SourceFile {
    /// Relative to `src/`.
    path: PathBuf,
    /// The text without comments.
    code: String,
}

impl SourceFile {
    fn get_module(&self) -> &str {
        self.path
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs")
    }

    /// Returns the first segment of each path that starts with `prefix`, as in `crate::a::b` or `crate::{a::b, c}`.
    fn list_imports(&self, prefix: &str) -> Vec<String> {
        let token_pattern = Regex::new(r"\w+|\S").unwrap();
        let mut names = Vec::new();
        for (offset, _) in self.code.match_indices(prefix) {
            let mut depth = 0;
            let mut is_segment_start = true;
            for token in token_pattern.find_iter(&self.code[offset + prefix.len()..]) {
                match token.as_str() {
                    "{" => depth += 1,
                    "}" => depth -= 1,
                    "," if depth == 1 => is_segment_start = true,
                    name if std::mem::take(&mut is_segment_start) => names.push(name.into()),
                    _ => {}
                }
                if depth == 0 {
                    break;
                }
            }
        }
        names
    }
}

fn read_source_files() -> Vec<SourceFile> {
    let source_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = Vec::new();
    let mut pending = vec![source_directory.clone()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if !path.ends_with("lib.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"))
                .collect::<Vec<_>>()
                .join("\n");
            files.push(SourceFile {
                path: path.strip_prefix(&source_directory).unwrap().into(),
                code,
            });
        }
    }
    files
}

fn get_layer_index(module: &str) -> usize {
    LAYERS
        .iter()
        .position(|layer| layer.contains(&module))
        .unwrap_or_else(|| panic!("module `{module}` is not in LAYERS"))
}

#[test]
fn modules_import_only_lower_layers() {
    for file in read_source_files() {
        let module = file.get_module();
        for imported in file
            .list_imports("crate::")
            .iter()
            .filter(|imported| *imported != module)
        {
            assert!(
                get_layer_index(imported) < get_layer_index(module),
                "{} imports `{imported}`",
                file.path.display()
            );
        }
    }
}

#[test]
fn only_handlers_and_server_use_services() {
    let pattern = Regex::new(r"\bServices\b").unwrap();
    for file in read_source_files()
        .iter()
        .filter(|file| pattern.is_match(&file.code))
    {
        assert!(
            ["services", "handlers", "server"].contains(&file.get_module()),
            "{} uses `Services`",
            file.path.display()
        );
    }
}

#[test]
fn handlers_do_not_import_each_other() {
    let files = read_source_files();
    let handlers: Vec<_> = files
        .iter()
        .filter(|file| {
            file.path.parent() == Some("handlers".as_ref()) && file.code.contains("pub fn handle_")
        })
        .collect();
    assert!(handlers.len() > 20);
    for file in &handlers {
        for imported in [
            file.list_imports("super::"),
            file.list_imports("handlers::"),
        ]
        .concat()
        {
            let is_handler = handlers
                .iter()
                .any(|handler| handler.path.file_stem().unwrap() == imported.as_str());
            assert!(!is_handler, "{} imports `{imported}`", file.path.display());
        }
    }
}
