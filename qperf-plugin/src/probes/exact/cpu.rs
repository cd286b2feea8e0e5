//! What is known of one vCPU between segments: its number, its task and that task's shadow stack. This
//! recognizes traps, and lets the follower move the stack.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use qperf_format::address::Location;
use qperf_format::arch::Mode;
use qperf_format::recording::{Task, WalkEnd};

use super::allocators;
use super::contexts::ContextId;
use super::counters::CounterId;
use super::follower::Follower;
use super::parked::Left;
use super::running_task::{Occasion, Pointer, RunningTask};
use super::segments::{Exit, Place, Shape};
use super::shadow_stack::{Frame, MOST_FRAMES, ShadowStack, StackPointer};
use super::site::{Common, Site};
use super::stack_watch::{Crossing, StackWatch};
use super::target::{Here, Interrupted};
use crate::guest::{Machine, cortex_m};
use crate::qemu::{Identity, Vcpu};
use crate::sampling::{Runner, Switch, TaskKey};
use crate::sync::lock;

#[derive(Default)]
pub struct Cpu {
    pub identity: Identity,
    pub stack: ShadowStack,
    /// The vCPU's index among the contexts' vCPUs, once it has run.
    pub index: Option<usize>,
    pub number: Option<u32>,
    /// How often the vCPU's number was wanted and not known.
    misses: u64,
    pub task: RunningTask,
    /// How often the kernel's pointer to its task was looked for.
    searches: u64,
    /// The stack that the last switch left, until a timed run has been told of that switch.
    sleeper: Option<(Vec<Location>, WalkEnd)>,
    pub context: ContextId,
    /// Whether the last move has put another stack in place.
    pub has_switched: bool,
    generation: u32,
    /// The stack pointer before the last segment, if that segment loads another.
    pub sp_before_load: Option<StackPointer>,
    /// The exception that a Cortex-M is handling, and those whose handlers wait for it.
    exception: u64,
    preempted: Vec<u64>,
    pub watch: StackWatch,
    pub sp_at_call: u64,
}

impl Cpu {
    /// Moves the shadow stack to the site, and says whether a link can stand for that move.
    pub fn follow(
        &mut self,
        site: &Site,
        vcpu: &Vcpu,
        counter: CounterId,
        is_sampled: bool,
    ) -> bool {
        let (common, shape, here) = (site.common, &site.segment.shape, site.here(vcpu));
        let has_lost_track =
            mem::replace(&mut self.generation, shape.generation) != shape.generation;
        if has_lost_track || site.is_isolated || self.stack.frames.len() >= MOST_FRAMES {
            (self.stack, self.sp_before_load) = Default::default();
        }
        let (trap, has_left_handler) = self.trap(site, &here);
        let (last, pending) =
            self.stack.position.map_or((None, None), |it| (Some(it.place), it.pending));
        // A stack gets its serial number before the follower can pass that on.
        let runner =
            common.on_switch.get().and(last).map(|_| runner(common, &self.task, &mut self.stack));
        let (shared, stack, is_ordinary) = (&common.shared, &mut self.stack, true);
        let has_returned = pending.is_some_and(|it| it.shape.exit == Exit::TrapReturn);
        let mut follower = Follower {
            shared,
            stack,
            counter,
            sp_before_return: self.sp_before_load.take_if(|_| has_returned),
            is_ordinary,
            has_switched: false,
            may_be_renamed: false,
            left: Vec::new(),
            sp_at_call: self.sp_at_call,
            served: None,
        };
        let target = trap.map_or(here.target(), |trap| here.target_before(trap, pending));
        if let Some(before) = last.and(self.sp_before_load)
            && let Some(after) = target.sp()
        {
            self.sp_before_load = None;
            follower.load_sp(before, after);
        }
        follower.reach(&target, has_left_handler);
        let sp_before_load = self.sp_before_load.take();
        trap.inspect(|&trap| follower.take_trap(trap, shape.start, sp_before_load));
        let Follower { is_ordinary, has_switched, may_be_renamed, mut left, served, .. } = follower;
        if let Some(heap) = &common.heap {
            served.into_iter().for_each(|request| allocators::leave(heap, request, &here));
            let is_entered = self.stack.position.is_some_and(|it| it.entered_by.is_some());
            if let Some(allocator) = site.allocator.filter(|_| is_entered) {
                allocators::enter(heap, allocator, &here, &mut self.stack);
            }
        }
        if site.may_rename && !matches!(self.stack.frames.last(), Some(Frame::Rename)) {
            self.stack.frames.push(Frame::Rename);
        }
        let has_crossed_trap = trap.is_some() || has_returned;
        self.has_switched = has_switched;
        let is_new = self.number(common, vcpu);
        let may_differ = self.task.pointer.take_change()
            || is_new
            || has_switched
            || may_be_renamed
            || site.names_task
            || has_crossed_trap && common.has_only_address_spaces
            || is_sampled && self.task.follows_pointer() && !self.task.pointer.is_watched();
        if may_differ {
            let occasion = match (has_switched, may_be_renamed) {
                (true, _) => Occasion::Switch(left.first_mut()),
                (false, true) => Occasion::Rename,
                (false, false) => Occasion::Pointer,
            };
            self.update_task(&here, common, occasion);
        }
        if let Some(table) = &common.stack_table
            && (may_differ || has_crossed_trap || has_left_handler || self.watch.owed.is_some())
        {
            let (has_left_trap, task) =
                (has_returned || has_left_handler, self.stack.task.as_ref().unwrap_or(&None));
            let crossing = Crossing { trap, has_left_trap, left: left.last(), task };
            self.watch.visit(table, here, &self.stack.frames, self.number).cross(crossing);
        }
        if let Some(last) = runner.filter(|_| may_differ) {
            self.report(site, vcpu, last, left.first());
        }
        for Left { stack, key, .. } in left {
            if let Some(key) = key {
                lock(&common.shared.parked).insert(key, stack);
            }
        }
        is_ordinary
    }

