//! Decides whether the paths that a script can write are fully known.
//!
//! The analysis is conservative: any program or construct that it does not model makes the set unknown.

use std::path::{Path, PathBuf};

use super::{arguments::Arguments, expansion::UNKNOWN, interpreter::Interpreter};

/// Programs that write no file, whatever their arguments.
const READ_ONLY_PROGRAMS: &str = ": [ [[ basename cat cmp column comm cut date df diff dirname du echo egrep exit false \
    fgrep file fold grep head hostname id jq ls md5sum nl nproc od paste pgrep printenv printf ps pwd readlink realpath \
    rev seq set sha1sum sha256sum sleep stat tac tail test tr true type uname wait wc which whoami";
const READ_ONLY_GIT_COMMANDS: &str = "blame cat-file describe diff grep log ls-files ls-tree merge-base rev-list rev-parse shortlog show status";
/// Programs that only run another command or change the shell's state, which the interpreter follows.
const TRANSPARENT_PROGRAMS: &str = "busybox command env eval exec ionice nice popd pushd read cd setsid stdbuf timeout unset xargs";
/// Programs whose targets are all that they write, unless they have one of the [`UNMODELED_OPTIONS`].
const MODELED_PROGRAMS: &str = "cp dd mv rm rmdir shred tee truncate unlink";
const UNMODELED_OPTIONS: &str = "b backup S suffix parents";
const SYSTEM_DIRECTORIES: [&str; 3] = ["", "/bin", "/usr/bin"];

/// A path that a command can write. Its ancestors can be created or removed too.
#[derive(Clone, Debug, PartialEq)]
pub struct WritablePath {
    pub path: PathBuf,
    pub includes_descendants: bool,
}

impl WritablePath {
    pub fn covers_path(&self, path: &Path) -> bool {
        self.path.starts_with(path) || self.includes_descendants && path.starts_with(&self.path)
    }
}

impl Interpreter<'_> {
    /// Records the writes of one simple command that are not among its targets.
    pub(super) fn extend_write_set(&mut self, program_path: &str, words: &[String]) {
        let (directory, program) = program_path.rsplit_once('/').unwrap_or(("", program_path));
        let is_listed =
            |names: &str, name: &str| names.split_whitespace().any(|listed| listed == name);
        let arguments = Arguments::parse_all(words, "");
        let has_text = |texts: &[&str]| {
            words
                .iter()
                .any(|word| texts.iter().any(|text| word.contains(text)))
        };

        let is_known = match program {
            _ if !SYSTEM_DIRECTORIES.contains(&directory) => false,
            _ if is_listed(READ_ONLY_PROGRAMS, program)
                || is_listed(TRANSPARENT_PROGRAMS, program) =>
            {
                true
            }
            // A word that is known only at run time can be any option or operand.
            _ if has_text(&[UNKNOWN]) => false,
            _ if is_listed(MODELED_PROGRAMS, program) => !arguments.has_option(UNMODELED_OPTIONS),
            "sh" | "bash" | "zsh" | "dash" | "ksh" => {
                Arguments::parse_leading(words, "o O").has_option("c")
            }
            "mkdir" | "touch" | "chmod" => {
                self.add_writable_entries(&arguments.operands);
                !arguments.has_option("R recursive")
            }
            "sed" => is_sed_modeled(words),
            "awk" => !arguments.has_option("i f") && !has_text(&[">", "|", "system"]),
            "sort" | "tree" => !arguments.has_option("o output"),
            "uniq" => arguments.operands.len() < 2,
            "rg" => !arguments.has_option("pre"),
            "find" => !has_text(&["-fprint", "-fls", "-ok"]),
            "git" => {
                let git_arguments = Arguments::parse_leading(words, "C c git-dir work-tree");
                let command = git_arguments.operands.first().copied().unwrap_or_default();
                is_listed(READ_ONLY_GIT_COMMANDS, command) && !has_text(&["--output"])
            }
            _ => false,
        };
        if !is_known {
            self.mark_writes_unknown();
        }
    }

    pub(super) fn mark_writes_unknown(&self) {
        self.has_unknown_writes.set(true);
    }

    /// Returns the paths that the script can write, or `None` if they are not all known.
    pub(super) fn build_write_set(&self) -> Option<Vec<WritablePath>> {
        let targets = self.targets.iter().map(|target| WritablePath {
            path: target.path.clone(),
            includes_descendants: true,
        });
        let entries = self.writable_entries.iter().map(|path| WritablePath {
            path: path.clone(),
            includes_descendants: false,
        });
        let paths: Vec<WritablePath> = targets
            .chain(entries)
            .filter(|writable| !is_stream(&writable.path))
            .collect();

        let has_unreliable_operands = self.has_dynamic_words.get() && !paths.is_empty();
        let is_known =
            !self.has_unknown_writes.get() && !has_unreliable_operands && !self.is_exhausted();
        is_known.then_some(paths)
    }

    fn add_writable_entries(&mut self, operands: &[&str]) {
        for operand in operands {
            match self.resolve_operand(operand) {
                Some(path) => self.writable_entries.push(path),
                None => self.mark_writes_unknown(),
            }
        }
    }
}

/// Returns whether sed writes only its operands: it makes no backup, and its script cannot write or run anything.
fn is_sed_modeled(words: &[String]) -> bool {
    let has_backup_suffix = |word: &String| {
        word.starts_with("--in-place=")
            || word.starts_with('-')
                && !word.starts_with("--")
                && word
                    .split_once('i')
                    .is_some_and(|(_, suffix)| !suffix.is_empty())
    };
    let arguments = Arguments::parse_all(words, "e f expression file");
    let mut scripts = arguments
        .list_values("e expression")
        .chain(arguments.operands.first().copied());
    let has_unmodeled_command = |script: &str| {
        let mut tokens = script.split(|character: char| !character.is_ascii_alphabetic());
        tokens.any(|token| matches!(token.trim_start_matches(['g', 'p', 'I']), "w" | "W" | "e"))
    };
    !words.iter().any(has_backup_suffix)
        && !arguments.has_option("f file")
        && !scripts.any(has_unmodeled_command)
}

fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm")
}
