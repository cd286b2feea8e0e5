//! QEMU's CPU time with qperf, divided by its CPU time without qperf.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow};
use qperf_ci::quietly;
use qperf_ci::yardsticks::Yardstick;
use qperf_format::recording::Reader;
use xshell::cmd;

use super::guest::Guest;
use super::interval::Ratio;
use super::qemu_time::{FILE_VARIABLE, cpu_seconds, timed};
use super::race::race;
use super::rig::{Qperf, Rig, TIME_LIMIT};
use super::rows::{Aim, ROWS, Reference, Row};
use super::spread::quartiles;

/// With no more samples than this, a recording is mostly its header.
const FEW_SAMPLES: u64 = 100;

pub fn run(rig: &Rig) -> Result<()> {
    let rows: Vec<_> = ROWS.iter().filter(|row| rig.plan.wants(row.name)).collect();
    if rows.is_empty() {
        return Ok(());
    }
    println!("CPU time, with its 95% confidence interval\n");
    println!(
        "| Run | Rounds | Plain QEMU | With qperf, over that | Held against | That, over plain QEMU \
         | With qperf, over that | The whole command | Target | Bytes a sample |\n\
         |---|--:|--:|--:|---|--:|--:|--:|---|--:|"
    );
    rows.into_iter().try_for_each(|row| measure(rig, row))?;
    println!();
    Ok(())
}

fn measure(rig: &Rig, row: &Row) -> Result<()> {
    let guest = TimedGuest::new(rig, row)?;
    let (reference, aim) = match (row.reference, &rig.plan.against) {
        (Reference::Other, None) => (Reference::Plain, Aim::None),
        (Reference::Other, _) | (_, None) => (row.reference, row.aim),
        (_, Some(_)) => (Reference::Other, Aim::None),
    };
    let plugin = guest.plugin(reference)?;
    let mut sides = vec![Side::Profiled(&rig.this), Side::Plain(None)];
    sides.extend(plugin.as_deref().map(|plugin| Side::Plain(Some(plugin))));
    let against = |times: &[Times]| {
        let (ours, theirs) = (&times[0], &times[times.len() - 1].qemu);
        [&ours.qemu, &ours.whole].map(|ours| Ratio::of(ours, theirs))
    };
    let times = guest
        .rounds(&sides, |times| against(times)[usize::from(matches!(aim, Aim::EndToEnd(_)))])?;

    let ([of_qemu, of_whole], plain) = (against(&times), &times[1].qemu);
    let target = match aim {
        Aim::None => String::new(),
        Aim::QemuOnly(most) => format!("{most}×: {}", of_qemu.verdict(most)),
        Aim::EndToEnd(most) => format!("{most}× in all: {}", of_whole.verdict(most)),
    };
    let held = times.get(2).map(|it| format!("{} | {of_qemu}", Ratio::of(&it.qemu, plain)));
    println!(
        "| {} | {} | {:.1} s | {} | {} | {} | {of_whole} | {target} | {} |",
        row.name,
        plain.len(),
        quartiles(plain.clone())[1],
        Ratio::of(&times[0].qemu, plain),
        reference.name(),
        held.unwrap_or("|".into()),
        guest.bytes_a_sample(&rig.this)?
    );
    Ok(())
}

/// One way to run a row's guest.
#[derive(Clone, Copy)]
pub enum Side<'a> {
    Profiled(&'a Qperf),
    /// Without qperf, and with another plugin if one is given.
    Plain(Option<&'a Path>),
}

/// A side's CPU seconds in each round.
#[derive(Clone, Default)]
pub struct Times {
    pub qemu: Vec<f64>,
    pub whole: Vec<f64>,
}

pub struct TimedGuest<'a> {
    rig: &'a Rig,
    row: &'a Row,
    flags: Vec<String>,
    qemu: PathBuf,
    /// QEMU's arguments without qperf's.
    arguments: Vec<String>,
}

