//! Names each stack that `--memory` measured, and gives its depth, its margin and its deepest frames.

use std::cmp::{Reverse, max_by_key};
use std::collections::BTreeMap;

use itertools::Itertools;
use qperf_format::arch::Mode;
use qperf_format::recording::{StackFrames, StackKind, StackUse, Task};
use serde::Serialize;

use super::profile::Profile;
use crate::raw::{Place, task_label};
use crate::support::{grouped, printable};

/// The name by which limits know all interrupt stacks.
const INTERRUPTS: &str = "interrupts";

#[derive(Clone, Serialize)]
pub struct StackDepth {
    /// Whose stack this is. No two stacks of a run have the same label.
    #[serde(rename = "task")]
    pub label: String,
    /// The same without the ids and numbers that differ between builds.
    pub name: String,
    pub bytes: u64,
    pub size: Option<u64>,
    /// The bytes that were left. After an overflow this is negative.
    pub margin: Option<i64>,
    /// The outermost frame comes first.
    pub frames: Vec<StackFrame>,
    /// These frames are of the deepest moment at which no trap was using the stack.
    #[serde(skip)]
    pub own_frames: Vec<StackFrame>,
    /// These frames are of the traps that took the most room on the stack.
    #[serde(skip)]
    pub handler_frames: Vec<StackFrame>,
}

fn bytes_of(frames: &[StackFrame]) -> u64 {
    frames.iter().map(|it| it.bytes).sum()
}

#[derive(Clone, Serialize)]
pub struct StackFrame {
    pub function: String,
    pub bytes: u64,
}

impl StackDepth {
    /// The innermost frames with their sizes, as in "main 16 → work 1,040".
    pub fn path(&self, most: usize) -> String {
        let frames = self.frames.iter().map(|it| format!("{} {}", it.function, grouped(it.bytes)));
        innermost(&Vec::from_iter(frames), most)
    }
}

/// Joins the last frames of a call path, which are its innermost, and marks that others are left out.
pub(super) fn innermost(frames: &[String], most: usize) -> String {
    let skipped = frames.len().saturating_sub(most);
    let shown = frames[skipped..].iter().map(String::as_str);
    (skipped > 0).then_some("…").into_iter().chain(shown).join(" → ")
}

/// What tells one stack from another. A task may have had several in turn, and memory may be used again.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity<'a> {
    Task(&'a Task, bool),
    Memory(u64, String),
}

impl Profile {
    /// The stacks, those with the least margin first, and then the deepest.
    pub(crate) fn stack_depths(&self) -> Vec<StackDepth> {
        let mut deepest = BTreeMap::<_, (&StackUse, StackDepth)>::new();
        for stack in self.raw().contents.stacks.values() {
            let depth = self.depth_of(stack);
            let identity = match &stack.task {
                Some(task) => Identity::Task(task, stack.mode == Mode::User),
                None => Identity::Memory(stack.top, depth.name.clone()),
            };
            let rank = |it: &StackDepth| (it.margin.is_some_and(|margin| margin < 0), it.bytes);
            let known = deepest.entry(identity).or_insert_with(|| (stack, depth.clone()));
            let deeper = |a: &Vec<_>, b: &Vec<_>| max_by_key(a, b, |it| bytes_of(it)).clone();
            let own_frames = deeper(&depth.own_frames, &known.1.own_frames);
            let handler_frames = deeper(&depth.handler_frames, &known.1.handler_frames);
            if rank(&known.1) < rank(&depth) {
                *known = (stack, depth);
            }
            (known.1.own_frames, known.1.handler_frames) = (own_frames, handler_frames);
        }
        let has_kernel_stack = |task| deepest.contains_key(&Identity::Task(task, false));
        let has_several_cpus = !deepest.values().filter_map(|it| it.0.cpu).all_equal();
        let mut uses = BTreeMap::<String, u32>::new();
        let labelled = deepest.values().sorted_by_key(|it| it.0.id).map(|(stack, depth)| {
            let is_second =
                stack.mode == Mode::User && stack.task.as_ref().is_some_and(has_kernel_stack);
            let suffix = if is_second { " in user mode" } else { "" };
            let label = match (&stack.task, stack.kind, stack.cpu.filter(|_| has_several_cpus)) {
                (Some(task), ..) => task_label(Some(task)) + suffix,
                (None, StackKind::Interrupts, Some(cpu)) => {
                    format!("interrupt stack of vCPU {cpu}")
                }
                (None, StackKind::Interrupts, None) => "interrupt stack".into(),
                (None, ..) => format!("stack of {}", depth.name),
            };
            let count = uses.entry(label.clone()).and_modify(|it| *it += 1).or_insert(1);
            let label = if *count > 1 { format!("{label} #{count}") } else { label };
            StackDepth { label, name: depth.name.clone() + suffix, ..depth.clone() }
        });
        labelled.sorted_by_key(|it| (it.margin.unwrap_or(i64::MAX), Reverse(it.bytes))).collect()
    }

