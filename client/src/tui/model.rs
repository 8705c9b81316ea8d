//! The dashboard's state, and the loading of its data.

use std::{
    collections::HashSet,
    sync::{Arc, mpsc::Sender},
    time::Duration,
};

use belay_proto::{
    FsPath, RequestError,
    event::Event,
    request::EventsRequest,
    response::ChangedFile,
    review::{ReviewRequest, ReviewResponse},
};
use itertools::Itertools;

use super::{
    Input,
    actions::Operation,
    background::Worker,
    detail::DetailSource,
    dialog::{Dialog, TextInput},
    document::Document,
    pane::Pane,
    pending::PendingHunks,
    row_list::{Row, RowList},
    search::Search,
    timeline::Timeline,
};
use crate::{
    Result,
    daemon::Connection,
    output::{error::format_error, style::Styler},
};

const MAX_FAILED_EVENTS: usize = 200;
/// The size of the first part of a diff. Scrolling to its end multiplies the limit by [`DIFF_GROWTH_FACTOR`].
const INITIAL_DIFF_BYTES: usize = 64 << 10;
const DIFF_GROWTH_FACTOR: usize = 4;
const MAX_DIFF_BYTES: usize = 64 << 20;
/// The diff of a larger change or turn is loaded only on request, since it would delay the following diffs.
const MAX_AUTOMATIC_DIFF_VERSIONS: u64 = 2000;
/// How long a frame waits for a background job, so that a fast job causes no flicker.
const FRAME_TIMEOUT: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Tab {
    Timeline,
    File,
    Failures,
    Review,
}

impl Tab {
    /// All tabs, in the order of their discriminants.
    pub const ALL: [Self; 4] = [Self::Timeline, Self::File, Self::Failures, Self::Review];
}

/// The tab, the selected row, and the selected file of that row.
type Selection = (Tab, Option<Row>, Option<FsPath>);

pub struct Model {
    pub connection: Connection,
    pub tab: Tab,
    pub timeline: Timeline,
    pub file_versions: Timeline,
    pub pending: PendingHunks,
    /// Newest first.
    pub failed_events: Vec<Event>,
    failure_list: RowList,
    /// The selected file of the selected change or turn, or `None` for all files.
    pub selected_path: Option<FsPath>,
    pub detail: Pane,
    pub is_list_hidden: bool,
    pub dialog: Option<Dialog>,
    pub text_input: Option<TextInput>,
    pub search: Option<Search>,
    /// Whether a search continues when more of the diff is loaded.
    pub is_search_waiting: bool,
    pub status_message: Option<String>,
    /// Runs after the next frame, which shows that the dashboard is busy.
    pub queued_operation: Option<Operation>,
    pub should_quit: bool,
    detail_worker: Worker<Document>,
    /// The selection that `detail` shows.
    detail_selection: Option<Selection>,
    /// The value of [`Self::get_detail_revision`] when `detail` was requested, or `None` to request it again.
    detail_revision: Option<u64>,
    detail_max_bytes: usize,
    /// Whether the diff awaits [`Self::load_deferred_detail`].
    is_detail_deferred: bool,
    review_worker: Worker<ReviewResponse>,
    /// The warnings or the error of the last review request.
    pub review_warnings: Vec<String>,
    /// The tabs whose lists must be fetched again.
    stale_tabs: HashSet<Tab>,
    /// Increases whenever the journal or the pending hunks change.
    generation: u64,
}

