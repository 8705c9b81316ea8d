//! Ignored directories, ignored binaries and large files are stored within a budget.

use serde_json::{Value, json};

use crate::support::*;

fn create_project() -> Sandbox {
    Sandbox::new(&[
        (".gitignore", "data/\nnode_modules/\n*.bin\n"),
        ("src", "code\n"),
        ("data/table", "rows\n"),
        ("data/nested/image", "\0pixels"),
        ("model.bin", "\0weights"),
    ])
}

fn run_command(sandbox: &Sandbox, command: &str) {
    sandbox.run_expecting_success(&format!("run -- sh -c '{command}'"));
}

fn get_workspace_status(sandbox: &Sandbox) -> Value {
    sandbox.run_expecting_success("status")["workspaces"][0].take()
}

#[test]
fn undo_reverts_writes_to_ignored_content() {
    for command in [
        "rm -r data model.bin",
        "echo junk > data/table; echo junk >> model.bin",
        "mkdir data/new; echo 1 > data/new/file; mv data/table data/new",
        "mv data moved",
        "rm .gitignore; rm -r data",
    ] {
        let sandbox = create_project();
        sandbox.run_shell("mkdir data/empty; ln -s table data/link; belay watch");
        let expected = sandbox.read_tree();
        run_command(&sandbox, command);
        sandbox.run_expecting_success("undo");
        assert_eq!(sandbox.read_tree(), expected, "{command}");
    }
}

#[test]
fn command_is_one_change_while_background_scans_run() {
    let sandbox = create_project().with_background_scans();
    sandbox.run_expecting_success("watch");
    let expected = sandbox.read_tree();
    run_command(
        &sandbox,
        "echo 1 > data/table; mkdir data/new; echo 1 > data/new/file; sleep 0.5; echo 2 >> data/table",
    );
    assert_eq!(sandbox.list_changes("").len(), 2);
    sandbox.run_expecting_success("undo");
    assert_eq!(sandbox.read_tree(), expected);
}

#[test]
fn background_baseline_belongs_to_no_change() {
    let sandbox = create_project();
    sandbox.run_shell("truncate -s 33M large; belay watch");
    wait_until(|| get_workspace_status(&sandbox)["protection"]["files"] == 6);
    sandbox.write_and_checkpoint("data/table", "more rows\n");
    assert_eq!(sandbox.list_changes("").len(), 1);

    sandbox.run_shell("rm -r data large; belay restore . --at 1");
    assert_eq!(sandbox.read_file("data/table"), "rows\n");
    assert_eq!(
        sandbox.root.join("large").metadata().unwrap().len(),
        33 << 20
    );
}

#[test]
fn restore_removes_bulk_file_only_if_named() {
    let sandbox = create_project();
    sandbox.run_shell("belay watch; belay checkpoint start; mkdir data/new; echo 1 > data/new/file; echo 2 > data/table; echo 3 > extra; belay checkpoint");
    sandbox.run_expecting_success("restore . --at start");
    assert_eq!(
        sandbox.run_shell("cat data/table data/new/file"),
        "rows\n1\n"
    );
    assert!(!sandbox.path_exists("extra"));

    sandbox.run_expecting_success("restore data/new/file --at start");
    assert!(!sandbox.path_exists("data/new/file"));
}

#[test]
fn file_over_budget_is_reported_until_protected() {
    let sandbox = create_project().with_config("max_store = \"16 MiB\"");
    sandbox.run_shell("truncate -s 9M data/first data/second; belay watch; belay checkpoint");
    let status = get_workspace_status(&sandbox);
    assert_eq!(
        collect_field(&status["protection"]["largest_risks"], "path"),
        ["data/first", "data/second"]
    );

    sandbox.run_shell("belay protect data/first; belay daemon stop");
    assert_eq!(
        sandbox.run_expecting_success("protect")["paths"],
        json!(["data/first"])
    );
    run_command(&sandbox, "rm -r data");
    assert_eq!(sandbox.run_expecting_incomplete("undo"), ["data/second"]);
    assert!(sandbox.path_exists("data/first") && sandbox.path_exists("data/table"));

    assert_eq!(
        sandbox.run_expecting_success("protect --remove data/first")["paths"],
        json!([])
    );
    sandbox.run_expecting_error("protect --remove data/first", "invalid_request");
}

