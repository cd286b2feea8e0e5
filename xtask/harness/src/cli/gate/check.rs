//! `check`: run the configured cases against their baselines, or against another commit.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::run::Commit;
use qperf_analyzer::internal::text::{grouped, printable};

use super::cases::{CaseFlags, Shard};
use super::outcome::{Outcome, show_comparison, totals, write_diff};
use super::publish::{Outbox, remove_diff, step_summary};
use crate::cli::terminal::Terminal;
use crate::error::Error;
use crate::gate::{
    self, ACCEPT_TRAILER, Against, CaseResult, Parts, Results, Settings, Tried, Verdict,
};
use crate::git::{Repository, checked_out};
use crate::job::Config;
use crate::store::{RunFolder, Store};
use crate::supervise::Observer;

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    cases: CaseFlags,
    /// Build and run this commit too, or the one at which HEAD forked from it, and compare with that
    #[arg(long, value_name = "REV", conflicts_with_all = ["save_baseline", "baselines"])]
    base: Option<String>,
    /// Let this case's broken or changed limits, large fall or broken base through; repeatable
    #[arg(long, value_name = "CASE", conflicts_with_all = ["save_baseline", "merge"])]
    accept: Vec<String>,
    /// Build both sides from nothing, and run the base even if its result is cached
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
        results.warnings.iter().for_each(|it| terminal.note(&format!("note: {}", printable(it))));
        let line = |it: &CaseResult| format!("case {}: {}\n", printable(&it.name), it.words());
        if outcome.is_ok() {
            terminal.print(&String::from_iter(results.cases.iter().map(line)));
        }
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
        let mut accepted = self.accept.clone();
        let repository;
        let against = if let Some(revision) = &self.base {
            repository = Repository::find()?;
            let named = repository.resolve(revision)?;
            // Commits that only the base has would count against the change in reverse.
            let base = Commit { id: repository.fork_point(revision, &named)?, dirty: false };
            if base.id != named {
                results.warnings.push(format!("HEAD lacks some commits of {revision}, so the base is {base}, where the two part"));
            }
            for (name, id) in repository.trailers(ACCEPT_TRAILER, &base.id)? {
                let unknown =
                    config.case(&name).map_or(", which is no case of today's config", |_| "");
                results.warnings.push(format!("commit {id:.10} accepts {name}{unknown}"));
                accepted.push(name);
            }
            results.base = Some(base.clone());
            Against::Commit(&repository, base)
        } else {
            let folder = self.baselines.as_ref().unwrap_or(&config.baselines);
            Against::Baselines { folder, is_to_save: self.save_baseline }
        };
        let mut check = gate::Check {
            against,
            config,
            config_path: self.cases.config_path(),
            cases,
            is_first_job: self.cases.case.is_empty() && self.shard.is_none_or(|it| it.index == 0),
            accepted,
            settings: Settings {
                schedules: self.cases.schedules,
                jobs: self.jobs.get(),
                uses_cache: !self.no_cache,
            },
            commit: results.commit.clone(),
            out,
        };
        for tried in check.run(terminal)? {
            let (name, folder) = (tried.name.clone(), out.join(&tried.name));
            let result = self.show(tried, &folder, terminal);
            results.cases.push(result.unwrap_or_else(|error| CaseResult::failed(&name, &error)));
        }
        results.commit = check.commit;
        Ok(())
    }

    /// Prints a case's figures, and writes its diff into its run's `folder`.
    fn show(
        &self,
        tried: Tried,
        folder: &Path,
        terminal: &mut Terminal,
    ) -> Result<CaseResult, Error> {
        let Tried { name, measurement, assessment, .. } = tried;
        let case = name.split('@').next().unwrap_or_default();
        let accept = match self.base {
            Some(_) => format!(
                "end a commit's message with the trailer \"{ACCEPT_TRAILER}: {case}\", or pass --accept {case}"
            ),
            None => format!("save the baseline again, or pass --accept {case}"),
        };
        let Outcome { comparison, notes, mut result } =
            Outcome::new(assessment, measurement.as_ref(), Some(accept));
        terminal.print(&format!("\ncase {name}\n"));
        if let Some(mut comparison) = comparison {
            write_diff(&mut comparison, Some(folder), &mut RunFolder::lock(folder)?)?;
            show_comparison(terminal, &comparison, folder);
        } else if let Some(event) = measurement.as_ref().map(|it| &it.events[0]) {
            terminal.print(&format!(
                "{} {}\n",
                event.main_phase(),
                grouped(event.main().total.mean())
            ));
        }
        let accepted = result.accepted.iter().map(|it| format!("accepted: {it}"));
        notes
            .iter()
            .map(|it| format!("note: {it}"))
            .chain(accepted)
            .for_each(|it| terminal.note(&it));
        if self.save_baseline && result.class().is_none() {
            result.verdict = Verdict::Saved;
        }
        result.totals = measurement.iter().flat_map(|it| totals(&name, it)).collect();
        Ok(CaseResult { name, ..result })
    }
}
