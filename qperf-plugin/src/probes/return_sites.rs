//! Return sites: the addresses to which watched calls return.
//!
//! A function can leave by a tail call to anywhere, so the end of a call is watched in the caller.
//! The caller's code may have been translated long before. So every call instruction and every
//! return site gets an inline test of a flag, which is raised when a watched function is first
//! called from there.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use qperf_format::arch::Arch;

use super::probe::Translation;
use crate::guest::{ALIAS_ALIGNMENT, Machine};
use crate::qemu::{Callback, Instruction, Scoreboard};
use crate::sampling::Samplers;

/// The low bits of a return address, which are the same in every mapping of its code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Site(usize);

impl Site {
    pub fn at(address: u64) -> Self {
        Self((address % ALIAS_ALIGNMENT) as usize)
    }
}

pub struct Sites {
    samplers: &'static Samplers,
    /// One flag for each site. `None` where translated code cannot test flags inline.
    flags: Option<Scoreboard>,
    /// Whether each site's flag is raised, and how many open calls will return there.
    states: Box<[(AtomicBool, AtomicU32)]>,
    /// How many open calls were entered without a call instruction, as trap handlers are.
    uncalled: AtomicU32,
}

impl Sites {
    pub fn new(samplers: &'static Samplers) -> Self {
        let count = ALIAS_ALIGNMENT as usize;
        let flags =
            samplers.clock.countdowns.are_inline().then(|| Scoreboard::new(count)).flatten();
        let states = (0..count).map(|_| Default::default()).collect();
        Self { samplers, flags, states, uncalled: 0.into() }
    }

    /// Whether a call instruction may come just before the block, so that calls can return there.
    pub fn may_follow_call(&self, &Translation { arch, block, .. }: &Translation) -> bool {
        let (address, mut before) = (block.address(), [0; 8]);
        // The bytes before a page's start are not read, since that page may be unmapped or MMIO.
        address % arch.page_size.min(ALIAS_ALIGNMENT) < before.len() as u64
            || !self.samplers.guest.at_translation(block, |it| it.read(address - 8, &mut before))
            || arch.ends_in_call(&before)
    }

    /// Makes the instruction call back, at least while an open call will return to the site.
    pub fn attach(&self, instruction: &Instruction, site: Site, callback: impl Callback) {
        match self.flags {
            Some(flags) => instruction.call_unless(flags.slot(site.0), 0, callback),
            None => instruction.call(callback),
        }
    }

    #[inline]
    pub fn is_awaited(&self, site: Site) -> bool {
        self.states[site.0].1.load(Relaxed) > 0
    }

    #[inline]
    pub fn has_uncalled(&self) -> bool {
        self.uncalled.load(Relaxed) > 0
    }

    /// Counts an open call that will return to the site, and raises the site's flag.
    pub fn add_call(&self, site: Site, is_uncalled: bool) {
        self.uncalled.fetch_add(is_uncalled.into(), Relaxed);
        let (is_raised, open) = &self.states[site.0];
        open.fetch_add(1, Relaxed);
        if let Some(flags) = self.flags
            && !is_raised.swap(true, Relaxed)
        {
            // The call may return on any vCPU.
            let vcpus = self.samplers.guest.vcpus.indexes();
            vcpus.into_iter().for_each(|vcpu| flags.slot(site.0).set(vcpu, 1));
        }
    }

    pub fn remove_call(&self, site: Site, is_uncalled: bool) {
        self.uncalled.fetch_sub(is_uncalled.into(), Relaxed);
        self.states[site.0].1.fetch_sub(1, Relaxed);
    }
}

/// The stack pointer and the link with which a function that is just being entered will return. `pops`
/// is what its return takes off the stack, which on i386 may include its arguments.
pub fn return_of(arch: &Arch, machine: &impl Machine, pops: Option<u32>) -> Option<(u64, u64)> {
    let sp = machine.general(arch, arch.sp)?;
    Some(match arch.link {
        Some(link) => (sp, machine.general(arch, link)?),
        None => (sp + pops.map_or(arch.word.into(), u64::from), machine.word(arch, sp)?),
    })
}
