//! The file watcher and workspace registration.

use std::fs;

use rustix::process::Signal;

use crate::support::*;

/// Asserts that exporting the newest journal state reproduces the workspace tree.
#[track_caller]
fn assert_journal_matches_disk(sandbox: &Sandbox) {
    fs::remove_dir_all(sandbox.temp_directory.join("copy")).ok();
    sandbox.run_expecting_success(&format!(
        "restore . --at {} --to ../copy",
        sandbox.create_checkpoint()
    ));
    assert_eq!(
        read_tree(&sandbox.temp_directory.join("copy")),
        sandbox.read_tree()
    );
}

#[test]
fn save_is_journaled_without_request() {
    let sandbox = Sandbox::with_watched_files(&[("a", "1")]).with_background_scans();
    let get_pack_size = || sandbox.list_packs()[0].metadata().unwrap().len();
    let before = get_pack_size();
    sandbox.write_file("../new", generate_random_bytes(1, 3000));
    fs::rename(sandbox.temp_directory.join("new"), sandbox.root.join("a")).unwrap();
    wait_until(|| get_pack_size() > before + 3000);
    sandbox.write_file("a", "3");
    assert_eq!(
        sandbox.list_changes("a")[1]["files"][0]["content_hash"],
        compute_hash(generate_random_bytes(1, 3000))
    );
}

#[test]
fn rapid_writes_of_equal_size_are_distinct_versions() {
    let sandbox = Sandbox::with_watched_files(&[]);

    for index in 0..10 {
        sandbox.write_and_checkpoint("a", index.to_string());
    }

    assert_eq!(sandbox.list_versions("a").concat(), "0123456789");
}

#[test]
fn save_by_rename_is_one_version() {
    let sandbox = Sandbox::with_watched_files(&[("a", "1\n")]);
    sandbox.run_shell(
        "sed -i.bak s/1/2/ a &&
         rm a.bak &&
         belay checkpoint &&
         echo 3 > a.new &&
         mv a.new a",
    );
    assert_eq!(sandbox.list_versions("a"), ["1\n", "2\n", "3\n"]);
}

#[test]
fn history_follows_renames() {
    let sandbox = Sandbox::with_watched_files(&[("dir/sub/a", "1")]);
    sandbox.write_and_checkpoint("dir/sub/a", "2");
    sandbox.run_shell(
        "mv dir/sub/a dir/sub/b &&
         belay checkpoint &&
         mv dir moved &&
         belay checkpoint",
    );
    sandbox.write_and_checkpoint("moved/sub/b", "3");
    assert_eq!(
        sandbox.list_versions("moved/sub/b"),
        ["1", "2", "2", "2", "3"]
    );
    assert_eq!(
        sandbox.list_changes("moved/sub/b")[1]["files"][0]["moved_from"],
        "dir/sub/b"
    );
    assert_journal_matches_disk(&sandbox);
}

#[test]
fn move_into_new_directory_is_detected() {
    for delay_seconds in ["0", "0.004", "0.008", "0.012", "0.016", "0.03"] {
        let sandbox = Sandbox::with_watched_files(&[("a", "1")]).with_background_scans();
        sandbox.run_expecting_success(&format!(
            "run -- sh -c 'mkdir new; sleep {delay_seconds}; mv a new/b; sleep 0.05'"
        ));
        assert_eq!(
            sandbox.list_changes("new/b")[0]["files"][0]["moved_from"],
            "a",
            "after {delay_seconds} s"
        );
    }
}

#[test]
fn truncation_is_recorded_only_when_file_stays_empty() {
    let sandbox = Sandbox::with_watched_files(&[("a", "1\n")]).with_background_scans();
    sandbox.run_shell("(sleep 0.05; echo 2) > a");
    assert_eq!(sandbox.list_versions("a"), ["1\n", "2\n"]);

    let before = sandbox.get_pack_bytes();
    sandbox.write_file("a", "");
    wait_until(|| sandbox.get_pack_bytes() > before);
    assert_eq!(sandbox.list_versions("a"), ["1\n", "2\n", ""]);
}

#[test]
fn watcher_tracks_created_moved_and_deleted_trees() {
    let sandbox = Sandbox::with_watched_files(&[]).with_background_scans();

    for index in 0..500 {
        sandbox.write_file(
            format!("t/{}/{}/{index}", index % 7, index % 13),
            index.to_string(),
        );
    }

    assert_journal_matches_disk(&sandbox);

    sandbox.run_shell(
        "mv t/1 ../away &&
         rm -r t/2 &&
         mv t/3 t/2 &&
         mkdir t/1 &&
         mv ../away t/4/back",
    );
    assert_journal_matches_disk(&sandbox);

    sandbox.run_shell("echo x > t/4/back/1/x; echo y > t/2/3/y; echo z > t/1/z; chmod 700 t/5");
    assert_journal_matches_disk(&sandbox);
}

