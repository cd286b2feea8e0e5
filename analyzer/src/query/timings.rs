//! The figures of the traced calls and locks in one phase or in the focus, with names.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use qperf_format::recording::SpanKind;

use super::options::Options;
use super::selection::Selection;
use super::sites::{SiteCopier, Sites};
use super::transform::Transform;
use crate::model::{Model, SiteId};
use crate::raw::{Distribution, Row, RowKey, SlowSpan, Spans};
use crate::support::{number_or_address, printable};

/// The name of the row that collects all further keys or locks once there are too many.
const OTHERS: &str = "[others]";

pub const CALL_FIGURES: [&str; 12] = [
    "calls",
    "total",
    "min",
    "median",
    "p99",
    "max",
    "elapsed_total",
    "elapsed_min",
    "elapsed_median",
    "elapsed_p99",
    "elapsed_max",
    "unfinished",
];
/// The first five are in instructions of the vCPU, and the rest in those of the task alone.
pub const LOCK_FIGURES: [&str; 9] = [
    "acquisitions",
    "wait_total",
    "wait_max",
    "hold_total",
    "hold_max",
    "wait_own_total",
    "wait_own_max",
    "hold_own_total",
    "hold_own_max",
];

#[derive(Default)]
pub struct TracedCalls {
    pub function: String,
    /// The argument that `--trace FN:argN` names, or empty if the calls are not told apart by one.
    pub key: String,
    /// The function that a dispatcher calls for this key.
    pub handler: Option<String>,
    pub row: Row,
    /// Whether the instructions may include those of other tasks, and so are not to be shown.
    pub has_unseen_switches: bool,
}

#[derive(Default)]
pub struct LockUse {
    pub name: String,
    /// Whether the lock has a real name, and not just an address.
    pub is_named: bool,
    /// For a lock with just an address, the function that took it in the earliest stack that was kept.
    pub taken_by: Option<String>,
    pub wait: Row,
    pub hold: Row,
    pub stray_releases: u64,
}

pub struct Timings {
    pub selection: Selection,
    /// Grouped by function, with each group's largest total first. A function without calls has a
    /// row too.
    pub calls: Vec<TracedCalls>,
    /// The lock with the most instructions of waiting and holding comes first.
    pub locks: Vec<LockUse>,
    model: Arc<Model>,
    /// The stacks of the spans, by their index in the recording, transformed as the options say.
    stacks: BTreeMap<u32, Box<[SiteId]>>,
    sites: Sites,
}

impl TracedCalls {
    /// The values of [`CALL_FIGURES`]. Without a finished call, there are only counts and totals.
    pub fn figures(&self) -> [Option<u64>; CALL_FIGURES.len()] {
        let Row { instructions, elapsed, unfinished, .. } = &self.row;
        let spread = |it: &Distribution| {
            [it.min(), it.percentile(50), it.percentile(99), it.max]
                .map(|value| (it.count > 0).then_some(value))
        };
        let own = [&[Some(instructions.total)][..], &spread(instructions)].concat();
        let figures = [
            &[Some(instructions.count)][..],
            if self.has_unseen_switches { &[None; 5] } else { &own },
            &[Some(elapsed.total)],
            &spread(elapsed),
            &[Some(*unfinished)],
        ];
        figures.concat().try_into().expect("one for each name")
    }

    pub fn was_called(&self) -> bool {
        self.row.instructions.count + self.row.unfinished > 0
    }

    /// The function, with its key in parentheses.
    pub fn label(&self) -> String {
        call_label(&self.function, &self.key)
    }

    /// The label, and then the handler if there is one.
    pub fn title(&self) -> String {
        [Some(self.label()), self.handler.clone()].into_iter().flatten().join(" ")
    }
}

pub fn call_label(function: &str, key: &str) -> String {
    if key.is_empty() { function.into() } else { format!("{function}({key})") }
}

