//! Names locks after the variables that hold them.

use std::collections::BTreeSet;

use qperf_binary::demangle;
use qperf_format::code_map::Linkage;
use rustc_hash::FxHashMap;

use super::modules::Modules;
use crate::raw::RawProfile;
use crate::support::printable;

/// By running address. A lock that is in no variable, or may be in several, has no name.
pub fn lock_names(raw: &RawProfile, modules: &Modules) -> FxHashMap<u64, String> {
    let rows = raw.spans.iter().flat_map(|spans| spans.rows.all.keys());
    let addresses = BTreeSet::from_iter(rows.filter(|it| !it.is_call()).filter_map(|it| it.key));
    let mut names = FxHashMap::<u64, BTreeSet<String>>::default();
    for module in
        modules.0.iter().filter(|it| !addresses.is_empty() && it.has_run && !it.is_shared())
    {
        // A loader puts an object's data where it likes.
        let Some(binary) = module.binary.as_ref().filter(|it| it.linkage() != Linkage::Unlinked)
        else {
            continue;
        };
        let variables = binary.variables();
        for placement in raw.placements.iter().filter(|it| Some(it.module) == module.id) {
            for &address in &addresses {
                let name =
                    variables.at(address.wrapping_sub(placement.offset)).map(|found| match found {
                        (name, 0) => demangle(name),
                        (name, offset) => format!("{}+{offset:#x}", demangle(name)),
                    });
                names
                    .entry(address)
                    .or_default()
                    .extend(name.map(|it| printable(&it).into_owned()));
            }
        }
    }
    let only = |(address, mut names): (u64, BTreeSet<_>)| {
        Some((address, names.pop_first().filter(|_| names.is_empty())?))
    };
    names.into_iter().filter_map(only).collect()
}
