//! The clock and the buffer for *spans*, which are timed intervals such as traced calls.
//!
//! In a deterministic run the time is the guest's: its instructions, plus the time that QEMU skips
//! while all vCPUs are halted. In other runs the time is the host's.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use qperf_format::link::{SyncPoint, SyncReply};
use qperf_format::recording::{Moment, Span, SpanEncoder, Times};

use super::output::CHUNK_BYTES;
use super::sampler::Sampler;
use super::samplers::Samplers;
use super::shared_thread::SharedThread;
use crate::qemu::Vcpu;
use crate::sync::lock;

/// The time is recorded at least this often, so that the analyzer can convert host times to it.
const READING_INTERVAL_MICROS: u64 = 1000;

/// The clocks of one vCPU at one instant.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    pub cpu: u32,
    /// The vCPU's own count, even where it shares a thread.
    pub instructions: u64,
    pub nanos: u64,
    /// How often any vCPU has halted.
    pub halts: u64,
}

pub struct Timekeeper {
    samplers: &'static Samplers,
    /// Set if the time is the guest's, in which an instruction takes 2^shift nanoseconds.
    instruction_shift: Option<u8>,
    skipped_nanos: AtomicU64,
    /// Whether a vCPU has halted since the guest's clock was last read.
    has_halted: AtomicBool,
    halts: AtomicU64,
    has_stamped: AtomicBool,
    shared_thread: Mutex<SharedThread>,
    /// The readings of the time that are still to be written, and the moment of the last one.
    times: Mutex<(Times, Moment)>,
    /// One for each sampler.
    spans: Box<[Mutex<SpanEncoder>]>,
}

impl Timekeeper {
    pub fn new(samplers: &'static Samplers, instruction_shift: Option<u8>) -> Self {
        Self {
            samplers,
            instruction_shift,
            skipped_nanos: 0.into(),
            // The harness measures the guest's clock from its first reading, so read it at once.
            has_halted: instruction_shift.is_some().into(),
            halts: 0.into(),
            has_stamped: false.into(),
            shared_thread: Mutex::default(),
            times: Mutex::new((Times(vec![Default::default()]), Moment::default())),
            spans: samplers.one_each(),
        }
    }

    /// Reads the running vCPU's clocks. `ahead` is how many instructions are already counted but
    /// have not run yet. `None` if the vCPUs of a shared thread cannot be told apart.
    pub fn stamp(&self, sampler: &mut Sampler, vcpu: &Vcpu, ahead: i64) -> Option<Stamp> {
        let counted = sampler.instructions_run().wrapping_add_signed(-ahead);
        let (cpu, instructions) = match self.samplers.guest.vcpus.share_a_thread() {
            true => {
                self.has_stamped.store(true, Relaxed);
                lock(&self.shared_thread).update(sampler, vcpu, counted)?
            }
            false => (sampler.index as u32, counted),
        };
        Some(Stamp {
            cpu,
            instructions,
            nanos: self.nanos(counted),
            halts: self.halts.load(Relaxed),
        })
    }

    /// Whether `stamp` has been called on a shared thread. Until then nothing needs that thread's
    /// vCPUs told apart, which is slow while they run firmware.
    #[inline]
    pub fn has_stamped(&self) -> bool {
        self.has_stamped.load(Relaxed)
    }

    /// Called before a block runs on a shared thread. Says whether another vCPU has taken over.
    pub fn has_vcpu_changed(&self, sampler: &mut Sampler, vcpu: &Vcpu) -> bool {
        let (mut thread, now) = (lock(&self.shared_thread), sampler.instructions_run());
        let before = thread.running;
        thread.update(sampler, vcpu, now);
        thread.running != before
    }

    /// Called at a halt instruction. Sets an alarm, so that the next block reads the guest's clock.
    pub fn halt(&self, sampler: &mut Sampler) {
        self.observe(sampler);
        self.halts.fetch_add(1, Relaxed);
        self.has_halted.store(self.instruction_shift.is_some(), Relaxed);
        sampler.set_alarm(sampler.instructions());
    }

    /// Records the time, if the console has grown, a mark was made, or the last reading is old.
    pub fn observe(&self, sampler: &Sampler) {
        let (nanos, now) = (self.nanos(sampler.instructions_run()), sampler.moment(Instant::now()));
        let (Times(readings), last) = &mut *lock(&self.times);
        if (now.console, now.marks) != (last.console, last.marks)
            || now.micros >= last.micros + READING_INTERVAL_MICROS
        {
            readings.push((nanos, now));
            *last = now;
        }
    }

    /// The time in nanoseconds and the moment, for a thread that runs no vCPU.
    pub fn now(&self) -> (u64, Moment) {
        let instructions = self.samplers.sum(Sampler::instructions_run);
        (self.last_known(instructions), self.samplers.clock.moment(Instant::now(), instructions))
    }

    pub fn write(&self, sampler: usize, span: &Span) {
        let mut spans = lock(&self.spans[sampler]);
        spans.push(span);
        if spans.byte_count() >= CHUNK_BYTES {
            self.samplers.output.drain(spans.take());
        }
    }

    pub fn flush(&self) {
        self.spans.iter().for_each(|spans| self.samplers.output.drain(lock(spans).take()));
        let times = std::mem::take(&mut lock(&self.times).0);
        self.samplers.output.drain((!times.0.is_empty()).then(|| (times.chunk(), 0)));
    }

    /// Records the time at which a recording ends, pauses or resumes.
    pub fn record_now(&self) {
        let now = self.now();
        lock(&self.times).0.0.push(now);
    }

    /// The time after this many instructions. After a halt, this asks the harness how far QEMU has
    /// skipped. QEMU updates its clock when a vCPU stops, so the answer is exact in the next block.
    fn nanos(&self, instructions: u64) -> u64 {
        if self.has_halted.load(Relaxed) {
            self.has_halted.store(false, Relaxed);
            if let Some(SyncReply::Clock(Some(micros))) =
                self.samplers.harness.and_then(|it| it.sync(&SyncPoint::ReadClock))
            {
                let skipped = (micros * 1000).saturating_sub(self.last_known(instructions));
                self.skipped_nanos.fetch_add(skipped, Relaxed);
            }
        }
        self.last_known(instructions)
    }

    fn last_known(&self, instructions: u64) -> u64 {
        match self.instruction_shift {
            Some(shift) => (instructions << shift) + self.skipped_nanos.load(Relaxed),
            None => self.samplers.clock.nanos(Instant::now()),
        }
    }
}
