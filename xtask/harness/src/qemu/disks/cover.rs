//! Inserts the two images of [`super::layers`] between each disk device and the user's image.
//! The monitor does so before the guest starts, so it does not matter how the command named the disk.

use std::path::Path;

use qperf_analyzer::internal::qemu_options::{QemuOption, options};
use qperf_analyzer::internal::text::printable;
use serde_json::{Value, json};

use super::layers::{empty_overlay, serializer};
use crate::error::Error;
use crate::qemu::command::CommandLine;
use crate::qemu::monitor::Monitor;
use crate::qemu::scratch::{Scratch, option_value};

/// The tables of a larger overlay would need more than one block of reference counts.
const MAX_BYTES: u64 = 1 << 50;
/// The starts of the names of devices that lack the property `ioeventfd`. If one is present, QEMU
/// refuses a `-global` that sets the property for all of virtio over PCI.
const WITHOUT_IOEVENTFD: [&str; 8] = [
    "vhost",
    "virtio-input",
    "virtio-keyboard",
    "virtio-mouse",
    "virtio-multitouch",
    "virtio-tablet",
    "virtio-iommu",
    "virtio-pmem",
];
/// The types of PCI device that have `ioeventfd` on by default.
const WITH_IOEVENTFD: [&str; 9] = [
    "virtio-9p-pci-base",
    "virtio-balloon-pci-base",
    "virtio-blk-pci-base",
    "virtio-crypto-pci",
    "virtio-net-pci-base",
    "virtio-rng-pci-base",
    "virtio-scsi-pci-base",
    "virtio-serial-pci-base",
    "virtio-sound-pci",
];

/// Makes QEMU handle each notification of a virtio device on the vCPU's thread, where the plugin sees
/// it end. Also makes QEMU open the image files read-only.
pub fn tie_devices_to_vcpus(command: &mut CommandLine, scratch: &Scratch) -> Result<(), Error> {
    command.edit_settings_everywhere("device", scratch, |device| {
        ["iothread", "iothread-vq-mapping", "ioeventfd"]
            .into_iter()
            .for_each(|key| device.remove(key));
    })?;
    let refuses_global = WITHOUT_IOEVENTFD.iter().any(|prefix| command.has_device(prefix));
    let over_pci = if refuses_global { &WITH_IOEVENTFD[..] } else { &["virtio-pci"] };
    for kind in ["virtio-mmio"].iter().chain(over_pci) {
        command.add(&["-global", &format!("{kind}.ioeventfd=off")]);
    }
    // QEMU refuses `-snapshot` if a disk is a writable host folder.
    if !options(&command.with_config_files().arguments).any(|it| is_writable_folder(&it)) {
        command.add(&["-snapshot"]);
    }
    Ok(())
}

/// Whether the option has `fat:rw:DIR`, or the same as `driver=vvfat,rw=on`.
fn is_writable_folder(option: &QemuOption) -> bool {
    let settings = option.settings();
    let is_spelled_out = |prefix: &str| {
        settings.get(&format!("{prefix}driver")) == Some("vvfat")
            && settings.switch(&format!("{prefix}rw")) == Some(true)
    };
    option.value.contains("fat:") && option.value.contains(":rw:")
        || ["", "file."].into_iter().any(is_spelled_out)
}

/// Inserts the images for each disk in use. Returns one item per disk: a warning if that failed.
pub fn cover_disks(monitor: &mut Monitor, scratch: &Scratch) -> Vec<Option<String>> {
    let disks = monitor.call("query-block", json!({})).unwrap_or_default();
    let disks = disks.as_array().into_iter().flatten();
    let in_use = disks.filter(|disk| disk["inserted"].is_object() && disk["qdev"].is_string());
    let failures = in_use.enumerate().map(|(number, disk)| {
        let reason = cover(disk, &format!("qperf-disk{number}"), monitor, scratch).err()?;
        let mut names = [&disk["device"], &disk["qdev"]].into_iter().filter_map(Value::as_str);
        let device = printable(names.find(|name| !name.is_empty()).unwrap_or_default());
        let reason = printable(&reason);
        Some(format!(
            "the disk {device} works in host time, and may keep the run's writes: {reason}"
        ))
    });
    failures.collect()
}

fn cover(disk: &Value, name: &str, monitor: &mut Monitor, scratch: &Scratch) -> Result<(), String> {
    let size = disk["inserted"]["image"]["virtual-size"].as_u64();
    let size =
        size.filter(|size| (1..=MAX_BYTES).contains(size)).ok_or("its size is out of range")?;
    let beneath = disk["inserted"]["node-name"].as_str().unwrap_or_default();
    let write = |extension, content: &[u8]| {
        scratch.write(&format!("{name}.{extension}"), content).map_err(|error| error.to_string())
    };
    let overlay = write("qcow2", &empty_overlay(size))?;
    let descriptor = write("vmdk", serializer(size, &overlay).as_bytes())?;

    // A read-only disk needs a read-only node, or QEMU aborts when the guest tries to write.
    let is_read_only = if disk["inserted"]["ro"] == true { "on" } else { "off" };
    // `drive_add` is used because `blockdev-add` cannot give a VMDK extent its options.
    let settings = format!(
        "driver=vmdk,node-name={name},read-only={is_read_only},cache.no-flush=on,file.filename={},\
         extents.0.driver=qcow2,extents.0.backing={beneath}",
        option_value(&descriptor)
    );
    let line = format!("drive_add -n none {}", Value::from(settings));
    let complaint = monitor.call("human-monitor-command", json!({ "command-line": line }))?;
    if let Some(complaint) = complaint.as_str().map(str::trim).filter(|it| !it.is_empty()) {
        return Err(complaint.into());
    }
    // A device's bare id can also be the name of another object, such as the bus `ide`.
    let path = Path::new("/machine/peripheral").join(disk["qdev"].as_str().unwrap_or_default());
    let change = json!({ "path": path, "property": "drive", "value": name });
    monitor.call("qom-set", change).map(drop)
}
