//! `belay log`, `show`, `diff`, `restore` and `rollback`.

mod output;

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn rollback_rejects_file_modified_since_change() {
    let sandbox = Sandbox::with_watched_files(&[("a", "one\n")]);
    let change = get_change_id(&sandbox.run_expecting_success("replace a one two"));
    let later_change = sandbox.write_and_checkpoint("a", "three\n");
    let error = sandbox.run_expecting_error(&format!("rollback {change}"), "modified_since");
    assert_eq!(error["details"]["change"], later_change);

    sandbox.run_expecting_success(&format!("rollback {later_change}"));
    sandbox.run_expecting_success(&format!("rollback {change}"));
    assert_eq!(sandbox.read_file("a"), "one\n");
    sandbox.run_expecting_error("rollback 99", "not_in_history");
    sandbox.run_expecting_error("rollback 1", "not_in_history");
}

#[test]
fn rollback_rejects_corrupt_version() {
    let sandbox = Sandbox::with_watched_files(&[]);
    sandbox.write_and_checkpoint("a", generate_random_bytes(1, 2000));
    let change = sandbox.write_and_checkpoint("a", "text");
    sandbox.corrupt_pack(&generate_random_bytes(1, 2000)[100..120]);
    sandbox.run_expecting_error(&format!("rollback {change}"), "journal_corrupt");
    sandbox.run_expecting_error(&format!("rollback {change} --dry-run"), "journal_corrupt");
    sandbox.run_expecting_error(&format!("show a --before {change}"), "journal_corrupt");
}

#[test]
fn rollback_rejects_expired_version() {
    let sandbox = Sandbox::new(&[("a", "one\n")]).with_config("keep_days = 0\nkeep_versions = 1");
    let change = get_change_id(&sandbox.run_expecting_success("replace a one two"));
    let error = sandbox.run_expecting_error(&format!("rollback {change}"), "journal_corrupt");
    assert_contains(&error["message"], "removed by retention");
}

#[test]
fn revision_accepts_change_number_checkpoint_or_time() {
    let sandbox = Sandbox::with_watched_files(&[("a", "1")]);
    sandbox.run_expecting_success("checkpoint first");
    let second_change = sandbox.write_and_checkpoint("a", "2");
    let time = sandbox.list_changes("")[0]["time"]
        .as_str()
        .unwrap()
        .to_owned();
    sandbox.write_file("a", "3");

    for (revision, content) in [
        ("--at first".into(), "1"),
        (format!("--at {second_change}"), "2"),
        (format!("--before {second_change}"), "1"),
        (format!("--at {time}"), "2"),
        (String::new(), "3"),
    ] {
        assert_eq!(
            sandbox.run_shell(&format!("belay show a {revision}")),
            content,
            "{revision}"
        );
    }

    sandbox.run_expecting_error("show a --at '2 hours ago'", "not_in_history");
    sandbox.run_expecting_error("show a --at nonsense", "not_in_history");
}

#[test]
fn log_applies_filters() {
    let sandbox = Sandbox::with_watched_files(&[("src/a", "1"), ("b", "1")]);
    sandbox.run_shell(
        "BELAY_AUTHOR=codex belay replace src/a 1 2 &&
         rm b &&
         belay checkpoint &&
         belay replace src/a 2 3",
    );
    let list_change_ids = |arguments| {
        sandbox
            .list_changes(arguments)
            .iter()
            .map(get_change_id)
            .collect::<Vec<_>>()
    };
    assert_eq!(list_change_ids(""), [4, 3, 2, 1]);
    assert_eq!(list_change_ids("-n 1"), [4]);
    assert_eq!(list_change_ids("src"), [4, 2, 1]);
    assert_eq!(list_change_ids("--since 2"), [4, 3]);
    assert_eq!(list_change_ids("--author Codex"), [2]);
    assert_eq!(list_change_ids("--deleted"), [3]);
    assert_eq!(
        sandbox.list_changes("-n 1")[0]["files"][0]["content_hash"],
        compute_hash("3")
    );
}

