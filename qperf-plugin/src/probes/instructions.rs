//! Counts instructions, to sample them and to run polls. Each block adds its length to the clock
//! before it runs.

use qperf_format::address::{Location, RunningAddress};
use qperf_format::arch::Mode;
use qperf_format::recording::{Sample, WalkEnd};

use super::probe::{Poll, Probe, Sampling, Stretch, Translation};
use crate::guest::{ALIAS_ALIGNMENT, Point};
use crate::qemu::{Callback, Vcpu};
use crate::sampling::{Sampler, Samplers};

pub struct Instructions {
    pub samplers: &'static Samplers,
    /// Set if instructions are an event.
    pub sampling: Option<Sampling>,
    pub polls: Vec<Poll>,
}

impl Probe for Instructions {
    fn attach(&'static self, translation: &Translation) {
        let (block, countdowns) = (translation.block, &self.samplers.clock.countdowns);
        for Stretch { plain, repeat } in translation.stretches() {
            let sizes = plain.clone().map(|index| block.instruction(index).size() as u8).collect();
            let alarm = Alarm { probe: self, point: Point::new(block, plain.start), sizes };
            countdowns.attach(&block.instruction(plain.start), plain.len() as u64, alarm);
            if let Some(rounds) = repeat {
                countdowns.attach_to_rounds(&block.instruction(plain.end), rounds);
            }
        }
    }

    /// The looks of a run with holds go by the count.
    fn stays_while_disabled(&self) -> bool {
        self.samplers.host.is_some()
    }
}

/// Runs at the start of a stretch in which the sampler's alarm is due.
struct Alarm {
    probe: &'static Instructions,
    point: Point,
    /// The size of each of the stretch's instructions.
    sizes: Box<[u8]>,
}

impl Callback for Alarm {
    #[inline(never)]
    fn run(&self, vcpu: &Vcpu) {
        let Instructions { samplers, sampling, polls } = self.probe;
        // A poll may end the recording, and the stretch has not run yet.
        polls.iter().for_each(|poll| (poll.run)(vcpu));
        samplers.with(vcpu, |sampler| {
            let sample = sampling.map(|sampling| self.sample_what_is_due(sampling, sampler, vcpu));
            // Polls fall on multiples of their periods, so that samples cannot move them.
            let clock = sampler.instructions();
            let polls = polls.iter().map(|poll| (clock + 1).next_multiple_of(poll.period));
            let asked = sampler.extra_alarm.filter(|&at| at > clock);
            sampler.set_alarm(polls.chain(sample).chain(asked).min().unwrap_or(u64::MAX));
        });
    }
}

impl Alarm {
    /// Gives the clock at which the next sample is due.
    fn sample_what_is_due(&self, sampling: Sampling, sampler: &mut Sampler, vcpu: &Vcpu) -> u64 {
        let (samplers, sampler_index, clock) =
            (sampling.samplers, sampler.index, sampler.instructions());
        let mut due = sampler.schedule(sampling.event).due();
        while due < clock {
            sampler.schedule(sampling.event).advance();
            sampler.take(&self.point, vcpu, sampling.one_period(), |sample, machine| {
                sample.moment.instructions = due;
                // The stretch's length is already on the clock, so the overshoot picks the instruction.
                match (self.sizes.len() as u64).checked_sub(clock - due) {
                    Some(index) => {
                        let before = self.sizes[..index as usize].iter().copied().map(u64::from);
                        sample.stack[0] = sample.stack[0].plus(before.sum());
                    }
                    // The sample fell before the stretch, in the rounds of a repeated instruction.
                    None => {
                        let repeat =
                            RunningAddress(samplers.clock.countdowns.last_repeat(sampler_index));
                        let locate = || samplers.guest.locator.location(repeat, machine);
                        move_to_repeat(sample, repeat, locate);
                    }
                }
            });
            due = sampler.schedule(sampling.event).due();
        }
        due + 1
    }
}

/// Turns the stack of what ran next into that of the repeated instruction at `repeat`. What ran
/// next is that instruction again, the one after it, or a trap handler on top of either.
fn move_to_repeat(sample: &mut Sample, repeat: RunningAddress, locate: impl FnOnce() -> Location) {
    const LONGEST_REPEAT: u64 = 5;
    let distance = |frame: Location| frame.bits().wrapping_sub(repeat.0) % ALIAS_ALIGNMENT;
    match sample.stack.iter().position(|&frame| distance(frame) <= LONGEST_REPEAT) {
        Some(depth) => {
            sample.stack.drain(..depth);
            sample.stack[0] = sample.stack[0].plus(distance(sample.stack[0]).wrapping_neg());
        }
        None => {
            let location = locate();
            sample.stack = vec![location];
            (sample.mode, sample.end) = match (location, sample.end) {
                (Location::Unknown(_), _) => (Mode::Unknown, WalkEnd::UnknownCode),
                (Location::Known(_), WalkEnd::NotWalked) => (sample.mode, WalkEnd::NotWalked),
                (Location::Known(_), _) => (sample.mode, WalkEnd::NoRule),
            };
        }
    }
}
