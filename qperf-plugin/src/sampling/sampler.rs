//! Takes and buffers the samples of one sampler, whatever event asks for them.

use std::sync::Arc;
use std::time::Instant;

use qperf_format::address::{Location, Placement};
use qperf_format::arch::Mode;
use qperf_format::event::EventId;
use qperf_format::link::{SyncPoint, SyncReply};
use qperf_format::plan::Plan;
use qperf_format::recording::{Moment, Sample, SampleEncoder, Task, Value, WalkEnd};

use super::clock::Clock;
use super::identity::Identities;
use super::output::{CHUNK_BYTES, Output};
use super::returning::Returning;
use super::schedule::Schedule;
use super::tasks::Tasks;
use crate::guest::{
    Guest, Interrupted, LiveMachine, Machine, Point, RegisterSet, Unwinder, Viewpoint, fold_helpers,
};
use crate::link::SyncChannel;
use crate::qemu::Vcpu;

pub struct Sampler {
    pub index: usize,
    guest: &'static Guest,
    clock: &'static Clock,
    output: &'static Output,
    host: Option<&'static SyncChannel>,
    registers: Arc<RegisterSet>,
    identities: Identities,
    /// One for each event.
    schedules: Vec<Schedule>,
    /// The number of instructions at which the sampler's countdown reaches zero.
    alarm: u64,
    /// A number of instructions at which the polls are to run once more.
    pub extra_alarm: Option<u64>,
    tasks: Tasks,
    /// The offset at which the kernel was last seen to run.
    kernel_offset: Option<u64>,
    unwinder: Unwinder,
    /// The sample taken last.
    sample: Sample,
    is_task_known: bool,
    returning: Returning,
    encoder: SampleEncoder,
}

impl Sampler {
    pub(super) fn new(
        index: usize,
        Plan { settings, tasks, .. }: &Plan,
        guest: &'static Guest,
        clock: &'static Clock,
        output: &'static Output,
        host: Option<&'static SyncChannel>,
    ) -> Self {
        Self {
            index,
            guest,
            clock,
            output,
            host,
            registers: guest.vcpus.registers(index),
            identities: Identities::default(),
            schedules: settings.events.iter().map(|it| Schedule::new(it.period, index)).collect(),
            alarm: 0,
            extra_alarm: None,
            tasks: Tasks::new(!tasks.switches.is_empty()),
            kernel_offset: None,
            unwinder: Unwinder::new(guest.arch, settings.callchain, settings.max_depth),
            sample: Sample::default(),
            is_task_known: false,
            returning: Returning::default(),
            encoder: SampleEncoder::default(),
        }
    }

    /// The registers and memory of the sampler's running vCPU.
    pub fn machine<'a>(&'a self, vcpu: &'a Vcpu) -> LiveMachine<'a> {
        self.guest.machine(vcpu, &self.registers, None)
    }

    pub fn schedule(&mut self, event: EventId) -> &mut Schedule {
        &mut self.schedules[usize::from(event)]
    }

    /// The instructions that have run so far, or zero where they are not counted.
    pub fn instructions(&self) -> u64 {
        match self.clock.counts_instructions {
            true => self.alarm.wrapping_add(self.clock.countdowns.get(self.index)),
            false => 0,
        }
    }

    /// Makes the sampler's countdown due once this many instructions have run.
    pub fn set_alarm(&mut self, instructions: u64) {
        let remaining = self.instructions().wrapping_sub(instructions);
        self.clock.countdowns.set(self.index, remaining);
        self.alarm = instructions;
    }

    /// Makes the countdown due within so many instructions, whatever else it is set to meanwhile.
    pub fn add_alarm(&mut self, delay: u64) {
        let at = self.instructions() + delay;
        self.extra_alarm = Some(at);
        self.set_alarm(self.alarm.min(at));
    }

    pub fn moment(&self, now: Instant) -> Moment {
        self.clock.moment(now, self.instructions())
    }

    /// The running vCPU's number, if that can be told.
    pub fn cpu(&mut self, vcpu: &Vcpu) -> Option<u32> {
        if !self.guest.vcpus.share_a_thread() {
            return Some(self.index as u32);
        }
        let machine = self.guest.machine(vcpu, &self.registers, None);
        if let Some(register) = self.guest.arch.cpu_id {
            return machine.register(register)?.try_into().ok();
        }
        let host = self.host?;
        self.identities.find(self.guest.arch, &machine, |registers| {
            let SyncReply::Vcpu(number) = host.sync(&SyncPoint::Identify(registers))? else {
                return None;
            };
            number
        })
    }

