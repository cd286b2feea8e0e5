//! The guest's main memory, read by physical address whatever the vCPU's privilege.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicU32;

use qperf_format::link::RamBlock;

unsafe extern "C" {
    safe fn getpagesize() -> c_int;
    /// With `MS_ASYNC` this changes nothing, and fails unless the whole range is mapped.
    fn msync(address: *mut c_void, length: usize, flags: c_int) -> c_int;
}

const MS_ASYNC: c_int = 1;

pub struct Ram(Vec<RamBlock>);

impl Ram {
    /// Wraps the blocks that are mapped. That is checked, as their addresses were parsed from text.
    ///
    /// # Safety
    ///
    /// Each block that is mapped must stay readable for as long as QEMU runs, and no Rust value may own
    /// it. Both hold for the board's memory that this QEMU's own monitor describes.
    pub unsafe fn new(mut blocks: Vec<RamBlock>) -> Self {
        blocks.retain(is_mapped);
        Self(blocks)
    }

    /// The guest-physical address of the byte that QEMU's process has at `host_address`.
    pub fn physical_address(&self, host_address: u64) -> Option<u64> {
        self.0.iter().find_map(|block| {
            let offset = host_address.checked_sub(block.host_address)?;
            (offset < block.length).then(|| block.start + offset)
        })
    }

    /// The four bytes at an address, which can then be read at no more cost than a variable.
    pub fn word(&self, address: u64) -> Option<&'static AtomicU32> {
        let host_address = self.host_address(address, 4).filter(|it| it.is_multiple_of(4))?;
        // SAFETY: the word is aligned and inside a block, for which the caller of `new` has vouched.
        Some(unsafe {
            AtomicU32::from_ptr(ptr::with_exposed_provenance_mut(host_address as usize))
        })
    }

    /// Fills the buffer and gives `true`, if all of the range is RAM.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let Some(source) = self.host_address(address, buffer.len() as u64) else { return false };
        let source = ptr::with_exposed_provenance::<u8>(source as usize);
        // SAFETY: the range is inside a block, for which the caller of `new` has vouched. Another vCPU
        // may write meanwhile, as it may during QEMU's own reads.
        unsafe { source.copy_to_nonoverlapping(buffer.as_mut_ptr(), buffer.len()) };
        true
    }

    fn host_address(&self, address: u64, length: u64) -> Option<u64> {
        self.0.iter().find_map(|block| {
            let offset = address.checked_sub(block.start)?;
            (offset.saturating_add(length) <= block.length).then(|| block.host_address + offset)
        })
    }
}

fn is_mapped(block: &RamBlock) -> bool {
    let first_page = block.host_address - block.host_address % getpagesize() as u64;
    block.host_address.checked_add(block.length).is_some_and(|end| {
        let start = ptr::without_provenance_mut(first_page as usize);
        // SAFETY: the kernel checks the range, and reads and writes none of it.
        unsafe { msync(start, (end - first_page) as usize, MS_ASYNC) == 0 }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_that_is_not_mapped_is_never_read() {
        static MEMORY: [u8; 4] = *b"abcd";
        let real = MEMORY.as_ptr().expose_provenance() as u64;
        let blocks = [(0, 4, real), (0x100, 4, 8), (0x200, u64::MAX, real), (0x300, 1 << 46, real)];
        let blocks =
            blocks.map(|(start, length, host_address)| RamBlock { start, length, host_address });
        // SAFETY: the only block that is mapped is a constant.
        let (ram, mut buffer) = (unsafe { Ram::new(blocks.into()) }, [0; 2]);
        assert!(ram.read(2, &mut buffer) && buffer == *b"cd");
        assert!([3, 0x100, 0x200, 0x300].iter().all(|&address| !ram.read(address, &mut buffer)));
    }
}
