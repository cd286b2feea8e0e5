//! A block under translation, and the operations that can be attached to its instructions.

use std::any::Any;
use std::ffi::{c_int, c_uint};
use std::sync::{Arc, Mutex};

use qperf_format::arch::Access;
use qperf_format::settings::FIRST_API_WITH_STACKS;

use super::access::MemoryAccess;
use super::api::{AccessFunction, Opaque, Slot, api, inline};
use super::guard::guarded;
use super::vcpu::Vcpu;
use crate::sync::lock;

const READS_REGISTERS: c_int = 1;
const ADD: c_int = 0;
const STORE: c_int = 1;
const NOT_EQUAL: c_int = 3;
const LESS_THAN: c_int = 4;
const LONGEST_INSTRUCTION: usize = 16;
/// Older releases show plugins neither the size nor the bytes of a LoongArch instruction.
const UNSTATED_SIZE: usize = 4;

/// Something to run when the guest reaches an instruction.
pub trait Callback: Send + Sync + 'static {
    fn run(&self, vcpu: &Vcpu);
}

/// Something to run after each load or store of an instruction.
pub trait AccessCallback: Send + Sync + 'static {
    fn run(&self, vcpu: &Vcpu, access: &MemoryAccess);
}

/// QEMU never frees what a callback points to, so it is kept here until the blocks are flushed.
static CALLBACKS: Mutex<Vec<Arc<dyn Any + Send + Sync>>> = Mutex::new(Vec::new());

fn retain(callback: impl Any + Send + Sync) -> Opaque {
    let callback = Arc::new(callback);
    let pointer = Arc::as_ptr(&callback);
    lock(&CALLBACKS).push(callback);
    pointer.cast_mut().cast()
}

/// # Safety
/// No block translated so far may run again.
pub(super) unsafe fn free_callbacks() {
    lock(&CALLBACKS).clear();
}

extern "C" fn run<C: Callback>(index: c_uint, callback: Opaque) {
    // SAFETY: `retain` made this pointer from a `C`, which lives as long as the running block.
    let callback = unsafe { &*callback.cast::<C>() };
    guarded(|| callback.run(&Vcpu::current(index)));
}

extern "C" fn run_on_any_access<C: Callback>(index: c_uint, _: u32, _: u64, callback: Opaque) {
    run::<C>(index, callback);
}

extern "C" fn run_on_access<C: AccessCallback>(
    index: c_uint,
    info: u32,
    address: u64,
    callback: Opaque,
) {
    // SAFETY: as in `run`.
    let callback = unsafe { &*callback.cast::<C>() };
    guarded(|| callback.run(&Vcpu::current(index), &MemoryAccess::new(info, address)));
}

/// Lives only within QEMU's translation callback.
pub struct Block(Opaque);

impl Block {
    pub(super) fn new(handle: Opaque) -> Self {
        Self(handle)
    }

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

    /// Whether only a block's last instruction can reach a device. When any other tries to, QEMU
    /// runs it again as a block of its own. Old releases do that only under `-icount`.
    pub fn ends_at_devices() -> bool {
        api().version >= FIRST_API_WITH_STACKS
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

    /// Fails unless all of the range is within the page, at the address that it was translated for.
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

/// Operations run before the instruction, in the order in which they were attached.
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

    /// Where QEMU's process has it, or zero.
    pub fn host_address(&self) -> u64 {
        // SAFETY: the handle is valid throughout the callback.
        unsafe { (api().core.host_address)(self.handle) }.addr() as u64
    }

    fn host_page(&self) -> Option<HostPage> {
        if api().memory.is_some() {
            return None;
        }
        // SAFETY: the handle is valid throughout the callback.
        let host = unsafe { (api().core.host_address)(self.handle) };
        let offset = self.address() as usize % HostPage::SIZE;
        (!host.is_null() && host.addr() % HostPage::SIZE == offset).then(|| HostPage {
            guest: self.address() - offset as u64,
            host: host.expose_provenance() - offset,
        })
    }

    fn stated_size(&self) -> Option<usize> {
        // SAFETY: the handle is valid while the block is.
        Some(unsafe { (api().core.size)(self.handle) }).filter(|&size| size > 0)
    }

    fn bytes<'a>(&self, buffer: &'a mut [u8; LONGEST_INSTRUCTION]) -> &'a [u8] {
        let buffer = &mut buffer[..self.size().min(LONGEST_INSTRUCTION)];
        if self.stated_size().is_none() {
            let is_read = self.host_page().is_some_and(|page| page.read(self.address(), buffer));
            return if is_read { buffer } else { &[] };
        }
        // SAFETY: QEMU either fills the buffer or, before API 3, returns `size` bytes of its own.
        unsafe {
            let result = (api().core.data)(self.handle, buffer.as_mut_ptr(), buffer.len());
            if api().version < 3 {
                buffer.copy_from_slice(std::slice::from_raw_parts(result, buffer.len()));
            }
        }
        buffer
    }

    /// Gives the instruction's bytes to `look`.
    pub fn with_bytes<T>(&self, look: impl FnOnce(&[u8]) -> T) -> T {
        look(self.bytes(&mut [0; LONGEST_INSTRUCTION]))
    }

    /// The function and the handle to attach with. The block's own start is preferred, as under
    /// `-icount` QEMU exits if a plugin's read reaches a timer anywhere else.
    fn attaching<F>(&self, to_block: F, to_instruction: F) -> (F, Opaque) {
        self.starts.map_or((to_instruction, self.handle), |block| (to_block, block.0))
    }

    pub fn call<C: Callback>(&self, callback: C) {
        let (attach, handle) = self.attaching(api().core.call_at_start, api().core.call);
        // SAFETY: the handle is valid, and `run::<C>` gets the `C` that it expects.
        unsafe { attach(handle, run::<C>, READS_REGISTERS, retain(callback)) }
    }

    pub fn call_if_below<C: Callback>(&self, slot: Slot, limit: u64, callback: C) {
        self.call_if(LESS_THAN, slot, limit, callback);
    }

    pub fn call_unless_zero<C: Callback>(&self, slot: Slot, callback: C) {
        self.call_if(NOT_EQUAL, slot, 0, callback);
    }

    fn call_if<C: Callback>(&self, test: c_int, slot: Slot, value: u64, callback: C) {
        let (attach, handle) = self.attaching(inline().call_if_at_start, inline().call_if);
        // SAFETY: as in `call`.
        unsafe { attach(handle, run::<C>, READS_REGISTERS, test, slot, value, retain(callback)) }
    }

    pub fn call_per_access<C: Callback>(&self, access: Access, callback: C) {
        self.on_access(&[access], run_on_any_access::<C>, retain(callback));
    }

    pub fn watch_accesses<C: AccessCallback>(&self, kinds: &[Access], callback: C) {
        self.on_access(kinds, run_on_access::<C>, retain(callback));
    }

    /// `data` must be what `run` expects.
    fn on_access(&self, kinds: &[Access], run: AccessFunction, data: Opaque) {
        let kinds = kinds.iter().copied().map(access_flag).sum();
        // SAFETY: as in `call`.
        unsafe { (api().core.call_per_access)(self.handle, run, READS_REGISTERS, kinds, data) }
    }

    pub fn add(&self, slot: Slot, amount: u64) {
        self.operate(ADD, slot, amount);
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
