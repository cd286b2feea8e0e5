//! A query picks one event of a model and shapes it by [`Options`]. Its answer is a [`Profile`], of
//! which a [`View`] shows one phase or the focus. Every report is a function of these.

mod event_name;
mod function_detail;
mod options;
mod patterns;
mod profile;
mod selection;
mod sites;
mod style;
mod timed_run;
mod timings;
mod transform;
mod unnamed;
mod view;

pub use event_name::find_event;
pub use options::{GroupBy, Options};
pub use patterns::{Category, Pattern, Replacement};
pub use profile::{Profile, Query, SampleKey};
pub use selection::Selection;
pub use sites::FunctionId;
pub use style::SymbolStyle;
pub use timings::{CALL_FIGURES, LOCK_FIGURES, LockUse, Timings, TracedCalls, call_label};
pub use view::{FunctionCost, View};
