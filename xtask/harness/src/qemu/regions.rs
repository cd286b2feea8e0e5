//! Reads what the monitor prints for `info mtree -f`.

use std::ops::RangeInclusive;

use qperf_format::hold::Bus;

/// A stretch of memory or of one device, on a bus.
pub struct Region<'a> {
    pub addresses: RangeInclusive<u64>,
    pub is_ram: bool,
    pub name: &'a str,
    /// Where in the device it starts.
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

/// A line is `FIRST-LAST (prio 0, i/o): NAME`, with ` @OFFSET` unless that is zero.
fn parse(line: &str) -> Option<Region<'_>> {
    let number = |text: &str| u64::from_str_radix(text, 16).ok();
    let (addresses, rest) = line.trim().split_once(' ')?;
    let ((first, last), (kind, device)) = (addresses.split_once('-')?, rest.split_once("): ")?);
    let (name, offset) = device.split_once(" @").unwrap_or((device, "0"));
    let (addresses, is_ram) = (number(first)?..=number(last)?, kind.ends_with(", ram"));
    Some(Region { addresses, is_ram, name, offset: number(offset)? })
}