impl LockUse {
    /// The waits and the holds, each with a prefix for the lock's name in labels.
    pub fn rows(&self) -> [(&'static str, &Row); 2] {
        [("wait for", &self.wait), ("hold of", &self.hold)]
    }

    /// The values of [`LOCK_FIGURES`]. A task's own instructions are not known in every recording.
    pub fn figures(&self) -> [Option<u64>; LOCK_FIGURES.len()] {
        let (wait, hold) = (&self.wait.instructions, &self.hold.instructions);
        let of_vcpu = [wait.count, wait.total, wait.max, hold.total, hold.max].map(Some);
        let own = [&self.wait, &self.hold].map(|row| {
            [row.own.total, row.own.max].map(|it| {
                (self.wait.own.count > 0 && row.own.count == row.instructions.count).then_some(it)
            })
        });
        [&of_vcpu, own.as_flattened()].concat().try_into().expect("one for each name")
    }

    /// Each of [`LOCK_FIGURES`] that is known, with its value.
    pub fn known_figures(&self) -> impl Iterator<Item = (&'static str, u64)> {
        LOCK_FIGURES
            .into_iter()
            .zip(self.figures())
            .filter_map(|(name, value)| Some((name, value?)))
    }

    /// The lock's name, or its address and who takes it.
    pub fn title(&self) -> String {
        self.taken_by
            .as_ref()
            .map_or(self.name.clone(), |taker| format!("{} taken by {taker}", self.name))
    }
}

impl Timings {
    pub(super) fn new(
        model: &Arc<Model>,
        spans: &Spans,
        options: &Options,
        selection: Selection,
    ) -> Self {
        let (mut copier, mut stacks) =
            (SiteCopier::new(model, options), BTreeMap::<_, Box<[_]>>::new());
        for (key, row) in &spans.rows.all {
            for index in row.slowest.iter().flatten().filter_map(|it| it.stack).chain(key.stack) {
                let places = model.raw.places.stacks[index as usize].places.iter();
                let sites = places.map(|&place| copier.copy(model.names.site_of(place)));
                stacks.entry(index).or_insert_with(|| sites.collect());
            }
        }
        let mut sites = copier.sites;
        if let Some(mut transform) = Transform::new(&mut sites, options) {
            stacks.values_mut().for_each(|stack| *stack = transform.stack(stack));
        }

        let focused = sites.focused(options.focus.as_deref());
        let is_focused = |it| sites.frames(&stacks[&it]).any(|it| focused[it.function as usize]);
        let rows = spans.rows.all.iter().filter(|(key, _)| match selection {
            Selection::Focus => key.stack.is_some_and(is_focused),
            _ => selection.includes(key.phase),
        });
        let (calls, locks): (Vec<_>, Vec<_>) = rows.partition(|(key, _)| key.is_call());
        let (calls, model) = (traced_calls(model, spans, &calls), model.clone());
        let mut locks = lock_uses(&model, spans, &locks);
        let timings = Self { selection, calls, locks: Vec::new(), model, stacks, sites };
        for lock in locks.iter_mut().filter(|it| !it.is_named && it.name != OTHERS) {
            lock.taken_by = timings.taker(lock);
        }
        Self { locks, ..timings }
    }

    /// The innermost function of a wait's stack that is not itself a part of taking locks.
    fn taker(&self, lock: &LockUse) -> Option<String> {
        let waits = lock.wait.all_slowest().filter(|it| it.stack.is_some());
        let mut callers =
            self.stack(waits.min_by_key(|it| it.start_nanos)?).into_iter().rev().skip(1);
        let locking = regex::regex!(r"(?i)(^|[^a-z])(spin|rw|try)?(lock|mutex|acquire)|^\[");
        callers.find(|name| !locking.is_match(name))
    }

