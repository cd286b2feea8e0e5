//! `check`: runs the cases of `qperf.toml`, compares each with its baseline or with another commit,
//! and writes the results for CI.

use std::fs::File;
use std::io::Write;
use std::num::NonZero;
use std::path::{self, Path, PathBuf};

use qperf_analyzer::internal::compare::BenchmarkTable;
use qperf_analyzer::internal::run::Commit;
use qperf_analyzer::internal::text::{grouped, printable};

use super::cases::CaseFlags;
use super::report::{
    case_result, figures, passes, remarks, remove_diff, show_comparison, totals, write_diff,
};
use crate::cli::terminal::Terminal;
use crate::error::Error;
use crate::gate::{
    self, Against, CI_FILES, CaseResult, CheckedCase, DROPPED_SUFFIX, Results, Settings, Verdict,
};
use crate::git::{Repository, checked_out};
use crate::job::Config;
use crate::store::{RunFolder, Store};
use crate::supervise::Observer;

/// A line of a commit's message that starts with this word names cases to accept.
const ACCEPT_TRAILER: &str = "Qperf-Accept";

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
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    shard: Option<(usize, usize)>,
    /// Run nothing, and make one verdict of the jobs' results in this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["base", "save_baseline", "baselines", "jobs", "shard", "schedules"])]
    merge: Option<PathBuf>,
    /// Where the runs and the summaries go [default: target/qperf/check]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Gives the job's index, from 0, and the number of jobs.
fn parse_shard(text: &str) -> Result<(usize, usize), &'static str> {
    match text.split_once('/').map(|(number, count)| (number.parse(), count.parse())) {
        Some((Ok(number @ 1..), Ok(count))) if number <= count => Ok((number - 1, count)),
        _ => Err("write the job's number, from 1, and the number of jobs, such as 2/3"),
    }
}

impl Check {
    pub fn run(mut self) -> Result<(), Error> {
        let terminal = &mut Terminal::new(true);
        // GitHub shows this file on the job's page.
        let step_summary =
            std::env::var_os("GITHUB_STEP_SUMMARY").and_then(|it| path::absolute(it).ok());
        let typed = [&mut self.out, &mut self.baselines, &mut self.merge];
        self.cases.enter_project(typed.into_iter().flatten())?;
        // The jobs' results are read first, since `out` may hold one of them.
        let jobs = self.merge.as_deref().map(|folder| (gate::read_job_results(folder), folder));
        let out = self.out.clone().unwrap_or_else(|| Store::default().checks());
        // The last check's results are deleted first, so that they cannot pass for this check's.
        let mut folder = RunFolder::lock(&out)?;
        folder.remove(|name| CI_FILES.iter().any(|&(file, _)| file == name))?;

        let mut results =
            Results { commit: checked_out(), merged: jobs.is_some(), ..Results::default() };
        let outcome = self.cases.read().and_then(|config| match jobs {
            Some((jobs, folder)) => {
                gate::merge(jobs?, folder, &self.cases.select(&config)?, &mut results)
                    .inspect(|()| _ = show_table(&results.cases, terminal))
            }
            None => self.check(&config, &out, &mut results, terminal),
        });
        for warning in &results.warnings {
            terminal.message(&format!("note: {}", printable(warning)));
        }
        let line =
            |it: &CaseResult| format!("case {}: {}\n", printable(&it.name), it.verdict_text());
        match &outcome {
            Ok(()) => terminal.print(&String::from_iter(results.cases.iter().map(line))),
            Err(error) => results.cases.push(CaseResult::failed("check", error)),
        }
        for (name, writer) in CI_FILES {
            folder.write(name, writer(&results).as_bytes())?;
        }
        if !self.save_baseline
            && let Some(path) = &step_summary
        {
            let file = File::options().create(true).append(true).open(path);
            let written = file.and_then(|mut it| it.write_all(gate::summary(&results).as_bytes()));
            written.map_err(Error::file("write", path))?;
        }
        outcome.and_then(|()| gate::conclude(&results.cases))
    }

