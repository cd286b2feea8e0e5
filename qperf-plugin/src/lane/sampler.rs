//! Takes and buffers the samples of one lane, whatever event asks for them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use qperf_format::event::EventId;
use qperf_format::hold::{Hold, Reply};
use qperf_format::recording::{Moment, Sample, SampleEncoder, Task, Value};
use qperf_format::settings::Settings;

use super::clock::Clock;
use super::host_link::HostLink;
use super::identity::Identities;
use super::output::Output;
use super::schedule::Schedule;
use crate::guest::{Guest, LiveMachine, Machine, Point, RegisterSet, Unwinder};
use crate::qemu::Vcpu;

const CHUNK_BYTES: usize = 64 << 10;

pub struct Lane {
    pub index: usize,
    guest: &'static Guest,
    clock: &'static Clock,
    output: &'static Output,
    host: Option<&'static HostLink>,
    registers: Arc<RegisterSet>,
    identities: Identities,
    /// One for each event.
    schedules: Vec<Schedule>,
    /// The number of instructions at which the lane's countdown reaches zero.
    alarm: u64,
    /// By vCPU, what the task-switch hook said last.
    tasks: HashMap<u32, Task>,
    unwinder: Unwinder,
    /// The sample taken last.
    sample: Sample,
    encoder: SampleEncoder,
}

impl Lane {
    pub(super) fn new(
        index: usize,
        settings: &Settings,
        guest: &'static Guest,
        clock: &'static Clock,
        output: &'static Output,
        host: Option<&'static HostLink>,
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
            tasks: HashMap::new(),
            unwinder: Unwinder::new(guest.arch, settings.callchain, settings.max_depth),
            sample: Sample::default(),
            encoder: SampleEncoder::default(),
        }
    }

    /// The registers and memory of the lane's running vCPU.
    pub fn machine<'a>(&'a self, vcpu: &'a Vcpu) -> LiveMachine<'a> {
        LiveMachine { vcpu, registers: &self.registers, host_page: None }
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

    /// Makes the lane's countdown due once this many instructions have run.
    pub fn set_alarm(&mut self, instructions: u64) {
        let remaining = self.instructions().wrapping_sub(instructions);
        self.clock.countdowns.set(self.index, remaining);
        self.alarm = instructions;
    }

    pub fn moment(&self, now: Instant) -> Moment {
        self.clock.moment(now, self.instructions())
    }

    /// The running vCPU's number, if that can be told.
    pub fn cpu(&mut self, vcpu: &Vcpu) -> Option<u32> {
        if !self.guest.vcpus.share_a_thread() {
            return Some(self.index as u32);
        }
        let machine = LiveMachine { vcpu, registers: &self.registers, host_page: None };
        if let Some(register) = self.guest.arch.cpu_id {
            return machine.register(register)?.try_into().ok();
        }
        let host = self.host?;
        self.identities.find(self.guest.arch, &machine, |registers| {
            let Reply::Vcpu(number) = host.ask(&Hold::Identify(registers))? else { return None };
            number
        })
    }

    pub fn switch_task(&mut self, vcpu: &Vcpu, task: Task) {
        let cpu = self.cpu(vcpu);
        self.tasks.extend(cpu.map(|cpu| (cpu, task)));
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
        let began = Instant::now();
        let (guest, cpu, moment) = (self.guest, self.cpu(vcpu), self.moment(began));
        let machine = &LiveMachine { vcpu, registers: &self.registers, host_page: point.host_page };
        let mode = guest.arch.mode(|name| machine.register(name));

        let sample = &mut self.sample;
        (sample.moment, sample.cpu, sample.mode) = (moment, cpu, mode);
        sample.task = cpu.and_then(|cpu| self.tasks.get(&cpu).cloned()).or_else(|| {
            let field = guest.arch.address_space.as_ref()?;
            let root = machine.register(field.register)? & field.mask;
            (root != 0).then_some(Task::AddressSpace(root))
        });
        sample.note.clear();
        let leaf = point.locate(guest, machine, mode);
        sample.end = self.unwinder.stack(&guest.locator, machine, mode, leaf, &mut sample.stack);
        adjust(sample, machine);
        sample.cost_nanos = began.elapsed().as_nanos().try_into().unwrap_or(u32::MAX);
    }

    pub fn flush(&mut self) {
        self.output.drain(&mut self.encoder);
    }

    fn store(&mut self, value: Value) {
        self.sample.values.clear();
        self.sample.values.push(value);
        self.encoder.push(&self.sample);
        if self.encoder.byte_count() >= CHUNK_BYTES {
            self.flush();
        }
    }
}
