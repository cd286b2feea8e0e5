//! Takes each load and store through the model, once QEMU has made it.

use std::cell::Cell;

use qperf_format::arch::{Access, Rounds};
use qperf_format::cache::Level;

use super::hierarchy::Address;
use super::model::{Leaf, Model, culprits};
use super::tallies::Culprit;
use crate::guest::Point;
use crate::probes::probe::Translation;
use crate::qemu::{AccessCallback, Callback, MemoryAccess, Vcpu};
use crate::sampling::Sampler;

thread_local! {
    static IS_MID_ROUND: Cell<bool> = const { Cell::new(false) };
}

pub fn attach(model: &'static Model, translation: &Translation) {
    let (&Translation { arch, block, .. }, culprit) = (translation, culprits(model, translation));
    for index in 0..block.len() {
        let instruction = block.instruction(index);
        instruction.with_bytes(|bytes| {
            if !arch.may_fail(bytes) {
                return;
            }
            // A load may have replaced the frame pointer, and then only the next instruction's rule fits.
            let is_finished =
                index + 1 < block.len() && arch.finished_loads.iter().any(|it| it.matches(bytes));
            let accessor = Accessor {
                model,
                culprit: culprit(index),
                point: Point::new(block, index + usize::from(is_finished)),
                offset: if is_finished { -(bytes.len() as i8) } else { 0 },
            };
            instruction.watch_accesses(&[Access::Load, Access::Store], accessor);
            if let Some(rounds) = arch.rounds(bytes).filter(|_| model.cycles.is_some()) {
                let round = Round { model, rounds, point: Point::new(block, index) };
                instruction.call_per_access(rounds.access, round);
            }
        });
    }
}

struct Accessor {
    model: &'static Model,
    culprit: Option<Culprit>,
    point: Point,
    /// The instruction's distance from the point.
    offset: i8,
}

impl AccessCallback for Accessor {
    #[inline]
    fn run(&self, vcpu: &Vcpu, access: &MemoryAccess) {
        self.touch(vcpu, access, access.address);
        let line_bytes = self.model.hierarchy.line_bytes(Level::Data);
        let rest_of_line = line_bytes - (access.address & (line_bytes - 1));
        if rest_of_line < MemoryAccess::MOST_BYTES && rest_of_line < access.bytes() {
            self.touch_next_line(vcpu, access, access.address.wrapping_add(rest_of_line));
        }
    }
}

impl Accessor {
    #[cold]
    fn touch_next_line(&self, vcpu: &Vcpu, access: &MemoryAccess, running: u64) {
        self.touch(vcpu, access, running);
    }

    #[inline(always)]
    fn touch(&self, vcpu: &Vcpu, access: &MemoryAccess, running: u64) {
        let Self { model, culprit, point, offset } = self;
        let (_, cpu) = model.position(vcpu);
        let Some(physical) = model.physical.address(cpu, access, running) else { return };
        let missed = model.hierarchy.access(cpu, Level::Data, Address { running, physical });
        if missed.any() {
            model.charge(vcpu, missed, culprit.as_ref(), Leaf(point, (*offset).into()));
        }
    }
}

/// A repeated string instruction takes an instruction's cycles for each round.
struct Round {
    model: &'static Model,
    rounds: Rounds,
    point: Point,
}

impl Callback for Round {
    fn run(&self, vcpu: &Vcpu) {
        let Self { model, rounds, point } = self;
        if let Some(cycles) = &model.cycles
            && (!rounds.is_doubled || IS_MID_ROUND.replace(!IS_MID_ROUND.get()))
        {
            let sample =
                |sampler: &mut Sampler, sampling, _| Leaf(point, 0).sample(sampler, sampling, vcpu);
            cycles.add(vcpu, model.position(vcpu).0, model.instruction_weight, sample);
        }
    }
}
