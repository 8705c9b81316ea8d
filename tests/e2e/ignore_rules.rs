//! Ignore rules agree with git's, and what `.belayignore` excludes never reaches the state
//! directory.

use std::{collections::BTreeSet, ffi::OsStr, fs, io::Write, os::unix::ffi::OsStrExt, path::Path};

use serde_json::json;

use crate::support::*;

/// Incompressible, so that a stored copy is found as plain bytes.
const OLD_SECRET: &str = "q7Zp2Lx9Vb4Kt";
const NEW_SECRET: &str = "W3mR8dYc1Hs6N";

fn create_project_with_secret(is_watched: bool) -> Sandbox {
    let sandbox = Sandbox::new(&[(".belayignore", ".env*\nkeys/\n"), ("z", "old\n")]);

    for name in [".env", "keys/nested/id"] {
        sandbox.write_file(name, format!("{OLD_SECRET}\n"));
    }

    if is_watched {
        sandbox.run_expecting_success("watch");
    }
    sandbox
}

#[track_caller]
fn assert_no_secret_stored(sandbox: &Sandbox) {
    sandbox.run_shell("belay checkpoint; belay verify && belay gc && belay daemon stop");
    assert!(
        !sandbox.state_directory_contains(OLD_SECRET.as_bytes())
            && !sandbox.state_directory_contains(NEW_SECRET.as_bytes())
    );
}

#[test]
fn excluded_files_are_read_and_written_without_being_stored() {
    for is_watched in [false, true] {
        let sandbox = create_project_with_secret(is_watched);
        let response = sandbox.run_expecting_success("read .env");
        assert_contains(&response["content"], OLD_SECRET);

        let output = sandbox.run_shell("cd keys/nested; belay read id");
        assert!(output.contains(OLD_SECRET));
        sandbox.run_expecting_error(
            &format!(
                "replace .env {OLD_SECRET} x --hash {}",
                compute_hash("stale")
            ),
            "hash_mismatch",
        );
        sandbox.run_expecting_error(&format!("replace .env {NEW_SECRET} x"), "target_not_found");

        let mut writer = fs::File::options()
            .append(true)
            .open(sandbox.root.join(".env"))
            .unwrap();
        sandbox.run_expecting_success(&format!(
            "replace .env {OLD_SECRET} {NEW_SECRET} --hash {}",
            compute_hash(sandbox.read_file(".env"))
        ));
        writer.write_all(b"late\n").unwrap();
        sandbox.apply_request(json!({"path": ".env", "op": "move", "to": ".env.local"}));
        sandbox
            .apply_request(json!({"path": "keys/new/id", "op": "create", "content": NEW_SECRET}));
        sandbox.apply_request(json!({"path": "keys/nested/id", "op": "delete"}));
        assert_eq!(
            [
                sandbox.read_file(".env.local").trim(),
                &sandbox.read_file("keys/new/id")
            ],
            [NEW_SECRET; 2]
        );

        let error = sandbox.apply_expecting_error(
            json!({"path": ".env.local", "op": "move", "to": "public"}),
            "invalid_request",
        );
        assert_contains(&error["message"], ".belayignore");

        let copy = "diff --git a/.env.local b/public\nsimilarity index 100%\ncopy from .env.local\ncopy to public\n";
        let error = sandbox.apply_expecting_error(copy, "invalid_request");
        assert_contains(&error["message"], ".belayignore");
        assert!(
            sandbox
                .read_tree()
                .keys()
                .all(|path| !path.to_string_lossy().contains(".belay-"))
        );
        assert!(!sandbox.state_directory_contains(OLD_SECRET.as_bytes()));
        assert_no_secret_stored(&sandbox);
    }
}

#[test]
fn hooks_do_not_store_excluded_file() {
    let sandbox = create_project_with_secret(false);

    for event in ["PreToolUse", "PostToolUse"] {
        let payload = json!({
            "hook_event_name": event, "session_id": "1", "cwd": sandbox.root,
            "tool_name": "Edit", "tool_input": {"file_path": ".env"},
        });
        let output = sandbox
            .spawn_shell_with_input("belay hook claude", payload.to_string())
            .wait_with_output()
            .unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );

        sandbox.write_file(".env", NEW_SECRET);
    }

    assert_no_secret_stored(&sandbox);
}

#[test]
fn fix_rejects_excluded_file_before_storing_any_value() {
    let sandbox = create_project_with_secret(false);
    sandbox.write_file(
        "rules.json",
        r#"{"fields": [{"name": "token", "constraints": {"pattern": "[A-Z0-9]+"}, "fixes": ["upper"]}]}"#,
    );
    sandbox.write_file("keys/tokens.csv", format!("token,count\n{OLD_SECRET},1\n"));
    sandbox.run_expecting_success("fix keys/tokens.csv --rules rules.json --dry-run");
    let error =
        sandbox.run_expecting_error("fix keys/tokens.csv --rules rules.json", "invalid_request");
    assert_contains(&error["message"], ".belayignore");
    assert!(!sandbox.state_directory_contains(OLD_SECRET.as_bytes()));
}

