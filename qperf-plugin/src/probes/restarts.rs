//! Corrects the instruction count for blocks that are left early, at a device access or a fault.
//!
//! A block is counted whole as it starts. The instructions after the access or the fault then run as
//! another block, which counts them again. QEMU runs a device access in between as a special block of
//! one instruction, with memory callbacks only.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use qperf_format::arch::Access;

use super::probe::{Probe, Translation};
use crate::qemu::{MemoryAccess, Vcpu};
use crate::sampling::Samplers;
use crate::sync::lock;

const MOST_BLOCKS: usize = 1 << 19;
/// No block has more bytes than this.
const BLOCK_BYTES: u64 = 4096;

pub struct Restarts {
    samplers: &'static Samplers,
    /// The sizes of each block's instructions, by the block's address.
    blocks: Mutex<BTreeMap<u64, Box<[u8]>>>,
}

impl Restarts {
    pub fn new(samplers: &'static Samplers) -> Self {
        Self { samplers, blocks: Mutex::default() }
    }
}

impl Probe for Restarts {
    fn attach(&'static self, Translation { arch, block, origin, .. }: &Translation) {
        if let Some(entry) = origin.trap_entry().filter(|entry| entry.takes_data_faults()) {
            block.instruction(0).call(self.samplers.callback(move |sampler, vcpu| {
                let access = entry.faulting_access(self.samplers.guest, &sampler.machine(vcpu));
                let unrun = access.and_then(|it| instructions_after(&lock(&self.blocks), it));
                unrun.inspect(|&instructions| sampler.subtract(instructions));
            }));
        }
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
                    self.samplers.with(vcpu, |it| it.subtract(recounted));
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
