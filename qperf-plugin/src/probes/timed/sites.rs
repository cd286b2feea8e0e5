//! Return sites: the addresses at which watched calls come back.
//!
//! A function can leave by a tail call to anywhere, so its end is seen where it returns to. That
//! code may have been translated long before. So every call and every return site gets an inline
//! test of a flag, which is raised when a watched function is first called from there.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use crate::guest::ALIAS_ALIGNMENT;
use crate::qemu::{Callback, Instruction, Scoreboard};
use crate::sampling::Samplers;

/// The bits of a return address that are the same in every mapping of its code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Site(usize);

impl Site {
    pub fn at(address: u64) -> Self {
        Self((address % ALIAS_ALIGNMENT) as usize)
    }
}

pub struct Sites {
    samplers: &'static Samplers,
    /// `None` where translated code cannot test them.
    flags: Option<Scoreboard>,
    /// Whether each site's flag is raised, and how many open calls will return there.
    states: Box<[(AtomicBool, AtomicU32)]>,
    /// How many open calls have a return address that no call instruction precedes.
    planted: AtomicU32,
}

impl Sites {
    pub fn new(samplers: &'static Samplers) -> Self {
        let count = ALIAS_ALIGNMENT as usize;
        let flags =
            samplers.clock.countdowns.are_inline().then(|| Scoreboard::new(count)).flatten();
        let states = (0..count).map(|_| Default::default()).collect();
        Self { samplers, flags, states, planted: 0.into() }
    }

    /// Makes the instruction run the callback, at least while a call is open that returns to the site.
    pub fn attach(&self, instruction: &Instruction, site: Site, callback: impl Callback) {
        match self.flags {
            Some(flags) => instruction.call_unless_zero(flags.slot(site.0), callback),
            None => instruction.call(callback),
        }
    }

    #[inline]
    pub fn is_awaited(&self, site: Site) -> bool {
        self.states[site.0].1.load(Relaxed) > 0
    }

    #[inline]
    pub fn is_any_planted(&self) -> bool {
        self.planted.load(Relaxed) > 0
    }

    pub fn expect(&self, site: Site, is_planted: bool) {
        self.planted.fetch_add(is_planted.into(), Relaxed);
        let (is_raised, open) = &self.states[site.0];
        open.fetch_add(1, Relaxed);
        if let Some(flags) = self.flags.filter(|_| !is_raised.swap(true, Relaxed)) {
            // The call may return on any vCPU.
            let vcpus = self.samplers.guest.vcpus.indexes();
            vcpus.into_iter().for_each(|vcpu| flags.slot(site.0).set(vcpu, 1));
        }
    }

    pub fn forget(&self, site: Site, is_planted: bool) {
        self.planted.fetch_sub(is_planted.into(), Relaxed);
        self.states[site.0].1.fetch_sub(1, Relaxed);
    }
}
