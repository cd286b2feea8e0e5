//! `bisect`: finds the first commit that breaks a limit.

use std::path::PathBuf;

use itertools::Itertools;
use qperf_analyzer::internal::compare::{Comparison, Key};
use qperf_analyzer::internal::text::printable;

use super::cases::CaseFlags;
use super::report::{case_result, compare, remove_diff, write_diff};
use crate::cli::terminal::Terminal;
use crate::error::{Class, Error, GitError};
use crate::gate::{Assessment, Bisection, Bisector, Settings};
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
        let (schedules, uses_cache) = (self.cases.schedules, !self.no_cache);
        let bisector = &mut Bisector {
            workspace: Workspace::open(&repository, &cases)?,
            config_path: self.cases.config_path(),
            settings: Settings { schedules, jobs: 1, uses_cache },
            is_incremental: self.incremental,
            run: out.join("run"),
            good,
            measured: Default::default(),
            builds: 0,
        };
        let title = |id: &str| repository.facts(id).map(|it| format!("{id:.10} {}", it.subject));

        let case = self.first_broken_case(&cases, &bad, bisector, terminal)?;
        let mut bisection = Bisection::new(&path);
        bisection.search(|commit, suspects| {
            terminal.print(&format!("\n{suspects} commits left; trying {}\n", title(commit)?));
            let assessment = bisector.try_commit(commit, &[case], terminal)?.remove(0);
            let is_bad = assessment.is_regression();
            let label = match is_bad {
                Some(true) => "bad",
                Some(false) => "good",
                None => "skipped",
            };
            terminal.print(&format!("{label}: {}\n", first_reason(&assessment)));
            Ok::<_, Error>(is_bad)
        })?;
        RunFolder::lock(&bisector.run)?.discard()?;
        let [culprit] = bisection.suspects()[..] else {
            let titles = bisection.suspects().into_iter().map(title);
            return Err(GitError::Undecided(titles.collect::<Result<_, _>>()?).into());
        };
        let parents = path.iter().find(|line| line[0] == culprit).map_or(&[][..], |it| &it[1..]);
        if parents.len() > 1 {
            terminal.message("note: the commit is a merge; if its branch forked before the good commit, bisect from that fork to look inside it");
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

    /// Tries the good and the bad commit, and gives the first case that regressed between them.
    fn first_broken_case<'a>(
        &self,
        cases: &[&'a Case],
        bad: &str,
        bisector: &mut Bisector,
        terminal: &mut Terminal,
    ) -> Result<&'a Case, Error> {
        let on_good = bisector.try_commit(&bisector.good.clone(), cases, terminal)?;
        let on_bad = bisector.try_commit(bad, cases, terminal)?;
        let (good, bad, mut obstacle) = (self.good.clone(), self.bad.clone(), None);
        for (&case, (before, after)) in cases.iter().zip(on_good.into_iter().zip(on_bad)) {
            let (what, mut assessment) = match (before.is_regression(), after.verdict()) {
                (Some(true), _) => (
                    format!("{good} already breaks a limit, so start from an older commit"),
                    before,
                ),
                (None, _) => (format!("{good} could not be measured"), before),
                (_, Some(Class::Regression)) => {
                    let (name, reason) = (&case.name, first_reason(&after));
                    terminal.print(&format!("{bad} breaks case {name}: {reason}\n"));
                    return Ok(case);
                }
                (_, Some(_)) => (format!("{bad} cannot be judged"), after),
                (_, None) => continue,
            };
            let tests = case_result(&mut assessment, None).tests.into_iter();
            let reasons = tests.filter_map(|test| Some(test.failure?.message)).join("\n  ");
            let message = format!("{what}: {reasons}");
            obstacle.get_or_insert(Error::Verdict { class: Class::Failure, message });
        }
        Err(obstacle.unwrap_or(GitError::NoRegression { good, bad }.into()))
    }
}

/// One line on why a commit is good, bad or skipped.
fn first_reason(assessment: &Assessment) -> String {
    let rulings = assessment.judgements.iter().map(|it| (it.class(), it.to_string()));
    let mut all = rulings.chain(assessment.findings.iter().map(|it| (it.class(), it.to_string())));
    let reason = match assessment.is_regression() {
        Some(true) => all.find(|it| it.0 == Some(Class::Regression)).map(|it| it.1),
        None => all.find(|it| it.0.is_some()).map(|it| it.1),
        Some(false) => assessment.comparison.as_ref().map(|it| it.main().headline()),
    };
    printable(reason.unwrap_or_default().lines().next().unwrap_or_default()).into()
}

/// Describes the first bad commit and writes its diff. Its limits are judged against the good
/// commit, but its diff is against its parent, to show only what the commit itself did.
fn blame(
    culprit: &str,
    parents: &[String],
    case: &Case,
    bisector: &Bisector,
    folder: &mut RunFolder,
) -> Result<String, Error> {
    let is_sound =
        |id: &&String| bisector.assess(id, case).is_some_and(|it| it.is_regression().is_some());
    let parent = parents.iter().find(is_sound).unwrap_or(&bisector.good);
    let [before, after] =
        [parent, culprit].map(|id| bisector.measurement(id, case).expect("it was tried"));
    let mut step = compare(before, after, false)?;
    write_diff(&mut step, None, folder)?;

    let overall = bisector.assess(culprit, case).expect("it was tried");
    let mut broken = overall.judgements.iter().filter(|it| it.class() == Some(Class::Regression));
    let mut text = String::from_iter(broken.clone().map(|it| format!("limit      {it}\n")));
    let key = &broken.next().expect("the culprit breaks a limit").limit.rule.key;
    let benchmark = key.benchmark().and_then(|name| step.first().benchmarks.get(name));
    let changed = benchmark.unwrap_or(step.main());
    let (phase, change) = (&changed.name, changed.headline());
    text += &format!("change     {phase} {change}, against {parent:.10}\n");
    text.extend([&step].into_iter().chain(&overall.comparison).find_map(|it| cause(key, it)));
    Ok(format!("{text}{}\n", folder.path().join("diff.md").display()))
}

/// The function that the limit names, or else the function that changed most, with its callers.
fn cause(key: &Key, comparison: &Comparison) -> Option<String> {
    let phase = match key.event().zip(key.phase()) {
        Some((event, phase)) => comparison.event(event)?.phase(phase)?,
        None => comparison.main(),
    };
    let blamed =
        key.function().or(phase.reasons().first().map(|it| it.callee.unwrap_or(it.function)));
    let named = phase.all_causes().find(|it| blamed == Some(&it.name));
    let function = named.or(phase.all_causes().next())?;
    let path = match phase.call_path(function) {
        Some(callers) => [callers, vec![&function.name]].concat().join(" → "),
        None => "unknown, as too little of the change is on any one path".into(),
    };
    let (name, change) = (printable(&function.name), function.own.describe());
    Some(format!(
        "function   {name}, {change}\ncall path  {}\n{}",
        printable(&path),
        phase.reasons_text()
    ))
}
