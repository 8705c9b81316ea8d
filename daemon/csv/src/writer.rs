//! Produces the output bytes.
//!
//! `preserve` mode replaces only the bytes of changed fields. `canonical` mode reserializes every
//! field.

use std::{mem, ops::Range};

use belay_proto::{
    RequestError,
    fix::{Charset, FixRequest, WriteMode},
};

use crate::{
    Result,
    encoding::{Encoding, UTF8_BOM},
    fixer::RowEdits,
    formula::is_formula,
    layout::Layout,
    records::{Dialect, Record},
    rules::{RuleSet, datev::file_format},
};

/// A sequence of complete input records and the output that replaces them.
pub struct OutputChunk {
    pub old_bytes: Vec<u8>,
    /// The output. The first segment continues the current file; each later one starts a new file.
    pub new_segments: Vec<Vec<u8>>,
    /// The output as edits to `old_bytes`. `None` in canonical mode, for UTF-16, and at a split.
    pub splices: Option<Vec<Splice>>,
    /// The audit log entries for these records, one per line.
    pub audit_log: Vec<u8>,
}

/// A byte range and its replacement.
pub type Splice = (Range<usize>, Vec<u8>);

/// Accumulates the output for one batch at a time.
pub struct CsvWriter<'a> {
    layout: &'a Layout,
    rules: &'a RuleSet,
    is_canonical: bool,
    encoding: Encoding,
    delimiter: u8,
    /// The input's BOM, which may be empty. `None` after the first chunk.
    input_bom: Option<Vec<u8>>,
    output_bom: Vec<u8>,
    /// The output up to and including the header, which starts each file of a split.
    header_bytes: Vec<u8>,
    /// Never empty between calls.
    segments: Vec<Vec<u8>>,
    /// The offset in the batch up to which `segments` covers the input.
    input_offset: usize,
    splices: Vec<Splice>,
    /// The offset of the most recent record in the last segment, or `None` if it is copied unchanged.
    record_start: Option<usize>,
}

impl<'a> CsvWriter<'a> {
    pub fn new(
        request: &FixRequest,
        layout: &'a Layout,
        rules: &'a RuleSet,
        input_bom: Vec<u8>,
    ) -> Self {
        let is_canonical = request.write_mode == WriteMode::Canonical;
        let is_datev = layout.datev_header.is_some();
        let default_charset = if is_datev {
            Charset::Windows1252
        } else {
            Charset::Utf8
        };
        let (encoding, output_bom) = match request.encoding.unwrap_or(default_charset) {
            _ if !is_canonical => (layout.dialect.encoding, input_bom.clone()),
            Charset::Windows1252 => (Encoding::WINDOWS_1252, Vec::new()),
            // DATEV reads a file without a BOM as Windows-1252.
            Charset::Utf8 if is_datev => (Encoding::Utf8, UTF8_BOM.into()),
            Charset::Utf8 => (Encoding::Utf8, Vec::new()),
        };
        let delimiter = if is_canonical && is_datev {
            b';'
        } else {
            layout.dialect.delimiter
        };

        Self {
            layout,
            rules,
            is_canonical,
            encoding,
            delimiter,
            input_bom: Some(input_bom),
            output_bom,
            header_bytes: Vec::new(),
            segments: vec![Vec::new()],
            input_offset: 0,
            splices: Vec::new(),
            record_start: None,
        }
    }