#[test]
fn regenerable_directory_is_stored_only_where_tracked_or_protected() {
    let sandbox = create_project();
    for name in ["tracked", "patched", "other"] {
        sandbox.write_file(format!("node_modules/{name}/index.js"), name);
    }
    sandbox.run_shell("git init -q; git add -f node_modules/tracked; belay watch; belay protect node_modules/patched");
    run_command(&sandbox, "rm -r node_modules");
    sandbox.run_expecting_success("undo");
    assert_eq!(
        sandbox.run_shell("cat node_modules/*/index.js"),
        "patchedtracked"
    );
}

#[test]
fn tracked_files_and_nested_repositories_are_source() {
    for object_format in ["sha1", "sha256"] {
        let sandbox = create_project();
        sandbox.write_file("data/clone/main.c", "one\n");
        sandbox.run_shell(&format!("git init -q --object-format={object_format}; git add -f data/table; git init -q data/clone; belay watch"));
        for path in ["data/table", "data/clone/main.c"] {
            let expected = sandbox.read_file(path);
            sandbox.write_file(path, "edited\n");
            sandbox.run_expecting_success("undo");
            assert_eq!(sandbox.read_file(path), expected);
        }
    }
}

#[test]
fn file_added_to_git_index_becomes_source() {
    let sandbox = create_project();
    sandbox.run_shell(
        "git init -q; git add src; belay watch; belay checkpoint; git add -f data/table",
    );
    sandbox.write_file("data/table", "edited\n");
    sandbox.run_expecting_success("undo");
    assert_eq!(sandbox.read_file("data/table"), "rows\n");
}

#[test]
fn ignoring_directory_keeps_it_protected() {
    let sandbox = Sandbox::with_watched_files(&[("notes/plan", "plan\n")]);
    run_command(&sandbox, "echo notes/ > .gitignore");
    run_command(&sandbox, "rm -r notes");
    sandbox.run_expecting_success("undo");
    assert_eq!(sandbox.read_file("notes/plan"), "plan\n");
}

#[test]
fn exclusions_deleted_by_command_apply_until_user_removes_them() {
    let secret = "q7Zp2Lx9Vb4Kt";
    let sandbox = create_project();
    sandbox.write_file(".belayignore", "key\n");
    sandbox.run_shell(&format!("echo {secret} | tee key > data/key; belay watch"));
    run_command(&sandbox, "rm .belayignore");
    sandbox.run_shell("belay daemon stop; belay read key; belay checkpoint");
    sandbox.run_expecting_error("protect data/key", "invalid_request");
    assert!(!sandbox.state_directory_contains(secret.as_bytes()));

    sandbox.run_shell("belay undo; rm .belayignore; belay checkpoint");
    assert_eq!(get_workspace_status(&sandbox)["unprotected"], json!([]));
}

#[test]
fn loss_in_directory_over_entry_limit_is_reported() {
    let sandbox = create_project();
    sandbox.run_shell("mkdir data/many; cd data/many; seq 50000 | xargs touch");
    sandbox.run_expecting_success("watch");
    assert_eq!(
        collect_field(&get_workspace_status(&sandbox)["unprotected"], "path"),
        ["data/many"]
    );

    run_command(&sandbox, "mv data ../moved");
    assert_eq!(sandbox.run_expecting_incomplete("undo"), ["data/many"]);
    assert_eq!(sandbox.read_file("data/table"), "rows\n");
}

#[test]
fn undo_passes_over_rebuild_but_reverts_deletion() {
    let sandbox = create_project();
    sandbox.run_shell("belay watch; belay checkpoint; belay replace src code edited; rm data/table; echo new > data/rebuilt; belay checkpoint; belay undo");
    assert_eq!(sandbox.read_file("src"), "code\n");

    sandbox.run_shell("rm -r data; belay undo");
    assert_eq!(sandbox.read_file("data/nested/image"), "\0pixels");
}

#[test]
fn exclusions_edited_by_command_apply_until_user_edits_them() {
    let secret = "q7Zp2Lx9Vb4Kt";
    let sandbox = create_project();
    sandbox.write_file(".belayignore", "key\n");
    sandbox.run_shell(&format!("echo {secret} | tee key > data/key; belay watch"));
    run_command(&sandbox, "echo other > .belayignore");
    run_command(&sandbox, "echo !key >> .belayignore");
    sandbox.run_shell("belay undo; belay daemon stop; belay read key; belay checkpoint");
    assert!(!sandbox.state_directory_contains(secret.as_bytes()));

    sandbox.write_and_checkpoint(".belayignore", "# none\n");
    assert_eq!(sandbox.run_shell("belay show key").trim(), secret);
}

