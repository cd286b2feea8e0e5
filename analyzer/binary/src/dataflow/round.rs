//! Follows the values through one round of a loop, and through the functions that it calls.
//!
//! An instruction *makes progress* if it changes something that a later round or other code can see.
//! Only the ways around the loop that avoid the known such instructions are followed.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use qperf_format::rule::Register;

use super::code::Code;
use super::graph::{Graph, Indexes, Loop};
use super::operation::{Access, FLAGS, Kind, Operation};
use super::value::{Location, Source, State, Value};
use crate::decode::{Flow, Instruction};

/// The location that stands for all that was pushed. The slots of the stack come after it.
const PUSHED: Location = FLAGS + 1;
/// A round that takes more steps than this to follow counts as progress.
const MOST_STEPS: usize = 5_000;

/// A store to memory outside the stack.
pub struct Store {
    pub offset: i64,
    pub address: Value,
    pub data: Value,
}

/// What a round does. The maps are keyed by the instruction's address and the calls that led to it.
#[derive(Default)]
pub struct Round {
    /// The start and the end of each instruction on the way.
    pub instructions: BTreeMap<u64, u64>,
    /// The instructions off the way to which a callee can branch. `None` is one that is not known.
    pub callee_exits: BTreeSet<Option<u64>>,
    /// The last byte of each call that has a condition. A round in which one is made is not on the way.
    pub conditional_calls: BTreeSet<u64>,
    /// The instructions that turned out to make progress.
    pub progress: BTreeSet<u64>,
    pub results: BTreeMap<u64, Value>,
    pub stores: BTreeMap<(u64, Vec<u64>), Store>,
    /// What decides each branch, and all that goes into an address.
    pub conditions: BTreeMap<u64, Value>,
    pub addresses: Value,
    pub has_pause: bool,
    pub has_calls: bool,
}

/// What is done at a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Calls {
    Followed,
    /// The callee is taken to change nothing.
    Skipped,
    /// The call counts as progress.
    Refused,
}

pub struct Follower<'a, 'b> {
    code: &'a mut Code<'b>,
    known_progress: &'a BTreeSet<u64>,
    treatment: Calls,
    /// The addresses of the calls that have not returned.
    calls: Vec<u64>,
    /// Each slot's depth of calls, base register and offset.
    slots: IndexSet<(usize, Register, i64)>,
    steps: usize,
    pub round: Round,
}

impl<'a, 'b> Follower<'a, 'b> {
    pub fn new(
        code: &'a mut Code<'b>,
        known_progress: &'a BTreeSet<u64>,
        treatment: Calls,
    ) -> Self {
        let (calls, slots, round) = Default::default();
        Self { code, known_progress, treatment, calls, slots, steps: 0, round }
    }

    /// The instructions on the ways around the loop and the state at their end, if there is such a way.
    pub fn around(
        &mut self,
        graph: &Graph,
        Loop { header, body }: &Loop,
    ) -> Option<(Indexes, State)> {
        let ends = &graph.predecessors[*header];
        let way = graph
            .between(*header, ends, |index| body.contains(&index) && self.is_open(graph, index));
        let end = self.follow(graph, &way, *header, State::default(), ends)?;
        Some((way, end))
    }

    fn is_open(&self, graph: &Graph, index: usize) -> bool {
        !self.known_progress.contains(&graph.instructions[index].address)
    }

    /// Follows every way from `start` until nothing changes, and gives the state after the `ends`.
    fn follow(
        &mut self,
        graph: &Graph,
        way: &Indexes,
        start: usize,
        state: State,
        ends: &[usize],
    ) -> Option<State> {
        let (mut states, mut pending) = (BTreeMap::from([(start, state)]), Indexes::from([start]));
        let mut end: Option<State> = None;
        while let Some(index) = pending.pop_first().filter(|index| way.contains(index)) {
            let instruction = &graph.instructions[index];
            self.round.instructions.insert(instruction.address, instruction.end);
            let mut state = states[&index].clone();
            self.steps += 1;
            if self.steps > MOST_STEPS || self.step(graph, index, &mut state).is_none() {
                self.round.progress.insert(instruction.address);
                continue;
            }
            if ends.contains(&index) {
                end.get_or_insert_with(|| state.clone()).merge(&state);
            }
            let is_next_round = |next: usize| next == start && self.calls.is_empty();
            for &next in graph.successors[index]
                .iter()
                .filter(|&&it| way.contains(&it) && !is_next_round(it))
            {
                let is_new = !states.contains_key(&next);
                if is_new || graph.predecessors[next].len() == 1 && next != start {
                    states.insert(next, state.clone());
                    pending.insert(next);
                } else if states.entry(next).or_default().merge(&state) {
                    pending.insert(next);
                }
            }
        }
        end
    }

