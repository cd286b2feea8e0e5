//! Which probes a run needs, and in which order they are attached.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use qperf_format::arch::Hook;
use qperf_format::event::EventKind;
use qperf_format::plan::Plan;
use qperf_format::recording::{Chunk, SpanEncoder};

use super::counts::CountsWriter;
use crate::lane::{CHUNK_BYTES, Lane, Lanes, Marks, Timekeeper};
use crate::probes::{
    Caches, Calls, Causes, Cuts, Cutter, ExactCounts, Faults, Gates, Halts, HelperJumps, Holds,
    Hooks, Instructions, Mmio, Probe, Restarts, Sampling, SetResting, Switches, Time, Timed,
    Translation, Traps, Wall, is_beneath,
};
use crate::qemu::{Vcpu, translate_anew};
use crate::sync::forever;

/// What must be noted as it happens, for this guest's stacks to be whole.
#[derive(Clone, Copy)]
pub struct StackAids {
    pub traps: bool,
    pub helper_jumps: bool,
}

/// What is settled at the first translation, when the vCPUs' threads are known.
pub struct Running {
    pub lanes: &'static Lanes,
    pub marks: &'static Marks,
    pub probes: Vec<&'static dyn Probe>,
    counts: Option<&'static CountsWriter>,
    /// Set while blocks get only what is needed to notice that a rest is over.
    is_resting: AtomicBool,
    /// A block with a mark has all probes even then, as the phase may begin in the midst of it.
    has_one_phase: bool,
}

impl Running {
    /// Notes of traps, marks and spans come first, so that they precede whatever counts or samples the
    /// same instruction.
    pub fn with_probes(
        plan: &'static Plan,
        lanes: &'static Lanes,
        stack_aids: StackAids,
        end: impl Fn() + Send + Sync + 'static,
        set_resting: SetResting,
    ) -> Self {
        let settings = &plan.settings;
        let events = || settings.events.iter().zip(0..);
        let counted = || settings.events.iter().filter(|event| event.has_counts);
        // The probe that counts instructions also follows ignored calls.
        let needs_exact = counted()
            .any(|it| !matches!(it.kind, EventKind::Miss(_)) || !settings.ignored.is_empty());
        let exact = needs_exact.then(|| forever(ExactCounts::new(lanes, plan)));
        let caches =
            settings.cache.as_ref().map(|it| forever(Caches::new(lanes, settings, it, is_beneath)));
        let counts = counted().next().map(|_| {
            forever(CountsWriter {
                settings,
                output: lanes.output.into(),
                instructions: exact,
                caches,
                has_gap: false.into(),
            })
        });
        let cutter = counts
            .map(|it| forever(|cut, is_at_sender| it.write(Some(cut), is_at_sender)) as Cutter);
        let timekeeper = settings
            .timing
            .as_ref()
            .map(|it| forever(Timekeeper::new(lanes, it.instruction_shift)));
        let time = timekeeper.map(|timekeeper| forever(Time::new(lanes, timekeeper)));
        let cuts = forever(Cuts::new(plan, lanes, timekeeper, cutter, set_resting));
        let marks = cuts.marks;
        let holds = lanes.host.map(|host| forever(Holds::new(lanes, host, end)));
        let looks = holds.map(Holds::poll);
        let mut polls =
            Vec::from_iter([time.map(Time::poll), cuts.poll(), looks].into_iter().flatten());

        let trap = events().find(|(event, _)| event.kind == EventKind::Trap);
        let mut probes = Vec::from_iter(time.map(|time| time as &dyn Probe));
        if let Some(system) = &settings.arch.system {
            if system.vectors.is_none() && (stack_aids.traps || trap.is_some()) {
                probes.push(forever(Gates(lanes)));
            }
            if stack_aids.traps {
                probes.push(forever(Traps::new(lanes, system)));
            }
        }
        probes.extend([forever(Hooks::new(lanes, marks)) as &dyn Probe, cuts]);
        if settings.arch.stacks_exceptions {
            probes.push(forever(Faults::new(lanes, marks)));
        }
        if let Some(timekeeper) = timekeeper {
            if let Some((event, id)) = trap {
                let sampling = Sampling { lanes, event: id, period: event.period };
                probes.push(forever(Causes { sampling, timekeeper }));
            }
            probes.push(forever(Restarts::new(lanes, timekeeper)));
            probes.push(forever(Timed::new(plan, lanes, timekeeper)));
        }
        if !plan.tasks.switches.is_empty() {
            probes.push(forever(Switches::new(lanes, &plan.tasks)));
        }
        for (event, id) in events() {
            let sampling = Sampling { lanes, event: id, period: event.period };
            let called = plan.called_functions.iter().find(|function| function.event == id);
            probes.push(match (event.kind, called) {
                (_, Some(function)) => forever(Calls::new(sampling, function)),
                (EventKind::Instructions, _) => forever(Instructions {
                    lanes,
                    sampling: Some(sampling),
                    polls: mem::take(&mut polls),
                }),
                (EventKind::Wall, _) => forever(Wall::new(sampling)),
                (EventKind::Mmio, _) => forever(Mmio(sampling)),
                _ => continue,
            });
        }
        if lanes.clock.counts_instructions && !polls.is_empty() {
            probes.push(forever(Instructions { lanes, sampling: None, polls }));
        }
        if stack_aids.helper_jumps {
            probes.push(forever(HelperJumps(lanes)));
        }
        probes.extend(exact.map(|exact| exact as &dyn Probe));
        probes.extend(caches.map(|caches| caches as &dyn Probe));
        probes.extend(cuts.senders());
        probes.extend(time.map(|time| forever(Halts(time)) as &dyn Probe));
        probes.extend(holds.map(|holds| holds as &dyn Probe));
        let (is_resting, has_one_phase) = (cuts.starts_at_rest().into(), settings.only.is_some());
        Self { lanes, marks, probes, counts, is_resting, has_one_phase }
    }

    pub fn attach(&self, translation: &Translation) {
        let has_mark = || {
            !translation.marked.is_empty()
                || matches!(translation.hook(), Some(Hook::WorkloadStart | Hook::WorkloadStop))
        };
        let has_all = !self.is_resting.load(Relaxed) || self.has_one_phase && has_mark();
        let probes = self.probes.iter().filter(|probe| has_all || probe.stays_at_rest());
        probes.for_each(|probe| probe.attach(translation));
    }

    /// This holds from the next block on.
    pub fn set_resting(&self, vcpu: &Vcpu, is_resting: bool) {
        if self.is_resting.swap(is_resting, Relaxed) != is_resting {
            self.probes.iter().filter(|_| !is_resting).for_each(|probe| probe.wake());
            translate_anew(vcpu);
        }
    }

    /// Makes the plugin start at rest. No block may have been translated yet.
    pub fn start_at_rest(&self) {
        self.is_resting.store(true, Relaxed);
    }

    /// Writes all that is due, and gives the chunks that would end the recording here.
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
        self.lanes.each(Lane::flush);
        self.probes.iter().for_each(|probe| probe.flush());
    }
}
