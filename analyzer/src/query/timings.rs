//! The calls and locks of one selection, with names.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use qperf_format::arch::Cause;
use qperf_format::recording::SpanKind;
use qperf_format::timing::Timed;

use super::profile::Profile;
use super::sites::{SiteCopier, Sites};
use super::transform;
use super::view::Selection;
use crate::model::{Fate, SiteId};
use crate::raw::{Context, Distribution, Row, RowKey, Slow, Spans};
use crate::support::{number_or_address, printable};
use crate::window::Phase;

/// Stands for the keys or the locks that came when no more could be told apart.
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
pub const LOCK_FIGURES: [&str; 5] =
    ["acquisitions", "wait_total", "wait_max", "hold_total", "hold_max"];

pub struct TracedCalls {
    pub function: String,
    /// Empty if the function is traced without one.
    pub key: String,
    pub row: Row,
}

#[derive(Default)]
pub struct LockUse {
    pub name: String,
    /// Whether its name is more than an address.
    pub is_named: bool,
    pub wait: Row,
    pub hold: Row,
    pub stray_releases: u64,
}

pub struct Timings<'a> {
    pub profile: &'a Profile,
    pub selection: Selection,
    /// By function, and for each the most instructions first. One that was never called has a row too.
    pub calls: Vec<TracedCalls>,
    /// The most instructions first.
    pub locks: Vec<LockUse>,
    stacks: Stacks,
}

/// The stacks that spans have, as the options want them.
struct Stacks {
    sites: Sites,
    by_index: BTreeMap<u32, Box<[SiteId]>>,
}

impl TracedCalls {
    /// In the order of [`CALL_FIGURES`]. Without a finished call, there are only counts and totals.
    pub fn figures(&self) -> [Option<u64>; CALL_FIGURES.len()] {
        let Row { instructions, elapsed, unfinished, .. } = &self.row;
        let spread = |it: &Distribution| {
            [it.min(), it.percentile(50), it.percentile(99), it.max]
                .map(|value| (it.count > 0).then_some(value))
        };
        let figures = [
            &[Some(instructions.count), Some(instructions.total)][..],
            &spread(instructions),
            &[Some(elapsed.total)],
            &spread(elapsed),
            &[Some(*unfinished)],
        ];
        figures.concat().try_into().expect("one for each name")
    }

    /// The function, with its key in parentheses.
    pub fn label(&self) -> String {
        call_label(&self.function, &self.key)
    }
}

pub fn call_label(function: &str, key: &str) -> String {
    if key.is_empty() { function.into() } else { format!("{function}({key})") }
}

impl LockUse {
    /// In the order of [`LOCK_FIGURES`].
    pub fn figures(&self) -> [u64; LOCK_FIGURES.len()] {
        let (wait, hold) = (&self.wait.instructions, &self.hold.instructions);
        [wait.count, wait.total, wait.max, hold.total, hold.max]
    }
}

impl Timings<'_> {
    /// The functions of its stack, root first. It is empty if none was kept.
    pub fn stack(&self, slow: &Slow) -> Vec<&str> {
        let Stacks { sites, by_index } = &self.stacks;
        let frames =
            slow.stack.iter().flat_map(|it| &by_index[it]).flat_map(|&it| &sites.get(it).frames);
        frames.map(|frame| sites.label(frame.function)).collect()
    }

    /// The rows with the most instructions, as many of each function as `--top` asks for.
    pub fn top_calls(&self) -> impl Iterator<Item = &TracedCalls> {
        let functions = self.calls.chunk_by(|a, b| a.function == b.function);
        functions.flat_map(|calls| calls.iter().take(self.profile.options().top))
    }

    pub fn top_locks(&self) -> impl Iterator<Item = &LockUse> {
        self.locks.iter().take(self.profile.options().top)
    }

    pub fn task(&self, slow: &Slow) -> Option<String> {
        slow.task.map(|task| self.profile.task_label(task))
    }

    /// The number of the last console line that was complete at its start, or zero.
    pub fn console_line(&self, slow: &Slow) -> u64 {
        let console = &self.profile.raw().console;
        console.0[console.line_at(slow.moment.console) as usize].number
    }
}

