//! Counts the segments that one host thread runs. [`Thread::run`] is called for each of them, and
//! finds its counter by a link. The rest of this file runs where no link fits.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use qperf_format::address::Location;
use qperf_format::arch::Mode;
use qperf_format::recording::{Task, WalkEnd};

use super::contexts::ContextId;
use super::counters::{CounterId, Counters, NO_COUNTER, Subject};
use super::follower::Follower;
use super::paths::PathTree;
use super::probe::{ExactCounts, Site};
use super::segments::{Exit, Place, Segment, Shape};
use super::shadow_stack::{Call, Frame, MOST_FRAMES, Position, ShadowStack, StackPointer};
use super::target::{Here, Interrupted};
use crate::guest::{Machine, cortex_m};
use crate::qemu::{Identity, Vcpu};
use crate::sync::lock;

// What a segment's callback does to the shadow stack before the segment runs. The first three are
// also part of a link's key, so that a link fits only after the same action.
pub const KEEPS: u32 = 0;
pub const PUSHES: u32 = 1 << 30;
pub const POPS: u32 = 1 << 31;
/// The next segment needs the follower, so no link is tried.
pub const STOPS: u32 = PUSHES | POPS;

pub struct Thread {
    counters: &'static Counters,
    /// The counter whose links predict the next segment, and the action of the last segment.
    from: CounterId,
    action: u32,
    last: Option<&'static Segment>,
    popped: Option<Call>,
    running: Cpu,
    /// The other vCPUs that share the thread.
    waiting: Vec<Cpu>,
    /// How often the counters were made anew.
    epoch: u32,
    /// The stacks that were walked at the start of the next segment.
    walks: Vec<(Vec<Location>, WalkEnd)>,
}

#[derive(Default)]
struct Cpu {
    identity: Identity,
    stack: ShadowStack,
    /// The vCPU's index among the contexts' vCPUs, once it has run.
    index: Option<usize>,
    number: Option<u32>,
    /// How often the vCPU's number was wanted and not known.
    misses: u64,
    task: Option<Task>,
    context: ContextId,
    generation: u32,
    /// The stack pointer before the last segment, if that segment loads another.
    sp_before_load: Option<StackPointer>,
    /// The exception that a Cortex-M is handling.
    exception: u64,
    /// Whether the vCPU still runs the code that started it.
    is_booting: bool,
}

impl Thread {
    pub fn new(counters: &'static Counters) -> Self {
        let (last, popped, running, waiting, epoch, walks) = Default::default();
        Self {
            counters,
            from: NO_COUNTER,
            action: KEEPS,
            last,
            popped,
            running,
            waiting,
            epoch,
            walks,
        }
    }

    pub fn counters(&self) -> &'static Counters {
        self.counters
    }

    /// Counts a segment that is about to run. A call or a return is assumed to do the usual, and is
    /// undone if the next segment shows otherwise.
    #[inline(always)]
    pub fn run<const ACTION: u32>(&mut self, site: &Site, vcpu: &Vcpu, identity: Option<Identity>) {
        let counters = self.counters;
        let mut id = counters.linked(self.from, site.id ^ self.action);
        let is_same_vcpu = identity.is_none_or(|it| it == self.running.identity);
        if id == NO_COUNTER || counters.unstarted.load(Relaxed) != 0 || !is_same_vcpu {
            id = self.follow(site, vcpu, identity.unwrap_or(self.running.identity));
        }
        counters.count(id, site.unstarted);
        let frames = &mut self.running.stack.frames;
        self.last = Some(site.segment);
        (self.from, self.action) = match ACTION {
            KEEPS => (id, KEEPS),
            PUSHES if frames.len() < MOST_FRAMES => {
                frames.push(Frame::Call(Call {
                    path: counters.path(id),
                    segment: site.segment,
                    counter: id,
                }));
                (id, PUSHES)
            }
            POPS => match frames.last() {
                Some(&Frame::Call(call)) => {
                    mem::forget(frames.pop());
                    self.popped = Some(call);
                    (call.counter, POPS)
                }
                _ => (NO_COUNTER, STOPS),
            },
            _ => (NO_COUNTER, STOPS),
        };
    }

    /// Called at a segment that loads the stack pointer, after [`Self::run`].
    pub fn before_load(&mut self, site: &Site, vcpu: &Vcpu) {
        self.running.sp_before_load = site.here(vcpu).sp();
    }

    /// Has the shadow stack compared with a walked one, once the next segment is reached.
    pub fn check_next(&mut self, walked: &[Location], end: WalkEnd) {
        self.walks.push((walked.into(), end));
        self.from = NO_COUNTER;
    }

    /// Finds the counter for a segment that no link leads to, and adds a link if one can be trusted.
    #[cold]
    #[inline(never)]
    fn follow(&mut self, site: &Site, vcpu: &Vcpu, identity: Identity) -> CounterId {
        let (probe, shape) = (site.probe, &site.segment.shape);
        let is_whole = self.undo_last_action();
        let is_same_vcpu = self.choose_vcpu(probe, identity);
        let mut is_ordinary = is_whole && is_same_vcpu && !shape.is_watched;
        let mut subject = Subject { context: 0, path: PathTree::FLAT, entered_by: None };
        if probe.follows_calls {
            let counter = if is_same_vcpu { self.counters.running() } else { NO_COUNTER };
            is_ordinary &= self.running.follow(site, vcpu, counter, !self.walks.is_empty());
            let Cpu { stack, context, .. } = &mut self.running;
            is_ordinary &= !stack.move_to(*context, self.epoch);
            let Position { path, entered_by, .. } = stack.position.expect("the follower has moved");
            subject = Subject { context: *context, path, entered_by };
            for (walked, end) in self.walks.drain(..) {
                let locator = &probe.samplers.guest.locator;
                lock(&self.counters.table).checks.compare(locator, stack, &walked, end);
            }
        }
        let id = self.counters.find(subject, site.segment).unwrap_or_else(|| {
            probe.write_counts();
            self.counters.clear();
            (self.epoch, is_ordinary) = (self.epoch + 1, false);
            self.running.stack.move_to(subject.context, self.epoch);
            self.counters.find(subject, site.segment).expect("an empty table has room")
        });
        if is_ordinary {
            self.counters.link(self.from, site.id ^ self.action, id);
        }
        id
    }

    /// Puts the shadow stack where it was as the last segment ended, and says whether that segment
    /// ran to its end.
    fn undo_last_action(&mut self) -> bool {
        let (stack, unstarted) = (&mut self.running.stack, self.counters.finish_segment());
        match self.action {
            PUSHES => drop(stack.frames.pop()),
            POPS => stack.frames.extend(self.popped.map(Frame::Call)),
            _ => {}
        }
        if let Some(last) = self.last.take() {
            let path = self.counters.path(self.counters.running());
            let started = last.shape.sizes.len().saturating_sub(unstarted.into());
            let (place, pending) =
                (last.instruction(started.saturating_sub(1)), (unstarted == 0).then_some(last));
            stack.position = Some(Position { path, place, pending, entered_by: None });
        }
        unstarted == 0
    }

    /// Makes `running` the vCPU with this identity, and says whether it was that already.
    fn choose_vcpu(&mut self, probe: &ExactCounts, identity: Identity) -> bool {
        let is_same = identity == self.running.identity;
        if !is_same && probe.follows_calls && self.running.index.is_some() {
            let known = self.waiting.iter().position(|cpu| cpu.identity == identity);
            if known.is_none() && self.waiting.len() + 1 < probe.samplers.capacity() {
                self.waiting.push(Cpu::default());
            }
            let index = known.unwrap_or(self.waiting.len().wrapping_sub(1));
            self.waiting.get_mut(index).map(|next| mem::swap(&mut self.running, next));
        }
        self.running.identity = identity;
        is_same
    }
}

