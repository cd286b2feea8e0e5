//! Runs instruction fetches through the cache model, and counts each instruction's own cycles. One
//! callback at the start of a block does so for all of the block's instructions.

use qperf_format::address::Location;
use qperf_format::cache::Level;

use super::hierarchy::Address;
use super::meters::Leaf;
use super::model::Caches;
use crate::guest::Point;
use crate::probes::probe::{BlockPart, Translation};
use crate::qemu::{Callback, Instruction, Vcpu};
use crate::sampling::EdgeTarget;

pub fn attach(model: &'static Caches, translation: &Translation) {
    let Translation { block, origin, .. } = translation;
    let line_bytes = model.hierarchy.line_bytes(Level::Instructions);
    for BlockPart { plain, repeat } in translation.parts() {
        let first = block.instruction(plain.start);
        let offset = |index| (block.offset(index) - block.offset(plain.start)) as u16;
        let mut lines = Vec::<Line>::new();
        for index in plain.start..plain.end + usize::from(repeat.is_some()) {
            for address in ends(model, &block.instruction(index)) {
                let number = |address: Address| address.running / line_bytes;
                if lines.last().is_none_or(|last| number(last.address) != number(address)) {
                    let location = model.location(origin, index);
                    lines.push(Line { address, offset: offset(index), location });
                }
            }
        }
        let is_start = plain.start == 0 && model.running.is_some();
        first.call(Fetch {
            model,
            edge_target: is_start.then(|| EdgeTarget::of(origin)),
            lines: lines.into(),
            offsets: plain.clone().map(offset).collect(),
            point: Point::new(block, plain.start),
        });
    }
    if let Some(running) = &model.running {
        for index in translation.halts() {
            block.instruction(index).call(|_: &Vcpu| running.edges.check_next());
        }
    }
}

/// The addresses of an instruction's first byte, and of its last byte in the same page.
fn ends(model: &Caches, instruction: &Instruction) -> [Address; 2] {
    let (guest, running) = (model.samplers.guest, instruction.address());
    let in_ram =
        guest.ram.as_ref().and_then(|ram| ram.physical_address(instruction.host_address()));
    let rest_of_page = guest.arch.page_size - running % guest.arch.page_size;
    [0, rest_of_page.min(instruction.size() as u64) - 1]
        .map(|byte| Address { running: running + byte, physical: in_ram.unwrap_or(running) + byte })
}

/// A cache line of code, with the offset and the location of the first instruction that needs it.
struct Line {
    address: Address,
    offset: u16,
    location: Option<Location>,
}

struct Fetch {
    model: &'static Caches,
    /// Set at the start of a block, where vCPUs share a thread.
    edge_target: Option<EdgeTarget>,
    lines: Box<[Line]>,
    /// Each instruction's distance in bytes from the first.
    offsets: Box<[u16]>,
    point: Point,
}

impl Callback for Fetch {
    #[inline]
    fn run(&self, vcpu: &Vcpu) {
        let Self { model, edge_target, lines, offsets, point } = self;
        if let Some(block) = *edge_target {
            model.follow_vcpus(vcpu, block);
        }
        let (sampler, cpu) = model.position(vcpu);
        for Line { address, offset, location } in lines {
            let missed = model.hierarchy.access(cpu, Level::Instructions, *address);
            if missed.any() {
                model.charge(vcpu, missed, *location, Leaf(point, (*offset).into()));
            }
        }
        if let Some(cycles) = &model.cycles {
            let weight = model.instruction_weight;
            let leaf = |cycle: u64| Leaf(point, offsets[(cycle / weight) as usize].into());
            cycles.add(vcpu, sampler, offsets.len() as u64 * weight, leaf);
        }
    }
}
