//! The two channels from lower layers to the rest of the daemon: warnings for `status`, and the maintenance signal.

use std::{collections::BTreeMap, fmt::Display, mem, time::Instant};

use parking_lot::{Condvar, Mutex};

/// The last failure of each background operation, until that operation succeeds.
#[derive(Default)]
pub struct HealthWarnings {
    warnings_by_operation: Mutex<BTreeMap<&'static str, String>>,
}

/// Tells the maintenance thread that there is something to sync or clean up.
#[derive(Default)]
pub struct MaintenanceSignal {
    is_requested: Mutex<bool>,
    wakeup: Condvar,
}

impl HealthWarnings {
    /// Stores and logs a failure of `operation`, or clears its previous one. Returns the warning, if any.
    pub fn update_warning<T, E: Display>(
        &self,
        operation: &'static str,
        result: Result<T, E>,
    ) -> Option<String> {
        let Err(error) = result else {
            self.warnings_by_operation.lock().remove(operation);
            return None;
        };
        let warning = format!("{operation} failed: {error}");
        let previous = self
            .warnings_by_operation
            .lock()
            .insert(operation, warning.clone());
        if previous.as_ref() != Some(&warning) {
            tracing::warn!("{}", warning.escape_debug());
        }
        Some(warning)
    }

    pub fn list_warnings(&self) -> Vec<String> {
        self.warnings_by_operation
            .lock()
            .values()
            .cloned()
            .collect()
    }
}

impl MaintenanceSignal {
    pub fn request_maintenance(&self) {
        if !mem::replace(&mut self.is_requested.lock(), true) {
            self.wakeup.notify_one();
        }
    }

    /// Blocks until maintenance is requested or `deadline` passes. The request stays pending.
    pub fn wait_until(&self, deadline: Instant) {
        self.wakeup.wait_while_until(
            &mut self.is_requested.lock(),
            |is_requested| !*is_requested,
            deadline,
        );
    }

    /// Returns whether maintenance was requested, and clears the request.
    pub fn take_request(&self) -> bool {
        mem::take(&mut self.is_requested.lock())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn success_clears_only_the_warning_of_its_operation() {
        let health = HealthWarnings::default();
        health.update_warning::<(), _>("sync", Err("disk full"));
        health.update_warning::<(), _>("retention", Err("disk full"));
        assert_eq!(health.update_warning::<_, &str>("sync", Ok(())), None);
        assert_eq!(health.list_warnings(), ["retention failed: disk full"]);
    }
}
