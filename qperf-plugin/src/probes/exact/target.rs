//! A [`Target`] is the instruction that control has come to. It reads the registers that the follower
//! needs, which is slow, only when it is asked.

use std::sync::Mutex;

use qperf_format::address::{Location, RunningAddress};
use qperf_format::arch::{ArchId, Mode};
use qperf_format::recording::WalkEnd;
use qperf_format::settings::{Callchain, MAX_DEPTH};

use super::segments::{Place, Segment};
use super::shadow_stack::StackPointer;
use crate::guest::{
    ALIAS_ALIGNMENT, Caller, LiveMachine, Machine, Point, TrapEntry, TrapFrame, Unwinder,
};
use crate::qemu::Vcpu;
use crate::sampling::Samplers;
use crate::sync::lock;

/// The vCPU at the start of a segment.
#[derive(Clone, Copy)]
pub struct Here<'a> {
    pub samplers: &'static Samplers,
    /// One for each sampler, made at first use. These ignore `--callchain` and `--max-depth`.
    pub unwinders: &'a [Mutex<Option<Unwinder>>],
    pub vcpu: &'a Vcpu,
    pub point: &'a Point,
    pub place: Place,
}

/// What a trap has interrupted, as far as QEMU shows it.
#[derive(Clone, Copy, Default)]
pub struct Interrupted {
    pub frame: Option<TrapFrame>,
    pub pc: Option<u64>,
    pub sp: Option<StackPointer>,
}

/// The start of the segment that is about to run or, at a trap's entry, the interrupted instruction.
pub struct Target<'a> {
    here: Here<'a>,
    pub place: Option<Place>,
    interrupted: Option<Interrupted>,
}

impl<'a> Here<'a> {
    pub fn read<T>(&self, read: impl FnOnce(&LiveMachine) -> T) -> T {
        self.samplers.with(self.vcpu, |sampler| read(&sampler.machine(self.vcpu)))
    }

    pub fn sp(&self) -> Option<StackPointer> {
        let (arch, is_user) = (self.samplers.guest.arch, self.place.mode == Mode::User);
        self.read(|it| {
            Some((it.general(arch, arch.sp)?, is_user.then(|| it.address_space(arch)).flatten()))
        })
    }

    /// Reads the registers of the code that a trap has interrupted on its way to this entry.
    pub fn interrupted(&self, entry: TrapEntry) -> Interrupted {
        let guest = self.samplers.guest;
        match self.read(|machine| entry.frame(guest, machine)) {
            Some(frame) => self.with_frame(frame),
            None => {
                // A LoongArch hides the interrupted address, but a trap leaves its stack pointer alone.
                let sp = (guest.arch.id == ArchId::Loongarch64).then(|| self.sp()).flatten();
                Interrupted { frame: None, pc: self.read(|it| entry.interrupted_pc(guest, it)), sp }
            }
        }
    }

    pub fn with_frame(&self, frame: TrapFrame) -> Interrupted {
        let field = self.samplers.guest.arch.address_space.filter(|_| frame.mode == Mode::User);
        let space = field.zip(frame.root_register).map(|(field, root)| root & field.mask);
        let sp = Some((frame.sp, space.filter(|&root| root != 0)));
        Interrupted { frame: Some(frame), pc: Some(frame.pc), sp }
    }

    pub fn target(self) -> Target<'a> {
        Target { here: self, place: Some(self.place), interrupted: None }
    }

    /// The interrupted instruction, which follows the segment `pending` if there is one. Finding a
    /// place is slow, so that is done only where the segment has led elsewhere.
    pub fn target_before(self, trap: Interrupted, pending: Option<&Segment>) -> Target<'a> {
        let place = trap.pc.zip(pending).and_then(|(pc, segment)| {
            let is_at = |it: Location| pc.wrapping_sub(it.bits()).is_multiple_of(ALIAS_ALIGNMENT);
            if is_at(segment.end) || is_at(segment.last().location) {
                return None;
            }
            let locator = &self.samplers.guest.locator;
            let location = self.read(|machine| locator.location(RunningAddress(pc), machine));
            let mode = trap.frame.map_or(segment.shape.start.mode, |frame| frame.mode);
            location.module().map(|_| Place::new(locator, location, mode))
        });
        Target { here: self, place, interrupted: Some(trap) }
    }
}

impl Target<'_> {
    pub fn sp(&self) -> Option<StackPointer> {
        self.interrupted.map_or_else(|| self.here.sp(), |trap| trap.sp)
    }

    /// Walks the stack. Returns the target's own place, its callers, and why the walk ended.
    pub fn walk(&self) -> (Place, Vec<Caller>, WalkEnd) {
        let Here { samplers, unwinders, vcpu, point, place } = self.here;
        let (guest, frame) = (samplers.guest, self.interrupted.and_then(|trap| trap.frame));
        let (mut callers, end) = samplers.with(vcpu, |sampler| {
            lock(&unwinders[sampler.index])
                .get_or_insert_with(|| Unwinder::new(guest.arch, Callchain::Auto, MAX_DEPTH))
                .callers(&point.locate(guest, &sampler.machine(vcpu)), frame)
        });
        let Some(trap) = self.interrupted else { return (place, callers, end) };
        let mode = frame.map_or(place.mode, |frame| frame.mode);
        if callers.first().is_some_and(|first| !first.is_calling) {
            return (Place::new(&guest.locator, callers.remove(0).location, mode), callers, end);
        }
        let unknown = Location::Unknown(RunningAddress(trap.pc.unwrap_or(0)));
        match self.place {
            Some(place) => (place, Vec::new(), WalkEnd::NoRule),
            None => (Place::new(&guest.locator, unknown, mode), Vec::new(), WalkEnd::UnknownCode),
        }
    }
}
