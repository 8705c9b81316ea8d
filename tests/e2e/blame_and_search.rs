//! `belay blame`, `belay log -S` and terminal diff output.

use crate::support::*;

#[test]
fn blame_attributes_each_line_to_its_change() {
    let sandbox = Sandbox::with_watched_files(&[("a", "one\ntwo\nthree")]);
    let edit_change = get_change_id(&sandbox.run_expecting_success("replace a two 2"));
    sandbox.run_shell("mv a b; belay checkpoint");
    let save_change = sandbox.write_and_checkpoint("b", "zero\none\n2\nthree\nfour\n");
    let run_blame = |arguments: &str| {
        let lines = sandbox.run_expecting_success(&format!("blame {arguments}"))["lines"]
            .as_array()
            .unwrap()
            .clone();
        lines
            .iter()
            .map(|line| (get_change_id(line), line["or_earlier"] == true))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        run_blame("b"),
        [
            (save_change, false),
            (1, true),
            (edit_change, false),
            (1, true),
            (save_change, false)
        ]
    );
    assert_eq!(
        run_blame(&format!("b --at {edit_change}")),
        [(1, true), (edit_change, false), (1, true)]
    );

    let response = sandbox.run_expecting_success("blame b");
    assert_eq!(response["lines"][2]["author"], "ada");
}

#[test]
fn blame_keeps_authorship_of_returning_and_reformatted_lines() {
    let sandbox = Sandbox::with_watched_files(&[("a.py", "import os\n\nlimit=1\n")]);
    let git = "git -c user.name=ada -c user.email=ada@example.com";
    sandbox.run_shell(&format!(
        "git init -qb main; git add .; {git} commit -qm first; git branch other"
    ));
    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("Add a call");
    agent.run_edit_tool(|| sandbox.write_file("a.py", "import os\n\nlimit=2\nrun('x', limit)\n"));
    let edit = get_change_id(&sandbox.list_changes("a.py")[0]);
    let blame_changes = || -> Vec<u64> {
        let response = sandbox.run_expecting_success("blame a.py");
        response["lines"]
            .as_array()
            .unwrap()
            .iter()
            .map(get_change_id)
            .collect()
    };

    sandbox.run_expecting_success("undo --turn");
    assert_eq!(blame_changes(), [1, 1, 1]);
    for script in [
        "belay redo".to_owned(),
        format!("{git} stash -q; belay checkpoint; git stash pop -q"),
        format!(
            "{git} commit -qam second; git checkout -q other; belay checkpoint; git checkout -q main"
        ),
    ] {
        sandbox.run_shell(&script);
        assert_eq!(blame_changes(), [1, 1, edit, edit], "{script}");
    }

    let formatted = "import sys\n\nlimit = 2\nrun(\n    \"x\",\n    limit,\n)\n";
    let save = sandbox.write_and_checkpoint("a.py", formatted);
    assert_eq!(blame_changes(), [save, 1, edit, edit, edit, edit, edit]);
    sandbox.run_expecting_success("undo");
    assert_eq!(blame_changes(), [1, 1, edit, edit]);
}

#[test]
fn search_finds_changes_that_add_or_remove_text() {
    let sandbox = Sandbox::with_watched_files(&[("a", "x\n"), (".gitignore", ".env\n")]);
    let adding_change = sandbox.write_and_checkpoint("a", "x\nfn lost() {}\n");
    sandbox.run_shell(
        "echo y >> a
         belay checkpoint
         mv a b
         belay checkpoint
         echo lost > .env
         belay checkpoint",
    );
    let removing_change =
        get_change_id(&sandbox.run_expecting_success("run -- sh -c 'rm b; touch c'"));
    let changes = sandbox.list_changes("-S lost");
    assert_eq!(
        changes.iter().map(get_change_id).collect::<Vec<_>>(),
        [removing_change, adding_change]
    );
    assert_eq!(collect_field(&changes[0]["files"], "path"), ["b"]);
    assert_eq!(sandbox.list_changes("-S lost .env").len(), 1);
}

#[test]
fn terminal_diff_highlights_words_and_escapes_control_characters() {
    let sandbox = Sandbox::with_watched_files(&[("a", "the quick fox \x1b]0;title\x07\n")]);
    sandbox.write_and_checkpoint("a", "the slow fox \x1b]0;title\x07\n");
    let output = sandbox.run_in_pty("belay diff; belay blame a", "");
    assert!(
        output.contains("\x1b[7m\x1b[31mquick\x1b[0m")
            && output.contains("\x1b[7m\x1b[32mslow\x1b[0m"),
        "{output:?}"
    );
    assert!(!output.contains("\x1b]"), "{output:?}");
}

#[test]
fn large_version_is_restored_and_searched_across_chunks() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let mut content = vec![b'.'; 17 << 20];
    content[(1 << 20) - 3..][..6].copy_from_slice(b"needle");
    let change = sandbox.write_and_checkpoint("a", &content);
    assert_eq!(
        sandbox
            .list_changes("-S needle")
            .iter()
            .map(get_change_id)
            .collect::<Vec<_>>(),
        [change]
    );

    sandbox.run_shell("rm a; belay restore a");
    assert_eq!(compute_hash(sandbox.read_file("a")), compute_hash(&content));
}
