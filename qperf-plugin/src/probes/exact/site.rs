//! What a segment's callback is given: its own [`Site`], and the state that all sites have in common.

use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, OnceLock};

use qperf_format::address::Location;
use qperf_format::memory::Allocator;
use qperf_format::recording::{Task, WalkEnd};

use super::contexts::Contexts;
use super::follower::Shared;
use super::heap::Heap;
use super::segments::Segment;
use super::shadow_stack::ShadowStack;
use super::stack_table::StackTable;
use super::target::Here;
use crate::guest::{Point, TrapEntry, Unwinder};
use crate::qemu::Vcpu;
use crate::sampling::{Samplers, Switch};
use crate::sync::lock;

/// The task that runs on a vCPU, in a kernel whose tasks are numbered as they switch.
pub type NumberedTask = Box<dyn Fn(u32) -> Option<Task> + Send + Sync>;

/// A callback for each switch of tasks. It also gets the site's `ahead`.
pub type OnSwitch = Box<dyn Fn(&Vcpu, &Point, i64, Switch) + Send + Sync>;

pub struct Common {
    /// If this is false, all code counts as having no callers.
    pub follows_calls: bool,
    pub samplers: &'static Samplers,
    pub shared: Shared,
    pub contexts: Mutex<Contexts>,
    pub numbered_task: NumberedTask,
    /// Whether nothing but its page tables tells a task, unless the guest's hook names it.
    pub has_only_address_spaces: bool,
    pub tasks_have_stacks: bool,
    pub unwinders: Box<[Mutex<Option<Unwinder>>]>,
    pub on_switch: OnceLock<OnSwitch>,
    /// How many frames the stack of a sleeping task is stored with. Zero if it is not stored.
    pub sleep_depth: usize,
    /// How many stacks have been numbered.
    pub stacks: AtomicU64,
    /// The first is there under `--memory`, and the second if the guest has allocators too.
    pub stack_table: Option<Mutex<StackTable>>,
    pub heap: Option<Mutex<Heap>>,
    /// Writes all counts out, when a thread has no room for more counters.
    pub write_counts: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Common {
    /// The frames of a stack that waits, leaf first, as a walk would give them.
    pub fn sleeping_stack(&self, stack: &ShadowStack) -> (Vec<Location>, WalkEnd) {
        let Some(position) = stack.position.filter(|_| self.sleep_depth > 0) else {
            return Default::default();
        };
        let places = [position.place].into_iter().chain(stack.callers().map(|(place, _)| place));
        let mut frames = Vec::from_iter(places.map(|place| place.location));
        let (depth, end) = match frames.iter().position(|it| it.module().is_none()) {
            Some(0) => (1, WalkEnd::UnknownCode),
            Some(known) => (known, WalkEnd::TrapFromUnknownCode),
            None => (frames.len(), lock(&self.shared.paths).end(position.path)),
        };
        frames.truncate(depth.min(self.sleep_depth));
        (frames, if depth > self.sleep_depth { WalkEnd::DepthLimit } else { end })
    }
}

/// One translation of a segment. The fields that every run needs come first.
#[repr(C)]
pub struct Site {
    pub segment: &'static Segment,
    pub id: u32,
    /// The instructions that follow the first one which may fail.
    pub unstarted: u8,
    /// Whether other code has run unseen just before, as instrumentation is disabled.
    pub is_isolated: bool,
    /// Whether the segment starts the guest's `task_switch` hook, or a function that may rename its task.
    pub names_task: bool,
    pub may_rename: bool,
    pub entry: Option<TrapEntry>,
    pub allocator: Option<&'static Allocator>,
    pub common: &'static Common,
    pub point: Point,
    /// How many instructions are already counted when this site is reached, but have not run yet.
    pub ahead: i64,
}

impl Site {
    pub fn here<'a>(&'a self, vcpu: &'a Vcpu) -> Here<'a> {
        let Common { samplers, unwinders, .. } = self.common;
        Here { samplers, unwinders, vcpu, point: &self.point, place: self.segment.shape.start }
    }
}