    /// Tells a timed run if the running task is no longer `last`. `left` is the stack that was replaced.
    fn report(&mut self, site: &Site, vcpu: &Vcpu, mut last: Runner, left: Option<&Left>) {
        let (common, is_same_stack) = (site.common, left.is_none());
        if let Some(Left { stack, key, .. }) = left {
            self.sleeper = key.map(|_| common.sleeping_stack(stack));
            // The stack may have turned out to be an earlier task's.
            if last.key != TaskKey::Idle {
                last = Runner::of(stack.task.clone().flatten(), stack.serial.unwrap_or(0));
            }
        }
        let next = runner(common, &self.task, &mut self.stack);
        // A stack whose task becomes known has not switched.
        let is_only_named =
            is_same_stack && matches!((last.key, next.key), (TaskKey::Stack(_), TaskKey::Id(_)));
        if let Some(on_switch) = common.on_switch.get()
            && last.key != next.key
            && !is_only_named
        {
            let stack = self
                .sleeper
                .take()
                .or_else(|| is_same_stack.then(|| common.sleeping_stack(&self.stack)));
            on_switch(vcpu, &site.point, site.ahead, Switch { last, next, stack });
        } else if !self.task.is_pointer_behind {
            self.sleeper = None;
        }
    }

    /// The trap that has led to the site, if any, and whether a Cortex-M's handler has returned.
    fn trap(&mut self, site: &Site, here: &Here) -> (Option<Interrupted>, bool) {
        let Shape { start, is_in_handler, .. } = site.segment.shape;
        let (arch, position) = (here.samplers.guest.arch, self.stack.position);
        let top = self
            .stack
            .top()
            .and_then(|(_, it)| if let Frame::Trap(it) = it { Some(it.pc) } else { None });
        if arch.stacks_exceptions {
            let now =
                is_in_handler.then(|| here.read(|it| cortex_m::active_exception(it))).flatten();
            let before = mem::replace(&mut self.exception, now.unwrap_or(0));
            let has_returned = top.is_some()
                && position
                    .and_then(|it| it.pending)
                    .is_some_and(|it| it.shape.exit == Exit::Return);
            let is_other = self.exception != before || has_returned;
            // A handler that was preempted goes on, even where a label makes it look like an entry.
            let resumed = self.preempted.iter().position(|&it| it == self.exception);
            self.preempted.truncate(resumed.unwrap_or(if is_in_handler { usize::MAX } else { 0 }));
            let may_be_entry = is_in_handler
                && is_other
                && resumed.is_none()
                && (site.entry.is_some() || start.starts_function());
            return match may_be_entry
                .then(|| here.read(|it| cortex_m::interrupted(arch, it)))
                .flatten()
            {
                Some((frame, exception)) => {
                    self.preempted
                        .extend((exception != 0 && exception == before).then_some(before));
                    (Some(here.with_frame(frame)), before != 0 && exception != before)
                }
                None => (None, before != 0 && self.exception != before),
            };
        }
        let last = position.map(|it| it.place);
        let Some(entry) = site.entry else {
            let rises = |from: Place| {
                from.mode != start.mode && (from.mode == Mode::User || start.mode == Mode::Firmware)
            };
            return (last.is_some_and(rises).then(Interrupted::default), false);
        };
        // A handler that only hangs jumps back to its own vector.
        let trap = here.interrupted(entry);
        let is_loop = top == Some(trap.pc)
            && last.is_some_and(|it| (it.function, it.mode) == (start.function, start.mode))
            && position.and_then(|it| it.pending).is_some_and(|it| it.shape.exit == Exit::Plain);
        (if is_loop && start.function.is_some() { None } else { Some(trap) }, false)
    }