    /// Says which stacks grew past their ends, if any did. One overflow often leads to another.
    #[doc(hidden)]
    pub fn overflow(&self) -> Option<String> {
        const FRAMES_SHOWN: usize = 8;
        const STACKS_SHOWN: usize = 4;
        let overflows = self.stack_depths().into_iter().filter_map(|stack| {
            let (excess, size) = (stack.margin.filter(|&it| it < 0)?.unsigned_abs(), stack.size?);
            let ([excess, size], path) = ([excess, size].map(grouped), stack.path(FRAMES_SHOWN));
            Some(format!(
                "a stack of {size} bytes overflowed by {excess}: {}, at {path}",
                stack.label
            ))
        });
        let all = overflows.take(STACKS_SHOWN).join("; and ");
        (!all.is_empty()).then(|| all + "; make the stack larger, or its frames smaller")
    }

    /// The stack without its label.
    fn depth_of(&self, stack: &StackUse) -> StackDepth {
        let bounds = self.model.stack_bounds.get(&stack.id);
        let top = bounds.map_or(stack.top, |it| it.end);
        let frames = self.named_frames(&stack.frames, top, stack.mode);
        let name = match (&stack.task, stack.kind) {
            (Some(Task::Stated { name, .. } | Task::Observed { name, .. }), _)
                if !name.is_empty() =>
            {
                printable(name).into()
            }
            (None, StackKind::Interrupts) => INTERRUPTS.into(),
            _ => frames[0].function.clone(),
        };
        let lowest = stack.frames.last().map_or(top, |it| it.1);
        let (size, margin) = bounds
            .map(|it| {
                (it.end.saturating_sub(it.start), lowest.wrapping_sub(it.start).cast_signed())
            })
            .unzip();
        let own = Some(&stack.own_frames).filter(|it| !it.is_empty()).unwrap_or(&stack.frames);
        let interrupted = stack.handler_frames.first().map_or(top, |it| it.1);
        StackDepth {
            label: String::new(),
            name,
            bytes: top.saturating_sub(lowest),
            size,
            margin,
            frames,
            own_frames: self.named_frames(own, top, stack.mode),
            handler_frames: self.named_frames(&stack.handler_frames, interrupted, stack.mode),
        }
    }

    fn named_frames(&self, frames: &StackFrames, mut sp: u64, mode: Mode) -> Vec<StackFrame> {
        let (places, names) = (&self.raw().places, &self.model.names);
        let mut named = Vec::from_iter(frames.iter().map(|&(location, next)| {
            let place = places.all.get_index_of(&Place::new(location, mode));
            let site = names.site_of(place.expect("interned on reading") as u32);
            StackFrame {
                function: self.name_of(names.sites[site as usize].frames[0].function),
                bytes: std::mem::replace(&mut sp, next).saturating_sub(next),
            }
        }));
        if named.len() > StackUse::MOST_FRAMES {
            let bytes = std::mem::take(&mut named[0].bytes);
            named.insert(1, StackFrame { function: "[truncated]".into(), bytes });
        }
        named
    }
}
