//! The call paths of `--exact`, which form a calling-context tree. A path is its parent with one more
//! step. Paths are numbered from zero through all their records, and each follows its parent.

use super::chunk::{self, Chunk};
use super::sample::WalkEnd;
use crate::address::Location;
use crate::arch::Mode;
use crate::wire::{Decoder, Malformed, Wire};

/// Past this many paths, each new one is merged into the longest path that it starts with.
pub const MAX_PATHS: usize = 2_000_000;

pub type PathId = u32;

/// How control came from one function to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    Call,
    TailCall,
    Trap,
    /// The next function is code that a compiler shares between functions, such as
    /// `__riscv_save_0`. Its instructions are charged to the one that led there.
    Helper,
    /// The step stands for all the new paths beneath the parent, after [`MAX_PATHS`] was reached. Its
    /// site is the start of the parent's function.
    Merged,
}

impl Transfer {
    const ALL: [Self; 5] = [Self::Call, Self::TailCall, Self::Trap, Self::Helper, Self::Merged];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallPath {
    /// The outermost function of a stack, and why no caller of it is known.
    Root(WalkEnd),
    /// `site` is in the instruction that called, jumped or was interrupted, which ran in `mode`.
    Step { parent: PathId, transfer: Transfer, site: Location, mode: Mode },
}

impl CallPath {
    pub fn parent(self) -> Option<PathId> {
        match self {
            Self::Root(_) => None,
            Self::Step { parent, .. } => Some(parent),
        }
    }
}

const ROOT: u8 = 0;
const FIRST_TRANSFER: u8 = 1;

/// The paths with the numbers from `first` on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    pub first: PathId,
    pub paths: Vec<CallPath>,
}

impl Paths {
    pub fn chunk(&self) -> Chunk {
        Chunk::encode(chunk::PATHS, |out| {
            out.unsigned(self.first);
            let (mut id, mut address) = (self.first, 0);
            out.list(&self.paths, |out, &path| {
                match path {
                    CallPath::Root(end) => [ROOT, end as u8].into_iter().for_each(|it| it.put(out)),
                    CallPath::Step { parent, transfer, site, mode } => {
                        out.unsigned(FIRST_TRANSFER + transfer as u8);
                        out.unsigned(id - parent);
                        site.module().put(out);
                        out.delta(&mut address, site.bits());
                        out.unsigned(mode as u8);
                    }
                }
                id += 1;
            });
        })
    }

    pub(super) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let first: PathId = input.unsigned()?;
        let (mut ids, mut address) = (first..PathId::MAX, 0);
        let paths = input.list(|input| {
            let (id, kind) = (ids.next().ok_or(Malformed)?, input.unsigned::<u8>()?);
            if kind == ROOT {
                return input.one_of(&WalkEnd::ALL).map(CallPath::Root);
            }
            let parent = id.checked_sub(input.unsigned()?).filter(|&parent| parent < id);
            let parent = parent.ok_or(Malformed)?;
            let transfer =
                *Transfer::ALL.get(usize::from(kind - FIRST_TRANSFER)).ok_or(Malformed)?;
            let site = Location::new(Option::get(input)?, input.delta(&mut address)?);
            Ok(CallPath::Step { parent, transfer, site, mode: input.one_of(&Mode::ALL)? })
        })?;
        Ok(Self { first, paths })
    }
}
