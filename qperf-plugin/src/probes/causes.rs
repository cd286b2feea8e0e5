//! The event `trap`. At each trap vector it samples the interrupted code, with the trap's cause as
//! the sample's label. It also writes a span of no length, which puts the trap on the timeline.

use std::time::Instant;

use qperf_format::address::RunningAddress;
use qperf_format::arch::{Arch, Cause, UserStack};
use qperf_format::recording::{Sample, Span, SpanKind, WalkEnd};

use super::probe::{Probe, Sampling, Translation};
use crate::guest::{Machine, Point, Vector, cortex_m};
use crate::qemu::Vcpu;
use crate::sampling::{Sampler, Timekeeper};

/// At each vector of 32-bit Arm, how far the link register is past the trapped instruction.
const LINK_OFFSETS: [u64; 8] = [0, 2, 2, 4, 8, 0, 4, 4];

pub struct Causes {
    pub sampling: Sampling,
    pub timekeeper: &'static Timekeeper,
}

/// The instruction at which a trap enters the guest's code.
#[derive(Clone, Copy)]
enum Entry {
    /// A vector of RISC-V, AArch64 or x86, at which the interrupted registers can be read.
    WithFrame(Vector),
    /// The vector of 32-bit Arm that has this index, from 0 to 7.
    Arm(u16),
    /// A Cortex-M's handler, which is an ordinary function.
    CortexM,
}

impl Probe for Causes {
    fn attach(&'static self, Translation { block, origin, .. }: &Translation) {
        let (guest, address) = (self.sampling.samplers.guest, block.address());
        let entry = if guest.arch.stacks_exceptions {
            guest.at_translation(block, |machine| cortex_m_vector(guest.arch, address, machine))
        } else if guest.arch.user_stack == UserStack::Hidden {
            guest.at_translation(block, |machine| arm_vector(address, machine))
        } else {
            origin.vector().map(Entry::WithFrame)
        };
        if let Some(entry) = entry {
            let (samplers, point) = (self.sampling.samplers, Point::new(block, 0));
            let enter = samplers.callback(move |it, vcpu| _ = self.enter(entry, &point, it, vcpu));
            block.instruction(0).call(enter);
        }
    }
}

/// The exception that a Cortex-M is handling, if its link register still holds `EXC_RETURN`.
fn new_exception(machine: &impl Machine) -> Option<u64> {
    cortex_m::active_exception(machine)
        .filter(|&number| number != 0 && cortex_m::exception_return(machine).is_some())
}

fn cortex_m_vector(arch: &Arch, address: u64, machine: &impl Machine) -> Option<Entry> {
    let handler = cortex_m::handler(arch, new_exception(machine)?, machine)?;
    (handler == address).then_some(Entry::CortexM)
}

fn arm_vector(address: u64, machine: &impl Machine) -> Option<Entry> {
    const HIGH_VECTORS: u64 = 1 << 13;
    /// The processor's mode at each vector. Reset is no trap, and the sixth vector is not used.
    const MODES: [u64; 8] = [0, 0x1b, 0x13, 0x17, 0x17, 0, 0x12, 0x11];
    let index = address % 32 / 4;
    (MODES[index as usize] == machine.register("cpsr")? & 0x1f).then_some(())?;
    let base = match machine.register("SCTLR")? & HIGH_VECTORS {
        0 => machine.register("VBAR").unwrap_or(0),
        _ => 0xffff_0000,
    };
    (address == base + 4 * index).then_some(Entry::Arm(index as u16))
}

impl Causes {
    fn enter(&self, entry: Entry, point: &Point, sampler: &mut Sampler, vcpu: &Vcpu) -> Option<()> {
        let (Sampling { samplers, event, .. }, machine) = (self.sampling, &sampler.machine(vcpu));
        let cause = match entry {
            Entry::WithFrame(vector) => samplers.guest.vectors.cause(vector, machine),
            Entry::Arm(index) => Cause::of_arm(index),
            Entry::CortexM => Cause::of_cortex_m(new_exception(machine)? as u16),
        };
        if !sampler.picker(event).count_one() || samplers.output.is_paused() {
            return None;
        }
        self.sample(entry, point, sampler, vcpu, &cause.to_string());

        let stamp = self.timekeeper.stamp(sampler, vcpu, 0)?;
        let (moment, cpu) = (sampler.moment(Instant::now()), Some(stamp.cpu));
        let sample = Sample { moment, cpu, ..Sample::default() };
        let (kind, key, start_nanos) = (SpanKind::Trap, cause.code(), stamp.nanos);
        let span = Span { kind, key, start_nanos, sample, ..Span::default() };
        self.timekeeper.write(sampler.index, &span);
        Some(())
    }

    fn sample(&self, entry: Entry, point: &Point, sampler: &mut Sampler, vcpu: &Vcpu, cause: &str) {
        let (guest, value) = (self.sampling.samplers.guest, self.sampling.one_period());
        if let Entry::WithFrame(vector) = entry
            && let Some(trap) = guest.vectors.interrupted(vector, &sampler.machine(vcpu))
        {
            sampler.capture(point, Some(trap), vcpu, |sample, _| sample.label.push_str(cause));
            return sampler.store(value);
        }
        sampler.take(point, vcpu, value, |sample, machine| {
            sample.label.push_str(cause);
            match (entry, machine.register("lr")) {
                // QEMU hides the interrupted mode's stack pointer, so only the leaf is known.
                (Entry::Arm(index), Some(link)) => {
                    let pc = RunningAddress(link.wrapping_sub(LINK_OFFSETS[usize::from(index)]));
                    sample.stack = vec![guest.locator.location(pc, machine)];
                    sample.end = WalkEnd::NoRule;
                }
                // The walk began in the handler, which is no part of the interrupted stack.
                _ if sample.stack.len() > 1 => drop(sample.stack.remove(0)),
                _ => {}
            }
        });
    }
}
