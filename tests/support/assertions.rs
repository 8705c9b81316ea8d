//! Assertions, polling, and accessors for JSON responses.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

const WAIT_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Asserts that the JSON serialization of `value` contains `expected`.
#[track_caller]
pub fn assert_contains(value: &Value, expected: &str) {
    assert!(
        value.to_string().contains(expected),
        "expected {expected:?} in {value}"
    );
}

/// Polls `condition` until it returns `true`. Panics after `WAIT_TIMEOUT`.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while !condition() {
        assert!(
            Instant::now() < deadline,
            "condition was not met within {WAIT_TIMEOUT:?}"
        );
        thread::sleep(POLL_INTERVAL);
    }
}

pub fn get_change_id(response: &Value) -> u64 {
    response["change"].as_u64().unwrap()
}

/// Returns the string `field` of each object in `array`.
pub fn collect_field<'a>(array: &'a Value, field: &str) -> Vec<&'a str> {
    array
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].as_str().unwrap())
        .collect()
}
