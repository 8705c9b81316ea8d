//! Runs tree-sitter, which is C code in the process that holds the journal, with a size limit and a deadline.

use std::{ops::ControlFlow, time::Instant};

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

use crate::Language;

pub const MAX_PARSED_BYTES: usize = 4 << 20;

/// Returns `None` if `text` exceeds [`MAX_PARSED_BYTES`], or is not parsed by `deadline`.
pub(crate) fn parse_text(language: Language, text: &str, deadline: Instant) -> Option<Tree> {
    if text.len() > MAX_PARSED_BYTES {
        return None;
    }
    let mut parser = Parser::new();
    parser.set_language(&language.get_grammar()).ok()?;
    let mut check_deadline = |_: &ParseState| match Instant::now() < deadline {
        true => ControlFlow::Continue(()),
        false => ControlFlow::Break(()),
    };
    parser.parse_with_options(
        &mut |offset, _| text.as_bytes().get(offset..).unwrap_or_default(),
        None,
        Some(ParseOptions::new().progress_callback(&mut check_deadline)),
    )
}
