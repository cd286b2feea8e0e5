//! The probe of `--exact`. It attaches a callback to each segment, and hands out the counts.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use qperf_format::address::Location;
use qperf_format::arch::Hook;
use qperf_format::cache::Level;
use qperf_format::event::EventKind;
use qperf_format::memory::Allocator;
use qperf_format::plan::Plan;
use qperf_format::recording::{
    Agreement, HeapChanges, Paths, Sample, SplitPoint, Task, TaskDetail, WalkEnd,
};
use qperf_format::settings::Callchain;
use qperf_format::tasks::TaskPlan;

use super::contexts::ContextId;
use super::counters::{Counters, Tally};
use super::follower::Shared;
use super::parked::Parked;
use super::paths::PathTree;
use super::segments::{Exit, Segments, Shape, first_segment};
use super::site::{Common, NumberedTask, OnSwitch, Site};
use super::sp_probe;
use super::stack_table::StackTable;
use super::thread::{KEEPS, POPS, PUSHES, STOPS, Thread};
use crate::guest::{Point, cortex_m};
use crate::probes::probe::{BlockPart, Probe, Translation};
use crate::qemu::{IdentifiedCallback, Identity, Instruction, PerThread, ThreadBytes, Vcpu};
use crate::sampling::Samplers;
use crate::sync::{forever, lock};

