//! The calling-context tree: a node for each call path. All threads and tasks share one tree.
//!
//! Three rules bound the tree. A chain of tail calls has each function once. Deep recursion is folded.
//! And past [`MAX_PATHS`], a new path is merged into its parent.

use std::iter;

use qperf_format::address::{Code, Location, RunningAddress};
use qperf_format::arch::Mode;
use qperf_format::recording::{CallPath, MAX_PATHS, PathId, Paths, Transfer, WalkEnd};

use super::segments::{Place, SymbolKind};
use crate::hash::QuickMap;

/// After this many recursive calls, a path no longer tells apart the lines that make the next one.
/// A function that calls itself from two lines would otherwise double the tree at each level.
const RECURSIONS_BY_LINE: u8 = 8;
const PATHS_PER_RECORD: usize = 100_000;
/// Stands for any site: one in code of no module, or one of a folded recursion.
const ANYWHERE: Location = Location::Unknown(RunningAddress(0));

/// A move into a function.
#[derive(Clone, Copy)]
pub struct Entered {
    /// The path that the function runs in.
    pub path: PathId,
    /// The path whose last step was taken. It differs from `path` where a rule folds the tree.
    pub by: PathId,
}

/// How a path ends. Very many paths share each of these, which keeps their nodes small.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Root(WalkEnd),
    From { transfer: Transfer, site: Location, mode: Mode, is_helper: bool },
}

/// An index into the tree's steps.
type StepId = u32;

/// Numbers a function, in the order in which steps first led to it.
type FunctionId = u32;

#[derive(Clone, Copy)]
struct Node {
    parent: Option<PathId>,
    step: StepId,
    function: FunctionId,
    /// The node that this one is folded into, which is itself for most.
    body: PathId,
    depth: u16,
    recursions: u8,
}

#[derive(Default)]
pub struct PathTree {
    nodes: Vec<Node>,
    /// Each node by its parent and its step. A root has [`PathId::MAX`] for a parent.
    ids: QuickMap<(PathId, StepId), PathId>,
    /// Each step, with the function that it leads to.
    steps: Vec<(Step, Option<Code>, FunctionId)>,
    step_ids: QuickMap<(Step, Option<Code>), StepId>,
    function_ids: QuickMap<Option<Code>, FunctionId>,
    /// Recursion that is deeper than this is folded.
    max_depth: u16,
    written: usize,
}

impl PathTree {
    /// The first path is that of all code in a run whose calls are not followed.
    pub const FLAT: PathId = 0;

    pub fn new(max_depth: u32) -> Self {
        let mut tree = Self { max_depth: max_depth as u16, ..Self::default() };
        tree.root(WalkEnd::NotWalked, None);
        tree
    }

    pub fn root(&mut self, end: WalkEnd, function: Option<Code>) -> PathId {
        let step = self.step(Step::Root(end), function);
        self.child(None, step)
    }

    /// The path on which control goes from `site`, in the function of the path `from`, to `to`.
    pub fn enter(&mut self, from: PathId, transfer: Transfer, site: Place, to: &Place) -> Entered {
        let (location, mode) =
            (if site.function.is_some() { site.location } else { ANYWHERE }, site.mode);
        let (parent, transfer, site) = match self.last_step(from) {
            // What a helper does is done by the instruction that led to the helper.
            (Some(parent), Step::From { transfer: first, site, is_helper: true, .. }) => {
                (parent, if transfer == Transfer::TailCall { first } else { transfer }, site)
            }
            _ => (from, transfer, location),
        };
        let is_helper = to.kind == SymbolKind::Helper && transfer != Transfer::Trap;
        let from_site = |site| Step::From { transfer, site, mode, is_helper };
        let step = self.step(from_site(site), to.function);
        if self.nodes.len() >= MAX_PATHS && !self.ids.contains_key(&(parent, step)) {
            // Calls are still counted, on a path that has only their last step.
            let flat = self.merged(Self::FLAT);
            return Entered { by: self.child(Some(flat), step), path: self.merged(parent) };
        }
        let known = self.nodes.len();
        let by = self.child(Some(parent), step);
        if by as usize == known && !is_helper {
            self.fold(by, parent, transfer, from_site(ANYWHERE));
        }
        Entered { path: self.node(by).body, by }
    }

    /// The path of `function`, if that is the function of `path` or reached it by tail calls alone.
    pub fn in_same_frame(&self, path: PathId, function: Option<Code>) -> Option<PathId> {
        let jumper = |&id: &PathId| match self.last_step(id) {
            (parent, Step::From { transfer: Transfer::TailCall, .. }) => parent,
            _ => None,
        };
        iter::successors(Some(path), jumper).find(|&id| self.function(id) == function)
    }

    /// The outermost function of a path.
    pub fn root_function(&self, path: PathId) -> Option<Code> {
        self.function(iter::successors(Some(path), |&id| self.node(id).parent).last()?)
    }

    /// Why a path has no more callers.
    pub fn end(&self, path: PathId) -> WalkEnd {
        match self.last_step(path) {
            (_, Step::Root(end)) => end,
            (parent, Step::From { .. }) => self.end(parent.unwrap_or(Self::FLAT)),
        }
    }

    /// The paths that were added since the last call.
    pub fn take_new(&mut self) -> Vec<Paths> {
        let (first, end) =
            (std::mem::replace(&mut self.written, self.nodes.len()), self.nodes.len());
        let record = |first: usize| {
            let ids = first as PathId..end.min(first + PATHS_PER_RECORD) as PathId;
            Paths { first: ids.start, paths: ids.map(|id| self.path(id)).collect() }
        };
        (first..end).step_by(PATHS_PER_RECORD).map(record).collect()
    }

