//! Handles the guest's hooks: empty functions that the guest calls to mark its workload or a
//! benchmark, add to a counter or name the task that runs.

use std::collections::BTreeMap;
use std::sync::Mutex;

use qperf_format::arch::{Arch, Hook};
use qperf_format::recording::{Counter, MarkKind, Task};

use super::probe::{Probe, Translation};
use crate::guest::Machine;
use crate::qemu::Vcpu;
use crate::sampling::{Marks, Samplers};
use crate::sync::lock;

const MAX_NAME_BYTES: u64 = 128;
const MAX_COUNTERS: usize = 1024;

pub struct Hooks {
    samplers: &'static Samplers,
    marks: &'static Marks,
    /// By name, each counter's total, and whether the total has changed since it was last written.
    counters: Mutex<BTreeMap<String, (u64, bool)>>,
}

impl Hooks {
    pub fn new(samplers: &'static Samplers, marks: &'static Marks) -> Self {
        Self { samplers, marks, counters: Mutex::default() }
    }

    fn on_hook(&self, hook: Hook, vcpu: &Vcpu) {
        let (samplers, arch) = (self.samplers, self.samplers.guest.arch);
        let number = |index| samplers.with(vcpu, |it| it.machine(vcpu).argument(arch, index));
        let text = |index| samplers.with(vcpu, |it| text_argument(arch, &it.machine(vcpu), index));
        let mark = |kind, name| self.marks.record(vcpu, kind, name);
        match hook {
            Hook::WorkloadStart => mark(MarkKind::WorkloadStart, String::new()),
            Hook::WorkloadStop => mark(MarkKind::WorkloadStop, String::new()),
            Hook::Mark => mark(MarkKind::Named, text(0).unwrap_or_default()),
            Hook::BenchStart => mark(MarkKind::BenchStart, text(0).unwrap_or_default()),
            Hook::BenchStop => {
                let (unit, amount) = (text(0).unwrap_or_default(), number(2).unwrap_or(0));
                self.marks.record_amount(vcpu, MarkKind::BenchStop, unit, amount);
            }
            Hook::TaskSwitch => {
                let Some(id) = number(0) else { return };
                let task = Task::Stated { id, name: text(1).unwrap_or_default() };
                samplers.with(vcpu, |it| it.cpu(vcpu).map(|cpu| it.tasks.set_stated(cpu, task)));
            }
            Hook::Counter => {
                if let Some((name, amount)) = text(0).zip(number(2)) {
                    self.count(name, amount);
                }
            }
        }
    }

    fn count(&self, name: String, amount: u64) {
        let mut counters = lock(&self.counters);
        if counters.len() < MAX_COUNTERS || counters.contains_key(&name) {
            let counter = counters.entry(name).or_default();
            *counter = (counter.0.saturating_add(amount), true);
        }
    }
}

impl Probe for Hooks {
    fn attach(&'static self, translation: &Translation) {
        if let Some(hook) = translation.hook() {
            translation.block.instruction(0).call(move |vcpu: &Vcpu| self.on_hook(hook, vcpu));
        }
    }

    fn stays_while_disabled(&self) -> bool {
        true
    }

    fn flush(&self) {
        let mut counters = lock(&self.counters);
        for (name, (total, is_unwritten)) in counters.iter_mut().filter(|(_, counter)| counter.1) {
            let counter = Counter { name: name.clone(), total: *total };
            *is_unwritten = !self.samplers.output.append(&counter.chunk());
        }
    }
}

/// Reads the text whose address is the argument at `index`, and whose length is the next argument.
fn text_argument(arch: &Arch, machine: &impl Machine, index: usize) -> Option<String> {
    let pointer = machine.argument(arch, index)?;
    let mut text = vec![0; machine.argument(arch, index + 1)?.min(MAX_NAME_BYTES) as usize];
    let is_read = machine.read_across_pages(arch, pointer, &mut text);
    is_read.then(|| String::from_utf8_lossy(&text).into_owned())
}
