//! Call chains, on guests whose call graphs are known.

mod calls;
mod devices;
mod small_code;
mod traps;

pub use calls::{
    a_timer_handler_is_on_top_of_what_it_interrupted, signed_return_addresses_are_stripped,
};

pub use calls::{calls, is_right, percent_right};
pub use traps::record_traps;
