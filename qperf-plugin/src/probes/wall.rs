//! Samples by host time. A timer thread makes each sampler's countdown due, and the sampler's next block
//! takes the sample, so no block reads a clock. For a halted vCPU the timer stores samples itself.

use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{mem, thread};

use qperf_format::recording::{IDLE, STALLED, TRANSLATING};

use super::probe::{Probe, Sampling, Translation};
use crate::guest::Point;
use crate::qemu::{Callback, Vcpu};
use crate::sampling::{Sampler, Schedule};
use crate::sync::{lock, spawn};

const DUE: u64 = 0;
const NOT_DUE: u64 = u64::MAX;
/// A block that is sampled this soon after its translation has been waiting for it.
const TRANSLATION_TIME: Duration = Duration::from_micros(200);
/// No block takes this long: the vCPU was stopped, or the host ran something else. The block
/// that follows is most often a trap's first, and is not to blame.
const STALL: Duration = Duration::from_millis(1);

pub struct Wall {
    sampling: Sampling,
    /// One for each sampler, locked only while the sampler is.
    accounts: Box<[Mutex<Account>]>,
}

#[derive(Default)]
struct Account {
    /// Time that the next block is to be charged with.
    owed_nanos: u64,
    owed_since: Option<Instant>,
    /// While this is set, the sampler's last captured stack is the one that went to sleep.
    is_halted: bool,
}

impl Probe for Wall {
    fn attach(&'static self, translation: &Translation) {
        let block = translation.block;
        let tick = Tick { probe: self, point: Point::new(block, 0), translated: Instant::now() };
        self.sampling.samplers.clock.countdowns.attach(&block.instruction(0), 0, tick);
        // QEMU's own idle callbacks never fire where vCPUs share a thread, so halts are found here.
        for index in translation.halts() {
            block.instruction(index).call(Halt { probe: self, point: Point::new(block, index) });
        }
    }

    /// A vCPU that halts during a rest may still be halted after it.
    fn stays_while_disabled(&self) -> bool {
        true
    }

    fn start(&'static self) {
        spawn("qperf timer", || self.keep_time());
    }
}

impl Wall {
    pub fn new(sampling: Sampling) -> Self {
        let accounts = (0..sampling.samplers.capacity()).map(|_| Mutex::default()).collect();
        Self { sampling, accounts }
    }

    fn keep_time(&self) {
        let (began, Sampling { samplers, period, .. }) = (Instant::now(), self.sampling);
        let mut schedule = Schedule::new(period, 0);
        loop {
            thread::sleep(Duration::from_nanos(schedule.due()).saturating_sub(began.elapsed()));
            let (now, mut nanos) = (began.elapsed().as_nanos() as u64, 0);
            while schedule.due() <= now {
                schedule.advance();
                nanos += period;
            }
            samplers.each(|sampler| {
                let mut account = lock(&self.accounts[sampler.index]);
                if account.is_halted {
                    return sampler.repeat(self.sampling.value(nanos), IDLE);
                }
                account.owed_nanos += nanos;
                account.owed_since.get_or_insert_with(Instant::now);
                samplers.clock.countdowns.set(sampler.index, DUE);
            });
        }
    }

    /// Charges what the sampler owes to the stack at the point. `note` runs only if that is anything.
    fn settle(
        &self,
        sampler: &mut Sampler,
        point: &Point,
        vcpu: &Vcpu,
        note: impl Fn() -> &'static str,
    ) {
        let Account { owed_nanos, owed_since, .. } =
            mem::take(&mut *lock(&self.accounts[sampler.index]));
        if owed_nanos > 0 {
            let is_stall = owed_since.is_some_and(|since| since.elapsed() > STALL);
            let note = if is_stall { STALLED } else { note() };
            let value = self.sampling.value(owed_nanos);
            sampler.take(point, vcpu, value, |sample, _| sample.note.push_str(note));
        }
    }
}

/// Runs at the start of a block whose sampler is due.
struct Tick {
    probe: &'static Wall,
    point: Point,
    translated: Instant,
}

impl Callback for Tick {
    #[inline(never)]
    fn run(&self, vcpu: &Vcpu) {
        let samplers = self.probe.sampling.samplers;
        samplers.with(vcpu, |sampler| {
            samplers.clock.countdowns.set(sampler.index, NOT_DUE);
            let note =
                || if self.translated.elapsed() < TRANSLATION_TIME { TRANSLATING } else { "" };
            self.probe.settle(sampler, &self.point, vcpu, note);
        });
    }
}

struct Halt {
    probe: &'static Wall,
    point: Point,
}

impl Callback for Halt {
    fn run(&self, vcpu: &Vcpu) {
        let samplers = self.probe.sampling.samplers;
        samplers.with(vcpu, |sampler| {
            self.probe.settle(sampler, &self.point, vcpu, || "");
            sampler.capture(&self.point, vcpu, |_, _| {});
            lock(&self.probe.accounts[sampler.index]).is_halted = true;
            // The next block to run then settles the account, which ends the halt.
            samplers.clock.countdowns.set(sampler.index, DUE);
        });
    }
}
