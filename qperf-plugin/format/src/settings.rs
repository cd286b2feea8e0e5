//! What the plugin is asked to do.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::arch::Arch;
use crate::bytes::{Decoder, Encoder, Malformed};

/// The environment variable that tells the plugin which API version to declare to QEMU.
pub const API_VARIABLE: &str = "QPERF_PLUGIN_API";
/// The newest version of QEMU's plugin API that the plugin was written for.
pub const NEWEST_API: u32 = 7;
/// The first version that can read guest memory, and so walk a stack.
pub const FIRST_API_WITH_STACKS: u32 = 4;

pub const MAX_DEPTH: u32 = 4096;
pub const MAX_PERIOD: u64 = 1_000_000_000;
pub const MAX_MODULES: usize = 64;

/// How stacks are walked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callchain {
    Auto,
    Cfi,
    FramePointer,
    Leaf,
}

impl Callchain {
    /// In the order of their numbers in a recording.
    pub const ALL: [Self; 4] = [Self::Auto, Self::Cfi, Self::FramePointer, Self::Leaf];

    pub fn name(self) -> &'static str {
        ["auto", "cfi", "fp", "leaf"][self as usize]
    }
}

/// What triggers a sample.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Instructions,
    /// Host time.
    Wall,
    /// An access to a device.
    Mmio,
    /// A function's entry.
    Call {
        name: String,
        /// Each with its module.
        entries: Vec<(u8, u64)>,
        /// The index of the argument that each call weighs.
        weight: Option<u8>,
    },
    /// Another profiler's samples.
    Imported,
}

impl Event {
    /// Two recordings can be compared only if these are equal.
    pub fn name(&self) -> String {
        match self {
            Self::Instructions => "instructions".into(),
            Self::Wall => "wall".into(),
            Self::Mmio => "mmio".into(),
            Self::Call { name, weight: None, .. } => format!("call:{name}"),
            Self::Call { name, weight: Some(index), .. } => format!("call:{name} by arg{index}"),
            Self::Imported => "imported".into(),
        }
    }

    /// What a weight counts.
    pub fn unit(&self) -> &'static str {
        const ARGUMENTS: [&str; 8] = [
            "arg0 units",
            "arg1 units",
            "arg2 units",
            "arg3 units",
            "arg4 units",
            "arg5 units",
            "arg6 units",
            "arg7 units",
        ];
        match self {
            Self::Instructions => "instructions",
            Self::Wall => "nanoseconds",
            Self::Mmio => "accesses",
            Self::Call { weight: None, .. } => "calls",
            Self::Call { weight: Some(index), .. } => {
                ARGUMENTS.get(usize::from(*index)).unwrap_or(&"units")
            }
            Self::Imported => "samples",
        }
    }

    fn encode(&self, out: &mut Encoder) {
        match self {
            Self::Instructions => out.unsigned(0_u8),
            Self::Wall => out.unsigned(1_u8),
            Self::Mmio => out.unsigned(2_u8),
            Self::Call { name, entries, weight } => {
                out.unsigned(3_u8);
                out.bytes(name);
                out.list(entries, |out, &(module, address)| {
                    out.unsigned(module);
                    out.unsigned(address);
                });
                out.optional(*weight);
            }
            Self::Imported => out.unsigned(4_u8),
        }
    }

    fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(match input.unsigned::<u8>()? {
            0 => Self::Instructions,
            1 => Self::Wall,
            2 => Self::Mmio,
            3 => Self::Call {
                name: input.text()?,
                entries: input.list(|input| Ok((input.unsigned()?, input.unsigned()?)))?,
                weight: input.optional()?,
            },
            4 => Self::Imported,
            _ => return Err(Malformed),
        })
    }
}

/// An ELF whose code the guest runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    pub name: String,
    /// Equal for two files exactly when they hold the same code.
    pub identity: String,
    /// Its distance from where it was linked, if the user stated that.
    pub fixed_offset: Option<u64>,
}

/// A function whose entry is recorded as a mark.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watch {
    pub name: String,
    pub module: u8,
    pub address: u64,
    /// Only its first entry matters.
    pub once: bool,
}

