//! Git diffs: binary patches, blob IDs, symlinks, copies, subdirectories and mixed encodings.

use serde_json::json;

use crate::support::*;

const INIT_AND_COMMIT: &str =
    "git init -q && git add -A && git -c user.name=a -c user.email=a@b commit -qm base";

/// Runs `command`, and asserts that applying its git diff in `directory` produces the same tree.
fn assert_diff_applies(sandbox: &Sandbox, command: &str, diff_options: &str, directory: &str) {
    sandbox.run_shell(&format!(
        "{INIT_AND_COMMIT} &&
         {command} &&
         git add -A &&
         git diff --cached {diff_options} > ../patch"
    ));
    let expected = sandbox.run_shell("git write-tree");
    sandbox.run_shell(&format!(
        "git reset -q --hard && cd {directory} && belay apply {}/patch",
        sandbox.temp_directory.display()
    ));
    assert_eq!(
        sandbox.run_shell("git add -A && git write-tree"),
        expected,
        "{command}"
    );
}

#[test]
fn binary_patch_applies_only_to_its_base_version() {
    let sandbox = Sandbox::new(&[("small", "\0old"), ("gone", "\0")]);
    let mut large = generate_random_bytes(1, 200_000);
    sandbox.write_file("large", &large);
    sandbox.run_shell("git init -q; git add -A; belay watch");
    large.splice(150_000..150_010, generate_random_bytes(2, 300));
    [
        ("large", large),
        ("small", vec![0; 9]),
        ("new", generate_random_bytes(3, 5000)),
    ]
    .iter()
    .for_each(|(name, content)| sandbox.write_file(name, content));
    sandbox.run_shell(
        "rm gone
         git add -N new
         git diff --binary > ../git
         belay diff --from 1 > ../own",
    );
    let expected = sandbox.read_tree();
    assert!(sandbox.read_file("../git").contains("\ndelta "));

    for patch in ["../git", "../own"] {
        sandbox.run_expecting_success("restore . --at 1");
        sandbox.run_expecting_success(&format!("apply {patch}"));
        assert_eq!(sandbox.read_tree(), expected, "{patch}");
    }

    let failures =
        &sandbox.run_expecting_error("apply ../git", "file_not_found")["details"]["failures"];
    assert_eq!(
        collect_field(failures, "error_code")[1..],
        ["already_applied", "file_exists", "already_applied"]
    );

    sandbox.run_shell("belay restore . --at 1; echo more >> small");
    let error = sandbox.run_expecting_error("apply ../git", "conflict");
    assert_eq!(error["path"], "small");
    sandbox.apply_expecting_error(&sandbox.read_file("../own")[..3000], "invalid_request");
    sandbox.apply_expecting_error(
        sandbox
            .read_file("../own")
            .replace("literal 9", "literal 999999999"),
        "too_large",
    );
}

#[test]
fn binary_or_empty_file_is_deleted_only_when_unchanged() {
    for object_format in ["sha1", "sha256"] {
        let sandbox = Sandbox::new(&[("binary", "\0"), ("empty", "")]);
        sandbox.run_shell(&format!(
            "git init -q --object-format {object_format}
             git add -A
             belay watch
             rm binary empty"
        ));
        sandbox.run_shell("git diff > ../short; git diff --binary > ../full; belay diff > ../own");
        for patch in ["../short", "../full", "../own"] {
            sandbox.run_shell("belay restore . --at 1; echo more | tee -a binary empty");
            let error = sandbox.run_expecting_error(&format!("apply {patch}"), "conflict");
            assert_eq!(
                collect_field(&error["details"]["failures"], "path"),
                ["binary", "empty"]
            );
            sandbox.run_shell(&format!("belay restore . --at 1; belay apply {patch}"));
            assert!(!sandbox.path_exists("binary") && !sandbox.path_exists("empty"));
        }
    }
}

#[test]
fn patch_creates_modifies_and_deletes_symlinks() {
    let sandbox = Sandbox::new(&[("a", "a\n"), ("b", "b\n"), ("to-link", "text\n")]);
    sandbox.run_shell(
        "for name in changed gone to-file; do ln -s a $name; done
         git init -q
         git add -A
         belay watch",
    );
    sandbox.run_shell(
        "rm gone to-file
         echo text > to-file
         ln -sf b changed
         ln -sf b to-link
         ln -s nowhere new
         git add -N new",
    );
    sandbox.run_shell("git diff --no-renames > ../git; belay diff --from 1 > ../own");
    let expected = sandbox.read_tree();

    for command in [
        "belay apply ../git",
        "belay apply ../own",
        "git apply ../own",
    ] {
        sandbox.run_shell(&format!("belay restore . --at 1; {command}"));
        assert_eq!(sandbox.read_tree(), expected, "{command}");
    }

    sandbox.run_shell("git diff changed > ../one");
    sandbox.run_expecting_error("apply ../one", "already_applied");

    for script in ["ln -sf new changed", "rm changed; printf a > changed"] {
        sandbox.run_shell(script);
        sandbox.run_expecting_error("apply ../one", "conflict");
    }
}

