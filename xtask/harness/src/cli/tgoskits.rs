//! Translates the flags of tgoskits' `cargo starry perf` into qperf's own. qperf replaces that tool, and
//! its users' scripts keep working. No other file knows these flags.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::reports::report_names;
use qperf_analyzer::internal::run::RECORDING_FILE;
use qperf_format::recording::Sample;
use qperf_format::settings::MAX_DEPTH;

use super::record::RecordCommand;
use crate::error::Error;
use crate::store::{RunFolder, excerpt};

#[derive(clap::Args)]
pub struct TgoskitsFlags {
    /// Use the run folder DIR/perf/ARCH/latest
    #[arg(long, value_name = "DIR", conflicts_with = "out", hide_short_help = true)]
    output_dir: Option<PathBuf>,
    /// The output whose path is printed last; all are written
    #[arg(long, value_parser = ["folded", "svg", "pprof", "all"], hide_short_help = true)]
    format: Option<String>,
    /// Print the SVG flame graph's path last
    #[arg(long, hide_short_help = true)]
    flamegraph: bool,
    /// The kind of flame graph whose path is printed last
    #[arg(long, value_name = "KIND", value_parser = ["svg", "html", "folded"], hide_short_help = true)]
    flamegraph_kind: Option<String>,
    /// Either mode names the instruction, and costs only as much as sampling blocks
    #[arg(long, value_parser = ["tb", "insn"], hide_short_help = true)]
    mode: Option<String>,
    /// Drop the samples that are outside every ELF
    #[arg(long, conflicts_with_all = ["exact", "interactive", "paused", "repeat"], hide_short_help = true)]
    kernel_filter: bool,
    /// The same as --min-percent 0
    #[arg(long, hide_short_help = true)]
    no_truncate: bool,
    /// The greatest --max-depth, unless that is given too
    #[arg(long, hide_short_help = true)]
    full_stack: bool,
    /// Undo a no-demangle in qperf.toml
    #[arg(long, conflicts_with = "no_demangle", hide_short_help = true)]
    demangle: bool,
    /// The default here: only --host-time writes host-time.json
    #[arg(long, hide_short_help = true)]
    no_host_time: bool,
    /// The default: the kernel's frames are always named
    #[arg(long, hide_short_help = true)]
    include_kernel_symbols: bool,
    /// The default: the frames of every program in --elf or --symbols are named
    #[arg(long, hide_short_help = true)]
    include_user_symbols: bool,
    /// The same as --callchain
    #[arg(long, value_name = "HOW", value_parser = ["leaf", "fp"], conflicts_with = "callchain", hide_short_help = true)]
    perf_callchain: Option<String>,
}

impl TgoskitsFlags {
    /// The command, with these flags stated in qperf's terms.
    pub fn translate(self, mut command: RecordCommand) -> RecordCommand {
        let (flags, extras) = (&mut command.flags.layer, &mut command.extras);
        if self.full_stack && !flags.has("max-depth") {
            flags.set("max-depth", [MAX_DEPTH.to_string()]);
        }
        if let Some(how) = self.perf_callchain {
            flags.set("callchain", [how]);
        }
        if self.demangle {
            flags.set("no-demangle", ["false"]);
        }
        if self.no_truncate {
            flags.set("min-percent", ["0"]);
        }
        if self.kernel_filter {
            extras.before_reports = Some(("--kernel-filter", drop_samples_outside_elfs));
        }
        if self.output_dir.is_some() {
            command.destination.out = self.output_dir;
            extras.subfolder = Some(|arch| Path::new("perf").join(arch).join("latest"));
            extras.after_reports = Some(link_from_subfolder);
        }
        extras.last_path = match (self.flamegraph_kind.as_deref(), self.format.as_deref()) {
            (Some("html"), _) => None,
            _ if self.flamegraph => Some("flamegraph.svg"),
            (_, Some("pprof")) => Some("profile.pb.gz"),
            (Some("folded"), _) | (_, Some("folded")) => Some("stack.folded"),
            (Some("svg"), _) | (_, Some("svg")) => Some("flamegraph.svg"),
            _ => None,
        };
        command
    }
}

fn drop_samples_outside_elfs(folder: &mut RunFolder) -> Result<(), Error> {
    let recording = folder.path().join(RECORDING_FILE);
    let is_in_elf = |sample: &Sample| sample.stack.first().is_some_and(|it| it.module().is_some());
    excerpt::write(&recording, 0..u64::MAX, is_in_elf, &recording)
}

/// Links to the recording, the stacks and the graphs from the subfolder `qperf/`, where tgoskits has them.
fn link_from_subfolder(folder: &mut RunFolder) -> Result<(), Error> {
    let stems = [RECORDING_FILE, "stack", "flamegraph", "resolve", "window"];
    for name in report_names().into_iter().chain([RECORDING_FILE.into()]) {
        if stems.iter().any(|stem| name.starts_with(stem)) && folder.path().join(&name).exists() {
            let link = folder.claim(&format!("qperf/{name}"))?;
            fs::create_dir_all(folder.path().join("qperf"))
                .and_then(|()| symlink(format!("../{name}"), &link))
                .map_err(Error::file("create", &link))?;
        }
    }
    Ok(())
}
