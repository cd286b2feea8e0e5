//! Derives unwind rules by following a function from its start, and tracking where the caller's
//! values go. Compiler helpers, such as outlined fragments, are followed as if they were inlined.

use std::collections::hash_map;

use qperf_format::rule::{Entry, Register, Rule};
use rustc_hash::FxHashMap;

use super::analysis::CodeAnalysis;
use super::state::FrameState;
use crate::decode::{Effect, Flow, Instruction, Listing};

/// Code that is more than this many bytes from the previous instruction is another function.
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

/// Follows the function that starts at the instruction with index `start`.
pub fn rules(analysis: &CodeAnalysis, is_start: &[bool], start: usize) -> Derivation {
    let (arch, listing) = (analysis.binary.arch(), &analysis.listing);
    let flow = |index: usize| listing.instructions[index].flow;
    let address = |index: usize| listing.instructions[index].address;
    let mut dataflow =
        Dataflow { analysis, is_start, start, states: FxHashMap::default(), returns: false };
    let link = link_of(analysis, address(start));
    dataflow.propagate(start, FrameState::at_start(arch, link));

    // The targets of a jump table are not known. They are taken to be the function's instructions
    // that nothing else reached, and they start with the state at the indirect jump.
    let is_dispatch = |index: usize| match flow(index) {
        Flow::Call(Some(target)) => analysis.helpers.is_for_switch(target),
        flow => flow.is_computed_jump() && !analysis.helpers.contains(address(index)),
    };
    let dispatches = dataflow.states.iter().filter(|&(&index, _)| is_dispatch(index));
    let dispatch =
        dispatches.max_by_key(|&(&index, state)| (state.has_saved_return_address(), index));
    if let Some(state) = dispatch.map(|(_, state)| state.clone()) {
        let reached = dataflow.states.clone();
        for index in (start + 1..is_start.len()).take_while(|&index| !is_start[index]) {
            let (before, next) = (&listing.instructions[index - 1], &listing.instructions[index]);
            if before.end.abs_diff(next.address) > LONGEST_GAP {
                break;
            }
            if !dataflow.states.contains_key(&index) && state.rule(arch).is_some() {
                dataflow.propagate(index, state.clone());
            }
        }
        dataflow.states.extend(reached);
    }

    let Dataflow { states, returns, .. } = dataflow;
    let rule = |index, mut state: FrameState| {
        // A call's rule is also used while the callee runs, so forget what the callee clobbers.
        match called_helper(analysis, flow(index)) {
            Some(helper) if stays_in_helpers(analysis, helper) => {
                if let Some(link) = link_of(analysis, helper) {
                    state.apply(Effect::Clobber(link));
                }
            }
            _ if matches!(flow(index), Flow::Call(_)) => state.apply_call(arch),
            _ => {}
        }
        if state.has_return_address() || returns {
            state.rule(arch)
        } else {
            Some(Rule { sp: state.caller_sp(arch), ..Rule::blank(Entry::Root) })
        }
    };
    let reads_trap_pc =
        states.keys().flat_map(|&it| listing.effects(it)).any(|it| it.reads_trap_pc());
    let rules = states.into_iter().map(|(index, state)| (index, rule(index, state))).collect();
    Derivation { rules, returns, reads_trap_pc }
}

struct Dataflow<'a> {
    analysis: &'a CodeAnalysis<'a>,
    is_start: &'a [bool],
    start: usize,
    /// The state before each instruction that was reached, by its index.
    states: FxHashMap<usize, FrameState>,
    returns: bool,
}

impl Dataflow<'_> {
    /// Carries `state` from the instruction at `first` along every path, until nothing changes.
    fn propagate(&mut self, first: usize, state: FrameState) {
        let (arch, listing) = (self.analysis.binary.arch(), &self.analysis.listing);
        let helpers = &self.analysis.helpers;
        let is_helper = |index: usize| helpers.contains(listing.instructions[index].address);
        // A call may never return, and the instruction after it may belong to another path. So
        // paths through calls are followed last, and are dropped where their frame disagrees.
        let (mut certain, mut after_calls) = (vec![(first, state)], Vec::new());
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
            self.advance(listing, index, &mut state, NESTED_HELPERS);
            self.returns |= matches!(flow, Flow::Return(_));
            let is_call = matches!(flow, Flow::Call(_));
            // A function may end in a jump to a helper, but only a helper falls into a helper.
            let is_own = |&next: &usize| {
                !self.is_start[next]
                    || next == self.start
                    || is_helper(next) && (flow != Flow::Next || is_helper(index))
            };
            let successors = listing.successors(index, |next| self.is_start[next]);
            let own = successors.into_iter().flatten().filter(is_own);
            let queue = if is_call { &mut after_calls } else { &mut certain };
            queue.extend(own.map(|next| (next, state.clone())));
        }
    }

    /// Applies an instruction to `state`. A call of a helper applies the helper's instructions.
    fn advance(&self, listing: &Listing, index: usize, state: &mut FrameState, depth: u8) {
        let (analysis, arch) = (self.analysis, self.analysis.binary.arch());
        let Instruction { address, flow, .. } = listing.instructions[index];
        if analysis.mcount_calls.contains(&address) {
            return state.apply(Effect::bump(arch.sp, if flow == Flow::Next { -4 } else { 4 }));
        }
        let (Some(helper), 1..) = (called_helper(analysis, flow), depth) else {
            listing.effects(index).iter().for_each(|&effect| state.apply(effect));
            if let Flow::Call(target) = flow {
                state.apply_call(arch);
                let popped = target.and_then(|target| analysis.calls.popped_arguments.get(&target));
                popped.into_iter().for_each(|&bytes| state.apply(Effect::bump(arch.sp, bytes)));
            }
            return;
        };
        let pushed = Effect::bump(arch.sp, -i32::from(arch.word));
        state.apply(link_of(analysis, helper).map_or(pushed, Effect::Clobber));
        for inner in analysis.helpers.path(helper) {
            self.advance(&analysis.helpers.listing, inner, state, depth - 1);
        }
        if leaves_by_tail_call(analysis, helper) {
            state.apply_call(arch);
            if arch.link.is_none() {
                state.apply(Effect::bump(arch.sp, arch.word.into()));
            }
        }
    }
}

fn called_helper(analysis: &CodeAnalysis, flow: Flow) -> Option<u64> {
    let Flow::Call(target) = flow else { return None };
    target.filter(|&target| analysis.helpers.contains(target))
}

/// The register in which `callee` gets its return address, or `None` if a call pushes that.
fn link_of(analysis: &CodeAnalysis, callee: u64) -> Option<Register> {
    analysis.calls.helper_links.get(&callee).copied().or(analysis.binary.arch().link)
}

fn leaves_by_tail_call(analysis: &CodeAnalysis, helper: u64) -> bool {
    let last = analysis.helpers.flows(helper).last();
    // A jump through the helpers' own link register is their return.
    !matches!(last, Some(Flow::Return(_))) && !analysis.calls.helper_links.contains_key(&helper)
}

/// Whether no function runs before the helper returns, so that the caller keeps its registers.
fn stays_in_helpers(analysis: &CodeAnalysis, helper: u64) -> bool {
    !leaves_by_tail_call(analysis, helper)
        && !analysis.helpers.flows(helper).any(|flow| matches!(flow, Flow::Call(_)))
}
