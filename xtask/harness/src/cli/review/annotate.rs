//! `annotate`: prints one function's source and instructions with their cost.

use std::path::{Path, PathBuf};

use qperf_analyzer::internal::compare::{Measurement, changed_lines};
use qperf_analyzer::internal::reports::annotation;
use qperf_analyzer::internal::run::Run;
use qperf_analyzer::{Options, Profile, Selection};

use crate::cli::gate::compare;
use crate::cli::project::enter_for_runs;
use crate::cli::show::select;
use crate::cli::terminal::{print, warn};
use crate::error::{Error, UsageError};
use crate::job::{Config, GivenFlags, Layer, Sources};
use crate::store::Store;

#[derive(clap::Args)]
pub struct Annotate {
    /// A run (a folder, a number, a name or `latest`) and a function. With a run or a baseline before
    /// them, the lines that changed since that base
    #[arg(value_name = "[BASE] RUN FN", required = true, num_args = 2..=3)]
    arguments: Vec<PathBuf>,
    /// The event to show [default: the run's first]
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    /// The phase (boot, workload, post or run) or the benchmark to show [default: the workload if the function ran there, or else the run]
    #[arg(long, value_name = "NAME")]
    phase: Option<String>,
    #[command(flatten)]
    options: GivenFlags<Options>,
}

impl Annotate {
    pub fn run(mut self) -> Result<(), Error> {
        let function = self.arguments.pop().unwrap_or_default();
        let function = &function.to_string_lossy();
        enter_for_runs(self.arguments.iter_mut().collect(), [])?;
        let runs = self.arguments.iter().map(|run| Store::default().find(run));
        print(&match &runs.collect::<Result<Vec<_>, _>>()?[..] {
            [base, new] => self.of_two(base, new, function)?,
            runs => self.of_one(&runs[0], function)?,
        });
        Ok(())
    }

    /// The options from the flags, with the keys in `file` as their defaults.
    fn options(&self, file: Layer) -> Result<Options, Error> {
        Ok(Sources::new(self.options.layer.clone(), file).settings()?.options)
    }

    fn of_one(&self, run: &Path, function: &str) -> Result<String, Error> {
        let options = self.options(Config::find(None)?.shared.keys)?;
        let mut profile = Profile::of_run(&Run::open(run)?, &[], &options)?;
        if let Some(event) = &self.event {
            profile = profile.of_event(event)?;
        }
        warn(profile.warnings());
        let (profile, phase) = select(profile, self.phase.as_deref())?;
        let of = |selection| annotation(&profile.view(selection), function);
        Ok(match phase {
            Some(phase) => of(phase)?,
            None => of(profile.main_selection()).or_else(|_| of(Selection::Whole))?,
        })
    }

    fn of_two(&self, base: &Path, new: &Path, function: &str) -> Result<String, Error> {
        if let Some(flag) = self.options(Layer::default())?.comparison_flags().pop() {
            return Err(UsageError::FilterOnTwoRuns(flag).into());
        }
        let [mut base, mut new] = Measurement::open_pair(base, new)?;
        if let Some(event) = &self.event {
            (base, new) = (base.only(event)?, new.only(event)?);
        }
        let comparison = compare(&base, &new, false)?;
        warn(&comparison.warnings);
        let function = new.aliases.get(function).map_or(function, String::as_str);
        let of = |phase| changed_lines(&comparison, phase, function);
        Ok(match &self.phase {
            Some(phase) => of(Some(phase))?,
            None => of(None).or_else(|_| of(Some(Selection::Whole.name())))?,
        })
    }
}
