//! The figures of memory, all in bytes, and the *parts* that explain a change of one: a stack's frames,
//! the stacks that allocated, or a file's symbols.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use qperf_binary::demangle;
use serde::{Deserialize, Serialize};

use crate::query::Profile;
use crate::raw::HeapScope;
use crate::support::{grouped, printable};

/// Allocations are told apart by this many callers, so that a change further out does not rename them.
const CALLERS_COMPARED: usize = 5;
const PARTS_SHOWN: usize = 3;
/// The name of what traps put on the stacks that they interrupt.
const HANDLERS: &str = "handlers";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemoryFigure {
    Leaks,
    Stack,
    Margin,
    Heap,
    Ram,
    Flash,
}

impl MemoryFigure {
    /// Each figure with its word in a limit, and its name in reports.
    pub const ALL: [(Self, &str, &str); 6] = [
        (Self::Leaks, "leaks", "leaks"),
        (Self::Stack, "stack", "stack"),
        (Self::Margin, "margin", "margin"),
        (Self::Heap, "heap", "heap peak"),
        (Self::Ram, "ram", "RAM"),
        (Self::Flash, "flash", "flash"),
    ];

    /// Whether the figure is of a phase. The others are of a task or of a file.
    pub fn is_of_phase(self) -> bool {
        matches!(self, Self::Heap | Self::Leaks)
    }

    pub fn is_of_stack(self) -> bool {
        matches!(self, Self::Stack | Self::Margin)
    }

    pub fn is_of_file(self) -> bool {
        matches!(self, Self::Ram | Self::Flash)
    }

    /// The name in reports. The kernel's file goes unnamed, so that builds with other names compare.
    pub(super) fn name(self, subject: &str) -> String {
        let (name, link) =
            (Self::ALL[self as usize].2, if self.is_of_phase() { "in" } else { "of" });
        if subject.is_empty() { name.into() } else { format!("{name} {link} {subject}") }
    }

    /// The inverse of [`Self::name`].
    pub(super) fn named(name: &str) -> Option<(Self, &str)> {
        Self::ALL.into_iter().find_map(|(figure, _, start)| {
            let rest = name.strip_prefix(start)?;
            let subject = rest.get(" of ".len()..).unwrap_or(rest);
            (figure.name(subject) == name).then_some((figure, subject))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parts {
    /// Parts that are smaller than this are left out.
    floor: u64,
    bytes: BTreeMap<String, u64>,
}

impl FromIterator<(String, u64)> for Parts {
    fn from_iter<T: IntoIterator<Item = (String, u64)>>(parts: T) -> Self {
        let mut bytes = BTreeMap::<_, u64>::new();
        for (name, part) in parts.into_iter().filter(|it| it.1 > 0) {
            let sum = bytes.entry(name).or_default();
            *sum = sum.saturating_add(part);
        }
        Self { floor: 0, bytes }
    }
}

impl Parts {
    pub(super) fn above(&self, floor: u64) -> Self {
        let kept = self
            .bytes
            .iter()
            .filter(|it| *it.1 >= floor)
            .map(|(name, &bytes)| (name.clone(), bytes));
        Self { floor: floor.max(self.floor), bytes: kept.collect() }
    }

    /// The parts that surely moved most in the figure's direction, as in "+64 in parse, +8 in main".
    pub(super) fn explain([base, new]: [&Self; 2], has_grown: bool) -> Option<String> {
        let (less, more, sign) = if has_grown { (base, new, "+") } else { (new, base, "-") };
        let gains = more.bytes.iter().filter_map(|(name, &bytes)| match less.bytes.get(name) {
            Some(&other) => Some((bytes.checked_sub(other).filter(|&it| it > 0)?, "", name)),
            None if less.floor <= 1 => Some((bytes, "", name)),
            None => Some((bytes.checked_sub(less.floor).filter(|&it| it > 0)?, "over ", name)),
        });
        let largest = gains.sorted_by_key(|it| Reverse(it.0)).take(PARTS_SHOWN);
        let text = largest
            .map(|(bytes, over, name)| {
                format!("{over}{sign}{} in {}", grouped(bytes), printable(name))
            })
            .join(", ");
        (!text.is_empty()).then_some(text)
    }
}

/// A run's figures, each with its subject, its value and its parts.
pub(super) fn memory_figures(profile: &Profile) -> BTreeMap<(MemoryFigure, String), (u64, Parts)> {
    let mut all = BTreeMap::new();
    // Of several stacks with one name, the deepest and the one with the least margin count.
    for stack in profile.stack_depths() {
        if let Some(margin) = stack.margin.map(|it| it.max(0).unsigned_abs()) {
            let least = all
                .entry((MemoryFigure::Margin, stack.name.clone()))
                .or_insert((margin, Parts::default()));
            least.0 = least.0.min(margin);
        }
        // A harmless change moves the moments at which interrupts come, so their bytes are a figure of their own.
        for (name, frames) in
            [(stack.name, stack.own_frames), (HANDLERS.into(), stack.handler_frames)]
        {
            let (key, bytes) =
                ((MemoryFigure::Stack, name), frames.iter().map(|it| it.bytes).sum());
            if bytes > all.get(&key).map_or(0, |it| it.0) {
                all.insert(
                    key,
                    (bytes, frames.into_iter().map(|it| (it.function, it.bytes)).collect()),
                );
            }
        }
    }
    for heap in profile.heap_uses(true) {
        let is_main = heap.name == profile.main_selection().name();
        for (figure, blocks) in
            [(MemoryFigure::Heap, &heap.blocks.peak), (MemoryFigure::Leaks, &heap.blocks.left)]
        {
            // Each benchmark's peak would repeat all that boot has allocated.
            let has_parts = is_main
                || figure == MemoryFigure::Leaks
                || matches!(heap.scope, HeapScope::Phase(_));
            let sites = has_parts.then(|| profile.allocation_sites(blocks, CALLERS_COMPARED));
            let parts =
                sites.into_iter().flatten().map(|(path, [_, bytes])| (path, bytes)).collect();
            all.insert(
                (figure, heap.name.clone()),
                (blocks.total.bytes.max(0).unsigned_abs(), parts),
            );
        }
    }
    for (index, (image, size)) in profile.sized_images().enumerate() {
        let symbols = image.open().map(|it| it.symbol_sizes()).unwrap_or_default();
        let symbols = symbols.into_iter().map(|(name, size)| (demangle(&name), size)).collect_vec();
        let [flash, ram] = [0, 1].map(|at| {
            symbols.iter().map(|(name, it)| (name.clone(), [it.flash, it.ram][at])).collect()
        });
        let subject = if index == 0 { String::new() } else { printable(&image.name).into() };
        all.insert((MemoryFigure::Flash, subject.clone()), (size.flash, flash));
        all.insert((MemoryFigure::Ram, subject), (size.ram, ram));
    }
    all
}
