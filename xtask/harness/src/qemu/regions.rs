//! Parses the map of memory and devices that QEMU's monitor prints for `info mtree -f`.

use std::ops::RangeInclusive;

use qperf_format::link::Bus;

/// A range of addresses on a bus that belongs to one piece of memory or one device.
pub struct Region<'a> {
    pub addresses: RangeInclusive<u64>,
    /// QEMU's word for what is there, such as `ram`, `rom` or `i/o`.
    pub kind: &'a str,
    pub name: &'a str,
    /// The offset inside the device at which the range starts.
    pub offset: u64,
}

pub fn regions(memory_tree: &str, bus: Bus) -> impl Iterator<Item = Region<'_>> {
    let heading = match bus {
        Bus::Memory => "AS \"memory\"",
        Bus::Ports => "AS \"I/O\"",
    };
    let view = memory_tree.split("FlatView #").find(|view| view.contains(heading));
    view.into_iter().flat_map(str::lines).filter_map(parse)
}

/// The addresses at which some vCPU has memory and none has a device. A vCPU has a view of its own
/// for each security state, and such a view can map more memory than the system's view.
pub fn memory_of_vcpus(memory_tree: &str) -> Vec<RangeInclusive<u64>> {
    let views = memory_tree.split("FlatView #").filter(|view| view.contains("AS \"cpu-"));
    let (memory, devices): (Vec<_>, Vec<_>) =
        views.flat_map(str::lines).filter_map(parse).partition(Region::is_memory);
    let mut ranges = Vec::from_iter(memory.into_iter().map(|it| it.addresses.into_inner()));
    ranges.sort_unstable();
    ranges.dedup_by(|next, earlier| {
        let is_joined = next.0 <= earlier.1.saturating_add(1);
        if is_joined {
            earlier.1 = earlier.1.max(next.1);
        }
        is_joined
    });
    for (start, end) in devices.into_iter().map(|it| it.addresses.into_inner()) {
        let around = ranges.into_iter().flat_map(|(first, last)| {
            let below = (first < start).then(|| (first, last.min(start - 1)));
            below.into_iter().chain((last > end).then(|| (first.max(end + 1), last)))
        });
        ranges = around.collect();
    }
    ranges.into_iter().map(|(first, last)| first..=last).collect()
}

impl Region<'_> {
    /// TrustZone's memory protection controller shows as a device, but only passes accesses on to RAM.
    fn is_memory(&self) -> bool {
        ["ram", "rom", "romd"].contains(&self.kind.trim_start_matches("nv-"))
            || self.name == "tz-mpc-upstream"
    }
}

/// A line is `FIRST-LAST (prio 0, i/o): NAME`, with ` @OFFSET` unless that is zero.
fn parse(line: &str) -> Option<Region<'_>> {
    let number = |text: &str| u64::from_str_radix(text, 16).ok();
    let (addresses, rest) = line.trim().split_once(' ')?;
    let ((first, last), (kind, device)) = (addresses.split_once('-')?, rest.split_once("): ")?);
    let (name, offset) = device.split_once(" @").unwrap_or((device, "0"));
    let (addresses, kind) = (number(first)?..=number(last)?, kind.rsplit_once(", ")?.1);
    Some(Region { addresses, kind, name, offset: number(offset)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_what_a_vcpu_has_and_no_other_view_of_a_vcpu_gives_to_a_device() {
        let tree = "FlatView #0\r
 AS \"cpu-memory-0\", root: system\r
  0000000000000000-0000000000000fff (prio 0, rom): flash\r
  0000000000001000-0000000000001fff (prio 0, ram): ram\r
  0000000000002000-0000000000002fff (prio 1, i/o): vga\r
  0000000000008000-0000000000008fff (prio 0, i/o): tz-mpc-upstream\r
FlatView #1\r
 AS \"cpu-smm-0\", root: memory\r
  0000000000001000-0000000000003fff (prio 0, ram): ram\r
FlatView #2\r
 AS \"dma\", root: bus\r
  0000000000000000-ffffffffffffffff (prio 0, i/o): iommu\r
";
        assert_eq!(memory_of_vcpus(tree), [0..=0x1fff, 0x3000..=0x3fff, 0x8000..=0x8fff]);
    }
}
