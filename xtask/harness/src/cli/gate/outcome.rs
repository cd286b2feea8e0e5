//! Turns an assessment into what people read: a diff, lines for the terminal, and a case's result.

use std::path::Path;

use qperf_analyzer::internal::compare::{
    Change, Comparison, DIFF_NAMES, EventChange, JudgedLimit, Key, Measurement, diff_files,
};
use qperf_analyzer::internal::text::{grouped, printable, prose};

use super::words::Words;
use crate::cli::terminal::Terminal;
use crate::error::{Class, Error};
use crate::gate::{
    Assessment, CaseResult, Failure, FigureResult, Finding, Ruling, Terms, Test, Total, Variation,
    Verdict, fitness,
};
use crate::store::RunFolder;

const CAUSES_SHOWN: usize = 5;

/// An assessment in words.
pub struct Outcome {
    pub comparison: Option<Comparison>,
    /// The findings that bar nothing.
    pub notes: Vec<String>,
    /// It lacks its name and its totals.
    pub result: CaseResult,
}

/// Compares two sides with no limit. What would bar a verdict is then a warning.
pub fn compare(
    base: &Measurement,
    new: &Measurement,
    normalize: bool,
) -> Result<Comparison, Error> {
    let mut comparison = Comparison::new(base, new, normalize)?;
    let mut findings = fitness(Some(base), new);
    if findings.iter().all(|finding| finding.class().is_none()) {
        findings = Assessment::new(Some(base), new, Terms::Growth(f64::MAX)).findings;
    }
    findings.retain(|it| {
        !matches!(it, Finding::NotInBaseline(_) | Finding::Unmeasured(Variation::Timing))
    });
    comparison.warnings.extend(findings.iter().map(|finding| Words::default().fact(finding)));
    Ok(comparison)
}

impl Outcome {
    /// `accept` says how to accept the case, where that can be done.
    pub fn new(
        mut assessment: Assessment,
        new: Option<&Measurement>,
        accept: Option<String>,
    ) -> Self {
        let words = Words {
            first_event: new.map_or("", |it| it.events[0].name()).into(),
            carriers: new
                .iter()
                .flat_map(|it| &it.carriers)
                .flat_map(|it| it.functions.clone())
                .collect(),
            accept: accept.filter(|_| !assessment.is_accepted),
        };
        let (mut result, mut notes) = (CaseResult::default(), Vec::new());
        let (mut limits, mut obstacles) = (Vec::new(), Vec::new());
        let mut add_test = |subject: String, failure: Option<Failure>, is_accepted: bool| {
            // Test reports drop all but one test of a name.
            let mut names =
                (1..).map(|it| if it == 1 { subject.clone() } else { format!("{subject} #{it}") });
            let name = names.find(|name| result.tests.iter().all(|test| test.name != *name));
            result
                .accepted
                .extend(failure.iter().filter(|_| is_accepted).map(|it| it.message.clone()));
            result.tests.push(Test {
                name: name.unwrap_or_default(),
                failure: failure.filter(|_| !is_accepted),
            });
        };
        for judgement in &assessment.judgements {
            let (text, class) = (words.judgement(judgement), judgement.ruling.class());
            limits.push(JudgedLimit {
                words: text.clone(),
                is_broken: class == Some(Class::Regression),
            });
            let hint = words
                .or_accept(judgement.can_be_accepted() && judgement.ruling != Ruling::TooCoarse);
            obstacles.extend((class == Some(Class::Failure)).then(|| text.clone()));
            let failure = class.map(|class| Failure { class, message: text + &hint });
            add_test(
                words.name(&judgement.held.key),
                failure,
                assessment.is_accepted && judgement.can_be_accepted(),
            );
        }
        for finding in &assessment.findings {
            let Some(class) = finding.class() else {
                notes.push(words.fact(finding));
                continue;
            };
            obstacles.push(words.fact(finding));
            let failure = Failure { class, message: words.finding(finding) };
            add_test(
                "run".into(),
                Some(failure),
                assessment.is_accepted && finding.can_be_accepted(),
            );
        }
        let is_new = assessment.findings.iter().any(|it| matches!(it, Finding::NewCase(_)));
        result.verdict = match result.class() {
            Some(Class::Regression) => Verdict::Regressed,
            Some(_) => Verdict::Error,
            None if is_new => Verdict::New,
            None => Verdict::Passed,
        };
        result.figures = new.map(|new| figures(&assessment, new, &words)).unwrap_or_default();
        if assessment.comparison.is_some() {
            let fresh = assessment
                .judgements
                .iter()
                .filter(|it| it.is_new && result.verdict != Verdict::Error);
            notes.extend(fresh.map(|it| {
                format!("{} is new, so only `min` and `max` hold it", words.name(&it.held.key))
            }));
        }

        // The diff's own Markdown has its broken limits and its warnings.
        let paragraph = |text: &String| {
            String::from_iter(text.lines().map(|it| prose(it.trim()) + "  \n")) + "\n"
        };
        if let Some(comparison) = &mut assessment.comparison {
            let is_plain = result.verdict != Verdict::Error && result.accepted.is_empty();
            let (first, rest) = result.words().split_at(1);
            comparison.ruling =
                (!is_plain).then(|| (first.to_uppercase() + rest, result.class().is_some()));
            comparison.limits = limits;
            result.markdown = comparison.markdown() + "\n";
            comparison.warnings.extend(obstacles.iter().cloned());
        } else {
            result.markdown = String::from_iter(limits.iter().map(|it| paragraph(&it.words)));
        }
        let how = result
            .tests
            .iter()
            .flat_map(|it| &it.failure)
            .any(|it| it.message.ends_with(&words.or_accept(true)));
        let how = (how && words.accept.is_some())
            .then(|| words.or_accept(true).trim().replacen('t', "T", 1) + ".");
        result.markdown.insert_str(0, &String::from_iter(obstacles.iter().map(paragraph)));
        result.markdown.extend(
            notes.iter().map(|it| format!("> {}.\n\n", prose(it))).chain(how.iter().map(paragraph)),
        );
        Self { comparison: assessment.comparison, notes, result }
    }
}

