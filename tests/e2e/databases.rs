//! A SQLite database and its sidecar files are stored and restored as one consistent file.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
};

use crate::support::*;

/// Executes each input line as a script, and acknowledges it. `repeat SQL` executes it until the next input.
const CONNECTION_SCRIPT: &str = "
import select, sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=60)
for line in sys.stdin:
    sql = line.removeprefix('repeat ')
    for statement in sql.split(';'):
        connection.execute(statement).fetchall()
    print(flush=True)
    while sql != line and not select.select([sys.stdin], [], [], 0.002)[0]:
        connection.executescript(sql)
connection.close()
";

/// A process that has a database open. Dropping it kills the process, which leaves the sidecar files.
struct Connection(Child);

impl Connection {
    /// Creates `path` with 100 rows whose `n` is 0.
    fn create_database(
        sandbox: &Sandbox,
        path: &str,
        journal_mode: &str,
        row_bytes: usize,
    ) -> Self {
        let mut command = sandbox.build_command("python3");
        command.args(["-c", CONNECTION_SCRIPT, path]);
        let mut connection = Self(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        connection.execute_sql(&format!(
            "create table t(n, padding); create table b(data); \
             with recursive s(i) as (select 1 union all select i + 1 from s limit 100) \
             insert into t select 0, zeroblob(3000) from s; \
             insert into b select zeroblob({row_bytes}) from t; pragma journal_mode = {journal_mode}"
        ));
        connection
    }

    fn execute_sql(&mut self, sql: &str) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{sql}").unwrap();
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert_eq!(line, "\n", "{sql}");
    }

    fn close_database(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        _ = self.0.kill();
        self.0.wait().unwrap();
    }
}

/// Returns the value of `n`, after checking that the database is intact and that all rows have that value.
fn read_counter(sandbox: &Sandbox, path: &str) -> u64 {
    let output = sandbox.run_shell(&format!(
        "python3 -c \"import sqlite3; c = sqlite3.connect('{path}'); \
         print(*c.execute('pragma integrity_check').fetchone(), \
         *c.execute('select count(), count(distinct n), min(n) from t').fetchone())\""
    ));
    let counter = output.trim().strip_prefix("ok 100 1 ");
    counter.expect(&output).parse().unwrap()
}

#[test]
fn checkpoint_of_busy_database_restores_one_transaction() {
    for journal_mode in ["delete", "wal"] {
        for (path, row_bytes) in [("app.db", 1), ("ignored.db", 1), ("large.db", 350_000)] {
            let sandbox = Sandbox::new(&[(".gitignore", "ignored.db*\n")]).with_background_scans();
            let mut connection =
                Connection::create_database(&sandbox, path, journal_mode, row_bytes);
            sandbox.run_expecting_success("watch");
            for index in 1..=2 {
                connection.execute_sql(&format!("update t set n = {index} * 1000000"));
                connection.execute_sql("repeat update t set n = n + 1");
                sandbox.run_shell(&format!(
                    "belay checkpoint c{index} && belay restore . --at c{index} --to ../copy{index}"
                ));
                assert!(!sandbox.path_exists(&format!("../copy{index}/{path}-wal")));
                let counter = read_counter(&sandbox, &format!("../copy{index}/{path}"));
                assert_eq!(counter / 1_000_000, index, "{journal_mode} {path}");
            }
            connection.close_database();
        }
    }
}

#[test]
fn checkpoint_excludes_unfinished_transaction() {
    for journal_mode in ["delete", "wal"] {
        let sandbox = Sandbox::with_watched_files(&[]);
        let mut connection = Connection::create_database(&sandbox, "app.db", journal_mode, 1);
        // The small cache makes SQLite write uncommitted pages.
        connection
            .execute_sql("update t set n = 1; pragma cache_size = 5; begin; update t set n = 2");
        sandbox.run_shell("belay checkpoint open && belay restore app.db --at open --to ../copy");
        assert_eq!(read_counter(&sandbox, "../copy/app.db"), 1);

        drop(connection);
        sandbox.run_shell("belay run -- sh -c 'rm app.db*' && belay undo");
        assert_eq!(read_counter(&sandbox, "app.db"), 1);
    }
}

#[test]
fn checkpoint_warns_when_locked_database_has_no_journal() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let mut connection = Connection::create_database(&sandbox, "app.db", "memory", 1);
    sandbox.create_checkpoint();
    connection.execute_sql("pragma cache_size = 5; begin; update t set n = 1");
    let get_warnings = || sandbox.run_expecting_success("checkpoint")["warnings"].take();
    assert_contains(&get_warnings()[0], "app.db is locked");

    connection.execute_sql("commit");
    assert!(get_warnings()[0].is_null());
}

#[test]
fn undo_and_redo_include_commits_in_log_of_killed_process() {
    let sandbox = Sandbox::with_watched_files(&[]);
    let mut connection = Connection::create_database(&sandbox, "app.db", "wal", 1);
    connection.execute_sql("update t set n = 1");
    sandbox.create_checkpoint();
    connection.execute_sql("update t set n = 2");
    sandbox.create_checkpoint();
    drop(connection);

    sandbox.run_expecting_success("undo");
    assert_eq!(sandbox.run_shell("ls"), "app.db\n");
    assert_eq!(read_counter(&sandbox, "app.db"), 1);
    sandbox.run_expecting_success("redo");
    assert_eq!(read_counter(&sandbox, "app.db"), 2);
}

#[test]
fn undo_restores_external_database_with_its_log() {
    let sandbox = Sandbox::with_watched_files(&[]);
    sandbox.run_shell("mkdir -p ~");
    let mut connection = Connection::create_database(&sandbox, "../user/app.db", "wal", 1);
    connection.execute_sql("update t set n = 1");
    drop(connection);

    let agent = Agent::new(&sandbox, CLAUDE);
    agent.submit_prompt("clean up");
    agent.run_shell_tool("rm ../user/app.db*");
    sandbox.run_expecting_success("undo --turn");
    assert!(!sandbox.path_exists("../user/app.db-wal"));
    assert_eq!(read_counter(&sandbox, "../user/app.db"), 1);
}

#[test]
fn file_with_sidecar_name_is_stored_when_there_is_no_database() {
    let sandbox = Sandbox::with_watched_files(&[("travel", ""), ("travel-journal", "day 1")]);
    assert_eq!(sandbox.list_versions("travel-journal"), ["day 1"]);
}

#[test]
fn writer_commits_during_copy_of_large_database() {
    for row_bytes in [50_000, 350_000] {
        let sandbox = Sandbox::with_watched_files(&[]);
        let mut connection = Connection::create_database(&sandbox, "app.db", "delete", row_bytes);
        sandbox.set_failpoint("copy_database", "pause");
        let checkpoint = sandbox.spawn_shell("belay checkpoint busy --json");
        sandbox.wait_for_failpoint("copy_database");
        connection.execute_sql("pragma busy_timeout = 0; update t set n = 7");
        sandbox.clear_failpoint("copy_database");
        wait_for_response(checkpoint, EXIT_SUCCESS);

        sandbox.run_shell("belay restore app.db --at busy --to ../copy");
        assert_eq!(read_counter(&sandbox, "../copy/app.db"), 7);
    }
}