    /// The same, where one wrong answer would spoil all that follows. `last` is the vCPU that ran before.
    pub fn cpu_for_certain(&mut self, vcpu: &Vcpu, last: Option<u32>) -> Option<u32> {
        if self.guest.arch.cpu_id.is_none() {
            let machine = self.guest.machine(vcpu, &self.registers, None);
            self.identities.doubt(self.guest.arch, &machine, last);
        }
        self.cpu(vcpu)
    }

    /// Whether this per-CPU base has proved to be one vCPU's alone.
    pub fn is_sure_of_base(&self, base: u64) -> bool {
        self.identities.is_sure_of(base)
    }

    pub fn switch_task(&mut self, vcpu: &Vcpu, task: Task) {
        if let Some(cpu) = self.cpu(vcpu) {
            self.tasks.state(cpu, task);
        }
    }

    pub fn resume_task(&mut self, cpu: u32, task: Task) {
        let named = self.tasks.resume(cpu, task);
        self.encode(&named);
    }

    pub fn leave_task(&mut self, cpu: u32, task: Option<Task>) {
        let named = self.tasks.leave(cpu, task);
        self.encode(&named);
    }

    /// Called at a point in the kernel just before a switch. It reads nothing unless a sample waits.
    pub fn read_leaving_task(&mut self, point: &Point, vcpu: &Vcpu) {
        let Some(cpu) = (!self.tasks.is_at_rest()).then(|| self.cpu(vcpu)).flatten() else {
            return;
        };
        let task = self.tasks.has_waiting(cpu).then(|| self.read_task(point, vcpu, cpu)).flatten();
        self.leave_task(cpu, task);
    }

    /// The task that a hook or a switch has told of.
    pub fn known_task(&self, cpu: u32) -> Option<Task> {
        self.tasks.known(Some(cpu))
    }

    /// The task that the kernel's own data has, if that can be read at this point.
    pub fn read_task(&self, point: &Point, vcpu: &Vcpu, cpu: u32) -> Option<Task> {
        let (guest, machine) = (self.guest, &self.machine(vcpu));
        let (reader, mode) = (guest.tasks.as_ref()?, machine.mode(guest.arch));
        let (pc, Location::Known(code)) = point.locate(guest, machine, mode) else { return None };
        let offset = home_offset(guest, &[Placement::of(code, pc)]).or(self.kernel_offset)?;
        let is_readable = mode != Mode::User || !reader.needs_registers();
        is_readable.then(|| reader.read(&Viewpoint { machine, mode, cpu: Some(cpu), offset }))?
    }

    pub fn awaits_task(&self) -> bool {
        self.tasks.has_any_waiting()
    }

    /// Called when switches may have gone unseen.
    pub fn forget_tasks(&mut self) {
        self.name_waiting(|| None);
        self.tasks.forget();
    }

    /// Stores the samples that wait for their task. `name` is asked where nothing else tells it.
    pub fn name_waiting(&mut self, mut name: impl FnMut() -> Option<Task>) {
        self.store_returning();
        let samples = self.tasks.give_up(&mut name);
        self.encode(&samples);
    }

    /// The stack at the point, leaf first. It is no sample.
    pub fn walk(&mut self, point: &Point, vcpu: &Vcpu) -> (Vec<Location>, WalkEnd) {
        let (guest, mut stack) = (self.guest, Vec::new());
        let machine = &self.guest.machine(vcpu, &self.registers, None);
        let mode = machine.mode(guest.arch);
        let leaf = point.locate(guest, machine, mode);
        let end = self.unwinder.stack(guest.sources(), machine, mode, leaf, &mut stack);
        (stack, end)
    }

    /// Called at the instruction that returns from a trap.
    pub fn return_from_trap(&mut self, point: &Point, vcpu: &Vcpu) {
        let Some(cpu) = (!self.returning.is_empty()).then(|| self.cpu(vcpu)) else { return };
        let (mut stack, end) = self.walk(point, vcpu);
        fold_helpers(&self.guest.locator, &mut stack, 0);
        self.returning.complete(cpu, &stack, end);
        self.store_returning();
    }

    /// Samples the stack at the point, and lets `adjust` fill in what the event adds.
    pub fn take(
        &mut self,
        point: &Point,
        vcpu: &Vcpu,
        value: Value,
        adjust: impl FnOnce(&mut Sample, &LiveMachine),
    ) {
        if !self.output.is_paused() {
            self.capture(point, vcpu, adjust);
            self.store(value);
        }
    }

    /// Called at a vector. Samples the stack that its trap has interrupted, with a note on top.
    pub fn take_interrupted(
        &mut self,
        vector: &Point,
        state: Interrupted,
        vcpu: &Vcpu,
        value: Value,
        note: &str,
    ) {
        self.capture_from(vector, Some(state), vcpu, |sample, _| sample.note.push_str(note));
        self.store(value);
    }

