//! Finds where two runs diverge, names the functions there, and describes the result. The runs are
//! compared step by step, where a *step* is a sample or a mark.

use std::collections::BTreeSet;

use qperf_format::address::Location;
use serde::Serialize;

use super::cause::{Cause, Evidence};
use super::consoles::{Line, first_difference, line_holding};
use super::search::DivergencePoint;
use super::steps::{Step, sample_steps};
use crate::model::Name;
use crate::query::Profile;
use crate::raw::Place;
use crate::run::{CONSOLE_FILE, RECORDING_FILE, Run};
use crate::support::{Error, grouped, printable};
use crate::window::Phase;

const FUNCTIONS_SHOWN: usize = 3;

/// A run that has ended, and its profile.
type Side<'a> = (&'a Run, &'a Profile);

/// Where two runs of one job first differ.
#[derive(Clone, Debug, Serialize)]
pub struct Divergence {
    /// The phase of the last sample that agreed, if the run has phases.
    phase: Option<&'static str>,
    /// The last console line that was begun by then.
    console_line: Option<Line>,
    last_agreed: Option<NamedStep>,
    /// In each run, the first sample after the runs diverged. A run that ended before has none.
    first_after: [Option<NamedStep>; 2],
    /// In each run, the first console line that differs, which may come much later.
    differing_lines: [Option<Line>; 2],
    /// The possible causes, the likeliest first.
    causes: Vec<Cause>,
    #[serde(skip)]
    point: DivergencePoint,
}

/// A [`Step`] with the names of its functions.
#[derive(Clone, Debug, Serialize)]
struct NamedStep {
    /// How many instructions had run by then, if instructions were counted.
    instructions: Option<u64>,
    cpu: Option<u32>,
    /// The innermost function, then its nearest callers.
    functions: Vec<String>,
}

impl Divergence {
    /// Compares two runs. Gives `None` if their steps, consoles and instruction counts all agree.
    pub fn find(sides: [Side; 2]) -> Result<Option<Self>, Error> {
        let [first, other] = sides.map(|(run, _)| run.folder.join(CONSOLE_FILE));
        let difference = first_difference([&first, &other])?;
        let point = earliest_divergence(sides, difference)?;
        let counts =
            sides.map(|(_, profile)| profile.raw().contents.summary.map(|it| it.instructions));
        if difference.is_none() && point.steps_agree() && counts[0] == counts[1] {
            return Ok(None);
        }

        let line = |log, at: Option<u64>| at.map_or(Ok(None), |at| line_holding(log, at));
        let differing_lines = [line(&first, difference)?, line(&other, difference)?];
        let (profile, agreed) = (sides[0].1, point.agreed.as_ref());
        let phase = agreed.map_or(Phase::Boot, |step| profile.window().phase_at(step.moment));
        let evidence = Evidence {
            runs: sides.map(|(run, _)| run),
            point: &point,
            phase,
            texts_differ: differing_lines.iter().all(Option::is_some),
        };
        Ok(Some(Self {
            phase: profile.window().has_workload().then(|| phase.name()),
            console_line: line(&first, agreed.and_then(|it| it.moment.console.checked_sub(1)))?,
            last_agreed: agreed.map(|step| NamedStep::new(step, profile)),
            first_after: [0, 1]
                .map(|at| Some(NamedStep::new(point.next[at].as_ref()?, sides[at].1))),
            differing_lines,
            causes: evidence.causes(),
            point,
        }))
    }

    pub fn is_earlier_than(&self, other: &Self) -> bool {
        self.point.order() < other.point.order()
    }

