//! Decodes the versions of a merge and selects the encoding of its result.

use std::path::Path;

use belay_text::encoding::{DecodedText, TextEncoding};

use crate::{MergeConflict, MergeOptions, MergeReport, MergedContent, merge_texts};

/// Merges the text, and the encoding with its byte order mark. `versions` are base, ours and theirs.
pub fn merge_encoded_versions(
    path: &Path,
    versions: [&[u8]; 3],
    options: &MergeOptions,
) -> Result<MergeReport<MergedContent>, MergeConflict> {
    let merge_decoded = |decoded: &[DecodedText; 3]| {
        merge_texts(
            path,
            decoded.each_ref().map(|version| &*version.text),
            options,
        )
    };
    let decode_all = |hint| versions.map(|bytes| DecodedText::decode_with_hint(bytes, hint));
    let mut hint = TextEncoding::Utf8;
    let mut decoded = decode_all(hint);

    if let Some(legacy) = decoded.iter().rfind(|version| has_legacy_encoding(version)) {
        hint = legacy.encoding;
        decoded = decode_all(hint);
        // If no version was converted to Unicode, the result must not depend on the detected encoding.
        if decoded
            .iter()
            .all(|version| version.encoding == hint || version.is_ascii())
        {
            let raw = decode_all(TextEncoding::Raw);
            return encode_report(merge_decoded(&raw), &raw[2], hint);
        }
    }

    let report = merge_decoded(&decoded);
    let output = select_output_format(&decoded)?;
    check_transcoding(&decoded, output, &report.content)?;
    encode_report(report, output, hint)
}

fn encode_report(
    mut report: MergeReport<String>,
    output: &DecodedText,
    encoding_hint: TextEncoding,
) -> Result<MergeReport<MergedContent>, MergeConflict> {
    let bytes = output
        .encode_text(std::mem::take(&mut report.content))
        .map_err(MergeConflict::Unencodable)?;
    Ok(report.with_content(MergedContent {
        bytes,
        encoding_hint,
    }))
}

/// Returns the side whose encoding and byte order mark the result uses.
fn select_output_format<'v, 'a>(
    [base, ours, theirs]: &'v [DecodedText<'a>; 3],
) -> Result<&'v DecodedText<'a>, MergeConflict> {
    let is_converted = |side: &DecodedText| {
        let is_compatible =
            (base.is_ascii() || side.is_ascii()) && !base.has_bom() && !side.has_bom();
        !is_compatible && !base.has_same_format(side)
    };

    match (is_converted(ours), is_converted(theirs)) {
        (true, true) if !ours.has_same_format(theirs) => Err(MergeConflict::EncodingChanged),
        (true, false) => Ok(ours),
        (false, false) if theirs.is_ascii() || ours.has_invalid_bytes() => Ok(ours),
        _ => Ok(theirs),
    }
}

/// Checks that writing `text` in the encoding of `output` does not depend on an unconfirmed encoding.
fn check_transcoding(
    versions: &[DecodedText; 3],
    output: &DecodedText,
    text: &str,
) -> Result<(), MergeConflict> {
    let is_confirmed = |side: &DecodedText| {
        versions
            .iter()
            .filter(|version| version.get_assumed_encoding().is_none())
            .any(|unicode_version| side.shares_non_ascii_line(&unicode_version.text))
    };
    output
        .check_insertion(text, || output.has_invalid_bytes() || is_confirmed(output))
        .map_err(MergeConflict::Unencodable)?;

    let transcoded_sides = versions[1..]
        .iter()
        .filter(|side| has_legacy_encoding(side) && side.encoding != output.encoding);
    for side in transcoded_sides {
        let is_lossy = side.text.contains(char::REPLACEMENT_CHARACTER);
        if (is_lossy || side.is_encoding_uncertain() && !is_confirmed(side))
            && side.shares_non_ascii_line(text)
        {
            return Err(MergeConflict::UncertainEncoding);
        }
    }
    Ok(())
}

fn has_legacy_encoding(version: &DecodedText) -> bool {
    matches!(version.encoding, TextEncoding::Legacy(_))
}
