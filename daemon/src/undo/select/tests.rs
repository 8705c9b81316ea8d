use std::sync::Arc;

use belay_journal::{BlobRef, ChangeInfo, Journal, PendingChange, VersionEntry};
use belay_proto::{StateDirectory, request::Caller};
use tempfile::TempDir;

use super::*;
use crate::workspace::{PathResolver, WorkspaceRegistry};

/// A journal without a daemon. The files exist only as versions.
struct Fixture {
    _directory: TempDir,
    journal: Arc<Journal>,
    workspaces: WorkspaceRegistry,
    paths: PathResolver,
}

impl Fixture {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let state_directory = StateDirectory::from_path(&directory.path().join("state"));
        let journal = Arc::new(Journal::open(&state_directory.path.join("journal")).unwrap());
        let workspaces = WorkspaceRegistry::new(journal.clone());
        let caller = Caller {
            cwd: directory.path().join("project").into(),
            ..Caller::default()
        };
        let paths = PathResolver::new(&workspaces, &state_directory, &caller);
        Self {
            _directory: directory,
            journal,
            workspaces,
            paths,
        }
    }

    /// Records a change that writes `content` to the file `name`, after `configure` has adjusted its info.
    fn record_write(
        &self,
        name: &str,
        content: &str,
        configure: impl FnOnce(&mut ChangeInfo),
    ) -> ChangeId {
        let mut info = ChangeInfo::new(ChangeKind::Save, "ada", &self.paths.root);
        configure(&mut info);
        let change = PendingChange::new(info);
        let path = self.paths.root.join(name);
        let previous = self
            .journal
            .get_head(&path)
            .unwrap()
            .map_or(PathState::Absent, |head| head.entry.state);
        let state = PathState::File {
            mode: 0o644,
            blob: BlobRef::from_bytes(content.as_bytes()),
        };
        let entries = vec![(path.into(), VersionEntry::new(state, &previous))];
        self.journal
            .record_versions(&self.journal.pin(), Some(&change), entries)
            .unwrap();
        change.get_id().unwrap()
    }

    fn select_ids(
        &self,
        target: UndoTarget,
        path_filter: &[PathBuf],
    ) -> Result<Vec<ChangeId>, UndoError> {
        let history = History {
            journal: &self.journal,
            workspaces: &self.workspaces,
            paths: &self.paths,
        };
        let selection = UndoSelector {
            history,
            path_filter,
            mcp_client_id: None,
            session_id: None,
        }
        .select_changes(&target)?;
        Ok(selection
            .changes
            .iter()
            .map(|selected| selected.change.id)
            .collect())
    }
}

#[test]
fn last_change_skips_undone_changes_and_logs() {
    let fixture = Fixture::new();
    let first = fixture.record_write("a", "1", |_| {});
    let second = fixture.record_write("a", "2", |_| {});
    let undo = fixture.record_write("a", "1", |info| {
        info.kind = ChangeKind::Undo;
        info.reverted_changes = vec![second];
    });
    fixture.record_write("server.log", "request", |_| {});

    assert_eq!(
        fixture.select_ids(UndoTarget::LastChange, &[]).unwrap(),
        [first]
    );
    assert_eq!(fixture.select_ids(UndoTarget::Redo, &[]).unwrap(), [undo]);
}

#[test]
fn background_writes_select_neither_older_nor_undone_turn() {
    let fixture = Fixture::new();
    let allocate_turn = || fixture.journal.allocate_id(&fixture.journal.pin()).unwrap();
    let record_in_turn = |name, content, turn_id, is_background| {
        fixture.record_write(name, content, |info| {
            info.turn_id = Some(turn_id);
            info.attribution.is_background = is_background;
        })
    };
    let select_turn = || fixture.select_ids(UndoTarget::LastTurn, &[]).unwrap();
    let old_turn = allocate_turn();
    let old_edit = record_in_turn("a", "1", old_turn, false);
    let new_turn = allocate_turn();
    let new_job = record_in_turn("b", "1", new_turn, true);
    let old_job = record_in_turn("c", "1", old_turn, true);
    assert_eq!(select_turn(), [new_job]);

    fixture.record_write("b", "0", |info| {
        info.kind = ChangeKind::Undo;
        info.reverted_changes = vec![new_job];
    });
    record_in_turn("b", "2", new_turn, true);
    assert_eq!(select_turn(), [old_job, old_edit]);
    assert_eq!(
        fixture.select_ids(UndoTarget::LastChange, &[]).unwrap(),
        [old_job]
    );
}

#[test]
fn last_turn_selects_its_changes_without_the_users() {
    let fixture = Fixture::new();
    let turn_id = fixture.journal.allocate_id(&fixture.journal.pin()).unwrap();
    let first = fixture.record_write("a", "1", |info| info.turn_id = Some(turn_id));
    fixture.record_write("notes", "mine", |_| {});
    let second = fixture.record_write("b", "1", |info| info.turn_id = Some(turn_id));

    assert_eq!(
        fixture.select_ids(UndoTarget::LastTurn, &[]).unwrap(),
        [second, first]
    );
    let result = fixture.select_ids(UndoTarget::Id(turn_id), &[fixture.paths.root.join("notes")]);
    assert!(
        matches!(result, Err(UndoError::UnmatchedPath { .. })),
        "{result:?}"
    );
}
