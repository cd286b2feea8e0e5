//! `resolve`: name the addresses in a recording.

use std::path::PathBuf;

use qperf_analyzer::internal::reports::hottest_table;
use qperf_analyzer::internal::text::write_atomically;
use qperf_analyzer::{ElfArgument, Options, Profile, Selection, View};

use crate::io::{Failure, print, refuse_overwriting, warn};
use crate::tgoskits;

#[derive(clap::Args)]
pub struct Resolve {
    /// An ELF that the guest ran; repeat it for several
    #[arg(short, long, value_name = "PATH[@ADDR]", required = true)]
    elf: Vec<ElfArgument>,
    /// The recording, a run folder's qperf.bin, or one from tgoskits' qperf
    raw: PathBuf,
    /// Where to write the folded stacks
    folded: PathBuf,
    /// Also write totals and quality, as JSON
    #[arg(long, value_name = "PATH")]
    stats: Option<PathBuf>,
    /// Also write the number of samples at each stack depth, as CSV
    #[arg(long, value_name = "PATH")]
    depth_summary: Option<PathBuf>,
    /// Also write a flame graph, as SVG
    #[arg(long, value_name = "PATH")]
    flamegraph: Option<PathBuf>,
    /// Which of the recording's events [default: its first]
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub fn run(arguments: &Resolve) -> Result<(), Failure> {
    type Writer = fn(&View) -> String;
    let outputs: [(Option<&PathBuf>, Writer); 4] = [
        (Some(&arguments.folded), |view| view.folded()),
        (arguments.stats.as_ref(), |view| view.stats_json()),
        (arguments.depth_summary.as_ref(), |view| view.depth_csv()),
        (arguments.flamegraph.as_ref(), |view| view.flame_graph()),
    ];
    let outputs: Vec<_> =
        outputs.into_iter().filter_map(|(path, writer)| Some((path?, writer))).collect();
    let inputs: Vec<_> =
        arguments.elf.iter().map(|elf| &elf.path).chain([&arguments.raw]).collect();
    refuse_overwriting(&inputs, outputs.iter().map(|&(path, _)| path))?;

    let converted = tgoskits::convert(&arguments.raw, &arguments.elf)?;
    let recording = converted.as_ref().map_or(arguments.raw.as_path(), |file| file.path());
    let mut profile = Profile::open(recording, &arguments.elf, &arguments.options)?;
    if let Some(name) = &arguments.event {
        profile = profile.of_event(name)?;
    }
    let has_focus = arguments.options.focus.is_some();
    let view = profile.view(if has_focus { Selection::Focus } else { Selection::Whole });
    for (path, writer) in outputs {
        write_atomically(path, writer(&view))?;
    }
    profile.warnings().iter().for_each(|warning| warn(warning));
    print(&hottest_table(&view));
    Ok(())
}
