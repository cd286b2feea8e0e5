//! The guest's hooks, known by the no-op that each starts with.

use std::collections::BTreeMap;
use std::sync::Mutex;

use qperf_format::arch::{Arch, Hook};
use qperf_format::recording::{Counter, MarkKind, Task};

use crate::machine::{LiveMachine, Machine};
use crate::marks;
use crate::output::Output;
use crate::profiler::{Profiler, lock};
use crate::qemu::{Block, Callback, Vcpu};

const MAX_NAME_BYTES: u64 = 128;
const MAX_COUNTERS: usize = 1024;

pub fn instrument(profiler: &'static Profiler, block: &Block) {
    let second_is =
        |rest: &[u8]| block.len() > 1 && block.instruction(1).with_bytes(|second| second == rest);
    let found = block.instruction(0).with_bytes(|first| {
        let mut hooks = profiler.settings.arch.hooks.iter();
        hooks.find(|(_, signature)| {
            signature
                .strip_prefix(first)
                .is_some_and(|rest| rest.is_empty() || !first.is_empty() && second_is(rest))
        })
    });
    if let Some(&(hook, _)) = found {
        block.instruction(0).call(HookCall { profiler, hook });
    }
}

struct HookCall {
    profiler: &'static Profiler,
    hook: Hook,
}

impl Callback for HookCall {
    fn run(&self, vcpu: &Vcpu) {
        let profiler = self.profiler;
        let (arch, lane) = (profiler.settings.arch, profiler.vcpus.lane(vcpu));
        let registers = &profiler.with_sampler(lane, |sampler| sampler.registers.clone());
        let machine = &LiveMachine { vcpu, registers, host_page: None };
        let name =
            |first_argument| text_argument(arch, machine, first_argument).unwrap_or_default();
        match self.hook {
            Hook::WorkloadStart => {
                marks::set(profiler, vcpu, MarkKind::WorkloadStart, String::new())
            }
            Hook::WorkloadStop => marks::set(profiler, vcpu, MarkKind::WorkloadStop, String::new()),
            Hook::Mark => marks::set(profiler, vcpu, MarkKind::Named, name(0)),
            Hook::TaskSwitch => {
                let Some(id) = machine.argument(arch, 0) else { return };
                profiler.with_sampler(lane, |sampler| {
                    sampler.switch_task(profiler, machine, Task::Stated { id, name: name(1) })
                });
            }
            Hook::Counter => {
                if let Some((name, amount)) =
                    text_argument(arch, machine, 0).zip(machine.argument(arch, 2))
                {
                    profiler.guest_counters.add(name, amount);
                }
            }
        }
    }
}

/// The text that a pointer argument and the length after it describe.
fn text_argument(arch: &Arch, machine: &impl Machine, index: usize) -> Option<String> {
    let pointer = machine.argument(arch, index)?;
    let mut text = vec![0; machine.argument(arch, index + 1)?.min(MAX_NAME_BYTES) as usize];
    let in_first_page = (arch.page_size - pointer % arch.page_size).min(text.len() as u64);
    let (head, tail) = text.split_at_mut(in_first_page as usize);
    let is_read = machine.read(pointer, head)
        && (tail.is_empty() || machine.read(pointer.wrapping_add(in_first_page), tail));
    is_read.then(|| String::from_utf8_lossy(&text).into_owned())
}

/// Each counter's total, and whether that is still to be written.
#[derive(Default)]
pub struct GuestCounters(Mutex<BTreeMap<String, (u64, bool)>>);

impl GuestCounters {
    fn add(&self, name: String, amount: u64) {
        let mut counters = lock(&self.0);
        if counters.len() < MAX_COUNTERS || counters.contains_key(&name) {
            let counter = counters.entry(name).or_default();
            *counter = (counter.0.saturating_add(amount), true);
        }
    }

    pub fn flush(&self, output: &Output) {
        for (name, (total, is_unwritten)) in
            lock(&self.0).iter_mut().filter(|(_, counter)| counter.1)
        {
            *is_unwritten = !output.append(&Counter { name: name.clone(), total: *total }.chunk());
        }
    }
}