    pub fn get_encoding_name(&self) -> &'static str {
        self.encoding.get_name()
    }

    /// Writes `record` with `edits` applied. Unchanged records are copied later, in bulk.
    pub fn write_record(&mut self, record: &Record, edits: &RowEdits) -> Result<()> {
        let is_header_or_preamble = record.row_number <= self.layout.header_row;
        let has_edits = edits.starts_new_file || edits.is_deleted || !edits.new_values.is_empty();
        if !self.is_canonical && !is_header_or_preamble && !has_edits {
            self.record_start = None;
            return Ok(());
        }

        self.copy_unchanged_records(&record.batch_bytes[..record.span.start]);
        self.input_offset = record.span.end;
        if edits.starts_new_file {
            self.segments.push(self.header_bytes.clone());
        }

        let mut output = self.segments.pop().unwrap_or_default();
        output.reserve(record.batch_bytes.len().saturating_sub(output.len()));
        let record_start = output.len();
        self.record_start = Some(record_start);
        if edits.is_deleted {
            self.splices.push((record.span.clone(), Vec::new()));
        } else if self.is_canonical {
            self.write_canonical_record(record, edits, &mut output)?;
        } else {
            self.write_preserved_record(record, edits, &mut output)?;
        }

        if is_header_or_preamble {
            self.header_bytes.extend(&output[record_start..]);
        }
        self.segments.push(output);
        Ok(())
    }

    /// Returns the output of the most recent record and its dialect, or `None` if it is copied unchanged.
    pub fn get_written_record(&self) -> Option<(&[u8], Dialect)> {
        let record_start = self.record_start?;
        let dialect = Dialect {
            delimiter: self.delimiter,
            is_padded: self.layout.dialect.is_padded && !self.is_canonical,
            encoding: self.encoding,
        };
        Some((&self.segments.last()?[record_start..], dialect))
    }

    /// Returns the output for `batch_bytes`, the records written since the previous chunk.
    pub fn finish_chunk(&mut self, batch_bytes: &[u8], audit_log: Vec<u8>) -> OutputChunk {
        self.copy_unchanged_records(batch_bytes);
        self.input_offset = 0;

        let is_first_chunk = self.input_bom.is_some();
        let input_bom = self.input_bom.take().unwrap_or_default();
        let old_bytes = prepend_bom(
            &input_bom,
            self.layout
                .dialect
                .encoding
                .encode_for_output(batch_bytes.into()),
        );

        let segments = mem::replace(&mut self.segments, vec![Vec::new()]);
        let new_segments: Vec<_> = segments
            .into_iter()
            .enumerate()
            .map(|(index, segment)| {
                let bytes = self.encoding.encode_for_output(segment);
                if index > 0 || is_first_chunk {
                    prepend_bom(&self.output_bom, bytes)
                } else {
                    bytes
                }
            })
            .collect();

        let can_splice = !self.is_canonical
            && !matches!(self.encoding, Encoding::Utf16 { .. })
            && new_segments.len() == 1;
        let bom_length = input_bom.len();
        let splices = self
            .splices
            .drain(..)
            .map(|(span, bytes)| (span.start + bom_length..span.end + bom_length, bytes));
        OutputChunk {
            old_bytes,
            new_segments,
            splices: can_splice.then(|| splices.collect()),
            audit_log,
        }
    }

    /// Copies the input from `input_offset` to the end of `batch_prefix`.
    fn copy_unchanged_records(&mut self, batch_prefix: &[u8]) {
        if let Some(output) = self.segments.last_mut() {
            output.extend_from_slice(&batch_prefix[self.input_offset..]);
        }
    }

    fn write_preserved_record(
        &mut self,
        record: &Record,
        edits: &RowEdits,
        output: &mut Vec<u8>,
    ) -> Result<()> {
        let mut offset = record.span.start;
        for (column_index, value) in &edits.new_values {
            // Unquoted, a single empty field would be an empty line, and a leading space padding.
            let force_quotes = record.is_quoted(*column_index)
                || (value.is_empty() && record.fields.len() == 1)
                || (self.layout.dialect.is_padded && value.starts_with(' '));
            let mut field_bytes = Vec::new();
            self.write_field(record, *column_index, value, force_quotes, &mut field_bytes)?;

            let field_span = record.fields[*column_index].clone();
            output.extend_from_slice(&record.batch_bytes[offset..field_span.start]);
            output.extend_from_slice(&field_bytes);
            offset = field_span.end;
            self.splices.push((field_span, field_bytes));
        }
        output.extend_from_slice(&record.batch_bytes[offset..record.span.end]);
        Ok(())
    }

    fn write_canonical_record(
        &self,
        record: &Record,
        edits: &RowEdits,
        output: &mut Vec<u8>,
    ) -> Result<()> {
        if self.layout.has_sep_line && record.row_number == 1 {
            output.extend(b"sep=");
            output.push(self.delimiter);
        } else if !record.get_line().is_empty() {
            let field_count = if self.layout.datev_header.is_some() && !edits.is_malformed {
                file_format::count_canonical_fields(record, self.layout)
            } else {
                record.fields.len()
            };
            for column_index in 0..field_count {
                let mut value = match edits.get_new_value(column_index) {
                    Some(new_value) => new_value.into(),
                    None => record.decode_field(column_index).ok_or_else(|| {
                        let problem =
                            format!("is not valid {}", self.layout.dialect.encoding.get_name());
                        self.build_field_error(record, column_index, &problem)
                    })?,
                };
                if column_index > 0 {
                    output.push(self.delimiter);
                    // Dropping the padding after the delimiter must not create a formula.
                    let has_padding = record
                        .fields
                        .get(column_index)
                        .is_some_and(|span| span.start > record.fields[column_index - 1].end + 1);
                    if has_padding && is_formula(&value) {
                        value.to_mut().insert(0, ' ');
                    }
                }
                let force_quotes = self.requires_canonical_quotes(record, edits, column_index);
                self.write_field(record, column_index, &value, force_quotes, output)?;
            }
        }
        output.extend(b"\r\n");
        Ok(())
    }

    /// Returns whether canonical mode quotes a field: always, except that DATEV quotes only text.
    fn requires_canonical_quotes(
        &self,
        record: &Record,
        edits: &RowEdits,
        column_index: usize,
    ) -> bool {
        if self.layout.datev_header.is_none() {
            return true;
        }
        file_format::is_text_field(record, column_index, self.layout, self.rules)
            .filter(|_| !edits.is_malformed)
            .unwrap_or_else(|| record.is_quoted(column_index))
    }

    /// Encodes `value`, with quotes if `force_quotes` is set or the value requires them.
    fn write_field(
        &self,
        record: &Record,
        column_index: usize,
        value: &str,
        force_quotes: bool,
        output: &mut Vec<u8>,
    ) -> Result<()> {
        let Some(bytes) = self.encoding.encode_text(value) else {
            let is_unmappable =
                |character: &char| self.encoding.encode_text(&character.to_string()).is_none();
            let character = value.chars().find(is_unmappable).unwrap_or_default();
            let problem = format!(
                "has the character {character:?}, which {} cannot encode",
                self.encoding.get_name()
            );
            let suggestion =
                "Replace that character, or pass --write-mode canonical --encoding utf-8.";
            return Err(self
                .build_field_error(record, column_index, &problem)
                .with_suggestion(suggestion));
        };

        let is_special_byte = |byte| [self.delimiter, b'"', b'\r', b'\n'].contains(&byte);
        if !force_quotes && !value.bytes().any(is_special_byte) {
            output.extend_from_slice(&bytes);
            return Ok(());
        }

        output.push(b'"');
        for run in bytes.split_inclusive(|byte| *byte == b'"') {
            output.extend_from_slice(run);
            if run.ends_with(b"\"") {
                output.push(b'"');
            }
        }
        output.push(b'"');
        Ok(())
    }

    fn build_field_error(
        &self,
        record: &Record,
        column_index: usize,
        problem: &str,
    ) -> RequestError {
        let column_label = self.layout.get_column_label(column_index);
        RequestError::invalid_request(format!(
            "row {}, {column_label} {problem}",
            record.row_number
        ))
    }
}

fn prepend_bom(bom: &[u8], bytes: Vec<u8>) -> Vec<u8> {
    if bom.is_empty() {
        bytes
    } else {
        [bom, &bytes].concat()
    }
}
