//! Collects a file's call graph: calls, tail calls, and uses of compiler helpers. A helper is code
//! that a compiler shares between functions, such as an outlined fragment.

use std::ops::Range;

use itertools::Itertools;
use qperf_format::arch::Arch;
use qperf_format::code_map::{Callee, HelperUse};
use qperf_format::rule::Register;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::decode::{Effect, Flow, Helpers, Listing};

/// How many functions are followed from one call, through tail calls.
const MOST_TAIL_CALLS: usize = 16;

#[derive(Default)]
pub struct CallGraph {
    /// Every address that is called directly.
    pub targets: FxHashSet<u64>,
    /// For each helper that is called with a non-standard link register, such as `t0` on RISC-V, that
    /// register.
    pub helper_links: FxHashMap<u64, Register>,
    /// The bytes of arguments that each function pops as it returns, if it does.
    pub popped_arguments: FxHashMap<u64, i32>,
    /// The return address and the target of each direct call that ends a function.
    last_calls: Vec<(u64, u64)>,
    /// The starts of the functions that neither jump nor fall into another function.
    without_tail_calls: FxHashSet<u64>,
    /// If the file has helpers, the addresses and the target of each direct call.
    direct_calls: Vec<(Range<u64>, u64)>,
    /// If the file has helpers, each function's direct jumps out, as address and target.
    jumps_out: FxHashMap<u64, Vec<(u64, u64)>>,
}

/// The ways out of one function.
#[derive(Default)]
pub struct WaysOut {
    pub may_return: bool,
    pub returns_from_trap: bool,
    pub uses_helper: bool,
}

impl CallGraph {
    /// Records the calls and jumps of the function at these addresses.
    pub fn add(
        &mut self,
        arch: &Arch,
        helpers: &Helpers,
        listing: &Listing,
        function: &Range<u64>,
    ) -> WaysOut {
        let (mut exits, mut may_tail_call) = (WaysOut::default(), false);
        for (instruction, effects) in listing.iter() {
            match instruction.flow {
                // A call of the function's own next instruction only reads the program counter.
                Flow::Call(Some(target)) if target != instruction.end || target == function.end => {
                    let clobbers = |register| effects.contains(&Effect::Clobber(register));
                    let link = arch.other_link.filter(|&it| clobbers(it) && clobbers(arch.sp));
                    exits.uses_helper |= helpers.contains(target);
                    self.helper_links.extend(link.map(|link| (target, link)));
                    if link.is_none() || helpers.contains(target) {
                        self.targets.insert(target);
                    }
                    if !helpers.is_empty() {
                        self.direct_calls.push((instruction.address..instruction.end, target));
                    }
                }
                Flow::Jump(target) | Flow::Branch(target) if !function.contains(&target) => {
                    may_tail_call = true;
                    exits.uses_helper |= helpers.contains(target);
                    if !helpers.is_empty() {
                        let jumps = self.jumps_out.entry(function.start).or_default();
                        jumps.push((instruction.address, target));
                    }
                }
                Flow::Return(_) => {
                    exits.may_return = true;
                    if let (None, Some(&Effect::Add { offset, .. })) = (arch.link, effects.last())
                        && let bytes @ 1.. = offset - i32::from(arch.word)
                    {
                        self.popped_arguments.insert(function.start, bytes);
                    }
                }
                Flow::TrapReturn => exits.returns_from_trap = true,
                flow => may_tail_call |= flow.is_computed_jump(),
            }
        }
        let last = listing.instructions.last().map(|last| (last.flow, last.end));
        if let Some((Flow::Call(Some(target)), end)) = last {
            self.last_calls.push((end, target));
        }
        if !may_tail_call && !matches!(last, Some((Flow::Next | Flow::Branch(_), _))) {
            self.without_tail_calls.insert(function.start);
        }
        WaysOut { may_return: exits.may_return || may_tail_call, ..exits }
    }

    /// The callee of each call that is a function's last instruction, by return address.
    pub fn last_calls(&self) -> Vec<(u64, Callee)> {
        let callee =
            |start| Callee { start, may_tail_call: !self.without_tail_calls.contains(&start) };
        self.last_calls.iter().map(|&(address, target)| (address, callee(target))).collect()
    }

    /// For each direct call, the helpers that return straight to its call site: the callee itself, or
    /// helpers that the callee reaches by tail calls. The list is sorted.
    pub fn helper_uses(&self, helpers: &Helpers) -> Vec<HelperUse> {
        let mut uses = Vec::new();
        for (call, target) in &self.direct_calls {
            let is_call = helpers.contains(*target);
            let sites = if is_call {
                vec![(call.start, *target)]
            } else {
                self.jumps_to_helpers(helpers, *target)
            };
            let with = |(site, helper)| HelperUse { returns_to: call.end, helper, site, is_call };
            uses.extend(sites.into_iter().map(with));
        }
        uses.sort_unstable();
        uses
    }

    /// The sorted addresses of the jumps from functions into helpers.
    pub fn helper_jumps(&self, helpers: &Helpers) -> Vec<u64> {
        let jumps = self.jumps_out.values().flatten();
        let into_helpers = jumps.filter(|(_, target)| helpers.contains(*target));
        let sites = into_helpers.map(|&(site, _)| site);
        sites.filter(|&site| !helpers.contains(site)).sorted_unstable().collect()
    }

    /// The address and target of each jump to a helper in the function at `start` or its tail callees.
    /// The list is empty if two of these functions jump to one helper, since the unwinder could not
    /// tell which did.
    fn jumps_to_helpers(&self, helpers: &Helpers, start: u64) -> Vec<(u64, u64)> {
        let (mut functions, mut found, mut next) = (vec![start], Vec::new(), 0);
        while next < functions.len().min(MOST_TAIL_CALLS) {
            let earlier = found.len();
            for &(site, target) in self.jumps_out.get(&functions[next]).into_iter().flatten() {
                if found[..earlier].iter().any(|&(_, helper)| helper == target) {
                    return Vec::new();
                } else if helpers.contains(target) {
                    found.push((site, target));
                } else if !functions.contains(&target) {
                    functions.push(target);
                }
            }
            next += 1;
        }
        found
    }
}
