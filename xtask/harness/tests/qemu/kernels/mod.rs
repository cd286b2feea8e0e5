//! The ways in which kernels differ, each on a small guest: how they switch tasks, what else runs at
//! their addresses, where their stacks begin, and what their functions are called.

mod contexts;
mod names;
mod roots;
mod switches;

pub use switches::each_instruction_belongs_to_the_task_that_the_kernel_names;

use crate::support::Sandbox;

/// Every sample of a run with `--exact` must reach a root, on the stack that was also counted. Only
/// the board's few instructions of boot ROM are in no file.
#[track_caller]
fn assert_whole_stacks(sandbox: &Sandbox, what: &str) {
    let statistics = sandbox.json("run/resolve.stats.json");
    let (ends, agreement) = (&statistics["walk_ends"], &statistics["agreement"]);
    let [samples, in_rom] =
        [&statistics, &ends["unknown_code"]].map(|it| it["samples"].as_u64().unwrap());
    assert!(samples > 1000 && in_rom <= 1, "{what}: {statistics}");
    assert_eq!(ends["root"]["samples"], samples - in_rom, "{what}: {ends}");
    // As a switch ends, a walk already sees a new task, which has no counted stack yet.
    assert!(agreement["percent"].as_f64().unwrap() >= 99.99, "{what}: {agreement}");
}

/// The instructions of each stack that ends in `function`.
fn stacks_of(sandbox: &Sandbox, function: &str) -> Vec<(String, u64)> {
    let stacks = sandbox.folded("run/stack.folded").0.into_iter();
    let own = stacks.filter(|(stack, _)| stack.last().unwrap() == function);
    own.map(|(stack, weight)| (stack.join(";"), weight)).collect()
}
