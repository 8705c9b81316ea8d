//! Splits bytes into records and fields.
//!
//! Unlike CSV libraries, this parser exposes the byte range of each field, which the writer needs
//! to replace one field and leave all other bytes unchanged.

use std::{borrow::Cow, ops::Range};

use belay_proto::RequestError;

use crate::{
    Result,
    encoding::{Encoding, UTF8_BOM},
    scanner::{SpecialByteScanner, split_regular_line},
};

const MAX_FIELD_COUNT: usize = 20_000;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    /// Whether spaces after a delimiter are padding, and not part of the next field.
    pub is_padded: bool,
    pub encoding: Encoding,
}

/// A parser over one buffer of input, which may end inside a record.
pub struct RecordBatch<'a> {
    bytes: &'a [u8],
    /// The complete lines of `bytes` if they are UTF-8, otherwise empty. Validating them at once is
    /// many times faster than validating each field.
    text: &'a str,
    dialect: Dialect,
    /// Whether the delimiter can also be the second byte of a character.
    is_delimiter_trail_byte: bool,
    /// Whether the file ends with `bytes`.
    is_last: bool,
    /// The start of the next record.
    offset: usize,
    /// The row number of the most recently returned record.
    pub last_row_number: u64,
    /// Storage for `Record::fields`, reused for every record.
    fields: Vec<Range<usize>>,
}

pub struct Record<'a> {
    /// The whole batch, which `fields` and `span` index into.
    pub batch_bytes: &'a [u8],
    batch_text: &'a str,
    encoding: Encoding,
    /// The 1-based position of this record in the file.
    pub row_number: u64,
    /// The byte range of each field, including its quotes.
    pub fields: &'a [Range<usize>],
    /// The byte range of the record, including its line ending.
    pub span: Range<usize>,
    /// Whether text follows the closing quote of a field.
    pub has_stray_quote: bool,
    /// Whether a quoted field contains a line break.
    pub is_multiline: bool,
}

impl<'a> RecordBatch<'a> {
    pub fn new(bytes: &'a [u8], dialect: Dialect, is_last: bool, last_row_number: u64) -> Self {
        let last_line_end = memchr::memrchr2(b'\n', b'\r', bytes).unwrap_or(0);
        Self {
            bytes,
            text: dialect
                .encoding
                .borrow_as_str(&bytes[..last_line_end])
                .unwrap_or_default(),
            dialect,
            is_delimiter_trail_byte: dialect.encoding.is_trail_byte(dialect.delimiter),
            is_last,
            offset: 0,
            last_row_number,
            fields: Vec::new(),
        }
    }

