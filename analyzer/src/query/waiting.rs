//! Works out how much of each count only waited.
//!
//! Each time that a waiting loop is reached, one round counts as work. The rounds that repeat it are
//! waiting, with the functions that they call. So a lock that is free has no waiting at all.

use qperf_format::recording::PathCount;
use rustc_hash::FxHashMap;

use crate::model::{Model, Role, SiteId};
use crate::raw::CountsByPath;
use crate::support::{ROOT, StackRow};

/// A waiting loop, in one context and beneath one stack of callers.
type Instance = (u32, u32, StackRow);

/// How often the instructions with each role ran.
#[derive(Default)]
struct Runs {
    rounds: u64,
    arrivals: u64,
    exits: u64,
    callee_exits: u64,
}

pub struct Waiting<'a> {
    model: &'a Model,
    instances: FxHashMap<Instance, Runs>,
}

impl<'a> Waiting<'a> {
    pub fn new(model: &'a Model, counts: &CountsByPath) -> Self {
        let (names, mut this) = (&model.names, Self { model, instances: FxHashMap::default() });
        let mut instances = FxHashMap::<_, Runs>::default();
        for count in &counts.costs.all {
            for &site in this.notable(count) {
                for (instance, role) in this.roles(count, site) {
                    let runs = instances.entry(instance).or_default();
                    let sum = match role {
                        Role::OnIdleWay | Role::ConditionalCall => continue,
                        Role::Header => &mut runs.rounds,
                        Role::Arrival => &mut runs.arrivals,
                        Role::Exit => &mut runs.exits,
                        Role::CalleeExit => &mut runs.callee_exits,
                    };
                    *sum = sum.saturating_add(count.count);
                }
            }
        }
        // A loop that has its function's first instruction is also reached by each call.
        for count in &counts.calls.all {
            let entry = names.site_of(model.raw.places.code[count.code as usize][0]);
            let (table, row) = (&model.paths.table, model.paths.of_path[count.path as usize].row);
            let on_way = this.roles(count, entry).filter(|it| it.1 == Role::OnIdleWay);
            for (instance, _) in on_way.filter(|((_, _, callers), _)| *callers == row) {
                let runs = instances.entry(instance).or_default();
                runs.arrivals = runs.arrivals.saturating_add(count.count);
            }
            let of_caller = (row != ROOT)
                .then(|| this.roles_beneath(count.context, table.parent(row), table.frame(row)));
            for (instance, _) in
                of_caller.into_iter().flatten().filter(|it| it.1 == Role::ConditionalCall)
            {
                let runs = instances.entry(instance).or_default();
                runs.callee_exits = runs.callee_exits.saturating_add(count.count);
            }
        }
        this.instances = instances;
        this
    }

    pub fn notable(&self, count: &PathCount) -> &[SiteId] {
        &self.model.notable[count.code as usize]
    }

    /// How many of the counted runs of an instruction only waited.
    pub fn of_instruction(&self, count: &PathCount, site: SiteId) -> f64 {
        let share =
            if self.model.is_waiting[site as usize] { 1.0 } else { self.share(count, site, false) };
        count.count as f64 * share
    }

    /// How many of the counted calls were made by a round that only waited.
    pub fn of_calls(&self, count: &PathCount, entry: SiteId) -> f64 {
        count.count as f64 * self.share(count, entry, true)
    }

    fn share(&self, count: &PathCount, site: SiteId, only_of_callers: bool) -> f64 {
        let own_row = self.model.paths.of_path[count.path as usize].row;
        let on_way = self.roles(count, site).filter(|it| it.1 == Role::OnIdleWay);
        let around = on_way.filter(|((_, _, row), _)| !only_of_callers || *row != own_row);
        let working = around.filter_map(|(instance, _)| {
            let (runs, wait) =
                (self.instances.get(&instance)?, &self.model.loops.waits[instance.0 as usize]);
            // Neighbouring instructions can also run for other reasons, so each sum is an upper bound.
            let bounds = [
                wait.knows_arrivals.then_some(runs.arrivals),
                wait.knows_exits.then_some(runs.exits),
            ];
            let visits = bounds.into_iter().flatten().min()?.saturating_add(runs.callee_exits);
            (visits < runs.rounds).then(|| visits as f64 / runs.rounds as f64)
        });
        1.0 - working.product::<f64>()
    }

    fn roles(
        &self,
        count: &PathCount,
        site: SiteId,
    ) -> impl Iterator<Item = (Instance, Role)> + use<'a> {
        self.roles_beneath(count.context, self.model.paths.of_path[count.path as usize].row, site)
    }

    /// The roles of an instruction that has these callers. An instruction of a callee has a role only
    /// if every call that leads to it from the loop is on the loop's idle way.
    fn roles_beneath(
        &self,
        context: u32,
        callers: StackRow,
        site: SiteId,
    ) -> impl Iterator<Item = (Instance, Role)> + use<'a> {
        let Model { loops, names, paths, .. } = self.model;
        loops.roles.get(&site).into_iter().flatten().filter_map(move |&(index, role)| {
            let (function, mut site, mut row) =
                (&loops.waits[index as usize].function, site, callers);
            while !function.contains(&names.sites[site as usize].code?) {
                (site, row) =
                    (row != ROOT).then(|| (paths.table.frame(row), paths.table.parent(row)))?;
                loops.roles.get(&site)?.contains(&(index, Role::OnIdleWay)).then_some(())?;
            }
            Some(((index, context, row), role))
        })
    }
}
