//! File types, tokens, syntax errors, the comment and definition syntax that most languages share, and shell analysis.
//!
//! This is the only crate that uses tree-sitter. It does no I/O.

pub mod comments;
pub mod definitions;
mod file_type;
mod language;
pub mod lexer;
mod local_check;
mod parser;
pub mod shell;
mod syntax_errors;

pub use self::{
    file_type::{COMMON_EXTENSIONS, FileType},
    language::Language,
    local_check::is_change_well_formed,
    parser::MAX_PARSED_BYTES,
    syntax_errors::find_syntax_errors,
};
