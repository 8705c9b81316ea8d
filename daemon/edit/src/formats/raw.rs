//! Diffs that are not valid UTF-8. As in `git apply`, each file's section is matched and written as bytes.

use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use belay_proto::RequestError;
use belay_text::encoding::{
    DecodedText, TextEncoding, escape_invalid_bytes, restore_invalid_bytes, unescape_invalid_byte,
};

use super::parse_text;
use crate::{
    Edit, EditRequest, ExpectedContent, FileOperation, FileRequest, RequestFormat, Result,
};

/// Parses a unified diff that is not valid UTF-8. Returns `None` if `input` is in another format.
pub fn parse_diff(input: &[u8], path: Option<&Path>) -> Result<Option<EditRequest>> {
    let mut request = parse_text(&escape_invalid_bytes(input), path)?;
    if !request.files.iter().all(|file| {
        matches!(
            file.format,
            RequestFormat::UnifiedDiff | RequestFormat::GitDiff
        )
    }) {
        return Ok(None);
    }
    request.files.iter_mut().try_for_each(restore_bytes)?;
    Ok(Some(request))
}

/// Converts the escaped invalid bytes in `file` back to raw bytes.
fn restore_bytes(file: &mut FileRequest) -> Result<()> {
    for path in [&mut file.path].into_iter().chain(&mut file.move_to) {
        *path = OsString::from_vec(restore_invalid_bytes(path.as_os_str().as_bytes())).into();
    }

    let has_invalid_bytes = |text: &str| {
        text.chars()
            .any(|character| unescape_invalid_byte(character).is_some())
    };

    let decode_again = |text: &mut String, hint| {
        *text = DecodedText::decode_with_hint(&restore_invalid_bytes(text.as_bytes()), hint)
            .text
            .into_owned();
    };

    let is_raw = |edit: &Edit| matches!(edit, Edit::Text(edit) if has_invalid_bytes(&edit.target) || has_invalid_bytes(&edit.replacement));
    match &mut file.operation {
        FileOperation::Create(content) => *content = restore_invalid_bytes(content),
        FileOperation::Delete(Some(ExpectedContent::Text(text))) => {
            decode_again(text, TextEncoding::Utf8)
        }
        FileOperation::Link { new, .. } if has_invalid_bytes(new) => {
            return Err(
                RequestError::invalid_request("the symlink's target is not valid UTF-8")
                    .with_path(&file.path),
            );
        }
        FileOperation::Edit(edits) if edits.iter().any(is_raw) => {
            for edit in edits {
                let Edit::Text(edit) = edit else { continue };
                let hunk = edit.hunk.get_or_insert_default();
                hunk.is_raw = true;
                let variants = hunk.variants.iter_mut().flat_map(|(old, new)| [old, new]);
                let texts = [&mut edit.target, &mut edit.replacement]
                    .into_iter()
                    .chain(variants);
                texts
                    .chain(&mut hunk.anchors)
                    .for_each(|text| decode_again(text, TextEncoding::Raw));
            }
        }
        _ => {}
    }
    Ok(())
}
