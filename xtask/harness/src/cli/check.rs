//! `perf check`: run the configured cases against their baselines.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::{Snapshot, nearest, write_atomically};

use super::diff;
use super::settings::{CaseFlags, build};
use super::terminal::Terminal;
use crate::config::{CONFIG_FILE, Case, Config};
use crate::error::Error;
use crate::gate::{CI_FILES, CaseResult, Judged, Limit, summary};
use crate::record::Recorder;
use crate::store::{RunFolder, Store};
use crate::supervise::Observer;

/// For a case that states no limit.
const DEFAULT_PERCENT: f64 = 0.1;

#[derive(clap::Args)]
pub struct Check {
    /// The cases. Paths in it are relative to the current folder
    #[arg(long, value_name = "PATH", default_value = CONFIG_FILE)]
    config: PathBuf,
    /// Run only this case; repeat it for several
    #[arg(long, value_name = "NAME")]
    case: Vec<String>,
    /// Write the baselines, and judge nothing
    #[arg(long)]
    save_baseline: bool,
    /// The folder of baselines [default: the config's, or qperf-baselines]
    #[arg(long, value_name = "DIR")]
    baselines: Option<PathBuf>,
    /// Where the runs and the summaries go [default: target/qperf/check]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Check {
    pub fn run(self) -> Result<(), Error> {
        let defaults = toml::toml! { deterministic = true exact = true };
        let config = Config::<CaseFlags>::read(&self.config, &defaults)?;
        let cases = self.select(&config.cases)?;
        let out = self.out.clone().unwrap_or_else(|| Store::default().checks());
        let mut folder = RunFolder::lock(&out)?;
        folder.remove(|name| CI_FILES.iter().any(|&(file, _)| file == name))?;

        let terminal = &mut Terminal::new(true);
        let mut results = Vec::new();
        for case in cases {
            terminal.print(&format!("case {}\n", case.name));
            let baseline = self
                .baselines
                .as_ref()
                .unwrap_or(&config.baselines)
                .join(format!("{}.toml", case.name));
            let mut measured = None;
            let outcome =
                self.check(case, &baseline, &out.join(&case.name), terminal, &mut measured);
            results.push(CaseResult { name: case.name.clone(), measured, outcome });
        }
        for (name, writer) in CI_FILES {
            folder.write(name, writer(&results).as_bytes())?;
        }
        if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|_| !self.save_baseline)
        {
            let file = File::options().create(true).append(true).open(&path);
            file.and_then(|mut file| file.write_all(summary(&results).as_bytes()))
                .map_err(Error::file("write", path.as_ref()))?;
        }
        conclude(results)
    }

    fn select<'a>(&self, cases: &'a [Case<CaseFlags>]) -> Result<Vec<&'a Case<CaseFlags>>, Error> {
        let (config, names) = (
            self.config.display(),
            cases.iter().map(|case| case.name.as_str()).collect::<Vec<_>>(),
        );
        if cases.is_empty() {
            return Err(Error::Input(format!("{config} has no cases; add a [case.NAME] table")));
        }
        if let Some(unknown) = self.case.iter().find(|wanted| !names.contains(&wanted.as_str())) {
            let near = Some(nearest(unknown, names.clone()))
                .filter(|near| !near.is_empty())
                .unwrap_or(names);
            return Err(Error::Input(format!(
                "{config} has no case {unknown:?}; it has {}",
                near.join(", ")
            )));
        }
        Ok(cases
            .iter()
            .filter(|case| self.case.is_empty() || self.case.contains(&case.name))
            .collect())
    }

    fn check(
        &self,
        case: &Case<CaseFlags>,
        baseline: &Path,
        out: &Path,
        terminal: &mut Terminal,
        measured: &mut Option<Snapshot>,
    ) -> Result<Option<Judged>, Error> {
        if terminal.is_interrupted() {
            return Err(Error::Input("interrupted".into()));
        }
        if !self.save_baseline && !baseline.exists() {
            return Err(Error::Input(format!(
                "there is no baseline {}; write it with --save-baseline",
                baseline.display()
            )));
        }
        let base = (!self.save_baseline).then(|| Snapshot::read_baseline(baseline)).transpose()?;
        if let Some(script) = &case.build {
            build(script)?;
        }
        let mut recorded =
            Recorder::prepare(&case.flags.record)?.record(out, &Store::default(), terminal)?;
        let profile = recorded.report(&[], &case.flags.options)?;
        terminal.warn(profile.warnings());
        recorded.verdict(&profile)?;
        let new = Snapshot::of_run(&profile, &recorded.run);
        if let Some(flaw) = &new.flaw {
            return Err(Error::Guest(format!(
                "the run is not whole: {flaw}; end the workload with a marker or a power-off"
            )));
        }
        let new = measured.insert(new);

        let Some(base) = base else {
            save(new, &case.limits, baseline)?;
            terminal.print(&format!("saved {}\n", baseline.display()));
            return Ok(None);
        };
        let default = [Limit::on_main_total(DEFAULT_PERCENT)];
        let judged = Judged::new(
            &base,
            new,
            false,
            if case.limits.is_empty() { &default } else { &case.limits },
        )?;
        judged.write(&mut recorded.folder)?;
        diff::show(terminal, &judged, out);
        Ok(Some(judged))
    }
}

fn save(snapshot: &Snapshot, limits: &[Limit], path: &Path) -> Result<(), Error> {
    let budgeted =
        limits.iter().map(|limit| limit.resolve(snapshot, "run")).collect::<Result<Vec<_>, _>>()?;
    let text = snapshot.to_baseline(|phase, function| budgeted.contains(&(phase, Some(function))));
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(Error::file("create", folder))?;
    Ok(write_atomically(path, text.expect("a run has a method and figures that TOML can hold"))?)
}

/// One error for all cases. A case that could not be judged outranks a regression.
fn conclude(results: Vec<CaseResult>) -> Result<(), Error> {
    let mut faults = Vec::new();
    for CaseResult { name, outcome, .. } in results {
        let errors = match outcome {
            Ok(judged) => judged.iter().flat_map(Judged::breaches).map(Error::Regression).collect(),
            Err(error) => vec![error],
        };
        faults.extend(errors.into_iter().map(|error| (format!("case {name}: {error}"), error)));
    }
    let message = faults.iter().map(|(text, _)| text.as_str()).collect::<Vec<_>>().join("\n  ");
    let any = |test: fn(&Error) -> bool| faults.iter().any(|(_, error)| test(error));
    if any(|error| !matches!(error, Error::Guest(_) | Error::Regression(_))) {
        Err(Error::Input(message))
    } else if any(|error| matches!(error, Error::Guest(_))) {
        Err(Error::Guest(message))
    } else if faults.is_empty() {
        Ok(())
    } else {
        Err(Error::Regression(message))
    }
}
