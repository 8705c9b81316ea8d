//! Every release must read all journals in `stored/`, which has one fixture for each format.
//!
//! A journal contains absolute paths, so the fixtures were created in `RECORDED_DIRECTORY`.
//! That directory does not need to exist for its history to be read.

use std::{fs, path::Path};

use crate::support::*;

const RECORDED_DIRECTORY: &str = "/tmp/belay-stored";
const FIXTURE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/stored");

/// Reads every record and block type except plain blocks, which are too large to check in.
/// It runs in a deleted directory, where `belay` falls back to `PWD`.
const READ_SCRIPT: &str = r#"mkdir gone; cd gone; rmdir ../gone
    belay() { env PWD=/tmp/belay-stored/project belay "$@"; }
    belay verify --json | grep -o '"versions":[0-9]*'
    for n in $(belay log --json | grep -o '"change":[0-9]*' | cut -d: -f2); do
        echo "== $n"; belay diff $n 2>&1 | head -n 12 | cut -c-100
    done
    belay log --files 1 --json | grep -oE '"(kind|author|prompt|label|branch)":"[^"]*"|"checkpoints":\[[^]]+'
    belay events --json | grep -o '"event":"[a-z_]*"'
    belay show large.csv | cksum; belay show many/7; belay show text --at named
    belay audit $(belay log large.csv -n 1 --json | grep -o '"change":[0-9]*' | cut -d: -f2) | tail -n 5"#;

fn create_sandbox_with_journal(journal: &Path) -> Sandbox {
    let sandbox = Sandbox::new(&[]).with_config("keep_days = 4000000");
    let destination = sandbox.state_directory.join("journal");
    let status = sandbox
        .build_command("cp")
        .arg("-R")
        .arg(journal)
        .arg(destination)
        .status();
    assert!(status.unwrap().success());
    sandbox
}

#[test]
fn migration_from_format_1_survives_crash_at_each_step() {
    let journal = Path::new(FIXTURE_DIRECTORY).join("format-1");
    for failpoint in ["before-migration", "after-migration"] {
        let sandbox = create_sandbox_with_journal(&journal);
        sandbox.set_failpoint(failpoint, "die");
        sandbox.run_shell("belay status || true");
        // A failpoint removes its file when it kills the daemon.
        assert_eq!(
            sandbox.run_shell(&format!("find $BELAY_HOME -name {failpoint}")),
            ""
        );

        assert_eq!(
            sandbox.run_shell(READ_SCRIPT),
            fs::read_to_string(journal.join("expected")).unwrap()
        );
        assert_eq!(sandbox.read_file("../home/journal/format"), "2\n");
    }
}

#[test]
fn every_journal_fixture_is_fully_readable() {
    let journals: Vec<_> = fs::read_dir(FIXTURE_DIRECTORY)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!journals.is_empty());

    for journal in journals {
        let sandbox = create_sandbox_with_journal(&journal);
        assert_eq!(
            sandbox.run_shell(READ_SCRIPT),
            fs::read_to_string(journal.join("expected")).unwrap()
        );
    }
}

#[test]
fn retention_keeps_fix_from_format_1() {
    let sandbox = create_sandbox_with_journal(&Path::new(FIXTURE_DIRECTORY).join("format-1"))
        .with_config("keep_days = 0\nkeep_versions = 1");
    sandbox.run_shell("belay gc; belay gc");

    let response = sandbox.run_expecting_success("audit");
    let run_id = collect_field(&response["runs"], "run_id")[0];
    let audit = sandbox.run_expecting_success(&format!("audit {run_id} --report report.html"));
    let original = sandbox.run_shell(audit["file"]["backup"].as_str().unwrap());
    assert_eq!(audit["file"]["checksum_before"], compute_hash(original));
    assert!(
        sandbox
            .read_file("report.html")
            .contains("without its violations")
    );
}

#[test]
#[ignore = "generates the fixture for a new journal format"]
fn generate_journal_fixture() {
    let sandbox = Sandbox::new(&[]);
    let rows: String = (0..9000)
        .map(|index| format!("{};1;{:1000}\n", if index == 8000 { "a" } else { "A" }, ""))
        .collect();
    sandbox.write_file("large.csv", format!("sku;price;note\n{rows}"));
    sandbox.write_file("rules.json", CSV_RULES);
    sandbox.write_file("text", generate_numbered_lines(30));

    for index in 0..2000 {
        sandbox.write_file(format!("many/{index}"), format!("{}\n", index % 8));
    }

    sandbox.write_file(".gitignore", "large.csv\n");
    let build_hook_command =
        |fields: &str| format!("echo '{{\"tool_name\": \"Bash\", {fields}}}' | belay hook claude");
    sandbox.run_shell(&format!(
        "set -e
         mkdir {RECORDED_DIRECTORY}; cp -R . {RECORDED_DIRECTORY}/before
         cd {RECORDED_DIRECTORY}/before; ln -s text link; git init -qb main; belay watch
         belay fix large.csv --rules rules.json
         echo hidden > secret; belay purge secret -y; rm secret; belay checkpoint; belay gc
         belay replace text 'line 7' seven; belay checkpoint named; ! belay replace text nowhere x
         git checkout -qb topic; belay run mv text moved; belay undo
         {}; {}; chmod 700 many; echo tool > made; {}
         cd ..; mv before project; cd project; belay checkpoint; belay unwatch
         belay daemon stop; cd /; rm -r {RECORDED_DIRECTORY}",
        build_hook_command(r#""hook_event_name": "UserPromptSubmit", "prompt": "Make it""#),
        build_hook_command(r#""hook_event_name": "PreToolUse""#),
        build_hook_command(r#""hook_event_name": "PostToolUse""#),
    ));
    let format = fs::read_to_string(sandbox.state_directory.join("journal/format")).unwrap();
    let destination = Path::new(FIXTURE_DIRECTORY).join(format!("format-{}", format.trim()));
    fs::create_dir_all(FIXTURE_DIRECTORY)
        .and_then(|()| fs::create_dir(&destination))
        .unwrap();
    assert!(
        sandbox
            .build_command("cp")
            .arg("-R")
            .args(
                ["format", "packs"].map(|name| sandbox.state_directory.join("journal").join(name))
            )
            .arg(&destination)
            .status()
            .unwrap()
            .success()
    );

    fs::write(destination.join("expected"), sandbox.run_shell(READ_SCRIPT)).unwrap();
}
