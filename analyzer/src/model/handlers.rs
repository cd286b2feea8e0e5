//! Names the keys of a traced dispatcher after the handlers that it chose for them, so that a table
//! of system calls has names beside its numbers.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::names::Names;
use crate::raw::RawProfile;
use crate::support::printable;

/// The handler for each traced function's index and key, where there is one.
pub fn handlers(raw: &RawProfile, names: &Names) -> BTreeMap<(u8, u64), String> {
    let Some(spans) = &raw.spans else { return BTreeMap::new() };
    let functions_of = |&stack: &u32| {
        let sites = raw.places.stacks[stack as usize]
            .places
            .iter()
            .map(|&it| &names.sites[names.site_of(it) as usize]);
        sites.flat_map(|site| &site.frames).map(|frame| frame.function)
    };
    let callees = spans.callees.iter().map(|(&key, stacks)| {
        let functions = stacks.iter().flat_map(functions_of).unique();
        (key, Vec::from_iter(functions.map(|it| names.functions[it as usize].text(true))))
    });
    let mut found = BTreeMap::new();
    for dispatcher in callees.collect_vec().chunk_by(|(one, _), (other, _)| one.0 == other.0) {
        let chosen = choose(&Vec::from_iter(dispatcher.iter().map(|(_, callees)| &callees[..])));
        let named = dispatcher
            .iter()
            .zip(chosen)
            .filter_map(|((key, _), name)| Some((*key, printable(name?).into_owned())));
        found.extend(named);
    }
    found
}

/// For each key's callees, the first that is named like a system call, or else the first that no other
/// key has. A function for which most keys have neither is no dispatcher.
fn choose<'a>(keys: &[&'a [String]]) -> Vec<Option<&'a str>> {
    let users = keys.iter().flat_map(|callees| *callees).counts();
    let handler = |callees: &&'a [String]| {
        let is_named_so = |name: &&String| {
            is_system_call(name) && (keys.len() < 3 || 2 * users[name] <= keys.len())
        };
        let is_own = |name: &&String| keys.len() > 1 && users[name] == 1;
        callees.iter().find(is_named_so).or_else(|| callees.iter().find(is_own)).map(String::as_str)
    };
    let mut chosen = Vec::from_iter(keys.iter().map(handler));
    if 2 * chosen.iter().flatten().count() <= keys.len() {
        chosen.fill(None);
    }
    chosen
}

fn is_system_call(path: &str) -> bool {
    regex::regex!(r"(^|_|::)sys_\w+$").is_match(path) && !path.ends_with("sys_call")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dispatcher_has_handlers() {
        let cases: [(&[&str], &[Option<&str>]); 4] = [
            (&["x64_sys_call __x64_sys_read ksys_read"], &[Some("__x64_sys_read")]),
            (&["current on_open lock", "current on_close"], &[Some("on_open"), Some("on_close")]),
            (
                &["sys_enter fs::sys_a", "sys_enter fs::sys_b", "sys_enter other"],
                &[Some("fs::sys_a"), Some("fs::sys_b"), Some("other")],
            ),
            (&["take refill", "take", "take"], &[None; 3]),
        ];
        for (keys, expected) in cases {
            let keys = Vec::from_iter(
                keys.iter().map(|it| Vec::from_iter(it.split(' ').map(String::from))),
            );
            assert_eq!(choose(&Vec::from_iter(keys.iter().map(Vec::as_slice))), expected);
        }
    }
}
