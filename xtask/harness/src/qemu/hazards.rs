//! Finds hazards: the parts of a QEMU command that depend on the host even under `--deterministic`.

use qperf_analyzer::internal::run::MAY_NOT_REPEAT;
use qperf_analyzer::internal::text::printable;
use serde_json::json;

use super::CommandLine;
use super::monitor::Monitor;
use qperf_analyzer::internal::qemu_options::Settings;

/// The name prefixes of disk controllers whose requests qperf cannot stop the guest for.
const UNSYNCED_DISKS: &str =
    "usb-storage usb-uas usb-bot lsi megasas mptsas pvscsi am53c974 dc390 ufs floppy";
/// The name prefixes of devices that are backed by the host's hardware or by another process.
const HOST_DEVICES: &str = "usb-host usb-redir usb-mtp u2f-passthru ccid-card vfio ivshmem tpm";
const DEVICE_HAZARDS: [(&str, &str); 3] = [
    ("vhost", "a vhost device works in host time"),
    (
        UNSYNCED_DISKS,
        "this disk controller finishes requests in host time; use virtio-blk, AHCI or NVMe",
    ),
    (HOST_DEVICES, "a device of the host answers in host time"),
];

/// The warning for a hazard. `qperf check` recognizes such warnings by their first words.
pub fn may_not_repeat(hazard: &str) -> String {
    format!("{MAY_NOT_REPEAT}{hazard}")
}

pub fn hazards(command: &CommandLine) -> Vec<String> {
    let whole = command.with_config_files();
    let [icount, rtc] = ["icount", "rtc"].map(|name| Settings::merged(command.settings(name)));
    let has_setting = |option, key, values: &[&str]| {
        whole.settings(option).any(|it| it.get(key).is_some_and(|value| values.contains(&value)))
    };
    // A card or a hub that is connected to nothing on the host gets no packets.
    let reaches_host = |it: Settings| !matches!(it.get("type"), Some("none" | "nic" | "hubport"));
    let has_fixed_date = rtc.get("base").is_some_and(|it| it.starts_with(char::is_numeric));
    let has_fixed_rate = icount.switch("sleep") == Some(false)
        && icount.switch("align") != Some(true)
        && icount.get("shift") != Some("auto");

    let mut found = Vec::new();
    if !has_fixed_rate {
        found.push("-icount follows host time unless it has a fixed shift and sleep=off");
    }
    if rtc.get("clock") != Some("vm") || !has_fixed_date {
        found.push("-rtc follows the host unless it has clock=vm and a date as its base");
    }
    if ["netdev", "nic", "net"].into_iter().any(|name| whole.settings(name).any(reaches_host)) {
        found.push("network packets arrive in host time; use -nic none");
    }
    if whole.has_any(&["virtfs", "fsdev"]) {
        found.push("a shared folder answers in host time, and writes outlast the run; put the files in a disk image");
    }
    if whole.has_any(&["fda", "fdb"]) || has_setting("drive", "if", &["floppy", "scsi"]) {
        found.push("a floppy's or a built-in SCSI adapter's requests finish in host time; use another kind of disk");
    }
    if has_setting("object", "qom-type", &["rng-random", "rng-egd"]) {
        found.push("rng-random and rng-egd read the host's entropy; use rng-builtin");
    }
    if whole.has_any(&["s"]) || whole.uses("gdb").any(|gdb| gdb.value != "none") {
        found.push("a debugger changes the guest's timing");
    }
    let devices = whole.settings("device").filter_map(|device| {
        let name = device.get("driver")?;
        let is_named = |prefixes: &str| prefixes.split(' ').any(|it| name.starts_with(it));
        let (_, hazard) = DEVICE_HAZARDS.iter().find(|(prefixes, _)| is_named(prefixes))?;
        Some(format!("-device {}: {hazard}", printable(name)))
    });
    found.into_iter().map(String::from).chain(devices).collect()
}

pub fn has_semihosting(command: &CommandLine) -> bool {
    let whole = command.with_config_files();
    let mut configs = whole.settings("semihosting-config");
    whole.has_any(&["semihosting"]) || configs.any(|it| it.switch("enable") != Some(false))
}

/// Asks QEMU whether it has a display, which some builds open without any option.
pub fn display_hazard(monitor: &mut Monitor) -> Option<String> {
    let mut ask = |query| monitor.call(query, json!({})).unwrap_or_default();
    let has_display = ask("query-display-options")["type"].as_str().is_some_and(|it| it != "none")
        || ["query-vnc", "query-spice"].into_iter().any(|query| ask(query)["enabled"] == true);
    has_display
        .then(|| "a display is refreshed in host time; use -display none, and no -vnc".into())
}
