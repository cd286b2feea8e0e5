//! The guest's main memory, read by physical address whatever the vCPU's privilege.

use qperf_format::question::RamBlock;

pub struct Ram(Vec<RamBlock>);

impl Ram {
    /// The blocks must be what this QEMU's monitor has said of its main memory.
    pub fn new(blocks: Vec<RamBlock>) -> Self {
        Self(blocks)
    }

    /// The physical address of what QEMU's process has at this one.
    pub fn physical_address(&self, host_address: u64) -> Option<u64> {
        self.0.iter().find_map(|block| {
            let offset = host_address.checked_sub(block.host_address)?;
            (offset < block.length).then(|| block.start + offset)
        })
    }

    /// Fails unless all of the range is RAM.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let source = self.0.iter().find_map(|block| {
            let offset = address.checked_sub(block.start)?;
            let is_inside = offset.saturating_add(buffer.len() as u64) <= block.length;
            is_inside.then(|| block.host_address + offset)
        });
        let Some(source) = source else { return false };
        let source = std::ptr::with_exposed_provenance::<u8>(source as usize);
        // SAFETY: QEMU maps main memory once, for as long as it runs. Another vCPU may write
        // meanwhile, as it may during QEMU's own reads.
        unsafe { source.copy_to_nonoverlapping(buffer.as_mut_ptr(), buffer.len()) };
        true
    }
}