    /// Gives `None` if the instruction may make progress.
    fn step(&mut self, graph: &Graph, index: usize, state: &mut State) -> Option<()> {
        let Instruction { address, end, flow, .. } = graph.instructions[index];
        match graph.predicated.get(&address) {
            None | Some(Flow::Jump(_)) => {}
            Some(Flow::Next) => {
                let (operation, before) =
                    (self.code.operation(&graph.instructions[index]), state.clone());
                matches!(operation.kind, Kind::Plain | Kind::Input).then_some(())?;
                self.compute(graph, address, &operation, state)?;
                state.merge(&before);
                return Some(());
            }
            // The way is the one on which the condition fails.
            Some(taken @ (Flow::Call(_) | Flow::Return(_))) => {
                self.round.conditions.insert(address, state.get(FLAGS));
                self.round
                    .conditional_calls
                    .extend(matches!(taken, Flow::Call(_)).then_some(end - 1));
                return Some(());
            }
            Some(_) => return None,
        }
        let operation = self.code.operation(&graph.instructions[index]);
        self.round.has_pause |= operation.kind == Kind::Pause;
        match flow {
            _ if matches!(operation.kind, Kind::Opaque | Kind::SystemCall) => None,
            Flow::Next => self.compute(graph, address, &operation, state),
            Flow::Branch(_) => {
                self.round.conditions.insert(address, state.combined(&operation.reads));
                // An x86 `loop` also counts down.
                self.compute(graph, address, &operation, state)
            }
            Flow::Jump(target) if graph.successors[index].is_empty() => {
                self.call(address, target, state)
            }
            Flow::Call(target) => self.call(address, target?, state),
            Flow::Jump(_) | Flow::Return(_) => Some(()),
            _ => None,
        }
    }

    fn call(&mut self, address: u64, target: u64, state: &mut State) -> Option<()> {
        if self.code.is_return_thunk(target) {
            return Some(());
        }
        let result = self.code.binary.arch().result;
        self.round.has_calls = true;
        let quiet = match self.treatment {
            Calls::Refused => return None,
            Calls::Skipped => {
                state.0.insert(result, Value::default());
                return Some(());
            }
            Calls::Followed => self.code.quiet_way(target, self.calls.len())?,
        };
        let graph = &*self.code.graph(target);
        let ends = Vec::from_iter(quiet.iter().copied().filter(|&it| graph.may_return(it)));
        let way = graph.between(0, &ends, |it| quiet.contains(&it) && self.is_open(graph, it));
        self.round.callee_exits.extend(graph.exits(&way, &ends));

        self.calls.push(address);
        let end = self.follow(graph, &way, 0, state.clone(), &ends);
        self.calls.pop();
        let is_kept = |(location, value): &(Location, Value)| {
            *location == result || *location < PUSHED && !value.is_restored
        };
        state.0.extend(end?.0.into_iter().filter(is_kept));
        Some(())
    }

