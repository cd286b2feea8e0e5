//! Watches for what runs beneath the functions that `--ignore` names. Their own code needs no
//! watching, as its addresses tell it apart.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use qperf_format::address::{Code, CodeRanges, Location};
use qperf_format::arch::Arch;
use qperf_format::rule::Entry;
use qperf_format::settings::{Callchain, MAX_DEPTH, Settings};

use super::trail::{Position, Step, Trail};
use crate::guest::{Call, Machine, Point, Unwinder};
use crate::qemu::{Block, Callback, RegisterHandle, Vcpu};
use crate::sampling::Samplers;
use crate::sync::{forever, lock};

thread_local! {
    /// A sampler is a host thread, and its lock would cost too much for every block.
    static TRAIL: RefCell<Trail> = const { RefCell::new(Trail::UNKNOWN) };
}

/// Whether the block that this thread is running is beneath a call which ignored code made.
#[inline]
pub fn is_beneath() -> bool {
    TRAIL.with_borrow(Trail::is_beneath)
}

pub struct IgnoredCalls {
    samplers: &'static Samplers,
    code: CodeRanges,
    sp: RegisterHandle,
    /// The register that shows the active exception, with the bits that do.
    exception: Option<(RegisterHandle, u64)>,
    /// Until ignored code has made a call, nothing is beneath it and no register is read.
    has_called: Flag,
    /// By its start, whether a function has ever run beneath an ignored call.
    has_run_beneath: Mutex<HashMap<Location, &'static Flag>>,
    /// One for each sampler, made when it is first needed. They go as deep as they can, whatever the
    /// run's samples do.
    unwinders: Box<[Mutex<Option<Unwinder>>]>,
}

impl IgnoredCalls {
    /// `None` if nothing is ignored, or if this QEMU shows no registers.
    pub fn new(samplers: &'static Samplers, settings: &Settings) -> Option<Self> {
        let code = CodeRanges::union(settings.ignored.iter().map(|function| &function.code));
        let (arch, registers) = (settings.arch, samplers.guest.vcpus.common_registers());
        // Such a processor's first test of the privilege level is whether an exception is active.
        let exception = arch.mode_tests.first().filter(|_| arch.stacks_exceptions);
        (!code.is_empty()).then_some(Self {
            samplers,
            code,
            sp: *registers.get(arch.registers[usize::from(arch.sp)])?,
            exception: exception
                .and_then(|test| Some((*registers.get(test.field.register)?, test.field.mask))),
            has_called: Flag::default(),
            has_run_beneath: Mutex::default(),
            unwinders: (0..samplers.capacity()).map(|_| Mutex::default()).collect(),
        })
    }

    /// Called when calls may have been made unseen.
    pub fn suspect_calls(&self) {
        self.has_called.raise();
    }

    /// Attaches what must run before the block's instructions are counted.
    pub fn attach_to_start(&'static self, block: &Block, start: Location) {
        let first = block.instruction(0);
        let Some(step) = self.step(block, start) else { return first.call(OnBlockWithoutCaller) };
        let has_run_beneath = *lock(&self.has_run_beneath)
            .entry(Location::new(start.module(), step.function))
            .or_insert_with(|| forever(Flag::default()));
        first.call(OnBlock { calls: self, step, has_run_beneath, point: Point::new(block, 0) });
    }

    /// Attaches what must run after they are. A call always ends its block.
    pub fn attach_to_end(&'static self, arch: &Arch, block: &Block, start: Location) {
        let index = block.len() - 1;
        let (last, location) = (block.instruction(index), locate(block, start, index));
        if self.ignores(location) && last.with_bytes(|bytes| arch.is_call(bytes)) {
            last.call(OnCall { calls: self, returns_to: location.plus(last.size() as u64) });
        }
    }

    fn ignores(&self, location: Location) -> bool {
        matches!(location, Location::Known(code) if self.code.contains(code))
    }

    /// `None` for code that has no caller: a trap's entry and exit, a stack's root, and code that no
    /// module holds.
    fn step(&self, block: &Block, start: Location) -> Option<Step> {
        let Location::Known(Code { module, address }) = start else { return None };
        let (arch, map) = (self.samplers.guest.arch, self.samplers.guest.locator.map(module));
        if map.rule_at(address.0).is_some_and(|rule| rule.entry != Entry::Call) {
            return None;
        }
        let frame_size = |address| {
            let sp = map.rule_at(address)?.sp?;
            (sp.base == arch.sp && sp.load.is_none()).then_some(i64::from(sp.offset))
        };
        let last = locate(block, start, block.len() - 1);
        let sizes = frame_size(address.0).zip(frame_size(last.bits()));
        Some(Step {
            start,
            function: map.function_start(address.0).unwrap_or(0),
            is_ignored: (0..block.len()).all(|index| self.ignores(locate(block, start, index))),
            sp_change: sizes.map_or(0, |(before, after)| before - after),
        })
    }

    #[inline]
    fn position(&self, vcpu: &Vcpu) -> Position {
        let read = |register| vcpu.register(register).unwrap_or(0);
        let exception = self.exception.map_or(0, |(register, mask)| read(register) & mask);
        Position { sp: read(self.sp), exception }
    }

    #[inline(never)]
    fn outermost_call(&self, point: &Point, vcpu: &Vcpu) -> Option<Call> {
        let guest = self.samplers.guest;
        self.samplers.with(vcpu, |sampler| {
            let machine = &sampler.machine(vcpu);
            let mode = machine.mode(guest.arch);
            let (pc, Location::Known(leaf)) = point.locate(guest, machine, mode) else {
                return None;
            };
            lock(&self.unwinders[sampler.index])
                .get_or_insert_with(|| Unwinder::new(guest.arch, Callchain::Auto, MAX_DEPTH))
                .outermost_call(guest.sources(), machine, mode, (pc, leaf), |code| {
                    self.code.contains(code)
                })
        })
    }
}

/// The location of an instruction in the block at `start`.
fn locate(block: &Block, start: Location, index: usize) -> Location {
    start.plus(block.instruction(index).address().wrapping_sub(block.instruction(0).address()))
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Flag {
    fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// A store every time would make the vCPUs fight for the flag's cache line.
    fn raise(&self) {
        if !self.is_raised() {
            self.0.store(true, Relaxed);
        }
    }
}

struct OnBlock {
    calls: &'static IgnoredCalls,
    step: Step,
    has_run_beneath: &'static Flag,
    point: Point,
}

impl Callback for OnBlock {
    #[inline]
    fn run(&self, vcpu: &Vcpu) {
        let Self { calls, step, has_run_beneath, point } = self;
        if !calls.has_called.is_raised() {
            return;
        }
        TRAIL.with_borrow_mut(|trail| {
            if !trail.pass(step, has_run_beneath.is_raised()) {
                trail.step(step, calls.position(vcpu), || calls.outermost_call(point, vcpu));
                if trail.is_beneath() {
                    has_run_beneath.raise();
                }
            }
        });
    }
}

struct OnBlockWithoutCaller;

impl Callback for OnBlockWithoutCaller {
    fn run(&self, _: &Vcpu) {
        TRAIL.set(Trail::UNKNOWN);
    }
}

struct OnCall {
    calls: &'static IgnoredCalls,
    returns_to: Location,
}

impl Callback for OnCall {
    fn run(&self, vcpu: &Vcpu) {
        self.calls.has_called.raise();
        let now = self.calls.position(vcpu);
        TRAIL.with_borrow_mut(|trail| trail.call(now, self.returns_to));
    }
}