/// Each figure that has a limit, then each other total and metric.
fn figures(assessment: &Assessment, new: &Measurement, words: &Words) -> Vec<FigureResult> {
    let judged =
        assessment.judgements.iter().map(|it| (it.held.key.clone(), it.change, !it.is_new));
    let compared = |key: Key| {
        let alone = Change::between(new.figure(&key)?, new.figure(&key)?);
        let change = assessment.comparison.as_ref().and_then(|it| it.change(&key));
        Some((key, change.unwrap_or(alone), change.is_some()))
    };
    let mut figures = Vec::<FigureResult>::new();
    for (key, change, has_base) in judged.chain(new.headline_keys().filter_map(compared)) {
        let (name, Change { new, error, .. }) = (words.name(&key), change);
        let (base, change) = has_base.then_some((change.base, change.delta() as i64)).unzip();
        if figures.iter().all(|it| (&it.name, it.new) != (&name, new)) {
            figures.push(FigureResult { name, base, new, change, error });
        }
    }
    figures
}

/// The first event goes unnamed, so that its history goes on when a case gains an event.
pub fn totals(case: &str, run: &Measurement) -> Vec<Total> {
    let total = |key: Key| {
        let (name, unit) = match &key {
            Key::Total { event, phase } => {
                let unit = &run.event(Some(event)).ok()?.method.as_ref()?.unit;
                let is_first = event == run.events[0].name();
                (if is_first { phase.clone() } else { format!("{event}/{phase}") }, unit.as_str())
            }
            Key::Metric(name) => (format!("metric/{name}"), "count"),
            _ => return None,
        };
        Some(Total {
            name: format!("{case}/{name}"),
            unit: unit.into(),
            value: run.figure(&key)?.value,
        })
    };
    run.headline_keys().filter_map(total).collect()
}

/// `run` is the new side's folder, if it has one.
pub fn write_diff(
    comparison: &mut Comparison,
    run: Option<&Path>,
    folder: &mut RunFolder,
) -> Result<(), Error> {
    folder.ensure_free(&DIFF_NAMES.map(String::from))?;
    comparison.is_beside_run = run == Some(folder.path());
    let mut files = DIFF_NAMES.into_iter().zip(diff_files(comparison));
    files.try_for_each(|(name, content)| folder.write(name, content.as_bytes()))
}

pub fn show_comparison(terminal: &mut Terminal, comparison: &Comparison, folder: &Path) {
    let mut text = String::from_iter(comparison.schedules_note().map(|note| note + "\n"));
    for event in &comparison.events {
        if comparison.events.len() > 1 {
            text += &format!("event {}\n", printable(&event.name));
        }
        text += &table(event);
    }
    let timed = comparison.moved_timed().into_iter().take(CAUSES_SHOWN);
    let timed = String::from_iter(
        timed.map(|(name, it)| format!("{:>26}  {}\n", it.describe(), printable(&name))),
    );
    let gap = if timed.is_empty() { "" } else { "\n" };
    terminal.print(&format!("{text}{timed}{gap}{}\n", folder.join("diff.md").display()));
}

/// The phases' totals, then the largest causes.
fn table(event: &EventChange) -> String {
    let mut text = format!("{:<9}{:>16}{:>16}  change\n", "phase", "base", "new");
    for phase in &event.phases {
        let (name, base, new) = (&phase.name, grouped(phase.total.base), grouped(phase.total.new));
        text += &format!("{name:<9}{base:>16}{new:>16}  {}\n", phase.total.describe_with_doubt());
    }
    let (causes, _) = event.main().causes(CAUSES_SHOWN);
    text += if causes.is_empty() { "" } else { "\n" };
    for function in causes {
        text += &format!("{:>26}  {}\n", function.own.describe(), function.name);
    }
    text + "\n"
}
