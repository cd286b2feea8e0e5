//! Derives rules by following a function from its entry, and noting where the caller's values go.

use std::collections::hash_map;

use qperf_format::arch::Arch;
use qperf_format::rule::{Entry, Register, Rule};
use rustc_hash::FxHashMap;

use super::state::State;
use super::survey::Survey;
use crate::decode::{Effect, Flow, Instruction, Listing};

/// Code that is further than this from the last instruction belongs to another function.
const LONGEST_GAP: u64 = 4096;
/// How deep the calls between helpers are followed.
const NESTED_HELPERS: u8 = 4;

/// What was learned by following one function.
pub struct Derivation {
    /// The index of each instruction that was reached, with its rule if the caller can be found.
    pub rules: Vec<(usize, Option<Rule>)>,
    pub returns: bool,
    pub reads_trap_pc: bool,
}

/// Follows the function whose first instruction has the index `entry`, through the helpers that it
/// jumps to.
pub fn rules(arch: &Arch, survey: &Survey, is_entry: &[bool], entry: usize) -> Derivation {
    let listing = &survey.listing;
    let flow = |index: usize| listing.instructions[index].flow;
    let mut search =
        Search { arch, survey, is_entry, entry, states: FxHashMap::default(), returns: false };
    let link = link_of(arch, survey, listing.instructions[entry].address);
    search.spread(entry, State::at_entry(arch, link));

    // The targets of a jump table are not known. They are taken to be the function's instructions
    // that nothing else reached, and they start with the state at the indirect jump.
    let is_dispatch = |index: usize| match flow(index) {
        Flow::Call(Some(target)) => survey.helpers.is_for_switch(target),
        flow => {
            flow.is_computed_jump() && !survey.helpers.holds(listing.instructions[index].address)
        }
    };
    let dispatches = search.states.iter().filter(|&(&index, _)| is_dispatch(index));
    let dispatch =
        dispatches.max_by_key(|&(&index, state)| (state.has_saved_return_address(), index));
    if let Some(state) = dispatch.map(|(_, state)| state.clone()) {
        let sure = search.states.clone();
        for index in (entry + 1..is_entry.len()).take_while(|&index| !is_entry[index]) {
            if listing.instructions[index - 1].end.abs_diff(listing.instructions[index].address)
                > LONGEST_GAP
            {
                break;
            }
            if !search.states.contains_key(&index) && state.rule(arch).is_some() {
                search.spread(index, state.clone());
            }
        }
        search.states.extend(sure);
    }

    let Search { states, returns, .. } = search;

    let rule = |index, mut state: State| {
        // A call's rule also serves for as long as the callee runs.
        match called_helper(survey, flow(index)) {
            Some(helper) if stays_in_helpers(survey, helper) => {
                link_of(arch, survey, helper)
                    .into_iter()
                    .for_each(|it| state.apply(Effect::Clobber(it)));
            }
            _ if matches!(flow(index), Flow::Call(_)) => state.call(arch),
            _ => {}
        }
        if state.has_return_address() || returns {
            state.rule(arch)
        } else {
            Some(Rule { sp: state.caller_sp(arch), ..Rule::blank(Entry::Root) })
        }
    };
    Derivation {
        reads_trap_pc: states
            .keys()
            .any(|&index| listing.effects(index).iter().any(|effect| effect.reads_trap_pc())),
        rules: states.into_iter().map(|(index, state)| (index, rule(index, state))).collect(),
        returns,
    }
}

struct Search<'a> {
    arch: &'a Arch,
    survey: &'a Survey<'a>,
    is_entry: &'a [bool],
    entry: usize,
    /// The state before each instruction that was reached, by its index.
    states: FxHashMap<usize, State>,
    returns: bool,
}

