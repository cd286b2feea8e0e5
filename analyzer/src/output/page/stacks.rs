//! Puts a profile's samples and counts into the page's data.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use itertools::Itertools;
use qperf_format::arch::Mode;
use rustc_hash::{FxHashMap, FxHashSet};

use super::data::{Calls, CountedPhase, Data, SampleContext};
use crate::model::{Listing, SiteId};
use crate::output::viewers::cpu_name;
use crate::query::{Callee, Profile, Selection, View};
use crate::support::{OTHER, ROOT, StackRow, intern};
use crate::window::Phase;

/// Adds one event's stacks to the page's table of stacks.
pub struct Nodes<'a> {
    profile: &'a Profile,
    listing: &'a Listing,
    cpus: Vec<Option<u32>>,
    /// The page's frames for each site that was already seen.
    frames: FxHashMap<SiteId, Vec<u32>>,
}

impl<'a> Nodes<'a> {
    pub fn new(profile: &'a Profile, listing: &'a Listing) -> Self {
        let counted = profile.tree.weights.iter().map(|(key, _)| key.cpu);
        let cpus = counted.chain(profile.samples.iter().map(|(key, _)| key.cpu)).dedup();
        let cpus = BTreeSet::from_iter(cpus).into_iter().collect();
        Self { profile, listing, cpus, frames: FxHashMap::default() }
    }

    pub fn add_samples(&mut self, data: &mut Data, whole: &View) {
        let profile = self.profile;
        data.cpus = self.cpus.iter().map(|&cpu| cpu_name(cpu)).collect();
        let focused: FxHashSet<_> =
            profile.view(Selection::Focus).samples.iter().map(|(key, _)| key.stack).collect();

        let mut known = FxHashMap::default();
        let (mut micros, mut line) = (0, 0);
        for (tick, task) in whole.ticks() {
            let key = tick.key;
            let (context, node) = *known.entry((key, task)).or_insert_with(|| {
                let sites = profile.sites_of(key.stack);
                let context = SampleContext {
                    is_focused: focused.contains(&key.stack),
                    ..self.context(data, key.phase.name(), (key.cpu, key.mode, task), sites)
                };
                let root = root(data, whole.group(key));
                (data.contexts.insert_full(context).0, self.node(&mut data.calls, root, sites))
            });
            let samples = &mut data.samples;
            samples.micros.push(tick.micros - micros);
            samples.console_line.push(i64::from(tick.line) - line);
            samples.context.push(context);
            samples.node.push(node);
            samples.weight.push(tick.amount.weight);
            (micros, line) = (tick.micros, tick.line.into());
        }
    }

    /// Adds a view's counts by instruction. They have no callers, so each node is a child of the root.
    pub fn add_counts(&mut self, data: &mut Data, view: &View) {
        let Some(exact) = view.counts() else { return };
        let mut sums = BTreeMap::new();
        for count in exact {
            let module =
                intern(&mut data.modules, &*self.profile.module_label([count.site].into_iter()));
            let node = self.node(&mut data.calls, ROOT, &[count.site]);
            let (weight, entries) =
                sums.entry((phase_name(view, count.phase), module, node)).or_insert((0, Some(0)));
            *weight += count.count;
            if self.profile.sites.get(count.site).is_entry {
                *entries = entries.zip(count.entries).map(|(sum, more)| sum + more);
            }
        }
        let counts = data.counts.get_or_insert_default();
        for ((phase, module, node), (weight, entries)) in sums {
            counts.phase.push(phase);
            counts.module.push(module);
            counts.node.push(node);
            counts.weight.push(weight);
            counts.entries.extend(view.has_entries().then_some(entries));
        }
    }

