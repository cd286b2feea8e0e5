//! Runs each load and store through the cache model, after QEMU has made the access.

use std::cell::Cell;

use qperf_format::address::Location;
use qperf_format::arch::{Access, is_one_of};
use qperf_format::cache::Level;

use super::hierarchy::Address;
use super::meters::Leaf;
use super::model::Caches;
use crate::guest::Point;
use crate::probes::probe::Translation;
use crate::qemu::{AccessCallback, MemoryAccess, Vcpu};

thread_local! {
    static IS_MID_ROUND: Cell<bool> = const { Cell::new(false) };
}

pub fn attach(model: &'static Caches, Translation { arch, block, origin, .. }: &Translation) {
    for index in 0..block.len() {
        let instruction = block.instruction(index);
        instruction.with_bytes(|bytes| {
            if !arch.may_fail(bytes) {
                return;
            }
            // QEMU reports some loads only after they have written their register, which may be the
            // frame pointer. The stack is then walked by the next instruction's unwind rule.
            let is_finished = index + 1 < block.len() && is_one_of(arch.finished_loads, bytes);
            let on_access = OnAccess {
                model,
                location: model.location(origin, index),
                point: Point::new(block, index + usize::from(is_finished)),
                offset: if is_finished { -(bytes.len() as i8) } else { 0 },
            };
            instruction.watch_accesses(&[Access::Load, Access::Store], on_access);
            // An x86 `rep` takes the cycles of one instruction for each round.
            if let Some((cycles, rounds)) = model.cycles.as_ref().zip(arch.rounds(bytes)) {
                let point = Point::new(block, index);
                instruction.call_per_round(rounds, &IS_MID_ROUND, move |vcpu: &Vcpu| {
                    let (sampler, _) = model.position(vcpu);
                    cycles.add(vcpu, sampler, model.instruction_weight, |_| Leaf(&point, 0));
                });
            }
        });
    }
}

struct OnAccess {
    model: &'static Caches,
    location: Option<Location>,
    point: Point,
    /// The instruction's distance in bytes from the point.
    offset: i8,
}

impl AccessCallback for OnAccess {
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

impl OnAccess {
    #[cold]
    fn touch_next_line(&self, vcpu: &Vcpu, access: &MemoryAccess, running: u64) {
        self.touch(vcpu, access, running);
    }

    #[inline(always)]
    fn touch(&self, vcpu: &Vcpu, access: &MemoryAccess, running: u64) {
        let Self { model, location, point, offset } = self;
        let (_, cpu) = model.position(vcpu);
        let Some(physical) = model.physical.address(cpu, access, running) else { return };
        let missed = model.hierarchy.access(cpu, Level::Data, Address { running, physical });
        if missed.any() {
            model.charge(vcpu, missed, *location, Leaf(point, (*offset).into()));
        }
    }
}
