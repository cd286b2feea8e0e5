//! Puts a profile's samples and counts into the page's data.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::data::{Calls, Counts, Data, SampleContext};
use crate::model::{Listing, SiteId};
use crate::output::viewers::cpu_name;
use crate::query::{Profile, Selection, View};
use crate::support::{ROOT, StackRow, intern};

/// Adds one event's stacks to the page's table of stacks.
pub struct Nodes<'a> {
    profile: &'a Profile,
    listing: &'a Listing,
    /// The page's frames for each site that was already seen.
    frames: FxHashMap<SiteId, Vec<u32>>,
}

impl<'a> Nodes<'a> {
    pub fn new(profile: &'a Profile, listing: &'a Listing) -> Self {
        Self { profile, listing, frames: FxHashMap::default() }
    }

    pub fn add_samples(&mut self, data: &mut Data, whole: &View) {
        let profile = self.profile;
        let cpus =
            Vec::from_iter(BTreeSet::from_iter(whole.samples.iter().map(|(key, _)| key.cpu)));
        data.cpus = cpus.iter().map(|&cpu| cpu_name(cpu)).collect();
        let focused: FxHashSet<_> =
            profile.view(Selection::Focus).samples.iter().map(|(key, _)| key.stack).collect();

        let mut known = FxHashMap::default();
        let (mut micros, mut line) = (0, 0);
        for (tick, task) in whole.ticks() {
            let key = tick.key;
            let (context, node) = *known.entry((key, task)).or_insert_with(|| {
                let task = profile.raw().places.task_label(task);
                let sites = profile.sites_of(key.stack);
                let context = SampleContext {
                    phase: key.phase.name().into(),
                    cpu: cpus.partition_point(|&cpu| cpu < key.cpu),
                    task: intern(&mut data.tasks, &*task),
                    module: intern(&mut data.modules, &*profile.module_label(sites)),
                    mode: key.mode.name(),
                    is_focused: focused.contains(&key.stack),
                    is_base: false,
                };
                let group = whole.group(key).map(|name| data.calls.named(&name));
                data.is_grouped |= group.is_some();
                let root = data.calls.nodes.add(ROOT, group);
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

    /// Adds the counts of `--exact`. They have no callers, so each node is a child of the root.
    pub fn add_counts(&mut self, data: &mut Data, whole: &View) {
        let Some(exact) = whole.counts() else { return };
        let mut sums = BTreeMap::new();
        for count in exact {
            let module = intern(&mut data.modules, &*self.profile.module_label(&[count.site]));
            let node = self.node(&mut data.calls, ROOT, &[count.site]);
            let (weight, entries) = sums.entry((count.phase, module, node)).or_insert((0, Some(0)));
            *weight += count.count;
            if self.profile.sites.get(count.site).is_entry {
                *entries = entries.zip(count.entries).map(|(sum, more)| sum + more);
            }
        }
        let counts: &mut Counts = data.counts.insert(Counts::default());
        for ((phase, module, node), (weight, entries)) in sums {
            counts.phase.push(phase.name());
            counts.module.push(module);
            counts.node.push(node);
            counts.weight.push(weight);
            counts.entries.extend(whole.has_entries().then_some(entries));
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