impl Search<'_> {
    /// Carries `state` from the instruction at `start` along every path, until nothing changes.
    fn spread(&mut self, start: usize, state: State) {
        let (arch, listing) = (self.arch, &self.survey.listing);
        // A call may never return, and the instruction after it may belong to another path. So
        // paths through calls are followed last, and are dropped where their frame disagrees.
        let (mut certain, mut after_calls) = (vec![(start, state)], Vec::new());
        loop {
            let is_after_call = certain.is_empty();
            let Some((index, arriving)) = certain.pop().or_else(|| after_calls.pop()) else {
                return;
            };
            let mut state = match self.states.entry(index) {
                hash_map::Entry::Vacant(slot) => slot.insert(arriving).clone(),
                hash_map::Entry::Occupied(known) => {
                    let known = known.into_mut();
                    let is_other_path = is_after_call && !known.has_same(&arriving, arch.sp);
                    if is_other_path || !known.meet(&arriving) {
                        continue;
                    }
                    known.clone()
                }
            };
            let flow = listing.instructions[index].flow;
            advance(arch, self.survey, listing, index, &mut state, NESTED_HELPERS);
            self.returns |= matches!(flow, Flow::Return(_));
            let is_call = matches!(flow, Flow::Call(_));
            let is_helper =
                |index: usize| self.survey.helpers.holds(listing.instructions[index].address);
            // A function may end in a jump to a helper, but only a helper falls into one.
            let is_own = |&next: &usize| {
                !self.is_entry[next]
                    || next == self.entry
                    || is_helper(next) && (flow != Flow::Next || is_helper(index))
            };
            let successors = listing.successors(index, |next| self.is_entry[next]).inside;
            let own = successors.into_iter().flatten().filter(is_own);
            let queue = if is_call { &mut after_calls } else { &mut certain };
            queue.extend(own.map(|next| (next, state.clone())));
        }
    }
}

/// Makes `state` that after an instruction. A call of a helper does what the helper's code does.
fn advance(
    arch: &Arch,
    survey: &Survey,
    listing: &Listing,
    index: usize,
    state: &mut State,
    depth: u8,
) {
    let Instruction { address, flow, .. } = listing.instructions[index];
    if survey.calls.profiling.contains(&address) {
        return state.apply(Effect::bump(arch.sp, if flow == Flow::Next { -4 } else { 4 }));
    }
    let Some(helper) = called_helper(survey, flow).filter(|_| depth > 0) else {
        listing.effects(index).iter().for_each(|&effect| state.apply(effect));
        if let Flow::Call(target) = flow {
            state.call(arch);
            let popped = target.and_then(|target| survey.calls.popped_arguments.get(&target));
            popped.into_iter().for_each(|&bytes| state.apply(Effect::bump(arch.sp, bytes)));
        }
        return;
    };
    let pushed = Effect::bump(arch.sp, -i32::from(arch.word));
    state.apply(link_of(arch, survey, helper).map_or(pushed, Effect::Clobber));
    for inner in survey.helpers.path(helper) {
        advance(arch, survey, &survey.helpers.listing, inner, state, depth - 1);
    }
    if leaves_by_tail_call(survey, helper) {
        state.call(arch);
        if arch.link.is_none() {
            state.apply(Effect::bump(arch.sp, arch.word.into()));
        }
    }
}

fn called_helper(survey: &Survey, flow: Flow) -> Option<u64> {
    let Flow::Call(target) = flow else { return None };
    target.filter(|&target| survey.helpers.holds(target))
}

fn link_of(arch: &Arch, survey: &Survey, callee: u64) -> Option<Register> {
    survey.calls.helper_links.get(&callee).copied().or(arch.link)
}

fn leaves_by_tail_call(survey: &Survey, helper: u64) -> bool {
    let last =
        survey.helpers.path(helper).last().map(|it| survey.helpers.listing.instructions[it].flow);
    // A jump through the helpers' own link register is their return.
    !matches!(last, Some(Flow::Return(_))) && !survey.calls.helper_links.contains_key(&helper)
}

/// Whether no function runs before the helper returns, so that its caller keeps all its registers.
fn stays_in_helpers(survey: &Survey, helper: u64) -> bool {
    let flow = |index: usize| survey.helpers.listing.instructions[index].flow;
    !leaves_by_tail_call(survey, helper)
        && !survey.helpers.path(helper).any(|index| matches!(flow(index), Flow::Call(_)))
}