    fn path(&self, id: PathId) -> CallPath {
        match self.last_step(id) {
            (_, Step::Root(end)) => CallPath::Root(end),
            (parent, Step::From { transfer, site, mode, is_helper }) => {
                let transfer = if is_helper { Transfer::Helper } else { transfer };
                CallPath::Step { parent: parent.unwrap_or(Self::FLAT), transfer, site, mode }
            }
        }
    }

    /// Folds a new node into an older one, if its function is on the path already and a rule says so.
    /// `from_anywhere` is the node's step without its site.
    fn fold(&mut self, id: PathId, parent: PathId, transfer: Transfer, from_anywhere: Step) {
        let (Node { function, depth, recursions, .. }, code) = (*self.node(id), self.function(id));
        let mut ancestors = iter::successors(Some(parent), |&id| self.node(id).parent);
        let Some(earlier) = ancestors.find(|&id| self.node(id).function == function) else {
            return;
        };
        let jumper = (transfer == Transfer::TailCall).then(|| self.in_same_frame(parent, code));
        let body = match jumper.flatten() {
            Some(jumper) => jumper,
            None if depth >= self.max_depth => earlier,
            None if recursions < RECURSIONS_BY_LINE || code.is_none() => id,
            None => {
                let step = self.step(from_anywhere, code);
                *self.ids.entry((parent, step)).or_insert(id)
            }
        };
        let node = &mut self.nodes[id as usize];
        (node.body, node.recursions) = (body, recursions.saturating_add(1));
    }

    fn merged(&mut self, parent: PathId) -> PathId {
        if let (_, Step::From { transfer: Transfer::Merged, .. }) = self.last_step(parent) {
            return parent;
        }
        let site = self.function(parent).map_or(ANYWHERE, Location::Known);
        let step =
            Step::From { transfer: Transfer::Merged, site, mode: Mode::Unknown, is_helper: false };
        let step = self.step(step, None);
        self.child(Some(parent), step)
    }

    /// Finds or adds the node that this step leads to.
    fn child(&mut self, parent: Option<PathId>, step: StepId) -> PathId {
        *self.ids.entry((parent.unwrap_or(PathId::MAX), step)).or_insert_with(|| {
            let (body, function) = (self.nodes.len() as PathId, self.steps[step as usize].2);
            let above = parent.map(|id| self.nodes[id as usize]);
            let (depth, recursions) =
                above.map_or((0, 0), |it| (it.depth.saturating_add(1), it.recursions));
            self.nodes.push(Node { parent, step, function, body, depth, recursions });
            body
        })
    }

    fn step(&mut self, step: Step, function: Option<Code>) -> StepId {
        *self.step_ids.entry((step, function)).or_insert_with(|| {
            let next = self.function_ids.len() as FunctionId;
            self.steps.push((step, function, *self.function_ids.entry(function).or_insert(next)));
            self.steps.len() as StepId - 1
        })
    }

    /// A path's parent, and the step from there.
    fn last_step(&self, id: PathId) -> (Option<PathId>, Step) {
        (self.node(id).parent, self.steps[self.node(id).step as usize].0)
    }

    fn function(&self, id: PathId) -> Option<Code> {
        self.steps[self.node(id).step as usize].1
    }

    fn node(&self, id: PathId) -> &Node {
        &self.nodes[id as usize]
    }
}

#[cfg(test)]
mod tests {
    use qperf_format::address::{LinkedAddress, ModuleId};

    use super::*;

    fn place(function: u64, offset: u64) -> Place {
        let code = |address| Code { module: ModuleId(0), address: LinkedAddress(address) };
        let (location, function) = (Location::Known(code(function + offset)), Some(code(function)));
        Place { location, mode: Mode::Kernel, function, kind: SymbolKind::Function }
    }

    /// Makes every call of a program in which each function calls the next from two places.
    fn call_all(tree: &mut PathTree, path: PathId, function: u64, depth: u32, step: u64) {
        for site in if depth > 0 { 1..3 } else { 0..0 } {
            let callee = place(function + step, 0);
            let entered = tree.enter(path, Transfer::Call, place(function, site), &callee);
            call_all(tree, entered.path, function + step, depth - 1, step);
        }
    }

    fn paths_after(depth: u32, step: u64) -> Vec<CallPath> {
        let mut tree = PathTree::new(256);
        let root = tree.root(WalkEnd::Root, place(0, 0).function);
        call_all(&mut tree, root, 0, depth, step);
        tree.take_new().into_iter().flat_map(|it| it.paths).collect()
    }

    #[test]
    fn recursion_from_two_lines_stops_doubling_the_tree() {
        assert_eq!(paths_after(18, 0).len() - paths_after(17, 0).len(), 2 << RECURSIONS_BY_LINE);
    }

    #[test]
    fn paths_past_the_limit_are_merged() {
        let paths = paths_after(21, 16);
        let is_merged =
            |path: &CallPath| matches!(path, CallPath::Step { transfer: Transfer::Merged, .. });
        assert!(
            paths[MAX_PATHS..].iter().any(is_merged) && !paths[..MAX_PATHS].iter().any(is_merged)
        );
        assert!(paths.len() < MAX_PATHS + 100, "{}", paths.len());
    }
}