#[test]
fn large_tree_shares_blocks_and_is_restorable() {
    let sandbox = Sandbox::new(&[]);

    for index in 0..2100 {
        sandbox.write_file(
            format!("{}/{index}", index % 5),
            format!("file {index}\n").repeat(index % 50),
        );
    }

    assert_eq!(sandbox.run_expecting_success("watch")["files"], 2100);
    assert_eq!(
        sandbox.run_shell("belay show 3/1048"),
        sandbox.read_file("3/1048")
    );
    assert_journal_matches_disk(&sandbox);
}

#[test]
fn files_from_one_scan_have_independent_histories() {
    let sandbox = Sandbox::new(&[]);

    for index in 10..50 {
        sandbox.write_file(format!("d/{}", 2 * index), "first");
    }

    sandbox.run_expecting_success("watch");
    // Insert names both between and after the existing ones in sort order.
    sandbox.run_shell(
        "printf second > d/30
         rm d/32 d/34
         for n in 31 33 35 x y; do printf new > d/$n; done
         belay purge d/34 --yes",
    );

    for _ in 0..2 {
        assert_eq!(
            [sandbox.list_versions("d/30"), sandbox.list_versions("d/34")],
            [vec!["first", "second"], vec![]]
        );
        assert_eq!(
            ["d/32", "d/33", "d/36", "d/y"].map(|name| sandbox.list_versions(name).concat()),
            ["first", "new", "first", "new"]
        );
        assert_journal_matches_disk(&sandbox);

        sandbox.kill_daemon();
    }
}

#[test]
fn startup_scan_finds_offline_changes() {
    let sandbox = Sandbox::with_watched_files(&[("a", "1"), ("dir/b", "b")]);

    for (content, is_clean_shutdown) in ["2", "3"].into_iter().zip([true, false]) {
        if is_clean_shutdown {
            sandbox.run_expecting_success("daemon stop");
        } else {
            sandbox.kill_daemon();
        }
        sandbox.run_shell(&format!(
            "printf {content} > a
             rm -rf dir
             mkdir new{content}
             touch new{content}/c"
        ));
        assert_journal_matches_disk(&sandbox);
    }

    assert_eq!(sandbox.list_versions("a"), ["1", "2", "3"]);
    assert_eq!(sandbox.list_versions("dir/b"), ["b"]);
}

#[test]
fn event_queue_overflow_loses_no_change() {
    let sandbox = Sandbox::with_watched_files(&[("a", ""), ("b", "")]).with_background_scans();
    sandbox.signal_daemon(Signal::STOP);

    for index in 0..20_000 {
        fs::File::create(sandbox.root.join(["a", "b"][index % 2]))
            .map(drop)
            .unwrap();
    }

    sandbox.write_file("late/c", "c");
    sandbox.signal_daemon(Signal::CONT);
    assert_journal_matches_disk(&sandbox);
}

#[test]
fn watcher_polls_while_watch_limit_is_reached() {
    let sandbox = Sandbox::new(&[("a", "1")]);
    sandbox.set_failpoint("watch_limit", "fail");
    sandbox.run_expecting_success("watch");
    sandbox.write_file("a", "2");
    let status = sandbox.run_expecting_success("status");
    assert_eq!(status["workspaces"][0]["state"], "polling");
    assert_eq!(sandbox.list_versions("a"), ["1", "2"]);

    sandbox.clear_failpoint("watch_limit");
    let status = sandbox.run_expecting_success("status");
    assert_eq!(status["workspaces"][0]["state"], "watching");

    sandbox.write_file("a", "3");
    assert_eq!(sandbox.list_versions("a"), ["1", "2", "3"]);
}

#[test]
fn status_lists_unprotected_paths_with_reasons() {
    let sandbox = Sandbox::with_watched_files(&[
        (".gitignore", "target/\ndist/\n*.o\n.env\n"),
        (".belayignore", "secret\n!dist/\n"),
        (".git/HEAD", ""),
        (".env", "kept"),
        ("a.o", "\0"),
        ("dist/kept", ""),
        ("secret", ""),
        ("target/CACHEDIR.TAG", ""),
        ("target/x", ""),
    ]);
    fs::File::create(sandbox.root.join("large"))
        .unwrap()
        .set_len(17 << 30)
        .unwrap();
    let unprotected =
        sandbox.run_expecting_success("status")["workspaces"][0]["unprotected"].clone();
    assert_eq!(
        collect_field(&unprotected, "path"),
        [".git", "a.o", "large", "secret", "target"]
    );
    assert_eq!(
        collect_field(&unprotected, "reason"),
        [
            "version_control",
            "gitignore",
            "too_large",
            "belayignore",
            "gitignore"
        ]
    );

    sandbox.run_shell("rm large .gitignore .belayignore");
    let status = sandbox.run_expecting_success("status");
    assert_eq!(
        collect_field(&status["workspaces"][0]["unprotected"], "path"),
        [".git"]
    );

    sandbox.write_and_checkpoint("target/x", "now watched");
    assert_eq!(sandbox.list_versions("target/x"), ["", "now watched"]);
}

