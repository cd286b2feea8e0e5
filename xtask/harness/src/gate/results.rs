//! `results.json`: what came of a check. Every other summary is made from it, so that the results of
//! several jobs can be joined.

use std::path::Path;

use qperf_analyzer::internal::compare::Snapshot;
use qperf_analyzer::internal::run::Commit;
use qperf_analyzer::internal::text::{grouped, printable, prose, read_text};
use serde::{Deserialize, Serialize};

use super::judged::Judged;
use crate::error::{Class, Error, Fault, InputError};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub struct Results {
    version: u32,
    pub commit: Option<Commit>,
    /// The commit that `--base` named.
    pub base: Option<Commit>,
    /// The warnings that are about no one case.
    pub warnings: Vec<String>,
    pub cases: Vec<CaseResult>,
    /// These are the results of several jobs.
    #[serde(default)]
    pub merged: bool,
}

#[derive(Serialize, Deserialize)]
pub struct CaseResult {
    pub name: String,
    pub verdict: Verdict,
    pub markdown: String,
    pub tests: Vec<Test>,
    pub totals: Vec<Total>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Error,
    Regressed,
    New,
    Passed,
    Saved,
}

/// A limit, or the run itself if that failed.
#[derive(Serialize, Deserialize)]
pub struct Test {
    pub name: String,
    pub failure: Option<Failure>,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub class: Class,
    pub message: String,
}

/// A phase's total or a guest's figure.
#[derive(Serialize, Deserialize)]
pub struct Total {
    pub name: String,
    pub unit: String,
    pub value: u64,
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

impl Results {
    pub fn new(commit: Option<Commit>) -> Self {
        let (warnings, cases) = Default::default();
        Self { version: VERSION, commit, base: None, warnings, cases, merged: false }
    }

    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = &read_text(path, MAX_BYTES)?;
        let unusable = |reason| InputError::UnusableResults { path: path.into(), reason };
        let damaged = |error: serde_json::Error| {
            unusable(format!("it is damaged ({})", printable(&error.to_string())))
        };
        match serde_json::from_str(text).map_err(damaged)? {
            Version { version: ..=VERSION } => Ok(serde_json::from_str(text).map_err(damaged)?),
            Version { version } => {
                Err(unusable(format!("it has the later version {version}")).into())
            }
        }
    }

    /// One error for all cases, with a line for each fault.
    pub fn conclude(self) -> Result<(), Error> {
        let mut faults = Vec::new();
        for CaseResult { name, tests, .. } in self.cases {
            for Failure { class, message } in tests.into_iter().filter_map(|test| test.failure) {
                let message = Vec::from_iter(message.lines().map(printable)).join("\n");
                faults.push(Fault { case: printable(&name).into(), class, message });
            }
        }
        if faults.is_empty() { Ok(()) } else { Err(Error::Cases(faults)) }
    }
}

impl Verdict {
    pub fn words(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Regressed => "regressed",
            Self::New => "new",
            Self::Passed => "passed",
            Self::Saved => "baseline saved",
        }
    }
}

impl CaseResult {
    pub fn judged(name: &str, judged: &Judged) -> Self {
        let markdown = judged.comparison.markdown(&judged.breaches());
        Self::of_limits(name, judged, Verdict::Passed, markdown)
    }

    /// `reason` is why the case has no base.
    pub fn without_base(name: &str, judged: &Judged, reason: &str) -> Self {
        let (event, main) = (judged.comparison.first(), judged.comparison.main());
        let (phase, unit, total) = (&main.name, &event.unit, grouped(main.total.new));
        let mut markdown =
            format!("### {phase} {unit}: {total}\n\nNot compared: {}.\n", prose(reason));
        for breach in judged.breaches() {
            markdown += &format!("\n**Over the limit:** {}\n", prose(&breach));
        }
        markdown.extend(judged.comparison.warnings.iter().map(|it| format!("\n{}", warning(it))));
        let mut result = Self::of_limits(name, judged, Verdict::New, markdown);
        if result.tests.is_empty() {
            result.tests.push(Test { name: "run".into(), failure: None });
        }
        result
    }

    pub fn saved(name: &str) -> Self {
        let tests = vec![Test { name: "save baseline".into(), failure: None }];
        Self::new(name, Verdict::Saved, String::new(), tests)
    }

    pub fn failed(name: &str, error: &Error) -> Self {
        let message = error.to_string();
        let markdown = message.lines().map(|line| prose(line.trim()) + "  \n").collect();
        let failure = Some(Failure { class: error.class(), message });
        Self::new(name, Verdict::Error, markdown, vec![Test { name: "run".into(), failure }])
    }

    /// The first event goes unnamed, so that its history goes on when a case gains an event.
    pub fn with_totals(mut self, run: &Snapshot) -> Self {
        let case = &self.name;
        let mut add =
            |name, unit: &str, value| self.totals.push(Total { name, unit: unit.into(), value });
        for (index, event) in run.events.iter().enumerate() {
            let prefix = if index == 0 { case.clone() } else { format!("{case}/{}", event.name()) };
            let unit = event.method.as_ref().map_or("", |method| &method.unit);
            for (phase, figures) in &event.phases {
                add(format!("{prefix}/{phase}"), unit, figures.total);
            }
        }
        for (name, &value) in &run.metrics {
            add(format!("{case}/metric/{name}"), "count", value);
        }
        self
    }

    fn of_limits(name: &str, judged: &Judged, if_kept: Verdict, markdown: String) -> Self {
        let mut tests = Vec::<Test>::new();
        for judgement in &judged.judgements {
            // Test reports drop all but one test of a name.
            let subject = &judgement.subject;
            let mut names =
                [subject.clone()].into_iter().chain((2..).map(|it| format!("{subject} #{it}")));
            let name = names.find(|name| tests.iter().all(|test| test.name != *name));
            let failure = (judgement.is_broken)
                .then(|| Failure { class: Class::Regression, message: judgement.describe() });
            tests.push(Test { name: name.unwrap_or_default(), failure });
        }
        let is_broken = tests.iter().any(|test| test.failure.is_some());
        Self::new(name, if is_broken { Verdict::Regressed } else { if_kept }, markdown, tests)
    }

    fn new(name: &str, verdict: Verdict, markdown: String, tests: Vec<Test>) -> Self {
        Self { name: name.into(), verdict, markdown, tests, totals: Vec::new() }
    }
}

pub(super) fn warning(text: &str) -> String {
    format!("> **Warning:** {}.\n", prose(text))
}