impl Model {
    pub fn new(file: Option<FsPath>, input_sender: &Sender<Input>) -> Result<Self> {
        Ok(Self {
            connection: Connection::open()?,
            tab: if file.is_some() {
                Tab::File
            } else {
                Tab::Timeline
            },
            timeline: Timeline::new(None),
            file_versions: Timeline::new(file),
            pending: PendingHunks::default(),
            failed_events: Vec::new(),
            failure_list: RowList::default(),
            selected_path: None,
            detail: Pane::default(),
            is_list_hidden: false,
            dialog: None,
            text_input: None,
            search: None,
            is_search_waiting: false,
            status_message: None,
            queued_operation: None,
            should_quit: false,
            detail_worker: Worker::spawn_thread(input_sender.clone())?,
            detail_selection: None,
            detail_revision: None,
            detail_max_bytes: INITIAL_DIFF_BYTES,
            is_detail_deferred: false,
            review_worker: Worker::spawn_thread(input_sender.clone())?,
            review_warnings: Vec::new(),
            stale_tabs: Tab::ALL.into(),
            generation: 0,
        })
    }

    /// Returns the timeline of the current tab, if it has one.
    pub fn get_timeline(&self) -> Option<&Timeline> {
        match self.tab {
            Tab::Timeline => Some(&self.timeline),
            Tab::File => Some(&self.file_versions),
            Tab::Failures | Tab::Review => None,
        }
    }

    pub fn get_list(&self) -> &RowList {
        match self.tab {
            Tab::Timeline => &self.timeline.list,
            Tab::File => &self.file_versions.list,
            Tab::Failures => &self.failure_list,
            Tab::Review => &self.pending.list,
        }
    }

    /// Returns the files of the selected change or turn.
    pub fn list_selected_files(&self) -> Vec<&ChangedFile> {
        self.get_timeline()
            .zip(self.get_list().get_selected())
            .map(|(timeline, row)| timeline.list_files(row))
            .unwrap_or_default()
    }

    /// Returns the file to which the diff is restricted, or `None` if it covers the whole row.
    pub fn get_selected_file(&self) -> Option<&ChangedFile> {
        let files = self.list_selected_files();
        match self.tab {
            Tab::File if files.len() == 1 => files.first().copied(),
            _ => files
                .into_iter()
                .find(|file| Some(&file.path) == self.selected_path.as_ref()),
        }
    }

    pub fn switch_tab(&mut self, tab: Tab) {
        self.tab = tab;
        self.selected_path = None;
        self.refresh_list();
    }

    pub fn show_file_versions(&mut self, path: FsPath) {
        self.file_versions = Timeline::new(Some(path));
        self.stale_tabs.insert(Tab::File);
        self.switch_tab(Tab::File);
    }

    /// Selects the next or previous file of the selected row. The position before the first file selects all files.
    pub fn move_file_selection(&mut self, is_forward: bool) {
        let files = self.list_selected_files();
        let index = files
            .iter()
            .position(|file| Some(&file.path) == self.selected_path.as_ref());
        let index = if is_forward {
            Some(index.map_or(0, |index| (index + 1).min(files.len() - 1)))
        } else {
            index.and_then(|index| index.checked_sub(1))
        };
        self.selected_path = index
            .and_then(|index| files.get(index))
            .map(|file| file.path.clone());
    }

    pub fn move_selection(&mut self, row_delta: isize) {
        self.select_index(
            self.get_list()
                .selected_index
                .saturating_add_signed(row_delta),
        );
    }

    pub fn select_index(&mut self, index: usize) {
        self.load_through_row(index);
        self.selected_path = None;
        match self.tab {
            Tab::Timeline => self.timeline.list.select_index(index),
            Tab::File => self.file_versions.list.select_index(index),
            Tab::Failures => self.failure_list.select_index(index),
            Tab::Review => self.pending.list.select_index(index),
        }
    }

    /// Fetches older changes until the current tab has a row at `index`, or a limit is reached.
    pub fn load_through_row(&mut self, index: usize) {
        let result = match self.tab {
            Tab::Timeline => self.timeline.load_through_row(&mut self.connection, index),
            Tab::File => self
                .file_versions
                .load_through_row(&mut self.connection, index),
            Tab::Failures | Tab::Review => Ok(()),
        };
        if let Err(error) = result {
            self.status_message = Some(format!("error: {error}"));
        }
    }