/// The settings of a recording, stored at its start.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub arch: &'static Arch,
    pub event: Event,
    /// Events per sample. For host time, nanoseconds.
    pub period: u64,
    pub callchain: Callchain,
    pub max_depth: u32,
    /// Count every instruction as well.
    pub exact: bool,
    pub modules: Vec<Module>,
    pub watches: Vec<Watch>,
    /// Console texts at which exact counts are cut.
    pub markers: Vec<String>,
}

impl Settings {
    pub(crate) fn encode(&self, out: &mut Encoder) {
        out.bytes(self.arch.name);
        self.event.encode(out);
        out.unsigned(self.period);
        out.unsigned(self.callchain as u8);
        out.unsigned(self.max_depth);
        out.unsigned(self.exact);
        out.list(&self.modules, |out, module| {
            out.bytes(&module.name);
            out.bytes(&module.identity);
            out.optional(module.fixed_offset);
        });
        out.list(&self.watches, |out, watch| {
            out.bytes(&watch.name);
            out.unsigned(watch.module);
            out.unsigned(watch.address);
            out.unsigned(watch.once);
        });
        out.list(&self.markers, |out, marker| out.bytes(marker));
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let settings = Self {
            arch: Arch::named(&input.text()?).ok_or(Malformed)?,
            event: Event::decode(input)?,
            period: input.unsigned()?,
            callchain: input.one_of(&Callchain::ALL)?,
            max_depth: input.unsigned()?,
            exact: input.flag()?,
            modules: input.list(|input| {
                Ok(Module {
                    name: input.text()?,
                    identity: input.text()?,
                    fixed_offset: input.optional()?,
                })
            })?,
            watches: input.list(|input| {
                Ok(Watch {
                    name: input.text()?,
                    module: input.unsigned()?,
                    address: input.unsigned()?,
                    once: input.flag()?,
                })
            })?,
            markers: input.list(Decoder::text)?,
        };
        let within_limits = (1..=MAX_PERIOD).contains(&settings.period)
            && (1..=MAX_DEPTH).contains(&settings.max_depth)
            && settings.modules.len() <= MAX_MODULES;
        within_limits.then_some(settings).ok_or(Malformed)
    }
}

/// A jump from inside a function to its first instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackJump {
    pub module: u8,
    pub address: u64,
    /// The instruction that runs if it is not taken.
    pub next: u64,
}

/// The file named by the plugin's `plan=` argument: the settings, and where things are.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub settings: Settings,
    pub recording: PathBuf,
    /// The file that QEMU writes the console to.
    pub console: PathBuf,
    /// One for each of the modules.
    pub code_maps: Vec<PathBuf>,
    /// Those of the function whose entries are the event.
    pub back_jumps: Vec<BackJump>,
    /// A file that pauses sampling for as long as its length is odd. Each pause is confirmed in
    /// the recording by a summary, which follows all samples taken before it.
    pub switch: Option<PathBuf>,
}

impl Plan {
    pub fn encode(&self) -> Vec<u8> {
        let path = |out: &mut Encoder, path: &PathBuf| out.bytes(path.as_os_str().as_bytes());
        let mut out = Encoder::default();
        self.settings.encode(&mut out);
        path(&mut out, &self.recording);
        path(&mut out, &self.console);
        out.list(&self.code_maps, path);
        out.list(&self.back_jumps, |out, jump| {
            out.unsigned(jump.module);
            out.unsigned(jump.address);
            out.unsigned(jump.next);
        });
        out.list(self.switch.as_slice(), path);
        out.0
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let path = |input: &mut Decoder| Ok(PathBuf::from(OsStr::from_bytes(input.bytes()?)));
        let mut input = Decoder(bytes);
        Ok(Self {
            settings: Settings::decode(&mut input)?,
            recording: path(&mut input)?,
            console: path(&mut input)?,
            code_maps: input.list(path)?,
            back_jumps: input.list(|input| {
                Ok(BackJump {
                    module: input.unsigned()?,
                    address: input.unsigned()?,
                    next: input.unsigned()?,
                })
            })?,
            switch: input.list(path)?.pop(),
        })
    }
}
