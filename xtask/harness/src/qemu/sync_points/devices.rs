//! Knows which device registers start work that QEMU finishes in the background. A store to such a
//! register is called a request. Devices go by the names that `info mtree -f` prints.

use qperf_format::link::{Bus, DeviceRequest, SyncReply};

use crate::qemu::regions::regions;

/// Says whether a store at this offset in a device is a request.
type Register = fn(u64) -> bool;

/// A name that ends in `-` stands for all names that start with it.
const DEVICES: &[(&str, DeviceRequest, Register)] = &[
    ("virtio-mmio", DeviceRequest::Work, |offset| offset == 0x50),
    ("virtio-pci-notify-", DeviceRequest::Work, |_| true),
    // The legacy interface, in I/O ports.
    ("virtio-pci", DeviceRequest::Work, |offset| offset == 0x10),
    // Each port's command and issue registers.
    ("ahci", DeviceRequest::Work, |offset| {
        offset >= 0x100 && [0x18, 0x38].contains(&(offset % 0x80))
    }),
    ("nvme", DeviceRequest::Work, |_| true),
    // The data, control and command registers.
    ("ide", DeviceRequest::Work, |offset| offset == 0 || offset == 7),
    ("piix-bmdma", DeviceRequest::Work, |offset| offset == 0),
    ("riscv.sifive.test", DeviceRequest::Power, |_| true),
    ("riscv.htif.uart", DeviceRequest::Power, |_| true),
    ("acpi-cnt", DeviceRequest::Power, |_| true),
    ("acpi-ged-regs", DeviceRequest::Power, |_| true),
    ("isa-debug-exit", DeviceRequest::Power, |_| true),
    ("lpc-reset-control", DeviceRequest::Power, |_| true),
    ("piix-reset-control", DeviceRequest::Power, |_| true),
    ("pvpanic", DeviceRequest::Power, |_| true),
    ("bcm2835-powermgt", DeviceRequest::Power, |_| true),
];

/// Says which request a store to the address makes, given what `info mtree -f` printed.
pub fn describe(memory_tree: &str, bus: Bus, address: u64) -> SyncReply {
    let alone = |request| SyncReply::Device { addresses: address..=address, request };
    let Some(region) = regions(memory_tree, bus).find(|it| it.addresses.contains(&address)) else {
        return alone(None);
    };
    let is_named =
        |name: &str| region.name == name || name.ends_with('-') && region.name.starts_with(name);
    match DEVICES.iter().find(|(name, ..)| is_named(name)) {
        Some(&(_, request, is_request)) => {
            alone(is_request(address - region.addresses.start() + region.offset).then_some(request))
        }
        // The guest may map a PCI device into a gap later, so the reply is for this address alone.
        None if region.name == "io" || region.name.ends_with("_window") => alone(None),
        None => SyncReply::Device { addresses: region.addresses, request: None },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TREE: &str = "FlatView #0\r
 AS \"I/O\", root: io\r
  0000000000000000-0000000000000603 (prio 0, i/o): io\r
  0000000000000604-0000000000000605 (prio 0, i/o): acpi-cnt\r
FlatView #1\r
 AS \"memory\", root: system\r
  0000000000000600-00000000000006ff (prio 0, i/o): serial\r
  0000000000001000-00000000000011ff (prio 0, i/o): virtio-mmio\r
  0000000000002040-00000000000021ff (prio 0, i/o): virtio-mmio @0000000000000040\r
  0000000000003000-0000000000003fff (prio 0, i/o): virtio-pci-notify-virtio-blk\r
";

    #[test]
    fn only_the_registers_that_start_something_are_requests() {
        for (bus, address, addresses, request) in [
            (Bus::Ports, 0x604, 0x604..=0x604, Some(DeviceRequest::Power)),
            (Bus::Ports, 0x80, 0x80..=0x80, None),
            (Bus::Memory, 0x604, 0x600..=0x6ff, None),
            (Bus::Memory, 0x1050, 0x1050..=0x1050, Some(DeviceRequest::Work)),
            (Bus::Memory, 0x1064, 0x1064..=0x1064, None),
            (Bus::Memory, 0x2050, 0x2050..=0x2050, Some(DeviceRequest::Work)),
            (Bus::Memory, 0x3004, 0x3004..=0x3004, Some(DeviceRequest::Work)),
            (Bus::Memory, 0x9000, 0x9000..=0x9000, None),
        ] {
            assert_eq!(describe(TREE, bus, address), SyncReply::Device { addresses, request });
        }
    }
}
