//! Tells `--exact` whether the running code is *beneath* an `--ignore` function: called by it,
//! directly or not. That function's own code needs no watching, as its addresses identify it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use qperf_format::address::{Code, CodeRanges, Location};
use qperf_format::rule::Entry;
use qperf_format::settings::{Callchain, MAX_DEPTH, Settings};

use super::follower::{BlockFacts, Follower, Position};
use crate::guest::{Call, Point, Unwinder};
use crate::probes::probe::Translation;
use crate::qemu::{RegisterHandle, Vcpu};
use crate::sampling::Samplers;
use crate::sync::{forever, lock};

thread_local! {
    /// A thread-local, because taking the sampler's lock would cost too much for every block.
    static FOLLOWER: RefCell<Follower> = const { RefCell::new(Follower::UNKNOWN) };
}

/// Whether the block that this thread is running is beneath a call which ignored code made.
#[inline]
pub fn is_beneath() -> bool {
    FOLLOWER.with_borrow(Follower::is_beneath)
}

pub struct IgnoredCalls {
    samplers: &'static Samplers,
    code: CodeRanges,
    sp: RegisterHandle,
    /// On a Cortex-M, the register that shows the active exception, and the mask of those bits.
    exception: Option<(RegisterHandle, u64)>,
    /// Until ignored code has made a call, nothing is beneath it and no register is read.
    has_called: Flag,
    /// Whether each function has ever run beneath an ignored call, by the function's start.
    has_run_beneath: Mutex<HashMap<Location, &'static Flag>>,
    /// One for each sampler, made at first use. These ignore `--callchain` and `--max-depth`.
    unwinders: Box<[Mutex<Option<Unwinder>>]>,
}

impl IgnoredCalls {
    /// `None` if nothing is ignored, or if this QEMU shows no registers.
    pub fn new(samplers: &'static Samplers, settings: &Settings) -> Option<Self> {
        let code = CodeRanges::union(settings.ignored.iter().map(|function| &function.code));
        let (arch, registers) = (settings.arch, samplers.guest.vcpus.common_registers());
        // A Cortex-M's first test of the privilege level is whether an exception is active.
        let exception = if arch.stacks_exceptions { arch.mode_tests.first() } else { None };
        (!code.is_empty()).then_some(Self {
            samplers,
            code,
            sp: *registers.get(arch.registers[usize::from(arch.sp)])?,
            exception: exception
                .and_then(|test| Some((*registers.get(test.field.register)?, test.field.mask))),
            has_called: Flag::default(),
            has_run_beneath: Mutex::default(),
            unwinders: samplers.one_each(),
        })
    }

    /// Assumes that ignored code has made a call, as it may have while instrumentation was off.
    pub fn assume_called(&self) {
        self.has_called.raise();
    }

    /// Attaches what must run before the block's instructions are counted.
    pub fn attach_to_start(&'static self, translation: &Translation) {
        let first = translation.block.instruction(0);
        let Some(facts) = self.facts(translation) else {
            return first.call(|_: &Vcpu| FOLLOWER.set(Follower::UNKNOWN));
        };
        let has_run_beneath = *lock(&self.has_run_beneath)
            .entry(Location::new(facts.start.module(), facts.function))
            .or_insert_with(|| forever(Flag::default()));
        let point = Point::new(translation.block, 0);
        first.call(move |vcpu: &Vcpu| {
            if !self.has_called.is_raised() {
                return;
            }
            FOLLOWER.with_borrow_mut(|follower| {
                if !follower.skip(&facts, has_run_beneath.is_raised()) {
                    let walk = || self.outermost_call(&point, vcpu);
                    follower.follow(&facts, self.position(vcpu), walk);
                    if follower.is_beneath() {
                        has_run_beneath.raise();
                    }
                }
            });
        });
    }

    /// Attaches what must run after the instructions are counted. A call always ends its block.
    pub fn attach_to_end(&'static self, Translation { arch, block, origin, .. }: &Translation) {
        let (last, location) = (block.last(), origin.location(block.len() - 1));
        if self.ignores(location) && last.with_bytes(|bytes| arch.is_call(bytes)) {
            let returns_to = location.plus(last.size() as u64);
            last.call(move |vcpu: &Vcpu| {
                self.has_called.raise();
                let now = self.position(vcpu);
                FOLLOWER.with_borrow_mut(|follower| follower.call(now, returns_to));
            });
        }
    }

    fn ignores(&self, location: Location) -> bool {
        matches!(location, Location::Known(code) if self.code.contains(code))
    }

    /// `None` for code without a caller: a trap's entry and exit, a stack's root, and unknown code.
    fn facts(&self, Translation { block, origin, .. }: &Translation) -> Option<BlockFacts> {
        let start = origin.start();
        let Location::Known(Code { module, address }) = start else { return None };
        let (arch, map) = (self.samplers.guest.arch, self.samplers.guest.locator.map(module));
        if map.rule_at(address.0).is_some_and(|rule| rule.entry != Entry::Call) {
            return None;
        }
        let frame_size = |address| {
            let sp = map.rule_at(address)?.sp?;
            (sp.base == arch.sp && sp.load.is_none()).then_some(i64::from(sp.offset))
        };
        let last = origin.location(block.len() - 1);
        let sizes = frame_size(address.0).zip(frame_size(last.bits()));
        Some(BlockFacts {
            start,
            function: map.function_start(address.0).unwrap_or(0),
            is_ignored: (0..block.len()).all(|index| self.ignores(origin.location(index))),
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
            lock(&self.unwinders[sampler.index])
                .get_or_insert_with(|| Unwinder::new(guest.arch, Callchain::Auto, MAX_DEPTH))
                .outermost_call(&point.locate(guest, machine), |code| self.code.contains(code))
        })
    }
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Flag {
    fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Raises the flag. Storing every time would make the vCPUs contend for its cache line.
    fn raise(&self) {
        if !self.is_raised() {
            self.0.store(true, Relaxed);
        }
    }
}
