//! Derives the targets of each known program from its arguments.

use std::path::{Component, Path, PathBuf};

use super::{
    GitCleanFilter, Selection, Target, arguments::Arguments, expansion::UNKNOWN,
    interpreter::Interpreter,
};

impl Interpreter<'_> {
    /// Analyzes one simple command. `words` starts with the program.
    pub(super) fn analyze_program(&mut self, words: &[String]) {
        let Some((program, words)) = words.split_first() else {
            return;
        };
        self.extend_write_set(program, words);
        let program = program.rsplit('/').next().unwrap_or_default();
        let parse_arguments = |value_options| Arguments::parse_all(words, value_options);
        match program {
            "cd" | "pushd" | "popd" => self
                .analyze_directory_change(program, parse_arguments("").operands.first().copied()),
            "read" | "unset" => self.variables.extend(
                parse_arguments("")
                    .operands
                    .iter()
                    .map(|name| (name.to_string(), UNKNOWN.into())),
            ),
            "eval" => self.visit_script(&words.join(" ").replace(UNKNOWN, "$(:)")),
            "sh" | "bash" | "zsh" | "dash" | "ksh" => {
                self.analyze_shell(&Arguments::parse_leading(words, "o O"))
            }
            "sudo" | "doas" => {
                self.analyze_wrapper(words, "u g p C D U user group chdir", "D chdir", 0)
            }
            "env" => self.analyze_wrapper(words, "u C unset chdir", "C chdir", 0),
            "timeout" => self.analyze_wrapper(words, "s k signal kill-after", "", 1),
            "command" | "exec" | "nohup" | "time" | "nice" | "ionice" | "stdbuf" | "setsid"
            | "busybox" => self.analyze_wrapper(words, "n c", "", 0),
            "mkdir" => {
                let directories: Vec<PathBuf> = parse_arguments("m mode")
                    .operands
                    .iter()
                    .filter_map(|operand| self.resolve_operand(operand))
                    .collect();
                self.created_directories.extend(directories);
            }
            "rm" | "unlink" | "rmdir" => {
                let arguments = parse_arguments("");
                let selection = if arguments.has_option("r R recursive") {
                    Selection::Tree
                } else {
                    Selection::Entry
                };
                self.add_targets(&arguments.operands, &selection, true);
            }
            "shred" => self.add_targets(
                &parse_arguments("n s iterations size").operands,
                &Selection::Content,
                true,
            ),
            "truncate" => self.add_targets(
                &parse_arguments("s r size reference").operands,
                &Selection::Content,
                true,
            ),
            "tee" => {
                let arguments = parse_arguments("");
                self.add_targets(
                    &arguments.operands,
                    &Selection::Content,
                    !arguments.has_option("a append"),
                );
            }
            "dd" => {
                if let Some(output) = words.iter().find_map(|word| word.strip_prefix("of=")) {
                    self.add_target(&self.expand_tilde(output), Selection::Content, true);
                }
            }
            "sed" | "gsed" | "perl" => self.analyze_in_place_edit(program, words),
            "mv" | "cp" | "ln" | "install" => self.analyze_transfer(
                program,
                &parse_arguments("t S m o g target-directory suffix"),
            ),
            "find" => self.analyze_find(words),
            "xargs" => self.analyze_xargs(words),
            "git" => self.analyze_git(words),
            _ => self.found_paths.clear(),
        }
    }

    fn add_targets(&mut self, operands: &[&str], selection: &Selection, is_destructive: bool) {
        operands
            .iter()
            .for_each(|operand| self.add_target(operand, selection.clone(), is_destructive));
    }

    fn analyze_directory_change(&mut self, program: &str, operand: Option<&str>) {
        let directory = match (program, operand) {
            ("popd", _) => self.directory_stack.pop().unwrap_or_else(|| UNKNOWN.into()),
            (_, None) => self.get_variable("HOME").into(),
            (_, Some("-")) => self.get_variable("OLDPWD").into(),
            (_, Some(operand)) => operand.into(),
        };
        if program == "pushd" {
            self.directory_stack.push(self.get_variable("PWD").into());
        }
        self.change_directory(&directory);
    }

    /// Like `cd`, resolves `..` without following symlinks.
    fn change_directory(&mut self, operand: &str) {
        let mut directory = PathBuf::new();
        for component in self
            .resolve_operand(operand)
            .unwrap_or_else(|| UNKNOWN.into())
            .components()
        {
            if component == Component::ParentDir {
                directory.pop();
            } else {
                directory.push(component);
            }
        }
        if !self.file_system.is_directory(&directory)
            && !self.created_directories.contains(&directory)
        {
            self.has_dynamic_words.set(true);
        }
        let previous = self
            .variables
            .insert("PWD".into(), directory.to_string_lossy().into());
        self.variables
            .extend(previous.map(|previous| ("OLDPWD".into(), previous)));
    }

    fn analyze_shell(&mut self, arguments: &Arguments) {
        if let [script, parameters @ ..] = &arguments.operands[..]
            && arguments.has_option("c")
        {
            self.run_in_subshell(|this| {
                this.variables.extend(
                    parameters
                        .iter()
                        .enumerate()
                        .map(|(index, value)| (index.to_string(), value.to_string())),
                );
                this.visit_script(&script.replace(UNKNOWN, "$(:)"));
            });
        }
    }

    /// Analyzes the command that follows a wrapper's options, `operand_count` operands and any assignments.
    fn analyze_wrapper(
        &mut self,
        words: &[String],
        value_options: &str,
        directory_options: &str,
        operand_count: usize,
    ) {
        let arguments = Arguments::parse_leading(words, value_options);
        let operands = words
            .get(words.len() - arguments.operands.len() + operand_count..)
            .unwrap_or_default();
        self.run_in_subshell(|this| {
            let assignments: Vec<(&str, &str)> = operands
                .iter()
                .map_while(|word| word.split_once('='))
                .collect();
            this.variables.extend(
                assignments
                    .iter()
                    .map(|(name, value)| (name.to_string(), value.to_string())),
            );
            arguments
                .list_values(directory_options)
                .for_each(|directory| this.change_directory(directory));
            this.run_nested(|this| this.analyze_program(&operands[assignments.len()..]));
        });
    }

    fn analyze_in_place_edit(&mut self, program: &str, words: &[String]) {
        // BSD sed takes an empty backup suffix as a separate word.
        let words: Vec<String> = words
            .iter()
            .filter(|word| !word.is_empty())
            .cloned()
            .collect();
        let script_options = if program == "perl" {
            "e E M I"
        } else {
            "e f expression file"
        };
        let arguments = Arguments::parse_all(&words, script_options);
        if arguments.has_option("i in-place") {
            let selection = if arguments.has_option("follow-symlinks") {
                Selection::Content
            } else {
                Selection::Entry
            };
            let script_count = usize::from(!arguments.has_option(script_options));
            self.add_targets(
                arguments.operands.get(script_count..).unwrap_or_default(),
                &selection,
                true,
            );
        }
    }

    fn analyze_transfer(&mut self, program: &str, arguments: &Arguments) {
        let target_directory = arguments.list_values("t target-directory").last();
        let Some((destination, sources)) = target_directory
            .map(|directory| (directory, &arguments.operands[..]))
            .or_else(|| {
                arguments
                    .operands
                    .split_last()
                    .map(|(last, rest)| (*last, rest))
            })
        else {
            return;
        };
        if program == "mv" {
            self.add_targets(sources, &Selection::Tree, false);
        }
        let Some(destination_path) = self.resolve_operand(destination) else {
            return self.mark_writes_unknown();
        };

        let replaces_link = program == "ln" && arguments.has_option("n no-dereference");
        let is_directory = self.file_system.is_directory(&destination_path)
            || self
                .created_directories
                .iter()
                .any(|directory| directory.starts_with(&destination_path));
        let is_into_directory =
            is_directory && !replaces_link && !arguments.has_option("T no-target-directory");
        let is_destructive = if program == "ln" {
            arguments.has_option("f force")
        } else {
            !arguments.has_option("n no-clobber b backup")
        };
        for source in sources {
            let name = source
                .trim_end_matches('/')
                .rsplit('/')
                .next()
                .unwrap_or_default();
            if is_into_directory && name.contains(UNKNOWN) {
                continue;
            }
            let path = if is_into_directory {
                destination_path.join(name)
            } else {
                destination_path.clone()
            };
            let source = self.resolve_operand(source);
            match source {
                Some(source)
                    if matches!(program, "cp" | "mv") && self.file_system.is_directory(&source) =>
                {
                    self.add_directory_copy(&source, &path, is_destructive)
                }
                _ => self.targets.push(Target {
                    path,
                    selection: if program == "cp" {
                        Selection::Content
                    } else {
                        Selection::Entry
                    },
                    is_destructive,
                    source,
                }),
            }
        }
    }

    /// Adds only the entries of `destination` that have a counterpart in the directory `source`.
    fn add_directory_copy(&mut self, source: &Path, destination: &Path, is_destructive: bool) {
        let is_directory = self.file_system.is_directory(source);
        if !is_directory || !self.file_system.is_directory(destination) {
            let selection = if is_directory {
                Selection::Tree
            } else {
                Selection::Content
            };
            return self.targets.push(Target {
                path: destination.into(),
                selection,
                is_destructive,
                source: Some(source.into()),
            });
        }
        self.has_dynamic_words.set(true);
        for name in self.file_system.list_names(source) {
            self.run_nested(|this| {
                this.add_directory_copy(
                    &source.join(&name),
                    &destination.join(&name),
                    is_destructive,
                )
            });
        }
    }

    fn analyze_git(&mut self, words: &[String]) {
        let git_arguments = Arguments::parse_leading(words, "C c git-dir work-tree");
        if git_arguments.operands.first() != Some(&"clean") {
            return;
        }
        let arguments = Arguments::parse_all(
            &words[words.len() - git_arguments.operands.len() + 1..],
            "e exclude",
        );
        if arguments.has_option("n dry-run") {
            return;
        }
        let selection = Selection::GitClean(GitCleanFilter {
            removes_ignored: arguments.has_option("x X"),
            removes_unignored: !arguments.has_option("X"),
            removes_directories: arguments.has_option("d") || !arguments.operands.is_empty(),
            removes_repositories: arguments.list_values("f force").count() > 1,
            excluded_patterns: arguments.list_values("e exclude").map(Into::into).collect(),
        });
        self.run_in_subshell(|this| {
            git_arguments
                .list_values("C")
                .for_each(|directory| this.change_directory(directory));
            this.add_targets(
                if arguments.operands.is_empty() {
                    &["."]
                } else {
                    &arguments.operands
                },
                &selection,
                true,
            );
        });
    }
}
