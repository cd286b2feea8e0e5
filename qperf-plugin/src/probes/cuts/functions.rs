//! Records a mark at the entry of each function at which a phase starts or stops.

use std::collections::HashMap;
use std::sync::Mutex;

use qperf_format::recording::MarkKind;
use qperf_format::settings::MarkedFunction;

use crate::lane::{Clock, Marks};
use crate::probes::probe::{Probe, Translation};
use crate::qemu::{Callback, Vcpu};
use crate::sync::lock;

pub struct MarkedFunctions {
    functions: &'static [MarkedFunction],
    clock: &'static Clock,
    marks: &'static Marks,
    /// What was recorded for each function, by its name.
    histories: Mutex<HashMap<&'static str, History>>,
}

#[derive(Default)]
struct History {
    /// The entries that were recorded.
    entries: u64,
    /// The console's length and the number of marks, just after the last of them.
    progress: (u64, u64),
}

impl MarkedFunctions {
    pub fn new(
        functions: &'static [MarkedFunction],
        clock: &'static Clock,
        marks: &'static Marks,
    ) -> Self {
        Self { functions, clock, marks, histories: Mutex::default() }
    }
}

impl Probe for MarkedFunctions {
    fn attach(&'static self, translation: &Translation) {
        for &(index, function) in &translation.marked {
            let entry = OnEntry { probe: self, function: &self.functions[function] };
            translation.block.instruction(index).call(entry);
        }
    }
}

struct OnEntry {
    probe: &'static MarkedFunctions,
    function: &'static MarkedFunction,
}

impl Callback for OnEntry {
    /// A hot function would flood the recording, so only an entry that could end a phase is marked:
    /// the first two, and the first after the console or the marks have moved on.
    fn run(&self, vcpu: &Vcpu) {
        let MarkedFunctions { clock, marks, histories, .. } = self.probe;
        let MarkedFunction { name, once, .. } = self.function;
        let progress = || (clock.console.length(), clock.marks());
        let mut histories = lock(histories);
        let history = histories.entry(name).or_default();
        if history.entries == 0 || !once && (history.entries == 1 || progress() != history.progress)
        {
            marks.record(vcpu, MarkKind::Function, name.clone());
            *history = History { entries: history.entries + 1, progress: progress() };
        }
    }
}
