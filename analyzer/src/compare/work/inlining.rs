//! Makes functions a part of their callers, as a compiler does when it inlines them. Two sides then
//! have the same functions, even if a change renames one, splits it or has it inlined.

use std::collections::{BTreeMap, BTreeSet};

use super::figures::Work;

/// A function is small if it has less than one part in this many of the work.
const SMALL_RATIO: f64 = 5000.0;

impl Work {
    fn is_small(&self, name: &str) -> bool {
        self.functions.get(name).is_none_or(|it| it.total() * SMALL_RATIO < self.total.mean())
    }

    /// The same work, with each chosen function divided among its callers. The function's digest goes
    /// into theirs unless it is small, as a small one may run on one side only by chance.
    pub(super) fn inlined(&self, is_chosen: impl Fn(&str) -> bool) -> Self {
        let (mut functions, mut callers) =
            (self.functions.clone(), BTreeMap::<_, BTreeSet<_>>::new());
        for (caller, function) in &self.functions {
            function
                .callees
                .keys()
                .for_each(|it| _ = callers.entry(it.clone()).or_default().insert(caller));
        }
        for name in self.functions.keys().filter(|name| is_chosen(name)) {
            let Some(own_callers) = callers.remove(name) else { continue };
            let Some(callee) = functions.remove(name) else { continue };
            let works = own_callers
                .into_iter()
                .filter_map(|it| Some((it, functions.get(it)?.calls_to(name).work.mean())));
            let works = Vec::from_iter(works);
            let whole = works.iter().map(|it| it.1).sum::<f64>().max(f64::MIN_POSITIVE);
            for (caller_name, work) in works {
                let Some(caller) = functions.get_mut(caller_name) else { continue };
                caller.callees.remove(name);
                caller.own.add(&callee.own, work / whole);
                if !self.is_small(name) {
                    caller.code = caller.code.wrapping_add(callee.code);
                }
                for (further, lines) in
                    callee.callees.iter().filter(|(further, _)| *further != name)
                {
                    let known = caller.callees.entry(further.clone()).or_default();
                    lines.iter().for_each(|(&line, it)| {
                        known.entry(line).or_default().add(it, work / whole)
                    });
                    callers.entry(further.clone()).or_default().insert(caller_name);
                }
            }
        }
        Self { functions, ..self.totals_alone() }
    }
}
