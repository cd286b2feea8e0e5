//! Takes back the instructions that are counted twice when a block reaches a device.
//!
//! QEMU leaves such a block at the access, although all of it is counted. It runs the access as a
//! block of its own, for which it calls only callbacks on memory, and then the rest as another.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use qperf_format::arch::Access;

use super::probe::{Probe, Translation};
use crate::qemu::{Callback, Vcpu};
use crate::sampling::{Samplers, Timekeeper};
use crate::sync::lock;

const MOST_BLOCKS: usize = 1 << 19;
/// No block is longer.
const BLOCK_BYTES: u64 = 4096;

pub struct Restarts {
    samplers: &'static Samplers,
    timekeeper: &'static Timekeeper,
    /// By its address, the sizes of each block's instructions.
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
                *known =
                    (0..block.len()).map(|index| block.instruction(index).size() as u8).collect();
            }
        } else if first.with_bytes(|bytes| arch.may_fail(bytes))
            && let Some(rest @ 1..) = instructions_after(&blocks, first.address())
        {
            let is_ordinary = Arc::new(AtomicBool::new(false));
            first.call(IsOrdinary(is_ordinary.clone()));
            for access in [Access::Load, Access::Store] {
                first.call_per_access(
                    access,
                    Restarted { probe: self, rest, is_ordinary: is_ordinary.clone() },
                );
            }
        }
    }
}

/// All blocks with an instruction end at the same place, so the nearest one tells.
fn instructions_after(blocks: &BTreeMap<u64, Box<[u8]>>, address: u64) -> Option<u64> {
    let (&start, sizes) =
        blocks.range(address.saturating_sub(BLOCK_BYTES)..=address).next_back()?;
    let mut starts = sizes
        .iter()
        .scan(start, |next, &size| Some(std::mem::replace(next, *next + u64::from(size))));
    starts.find(|&start| start == address).map(|_| starts.count() as u64)
}

struct IsOrdinary(Arc<AtomicBool>);

impl Callback for IsOrdinary {
    fn run(&self, _: &Vcpu) {
        self.0.store(true, Relaxed);
    }
}

struct Restarted {
    probe: &'static Restarts,
    rest: u64,
    is_ordinary: Arc<AtomicBool>,
}

impl Callback for Restarted {
    fn run(&self, vcpu: &Vcpu) {
        if !self.is_ordinary.load(Relaxed) {
            self.probe
                .samplers
                .with(vcpu, |sampler| self.probe.timekeeper.take_back(sampler, self.rest));
        }
    }
}
