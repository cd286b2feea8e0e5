//! The guest's hooks: marks, counters, and the task that runs.

use std::collections::BTreeMap;
use std::sync::Mutex;

use qperf_format::arch::{Arch, Hook};
use qperf_format::recording::{Counter, MarkKind, Task};

use super::probe::{Probe, Translation};
use crate::guest::Machine;
use crate::qemu::{Callback, Vcpu};
use crate::sampling::{Marks, Samplers};
use crate::sync::lock;

const MAX_NAME_BYTES: u64 = 128;
const MAX_COUNTERS: usize = 1024;

pub struct Hooks {
    samplers: &'static Samplers,
    marks: &'static Marks,
    /// Each of the guest's counters has its total, and whether that is still to be written.
    counters: Mutex<BTreeMap<String, (u64, bool)>>,
}

impl Hooks {
    pub fn new(samplers: &'static Samplers, marks: &'static Marks) -> Self {
        Self { samplers, marks, counters: Mutex::default() }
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
            translation.block.instruction(0).call(HookCall { probe: self, hook });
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

struct HookCall {
    probe: &'static Hooks,
    hook: Hook,
}

impl Callback for HookCall {
    fn run(&self, vcpu: &Vcpu) {
        let (samplers, arch) = (self.probe.samplers, self.probe.samplers.guest.arch);
        let number =
            |index| samplers.with(vcpu, |sampler| sampler.machine(vcpu).argument(arch, index));
        let text = |index| {
            samplers.with(vcpu, |sampler| text_argument(arch, &sampler.machine(vcpu), index))
        };
        let mark = |kind, name| self.probe.marks.record(vcpu, kind, name);
        match self.hook {
            Hook::WorkloadStart => mark(MarkKind::WorkloadStart, String::new()),
            Hook::WorkloadStop => mark(MarkKind::WorkloadStop, String::new()),
            Hook::Mark => mark(MarkKind::Named, text(0).unwrap_or_default()),
            Hook::TaskSwitch => {
                let Some(id) = number(0) else { return };
                let task = Task::Stated { id, name: text(1).unwrap_or_default() };
                samplers.with(vcpu, |sampler| sampler.switch_task(vcpu, task));
            }
            Hook::Counter => {
                if let Some((name, amount)) = text(0).zip(number(2)) {
                    self.probe.count(name, amount);
                }
            }
        }
    }
}

/// The text that a pointer argument and the length after it describe.
fn text_argument(arch: &Arch, machine: &impl Machine, index: usize) -> Option<String> {
    let pointer = machine.argument(arch, index)?;
    let mut text = vec![0; machine.argument(arch, index + 1)?.min(MAX_NAME_BYTES) as usize];
    machine
        .read_across_pages(arch, pointer, &mut text)
        .then(|| String::from_utf8_lossy(&text).into_owned())
}
