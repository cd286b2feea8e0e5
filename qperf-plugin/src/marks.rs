//! Marks: the points at which the guest reached a hook or a watched function.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use qperf_format::recording::{Cut, Event, Mark, MarkKind, Moment};

use crate::machine::LiveMachine;
use crate::profiler::{Profiler, lock};
use crate::qemu::{Callback, Vcpu};

/// Of each kind, so that a flood of one cannot crowd out another.
const MAX_MARKS: u64 = 100_000;

/// Only the first start and the stop after it cut a run, and each exact cut is a long list.
const MAX_EXACT_HOOK_CUTS: u64 = 8;

#[derive(Default)]
pub struct Marks {
    count: AtomicU64,
    dropped: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    per_kind: [u64; 4],
    /// By the function's name: its entries recorded, and the console and marks after the last.
    watches: HashMap<&'static str, (u64, (u64, u64))>,
}

impl Marks {
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }
}

/// Records a mark that a hook asked for.
pub fn set(profiler: &Profiler, vcpu: &Vcpu, kind: MarkKind, name: String) {
    record(profiler, &mut lock(&profiler.marks.state), vcpu, kind, name);
}

pub struct WatchedEntry {
    pub profiler: &'static Profiler,
    pub watch: usize,
}

impl Callback for WatchedEntry {
    /// A hot function would flood the recording. An entry can only be the first after some
    /// other cut if the console or the marks have moved, or if that cut was the first entry.
    fn run(&self, vcpu: &Vcpu) {
        let profiler = self.profiler;
        let watch = &profiler.settings.watches[self.watch];
        let progress = || (profiler.console_length(), profiler.marks.count());
        let mut state = lock(&profiler.marks.state);
        let (entries, last) = state.watches.get(watch.name.as_str()).copied().unwrap_or_default();
        if entries == 0 || !watch.once && (entries == 1 || progress() != last) {
            record(profiler, &mut state, vcpu, MarkKind::Function, watch.name.clone());
            state.watches.insert(&watch.name, (entries + 1, progress()));
        }
    }
}

fn record(profiler: &Profiler, state: &mut State, vcpu: &Vcpu, kind: MarkKind, name: String) {
    let marks = &profiler.marks;
    let of_kind = &mut state.per_kind[kind as usize];
    *of_kind += 1;
    if *of_kind > MAX_MARKS {
        marks.dropped.fetch_add(1, Relaxed);
        return;
    }
    let moment @ Moment { marks: index, .. } = profiler.moment(Instant::now());
    let mark = profiler.with_sampler(profiler.vcpus.lane(vcpu), |sampler| {
        let machine = &LiveMachine { vcpu, registers: &sampler.registers, host_page: None };
        Mark {
            kind,
            name,
            moment,
            cpu: sampler.cpu(profiler, machine),
            instructions: sampler.instructions(profiler),
        }
    });
    if !profiler.output.event(&Event::Mark(mark)) {
        marks.dropped.fetch_add(1, Relaxed);
    }
    marks.count.store(index + 1, Relaxed);
    let may_cut = match kind {
        MarkKind::WorkloadStart | MarkKind::WorkloadStop => *of_kind <= MAX_EXACT_HOOK_CUTS,
        MarkKind::Function => true,
        MarkKind::Named => false,
    };
    if let Some(exact) = profiler.exact.as_ref().filter(|_| may_cut) {
        exact.cut_at_markers(profiler);
        exact.cut(Cut::Mark(index), &profiler.output);
    }
}
