//! A block of guest code that QEMU is translating, and the operations that can be attached to its
//! instructions: calls into the plugin, and inline updates of counters.

use std::cell::Cell;
use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::thread::LocalKey;

use qperf_format::arch::{Access, Rounds};
use qperf_format::settings::FIRST_API_WITH_MEMORY;

use super::access::MemoryAccess;
use super::api::{Opaque, Slot, api, inline};
use super::callback::{AccessCallback, Callback, retain, run, run_on_access};
use super::identity::{IdentifiedCallback, identify};
use super::vcpu::Vcpu;
use super::walk_hang::WalkHang;

const READS_REGISTERS: c_int = 1;
const ADD: c_int = 0;
const STORE: c_int = 1;
const NOT_EQUAL: c_int = 3;
const LESS_THAN: c_int = 4;
const LONGEST_INSTRUCTION: usize = 16;
/// The instruction size to assume where QEMU gives zero, as older releases do for LoongArch.
const UNSTATED_SIZE: usize = 4;

/// This value lives only within QEMU's translation callback.
pub struct Block(pub(super) Opaque);

impl Block {
    pub fn len(&self) -> usize {
        // SAFETY: the handle is valid throughout the callback.
        unsafe { (api().core.block_length)(self.0) }
    }

    pub fn instruction(&self, index: usize) -> Instruction<'_> {
        // SAFETY: as in `len`; an index past the end gives null.
        let handle = unsafe { (api().core.instruction)(self.0, index) };
        assert!(!handle.is_null());
        Instruction { handle, starts: (index == 0).then_some(self) }
    }

    pub fn last(&self) -> Instruction<'_> {
        self.instruction(self.len() - 1)
    }

    pub fn address(&self) -> u64 {
        self.instruction(0).address()
    }

    /// How many bytes after the start of the block an instruction is.
    pub fn offset(&self, index: usize) -> u64 {
        self.instruction(index).address().wrapping_sub(self.address())
    }

    pub fn sizes(&self, indexes: Range<usize>) -> Box<[u8]> {
        indexes.map(|index| self.instruction(index).size() as u8).collect()
    }

    /// The vCPU that is translating. QEMU does not say which it is, so its index means nothing.
    pub fn vcpu(&self) -> Vcpu {
        Vcpu::current(0)
    }

    /// The page that holds the block's first instruction, on a QEMU that cannot read memory.
    pub fn host_page(&self) -> Option<HostPage> {
        self.instruction(0).host_page()
    }
}

/// A page of guest RAM in QEMU's own address space.
#[derive(Clone, Copy)]
pub struct HostPage {
    guest: u64,
    host: usize,
}

impl HostPage {
    const SIZE: usize = 4096;

    /// Reads by the virtual address at translation. Fails unless the whole range is in the page.
    pub fn read(self, address: u64, buffer: &mut [u8]) -> bool {
        let start = address.wrapping_sub(self.guest) as usize;
        if start.saturating_add(buffer.len()) > Self::SIZE {
            return false;
        }
        for (index, byte) in buffer.iter_mut().enumerate() {
            let source = std::ptr::with_exposed_provenance::<u8>(self.host + start + index);
            // SAFETY: up to API 3 QEMU hands out real pointers into guest RAM, which it maps in
            // whole pages and keeps while blocks from it can run.
            *byte = unsafe { source.read_volatile() };
        }
        true
    }
}

/// An instruction of a [`Block`]. Operations run in the order in which they were attached: those on
/// accesses after each access, and all others before the instruction.
pub struct Instruction<'block> {
    handle: Opaque,
    /// The block, if this is its first instruction.
    starts: Option<&'block Block>,
}

