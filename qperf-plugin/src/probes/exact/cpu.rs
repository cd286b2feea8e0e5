//! What is known of one vCPU between segments: its number, its task and that task's shadow stack. This
//! recognizes traps, and lets the follower move the stack.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use qperf_format::arch::Mode;
use qperf_format::recording::Task;

use super::contexts::ContextId;
use super::counters::CounterId;
use super::follower::Follower;
use super::segments::{Exit, Place, Shape};
use super::shadow_stack::{Frame, MOST_FRAMES, ShadowStack, StackPointer};
use super::site::{Common, Site};
use super::target::{Here, Interrupted};
use crate::guest::{Machine, cortex_m};
use crate::qemu::{Identity, Vcpu};
use crate::sync::lock;

#[derive(Default)]
pub struct Cpu {
    pub identity: Identity,
    pub stack: ShadowStack,
    /// The vCPU's index among the contexts' vCPUs, once it has run.
    pub index: Option<usize>,
    number: Option<u32>,
    /// How often the vCPU's number was wanted and not known.
    misses: u64,
    task: Option<Task>,
    pub context: ContextId,
    generation: u32,
    /// The stack pointer before the last segment, if that segment loads another.
    pub sp_before_load: Option<StackPointer>,
    /// The exception that a Cortex-M is handling, and those whose handlers wait for it.
    exception: u64,
    preempted: Vec<u64>,
    /// Whether the vCPU still runs the code that started it.
    is_booting: bool,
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
        let task_before = self.stack.task.iter().flatten().find_map(Task::id);
        let left = common
            .on_switch
            .get()
            .filter(|_| last.is_some())
            .map(|it| (it, self.timed_task(common)));
        let (shared, stack, is_ordinary) = (&common.shared, &mut self.stack, true);
        let mut follower = Follower {
            shared,
            stack,
            counter,
            is_ordinary,
            has_switched: false,
            may_be_renamed: false,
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
        let Follower { is_ordinary, has_switched, may_be_renamed, .. } = follower;
        if site.may_rename && !matches!(self.stack.frames.last(), Some(Frame::Rename)) {
            self.stack.frames.push(Frame::Rename);
        }
        self.is_booting = self.index.is_none() || self.is_booting && !has_switched;
        let has_crossed_trap =
            trap.is_some() || pending.is_some_and(|it| it.shape.exit == Exit::TrapReturn);
        let may_differ = self.number(common, vcpu)
            || has_switched
            || may_be_renamed
            || site.names_task
            || has_crossed_trap && common.has_only_address_spaces
            || is_sampled && self.is_booting && task_before.is_none();
        if may_differ {
            self.update_task(&here, common, task_before, has_switched, may_be_renamed);
        }
        if let Some((on_switch, left)) = left.filter(|_| has_switched) {
            on_switch(vcpu, &site.point, site.ahead, [left, self.timed_task(common)]);
        }
        is_ordinary
    }

    /// The running task if it has an id, and otherwise a task that stands for the running stack.
    fn timed_task(&mut self, common: &Common) -> Task {
        self.task.clone().filter(|task| task.id().is_some()).unwrap_or_else(|| {
            let id =
                *self.stack.serial.get_or_insert_with(|| common.stacks.fetch_add(1, Relaxed) + 1);
            Task::Observed { id: Some(id), name: String::new(), address_space: None }
        })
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

    /// Finds the running task. `before` is the id of the task that ran before this segment.
    fn update_task(
        &mut self,
        here: &Here,
        common: &Common,
        before: Option<u64>,
        has_switched: bool,
        is_rename: bool,
    ) {
        let Here { samplers, vcpu, point, .. } = *here;
        let found = samplers.with(vcpu, |sampler| {
            let known = self.number.and_then(|cpu| {
                sampler.tasks.known(Some(cpu)).or_else(|| (common.numbered_task)(cpu))
            });
            let read = || match sampler.read_task(point, vcpu, self.number?)? {
                Task::Observed { id, name, .. } => {
                    Some(Task::Observed { id, name, address_space: None })
                }
                task => Some(task),
            };
            let space =
                || sampler.machine(vcpu).address_space(samplers.guest.arch).map(Task::AddressSpace);
            match (known, &self.stack.task) {
                (Some(task), _) => Some(task),
                (None, _) if common.has_only_address_spaces => space(),
                // A task cannot always be read in user mode, where a new program starts a new stack.
                (None, None) => read().or(self.task.take()),
                // A kernel may point to the next task before a switch, or to the last one after it.
                (None, Some(own)) => {
                    let is_own = |id: Option<u64>| {
                        if has_switched {
                            id != before || id.is_none()
                        } else {
                            !is_rename || id == before
                        }
                    };
                    read().filter(|task| is_own(task.id())).or(own.clone())
                }
            }
        });
        self.context = lock(&common.contexts).find(self.index.unwrap_or(0), found.clone());
        (self.stack.task, self.task) = (Some(found.clone()), found);
    }
}
