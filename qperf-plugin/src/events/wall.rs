//! Samples by host time. A timer thread marks each lane as due, and its next block takes the
//! sample, so no block reads a clock. For a halted vCPU the timer stores the samples itself.

use std::mem;
use std::thread;
use std::time::{Duration, Instant};

use qperf_format::recording::{IDLE, STALLED, TRANSLATING};

use super::count_down;
use crate::clock::Schedule;
use crate::profiler::Profiler;
use crate::qemu::{Block, Callback, Vcpu};
use crate::sampler::Sampler;
use crate::span::Span;

const DUE: u64 = 0;
const NOT_DUE: u64 = u64::MAX;
/// A block that is sampled this soon after its translation has been waiting for it.
const TRANSLATION_TIME: Duration = Duration::from_micros(200);
/// No block takes this long: the vCPU was stopped, or the host ran something else. The block
/// that follows is most often a trap's first, and is not to blame.
const STALL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct State {
    /// Time that the next block is to be charged with.
    owed_nanos: u64,
    owed_since: Option<Instant>,
    /// The sampler's last sample is the stack that went to sleep.
    is_halted: bool,
}

/// QEMU's own idle callbacks never fire where vCPUs share a thread, so halts are found in the code.
pub fn instrument(profiler: &'static Profiler, block: &Block) {
    let tick = Tick { span: Span::new(profiler, block, 0), translated: Instant::now() };
    count_down(profiler, &block.instruction(0), 0, tick);
    for index in 0..block.len() {
        if block.instruction(index).with_bytes(|bytes| profiler.settings.arch.is_halt(bytes)) {
            block.instruction(index).call(Halt(Span::new(profiler, block, index)));
        }
    }
}

pub fn keep_time(profiler: &Profiler) {
    let (began, period) = (Instant::now(), profiler.settings.period);
    let mut schedule = Schedule::new(period, 0);
    loop {
        thread::sleep(Duration::from_nanos(schedule.due()).saturating_sub(began.elapsed()));
        let (now, mut nanos) = (began.elapsed().as_nanos() as u64, 0);
        while schedule.due() <= now {
            schedule.advance();
            nanos += period;
        }
        profiler.each_sampler(|sampler| match sampler.wall.is_halted {
            true => sampler.repeat(profiler, nanos, IDLE),
            false => {
                sampler.wall.owed_nanos += nanos;
                sampler.wall.owed_since.get_or_insert_with(Instant::now);
                profiler.counters().set(sampler.lane, DUE);
            }
        });
    }
}

struct Tick {
    span: Span,
    translated: Instant,
}

impl Callback for Tick {
    #[inline(never)]
    fn run(&self, vcpu: &Vcpu) {
        self.span.with_sampler(vcpu, |sampler| {
            sampler.wall.is_halted = false;
            self.span.profiler.counters().set(sampler.lane, NOT_DUE);
            let is_fresh =
                sampler.wall.owed_nanos > 0 && self.translated.elapsed() < TRANSLATION_TIME;
            settle(sampler, &self.span, vcpu, if is_fresh { TRANSLATING } else { "" });
        });
    }
}

struct Halt(Span);

impl Callback for Halt {
    fn run(&self, vcpu: &Vcpu) {
        self.0.with_sampler(vcpu, |sampler| {
            settle(sampler, &self.0, vcpu, "");
            sampler.capture(&self.0, vcpu, |_, _| {});
            sampler.wall.is_halted = true;
            // Whatever runs next must say that the halt is over.
            self.0.profiler.counters().set(sampler.lane, DUE);
        });
    }
}

fn settle(sampler: &mut Sampler, span: &Span, vcpu: &Vcpu, note: &str) {
    let nanos = mem::take(&mut sampler.wall.owed_nanos);
    let is_stall = sampler.wall.owed_since.take().is_some_and(|since| since.elapsed() > STALL);
    if nanos > 0 {
        sampler.take(span, vcpu, |sample, _| {
            sample.weight = Some(nanos);
            sample.note.push_str(if is_stall { STALLED } else { note });
        });
    }
}