impl Cpu {
    /// Moves the shadow stack to the site, and says whether a link can stand for that move.
    fn follow(&mut self, site: &Site, vcpu: &Vcpu, counter: CounterId, is_sampled: bool) -> bool {
        let (probe, shape, here) = (site.probe, &site.segment.shape, site.here(vcpu));
        let has_lost_track =
            mem::replace(&mut self.generation, shape.generation) != shape.generation;
        if has_lost_track || site.is_isolated || self.stack.frames.len() >= MOST_FRAMES {
            (self.stack, self.sp_before_load) = Default::default();
        }
        let (trap, has_left_handler) = self.trap(site, &here);
        let (last, pending) =
            self.stack.position.map_or((None, None), |it| (Some(it.place), it.pending));
        let task_before = self.stack.task.iter().flatten().find_map(Task::id);
        let (shared, stack, is_ordinary) = (&probe.shared, &mut self.stack, true);
        let mut follower = Follower {
            shared,
            stack,
            counter,
            is_ordinary,
            has_switched: false,
            may_be_renamed: false,
        };
        let target = trap.map_or(here.target(), |trap| here.target_before(trap, pending));
        if let Some((place, before)) = last.zip(self.sp_before_load)
            && let Some(after) = target.sp()
        {
            self.sp_before_load = None;
            follower.load_sp(place, before, after);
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
        let may_differ = self.number(probe, vcpu)
            || has_switched
            || may_be_renamed
            || site.names_task
            || has_crossed_trap && probe.has_only_address_spaces
            || is_sampled && self.is_booting && task_before.is_none();
        if may_differ {
            self.update_task(&here, probe, task_before, has_switched, may_be_renamed);
        }
        is_ordinary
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
            let may_be_entry =
                is_in_handler && is_other && (site.entry.is_some() || start.starts_function());
            return match may_be_entry
                .then(|| here.read(|it| cortex_m::interrupted(arch, it)))
                .flatten()
            {
                Some((frame, exception)) => {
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
    fn number(&mut self, probe: &ExactCounts, vcpu: &Vcpu) -> bool {
        if self.number.is_some() {
            return false;
        }
        self.misses += 1;
        if !self.misses.is_power_of_two() {
            return false;
        }
        self.number = probe.samplers.with(vcpu, |sampler| sampler.cpu(vcpu));
        let cpus = &mut lock(&probe.contexts).cpus;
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
        probe: &ExactCounts,
        before: Option<u64>,
        has_switched: bool,
        is_rename: bool,
    ) {
        let Here { samplers, vcpu, point, .. } = *here;
        let found = samplers.with(vcpu, |sampler| {
            let known = self.number.and_then(|cpu| {
                sampler.tasks.known(Some(cpu)).or_else(|| (probe.numbered_task)(cpu))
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
                (None, _) if probe.has_only_address_spaces => space(),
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
        self.context = lock(&probe.contexts).find(self.index.unwrap_or(0), found.clone());
        (self.stack.task, self.task) = (Some(found.clone()), found);
    }
}
