//! Finds hazards: the parts of a QEMU command that depend on the host even under `--deterministic`.

use qperf_analyzer::internal::run::MAY_NOT_REPEAT;
use qperf_analyzer::internal::text::printable;
use serde_json::json;

use super::CommandLine;
use super::monitor::Monitor;
use qperf_analyzer::internal::qemu_options::Settings;

/// Devices whose work no sync point waits for: the starts of their names, and the hazard of each.
const UNSYNCED_DEVICES: [(&[&str], &str); 3] = [
    (&["vhost"], "a vhost device works in host time"),
    (
        &[
            "usb-storage",
            "usb-uas",
            "usb-bot",
            "lsi",
            "megasas",
            "mptsas",
            "pvscsi",
            "am53c974",
            "dc390",
            "ufs",
            "floppy",
        ],
        "this disk controller finishes requests in host time; use virtio-blk, AHCI or NVMe",
    ),
    (
        &[
            "usb-host",
            "usb-redir",
            "usb-mtp",
            "u2f-passthru",
            "ccid-card",
            "vfio",
            "ivshmem",
            "tpm",
        ],
        "a device of the host answers in host time",
    ),
];

/// The warning for a hazard. The gate recognizes such warnings by their first words.
pub fn may_not_repeat(hazard: &str) -> String {
    format!("{MAY_NOT_REPEAT}{hazard}")
}

pub fn hazards(command: &CommandLine) -> Vec<String> {
    let whole = command.with_config_files();
    // qperf's own uses of these two options come last, and so override any `-readconfig` file.
    let [icount, rtc] = ["icount", "rtc"].map(|name| Settings::merged(command.settings(name)));
    let has_setting = |option, key, values: &[&str]| {
        whole.settings(option).any(|it| it.get(key).is_some_and(|value| values.contains(&value)))
    };
    // A card or a hub that is connected to nothing on the host gets no packets.
    let reaches_host = |it: Settings| !matches!(it.get("type"), Some("none" | "nic" | "hubport"));
    let has_fixed_date = rtc.get("base").is_some_and(|it| it.starts_with(char::is_numeric));
    let hazards = [
        (
            icount.switch("sleep") != Some(false)
                || icount.switch("align") == Some(true)
                || icount.get("shift") == Some("auto"),
            "-icount follows host time unless it has a fixed shift and sleep=off",
        ),
        (
            rtc.get("clock") != Some("vm") || !has_fixed_date,
            "-rtc follows the host unless it has clock=vm and a date as its base",
        ),
        (
            ["netdev", "nic", "net"]
                .into_iter()
                .any(|option| whole.settings(option).any(reaches_host)),
            "network packets arrive in host time; use -nic none",
        ),
        (
            whole.has_any(&["virtfs", "fsdev"]),
            "a shared folder answers in host time, and writes outlast the run; put the files in a disk image",
        ),
        (
            whole.has_any(&["fda", "fdb"]) || has_setting("drive", "if", &["floppy", "scsi"]),
            "a floppy's or a built-in SCSI adapter's requests finish in host time; use another kind of disk",
        ),
        (
            has_setting("object", "qom-type", &["rng-random", "rng-egd"]),
            "rng-random and rng-egd read the host's entropy; use rng-builtin",
        ),
        (
            whole.has_any(&["s"]) || whole.uses("gdb").any(|gdb| gdb.value != "none"),
            "a debugger changes the guest's timing",
        ),
    ];
    let found = hazards.into_iter().filter(|(applies, _)| *applies).map(|it| it.1.to_owned());
    let devices = whole.settings("device").filter_map(|device| {
        let name = device.get("driver")?;
        let is_named = |names: &[&str]| names.iter().any(|start| name.starts_with(start));
        let (_, hazard) = UNSYNCED_DEVICES.iter().find(|(names, _)| is_named(names))?;
        Some(format!("-device {}: {hazard}", printable(name)))
    });
    found.chain(devices).collect()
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
