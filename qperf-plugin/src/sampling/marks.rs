//! Records *marks*, numbered in one order for all vCPUs. A mark is a moment at which the guest
//! called a *hook* (a function of `guest-hooks`, such as `workload_start`) or a `--start-at` or
//! `--stop-at` function, or at which the harness had pressed Enter on the workload's command.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use qperf_format::recording::{Mark, MarkKind};

use super::samplers::Samplers;
use super::timekeeper::Timekeeper;
use super::typing::Typing;
use crate::qemu::Vcpu;
use crate::sync::lock;

/// The most marks of each kind, so that a flood of one kind cannot crowd out another.
const MAX_MARKS: u64 = 100_000;
/// How many start hooks, and how many stop hooks, count as possible phase boundaries. At each,
/// `--exact` writes out all its counters, which is slow. Only the first start and the next stop are
/// real boundaries; the rest of the number is a margin for stops that come before the start.
const MAX_HOOK_BOUNDARIES: u64 = 8;

/// How many marks of each kind the guest has reached, the dropped ones included.
type PerKind = [u64; MarkKind::ALL.len()];

/// Runs after each mark at which a phase may start or stop.
type OnBoundary = Box<dyn Fn(&Vcpu, Mark) + Send + Sync>;

pub struct Marks {
    samplers: &'static Samplers,
    per_kind: Mutex<PerKind>,
    dropped: AtomicU64,
    typing: &'static Typing,
    timekeeper: Option<&'static Timekeeper>,
    awaits_enter: AtomicBool,
    on_boundary: OnBoundary,
}

impl Marks {
    /// `is_typed` says that the harness types the workload's command into the guest's shell.
    pub fn new(
        samplers: &'static Samplers,
        typing: &'static Typing,
        is_typed: bool,
        timekeeper: Option<&'static Timekeeper>,
        on_boundary: impl Fn(&Vcpu, Mark) + Send + Sync + 'static,
    ) -> Self {
        Self {
            samplers,
            per_kind: Mutex::default(),
            dropped: 0.into(),
            typing,
            timekeeper,
            awaits_enter: is_typed.into(),
            on_boundary: Box::new(on_boundary),
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// Whether the harness types the workload's command, and its Enter has no mark yet.
    pub fn awaits_enter(&self) -> bool {
        self.awaits_enter.load(Relaxed)
    }

    /// Records the mark of the workload's Enter, the first time that Enter is found to be pressed.
    pub fn check_for_enter(&self, vcpu: &Vcpu) {
        if self.awaits_enter() && self.typing.is_entered() {
            let per_kind = &mut lock(&self.per_kind);
            if per_kind[MarkKind::Enter as usize] == 0 {
                self.append(vcpu, MarkKind::Enter, String::new(), per_kind);
                self.awaits_enter.store(false, Relaxed);
            }
        }
    }

    pub fn record(&self, vcpu: &Vcpu, kind: MarkKind, name: String) {
        // A `--setup` command is part of boot, even if it runs code that has the workload's hooks.
        let is_hook = matches!(kind, MarkKind::WorkloadStart | MarkKind::WorkloadStop);
        if !(is_hook && self.typing.is_under_way()) {
            self.check_for_enter(vcpu);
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
        let mark = Mark { kind, name, moment, cpu };
        if !self.samplers.output.append(&mark.chunk()) {
            self.dropped.fetch_add(1, Relaxed);
        }
        self.samplers.clock.marks.store(moment.marks + 1, Relaxed);
        if let Some(timekeeper) = self.timekeeper {
            self.samplers.with(vcpu, |sampler| timekeeper.observe(sampler));
        }
        let may_be_boundary = match kind {
            MarkKind::WorkloadStart | MarkKind::WorkloadStop => *of_kind <= MAX_HOOK_BOUNDARIES,
            MarkKind::Function | MarkKind::Enter => true,
            MarkKind::Named | MarkKind::Stuck => false,
        };
        if may_be_boundary {
            (self.on_boundary)(vcpu, mark);
        }
    }
}
