//! The stacks and the calls that `--exact` counts.

mod callgrind;
mod early_exits;
mod known;
mod reasons;

pub use known::{
    a_modules_stacks_are_right_to_the_instruction,
    a_traced_call_has_none_of_the_work_of_the_task_that_it_switches_to,
    each_vcpu_has_its_own_stacks_whether_or_not_they_share_a_thread,
    every_stack_is_right_to_the_instruction_and_repeats,
};

use std::collections::BTreeMap;

use crate::support::Sandbox;

/// The calls and the total of each caller and callee in one phase of `run/call-graph.csv`.
fn call_graph(sandbox: &Sandbox, phase: &str) -> BTreeMap<(String, String), (u64, u64)> {
    let rows =
        csv::Reader::from_path(sandbox.path("run/call-graph.csv")).unwrap().into_deserialize();
    let rows = rows.map(Result::unwrap).filter(|row: &(String, _, _, _, _)| row.0 == phase);
    rows.map(|(_, caller, callee, calls, total)| ((caller, callee), (calls, total))).collect()
}