    fn compute(
        &mut self,
        graph: &Graph,
        address: u64,
        operation: &Operation,
        state: &mut State,
    ) -> Option<()> {
        let Operation { kind, reads, writes, access, addend } = operation;
        let arch = self.code.binary.arch();
        let is_frame = |it: Register| {
            it == arch.sp || graph.has_frame_pointer && (it == arch.fp || Some(it) == arch.other_fp)
        };
        let slot = match access {
            Some(Access { offset: None, .. }) => Some(PUSHED),
            Some(Access { address, offset: Some(offset), .. }) if matches!(address[..], [base] if is_frame(base)) =>
            {
                let (index, _) = self.slots.insert_full((self.calls.len(), address[0], *offset));
                Some(PUSHED + 1 + Location::try_from(index).ok().filter(|it| *it < 63 - PUSHED)?)
            }
            _ => None,
        };
        let registers = Vec::from_iter(reads.iter().map(|&it| state.get(it)));
        let loaded = access.as_ref().filter(|it| it.loads).map(|it| self.load(it, slot, state));
        let mut of = |sources: &[Value]| {
            let mut value = sources.iter().fold(Value::default(), Value::with);
            match (sources, *addend) {
                ([source], Some(0)) if !source.origins.is_empty() => {
                    return Value { is_restored: false, ..source.clone() };
                }
                ([source], Some(addend)) => {
                    value.sum = source.sum.map(|(it, sum)| (it, sum.wrapping_add(addend)))
                }
                ([], Some(constant)) => value.sum = Some((Source::Zero, constant)),
                _ => {}
            }
            value.is_from_outside |= *kind == Kind::Input;
            value.origins.insert(address);
            let result = self.round.results.entry(address).or_insert_with(|| value.clone());
            *result = Value {
                sum: result.sum.filter(|_| result.sum == value.sum),
                ..value.clone().with(result)
            };
            value
        };
        // A swap stores its register and loads the old word, so neither goes into the other.
        let is_swap = addend.is_none() && access.as_ref().is_some_and(|it| it.loads && it.stores);
        let (data, result) = match loaded {
            Some(loaded) if is_swap => (of(&registers), of(&[loaded])),
            loaded => {
                let value = of(&Vec::from_iter(registers.into_iter().chain(loaded)));
                (value.clone(), value)
            }
        };
        match (access.as_ref().filter(|it| it.stores), slot) {
            (None, _) => {}
            (Some(_), Some(PUSHED)) => {
                let earlier = state.0.remove(&PUSHED).unwrap_or_default();
                let origins = &earlier.origins | &data.origins;
                state.0.insert(PUSHED, Value { origins, ..data.with(&earlier) });
            }
            (Some(_), Some(slot)) => _ = state.0.insert(slot, data),
            (Some(access), None) => {
                let store = Store {
                    offset: field(access, state)?,
                    address: state.combined(&access.address),
                    data,
                };
                self.round.stores.insert((address, self.calls.clone()), store);
            }
        }
        let result = Value { is_restored: slot.is_some(), ..result };
        state.0.extend(writes.iter().filter(|&&it| it != arch.sp).map(|&it| (it, result.clone())));
        Some(())
    }

    fn load(&mut self, access: &Access, slot: Option<Location>, state: &State) -> Value {
        let written_slots = |first| Vec::from_iter(state.0.range(first..).map(|(&it, _)| it));
        let is_in_callee = !self.calls.is_empty();
        match slot {
            Some(slot) if slot != PUSHED && state.0.contains_key(&slot) => state.get(slot),
            // A callee finds its arguments in its caller's slots, or among what was pushed.
            Some(_) if is_in_callee => state.combined(&written_slots(PUSHED)),
            Some(PUSHED) => state.combined(&written_slots(PUSHED)).with(&state.get(PUSHED)),
            Some(slot) => Value { inputs: 1 << slot | state.get(PUSHED).inputs, ..state.get(slot) },
            None => {
                let address = state.combined(&access.address);
                self.round.addresses = address.clone().with(&self.round.addresses);
                // A callee may have been given a pointer to a slot of the loop's function.
                let mut shared = written_slots(PUSHED + 1);
                shared.retain(|it| is_in_callee && self.slots[usize::from(it - PUSHED - 1)].0 == 0);
                let sum = field(access, state).map(|it| (Source::Field(it), 0));
                Value {
                    is_from_memory: true,
                    is_from_outside: true,
                    sum,
                    ..address.with(&state.combined(&shared))
                }
            }
        }
    }
}

/// The offset of an access, or its whole address where that was computed from the program counter.
fn field(access: &Access, state: &State) -> Option<i64> {
    match access.address.first().and_then(|&base| state.get(base).sum) {
        Some((Source::Zero, base)) => Some(access.offset?.wrapping_add(base)),
        _ => access.offset,
    }
}
