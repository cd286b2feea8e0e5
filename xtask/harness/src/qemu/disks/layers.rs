//! The two images that go on top of each disk of a deterministic run: an overlay that takes the
//! writes, and a VMDK descriptor that puts the requests in order.

use std::path::Path;

const SECTOR: u64 = 512;
const CLUSTER_BITS: u32 = 16;
const CLUSTER: u64 = 1 << CLUSTER_BITS;
/// What one entry of a qcow2 image's L1 table maps.
const BYTES_PER_ENTRY: u64 = CLUSTER / 8 * CLUSTER;

/// A qcow2 image of version 2 with nothing in it, which takes the run's writes. Its clusters are
/// the header, the table of reference counts, their first block, and the L1 table.
pub fn empty_overlay(size: u64) -> Vec<u8> {
    let entries = size.div_ceil(BYTES_PER_ENTRY);
    let clusters = 3 + (entries * 8).div_ceil(CLUSTER).max(1);
    let mut image = vec![0; (clusters * CLUSTER) as usize];
    let mut put =
        |at: u64, bytes: &[u8]| image[at as usize..][..bytes.len()].copy_from_slice(bytes);
    put(0, b"QFI\xfb\0\0\0\x02");
    put(20, &CLUSTER_BITS.to_be_bytes());
    put(24, &size.to_be_bytes());
    put(36, &(entries as u32).to_be_bytes());
    put(40, &(3 * CLUSTER).to_be_bytes());
    put(48, &CLUSTER.to_be_bytes());
    put(56, &1_u32.to_be_bytes());
    put(CLUSTER, &(2 * CLUSTER).to_be_bytes());
    put(2 * CLUSTER, &1_u16.to_be_bytes().repeat(clusters as usize));
    image
}

/// A VMDK descriptor that maps the whole disk to the overlay, which is in the same folder. QEMU's
/// VMDK driver serves one request at a time. The other drivers finish a batch in whatever order the
/// host's threads do, and the guest can see that order.
pub fn serializer(size: u64, overlay: &Path) -> String {
    format!(
        "# Disk DescriptorFile\nversion=1\nCID=fffffffe\nparentCID=ffffffff\n\
         createType=\"monolithicFlat\"\nRW {} FLAT \"{}\" 0\n",
        size.div_ceil(SECTOR),
        overlay.file_name().unwrap_or_default().display()
    )
}
