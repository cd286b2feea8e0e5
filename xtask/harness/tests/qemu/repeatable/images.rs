//! The disk that `virtio_disk.c` expects, in two formats.

const BYTES: usize = 1 << 20;

/// Each 32-bit word holds its own index.
pub fn raw() -> Vec<u8> {
    (0..BYTES as u32 / 4).flat_map(u32::to_le_bytes).collect()
}

/// The same data as version 2 of qcow2, whose header and four tables take a cluster each.
pub fn qcow2() -> Vec<u8> {
    const CLUSTER_BITS: u32 = 16;
    const CLUSTER: usize = 1 << CLUSTER_BITS;
    const IS_UNSHARED: u64 = 1 << 63;
    let [refcount_table, refcounts, level_1, level_2, data] = [1, 2, 3, 4, 5];
    let offset = |cluster: usize| (cluster * CLUSTER) as u64;
    let entry = |cluster| (offset(cluster) | IS_UNSHARED).to_be_bytes();
    let clusters = data + BYTES / CLUSTER;

    let mut image = [vec![0; data * CLUSTER], raw()].concat();
    let mut put = |at: usize, bytes: &[u8]| image[at..at + bytes.len()].copy_from_slice(bytes);
    put(0, b"QFI\xfb\0\0\0\x02");
    put(20, &CLUSTER_BITS.to_be_bytes());
    put(24, &(BYTES as u64).to_be_bytes());
    // The first level has one entry, and the table of reference counts one cluster.
    put(36, &1_u32.to_be_bytes());
    put(40, &offset(level_1).to_be_bytes());
    put(48, &offset(refcount_table).to_be_bytes());
    put(56, &1_u32.to_be_bytes());
    put(refcount_table * CLUSTER, &offset(refcounts).to_be_bytes());
    put(refcounts * CLUSTER, &1_u16.to_be_bytes().repeat(clusters));
    put(level_1 * CLUSTER, &entry(level_2));
    put(level_2 * CLUSTER, &Vec::from_iter((data..clusters).flat_map(entry)));
    image
}
