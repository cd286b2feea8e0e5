//! The figures that are added up for one selection of a profile.

use std::sync::OnceLock;

use super::function_tree::FunctionStacks;
use super::sites::FunctionId;
use super::timings::Timings;
use crate::model::ExactCount;

/// What one function cost, in the profile's unit. `docs/numbers.md` defines each figure.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct FunctionCost {
    /// The name, in the chosen symbol style.
    pub name: String,
    /// The cost where the function is the innermost frame.
    #[serde(rename = "self")]
    pub self_cost: u64,
    /// The cost of the function's own body, with the code that was inlined into the body.
    pub own: u64,
    /// The cost of the stacks that have the function anywhere.
    pub total: u64,
    /// The part of `own` that only waited. It is known only where [`View::waiting`](super::View::waiting) is.
    #[serde(skip_serializing_if = "is_zero")]
    pub waiting: u64,
    /// How often the function was entered, if an exact run can tell.
    pub entries: Option<u64>,
    /// The `file:line` with the most of `own`.
    pub hottest_line: Option<String>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// What a profile keeps of each selection, since many reports need the same figures.
#[derive(Default)]
pub(super) struct Sums {
    pub focused: OnceLock<Vec<bool>>,
    pub weight: OnceLock<u64>,
    pub totals: OnceLock<Vec<u64>>,
    pub counts: OnceLock<Option<Vec<ExactCount>>>,
    pub costs: OnceLock<Vec<(FunctionId, FunctionCost)>>,
    pub function_stacks: OnceLock<FunctionStacks>,
    pub timings: OnceLock<Timings>,
}