    /// The functions of the span's stack, root first. The list is empty if no stack was kept.
    pub fn stack(&self, slow: &SlowSpan) -> Vec<String> {
        let frames = slow.stack.iter().flat_map(|it| self.sites.frames(&self.stacks[it]));
        frames.map(|frame| self.sites.label(frame.function).into()).collect()
    }

    /// Whether other tasks have run during a wait for a lock or during its hold.
    pub fn has_locks_across_switches(&self) -> bool {
        let mut rows = self.locks.iter().flat_map(|lock| [&lock.wait, &lock.hold]);
        rows.any(|row| row.own.count > 0 && row.own.total != row.instructions.total)
    }

    /// For each function, the `count` rows with the most instructions.
    pub fn top_calls(&self, count: usize) -> impl Iterator<Item = &TracedCalls> {
        let functions = self.calls.chunk_by(|a, b| a.function == b.function);
        functions.flat_map(move |calls| calls.iter().take(count))
    }

    pub fn task(&self, slow: &SlowSpan) -> Option<String> {
        slow.task.is_some().then(|| self.model.raw.places.task_label(slow.task))
    }

    /// The number of the last console line that was complete at the span's start, or zero.
    pub fn console_line(&self, slow: &SlowSpan) -> u64 {
        let console = &self.model.raw.console;
        console.0[console.line_at(slow.moment.console) as usize].number
    }
}

fn lock_uses(model: &Model, spans: &Spans, rows: &[(&RowKey, &Row)]) -> Vec<LockUse> {
    let mut locks = BTreeMap::<_, LockUse>::new();
    for &(key, row) in rows {
        let pair = &spans.timing.locks[usize::from(key.subject)];
        let (name, is_named) = match (pair.argument, key.key) {
            (None, _) => (printable(&pair.name).into(), true),
            (_, None) => (OTHERS.into(), false),
            (_, Some(address)) => match model.lock_names.get(&address) {
                Some(name) => (name.clone(), true),
                None => (format!("{address:#x}"), false),
            },
        };
        let unused = LockUse { name: name.clone(), is_named, ..LockUse::default() };
        let lock = locks.entry(name).or_insert(unused);
        match key.kind {
            SpanKind::Wait => lock.wait.merge(row),
            SpanKind::Hold => lock.hold.merge(row),
            _ => lock.stray_releases += row.instructions.count,
        }
    }
    for lock in locks.values_mut().filter(|_| spans.has_unseen_switches) {
        (lock.wait.own, lock.hold.own) = Default::default();
    }
    let cost = |it: &LockUse| it.wait.instructions.total.saturating_add(it.hold.instructions.total);
    locks.into_values().sorted_by_key(|lock| Reverse(cost(lock))).collect()
}

fn traced_calls(model: &Model, spans: &Spans, rows: &[(&RowKey, &Row)]) -> Vec<TracedCalls> {
    let (traced, has_unseen_switches) = (&spans.timing.traced, spans.has_unseen_switches);
    let mut by_function = vec![BTreeMap::<_, Row>::new(); traced.len()];
    for &(key, row) in rows {
        by_function[usize::from(key.subject)].entry(key.key).or_default().merge(row);
    }
    let mut calls = Vec::new();
    for ((timed, rows), index) in traced.iter().zip(by_function).zip(0..) {
        let function = || printable(&timed.name).into();
        let named = |key, handler, row| TracedCalls {
            function: function(),
            key,
            handler,
            row,
            has_unseen_switches,
        };
        if rows.is_empty() {
            calls.push(named(String::new(), None, Row::default()));
        }
        for (key, row) in rows.into_iter().sorted_by_key(|it| Reverse(it.1.instructions.total)) {
            let handler = key.and_then(|key| model.handlers.get(&(index, key))).cloned();
            let key = timed.argument.map(|_| key.map_or(OTHERS.into(), number_or_address));
            let slowest = if has_unseen_switches { Default::default() } else { row.slowest };
            calls.push(named(key.unwrap_or_default(), handler, Row { slowest, ..row }));
        }
    }
    calls
}
