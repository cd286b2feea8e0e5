//! Names locks after the global variables that contain them.

use std::collections::BTreeSet;

use itertools::Itertools;
use qperf_binary::demangle;
use qperf_format::code_map::Linkage;
use rustc_hash::FxHashMap;

use super::modules::Modules;
use crate::raw::RawProfile;
use crate::support::printable;

/// Each lock's name, by run-time address. A lock has a name only if exactly one variable contains it.
pub fn lock_names(raw: &RawProfile, modules: &Modules) -> FxHashMap<u64, String> {
    let rows = raw.spans.iter().flat_map(|spans| spans.rows.all.keys());
    let addresses = BTreeSet::from_iter(rows.filter(|it| !it.is_call()).filter_map(|it| it.key));
    if addresses.is_empty() {
        return FxHashMap::default();
    }
    let mut candidates = BTreeSet::new();
    for module in modules.0.iter().filter(|it| it.has_run && !it.is_shared()) {
        // The data of an object file has no known address, because its loader chooses one.
        let linked = module.binary.as_ref().filter(|it| it.linkage() != Linkage::Unlinked);
        let Some(variables) = linked.map(|binary| binary.variables()) else { continue };
        let placements = raw.contents.placements.iter().filter(|it| Some(it.module) == module.id);
        for (placement, &address) in placements.cartesian_product(&addresses) {
            let name = match variables.at(address.wrapping_sub(placement.offset)) {
                None => continue,
                Some((name, 0)) => demangle(name),
                Some((name, offset)) => format!("{}+{offset:#x}", demangle(name)),
            };
            candidates.insert((address, printable(&name).into_owned()));
        }
    }
    let by_address = candidates.into_iter().dedup_by_with_count(|a, b| a.0 == b.0);
    by_address.filter(|(count, _)| *count == 1).map(|(_, named)| named).collect()
}
