//! Makes the [`Work`] of one phase of one run.

use std::collections::BTreeMap;

use super::figures::{Calls, Counts, Function, INTERRUPTS, ROOTS, Work};
use crate::compare::lines::digest;
use crate::query::{Origin, Profile, View};

impl Work {
    /// Gives `None` unless the view has instructions that were counted with their stacks. The
    /// digests come from the `whole` run's profile, which reads them once for all its benchmarks.
    pub(in crate::compare) fn of(view: &View, whole: &Profile) -> Option<Self> {
        let (waiting, profile) = (view.waiting()?, view.profile);
        let (own, edges) = view.work();
        let (digests, one) = (whole.digests(), |value| Counts::of([value]));
        let name = |function| profile.sites.full_name(function).to_owned();
        let mut functions =
            BTreeMap::from([INTERRUPTS, ROOTS].map(|it| (it.to_owned(), Function::default())));
        for (id, work) in own {
            let [entries, own, rounds] = [work.entries, work.own as f64, work.rounds].map(one);
            functions.insert(
                name(id),
                Function {
                    code: digests.of_function(&name(id)),
                    entries,
                    own,
                    rounds,
                    ..Function::default()
                },
            );
        }
        for ((origin, callee), edge) in edges {
            let (caller, code, source) = match origin {
                Origin::Site(site) => {
                    let frames = &profile.sites.get(site).frames;
                    let id = frames[0].function;
                    (name(id), digests.of_function(&name(id)), frames[frames.len() - 1].source)
                }
                Origin::Interrupts => (INTERRUPTS.into(), 0, None),
                Origin::Roots => (ROOTS.into(), 0, None),
            };
            let text = source
                .and_then(|(file, line)| profile.model.quotes().get(profile.file(file), line));
            let caller =
                functions.entry(caller).or_insert_with(|| Function { code, ..Function::default() });
            let calls = caller
                .callees
                .entry(name(callee))
                .or_default()
                .entry(digest(text.unwrap_or_default()));
            calls
                .or_default()
                .add(&Calls { sites: 1, count: one(edge.calls), work: one(edge.work as f64) }, 1.0);
        }
        let (total, waiting) = (one((view.total() - waiting) as f64), one(waiting as f64));
        let amounts = one(view.units().map_or(0.0, |it| it.amount as f64));
        Some(Self {
            runs: 1,
            total,
            waiting,
            amounts,
            layout: digests.layout,
            paced: None,
            functions,
        })
    }
}
