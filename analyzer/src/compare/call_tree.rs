//! Prunes stacks down to their heavy frames, and writes the result as the outline that a baseline
//! stores. An outline has a line for each frame: its depth, the weight that ends in it, and its name.

use crate::support::{OTHER, ROOT, StackRow, Stacks};

/// The size limit of an outline in folded form, which can be far larger than the outline itself.
const MAX_FOLDED_BYTES: usize = 256 << 20;

/// For each row of `sides[side]`, the total weight of that call path in the base and in the new run.
pub fn paired_totals(sides: [&Stacks; 2], side: usize) -> Vec<[u64; 2]> {
    let (own, totals) = (sides[side], sides.map(Stacks::totals));
    let mut rows = vec![[Some(ROOT); 2]];
    for row in own.table.rows() {
        let parents = rows[own.table.parent(row)];
        rows.push([0, 1].map(|it| sides[it].find(parents[it]?, own.name(row))));
    }
    rows.iter().map(|rows| [0, 1].map(|it| rows[it].map_or(0, |row| totals[it][row]))).collect()
}

/// Replaces each stack's first frame that `is_kept` rejects, and all that the frame calls, by `[other]`.
pub fn pruned(stacks: &Stacks, is_kept: impl Fn(StackRow) -> bool) -> Stacks {
    let mut pruned = Stacks::default();
    for (&leaf, &weight) in stacks.weights.iter().filter(|it| *it.1 > 0) {
        let path = stacks.table.path(leaf);
        let kept = path.iter().take_while(|&&it| stacks.name(it) != OTHER && is_kept(it)).count();
        let names = path[..kept].iter().map(|&row| stacks.name(row));
        pruned.add(names.chain((kept < path.len()).then_some(OTHER)), weight);
    }
    pruned
}

/// The outline of the frames that weigh at least `floor`.
pub fn to_outline(stacks: &Stacks, floor: u64) -> String {
    let totals = stacks.totals();
    let kept = pruned(stacks, |row| totals[row] >= floor);
    let rows = kept.depth_first(|_| ()).into_iter().filter(|&(row, _)| row != ROOT);
    rows.map(|(row, depth)| format!("{} {} {}\n", depth - 1, kept.weight(row), kept.name(row)))
        .collect()
}

/// Parses an outline, or gives `None` if it is damaged.
pub fn of_outline(text: &str) -> Option<Stacks> {
    let (mut stacks, mut path, mut bytes) = (Stacks::default(), Vec::new(), 0);
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (depth, rest) = line.split_once(' ')?;
        let (weight, name) = rest.split_once(' ').unwrap_or((rest, ""));
        path.truncate(depth.parse().ok().filter(|&depth| depth <= path.len())?);
        path.push(name);
        if let weight @ 1.. = weight.parse().ok()? {
            bytes += path.iter().map(|name| name.len() + 1).sum::<usize>();
            if bytes > MAX_FOLDED_BYTES {
                return None;
            }
            stacks.add(path.iter().copied(), weight);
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
        let outline = to_outline(
            &Stacks::from_folded(&stacks.map(|(stack, it)| (stack.into(), it)).into()),
            10,
        );
        assert_eq!(
            outline,
            "0 1 [other]\n0 5 m\n1 4 [other]\n1 0 a\n2 3 [other]\n2 60 x\n1 20 a b\n"
        );
        let read = of_outline(&outline).unwrap();
        assert_eq!((read["m;a;x"], read.totals()[ROOT]), (60, 93));
        assert_eq!(to_outline(&read, 10), outline);
        assert_eq!([of_outline("1 5 m"), of_outline("0 x m")], [None, None]);
    }
}
