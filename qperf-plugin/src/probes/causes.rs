//! The event `trap`. At each trap vector it samples the interrupted code, with the trap's cause as
//! the sample's label. It also writes a span of no length, which puts the trap on the timeline.

use std::time::Instant;

use qperf_format::address::RunningAddress;
use qperf_format::recording::{Sample, Span, SpanKind, WalkEnd};

use super::probe::{Probe, Sampling, Translation};
use crate::guest::{Point, TrapEntry};
use crate::qemu::Vcpu;
use crate::sampling::{Sampler, Timekeeper};

pub struct Causes {
    pub sampling: Sampling,
    pub timekeeper: &'static Timekeeper,
}

impl Probe for Causes {
    fn attach(&'static self, Translation { block, origin, .. }: &Translation) {
        if let Some(entry) = origin.trap_entry() {
            let (samplers, point) = (self.sampling.samplers, Point::new(block, 0));
            let enter = samplers.callback(move |it, vcpu| _ = self.enter(entry, &point, it, vcpu));
            block.instruction(0).call(enter);
        }
    }
}

impl Causes {
    fn enter(
        &self,
        entry: TrapEntry,
        point: &Point,
        sampler: &mut Sampler,
        vcpu: &Vcpu,
    ) -> Option<()> {
        let (Sampling { samplers, event, .. }, machine) = (self.sampling, &sampler.machine(vcpu));
        let cause = entry.cause(samplers.guest, machine)?;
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

    fn sample(
        &self,
        entry: TrapEntry,
        point: &Point,
        sampler: &mut Sampler,
        vcpu: &Vcpu,
        cause: &str,
    ) {
        let (guest, value) = (self.sampling.samplers.guest, self.sampling.one_period());
        if let TrapEntry::Vector(vector) = entry
            && let Some(trap) = guest.vectors.interrupted(vector, &sampler.machine(vcpu))
        {
            sampler.capture(point, Some(trap), vcpu, |sample, _| sample.label.push_str(cause));
            return sampler.store(value);
        }
        sampler.take(point, vcpu, value, |sample, machine| {
            sample.label.push_str(cause);
            match entry {
                // QEMU hides the interrupted mode's stack pointer, so only the leaf is known.
                TrapEntry::Arm(_) => {
                    let pc = RunningAddress(entry.interrupted_pc(guest, machine).unwrap_or(0));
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
