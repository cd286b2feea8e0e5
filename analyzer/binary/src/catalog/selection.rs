//! Leaves duplicates out of the catalog. A build tree has the same code in object files, in
//! preliminary links and in stripped copies, and code that matches several files is ambiguous.

use std::cell::LazyCell;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::summary::{CodeSummary, FileKind, content_hash, name_keys};
use crate::files::Binary;

/// For each file, whether to use it. `named` has the files that the user gave, the kernel first.
pub fn select(files: &[&CodeSummary], named: &[Binary]) -> Vec<bool> {
    let named_content =
        FxHashSet::from_iter(named.iter().filter(|it| !it.is_linux_kernel()).map(content_hash));
    let named_names = LazyCell::new(|| Vec::from_iter(named.iter().map(name_keys)));
    let linked_names = LazyCell::new(|| {
        let linked = files.iter().filter(|it| it.kind != FileKind::Object).map(|it| &it.names);
        FxHashSet::from_iter(linked.chain(&*named_names).flatten().copied())
    });
    let is_needed = |file: &CodeSummary| match file.kind {
        _ if named_content.contains(&file.content) => false,
        FileKind::Linux => false,
        FileKind::Fixed => {
            !named_names.first().is_some_and(|kernel| is_preliminary_link(&file.names, kernel))
        }
        // An object is an intermediate file if half of its names are also in linked files.
        FileKind::Object => {
            2 * file.names.iter().filter(|it| linked_names.contains(it)).count() < file.names.len()
        }
        FileKind::Movable => true,
    };
    let needed = (0..files.len()).filter(|&index| is_needed(files[index]));
    let by_content = needed.into_group_map_by(|&index| files[index].content);
    // Of files with equal content, use the one with most names, and any that has a name it lacks.
    let mut is_used = vec![false; files.len()];
    for mut copies in by_content.into_values() {
        copies.sort_by_key(|&it| std::cmp::Reverse((files[it].names.len(), files[it].has_dwarf)));
        is_used[copies[0]] = true;
        for &copy in &copies[1..] {
            is_used[copy] =
                count_common(&files[copy].names, &files[copies[0]].names) < files[copy].names.len();
        }
    }
    is_used
}

/// Whether a file shares 90% of its names with the kernel, as Zephyr's preliminary links do.
fn is_preliminary_link(names: &[u32], kernel: &[u32]) -> bool {
    const FEWEST_NAMES: usize = 50;
    kernel.len() >= FEWEST_NAMES
        && 10 * count_common(names, kernel) >= 9 * names.len().max(kernel.len())
}

fn count_common(names: &[u32], sorted: &[u32]) -> usize {
    names.iter().filter(|name| sorted.binary_search(name).is_ok()).count()
}
