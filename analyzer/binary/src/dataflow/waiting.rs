//! Finds the loops that only wait. Such a loop has a way around on which nothing changes, so it would
//! go that way for ever unless a device, the clock, an interrupt or another processor stepped in.

use std::collections::BTreeSet;
use std::ops::Range;

use super::code::Code;
use super::graph::{Graph, Indexes, Loop};
use super::operation::{FLAGS, Kind};
use super::round::{Calls, Follower, Round, Store};
use super::value::{Source, State, Value};
use crate::decode::Flow;

/// The most instructions in a round that polls and counts towards a timeout.
const LONGEST_TIMED_POLL: usize = 16;

/// A loop, with the ways around it on which nothing changes. All numbers are addresses.
#[derive(Debug)]
pub struct WaitingLoop {
    /// The instruction with which each round starts.
    pub header: u64,
    /// The instructions on those ways, with those of the functions that they call.
    pub instructions: Vec<Range<u64>>,
    /// The instructions that can lead onto the ways, or `None` if some are not known. If the ways have
    /// the function's first instruction, so can a call.
    pub arrivals: Option<Vec<u64>>,
    /// The instructions that can follow when the ways are left, or `None` if some are not known.
    pub exits: Option<Vec<u64>>,
    /// The same for the ways through the functions that a round calls.
    pub callee_exits: Vec<u64>,
    /// The last byte of each call on the ways that has a condition. The ways are left when it is made.
    pub conditional_calls: Vec<u64>,
}

impl Code<'_> {
    /// The waiting loops of the function at `start`, among those whose header `is_wanted`.
    pub fn waiting_loops(
        &mut self,
        start: u64,
        is_wanted: impl Fn(u64) -> bool,
    ) -> Vec<WaitingLoop> {
        let graph = &*self.graph(start);
        let of_loop = |number: usize| {
            let whole = &graph.loops[number];
            let ends = &graph.predecessors[whole.header];
            let is_endless = graph.exits(&whole.body, &[]).is_empty();
            // The cheap tests come first, as most loops count something or call a function that does work.
            let mut progress =
                if is_endless { BTreeSet::new() } else { self.plain_counters(graph, whole) };
            let address = |index: usize| graph.instructions[index].address;
            let way = graph.between(whole.header, ends, |it| {
                whole.body.contains(&it) && !progress.contains(&address(it))
            });
            progress.extend(
                way.into_iter().filter(|&it| !self.may_be_quiet(graph, it, 0)).map(address),
            );
            if !is_endless {
                self.idle_way(graph, number, Calls::Skipped, &mut progress)?;
            }
            let (way, round) = self.idle_way(graph, number, Calls::Followed, &mut progress)?;
            self.describe(graph, whole.header, &way, round)
        };
        let wanted = (0..graph.loops.len())
            .filter(|&it| is_wanted(graph.instructions[graph.loops[it].header].address));
        wanted.filter_map(of_loop).collect()
    }

    /// The instructions that update a register which the loop never sets anew. Those are found without
    /// following any value, but are harmless in a loop with a spin hint and in a short poll.
    fn plain_counters(&mut self, graph: &Graph, Loop { body, .. }: &Loop) -> BTreeSet<u64> {
        let (mut updates, mut is_reset) =
            (Vec::new(), BTreeSet::from([FLAGS, self.binary.arch().result]));
        for instruction in body.iter().map(|&index| &graph.instructions[index]) {
            let operation = self.operation(instruction);
            if operation.kind == Kind::Pause || body.len() <= LONGEST_TIMED_POLL {
                return BTreeSet::new();
            }
            for &register in &operation.writes {
                match operation.reads.contains(&register) && operation.addend != Some(0)
                    || operation.access.as_ref().is_some_and(|it| it.address.contains(&register))
                {
                    true => updates.push((register, instruction.address)),
                    false => _ = is_reset.insert(register),
                }
            }
        }
        updates.into_iter().filter(|it| !is_reset.contains(&it.0)).map(|it| it.1).collect()
    }

    /// Whether a loop has a way around on which it calls nothing and changes nothing.
    pub(super) fn waits_without_calls(&mut self, graph: &Graph, number: usize) -> bool {
        let key = (graph.instructions[0].address, number);
        self.plain_waits.get(&key).copied().unwrap_or_else(|| {
            let waits =
                self.idle_way(graph, number, Calls::Refused, &mut BTreeSet::new()).is_some();
            *self.plain_waits.entry(key).or_insert(waits)
        })
    }

    /// Adds to `progress` the instructions that make some, until the ways that are left have none.
    fn idle_way(
        &mut self,
        graph: &Graph,
        number: usize,
        calls: Calls,
        progress: &mut BTreeSet<u64>,
    ) -> Option<(Indexes, Round)> {
        let whole = &graph.loops[number];
        loop {
            let mut follower = Follower::new(self, progress, calls);
            let (way, end) = follower.around(graph, whole)?;
            let (round, is_idle) = (follower.round, is_idle_loop(graph, whole, &way));
            let mut found = Vec::from_iter(round.progress.iter().copied());
            if found.is_empty() {
                found = carried_values(&round, &end, graph, &way, is_idle);
                // A call that is skipped may undo a store.
                found.extend(
                    lasting_stores(&round, &end).into_iter().filter(|_| calls != Calls::Skipped),
                );
            }
            if found.is_empty() && !is_idle {
                let inner = (number + 1..graph.loops.len())
                    .filter(|&it| graph.loops[it].header != whole.header);
                let on_way = inner.filter(|&it| way.contains(&graph.loops[it].header));
                let working = on_way.filter(|&it| !self.waits_without_calls(graph, it));
                found.extend(working.map(|it| graph.instructions[graph.loops[it].header].address));
            }
            if found.is_empty() {
                return Some((way, round));
            }
            progress.extend(found);
        }
    }

    fn describe(
        &self,
        graph: &Graph,
        header: usize,
        way: &Indexes,
        round: Round,
    ) -> Option<WaitingLoop> {
        let address = |index: usize| graph.instructions[index].address;
        let before =
            way.iter().flat_map(|&it| &graph.predecessors[it]).filter(|it| !way.contains(it));
        let arrivals = Vec::from_iter(BTreeSet::from_iter(before.map(|&it| address(it))));
        let has_jump_table = graph.instructions.iter().any(|it| it.flow.is_computed_jump());
        let arrivals = (!has_jump_table).then_some(arrivals);
        let exits: Option<Vec<_>> = graph.exits(way, &[]).into_iter().collect();
        (arrivals.is_some() || exits.is_some()).then_some(WaitingLoop {
            header: address(header),
            instructions: round.instructions.into_iter().map(|(start, end)| start..end).collect(),
            arrivals,
            exits,
            conditional_calls: round.conditional_calls.into_iter().collect(),
            callee_exits: round.callee_exits.into_iter().collect::<Option<_>>()?,
        })
    }
}

