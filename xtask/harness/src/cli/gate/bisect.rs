//! `bisect`: find the first commit that breaks a limit.

use std::collections::BTreeMap;
use std::path::PathBuf;

use qperf_analyzer::internal::compare::Snapshot;
use qperf_analyzer::internal::run::Commit;

use super::blame::blame;
use super::cases::CaseFlags;
use super::past::{Past, Wanted, unmeasured};
use super::publish::remove_diff;
use crate::cli::terminal::Terminal;
use crate::error::{Error, GitError, InputError};
use crate::gate::{Bisection, Judged};
use crate::git::Repository;
use crate::job::Case;
use crate::store::{RunFolder, Store};
use crate::supervise::Observer;

/// With one schedule, a commit that only shifts the timer's ticks can seem to be the first bad one.
const SCHEDULES: u32 = 5;

#[derive(clap::Args)]
pub struct Bisect {
    /// The commit against which all others are judged
    good: String,
    /// A later commit that breaks a limit
    bad: String,
    #[command(flatten)]
    cases: CaseFlags,
    /// Build each commit on top of the last one's build; faster, if the build can be trusted to notice every change
    #[arg(long)]
    incremental: bool,
    /// Build each commit even if its result is cached
    #[arg(long)]
    no_cache: bool,
    /// Where the diff of the commit goes [default: target/qperf/bisect]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// The search, once it has a case that is good at one end and bad at the other.
struct Search<'a> {
    trial: Trial<'a>,
    good: String,
    /// By commit.
    measured: BTreeMap<String, Snapshot>,
}

/// A case, and the number of schedules if that is not its own.
type Trial<'a> = (&'a Case, Option<u32>);

struct Bench<'a> {
    past: Past<'a>,
    /// Holds the run of the last commit that was built.
    run: PathBuf,
    terminal: &'a mut Terminal,
}

impl Bisect {
    pub fn run(mut self) -> Result<(), Error> {
        let terminal = &mut Terminal::new(true);
        self.cases.enter_project(&mut self.out)?;
        let (config, repository) = (self.cases.read()?, Repository::find()?);
        let cases = self.cases.select(&config)?;
        let (good, bad) = (repository.resolve(&self.good)?, repository.resolve(&self.bad)?);
        let path = repository.path(&good, &bad)?;
        if path.is_empty() {
            return Err(GitError::NotAncestor { good: self.good, bad: self.bad }.into());
        }
        let out = self.out.clone().unwrap_or_else(|| Store::default().named("bisect"));
        remove_diff(&out)?;
        let mut folder = RunFolder::lock(&out)?;
        let mut past = Past::new(&repository, &self.cases);
        (past.keeps_builds, past.reuses_results) = (self.incremental, !self.no_cache);
        let bench = &mut Bench { past, run: out.join("run"), terminal };

        let mut search = self.first_broken_case(&cases, [&good, &bad], bench)?;
        let mut bisection = Bisection::new(&path);
        bisection.search(|commit, suspects| search.try_commit(commit, suspects, bench))?;
        RunFolder::lock(&bench.run)?.discard()?;
        let [culprit] = bisection.suspects()[..] else {
            let titles = bisection.suspects().into_iter().map(|id| bench.title(id));
            return Err(GitError::Undecided(titles.collect::<Result<_, _>>()?).into());
        };
        let parents = path.iter().find(|line| line[0] == culprit).map_or(&[][..], |it| &it[1..]);
        search.conclude(culprit, parents, &mut folder, bench)
    }

    fn first_broken_case<'a>(
        &self,
        cases: &[&'a Case],
        [good, bad]: [&str; 2],
        bench: &mut Bench,
    ) -> Result<Search<'a>, Error> {
        let is_open = |case: &Case| {
            self.cases.schedules.is_none() && case.flags.sampling.leaves_schedules_open()
        };
        let trial = |&case| (case, self.cases.schedules.or(is_open(case).then_some(SCHEDULES)));
        let mut trials = Vec::from_iter(cases.iter().map(trial));
        let mut before = bench.measure(good, &trials)?;
        for ((case, schedules), before) in trials.iter_mut().zip(&mut before) {
            // A guest that no schedule moves needs only one.
            if is_open(case) && before.as_mut().is_ok_and(Snapshot::drop_equal_schedules) {
                *schedules = None;
            }
        }
        let after = bench.measure(bad, &trials)?;
        let mut first_error = None;
        for (trial @ (case, _), (before, after)) in
            trials.into_iter().zip(before.into_iter().zip(after))
        {
            let search = before.and_then(|before| {
                if let Some(breach) = Judged::without_base(&before, &case.limits)
                    .ok()
                    .and_then(|judged| judged.breaches().pop())
                {
                    return Err(GitError::BadFromStart { good: self.good.clone(), breach }.into());
                }
                let measured = [(good.into(), before), (bad.into(), after?)].into();
                let search = Search { trial, good: good.into(), measured };
                Ok((search.judge(bad)?.breaches(), search))
            });
            match search {
                Ok((breaches, search)) if !breaches.is_empty() => {
                    let (name, breaches) = (&case.name, breaches.join("\n  "));
                    bench.terminal.print(&format!("{} breaks case {name}: {breaches}\n", self.bad));
                    return Ok(search);
                }
                Ok(_) => {}
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        let (good, bad) = (self.good.clone(), self.bad.clone());
        Err(first_error.unwrap_or(GitError::NoRegression { good, bad }.into()))
    }
}

impl Search<'_> {
    fn judge(&self, commit: &str) -> Result<Judged, Error> {
        Judged::against_commit(
            &self.measured[&self.good],
            &self.measured[commit],
            &self.trial.0.limits,
        )
    }

