//! Tests the invariants under crashes, power loss and disk errors.
//!
//! The ignored tests are slow or need root. `tests/proof/run` runs all of them.

mod accidents;
mod bind_mount;
mod capture_crashes;
mod crashes;
mod disks;
mod mount;
mod power_loss;
mod strace;
mod stream;
#[path = "../support/mod.rs"]
mod support;
mod system;
