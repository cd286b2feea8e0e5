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

struct Node {
    path: CallPath,
    function: Option<Code>,
    /// The node that this one is folded into, which is itself for most.
    body: PathId,
    /// For a helper, whether a call or a jump led to it.
    transfer: Option<Transfer>,
    depth: u16,
    recursions: u8,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Root(WalkEnd, Option<Code>),
    Step { parent: PathId, transfer: Transfer, site: Location, function: Option<Code> },
    Merged(PathId),
}

pub struct PathTree {
    nodes: Vec<Node>,
    ids: QuickMap<Key, PathId>,
    /// Recursion that is deeper than this is folded.
    max_depth: u16,
    written: usize,
}

impl PathTree {
    /// The first path is that of all code in a run whose calls are not followed.
    pub const FLAT: PathId = 0;

    pub fn new(max_depth: u32) -> Self {
        let max_depth = max_depth as u16;
        let mut tree = Self { nodes: Vec::new(), ids: QuickMap::default(), max_depth, written: 0 };
        tree.root(WalkEnd::NotWalked, None);
        tree
    }

    pub fn root(&mut self, end: WalkEnd, function: Option<Code>) -> PathId {
        let key = Key::Root(end, function);
        self.ids.get(&key).copied().unwrap_or_else(|| self.add(key, CallPath::Root(end), function))
    }

    /// The path on which control goes from `site`, in the function of the path `from`, to `to`.
    pub fn enter(&mut self, from: PathId, transfer: Transfer, site: Place, to: &Place) -> Entered {
        let site =
            if site.function.is_some() { site } else { Place { location: ANYWHERE, ..site } };
        let (parent, transfer, site) = match self.node(from) {
            // What a helper does is done by the instruction that led to the helper.
            &Node {
                path: CallPath::Step { parent, site: location, .. },
                transfer: Some(first),
                ..
            } => {
                let transfer = if transfer == Transfer::TailCall { first } else { transfer };
                (parent, transfer, Place { location, ..site })
            }
            _ => (from, transfer, site),
        };
        let key =
            |parent| Key::Step { parent, transfer, site: site.location, function: to.function };
        if let Some(&by) = self.ids.get(&key(parent)) {
            return Entered { path: self.node(by).body, by };
        }
        let is_helper = to.kind == SymbolKind::Helper && transfer != Transfer::Trap;
        let shown = if is_helper { Transfer::Helper } else { transfer };
        let step = |parent| CallPath::Step {
            parent,
            transfer: shown,
            site: site.location,
            mode: site.mode,
        };
        if self.nodes.len() >= MAX_PATHS {
            // Calls are still counted, on a path that has only their last step.
            let flat = self.merged(Self::FLAT);
            let by = self.ids.get(&key(flat)).copied();
            let by = by.unwrap_or_else(|| self.add(key(flat), step(flat), to.function));
            return Entered { path: self.merged(parent), by };
        }
        let by = self.add(key(parent), step(parent), to.function);
        match is_helper {
            true => self.nodes[by as usize].transfer = Some(transfer),
            false => self.fold(by, parent, transfer),
        }
        Entered { path: self.node(by).body, by }
    }

    /// The path of `function`, if that is the function of `path` or reached it by tail calls alone.
    pub fn in_same_frame(&self, path: PathId, function: Option<Code>) -> Option<PathId> {
        let jumper = |&id: &PathId| match *self.node(id) {
            Node { path: CallPath::Step { parent, transfer: Transfer::TailCall, .. }, .. }
            | Node {
                path: CallPath::Step { parent, .. },
                transfer: Some(Transfer::TailCall),
                ..
            } => Some(parent),
            _ => None,
        };
        iter::successors(Some(path), jumper).find(|&id| self.node(id).function == function)
    }

    /// The paths that were added since the last call.
    pub fn take_new(&mut self) -> Vec<Paths> {
        let first = std::mem::replace(&mut self.written, self.nodes.len());
        let parts =
            self.nodes[first..].chunks(PATHS_PER_RECORD).zip((first..).step_by(PATHS_PER_RECORD));
        let record = |(nodes, first): (&[Node], usize)| Paths {
            first: first as PathId,
            paths: nodes.iter().map(|node| node.path).collect(),
        };
        parts.map(record).collect()
    }

    /// Folds a new node into an older one, if its function is on the path already and a rule says so.
    fn fold(&mut self, id: PathId, parent: PathId, transfer: Transfer) {
        let Node { function, depth, recursions, .. } = *self.node(id);
        let mut ancestors = iter::successors(Some(parent), |&id| self.node(id).path.parent());
        let Some(earlier) = ancestors.find(|&id| self.node(id).function == function) else {
            return;
        };
        let jumper = (transfer == Transfer::TailCall).then(|| self.in_same_frame(parent, function));
        let body = match jumper.flatten() {
            Some(jumper) => jumper,
            None if depth >= self.max_depth => earlier,
            None if recursions < RECURSIONS_BY_LINE || function.is_none() => id,
            None => *self
                .ids
                .entry(Key::Step { parent, transfer, site: ANYWHERE, function })
                .or_insert(id),
        };
        let node = &mut self.nodes[id as usize];
        (node.body, node.recursions) = (body, recursions.saturating_add(1));
    }

    fn merged(&mut self, parent: PathId) -> PathId {
        match (self.node(parent).path, self.ids.get(&Key::Merged(parent))) {
            (CallPath::Step { transfer: Transfer::Merged, .. }, _) => parent,
            (_, Some(&id)) => id,
            (_, None) => {
                let (transfer, mode) = (Transfer::Merged, Mode::Unknown);
                let site = self.node(parent).function.map_or(ANYWHERE, Location::Known);
                self.add(Key::Merged(parent), CallPath::Step { parent, transfer, site, mode }, None)
            }
        }
    }

    fn add(&mut self, key: Key, path: CallPath, function: Option<Code>) -> PathId {
        let (id, parent) = (self.nodes.len() as PathId, path.parent().map(|id| self.node(id)));
        let (depth, recursions) =
            parent.map_or((0, 0), |it| (it.depth.saturating_add(1), it.recursions));
        self.nodes.push(Node { path, function, body: id, transfer: None, depth, recursions });
        self.ids.insert(key, id);
        id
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
        tree.nodes.iter().map(|node| node.path).collect()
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
