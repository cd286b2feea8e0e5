//! How often the gate is wrong with its default settings, on a guest whose work follows its schedule.

use anyhow::Result;
use qperf_ci::guests::Build;
use qperf_ci::{Target, quietly};
use serde_json::Value;

use super::rig::Rig;

const CONFIG: &str = "[case.a]\nelf = 'guest.elf'\nsmp = 3\npost-timeout = 60\n";
/// The function that has each numbered place of `journal.c`, and the rounds of a loop there that cost
/// about half a percent of the work.
const PLACES: [(&str, u32); 10] = [
    ("transfer", 12),
    ("read_block", 10),
    ("read_block", 100),
    ("write_block", 15),
    ("commit", 15),
    ("log_write", 15),
    ("log_write", 10),
    ("begin_operation", 30),
    ("end_operation", 180),
    ("checksum", 10),
];

pub fn run(rig: &Rig) -> Result<()> {
    println!(
        "| Guest | Commits | Passed | Failed, with the right cause first | Failed otherwise | Cannot judge |"
    );
    println!("|---|---|--:|--:|--:|--:|");
    rig.sh.write_file("qperf.toml", CONFIG)?;
    for target in [Target::Riscv64, Target::Aarch64] {
        rig.tools.qemu(target)?;
        let build = |macros: &str| {
            let macros = Vec::from_iter(macros.split_whitespace().chain(["-g"]));
            Build::new(target, "journal.c")
                .flags(&macros)
                .to(&rig.tools, &rig.folder().join("guest.elf"))
        };
        build("")?;
        quietly(rig.command(&rig.this).args(["check", "--save-baseline"]))?;
        for (kind, commits) in [("harmless", harmless()), ("slower", slowdowns())] {
            let (mut outcomes, mut sizes) = ([0; 4], Vec::new());
            for (index, (macros, cause)) in commits.iter().enumerate() {
                // Each commit also lengthens the boot, which gives it another schedule.
                build(&format!("{macros} -DBOOT={}", 1 + index * 6007))?;
                let status = rig.command(&rig.this).arg("check").ignore_status().output()?.status;
                let diff: Value =
                    serde_json::from_str(&rig.sh.read_file("target/qperf/check/a/diff.json")?)?;
                let workload = &diff["phases"][0];
                sizes.extend(workload["work"]["percent"].as_f64());
                outcomes[match status.code() {
                    Some(0) => 0,
                    Some(3) if workload["reasons"][0]["function"] == *cause => 1,
                    Some(3) => 2,
                    _ => 3,
                }] += 1;
            }
            sizes.sort_by(f64::total_cmp);
            let ([passed, right, wrong, unsure], count) = (outcomes, commits.len());
            let (name, least, most) = (target.name(), sizes[0], sizes[sizes.len() - 1]);
            println!(
                "| {name} | {count} {kind}, {least:+.2}% to {most:+.2}% | {passed} | {right} | {wrong} | {unsure} |"
            );
        }
    }
    Ok(rig.sh.remove_path("qperf.toml")?)
}

/// The macros of each commit. None has a function to blame.
fn harmless() -> Vec<(String, &'static str)> {
    let kinds =
        ["", "-Dcommit=flush", "-DINLINED_COMMIT", "-Dtransfer=copy_block", "-ffunction-sections"];
    let commit = |(index, kind)| (format!("{kind} -DDEAD_CODE={index}"), "");
    kinds.into_iter().cycle().take(50).enumerate().map(commit).collect()
}

/// The macros of each commit, and the function to blame.
fn slowdowns() -> Vec<(String, &'static str)> {
    let at_places = (1..).zip(PLACES).flat_map(|(place, (function, rounds))| {
        [format!("-DLOOP={rounds}"), format!("-DLOOP={}", 5 * rounds), String::new()]
            .map(|kind| (format!("-DPLACE={place} {kind}"), function))
    });
    let others = [
        ("-DWRITES_TWICE", "commit"),
        ("-DBLOCK_ROUNDS=410", "transfer"),
        ("-DBLOCK_ROUNDS=450", "transfer"),
        ("-DCACHED_BLOCKS=20", "read_block"),
        ("-DCACHED_BLOCKS=16", "read_block"),
    ];
    at_places.chain(others.map(|(macros, function)| (macros.into(), function))).collect()
}
