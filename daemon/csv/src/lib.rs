//! Validates and fixes CSV files as a stream, changing as few bytes as possible.
//!
//! [`fix_csv`] is the entry point. It neither opens the input nor writes the output: the caller stores the
//! [`OutputChunk`]s that it emits.
//!
//! - `input` and `records` split the file into records and fields.
//! - `layout` detects the dialect and the header.
//! - `rules` defines each column's constraints, from a Table Schema or for DATEV.
//! - `fixer` validates each row and computes its patches.
//! - `writer` produces the output bytes.
//! - `totals` computes the control totals, and verifies the output against them.

mod booking;
mod collisions;
mod encoding;
mod fixer;
mod formula;
mod input;
mod layout;
mod patch_list;
mod records;
mod report;
mod rules;
mod scanner;
mod strict;
mod totals;
mod writer;

use std::io::{Read, Seek};

use belay_proto::{
    RequestError,
    fix::{DetectedFormat, EngineVersions, FixReport, FixRequest, Risk, WriteMode},
};

pub use self::writer::{OutputChunk, Splice};
use self::{
    encoding::Encoding,
    fixer::RowFixer,
    input::InputReader,
    layout::Layout,
    patch_list::PatchList,
    rules::{RuleSet, datev::file_format, inference::SchemaInference},
    totals::TotalsChecker,
    writer::CsvWriter,
};

type Result<T, E = RequestError> = std::result::Result<T, E>;

/// The result of a successful [`fix_csv`] call.
pub struct FixOutput {
    pub report: FixReport,
    pub detected: DetectedFormat,
    pub warnings: Vec<String>,
    /// Assumptions about the file. Unlike a warning, a note does not fail `--strict`.
    pub notes: Vec<String>,
    pub versions: EngineVersions,
    /// A Table Schema as JSON text, if the request has `infer_rules`.
    pub inferred_rules: Option<String>,
}

