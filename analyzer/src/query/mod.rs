//! Filters and groups a recording's samples for the reports.
//!
//! A [`Query`] picks one recorded event, such as executed instructions, from the symbolized recording
//! (`Model`), and applies the user's [`Options`] to its samples. The result is a [`Profile`].
//! A [`View`] adds up a part of that profile: the whole run, one phase (boot, workload or post), or
//! the stacks that match `--focus`. Reports take their figures from profiles and views.

mod agreement;
mod benchmark_cost;
mod benchmarks;
mod call_graph;
mod call_tree;
mod counted;
mod digests;
mod event_name;
mod function_detail;
mod function_stacks;
mod function_tree;
mod heap;
mod invariants;
mod leftover;
mod options;
mod patterns;
mod profile;
mod selection;
mod sites;
mod stack_depths;
mod style;
mod sums;
mod timed_run;
mod timings;
mod transform;
mod unnamed;
mod view;
mod waiting;
mod work;

pub use agreement::Agreement;
pub use benchmark_cost::BenchmarkCost;
pub use call_graph::Edge;
pub use event_name::find_event;
pub use function_detail::Neighbour;
pub use function_stacks::MAX_COUNTED_FRAMES;
pub use function_tree::Callee;
pub use heap::{Allocations, HeapUse};
pub use options::{GroupBy, Options};
pub use patterns::{Category, Pattern, Replacement};
pub use profile::{Profile, Query, SampleKey};
pub use selection::Selection;
pub use sites::FunctionId;
pub use stack_depths::StackDepth;
pub use style::SymbolStyle;
pub use sums::FunctionCost;
pub use timings::{CALL_FIGURES, LOCK_FIGURES, LockUse, Timings, TracedCalls, call_label};
pub use view::View;
pub use work::Origin;
