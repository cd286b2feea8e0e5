//! The event `wall`, which samples by host time. A timer thread makes each sampler's countdown due,
//! and the next block that runs takes the sample, so no block has to read a clock. For a halted
//! vCPU, the timer thread stores the samples itself.

use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{mem, thread};

use qperf_format::recording::{IDLE, STALLED, TRANSLATING};

use super::probe::{Probe, Sampling, Translation};
use crate::guest::Point;
use crate::qemu::Vcpu;
use crate::sampling::{Picker, Sampler};
use crate::sync::{lock, spawn};

const DUE: u64 = 0;
const NOT_DUE: u64 = u64::MAX;
/// A sample this soon after its block was translated is labelled as translation time.
const TRANSLATION_TIME: Duration = Duration::from_micros(200);
/// No block takes this long. If a sample is this late, the vCPU was stopped or the host ran
/// something else, and the block that takes the sample is not to blame.
const STALL: Duration = Duration::from_millis(1);

pub struct Wall {
    sampling: Sampling,
    /// One for each sampler. To avoid a deadlock, lock the sampler before its account.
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
        let (block, samplers) = (translation.block, self.sampling.samplers);
        let (point, translated) = (Point::new(block, 0), Instant::now());
        let on_due = move |vcpu: &Vcpu| self.on_due(&point, vcpu, &translated);
        samplers.clock.countdowns.attach(&block.instruction(0), 0, on_due);
        // QEMU's own idle callbacks never fire where vCPUs share a thread, so halts are found here.
        for index in translation.halts() {
            let point = Point::new(block, index);
            let halt = samplers.callback(move |sampler, vcpu| self.halt(sampler, &point, vcpu));
            block.instruction(index).call(halt);
        }
    }

    /// A vCPU that halts while instrumentation is disabled may still be halted once it is enabled.
    fn stays_while_disabled(&self) -> bool {
        true
    }

    fn start(&'static self) {
        spawn("qperf timer", || self.run_timer());
    }
}

impl Wall {
    pub fn new(sampling: Sampling) -> Self {
        Self { sampling, accounts: sampling.samplers.one_each() }
    }

    fn run_timer(&self) {
        let (began, Sampling { samplers, period, .. }) = (Instant::now(), self.sampling);
        let mut picker = Picker::new(period, 0);
        loop {
            thread::sleep(Duration::from_nanos(picker.due()).saturating_sub(began.elapsed()));
            let (now, mut nanos) = (began.elapsed().as_nanos() as u64, 0);
            while picker.due() <= now {
                picker.advance();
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

    /// Called at the start of a block when the countdown is due.
    #[inline(never)]
    fn on_due(&self, point: &Point, vcpu: &Vcpu, translated: &Instant) {
        self.sampling.samplers.with(vcpu, |sampler| {
            self.sampling.samplers.clock.countdowns.set(sampler.index, NOT_DUE);
            self.settle(sampler, point, vcpu, translated.elapsed() < TRANSLATION_TIME);
        });
    }

    fn halt(&self, sampler: &mut Sampler, point: &Point, vcpu: &Vcpu) {
        self.settle(sampler, point, vcpu, false);
        sampler.capture(point, None, vcpu, |_, _| {});
        lock(&self.accounts[sampler.index]).is_halted = true;
        // The next block to run then settles the account, which ends the halt.
        self.sampling.samplers.clock.countdowns.set(sampler.index, DUE);
    }

    /// Charges the time that is owed to the stack at the point, and resets the account.
    fn settle(&self, sampler: &mut Sampler, point: &Point, vcpu: &Vcpu, is_newly_translated: bool) {
        let account = mem::take(&mut *lock(&self.accounts[sampler.index]));
        if account.owed_nanos > 0 {
            let label = match account.owed_since {
                Some(since) if since.elapsed() > STALL => STALLED,
                _ if is_newly_translated => TRANSLATING,
                _ => "",
            };
            let value = self.sampling.value(account.owed_nanos);
            sampler.take(point, vcpu, value, |sample, _| sample.label.push_str(label));
        }
    }
}