    /// Whether the commit is bad, or `None` if it cannot be judged.
    fn try_commit(
        &mut self,
        commit: &str,
        suspects: usize,
        bench: &mut Bench,
    ) -> Result<Option<bool>, Error> {
        let title = bench.title(commit)?;
        bench.terminal.print(&format!("\n{suspects} commits left; trying {title}\n"));
        let judged = bench.measure(commit, &[self.trial])?.remove(0).and_then(|snapshot| {
            self.measured.insert(commit.into(), snapshot);
            self.judge(commit)
        });
        let (verdict, words) = match judged {
            Ok(judged) => match judged.breaches().first() {
                Some(breach) => (Some(true), format!("bad: {breach}")),
                None => (
                    Some(false),
                    format!("good: {}", judged.comparison.main().total.describe_with_doubt()),
                ),
            },
            Err(error) => {
                self.measured.remove(commit);
                let error = error.to_string();
                (None, format!("skipped: {}", error.lines().next().unwrap_or_default()))
            }
        };
        bench.terminal.print(&format!("{words}\n"));
        Ok(verdict)
    }

    /// The limit is judged against the good commit, but the blame is for what this commit did.
    fn conclude(
        &self,
        culprit: &str,
        parents: &[String],
        folder: &mut RunFolder,
        bench: &mut Bench,
    ) -> Result<(), Error> {
        let overall = self.judge(culprit)?;
        let parent =
            parents.iter().find(|&id| self.measured.contains_key(id)).unwrap_or(&self.good);
        let mut step = Judged::new(&self.measured[parent], &self.measured[culprit], false, &[])?;
        step.write(folder)?;

        let subject = bench.past.repository.facts(culprit)?.subject;
        let mut text = format!(
            "\nThe first commit that breaks a limit of case {}, found in {} build(s):\n\
             commit     {culprit} {subject}\n",
            self.trial.0.name, bench.past.builds
        );
        let broken = Vec::from_iter(overall.judgements.iter().filter(|it| it.is_broken));
        text.extend(broken.iter().map(|it| format!("limit      {}\n", it.describe())));
        let (before, change) = (clean(parent), step.comparison.main());
        text += &format!(
            "change     {} {}, against {before}\n",
            change.name,
            change.total.describe_with_doubt()
        );
        text.extend(
            broken
                .first()
                .and_then(|it| blame(it, &step.comparison).or(blame(it, &overall.comparison))),
        );
        bench.terminal.warn(&overall.comparison.warnings);
        if parents.len() > 1 {
            bench.terminal.warn(&["the commit is a merge; if its branch forked before the good commit, bisect from that fork to look inside it".into()]);
        }
        bench.terminal.print(&format!("{text}{}\n", folder.path().join("diff.md").display()));
        Ok(())
    }
}

impl Bench<'_> {
    /// Fails as a whole only if the search cannot go on.
    fn measure(
        &mut self,
        id: &str,
        trials: &[Trial],
    ) -> Result<Vec<Result<Snapshot, Error>>, Error> {
        let commit = clean(id);
        let config = self.past.config_at(&commit);
        let wanted = Vec::from_iter(trials.iter().map(|&(case, schedules)| Wanted {
            case,
            schedules,
            earlier: config.as_ref().and_then(|config| config.counterpart(case)),
            out: self.run.clone(),
        }));
        let outcomes = self.past.measure(&commit, &wanted, self.terminal);
        if self.terminal.is_interrupted() {
            return Err(InputError::Interrupted.into());
        }
        let explain = |error| unmeasured(&commit, error);
        Ok(outcomes?.into_iter().map(|it| it.map(|it| it.snapshot).map_err(explain)).collect())
    }

    fn title(&self, id: &str) -> Result<String, GitError> {
        Ok(format!("{} {}", clean(id), self.past.repository.facts(id)?.subject))
    }
}

fn clean(id: &str) -> Commit {
    Commit { id: id.into(), dirty: false }
}
