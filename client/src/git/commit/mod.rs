//! Commits turns by running `git commit` on a temporary index. The daemon computes the content.

mod index;
mod message;
mod repository;

use std::{collections::BTreeMap, fs, path::Path, process::Stdio};

use belay_proto::{
    ChangeId, ErrorCode, FsPath, RequestError, Timestamp,
    commit::{CommitPathsRequest, CommitScope, PlanCommitsRequest, PlannedCommit},
};
use serde::Serialize;

use self::{
    index::{IndexEntry, SUBMODULE_MODE},
    message::build_message,
    repository::Repository,
};
use crate::{
    Result,
    daemon::{Connection, OutputSpool},
};

#[derive(Clone, Debug, Default)]
pub struct CommitOptions {
    /// Turns or changes. Empty for all uncommitted turns.
    pub turns: Vec<ChangeId>,
    pub is_each_turn: bool,
    /// Replaces the message. With `is_each_turn`, it is the body of each.
    pub message: Option<String>,
    pub dry_run: bool,
}

#[derive(Debug, Serialize)]
pub struct CommitReport {
    /// Oldest first. There is at least one.
    pub commits: Vec<CommitSummary>,
    pub dry_run: bool,
    /// What git and its hooks printed.
    pub output: String,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct CommitSummary {
    /// The commit's ID, or `None` in a dry run.
    pub commit: Option<String>,
    pub subject: String,
    pub turns: Vec<ChangeId>,
    /// Relative to the work tree's root.
    pub files: Vec<FsPath>,
}

/// `None` for a staged deletion.
type StagedEntries = BTreeMap<FsPath, Option<IndexEntry>>;

struct Committer<'a> {
    options: &'a CommitOptions,
    connection: Connection,
    repository: Repository,
    /// Holds the temporary indexes and checkouts.
    directory: &'a Path,
    /// `HEAD` at the start, or `None` before the first commit.
    head: Option<String>,
}

/// Commits turns to the repository of the current directory. It prints nothing, and makes all commits or none.
pub fn commit_turns(options: CommitOptions) -> Result<CommitReport> {
    let repository = Repository::open_enclosing(Path::new("."))?;
    repository.ensure_idle()?;
    let directory = tempfile::tempdir()?;
    let head = repository.find_head()?;
    Committer {
        options: &options,
        connection: Connection::open()?,
        repository,
        directory: directory.path(),
        head,
    }
    .run_commits()
}

