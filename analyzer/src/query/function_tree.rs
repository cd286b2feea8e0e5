//! Stacks as trees of functions, in which the calls from different lines of one function are joined.

use super::call_tree::TreeKey;
use super::sites::FunctionId;
use crate::model::SiteId;
use crate::support::StackTable;

/// What a frame of a [`FunctionTree`] stands for.
#[derive(Clone, Copy)]
pub enum Callee {
    Function {
        id: FunctionId,
        is_inlined: bool,
    },
    /// All the calls of the frame before that are too light to show.
    Other,
}

impl Callee {
    pub(super) fn to_frame(self) -> u32 {
        match self {
            Self::Function { id, is_inlined } => id << 1 | u32::from(is_inlined),
            Self::Other => u32::MAX,
        }
    }

    pub fn of_frame(frame: u32) -> Self {
        match frame {
            u32::MAX => Self::Other,
            _ => Self::Function { id: frame >> 1, is_inlined: frame & 1 == 1 },
        }
    }
}

/// Every stack of a profile's tree, by function.
pub struct FunctionTree {
    pub table: StackTable,
    /// For each row of the profile's tree, the row of `table`.
    pub rows: Vec<u32>,
}

/// The part of a [`FunctionTree`] that one view shows.
pub struct FunctionStacks {
    /// The table's frames are [`Callee`]s.
    pub table: StackTable,
    /// Each key's row is one of `table`. The site is in the file in which the stacks end.
    pub weights: Vec<(TreeKey, Option<SiteId>, u64)>,
    /// Frames that weigh less than this are in `[other]`. It is zero if there are none.
    pub floor: u64,
}