#[test]
fn diff_output_applies_with_git() {
    let lines: String = (0..40).map(|index| format!("line {index}\n")).collect();
    let sandbox = Sandbox::new(&[
        ("a", &lines),
        ("no newline", "x"),
        ("gone", "g\n"),
        ("from", "f\n"),
        ("run", ""),
        ("q\"\n", "1\n"),
        ("picture", "\0old"),
        ("lost picture", "\0"),
    ]);
    sandbox.run_shell("cp -a . ../copy && belay watch");
    sandbox.write_file(
        "a",
        lines
            .replace("line 3\n", "")
            .replace("line 8\n", "eight\n")
            .replace("line 39\n", "end"),
    );
    sandbox.write_file("q\"\n", "2\r\n");

    for name in ["picture", "new picture"] {
        sandbox.write_file(name, [&[0], &generate_random_bytes(1, 3001)[..]].concat());
    }

    sandbox.run_shell("rm 'lost picture'");
    sandbox.run_shell(
        "echo y >> 'no newline'
         rm gone
         mv from to
         chmod +x run
         ln -s a link
         mkdir d
         touch d/empty",
    );
    sandbox.run_shell("belay diff --from 1 > ../patch && cd ../copy && git apply ../patch");
    assert_eq!(
        read_tree(&sandbox.temp_directory.join("copy")),
        sandbox.read_tree()
    );
    assert_eq!(sandbox.run_shell("belay diff --from 1 --to 1"), "");

    let output = sandbox.run_shell("belay diff picture --no-binary");
    assert!(output.ends_with("Binary files a/picture and b/picture differ\n"));
}

#[test]
fn restore_defaults_to_previous_or_deleted_version() {
    let sandbox = Sandbox::with_watched_files(&[("a", "1"), ("dir/x", "x"), ("dir/sub/y", "y")]);
    let before = sandbox.read_tree();
    sandbox.run_shell("printf 2 > a && rm -r dir");
    sandbox.run_expecting_success("restore a dir");
    assert_eq!(sandbox.read_tree(), before);
    sandbox.run_expecting_error("restore dir", "invalid_request");
    sandbox.run_expecting_error("restore never", "not_in_history");
}

#[test]
fn directory_restore_recreates_every_entry_type() {
    let sandbox = Sandbox::new(&[
        ("file", "f"),
        ("dir/in", "i"),
        (".gitignore", ".env\nbuild/\n"),
        (".env", "KEY=1"),
        ("repo/.git/HEAD", "h"),
    ]);
    sandbox.run_shell(
        "mkdir -m 700 empty &&
         chmod 600 .env &&
         ln -s file link &&
         echo r > repo/r &&
         belay watch",
    );
    let before = sandbox.read_tree();
    sandbox.run_shell(
        "rm -r file dir empty link .env repo/r
         mkdir -p file/deep new
         touch file/deep/x dir link new/n",
    );
    let modified_tree = sandbox.read_tree();
    let change = sandbox.create_checkpoint();
    sandbox.run_expecting_success("restore . --at 1 --dry-run");
    assert_eq!(sandbox.read_tree(), modified_tree);

    let restored = sandbox.run_expecting_success("restore . --at 1");
    assert_eq!(sandbox.read_tree(), before);

    sandbox.run_expecting_success(&format!("rollback {}", get_change_id(&restored)));
    assert_eq!(sandbox.read_tree(), modified_tree);

    sandbox.run_expecting_success(&format!("restore . --at {change} --to ../copy"));
    assert_eq!(
        read_tree(&sandbox.temp_directory.join("copy")).len(),
        modified_tree.len() - 2,
        "the copy must contain everything except .git"
    );

    let error = sandbox.run_shell_json("belay restore . --at 1 --to ../copy --json", EXIT_REJECTED);
    assert_eq!(error["error_code"], "file_exists");
}

