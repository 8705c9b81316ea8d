//! The request for syntax highlighting, which keeps the grammars out of the client.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::FsPath;

#[derive(Debug, Serialize, Deserialize)]
pub struct HighlightRequest {
    /// Selects the language. The file is not read.
    pub path: FsPath,
    /// Consecutive lines of source code.
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HighlightSpan {
    /// Byte offsets in [`HighlightRequest::text`], within one line.
    pub range: Range<usize>,
    pub class: HighlightClass,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HighlightClass {
    Comment,
    String,
    Keyword,
    Constant,
    Function,
    Type,
}
