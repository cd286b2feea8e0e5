//! Takes a [`Sampler`]'s samples: walks the stack, finds the task, and passes the sample on to be
//! written. A sample waits first if its callers or its task can only be learned later.

use std::time::Instant;

use qperf_format::address::{Location, Placement};
use qperf_format::arch::Mode;
use qperf_format::recording::{Sample, Task, Value, WalkEnd};

use super::returning::Returning;
use super::sampler::Sampler;
use crate::guest::{
    Guest, LiveMachine, Machine, Point, TaskReader, TrapFrame, Viewpoint, WalkStart, fold_helpers,
};
use crate::qemu::Vcpu;

impl Sampler {
    /// Samples the stack at `point`. `adjust` fills in what the event adds, such as a label.
    pub fn take(
        &mut self,
        point: &Point,
        vcpu: &Vcpu,
        value: Value,
        adjust: impl FnOnce(&mut Sample, &LiveMachine),
    ) {
        if !self.output.is_paused() {
            self.capture(point, None, vcpu, adjust);
            self.store(value);
        }
    }

    /// Stores the stack that was captured last once more, with the present time and this label.
    pub fn repeat(&mut self, value: Value, label: &str) {
        if !self.output.is_paused() {
            (self.sample.moment, self.sample.cost_nanos) = (self.moment(Instant::now()), 0);
            label.clone_into(&mut self.sample.label);
            self.store(value);
        }
    }

    /// Fills in a sample without storing it. With `trap`, the point is a trap's vector, and the
    /// sample is of the interrupted code.
    pub fn capture(
        &mut self,
        point: &Point,
        trap: Option<TrapFrame>,
        vcpu: &Vcpu,
        adjust: impl FnOnce(&mut Sample, &LiveMachine),
    ) {
        let began = Instant::now();
        let (guest, cpu, moment) = (self.guest, self.cpu(vcpu), self.moment(began));
        if let Some(Err(reason)) = guest.hidden_registers.as_ref().map(|it| it.check(vcpu)) {
            // Earlier samples may be wrong too, and an orderly exit would wait for this sampler.
            eprintln!(
                "qperf plugin: this QEMU's registers were misread, as {reason}; install QEMU 9.0 or newer"
            );
            std::process::abort();
        }
        let machine = &guest.machine(vcpu, &self.registers, point.host_page);
        let (start, sample) = (point.locate(guest, machine), &mut self.sample);
        sample.end = match trap {
            Some(trap) => self.unwinder.stack_before_trap(&start, trap, &mut sample.stack),
            None => self.unwinder.stack(&start, &mut sample.stack),
        };
        // Firmware runs without the page tables of the kernel that it has interrupted.
        let is_in_firmware = start.mode == Mode::Firmware
            && guest.tasks.as_ref().is_some_and(|it| start.location.module() != Some(it.kernel()));
        let mode = trap.map_or(start.mode, |trap| trap.mode);
        (sample.moment, sample.cpu, sample.mode) = (moment, cpu, mode);
        sample.label.clear();
        adjust(sample, machine);
        let last_jump = self.clock.countdowns.last_jump(self.index);
        fold_helpers(&guest.locator, &mut sample.stack, last_jump);

        let task = self.tasks.known(cpu).or_else(|| {
            let reader = guest.tasks.as_ref()?;
            let offset = kernel_offset(guest, &self.unwinder.placements);
            self.kernel_offset = offset.or(self.kernel_offset);
            // Outside the kernel, its addresses and registers may hold another program's data. So
            // the task is read there only if no later switch of tasks could name it.
            let is_in_kernel = offset.is_some()
                && !is_in_firmware
                && (mode != Mode::User || !reader.needs_registers());
            let may_try = is_in_kernel || !self.tasks.sees_switches && !reader.needs_registers();
            let offset = self.kernel_offset?;
            may_try.then(|| reader.read(&Viewpoint { machine, mode, cpu, offset }))?
        });
        let has_task = task.is_some();
        self.is_task_known = has_task || !self.tasks.sees_switches;
        sample.task = task.or_else(|| machine.address_space(guest.arch).map(Task::AddressSpace));
        sample.cost_nanos = began.elapsed().as_nanos().try_into().unwrap_or(u32::MAX);
        if has_task && let Some((cpu, task)) = cpu.zip(sample.task.as_ref()) {
            self.tasks.observe(cpu, task);
        }
    }

