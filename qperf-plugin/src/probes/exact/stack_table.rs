//! The guest's stacks as ranges of memory, for `--memory`. All vCPUs share one table.
//!
//! A stack reaches from its *top* down to the lowest stack pointer that it has had. The table keeps the
//! frames of that moment, and writes a stack to the recording when it has changed.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use qperf_format::recording::{StackFrames, StackUse, Task};

use super::contexts::Space;
use crate::hash::QuickMap;
use crate::sampling::Output;

/// The stacks of tasks that have ended pile up. At this many, all are written out and forgotten.
const MOST_STACKS: usize = 1 << 15;
/// No more stacks than this are expected to lie inside one another.
const MOST_NESTED: usize = 4;

pub type StackId = u64;

pub struct Stack {
    pub record: StackUse,
    pub space: Space,
    /// Whether the stack pointer has ever moved down here. A pointer that is only loaded may be no address.
    pub is_used: bool,
    /// By how many instructions the record's task is ahead of all others that seemed to run here.
    lead: u64,
    is_written: bool,
}

impl Stack {
    pub fn lowest(&self) -> u64 {
        self.record.frames.last().map_or(self.record.top, |frame| frame.1)
    }

    pub fn handler_bytes(&self) -> u64 {
        let frames = &self.record.handler_frames;
        frames.first().zip(frames.last()).map_or(0, |(first, last)| first.1 - last.1)
    }

    /// The lowest stack pointer that would set no record. `interrupted` is where a running trap began.
    pub fn threshold(&self, interrupted: Option<u64>) -> u64 {
        let StackUse { top, own_frames, .. } = &self.record;
        match interrupted {
            Some(sp) => sp.saturating_sub(self.handler_bytes()).max(self.lowest()),
            None => own_frames.last().map_or(*top, |frame| frame.1),
        }
    }

    pub fn extent(&self) -> RangeInclusive<u64> {
        self.lowest()..=self.record.top
    }

    /// The record, which will be written again.
    pub fn edit(&mut self) -> &mut StackUse {
        self.is_written = false;
        &mut self.record
    }

    pub fn is_owned_by(&self, task: &Option<Task>) -> bool {
        let id = |task: &Option<Task>| task.as_ref()?.id();
        id(task).is_some() && id(task) == id(&self.record.task) || *task == self.record.task
    }

    /// Counts instructions that seemed to be this task's. A kernel names the next task a little before or
    /// after it changes stacks, so the owner is found by majority.
    pub fn vote(&mut self, task: &Option<Task>, instructions: u64) {
        let is_owner = self.is_owned_by(task);
        let takes_over = is_owner || instructions >= self.lead;
        self.lead =
            if is_owner { self.lead + instructions } else { self.lead.abs_diff(instructions) };
        if takes_over && self.record.task != *task {
            self.edit().task = task.clone();
        }
    }
}

pub struct StackTable {
    output: &'static Output,
    all: QuickMap<StackId, Stack>,
    by_top: BTreeMap<(Space, u64), StackId>,
    last_id: StackId,
}

impl StackTable {
    pub fn new(output: &'static Output) -> Self {
        Self { output, all: QuickMap::default(), by_top: BTreeMap::new(), last_id: 0 }
    }

    pub fn get(&mut self, id: StackId) -> Option<&mut Stack> {
        self.all.get_mut(&id)
    }

    /// The innermost stack that holds `sp`, or that ends at most `slack` bytes above it.
    pub fn holding(&self, space: Space, sp: u64, slack: u64) -> Option<StackId> {
        let mut above = self.by_top.range((space, sp)..=(space, u64::MAX)).take(MOST_NESTED);
        above.find(|(_, id)| self.all[id].lowest().saturating_sub(slack) <= sp).map(|(_, &id)| id)
    }

    /// The stack whose top is just below `sp`.
    pub fn below(&self, space: Space, sp: u64, slack: u64) -> Option<StackId> {
        let mut below = self.by_top.range((space, sp.saturating_sub(slack))..=(space, sp));
        below.next_back().map(|(_, &id)| id)
    }

    /// Adds a stack, in place of any other with the same top.
    pub fn add(&mut self, space: Space, record: StackUse) -> StackId {
        if self.all.len() >= MOST_STACKS {
            self.write();
            (self.all, self.by_top) = Default::default();
        }
        self.last_id += 1;
        let (id, top) = (self.last_id, record.top);
        let record = StackUse { id, ..record };
        self.all.insert(id, Stack { record, space, is_used: false, lead: 0, is_written: false });
        self.raise_top(id, top);
        id
    }

    pub fn raise_top(&mut self, id: StackId, top: u64) {
        let Some(stack) = self.all.get_mut(&id) else { return };
        let (space, old) = (stack.space, std::mem::replace(&mut stack.edit().top, top));
        if old != top {
            self.by_top.remove(&(space, old));
        }
        if let Some(other) = self.by_top.insert((space, top), id).filter(|&it| it != id) {
            self.remove(other);
        }
    }

    /// Takes the frames of a stack's deepest moment so far. The stacks that it has grown over are gone.
    pub fn deepen(&mut self, id: StackId, frames: StackFrames) {
        let Some(stack) = self.all.get_mut(&id) else { return };
        let (space, before) = (stack.space, stack.lowest());
        (stack.edit().frames, stack.is_used) = (frames, true);
        let passed = (space, stack.lowest() + 1)..(space, before.max(stack.lowest() + 1));
        for (key, other) in Vec::from_iter(self.by_top.range(passed).map(|(&key, &it)| (key, it))) {
            self.by_top.remove(&key);
            self.remove(other);
        }
    }

    /// Writes the stacks that have changed.
    pub fn write(&mut self) {
        self.all.values_mut().for_each(|stack| write(self.output, stack));
    }

    fn remove(&mut self, id: StackId) {
        self.all.remove(&id).into_iter().for_each(|mut stack| write(self.output, &mut stack));
    }
}

fn write(output: &Output, stack: &mut Stack) {
    if stack.is_used && !std::mem::replace(&mut stack.is_written, true) {
        output.drain(Some((stack.record.chunk(), 1)));
    }
}
