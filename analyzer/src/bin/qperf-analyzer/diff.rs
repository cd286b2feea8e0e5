//! `diff`: compare two files of folded stacks.

use std::path::PathBuf;

use qperf_analyzer::internal::compare::{Comparison, DIFF_NAMES, Measurement, diff_files};
use qperf_analyzer::internal::text::{grouped, write_atomically};

use crate::io::{Failure, print, refuse_overwriting, warn};

#[derive(clap::Args)]
pub struct Diff {
    /// The stacks from before
    #[arg(long, value_name = "FOLDED")]
    baseline: PathBuf,
    /// The stacks from after
    #[arg(long, value_name = "FOLDED")]
    compare: PathBuf,
    /// Also write a differential flame graph, as SVG
    #[arg(long, value_name = "PATH")]
    flamegraph: Option<PathBuf>,
    /// How many functions to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// Compare shares, by scaling the baseline to the other's total
    #[arg(long)]
    normalize: bool,
}

pub fn run(arguments: &Diff) -> Result<(), Failure> {
    let Diff { baseline, compare, flamegraph, top, normalize } = arguments;
    refuse_overwriting(&[baseline, compare], flamegraph)?;
    let [base, new] =
        Measurement::fit_to_compare([Measurement::read(baseline)?, Measurement::read(compare)?])?;
    let comparison = Comparison::new(&base, &new, *normalize)?;
    if let Some(path) = flamegraph {
        let mut files = DIFF_NAMES.into_iter().zip(diff_files(&comparison));
        let (_, graph) = files.find(|(name, _)| *name == "diff.svg").expect("a diff has a graph");
        write_atomically(path, graph)?;
    }
    comparison.warnings.iter().for_each(|warning| warn(warning));
    let main = comparison.main();
    let (base, new) = (grouped(main.total.base), grouped(main.total.new));
    print(&format!("{base} to {new}: {}\n\n", main.total.describe_with_error()));
    for function in main.causes(*top) {
        print(&format!("{:>26}  {}\n", function.own.describe(), function.name));
    }
    print(&main.reasons_text());
    Ok(())
}
