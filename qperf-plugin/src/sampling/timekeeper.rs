//! The clocks of a run that has spans, and the buffers for those.
//!
//! In a deterministic run the time is the guest's: its instructions, plus what QEMU skips while all
//! vCPUs are halted. Otherwise the guest's clock follows the host's, which is read in its place.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use qperf_format::link::{SyncPoint, SyncReply};
use qperf_format::recording::{Moment, Span, SpanEncoder, Times};

use super::output::CHUNK_BYTES;
use super::sampler::Sampler;
use super::samplers::Samplers;
use super::shares::Shares;
use crate::qemu::Vcpu;
use crate::sync::lock;

/// The time is noted at least this often, so that host time can be turned into it.
const NOTE_INTERVAL_MICROS: u64 = 1000;

/// Where a vCPU has got to.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    pub cpu: u32,
    /// Its own, also where it shares a thread.
    pub instructions: u64,
    pub nanos: u64,
}

pub struct Timekeeper {
    samplers: &'static Samplers,
    /// Set if the time is the guest's.
    instruction_shift: Option<u8>,
    skipped_nanos: AtomicU64,
    has_halted: AtomicBool,
    has_stamped: AtomicBool,
    shares: Mutex<Shares>,
    /// The readings that are still to be written, and the moment of the last.
    times: Mutex<(Times, Moment)>,
    /// For each sampler, how many instructions were counted twice, and its count when that was last so.
    taken_back: Box<[[AtomicU64; 2]]>,
    /// One for each sampler.
    spans: Box<[Mutex<SpanEncoder>]>,
}

impl Timekeeper {
    pub fn new(samplers: &'static Samplers, instruction_shift: Option<u8>) -> Self {
        let (skipped_nanos, has_stamped, shares) = Default::default();
        let times = Mutex::new((Times(vec![Default::default()]), Moment::default()));
        // The host counts from its first reading.
        let has_halted = instruction_shift.is_some().into();
        let taken_back = (0..samplers.capacity()).map(|_| Default::default()).collect();
        let spans = (0..samplers.capacity()).map(|_| Mutex::default()).collect();
        Self {
            samplers,
            instruction_shift,
            skipped_nanos,
            has_halted,
            has_stamped,
            shares,
            times,
            taken_back,
            spans,
        }
    }

    /// `ahead` instructions are on the sampler's clock, and have not run yet. `None` if vCPUs cannot be
    /// told apart.
    pub fn stamp(&self, sampler: &mut Sampler, vcpu: &Vcpu, ahead: i64) -> Option<Stamp> {
        let (guest, counted) =
            (self.samplers.guest, self.instructions(sampler).wrapping_add_signed(-ahead));
        let (cpu, instructions) = match guest.vcpus.share_a_thread() {
            true => {
                self.has_stamped.store(true, Relaxed);
                lock(&self.shares).observe(guest.arch, sampler, vcpu, counted)?
            }
            false => (sampler.index as u32, counted),
        };
        Some(Stamp { cpu, instructions, nanos: self.nanos(counted) })
    }

    /// Until then nothing needs the vCPUs of a shared thread told apart, which in firmware is slow.
    #[inline]
    pub fn has_stamped(&self) -> bool {
        self.has_stamped.load(Relaxed)
    }

    /// Called before a block runs on a shared thread. Says whether another vCPU has taken over.
    pub fn has_turn_passed(&self, sampler: &mut Sampler, vcpu: &Vcpu) -> bool {
        let (mut shares, now) = (lock(&self.shares), self.instructions(sampler));
        shares.running()
            != shares.observe(self.samplers.guest.arch, sampler, vcpu, now).map(|it| it.0)
    }

    /// Called at an instruction that halts. The next block then runs the polls.
    pub fn halt(&self, sampler: &mut Sampler) {
        self.note(sampler);
        self.has_halted.store(self.instruction_shift.is_some(), Relaxed);
        sampler.set_alarm(sampler.instructions());
    }

    /// Called when so many of the sampler's instructions are counted that have not run, and will be
    /// counted again. One instruction may make several accesses, and counts once.
    pub fn take_back(&self, sampler: &Sampler, instructions: u64) {
        let [total, last_count] = &self.taken_back[sampler.index];
        if last_count.swap(sampler.instructions(), Relaxed) != sampler.instructions() {
            total.fetch_add(instructions, Relaxed);
        }
    }

    /// Keeps the time for the console's length and the marks, if they have moved.
    pub fn note(&self, sampler: &Sampler) {
        let (nanos, now) = (self.nanos(self.instructions(sampler)), sampler.moment(Instant::now()));
        let (Times(readings), last) = &mut *lock(&self.times);
        if (now.console, now.marks) != (last.console, last.marks)
            || now.micros >= last.micros + NOTE_INTERVAL_MICROS
        {
            readings.push((nanos, now));
            *last = now;
        }
    }

    /// The time and the moment, for a thread that runs no vCPU.
    pub fn now(&self) -> (u64, Moment) {
        let mut instructions = 0;
        self.samplers.each(|sampler| instructions += self.instructions(sampler));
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

    /// Notes the time at which a recording ends or pauses.
    pub fn note_end(&self) {
        let now = self.now();
        lock(&self.times).0.0.push(now);
    }

    fn instructions(&self, sampler: &Sampler) -> u64 {
        sampler.instructions().saturating_sub(self.taken_back[sampler.index][0].load(Relaxed))
    }

    /// QEMU brings its clock up to date when a vCPU stops, so it is right in the first block after a halt.
    fn nanos(&self, instructions: u64) -> u64 {
        if self.has_halted.load(Relaxed) {
            self.has_halted.store(false, Relaxed);
            if let Some(SyncReply::Clock(Some(micros))) =
                self.samplers.host.and_then(|it| it.sync(&SyncPoint::ReadClock))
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
