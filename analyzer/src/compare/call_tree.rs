//! The stacks of two sides as one tree, and its cutting down to what a baseline keeps.

use std::collections::BTreeMap;

use crate::support::Table;

/// Stands on a frame for those of its calls that were too small to keep.
pub const OTHER: &str = "[other]";

/// The most that a stored tree may unfold to.
const MAX_FOLDED_BYTES: usize = 256 << 20;

pub type Stacks = BTreeMap<String, u64>;

/// Nodes count from 0, and each comes after its parent.
pub struct CallTree<'a> {
    nodes: Table<(Option<usize>, &'a str)>,
    /// For each node and side, the weight of the stacks that pass through it.
    pub totals: Vec<[u64; 2]>,
    /// The same for those that end in it.
    pub ends: Vec<[u64; 2]>,
}

impl<'a> CallTree<'a> {
    pub fn new(sides: [&'a Stacks; 2]) -> Self {
        let mut tree = Self { nodes: Table::default(), totals: Vec::new(), ends: Vec::new() };
        for (side, stacks) in sides.into_iter().enumerate() {
            for (stack, &weight) in stacks {
                let leaf = stack.split(';').fold(None, |parent, name| {
                    let (node, is_new) = tree.nodes.insert_full((parent, name));
                    tree.totals.extend(is_new.then_some([0; 2]));
                    tree.totals[node][side] = tree.totals[node][side].saturating_add(weight);
                    Some(node)
                });
                tree.ends.resize(tree.totals.len(), [0; 2]);
                leaf.into_iter().for_each(|leaf| tree.ends[leaf][side] = weight);
            }
        }
        tree
    }

    pub fn name(&self, node: usize) -> &'a str {
        self.nodes[node].1
    }

    pub fn parent(&self, node: usize) -> Option<usize> {
        self.nodes[node].0
    }

    pub fn find(&self, parent: Option<usize>, name: &'a str) -> Option<usize> {
        self.nodes.get_index_of(&(parent, name))
    }

    /// The nodes from the root down to this one.
    pub fn path(&self, node: usize) -> Vec<usize> {
        let mut path = Vec::from_iter(std::iter::successors(Some(node), |&it| self.parent(it)));
        path.reverse();
        path
    }

    /// Each side's stacks, cut off at the first frame whose totals `is_kept` rejects.
    pub fn pruned(&self, is_kept: impl Fn([u64; 2]) -> bool) -> [Stacks; 2] {
        let (mut sides, mut kept) = ([Stacks::new(), Stacks::new()], Vec::new());
        let folded = |node: Option<usize>, last: Option<&str>| {
            let path = node.into_iter().flat_map(|node| self.path(node));
            Vec::from_iter(path.map(|it| self.name(it)).chain(last)).join(";")
        };
        for (node, (&totals, &ends)) in self.totals.iter().zip(&self.ends).enumerate() {
            let is_reached = self.parent(node).is_none_or(|parent| kept[parent]);
            kept.push(is_reached && self.name(node) != OTHER && is_kept(totals));
            let (stack, weights) = match kept[node] {
                true if ends != [0; 2] => (folded(Some(node), None), ends),
                false if is_reached => (folded(self.parent(node), Some(OTHER)), totals),
                _ => continue,
            };
            for (stacks, weight) in sides.iter_mut().zip(weights).filter(|it| it.1 > 0) {
                let sum = stacks.entry(stack.clone()).or_default();
                *sum = sum.saturating_add(weight);
            }
        }
        sides
    }
}

/// The stacks down to the frames that weigh `floor`. Each frame has a line: its depth, the weight that
/// ends in it, and its name.
pub fn to_outline(stacks: &Stacks, floor: u64) -> String {
    let [pruned, _] = CallTree::new([stacks, &Stacks::new()]).pruned(|[weight, _]| weight >= floor);
    let mut paths = Vec::from_iter(pruned.iter().map(|it| (Vec::from_iter(it.0.split(';')), it.1)));
    paths.sort();
    let (mut text, mut previous) = (String::new(), &[][..]);
    for (path, weight) in &paths {
        let shared = path.iter().zip(previous).take_while(|(one, other)| one == other).count();
        for (depth, name) in path.iter().enumerate().skip(shared) {
            let ending = if depth + 1 == path.len() { **weight } else { 0 };
            text += &format!("{depth} {ending} {name}\n");
        }
        previous = path;
    }
    text
}

pub fn of_outline(text: &str) -> Option<Stacks> {
    let (mut stacks, mut path, mut bytes) = (Stacks::new(), Vec::new(), 0);
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (depth, rest) = line.split_once(' ')?;
        let (weight, name) = rest.split_once(' ').unwrap_or((rest, ""));
        path.truncate(depth.parse().ok().filter(|&depth| depth <= path.len())?);
        path.push(name);
        if let weight @ 1.. = weight.parse().ok()? {
            let stack = path.join(";");
            bytes = Some(bytes + stack.len()).filter(|&bytes| bytes <= MAX_FOLDED_BYTES)?;
            stacks.insert(stack, weight);
        }
    }
    Some(stacks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_keeps_the_heavy_paths_and_the_total() {
        let stacks = [("m", 5), ("m;a;x", 60), ("m;a;y", 3), ("m;a b", 20), ("m;c;z", 4), ("n", 1)];
        let outline = to_outline(&stacks.map(|(stack, it)| (stack.into(), it)).into(), 10);
        assert_eq!(
            outline,
            "0 1 [other]\n0 5 m\n1 4 [other]\n1 0 a\n2 3 [other]\n2 60 x\n1 20 a b\n"
        );
        let read = of_outline(&outline).unwrap();
        assert_eq!((read["m;a;x"], read.values().sum::<u64>()), (60, 93));
        assert_eq!(to_outline(&read, 10), outline);
        assert_eq!([of_outline("1 5 m"), of_outline("0 x m")], [None, None]);
    }
}