#[test]
fn restore_preserves_untracked_files() {
    let sandbox = Sandbox::new(&[
        (".belayignore", "hidden\nvendor/\n"),
        ("hidden", "h"),
        ("vendor/v", "v"),
    ])
    .with_config("max_store = \"16 MiB\"");
    fs::File::create(sandbox.root.join("large"))
        .unwrap()
        .set_len(33 << 20)
        .unwrap();
    sandbox.run_expecting_success("watch");
    sandbox.run_shell(
        "echo '*.o' > .belayignore
         echo small > large
         mkdir new
         touch new/made new/x.o",
    );
    assert_eq!(
        sandbox.run_expecting_incomplete("restore . --at 1"),
        ["large"]
    );
    assert_eq!(
        [
            sandbox.read_file("hidden"),
            sandbox.read_file("vendor/v"),
            sandbox.read_file("large")
        ],
        ["h", "v", "small\n"]
    );
    assert!(!sandbox.path_exists("new/made"));
    assert!(sandbox.path_exists("new/x.o"));
}

#[test]
fn gitignored_content_is_shown_only_when_path_is_given() {
    let sandbox = Sandbox::with_watched_files(&[(".gitignore", ".env\n"), (".env", "KEY=one\n")]);
    sandbox.write_and_checkpoint(".env", "KEY=two\n");
    sandbox.run_shell("rm .gitignore .env");

    for command in [
        "diff",
        "diff 2",
        "diff --from 1",
        "restore . --at 1 --dry-run",
    ] {
        let response = sandbox.run_expecting_success(command);
        assert!(!response.to_string().contains("KEY"), "{command}");
    }

    let response = sandbox.run_expecting_success("diff 2 .env");
    assert_contains(&response["diff"], "+KEY=two");
    let response = sandbox.run_expecting_success("show .env");
    assert_eq!(response["content"], json!("KEY=two\n"));
}

#[test]
fn long_delta_chains_are_readable_and_compact() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let mut content = generate_random_bytes(7, 50_000);
    let versions: Vec<_> = (0..80)
        .map(|index| {
            content.splice(
                index * 500..index * 500 + 3,
                generate_random_bytes(index as u64, index % 7),
            );
            (
                sandbox.write_and_checkpoint("a", &content),
                compute_hash(&content),
            )
        })
        .collect();

    for (change, expected) in versions {
        let response = sandbox.run_expecting_success(&format!("show a --at {change}"));
        assert_eq!(response["content_hash"], expected);
    }

    assert!(sandbox.list_packs()[0].metadata().unwrap().len() < 150_000);
}

#[test]
fn content_is_hidden_for_every_git_exclude_source() {
    let sandbox = Sandbox::new(&[
        (".gitignore", "keys/\n"),
        ("keys/a", "old"),
        ("local", "old"),
        ("global", "old"),
    ]);
    sandbox.run_shell(
        "git init -q
         echo local >> .git/info/exclude
         mkdir -p ~/.config/git
         echo global > ~/.config/git/ignore",
    );
    sandbox.run_shell(
        "belay watch
         belay checkpoint
         for name in keys/a local global; do belay replace $name old hunter2; done",
    );
    let output = sandbox.run_shell("belay diff --from 1; for n in 2 3 4; do belay diff $n; done");
    assert!(!output.contains("hunter2"));
    assert!(sandbox.list_changes("-S hunter2").is_empty());

    let output = sandbox.run_shell("belay diff local --from 1");
    assert!(output.contains("+hunter2"));

    sandbox.run_shell("echo .env >> .gitignore; echo hunter2 > .env; belay checkpoint");
    let output = sandbox.run_shell("belay restore . --at now --to ../copy --dry-run");
    assert!(!output.contains("hunter2"));

    let output = sandbox.run_shell("echo public > .env; : > .gitignore; belay diff");
    assert!(!output.contains("hunter2"));
}
