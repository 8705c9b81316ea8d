//! A file's content as lines of bytes, so that a rejection restores exact bytes in any encoding.

use belay_text::{
    encoding::{DecodedText, contains_nul},
    lines::split_byte_lines,
};

/// A larger file is reviewed as one hunk without lines.
pub const MAX_TEXT_BYTES: u64 = 16 << 20;

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";
const UTF16_LE_BOM: &[u8] = b"\xff\xfe";
const UTF16_BE_BOM: &[u8] = b"\xfe\xff";

#[derive(Clone, Default)]
pub struct Text {
    /// Empty if the file has no byte order mark.
    pub bom: &'static [u8],
    /// Without `bom`. UTF-16 is converted to UTF-8.
    pub bytes: Vec<u8>,
}

impl Text {
    /// Returns `None` if `content` is binary.
    pub fn from_content(mut content: Vec<u8>) -> Option<Self> {
        let bom = [UTF8_BOM, UTF16_LE_BOM, UTF16_BE_BOM]
            .into_iter()
            .find(|bom| content.starts_with(bom))
            .unwrap_or_default();
        if bom == UTF16_LE_BOM || bom == UTF16_BE_BOM {
            let decoded = DecodedText::from_bytes(&content);
            return decoded.has_bom().then(|| Self {
                bom,
                bytes: decoded.text.as_bytes().into(),
            });
        }
        content.drain(..bom.len());
        (!contains_nul(&content)).then_some(Self {
            bom,
            bytes: content,
        })
    }

    /// The inverse of [`Text::from_content`].
    pub fn into_content(self) -> Vec<u8> {
        let to_bytes = match self.bom {
            UTF16_LE_BOM => u16::to_le_bytes,
            UTF16_BE_BOM => u16::to_be_bytes,
            _ => return [self.bom, &self.bytes].concat(),
        };
        let text = String::from_utf8_lossy(&self.bytes);
        self.bom
            .iter()
            .copied()
            .chain(text.encode_utf16().flat_map(to_bytes))
            .collect()
    }

    /// Returns the lines, including their terminators.
    pub fn split_lines(&self) -> Vec<&[u8]> {
        split_byte_lines(&self.bytes)
    }
}

/// Removes a final LF or CRLF.
pub fn strip_terminator(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n")
        .map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

pub fn strip_terminators<'a>(lines: &[&'a [u8]]) -> Vec<&'a [u8]> {
    lines.iter().map(|line| strip_terminator(line)).collect()
}

/// Returns the terminator of the majority of `lines`, or `None` if they have no terminator.
pub fn detect_terminator(lines: &[&[u8]]) -> Option<&'static [u8]> {
    let count_lines = |suffix: &[u8]| lines.iter().filter(|line| line.ends_with(suffix)).count();
    let line_count = count_lines(b"\n");
    (line_count > 0).then(|| {
        if 2 * count_lines(b"\r\n") > line_count {
            &b"\r\n"[..]
        } else {
            b"\n"
        }
    })
}

/// Concatenates `lines`, and terminates each unterminated line except the last.
pub fn join_lines(lines: &[&[u8]]) -> Vec<u8> {
    let terminator = detect_terminator(lines).unwrap_or(b"\n");
    let mut bytes = Vec::new();
    for line in lines {
        if bytes.last().is_some_and(|byte| *byte != b'\n') {
            bytes.extend(terminator);
        }
        bytes.extend_from_slice(line);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn into_content_restores_exact_bytes() {
        for content in [
            &b"a\r\n\xe4"[..],
            b"\xef\xbb\xbfa\n",
            b"\xff\xfea\0\n\0\xe4\0",
            b"\xfe\xff\0a\0\n",
            b"",
        ] {
            assert_eq!(
                Text::from_content(content.into()).unwrap().into_content(),
                content
            );
        }
        assert!(Text::from_content(b"a\0b".into()).is_none());
    }

    #[test]
    fn join_lines_terminates_inner_lines() {
        assert_eq!(join_lines(&[b"a\r\n", b"b", b"c"]), b"a\r\nb\r\nc");
    }
}