impl Instruction<'_> {
    pub fn address(&self) -> u64 {
        // SAFETY: the handle is valid while the block is.
        unsafe { (api().core.address)(self.handle) }
    }

    pub fn size(&self) -> usize {
        self.stated_size().unwrap_or(UNSTATED_SIZE)
    }

    /// The address of the instruction's bytes in QEMU's own process, or zero.
    pub fn host_address(&self) -> u64 {
        // SAFETY: the handle is valid throughout the callback.
        unsafe { (api().core.host_address)(self.handle) }.expose_provenance() as u64
    }

    fn host_page(&self) -> Option<HostPage> {
        if api().memory.is_some() {
            return None;
        }
        let (host, offset) =
            (self.host_address() as usize, self.address() as usize % HostPage::SIZE);
        (host != 0 && host % HostPage::SIZE == offset)
            .then(|| HostPage { guest: self.address() - offset as u64, host: host - offset })
    }

    fn stated_size(&self) -> Option<usize> {
        // SAFETY: the handle is valid while the block is.
        Some(unsafe { (api().core.size)(self.handle) }).filter(|&size| size > 0)
    }

    /// Passes the instruction's bytes to `inspect`. There are none if QEMU does not show them.
    pub fn with_bytes<T>(&self, inspect: impl FnOnce(&[u8]) -> T) -> T {
        let buffer = &mut [0; LONGEST_INSTRUCTION][..self.size().min(LONGEST_INSTRUCTION)];
        if self.stated_size().is_none() {
            let is_read = self.host_page().is_some_and(|page| page.read(self.address(), buffer));
            return inspect(if is_read { buffer } else { &[] });
        }
        // SAFETY: QEMU either fills the buffer or, before API 3, returns `size` bytes of its own.
        unsafe {
            let result = (api().core.data)(self.handle, buffer.as_mut_ptr(), buffer.len());
            if api().version < 3 {
                buffer.copy_from_slice(std::slice::from_raw_parts(result, buffer.len()));
            }
        }
        inspect(buffer)
    }

    /// Chooses QEMU's function and handle for attaching an operation. A first instruction's
    /// operations are attached to the block. A callback's read may reach a timer device, and under
    /// `-icount` QEMU exits if that happens anywhere but at the start of a block.
    fn attaching<F>(&self, to_block: F, to_instruction: F) -> (F, Opaque) {
        self.starts.map_or((to_instruction, self.handle), |block| (to_block, block.0))
    }

    pub fn call<C: Callback>(&self, callback: C) {
        let (attach, handle) = self.attaching(api().core.call_at_start, api().core.call);
        // SAFETY: the handle is valid, and `run::<C>` gets the `C` that it expects.
        unsafe { attach(handle, run::<C>, READS_REGISTERS, retain(callback)) }
    }

    pub fn call_identified<C: IdentifiedCallback>(&self, callback: C) {
        let (attach, handle) = self.attaching(api().core.call_at_start, api().core.call);
        // SAFETY: as in `call`.
        unsafe { attach(handle, identify::<C>, READS_REGISTERS, retain(callback)) }
    }

    pub fn call_if_below<C: Callback>(&self, slot: Slot, limit: u64, callback: C) {
        self.call_if(LESS_THAN, slot, limit, callback);
    }

    pub fn call_unless<C: Callback>(&self, slot: Slot, value: u64, callback: C) {
        self.call_if(NOT_EQUAL, slot, value, callback);
    }

    fn call_if<C: Callback>(&self, test: c_int, slot: Slot, value: u64, callback: C) {
        let (attach, handle) = self.attaching(inline().call_if_at_start, inline().call_if);
        // SAFETY: as in `call`.
        unsafe { attach(handle, run::<C>, READS_REGISTERS, test, slot, value, retain(callback)) }
    }

    pub fn call_per_access(&self, access: Access, callback: impl Callback) {
        self.watch_accesses(&[access], move |vcpu: &Vcpu, _: &MemoryAccess| callback.run(vcpu));
    }

    /// Calls back once for each round of an x86 `rep`. Where a round makes two accesses, the first
    /// only sets `is_mid_round`. Callbacks on one instruction need separate flags.
    pub fn call_per_round(
        &self,
        Rounds { access, is_doubled }: Rounds,
        is_mid_round: &'static LocalKey<Cell<bool>>,
        callback: impl Callback,
    ) {
        if let Some(WalkHang { has_rounds_left, .. }) = self.walk_hang() {
            return self.call(move |vcpu: &Vcpu| {
                if has_rounds_left(vcpu) {
                    callback.run(vcpu);
                }
            });
        }
        self.call_per_access(access, move |vcpu: &Vcpu| {
            if !is_doubled || is_mid_round.with(|flag| flag.replace(!flag.get())) {
                callback.run(vcpu);
            }
        });
    }

    /// Whether QEMU can safely report the instruction's accesses. If not, watching them does nothing.
    pub fn shows_accesses(&self) -> bool {
        self.walk_hang().is_none()
    }

    fn walk_hang(&self) -> Option<&'static WalkHang> {
        WalkHang::get().filter(|hang| self.with_bytes(|bytes| hang.threatens(bytes)))
    }

    pub fn watch_accesses(&self, kinds: &[Access], callback: impl AccessCallback) {
        match *kinds {
            _ if !self.shows_accesses() => {}
            // Old releases mix up loads and stores when a plugin asks for only one kind.
            [kind] if api().version < FIRST_API_WITH_MEMORY => {
                let filtered = move |vcpu: &Vcpu, access: &MemoryAccess| {
                    if access.kind() == kind {
                        callback.run(vcpu, access);
                    }
                };
                self.attach_to_accesses(&[Access::Load, Access::Store], filtered);
            }
            _ => self.attach_to_accesses(kinds, callback),
        }
    }

    fn attach_to_accesses<C: AccessCallback>(&self, kinds: &[Access], callback: C) {
        let attach = api().core.call_per_access;
        let kinds = kinds.iter().copied().map(access_flag).sum();
        // SAFETY: as in `call`.
        unsafe { attach(self.handle, run_on_access::<C>, READS_REGISTERS, kinds, retain(callback)) }
    }

    pub fn add(&self, slot: Slot, amount: u64) {
        self.operate(ADD, slot, amount);
    }

    /// Adds to a word that is the same for all vCPUs. This runs after all the instruction's calls.
    pub(super) fn add_shared(&self, word: &'static AtomicU64, amount: u64) {
        if let Some(shared) = &api().shared {
            // SAFETY: the handle is valid, and the word is never freed.
            unsafe { (shared.add)(self.handle, ADD, word.as_ptr(), amount) }
        }
    }

    pub fn store(&self, slot: Slot, value: u64) {
        self.operate(STORE, slot, value);
    }

    fn operate(&self, operation: c_int, slot: Slot, value: u64) {
        let (attach, handle) = self.attaching(inline().operate_at_start, inline().operate);
        // SAFETY: the handle is valid, and scoreboards are never freed.
        unsafe { attach(handle, operation, slot, value) }
    }

    pub fn add_per_access(&self, access: Access, slot: Slot) {
        // SAFETY: as in `operate`.
        unsafe { (inline().operate_per_access)(self.handle, access_flag(access), ADD, slot, 1) }
    }
}

fn access_flag(access: Access) -> c_int {
    match access {
        Access::Load => 1,
        Access::Store => 2,
    }
}
