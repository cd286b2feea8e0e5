//! Questions that probes ask about a block under translation: which file its code is from, in which
//! mode it runs, and whether it starts a hook or a trap. Answers that several probes need are
//! cached.

use std::cell::OnceCell;

use qperf_format::address::{Code, Location, RunningAddress};
use qperf_format::arch::{Arch, Hook, Mode};

use super::context::Guest;
use super::live::LiveMachine;
use super::machine::Machine;
use super::trap_entry::TrapEntry;
use super::vectors::Vector;
use crate::qemu::Block;

pub struct Origin<'a> {
    guest: &'a Guest,
    block: &'a Block,
    pub address: RunningAddress,
    start: OnceCell<Location>,
    mode: OnceCell<Mode>,
    hook: OnceCell<Option<Hook>>,
    trap_entry: OnceCell<Option<TrapEntry>>,
}

impl<'a> Origin<'a> {
    pub fn of(guest: &'a Guest, block: &'a Block) -> Self {
        guest.locator.record_translation(block.address(), block.last().address());
        let (start, mode, hook, trap_entry) = Default::default();
        Self {
            guest,
            block,
            address: RunningAddress(block.address()),
            start,
            mode,
            hook,
            trap_entry,
        }
    }

    /// The location of the block's first instruction.
    pub fn start(&self) -> Location {
        let locate = |machine: &LiveMachine| self.guest.locator.location(self.address, machine);
        *self.start.get_or_init(|| self.guest.at_translation(self.block, locate))
    }

    /// Like `start`, but much quicker, as it trusts a page that was a kernel's to be so still.
    pub fn likely_start(&self) -> Location {
        let placement = self.guest.locator.in_running_kernel(self.address);
        placement.map_or_else(|| self.start(), |it| it.location(self.address))
    }

    pub fn location(&self, index: usize) -> Location {
        self.start().plus(self.block.offset(index))
    }

    /// The block's privilege mode. It has only one, as QEMU translates code anew for each mode.
    pub fn mode(&self) -> Mode {
        let read = |machine: &LiveMachine| machine.mode(self.guest.arch);
        *self.mode.get_or_init(|| self.guest.at_translation(self.block, read))
    }

    /// Whether a callback in mid-block may see a register's earlier value. Before QEMU 9.0, a write is
    /// not stored if another follows it with no access to memory and no end of the block between them.
    pub fn may_lag(&self) -> bool {
        self.guest.hidden_registers.is_some()
    }

    /// How traps enter the guest's code at this block, if they do.
    pub fn trap_entry(&self) -> Option<TrapEntry> {
        let find =
            |machine: &LiveMachine| TrapEntry::at(self.guest, self.address.0, self.mode(), machine);
        *self.trap_entry.get_or_init(|| self.guest.at_translation(self.block, find))
    }

    /// The trap vector, if traps enter the kernel at this block.
    pub fn vector(&self) -> Option<Vector> {
        if let Some(TrapEntry::Vector(vector)) = self.trap_entry() { Some(vector) } else { None }
    }

    /// The hook that starts at this block. A hook is a function that a guest calls to tell qperf
    /// something, and starts with a signature of one or two no-ops. `arch` is the block's
    /// instruction set.
    pub fn hook(&self, arch: &Arch) -> Option<Hook> {
        let block = self.block;
        let second_is = |rest: &[u8]| {
            block.len() > 1 && block.instruction(1).with_bytes(|second| second == rest)
        };
        let find = |first: &[u8]| {
            arch.hooks.iter().find_map(|&(hook, signature)| {
                let rest = signature.strip_prefix(first)?;
                (rest.is_empty() || !first.is_empty() && second_is(rest)).then_some(hook)
            })
        };
        *self.hook.get_or_init(|| block.instruction(0).with_bytes(find))
    }

    /// Whether the block is user code, far from the kernel that holds `code`. This test is much
    /// quicker than finding the block's module.
    pub fn is_user_code_far_from(&self, code: Code) -> bool {
        self.guest.locator.is_kernel_elsewhere(code.module, self.address)
            && self.mode() == Mode::User
    }

    /// Finds the wanted instructions. Returns each one's index in the block, and in `wanted`.
    pub fn find(&self, wanted: impl Iterator<Item = Code> + Clone) -> Vec<(usize, usize)> {
        let (locator, length) = (&self.guest.locator, self.block.offset(self.block.len() - 1));
        if wanted.clone().all(|code| locator.cannot_be_near(self.address, length, code)) {
            return Vec::new();
        }
        let mut found = Vec::new();
        for index in 0..self.block.len() {
            let location = self.location(index);
            let hits = wanted.clone().enumerate().filter(|&(_, code)| locator.is(location, code));
            found.extend(hits.map(|(which, _)| (index, which)));
        }
        found
    }
}