    /// Adds a view's counted stacks, with the totals of its functions, lines, instructions and calls.
    pub fn add_counted_stacks(&mut self, data: &mut Data, view: &View) {
        let (profile, stacks) = (self.profile, view.function_stacks());
        let (mut counted, mut known) =
            (data.counted.take().unwrap_or_default(), FxHashMap::default());
        for &(key, site, weight) in &stacks.weights {
            let place = (key.cpu, key.mode, key.task);
            let context = SampleContext {
                is_focused: view.selection == Selection::Focus,
                ..self.context(data, phase_name(view, key.phase), place, site.as_slice())
            };
            let root = root(data, view.group_name(key.cpu, key.mode, key.task, site.into_iter()));
            let add = |above, row| {
                *known.entry((above, row)).or_insert_with(|| {
                    let frame = match Callee::of_frame(stacks.table.frame(row)) {
                        Callee::Function { id, is_inlined } => {
                            data.calls.frame(profile.sites.label(id), None, is_inlined, None)
                        }
                        Callee::Other => data.calls.named(OTHER),
                    };
                    data.calls.nodes.add(above, [frame])
                })
            };
            counted.node.push(stacks.table.path(key.row()).into_iter().fold(root, add));
            counted.context.push(data.contexts.insert_full(context).0);
            counted.weight.push(weight);
        }

        let (mut totals, calls) = (self.beneath(&mut data.calls, view), &mut data.calls);
        let mut named = |function| calls.named(profile.sites.label(function));
        totals.extend(view.costs().iter().map(|(function, cost)| (named(*function), cost.total)));
        let waited = view.costs().iter().filter(|(_, cost)| cost.waiting > 0);
        let waiting = waited.map(|(function, cost)| (named(*function), cost.waiting)).collect();
        let pairs = view.function_pairs(Some).into_iter().sorted_unstable();
        let pairs = pairs.map(|((caller, callee), (weight, calls))| {
            (named(caller), named(callee), weight, calls)
        });
        let (name, floor, calls) = (view.selection.name(), stacks.floor, pairs.collect());
        counted.phases.push(CountedPhase { name, floor, totals, waiting, calls });
        data.counted = Some(counted);
    }

    /// The cost beneath the calls of each source line and listed instruction. A line's frame has no
    /// instruction, and an instruction's frame has no line.
    fn beneath(&self, calls: &mut Calls, view: &View) -> Vec<(u32, u64)> {
        let (Profile { sites, tree, .. }, mut known) = (self.profile, FxHashMap::default());
        let frames_of = |row| {
            let frames = tree.caller(row).map(|id| {
                let site = sites.get(id);
                let make = || {
                    let instruction = site.code.and_then(|code| self.listing.find(code));
                    let places = site.frames.iter().flat_map(|frame| {
                        let line = frame.source.map(|(file, line)| (self.profile.file(file), line));
                        [(frame.function, line, None), (frame.function, None, instruction)]
                    });
                    let places = places
                        .filter(|(_, line, instruction)| line.is_some() || instruction.is_some());
                    Rc::<[_]>::from_iter(
                        places.map(|(id, line, at)| calls.frame(sites.label(id), line, true, at)),
                    )
                };
                known.entry(id).or_insert_with(make).clone()
            });
            frames.into_iter().flat_map(|frames| (0..frames.len()).map(move |index| frames[index]))
        };
        tree.totals_by(view.totals(), frames_of).into_iter().sorted_unstable().collect()
    }

    fn context(
        &self,
        data: &mut Data,
        phase: &str,
        (cpu, mode, task): (Option<u32>, Mode, Option<u32>),
        sites: &[SiteId],
    ) -> SampleContext {
        SampleContext {
            phase: phase.into(),
            cpu: self.cpus.partition_point(|&it| it < cpu),
            task: intern(&mut data.tasks, &*self.profile.raw().places.task_label(task)),
            module: intern(
                &mut data.modules,
                &*self.profile.module_label(sites.iter().rev().copied()),
            ),
            mode: mode.name(),
            ..SampleContext::default()
        }
    }

    fn node(&mut self, calls: &mut Calls, root: StackRow, sites: &[SiteId]) -> StackRow {
        let (profile, listing) = (self.profile, self.listing);
        sites.iter().fold(root, |node, &id| {
            let frames = self.frames.entry(id).or_insert_with(|| {
                let site = profile.sites.get(id);
                let instruction = site.code.and_then(|code| listing.find(code));
                Vec::from_iter(site.frames.iter().enumerate().map(|(depth, frame)| {
                    let source = frame.source.map(|(file, line)| (profile.file(file), line));
                    calls.frame(profile.sites.label(frame.function), source, depth > 0, instruction)
                }))
            });
            calls.nodes.add(node, frames.iter().copied())
        })
    }
}

/// The node of a stack's group, if stacks are grouped.
fn root(data: &mut Data, group: Option<String>) -> StackRow {
    data.is_grouped |= group.is_some();
    let frame = group.map(|name| data.calls.named(&name));
    data.calls.nodes.add(ROOT, frame)
}

/// What is counted in the focus stands apart from the phases, like a phase of its own.
fn phase_name(view: &View, phase: Phase) -> &'static str {
    if view.selection == Selection::Focus { view.selection.name() } else { phase.name() }
}