    /// Stores the stack that was captured last again, as of now.
    pub fn repeat(&mut self, value: Value, note: &str) {
        if !self.output.is_paused() {
            (self.sample.moment, self.sample.cost_nanos) = (self.moment(Instant::now()), 0);
            note.clone_into(&mut self.sample.note);
            self.store(value);
        }
    }

    /// Walks the stack as `take` does, but leaves it to `repeat` to store it.
    pub fn capture(
        &mut self,
        point: &Point,
        vcpu: &Vcpu,
        adjust: impl FnOnce(&mut Sample, &LiveMachine),
    ) {
        self.capture_from(point, None, vcpu, adjust);
    }

    fn capture_from(
        &mut self,
        point: &Point,
        interrupted: Option<Interrupted>,
        vcpu: &Vcpu,
        adjust: impl FnOnce(&mut Sample, &LiveMachine),
    ) {
        let began = Instant::now();
        let (guest, cpu, moment) = (self.guest, self.cpu(vcpu), self.moment(began));
        let machine = &guest.machine(vcpu, &self.registers, point.host_page);
        let mode = machine.mode(guest.arch);

        let sample = &mut self.sample;
        sample.note.clear();
        let (leaf, sources, stack) =
            (point.locate(guest, machine, mode), guest.sources(), &mut sample.stack);
        sample.end = match interrupted {
            Some(state) => {
                self.unwinder.stack_before_trap(sources, machine, mode, leaf, state, stack)
            }
            None => self.unwinder.stack(sources, machine, mode, leaf, stack),
        };
        // Firmware runs without the page tables of the kernel that it has interrupted.
        let is_in_firmware = mode == Mode::Firmware
            && guest.tasks.as_ref().is_some_and(|it| leaf.1.module() != Some(it.kernel()));
        let mode = interrupted.map_or(mode, |state| state.mode);
        (sample.moment, sample.cpu, sample.mode) = (moment, cpu, mode);
        adjust(sample, machine);
        fold_helpers(
            &guest.locator,
            &mut sample.stack,
            self.clock.countdowns.last_jump(self.index),
        );

        let task = self.tasks.known(cpu).or_else(|| {
            let (reader, here) =
                (guest.tasks.as_ref()?, home_offset(guest, self.unwinder.placements()));
            self.kernel_offset = here.or(self.kernel_offset);
            // Elsewhere, the kernel's addresses and registers may mean something else.
            let is_in_kernel = here.is_some()
                && !is_in_firmware
                && (mode != Mode::User || !reader.needs_registers());
            let may_try = is_in_kernel || !self.tasks.is_watching() && !reader.needs_registers();
            let offset = self.kernel_offset.filter(|_| may_try)?;
            reader.read(&Viewpoint { machine, mode, cpu, offset })
        });
        let named = cpu.zip(task.as_ref()).map(|(cpu, task)| self.tasks.read(cpu, task));
        self.is_task_known = task.is_some() || !self.tasks.is_watching();
        sample.task = task.or_else(|| machine.address_space(guest.arch).map(Task::AddressSpace));
        sample.cost_nanos = began.elapsed().as_nanos().try_into().unwrap_or(u32::MAX);
        self.encode(&named.unwrap_or_default());
    }

    pub fn flush(&mut self) {
        self.output.drain(self.encoder.take());
    }

    fn store(&mut self, value: Value) {
        self.sample.values.clear();
        self.sample.values.push(value);
        let may_be_returning = self.guest.traps.has_any() && Returning::may_complete(&self.sample);
        if self.returning.is_overtaken_by(&self.sample) {
            self.store_returning();
        }
        let mut due = Vec::new();
        match (may_be_returning, self.is_task_known) {
            (true, is_task_known) => self.returning.keep(&self.sample, is_task_known),
            (false, true) => self.encoder.push(&self.sample),
            (false, false) => due = self.tasks.delay(&self.sample),
        }
        self.encode(&due);
    }

    fn store_returning(&mut self) {
        for (sample, is_task_known) in self.returning.take() {
            let due = if is_task_known { vec![sample] } else { self.tasks.delay(&sample) };
            self.encode(&due);
        }
    }

    fn encode(&mut self, samples: &[Sample]) {
        samples.iter().for_each(|sample| self.encoder.push(sample));
        if self.encoder.byte_count() >= CHUNK_BYTES {
            self.flush();
        }
    }
}

/// The offset of the kernel that tasks are read from, if one of these placements shows it.
fn home_offset(guest: &Guest, placements: &[Placement]) -> Option<u64> {
    let kernel = guest.tasks.as_ref()?.kernel();
    let mut placements = placements.iter().filter(|placement| placement.module == kernel);
    placements.find(|&&placement| guest.locator.is_at_home(placement)).map(|it| it.offset)
}
