//! The languages that belay can parse.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    C,
    Cpp,
    CSharp,
    Go,
    Java,
    JavaScript,
    Json,
    Php,
    Python,
    Ruby,
    Rust,
    Shell,
    Toml,
    Tsx,
    TypeScript,
    Yaml,
}

impl Language {
    /// Identifies the language by the extension of `path`, ignoring case, or by a well-known file name.
    pub fn from_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.to_ascii_lowercase();
        let extension = match name.rsplit_once('.') {
            Some((_, extension)) => extension,
            None => name.ends_with("file").then_some(&name)?,
        };
        Some(match extension {
            "c" => Self::C,
            // The C++ grammar also accepts nearly all C headers.
            "cc" | "cpp" | "cxx" | "h" | "hh" | "hpp" | "hxx" => Self::Cpp,
            "cs" => Self::CSharp,
            "go" => Self::Go,
            "java" => Self::Java,
            "js" | "jsx" | "mjs" | "cjs" => Self::JavaScript,
            "json" | "jsonc" | "ipynb" => Self::Json,
            "php" => Self::Php,
            "py" | "pyi" => Self::Python,
            "rb" | "rake" | "gemspec" | "gemfile" | "rakefile" => Self::Ruby,
            "rs" => Self::Rust,
            "sh" | "bash" | "bashrc" => Self::Shell,
            "toml" => Self::Toml,
            "tsx" => Self::Tsx,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "yaml" | "yml" => Self::Yaml,
            _ => return None,
        })
    }

    /// Returns whether this is a programming language, as opposed to a data format.
    pub fn is_code(self) -> bool {
        !matches!(self, Self::Json | Self::Toml | Self::Yaml)
    }

    pub fn is_javascript_dialect(self) -> bool {
        matches!(self, Self::JavaScript | Self::TypeScript | Self::Tsx)
    }

    /// Returns whether both are one language or dialects of it, such as JavaScript and TypeScript.
    pub fn is_related_to(self, other: Self) -> bool {
        self == other
            || self.is_javascript_dialect() && other.is_javascript_dialect()
            || matches!((self, other), (Self::C, Self::Cpp) | (Self::Cpp, Self::C))
    }

    pub fn has_significant_indentation(self) -> bool {
        matches!(self, Self::Python | Self::Yaml)
    }

    /// Returns whether the identifier `word` is a keyword, which is an anonymous node of the grammar.
    pub fn is_keyword(self, word: &str) -> bool {
        match (self, word) {
            // The grammars have named nodes for these.
            (Self::Rust, "mut" | "self" | "super" | "crate") | (_, "this") => true,
            // These are keywords only in the pattern of a macro.
            (
                Self::Rust,
                "block" | "expr" | "ident" | "item" | "lifetime" | "literal" | "meta" | "pat"
                | "path" | "stmt" | "ty",
            ) => false,
            _ => word.len() > 1 && self.get_grammar().id_for_node_kind(word, false) != 0,
        }
    }

    pub(crate) fn get_grammar(self) -> tree_sitter::Language {
        match self {
            Self::C => tree_sitter_c::LANGUAGE,
            Self::Cpp => tree_sitter_cpp::LANGUAGE,
            Self::CSharp => tree_sitter_c_sharp::LANGUAGE,
            Self::Go => tree_sitter_go::LANGUAGE,
            Self::Java => tree_sitter_java::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::Json => tree_sitter_json::LANGUAGE,
            Self::Php => tree_sitter_php::LANGUAGE_PHP,
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::Ruby => tree_sitter_ruby::LANGUAGE,
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::Shell => tree_sitter_bash::LANGUAGE,
            Self::Toml => tree_sitter_toml_ng::LANGUAGE,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Yaml => tree_sitter_yaml::LANGUAGE,
        }
        .into()
    }
}