/// Whether the loop never ends, and leaves its idle `way` only to call something. A scheduler is such a
/// loop, and may search a whole table in each round.
fn is_idle_loop(graph: &Graph, Loop { body, .. }: &Loop, way: &Indexes) -> bool {
    let is_call = |index: &usize| matches!(graph.instructions[*index].flow, Flow::Call(_));
    graph.exits(body, &[]).is_empty() && body.difference(way).any(is_call)
}

/// The stores that leave memory otherwise than the last round did. A store is harmless if it always
/// writes the same word, or if another store undoes it, as when a lock is taken and released.
fn lasting_stores(round: &Round, end: &State) -> Vec<u64> {
    // A value that the round began with may have been loaded or counted in the round before.
    let with_earlier = |value: &Value| {
        let inputs = end.with_earlier(value.inputs);
        let earlier = end.0.iter().filter(|(location, _)| inputs >> **location & 1 == 1);
        earlier.fold(value.clone(), |all, (_, it)| Value { varies: true, ..all.with(it) })
    };
    let step = |store: &Store| match store.data.sum {
        Some((Source::Field(offset), step)) if offset == store.offset => Some(step),
        _ => None,
    };
    let lasting = round.stores.iter().filter(|&(key, store)| {
        let others = round.stores.iter().filter(|it| it.0 != key && it.1.offset == store.offset);
        let mut others = others.map(|(_, other)| other);
        let (address, data) = (with_earlier(&store.address), with_earlier(&store.data));
        match step(store) {
            Some(own) => own != 0 && !others.any(|it| step(it) == Some(own.wrapping_neg())),
            None => {
                let is_undone = others.any(|it| !it.data.is_same_as(&store.data));
                data.is_from_memory || (address.varies || address.is_from_memory) && !is_undone
            }
        }
    });
    lasting.map(|((address, _), _)| *address).collect()
}

/// The instructions that compute a value from what the same location held a round earlier, as a counter
/// or a sum does. A poll may do that if it has a spin hint, or if it only counts towards a timeout.
/// An idle loop may carry its place in the table that it searches.
fn carried_values(
    round: &Round,
    end: &State,
    graph: &Graph,
    way: &Indexes,
    is_idle: bool,
) -> Vec<u64> {
    let (mut found, mut locations, mut are_counters) = (Vec::new(), 0_u64, true);
    let inner = round.conditions.values().filter(|condition| !condition.is_from_outside);
    let steering = inner.fold(0, |all, condition| all | condition.inputs);
    for (&location, value) in &end.0 {
        for origin in &value.origins {
            let (result, start) = (&round.results[origin], Source::Start(location));
            // A compiler may turn a short count into jumps that set one constant after another.
            let steers = !value.is_from_outside && steering >> location & 1 == 1;
            if (steers || end.with_earlier(result.inputs) >> location & 1 == 1)
                && result.sum != Some((start, 0))
            {
                found.push(*origin);
                locations |= 1 << location;
                are_counters &= result.sum.is_some_and(|(source, _)| source == start);
            }
        }
    }
    let is_carried = |value: &Value| end.with_earlier(value.inputs) & locations != 0;
    let mut exits = way.iter().filter(|&&it| {
        graph.may_return(it) || graph.successors[it].iter().any(|next| !way.contains(next))
    });
    // A rotated loop tests what the round before it has loaded.
    let loaded = end.0.iter().filter(|it| it.1.is_from_outside).fold(0, |all, it| all | 1 << it.0);
    let is_outside = |value: &Value| value.is_from_outside || value.inputs & loaded != 0;
    let polls = |index: &usize| {
        round.conditions.get(&graph.instructions[*index].address).is_some_and(is_outside)
    };
    let is_poll = exits.any(polls);
    let has_inner_loop = graph.loops.iter().filter(|it| way.contains(&it.header)).count() > 1;
    let is_timed_poll = are_counters
        && way.len() <= LONGEST_TIMED_POLL
        && !round.has_calls
        && round.stores.is_empty()
        && !round.conditions.values().any(|it| is_outside(it) && is_carried(it));
    let is_harmless = match is_carried(&round.addresses) {
        true => is_idle && found.iter().all(|it| !round.results[it].is_from_outside),
        false => is_poll && (round.has_pause && !has_inner_loop || is_timed_poll),
    };
    if is_harmless { Vec::new() } else { found }
}
