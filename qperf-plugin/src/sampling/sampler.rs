//! A [`Sampler`] is the state of one host thread that runs guest code. This file has its
//! instruction count, its alarm and its running vCPU. `capture.rs` takes its samples.

use std::sync::Arc;
use std::time::Instant;

use qperf_format::event::EventId;
use qperf_format::link::{SyncPoint, SyncReply};
use qperf_format::plan::Plan;
use qperf_format::recording::{Moment, Sample};

use super::clock::Clock;
use super::identity::Identities;
use super::output::Output;
use super::picker::Picker;
use super::returning::Returning;
use super::tasks::Tasks;
use crate::guest::{Guest, LiveMachine, Machine, RegisterSet, Unwinder};
use crate::link::SyncChannel;
use crate::qemu::Vcpu;

pub struct Sampler {
    pub index: usize,
    pub(super) guest: &'static Guest,
    pub(super) clock: &'static Clock,
    pub(super) output: &'static Output,
    harness: Option<&'static SyncChannel>,
    pub(super) registers: Arc<RegisterSet>,
    pub(super) identities: Identities,
    /// For each event, which of its occurrences to sample.
    pickers: Vec<Picker>,
    /// The instruction count at which the countdown reaches zero.
    alarm: u64,
    /// The total of `subtract`, and the instruction count at its last call.
    subtracted: (u64, u64),
    /// An instruction count at which the periodic polls, such as of the console, run once more.
    pub extra_alarm: Option<u64>,
    pub tasks: Tasks,
    /// How far from its linked address the kernel was last seen to run.
    pub(super) kernel_offset: Option<u64>,
    pub(super) unwinder: Unwinder,
    /// The sample that was captured last, and whether it needs no wait for its task.
    pub(super) sample: Sample,
    pub(super) is_task_known: bool,
    pub(super) returning: Returning,
}

impl Sampler {
    pub(super) fn new(
        index: usize,
        Plan { settings, tasks, .. }: &Plan,
        guest: &'static Guest,
        clock: &'static Clock,
        output: &'static Output,
        harness: Option<&'static SyncChannel>,
    ) -> Self {
        Self {
            index,
            guest,
            clock,
            output,
            harness,
            registers: guest.vcpus.registers(index),
            identities: Identities::default(),
            pickers: settings.events.iter().map(|it| Picker::new(it.period, index)).collect(),
            alarm: 0,
            subtracted: (0, 0),
            extra_alarm: None,
            tasks: Tasks::new(output, !tasks.switches.is_empty()),
            kernel_offset: None,
            unwinder: Unwinder::new(guest.arch, settings.callchain, settings.max_depth),
            sample: Sample::default(),
            is_task_known: false,
            returning: Returning::default(),
        }
    }

    /// The registers and memory of the running vCPU.
    pub fn machine<'a>(&'a self, vcpu: &'a Vcpu) -> LiveMachine<'a> {
        self.guest.machine(vcpu, &self.registers, None)
    }

    pub fn picker(&mut self, event: EventId) -> &mut Picker {
        &mut self.pickers[usize::from(event)]
    }

    /// The instructions that have run so far, or zero where they are not counted.
    pub fn instructions_run(&self) -> u64 {
        self.instructions().saturating_sub(self.subtracted.0)
    }

    /// Subtracts instructions that were counted but did not run. A second call at the same count is
    /// ignored, as one instruction may make several accesses.
    pub fn subtract(&mut self, instructions: u64) {
        let (now, (total, last)) = (self.instructions(), self.subtracted);
        if now != last {
            self.subtracted = (total + instructions, now);
        }
    }

    /// The instructions of all the blocks that have started. Alarms and polls go by this count.
    pub fn instructions(&self) -> u64 {
        match self.clock.counts_instructions {
            true => self.alarm.wrapping_add(self.clock.countdowns.get(self.index)),
            false => 0,
        }
    }

    /// Makes the countdown due when the instruction count reaches this number.
    pub fn set_alarm(&mut self, instructions: u64) {
        let remaining = self.instructions().wrapping_sub(instructions);
        self.clock.countdowns.set(self.index, remaining);
        self.alarm = instructions;
    }

    /// Makes the countdown due within `delay` instructions, even if the alarm is reset meanwhile.
    pub fn add_alarm(&mut self, delay: u64) {
        let now = self.instructions();
        let at = self.extra_alarm.filter(|&it| it > now).unwrap_or(u64::MAX).min(now + delay);
        self.extra_alarm = Some(at);
        self.set_alarm(self.alarm.min(at));
    }

    pub fn moment(&self, now: Instant) -> Moment {
        self.clock.moment(now, self.instructions_run())
    }

    /// The running vCPU's number, if that can be told.
    pub fn cpu(&mut self, vcpu: &Vcpu) -> Option<u32> {
        self.find_cpu(vcpu, true)
    }

    /// The same without earlier answers, which would mislead while vCPUs start with equal registers.
    pub fn asked_cpu(&mut self, vcpu: &Vcpu) -> Option<u32> {
        self.find_cpu(vcpu, false)
    }

    fn find_cpu(&mut self, vcpu: &Vcpu, uses_cache: bool) -> Option<u32> {
        if !self.guest.vcpus.share_a_thread() {
            return Some(self.index as u32);
        }
        if self.guest.vcpus.have_true_indexes {
            return Some(vcpu.index() as u32);
        }
        let machine = self.guest.machine(vcpu, &self.registers, None);
        if let Some(register) = self.guest.arch.cpu_id {
            return machine.register(register)?.try_into().ok();
        }
        let harness = self.harness?;
        let ask = |registers| match harness.sync(&SyncPoint::Identify(registers))? {
            SyncReply::Vcpu(number) => number,
            _ => None,
        };
        match uses_cache {
            true => self.identities.find(self.guest.arch, &machine, ask),
            false => ask(machine.general_registers(self.guest.arch)),
        }
    }
}
