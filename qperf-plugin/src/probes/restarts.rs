//! Corrects the clock of timed runs for instructions that are counted twice at a device access.
//!
//! A block is counted whole as it starts, but QEMU leaves it at the device access. QEMU then runs
//! the access as a special block of one instruction, with memory callbacks only, and the remaining
//! instructions as another block, which counts them again.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use qperf_format::arch::Access;

use super::probe::{Probe, Translation};
use crate::qemu::{MemoryAccess, Vcpu};
use crate::sampling::{Samplers, Timekeeper};
use crate::sync::lock;

const MOST_BLOCKS: usize = 1 << 19;
/// No block has more bytes than this.
const BLOCK_BYTES: u64 = 4096;

pub struct Restarts {
    samplers: &'static Samplers,
    timekeeper: &'static Timekeeper,
    /// The sizes of each block's instructions, by the block's address.
    blocks: Mutex<BTreeMap<u64, Box<[u8]>>>,
}

impl Restarts {
    pub fn new(samplers: &'static Samplers, timekeeper: &'static Timekeeper) -> Self {
        Self { samplers, timekeeper, blocks: Mutex::default() }
    }
}

impl Probe for Restarts {
    fn attach(&'static self, &Translation { arch, block, .. }: &Translation) {
        let (first, mut blocks) = (block.instruction(0), lock(&self.blocks));
        if block.len() > 1 {
            if blocks.len() >= MOST_BLOCKS {
                blocks.clear();
            }
            // Under `-icount` a block is translated again, shorter, when a timer is due inside it.
            let known = blocks.entry(first.address()).or_default();
            if known.len() < block.len() {
                *known = block.sizes(0..block.len());
            }
        } else if first.with_bytes(|bytes| arch.may_fail(bytes))
            && let Some(recounted @ 1..) = instructions_after(&blocks, first.address())
        {
            // In the special block, QEMU never runs the callback that sets this flag.
            let is_ordinary = Arc::new(AtomicBool::new(false));
            let flag = is_ordinary.clone();
            first.call(move |_: &Vcpu| flag.store(true, Relaxed));
            let correct = move |vcpu: &Vcpu, _: &MemoryAccess| {
                if !is_ordinary.load(Relaxed) {
                    self.samplers.with(vcpu, |it| self.timekeeper.subtract(it, recounted));
                }
            };
            first.watch_accesses(&[Access::Load, Access::Store], correct);
        }
    }
}

/// How many instructions follow the one at `address` in its block. All blocks that contain an
/// instruction end at the same place, so the nearest block gives the answer.
fn instructions_after(blocks: &BTreeMap<u64, Box<[u8]>>, address: u64) -> Option<u64> {
    let (&start, sizes) =
        blocks.range(address.saturating_sub(BLOCK_BYTES)..=address).next_back()?;
    let mut starts = sizes
        .iter()
        .scan(start, |next, &size| Some(std::mem::replace(next, *next + u64::from(size))));
    starts.find(|&start| start == address).map(|_| starts.count() as u64)
}
