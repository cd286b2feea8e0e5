//! The runs whose overhead is measured, each with its reference and the most overhead that is aimed at.

use qperf_ci::Target;

use super::guest::Guest;

const EXACT: &[&str] = &["--deterministic", "--exact"];
const EXACT_AT_MARKERS: &[&str] =
    &["--deterministic", "--exact", "--start-marker", "START", "--stop-marker", "STOP"];
/// The phase starts at the last console line that Linux prints, so nearly all of the run is outside it.
const LAST_PHASE: &[&str] = &["--only", "workload", "--start-marker", "Power down"];
const MODEL: &[&str] = &[
    "--event=cycles",
    "--event=l1i-miss",
    "--event=l1d-miss",
    "--event=ll-miss",
    "--event=tlb-miss",
];
const LINUX: Guest = Guest::Linux(Target::Aarch64);
const LINUX_X86: Guest = Guest::Linux(Target::X86_64);

/// The same QEMU command, with some plugin in place of qperf's or with none.
#[derive(Clone, Copy, PartialEq)]
pub enum Reference {
    Plain,
    /// A plugin that attaches nothing.
    Empty,
    /// A plugin that only adds to a counter in each block and compares it with the period, which is the
    /// least that any sampler can cost.
    Floor,
    /// The plugin that `--against` names.
    Other,
}

impl Reference {
    pub fn name(self) -> &'static str {
        ["plain QEMU", "an empty plugin", "the floor", "the other plugin"][self as usize]
    }
}

/// The most CPU time that a row may take, as a multiple of its reference's.
#[derive(Clone, Copy)]
pub enum Aim {
    None,
    QemuOnly(f64),
    /// The factor includes qperf's own start-up and reports.
    EndToEnd(f64),
}

pub struct Row {
    pub name: &'static str,
    pub guest: Guest,
    pub flags: &'static [&'static str],
    pub reference: Reference,
    pub aim: Aim,
}

const fn row(
    name: &'static str,
    guest: Guest,
    flags: &'static [&'static str],
    comparison: (Reference, Aim),
) -> Row {
    Row { name, guest, flags, reference: comparison.0, aim: comparison.1 }
}

const SAMPLING: (Reference, Aim) = (Reference::Floor, Aim::EndToEnd(1.03));
const DISABLED: (Reference, Aim) = (Reference::Empty, Aim::QemuOnly(1.03));
const DEVICES: (Reference, Aim) = (Reference::Floor, Aim::QemuOnly(1.15));
const COUNTING: (Reference, Aim) = (Reference::Plain, Aim::QemuOnly(1.5));
const COUNTING_AT_MARKERS: (Reference, Aim) = (Reference::Plain, Aim::QemuOnly(1.35));
const COUNTING_TINY_CALLS: (Reference, Aim) = (Reference::Plain, Aim::QemuOnly(2.0));
const MODELLING: (Reference, Aim) = (Reference::Other, Aim::QemuOnly(0.5));
const NO_AIM: (Reference, Aim) = (Reference::Plain, Aim::None);

pub const ROWS: [Row; 30] = [
    row("default, demo", Guest::Demo, &[], SAMPLING),
    row("default, tiny functions", Guest::Calls, &[], SAMPLING),
    row("default, a tight loop", Guest::Harts(1), &[], SAMPLING),
    row("default, that loop on 2 vCPUs", Guest::Harts(2), &[], SAMPLING),
    row("default, system calls", Guest::Traps, &[], SAMPLING),
    row("default, Linux aarch64", LINUX, &[], SAMPLING),
    row("default, Linux x86_64", LINUX_X86, &[], SAMPLING),
    row("default, Linux riscv64", Guest::Linux(Target::Riscv64), &[], SAMPLING),
    row("outside the phase, a tight loop", Guest::LongBoot, &["--only", "workload"], DISABLED),
    row("outside the phase, Linux aarch64", LINUX, LAST_PHASE, DISABLED),
    row("outside the phase, Linux x86_64", LINUX_X86, LAST_PHASE, DISABLED),
    row("paused, a tight loop", Guest::LongBoot, &["--paused"], DISABLED),
    row("paused, Linux aarch64", LINUX, &["--paused"], DISABLED),
    row("mmio, demo", Guest::Demo, &["--event", "mmio"], DEVICES),
    row("mmio, Linux aarch64", LINUX, &["--event", "mmio"], DEVICES),
    row("mmio, Linux x86_64", LINUX_X86, &["--event", "mmio"], DEVICES),
    row("exact at markers, Linux aarch64", LINUX, EXACT_AT_MARKERS, COUNTING_AT_MARKERS),
    row(
        "exact, Linux aarch64 on 2 vCPUs",
        LINUX,
        &["--deterministic", "--exact", "--smp=2"],
        COUNTING,
    ),
    row("exact, tiny functions", Guest::Calls, EXACT, COUNTING_TINY_CALLS),
    row("exact at hooks, demo", Guest::Demo, EXACT, COUNTING),
    row("exact without phases, Linux aarch64", LINUX, EXACT, COUNTING),
    row("cache model, demo", Guest::Demo, MODEL, MODELLING),
    row("cache model, tiny functions", Guest::Calls, MODEL, MODELLING),
    row("cache model, Linux aarch64", LINUX, MODEL, MODELLING),
    row("wall, demo", Guest::Demo, &["--event", "wall"], NO_AIM),
    row("wall, Linux aarch64", LINUX, &["--event", "wall"], NO_AIM),
    row("call, demo", Guest::Demo, &["--event", "call:__rust_alloc"], NO_AIM),
    row("call, Linux aarch64", LINUX, &["--event", "call:__kmalloc_noprof"], NO_AIM),
    row("three events, demo", Guest::Demo, &three_events("call:__rust_alloc"), NO_AIM),
    row("three events, Linux aarch64", LINUX, &three_events("call:__kmalloc_noprof"), NO_AIM),
];

const fn three_events(call: &'static str) -> [&'static str; 6] {
    ["--event", "instructions", "--event", "mmio", "--event", call]
}
