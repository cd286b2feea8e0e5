//! Leaves duplicates out of the catalog. A build tree has the same code many times: as objects, as
//! trial links, and stripped. Functions that match in several files would get ambiguous names.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::summary::{CodeSummary, FileKind, content_hash, name_keys};
use crate::files::Binary;

/// For each file, whether to use it beside the files that the user `named`, kernel first.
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
            !named_names.first().is_some_and(|kernel| is_trial_link(&file.names, kernel))
        }
        // An object is a step of a build if half of its names are also in linked files.
        FileKind::Object => {
            2 * file.names.iter().filter(|it| linked_names.contains(it)).count() < file.names.len()
        }
        FileKind::Movable => true,
    };
    let mut by_content = FxHashMap::<_, Vec<_>>::default();
    for (index, file) in files.iter().enumerate().filter(|(_, file)| is_needed(file)) {
        by_content.entry(file.content).or_default().push(index);
    }
    // Of files with equal content, the one with most names is used, and any with other names too.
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

/// Whether a file has nine tenths of the kernel's names. Zephyr leaves several such trial links.
fn is_trial_link(names: &[u32], kernel: &[u32]) -> bool {
    const FEWEST_NAMES: usize = 50;
    kernel.len() >= FEWEST_NAMES
        && 10 * count_common(names, kernel) >= 9 * names.len().max(kernel.len())
}

fn count_common(names: &[u32], sorted: &[u32]) -> usize {
    names.iter().filter(|name| sorted.binary_search(name).is_ok()).count()
}
