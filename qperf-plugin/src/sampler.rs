//! Takes and buffers the samples of one lane, whatever event asks for them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use qperf_format::arch::Mode;
use qperf_format::recording::{Placement, Sample, SampleEncoder, Task, WalkEnd};
use qperf_format::rule::{Entry, Rule};
use qperf_format::settings::{Callchain, Event};

use crate::clock::Schedule;
use crate::events::wall;
use crate::machine::{LiveMachine, Machine};
use crate::output::Output;
use crate::profiler::Profiler;
use crate::qemu::Vcpu;
use crate::span::Span;
use crate::unwind::Unwinder;
use crate::vcpus::RegisterSet;

const CHUNK_BYTES: usize = 64 << 10;

pub struct Sampler {
    pub lane: usize,
    pub registers: Arc<RegisterSet>,
    pub schedule: Schedule,
    /// The number of instructions at which the lane's counter reaches zero.
    pub alarm: u64,
    pub wall: wall::State,
    /// The calls or device accesses so far.
    occurrences: u64,
    /// By vCPU, what the task-switch hook said last.
    tasks: HashMap<u32, Task>,
    unwinder: Unwinder,
    /// The sample taken last.
    sample: Sample,
    encoder: SampleEncoder,
}

impl Sampler {
    pub fn new(profiler: &Profiler, lane: usize) -> Self {
        Self {
            lane,
            registers: profiler.vcpus.registers(lane),
            schedule: Schedule::new(profiler.settings.period, lane),
            alarm: 0,
            wall: wall::State::default(),
            occurrences: 0,
            tasks: HashMap::new(),
            unwinder: Unwinder::new(&profiler.settings),
            sample: Sample::default(),
            encoder: SampleEncoder::default(),
        }
    }

    /// Counted so far, if they are the event.
    pub fn instructions(&self, profiler: &Profiler) -> u64 {
        let is_counting = profiler.settings.event == Event::Instructions;
        if is_counting { self.alarm.wrapping_add(profiler.counters().get(self.lane)) } else { 0 }
    }

    /// Counts one call or device access, and says whether to sample it.
    pub fn is_due_after_one_more(&mut self) -> bool {
        self.occurrences += 1;
        let is_due = self.schedule.due() < self.occurrences;
        if is_due {
            self.schedule.advance();
        }
        is_due
    }

    pub fn cpu(&self, profiler: &Profiler, machine: &impl Machine) -> Option<u32> {
        if !profiler.vcpus.share_a_thread() {
            return Some(self.lane as u32);
        }
        machine.register(profiler.settings.arch.cpu_id?)?.try_into().ok()
    }

    pub fn switch_task(&mut self, profiler: &Profiler, machine: &impl Machine, task: Task) {
        self.tasks.extend(self.cpu(profiler, machine).map(|cpu| (cpu, task)));
    }

    /// Samples the stack at the span, and lets `adjust` fill in what the event adds.
    pub fn take(
        &mut self,
        span: &Span,
        vcpu: &Vcpu,
        adjust: impl FnOnce(&mut Sample, &LiveMachine),
    ) {
        if !span.profiler.is_paused() {
            self.capture(span, vcpu, adjust);
            self.store(span.profiler);
        }
    }

    /// Stores the last sample's stack again, as of now.
    pub fn repeat(&mut self, profiler: &Profiler, weight: u64, note: &str) {
        if !profiler.is_paused() {
            let sample = &mut self.sample;
            (sample.moment, sample.weight, sample.cost_nanos) =
                (profiler.moment(Instant::now()), Some(weight), 0);
            note.clone_into(&mut sample.note);
            self.store(profiler);
        }
    }

    /// As `take`, but only `repeat` stores it.
    pub fn capture(
        &mut self,
        span: &Span,
        vcpu: &Vcpu,
        adjust: impl FnOnce(&mut Sample, &LiveMachine),
    ) {
        let (began, profiler, registers) = (Instant::now(), span.profiler, self.registers.clone());
        let (arch, locator) = (profiler.settings.arch, &profiler.locator);
        let machine = &LiveMachine { vcpu, registers: &registers, host_page: span.host_page };
        let (cpu, mode) = (self.cpu(profiler, machine), arch.mode(|name| machine.register(name)));
        let (pc, location) = span.locate(machine, mode);

        let sample = &mut self.sample;
        (sample.moment, sample.cpu, sample.mode, sample.weight) =
            (profiler.moment(began), cpu, mode, None);
        sample.task = cpu.and_then(|cpu| self.tasks.get(&cpu).cloned()).or_else(|| {
            let field = arch.address_space.as_ref()?;
            Some(machine.register(field.register)? & field.mask)
                .filter(|&root| root != 0)
                .map(Task::AddressSpace)
        });
        sample.note.clear();
        sample.stack.clear();
        sample.stack.push(location);
        sample.end = match location.module {
            None => WalkEnd::UnknownCode,
            Some(_) if profiler.settings.callchain == Callchain::Leaf => WalkEnd::NotWalked,
            // The rules are for 64-bit code.
            Some(module) if mode == Mode::Legacy => {
                match locator.map(module).rule_at(location.address) {
                    Some(Rule { entry: Entry::Root, .. }) => WalkEnd::Root,
                    _ => WalkEnd::NoRule,
                }
            }
            Some(module) => {
                let placement = Placement { module, offset: pc.wrapping_sub(location.address) };
                self.unwinder.walk(locator, machine, mode, pc, placement, &mut sample.stack)
            }
        };
        adjust(sample, machine);
        sample.cost_nanos = began.elapsed().as_nanos().try_into().unwrap_or(u32::MAX);
    }

    pub fn flush(&mut self, output: &Output) {
        output.drain(&mut self.encoder);
    }

    fn store(&mut self, profiler: &Profiler) {
        self.encoder.push(&self.sample);
        if self.encoder.byte_count() >= CHUNK_BYTES {
            self.flush(&profiler.output);
        }
    }
}
