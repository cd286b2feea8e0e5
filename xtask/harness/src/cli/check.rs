//! `perf check`: run the configured cases against their baselines.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::compare::Snapshot;
use qperf_analyzer::internal::run::find_event;
use qperf_analyzer::internal::text::nearest;

use super::diff;
use super::reruns::Reruns;
use super::terminal::Terminal;
use crate::error::{Error, GuestError, InputError};
use crate::gate::{CI_FILES, CaseResult, Judged, on_each_total, save_baseline, summary};
use crate::job::{CONFIG_FILE, Case, Config, RecordFlags, Sources, schedule_count};
use crate::record::Recorder;
use crate::store::{RunFolder, Store};
use crate::supervise::Observer;

/// The limit on each event of a case that states none.
const DEFAULT_PERCENT: f64 = 0.1;
const UNMEASURED: &str = "the run has several vCPUs and one schedule, so its error is not measured: \
    unrelated code can shift their turns, and with those the figures; set schedules = 10";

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
    /// Run each case under N schedules, whose spread is its error [default: the config's, or 1]
    #[arg(long, value_name = "N", value_parser = schedule_count())]
    schedules: Option<u32>,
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
        let config = Config::read(&self.config, &defaults)?;
        let cases = self.select(&config)?;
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

    fn select<'a>(&self, config: &'a Config) -> Result<Vec<&'a Case>, InputError> {
        if config.cases.is_empty() {
            return Err(InputError::NoCases(self.config.clone()));
        }
        if let Some(wanted) = self.case.iter().find(|wanted| config.case(wanted).is_none()) {
            let near = Some(nearest(wanted, config.case_names())).filter(|near| !near.is_empty());
            let near = near.unwrap_or(config.case_names()).into_iter().map(String::from).collect();
            return Err(InputError::UnknownCase {
                config: self.config.clone(),
                wanted: wanted.clone(),
                near,
            });
        }
        let is_chosen = |case: &&Case| self.case.is_empty() || self.case.contains(&case.name);
        Ok(config.cases.iter().filter(is_chosen).collect())
    }

    fn check(
        &self,
        case: &Case,
        baseline: &Path,
        out: &Path,
        terminal: &mut Terminal,
        measured: &mut Option<Snapshot>,
    ) -> Result<Option<Judged>, Error> {
        if terminal.is_interrupted() {
            return Err(InputError::Interrupted.into());
        }
        if !self.save_baseline && !baseline.exists() {
            return Err(InputError::NoBaseline(baseline.into()).into());
        }
        let base = (!self.save_baseline).then(|| Snapshot::read_baseline(baseline)).transpose()?;
        let mut typed = RecordFlags::default();
        typed.sampling.schedules = self.schedules;
        let job = Sources { typed, case: Some(case), ..Sources::default() }.into_job()?;
        for event in case.limits.iter().filter_map(|limit| limit.event.as_ref()) {
            find_event(event, &job.sampling.event_names())?;
        }
        let recorder = &Recorder::prepare(&job)?;
        let mut recorded = recorder.record(out, &Store::default(), terminal)?;
        recorded.run.compared_with = job.options.comparison_flags();
        recorded.run.save()?;
        let profile = recorded.report(&job.options)?;
        terminal.warn(profile.warnings());
        recorded.verdict(&profile)?;
        let new =
            Reruns { recorder, first: &mut recorded, profile: &profile, terminal }.schedules()?;
        if new.schedules() < job.sampling.schedules {
            return Err(InputError::Interrupted.into());
        }
        if let Some(flaw) = &new.flaw {
            return Err(GuestError::NotWhole(flaw.clone()).into());
        }
        let new = measured.insert(new);

        let schedules = new.schedules().max(base.as_ref().map_or(1, Snapshot::schedules));
        let is_unmeasured =
            job.sampling.deterministic && schedules == 1 && recorded.run.has_several_vcpus();
        let unmeasured = is_unmeasured.then(|| UNMEASURED.to_owned());
        let Some(base) = base else {
            terminal.warn(unmeasured.or(new.unshifted_warning()).as_slice());
            save_baseline(new, &case.limits, baseline)?;
            terminal.print(&format!("saved {}\n", baseline.display()));
            return Ok(None);
        };
        let default = on_each_total(new, DEFAULT_PERCENT);
        let limits = if case.limits.is_empty() { &default } else { &case.limits };
        let mut judged = Judged::new(&base, new, false, limits)?;
        judged.comparison.warnings.extend(unmeasured);
        judged.write(&mut recorded.folder)?;
        diff::show(terminal, &judged, out);
        Ok(Some(judged))
    }
}

/// One error for all cases, with a line for each fault.
fn conclude(results: Vec<CaseResult>) -> Result<(), Error> {
    let mut faults = Vec::new();
    for CaseResult { name, outcome, .. } in results {
        let regression = |breach| Error::Regression(vec![breach]);
        let errors = match outcome {
            Ok(judged) => judged.iter().flat_map(Judged::breaches).map(regression).collect(),
            Err(error) => vec![error],
        };
        faults.extend(errors.into_iter().map(|error| (name.clone(), error)));
    }
    if faults.is_empty() { Ok(()) } else { Err(Error::Cases(faults)) }
}
