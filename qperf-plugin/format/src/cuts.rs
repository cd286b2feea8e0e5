//! What the plugin is told of the places at which the workload starts and stops.

use std::path::PathBuf;

use crate::address::Code;
use crate::bytes::{Decoder, Encoder, Malformed};

/// One end of the workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edge {
    Text(String),
    /// An entry of one of the settings' marked functions. Each pair is a jump from inside it to its
    /// first instruction, and the instruction that runs if that jump is not taken.
    Function(Vec<[Code; 2]>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cuts {
    pub start: Option<Edge>,
    pub stop: Option<Edge>,
    /// The stop is the shell's prompt, which gives way to hooks.
    pub stops_at_prompt: bool,
    /// The file that holds the [`TypingStage`], in a run whose workload is typed.
    pub typing: Option<PathBuf>,
    /// The file for [orders about checkpoints](crate::checkpoint), in a run that types commands.
    pub orders: Option<PathBuf>,
}

impl Cuts {
    pub(crate) fn encode(&self, out: &mut Encoder) {
        for edge in [&self.start, &self.stop] {
            out.list(edge.as_slice(), |out, edge| edge.encode(out));
        }
        out.unsigned(self.stops_at_prompt);
        for file in [&self.typing, &self.orders] {
            out.list(file.as_slice(), |out, path| out.path(path));
        }
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(Self {
            start: input.list(Edge::decode)?.pop(),
            stop: input.list(Edge::decode)?.pop(),
            stops_at_prompt: input.flag()?,
            typing: input.list(Decoder::path)?.pop(),
            orders: input.list(Decoder::path)?.pop(),
        })
    }
}

impl Edge {
    fn encode(&self, out: &mut Encoder) {
        out.unsigned(matches!(self, Self::Text(_)));
        match self {
            Self::Text(text) => out.bytes(text),
            Self::Function(jumps) => {
                out.list(jumps, |out, pair| pair.iter().for_each(|code| code.encode(out)));
            }
        }
    }

    fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(match input.flag()? {
            true => Self::Text(input.text()?),
            false => Self::Function(input.list(|it| Ok([Code::decode(it)?, Code::decode(it)?]))?),
        })
    }
}

/// How far the host has got with typing the workload.
///
/// The file that holds it starts with the stage's number, which the plugin reads from shared memory.
/// The details follow. The host writes them first, and a later stage only adds to them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TypingStage {
    NotBegun,
    /// The first key was pressed when the console had this length.
    Begun {
        since: u64,
    },
    /// Enter is pressed at this length. `repaint_starts` is for [`crate::console::Repaint`].
    Entered {
        since: u64,
        at: u64,
        repaint_starts: Option<String>,
    },
}

impl TypingStage {
    pub const BEGUN: u8 = 1;
    pub const ENTERED: u8 = 2;

    /// Its number, and its details.
    pub fn encode(&self) -> (u8, Vec<u8>) {
        let mut out = Encoder::default();
        let number = match self {
            Self::NotBegun => 0,
            Self::Begun { since } => {
                out.unsigned(*since);
                Self::BEGUN
            }
            Self::Entered { since, at, repaint_starts } => {
                out.unsigned(*since);
                out.unsigned(*at);
                out.list(repaint_starts.as_slice(), |out, starts| out.bytes(starts));
                Self::ENTERED
            }
        };
        (number, out.0)
    }

    pub fn decode(number: u8, details: &[u8]) -> Result<Self, Malformed> {
        let input = &mut Decoder(details);
        Ok(match number {
            Self::BEGUN => Self::Begun { since: input.unsigned()? },
            Self::ENTERED => Self::Entered {
                since: input.unsigned()?,
                at: input.unsigned()?,
                repaint_starts: input.list(Decoder::text)?.pop(),
            },
            _ => Self::NotBegun,
        })
    }
}
