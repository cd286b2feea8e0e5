//! Builds a profile's [`CallTree`] from the counts by call path of `--exact`.
//!
//! A counted stack ends in a site that stands for all the instructions with the same inlined functions.
//! The [`Counted`] beside the tree divides each stack's weight among those instructions.

use std::collections::BTreeMap;

use itertools::Itertools;
use qperf_format::recording::{PathCount, Task, TaskDetail, Transfer};
use rustc_hash::FxHashMap;

use super::call_tree::{CallTree, TreeKey};
use super::options::Options;
use super::sites::{FunctionId, SiteCopier};
use super::transform::Transform;
use super::waiting::Waiting;
use crate::model::{Entrance, ExactCount, Frame, Model, Site, SiteId};
use crate::raw::{Context, CountsByPath, RawProfile};
use crate::support::{Map, ROOT, StackRow, StackTable, Table, insert};
use crate::window::Phase;

#[derive(Default)]
pub struct Counted {
    /// Lists of instructions that always ran together, and have the same inlined functions.
    pub groups: Table<Box<[SiteId]>>,
    pub parts: Vec<Part>,
    pub calls: Vec<Calls>,
    /// For each phase, the sum of the counts that `--ignore` left out.
    pub ignored: [u64; 3],
    /// For each of the tree's weights, the part that only waited.
    pub waiting: Vec<f64>,
    /// The rounds of loops that did work, by phase, by the loop's number in its function and by its header.
    pub rounds: BTreeMap<(Phase, u32, SiteId), f64>,
}

/// Each instruction of a group has this count in the stack of one of the tree's weights.
pub struct Part {
    pub weight: u32,
    pub group: u32,
    pub count: u64,
}

/// How often a function was entered by one path.
pub struct Calls {
    /// The stack of the callers, and then the function without a line.
    pub key: TreeKey,
    /// The instruction at which the function was entered.
    pub entry: SiteId,
    pub transfer: Option<Transfer>,
    pub entrance: Entrance,
    pub count: u64,
    /// How many of the calls came from a round of a loop that only waited.
    pub waiting: f64,
}

/// Whether the counts tell apart the vCPUs and the tasks that the options select.
pub fn can_select(raw: &RawProfile, counts: &CountsByPath, options: &Options) -> bool {
    let is_selected = |task: &Task| options.includes_task(Some(task));
    // Counts have no address space beside a task's id, and merged tasks have no id either.
    let is_recognized = |task: &Task| match task.clone() {
        Task::Stated { name, .. } | Task::Observed { name, .. } => {
            let id = task.id().filter(|_| counts.task_detail == TaskDetail::Whole);
            is_selected(&Task::Observed { id, name, address_space: None })
        }
        _ => counts
            .contexts
            .iter()
            .any(|it| it.task.is_some_and(|it| raw.places.tasks[it as usize] == *task)),
    };
    let has_tasks = counts.task_detail != TaskDetail::Partial
        && raw.places.tasks.iter().filter(|task| is_selected(task)).all(is_recognized);
    (options.task.is_empty() || has_tasks)
        && (options.cpu.is_empty() || counts.contexts.iter().all(|it| it.cpu.is_some()))
}

struct Builder<'a, 'b> {
    model: &'a Model,
    copier: &'a mut SiteCopier<'b>,
    table: StackTable,
    /// The row in `table` of each row of the model's callers, where that is known already.
    rows: Vec<u32>,
    /// By module and inlined functions, the site that ends a stack.
    leaves: FxHashMap<(Option<u32>, Vec<FunctionId>), SiteId>,
}

/// A group of instructions, with the site that ends their stacks. `None` is a group that is ignored.
type Group = (Option<(SiteId, u32)>, u64);

