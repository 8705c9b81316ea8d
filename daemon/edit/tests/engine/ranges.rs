//! Edits by line and column range.

use super::*;

fn edit_columns(
    file: &str,
    line: usize,
    edit_columns: (usize, usize),
    expand: &str,
    new: &str,
) -> Result<EditOutput, RequestError> {
    let edit = json!({"start_line": line, "start_column": edit_columns.0, "end_column": edit_columns.1, "expand": expand, "replacement_string": new});
    run_request("a.md", file, &[], &json!({"edits": [edit]}).to_string())
}

#[test]
fn column_edit_expands_to_whole_words() {
    let edited = edit_columns("the naïve thing.bar\n", 1, (6, 13), "word", "one").unwrap();
    assert!(edited.notes[0].contains("`naïve thing`"));
    assert_eq!(assert_applied(Ok(edited)), "the one.bar\n");
    assert_eq!(
        assert_applied(edit_columns("we don't go\n", 1, (4, 7), "word", "do")),
        "we do go\n"
    );
    assert_eq!(
        assert_applied(edit_columns("今天天气很好。\n", 1, (3, 5), "word", "心情")),
        "今天心情很好。\n"
    );
    assert_rejected(
        edit_columns("short\n", 1, (1, 9), "word", ""),
        ErrorCode::InvalidRequest,
    );
}

#[test]
fn column_insertion_moves_to_word_boundary() {
    assert_eq!(
        assert_applied(edit_columns(
            "one thing here\n",
            1,
            (7, 7),
            "word",
            "\nBLOCK\n"
        )),
        "one \nBLOCK\nthing here\n"
    );
    assert_eq!(
        assert_applied(edit_columns("one thing here\n", 1, (9, 9), "word", " more")),
        "one thing more here\n"
    );

    for request in [
        build_replacement("one th", "one th\nBLOCK\n"),
        build_replacement("thing", "th\nBLOCK\ning"),
    ] {
        assert_rejected(
            run_request("a.md", "one thing here\n", &[], &request),
            ErrorCode::SplitToken,
        );
    }
}

#[test]
fn column_edit_expands_to_paragraph() {
    let file = "Title\r\n\r\nFirst line\r\nsecond line.\r\n\r\nEnd";
    assert_eq!(
        assert_applied(edit_columns(file, 4, (2, 4), "paragraph", "New\ntext.\n")),
        "Title\r\n\r\nNew\r\ntext.\r\n\r\nEnd"
    );
}
