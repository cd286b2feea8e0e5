//! The guest's main memory, read by physical address whatever the vCPU's privilege.

use qperf_format::question::RamBlock;

pub struct Ram(RamBlock);

impl Ram {
    /// The block must be what this QEMU's monitor has said of its main memory.
    pub fn new(block: RamBlock) -> Self {
        Self(block)
    }

    /// The physical address of what QEMU's process has at this one.
    pub fn physical_address(&self, host_address: u64) -> Option<u64> {
        let offset = host_address.checked_sub(self.0.host_address);
        Some(self.0.start + offset.filter(|&offset| offset < self.0.length)?)
    }

    /// Fails unless all of the range is RAM.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let RamBlock { start, length, host_address } = self.0;
        let is_inside = |offset: &u64| offset.saturating_add(buffer.len() as u64) <= length;
        let Some(offset) = address.checked_sub(start).filter(is_inside) else { return false };
        let source = std::ptr::with_exposed_provenance::<u8>((host_address + offset) as usize);
        // SAFETY: QEMU maps main memory once, for as long as it runs. Another vCPU may write
        // meanwhile, as it may during QEMU's own reads.
        unsafe { source.copy_to_nonoverlapping(buffer.as_mut_ptr(), buffer.len()) };
        true
    }
}