    /// Stores the sample that was captured last, with this weight.
    pub fn store(&mut self, value: Value) {
        self.sample.values.clear();
        self.sample.values.push(value);
        self.returning.expire(&self.sample, &mut self.tasks);
        if self.guest.traps.is_in_use() && Returning::may_complete(&self.sample) {
            self.returning.waiting.push((self.sample.clone(), self.is_task_known));
        } else {
            self.tasks.store(&self.sample, self.is_task_known);
        }
    }

    /// Walks the stack at the point without taking a sample. The frames come leaf first.
    pub fn walk(&mut self, point: &Point, vcpu: &Vcpu) -> (Vec<Location>, WalkEnd) {
        let (guest, mut stack) = (self.guest, Vec::new());
        let machine = &guest.machine(vcpu, &self.registers, None);
        let end = self.unwinder.stack(&point.locate(guest, machine), &mut stack);
        (stack, end)
    }

    /// Called at an instruction that returns from a trap, to complete the samples that wait for it.
    pub fn return_from_trap(&mut self, point: &Point, vcpu: &Vcpu) {
        if !self.returning.waiting.is_empty() {
            let cpu = self.cpu(vcpu);
            let (mut stack, end) = self.walk(point, vcpu);
            fold_helpers(&self.guest.locator, &mut stack, 0);
            self.returning.complete(cpu, self.instructions_run(), &stack, end);
            self.returning.release(&mut self.tasks);
        }
    }

    /// Reads the running task from the kernel's own data, if that is possible at this point.
    pub fn read_task(&self, point: &Point, vcpu: &Vcpu, cpu: u32) -> Option<Task> {
        self.with_reader(point, vcpu, cpu, |reader, view| reader.read(view))
    }

    /// The running task with the lowest address and the size of its stack, as far as the kernel's data says.
    pub fn read_stack_bounds(
        &self,
        point: &Point,
        vcpu: &Vcpu,
        cpu: u32,
    ) -> Option<(Task, u64, Option<u64>)> {
        self.guest.tasks.as_ref()?.reading.stack_start.first()?;
        self.with_reader(point, vcpu, cpu, |reader, view| reader.read_stack_bounds(view))
    }

    /// The physical address of the kernel's pointer to the running task, if that is a plain variable.
    pub fn task_pointer(&self, point: &Point, vcpu: &Vcpu, cpu: u32) -> Option<u64> {
        self.with_reader(point, vcpu, cpu, |reader, view| {
            view.machine.physical(reader.pointer_address(view)?)
        })
    }

    fn with_reader<T>(
        &self,
        point: &Point,
        vcpu: &Vcpu,
        cpu: u32,
        read: impl FnOnce(&TaskReader, &Viewpoint<LiveMachine>) -> Option<T>,
    ) -> Option<T> {
        let (guest, machine) = (self.guest, &self.machine(vcpu));
        let reader = guest.tasks.as_ref()?;
        let WalkStart { pc, location, mode, .. } = point.locate(guest, machine);
        let Location::Known(code) = location else { return None };
        let offset = kernel_offset(guest, &[Placement::of(code, pc)]).or(self.kernel_offset)?;
        let is_readable = mode != Mode::User || !reader.needs_registers();
        is_readable.then(|| read(reader, &Viewpoint { machine, mode, cpu: Some(cpu), offset }))?
    }

    /// Stores all samples that wait for their task. `guess` supplies a task where none is known.
    pub fn name_waiting(&mut self, guess: impl FnMut(u32) -> Option<Task>) {
        self.returning.release(&mut self.tasks);
        self.tasks.release_all(guess);
    }

    /// Writes the buffered samples to the recording.
    pub fn flush(&mut self) {
        self.tasks.buffer.flush();
    }
}

/// The distance from the kernel's linked addresses to its running ones, if one of `placements` (the
/// offsets at which a walk has found code) is the kernel's main mapping.
fn kernel_offset(guest: &Guest, placements: &[Placement]) -> Option<u64> {
    let kernel = guest.tasks.as_ref()?.kernel();
    let mut placements = placements.iter().filter(|placement| placement.module == kernel);
    placements.find(|&&placement| guest.locator.is_whole_at(placement)).map(|it| it.offset)
}