impl Committer<'_> {
    fn run_commits(&mut self) -> Result<CommitReport> {
        let base_tree = self
            .head
            .clone()
            .map_or_else(|| self.repository.get_empty_tree(), Ok)?;
        let draft = self.repository.copy_index(&self.directory.join("index"))?;
        draft.run_command(&["read-tree", "--reset", &base_tree])?;
        let scope = CommitScope {
            work_tree: self.repository.work_tree.clone().into(),
            ids: self.options.turns.clone(),
            base_time: if self.head.is_some() {
                self.repository.get_head_time()?
            } else {
                jiff::Timestamp::UNIX_EPOCH.into()
            },
        };
        let submodules = draft
            .list_entries()?
            .into_iter()
            .filter(|(_, entry)| entry.mode == SUBMODULE_MODE);
        let candidates = self.connection.send_request(CommitPathsRequest {
            scope: scope.clone(),
            dirty_paths: self.repository.list_dirty_paths()?,
            submodules: submodules.map(|(path, _)| path).collect(),
        })?;
        let request = self.build_plan_request(&draft, scope.clone(), candidates.paths.clone())?;
        let (plan, mut spool) = OutputSpool::send_request(
            &mut self.connection,
            PlanCommitsRequest {
                is_each_turn: self.options.is_each_turn,
                ..request
            },
        )?;

        // All trees are written before the first commit, so a failing filter stops none halfway.
        let mut commits: Vec<(PlannedCommit, String)> = Vec::new();
        let mut tree = draft.run_command(&["write-tree"])?;
        for commit in plan.commits {
            draft.stage_files(&commit.files, &mut spool)?;
            let previous_tree = std::mem::replace(&mut tree, draft.run_command(&["write-tree"])?);
            if tree != previous_tree {
                commits.push((commit, tree.clone()));
            }
        }
        if commits.is_empty() {
            let error = RequestError::new(
                ErrorCode::AlreadyApplied,
                "nothing to commit: the turns are committed or reverted, or changed no file that this repository tracks",
            );
            return Err(error.with_details(|details| {
                details.output = Some(candidates.warnings).filter(|warnings| !warnings.is_empty())
            }));
        }

        let messages: Vec<String> = commits
            .iter()
            .map(|(commit, _)| build_message(&commit.turns, self.options))
            .collect();
        let summaries = commits
            .iter()
            .zip(&messages)
            .map(|((commit, _), message)| CommitSummary {
                commit: None,
                subject: message.lines().next().unwrap_or_default().into(),
                turns: commit.turns.iter().map(|turn| turn.id).collect(),
                files: commit.files.iter().map(|file| file.path.clone()).collect(),
            });
        let mut report = CommitReport {
            commits: summaries.collect(),
            dry_run: self.options.dry_run,
            output: String::new(),
            warnings: candidates.warnings,
        };
        if report.dry_run {
            return Ok(report);
        }

        let ids = report
            .commits
            .iter()
            .flat_map(|commit| commit.turns.clone())
            .collect();
        let staged_entries = self.merge_staged_files(
            &base_tree,
            &tree,
            CommitScope {
                ids,
                base_time: Timestamp::now(),
                ..scope
            },
            &candidates.paths,
        )?;
        if self.repository.find_head()? != self.head {
            return Err(RequestError::new(
                ErrorCode::ModifiedSince,
                "HEAD moved while the commits were planned",
            )
            .with_suggestion("Run the command again."));
        }
        let trees = commits.iter().map(|(_, tree)| tree.as_str());
        let result = self
            .create_commits(&draft, &base_tree, trees.zip(&messages), &mut report)
            .and_then(|()| self.update_index(&base_tree, &staged_entries));
        if result.is_err()
            && let Some(last_id) = report
                .commits
                .iter()
                .rev()
                .find_map(|commit| commit.commit.as_deref())
        {
            match &self.head {
                Some(head) => self.repository.run_command(&[
                    "update-ref",
                    "-m",
                    "belay commit: roll back",
                    "HEAD",
                    head,
                    last_id,
                ])?,
                None => self
                    .repository
                    .run_command(&["update-ref", "-d", "HEAD", last_id])?,
            };
        }
        result.map(|()| report)
    }

    /// Checks out `paths` from the index of `base`, and returns a request for one commit on top of them.
    fn build_plan_request(
        &self,
        base: &Repository,
        scope: CommitScope,
        paths: Vec<FsPath>,
    ) -> Result<PlanCommitsRequest> {
        let base_directory = std::path::absolute(base.index_path.with_extension("files"))?;
        fs::create_dir(&base_directory)?;
        base.export_files(&paths, &base_directory)?;
        Ok(PlanCommitsRequest {
            scope,
            paths,
            base_directory: base_directory.into(),
            is_each_turn: false,
            has_file_modes: base.run_command(&["config", "--type=bool", "core.fileMode"])?
                != "false",
            is_index: false,
        })
    }

    /// Returns the entries that the index needs instead of those in `final_tree`, to keep what the user has staged.
    fn merge_staged_files(
        &mut self,
        base_tree: &str,
        final_tree: &str,
        scope: CommitScope,
        paths: &[FsPath],
    ) -> Result<StagedEntries> {
        let staged = self.repository.copy_index(&self.directory.join("staged"))?;
        let changes = staged.list_entry_changes(
            "diff-index",
            &["--cached", "--ita-invisible-in-index", base_tree],
        )?;
        let committed = staged.list_entry_changes("diff-tree", &[base_tree, final_tree])?;
        let is_uncommitted = |path: &FsPath, entry: &mut Option<IndexEntry>| {
            committed
                .get(path)
                .is_none_or(|[_, committed_entry]| committed_entry != entry)
        };
        let mut entries: StagedEntries = changes
            .into_iter()
            .map(|(path, [_, entry])| (path, entry))
            .collect();
        entries.retain(is_uncommitted);
        if !entries.keys().any(|path| committed.contains_key(path)) {
            return Ok(entries);
        }

        let old_entries = staged.list_entries()?;
        let request = self.build_plan_request(&staged, scope, paths.into())?;
        let (plan, mut spool) = OutputSpool::send_request(
            &mut self.connection,
            PlanCommitsRequest {
                is_index: true,
                ..request
            },
        )?;
        for commit in &plan.commits {
            staged.stage_files(&commit.files, &mut spool)?;
        }
        for (path, entry) in &mut entries {
            entry.take_if(|_| committed.contains_key(path));
        }
        for (path, entry) in staged.list_entries()? {
            // The destination of a rename takes over what was staged for its source.
            if committed.contains_key(&path)
                && (entries.contains_key(&path) || !old_entries.contains_key(&path))
            {
                entries.insert(path, Some(entry));
            }
        }
        entries.retain(is_uncommitted);
        Ok(entries)
    }

    /// Runs `git commit` for each tree and message. What a hook stages stays, unless a later tree changes that file.
    fn create_commits<'b>(
        &self,
        draft: &Repository,
        base_tree: &'b str,
        commits: impl Iterator<Item = (&'b str, &'b String)>,
        report: &mut CommitReport,
    ) -> Result<()> {
        draft.run_command(&["read-tree", "--reset", base_tree])?;
        let message_path = self.directory.join("message");
        let mut previous_tree = base_tree;
        for ((tree, message), summary) in commits.zip(&mut report.commits) {
            let changes = draft.list_entry_changes("diff-tree", &[previous_tree, tree])?;
            draft.set_entries(
                changes
                    .iter()
                    .map(|(path, [_, entry])| (path, entry.as_ref())),
            )?;
            previous_tree = tree;
            fs::write(&message_path, message)?;
            let mut command =
                draft.build_command(&["commit", "--quiet", "--cleanup=whitespace", "--file"]);
            let output = command.arg(&message_path).stdin(Stdio::null()).output()?;
            let text =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            if !output.status.success() {
                let message = format!(
                    "`git commit` failed for \"{}\" ({}), so nothing was committed",
                    summary.subject, output.status
                );
                return Err(
                    RequestError::new(ErrorCode::CheckFailed, message).with_details(|details| {
                        details.output = Some(text.lines().map(Into::into).collect())
                    }),
                );
            }
            report.output += &text;
            summary.commit = draft.find_head()?;
        }
        Ok(())
    }

    /// Updates the real index to the new `HEAD`, with the user's `staged_entries`.
    fn update_index(&self, base_tree: &str, staged_entries: &StagedEntries) -> Result<()> {
        let changes = self
            .repository
            .list_entry_changes("diff-tree", &[base_tree, "HEAD"])?;
        self.repository
            .set_entries(changes.iter().map(|(path, [_, entry])| {
                (path, staged_entries.get(path).unwrap_or(entry).as_ref())
            }))?;
        // This only caches file metadata, which `git status` would do too.
        self.repository
            .run_command(&["update-index", "-q", "--refresh"])
            .ok();
        Ok(())
    }
}
