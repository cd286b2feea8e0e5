//! Which probes a run needs, and in which order they are attached.

use std::mem;

use qperf_format::event::EventKind;
use qperf_format::plan::Plan;

use crate::lane::{Lane, Lanes, Marks, Timekeeper};
use crate::probes::{
    Calls, Causes, Cuts, Cutter, ExactCounts, Gates, Halts, HelperJumps, Holds, Hooks,
    Instructions, Mmio, Probe, Restarts, Sampling, Switches, Time, Timed, Traps, Wall,
};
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
}

impl Running {
    /// Notes of traps, marks and spans come first, so that they precede whatever counts or samples the
    /// same instruction.
    pub fn with_probes(
        plan: &'static Plan,
        lanes: &'static Lanes,
        stack_aids: StackAids,
        end: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let settings = &plan.settings;
        let events = || settings.events.iter().zip(0..);
        let counted = events().find(|(event, _)| event.has_counts);
        let exact = counted.map(|(_, id)| forever(ExactCounts::new(lanes, id, plan)));
        let cutter = exact.map(|exact| forever(move |cut| exact.cut(cut)) as Cutter);
        let timekeeper = settings
            .timing
            .as_ref()
            .map(|it| forever(Timekeeper::new(lanes, it.instruction_shift)));
        let time = timekeeper.map(|timekeeper| forever(Time::new(lanes, timekeeper)));
        let cuts = forever(Cuts::new(plan, lanes, timekeeper, cutter));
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
        probes.extend(time.map(|time| forever(Halts(time)) as &dyn Probe));
        probes.extend(holds.map(|holds| holds as &dyn Probe));
        Self { lanes, marks, probes }
    }

    pub fn flush(&self) {
        self.lanes.each(Lane::flush);
        self.probes.iter().for_each(|probe| probe.flush());
    }
}