    /// Returns the bytes of all records that have been read.
    pub fn get_consumed_bytes(&self) -> &'a [u8] {
        &self.bytes[..self.offset]
    }

    /// Parses the next record, or returns `None` if no complete record remains.
    #[inline]
    pub fn read_record(&mut self) -> Result<Option<Record<'_>>> {
        self.fields.clear();
        if !self.dialect.is_padded
            && !self.is_delimiter_trail_byte
            && let Some(line_end) = split_regular_line(
                self.bytes,
                self.offset,
                self.dialect.delimiter,
                MAX_FIELD_COUNT,
                &mut self.fields,
            )
            && let Some(ending) = self.bytes.get(line_end..line_end + 2)
        {
            let record_end = line_end + 1 + usize::from(ending == b"\r\n");
            return Ok(Some(self.finish_record(record_end)));
        }
        self.read_irregular_record()
    }

    /// Consumes the bytes up to `record_end`, and returns them as a record with the current `fields`.
    #[inline]
    fn finish_record(&mut self, record_end: usize) -> Record<'_> {
        let record_start = std::mem::replace(&mut self.offset, record_end);
        self.last_row_number += 1;
        Record {
            batch_bytes: self.bytes,
            batch_text: self.text,
            encoding: self.dialect.encoding,
            row_number: self.last_row_number,
            fields: &self.fields,
            span: record_start..record_end,
            has_stray_quote: false,
            is_multiline: false,
        }
    }

    /// Parses the next record in any dialect and with any quoting.
    fn read_irregular_record(&mut self) -> Result<Option<Record<'_>>> {
        let Self {
            bytes,
            dialect,
            is_delimiter_trail_byte,
            offset: record_start,
            ..
        } = *self;
        if record_start == bytes.len() {
            return Ok(None);
        }
        let row_number = self.last_row_number + 1;
        let mut scanner = SpecialByteScanner::new(bytes, dialect.delimiter, record_start);

        self.fields.clear();
        let mut field_start = record_start;
        // A quote opens only at the start of a field or directly after a closing quote.
        let mut opening_quote_offset = record_start;
        let mut has_stray_quote = false;
        let mut is_multiline = false;
        // `terminator_offset` is the last byte of the line ending, if that is known to be complete.
        let (line_end, terminator_offset) = loop {
            let Some(offset) = scanner.next() else {
                break (bytes.len(), None);
            };
            match bytes[offset] {
                byte if byte == dialect.delimiter => {
                    if is_delimiter_trail_byte
                        && dialect
                            .encoding
                            .ends_with_lead_byte(&bytes[field_start..offset])
                    {
                        continue;
                    }
                    self.fields.push(field_start..offset);
                    if self.fields.len() == MAX_FIELD_COUNT {
                        let message =
                            format!("row {row_number} has more than {MAX_FIELD_COUNT} fields");
                        return Err(RequestError::invalid_request(message));
                    }

                    field_start = offset + 1;
                    if dialect.is_padded {
                        field_start += bytes[field_start..]
                            .iter()
                            .take_while(|byte| **byte == b' ')
                            .count();
                    }
                    opening_quote_offset = field_start;
                }
                b'"' if offset == opening_quote_offset => {
                    let closing_quote = scanner.find(|offset| {
                        is_multiline |= matches!(bytes[*offset], b'\r' | b'\n');
                        bytes[*offset] == b'"'
                    });
                    match closing_quote {
                        Some(closing_offset) => opening_quote_offset = closing_offset + 1,
                        None if self.is_last => {
                            let message = format!("row {row_number} has an unclosed quote");
                            return Err(RequestError::invalid_request(message));
                        }
                        None => return Ok(None),
                    }
                    has_stray_quote |=
                        !is_valid_after_quote(&bytes[opening_quote_offset..], dialect.delimiter);
                }
                b'"' => {}
                // The next batch may start with the LF of this CRLF.
                b'\r' if offset + 1 == bytes.len() => break (offset, None),
                b'\r' if bytes[offset + 1] == b'\n' => break (offset, scanner.next()),
                _ => break (offset, Some(offset)),
            }
        };
        let record_end = match terminator_offset {
            Some(offset) => offset + 1,
            None if self.is_last => bytes.len(),
            None => return Ok(None),
        };

        self.fields.push(field_start..line_end);
        Ok(Some(Record {
            has_stray_quote,
            is_multiline,
            ..self.finish_record(record_end)
        }))
    }
}

/// Returns whether `remaining`, the bytes after a closing quote, double that quote or end the
/// field. Spaces may precede the end of the field.
#[inline]
fn is_valid_after_quote(remaining: &[u8], delimiter: u8) -> bool {
    let ends_field = |byte: &u8| *byte == delimiter || matches!(byte, b'\r' | b'\n');
    match remaining.first() {
        Some(b' ') => remaining
            .iter()
            .find(|byte| **byte != b' ')
            .is_none_or(ends_field),
        next => next.is_none_or(|byte| ends_field(byte) || *byte == b'"'),
    }
}

/// Returns the value of a quoted field, given the bytes after its opening quote.
#[cold]
fn unescape_quotes(mut remaining: &[u8]) -> Vec<u8> {
    let mut value = Vec::new();
    while let Some(offset) = memchr::memchr(b'"', remaining) {
        let is_doubled = remaining.get(offset + 1) == Some(&b'"');
        value.extend(&remaining[..offset + usize::from(is_doubled)]);
        remaining = &remaining[offset + 1 + usize::from(is_doubled)..];
        if !is_doubled {
            break;
        }
    }
    value.extend(remaining);
    value
}

impl<'a> Record<'a> {
    pub fn is_quoted(&self, column_index: usize) -> bool {
        self.get_raw_field(column_index).first() == Some(&b'"')
    }

