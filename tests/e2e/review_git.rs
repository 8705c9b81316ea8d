//! How git's commits and checkouts affect `belay review`.

use crate::{
    review::{assert_nothing_pending, format_hunks, list_ids},
    support::*,
    undo_conflicts::{DIGITS, run_turn},
};

const CONFIGURE_SCRIPT: &str = "git config user.name A; git config user.email a@example.org";

/// Returns a watched repository whose only commit has the file `a`.
fn create_repository(init_options: &str) -> Sandbox {
    let sandbox = Sandbox::new(&[("a", DIGITS)]);
    sandbox.run_shell(&format!("git init -qb main {init_options}; {CONFIGURE_SCRIPT}; git add a; git commit -qm initial; belay watch"));
    sandbox
}

#[test]
fn commit_accepts_only_its_hunks() {
    let has_reftables = Sandbox::new(&[])
        .run_shell("git init -h || true")
        .contains("ref-format");
    for options in ["", "--object-format=sha256"]
        .into_iter()
        .chain(has_reftables.then_some("--ref-format=reftable"))
    {
        let sandbox = create_repository(options);
        run_turn(
            &sandbox,
            "Spell",
            &["sed -i 's/1/one/; s/9/nine/' a; echo b > b"],
        );
        assert_eq!(format_hunks(&sandbox).len(), 3);
        sandbox.run_shell(r"printf 's\ny\nn\n' | git add -p");
        assert_eq!(format_hunks(&sandbox).len(), 3);
        sandbox.run_shell("git commit -qm partial; git gc -q");
        assert_eq!(
            format_hunks(&sandbox),
            ["a:9 -9 +nine", "b:1 +b"],
            "{options}"
        );

        run_turn(&sandbox, "Revert", &["sed -i s/one/1/ a"]);
        assert_eq!(format_hunks(&sandbox)[0], "a:1 -one +1");
        sandbox.run_shell("belay daemon stop; git add -A; git commit -qm offline");
        assert_nothing_pending(&sandbox);
    }
}

#[test]
fn commit_of_earlier_turn_leaves_later_edit_of_same_line() {
    let sandbox = create_repository("");
    run_turn(&sandbox, "Spell", &["sed -i s/2/two/ a; git add a"]);
    run_turn(&sandbox, "Shout", &["sed -i s/two/TWO/ a"]);
    assert_eq!(format_hunks(&sandbox), ["a:2 -2 +TWO"]);
    sandbox.run_shell("git commit -qm first");
    assert_eq!(format_hunks(&sandbox), ["a:2 -two +TWO"]);
    run_turn(
        &sandbox,
        "Commit",
        &["sed -i s/8/eight/ a; git mv a b; git commit -qam second"],
    );
    assert_nothing_pending(&sandbox);
}

#[test]
fn commit_is_recognized_in_unborn_repository_and_linked_worktree() {
    let mut sandbox = Sandbox::new(&[]);
    sandbox.run_shell(&format!(
        "git init -qb main; {CONFIGURE_SCRIPT}; belay watch"
    ));
    run_turn(&sandbox, "Create", &["seq 9 > a; echo b > b"]);
    assert_eq!(format_hunks(&sandbox).len(), 2);
    sandbox.run_shell("git add a; git commit -qm initial; git worktree add -q ../linked");
    assert_eq!(format_hunks(&sandbox), ["b:1 +b"]);

    sandbox.root = sandbox.root.with_file_name("linked");
    sandbox.run_expecting_success("watch");
    run_turn(&sandbox, "Delete", &["rm a"]);
    assert_eq!(format_hunks(&sandbox).len(), 1);
    sandbox.run_shell("git commit -qam delete");
    assert_nothing_pending(&sandbox);
}

#[test]
fn checkout_and_stash_add_no_hunks() {
    let sandbox = create_repository("");
    sandbox.run_shell("git checkout -qb other; sed -i s/5/five/ a; echo o > o; git add -A; git commit -qm other; git checkout -q main");
    run_turn(
        &sandbox,
        "Look",
        &[
            "git checkout -q other",
            "git checkout -q main && sleep 0",
            "git checkout other -- o",
        ],
    );
    assert_nothing_pending(&sandbox);

    sandbox.run_shell("sed -i s/1/mine/ a");
    run_turn(&sandbox, "Spell", &["sed -i s/9/nine/ a"]);
    let ids = list_ids(&sandbox);
    run_turn(&sandbox, "Stash", &["git stash -q"]);
    assert_nothing_pending(&sandbox);
    run_turn(
        &sandbox,
        "Merge",
        &["git merge -q other", "git stash pop -q"],
    );
    assert_eq!(list_ids(&sandbox), ids);

    run_turn(
        &sandbox,
        "Branch",
        &[
            "git checkout -qb fix\nsed -i s/3/three/ a",
            "git stash -q",
            "git stash pop -q && sed -i s/7/seven/ a",
        ],
    );
    assert_eq!(
        format_hunks(&sandbox),
        ["a:3 -3 +three", "a:7 -7 +seven", "a:9 -9 +nine"]
    );
}

#[test]
fn overwrite_of_uncommitted_user_edit_is_pending() {
    let sandbox = create_repository("");
    sandbox.run_shell("sed -i s/4/mine/ a");
    run_turn(&sandbox, "Regenerate", &["seq 9 > a"]);
    sandbox.run_shell("echo b > b; git add b; git commit -qm unrelated");
    assert_eq!(format_hunks(&sandbox), ["a:4 -mine +4"]);
}
