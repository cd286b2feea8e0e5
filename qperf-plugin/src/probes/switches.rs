//! Watches the functions that switch tasks. What ran since the last switch belongs to the task that
//! is about to leave.

use std::collections::HashMap;
use std::sync::Mutex;

use qperf_format::recording::Task;
use qperf_format::tasks::TaskPlan;

use super::probe::{Probe, Translation};
use crate::guest::{Machine, Point};
use crate::qemu::{Callback, Vcpu};
use crate::sampling::{Sampler, Samplers};
use crate::sync::lock;

pub struct Switches {
    samplers: &'static Samplers,
    plan: &'static TaskPlan,
    stacks: Mutex<Stacks>,
}

/// Tells tasks apart where nothing can be read: each comes back with the stack pointer that it left
/// with. They are numbered in the order in which they first switch.
#[derive(Default)]
struct Stacks {
    /// By stack pointer, the tasks that have left.
    left: HashMap<u64, u64>,
    /// By vCPU, the task that has come back. A new one starts without a return.
    running: HashMap<u32, u64>,
    count: u64,
}

impl Switches {
    pub fn new(samplers: &'static Samplers, plan: &'static TaskPlan) -> Self {
        Self { samplers, plan, stacks: Mutex::default() }
    }

    /// The vCPU's number and its stack pointer.
    fn position(&self, sampler: &mut Sampler, vcpu: &Vcpu) -> Option<(u32, u64)> {
        let arch = self.samplers.guest.arch;
        sampler.cpu(vcpu).zip(sampler.machine(vcpu).general(arch, arch.sp))
    }
}

impl Stacks {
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
        if self.plan.switches.iter().all(|&switch| origin.is_program_beside(switch)) {
            return;
        }
        for (index, _) in origin.find(self.plan.switches.iter().copied()) {
            block.instruction(index).call(OnEntry { probe: self, point: Point::new(block, index) });
        }
        for (index, _) in origin.find(self.plan.returns.iter().copied()) {
            block.instruction(index).call(OnReturn(self));
        }
    }

    /// The last samples before a rest may need the next switch to learn their task.
    fn stays_while_disabled(&self) -> bool {
        let mut is_awaited = false;
        self.samplers.each(|sampler| is_awaited |= sampler.awaits_task());
        is_awaited
    }

    fn on_enabled(&self) {
        self.samplers.each(Sampler::forget_tasks);
        lock(&self.stacks).running.clear();
    }

    fn finish(&self) {
        // A task that has never switched has no number yet.
        if self.plan.reading.is_none() {
            self.samplers.each(|sampler| {
                sampler.name_waiting(|| Some(numbered(lock(&self.stacks).new_task())))
            });
        }
    }
}

struct OnEntry {
    probe: &'static Switches,
    point: Point,
}

impl Callback for OnEntry {
    fn run(&self, vcpu: &Vcpu) {
        self.probe.samplers.with(vcpu, |sampler| {
            if self.probe.plan.reading.is_some() {
                return sampler.read_leaving_task(&self.point, vcpu);
            }
            let Some((cpu, sp)) = self.probe.position(sampler, vcpu) else { return };
            let mut stacks = lock(&self.probe.stacks);
            let id = stacks.running.remove(&cpu).unwrap_or_else(|| stacks.new_task());
            stacks.left.insert(sp, id);
            sampler.leave_task(cpu, Some(numbered(id)));
        });
    }
}

struct OnReturn(&'static Switches);

impl Callback for OnReturn {
    fn run(&self, vcpu: &Vcpu) {
        self.0.samplers.with(vcpu, |sampler| {
            let Some((cpu, sp)) = self.0.position(sampler, vcpu) else { return };
            let mut stacks = lock(&self.0.stacks);
            let id = stacks.left.remove(&sp).unwrap_or_else(|| stacks.new_task());
            stacks.running.insert(cpu, id);
            sampler.resume_task(cpu, numbered(id));
        });
    }
}
