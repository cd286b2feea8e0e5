//! What `--memory` watches. [`Memory`] has the names, and is stored in the recording's header. An
//! [`Allocator`] has the addresses, which only the plugin needs.

use crate::address::Code;
use crate::argument::Argument;
use crate::wire::{wire_enum, wire_struct};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// The functions that allocate and release. Without any, the heap is not followed.
    pub allocators: Vec<String>,
    /// Why there are none, although the guest has a heap.
    pub refusal: Option<String>,
}

/// A function that allocates blocks, releases them, or does both as `realloc` does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocator {
    pub entry: Code,
    /// Whether the user has named the function, and so may be wrong about its result.
    pub is_named: bool,
    /// The product of these is the size of each new block. A function that only releases has none.
    pub size: Vec<Factor>,
    /// Where the function puts its new blocks, if it does not return one.
    pub fills: Option<Array>,
    pub releases: Option<Released>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factor {
    Number(u64),
    Argument(Argument),
    /// The 32 bits at this offset in what an argument points to.
    Field(Argument, u64),
}

/// The arguments that give an array of pointers to blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Array {
    pub length: Argument,
    pub start: Argument,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Released {
    One(Argument),
    Many(Array),
}

wire_struct! { Memory { allocators, refusal } }
wire_struct! { Allocator { entry, is_named, size, fills, releases } }
wire_enum! { Factor { Number(number), Argument(argument), Field(argument, offset) } }
wire_struct! { Array { length, start } }
wire_enum! { Released { One(argument), Many(array) } }
