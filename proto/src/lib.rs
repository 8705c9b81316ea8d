//! The types that belay's client and daemon share: requests, responses, framing, and the location
//! of the socket.
//!
//! Every message is encoded with bincode, so no type may use serde's `flatten`, `tag` or
//! `skip_serializing_if`. The same types are serialized as the `--json` output. Increment
//! [`frame::PROTOCOL_VERSION`] whenever one of them changes.

pub mod bisect;
pub mod commit;
mod error;
pub mod event;
pub mod fix;
pub mod frame;
mod hash;
pub mod highlight;
pub mod hook;
mod path;
pub mod protection;
pub mod repair;
pub mod request;
pub mod response;
pub mod review;
pub mod session;
mod state_directory;
mod time;
pub mod turn;
pub mod write;

pub use error::{ConflictRange, ErrorCode, ErrorDetails, GuardKind, RequestError};
pub use hash::{ContentHash, HashPrefix};
pub use path::FsPath;
pub use state_directory::{StateDirectory, contains_user_home};
pub use time::Timestamp;

/// The number of a change. Numbers start at 1 and are never reused within a state directory.
pub type ChangeId = u64;