#[test]
fn patch_rejects_path_through_deleted_symlink() {
    let sandbox = Sandbox::new(&[("real/a", "a\n")]);
    sandbox.run_shell("ln -s real link");
    let patch = "*** Begin Patch\n*** Delete File: link\n*** Add File: link/b\n+b\n*** End Patch\n";
    let error = sandbox.apply_expecting_error(patch, "invalid_request");
    assert_eq!(error["path"], "link/b");
}

#[test]
fn copy_uses_content_from_before_patch() {
    let sandbox = Sandbox::new(&[("a", &generate_numbered_lines(30))]);
    sandbox.run_shell(
        "git init -q
         git add -A
         belay watch
         sed 5d a > b
         cp a c
         sed -i 25d a
         git add -N b c
         git diff -C > ../git",
    );
    assert_eq!(
        sandbox.read_file("../git").matches("copy from a").count(),
        2
    );

    let expected = sandbox.read_tree();
    sandbox.run_shell("belay restore . --at 1; belay apply ../git");
    assert_eq!(sandbox.read_tree(), expected);
}

#[test]
fn zero_context_hunk_is_located_by_blob_id() {
    let old = generate_numbered_lines(20);
    let new = old
        .replace("line 5\n", "line 5\nadded\n")
        .replace("line 15\n", "fifteen\n");
    let sandbox = Sandbox::new(&[("a", &old)]);
    sandbox.run_shell("git init -q; git add -A");
    sandbox.write_file("a", &new);
    sandbox.run_shell(
        "git diff -U0 > ../first
         git add -A
         sed -i '9i second' a
         git diff -U0 > ../second",
    );
    let expected = sandbox.read_file("a");
    let shifted = format!("top\n{old}");

    sandbox.write_file("a", &shifted);
    sandbox.run_expecting_error("apply ../first", "target_not_found");

    let diff_without_index: String = sandbox
        .read_file("../first")
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("index"))
        .collect();
    let error = sandbox.apply_expecting_error(&diff_without_index, "target_not_found");
    assert_contains(&error["message"], "line 15");

    sandbox.write_file("a", &old);
    sandbox.run_shell("belay watch; cat ../first ../second | belay apply");
    assert_eq!(sandbox.read_file("a"), expected);

    sandbox.write_and_checkpoint("a", &shifted);
    sandbox.run_expecting_success("apply ../first");
    assert_eq!(sandbox.read_file("a"), format!("top\n{new}"));
    sandbox.run_expecting_error("apply ../first", "already_applied");

    for (diff, ending) in [
        (sandbox.read_file("../first"), "\r\n"),
        (diff_without_index, "\n"),
    ] {
        sandbox.write_and_checkpoint("a", old.replace('\n', ending));
        sandbox.apply_request(diff);
        assert_eq!(sandbox.read_file("a"), new.replace('\n', ending));
    }
}

#[test]
fn git_diff_applies_from_subdirectory() {
    for (command, diff_options) in [
        ("echo two > src/a && echo new > src/b", ""),
        ("echo new > src/b", ""),
        ("echo two > a", ""),
        ("echo two > src/a", "--relative=src"),
    ] {
        assert_diff_applies(
            &Sandbox::new(&[("src/a", "one\n"), ("a", "top\n")]),
            command,
            diff_options,
            "src",
        );
    }

    let sandbox = Sandbox::new(&[("src/a", "one\n"), ("a", "one\n")]);
    sandbox.run_shell(&format!(
        "{INIT_AND_COMMIT} &&
         echo two > a &&
         git diff > ../patch &&
         git reset -q --hard"
    ));
    let error = sandbox.run_shell_json("cd src; belay apply --json ../../patch", EXIT_REJECTED);
    assert_eq!(error["error_code"], "invalid_request");
}

#[test]
fn git_diff_swaps_files_and_directories() {
    for command in [
        "rm -r d && echo new > d",
        "rm f && mkdir -p f/g && echo new > f/g/h",
        "mv d/a moved && rm -r d && mv moved d",
        "mv f moved && mkdir f && mv moved f/a",
    ] {
        assert_diff_applies(
            &Sandbox::new(&[("d/a", "a\n"), ("d/e/b", "b\n"), ("f", "f\n")]),
            command,
            "",
            ".",
        );
    }

    let sandbox = Sandbox::new(&[("d/a", "a\n"), ("d/kept", "b\n")]);
    let files =
        json!([{"path": "d/a", "op": "delete"}, {"path": "d", "op": "create", "content": ""}]);
    sandbox.apply_expecting_error(json!({"files": files}), "file_exists");
}

#[test]
fn git_diff_changes_boms_and_mixes_encodings() {
    let sandbox = Sandbox::new(&[
        ("marked", "\u{feff}a\nb\n"),
        ("plain", "a\nb\n"),
        ("utf8", "é\nold\n"),
    ]);
    sandbox.write_file("latin", b"caf\xE9\nold\n");
    sandbox.write_file("converted", b"caf\xE9\n");
    sandbox.write_file("deleted", b"\xE9t\xE9\n");
    sandbox.write_file("japanese", SHIFT_JIS_COMMENT);
    let command = r"printf 'a\nb\n' > marked && printf '\357\273\277a\nb\n' > plain && echo ü >> utf8 && rm deleted &&
        printf '\374\n' >> latin && echo café > converted && printf '\225\134\n' | tee created >> japanese";
    assert_diff_applies(&sandbox, command, "", ".");
}
