//! How a run is sampled. The plugin gets these settings, and stores them in the recording's header.

use crate::address::{Code, CodeRanges};
use crate::arch::Arch;
use crate::cache::CacheModel;
use crate::event::{Event, MAX_EVENTS, MAX_PERIOD};
use crate::memory::Memory;
use crate::phase::Phase;
use crate::timing::Timing;
use crate::wire::{Decoder, Encoder, Malformed, Wire, wire_struct};

/// The environment variable that tells the plugin which API version to declare to QEMU.
pub const API_VARIABLE: &str = "QPERF_PLUGIN_API";
/// The newest version of QEMU's plugin API that the plugin was written for.
pub const NEWEST_API: u32 = 7;
/// The first versions that read a vCPU's registers and the guest's memory, in QEMU 9.0 and 9.2.
pub const FIRST_API_WITH_REGISTERS: u32 = 2;
pub const FIRST_API_WITH_MEMORY: u32 = 4;

pub const MAX_DEPTH: u32 = 4096;

/// How stacks are walked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callchain {
    Auto,
    Cfi,
    FramePointer,
    Leaf,
}

impl Callchain {
    /// The methods in the order of their numbers in a recording.
    pub const ALL: [Self; 4] = [Self::Auto, Self::Cfi, Self::FramePointer, Self::Leaf];

    pub fn name(self) -> &'static str {
        ["auto", "cfi", "fp", "leaf"][self as usize]
    }
}

/// A `--start-at` or `--stop-at` function. The plugin records a mark when the guest enters it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MarkedFunction {
    pub name: String,
    pub entry: Code,
    /// Whether the function only starts the workload, so that only its first entry matters.
    pub once: bool,
}

/// A function that `--ignore` named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IgnoredFunction {
    /// The name as the user gave it.
    pub name: String,
    /// The function's body, the pieces that the compiler split off it, and its inlined copies.
    pub code: CodeRanges,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub arch: &'static Arch,
    /// There is at least one event. Reports show the first unless they are asked for another.
    pub events: Vec<Event>,
    pub callchain: Callchain,
    pub max_depth: u32,
    pub marked_functions: Vec<MarkedFunction>,
    /// The console texts that were to start or stop the workload, the prompt included.
    pub markers: Vec<String>,
    /// The functions of `--ignore`.
    pub ignored: Vec<IgnoredFunction>,
    /// What is timed, in a run that traces calls, locks, traps or sleeps.
    pub timing: Option<Timing>,
    /// The cache model, in a run that has an event of misses or cycles.
    pub cache: Option<CacheModel>,
    /// The phase that `--only` named, outside which nothing is recorded.
    pub only: Option<Phase>,
    /// Set if the run measures stacks and the heap.
    pub memory: Option<Memory>,
}

wire_struct! { MarkedFunction { name, entry, once } }
wire_struct! { IgnoredFunction { name, code } }

impl Wire for Settings {
    fn put(&self, out: &mut Encoder) {
        out.extensible(|out| {
            out.bytes(self.arch.name);
            out.list(&self.events, |out, event| event.encode(out));
            out.unsigned(self.callchain as u8);
            out.unsigned(self.max_depth);
            self.marked_functions.put(out);
            self.markers.put(out);
            self.ignored.put(out);
            // `Timing` has a length prefix, so that a later release can append fields to it.
            out.list(self.timing.as_slice(), |out, timing| out.bytes(timing.to_bytes()));
            out.list(self.cache.as_slice(), |out, cache| cache.encode(out));
            out.list(self.only.as_slice(), |out, &phase| out.unsigned(phase as u8));
            out.list(self.memory.as_slice(), |out, memory| out.bytes(memory.to_bytes()));
        });
    }

    fn get(input: &mut Decoder) -> Result<Self, Malformed> {
        let input = &mut input.extensible()?;
        let settings = Self {
            arch: Arch::named(&input.text()?).ok_or(Malformed)?,
            events: input.list(Event::decode)?,
            callchain: input.one_of(&Callchain::ALL)?,
            max_depth: input.unsigned()?,
            marked_functions: input.list(MarkedFunction::get)?,
            markers: input.list(Decoder::text)?,
            ignored: input.trailing_list(IgnoredFunction::get)?,
            timing: input.trailing_list(|input| Timing::from_bytes(input.bytes()?))?.pop(),
            cache: input.trailing_list(CacheModel::decode)?.pop(),
            only: input.trailing_list(|input| input.one_of(&Phase::ALL))?.pop(),
            memory: input.trailing_list(|input| Memory::from_bytes(input.bytes()?))?.pop(),
        };
        settings.checked()
    }
}

impl Settings {
    /// Refuses values that no qperf writes.
    pub(crate) fn checked(self) -> Result<Self, Malformed> {
        let is_within_limits = (1..=MAX_EVENTS).contains(&self.events.len())
            && self.events.iter().all(|event| (1..=MAX_PERIOD).contains(&event.period))
            && (1..=MAX_DEPTH).contains(&self.max_depth);
        is_within_limits.then_some(self).ok_or(Malformed)
    }
}
