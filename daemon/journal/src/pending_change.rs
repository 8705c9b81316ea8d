//! A change that can still receive versions.

use belay_proto::ChangeId;
use parking_lot::Mutex;

use crate::{Attribution, Change, ChangeDescription, ChangeInfo};

/// The id is allocated with the first version, so an empty change uses no id.
pub struct PendingChange {
    /// The initial metadata. See [`PendingChange::get_current_info`].
    pub info: ChangeInfo,
    state: Mutex<PendingState>,
}

#[derive(Default)]
struct PendingState {
    id: Option<ChangeId>,
    /// Whether the next version gets a new id, although there is one.
    needs_new_id: bool,
    amended_info: Option<ChangeInfo>,
}

impl PendingChange {
    pub fn new(info: ChangeInfo) -> Self {
        Self {
            info,
            state: Mutex::default(),
        }
    }

    /// Reopens the recorded `change`, so that it can be amended.
    pub fn from_change(change: Change) -> Self {
        let pending = Self::new(change.info);
        pending.set_id(change.id);
        pending
    }

    /// Returns the id with which the latest version was recorded.
    pub fn get_id(&self) -> Option<ChangeId> {
        self.state.lock().id
    }

    /// Returns the metadata with which the next version is recorded.
    pub fn get_current_info(&self) -> ChangeInfo {
        self.state
            .lock()
            .amended_info
            .as_ref()
            .unwrap_or(&self.info)
            .clone()
    }

    /// Modifies the attribution of the change. It takes effect with the next version.
    pub fn update_attribution(&self, modify: impl FnOnce(&mut Attribution)) {
        let mut state = self.state.lock();
        modify(
            &mut state
                .amended_info
                .get_or_insert_with(|| self.info.clone())
                .attribution,
        );
    }

    /// Records further versions in a new change with the same metadata.
    pub fn start_new_change(&self) {
        self.state.lock().needs_new_id = true;
    }

    /// Records further versions in the change of `other`, if that is the newer one.
    pub fn continue_change(&self, other: &Self) {
        let other_id = other.get_id();
        let other_info = other.get_current_info();
        let mut state = self.state.lock();
        if other_id > state.id {
            *state = PendingState {
                id: other_id,
                needs_new_id: false,
                amended_info: Some(other_info),
            };
        }
    }

    /// Returns the id and the metadata for the next record. Only a change's first record includes the description.
    pub(crate) fn build_record_info(&self, next_id: ChangeId) -> (ChangeId, ChangeInfo) {
        let info = self.get_current_info();
        let state = self.state.lock();
        match state.id.filter(|_| !state.needs_new_id) {
            Some(id) => (
                id,
                ChangeInfo {
                    description: ChangeDescription::default(),
                    ..info
                },
            ),
            None => (next_id, info),
        }
    }

    pub(crate) fn set_id(&self, id: ChangeId) {
        let mut state = self.state.lock();
        if state.id.replace(id) != Some(id) {
            state.needs_new_id = false;
        }
    }

    pub(crate) fn set_current_info(&self, info: ChangeInfo) {
        self.state.lock().amended_info = Some(info);
    }
}