#[test]
fn credential_stores_are_never_stored() {
    let secret = "q7Zp2Lx9Vb4Kt";
    let sandbox = create_project();
    sandbox.run_shell(&format!(
        "mkdir -p ~/.ssh ~/dotfiles/aws; cd; ln -s dotfiles/aws .aws; echo '!.ssh' > .belayignore; echo text > notes
         echo {secret} | tee .ssh/id .aws/credentials > .netrc
         belay watch --force ~; belay read .ssh/id; belay run -- sh -c 'echo more >> .netrc'; belay checkpoint
         belay watch .ssh; cd .ssh; belay read id; belay checkpoint"
    ));
    assert_eq!(sandbox.run_shell("cd; belay show notes"), "text\n");
    assert!(!sandbox.state_directory_contains(secret.as_bytes()));
}

#[test]
fn protected_paths_follow_workspace_rename() {
    let sandbox = create_project();
    sandbox.write_file("node_modules/patched", "old\n");
    let output = sandbox.run_shell(
        "{ belay watch; belay protect node_modules/patched; mv ../project ../renamed; cd ../renamed
           echo new > node_modules/patched; belay checkpoint; belay run -- rm node_modules/patched; belay undo; } >&2
         cat node_modules/patched",
    );
    assert_eq!(output, "new\n");
}

#[test]
fn negation_written_by_command_lifts_no_exclusion_until_user_edits_it() {
    let secret = "q7Zp2Lx9Vb4Kt";
    for command in [
        "echo !key > new/.belayignore",
        "echo !key >> old/.belayignore",
        "echo !key > data/.belayignore",
        "echo !key >> rules",
        "ln -s ../negation new/.belayignore",
        "(echo .belayignore; echo !key) > new/.belayignore",
    ] {
        let sandbox = create_project();
        sandbox.run_shell(&format!(
            "mkdir new old linked; echo key* > .belayignore; echo '!key.pub' | tee rules > old/.belayignore
            echo '!key' > negation; ln -s ../rules linked/.belayignore; echo public | tee linked/key.pub > old/key.pub
            echo {secret} | tee new/key old/key linked/key > data/key; belay watch; belay checkpoint"
        ));
        run_command(&sandbox, command);
        sandbox.run_shell("belay checkpoint; belay daemon stop; for d in new old linked data; do belay read $d/key; done; belay checkpoint");
        assert!(
            !sandbox.state_directory_contains(secret.as_bytes()),
            "{command}"
        );
        for path in ["old/key.pub", "linked/key.pub"] {
            sandbox.write_and_checkpoint(path, "edited");
            assert_eq!(sandbox.list_versions(path).len(), 2, "{command}: {path}");
        }

        sandbox.run_shell("rm -f new/.belayignore");
        sandbox.write_and_checkpoint("new/.belayignore", "# mine\n!key\n");
        assert_eq!(
            sandbox.run_shell("belay show new/key").trim(),
            secret,
            "{command}"
        );
    }
}

#[test]
fn external_content_shares_budget_with_bulk_content() {
    let sandbox = create_project().with_config("max_store = \"16 MiB\"");
    sandbox.run_shell("mkdir -p ~/; truncate -s 4500K data/large; truncate -s 3M data/medium; belay watch; belay checkpoint");
    let list_risks = || {
        sandbox.run_expecting_success("gc");
        get_workspace_status(&sandbox)["protection"]["largest_risks"].to_string()
    };
    assert!(!list_risks().contains("data/large"));

    let agent = Agent::new(&sandbox, CLAUDE);
    for name in ["first", "second"] {
        agent.submit_prompt("write");
        agent.run_shell_tool(&format!("yes {name} | head -c 3000000 > ~/{name}"));
    }
    // Only the newer file fits the limit for external content, which leaves enough for `data/medium`.
    let risks = list_risks();
    assert!(
        risks.contains("data/large") && !risks.contains("data/medium"),
        "{risks}"
    );
    sandbox
        .run_shell("belay undo --turn && belay undo --turn && test ! -e ~/first -a ! -e ~/second");
}
