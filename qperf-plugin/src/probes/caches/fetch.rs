//! Fetches a stretch of instructions before it runs: one call, however many there are.

use qperf_format::cache::Level;

use super::hierarchy::Address;
use super::model::{Leaf, Model, culprits};
use super::tallies::Culprit;
use crate::guest::Point;
use crate::probes::probe::{Stretch, Translation};
use crate::qemu::{Callback, Instruction, Vcpu};
use crate::sampling::{Destination, Sampler};

pub fn attach(model: &'static Model, translation: &Translation) {
    let (block, culprit) = (translation.block, culprits(model, translation));
    let (guest, line_bytes) =
        (model.samplers.guest, model.hierarchy.line_bytes(Level::Instructions));
    for Stretch { plain, repeat } in translation.stretches() {
        let first = block.instruction(plain.start);
        let offset =
            |index| block.instruction(index).address().wrapping_sub(first.address()) as u16;
        let mut lines = Vec::<Line>::new();
        for index in plain.start..plain.end + usize::from(repeat.is_some()) {
            for address in ends(model, &block.instruction(index)) {
                let number = |address: Address| address.running / line_bytes;
                if lines.last().is_none_or(|last| number(last.address) != number(address)) {
                    lines.push(Line { address, offset: offset(index), culprit: culprit(index) });
                }
            }
        }
        let is_start = plain.start == 0 && model.turns.is_some();
        first.call(Fetch {
            model,
            destination: is_start.then(|| Destination::of(guest, block)),
            lines: lines.into(),
            offsets: plain.clone().map(offset).collect(),
            point: Point::new(block, plain.start),
        });
    }
    if model.turns.is_some() {
        translation.halts().for_each(|index| block.instruction(index).call(Halt(model)));
    }
}

/// An instruction's first byte, and its last unless that is in another page.
fn ends(model: &Model, instruction: &Instruction) -> [Address; 2] {
    let (guest, running) = (model.samplers.guest, instruction.address());
    let in_ram =
        guest.ram.as_ref().and_then(|ram| ram.physical_address(instruction.host_address()));
    let rest_of_page = guest.arch.page_size - running % guest.arch.page_size;
    [0, rest_of_page.min(instruction.size() as u64) - 1]
        .map(|byte| Address { running: running + byte, physical: in_ram.unwrap_or(running) + byte })
}

/// A line of code, with the first instruction that needs it.
struct Line {
    address: Address,
    offset: u16,
    culprit: Option<Culprit>,
}

struct Fetch {
    model: &'static Model,
    /// Set at the start of a block, where vCPUs share a thread.
    destination: Option<Destination>,
    lines: Box<[Line]>,
    /// Each instruction's distance from the first.
    offsets: Box<[u16]>,
    point: Point,
}

impl Callback for Fetch {
    #[inline]
    fn run(&self, vcpu: &Vcpu) {
        let Self { model, destination, lines, offsets, point } = self;
        if let Some(block) = *destination {
            model.follow_turns(vcpu, block);
        }
        let (sampler, cpu) = model.position(vcpu);
        for Line { address, offset, culprit } in lines {
            let missed = model.hierarchy.access(cpu, Level::Instructions, *address);
            if missed.any() {
                model.charge(vcpu, missed, culprit.as_ref(), Leaf(point, (*offset).into()));
            }
        }
        if let Some(cycles) = &model.cycles {
            let weight = model.instruction_weight;
            cycles.add(
                vcpu,
                sampler,
                offsets.len() as u64 * weight,
                |sampler: &mut Sampler, sampling, cycle| {
                    Leaf(point, offsets[(cycle / weight) as usize].into())
                        .sample(sampler, sampling, vcpu);
                },
            );
        }
    }
}

struct Halt(&'static Model);

impl Callback for Halt {
    fn run(&self, _: &Vcpu) {
        self.0.turns.iter().for_each(|turns| turns.steps.doubt());
    }
}