    /// Fails only if no case can be judged. The failure of a single case goes into `results`.
    fn check(
        &self,
        config: &Config,
        out: &Path,
        results: &mut Results,
        terminal: &mut Terminal,
    ) -> Result<(), Error> {
        let (shard, shards) = self.shard.unwrap_or((0, 1));
        let cases =
            Vec::from_iter(self.cases.select(config)?.into_iter().skip(shard).step_by(shards));
        cases.iter().try_for_each(|case| remove_diff(&out.join(&case.name)))?;
        let mut accepted = self.accept.clone();
        let against = if let Some(revision) = &self.base {
            let repository = Repository::find()?;
            let named = repository.resolve(revision)?;
            // Against `revision` itself, the change would seem to revert its commits since the fork.
            let base = Commit { id: repository.fork_point(revision, &named)?, dirty: false };
            if base.id != named {
                let reason = format!("HEAD lacks some commits of {revision}");
                let warning = format!("{reason}, so the base is {base}, where the two diverge");
                results.warnings.push(warning);
            }
            for (name, id) in repository.trailers(ACCEPT_TRAILER, &base.id)? {
                let unknown =
                    config.named(&name).first().map_or(", which is no case of this config", |_| "");
                results.warnings.push(format!("commit {id:.10} accepts {name}{unknown}"));
                accepted.push(name);
            }
            results.base = Some(base.clone());
            Against::Commit(repository, base)
        } else {
            let folder = self.baselines.as_ref().unwrap_or(&config.baselines);
            Against::Baselines { folder, is_to_save: self.save_baseline }
        };
        let (schedules, jobs) = (self.cases.schedules, self.jobs.get());
        let mut check = gate::Check {
            against: &against,
            config,
            config_path: self.cases.config_path(),
            cases,
            is_first_job: self.cases.case.is_empty() && shard == 0,
            accepted,
            settings: Settings { schedules, jobs, uses_cache: !self.no_cache },
            commit: results.commit.clone(),
            out,
        };
        let mut all = check.run(terminal)?;
        results.cases.extend(all.iter_mut().map(|checked| self.result(checked)));
        let table = show_table(&results.cases, terminal);
        for (checked, result) in all.iter_mut().zip(&mut results.cases) {
            if let Err(error) = show(checked, result, &table, out, terminal) {
                *result = CaseResult::failed(&checked.name, &error);
            }
        }
        results.commit = check.commit;
        Ok(())
    }

    fn result(&self, checked: &mut CheckedCase) -> CaseResult {
        let CheckedCase { name, measurement, assessment, is_in_matrix, .. } = checked;
        let case = name.trim_end_matches(DROPPED_SUFFIX);
        let how = match self.base {
            Some(_) => {
                &format!("end a commit's message with the trailer \"{ACCEPT_TRAILER}: {case}\"")
            }
            None => "save the baseline again",
        };
        let mut result = case_result(assessment, Some(&format!("{how}, or pass --accept {case}")));
        if self.save_baseline && result.class().is_none() {
            result.verdict = Verdict::Saved;
        }
        if let Some(run) = measurement {
            (result.totals, result.figures) = (totals(name, run), figures(assessment, run));
            result.benchmarks = assessment
                .benchmark_cells(run, *is_in_matrix || run.events[0].main().units.is_some());
            let compared = assessment.comparison.iter_mut().filter(|it| !it.benchmarks.is_empty());
            compared.for_each(|it| it.benchmarks.clone_from(&result.benchmarks));
        }
        CaseResult { name: name.clone(), ..result }
    }
}

fn show_table(cases: &[CaseResult], terminal: &mut Terminal) -> BenchmarkTable {
    let table = gate::benchmark_table(cases);
    if !table.rows.is_empty() {
        terminal.print(&format!("\n{}\n", table.terminal(Some(gate::RESULTS_FILE)).trim_end()));
    }
    table
}

/// Prints a case's figures, and writes its diff into its run folder.
fn show(
    CheckedCase { name, measurement, assessment, .. }: &mut CheckedCase,
    result: &CaseResult,
    table: &BenchmarkTable,
    out: &Path,
    terminal: &mut Terminal,
) -> Result<(), Error> {
    let folder = &out.join(&name);
    terminal.print(&format!("\ncase {name}\n"));
    if let Some(comparison) = &mut assessment.comparison {
        comparison.all_targets = (table.targets.len() > 1).then(|| (table.clone(), name.clone()));
        write_diff(comparison, Some(folder), &mut RunFolder::lock(folder)?)?;
        show_comparison(terminal, comparison, folder);
    } else if let Some(event) = measurement.as_ref().map(|it| &it.events[0]) {
        let total = grouped(event.main().total.mean());
        terminal.print(&format!("{} {total}\n", event.main_phase()));
    }
    passes(assessment).iter().for_each(|it| terminal.print(&format!("{it}.\n")));
    remarks(assessment).iter().for_each(|it| terminal.message(&format!("note: {it}")));
    result.accepted.iter().for_each(|it| terminal.message(&format!("accepted: {it}")));
    Ok(())
}
