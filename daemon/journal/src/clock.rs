//! The clock for retention. A forward jump of the wall clock does not count toward the age of a version.

use std::time::Duration;

use belay_platform::failpoint;
use belay_proto::Timestamp;
use rustix::time::{ClockId, clock_gettime};

use crate::format::ClockState;

/// A smaller difference between the wall clock and the uptime is an ordinary clock correction.
const MAX_DRIFT: Duration = Duration::from_hours(1);
/// A longer downtime cannot be distinguished from a wrong clock, so it is treated as a jump.
const MAX_DOWNTIME: Duration = Duration::from_hours(24);

/// Detects jumps by comparing the wall clock with the system uptime.
pub struct Clock {
    state: ClockState,
    last_uptime: Duration,
    /// How far a failpoint has advanced the wall clock.
    injected_offset: Duration,
}

impl Clock {
    /// Continues from the `state` that the previous daemon saved.
    pub fn from_state(state: ClockState) -> Self {
        let mut clock = Self {
            state,
            last_uptime: get_uptime(),
            injected_offset: failpoint::read_clock_offset(),
        };
        clock
            .state
            .advance_to(clock.get_wall_time(), Duration::ZERO, MAX_DOWNTIME);
        clock
    }

    /// Takes a reading, and returns the updated state.
    pub fn read_state(&mut self) -> &ClockState {
        let uptime = get_uptime();
        self.state.advance_to(
            self.get_wall_time(),
            uptime.saturating_sub(self.last_uptime),
            MAX_DRIFT,
        );
        self.last_uptime = uptime;
        &self.state
    }

    fn get_wall_time(&self) -> Timestamp {
        Timestamp(Timestamp::now().0 + self.injected_offset.as_micros() as i64)
    }
}

impl ClockState {
    /// Returns the latest timestamp that is at least `age` old, not counting jumps.
    pub fn compute_cutoff(&self, age: Duration) -> Timestamp {
        let skip_jump = |cutoff: Timestamp, (start, end): &(Timestamp, Timestamp)| {
            if *end > cutoff {
                cutoff.saturating_sub(end.duration_since(*start))
            } else {
                cutoff
            }
        };
        self.jumps.iter().rfold(
            self.last_time.unwrap_or_default().saturating_sub(age),
            skip_jump,
        )
    }

    /// Records a jump if `now` is more than `elapsed` plus `tolerance` after the last reading.
    fn advance_to(&mut self, now: Timestamp, elapsed: Duration, tolerance: Duration) {
        let last_time = self.last_time.replace(now).unwrap_or(now);
        let skipped = now.duration_since(last_time).saturating_sub(elapsed);
        if skipped > tolerance {
            self.jumps.push((now.saturating_sub(skipped), now));
        } else if now < last_time {
            self.jumps.retain_mut(|(start, end)| {
                *end = now.min(*end);
                start < end
            });
        }
    }
}

/// Returns the system uptime, including the time during which the machine was suspended.
fn get_uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    let clock = ClockId::Monotonic;
    clock_gettime(clock).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    /// Each reading is the wall time and the uptime since the previous reading, in days. The age is 30 days.
    fn compute_cutoff_day(readings: &[(i64, u32)]) -> i64 {
        let mut state = ClockState::default();
        let day_micros = DAY.as_micros() as i64;
        for (day, elapsed_days) in readings {
            state.advance_to(Timestamp(day * day_micros), DAY * *elapsed_days, MAX_DRIFT);
        }
        state.compute_cutoff(DAY * 30).0 / day_micros
    }

    #[test]
    fn compute_cutoff_excludes_jumps() {
        assert_eq!(compute_cutoff_day(&[(100, 0), (110, 10)]), 80);
        assert_eq!(compute_cutoff_day(&[(100, 0), (500, 0), (510, 10)]), 80);
        assert_eq!(
            compute_cutoff_day(&[(100, 0), (500, 0), (510, 10), (900, 0)]),
            80
        );
    }

    #[test]
    fn compute_cutoff_ignores_jump_when_older_than_age() {
        assert_eq!(compute_cutoff_day(&[(100, 0), (500, 0), (540, 40)]), 510);
    }

    #[test]
    fn advance_to_shortens_jump_when_clock_is_set_back() {
        assert_eq!(compute_cutoff_day(&[(100, 0), (500, 0), (100, 0)]), 70);
        assert_eq!(compute_cutoff_day(&[(100, 0), (500, 0), (300, 0)]), 70);
    }
}
