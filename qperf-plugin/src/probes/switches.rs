//! Watches the functions that switch tasks, such as xv6's `swtch`. Samples that are still waiting
//! for their task belong to the task that is about to be switched out.

use std::collections::HashMap;
use std::sync::Mutex;

use qperf_format::recording::Task;
use qperf_format::tasks::TaskPlan;

use super::probe::{Probe, Translation};
use crate::guest::{Machine, Point};
use crate::qemu::Vcpu;
use crate::sampling::{Sampler, Samplers};
use crate::sync::lock;

pub struct Switches {
    samplers: &'static Samplers,
    plan: &'static TaskPlan,
    numbers: Mutex<TaskNumbers>,
}

/// Tells tasks apart in a kernel whose tasks cannot be read: each task comes back with the stack
/// pointer that it left with. Tasks are numbered in the order in which they first switch.
#[derive(Default)]
struct TaskNumbers {
    /// The tasks that are switched out, by stack pointer.
    left: HashMap<u64, u64>,
    /// By vCPU, the task that a switch returned to. A new task starts without such a return.
    running: HashMap<u32, u64>,
    count: u64,
}

impl Switches {
    pub fn new(samplers: &'static Samplers, plan: &'static TaskPlan) -> Self {
        Self { samplers, plan, numbers: Mutex::default() }
    }

    /// The task that runs on a vCPU, if tasks are numbered. A task that has never switched gets its
    /// number now.
    pub fn running(&self, cpu: u32) -> Option<Task> {
        self.plan.reading.is_none().then(|| {
            let mut numbers = lock(&self.numbers);
            let id = numbers.running.get(&cpu).copied().unwrap_or_else(|| numbers.new_task());
            numbers.running.insert(cpu, id);
            numbered(id)
        })
    }

    /// Called at the entry of a function that switches.
    fn leave(&self, sampler: &mut Sampler, point: &Point, vcpu: &Vcpu) {
        if self.plan.reading.is_none() {
            let Some((cpu, sp)) = self.position(sampler, vcpu) else { return };
            let mut numbers = lock(&self.numbers);
            let id = numbers.running.remove(&cpu).unwrap_or_else(|| numbers.new_task());
            numbers.left.insert(sp, id);
            sampler.tasks.leave(cpu, Some(numbered(id)));
        } else if sampler.tasks.need_switches()
            && let Some(cpu) = sampler.cpu(vcpu)
        {
            let task = sampler.tasks.has_waiting(cpu).then(|| sampler.read_task(point, vcpu, cpu));
            sampler.tasks.leave(cpu, task.flatten());
        }
    }

    /// Called where a function that switches returns, in a kernel whose tasks cannot be read.
    fn resume(&self, sampler: &mut Sampler, vcpu: &Vcpu) {
        let Some((cpu, sp)) = self.position(sampler, vcpu) else { return };
        let mut numbers = lock(&self.numbers);
        let id = numbers.left.remove(&sp).unwrap_or_else(|| numbers.new_task());
        numbers.running.insert(cpu, id);
        sampler.tasks.resume(cpu, numbered(id));
    }

    /// The vCPU's number and its stack pointer.
    fn position(&self, sampler: &mut Sampler, vcpu: &Vcpu) -> Option<(u32, u64)> {
        let arch = self.samplers.guest.arch;
        sampler.cpu(vcpu).zip(sampler.machine(vcpu).general(arch, arch.sp))
    }
}

impl TaskNumbers {
    fn new_task(&mut self) -> u64 {
        self.count += 1;
        self.count
    }
}

fn numbered(id: u64) -> Task {
    Task::Observed { id: Some(id), name: String::new(), address_space: None }
}

impl Probe for Switches {
    fn attach(&'static self, Translation { block, origin, .. }: &Translation) {
        if self.plan.switches.iter().all(|&switch| origin.is_user_code_far_from(switch)) {
            return;
        }
        for (index, _) in origin.find(self.plan.switches.iter().copied()) {
            let point = Point::new(block, index);
            let leave = self.samplers.callback(move |it, vcpu| self.leave(it, &point, vcpu));
            block.instruction(index).call(leave);
        }
        for (index, _) in origin.find(self.plan.returns.iter().copied()) {
            block.instruction(index).call(self.samplers.callback(|it, vcpu| self.resume(it, vcpu)));
        }
    }

    /// Samples that are still waiting need the next switch to learn their task.
    fn stays_while_disabled(&self) -> bool {
        let mut is_awaited = false;
        self.samplers.each(|sampler| is_awaited |= sampler.tasks.has_any_waiting());
        is_awaited
    }

    fn on_enabled(&self) {
        self.samplers.each(|sampler| {
            sampler.name_waiting(|_| None);
            sampler.tasks.forget();
        });
        lock(&self.numbers).running.clear();
    }

    fn finish(&self) {
        self.samplers.each(|sampler| sampler.name_waiting(|cpu| self.running(cpu)));
    }
}