    /// The report for the terminal. `numbers` are the two runs' numbers among the repetitions.
    pub fn describe(&self, numbers: [u32; 2]) -> String {
        let console = self.console_line.as_ref().map_or("empty so far".into(), quote);
        let agreed = self.last_agreed.as_ref().map_or("nothing".into(), NamedStep::describe);
        let mut rows = vec![("console".to_owned(), console), ("last agreed".into(), agreed)];
        for (number, step) in numbers.iter().zip(&self.first_after) {
            let place = step.as_ref().map_or("no more samples".into(), NamedStep::describe);
            rows.push((format!("then run {number}"), place));
        }
        for (number, line) in numbers.iter().zip(&self.differing_lines) {
            rows.extend(line.iter().map(|line| (format!("run {number} printed"), quote(line))));
        }
        for (index, cause) in self.causes.iter().enumerate() {
            let label = if index == 0 { "likely cause" } else { "also" };
            rows.push((label.into(), printable(&cause.text).into()));
        }
        let rows: String =
            rows.iter().map(|(label, text)| format!("  {label:<16} {text}\n")).collect();
        let phase = self.phase.map(|phase| format!(" in {phase}")).unwrap_or_default();
        let [first, other] = numbers;
        format!("runs {first} and {other} first diverge{phase}{}\n{rows}", self.range())
    }

    fn range(&self) -> String {
        let steps = [self.point.agreed.as_ref(), self.point.end()];
        match steps.map(|step| step.map_or(0, |step| step.moment.instructions)) {
            [0, 0] => String::new(),
            [0, to] => format!(", by instruction {}", grouped(to)),
            [from, 0] => format!(", after instruction {}", grouped(from)),
            [from, to] => format!(", between instructions {} and {}", grouped(from), grouped(to)),
        }
    }
}

fn quote(Line { number, text }: &Line) -> String {
    format!("line {number}: {text}")
}

/// Compares the samples and the marks (guest hooks), since a mark may differ before any sample does.
fn earliest_divergence(
    sides: [Side; 2],
    console_difference: Option<u64>,
) -> Result<DivergencePoint, Error> {
    let (run, profile) = sides[0];
    let mut cpus: BTreeSet<_> = profile.samples.iter().map(|(key, _)| key.cpu).collect();
    if run.deterministic || cpus.len() < 2 {
        cpus = [None].into();
    }
    let mut points = Vec::new();
    for cpu in cpus {
        let [first, other] = sides.map(|(it, _)| sample_steps(it.folder.join(RECORDING_FILE), cpu));
        points.push(DivergencePoint::find([first?, other?], console_difference)?);
    }
    let of_samples = points.into_iter().min_by_key(DivergencePoint::order).unwrap_or_default();

    let marks =
        sides.map(|(_, it)| it.raw().contents.marks.iter().map(|mark| Ok(Step::of_mark(mark))));
    let of_marks = DivergencePoint::find(marks, console_difference)?;
    if of_marks.is_at_end() || of_marks.order() >= of_samples.order() {
        return Ok(of_samples);
    }
    // A sample is preferred as the last agreed step, because a mark has no function to show.
    Ok(DivergencePoint { agreed: of_samples.agreed.or(of_marks.agreed), next: of_marks.next })
}

impl NamedStep {
    fn new(step: &Step, profile: &Profile) -> Self {
        let label = (!step.label.is_empty()).then(|| format!("[{}]", step.label));
        let functions = step.frames.iter().flat_map(|&frame| functions_at(frame, step, profile));
        let names = label.into_iter().chain(functions.take(FUNCTIONS_SHOWN));
        Self {
            instructions: Some(step.moment.instructions).filter(|&count| count > 0),
            cpu: step.cpu,
            functions: names.map(|name| printable(&name).into()).collect(),
        }
    }

    fn describe(&self) -> String {
        let cpu = self.cpu.map(|cpu| format!(", on vCPU {cpu}")).unwrap_or_default();
        self.functions.join(" < ") + &cpu
    }
}

/// The functions at a frame's address, the innermost inlined function first.
fn functions_at(frame: Location, step: &Step, profile: &Profile) -> Vec<String> {
    let Some(place) = profile.raw().places.all.get_index_of(&Place::new(frame, step.mode)) else {
        return vec!["[unknown]".into()];
    };
    let names = &profile.model.names;
    let frames = names.sites[names.site_of(place as u32) as usize].frames.iter().rev();
    let name = |function: u32| match &names.functions[function as usize] {
        symbol @ Name::Symbol(..) => profile.options().symbol_style.apply(&symbol.text(true)),
        Name::Label(label) => label.clone(),
    };
    frames.map(|frame| name(frame.function)).collect()
}
