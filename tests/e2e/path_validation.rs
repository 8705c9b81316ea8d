//! Requests cannot access paths outside the workspace root.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn requests_reject_paths_outside_root() {
    let sandbox = Sandbox::with_watched_files(&[("a", "old\n"), (".git/config", "old\n")]);
    sandbox.run_shell(
        "mkdir ../out &&
         echo old > ../out/x &&
         ln -s ../out dir &&
         ln -s ../out/x file &&
         ln -s ../out/y dangling",
    );
    sandbox.run_shell("ln -s .git hidden");
    let outside = read_tree(&sandbox.temp_directory.join("out"));
    let absolute = sandbox.temp_directory.join("out/x").display().to_string();

    for path in [
        "../out/x",
        "dir/x",
        "file",
        "none/../../out/x",
        &absolute,
        ".git/config",
        "hidden/config",
    ] {
        sandbox.apply_expecting_error(build_edit_request(path, "old", "new"), "outside_workspace");
        sandbox.run_expecting_error(&format!("read {path}"), "outside_workspace");
    }

    for path in [
        "../out/new",
        "dir/new",
        "dir/deep/new",
        ".git/hooks/x",
        ".GIT/x",
    ] {
        sandbox.apply_expecting_error(
            json!({"path": path, "op": "create", "content": "x"}),
            "outside_workspace",
        );
        sandbox.apply_expecting_error(
            json!({"path": "a", "op": "move", "to": path}),
            "outside_workspace",
        );
        sandbox.run_expecting_error(&format!("restore {path} --at 1"), "outside_workspace");
    }

    sandbox.apply_expecting_error(
        json!({"path": "dangling", "op": "write", "content": "x"}),
        "outside_workspace",
    );

    sandbox.apply_request(json!({"path": "file", "op": "delete"}));
    assert_eq!(read_tree(&sandbox.temp_directory.join("out")), outside);
}

#[test]
fn root_is_workspace_then_work_tree_then_current_directory() {
    let sandbox = Sandbox::new(&[("a", "1\n"), ("sub/b", "")]);
    sandbox.run_shell_json("cd sub && belay replace ../a 1 2 --json", EXIT_REJECTED);
    sandbox.run_shell("mkdir .git && cd sub && belay replace ../a 1 2 && rmdir ../.git");
    sandbox.run_expecting_success("watch");
    let response = sandbox.run_shell_json("cd sub && belay replace ../a 2 3 --json", EXIT_SUCCESS);
    assert_eq!(response["files"][0]["path"], "../a");
}

#[test]
fn apply_does_not_follow_symlink_swapped_in_during_request() {
    for failpoint in ["stage", "exchange"] {
        let sandbox = Sandbox::with_watched_files(&[("dir/x", "old\n")]);
        sandbox.run_shell("mkdir ../out && echo old > ../out/x");
        let outside = read_tree(&sandbox.temp_directory.join("out"));
        sandbox.set_failpoint(failpoint, "pause");
        let client = sandbox.spawn_apply(build_edit_request("dir/x", "old", "new"));
        sandbox.wait_for_failpoint(failpoint);
        sandbox.run_shell("mv dir away && ln -s ../out dir");
        sandbox.clear_failpoint(failpoint);
        assert!(!client.wait_with_output().unwrap().status.success());
        assert_eq!(read_tree(&sandbox.temp_directory.join("out")), outside);
    }
}

#[test]
fn read_rejects_fifos_symlink_loops_and_state_directory() {
    let mut sandbox = Sandbox::new(&[]);
    sandbox.state_directory = sandbox.root.join("state");
    sandbox.run_shell("mkfifo pipe && ln -s loop loop && belay watch");
    let get_error_code = |path: &str| {
        sandbox.run_shell_json(&format!("belay read {path} --json"), EXIT_REJECTED)["error_code"]
            .clone()
    };
    assert_eq!(
        [
            get_error_code("pipe"),
            get_error_code("loop"),
            get_error_code("state/belayd.pid")
        ],
        ["invalid_request", "invalid_request", "outside_workspace"]
    );

    let status = sandbox.run_expecting_success("status");
    assert_eq!(
        collect_field(&status["workspaces"][0]["unprotected"], "reason"),
        ["special_file", "belay_home"]
    );
}

#[test]
fn changes_of_other_projects_are_inaccessible() {
    let sandbox = Sandbox::with_watched_files(&[("a", "1\n")]);
    fs::create_dir(sandbox.temp_directory.join("other")).unwrap();
    let other_response = sandbox.run_shell_json(
        "cd ../other && echo 1 > b && belay replace b 1 2 --json",
        EXIT_SUCCESS,
    );
    assert_eq!(sandbox.list_changes("").len(), 1);
    sandbox.run_expecting_error(
        &format!("rollback {}", get_change_id(&other_response)),
        "outside_workspace",
    );
}
