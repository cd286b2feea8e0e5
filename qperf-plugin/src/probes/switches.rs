//! Watches the functions that switch tasks. What ran since the last switch belongs to the task that
//! is about to leave.

use std::collections::HashMap;
use std::sync::Mutex;

use qperf_format::recording::Task;
use qperf_format::tasks::TaskPlan;

use super::probe::{Probe, Translation};
use crate::guest::{Machine, Point};
use crate::lane::{Lane, Lanes};
use crate::qemu::{Callback, Vcpu};
use crate::sync::lock;

pub struct Switches {
    lanes: &'static Lanes,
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
    pub fn new(lanes: &'static Lanes, plan: &'static TaskPlan) -> Self {
        Self { lanes, plan, stacks: Mutex::default() }
    }

    /// The vCPU's number and its stack pointer.
    fn position(&self, lane: &mut Lane, vcpu: &Vcpu) -> Option<(u32, u64)> {
        let arch = self.lanes.guest.arch;
        lane.cpu(vcpu).zip(lane.machine(vcpu).general(arch, arch.sp))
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
    fn stays_at_rest(&self) -> bool {
        let mut is_awaited = false;
        self.lanes.each(|lane| is_awaited |= lane.awaits_task());
        is_awaited
    }

    fn wake(&self) {
        self.lanes.each(Lane::forget_tasks);
        lock(&self.stacks).running.clear();
    }

    fn finish(&self) {
        // A task that has never switched has no number yet.
        if self.plan.reading.is_none() {
            self.lanes
                .each(|lane| lane.name_waiting(|| Some(numbered(lock(&self.stacks).new_task()))));
        }
    }
}

struct OnEntry {
    probe: &'static Switches,
    point: Point,
}

impl Callback for OnEntry {
    fn run(&self, vcpu: &Vcpu) {
        self.probe.lanes.with(vcpu, |lane| {
            if self.probe.plan.reading.is_some() {
                return lane.read_leaving_task(&self.point, vcpu);
            }
            let Some((cpu, sp)) = self.probe.position(lane, vcpu) else { return };
            let mut stacks = lock(&self.probe.stacks);
            let id = stacks.running.remove(&cpu).unwrap_or_else(|| stacks.new_task());
            stacks.left.insert(sp, id);
            lane.leave_task(cpu, Some(numbered(id)));
        });
    }
}

struct OnReturn(&'static Switches);

impl Callback for OnReturn {
    fn run(&self, vcpu: &Vcpu) {
        self.0.lanes.with(vcpu, |lane| {
            let Some((cpu, sp)) = self.0.position(lane, vcpu) else { return };
            let mut stacks = lock(&self.0.stacks);
            let id = stacks.left.remove(&sp).unwrap_or_else(|| stacks.new_task());
            stacks.running.insert(cpu, id);
            lane.resume_task(cpu, numbered(id));
        });
    }
}