    /// Marks all lists as outdated, since the journal has changed.
    pub fn invalidate_data(&mut self) {
        self.stale_tabs.extend(Tab::ALL);
        self.generation += 1;
    }

    /// Fetches the data for the next frame. What is slow to load appears in a later frame.
    pub fn refresh_data(&mut self) {
        self.refresh_pending_hunks(false);
        self.refresh_list();
        self.refresh_detail();
    }

    /// Starts a review request if the hunks are outdated, and takes its result. `should_wait` blocks until it arrives.
    pub fn refresh_pending_hunks(&mut self, should_wait: bool) {
        // A running request is not superseded, since a busy journal would then prevent every result.
        let should_start =
            (should_wait || !self.review_worker.is_running) && self.stale_tabs.remove(&Tab::Review);
        if should_start {
            self.review_worker
                .start_job(|connection| connection.send_request(ReviewRequest::default()));
        }
        let timeout = match (should_wait, should_start) {
            (true, _) => Duration::MAX,
            (false, true) => FRAME_TIMEOUT,
            (false, false) => Duration::ZERO,
        };
        if let Some(result) = self.review_worker.take_result(timeout) {
            let response = result.unwrap_or_else(|error| ReviewResponse {
                warnings: vec![format!("cannot list the pending hunks: {error}")],
                ..ReviewResponse::default()
            });
            self.pending.replace_files(response.files);
            self.review_warnings = response.warnings;
            self.generation += 1;
            self.refresh_pending_hunks(false);
        }
    }

    fn refresh_list(&mut self) {
        if self.tab == Tab::Review || !self.stale_tabs.remove(&self.tab) {
            return;
        }
        // A selection at the top follows the newest change, unless the user is reading its diff or deciding about it.
        let is_following = self.get_list().selected_index == 0
            && self.selected_path.is_none()
            && self.detail.scroll_offset == 0
            && self.dialog.is_none();
        let result = match self.tab {
            Tab::Timeline => self.timeline.reload_first_page(&mut self.connection),
            Tab::File if self.file_versions.path.is_some() => {
                self.file_versions.reload_first_page(&mut self.connection)
            }
            Tab::Failures => self.reload_failures(),
            Tab::File | Tab::Review => Ok(()),
        };
        match result {
            Ok(()) if is_following => self.select_index(0),
            Ok(()) => {}
            Err(error) => self.status_message = Some(format!("error: {error}")),
        }
    }

    fn reload_failures(&mut self) -> Result<()> {
        let request = EventsRequest {
            limit: MAX_FAILED_EVENTS,
            failed: true,
            ..EventsRequest::default()
        };
        self.failed_events = self.connection.send_request(request)?.events;
        self.failed_events.reverse();
        let failure_rows = self
            .failed_events
            .iter()
            .map(|event| Row::Failure(event.id));
        self.failure_list
            .replace_rows([Row::Rates].into_iter().chain(failure_rows).collect());
        Ok(())
    }

    pub fn is_detail_loading(&self) -> bool {
        self.detail_worker.is_running
    }

    pub fn load_deferred_detail(&mut self) {
        if std::mem::take(&mut self.is_detail_deferred) {
            self.detail_revision = None;
            self.detail
                .replace_document(Document::from_text("Loading…"));
        }
    }

    /// Requests more of a truncated diff.
    pub fn extend_detail(&mut self) {
        if self.detail.document.is_truncated
            && !self.detail_worker.is_running
            && self.detail_revision.is_some()
        {
            self.detail_max_bytes *= DIFF_GROWTH_FACTOR;
            self.detail_revision = None;
        }
    }

