//! The file size limits of edit requests.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn edit_rejects_result_over_size_limit() {
    let sandbox = Sandbox::new(&[("a", &"a\n".repeat(1000))]);
    let edit = json!({
        "target_string": "a",
        "replacement_string": "a".repeat(1000),
        "all_occurrences": true,
    });
    let error =
        sandbox.apply_expecting_error(json!({"path": "a", "edits": [edit, edit]}), "too_large");
    assert_contains(&error["message"], "512 MiB");
}

#[test]
fn delete_accepts_large_excluded_file() {
    let sandbox = Sandbox::with_watched_files(&[(".belayignore", "a\n")]);
    fs::File::create(sandbox.root.join("a"))
        .unwrap()
        .set_len(17 << 20)
        .unwrap();
    sandbox.apply_request(json!({"path": "a", "op": "delete"}));
    assert!(!sandbox.path_exists("a"));
}

#[test]
fn move_and_delete_accept_file_over_edit_limit() {
    let sandbox = Sandbox::new(&[]);
    fs::File::create(sandbox.root.join("a"))
        .unwrap()
        .set_len(513 << 20)
        .unwrap();
    sandbox.apply_request(json!({"path": "a", "op": "move", "to": "b"}));
    assert!(!sandbox.path_exists("a"));
    assert_eq!(sandbox.root.join("b").metadata().unwrap().len(), 513 << 20);

    sandbox.apply_request(json!({"path": "b", "op": "delete"}));
    assert!(!sandbox.path_exists("b"));
}
