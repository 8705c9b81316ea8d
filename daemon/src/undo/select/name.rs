//! The name of an undo's target.

use std::fmt;

use belay_journal::Change;
use belay_proto::ChangeId;

/// How messages and the log refer to the target of an undo or a redo.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TargetName {
    Change(ChangeId),
    Turn(ChangeId),
    /// The several changes that this undo reverted.
    RevertedBy(ChangeId),
    /// This turn and all later turns.
    TurnsFrom(ChangeId),
    /// Several changes and turns, named after the oldest.
    Group {
        oldest_id: ChangeId,
        is_oldest_turn: bool,
        later_count: usize,
    },
}

impl TargetName {
    /// Returns the name of the change or turn `id`, which consists of `changes`.
    pub(super) fn from_changes(id: ChangeId, changes: &[Change]) -> Self {
        if changes[0].id == id {
            Self::Change(id)
        } else {
            Self::Turn(id)
        }
    }

    pub fn get_id(self) -> ChangeId {
        let (Self::Change(id)
        | Self::Turn(id)
        | Self::RevertedBy(id)
        | Self::TurnsFrom(id)
        | Self::Group { oldest_id: id, .. }) = self;
        id
    }
}

impl fmt::Display for TargetName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Change(id) => write!(formatter, "change {id}"),
            Self::Turn(id) => write!(formatter, "turn {id}"),
            Self::RevertedBy(id) => write!(formatter, "what change {id} reverted"),
            Self::TurnsFrom(id) => write!(formatter, "every turn from {id} on"),
            Self::Group {
                oldest_id,
                is_oldest_turn,
                later_count,
            } => {
                let noun = if *is_oldest_turn { "turn" } else { "change" };
                write!(formatter, "{noun} {oldest_id} with {later_count} more")
            }
        }
    }
}
