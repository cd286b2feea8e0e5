//! Finds the loops of the functions that ran, and what each instruction is to the loops that wait.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;
use qperf_binary::{Code, WaitingLoop};
use qperf_format::address::LinkedAddress;
use qperf_format::recording::Transfer;
use rustc_hash::{FxHashMap, FxHashSet};

use super::modules::{Instruction, Modules};
use super::names::{Names, SiteId};
use crate::raw::{RawPath, RawProfile};

/// A loop that makes fewer rounds than this in the whole run is not examined.
const FEWEST_ROUNDS: u64 = 16;

/// What an instruction is to a waiting loop. A loop's *idle way* is the ways around it on which
/// nothing changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    OnIdleWay,
    Header,
    /// The instruction can lead onto the idle way.
    Arrival,
    /// The instruction can follow when the idle way is left, in the loop's function or in a callee.
    Exit,
    CalleeExit,
    /// A call with a condition. The idle way is left each time that the call is made.
    ConditionalCall,
}

pub struct Wait {
    /// The code of the function that has the loop.
    pub function: Range<Instruction>,
    pub knows_arrivals: bool,
    pub knows_exits: bool,
}

#[derive(Default)]
pub struct Loops {
    pub waits: Vec<Wait>,
    /// By site, its roles, each with an index into `waits`. An inner loop comes before an outer one.
    pub roles: FxHashMap<SiteId, Vec<(u32, Role)>>,
    /// The header of every loop, with the loop's number in its function. Outer loops come first.
    pub headers: FxHashMap<SiteId, u32>,
    /// The instructions that asked for a trap which they got.
    pub system_calls: FxHashSet<SiteId>,
}

impl Loops {
    pub fn new(raw: &RawProfile, names: &Names, modules: &Modules) -> Self {
        let (mut loops, paths) = (Self::default(), &raw.places.paths);
        if paths.is_empty() {
            return loops;
        }
        let trapped = paths.iter().filter_map(|path| match *path {
            RawPath::Step { transfer: Transfer::Trap, site, .. } => Some(names.site_of(site)),
            _ => None,
        });
        let trapped = FxHashSet::from_iter(trapped);
        let runs = runs_by_site(raw, names);
        let located = names.sites.iter().zip(0..).filter_map(|(site, id)| {
            site.code.map(|(module, LinkedAddress(address))| (module, (address, id)))
        });
        for (module, sites) in BTreeMap::from_iter(located.into_group_map()) {
            let Some((binary, symbols)) = modules.0[module as usize].code() else { continue };
            let (mut code, sites) = (Code::new(binary, symbols), BTreeMap::from_iter(sites));
            let asked =
                sites.iter().filter(|it| trapped.contains(it.1) && code.is_system_call(*it.0));
            loops.system_calls.extend(asked.map(|(_, &site)| site));
            let functions =
                sites.keys().filter_map(|&it| symbols.at(it)).map(|it| (it.start, it.end));
            for (start, end) in BTreeSet::from_iter(functions) {
                let headers = code.loop_headers(start).into_iter().zip(0..);
                let headers = Vec::from_iter(
                    headers.filter_map(|(it, number)| Some((*sites.get(&it)?, number))),
                );
                if headers.is_empty() {
                    continue;
                }
                loops.headers.extend(headers);
                let is_hot = |header| {
                    sites.get(&header).is_some_and(|&it| runs[it as usize] >= FEWEST_ROUNDS)
                };
                for wait in code.waiting_loops(start, is_hot).iter().rev() {
                    loops.add(
                        wait,
                        (module, LinkedAddress(start))..(module, LinkedAddress(end)),
                        &sites,
                    );
                }
            }
        }
        loops
    }

    fn add(
        &mut self,
        wait: &WaitingLoop,
        function: Range<Instruction>,
        sites: &BTreeMap<u64, SiteId>,
    ) {
        let mut assign = |role, sites: &mut dyn Iterator<Item = &SiteId>| {
            sites.for_each(|&it| {
                self.roles.entry(it).or_default().push((self.waits.len() as u32, role))
            });
        };
        let ranges = wait.instructions.iter().cloned();
        assign(Role::OnIdleWay, &mut ranges.flat_map(|it| sites.range(it).map(|(_, site)| site)));
        for (role, addresses) in [
            (Role::Header, &[wait.header][..]),
            (Role::Arrival, wait.arrivals.as_deref().unwrap_or_default()),
            (Role::Exit, wait.exits.as_deref().unwrap_or_default()),
            (Role::CalleeExit, &wait.callee_exits),
            (Role::ConditionalCall, &wait.conditional_calls),
        ] {
            assign(role, &mut addresses.iter().filter_map(|it| sites.get(it)));
        }
        let (knows_arrivals, knows_exits) = (wait.arrivals.is_some(), wait.exits.is_some());
        self.waits.push(Wait { function, knows_arrivals, knows_exits });
    }
}

/// The count of each site in the whole run, summed over the events that were counted by path.
fn runs_by_site(raw: &RawProfile, names: &Names) -> Vec<u64> {
    let (mut by_code, mut by_site) =
        (vec![0_u64; raw.places.code.len()], vec![0_u64; names.sites.len()]);
    let counted = raw.samples.iter().filter_map(|tally| tally.counts.as_ref()?.by_path.as_ref());
    for count in counted.flat_map(|it| &it.costs.all) {
        by_code[count.code as usize] = by_code[count.code as usize].saturating_add(count.count);
    }
    for (places, count) in raw.places.code.iter().zip(by_code) {
        for site in places.iter().map(|&place| names.site_of(place) as usize) {
            by_site[site] = by_site[site].saturating_add(count);
        }
    }
    by_site
}
