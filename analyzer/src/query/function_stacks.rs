//! A view's stacks by function, without lines, as folded files and flame graphs show them.
//!
//! Linux boots through a million distinct stacks, which would take 500 MB as folded text. So only the
//! heaviest frames of counted stacks are shown, and the rest stand in a frame `[other]`.

use itertools::Itertools;

use super::call_tree::TreeKey;
use super::function_tree::{Callee, FunctionStacks, FunctionTree};
use super::options::GroupBy;
use super::profile::Profile;
use super::sites::FunctionId;
use super::view::View;
use crate::model::SiteId;
use crate::support::{Map, OTHER, ROOT, StackRow, StackTable, Stacks, insert};

pub const MAX_COUNTED_FRAMES: usize = 50_000;

impl Profile {
    fn function_tree(&self) -> &FunctionTree {
        self.function_tree.get_or_init(|| {
            let mut table = StackTable::with_capacity(self.tree.table.rows().len());
            let rows = self.tree.inherited(ROOT as u32, |above, site| {
                let frames = self.sites.get(site).frames.iter().enumerate();
                let callees = frames
                    .map(|(depth, it)| Callee::Function { id: it.function, is_inlined: depth > 0 });
                table.add(above as StackRow, callees.map(Callee::to_frame)) as u32
            });
            FunctionTree { table, rows }
        })
    }
}

impl<'a> View<'a> {
    /// The stacks with their weights, under the root frames of `--group-by`. `spell` gives the name of
    /// a frame from its function's label.
    pub(crate) fn stacks(&self, spell: impl Fn(&str) -> String) -> Stacks {
        self.stacks_named(|function| spell(self.profile.sites.label(function)))
    }

    pub(crate) fn stacks_named(&self, name_of: impl Fn(FunctionId) -> String) -> Stacks {
        let (mut stacks, FunctionStacks { table, weights, .. }) =
            (Stacks::default(), self.function_stacks());
        let mut names = vec![None; self.profile.sites.functions().len()];
        let mut copies = Vec::new();
        for &(key, site, weight) in weights {
            let group = self.group_name(key.cpu, key.mode, key.task, site.into_iter());
            let root = stacks.table.add(ROOT, group.map(|name| insert(&mut stacks.names, name)));
            let add = |above, row| {
                let name = match Callee::of_frame(table.frame(row)) {
                    Callee::Function { id, .. } => *names[id as usize]
                        .get_or_insert_with(|| insert(&mut stacks.names, name_of(id))),
                    Callee::Other => insert(&mut stacks.names, OTHER.into()),
                };
                stacks.table.add(above, [name])
            };
            // Many groups would need too much memory to remember the copies of them all.
            let row = match self.profile.options().group_by {
                GroupBy::None => table.copy(key.row(), &mut copies, add),
                _ => table.path(key.row()).into_iter().fold(root, add),
            };
            let sum = stacks.weights.entry(row).or_default();
            *sum = sum.saturating_add(weight);
        }
        stacks
    }

    pub(crate) fn function_stacks(&self) -> &'a FunctionStacks {
        self.sums.function_stacks.get_or_init(|| {
            let (profile, FunctionTree { table: all, rows }) =
                (self.profile, self.profile.function_tree());
            let totals =
                all.totals(self.weights().map(|(key, it)| (rows[key.row()] as StackRow, it)));
            let is_limited = profile.counted.is_some() && profile.options().min_percent > 0.0;
            let floor = if is_limited { floor_of(&totals) } else { 0 };

            let (mut table, mut shown) = (StackTable::default(), vec![ROOT as u32; totals.len()]);
            for row in all.rows().filter(|&row| totals[row] > 0 || floor == 0) {
                let parent = all.parent(row);
                let frame =
                    if totals[row] >= floor { all.frame(row) } else { Callee::Other.to_frame() };
                let frame = (totals[parent] >= floor).then_some(frame);
                shown[row] = table.add(shown[parent] as StackRow, frame) as u32;
            }

            let mut sums = Map::<_, (Option<SiteId>, u64)>::default();
            for (key, weight) in self.weights() {
                let site = profile.last_located(profile.tree.sites_from_leaf(key.row()));
                let module =
                    site.and_then(|site| profile.sites.get(site).code).map(|(module, _)| module);
                let key = TreeKey { row: shown[rows[key.row()] as usize], ..key };
                let (_, sum) = sums.entry((key, module)).or_insert((site, 0));
                *sum = sum.saturating_add(weight);
            }
            let weights = sums.into_iter().map(|((key, _), (site, weight))| (key, site, weight));
            FunctionStacks { table, weights: weights.collect(), floor }
        })
    }
}

/// The least weight that leaves at most [`MAX_COUNTED_FRAMES`] of the frames with these totals.
fn floor_of(totals: &[u64]) -> u64 {
    let mut totals = totals.iter().copied().filter(|&total| total > 0).collect_vec();
    match totals.len().checked_sub(MAX_COUNTED_FRAMES + 1) {
        Some(index) => totals.select_nth_unstable(index).1.saturating_add(1),
        None => 0,
    }
}
