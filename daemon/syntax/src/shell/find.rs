//! Analyzes `find` with `-delete`, `-exec` or a following `xargs`.

use std::path::Path;

use super::{Selection, arguments::Arguments, expansion::matches_glob, interpreter::Interpreter};

/// Stands for the found paths in the command of `-exec` or `xargs`.
const PLACEHOLDER: &str = "{}";

/// Selects a superset of what a `find` expression selects: a test of time, size or owner counts as true.
#[derive(Clone, Debug, PartialEq)]
pub struct FindFilter {
    /// The starting point as the command spells it, which `-path` matches.
    start: String,
    /// The alternatives of `-o`, each a conjunction.
    alternatives: Vec<Vec<FindTest>>,
    min_depth: usize,
    pub max_depth: usize,
    /// Whether the action also removes the descendants of a selected directory.
    pub is_recursive: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct FindTest {
    name: String,
    value: String,
    is_negated: bool,
}

impl FindFilter {
    /// Returns whether the entry at `relative_path` below the starting point is selected.
    pub fn is_match(&self, relative_path: &Path, is_directory: bool) -> bool {
        let path = Path::new(&self.start).join(relative_path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let passes_test = |test: &FindTest| {
            test.is_negated
                != match test.name.as_str() {
                    "-name" => matches_glob(&test.value, &name),
                    "-iname" => matches_glob(&test.value.to_lowercase(), &name.to_lowercase()),
                    "-path" => matches_glob(&test.value, &path.to_string_lossy()),
                    "-type" => test.value.contains(if is_directory { 'd' } else { 'f' }),
                    // An empty file has no content to lose.
                    "-empty" => false,
                    _ => !test.is_negated,
                }
        };
        (self.min_depth..=self.max_depth).contains(&relative_path.iter().count())
            && self
                .alternatives
                .iter()
                .any(|tests| tests.iter().all(passes_test))
    }
}

impl Interpreter<'_> {
    pub(super) fn analyze_find(&mut self, words: &[String]) {
        let words = &words[words
            .iter()
            .take_while(|word| matches!(word.as_str(), "-H" | "-L" | "-P"))
            .count()..];
        let (starts, expression) = words.split_at(
            words
                .iter()
                .take_while(|word| !word.starts_with(['-', '(', '!']))
                .count(),
        );
        let mut filter = FindFilter {
            start: ".".into(),
            alternatives: Vec::new(),
            min_depth: 0,
            max_depth: usize::MAX,
            is_recursive: false,
        };
        let mut commands = Vec::new();
        let mut is_negated = false;
        for alternative in expression
            .split(|word| word == "-o" || word == "-or")
            .filter(|words| !words.iter().any(|word| word == "-prune"))
        {
            let mut tests = Vec::new();
            let mut words = alternative.iter().cloned();
            while let Some(name) = words.next() {
                match name.as_str() {
                    "-delete" => commands.push(vec!["rm".into(), PLACEHOLDER.into()]),
                    "-exec" | "-execdir" => commands.push(
                        words
                            .by_ref()
                            .take_while(|word| word != ";" && word != "+")
                            .collect(),
                    ),
                    "-mindepth" => {
                        filter.min_depth = words
                            .next()
                            .and_then(|depth| depth.parse().ok())
                            .unwrap_or(0)
                    }
                    "-maxdepth" => {
                        filter.max_depth = words
                            .next()
                            .and_then(|depth| depth.parse().ok())
                            .unwrap_or(usize::MAX)
                    }
                    "-name" | "-iname" | "-path" | "-type" => tests.push(FindTest {
                        name: name.clone(),
                        value: words.next().unwrap_or_default(),
                        is_negated,
                    }),
                    "-empty" => tests.push(FindTest {
                        name: name.clone(),
                        value: String::new(),
                        is_negated,
                    }),
                    _ => {}
                }
                is_negated = name == "!" || name == "-not";
            }
            filter.alternatives.push(tests);
        }

        let starts = if starts.is_empty() {
            &[".".into()]
        } else {
            starts
        };
        let found_paths: Vec<_> = starts
            .iter()
            .map(|start| FindFilter {
                start: start.clone(),
                ..filter.clone()
            })
            .collect();
        commands
            .iter()
            .for_each(|command| self.analyze_action(command, &found_paths));
        self.found_paths = found_paths;
    }

    pub(super) fn analyze_xargs(&mut self, words: &[String]) {
        let mut command: Vec<String> = Arguments::parse_leading(words, "I n P d L")
            .operands
            .into_iter()
            .map(Into::into)
            .collect();
        if !command.iter().any(|word| word == PLACEHOLDER) {
            command.push(PLACEHOLDER.into());
        }
        let found_paths = std::mem::take(&mut self.found_paths);
        self.analyze_action(&command, &found_paths);
    }

    /// Analyzes `command`, and replaces each target that is the placeholder with `found_paths`.
    fn analyze_action(&mut self, command: &[String], found_paths: &[FindFilter]) {
        let first_index = self.targets.len();
        let entry_count = self.writable_entries.len();
        self.run_nested(|this| this.analyze_program(command));
        if self.targets.len() + self.writable_entries.len() > first_index + entry_count {
            self.mark_writes_unknown();
        }
        for target in self.targets.split_off(first_index) {
            if !target.path.ends_with(PLACEHOLDER) {
                self.targets.push(target);
            } else if target.source.is_none() {
                for filter in found_paths {
                    let selection = Selection::Find(FindFilter {
                        is_recursive: target.selection == Selection::Tree,
                        ..filter.clone()
                    });
                    self.add_target(&filter.start, selection, target.is_destructive);
                }
            }
        }
    }
}
