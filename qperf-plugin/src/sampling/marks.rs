//! Marks: the points at which the guest reached a hook or a marked function, numbered in one order
//! for all samplers.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use qperf_format::recording::{Mark, MarkKind, Moment};

use super::samplers::Samplers;
use super::timekeeper::Timekeeper;
use super::typing::Typing;
use crate::qemu::Vcpu;
use crate::sync::lock;

/// The limit is for each kind, so that a flood of one cannot crowd out another.
const MAX_MARKS: u64 = 100_000;
/// Only the first start hook and the stop hook after it can cut a run, and each cut of exact counts
/// is a long list.
const MAX_HOOK_CUTS: u64 = 8;

/// How many marks of each kind were asked for.
type PerKind = [u64; MarkKind::ALL.len()];

type OnCut = Box<dyn Fn(&Vcpu, MarkKind, Moment) + Send + Sync>;

pub struct Marks {
    samplers: &'static Samplers,
    per_kind: Mutex<PerKind>,
    dropped: AtomicU64,
    typing: Option<&'static Typing>,
    timekeeper: Option<&'static Timekeeper>,
    has_marked_enter: AtomicBool,
    on_cut: OnCut,
}

impl Marks {
    /// `on_cut` runs after each mark at which a phase may start or stop, with its moment.
    pub fn new(
        samplers: &'static Samplers,
        typing: Option<&'static Typing>,
        timekeeper: Option<&'static Timekeeper>,
        on_cut: impl Fn(&Vcpu, MarkKind, Moment) + Send + Sync + 'static,
    ) -> Self {
        Self {
            samplers,
            per_kind: Mutex::default(),
            dropped: 0.into(),
            typing,
            timekeeper,
            has_marked_enter: false.into(),
            on_cut: Box::new(on_cut),
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    pub fn awaits_enter(&self) -> bool {
        self.typing.is_some() && !self.has_marked_enter.load(Relaxed)
    }

    /// Marks the workload's Enter, the first time that it is found to be pressed.
    pub fn note_enter(&self, vcpu: &Vcpu) {
        if !self.has_marked_enter.load(Relaxed) && self.typing.is_some_and(Typing::is_entered) {
            let per_kind = &mut lock(&self.per_kind);
            if per_kind[MarkKind::Enter as usize] == 0 {
                self.append(vcpu, MarkKind::Enter, String::new(), per_kind);
                self.has_marked_enter.store(true, Relaxed);
            }
        }
    }

    pub fn record(&self, vcpu: &Vcpu, kind: MarkKind, name: String) {
        // A `--setup` command is part of boot, even if it runs the workload's code.
        let is_hook = matches!(kind, MarkKind::WorkloadStart | MarkKind::WorkloadStop);
        if !(is_hook && self.typing.is_some_and(Typing::is_under_way)) {
            self.note_enter(vcpu);
            self.append(vcpu, kind, name, &mut lock(&self.per_kind));
        }
    }

    fn append(&self, vcpu: &Vcpu, kind: MarkKind, name: String, per_kind: &mut PerKind) {
        let of_kind = &mut per_kind[kind as usize];
        *of_kind += 1;
        if *of_kind > MAX_MARKS {
            self.dropped.fetch_add(1, Relaxed);
            return;
        }
        let (moment, cpu) =
            self.samplers.with(vcpu, |it| (it.moment(Instant::now()), it.cpu(vcpu)));
        if !self.samplers.output.append(&Mark { kind, name, moment, cpu }.chunk()) {
            self.dropped.fetch_add(1, Relaxed);
        }
        self.samplers.clock.marks.store(moment.marks + 1, Relaxed);
        self.timekeeper
            .inspect(|timekeeper| self.samplers.with(vcpu, |sampler| timekeeper.note(sampler)));
        let may_cut = match kind {
            MarkKind::WorkloadStart | MarkKind::WorkloadStop => *of_kind <= MAX_HOOK_CUTS,
            MarkKind::Function | MarkKind::Enter => true,
            MarkKind::Named | MarkKind::Stuck => false,
        };
        if may_cut {
            (self.on_cut)(vcpu, kind, moment);
        }
    }
}
