//! Finds the ways through a function that a waiting loop's round could take, whatever its arguments are.
//! Most functions have none, and are then never followed.

use std::rc::Rc;

use super::code::Code;
use super::graph::{Graph, Indexes};
use super::operation::Kind;
use crate::decode::Flow;

/// A call beneath this many others counts as progress.
const DEEPEST_CALL: usize = 4;

impl Code<'_> {
    /// The instructions on those ways through the function at `start`, which is called beneath `depth`
    /// other calls. They may loop only in order to wait.
    pub(super) fn quiet_way(&mut self, start: u64, depth: usize) -> Option<Rc<Indexes>> {
        let is_function =
            self.symbols.at(start).is_some_and(|it| it.start == start && !it.is_helper());
        if !is_function || depth == DEEPEST_CALL {
            return None;
        } else if let Some(known) = self.quiet_ways.get(&(start, depth)) {
            return known.clone();
        }
        let graph = self.graph(start);
        let (mut seen, mut allowed) = (Indexes::new(), Indexes::new());
        let mut pending = Vec::from_iter((0..graph.instructions.len()).take(1));
        while let Some(index) = pending.pop() {
            if !seen.insert(index) {
                continue;
            }
            let is_quiet = self.may_be_quiet(&graph, index, depth + 1);
            let mut loops = (0..graph.loops.len()).filter(|&it| graph.loops[it].header == index);
            if is_quiet && loops.all(|it| self.waits_without_calls(&graph, it)) {
                allowed.insert(index);
                pending.extend(&graph.successors[index]);
            }
        }
        let ends = Vec::from_iter(allowed.iter().copied().filter(|&it| graph.may_return(it)));
        let way = (!ends.is_empty())
            .then(|| Rc::new(graph.between(0, &ends, |it| allowed.contains(&it))));
        self.quiet_ways.insert((start, depth), way.clone());
        way
    }

    /// Whether an instruction could leave everything as it is. A call that it makes is beneath `depth` others.
    pub(super) fn may_be_quiet(&mut self, graph: &Graph, index: usize, depth: usize) -> bool {
        let instruction = &graph.instructions[index];
        match instruction.flow {
            _ if graph.predicated.contains_key(&instruction.address) => true,
            Flow::Next | Flow::Branch(_) => {
                !matches!(self.operation(instruction).kind, Kind::Opaque | Kind::SystemCall)
            }
            Flow::Jump(_) if !graph.may_return(index) => true,
            Flow::Jump(target) | Flow::Call(Some(target)) => {
                self.is_return_thunk(target) || self.quiet_way(target, depth).is_some()
            }
            flow => matches!(flow, Flow::Return(_)),
        }
    }

    /// Whether a jump to this address stands for a return, as on x86 against speculation.
    pub(super) fn is_return_thunk(&self, address: u64) -> bool {
        self.symbols.at(address).is_some_and(|it| it.is_return_thunk())
    }
}