impl Profile {
    /// `None` for a run without spans, and for a focus that their stacks cannot answer.
    pub(crate) fn timings(&self, selection: Selection) -> Option<Timings<'_>> {
        let spans = self.raw().spans.as_ref()?;
        (selection != Selection::Focus || spans.timing.has_all_stacks).then_some(())?;
        let stacks = Stacks::of(self, spans);
        let focused = stacks.sites.focused(self.options().focus.as_deref());
        let is_focused = |stack: u32| {
            let mut frames =
                stacks.by_index[&stack].iter().flat_map(|&it| &stacks.sites.get(it).frames);
            frames.any(|frame| focused[frame.function as usize])
        };
        let rows = spans.rows.all.iter().filter(|(key, _)| match selection {
            Selection::Focus => key.stack.is_some_and(is_focused),
            _ => selection.includes(key.phase),
        });
        let (calls, locks): (Vec<_>, Vec<_>) = rows.partition(|(key, _)| key.is_call());
        let (calls, locks) = (
            traced_calls(&spans.timing.traced, &calls),
            self.lock_uses(&spans.timing.locks, &locks),
        );
        Some(Timings { profile: self, selection, calls, locks, stacks })
    }

    /// Whose time spans go by, in a run that has any.
    pub(crate) fn clock_name(&self) -> Option<&'static str> {
        Some(self.settings().timing.as_ref()?.instruction_shift.map_or("host", |_| "guest"))
    }

    /// Those of the phases, and of the focus.
    pub(crate) fn all_timings(&self) -> Vec<Timings<'_>> {
        let focus = self.options().focus.as_ref().map(|_| Selection::Focus);
        self.phases().into_iter().chain(focus).filter_map(|it| self.timings(it)).collect()
    }

    /// `None` if switches were not watched. They have no stacks, so the focus has none.
    pub(crate) fn task_switches(&self, selection: Selection) -> Option<u64> {
        let spans = self
            .raw()
            .spans
            .as_ref()
            .filter(|it| selection != Selection::Focus && !it.lacks_vcpus)?;
        let phases = Phase::ALL.into_iter().filter(|&it| selection.includes(it));
        Some(phases.map(|phase| spans.switches[phase as usize]).sum())
    }

    /// For the event `trap`. Each cause that has a name is listed, also if it never came.
    pub(crate) fn counts_by_cause(&self, selection: Selection) -> Vec<(Cause, u64)> {
        let (raw, mut counts) = (self.raw(), Vec::from(Cause::NAMED.map(|(cause, _)| (cause, 0))));
        let tally = &raw.tallies[self.query.event];
        // Frames may be renamed or removed, so the causes are taken from before that.
        for (&(context, stack), amount) in &tally.samples {
            let (&Context { phase, cpu, task, .. }, _) =
                tally.contexts.get_index(context as usize).expect("a listed context");
            let is_counted = selection.includes(phase)
                && self.options().includes(cpu, task.map(|it| &raw.places.tasks[it as usize]))
                && !matches!(self.model.fates[stack as usize], Fate::Ignored);
            let Some(cause) =
                raw.places.note_on(stack).and_then(Cause::named).filter(|_| is_counted)
            else {
                continue;
            };
            match counts.iter_mut().find(|it| it.0 == cause) {
                Some((_, count)) => *count += amount.weight,
                None => counts.push((cause, amount.weight)),
            }
        }
        counts
    }

    fn lock_uses(&self, pairs: &[Timed], rows: &[(&RowKey, &Row)]) -> Vec<LockUse> {
        let mut locks = BTreeMap::<_, LockUse>::new();
        for &(key, row) in rows {
            let pair = &pairs[usize::from(key.subject)];
            let (name, is_named) = match (pair.argument, key.key) {
                (None, _) => (printable(&pair.name).into(), true),
                (_, None) => (OTHERS.into(), false),
                (_, Some(address)) => (self.model.lock_names.get(&address))
                    .map_or_else(|| (format!("{address:#x}"), false), |name| (name.clone(), true)),
            };
            let lock = locks.entry(name.clone()).or_insert(LockUse {
                name,
                is_named,
                ..LockUse::default()
            });
            match key.kind {
                SpanKind::Wait => lock.wait.merge(row),
                SpanKind::Hold => lock.hold.merge(row),
                _ => lock.stray_releases += row.instructions.count,
            }
        }
        let mut locks = Vec::from_iter(locks.into_values());
        locks.sort_by_key(|it| {
            Reverse(it.wait.instructions.total.saturating_add(it.hold.instructions.total))
        });
        locks
    }
}

fn traced_calls(traced: &[Timed], rows: &[(&RowKey, &Row)]) -> Vec<TracedCalls> {
    let mut by_function = vec![BTreeMap::<_, Row>::new(); traced.len()];
    for &(key, row) in rows {
        by_function[usize::from(key.subject)].entry(key.key).or_default().merge(row);
    }
    let mut calls = Vec::new();
    for (timed, rows) in traced.iter().zip(by_function) {
        let named = |key, row| TracedCalls { function: printable(&timed.name).into(), key, row };
        let text =
            |key: Option<u64>| timed.argument.map(|_| key.map_or(OTHERS.into(), number_or_address));
        let mut own = Vec::from_iter(
            rows.into_iter().map(|(key, row)| named(text(key).unwrap_or_default(), row)),
        );
        own.sort_by_key(|it| Reverse(it.row.instructions.total));
        own.extend(own.is_empty().then(|| named(String::new(), Row::default())));
        calls.extend(own);
    }
    calls
}

impl Stacks {
    fn of(profile: &Profile, spans: &Spans) -> Self {
        let (model, options) = (&profile.model, profile.options());
        let (mut copier, mut by_index) = (SiteCopier::new(model, options), BTreeMap::new());
        for (key, row) in &spans.rows.all {
            for index in row.slowest.iter().flatten().filter_map(|it| it.stack).chain(key.stack) {
                let places = model.raw.places.stacks[index as usize].places.iter();
                let sites = places.map(|&place| copier.copy(model.names.site_of(place)));
                by_index.entry(index).or_insert_with(|| sites.collect());
            }
        }
        let mut sites = copier.sites;
        transform::apply(&mut sites, by_index.values_mut(), &mut [], options);
        Self { sites, by_index }
    }
}
