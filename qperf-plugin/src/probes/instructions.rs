//! Counts instructions, to sample them and to run polls. Each block first adds its length to the
//! thread's instruction count, and calls the plugin if the count has passed the next alarm.

use qperf_format::address::{Location, RunningAddress};
use qperf_format::arch::Mode;
use qperf_format::recording::{Sample, WalkEnd};

use super::probe::{BlockPart, Poll, Probe, Sampling, Translation};
use crate::guest::{ALIAS_ALIGNMENT, Point};
use crate::qemu::{Callback, Vcpu};
use crate::sampling::{Sampler, Samplers};

pub struct Instructions {
    pub samplers: &'static Samplers,
    /// Set if instructions are an event.
    pub sampling: Option<Sampling>,
    pub polls: Vec<Poll>,
    pub on_walk: Option<OnWalk>,
}

/// Runs for each sample whose stack was walked at the start of the block part that is about to run.
pub type OnWalk = Box<dyn Fn(&Vcpu, &Sample) + Send + Sync>;

impl Probe for Instructions {
    fn attach(&'static self, translation: &Translation) {
        let (block, countdowns) = (translation.block, &self.samplers.clock.countdowns);
        for BlockPart { plain, repeat } in translation.parts() {
            let sizes = block.sizes(plain.clone());
            let alarm = Alarm { probe: self, point: Point::new(block, plain.start), sizes };
            countdowns.attach(&block.instruction(plain.start), plain.len() as u64, alarm);
            if let Some(rounds) = repeat {
                countdowns.attach_to_rounds(&block.instruction(plain.end), rounds);
            }
        }
    }

    /// A deterministic run must still poll for the harness, and the instruction count drives polls.
    fn stays_while_disabled(&self) -> bool {
        self.samplers.harness.is_some()
    }
}

/// Runs at the start of a block part during which the alarm falls due.
struct Alarm {
    probe: &'static Instructions,
    point: Point,
    /// The size of each of the part's instructions.
    sizes: Box<[u8]>,
}

impl Callback for Alarm {
    #[inline(never)]
    fn run(&self, vcpu: &Vcpu) {
        let Instructions { samplers, sampling, polls, .. } = self.probe;
        // Polls come first, because a poll may end the recording before this part has run.
        polls.iter().for_each(|poll| (poll.run)(vcpu));
        samplers.with(vcpu, |sampler| {
            let sample = sampling.map(|sampling| self.sample_what_is_due(sampling, sampler, vcpu));
            // Polls fall on multiples of their periods, so that samples cannot shift them.
            let clock = sampler.instructions();
            let polls = polls.iter().map(|poll| (clock + 1).next_multiple_of(poll.period));
            let asked = sampler.extra_alarm.filter(|&at| at > clock);
            sampler.set_alarm(polls.chain(sample).chain(asked).min().unwrap_or(u64::MAX));
        });
    }
}

impl Alarm {
    /// Takes the samples that are due, and returns the instruction count for the next alarm.
    fn sample_what_is_due(&self, sampling: Sampling, sampler: &mut Sampler, vcpu: &Vcpu) -> u64 {
        let (samplers, thread, clock) =
            (sampling.samplers, sampler.index, sampler.instructions_run());
        let mut due = sampler.picker(sampling.event).due();
        while due < clock {
            sampler.picker(sampling.event).advance();
            sampler.take(&self.point, vcpu, sampling.one_period(), |sample, machine| {
                sample.moment.instructions = due;
                // The whole part is already counted, so the overshoot picks the instruction.
                match (self.sizes.len() as u64).checked_sub(clock - due) {
                    Some(index) => {
                        self.probe.on_walk.iter().for_each(|on_walk| on_walk(vcpu, sample));
                        let before = self.sizes[..index as usize].iter().copied().map(u64::from);
                        sample.stack[0] = sample.stack[0].plus(before.sum());
                    }
                    // The sample fell before this part, in the rounds of an x86 `rep`.
                    None => {
                        let repeat = RunningAddress(samplers.clock.countdowns.last_repeat(thread));
                        let locate = || samplers.guest.locator.location(repeat, machine);
                        move_to_repeat(sample, repeat, locate);
                    }
                }
            });
            due = sampler.picker(sampling.event).due();
        }
        due + 1 + sampler.instructions() - clock
    }
}

/// Attributes a sample to the `rep` instruction at `repeat`. The stack was walked in what ran next:
/// that instruction again, the one after it, or a trap handler on top of either.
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
