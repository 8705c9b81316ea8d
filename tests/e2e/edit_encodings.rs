//! Edits and undos of files that are not plain UTF-8.

use std::fs;

use crate::support::*;

fn read_bytes(sandbox: &Sandbox, name: &str) -> Vec<u8> {
    fs::read(sandbox.root.join(name)).unwrap()
}

#[test]
fn edit_uses_detected_legacy_encoding() {
    let sandbox = Sandbox::new(&[]);
    // 0x8790 is a duplicate code, which encodes back as 0x81E0.
    sandbox.write_file("a.ini", [SHIFT_JIS_COMMENT, b"\x87\x90 width\n"].concat());
    let output = sandbox.run_shell("belay read a.ini");
    assert!(output.contains("  assumed encoding: Shift_JIS\n"));

    let response = sandbox.run_expecting_success("read a.ini");
    assert_contains(&response["content"], "画面の設定");

    let response = sandbox.apply_request(build_edit_request("a.ini", "width", "80×25"));
    assert_contains(&response["notes"], "Shift_JIS");
    assert_eq!(
        read_bytes(&sandbox, "a.ini"),
        [SHIFT_JIS_COMMENT, b"\x87\x90 80\x81\x7E25\n"].concat()
    );
}

#[test]
fn edit_requires_non_ascii_target_when_encoding_is_uncertain() {
    let sandbox = Sandbox::new(&[]);
    sandbox.write_file("a", b"Gr\xF6\xDFe\nold\n");
    let error =
        sandbox.apply_expecting_error(build_edit_request("a", "old", "für"), "invalid_request");
    assert_contains(&error["message"], "too few non-ASCII bytes");

    sandbox.apply_request(build_edit_request("a", "Größe", "Größe für"));
    assert_eq!(read_bytes(&sandbox, "a"), b"Gr\xF6\xDFe f\xFCr\nold\n");
}

#[test]
fn undo_reverts_encoding_and_bom_changes() {
    let encode = |format: &str, text: &str| -> Vec<u8> {
        match format {
            "bom" => format!("\u{feff}{text}").into(),
            "utf16" => format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
            "latin" => text.chars().map(|character| character as u8).collect(),
            _ => text.into(),
        }
    };

    for (before, after) in [
        ("utf8", "bom"),
        ("bom", "utf8"),
        ("utf8", "utf16"),
        ("latin", "utf8"),
        ("utf8", "latin"),
    ] {
        let sandbox = Sandbox::new(&[]);
        sandbox.write_file("a", encode(before, "Größe\nb\nc\n"));
        sandbox.run_expecting_success("watch");
        let change = sandbox.write_and_checkpoint("a", encode(after, "Größe\nb\nc\n"));
        sandbox.write_and_checkpoint("a", encode(after, "Größe\nb\nfür\n"));
        sandbox.run_expecting_success(&format!("undo {change}"));
        assert_eq!(
            read_bytes(&sandbox, "a"),
            encode(before, "Größe\nb\nfür\n"),
            "{before} to {after}"
        );
    }
}
