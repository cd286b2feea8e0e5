//! Keeps the timekeeper's clocks right: across halts, and where vCPUs take turns on one thread.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::probe::{Poll, Probe, Translation};
use crate::guest::Machine;
use crate::lane::{Lanes, Timekeeper};
use crate::qemu::{Callback, Vcpu};

/// The instructions between two looks at the console's length.
const NOTE_PERIOD: u64 = 20_000;
const STEP_BITS: u32 = 16;
/// A turn that ends on a known step is noticed within this many blocks.
const MOST_UNCHECKED_BLOCKS: u32 = 32;

pub struct Time {
    lanes: &'static Lanes,
    timekeeper: &'static Timekeeper,
    /// Set where vCPUs share a thread.
    steps: Option<Steps>,
}

/// QEMU does not say when another vCPU takes over, and to ask at every block would be slow. But the
/// next vCPU goes on somewhere else. So it is asked after each step from block to block that no
/// single vCPU has been seen to make.
struct Steps {
    last_block: AtomicU64,
    unchecked_blocks: AtomicU32,
    /// Each step's hash, at its own first bits.
    known: Box<[AtomicU64]>,
}

impl Time {
    pub fn new(lanes: &'static Lanes, timekeeper: &'static Timekeeper) -> Self {
        let steps = lanes.guest.vcpus.share_a_thread().then(|| Steps {
            last_block: 0.into(),
            unchecked_blocks: 0.into(),
            known: (0..1 << STEP_BITS).map(|_| 0.into()).collect(),
        });
        Self { lanes, timekeeper, steps }
    }

    pub fn poll(&'static self) -> Poll {
        let run = |vcpu: &Vcpu| self.lanes.with(vcpu, |lane| self.timekeeper.note(lane));
        Poll { period: NOTE_PERIOD, run: Box::new(run) }
    }
}

impl Probe for Time {
    fn attach(&'static self, &Translation { arch, block, .. }: &Translation) {
        let (guest, first) = (self.lanes.guest, block.instruction(0));
        if let Some(steps) = &self.steps {
            // A vector may follow any block, and is where a vCPU that was woken starts.
            let is_vector = guest.at_translation(block, |machine| {
                let mode = arch.mode(|name| machine.register(name));
                guest.entrances.at(first.address(), mode, machine).is_some()
            });
            let hash = first.address().wrapping_mul(0x9e37_79b9_7f4a_7c15);
            first.call(OnBlock { probe: self, steps, hash, is_vector });
        }
    }

    fn flush(&self) {
        self.timekeeper.flush();
    }

    fn set_paused(&self, _: bool) {
        self.timekeeper.note_end();
    }

    fn finish(&self) {
        self.timekeeper.note_end();
    }
}

struct OnBlock {
    probe: &'static Time,
    steps: &'static Steps,
    hash: u64,
    is_vector: bool,
}

impl Callback for OnBlock {
    #[inline]
    fn run(&self, vcpu: &Vcpu) {
        if !self.probe.timekeeper.has_stamped() {
            return;
        }
        // Only one thread comes here, so nothing needs an atomic update.
        let Steps { last_block, unchecked_blocks, known } = self.steps;
        let step = last_block.load(Relaxed).rotate_left(7) ^ self.hash;
        last_block.store(self.hash, Relaxed);
        let (slot, unchecked) =
            (&known[(step >> (64 - STEP_BITS)) as usize], unchecked_blocks.load(Relaxed));
        if slot.load(Relaxed) == step && unchecked < MOST_UNCHECKED_BLOCKS {
            return unchecked_blocks.store(unchecked + 1, Relaxed);
        }
        unchecked_blocks.store(0, Relaxed);
        let Time { lanes, timekeeper, .. } = self.probe;
        if !lanes.with(vcpu, |lane| timekeeper.has_turn_passed(lane, vcpu)) && !self.is_vector {
            slot.store(step, Relaxed);
        }
    }
}

/// It is attached after all that reads the time, so that the next reading comes after the halt.
#[derive(Clone, Copy)]
pub struct Halts(pub &'static Time);

impl Probe for Halts {
    fn attach(&'static self, &Translation { arch, block, .. }: &Translation) {
        for instruction in (0..block.len()).map(|index| block.instruction(index)) {
            if instruction.with_bytes(|bytes| arch.is_halt(bytes)) {
                instruction.call(*self);
            }
        }
    }
}

impl Callback for Halts {
    fn run(&self, vcpu: &Vcpu) {
        let Time { lanes, timekeeper, steps } = self.0;
        lanes.with(vcpu, |lane| timekeeper.halt(lane));
        // The next block is likely another vCPU's.
        steps.iter().for_each(|steps| steps.unchecked_blocks.store(MOST_UNCHECKED_BLOCKS, Relaxed));
    }
}
