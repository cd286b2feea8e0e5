//! Records *marks*, numbered in one order for all vCPUs. A mark is a moment at which the guest
//! called a *hook* (a function of `guest-hooks`, such as `workload_start`) or a `--start-at` or
//! `--stop-at` function, or at which the harness had pressed Enter on the workload's command.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use qperf_format::recording::{MAX_MARKS, Mark, MarkKind};

use super::samplers::Samplers;
use super::timekeeper::Timekeeper;
use super::typing::Typing;
use crate::qemu::Vcpu;
use crate::sync::lock;

/// How many marks of each kind the guest has reached, the dropped ones included.
type PerKind = [u64; MarkKind::ALL.len()];

/// Runs after each mark at which a phase or a benchmark may start or stop.
type OnBoundary = Box<dyn Fn(&Vcpu, Mark) + Send + Sync>;

pub struct Marks {
    samplers: &'static Samplers,
    per_kind: Mutex<PerKind>,
    dropped: AtomicU64,
    typing: &'static Typing,
    timekeeper: Option<&'static Timekeeper>,
    /// How many commands the harness types as the workload, and how many have the mark of their Enter.
    commands: u64,
    enters: AtomicU64,
    on_boundary: OnBoundary,
}

impl Marks {
    pub fn new(
        samplers: &'static Samplers,
        typing: &'static Typing,
        commands: u64,
        timekeeper: Option<&'static Timekeeper>,
        on_boundary: impl Fn(&Vcpu, Mark) + Send + Sync + 'static,
    ) -> Self {
        Self {
            samplers,
            per_kind: Mutex::default(),
            dropped: 0.into(),
            typing,
            timekeeper,
            commands,
            enters: 0.into(),
            on_boundary: Box::new(on_boundary),
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// Whether the harness types a command of the workload whose Enter has no mark yet.
    pub fn awaits_enter(&self) -> bool {
        self.enters.load(Relaxed) < self.commands
    }

    /// Records the mark of a command's Enter, the first time that Enter is found to be pressed.
    pub fn check_for_enter(&self, vcpu: &Vcpu) {
        if self.enters.load(Relaxed) < self.typing.commands_entered() {
            let per_kind = &mut lock(&self.per_kind);
            if self.enters.load(Relaxed) < self.typing.commands_entered() {
                self.append(vcpu, MarkKind::Enter, String::new(), 0, per_kind);
                self.enters.fetch_add(1, Relaxed);
            }
        }
    }

    pub fn record(&self, vcpu: &Vcpu, kind: MarkKind, name: String) {
        self.record_amount(vcpu, kind, name, 0);
    }

    pub fn record_amount(&self, vcpu: &Vcpu, kind: MarkKind, name: String, amount: u64) {
        // A `--setup` command is part of boot, even if it runs code that has the workload's hooks.
        let is_hook = matches!(kind, MarkKind::WorkloadStart | MarkKind::WorkloadStop);
        if !(is_hook && self.typing.is_under_way()) {
            self.check_for_enter(vcpu);
            self.append(vcpu, kind, name, amount, &mut lock(&self.per_kind));
        }
    }

    fn append(
        &self,
        vcpu: &Vcpu,
        kind: MarkKind,
        name: String,
        amount: u64,
        per_kind: &mut PerKind,
    ) {
        let of_kind = &mut per_kind[kind as usize];
        *of_kind += 1;
        if *of_kind > MAX_MARKS {
            self.dropped.fetch_add(1, Relaxed);
            return;
        }
        let (moment, cpu) =
            self.samplers.with(vcpu, |it| (it.moment(Instant::now()), it.cpu(vcpu)));
        let mark = Mark { kind, name, moment, cpu, amount };
        if !self.samplers.output.append(&mark.chunk()) {
            self.dropped.fetch_add(1, Relaxed);
        }
        self.samplers.clock.marks.store(moment.marks + 1, Relaxed);
        if let Some(timekeeper) = self.timekeeper {
            self.samplers.with(vcpu, |sampler| timekeeper.observe(sampler));
        }
        if !matches!(kind, MarkKind::Named | MarkKind::Stuck) {
            (self.on_boundary)(vcpu, mark);
        }
    }
}
