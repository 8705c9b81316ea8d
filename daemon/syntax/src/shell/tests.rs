use std::time::Duration;

use super::*;

/// `/home` contains `.rc`, `a.txt`, `b.md` and the directory `notes`, which contains `plan`.
struct FakeFileSystem;

impl FileSystem for FakeFileSystem {
    fn list_names(&self, directory: &Path) -> Vec<String> {
        let names = if directory == Path::new("/home") {
            ".rc a.txt b.md notes"
        } else if directory == Path::new("/home/notes") {
            "plan"
        } else {
            ""
        };
        names.split_whitespace().map(Into::into).collect()
    }

    fn is_directory(&self, path: &Path) -> bool {
        ["/home", "/home/notes", "/project"]
            .iter()
            .any(|directory| path == Path::new(directory))
    }
}

fn find_targets(script: &str) -> Vec<Target> {
    analyze_in_project(script).targets
}

fn analyze_in_project(script: &str) -> ScriptAnalysis {
    analyze_script(
        script,
        "/project".as_ref(),
        [("HOME".into(), "/home".into())].into(),
        &FakeFileSystem,
        Instant::now() + Duration::from_mins(1),
    )
}

#[test]
fn find_targets_lists_destroyed_paths() {
    for (script, expected) in [
        (
            "echo x > ~/.rc && rm -rf \"$HOME/notes\"",
            "/home/.rc /home/notes",
        ),
        ("cd ~ && make 2>&1 | tee out", "/home/out"),
        ("cd && echo x > f; cd -; rm g", "/home/f /project/g"),
        ("(cd /home; rm a); rm b", "/home/a /project/b"),
        (
            "D=~/notes; export E=\"${D}/x y\"; rm \"$E\" ${D:?}/z",
            "/home/notes/x y /home/notes/z",
        ),
        (
            "rm ~/*.txt ~/.r? ~/*/ '~/*'",
            "/home/a.txt /home/.rc /home/notes/ /project/~/*",
        ),
        ("rm ~/{a,b}.c a\\ b", "/home/a.c /home/b.c /project/a b"),
        ("for f in ~/*.md; do rm -- \"$f\"; done", "/home/b.md"),
        (
            "sudo -u root env A=/etc timeout 5 sh -ec 'cd $A; rm x'",
            "/etc/x",
        ),
        ("cat > ~/f <<'END'\nrm -rf /\nEND", "/home/f"),
        ("cat <<END > ~/f\ntext\nEND", "/home/f"),
        ("rm 2>/dev/null a", "/project/a /dev/null"),
        ("mv a ~; cp b ~/c; cp -n d e", "/home/a /home/c"),
        ("cp -r ~/notes/. /project", "/project/./plan"),
        (
            "sed -i s/a/b/ a; sed -i '' -e p b; sed -n p c",
            "/project/a /project/b",
        ),
        (
            "truncate -s 0 a; dd if=x of=~/b; echo $(rm c)",
            "/project/a /home/b /project/c",
        ),
        (
            "find ~ -name x -delete; find a | xargs rm; find b",
            "/home /project/a",
        ),
        ("git -C /home clean -fdx; git clean -n", "/home/."),
        ("echo rm a >> b 2>&1; tee -a c < d # rm e", ""),
        ("rm -rf $UNSET/a \"$(mktemp)\" ''; cd $(x); rm b /c", "/c"),
    ] {
        let paths: Vec<String> = find_targets(script)
            .iter()
            .filter(|target| target.is_destructive)
            .map(|target| target.path.display().to_string())
            .collect();
        assert_eq!(paths.join(" "), expected, "{script}");
    }
}

#[test]
fn find_filter_applies_name_type_and_negation() {
    let targets = find_targets("find . -type f -name '*.bin' ! -path './keep/*' -exec rm {} +");
    let Selection::Find(filter) = &targets[0].selection else {
        panic!("{targets:?}")
    };
    assert!(filter.is_match("a/b.bin".as_ref(), false));
    assert!(!filter.is_match("a/b.bin".as_ref(), true));
    assert!(!filter.is_match("a/b.txt".as_ref(), false));
    assert!(!filter.is_match("keep/b.bin".as_ref(), false));
}

#[test]
fn find_targets_bounds_nesting_and_expansion() {
    for prefix in [
        "true && ".repeat(2000),
        format!("{}:{};", "( ".repeat(2000), " )".repeat(2000)),
        format!("A=x; {}", "A=$A$A; ".repeat(80)),
        format!("echo {};", "{a,b}".repeat(60)),
    ] {
        assert_eq!(find_targets(&format!("{prefix} rm a")).len(), 1);
    }
}

#[test]
fn write_set_lists_all_paths_of_fully_modeled_script() {
    for (script, expected) in [
        ("sleep 2; git status --short | grep -c a.txt", ""),
        ("cd ~ && ls *.txt 2>/dev/null || echo \"$(pwd)\" >&2", ""),
        (
            "find . -name '*.rs' | xargs wc -l | sort -n; sed -n 1,5p a",
            "",
        ),
        ("cat > a <<'END'\ntext\nEND", "/project/a"),
        (
            "mkdir -p d && mv a b; sed -i s/x/y/ c",
            "/project/a /project/b /project/c /project/d",
        ),
        ("bash -c 'echo \"$(date)\" >> ~/log'", "/home/log"),
    ] {
        let write_set = analyze_in_project(script).write_set.expect(script);
        let paths: Vec<_> = write_set
            .iter()
            .map(|writable| writable.path.to_string_lossy())
            .collect();
        assert_eq!(paths.join(" "), expected, "{script}");
    }
}

#[test]
fn write_set_is_unknown_when_script_can_write_other_paths() {
    for script in [
        "make",
        "./ls",
        "sh build.sh",
        "echo $(make)",
        "cat <<END | python3\npass\nEND",
        "cat <<END\n$(make)\nEND",
        "git checkout main",
        "git diff --output=patch",
        "sort -o a a",
        "sed -i.bak s/x/y/ a",
        "sed -n 'w copy' a",
        "awk '{ print > $1 }' a",
        "rm $(cat list)",
        "echo x > $UNSET",
        "rm *.txt",
        "cd missing; rm a",
        "if true; then f=a; else f=b; fi; rm $f",
        "find . -delete",
        "ls | xargs touch",
        "for f; do make; done",
        "echo 'unterminated",
    ] {
        assert_eq!(analyze_in_project(script).write_set, None, "{script}");
    }
}
