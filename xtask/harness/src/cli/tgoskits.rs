//! The flags of tgoskits' `cargo starry perf`, so that its users' scripts keep working.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use clap::ValueEnum;
use qperf_analyzer::Options;
use qperf_analyzer::internal::reports::report_names;
use qperf_analyzer::internal::run::RECORDING_FILE;
use qperf_format::settings::{Callchain, MAX_DEPTH};

use crate::error::Error;
use crate::job::RecordFlags;
use crate::store::RunFolder;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Folded,
    Svg,
    Pprof,
    All,
}

#[derive(Clone, Copy, ValueEnum)]
enum GraphKind {
    Svg,
    Html,
    Folded,
}

#[derive(Clone, Copy, ValueEnum)]
enum Walk {
    Leaf,
    Fp,
}

#[derive(clap::Args)]
pub struct TgoskitsFlags {
    /// Use the run folder DIR/perf/ARCH/latest
    #[arg(long, value_name = "DIR", conflicts_with = "out", hide_short_help = true)]
    pub output_dir: Option<PathBuf>,
    /// The output whose path is printed last; all are written
    #[arg(long, value_enum, hide_short_help = true)]
    format: Option<Format>,
    /// Print the SVG flame graph's path last
    #[arg(long, hide_short_help = true)]
    flamegraph: bool,
    /// The kind of flame graph whose path is printed last
    #[arg(long, value_name = "KIND", value_enum, hide_short_help = true)]
    flamegraph_kind: Option<GraphKind>,
    /// Both give instruction precision at the cost of block sampling
    #[arg(long, value_parser = ["tb", "insn"], hide_short_help = true)]
    mode: Option<String>,
    /// Drop the samples that are outside every ELF
    #[arg(long, conflicts_with_all = ["exact", "interactive", "paused", "repeat"], hide_short_help = true)]
    pub kernel_filter: bool,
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
    #[arg(
        long,
        value_name = "HOW",
        value_enum,
        conflicts_with = "callchain",
        hide_short_help = true
    )]
    perf_callchain: Option<Walk>,
}

impl TgoskitsFlags {
    pub fn apply_to_recording(&self, RecordFlags { sampling, .. }: &mut RecordFlags) {
        sampling.max_depth = sampling.max_depth.or(self.full_stack.then_some(MAX_DEPTH));
        sampling.callchain = sampling.callchain.or(self.perf_callchain.map(|walk| match walk {
            Walk::Leaf => Callchain::Leaf,
            Walk::Fp => Callchain::FramePointer,
        }));
    }

    pub fn apply_to_reports(&self, options: &mut Options) {
        options.no_demangle &= !self.demangle;
        if self.no_truncate {
            options.min_percent = 0.0;
        }
    }

    pub fn run_folder(&self, arch: &str) -> Option<PathBuf> {
        self.output_dir.as_ref().map(|root| root.join("perf").join(arch).join("latest"))
    }

    /// tgoskits keeps the recording, the stacks and the graphs one folder further down.
    pub fn link_its_layout(&self, folder: &mut RunFolder) -> Result<(), Error> {
        let stems = ["qperf.bin", "stack", "flamegraph", "resolve", "window"];
        let names = report_names().into_iter().chain([RECORDING_FILE.into()]);
        for name in names
            .filter(|name| self.output_dir.is_some() && stems.iter().any(|it| name.starts_with(it)))
        {
            if folder.path().join(&name).exists() {
                let link = folder.claim(&format!("qperf/{name}"))?;
                let linked = fs::create_dir_all(folder.path().join("qperf"))
                    .and_then(|()| symlink(format!("../{name}"), &link));
                linked.map_err(Error::file("create", &link))?;
            }
        }
        Ok(())
    }

    /// The report that was asked for, if that is not the page.
    pub fn wanted_file(&self) -> Option<&'static str> {
        match (self.flamegraph_kind, self.format) {
            (Some(GraphKind::Html), _) => None,
            _ if self.flamegraph => Some("flamegraph.svg"),
            (_, Some(Format::Pprof)) => Some("profile.pb.gz"),
            (Some(GraphKind::Folded), _) | (_, Some(Format::Folded)) => Some("stack.folded"),
            (Some(GraphKind::Svg), _) | (_, Some(Format::Svg)) => Some("flamegraph.svg"),
            (None, None | Some(Format::All)) => None,
        }
    }
}