    /// Returns a field's bytes including its quotes. A missing field is empty.
    pub fn get_raw_field(&self, column_index: usize) -> &'a [u8] {
        self.fields
            .get(column_index)
            .map_or(&[], |span| &self.batch_bytes[span.clone()])
    }

    /// Returns a field's bytes with quoting removed. A missing field is empty.
    #[inline]
    pub fn unquote_field(&self, column_index: usize) -> Cow<'a, [u8]> {
        match self.get_raw_field(column_index) {
            [b'"', inner @ .., b'"'] if inner.iter().all(|byte| *byte != b'"') => inner.into(),
            [b'"', after_quote @ ..] => unescape_quotes(after_quote).into(),
            unquoted => unquoted.into(),
        }
    }

    /// Returns a field's unquoted text, or `None` if it is invalid in the file's encoding.
    #[inline]
    pub fn decode_field(&self, column_index: usize) -> Option<Cow<'a, str>> {
        if let Some(span) = self.fields.get(column_index)
            && let Some(text) = self.batch_text.get(span.clone())
        {
            match text.as_bytes() {
                [b'"', inner @ .., b'"'] if !inner.contains(&b'"') => {
                    return Some(text[1..text.len() - 1].into());
                }
                [b'"', ..] => {}
                _ => return Some(text.into()),
            }
        }
        match self.unquote_field(column_index) {
            Cow::Borrowed(bytes) => self.encoding.decode_text(bytes),
            Cow::Owned(bytes) => self
                .encoding
                .decode_text(&bytes)
                .map(|text| text.into_owned().into()),
        }
    }

    /// Returns the first field without quotes, spaces, or a BOM left by concatenating two files.
    #[inline]
    pub fn get_trimmed_first_field(&self) -> &'a [u8] {
        let raw = self.get_raw_field(0);
        match raw.strip_prefix(UTF8_BOM.as_bytes()).unwrap_or(raw) {
            [b'"', inner @ .., b'"'] => inner.trim_ascii(),
            unquoted => unquoted.trim_ascii(),
        }
    }

    /// Returns whether padding follows every delimiter, except one that ends the line.
    pub fn is_padded(&self) -> bool {
        self.fields
            .array_windows()
            .all(|[left, right]| right.start > left.end + 1 || right.start == self.get_line_end())
    }

    /// Returns the field count, excluding trailing blank fields.
    pub fn count_used_fields(&self) -> usize {
        // A byte above `"` is neither whitespace nor a quote, so most fields need no unquoting.
        let is_used = |index: &usize| match self.get_raw_field(*index) {
            b"" | b"\"\"" => false,
            raw => {
                raw.iter().any(|byte| *byte > b'"')
                    || !self.unquote_field(*index).trim_ascii().is_empty()
            }
        };
        (0..self.fields.len())
            .rfind(is_used)
            .map_or(0, |index| index + 1)
    }

    /// Returns the record's bytes without the line ending.
    pub fn get_line(&self) -> &'a [u8] {
        &self.batch_bytes[self.span.start..self.get_line_end()]
    }

    fn get_line_end(&self) -> usize {
        self.fields.last().map_or(self.span.start, |span| span.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn read_record_matches_general_parser() {
        const PARTS: [&str; 10] = [
            ";",
            ";",
            "abc;",
            "0123456789;",
            "\"\";",
            "\"a;b\";",
            "\"a\"\"b\";",
            "\r\n",
            "\"x\"\n",
            "\"a\nb\";",
        ];
        const RARE_PARTS: [&str; 4] = ["\"", "\r", "\"a\" ", "a"];
        let dialect = Dialect {
            delimiter: b';',
            is_padded: false,
            encoding: Encoding::Ascii,
        };
        let describe_record = |record: Record| {
            (
                record.fields.to_vec(),
                record.span,
                record.has_stray_quote,
                record.is_multiline,
            )
        };
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let text: String = (0..rng.usize(..150))
                .map(|_| match rng.usize(..40) {
                    0 => RARE_PARTS[rng.usize(..RARE_PARTS.len())],
                    1..8 => PARTS[rng.usize(..PARTS.len())],
                    _ => PARTS[rng.usize(..7)],
                })
                .collect();
            let mut batches =
                [(); 2].map(|()| RecordBatch::new(text.as_bytes(), dialect, false, 0));
            loop {
                let actual = batches[0].read_record().unwrap().map(describe_record);
                let expected = batches[1]
                    .read_irregular_record()
                    .unwrap()
                    .map(describe_record);
                assert_eq!(actual, expected, "{text:?}");
                if expected.is_none() {
                    break;
                }
            }
        }
    }
}