pub struct ExactCounts {
    threads: PerThread<Thread>,
    common: Common,
    tasks: &'static TaskPlan,
    allocators: &'static [Allocator],
    counters: Box<[&'static Counters]>,
    /// `None` where a callback must record how far a segment has got.
    progress: Option<ThreadBytes>,
    generation: AtomicU32,
}

/// The callback of a segment, which does `ACTION` to the shadow stack.
#[repr(C)]
struct Step<const ACTION: u32>(&'static PerThread<Thread>, Site);

impl<const ACTION: u32> IdentifiedCallback for Step<ACTION> {
    #[inline(always)]
    fn run(&self, vcpu: &Vcpu, identity: Identity) {
        self.0.with(vcpu, |thread| {
            if ACTION == STOPS && self.1.segment.checks_left.load(Relaxed) <= 0 {
                return thread.run::<KEEPS>(&self.1, vcpu, Some(identity));
            }
            thread.run::<ACTION>(&self.1, vcpu, Some(identity));
            if ACTION == STOPS && self.1.segment.shape.loads_sp {
                thread.before_load(&self.1, vcpu);
            }
        });
    }
}

impl Probe for ExactCounts {
    fn is_costly(&self) -> bool {
        self.common.on_switch.get().is_none()
    }

    fn attach(&'static self, translation @ Translation { block, .. }: &Translation) {
        thread_local!(static IS_MID_ROUND: Cell<bool> = const { Cell::new(false) });
        let locator = &self.common.samplers.guest.locator;
        for BlockPart { mut plain, repeat } in translation.parts() {
            // Even a part that is only a `rep` has a segment, which sees control arrive.
            loop {
                let (shape, indexes) = first_segment(locator, translation, plain.clone());
                self.attach_segment(translation, shape, indexes.clone());
                plain.start = indexes.end;
                if plain.is_empty() {
                    break;
                }
            }
            if let Some(rounds) = repeat {
                let (shape, _) = first_segment(locator, translation, plain.end..plain.end + 1);
                let site = self.site(translation, shape, plain.end, false);
                block.instruction(plain.end).call_per_round(
                    rounds,
                    &IS_MID_ROUND,
                    move |vcpu: &Vcpu| {
                        self.threads.with(vcpu, |thread| thread.run::<KEEPS>(&site, vcpu, None));
                    },
                );
            }
        }
        sp_probe::attach(&self.threads, &self.common, translation);
    }

    fn flush(&self) {
        self.common.stack_table.iter().for_each(|table| lock(table).write());
    }

    fn finish(&self) {
        self.flush();
    }

    fn on_enabled(&self) {
        self.generation.fetch_add(1, Relaxed);
        *lock(&self.common.shared.parked) = Parked::default();
    }
}

impl ExactCounts {
    pub fn new(
        samplers: &'static Samplers,
        plan: &'static Plan,
        numbered_task: NumberedTask,
    ) -> Self {
        let (guest, settings, vcpus) = (samplers.guest, &plan.settings, &samplers.guest.vcpus);
        let threads = if vcpus.share_a_thread() { 1 } else { samplers.capacity() };
        let progress = (!vcpus.undecided)
            .then(|| ThreadBytes::new(samplers.capacity(), vcpus.share_a_thread()))
            .flatten();
        let unstarted = |thread| match progress {
            Some(bytes) => bytes.of_thread(thread),
            None => &forever(Padded::default()).0,
        };
        let counters = Box::from_iter((0..threads).map(|it| forever(Counters::new(unstarted(it)))));
        let wants_callers = settings.callchain != Callchain::Leaf
            || !settings.ignored.is_empty()
            || settings.memory.is_some()
            || plan.needs_stacks_for_switches();
        let has_sleeps = settings.events.iter().any(|it| it.kind == EventKind::OffCpu);
        let paths = PathTree::new(settings.max_depth).into();
        let follows_calls = wants_callers
            && guest.is_quick_to_read()
            && (Identity::IS_KNOWN || !vcpus.share_a_thread());
        let has_memory = follows_calls && settings.memory.is_some();
        Self {
            threads: PerThread::new(counters.iter().map(|it| Thread::new(it)), &vcpus.threads),
            common: Common {
                follows_calls,
                samplers,
                shared: Shared {
                    guest,
                    segments: Segments::default(),
                    paths,
                    parked: Mutex::default(),
                },
                contexts: Mutex::default(),
                numbered_task,
                has_only_address_spaces: plan.tasks == TaskPlan::default(),
                tasks_have_stacks: plan.tasks.has_stacks,
                unwinders: samplers.one_each(),
                on_switch: OnceLock::new(),
                sleep_depth: if has_sleeps { settings.max_depth as usize } else { 0 },
                stacks: 0.into(),
                stack_table: has_memory.then(|| StackTable::new(samplers.output).into()),
                heap: (has_memory && !plan.allocators.is_empty()).then(Mutex::default),
                write_counts: OnceLock::new(),
            },
            tasks: &plan.tasks,
            allocators: &plan.allocators,
            counters,
            progress,
            generation: 0.into(),
        }
    }

    pub fn follows_calls(&self) -> bool {
        self.common.follows_calls
    }

    pub fn on_switch(&self, report: OnSwitch) {
        self.common.on_switch.get_or_init(|| report);
    }

    /// Sets the function that writes all counts out, when a thread has no room for more counters.
    pub fn when_full(&self, write_counts: impl Fn() + Send + Sync + 'static) {
        self.common.write_counts.get_or_init(|| Box::new(write_counts));
    }

    /// Has a sample's walked stack compared with the shadow stack.
    pub fn check(&self, vcpu: &Vcpu, sample: &Sample) {
        if self.common.follows_calls
            && !matches!(sample.end, WalkEnd::NotWalked | WalkEnd::UnknownCode)
        {
            self.threads.with(vcpu, |thread| thread.check_next(&sample.stack, sample.end));
        }
    }

    pub fn count_miss(&self, vcpu: &Vcpu, level: Level, location: Location) {
        self.threads.with(vcpu, |thread| thread.counters().count_miss(level, location));
    }

    /// Passes on what was counted since the last call, and returns the results of `check` since then.
    pub fn take(&self, is_thorough: bool, mut add: impl FnMut(Tally)) -> Agreement {
        let mut agreement = Agreement::default();
        self.counters
            .iter()
            .for_each(|counters| counters.take(is_thorough, &mut agreement, &mut add));
        agreement
    }

    /// How the heap has changed since the last call.
    pub fn heap_changes(&self, until: Option<SplitPoint>) -> Vec<HeapChanges> {
        self.common.heap.as_ref().map(|heap| lock(heap).split(until)).unwrap_or_default()
    }

    /// The paths that were found since the last call.
    pub fn new_paths(&self) -> Vec<Paths> {
        if self.common.follows_calls {
            lock(&self.common.shared.paths).take_new()
        } else {
            Vec::new()
        }
    }

    /// A context's vCPU and task.
    pub fn context(&self, id: ContextId) -> (Option<u32>, Option<Task>) {
        lock(&self.common.contexts).get(id)
    }

    pub fn task_detail(&self) -> TaskDetail {
        lock(&self.common.contexts).detail
    }

    fn attach_segment(
        &'static self,
        translation: &Translation,
        shape: Shape,
        indexes: Range<usize>,
    ) {
        let Translation { arch, block, .. } = translation;
        // A fault or a device access leaves a block early, so the progress is stored after each.
        let may_fail = |index: usize| block.instruction(index).with_bytes(|it| arch.may_fail(it));
        let ends = (indexes.start + 1..indexes.end).filter(|&index| may_fail(index - 1));
        let ends = Vec::from_iter(ends.chain([indexes.end]));
        let (first, unstarted) =
            (block.instruction(indexes.start), |end| (indexes.end - end) as u8);
        let site = Site {
            unstarted: unstarted(ends[0]),
            ..self.site(translation, shape, indexes.start, true)
        };
        match site.segment.shape {
            _ if !self.common.follows_calls => {
                first.call_identified(Step::<KEEPS>(&self.threads, site))
            }
            Shape { loads_sp: true, .. } | Shape { exit: Exit::TrapReturn, .. } => {
                first.call_identified(Step::<STOPS>(&self.threads, site))
            }
            Shape { exit: Exit::Call, start, .. } if start.function.is_some() => {
                first.call_identified(Step::<PUSHES>(&self.threads, site))
            }
            Shape { exit: Exit::Return, start, .. } if start.function.is_some() => {
                first.call_identified(Step::<POPS>(&self.threads, site))
            }
            _ => first.call_identified(Step::<KEEPS>(&self.threads, site)),
        }
        for pair in ends.windows(2) {
            self.store_progress(
                &block.instruction(pair[0]),
                unstarted(pair[0]),
                unstarted(pair[1]),
            );
        }
    }

    fn store_progress(&'static self, instruction: &Instruction, before: u8, unstarted: u8) {
        match self.progress {
            Some(bytes) => bytes.attach(instruction, before, unstarted),
            None => instruction.call(move |vcpu: &Vcpu| {
                let thread = self.common.samplers.guest.vcpus.sampler(vcpu);
                self.counters[thread].unstarted.store(unstarted, Relaxed);
            }),
        }
    }

    /// The site of a segment that starts at this index. Control arrives at every segment but that of
    /// a `rep`'s rounds.
    fn site(
        &'static self,
        translation: &Translation,
        shape: Shape,
        index: usize,
        is_arrival: bool,
    ) -> Site {
        let Translation { block, origin, is_disabled, .. } = translation;
        let (guest, is_watchable) =
            (self.common.samplers.guest, is_arrival && self.common.follows_calls);
        let starts_block = is_watchable && index == 0;
        let entry = starts_block.then(|| origin.trap_entry()).flatten();
        let names_task = starts_block && translation.hook() == Some(Hook::TaskSwitch);
        let is_switch = |code| self.tasks.switches.binary_search(&code).is_ok();
        let may_rename = is_watchable
            && self.tasks.reading.is_some()
            && matches!(shape.start.location, Location::Known(code) if is_switch(code));
        let may_allocate = is_watchable && shape.start.starts_function();
        let allocator = self
            .allocators
            .iter()
            .find(|it| may_allocate && guest.locator.is(shape.start.location, it.entry));
        let is_isolated = starts_block && *is_disabled;
        let is_in_handler = guest.arch.stacks_exceptions
            && guest
                .at_translation(block, |it| cortex_m::active_exception(it))
                .is_some_and(|it| it != 0);
        let segment = self.common.shared.segments.of_shape(Shape {
            is_in_handler,
            is_watched: entry.is_some()
                || names_task
                || may_rename
                || is_isolated
                || allocator.is_some(),
            generation: self.generation.load(Relaxed),
            ..shape
        });
        let (id, point) = (segment.id, Point::new(block, index));
        Site {
            common: &self.common,
            segment,
            id,
            unstarted: 0,
            is_isolated,
            names_task,
            may_rename,
            entry,
            allocator,
            point,
            ahead: translation.counted_ahead(index, true),
        }
    }
}

/// A byte with a cache line of its own, so that threads do not slow each other.
#[derive(Default)]
#[repr(align(128))]
struct Padded(AtomicU8);