    /// Learns the vCPU's number if it is not known yet, and says whether the vCPU is new or now has one.
    fn number(&mut self, common: &Common, vcpu: &Vcpu) -> bool {
        if self.number.is_some() {
            return false;
        }
        self.misses += 1;
        if !self.misses.is_power_of_two() {
            return false;
        }
        self.number = common.samplers.with(vcpu, |sampler| sampler.asked_cpu(vcpu));
        let cpus = &mut lock(&common.contexts).cpus;
        let index = *self.index.get_or_insert_with(|| {
            cpus.push(None);
            cpus.len() - 1
        });
        cpus[index] = self.number;
        true
    }

    /// Finds the running task, and the context in which it is counted.
    fn update_task(&mut self, here: &Here, common: &Common, occasion: Occasion) {
        let Here { samplers, vcpu, point, .. } = *here;
        let (guest, stack, task) = (samplers.guest, &mut self.stack, &mut self.task);
        samplers.with(vcpu, |sampler| {
            let known = self.number.and_then(|cpu| {
                sampler.tasks.known(Some(cpu)).or_else(|| (common.numbered_task)(cpu))
            });
            if known.is_some() || common.has_only_address_spaces {
                let space =
                    || sampler.machine(vcpu).address_space(guest.arch).map(Task::AddressSpace);
                return task.set(stack, known.or_else(space));
            }
            // The pointer's address is known only once the kernel runs, and may change as that boots.
            if let Some(cpu) = self.number
                && here.place.function.is_some()
            {
                self.searches += 1;
                let find = || (guest.variable)(sampler.task_pointer(point, vcpu, cpu)?);
                if let Some(word) = self.searches.is_power_of_two().then(find).flatten() {
                    task.pointer = Pointer::at(word);
                }
            }
            task.expects_stacks = common.tasks_have_stacks;
            let named = self.number.and_then(|cpu| sampler.read_task(point, vcpu, cpu));
            task.update(
                stack,
                named.map(Task::in_any_address_space),
                occasion,
                sampler.instructions_run(),
            );
        });
        self.context = lock(&common.contexts).find(self.index.unwrap_or(0), self.task.task());
    }
}

/// The running task as a timed run knows it.
fn runner(common: &Common, task: &RunningTask, stack: &mut ShadowStack) -> Runner {
    let serial = *stack.serial.get_or_insert_with(|| common.stacks.fetch_add(1, Relaxed) + 1);
    match task.is_idle {
        true => Runner { key: TaskKey::Idle, task: Some(Task::Nobody) },
        false => Runner::of(task.task(), serial),
    }
}