pub fn tree(
    model: &Model,
    counts: &CountsByPath,
    waiting: Option<&Waiting>,
    options: &Options,
    copier: &mut SiteCopier,
) -> (CallTree, Counted) {
    // A path has about three leaves: its function, and two that are inlined there.
    let table =
        StackTable::with_capacity(3 * model.paths.of_path.len().min(counts.costs.all.len()));
    let (rows, leaves) = Default::default();
    let mut builder = Builder { model, copier, table, rows, leaves };
    let is_selected = |it: &Context| {
        options.includes(it.cpu, it.task.map(|it| &model.raw.places.tasks[it as usize]))
    };
    let contexts = Vec::from_iter(counts.contexts.iter().map(|it| is_selected(it).then_some(*it)));
    let key = |Context { phase, cpu, mode, task }, row: StackRow| TreeKey {
        phase,
        cpu,
        mode,
        task,
        row: row as u32,
    };
    let (mut counted, mut weights) = (Counted::default(), Vec::<(TreeKey, u64)>::new());
    // The costs are sorted by path and context, so only the weights of the last such pair are looked up.
    let (mut last, mut recent) = (None, FxHashMap::default());
    let mut groups_of_code = vec![None; model.raw.places.code.len()];
    for whole @ &PathCount { context, path, code, count } in &counts.costs.all {
        if last.replace((path, context)) != Some((path, context)) {
            recent = FxHashMap::default();
        }
        let Some(context) = contexts[context as usize] else { continue };
        let (callers, places) =
            (model.paths.of_path[path as usize], &model.raw.places.code[code as usize]);
        let (of_helper, sites) =
            (&mut None, places.iter().map(|&place| model.names.site_of(place)));
        let (groups, count): (&Vec<Group>, _) = match callers.charged_to {
            Some(site) => (
                of_helper.insert(builder.groups([site], &mut counted)),
                count.saturating_mul(places.len() as u64),
            ),
            None => (
                groups_of_code[code as usize]
                    .get_or_insert_with(|| builder.groups(sites, &mut counted)),
                count,
            ),
        };
        for &(group, length) in groups {
            let weight = count.saturating_mul(length);
            let sum = match group.filter(|_| !callers.is_ignored) {
                None => &mut counted.ignored[context.phase as usize],
                Some((leaf, group)) => {
                    let index = *recent.entry(leaf).or_insert_with(|| {
                        weights.push((key(context, builder.stack(callers.row, leaf)), 0));
                        weights.len() - 1
                    });
                    counted.parts.push(Part { weight: index as u32, group, count });
                    &mut weights[index].1
                }
            };
            *sum = sum.saturating_add(weight);
        }
        let Some(waiting) = waiting.filter(|_| !callers.is_ignored && callers.charged_to.is_none())
        else {
            continue;
        };
        counted.waiting.resize(weights.len(), 0.0);
        for &site in waiting.notable(whole).iter().filter(|&&it| !model.is_ignored[it as usize]) {
            let (waited, copy) = (waiting.of_instruction(whole, site), builder.copier.copy(site));
            if waited > 0.0 {
                counted.waiting[recent[&builder.leaf(copy, usize::MAX)]] += waited;
            }
            if let Some(&number) = model.loops.headers.get(&site) {
                *counted.rounds.entry((context.phase, number, copy)).or_default() +=
                    count as f64 - waited;
            }
        }
    }
    counted.waiting.resize(weights.len(), 0.0);
    for whole @ &PathCount { context, path, code, count } in &counts.calls.all {
        let callers = model.paths.of_path[path as usize];
        if let (Some(context), false, None) =
            (contexts[context as usize], callers.is_ignored, callers.charged_to)
        {
            let site = model.names.site_of(model.raw.places.code[code as usize][0]);
            let (entry, waiting) =
                (builder.copier.copy(site), waiting.map_or(0.0, |it| it.of_calls(whole, site)));
            let callee = builder.leaf(entry, 1);
            let key = key(context, builder.stack(callers.row, callee));
            let (transfer, entrance) = (callers.transfer, callers.entrance);
            counted.calls.push(Calls { key, entry, transfer, entrance, count, waiting });
        }
    }
    (CallTree::new(builder.table, weights), counted)
}

impl Builder<'_, '_> {
    /// Divides some of the model's sites into groups.
    fn groups(
        &mut self,
        sites: impl IntoIterator<Item = SiteId>,
        counted: &mut Counted,
    ) -> Vec<Group> {
        let mut by_leaf = Map::<_, Vec<_>>::default();
        for site in sites {
            let copy = (!self.model.is_ignored[site as usize]).then(|| self.copier.copy(site));
            by_leaf
                .entry(copy.map(|it| self.leaf(it, usize::MAX)))
                .or_default()
                .push(copy.unwrap_or(site));
        }
        let group = |(leaf, sites): (Option<SiteId>, Vec<SiteId>)| {
            let length = sites.len() as u64;
            (leaf.map(|leaf| (leaf, insert(&mut counted.groups, sites.into()))), length)
        };
        by_leaf.into_iter().map(group).collect()
    }

