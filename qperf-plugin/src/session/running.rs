//! Chooses the probes that a run needs, and attaches them to each block in a fixed order. A probe
//! is one kind of instrumentation, such as the counting of instructions.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use qperf_format::arch::Hook;
use qperf_format::event::EventKind;
use qperf_format::plan::Plan;
use qperf_format::recording::{Chunk, SpanEncoder};

use super::counts::CountsWriter;
use crate::probes::{
    Caches, Calls, Causes, CountMiss, EndlessFunctions, ExactCounts, Faults, Halts, HelperJumps,
    Hooks, Instructions, Mmio, OnWalk, Phases, Probe, Restarts, Sampling, SetDisabled, SplitCounts,
    Switches, SyncPoints, Time, Timed, Translation, Traps, VectorTables, Wall,
};
use crate::qemu::{Vcpu, translate_anew};
use crate::sampling::{CHUNK_BYTES, Marks, Sampler, Samplers, Timekeeper, Typing};
use crate::sync::forever;

/// What the plugin must record as it happens, because this guest's stacks cannot be walked through it
/// afterwards: the registers that a trap interrupted, jumps into a compiler's shared helpers, and the
/// return addresses of functions that never return.
#[derive(Clone, Copy)]
pub struct StackAids {
    pub traps: bool,
    pub helper_jumps: bool,
    pub endless_functions: bool,
}

/// The probes and samplers of a guest that has started. They are made at the first translation, because
/// only then is it known whether the vCPUs share a thread.
pub struct Running {
    pub samplers: &'static Samplers,
    pub marks: &'static Marks,
    pub probes: Vec<&'static dyn Probe>,
    counts: Option<&'static CountsWriter>,
    /// While instrumentation is disabled, blocks get only the probes that notice when to enable it.
    /// Once a block has been translated, change this only through `set_disabled`.
    pub is_disabled: AtomicBool,
    /// Under `--only`, a block with a hook or a marked function always has all probes, because the
    /// phase may begin in the middle of that block.
    has_one_phase: bool,
    is_timed: bool,
}