#[test]
fn nested_workspaces_share_history() {
    let sandbox = Sandbox::new(&[("inner/a", "1")]);
    sandbox.run_shell("cd inner && belay replace a 1 2 && belay watch && cd .. && belay watch");
    sandbox.write_and_checkpoint("inner/a", "3");
    sandbox.run_expecting_success("unwatch inner");
    sandbox.write_and_checkpoint("inner/a", "4");
    assert_eq!(sandbox.list_versions("inner/a").concat(), "1234");
    assert_eq!(sandbox.run_shell("cd inner && belay show a --at 2"), "2");
}

#[test]
fn unwatch_keeps_history() {
    let sandbox = Sandbox::with_watched_files(&[("a", "1")]);
    sandbox.run_expecting_success("unwatch");
    sandbox.run_expecting_error("unwatch", "invalid_request");

    sandbox.kill_daemon();
    sandbox.write_file("a", "2");
    let response = sandbox.run_expecting_success("checkpoint");
    assert_contains(&response["warnings"], "not watched");
    assert_eq!(sandbox.list_versions("a"), ["1"]);

    sandbox.run_expecting_success("restore . --at 1");
    assert_eq!(sandbox.list_versions("a"), ["1", "2", "1"]);
}

#[test]
fn watch_rejects_home_directory_without_force() {
    let sandbox = Sandbox::new(&[]);
    sandbox.run_shell("mkdir ../user");
    let error = sandbox.run_expecting_error("watch ../user", "invalid_request");
    assert_contains(&error["suggestion"], "--force");
    sandbox.run_expecting_error("watch ..", "invalid_request");
    sandbox.run_expecting_error("watch nowhere", "file_not_found");
}

#[test]
fn history_follows_workspace_rename() {
    let sandbox = Sandbox::with_watched_files(&[("d/a", "0")]);
    sandbox.run_shell(
        "printf 1 > d/a
         belay checkpoint named
         mv d/a d/b
         belay checkpoint
         cd ..
         mv project renamed",
    );
    assert_eq!(
        sandbox.run_shell("cd renamed; printf 2 > d/b; belay show d/b --at named"),
        "1"
    );

    sandbox.run_shell("belay daemon stop; mkdir far; mv renamed far/away");
    assert_eq!(
        sandbox.run_shell("cd far/away; belay undo >&2; cat d/b"),
        "1"
    );

    sandbox.run_shell("belay gc");
    sandbox.kill_daemon();
    assert_eq!(
        sandbox.run_shell("cd far/away; belay undo >&2; belay undo >&2; cat d/a"),
        "0"
    );

    let status = sandbox.run_expecting_success("status");
    assert_eq!(
        collect_field(&status["workspaces"], "root"),
        [sandbox.temp_directory.join("far/away").to_str().unwrap()]
    );
}

#[test]
fn workspace_moves_to_previously_used_or_parent_path() {
    let sandbox = Sandbox::with_watched_files(&[("a", "1"), ("d/a", "deep"), ("d/d/a", "deeper")]);
    sandbox.run_shell(
        "mkdir -p ../old/d
         cd ../old
         printf 0 > d/a
         belay watch
         belay unwatch
         rm -r ../old",
    );
    sandbox.run_shell("mv a b; belay checkpoint; printf 2 > b; belay checkpoint");
    let moves = [
        ("mv project old", "old"),
        ("mkdir new; mv old new/d", "new/d"),
        ("mv new/d t; rmdir new; mv t new", "new"),
    ];

    for (move_script, destination) in moves {
        sandbox.run_shell(&format!(
            "belay daemon stop; cd {}; {move_script}",
            sandbox.temp_directory.display()
        ));
        for _ in 0..2 {
            let output = sandbox.run_shell(&format!(
                "cd {destination}
                 for f in b d/a d/d/a; do belay show $f --at 1; done
                 belay show d/a --at 2"
            ));
            assert_eq!(output, "1deepdeeper0", "{move_script}");
            sandbox.kill_daemon();
        }
    }
}

#[test]
fn missing_workspace_keeps_history_and_is_restorable() {
    let sandbox = Sandbox::with_watched_files(&[("d/a", "0"), ("b", "1")]).with_background_scans();
    let tree = sandbox.read_tree();
    sandbox.run_shell("cd ..; mkdir far; mv project far/");
    let status = sandbox.run_expecting_success("status");
    assert_eq!(collect_field(&status["workspaces"], "state"), ["missing"]);

    sandbox.run_shell("mv far/project .");
    assert_eq!(sandbox.list_changes("").len(), 1);

    sandbox.run_shell("rm -r d; belay checkpoint; cd ..; rm -r project; belay restore project");
    assert_eq!(sandbox.read_tree(), tree);

    sandbox.write_and_checkpoint("b", "2");
    assert_eq!(sandbox.list_versions("b").last().unwrap(), "2");
}
