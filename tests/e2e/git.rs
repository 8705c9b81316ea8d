//! Branch switches and commits in the history of a git repository.

use crate::support::*;

fn create_repository() -> Sandbox {
    let sandbox = Sandbox::new(&[("a", "main\n")]);
    sandbox.run_shell(
        "git init -qb main
         git config user.name A
         git config user.email a@example.org
         git add a
         git commit -qm 1",
    );
    sandbox.run_shell(
        "git checkout -qb topic
         echo topic > a
         git commit -qam 2
         git checkout -q main
         git pack-refs --all",
    );
    sandbox.run_expecting_success("watch");
    sandbox
}

#[test]
fn log_shows_branch_and_commit_transitions() {
    let sandbox = create_repository();
    sandbox.run_shell(
        "git checkout -q topic
         belay checkpoint
         echo b > b
         belay checkpoint
         git add b
         git commit -qm 3
         sleep 0.02",
    );
    sandbox.run_expecting_success("replace b b c");
    let log = sandbox.run_shell("belay log");
    let expected_order = [
        "M b",
        "git: branch topic went from",
        "A b",
        "git: switched from branch main",
        "M a",
    ];
    assert!(
        expected_order
            .map(|part| log.find(part).expect(&log))
            .is_sorted(),
        "{log}"
    );

    sandbox.kill_daemon();
    let response = sandbox.run_expecting_success("log");
    assert_eq!(response["git"].as_array().unwrap().len(), 2);
}

#[test]
fn undo_across_branch_switch_warns_and_preserves_git_directory() {
    let sandbox = create_repository();
    sandbox.run_shell("git checkout -q topic");
    let git_tree = read_tree(&sandbox.root.join(".git"));
    let output = sandbox.run_in_pty("belay undo", "n\n");
    assert!(output.contains("does not move the branch"));
    assert_eq!(sandbox.read_file("a"), "topic\n");

    let response = sandbox.run_expecting_success("restore . --at 1 --dry-run");
    assert_contains(&response["warnings"], "to branch topic");

    sandbox.run_in_pty("belay undo", "y\n");
    assert_eq!(sandbox.read_file("a"), "main\n");
    assert_eq!(read_tree(&sandbox.root.join(".git")), git_tree);

    sandbox.write_and_checkpoint("a", "later\n");
    let response = sandbox.run_expecting_success("undo");
    assert_eq!(response["warnings"], serde_json::json!([]));
}
