//! The control flow within one function, and its loops. An instruction is known by its index.

use std::collections::{BTreeMap, BTreeSet};

use crate::decode::{Flow, Instruction, Listing};

/// More jumps than this to one header are taken to belong to one loop.
const MOST_NESTED: usize = 3;

pub type Indexes = BTreeSet<usize>;

pub struct Graph {
    pub instructions: Vec<Instruction>,
    pub successors: Vec<Vec<usize>>,
    pub predecessors: Vec<Vec<usize>>,
    /// Each loop comes before the loops inside it.
    pub loops: Vec<Loop>,
    pub has_frame_pointer: bool,
    /// By address, the flow of each instruction with a condition, for when that condition holds.
    pub predicated: BTreeMap<u64, Flow>,
}

pub struct Loop {
    /// The instruction with which each round starts.
    pub header: usize,
    pub body: Indexes,
}

impl Graph {
    pub fn new(listing: Listing, predicated: BTreeMap<u64, Flow>, has_frame_pointer: bool) -> Self {
        let count = listing.instructions.len();
        let next = |index| listing.successors(index, |_| false).into_iter().flatten().collect();
        let successors: Vec<Vec<_>> = (0..count).map(next).collect();
        let mut predecessors = vec![Vec::new(); count];
        for (from, targets) in successors.iter().enumerate() {
            targets.iter().for_each(|&to| predecessors[to].push(from));
        }
        let (instructions, loops) = (listing.instructions, Vec::new());
        let graph =
            Self { instructions, successors, predecessors, loops, has_frame_pointer, predicated };
        Self { loops: graph.find_loops(), ..graph }
    }

    /// Whether the function can return at this instruction, by itself or through a tail call.
    pub fn may_return(&self, index: usize) -> bool {
        let Instruction { address, flow, .. } = self.instructions[index];
        matches!(self.predicated.get(&address).unwrap_or(&flow), Flow::Return(_))
            || matches!(flow, Flow::Jump(_)) && self.successors[index].is_empty()
    }

    /// The instructions off a `way` to which it can branch, other than by returning at its `ends`.
    /// `None` stands for one in another function.
    pub fn exits(&self, way: &Indexes, ends: &[usize]) -> BTreeSet<Option<u64>> {
        let mut exits = BTreeSet::new();
        for &index in way {
            let (next, flow) = (&self.successors[index], self.instructions[index].flow);
            let off = next.iter().filter(|it| !way.contains(it));
            exits.extend(off.map(|&it| Some(self.instructions[it].address)));
            let leaves_function = matches!(flow, Flow::Branch(_)) && next.len() < 2;
            if leaves_function || !ends.contains(&index) && self.may_return(index) {
                exits.insert(None);
            }
        }
        exits
    }

    /// The instructions on the ways from `start` to any of `ends` that pass only allowed ones.
    pub fn between(
        &self,
        start: usize,
        ends: &[usize],
        is_allowed: impl Fn(usize) -> bool,
    ) -> Indexes {
        let after = reach(&self.successors, &[start], is_allowed);
        reach(&self.predecessors, ends, |index| after.contains(&index))
    }

    /// A header is the target of a jump from an instruction that comes no earlier in reverse postorder.
    fn find_loops(&self) -> Vec<Loop> {
        let order = self.reverse_postorder();
        let mut rank = vec![0; order.len()];
        order.iter().enumerate().for_each(|(position, &index)| rank[index] = position);
        let of_header = |&header: &usize| {
            let is_later = |index: usize| rank[index] >= rank[header];
            let latches = Vec::from_iter(
                self.predecessors[header].iter().copied().filter(|&it| is_later(it)),
            );
            self.nest(header, latches, &is_later)
        };
        order.iter().flat_map(of_header).collect()
    }

    /// The loops whose rounds end in these jumps to `header`, outermost first. Compilers let nested loops
    /// share their first instruction, and an outer loop's rounds are then taken to start at its jump.
    fn nest(
        &self,
        header: usize,
        mut latches: Vec<usize>,
        is_allowed: &dyn Fn(usize) -> bool,
    ) -> Vec<Loop> {
        // The search goes back from the jumps first, as it then ends at the header and stays in the loop.
        let mut before = reach(&self.predecessors, &latches, |it| it != header && is_allowed(it));
        before.extend((!latches.is_empty()).then_some(header));
        let body = self.between(header, &latches, |index| before.contains(&index));
        let is_outer = |&latch: &usize| {
            let is_other = |index| body.contains(&index) && index != latch;
            // A search back from the jump must not pass the header, or it would find every other jump.
            let before = reach(&self.predecessors, &[latch], |index| {
                index != header && body.contains(&index)
            });
            latches.iter().all(|it| before.contains(it) || *it == header)
                && latches
                    .iter()
                    .all(|&it| it == latch || self.between(header, &[it], is_other).contains(&it))
        };
        let may_nest = (2..=MOST_NESTED).contains(&latches.len());
        match latches.iter().position(|latch| may_nest && is_outer(latch)) {
            _ if body.is_empty() => Vec::new(),
            None => vec![Loop { header, body }],
            Some(position) => {
                let outer = latches.remove(position);
                let inner =
                    self.nest(header, latches, &|index| body.contains(&index) && index != outer);
                [Loop { header: outer, body }].into_iter().chain(inner).collect()
            }
        }
    }

    /// The cases of a jump table have no known predecessor, so every instruction can start a search.
    fn reverse_postorder(&self) -> Vec<usize> {
        let (mut is_seen, mut order) = (vec![false; self.successors.len()], Vec::new());
        for root in 0..self.successors.len() {
            let (first, mut pending) = (order.len(), vec![(root, false)]);
            while let Some((index, is_finished)) = pending.pop() {
                if is_finished {
                    order.push(index);
                } else if !std::mem::replace(&mut is_seen[index], true) {
                    pending.push((index, true));
                    pending.extend(self.successors[index].iter().map(|&it| (it, false)));
                }
            }
            order[first..].reverse();
        }
        order
    }
}

fn reach(edges: &[Vec<usize>], starts: &[usize], is_allowed: impl Fn(usize) -> bool) -> Indexes {
    let (mut found, mut pending) = (Indexes::new(), starts.to_vec());
    while let Some(index) = pending.pop() {
        if is_allowed(index) && found.insert(index) {
            pending.extend(&edges[index]);
        }
    }
    found
}