impl<'a> TimedGuest<'a> {
    pub fn new(rig: &'a Rig, row: &'a Row) -> Result<Self> {
        let qemu = rig.tools.qemu(row.guest.target())?;
        let mut flags = rig.flags(row.guest)?;
        flags.extend(["--qemu".into(), timed(&qemu, rig.folder())?]);
        // The first run fills the caches, and shows the command line that qperf builds. A run that is
        // paused would leave no report, and a run with the cache model would take long.
        let is_needed = |flag: &&&str| **flag != "--paused" && row.reference != Reference::Other;
        let first = row.flags.iter().filter(is_needed);
        quietly(rig.record(&rig.this, &flags).args(first))?;
        flags.extend(row.flags.iter().map(|&flag| flag.to_owned()));
        let command: Vec<String> =
            serde_json::from_value(rig.report(rig.this.run)?["command"].clone())?;
        Ok(Self { rig, row, flags, qemu, arguments: command[1..].into() })
    }

    pub fn warm_up(&self, qperf: &Qperf) -> Result<()> {
        quietly(self.rig.record(qperf, &self.flags))
    }

    /// Runs all sides in each round, until the ratio that `judged` gives is precise enough.
    pub fn rounds(&self, sides: &[Side], judged: impl Fn(&[Times]) -> Ratio) -> Result<Vec<Times>> {
        let (plan, mut times) = (&self.rig.plan, vec![Times::default(); sides.len()]);
        let mut order = Vec::from_iter(0..sides.len());
        for round in 1..=plan.most_rounds.max(plan.rounds) {
            let commands = order.iter().map(|&side| self.command(sides[side])).collect();
            let seconds = race(commands, matches!(self.row.guest, Guest::Harts(2..)))?;
            for (&side, whole) in order.iter().zip(seconds) {
                times[side].whole.push(whole);
                times[side].qemu.push(match sides[side] {
                    Side::Profiled(qperf) => cpu_seconds(&self.rig.sh, &times_file(qperf))?,
                    Side::Plain(_) => whole,
                });
            }
            if round >= plan.rounds && judged(&times).is_within(plan.precision) {
                break;
            }
            order.reverse();
        }
        Ok(times)
    }

    /// The recording's bytes per sample in the build's last run, or an empty text where that would mislead.
    pub fn bytes_a_sample(&self, qperf: &Qperf) -> Result<String> {
        let samples = self.rig.samples(qperf.run)?;
        // Other flags add records, or samples that `report.json` does not count.
        if samples <= FEW_SAMPLES || !self.row.flags.is_empty() {
            return Ok(String::new());
        }
        Ok(format!("{:.1}", self.recording(qperf).metadata()?.len() as f64 / samples as f64))
    }

    fn command(&self, side: Side) -> Command {
        let Self { rig: Rig { sh, .. }, qemu, arguments, .. } = self;
        Command::from(match side {
            Side::Profiled(qperf) => {
                self.rig.record(qperf, &self.flags).env(FILE_VARIABLE, times_file(qperf))
            }
            Side::Plain(plugin) => {
                let plugin = plugin.into_iter().flat_map(|plugin| ["-plugin".as_ref(), plugin]);
                cmd!(sh, "timeout {TIME_LIMIT} {qemu} {arguments...} {plugin...}")
            }
        })
    }

    fn plugin(&self, reference: Reference) -> Result<Option<PathBuf>> {
        let yardstick = match reference {
            Reference::Plain => return Ok(None),
            Reference::Other => return Ok(self.rig.plan.against.clone()),
            Reference::Empty => Yardstick::Empty,
            Reference::Floor => Yardstick::Floor,
        };
        let recording = Reader::open(File::open(self.recording(&self.rig.this))?);
        let api = recording.map_err(|_| anyhow!("the recording is damaged"))?.header().plugin_api;
        yardstick.build(&self.rig.tools, api, self.rig.folder()).map(Some)
    }

    fn recording(&self, qperf: &Qperf) -> PathBuf {
        self.rig.folder().join(qperf.run).join("qperf.bin")
    }
}

fn times_file(qperf: &Qperf) -> String {
    format!("{}.times", qperf.run)
}
