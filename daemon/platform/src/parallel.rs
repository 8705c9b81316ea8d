//! Distributes file work over the cores. The threads end with the work, so an idle daemon has none.

use std::{
    num::NonZero,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use crate::panics::catch_panic;

/// Each thread can buffer a file of the maximum size, so this also bounds memory.
const MAX_THREAD_COUNT: usize = 4;

static CORE_COUNT: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// Runs `work` on every item, and returns the results in order. The first error stops all threads.
pub fn map_items<T: Sync, R: Send, E: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    // One thread more than there are cores, since one is usually waiting for the disk.
    map_with_threads(*CORE_COUNT + 1, items, work)
}

/// Runs `work` on each batch of up to `batch_size` items, and returns one result for each batch.
pub fn map_batches<T: Sync, R: Send, E: Send>(
    items: &[T],
    batch_size: usize,
    work: impl Fn(&[T]) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    map_items(&items.chunks(batch_size).collect::<Vec<_>>(), |batch| {
        work(batch)
    })
}

/// Like [`map_items`], for items that are too cheap to schedule singly.
pub fn map_items_batched<T: Sync, R: Send, E: Send>(
    items: &[T],
    batch_size: usize,
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let batches = map_batches(items, batch_size, |batch| {
        batch.iter().map(&work).collect::<Result<Vec<R>, E>>()
    })?;
    Ok(batches.into_iter().flatten().collect())
}

/// Like [`map_items`], for work that must not delay edits.
///
/// It uses at most one thread for each core, and none for `reserved_cores`. On Linux, long work runs at low priority.
pub fn map_in_background<T: Sync, R: Send, E: Send>(
    reserved_cores: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let map_all = || map_with_threads(CORE_COUNT.saturating_sub(reserved_cores), items, &work);
    if items.len() <= MAX_THREAD_COUNT {
        map_all()
    } else {
        run_at_low_priority(map_all)
    }
}

/// Runs `work` on a new thread, since a thread cannot raise its priority again. Its child threads inherit the priority.
pub fn run_at_low_priority<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    let run_work = || {
        #[cfg(target_os = "linux")]
        rustix::process::nice(5).ok();
        work()
    };
    thread::scope(|scope| join_worker(scope.spawn(|| catch_panic(run_work))))
}

fn map_with_threads<T: Sync, R: Send, E: Send>(
    thread_count: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let next_index = AtomicUsize::new(0);
    let run_worker = || {
        let mut results = Vec::new();
        loop {
            let index = next_index.fetch_add(1, SeqCst);
            let Some(item) = items.get(index) else {
                return Ok(results);
            };
            results.push((
                index,
                work(item).inspect_err(|_| next_index.store(items.len(), SeqCst))?,
            ));
        }
    };

    let results_by_thread = thread::scope(|scope| {
        let thread_count = thread_count.min(MAX_THREAD_COUNT).min(items.len());
        let workers: Vec<_> = (1..thread_count)
            .map(|_| scope.spawn(|| catch_panic(run_worker)))
            .collect();
        let own_results = run_worker();
        workers
            .into_iter()
            .map(join_worker)
            .chain([own_results])
            .collect::<Result<Vec<_>, E>>()
    })?;

    let mut results: Vec<_> = results_by_thread.into_iter().flatten().collect();
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Propagates a panic with a new one: `resume_unwind` would bypass the panic hook in the calling thread.
fn join_worker<R>(worker: thread::ScopedJoinHandle<thread::Result<R>>) -> R {
    worker
        .join()
        .flatten()
        .unwrap_or_else(|_| panic!("a worker thread panicked"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn map_items_keeps_order_and_returns_error() {
        let items: Vec<u32> = (0..100).collect();
        assert_eq!(
            map_items_batched(&items, 7, |item| Ok::<_, ()>(*item)),
            Ok(items.clone())
        );
        assert_eq!(
            map_items(&items, |item| if *item == 50 { Err(*item) } else { Ok(()) }),
            Err(50)
        );
    }
}
