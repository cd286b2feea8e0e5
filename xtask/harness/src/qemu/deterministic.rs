//! The QEMU options of a deterministic run, which tie the guest's clocks and random numbers to its
//! own instructions. A schedule is one fixed timing of such a run, and is known by its number.

use super::CommandLine;
use super::hazards::{hazards, may_not_repeat};
use crate::error::UsageError;
use qperf_analyzer::internal::qemu_options::Settings;

/// The guest time for which each vCPU runs before the next takes over, in schedule 0.
const SLICE_MICROS: u64 = 200;

/// The vCPUs' time slice, which differs in every schedule. Schedules 0 to 60 use the 61 lengths from 200
/// to 260 µs: 61 is prime, so steps of 7 modulo 61 visit each once. The step is 7 because it shares no
/// factor with usual timer periods such as 1 or 10 ms.
pub fn slice_micros(schedule: u32) -> u64 {
    SLICE_MICROS + u64::from(if schedule < 61 { schedule * 7 % 61 } else { schedule })
}

/// Gives each schedule other random numbers. Schedule 0 keeps the command's own seed.
pub fn set_seed(command: &mut CommandLine, schedule: u32) {
    command.edit_values("seed", |option| {
        let seed = option.value.parse().unwrap_or(0_u64);
        (schedule > 0).then(|| seed.wrapping_add(schedule.into()).to_string())
    });
}

/// The `N` of `-icount shift=N`, under which an instruction takes 2^N nanoseconds.
pub fn instruction_shift(command: &CommandLine) -> Option<u8> {
    Settings::merged(command.settings("icount")).get("shift")?.parse().ok()
}

/// Makes each instruction take twice as much of the guest's time.
pub fn slow_down(command: &mut CommandLine) {
    let shift = instruction_shift(command).unwrap_or(0).saturating_add(1);
    command.add(&["-icount", &format!("shift={shift}")]);
}

/// Adds what the command lacks for a repeatable run, and warns of each thing that may still vary.
pub fn make_repeatable(command: &mut CommandLine) -> Result<Vec<String>, UsageError> {
    if command.settings("accel").any(|accel| accel.get("thread") == Some("multi")) {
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
    Ok(hazards(command).iter().map(|hazard| may_not_repeat(hazard)).collect())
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
    fn what_is_connected_to_nothing_gets_no_warning() {
        for line in ["-net nic", "-netdev hubport,id=n,hubid=0", "-nic type=none", "-gdb none"] {
            assert_eq!(make_repeatable(&mut command(line)).unwrap(), [""; 0], "{line}");
        }
    }

    #[test]
    fn slices_are_distinct_and_the_first_61_step_by_7_from_200_to_260() {
        let slices = Vec::from_iter((0..=100).map(slice_micros));
        assert_eq!(std::collections::BTreeSet::from_iter(&slices).len(), slices.len());
        assert_eq!([0, 1, 9, 60].map(|schedule| slices[schedule]), [200, 207, 202, 254]);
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
            (r#"-object {"qom-type":"rng-random","id":"r"}"#, "entropy"),
            (r#"-netdev {"type":"user","id":"n"}"#, "network"),
            ("-nic model=e1000", "network"),
            ("-icount 0,sleep=off -icount sleep=on", "-icount"),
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
