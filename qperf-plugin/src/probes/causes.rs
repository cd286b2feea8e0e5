//! Samples traps at their vectors, each on the stack that took it and under its cause.

use std::time::Instant;

use qperf_format::address::RunningAddress;
use qperf_format::arch::{Arch, Cause, Mode, UserStack};
use qperf_format::recording::{Sample, Span, SpanKind, WalkEnd};

use super::probe::{Probe, Sampling, Translation};
use crate::guest::{EXCEPTION_RETURNS, Entrance, Machine, Point};
use crate::qemu::{Callback, Vcpu};
use crate::sampling::{Sampler, Timekeeper};

/// At each vector of 32-bit Arm, how far the link register is past the instruction that was trapped.
const LINK_OFFSETS: [u64; 8] = [0, 2, 2, 4, 8, 0, 4, 4];

pub struct Causes {
    pub sampling: Sampling,
    pub timekeeper: &'static Timekeeper,
}

#[derive(Clone, Copy)]
enum Vector {
    Entrance(Entrance),
    /// One of the eight of 32-bit Arm.
    Slot(u16),
    /// A Cortex-M's handler, which is an ordinary function.
    Handler,
}

impl Probe for Causes {
    fn attach(&'static self, &Translation { block, .. }: &Translation) {
        let (guest, first) = (self.sampling.samplers.guest, block.instruction(0));
        let (arch, address) = (guest.arch, first.address());
        // QEMU translates the same code anew for each mode.
        let (mode, vector) = guest.at_translation(block, |machine| {
            let mode = machine.mode(arch);
            let vector = if arch.stacks_exceptions {
                is_handler(arch, address, machine).map(|()| Vector::Handler)
            } else if arch.user_stack == UserStack::Hidden {
                slot_at(address, machine).map(Vector::Slot)
            } else {
                guest.entrances.at(address, mode, machine).map(Vector::Entrance)
            };
            (mode, vector)
        });
        if let Some(vector) = vector {
            first.call(OnVector {
                probe: self,
                vector,
                address,
                mode,
                point: Point::new(block, 0),
            });
        }
    }
}

/// The exception that a Cortex-M has taken, while the link register is as that left it.
fn active_exception(machine: &impl Machine) -> Option<u16> {
    let number = (machine.register("xpsr")? & 0x1ff) as u16;
    (number != 0 && machine.register("lr")? >= EXCEPTION_RETURNS).then_some(number)
}

fn is_handler(arch: &Arch, address: u64, machine: &impl Machine) -> Option<()> {
    const VTOR: u64 = 0xe000_ed08;
    let number = u64::from(active_exception(machine)?);
    (machine.word(arch, machine.word(arch, VTOR)? + 4 * number)? & !1 == address).then_some(())
}

fn slot_at(address: u64, machine: &impl Machine) -> Option<u16> {
    const HIGH_VECTORS: u64 = 1 << 13;
    /// The processor's mode at each vector. Reset is no trap, and the sixth is not used.
    const MODES: [u64; 8] = [0, 0x1b, 0x13, 0x17, 0x17, 0, 0x12, 0x11];
    let slot = (address % 32 / 4) as usize;
    (MODES[slot] == machine.register("cpsr")? & 0x1f).then_some(())?;
    let base = match machine.register("SCTLR")? & HIGH_VECTORS {
        0 => machine.register("VBAR").unwrap_or(0),
        _ => 0xffff_0000,
    };
    (address == base + 4 * slot as u64).then_some(slot as u16)
}

struct OnVector {
    probe: &'static Causes,
    vector: Vector,
    address: u64,
    mode: Mode,
    point: Point,
}

impl Callback for OnVector {
    fn run(&self, vcpu: &Vcpu) {
        let Causes { sampling, timekeeper } = self.probe;
        let (samplers, entrances) = (sampling.samplers, &sampling.samplers.guest.entrances);
        samplers.with(vcpu, |sampler| {
            let machine = &sampler.machine(vcpu);
            let cause = match self.vector {
                Vector::Entrance(it) => entrances.cause(it, self.address, self.mode, machine),
                Vector::Slot(slot) => Cause::of_arm(slot),
                Vector::Handler => Cause::of_cortex_m(active_exception(machine)?),
            };
            (sampler.schedule(sampling.event).count_one() && !samplers.output.is_paused())
                .then_some(())?;
            self.sample(sampler, vcpu, &cause.to_string());

            let stamp = timekeeper.stamp(sampler, vcpu, 0)?;
            let sample = Sample {
                moment: sampler.moment(Instant::now()),
                cpu: Some(stamp.cpu),
                ..Sample::default()
            };
            let (kind, key, start_nanos) = (SpanKind::Trap, cause.code(), stamp.nanos);
            timekeeper
                .write(sampler.index, &Span { kind, key, start_nanos, sample, ..Span::default() });
            Some(())
        });
    }
}

impl OnVector {
    fn sample(&self, sampler: &mut Sampler, vcpu: &Vcpu, cause: &str) {
        let (guest, value) = (self.probe.sampling.samplers.guest, self.probe.sampling.one_period());
        if let Vector::Entrance(entrance) = self.vector
            && let Some(state) =
                guest.entrances.interrupted(entrance, self.mode, &sampler.machine(vcpu))
        {
            return sampler.take_interrupted(&self.point, state, vcpu, value, cause);
        }
        sampler.take(&self.point, vcpu, value, |sample, machine| {
            sample.note.push_str(cause);
            match (self.vector, machine.register("lr")) {
                // The interrupted mode's stack pointer is hidden, so only its instruction is known.
                (Vector::Slot(slot), Some(link)) => {
                    let pc = RunningAddress(link.wrapping_sub(LINK_OFFSETS[usize::from(slot)]));
                    (sample.stack, sample.end) =
                        (vec![guest.locator.location(pc, machine)], WalkEnd::NoRule);
                }
                _ if sample.stack.len() > 1 => drop(sample.stack.remove(0)),
                _ => {}
            }
        });
    }
}
