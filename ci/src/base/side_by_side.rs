//! Runs independent jobs on all cores.

use std::num::NonZero;
use std::sync::Mutex;
use std::{panic, thread};

/// Calls `job` on each of `inputs`, as many at a time as there are cores. The results are in the
/// order of the inputs.
pub fn side_by_side<I: Send, R: Send>(
    inputs: impl IntoIterator<Item = I>,
    job: impl Fn(I) -> R + Sync,
) -> Vec<R> {
    let queue = Mutex::new(inputs.into_iter().enumerate().collect::<Vec<_>>().into_iter());
    let next = || queue.lock().expect("no job runs under the lock").next();
    let work = || std::iter::from_fn(next).map(|(at, input)| (at, job(input))).collect::<Vec<_>>();
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let mut results: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        let ended = workers.into_iter().map(|worker| worker.join());
        ended.flat_map(|done| done.unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
    });
    results.sort_by_key(|&(at, _)| at);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_input_gives_one_result_in_its_place() {
        assert_eq!(side_by_side(0..1000, |n| 2 * n), Vec::from_iter((0..2000).step_by(2)));
    }

    #[test]
    #[should_panic(expected = "job 7 failed")]
    fn a_panic_in_a_job_reaches_the_caller() {
        side_by_side(0..10, |n| assert!(n != 7, "job {n} failed"));
    }
}
