//! `bisect`: find the first commit that breaks a limit.

use std::path::PathBuf;

use qperf_analyzer::internal::compare::{Comparison, Key};
use qperf_analyzer::internal::run::Commit;
use qperf_analyzer::internal::text::printable;

use super::cases::CaseFlags;
use super::outcome::{Outcome, compare, write_diff};
use super::publish::remove_diff;
use super::words::Words;
use crate::cli::terminal::Terminal;
use crate::error::{Class, Error, GitError};
use crate::gate::{Assessment, Bisection, Bisector, Judgement, Ruling, Settings};
use crate::git::Repository;
use crate::job::Case;
use crate::sides::Workspace;
use crate::store::{RunFolder, Store};
use crate::supervise::Observer;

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
    /// Run each commit even if its result is cached
    #[arg(long)]
    no_cache: bool,
    /// Where the diff of the commit goes [default: target/qperf/bisect]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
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
        let bisector = &mut Bisector {
            workspace: Workspace::open(&repository, &cases)?,
            config_path: self.cases.config_path(),
            settings: Settings {
                schedules: self.cases.schedules,
                jobs: 1,
                uses_cache: !self.no_cache,
            },
            is_incremental: self.incremental,
            run: out.join("run"),
            good,
            measured: Default::default(),
            builds: 0,
        };
        let title = |id: &str| {
            Ok::<_, GitError>(format!("{} {}", clean(id), repository.facts(id)?.subject))
        };

        let case = self.first_broken_case(&cases, &bad, bisector, terminal)?;
        let mut bisection = Bisection::new(&path);
        bisection.search(|commit, suspects| {
            terminal.print(&format!("\n{suspects} commits left; trying {}\n", title(commit)?));
            let assessment = bisector.assess(commit, &[case], terminal)?.remove(0);
            let is_bad = assessment.is_regression();
            let standing = match is_bad {
                Some(true) => "bad",
                Some(false) => "good",
                None => "skipped",
            };
            terminal.print(&format!(
                "{standing}: {}\n",
                first_reason(assessment, bisector, commit, case)
            ));
            Ok::<_, Error>(is_bad)
        })?;
        RunFolder::lock(&bisector.run)?.discard()?;
        let [culprit] = bisection.suspects()[..] else {
            let titles = bisection.suspects().into_iter().map(title);
            return Err(GitError::Undecided(titles.collect::<Result<_, _>>()?).into());
        };
        let parents = path.iter().find(|line| line[0] == culprit).map_or(&[][..], |it| &it[1..]);
        if parents.len() > 1 {
            terminal.note("note: the commit is a merge; if its branch forked before the good commit, bisect from that fork to look inside it");
        }
        let (name, builds, subject) =
            (&case.name, bisector.builds, repository.facts(culprit)?.subject);
        terminal.print(&format!(
            "\nThe first commit that breaks a limit of case {name}, found in {builds} build(s):\n\
             commit     {culprit} {subject}\n{}",
            blame(culprit, parents, case, bisector, &mut folder)?
        ));
        Ok(())
    }

    fn first_broken_case<'a>(
        &self,
        cases: &[&'a Case],
        bad: &str,
        bisector: &mut Bisector,
        terminal: &mut Terminal,
    ) -> Result<&'a Case, Error> {
        let good = bisector.good.clone();
        let (before, after) =
            (bisector.assess(&good, cases, terminal)?, bisector.assess(bad, cases, terminal)?);
        let mut obstacle = None;
        for (&case, (before, after)) in cases.iter().zip(before.into_iter().zip(after)) {
            let (what, end, assessment) = match (before.is_regression(), after.verdict()) {
                (Some(true), _) => (
                    format!("{} already breaks a limit, so start from an older commit", self.good),
                    &*good,
                    before,
                ),
                (None, _) => (format!("{} could not be measured", self.good), &*good, before),
                (_, Some(Class::Regression)) => {
                    let reason = first_reason(after, bisector, bad, case);
                    terminal.print(&format!("{} breaks case {}: {reason}\n", self.bad, case.name));
                    return Ok(case);
                }
                (_, Some(_)) => (format!("{} cannot be judged", self.bad), bad, after),
                (_, None) => continue,
            };
            let outcome = Outcome::new(assessment, bisector.measurement(end, case), None);
            let reasons =
                outcome.result.tests.into_iter().filter_map(|test| Some(test.failure?.message));
            let message = format!("{what}: {}", Vec::from_iter(reasons).join("\n  "));
            obstacle.get_or_insert(Error::Verdict { class: Class::Failure, message });
        }
        Err(obstacle.unwrap_or(
            GitError::NoRegression { good: self.good.clone(), bad: self.bad.clone() }.into(),
        ))
    }
}

