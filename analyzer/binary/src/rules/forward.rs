//! Derives rules by following a function from its entry, and noting where the caller's values go.

use std::collections::hash_map;

use qperf_format::arch::Arch;
use qperf_format::rule::{CALLER_SP, Entry, Register, Rule, USER_SP, Value};
use rustc_hash::FxHashMap;

use crate::decode::{Effect, Flow, Listing};

/// Code that is further than this from the last instruction belongs to another function.
const LONGEST_GAP: u64 = 4096;

/// What a register is known to hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Unknown,
    Constant(i32),
    /// The caller's stack pointer plus this.
    Stack(i32),
    ReturnAddress,
    CallerFp,
}

/// What is known just before an instruction, on every path that leads to it.
#[derive(Clone, PartialEq, Eq)]
struct State {
    registers: [Content; USER_SP as usize + 1],
    /// Where each of [`SAVED`] is on the stack, as an offset from the caller's stack pointer.
    slots: [Option<i32>; 2],
}

const SAVED: [Content; 2] = [Content::ReturnAddress, Content::CallerFp];

/// What was learned by following one function.
pub struct Derivation {
    /// The index of each instruction that was reached, with its rule if the caller can be found.
    pub rules: Vec<(usize, Option<Rule>)>,
    pub returns: bool,
    pub reads_trap_pc: bool,
}

/// Follows the function whose first instruction has the index `entry`.
pub fn rules(arch: &Arch, listing: &Listing, is_entry: &[bool], entry: usize) -> Derivation {
    let flow = |index: usize| listing.instructions[index].flow;
    let mut search =
        Search { arch, listing, is_entry, entry, states: FxHashMap::default(), returns: false };
    search.spread(entry, State::at_entry(arch));

    // The targets of a jump table are not known. They are taken to be the function's instructions
    // that nothing else reached, and they start with the state at the indirect jump.
    let dispatches = search.states.iter().filter(|&(&index, _)| flow(index) == Flow::Indirect);
    let dispatch = dispatches.max_by_key(|&(&index, state)| (state.slots[0].is_some(), index));
    if let Some(state) = dispatch.map(|(_, state)| state.clone()) {
        let sure = search.states.clone();
        for index in (entry + 1..is_entry.len()).take_while(|&index| !is_entry[index]) {
            if listing.instructions[index - 1].end.abs_diff(listing.instructions[index].address)
                > LONGEST_GAP
            {
                break;
            }
            if !search.states.contains_key(&index) && state.can_unwind(arch) {
                search.spread(index, state.clone());
            }
        }
        search.states.extend(sure);
    }

    let Search { states, returns, .. } = search;

    let rule = |index, mut state: State| {
        // A call's rule also serves for as long as the callee runs.
        if let Flow::Call(_) = flow(index) {
            state.call(arch);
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
    listing: &'a Listing,
    is_entry: &'a [bool],
    entry: usize,
    /// The state before each instruction that was reached, by its index.
    states: FxHashMap<usize, State>,
    returns: bool,
}

impl Search<'_> {
    /// Carries `state` from the instruction at `start` along every path, until nothing changes.
    fn spread(&mut self, start: usize, state: State) {
        let sp = usize::from(self.arch.sp);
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
                    let is_other_path =
                        is_after_call && known.registers[sp] != arriving.registers[sp];
                    if is_other_path || !known.meet(&arriving) {
                        continue;
                    }
                    known.clone()
                }
            };
            self.listing.effects(index).iter().for_each(|&effect| state.apply(effect));
            let flow = self.listing.instructions[index].flow;
            self.returns |= matches!(flow, Flow::Return(_));
            let queue = match flow {
                Flow::Call(_) => {
                    state.call(self.arch);
                    &mut after_calls
                }
                _ => &mut certain,
            };
            let successors = self.listing.successors(index, |next| self.is_entry[next]).inside;
            let own =
                successors.into_iter().flatten().filter(|&n| !self.is_entry[n] || n == self.entry);
            queue.extend(own.map(|next| (next, state.clone())));
        }
    }
}

