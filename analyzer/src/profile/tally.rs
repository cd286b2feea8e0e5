//! One pass over a recording, adding up equal samples.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek};

use indexmap::IndexSet;
use qperf_format::Malformed;
use qperf_format::recording::{
    Event, Placement, Reader, Record, STALLED, Sample, SampleDecoder, Summary, Task,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::exact::ExactTally;
use super::modules::Modules;
use super::sites::{SiteKey, SiteKeys};
use super::{Amount, Console, SampleKey, Stack, Tick, Timeline};
use crate::names::printable;
use crate::window::Window;
use crate::{GroupBy, Options};

/// A larger argument is an address or a negative number, and would drown every other call.
const MAX_WEIGHT: u64 = 1 << 40;

#[derive(Default)]
pub struct PhaseFacts {
    /// Samples by the nanoseconds that they took.
    pub costs: BTreeMap<u32, u64>,
    /// The host time of its first sample.
    pub first_micros: Option<u64>,
}

pub struct Tally<'a> {
    window: &'a Window,
    modules: &'a Modules,
    console: &'a Console,
    options: &'a Options,
    period: u64,
    pub sites: SiteKeys,
    pub stacks: IndexSet<Stack, FxBuildHasher>,
    pub samples: FxHashMap<SampleKey, Amount>,
    pub tasks: IndexSet<Task, FxBuildHasher>,
    /// Samples whose weight was not believed.
    pub overweight: u64,
    pub timeline: Timeline,
    pub phases: [PhaseFacts; 3],
    pub exact: ExactTally,
    pub placements: Vec<Placement>,
    pub summary: Option<Summary>,
    pub damaged_chunks: u64,
}

impl<'a> Tally<'a> {
    pub fn new(
        window: &'a Window,
        modules: &'a Modules,
        console: &'a Console,
        options: &'a Options,
        period: u64,
    ) -> Self {
        Self {
            window,
            modules,
            console,
            options,
            sites: SiteKeys::default(),
            stacks: IndexSet::default(),
            samples: FxHashMap::default(),
            tasks: IndexSet::default(),
            overweight: 0,
            period,
            timeline: Timeline::default(),
            phases: Default::default(),
            exact: ExactTally::new(window),
            placements: Vec::new(),
            summary: None,
            damaged_chunks: 0,
        }
    }

    pub fn read(&mut self, reader: &mut Reader<impl Read + Seek>) -> io::Result<()> {
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Samples(decoder) => {
                    self.damaged_chunks += u64::from(self.add_all(decoder).is_err())
                }
                Record::Event(Event::Counts(counts)) => {
                    let Self { sites, modules, exact, .. } = self;
                    exact.add(&counts, |location, mode| {
                        sites.id(SiteKey::of(location, mode, modules))
                    });
                }
                Record::Event(Event::Placement(placement)) => self.placements.push(placement),
                Record::Event(Event::Summary(summary)) => self.summary = Some(summary),
                Record::Event(Event::Mark(_)) => {}
                Record::Damaged => self.damaged_chunks += 1,
            }
        }
        self.timeline.settle();
        Ok(())
    }

    fn add_all(&mut self, mut decoder: SampleDecoder) -> Result<(), Malformed> {
        while let Some(sample) = decoder.next_sample()? {
            if self.options.includes(sample) {
                self.add(sample);
            }
        }
        Ok(())
    }

    fn add(&mut self, sample: &Sample) {
        // Whatever ran after a stall did not cause it.
        let walked = (sample.note != STALLED).then(|| {
            let frames = sample
                .stack
                .iter()
                .rev()
                .map(|&frame| SiteKey::of(frame, sample.mode, self.modules));
            SiteKey::ending(sample.end).into_iter().chain(frames)
        });
        let note = (!sample.note.is_empty()).then(|| self.sites.note(&sample.note));
        let sites = walked.into_iter().flatten().chain(note).map(|key| self.sites.id(key));
        let stack =
            self.stacks.insert_full(Stack { sites: sites.collect(), end: sample.end }).0 as u32;
        let task =
            sample.task.as_ref().filter(|_| self.options.group_by == GroupBy::Task).map(|task| {
                self.tasks
                    .get_index_of(task)
                    .unwrap_or_else(|| self.tasks.insert_full(task.clone()).0)
                    as u32
            });
        let phase = self.window.phase_at(sample.moment);
        let key = SampleKey { phase, cpu: sample.cpu, mode: sample.mode, task, stack };

        let weight =
            Some(sample.weight.unwrap_or(self.period)).filter(|&weight| weight <= MAX_WEIGHT);
        self.overweight += u64::from(weight.is_none());
        let amount = Amount { samples: 1, weight: weight.unwrap_or(0) };
        *self.samples.entry(key).or_default() += amount;
        let line = self.console.line_at(sample.moment.console);
        self.timeline.push(Tick { micros: sample.moment.micros, line, key, amount });

        let facts = &mut self.phases[phase as usize];
        *facts.costs.entry(sample.cost_nanos).or_default() += 1;
        let first = facts.first_micros.get_or_insert(u64::MAX);
        *first = sample.moment.micros.min(*first);
    }
}

pub fn task_label(task: &Task) -> String {
    match task {
        Task::Stated { id, name } => {
            printable(format!("task {id} {name}").trim_end()).replace(';', ":")
        }
        Task::AddressSpace(root) => format!("address space {root:#x}"),
    }
}
