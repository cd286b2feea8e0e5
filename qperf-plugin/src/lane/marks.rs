//! Marks: the points at which the guest reached a hook or a marked function, numbered in one order
//! for all lanes.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use qperf_format::recording::{Cut, Mark, MarkKind};

use super::lanes::Lanes;
use crate::qemu::Vcpu;
use crate::sync::lock;

/// The limit is for each kind, so that a flood of one cannot crowd out another.
const MAX_MARKS: u64 = 100_000;
/// Only the first start hook and the stop hook after it can cut a run, and each cut of exact counts
/// is a long list.
const MAX_HOOK_CUTS: u64 = 8;

pub struct Marks {
    lanes: &'static Lanes,
    /// How many marks of each kind were asked for.
    per_kind: Mutex<[u64; MarkKind::ALL.len()]>,
    dropped: AtomicU64,
    on_cut: Box<dyn Fn(Cut) + Send + Sync>,
}

impl Marks {
    /// `on_cut` runs after each mark at which a phase may start or stop.
    pub fn new(lanes: &'static Lanes, on_cut: impl Fn(Cut) + Send + Sync + 'static) -> Self {
        Self { lanes, per_kind: Mutex::default(), dropped: 0.into(), on_cut: Box::new(on_cut) }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    pub fn record(&self, vcpu: &Vcpu, kind: MarkKind, name: String) {
        let of_kind = &mut lock(&self.per_kind)[kind as usize];
        *of_kind += 1;
        if *of_kind > MAX_MARKS {
            self.dropped.fetch_add(1, Relaxed);
            return;
        }
        let (moment, cpu) = self.lanes.with(vcpu, |it| (it.moment(Instant::now()), it.cpu(vcpu)));
        if !self.lanes.output.append(&Mark { kind, name, moment, cpu }.chunk()) {
            self.dropped.fetch_add(1, Relaxed);
        }
        self.lanes.clock.marks.store(moment.marks + 1, Relaxed);
        let may_cut = match kind {
            MarkKind::WorkloadStart | MarkKind::WorkloadStop => *of_kind <= MAX_HOOK_CUTS,
            MarkKind::Function => true,
            MarkKind::Named => false,
        };
        if may_cut {
            (self.on_cut)(Cut::Mark(moment.marks));
        }
    }
}
