//! Work limits and cancellation for pure computations.
//!
//! A computation reports its progress with [`charge_work`]. Inside [`run_bounded`], a charge that exceeds the limit or
//! detects cancellation unwinds the stack to that call, so a partial result is never used. Elsewhere it does nothing.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

/// The number of work units between two cancellation checks.
const POLL_INTERVAL_UNITS: u64 = 1 << 24;

/// The reason why [`run_bounded`] stopped a computation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interruption {
    LimitExceeded,
    Cancelled,
}

#[derive(Clone, Copy)]
struct Budget {
    limit: u64,
    used: u64,
    next_poll: u64,
}

thread_local! {
    static BUDGET: Cell<Option<Budget>> = const { Cell::new(None) };
}

scoped_tls_hkt::scoped_thread_local!(static IS_CANCELLED: for<'a> &'a dyn Fn() -> bool);

/// Runs `compute` until it returns, its charges on this thread exceed `limit`, or `is_cancelled` returns true.
///
/// `compute` can stop at any [`charge_work`], so it must not have side effects in progress there.
pub fn run_bounded<T>(
    limit: u64,
    is_cancelled: &dyn Fn() -> bool,
    compute: impl FnOnce() -> T,
) -> Result<T, Interruption> {
    let outer_budget = BUDGET.replace(Some(Budget {
        limit,
        used: 0,
        next_poll: POLL_INTERVAL_UNITS,
    }));
    let result = IS_CANCELLED.set(is_cancelled, || catch_unwind(AssertUnwindSafe(compute)));
    BUDGET.set(outer_budget);

    result.map_err(|payload| {
        *payload
            .downcast()
            .unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Accounts for `units` of work. A unit is roughly one nanosecond of an optimized build.
#[inline]
pub fn charge_work(units: usize) {
    let Some(mut budget) = BUDGET.get() else {
        return;
    };

    budget.used = budget.used.saturating_add(units as u64);
    if budget.used > budget.limit {
        resume_unwind(Box::new(Interruption::LimitExceeded));
    } else if budget.used > budget.next_poll {
        budget.next_poll = budget.used.saturating_add(POLL_INTERVAL_UNITS);
        if IS_CANCELLED.with(|is_cancelled| is_cancelled()) {
            resume_unwind(Box::new(Interruption::Cancelled));
        }
    }
    BUDGET.set(Some(budget));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn charge_work_enforces_limit_only_inside_run_bounded() {
        assert_eq!(run_bounded(10, &|| false, || charge_work(10)), Ok(()));
        assert_eq!(
            run_bounded(10, &|| false, || (0..11).for_each(|_| charge_work(1))),
            Err(Interruption::LimitExceeded)
        );
        charge_work(usize::MAX);
    }

    #[test]
    fn charge_work_polls_cancellation_once_per_interval() {
        let poll_count = Cell::new(0);
        let is_cancelled = || poll_count.replace(poll_count.get() + 1) == 2;
        let result = run_bounded(u64::MAX, &is_cancelled, || {
            (0..100).for_each(|_| charge_work(1 << 20))
        });
        assert_eq!(
            (result, poll_count.get()),
            (Err(Interruption::Cancelled), 3)
        );
    }

    #[test]
    #[should_panic = "unrelated"]
    fn run_bounded_propagates_panics() {
        run_bounded(1, &|| false, || panic!("unrelated")).ok();
    }
}
