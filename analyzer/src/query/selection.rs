//! Selects a part of a run: all of it, one phase, or the focus.

use crate::window::Phase;

/// Which samples a view shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// All the samples.
    Whole,
    /// The samples of one phase. A run without markers is all boot.
    Phase(Phase),
    /// The samples with a frame that matches [`Options::focus`](crate::Options::focus), in any phase.
    Focus,
}

impl Selection {
    /// The selection's name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Whole => "run",
            Self::Phase(phase) => phase.name(),
            Self::Focus => "focus",
        }
    }

    /// A number below five, for arrays that are indexed by selection.
    pub(super) fn index(self) -> usize {
        match self {
            Self::Phase(phase) => phase as usize,
            Self::Whole => 3,
            Self::Focus => 4,
        }
    }

    pub(crate) fn includes(self, phase: Phase) -> bool {
        !matches!(self, Self::Phase(only) if only != phase)
    }

    /// The indexes of the included phases, for arrays that are indexed by phase.
    pub(crate) fn phase_indexes(self) -> impl Iterator<Item = usize> {
        Phase::ALL.into_iter().filter(move |&it| self.includes(it)).map(|it| it as usize)
    }
}