    /// Loads the detail pane if the selection or its content has changed.
    pub fn refresh_detail(&mut self) {
        self.receive_detail(Duration::ZERO);
        let selection = Some((
            self.tab,
            self.get_list().get_selected().cloned(),
            self.selected_path.clone(),
        ));
        let revision = Some(self.get_detail_revision());
        if selection != self.detail_selection {
            self.detail_selection = selection;
            self.detail.scroll_rows(isize::MIN);
            self.detail_max_bytes = INITIAL_DIFF_BYTES;
            self.is_detail_deferred = self.selected_path.is_none()
                && self.tab == Tab::Timeline
                && self.count_selected_versions() > Some(MAX_AUTOMATIC_DIFF_VERSIONS);
            self.detail
                .replace_document(Document::from_text("Loading…"));
        } else {
            if self.detail.is_near_end() {
                self.extend_detail();
            }
            if self.detail_worker.is_running || revision == self.detail_revision {
                return;
            }
        }
        self.detail_revision = revision;
        let (source, max_bytes) = (self.get_detail_source(), self.detail_max_bytes);
        self.detail_worker
            .start_job(move |connection| source.load_document(connection, max_bytes));
        self.receive_detail(FRAME_TIMEOUT);
    }

    fn receive_detail(&mut self, timeout: Duration) {
        if let Some(result) = self.detail_worker.take_result(timeout) {
            let mut document = result.unwrap_or_else(|error| build_error_document(&error));
            if self.tab == Tab::Review {
                document.push_warnings(&self.review_warnings);
            }
            // At the limit, the daemon's warning marks the end.
            document.is_truncated &= self.detail_max_bytes < MAX_DIFF_BYTES;
            self.detail.replace_document(document);
            if std::mem::take(&mut self.is_search_waiting) {
                self.jump_to_match(true);
            }
        }
    }

    /// Returns a number that changes whenever the selected row's detail may have changed.
    fn get_detail_revision(&self) -> u64 {
        self.count_selected_versions().unwrap_or(self.generation)
    }

    /// Returns `None` unless a change or a turn is selected.
    fn count_selected_versions(&self) -> Option<u64> {
        let entries = self
            .get_timeline()?
            .list_entries(self.get_list().get_selected()?);
        entries.iter().map(|entry| entry.versions).sum1()
    }

    fn get_detail_source(&self) -> DetailSource {
        let Some(row) = self.get_list().get_selected() else {
            return DetailSource::Text(
                match self.tab {
                    Tab::Review if self.review_worker.is_running => "Loading…",
                    Tab::Review => "No hunks are pending. Press c to commit the turns.",
                    Tab::File if self.file_versions.path.is_none() => {
                        "Press Enter on a change to see its file's versions."
                    }
                    _ => "No changes yet. Run `belay watch` to record them.",
                }
                .into(),
            );
        };
        match row {
            _ if self.is_detail_deferred => DetailSource::Text(format!(
                "{} paths. Press space to load the whole diff, or → for one file.",
                self.count_selected_versions().unwrap_or_default()
            )),
            Row::Turn(id) | Row::Change(id) => match self.get_selected_file() {
                Some(file) if file.moved_from.is_some() => {
                    DetailSource::Rename(*id, file.path.clone())
                }
                Some(file) => DetailSource::Diff(*id, Some(file.path.clone())),
                None => DetailSource::Diff(
                    *id,
                    self.get_timeline()
                        .and_then(|timeline| timeline.path.clone()),
                ),
            },
            Row::Checkpoint(name) => DetailSource::SinceCheckpoint(name.clone()),
            Row::GitMoves(_, descriptions) => DetailSource::Text(descriptions.join("\n")),
            Row::PendingTurn(_) | Row::Hunk(_) => DetailSource::Hunks(
                Arc::clone(&self.pending.files),
                self.pending.list_hunks(row),
            ),
            Row::Rates => DetailSource::Rates,
            Row::Failure(id) => self
                .get_failed_event(*id)
                .map_or(DetailSource::Rates, |event| {
                    DetailSource::Failure(Box::new(event.clone()))
                }),
        }
    }

    pub fn get_failed_event(&self, id: u64) -> Option<&Event> {
        self.failed_events.iter().find(|event| event.id == id)
    }
}

pub fn build_error_document(error: &RequestError) -> Document {
    Document::from_text(&format_error(error, Styler::PLAIN))
}
