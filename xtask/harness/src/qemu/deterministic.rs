//! Ties the guest's clocks and random numbers to its own instructions.

use qperf_analyzer::internal::text::printable;

use super::CommandLine;
use super::options::Settings;
use crate::error::UsageError;

/// The guest time in which each vCPU gets a turn.
const SLICE_MICROS: u64 = 200;

/// Devices whose work no hold waits for, by the start of their names.
const UNHELD_DEVICES: [(&[&str], &str); 3] = [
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
    (&["usb-host", "vfio", "ivshmem", "tpm"], "a device of the host answers in host time"),
];

pub fn may_not_repeat(hazard: &str) -> String {
    format!("the run may not repeat: {hazard}")
}

/// Schedules differ in their slices by steps that share no factor with a round tick.
pub fn slice_micros(schedule: u32) -> u64 {
    SLICE_MICROS + u64::from(schedule) * 7 % 61
}

/// Gives the command the random numbers of a schedule. Those of schedule 0 are its own.
pub fn set_seed(command: &mut CommandLine, schedule: u32) {
    if let Some(index) = command.value_index("seed", |_| schedule > 0) {
        let seed = command.arguments[index].parse().unwrap_or(0_u64);
        command.arguments[index] = seed.wrapping_add(schedule.into()).to_string();
    }
}

/// Under a fixed `-icount`, an instruction takes 2^this nanoseconds.
pub fn instruction_shift(command: &CommandLine) -> Option<u8> {
    command.parts("icount").find_map(|part| part.trim_start_matches("shift=").parse().ok())
}

/// The value that a part of an option gives a switch, in any of QEMU's spellings.
fn switch(part: &str, name: &str) -> Option<bool> {
    match part.split_once('=') {
        Some((key, value)) => (key == name).then(|| ["on", "yes", "true", "y"].contains(&value)),
        None if part == name => Some(true),
        None => (part.strip_prefix("no") == Some(name)).then_some(false),
    }
}

/// Adds what the command lacks for a repeatable run, and warns of each thing that may still vary.
pub fn make_repeatable(command: &mut CommandLine) -> Result<Vec<String>, UsageError> {
    if command.parts("accel").any(|part| part == "thread=multi") {
        return Err(UsageError::DeterministicWithThreads);
    }
    let settings: [(&[&str], _); 4] = [
        (&["icount"], "shift=0,sleep=off,align=off"),
        (&["rtc"], "clock=vm,base=2020-01-01"),
        (&["seed"], "1"),
        (&["nic", "net", "netdev"], "none"),
    ];
    for (options, value) in settings {
        if !command.has_any(options) {
            command.add(&[&format!("-{}", options[0]), value]);
        }
    }

    let has = |option, wanted: &dyn Fn(&str) -> bool| command.parts(option).any(wanted);
    let has_fixed_date = has("rtc", &|part| {
        part.starts_with("base=") && part.ends_with(|c: char| c.is_ascii_digit())
    });
    let has_network = command.has_any(&["netdev"])
        || ["nic", "net"].iter().any(|o| has(o, &|part| part != "none"));
    let hazards = [
        (
            !has("icount", &|part| switch(part, "sleep") == Some(false))
                || has("icount", &|part| {
                    part.ends_with("auto") || switch(part, "align") == Some(true)
                }),
            "-icount follows host time unless it has a fixed shift and sleep=off",
        ),
        (
            !has("rtc", &|part| part == "clock=vm") || !has_fixed_date,
            "-rtc follows the host unless it has clock=vm and a date as its base",
        ),
        (has_network, "network packets arrive in host time; use -nic none"),
        (
            command.has_any(&["virtfs", "fsdev"]),
            "a shared folder answers in host time, and writes outlast the run; put the files in a disk image",
        ),
        (
            command.has_any(&["fda", "fdb"]) || has("drive", &|part| part == "if=floppy"),
            "a floppy's requests finish in host time; use another kind of disk",
        ),
        (
            has("object", &|part| part.starts_with("rng-random")),
            "rng-random reads the host's entropy; use rng-builtin",
        ),
        (command.has_any(&["s", "gdb"]), "a debugger changes the guest's timing"),
    ];
    let found = hazards.into_iter().filter(|(applies, _)| *applies).map(|it| it.1.to_owned());
    let devices = command.values("device").filter_map(|device| {
        let settings = Settings::parse(device);
        let name = settings.get("driver").or(settings.keys().next())?;
        let is_named = |names: &[&str]| names.iter().any(|start| name.starts_with(start));
        let (_, hazard) = UNHELD_DEVICES.iter().find(|(names, _)| is_named(names))?;
        Some(format!("-device {}: {hazard}", printable(name)))
    });
    Ok(found.chain(devices).map(|hazard| may_not_repeat(&hazard)).collect())
}

#[cfg(test)]
mod tests {
    use super::super::command::tests::command;
    use super::*;

    #[test]
    fn a_plain_command_gets_every_setting_and_no_warning() {
        let mut command = command("-nographic -smp 3 -drive if=virtio,file=disk");
        assert_eq!(make_repeatable(&mut command).unwrap(), [""; 0]);
        let added =
            "-icount shift=0,sleep=off,align=off -rtc clock=vm,base=2020-01-01 -seed 1 -nic none";
        assert!(command.arguments.join(" ").ends_with(added));
    }

    #[test]
    fn every_spelling_of_off_counts() {
        for sleep in ["sleep=no", "sleep=false", "sleep=n", "nosleep"] {
            let mut command = command(&format!("-icount shift=0,{sleep}"));
            assert_eq!(make_repeatable(&mut command).unwrap(), [""; 0], "{sleep}");
        }
    }

    #[test]
    fn each_hazard_gets_its_own_warning() {
        for (line, word) in [
            ("-icount shift=auto", "-icount"),
            ("-icount 3", "-icount"),
            ("-icount 3,sleep=off,align=yes", "-icount"),
            ("-rtc base=utc,clock=vm", "-rtc"),
            ("-netdev user,id=n", "network"),
            ("-virtfs local,path=.", "shared folder"),
            ("-device usb-storage,drive=d", "usb-storage"),
            (r#"-device {"driver":"vhost-vsock-pci"}"#, "vhost-vsock-pci"),
            ("-object rng-random,id=r", "entropy"),
            ("-s", "debugger"),
        ] {
            let warnings = make_repeatable(&mut command(line)).unwrap();
            assert!(
                matches!(&warnings[..], [warning] if warning.contains(word)),
                "{line}: {warnings:?}"
            );
        }
    }
}
