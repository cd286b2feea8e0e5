//! Tests of the crate on executables that real tools made. None of them needs QEMU.

mod analysis;
mod annotated;
mod assemble;
mod backward;
mod cfi;
mod disassembler;
mod entries;
mod exidx;
mod exits;
mod forward;
mod orc;