#[test]
fn restore_skips_excluded_file_and_restores_others() {
    let sandbox = Sandbox::with_watched_files(&[(".env", "first\n"), ("a", "first\n")]);
    sandbox.write_and_checkpoint(".belayignore", ".env\n");
    sandbox.run_shell("echo second | tee .env > a");
    let response = sandbox.run_expecting_success("restore .env a --at 1");
    assert_contains(&response["notes"], ".env is left");
    assert_eq!(
        [sandbox.read_file(".env"), sandbox.read_file("a")],
        ["second\n", "first\n"]
    );
}

#[test]
fn history_commands_neither_store_nor_overwrite_excluded_file() {
    let sandbox = Sandbox::with_watched_files(&[(".env", "first\n")]);
    sandbox.write_and_checkpoint(".env", "second\n");
    sandbox.write_and_checkpoint(".belayignore", ".env\n");
    sandbox.write_file(".env", OLD_SECRET);

    for arguments in [
        "restore .env",
        "restore .env --at 1",
        "rollback 2",
        "undo 2",
    ] {
        sandbox.run_shell(&format!("belay {arguments} || true"));
        assert_eq!(sandbox.read_file(".env"), OLD_SECRET, "{arguments}");
    }

    assert_no_secret_stored(&sandbox);
}

#[test]
fn interrupted_write_to_excluded_file_is_atomic() {
    let request = json!({"files": [
        build_edit_request(".env", OLD_SECRET, &NEW_SECRET[..12]),
        {"path": "keys/nested/id", "op": "delete"},
        build_edit_request("z", "old", "new"),
    ]});
    let committed = create_project_with_secret(false);
    committed.apply_request(&request);

    for (setup, failpoints) in [
        (
            "true",
            ["exchange", "exchanged", "cleanup", "outcome"].as_slice(),
        ),
        (
            "printf fail > $BELAY_HOME/failpoints/no_exchange",
            &["exchanged"],
        ),
        ("ln .env ../link", &["overwrite", "exchanged"]),
    ] {
        for &failpoint in failpoints {
            let sandbox = create_project_with_secret(true);
            sandbox.run_shell(setup);
            let original = sandbox.read_tree();
            let is_committed = matches!(failpoint, "cleanup" | "outcome");
            if failpoint == "exchanged" {
                sandbox.set_failpoint(failpoint, "fail");
                wait_for_response(sandbox.spawn_apply(&request), EXIT_FAILED);
                assert_eq!(sandbox.read_tree(), original, "{setup}");
            }
            sandbox.crash_at_failpoint(failpoint, request.clone());
            let status = sandbox.run_expecting_success("status");
            assert_eq!(status["warnings"], json!([]));
            assert_eq!(
                sandbox.read_tree(),
                if is_committed {
                    committed.read_tree()
                } else {
                    original
                },
                "{setup}, {failpoint}"
            );
            assert!(!sandbox.state_directory_contains(&NEW_SECRET.as_bytes()[..12]));
            assert_no_secret_stored(&sandbox);
        }
    }
}

#[test]
fn belayignore_supports_braces_symlinks_and_nested_repositories() {
    let sandbox = Sandbox::new(&[
        ("../shared-rules", "*.{pem,key}\n"),
        ("a.pem", OLD_SECRET),
        ("inner/b.key", OLD_SECRET),
    ]);
    sandbox.run_shell(
        "ln -s ../shared-rules .belayignore
         git init -q inner
         belay watch
         belay read inner/b.key",
    );
    let status = sandbox.run_expecting_success("status");
    assert_eq!(
        collect_field(&status["workspaces"][0]["unprotected"], "path"),
        ["a.pem", "inner/.git", "inner/b.key"]
    );
    assert_no_secret_stored(&sandbox);
}

const NAMES: &[&[u8]] = &[
    b"a", b"B", b"ab", b"a.o", b"c.O", b"{a,B}", b"a ", b"#a", b"!a", b"caf\xe9", b"[a", b"$a",
];
const GLOBS: &[&[u8]] = &[
    b"*",
    b"**",
    b"?",
    b"a*",
    b"*.o",
    b"b",
    b"[a-c]",
    b"[!a]*",
    b"[[:upper:]]",
    b"*.{o,O}",
    b"a\\ ",
    b"\\#a",
    b"\\!a",
];

fn generate_ignore_file(rng: &mut fastrand::Rng) -> Vec<u8> {
    let mut content = Vec::from(*rng.choice(&["", "", "\u{feff}"]).unwrap());

    for _ in 0..rng.usize(1..5) {
        content.extend(
            rng.choice(["", "", "", "!", "/", "!/", "**/"])
                .unwrap()
                .bytes(),
        );
        let count = rng.choice([1, 1, 1, 2]).unwrap();
        let components: Vec<_> = (0..count)
            .map(|_| *rng.choice([NAMES, GLOBS].concat().iter()).unwrap())
            .collect();
        content.extend(components.join(&b'/'));
        content.extend(
            rng.choice(["\n", "\n", "\n", "/\n", "  \n", "\t\n", "\r\n"])
                .unwrap()
                .bytes(),
        );
    }

    content
}

