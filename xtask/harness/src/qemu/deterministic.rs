//! Ties the guest's clocks and random numbers to its own instructions.

use super::CommandLine;
use crate::error::UsageError;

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
    let has_several_vcpus =
        has("smp", &|part| part.rsplit('=').next().is_some_and(|count| count != "1"));
    let has_disk = command.has_any(&["blockdev", "hda", "hdb", "cdrom", "sd", "virtfs", "fsdev"])
        || command.values("drive").any(|drive| !drive.contains("if=pflash"));
    let hazards = [
        (
            !has("icount", &|part| part == "sleep=off")
                || has("icount", &|part| part.ends_with("auto") || part == "align=on"),
            "-icount follows host time unless it has a fixed shift and sleep=off",
        ),
        (
            !has("rtc", &|part| part == "clock=vm") || !has_fixed_date,
            "-rtc follows the host unless it has clock=vm and a date as its base",
        ),
        (
            has_several_vcpus,
            "-smp gives several vCPUs, and host time decides when each gets its turn",
        ),
        (has_network, "network packets arrive in host time; use -nic none"),
        (
            has_disk,
            "disk requests complete in host time, and writes outlast the run; put the files in an initrd",
        ),
        (
            has("object", &|part| part.starts_with("rng-random")),
            "rng-random reads the host's entropy; use rng-builtin",
        ),
        (has("device", &|part| part.starts_with("vhost")), "a vhost device works in host time"),
        (command.has_any(&["s", "gdb"]), "a debugger changes the guest's timing"),
    ];
    let found = hazards.into_iter().filter(|(applies, _)| *applies);
    Ok(found.map(|(_, hazard)| format!("the run may not repeat: {hazard}")).collect())
}

#[cfg(test)]
mod tests {
    use super::super::command::tests::command;
    use super::*;

    #[test]
    fn a_plain_command_gets_every_setting_and_no_warning() {
        let mut command = command("-nographic -smp 1 -drive if=pflash,file=fw");
        assert_eq!(make_repeatable(&mut command).unwrap(), [""; 0]);
        let added =
            "-icount shift=0,sleep=off,align=off -rtc clock=vm,base=2020-01-01 -seed 1 -nic none";
        assert!(command.arguments.join(" ").ends_with(added));
    }

    #[test]
    fn each_hazard_gets_its_own_warning() {
        for (line, word) in [
            ("-icount shift=auto", "-icount"),
            ("-icount 3", "-icount"),
            ("-rtc base=utc,clock=vm", "-rtc"),
            ("-smp cpus=1,maxcpus=2", "-smp"),
            ("-netdev user,id=n", "network"),
            ("-drive file=disk.img", "disk"),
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
