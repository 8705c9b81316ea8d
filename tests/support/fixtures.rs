//! Builders for requests and file content.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// Rules for a CSV file with a `sku` column and a `price` column.
pub const CSV_RULES: &str = r#"{"fields": [
    {"name": "sku", "constraints": {"pattern": "[A-Z0-9]+", "maxLength": 8}, "fixes": ["upper", "sanitize_chars"]},
    {"name": "price", "type": "number", "decimalChar": ",", "fixes": ["normalize_decimal"]}]}"#;

/// Builds a request that replaces `target` with `replacement` in `path`.
pub fn build_edit_request(path: &str, target: &str, replacement: &str) -> Value {
    json!({"path": path, "edits": [{"target_string": target, "replacement_string": replacement}]})
}

/// Returns the `content_hash` that belay reports for `content`.
pub fn compute_hash(content: impl AsRef<[u8]>) -> String {
    belay_proto::ContentHash(Sha256::digest(content).into()).to_string()
}

/// Generates `len` incompressible bytes from `seed`.
pub fn generate_random_bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| rng.u8(..)).collect()
}

/// Generates `line_count` lines: `line 1`, `line 2`, and so on.
pub fn generate_numbered_lines(line_count: usize) -> String {
    (1..=line_count)
        .map(|number| format!("line {number}\n"))
        .collect()
}

/// `; 画面の設定を保存します` in Shift-JIS.
pub const SHIFT_JIS_COMMENT: &[u8] =
    b"; \x89\xE6\x96\xCA\x82\xCC\x90\xDD\x92\xE8\x82\xF0\x95\xDB\x91\xB6\x82\xB5\x82\xDC\x82\xB7\n";
