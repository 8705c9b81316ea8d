//! Divides `max_store` among the journal, its bulk and external content, and the captures of git's state.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use crate::config::SharedConfig;

/// Bulk content, external content and git's state together take at most `max_store` divided by this.
const SHARED_BUDGET_DIVISOR: u64 = 2;

pub struct StoreBudget {
    config: Arc<SharedConfig>,
    /// The last measured size of the captures of git's state, which are outside the journal.
    repository_bytes: AtomicU64,
    /// The last measured size of the current versions of external files.
    external_bytes: AtomicU64,
}

impl StoreBudget {
    pub fn new(config: Arc<SharedConfig>) -> Self {
        Self {
            config,
            repository_bytes: 0.into(),
            external_bytes: 0.into(),
        }
    }

    pub fn set_repository_bytes(&self, byte_count: u64) {
        self.repository_bytes.store(byte_count, SeqCst);
    }

    /// git's state takes precedence over bulk content: it counts only what the workspace no longer has.
    pub fn get_repository_limit(&self) -> u64 {
        self.config.get_current().max_store / SHARED_BUDGET_DIVISOR
    }

    pub fn set_external_bytes(&self, byte_count: u64) {
        self.external_bytes.store(byte_count, SeqCst);
    }

    /// External content leaves at least as much to bulk content as it takes.
    pub fn get_external_limit(&self) -> u64 {
        self.get_content_limit() / 2
    }

    pub fn get_bulk_limit(&self) -> u64 {
        self.get_content_limit()
            .saturating_sub(self.external_bytes.load(SeqCst))
    }

    /// Returns the limit for bulk and external content together.
    fn get_content_limit(&self) -> u64 {
        self.get_repository_limit()
            .saturating_sub(self.repository_bytes.load(SeqCst))
    }

    /// An excess of git's state does not reduce this limit, since its own retention removes that excess.
    pub fn get_journal_limit(&self) -> u64 {
        let max_store = self.config.get_current().max_store;
        max_store
            - self
                .repository_bytes
                .load(SeqCst)
                .min(max_store / SHARED_BUDGET_DIVISOR)
    }
}
