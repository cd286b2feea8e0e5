//! Assembles a file's [`CodeMap`], merging the unwind rules of all sources in order of trust.

use std::ops::Range;

use itertools::Itertools;
use qperf_format::code_map::{CodeMap, Endless, EntryPoint, Linkage};
use qperf_format::rule::Entry;
use qperf_format::section::Section;

use super::analysis::CodeAnalysis;
use super::table::RuleTable;
use super::{cfi, derive, exidx, orc};
use crate::files::{Binary, Symbol, marked_sections};

/// Sections that are fewer than this many bytes apart have only padding between them.
const LONGEST_PADDING: u64 = 64;

/// All that the plugin needs to recognize the code of `binary` and to unwind through it.
pub fn code_map(binary: &Binary) -> CodeMap {
    let symbols = binary.symbols();
    let function_starts = symbols.symbols.iter().map(|symbol| symbol.start).collect();
    let map = CodeMap { sections: marked_sections(binary), function_starts, ..CodeMap::default() };
    let orc = orc::rules(binary, &map, &symbols).unwrap_or_default();
    let (cfi, exidx) = (cfi::rules(binary, &map, &orc), exidx::rules(binary, &map));
    let boundaries = [cfi.boundaries, exidx.boundaries].concat();
    let analysis = CodeAnalysis::new(binary, &map, &symbols, [&orc, &cfi.table], boundaries);
    let derived = derive::rules(&analysis, &cfi.table);
    let layers = [&derived, &cfi.table, &exidx.table];
    let (rows, rules) = layers.into_iter().fold(orc, RuleTable::over).into_rows();
    let starts_of = |is_wanted: fn(&Symbol) -> bool| {
        symbols.symbols.iter().filter(|it| is_wanted(it)).map(|it| it.start).collect()
    };
    CodeMap {
        piece_starts: starts_of(Symbol::is_piece),
        helper_starts: starts_of(|it| it.is_helper() || it.is_return_thunk()),
        thunks: thunks(&analysis),
        endless: endless(&analysis),
        linkage: binary.linkage(),
        sections: joined(map.sections, binary.linkage()),
        jumped_to: jumped_to(&analysis),
        entry_point: entry_point(&analysis),
        last_calls: analysis.calls.last_calls(),
        helper_uses: analysis.calls.helper_uses(&analysis.helpers),
        helper_jumps: analysis.calls.helper_jumps(&analysis.helpers),
        // Linux's own rules unwind through its traps, which are too frequent to record each one.
        may_hide_traps: analysis.returns_from_traps && !binary.is_linux_kernel(),
        rows,
        rules,
        ..map
    }
}

/// The functions that never return, and whose link register may be lost or stale. Linux saves it in
/// every function, and starts its tasks in assembly that says so.
fn endless(CodeAnalysis { binary, endless, calls, .. }: &CodeAnalysis) -> Vec<Endless> {
    if binary.arch().link.is_none() || binary.is_linux_kernel() {
        return Vec::new();
    }
    let all = endless.iter().map(|&(start, drops_link)| Endless {
        start,
        drops_link,
        is_called: calls.targets.contains(&start),
    });
    all.filter(|it| it.start != binary.entry() && (it.drops_link || !it.is_called)).collect()
}

/// The thunks that have a symbol, and the retpolines inside functions that those functions call.
fn thunks(CodeAnalysis { symbols, retpolines, calls, .. }: &CodeAnalysis) -> Vec<Range<u64>> {
    let named = symbols.symbols.iter().filter(|it| it.is_thunk()).map(|it| it.start..it.end);
    let is_inline = |it: &&Range<u64>| {
        calls.targets.contains(&it.start)
            && symbols.at(it.start).is_none_or(|symbol| !symbol.is_thunk())
    };
    named.chain(retpolines.iter().filter(is_inline).cloned()).sorted_by_key(|it| it.start).collect()
}

/// The functions that are never called directly, and look like trap handlers or roots of stacks.
fn jumped_to(analysis: &CodeAnalysis) -> Vec<(u64, Entry)> {
    // Other files call into a library or a kernel module, so its uncalled functions are not roots.
    let has_roots = !analysis.binary.needs_loader();
    let is_plausible = |&(start, entry): &(u64, Entry)| {
        (has_roots || entry != Entry::Root) && !analysis.calls.targets.contains(&start)
    };
    analysis.jumped_to.iter().copied().filter(is_plausible).collect()
}

fn entry_point(CodeAnalysis { binary, symbols, calls, .. }: &CodeAnalysis) -> Option<EntryPoint> {
    let start = Some(binary.entry()).filter(|&it| it != 0 || binary.linkage() == Linkage::Fixed)?;
    let end = symbols.at(start).filter(|symbol| symbol.start == start)?.end;
    Some(EntryPoint { function: start..end, is_called: calls.targets.contains(&start) })
}

/// Joins adjacent sections, which are loaded together, so that a section too small to recognize,
/// such as the PLT, is known by the code beside it.
pub fn joined(sections: Vec<Section>, linkage: Linkage) -> Vec<Section> {
    if linkage == Linkage::Unlinked {
        return sections;
    }
    let shift = |section: &Section| section.load_address.wrapping_sub(section.address);
    let mut joined = Vec::<Section>::new();
    for next in sections {
        let continues = |last: &&mut Section| {
            next.address.wrapping_sub(last.end()) < LONGEST_PADDING && shift(last) == shift(&next)
        };
        let Some(last) = joined.last_mut().filter(continues) else {
            joined.push(next);
            continue;
        };
        let padding = last.end()..next.address;
        last.bytes.resize((next.address - last.address) as usize, 0);
        last.bytes.extend(&next.bytes);
        last.mark_patchable(padding);
        for (index, address) in next.addresses().enumerate() {
            if next.is_patchable(index) {
                last.mark_patchable(address..address + 1);
            }
        }
    }
    joined
}
