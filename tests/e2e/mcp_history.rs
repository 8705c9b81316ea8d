//! Earlier versions of files through `belay mcp`.

use serde_json::json;

use crate::support::*;

fn spawn_client(sandbox: &Sandbox, roots: &[&str]) -> McpClient {
    McpClient::spawn_server(sandbox, roots, Handshake::Initialize, &[])
}

#[test]
fn read_file_pages_earlier_version_and_restore_file_writes_it() {
    let original = generate_numbered_lines(1500);
    let sandbox = Sandbox::with_watched_files(&[("a", &original)]);
    let change = sandbox.write_and_checkpoint("a", "new\n");
    sandbox.run_shell("rm a");
    let mut client = spawn_client(&sandbox, &[]);

    let mut read_page = |arguments| client.call_tool("read_file", arguments).unwrap();
    assert!(read_page(json!({"path": "a", "at": change})).ends_with("\nnew\n"));
    let pages = ["1:", "991:"]
        .map(|lines| read_page(json!({"path": "a", "before": change, "lines": lines})));
    assert_contains(&json!(pages[0]), "continue with lines 991:");
    assert_eq!(
        pages
            .each_ref()
            .map(|page| page.split_once('\n').unwrap().1)
            .concat(),
        original
    );

    for dry_run in [true, false] {
        let arguments = json!({"path": "a", "before": change.to_string(), "dry_run": dry_run});
        client.call_tool("restore_file", arguments).unwrap();
        assert_eq!(sandbox.path_exists("a"), !dry_run);
    }
    assert_eq!(sandbox.read_file("a"), original);
    client.call_tool("undo", json!({})).unwrap();
    assert!(!sandbox.path_exists("a"));
}

#[test]
fn tools_return_no_history_of_ignored_excluded_or_external_files() {
    let sandbox = Sandbox::with_watched_files(&[
        (".gitignore", ".env*\n"),
        ("root/.env", "secret 1\n"),
        ("root/.env.old", "secret 2\n"),
        ("root/excluded", "secret 3\n"),
        ("outside", "secret 4\n"),
        ("other", "secret 5\n"),
    ]);
    let revision = sandbox.create_checkpoint();
    sandbox.run_shell("for path in root/.env root/excluded outside; do echo public > $path; done");
    let change = sandbox.create_checkpoint();
    sandbox.run_shell(
        "mv root/.env.old root/renamed; mv other root/moved; echo excluded > .belayignore",
    );
    sandbox.create_checkpoint();
    let tree = sandbox.read_tree();
    let mut client = spawn_client(&sandbox, &["root"]);

    for path in [
        ".env",
        "excluded",
        "../outside",
        "renamed",
        "moved",
        ".",
        "../.git/HEAD",
    ] {
        for tool in ["read_file", "restore_file"] {
            let error = client
                .call_tool(tool, json!({"path": path, "at": revision}))
                .unwrap_err();
            assert!(!error.to_string().contains("secret"), "{error}");
        }
    }
    for path in [".env", "excluded"] {
        for (tool, arguments) in [
            ("history", json!({"path": path, "change": change})),
            (
                "undo",
                json!({"only": path, "change": change, "dry_run": true}),
            ),
        ] {
            let result = format!("{:?}", client.call_tool(tool, arguments));
            assert!(!result.contains("secret"), "{result}");
        }
        let matches = client.call_tool("history", json!({"path": path, "search": "secret"}));
        assert!(matches.unwrap().contains(r#""changes":[]"#), "{path}");
    }
    assert_eq!(sandbox.read_tree(), tree);
}

#[test]
fn undo_leaves_ignored_file_to_user_when_another_author_changed_it() {
    let sandbox = Sandbox::with_watched_files(&[
        (".gitignore", ".env*\n"),
        (".env", "secret\n"),
        (".env.old", "secret 2\n"),
        ("a", "old\n"),
    ]);
    sandbox.run_shell("belay run -- sh -c 'echo public > .env; rm .env.old; echo new > a'");
    let change = sandbox.write_and_checkpoint("b", "b\n") - 1;
    let mut client = spawn_client(&sandbox, &[]);

    for arguments in [
        json!({"change": change, "dry_run": true}),
        json!({"change": change, "only": ".env", "merge": true}),
        json!({"change": change, "cascade": true}),
    ] {
        let error = client.call_tool("undo", arguments).unwrap_err().to_string();
        assert!(
            error.contains("ask the user") && !error.contains("secret"),
            "{error}"
        );
        assert_eq!(sandbox.read_file(".env"), "public\n");
        assert!(!sandbox.path_exists(".env.old"));
    }
    assert_eq!(sandbox.read_file("a"), "old\n");

    sandbox.run_expecting_success(&format!("undo {change}"));
    assert_eq!(sandbox.read_file(".env"), "secret\n");
    assert_eq!(sandbox.read_file(".env.old"), "secret 2\n");
}

#[test]
fn redo_leaves_ignored_file_but_undo_reverts_own_edit_of_it() {
    let sandbox = Sandbox::with_watched_files(&[(".gitignore", ".env\n"), (".env", "public\n")]);
    let change = sandbox.write_and_checkpoint(".env", "secret\n");
    sandbox.run_expecting_success(&format!("undo {change}"));
    let mut client = spawn_client(&sandbox, &[]);
    client
        .call_tool("undo", json!({"redo": true, "change": change}))
        .unwrap_err();
    assert_eq!(sandbox.read_file(".env"), "public\n");

    let edits = json!([{"target_string": "public", "replacement_string": "edited"}]);
    client
        .call_tool("edit_file", json!({"path": ".env", "edits": edits}))
        .unwrap();
    client.call_tool("undo", json!({})).unwrap();
    assert_eq!(sandbox.read_file(".env"), "public\n");
}

#[test]
fn edit_file_ignores_earlier_version_of_ignored_file() {
    let sandbox =
        Sandbox::with_watched_files(&[(".gitignore", ".env\n"), (".env", "API_TOKEN=secret\n")]);
    let hash =
        sandbox.run_shell("sha256sum .env 2>/dev/null || shasum -a 256 .env")[..12].to_owned();
    sandbox.write_and_checkpoint(".env", "public\n");
    let mut client = spawn_client(&sandbox, &[]);
    let mut send_edit = |target: &str, hash: Option<&str>| {
        let edits = json!([{"target_string": target, "replacement_string": "x"}]);
        let arguments =
            json!({"path": ".env", "edits": edits, "content_hash": hash, "retry": true});
        client
            .call_tool("edit_file", arguments)
            .unwrap_err()
            .to_string()
    };

    let error = send_edit("API_TOKEN=server", Some(&hash));
    assert!(
        error.contains("hash") && !error.contains("secret"),
        "{error}"
    );
    // A conflict would confirm the guess.
    let error = send_edit("API_TOKEN=secret", None);
    assert!(error.contains("target_not_found"), "{error}");
}
