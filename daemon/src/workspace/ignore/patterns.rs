//! Matches paths against ignore files with git's semantics. All ignore checks call
//! [`PatternStack::match_path`].

use std::{collections::HashSet, fs, iter, os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use belay_platform::path_map::split_file_name;
use gix_ignore::glob::{Pattern, pattern::Case, wildmatch};

/// The effect of the matching pattern with the highest precedence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PatternMatch {
    Unmatched,
    Ignored,
    /// The pattern is negated with `!`.
    Included,
}

/// The ignore files that apply in one directory. Cloning is cheap.
#[derive(Clone, Default)]
pub struct PatternStack {
    innermost: Option<Arc<Layer>>,
    case: Case,
}

/// The patterns of one ignore file.
struct Layer {
    /// The byte length of the directory that `patterns` are relative to, including its trailing
    /// slash.
    prefix_len: usize,
    patterns: Vec<Pattern>,
    negation_scope: NegationScope,
    outer: Option<Arc<Layer>>,
}

/// The exclusions that the negations of a layer cancel, in addition to those of that layer.
enum NegationScope {
    /// Those of all outer layers.
    OuterLayers,
    /// None. A matching negation leaves the decision to the outer layers.
    OwnLayer,
    /// Like `OuterLayers` for the listed patterns. Any other negation applies unless an outer layer ignores the path.
    Trusted(HashSet<Pattern>),
}

impl PatternStack {
    pub fn new(ignore_case: bool) -> Self {
        Self {
            innermost: None,
            case: if ignore_case {
                Case::Fold
            } else {
                Case::Sensitive
            },
        }
    }

    /// Adds `content`, in gitignore syntax and relative to `directory`, with the highest
    /// precedence.
    pub fn push_patterns(&mut self, directory: &Path, content: &[u8]) {
        self.push_layer(directory, content, NegationScope::OuterLayers);
    }

    /// Like [`Self::push_patterns`], but a negation in `content` cancels only the patterns in `content`.
    pub fn push_exclusions(&mut self, directory: &Path, content: &[u8]) {
        self.push_layer(directory, content, NegationScope::OwnLayer);
    }

    /// Like [`Self::push_patterns`], but only a negation that is also in `trusted_content` cancels an outer exclusion.
    pub fn push_restricted_patterns(
        &mut self,
        directory: &Path,
        content: &[u8],
        trusted_content: &[u8],
    ) {
        self.push_layer(
            directory,
            content,
            NegationScope::Trusted(parse_patterns(trusted_content).collect()),
        );
    }

    fn push_layer(&mut self, directory: &Path, content: &[u8], negation_scope: NegationScope) {
        let patterns: Vec<_> = parse_patterns(content).collect();
        if !patterns.is_empty() {
            let prefix_len = directory.join("").as_os_str().len();
            self.innermost = Some(Arc::new(Layer {
                prefix_len,
                patterns,
                negation_scope,
                outer: self.innermost.take(),
            }));
        }
    }

    /// Matches `path`, which must be a descendant of every pushed directory.
    ///
    /// The caller must check whether an ancestor of `path` is ignored.
    pub fn match_path(&self, path: &Path, is_directory: bool) -> PatternMatch {
        let name_offset = split_file_name(path).0.len();
        let mut layers =
            iter::successors(self.innermost.as_deref(), |layer| layer.outer.as_deref());
        let mut default_match = PatternMatch::Unmatched;
        let deciding_pattern = layers.find_map(|layer| {
            let relative_path = path.as_os_str().as_bytes().get(layer.prefix_len..)?;
            let name_offset = name_offset
                .checked_sub(layer.prefix_len)
                .filter(|offset| *offset > 0);
            layer
                .patterns
                .iter()
                .rev()
                .find(|pattern| {
                    pattern.matches_repo_relative_path(
                        relative_path.into(),
                        name_offset,
                        Some(is_directory),
                        self.case,
                        wildmatch::Mode::NO_MATCH_SLASH_LITERAL,
                    )
                })
                .filter(|pattern| match &layer.negation_scope {
                    _ if !pattern.is_negative() => true,
                    NegationScope::OuterLayers => true,
                    NegationScope::OwnLayer => false,
                    NegationScope::Trusted(trusted_patterns) => {
                        default_match = PatternMatch::Included;
                        trusted_patterns.contains(*pattern)
                    }
                })
        });

        match deciding_pattern {
            None => default_match,
            Some(pattern) if pattern.is_negative() => PatternMatch::Included,
            Some(_) => PatternMatch::Ignored,
        }
    }
}

fn parse_patterns(content: &[u8]) -> impl Iterator<Item = Pattern> {
    gix_ignore::parse(content, false).map(|(pattern, ..)| pattern)
}

/// Reads the ignore file at `path`, following symlinks.
///
/// Returns no bytes unless it is a readable regular file, so that a FIFO cannot block the caller.
pub fn read_ignore_file(path: &Path) -> Vec<u8> {
    if path.is_file() {
        fs::read(path).unwrap_or_default()
    } else {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn match_path_prefers_innermost_ignore_file() {
        let mut patterns = PatternStack::default();
        patterns.push_patterns("/a".as_ref(), b"*.log\nbuild/");
        patterns.push_patterns("/a/b".as_ref(), b"!audit.log");
        let match_file = |path: &str| patterns.match_path(path.as_ref(), false);

        assert_eq!(match_file("/a/b/app.log"), PatternMatch::Ignored);
        assert_eq!(match_file("/a/b/audit.log"), PatternMatch::Included);
        assert_eq!(match_file("/a/b/build"), PatternMatch::Unmatched);
    }
}
