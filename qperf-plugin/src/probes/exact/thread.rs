//! Counts the segments that one host thread runs. [`Thread::run`] is called for each of them, and
//! finds its counter by a link. The rest of this file runs where no link fits.

use std::mem;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use qperf_format::address::Location;
use qperf_format::recording::WalkEnd;

use super::counters::{CounterId, Counters, NO_COUNTER, Subject};
use super::cpu::Cpu;
use super::paths::PathTree;
use super::segments::Segment;
use super::shadow_stack::{Call, Frame, MOST_FRAMES, Position};
use super::site::{Common, Site};
use super::sp_reads::Cause;
use super::stack_table::StackTable;
use super::stack_watch::{StackWatch, Visit};
use super::target::Here;
use crate::hash::mix;
use crate::qemu::{Identity, Vcpu};
use crate::sync::lock;

// What a segment's callback does to the shadow stack before the segment runs. The first three are
// also part of a link's key, so that a link fits only after the same action.
pub const KEEPS: u32 = 0;
pub const PUSHES: u32 = 1 << 30;
pub const POPS: u32 = 1 << 31;
/// The next segment needs the follower, so no link is tried.
pub const STOPS: u32 = PUSHES | POPS;

const SPARE_LINKS: usize = 4096;

/// The counter that a link starts from, and the link's key.
type Link = (CounterId, u32);

pub struct Thread {
    counters: &'static Counters,
    /// The counter whose links predict the next segment, and the action of the last segment.
    from: CounterId,
    action: u32,
    /// Links from counters that have more than they can hold, such as those of jumps through tables.
    spare_links: Box<[Option<(Link, CounterId)>]>,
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

impl Thread {
    pub fn new(counters: &'static Counters) -> Self {
        let (last, popped, running, waiting, epoch, walks) = Default::default();
        Self {
            counters,
            from: NO_COUNTER,
            action: KEEPS,
            spare_links: vec![None; SPARE_LINKS].into(),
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
        if id == NO_COUNTER
            || counters.unstarted.load(Relaxed) != 0
            || !is_same_vcpu
            || self.running.task.pointer.has_changed()
        {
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
                    sp: 0,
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

    /// The running vCPU's watch, given the stack pointer that `--memory` has just read.
    #[inline(always)]
    pub fn watch_at(&mut self, sp: u64, is_at_call: bool) -> &mut StackWatch {
        if is_at_call {
            self.running.sp_at_call = sp;
            if let (PUSHES, Some(Frame::Call(call))) =
                (self.action, self.running.stack.frames.last_mut())
            {
                call.sp = sp;
            }
        }
        &mut self.running.watch
    }

    /// Has the stack pointer read once the next segment is reached.
    pub fn owe_read(&mut self, cause: Cause) {
        (self.running.watch.owed, self.from) = (Some(cause), NO_COUNTER);
    }

    /// Looks at the stack in mid-segment, where the segment's call or return has not happened yet.
    #[cold]
    pub fn visit_stack(
        &mut self,
        table: &Mutex<StackTable>,
        here: Here,
        look: impl FnOnce(&mut Visit),
    ) {
        let Cpu { stack, watch, number, .. } = &mut self.running;
        let length = stack.frames.len();
        stack.frames.extend(self.popped.filter(|_| self.action == POPS).map(Frame::Call));
        let frames = &stack.frames[..stack.frames.len() - usize::from(self.action == PUSHES)];
        look(&mut watch.visit(table, here, frames, *number));
        stack.frames.truncate(length);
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
        let (common, shape) = (site.common, &site.segment.shape);
        let link = (self.from, site.id ^ self.action);
        let slot = mix(link.0.into(), link.1.into()) as usize % SPARE_LINKS;
        if let Some((_, id)) = self.spare_links[slot].filter(|it| it.0 == link)
            && self.counters.unstarted.load(Relaxed) == 0
            && identity == self.running.identity
            && !self.running.task.pointer.has_changed()
        {
            return id;
        }
        let is_whole = self.undo_last_action();
        let is_same_vcpu = self.choose_vcpu(common, identity);
        let mut is_ordinary = is_whole && is_same_vcpu && !shape.is_watched;
        let mut subject = Subject { context: 0, path: PathTree::FLAT, entered_by: None };
        if common.follows_calls {
            let counter = if is_same_vcpu { self.counters.running() } else { NO_COUNTER };
            is_ordinary &= self.running.follow(site, vcpu, counter, !self.walks.is_empty());
            let Cpu { stack, context, has_switched, .. } = &mut self.running;
            let now = || common.samplers.with(vcpu, |sampler| sampler.instructions_run());
            if *has_switched {
                let now = now();
                lock(&self.counters.table).checks.compare_with_next(stack.callers(), now);
            }
            is_ordinary &= !stack.move_to(*context, self.epoch);
            let Position { path, entered_by, .. } = stack.position.expect("the follower has moved");
            subject = Subject { context: *context, path, entered_by };
            for (walked, end) in self.walks.drain(..) {
                let locator = &common.samplers.guest.locator;
                let root = lock(&common.shared.paths).root_function(path);
                let now = now();
                lock(&self.counters.table).checks.compare(
                    locator,
                    stack.callers(),
                    root,
                    &walked,
                    (end, now),
                );
            }
        }
        let id = self.counters.find(subject, site.segment).unwrap_or_else(|| {
            common.write_counts.get().inspect(|write| write());
            self.counters.clear();
            self.spare_links.fill(None);
            (self.epoch, is_ordinary) = (self.epoch + 1, false);
            self.running.stack.move_to(subject.context, self.epoch);
            self.counters.find(subject, site.segment).expect("an empty table has room")
        });
        if is_ordinary && link.0 != NO_COUNTER && self.counters.link(link.0, link.1, id) {
            self.spare_links[slot] = Some((link, id));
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
    fn choose_vcpu(&mut self, common: &Common, identity: Identity) -> bool {
        let is_same = identity == self.running.identity;
        if !is_same && common.follows_calls && self.running.index.is_some() {
            let known = self.waiting.iter().position(|cpu| cpu.identity == identity);
            if known.is_none() && self.waiting.len() + 1 < common.samplers.capacity() {
                self.waiting.push(Cpu::default());
            }
            let index = known.unwrap_or(self.waiting.len().wrapping_sub(1));
            if let Some(next) = self.waiting.get_mut(index) {
                mem::swap(&mut self.running, next);
            }
        }
        self.running.identity = identity;
        is_same
    }
}
