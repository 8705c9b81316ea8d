//! `belay review`: which hunks are pending, and accepting and rejecting them.

use serde_json::Value;

use crate::{
    support::*,
    undo_conflicts::{DIGITS, run_turn},
};

/// Returns each pending hunk with the path of its file.
fn list_hunks(sandbox: &Sandbox) -> Vec<(String, Value)> {
    let response = sandbox.run_expecting_success("review");
    assert_eq!(response["warnings"], serde_json::json!([]));
    let list_file_hunks = |file: &Value| {
        let hunks = file["hunks"].as_array().unwrap().iter();
        hunks
            .map(|hunk| (file["path"].as_str().unwrap().into(), hunk.clone()))
            .collect::<Vec<_>>()
    };
    response["files"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(list_file_hunks)
        .collect()
}

/// Formats each pending hunk as its location, followed by its changed lines or its description.
pub fn format_hunks(sandbox: &Sandbox) -> Vec<String> {
    let format_hunk = |(path, hunk): (String, Value)| {
        let lines = hunk["diff"]
            .as_str()
            .unwrap()
            .lines()
            .filter(|line| !line.starts_with([' ', '@', '\\']));
        format!(
            "{path}:{} {}",
            hunk["start_line"],
            lines.collect::<Vec<_>>().join(" ")
        )
    };
    list_hunks(sandbox).into_iter().map(format_hunk).collect()
}

pub fn list_ids(sandbox: &Sandbox) -> Vec<String> {
    list_hunks(sandbox)
        .iter()
        .map(|(_, hunk)| hunk["id"].as_str().unwrap().into())
        .collect()
}

pub fn assert_nothing_pending(sandbox: &Sandbox) {
    assert_eq!(format_hunks(sandbox), [""; 0]);
}

/// Returns a project whose turn changed lines 2, 5 and 8 of `a`.
fn create_project() -> Sandbox {
    let sandbox = Sandbox::with_watched_files(&[("a", DIGITS)]);
    run_turn(
        &sandbox,
        "Spell\nthe digits",
        &["sed -i 's/2/two/; /5/d; s/8/eight/' a"],
    );
    sandbox
}

#[test]
fn review_lists_only_visible_agent_edits() {
    let files = [
        ("a", DIGITS),
        (".gitignore", ".env\n"),
        (".belayignore", "secret\n"),
        (".env", "A=1\n"),
        ("b", "b\n"),
        ("c", "c\n"),
    ];
    let sandbox = Sandbox::with_watched_files(&files);
    let turn = run_turn(
        &sandbox,
        "Spell\nit",
        &[
            "sed -i s/2/two/ a; echo A=2 > .env; echo s > secret; echo x > ../outside; echo B > b; echo C > c",
        ],
    );
    sandbox.run_shell("sed -i s/6/six/ a");
    assert_eq!(
        format_hunks(&sandbox),
        ["a:2 -2 +two", "b:1 -b +B", "c:1 -c +C"]
    );
    let (_, hunk) = &list_hunks(&sandbox)[0];
    assert_eq!(
        (hunk["turn"].as_u64(), hunk["prompt"].as_str()),
        (Some(turn), Some("Spell"))
    );
    assert_eq!(hunk["diff"], "@@ -1,5 +1,5 @@\n 1\n-2\n+two\n 3\n 4\n 5\n");

    sandbox.run_shell("echo b >> .gitignore; echo c >> .belayignore");
    assert_eq!(format_hunks(&sandbox), ["a:2 -2 +two"]);
    let text = sandbox.run_shell("belay review");
    assert!(
        text.contains("+two\n") && text.ends_with("1 pending hunk in 1 file\n"),
        "{text}"
    );
}

#[test]
fn review_lists_mcp_edit() {
    let sandbox = Sandbox::with_watched_files(&[("a", DIGITS)]);
    sandbox.apply_request(build_edit_request("a", "7", "seven"));
    let mut client = McpClient::spawn_server(&sandbox, &[], Handshake::Initialize, &[]);
    client
        .call_tool("edit_file", build_edit_request("a", "2", "two"))
        .unwrap();
    assert_eq!(format_hunks(&sandbox), ["a:2 -2 +two"]);
}

#[test]
fn ids_survive_user_edits_renames_and_restart() {
    let sandbox = create_project();
    let ids = list_ids(&sandbox);
    sandbox.run_shell("sed -i '1i title' a; belay checkpoint; mv a b");
    assert_eq!(list_ids(&sandbox), ids);
    sandbox.run_shell("sed -i s/eight/acht/ b; belay daemon stop");
    assert_eq!(format_hunks(&sandbox), ["b:3 -2 +two", "b:6 -5"]);
    assert_eq!(list_ids(&sandbox), ids[..2]);

    sandbox.run_expecting_error(
        &format!("review --reject {} {}", ids[0], ids[2]),
        "not_in_history",
    );
    sandbox.run_expecting_error(
        &format!("review --accept {} misspelled", ids[0]),
        "not_in_history",
    );
    sandbox.run_expecting_error("review --reject", "invalid_request");
    assert_eq!(list_ids(&sandbox), ids[..2]);
}

#[test]
fn acceptance_survives_maintenance_and_workspace_rename() {
    let mut sandbox = create_project();
    let ids = list_ids(&sandbox);
    sandbox.run_expecting_success(&format!("review --accept {}", ids[0]));
    let renamed_root = sandbox.root.with_file_name("renamed");
    std::fs::rename(&sandbox.root, &renamed_root).unwrap();
    sandbox.root = renamed_root;
    assert_eq!(list_ids(&sandbox), ids[1..]);

    sandbox.run_expecting_success(&format!("review --accept {}", ids[1]));
    sandbox.run_expecting_success("gc");
    sandbox.run_expecting_success("daemon stop");
    std::fs::remove_dir_all(sandbox.state_directory.join("journal/index")).unwrap();
    assert_eq!(list_ids(&sandbox), ids[2..]);

    run_turn(&sandbox, "Again", &["sed -i s/two/TWO/ a"]);
    assert_eq!(format_hunks(&sandbox), ["a:2 -two +TWO", "a:7 -8 +eight"]);
}

#[test]
fn purge_erases_acceptance() {
    let sandbox = Sandbox::with_watched_files(&[("private-name", DIGITS)]);
    run_turn(&sandbox, "Spell", &["sed -i 's/2/two/; s/8/eight/' priv*"]);
    sandbox.run_expecting_success(&format!("review --accept {}", list_ids(&sandbox)[0]));
    sandbox.run_shell("rm priv*; belay purge private-name --yes");
    assert_nothing_pending(&sandbox);
    assert!(!sandbox.state_directory_contains(b"private-name"));
}

#[test]
fn reject_is_one_undo_that_leaves_the_remainder_undoable() {
    let sandbox = create_project();
    let ids = list_ids(&sandbox);
    sandbox.run_shell("sed -i '1i title' a");
    let edited = sandbox.read_file("a");
    sandbox.run_expecting_success(&format!("review --reject {} --dry-run", ids[0]));
    sandbox.run_expecting_success(&format!("review --reject {} {}", ids[0], ids[1]));
    assert_eq!(
        sandbox.read_file("a"),
        format!("title\n{}", DIGITS.replace('8', "eight"))
    );
    sandbox.run_expecting_success("redo");
    assert_eq!(
        (sandbox.read_file("a"), list_ids(&sandbox)),
        (edited, ids.clone())
    );

    sandbox.run_expecting_success(&format!("review --reject {}", ids[0]));
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(sandbox.read_file("a"), format!("title\n{DIGITS}"));
    assert_nothing_pending(&sandbox);
    sandbox.run_shell("echo footer >> a; belay redo");
    assert_eq!(list_ids(&sandbox), ids[1..]);
}

#[test]
fn reject_leaves_the_remainder_undoable_when_hunk_spans_turns() {
    let sandbox = create_project();
    run_turn(&sandbox, "Shout", &["sed -i 's/two/TWO/; s/6/SIX/' a"]);
    sandbox.run_expecting_error("review --reject --turn @1", "conflict");
    sandbox.run_expecting_success(&format!("review --reject {}", list_ids(&sandbox)[0]));
    sandbox.run_expecting_success("undo --turn");
    assert_eq!(format_hunks(&sandbox), ["a:5 -5", "a:7 -8 +eight"]);
    sandbox.run_expecting_success("review --reject --turn @2");
    assert_eq!(sandbox.read_file("a"), DIGITS);
}

#[test]
fn reject_restores_every_kind_of_change() {
    let sandbox = Sandbox::with_watched_files(&[
        ("gone/old", "x\n"),
        ("from", DIGITS),
        ("binary", "\0a"),
        ("script", "s\n"),
    ]);
    let original = sandbox.read_tree();
    let commands = [
        "rm -r gone; mv from to; printf '\\0bb' > binary; chmod 700 script",
        "sed -i s/2/two/ to; mkdir -p new/deep; echo n > new/deep/file; touch empty; ln -s to link; echo t > temporary",
        "rm temporary",
    ];
    run_turn(&sandbox, "Reorganize", &commands);
    let hunks = format_hunks(&sandbox);
    let expected = [
        "binary:1 binary",
        "empty:1 empty file created",
        "gone/old:1 -x",
        "link:1 symlink created",
        "new/deep/file:1 +n",
        "script:1 mode changed",
        "to:1 renamed from from",
        "to:2 -2 +two",
    ];
    assert!(
        hunks.len() == expected.len()
            && hunks
                .iter()
                .zip(expected)
                .all(|(hunk, prefix)| hunk.starts_with(prefix)),
        "{hunks:?}"
    );
    let ids = list_ids(&sandbox);

    sandbox.run_expecting_success("review --reject .");
    assert_eq!(sandbox.read_tree(), original);
    assert_nothing_pending(&sandbox);
    sandbox.run_expecting_success("redo");
    assert_eq!(list_ids(&sandbox), ids);

    sandbox.run_expecting_success(&format!("review --reject {}", ids[6]));
    assert_eq!(format_hunks(&sandbox)[2], "from:2 -2 +two");
    sandbox.run_expecting_success("review --accept");
    assert_nothing_pending(&sandbox);
}

#[test]
fn reject_keeps_user_lines_in_created_file_and_refuses_occupied_path() {
    let sandbox = Sandbox::with_watched_files(&[("from", DIGITS)]);
    run_turn(&sandbox, "Create", &["seq 3 > new; mv from to"]);
    sandbox.run_shell("echo mine >> new; echo mine > from");
    sandbox.run_expecting_error("review --reject .", "conflict");
    sandbox.run_expecting_success("review --reject new");
    assert_eq!(
        [sandbox.read_file("new"), sandbox.read_file("from")],
        ["mine\n"; 2]
    );
}

#[test]
fn reject_preserves_encodings_and_converted_line_endings() {
    let sandbox = Sandbox::with_watched_files(&[("converted", "a\nb\nc")]);
    sandbox.run_shell(r"printf 'Gr\374n\r\nb\r\n' > legacy; printf '\377\376a\0\n\0b\0\n\0' > wide; mkdir ../copy; cp legacy wide ../copy");
    let command = r"printf 'Green\r\nb\r\n' > legacy; printf '\377\376a\0\n\0B\0\n\0' > wide; sed -i s/b/B/ converted";
    run_turn(&sandbox, "Edit", &[command]);
    sandbox.write_file("converted", "a\r\nB\r\nc");
    assert_eq!(format_hunks(&sandbox)[2], "wide:2 -b +B");
    sandbox
        .run_shell("belay review --reject . && cmp legacy ../copy/legacy && cmp wide ../copy/wide");
    assert_eq!(sandbox.read_file("converted"), "a\r\nb\r\nc");
}

#[test]
fn review_prompts_for_each_hunk_on_terminal() {
    let sandbox = create_project();
    run_turn(&sandbox, "Create", &["echo b > b; echo c > c"]);
    let text = sandbox.run_in_pty("belay review", "?\nr\ns\naf\nrt\n");
    assert!(
        text.contains("1 hunk accepted, 3 rejected, 1 pending"),
        "{text}"
    );
    assert_eq!(format_hunks(&sandbox), ["a:5 -5"]);
    assert!(sandbox.read_file("a").contains("eight") && !sandbox.path_exists("c"));
}