impl State {
    fn at_entry(arch: &Arch) -> Self {
        let mut state = Self { registers: [Content::Unknown; _], slots: [None; 2] };
        let pushed = if arch.link.is_some() { 0 } else { -i32::from(arch.word) };
        state.set(arch.sp, Content::Stack(pushed));
        state.set(arch.fp, Content::CallerFp);
        match arch.link {
            Some(link) => state.set(link, Content::ReturnAddress),
            None => state.slots[0] = Some(pushed),
        }
        state
    }

    fn get(&self, register: Register) -> Content {
        self.registers[usize::from(register)]
    }

    fn set(&mut self, register: Register, content: Content) {
        self.registers[usize::from(register)] = content;
    }

    fn plus(&self, register: Register, amount: i32) -> Content {
        match self.get(register) {
            Content::Constant(value) => Content::Constant(value.wrapping_add(amount)),
            Content::Stack(offset) => Content::Stack(offset.wrapping_add(amount)),
            content if amount == 0 => content,
            _ => Content::Unknown,
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Add { to, from, offset } => self.set(to, self.plus(from, offset)),
            Effect::Set { to, value } => self.set(to, Content::Constant(value)),
            Effect::AddScaled { to, from, other, scale } => match self.get(other) {
                Content::Constant(value) => {
                    self.set(to, self.plus(from, value.wrapping_mul(scale)))
                }
                _ => self.set(to, Content::Unknown),
            },
            Effect::Clobber(register) => self.set(register, Content::Unknown),
            Effect::Load { to, base, offset } => {
                let address = self.plus(base, offset);
                let slot =
                    self.slots.iter().position(|slot| slot.map(Content::Stack) == Some(address));
                self.set(to, slot.map_or(Content::Unknown, |slot| SAVED[slot]));
            }
            Effect::Store { from, base, offset } => {
                let (Content::Stack(address), content) = (self.plus(base, offset), self.get(from))
                else {
                    return;
                };
                for (slot, saved) in self.slots.iter_mut().zip(SAVED) {
                    if content == saved {
                        *slot = Some(address);
                    } else if *slot == Some(address) {
                        *slot = None;
                    }
                }
            }
        }
    }

    /// Forgets all but the stack and frame pointers. The unwinder recovers no other register for a
    /// frame that has made a call.
    fn call(&mut self, arch: &Arch) {
        let (sp, fp) = (self.get(arch.sp), self.get(arch.fp));
        self.registers.fill(Content::Unknown);
        self.set(arch.sp, sp);
        self.set(arch.fp, fp);
    }

    /// Keeps only what holds on both paths. Returns whether that changed anything.
    fn meet(&mut self, other: &Self) -> bool {
        let before = self.clone();
        for (mine, theirs) in self.registers.iter_mut().zip(other.registers) {
            if *mine != theirs {
                *mine = Content::Unknown;
            }
        }
        for (mine, theirs) in self.slots.iter_mut().zip(other.slots) {
            *mine = mine.filter(|_| *mine == theirs);
        }
        *self != before
    }

    fn has_return_address(&self) -> bool {
        self.slots[0].is_some() || self.registers.contains(&Content::ReturnAddress)
    }

    fn can_unwind(&self, arch: &Arch) -> bool {
        self.rule(arch).is_some()
    }

    fn caller_sp(&self, arch: &Arch) -> Option<Value> {
        [arch.sp, arch.fp].into_iter().find_map(|register| match self.get(register) {
            Content::Stack(offset) => Some(Value::sum(register, offset.wrapping_neg())),
            _ => None,
        })
    }

    fn rule(&self, arch: &Arch) -> Option<Rule> {
        let sp = self.caller_sp(arch)?;
        let (base, offset) = (sp.base, sp.offset.wrapping_neg());
        let find = |which: usize| {
            // A slot below the stack pointer was popped, and a trap may have written over it.
            let slot = self.slots[which].filter(|&slot| base != arch.sp || slot >= offset);
            let holder = || self.registers.iter().position(|&content| content == SAVED[which]);
            slot.map(|slot| Value::stored_at(CALLER_SP, slot))
                .or_else(|| holder().map(|register| Value::register(register as Register)))
        };
        Some(Rule {
            sp: Some(sp),
            pc: Some(find(0)?),
            fp: find(1),
            switches_stack: base != arch.sp,
            ..Rule::blank(Entry::Call)
        })
    }
}
