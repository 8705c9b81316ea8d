//! Eviction under `max_store`, and the size of the index.

use crate::support::*;

const MAX_STORE_BYTES: u64 = 5 << 20;

fn create_sandbox(files: &[(&str, &str)]) -> Sandbox {
    Sandbox::new(files).with_config("max_store = \"5 MiB\"")
}

/// Writes `version_count` incompressible versions of 400 KB to `path`.
fn write_large_versions(sandbox: &Sandbox, path: &str, version_count: u64) {
    for seed in 0..version_count {
        sandbox.write_and_checkpoint(path, generate_random_bytes(seed, 400_000));
    }
}

fn assert_within_limit(sandbox: &Sandbox) {
    let byte_count = sandbox.run_expecting_success("gc")["bytes_after"]
        .as_u64()
        .unwrap();
    assert!(byte_count <= MAX_STORE_BYTES, "{byte_count}");
}

#[test]
fn eviction_retains_small_versions_when_build_output_fills_store() {
    let sandbox = create_sandbox(&[("thesis", "only copy"), ("source", "0")]);
    sandbox.run_shell(
        "belay watch; rm thesis; for n in $(seq 12); do printf $n > source; belay checkpoint; done",
    );
    for seed in 0..20 {
        sandbox.run_shell("rm -f bundle-*");
        sandbox.write_and_checkpoint(
            &format!("bundle-{seed}"),
            generate_random_bytes(seed, 400_000),
        );
    }
    assert_within_limit(&sandbox);

    assert_eq!(sandbox.list_versions("source").len(), 13);
    sandbox.run_expecting_success("restore thesis");
    assert_eq!(sandbox.read_file("thesis"), "only copy");
}

#[test]
fn eviction_removes_bulk_content_before_older_source() {
    let sandbox = create_sandbox(&[(".gitignore", "*.log\n"), ("build.log", "small text")]);
    sandbox.run_expecting_success("watch");
    let source = generate_random_bytes(99, 400_000);
    let change = sandbox.write_and_checkpoint("source", &source);
    sandbox.write_and_checkpoint("source", "replaced");

    // An edit journals an ignored file of any size.
    for _ in 0..6 {
        sandbox.run_shell("(echo '# start'; head -c 1200000 /dev/urandom | base64) > build.log; belay replace build.log '# start' '# end'");
    }
    assert_within_limit(&sandbox);
    assert_contains(
        &sandbox.run_expecting_success("status")["warnings"],
        "max_store",
    );
    assert_eq!(
        sandbox
            .run_shell(&format!("belay show source --at {change} | wc -c"))
            .trim(),
        "400000"
    );
}

#[test]
fn eviction_retains_fair_share_of_other_workspace() {
    let sandbox = create_sandbox(&[]);
    sandbox.run_shell(
        "mkdir ../other; cd ../other; belay watch
         for n in 1 2 3; do head -c 400000 /dev/urandom > data; belay checkpoint v$n; done",
    );
    sandbox.run_expecting_success("watch");
    write_large_versions(&sandbox, "large", 20);
    assert_within_limit(&sandbox);
    assert_eq!(
        sandbox
            .run_shell("cd ../other; belay show data --at v1 | wc -c")
            .trim(),
        "400000"
    );
}

#[test]
fn store_ends_within_limit_when_many_names_are_deleted() {
    let sandbox = create_sandbox(&[("thesis", "only copy")]);
    sandbox.run_shell("belay watch; rm thesis; belay checkpoint");
    for round in 0..3 {
        for index in 0..2500 {
            sandbox.write_file(
                format!("output-{round}/{}/{index}.o", index % 25),
                format!("{round} {index}"),
            );
        }
        sandbox.run_shell("belay checkpoint; rm -r output-*; belay checkpoint");
    }
    assert_within_limit(&sandbox);

    sandbox.run_shell("belay daemon stop; belay verify; belay restore thesis");
    assert_eq!(sandbox.read_file("thesis"), "only copy");
}

#[test]
fn purge_erases_names_from_index_before_it_returns() {
    let sandbox = Sandbox::with_watched_files(&[
        ("a", "1"),
        ("classified-file", "2"),
        ("classified-directory/b", "3"),
        ("z", "4"),
    ]);
    sandbox.run_shell("belay daemon stop; rm -r classified-*; belay checkpoint");
    sandbox.run_shell("grep -rq classified $BELAY_HOME/journal/index");
    sandbox.run_shell("belay purge classified-file -y && belay purge classified-directory -y");
    sandbox.run_shell("! grep -rq classified $BELAY_HOME/journal");

    // The rewritten index is reused after a clean shutdown, and new directories get unused ids.
    sandbox.run_shell("belay daemon stop; mkdir new; printf 5 > new/a; belay checkpoint; test -d $BELAY_HOME/journal/index/generation-2");
    assert_eq!(
        [
            sandbox.list_versions("a"),
            sandbox.list_versions("z"),
            sandbox.list_versions("new/a")
        ],
        [["1"], ["4"], ["5"]]
    );
}

#[test]
fn index_rewrite_retains_concurrent_edit_and_survives_crash() {
    for should_crash in [false, true] {
        let sandbox = Sandbox::with_watched_files(&[("a", "old"), ("secret", "1")]);
        sandbox.set_failpoint("index-snapshot", "pause");
        let mut purge = sandbox.spawn_shell("belay purge secret -y");
        sandbox.wait_for_failpoint("index-snapshot");
        sandbox.run_expecting_success("replace a old new");
        if should_crash {
            sandbox.kill_daemon();
        }
        sandbox.clear_failpoint("index-snapshot");

        assert!(purge.wait().unwrap().success());
        assert_eq!(sandbox.list_versions("a"), ["old", "new"]);
        sandbox.run_expecting_success("verify");
    }
}
