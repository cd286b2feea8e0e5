//! Samples by instruction count. Each block adds its length to the clock before it runs.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use qperf_format::arch::Mode;
use qperf_format::recording::{Location, Sample, WalkEnd};

use super::count_down;
use crate::clock::{Counters, PlainCounter};
use crate::exact::CONSOLE_POLL_PERIOD;
use crate::profiler::Profiler;
use crate::qemu::{Block, Callback, Vcpu};
use crate::sampler::Sampler;
use crate::span::{ALIAS_ALIGNMENT, Span};

pub fn instrument(profiler: &'static Profiler, block: &Block, range: Range<usize>) {
    let (arch, last) = (profiler.settings.arch, block.instruction(range.end - 1));
    // A repeated string instruction ends its block. It counts once per round, as it runs.
    let repeat =
        arch.repeat_prefix.and_then(|_| last.with_bytes(|bytes| arch.repeated_access(bytes)));
    let plain = range.start..range.end - usize::from(repeat.is_some());
    let alarm = Alarm {
        span: Span::new(profiler, block, range.start),
        sizes: plain.clone().map(|index| block.instruction(index).size() as u8).collect(),
    };
    count_down(profiler, &block.instruction(range.start), plain.len() as u64, alarm);
    match (repeat, profiler.counters()) {
        (None, _) => {}
        (Some(access), Counters::Inline { value, last_repeat }) => {
            last.store(*last_repeat, last.address());
            last.add_per_access(access, *value);
        }
        (Some(access), Counters::Plain(counters)) => {
            last.call_per_access(access, Round { profiler, counters, address: last.address() });
        }
    }
    if let Some(exact) = &profiler.exact {
        exact.instrument(profiler, block, plain, repeat);
    }
}

struct Alarm {
    span: Span,
    sizes: Box<[u8]>,
}

impl Callback for Alarm {
    #[inline(never)]
    fn run(&self, vcpu: &Vcpu) {
        let profiler = self.span.profiler;
        self.span.with_sampler(vcpu, |sampler| self.sample_what_is_due(sampler, vcpu));
        if let Some(exact) = &profiler.exact {
            exact.cut_at_markers(profiler);
        }
    }
}

impl Alarm {
    fn sample_what_is_due(&self, sampler: &mut Sampler, vcpu: &Vcpu) {
        let (profiler, lane) = (self.span.profiler, sampler.lane);
        let clock = sampler.instructions(profiler);
        while sampler.schedule.due() < clock {
            // The span's length is already on the clock, so the overshoot picks the instruction.
            let index = (self.sizes.len() as u64).checked_sub(clock - sampler.schedule.due());
            sampler.schedule.advance();
            sampler.take(&self.span, vcpu, |sample, machine| match index {
                Some(index) => {
                    let before = self.sizes[..index as usize].iter().map(|&size| u64::from(size));
                    sample.stack[0].address = sample.stack[0].address.wrapping_add(before.sum());
                }
                // It fell before the span, in the rounds of a repeated instruction.
                None => {
                    let repeat = profiler.counters().last_repeat(lane);
                    move_to_repeat(sample, repeat, || profiler.locator.location(repeat, machine));
                }
            });
        }
        sampler.alarm = sampler.schedule.due() + 1;
        if profiler.exact.as_ref().is_some_and(|exact| exact.has_markers()) {
            sampler.alarm = sampler.alarm.min(clock + CONSOLE_POLL_PERIOD);
        }
        profiler.counters().set(lane, clock.wrapping_sub(sampler.alarm));
    }
}

/// One round of a repeated string instruction.
struct Round {
    profiler: &'static Profiler,
    counters: &'static [PlainCounter],
    address: u64,
}

impl Callback for Round {
    fn run(&self, vcpu: &Vcpu) {
        let counter = &self.counters[self.profiler.vcpus.lane(vcpu)];
        counter.add(1);
        counter.last_repeat.store(self.address, Relaxed);
    }
}

/// Turns the stack of what ran next into that of the repeated instruction at `address`. What ran
/// next is that instruction again, the one after it, or a trap handler on top of either.
fn move_to_repeat(sample: &mut Sample, address: u64, locate: impl FnOnce() -> Location) {
    const LONGEST_REPEAT: u64 = 5;
    let distance = |frame: &Location| frame.address.wrapping_sub(address) % ALIAS_ALIGNMENT;
    match sample.stack.iter().position(|frame| distance(frame) <= LONGEST_REPEAT) {
        Some(depth) => {
            sample.stack.drain(..depth);
            sample.stack[0].address -= distance(&sample.stack[0]);
        }
        None => {
            let location = locate();
            sample.stack = vec![location];
            (sample.mode, sample.end) = match (location.module, sample.end) {
                (None, _) => (Mode::Unknown, WalkEnd::UnknownCode),
                (Some(_), WalkEnd::NotWalked) => (sample.mode, WalkEnd::NotWalked),
                (Some(_), _) => (sample.mode, WalkEnd::NoRule),
            };
        }
    }
}
