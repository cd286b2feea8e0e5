//! Watches for what runs beneath the functions that `--ignore` names. Their own code needs no
//! watching, as its addresses tell it apart.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use qperf_format::address::{Code, CodeRanges, Location};
use qperf_format::arch::Arch;
use qperf_format::rule::Entry;
use qperf_format::settings::{Callchain, MAX_DEPTH, Settings};

use super::trail::{Position, Step, Trail};
use crate::guest::{Call, Machine, Point, Unwinder};
use crate::lane::Lanes;
use crate::qemu::{Block, Callback, RegisterHandle, Vcpu};
use crate::sync::lock;

thread_local! {
    /// A lane is a host thread, and its lock would cost too much for every block.
    static TRAIL: Cell<Trail> = const { Cell::new(Trail::UNKNOWN) };
}

/// Whether the block that this thread is running is beneath a call which ignored code made.
#[inline]
pub fn is_beneath() -> bool {
    TRAIL.get().is_beneath()
}

pub struct IgnoredCalls {
    lanes: &'static Lanes,
    code: CodeRanges,
    sp: RegisterHandle,
    /// The register that shows the active exception, with the bits that do.
    exception: Option<(RegisterHandle, u64)>,
    /// Until ignored code has made a call, nothing is beneath it and no register is read.
    has_called: AtomicBool,
    /// One for each lane, made when it is first needed. They go as deep as they can, whatever the
    /// run's samples do.
    unwinders: Box<[Mutex<Option<Unwinder>>]>,
}

impl IgnoredCalls {
    /// `None` if nothing is ignored, or if this QEMU shows no registers.
    pub fn new(lanes: &'static Lanes, settings: &Settings) -> Option<Self> {
        let code = CodeRanges::union(settings.ignored.iter().map(|function| &function.code));
        let (arch, registers) = (settings.arch, lanes.guest.vcpus.common_registers());
        // Such a processor's first test of the privilege level is whether an exception is active.
        let exception = arch.mode_tests.first().filter(|_| arch.stacks_exceptions);
        (!code.is_empty()).then_some(Self {
            lanes,
            code,
            sp: *registers.get(arch.registers[usize::from(arch.sp)])?,
            exception: exception
                .and_then(|test| Some((*registers.get(test.field.register)?, test.field.mask))),
            has_called: false.into(),
            unwinders: (0..lanes.capacity()).map(|_| Mutex::default()).collect(),
        })
    }

    /// Attaches what must run before the block's instructions are counted.
    pub fn attach_to_start(&'static self, block: &Block, start: Location) {
        let first = block.instruction(0);
        match self.step(start, last_instruction(block, start)) {
            Some(step) => first.call(OnBlock { calls: self, step, point: Point::new(block, 0) }),
            None => first.call(OnBlockWithoutCaller),
        }
    }

    /// Attaches what must run after they are. A call always ends its block.
    pub fn attach_to_end(&'static self, block: &Block, start: Location) {
        let (last, location) = (block.instruction(block.len() - 1), last_instruction(block, start));
        if matches!(location, Location::Known(code) if self.code.contains(code))
            && last.with_bytes(|bytes| is_call(self.lanes.guest.arch, bytes))
        {
            last.call(OnCall { calls: self, returns_to: location.plus(last.size() as u64) });
        }
    }

    /// `None` for code that has no caller: a trap's entry and exit, a stack's root, and code that no
    /// module holds.
    fn step(&self, start: Location, last: Location) -> Option<Step> {
        let Location::Known(Code { module, address }) = start else { return None };
        let (arch, map) = (self.lanes.guest.arch, self.lanes.guest.locator.map(module));
        if map.rule_at(address.0).is_some_and(|rule| rule.entry != Entry::Call) {
            return None;
        }
        let frame_size = |address| {
            let sp = map.rule_at(address)?.sp?;
            (sp.base == arch.sp && sp.load.is_none()).then_some(i64::from(sp.offset))
        };
        let sizes = frame_size(address.0).zip(frame_size(last.bits()));
        Some(Step {
            start,
            function: map.function_start(address.0).unwrap_or(0),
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
        let guest = self.lanes.guest;
        self.lanes.with(vcpu, |lane| {
            let machine = &lane.machine(vcpu);
            let mode = guest.arch.mode(|name| machine.register(name));
            let (pc, Location::Known(leaf)) = point.locate(guest, machine, mode) else {
                return None;
            };
            lock(&self.unwinders[lane.index])
                .get_or_insert_with(|| Unwinder::new(guest.arch, Callchain::Auto, MAX_DEPTH))
                .outermost_call(&guest.locator, machine, mode, (pc, leaf), |code| {
                    self.code.contains(code)
                })
        })
    }
}

fn last_instruction(block: &Block, start: Location) -> Location {
    let [first, last] = [0, block.len() - 1].map(|index| block.instruction(index).address());
    start.plus(last.wrapping_sub(first))
}

fn is_call(arch: &Arch, instruction: &[u8]) -> bool {
    let is_prefix = |&byte: &u8| arch.prefixes.iter().any(|prefix| prefix.matches(&[byte]));
    let opcode = &instruction[instruction.iter().take_while(|byte| is_prefix(byte)).count()..];
    arch.calls.iter().any(|&(length, it)| usize::from(length) == opcode.len() && it.matches(opcode))
}

#[inline]
fn follow(change: impl FnOnce(&mut Trail)) {
    TRAIL.with(|cell| {
        let mut trail = cell.get();
        change(&mut trail);
        cell.set(trail);
    });
}

struct OnBlock {
    calls: &'static IgnoredCalls,
    step: Step,
    point: Point,
}

impl Callback for OnBlock {
    #[inline]
    fn run(&self, vcpu: &Vcpu) {
        let Self { calls, step, point } = self;
        if calls.has_called.load(Relaxed) {
            let now = calls.position(vcpu);
            follow(|trail| trail.step(step, now, || calls.outermost_call(point, vcpu)));
        }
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
        // A store on every call would make the vCPUs fight for the flag's cache line.
        if !self.calls.has_called.load(Relaxed) {
            self.calls.has_called.store(true, Relaxed);
        }
        let now = self.calls.position(vcpu);
        follow(|trail| trail.call(now, self.returns_to));
    }
}
