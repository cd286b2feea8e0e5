//! Records what a traced function calls first for each value of its key. From those *callees* the
//! analyzer tells which handler a dispatcher has chosen, as for the number of a system call.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use qperf_format::address::Location;
use qperf_format::recording::{Sample, Span, SpanKind};
use qperf_format::timing::MAX_KEYS;

use crate::guest::Caller;
use crate::qemu::{Callback, Instruction, Scoreboard};
use crate::sampling::Samplers;

/// How far beneath the dispatcher a handler may be.
pub const DEEPEST: u32 = 4;
/// How many functions may be entered on any vCPU before the handler is.
const MOST_ENTRIES: u32 = 256;

/// A flag that is raised while the entries of functions are wanted.
pub struct EntryFlag {
    samplers: &'static Samplers,
    /// `None` where translated code cannot test the flag inline.
    inline: Option<Scoreboard>,
    is_raised: AtomicBool,
}

impl EntryFlag {
    pub fn new(samplers: &'static Samplers) -> Self {
        let inline = samplers.clock.countdowns.are_inline().then(|| Scoreboard::new(1)).flatten();
        Self { samplers, inline, is_raised: false.into() }
    }

    /// Makes the instruction call back, at least while the flag is raised.
    pub fn attach(&self, instruction: &Instruction, callback: impl Callback) {
        match self.inline {
            Some(flag) => instruction.call_unless(flag.slot(0), 0, callback),
            None => instruction.call(callback),
        }
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.is_raised.load(Relaxed)
    }

    fn set(&self, is_raised: bool) {
        if self.is_raised.swap(is_raised, Relaxed) != is_raised
            && let Some(flag) = self.inline
        {
            let vcpus = self.samplers.guest.vcpus.indexes();
            vcpus.into_iter().for_each(|vcpu| flag.slot(0).set(vcpu, is_raised.into()));
        }
    }
}

/// The first call with a key, while it runs.
struct FirstCall {
    subject: u8,
    key: u64,
    /// The stack pointer that the call will return with.
    sp: u64,
    entries_left: u32,
}

pub struct Dispatches {
    flag: &'static EntryFlag,
    seen: HashSet<(u8, u64)>,
    running: Vec<FirstCall>,
}

impl Dispatches {
    pub fn new(flag: &'static EntryFlag) -> Self {
        Self { flag, seen: HashSet::new(), running: Vec::new() }
    }

    /// Called at a call of a traced function that will return with this stack pointer.
    pub fn begin(&mut self, subject: u8, key: u64, sp: u64) {
        if self.seen.len() < MAX_KEYS && self.seen.insert((subject, key)) {
            self.running.push(FirstCall { subject, key, sp, entries_left: MOST_ENTRIES });
            self.flag.set(true);
        }
    }

    pub fn end(&mut self, subject: u8, key: u64) {
        self.keep(|call| (call.subject, call.key) != (subject, key));
    }

    /// Called at a function's entry. Adds a span for each first call that the function runs beneath.
    pub fn enter(&mut self, leaf: Location, callers: &[Caller], out: &mut Vec<Span>) {
        let calls = &callers[..callers.iter().take_while(|it| it.is_calling).count()];
        for &mut FirstCall { subject, key, sp, ref mut entries_left } in &mut self.running {
            *entries_left -= 1;
            // The dispatcher has that stack pointer too until it has made its frame.
            let Some(depth) = calls.iter().rposition(|caller| caller.sp == sp) else { continue };
            let stack =
                [leaf].into_iter().chain(calls[..depth].iter().map(|it| it.location)).collect();
            let sample = Sample { stack, ..Sample::default() };
            out.push(Span { kind: SpanKind::Callee, subject, key, sample, ..Span::default() });
        }
        self.keep(|call| call.entries_left > 0);
    }

    fn keep(&mut self, is_kept: impl Fn(&FirstCall) -> bool) {
        self.running.retain(is_kept);
        self.flag.set(!self.running.is_empty());
    }
}