    /// The site that stands for all those with the same outermost `depth` functions as `site`.
    fn leaf(&mut self, site: SiteId, depth: usize) -> SiteId {
        let sites = &mut self.copier.sites;
        let Site { ref frames, naming, code, .. } = *sites.get(site);
        let functions = frames.iter().take(depth).map(|frame| frame.function).collect_vec();
        *self.leaves.entry((code.map(|(module, _)| module), functions)).or_insert_with_key(
            |(_, functions)| {
                let frames =
                    functions.iter().map(|&function| Frame { function, source: None }).collect();
                sites.add(Site { frames, naming, code, is_entry: false })
            },
        )
    }

    /// The row for one of the model's rows of callers, with `leaf` on top.
    fn stack(&mut self, callers: StackRow, leaf: SiteId) -> StackRow {
        let table = &self.model.paths.table;
        let add = |above, row| self.table.add(above, [self.copier.copy(table.frame(row))]);
        let known = table.copy(callers, &mut self.rows, add);
        self.table.add(known, [leaf])
    }
}

impl Counted {
    /// Each instruction's count and entries in each phase, over the stacks that `is_selected`.
    pub fn by_instruction(
        &self,
        tree: &CallTree,
        is_selected: impl Fn(TreeKey) -> bool,
    ) -> Vec<ExactCount> {
        let mut by_group = vec![[0_u64; 3]; self.groups.len()];
        for part in &self.parts {
            let key = tree.weights[part.weight as usize].0;
            let sum = &mut by_group[part.group as usize][key.phase as usize];
            *sum = sum.saturating_add(if is_selected(key) { part.count } else { 0 });
        }
        let mut sums = FxHashMap::<_, [u64; 2]>::default();
        let mut add = |phase, site, column: usize, count| {
            let sum = &mut sums.entry((phase, site)).or_default()[column];
            *sum = sum.saturating_add(count);
        };
        for (sites, counts) in self.groups.iter().zip(by_group) {
            for (phase, count) in Phase::ALL.into_iter().zip(counts).filter(|it| it.1 > 0) {
                sites.iter().for_each(|&site| add(phase, site, 0, count));
            }
        }
        self.calls
            .iter()
            .filter(|it| is_selected(it.key))
            .for_each(|it| add(it.key.phase, it.entry, 1, it.count));
        let exact = |((phase, site), [count, entries]): (_, [u64; 2])| ExactCount {
            phase,
            site,
            count,
            entries: Some(entries),
        };
        sums.into_iter().sorted_unstable().map(exact).collect()
    }

    /// Applies `--keep`, `--remove` and `--collapse-recursion` to the tree and to these details of it.
    pub fn transform(&mut self, tree: &mut CallTree, transform: &mut Transform) {
        let (mut table, mut rows) = (StackTable::default(), FxHashMap::default());
        let mut weights = std::mem::take(&mut tree.weights);
        for key in weights
            .iter_mut()
            .map(|it| &mut it.0)
            .chain(self.calls.iter_mut().map(|it| &mut it.key))
        {
            let add = || table.add(ROOT, transform.stack(&tree.sites(key.row()))) as u32;
            key.row = *rows.entry(key.row).or_insert_with(add);
        }
        self.calls.retain(|calls| transform.keeps_function_of(calls.entry));
        // Instructions whose functions are all removed are charged to the call that led to them.
        let groups = std::mem::take(&mut self.groups);
        let kept = groups.iter().map(|group| {
            let sites = Option::from_iter(group.iter().map(|&site| transform.site(site)));
            sites.map(|sites| insert(&mut self.groups, sites))
        });
        let kept = kept.collect_vec();
        for Part { weight, group, count } in &mut self.parts {
            *group = kept[*group as usize].unwrap_or_else(|| {
                *count = count.saturating_mul(groups[*group as usize].len() as u64);
                insert(&mut self.groups, [table.frame(weights[*weight as usize].0.row())].into())
            });
        }
        *tree = CallTree::new(table, weights);
    }
}