/// One line on what decides a commit's standing.
fn first_reason(assessment: Assessment, bisector: &Bisector, id: &str, case: &Case) -> String {
    let is_good = assessment.is_regression() == Some(false);
    let Outcome { comparison, result, .. } =
        Outcome::new(assessment, bisector.measurement(id, case), None);
    let class = result.class();
    let mut failures = result.tests.into_iter().filter_map(|test| test.failure);
    let reason = failures
        .find(|it| !is_good && (class != Some(Class::Regression) || Some(it.class) == class));
    let reason =
        reason.map(|it| it.message).or(comparison.map(|it| it.main().total.describe_with_doubt()));
    printable(reason.unwrap_or_default().lines().next().unwrap_or_default()).into()
}

/// The limit is judged against the good commit, but the blame is for what the culprit itself did.
fn blame(
    culprit: &str,
    parents: &[String],
    case: &Case,
    bisector: &Bisector,
    folder: &mut RunFolder,
) -> Result<String, Error> {
    let is_sound = |id: &&String| {
        bisector.between(&bisector.good, id, case).is_some_and(|it| it.is_regression().is_some())
    };
    let parent = parents.iter().find(is_sound).unwrap_or(&bisector.good);
    let [before, after] =
        [parent, culprit].map(|id| bisector.measurement(id, case).expect("it was tried"));
    let mut step = compare(before, after, false)?;
    write_diff(&mut step, None, folder)?;

    let overall = bisector.between(&bisector.good, culprit, case).expect("it was tried");
    let words = Words { first_event: after.events[0].name().into(), ..Words::default() };
    let is_broken =
        |it: &&Judgement| matches!(it.ruling, Ruling::Broken | Ruling::BrokenByParts(_));
    let mut broken = overall.judgements.iter().filter(is_broken);
    let mut text =
        String::from_iter(broken.clone().map(|it| format!("limit      {}\n", words.judgement(it))));
    let main = step.main();
    text += &format!(
        "change     {} {}, against {}\n",
        main.name,
        main.total.describe_with_doubt(),
        clean(parent)
    );
    let key = &broken.next().expect("the culprit breaks a limit").held.key;
    text.extend([&step].into_iter().chain(&overall.comparison).find_map(|it| cause(key, it)));
    Ok(format!("{text}{}\n", folder.path().join("diff.md").display()))
}

/// The function that the limit names, or else the one that moved its phase most, with its callers.
fn cause(key: &Key, comparison: &Comparison) -> Option<String> {
    let (phase, named) = match key {
        Key::Total { event, phase } => (comparison.event(event)?.phase(phase)?, None),
        Key::Function { event, phase, name, .. } => {
            (comparison.event(event)?.phase(phase)?, Some(name))
        }
        _ => (comparison.main(), None),
    };
    let named =
        phase.functions.iter().find(|it| Some(&it.name) == named && it.own.is_significant());
    let function = named.or(phase.causes(1).0.first().copied())?;
    let path =
        phase.call_path(function).map(|path| [path, vec![&function.name]].concat().join(" → "));
    let path =
        path.unwrap_or("unknown, as no sample fell in it; a shorter period gives more".into());
    let (name, change) = (printable(&function.name), function.own.describe());
    Some(format!("function   {name}, {change}\ncall path  {}\n", printable(&path)))
}

fn clean(id: &str) -> Commit {
    Commit { id: id.into(), dirty: false }
}