/// Creates a repository at `directory` that takes its ignore rules from every source that git has.
fn generate_repository(sandbox: &Sandbox, directory: &str, rng: &mut fastrand::Rng) {
    let key = directory.replace('/', "-");
    let git_init = if rng.bool() {
        format!("git init -q -b trunk {directory}")
    } else {
        format!(
            "git init -q ../{key}; git -C ../{key} -c user.name=a -c user.email=a@a commit -q --allow-empty -m a
             git -C ../{key} worktree add -q -b trunk $PWD/{directory}"
        )
    };
    let configure = rng.choice([
        "true",
        "git config core.excludesFile ''",
        "git config core.excludesFile \"~/$key excludes\"",
        "git config include.path ~/$key.config",
        "git config includeIf.onbranch:trunk.path ~/$key.config",
        "git config --global includeIf.gitdir:$(git rev-parse --absolute-git-dir).path $key.config",
        "git config extensions.worktreeConfig true; git config --worktree core.excludesFile \"~/$key excludes\"",
    ]);
    let common_dir = sandbox.run_shell(&format!(
        "set -e; key={key}; {git_init}; cd {directory}; {}; git config core.ignoreCase {}
         git config -f ~/$key.config core.excludesFile \"~/$key excludes\"
         git rev-parse --path-format=absolute --git-common-dir",
        configure.unwrap(),
        rng.bool()
    ));
    sandbox.write_file(format!("../user/{key} excludes"), generate_ignore_file(rng));
    sandbox.write_file(
        Path::new(common_dir.trim()).join("info/exclude"),
        generate_ignore_file(rng),
    );

    for parent in ["", "a/"] {
        let path = sandbox.root.join(format!("{directory}/{parent}.gitignore"));
        sandbox.write_file(&path, generate_ignore_file(rng));
        if rng.u8(..4) == 0 {
            let target = sandbox
                .temp_directory
                .join(format!("{key}-{}.rules", parent.len()));
            fs::rename(&path, &target)
                .and_then(|()| std::os::unix::fs::symlink(target, path))
                .unwrap();
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn diff_hides_exactly_what_git_check_ignore_reports() {
    let sandbox = Sandbox::new(&[("../user/.config/git/ignore", "ab\n")]);
    let mut rng = fastrand::Rng::with_seed(13);
    let mut files = Vec::new();
    let mut expected = BTreeSet::new();
    let mut relative_paths: Vec<Vec<u8>> = Vec::new();

    for parent in ["", "a/", "a/B/", "ab/"] {
        relative_paths.extend(NAMES.iter().map(|name| [parent.as_bytes(), name].concat()));
    }

    relative_paths.retain(|path| {
        !["a", "a/B", "ab"]
            .iter()
            .any(|directory| directory.as_bytes() == path)
    });
    let check_ignore = |directory: &str, paths: &[Vec<u8>]| {
        let command = format!("git -C {directory} check-ignore --no-index --stdin -z");
        let output = sandbox
            .spawn_shell_with_input(&command, paths.join(&0))
            .wait_with_output()
            .unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");

        output
            .stdout
            .split(|byte| *byte == 0)
            .map(Vec::from)
            .collect::<BTreeSet<_>>()
    };

    for index in 0..25 {
        let outer = format!("repository{index}");
        let mut is_parent_ignored = false;
        for directory in [outer.clone(), format!("{outer}/inner")] {
            generate_repository(&sandbox, &directory, &mut rng);
            let paths: Vec<_> = relative_paths
                .iter()
                .map(|path| sandbox.root.join(&directory).join(OsStr::from_bytes(path)))
                .collect();
            for path in &paths {
                sandbox.write_file(path, "unchanged\n");
            }
            let ignored = check_ignore(&directory, &relative_paths);
            let is_visible =
                |(relative, _): &(&Vec<u8>, _)| !is_parent_ignored && !ignored.contains(*relative);
            expected.extend(
                relative_paths
                    .iter()
                    .zip(paths.clone())
                    .filter(is_visible)
                    .map(|(_, path)| path),
            );
            files.extend(paths);
            fs::create_dir(sandbox.root.join(&directory).join("inner")).unwrap();
            is_parent_ignored =
                check_ignore(&directory, &[b"inner".into()]).contains(&b"inner"[..]);
        }
    }

    sandbox.run_expecting_success("watch");

    for (index, path) in files.iter().enumerate() {
        sandbox.write_file(path, format!("index {index}\n"));
    }

    let diff = sandbox.run_shell("belay checkpoint >&2; belay diff 2>/dev/null");
    let indexes = diff
        .lines()
        .filter_map(|line| line.strip_prefix("+index ")?.parse::<usize>().ok());
    let actual: BTreeSet<_> = indexes.map(|index| files[index].clone()).collect();
    assert!(
        (files.len() / 10..files.len() * 9 / 10).contains(&expected.len()),
        "{} visible files",
        expected.len()
    );
    assert_eq!(
        actual.symmetric_difference(&expected).collect::<Vec<_>>(),
        Vec::<&std::path::PathBuf>::new()
    );
}
