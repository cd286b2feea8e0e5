//! An instruction reduced to the general registers and the memory that it reads and writes.

use qperf_format::rule::Register;

/// The condition flags count as one more register.
pub const FLAGS: Register = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Plain,
    /// It reads a clock, a port or a system register.
    Input,
    /// A hint that the processor is spinning, such as `pause` or `wfe`.
    Pause,
    SystemCall,
    /// It may change something that is not followed, such as a vector register.
    Opaque,
}

#[derive(Clone, Debug, Default)]
pub struct Operation {
    pub kind: Kind,
    /// The registers from which `writes`, or the data of a store, are computed.
    pub reads: Vec<Register>,
    pub writes: Vec<Register>,
    pub access: Option<Access>,
    /// The result is its one source plus this constant. A copy has zero. With no source, it is the result.
    pub addend: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub struct Access {
    /// The registers that form the address, the base first.
    pub address: Vec<Register>,
    /// This is `None` for a push or a pop, whose address moves with the stack pointer.
    pub offset: Option<i64>,
    pub loads: bool,
    pub stores: bool,
}

impl Operation {
    pub fn of_kind(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    /// A push of `reads` onto the stack, or a pop of `writes` from it.
    pub fn on_stack(sp: Register, reads: Vec<Register>, writes: Vec<Register>) -> Self {
        let loads = !writes.is_empty();
        let access = Access { address: vec![sp], offset: None, loads, stores: !loads };
        Self { reads, writes, access: Some(access), ..Self::default() }
    }
}
