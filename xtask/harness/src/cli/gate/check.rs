//! `check`: run the configured cases against their baselines, or against another commit.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::text::printable;

use super::base::{self, Base};
use super::cases::{CaseFlags, Shard};
use super::measure::Task;
use super::merge::Parts;
use super::past::{Past, remember};
use super::pool::measure_all;
use super::publish::{Outbox, remove_diff, step_summary};
use super::verdict::judge;
use crate::cli::terminal::Terminal;
use crate::error::Error;
use crate::gate::{CaseResult, Results, Verdict};
use crate::git::{Repository, checked_out};
use crate::job::{Case, Config};
use crate::store::Store;

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    cases: CaseFlags,
    /// Build and run this commit too, and compare with that; REV... is where HEAD forked from REV
    #[arg(long, value_name = "REV", conflicts_with_all = ["save_baseline", "baselines"])]
    base: Option<String>,
    /// Build the base even if its result is cached
    #[arg(long, requires = "base")]
    no_cache: bool,
    /// Write the baselines, and judge nothing
    #[arg(long)]
    save_baseline: bool,
    /// The folder of baselines [default: the config's, or qperf-baselines]
    #[arg(long, value_name = "DIR")]
    baselines: Option<PathBuf>,
    /// Run this many cases at a time
    #[arg(short, long, value_name = "N", default_value = "1")]
    jobs: NonZero<usize>,
    /// Run this job's share of the cases, as job I of N
    #[arg(long, value_name = "I/N", value_parser = Shard::parse)]
    shard: Option<Shard>,
    /// Run nothing, and make one verdict of the jobs' results in this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["base", "save_baseline", "baselines", "jobs", "shard", "schedules"])]
    merge: Option<PathBuf>,
    /// Where the runs and the summaries go [default: target/qperf/check]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Check {
    pub fn run(mut self) -> Result<(), Error> {
        let terminal = &mut Terminal::new(true);
        let step_summary = step_summary().filter(|_| !self.save_baseline);
        let typed = [&mut self.out, &mut self.baselines, &mut self.merge];
        self.cases.enter_project(typed.into_iter().flatten())?;
        // The folder that is about to be cleared may hold one of the parts.
        let parts = self.merge.as_deref().map(Parts::read);
        let out = self.out.clone().unwrap_or_else(|| Store::default().checks());
        let mut outbox = Outbox::open(&out)?;

        let mut results = Results::new(checked_out());
        results.merged = parts.is_some();
        let outcome = self.cases.read().and_then(|config| match parts {
            Some(parts) => parts?.join(&self.cases.select(&config)?, &mut results),
            None => self.check(&config, &out, &mut results, terminal),
        });
        results.cases.extend(outcome.as_ref().err().map(|it| CaseResult::failed("check", it)));
        if results.merged {
            let line =
                |it: &CaseResult| format!("case {}: {}\n", printable(&it.name), it.verdict.words());
            terminal.print(&String::from_iter(results.cases.iter().map(line)));
        }
        terminal.warn(&results.warnings);
        outbox.publish(&results, step_summary.as_deref())?;
        outcome.and_then(|()| results.conclude())
    }

    /// Fails only if no case can be judged. Each case's own fault goes into `results`.
    fn check(
        &self,
        config: &Config,
        out: &Path,
        results: &mut Results,
        terminal: &mut Terminal,
    ) -> Result<(), Error> {
        let all = self.cases.select(config)?;
        let cases = self.shard.into_iter().fold(all, |cases, shard| shard.share(cases));
        cases.iter().try_for_each(|case| remove_diff(&out.join(&case.name)))?;
        let mut ready = Vec::new();
        for (&case, base) in cases.iter().zip(self.bases(config, &cases, out, results, terminal)?) {
            match base {
                Ok(base) => ready.push((case, base)),
                Err(error) => results.cases.push(CaseResult::failed(&case.name, &error)),
            }
        }
        let tasks = Vec::from_iter(ready.iter().map(|&(case, _)| Task {
            case,
            title: format!("case {}", case.name),
            schedules: self.cases.schedules,
            commit: results.commit.clone(),
            surroundings: None,
            out: out.join(&case.name),
        }));
        let repository = Repository::find().ok();
        measure_all(&tasks, self.jobs.get(), terminal, |index, measured, terminal| {
            let ((case, base), out) = (&ready[index], &tasks[index].out);
            let failed = |error| CaseResult::failed(&case.name, &error);
            results.cases.push(measured.map_or_else(failed, |new| {
                let result = judge(case, base, &new, out, terminal).unwrap_or_else(failed);
                // A broken run would show as a gain.
                if let Some(repository) =
                    repository.as_ref().filter(|_| result.verdict != Verdict::Error)
                {
                    remember(repository, &case.name, &new.snapshot, None, terminal);
                }
                result.with_totals(&new.snapshot)
            }));
        });
        results.cases.sort_by_key(|result| cases.iter().position(|case| case.name == result.name));
        Ok(())
    }

    fn bases(
        &self,
        config: &Config,
        cases: &[&Case],
        out: &Path,
        results: &mut Results,
        terminal: &mut Terminal,
    ) -> Result<Vec<Result<Base, Error>>, Error> {
        let Some(revision) = &self.base else {
            let folder = self.baselines.as_ref().unwrap_or(&config.baselines);
            let file = |case: &Case| folder.join(format!("{}.toml", case.name));
            return Ok(cases
                .iter()
                .map(|it| Base::in_file(file(it), self.save_baseline))
                .collect());
        };
        let repository = Repository::find()?;
        let mut past = Past::new(&repository, &self.cases);
        (past.jobs, past.reuses_results) = (self.jobs.get(), !self.no_cache);
        let commit = base::choose(&past, revision, config, results)?;
        Base::at_commit(&mut past, &commit, cases, self.cases.schedules, out, terminal)
    }
}
