//! Where the plugin finds one of a function's arguments at the function's first instruction.

use crate::rule::Register;
use crate::wire::wire_enum;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// The argument with this index in the architecture's C calling convention.
    Usual(u8),
    In(Register),
}

wire_enum! { Argument { Usual(index), In(register) } }