impl Running {
    /// Makes the run's probes. Those for traps, marks and spans come first, so that they run before
    /// whatever counts or samples the same instruction.
    pub fn with_probes(
        plan: &'static Plan,
        samplers: &'static Samplers,
        stack_aids: StackAids,
        typing: &'static Typing,
        set_disabled: SetDisabled,
    ) -> Self {
        let settings = &plan.settings;
        let (cache, timing) = (settings.cache.as_ref(), settings.timing.as_ref());
        let events = || settings.events.iter().zip(0..);
        let switches = (!plan.tasks.switches.is_empty())
            .then(|| forever(Switches::new(samplers, &plan.tasks)));
        let has_counts = settings.events.iter().any(|event| event.has_counts);
        let exact = (has_counts || plan.needs_stacks_for_switches()).then(|| {
            let numbered_task = Box::new(move |cpu| switches?.running(cpu));
            forever(ExactCounts::new(samplers, plan, numbered_task))
        });
        let counted = if has_counts { exact } else { None };
        let counts = counted.map(|exact| CountsWriter::new(settings, samplers.output, exact));
        let counts_misses = settings.events.iter().any(|it| it.has_counts && it.kind.is_modelled());
        let count_miss = exact.filter(|_| counts_misses).map(|exact| -> CountMiss {
            Box::new(|vcpu, level, location| exact.count_miss(vcpu, level, location))
        });
        let caches = cache.map(|it| forever(Caches::new(samplers, settings, it, count_miss)));
        let split_counts = counts.map(|counts| {
            forever(|point, is_at_sender| counts.write(Some(point), is_at_sender)) as SplitCounts
        });
        let shift = (plan.deadline.map(|it| Some(it.instruction_shift)))
            .or(timing.map(|it| it.instruction_shift));
        let timekeeper = shift.map(|shift| forever(Timekeeper::new(samplers, shift)));
        let time =
            timekeeper.map(|timekeeper| forever(Time::new(samplers, timekeeper, timing.is_some())));
        let phases =
            forever(Phases::new(plan, samplers, typing, timekeeper, split_counts, set_disabled));
        let marks = phases.marks;
        let sync_points = samplers.harness.map(|it| forever(SyncPoints::new(samplers, it)));
        let polls = [time.map(Time::poll), phases.poll(), sync_points.map(SyncPoints::poll)];
        let mut polls = Vec::from_iter(polls.into_iter().flatten());

        let trap = events().find(|(event, _)| event.kind == EventKind::Trap);
        let mut probes = Vec::from_iter(time.map(|time| time as &dyn Probe));
        let has_hidden_vectors = match &settings.arch.system {
            Some(system) => system.vectors.is_none(),
            None => !settings.arch.shows_traps() && exact.is_some(),
        };
        if has_hidden_vectors {
            probes.push(forever(VectorTables(samplers)));
        }
        if samplers.clock.counts_instructions {
            probes.push(forever(Restarts::new(samplers)));
        }
        if settings.arch.stacks_exceptions || settings.arch.system.is_some() && stack_aids.traps {
            probes.push(forever(Traps::new(samplers)));
        }
        if stack_aids.endless_functions {
            probes.push(forever(EndlessFunctions(samplers)));
        }
        probes.extend([forever(Hooks::new(samplers, marks)) as &dyn Probe, phases]);
        probes.extend(phases.bench_functions(plan));
        if settings.arch.stacks_exceptions {
            probes.push(forever(Faults::new(samplers, marks)));
        }
        if let Some((timekeeper, (event, id))) = timekeeper.zip(trap) {
            let sampling = Sampling { samplers, event: id, period: event.period };
            probes.push(forever(Causes { sampling, timekeeper }));
        }
        let has_stacks = exact.is_some_and(ExactCounts::follows_calls);
        let timed =
            timing.and(timekeeper).map(|it| forever(Timed::new(plan, samplers, it, has_stacks)));
        probes.extend(timed.filter(|it| !it.follows_stacks).map(|it| it as &dyn Probe));
        probes.extend(switches.map(|switches| switches as &dyn Probe));
        for (event, id) in events() {
            let sampling = Sampling { samplers, event: id, period: event.period };
            let called = plan.called_functions.iter().find(|function| function.event == id);
            probes.push(match (event.kind, called) {
                (_, Some(function)) => forever(Calls::new(sampling, function)),
                (EventKind::Instructions, _) => {
                    let polls = mem::take(&mut polls);
                    let on_walk = counted
                        .map(|exact| -> OnWalk { Box::new(|vcpu, it| exact.check(vcpu, it)) });
                    forever(Instructions { samplers, sampling: Some(sampling), polls, on_walk })
                }
                (EventKind::Wall, _) => forever(Wall::new(sampling)),
                (EventKind::Mmio, _) => forever(Mmio(sampling)),
                _ => continue,
            });
        }
        if samplers.clock.counts_instructions && !polls.is_empty() {
            probes.push(forever(Instructions { samplers, sampling: None, polls, on_walk: None }));
        }
        if stack_aids.helper_jumps {
            probes.push(forever(HelperJumps(samplers)));
        }
        probes.extend(exact.map(|exact| exact as &dyn Probe));
        if let Some((exact, timed)) = exact.zip(timed).filter(|(_, it)| it.follows_stacks) {
            exact.on_switch(Box::new(|vcpu, point, ahead, switch| {
                timed.follow_stacks(vcpu, point, ahead, switch)
            }));
            probes.push(timed);
        }
        probes.extend(caches.map(|caches| caches as &dyn Probe));
        probes.extend(phases.senders());
        probes.extend(time.map(|time| forever(Halts(time)) as &dyn Probe));
        probes.extend(sync_points.map(|sync_points| sync_points as &dyn Probe));
        let (is_disabled, has_one_phase) =
            (phases.starts_disabled().into(), settings.only.is_some());
        Self {
            samplers,
            marks,
            probes,
            counts,
            is_disabled,
            has_one_phase,
            is_timed: timing.is_some(),
        }
    }

    pub fn attach(&self, translation: &Translation) {
        let has_mark = || {
            !translation.marked.is_empty()
                || matches!(translation.hook(), Some(Hook::WorkloadStart | Hook::WorkloadStop))
        };
        let has_all = !translation.is_disabled || self.has_one_phase && has_mark();
        let stays = |probe: &dyn Probe| !self.can_disable(probe) || probe.stays_while_disabled();
        let probes = self.probes.iter().filter(|&&probe| has_all || stays(probe));
        probes.for_each(|probe| probe.attach(translation));
    }

    fn can_disable(&self, probe: &dyn Probe) -> bool {
        !self.is_timed || probe.is_costly()
    }

    /// Disables or enables instrumentation from the next block on, by having QEMU translate anew.
    pub fn set_disabled(&self, vcpu: &Vcpu, is_disabled: bool) {
        if self.is_disabled.swap(is_disabled, Relaxed) != is_disabled {
            if !is_disabled {
                let disabled = self.probes.iter().filter(|&&probe| self.can_disable(probe));
                disabled.for_each(|probe| probe.on_enabled());
            }
            translate_anew(vcpu);
        }
    }

    /// Writes out pending counts, and gives the chunks that would end the recording here.
    pub fn finish(&self) -> Vec<Chunk> {
        self.probes.iter().for_each(|probe| probe.finish());
        self.counts.inspect(|counts| counts.write(None, false));
        let mut closing = Vec::from_iter(self.counts.into_iter().flat_map(CountsWriter::closing));
        let mut spans = SpanEncoder::default();
        for span in self.probes.iter().flat_map(|probe| probe.unfinished()) {
            spans.push(&span);
            if spans.byte_count() >= CHUNK_BYTES {
                closing.extend(spans.take().map(|(chunk, _)| chunk));
            }
        }
        closing.extend(spans.take().map(|(chunk, _)| chunk));
        closing
    }

    pub fn flush(&self) {
        self.samplers.each(Sampler::flush);
        self.probes.iter().for_each(|probe| probe.flush());
    }
}