/// Fixes the CSV file in `source` and passes the output to `emit_chunk` in file order.
///
/// If this returns an error, the caller must discard the chunks that were already emitted.
pub fn fix_csv(
    mut source: impl Read + Seek,
    request: &FixRequest,
    mut emit_chunk: impl FnMut(OutputChunk) -> Result<()>,
) -> Result<FixOutput> {
    let is_canonical = request.write_mode == WriteMode::Canonical;
    if request.encoding.is_some() && !is_canonical {
        return Err(
            RequestError::invalid_request("--encoding requires the canonical writer")
                .with_suggestion("Add --write-mode canonical."),
        );
    }

    let schema = request
        .rules
        .as_deref()
        .map(rules::schema::parse_schema)
        .transpose()?;
    let patch_entries = request
        .patches
        .as_deref()
        .map(patch_list::parse_entries)
        .transpose()?
        .unwrap_or_default();
    let field_names: Vec<&str> = schema
        .iter()
        .flat_map(|schema| &schema.columns)
        .map(|column| column.name.as_str())
        .collect();

    let known_encoding = request
        .input
        .encoding
        .as_deref()
        .map(Encoding::from_label)
        .transpose()?;
    let mut input = InputReader::open(&mut source, known_encoding)?;
    let encoding = input.encoding;
    let layout = Layout::detect_layout(
        input.read_prefix()?,
        encoding,
        &request.input,
        &field_names,
        &patch_list::list_column_names(&patch_entries),
    )?;
    let is_datev = layout.datev_header.is_some();
    let is_encoding_guessed = known_encoding.is_none() && !is_datev;
    if is_canonical && is_encoding_guessed && encoding.is_ambiguous(input.read_prefix()?) {
        let message = format!(
            "the file is not UTF-8, and has too few non-ASCII bytes to distinguish {} from windows-1252",
            encoding.get_name()
        );
        return Err(RequestError::invalid_request(message)
            .with_suggestion("Pass --input-encoding, or use --write-mode preserve."));
    }

    let rules = RuleSet::select_rules(schema, &layout, request)?;
    let patch_list = PatchList::resolve_columns(patch_entries, &layout, &rules)?;
    let mut fixer = RowFixer::new(request, &layout, &rules, patch_list);
    fixer
        .reporter
        .listed_group
        .clone_from(&request.listed_group);

    let input_bom = input.bom.clone();
    let mut rewrite_request = None;
    if is_datev && !is_canonical && !rules.skips_file_format {
        let defects = file_format::list_defects(
            input.read_prefix()?,
            !input_bom.is_empty(),
            &layout,
            &rules,
        )?;
        if !defects.is_empty() {
            let mut charset = None;
            if rules.allows_built_in_fixes && !rules.datev_columns.is_empty() {
                charset = file_format::choose_charset(&mut input, &layout)?;
                input = InputReader::open(&mut source, known_encoding)?;
            }
            rewrite_request = fixer
                .propose_format_repair(&defects, charset.is_some())
                .then(|| FixRequest {
                    write_mode: WriteMode::Canonical,
                    encoding: charset,
                    ..FixRequest::default()
                });
        }
    }

    let writer_request = rewrite_request.as_ref().unwrap_or(request);
    let mut writer = CsvWriter::new(writer_request, &layout, &rules, input_bom.clone());
    let mut inference = request.infer_rules.then(|| SchemaInference::new(&layout));
    let mut totals = TotalsChecker::new(&layout, &rules);
    input.for_each_batch(layout.dialect, |batch| {
        while let Some(record) = batch.read_record()? {
            let edits = fixer.fix_row(&record)?;
            writer.write_record(&record, edits)?;
            if let Some(inference) = &mut inference
                && !edits.is_malformed
            {
                inference.add_row(&record, &layout);
            }
            totals.add_row(&record, edits, writer.get_written_record())?;
        }
        emit_chunk(writer.finish_chunk(batch.get_consumed_bytes(), fixer.reporter.take_audit_log()))
    })?;

    let (mut report, mut warnings, collisions) = fixer.finish_report(|audit_log| {
        emit_chunk(OutputChunk {
            old_bytes: Vec::new(),
            new_segments: vec![Vec::new()],
            splices: None,
            audit_log,
        })
    })?;
    report.totals = totals.finish_totals();
    warnings.extend(collisions.list_warnings(&mut source, &layout)?);
    let inferred_rules = inference.map(|inference| inference.format_schema(&layout, &mut warnings));
    if request.strict {
        strict::require_clean_run(&report, &warnings)?;
    }
    // Added after the strict check, since the caller asked for this risk level.
    if request.accept_risk == Risk::High {
        warnings.insert(
            0,
            "high-risk patches are accepted, so rows may be deleted".into(),
        );
    }

    let mut notes = Vec::new();
    if is_encoding_guessed && matches!(encoding, Encoding::Legacy(_)) {
        notes.push(format!(
            "the file is not UTF-8; its encoding was assumed to be {}",
            encoding.get_name()
        ));
    }

    let versions = EngineVersions {
        engine: env!("CARGO_PKG_VERSION").into(),
        ruleset: rules.name.clone(),
        profile: format!(
            "accept_risk={} write_mode={} encoding={}{}",
            request.accept_risk,
            request.write_mode,
            writer.get_encoding_name().to_lowercase(),
            request
                .profile
                .as_ref()
                .map_or_default(|profile| format!(" {profile}"))
        ),
    };
    let detected = DetectedFormat {
        encoding: layout.dialect.encoding.get_name().to_lowercase(),
        has_bom: !input_bom.is_empty(),
        delimiter: layout.dialect.delimiter.into(),
        header_row: Some(layout.header_row)
            .filter(|row_number| layout.has_header && *row_number > 0),
    };
    Ok(FixOutput {
        detected,
        report,
        warnings,
        notes,
        versions,
        inferred_rules,
    })
}
