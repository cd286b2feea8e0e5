//! `results.json`: the verdict and the figures of each case of a check. Every other summary is made
//! from these results, so that those of several CI jobs can be joined.

use itertools::Itertools;
use qperf_analyzer::internal::compare::{BenchmarkCell, BenchmarkTable};
use qperf_analyzer::internal::run::Commit;
use qperf_analyzer::internal::text::{StoredFormat, printable, prose};
use serde::{Deserialize, Serialize};

use crate::error::{Class, Error};

pub const RESULTS_FORMAT: StoredFormat =
    StoredFormat { version: 1, max_bytes: 256 << 20, cure: "run that job again, with this qperf" };

/// A message lists this many failures of one case. A suite can have one for each benchmark.
pub const MOST_FAILURES: usize = 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub commit: Option<Commit>,
    /// The commit that `--base` named.
    pub base: Option<Commit>,
    /// The remarks that are about the whole check, and not about one case.
    pub warnings: Vec<String>,
    pub cases: Vec<CaseResult>,
    /// `check --merge` joined these results from several jobs.
    #[serde(default)]
    pub merged: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CaseResult {
    pub name: String,
    pub verdict: Verdict,
    pub markdown: String,
    pub tests: Vec<Test>,
    pub totals: Vec<Total>,
    #[serde(default)]
    pub figures: Vec<FigureResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub benchmarks: Vec<BenchmarkCell>,
    /// What would have failed the case, had it not been accepted.
    #[serde(default)]
    pub accepted: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The guest failed or the case cannot be judged. The failures of the case's tests say which.
    #[default]
    Error,
    Regressed,
    New,
    Passed,
    Saved,
}

/// An entry for test reports: one limit, or one finding that fails the case.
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

/// A phase's total, a benchmark's cost for a unit, or a metric that the guest counts or prints.
#[derive(Serialize, Deserialize)]
pub struct Total {
    pub name: String,
    pub unit: String,
    pub value: serde_json::Number,
}

/// A figure beside the base's. A figure that the base lacks has no `base` and no `change`.
#[derive(Serialize, Deserialize)]
pub struct FigureResult {
    pub name: String,
    pub base: Option<u64>,
    pub new: u64,
    pub change: Option<i64>,
    pub error: u64,
}

/// The table of benchmark by case.
pub fn benchmark_table(cases: &[CaseResult]) -> BenchmarkTable {
    BenchmarkTable::new(cases.iter().map(|case| (&*case.name, &case.benchmarks[..])))
}

/// Gives one error for all `cases`, with a line for each failure, unless they all passed.
pub fn conclude(cases: &[CaseResult]) -> Result<(), Error> {
    let Some(class) = cases.iter().filter_map(CaseResult::class).max() else { return Ok(()) };
    let mut message = class.verdict_text().to_owned();
    for CaseResult { name, tests, .. } in cases {
        // The one comparison of `diff` has no name.
        let label = if name.is_empty() { "" } else { &format!("case {}: ", printable(name)) };
        let failures = tests.iter().flat_map(|test| &test.failure);
        for failure in failures.clone().take(MOST_FAILURES) {
            let text = failure.message.lines().map(printable).join("\n");
            message += &format!("\n  {label}{text}");
        }
        let more = failures.skip(MOST_FAILURES).count();
        message.extend((more > 0).then(|| format!("\n  {label}{more} more failures")));
    }
    Err(Error::Verdict { class, message })
}

impl CaseResult {
    pub fn failed(name: &str, error: &Error) -> Self {
        let message = error.to_string();
        let markdown = message.lines().map(|line| prose(line.trim()) + "  \n").collect();
        let mut result = Self { name: name.into(), markdown, ..Self::default() };
        result.add_test("run", Some(Failure { class: error.class(), message }));
        result
    }

    /// A repeated name gets a number, since CI systems show only one test of each name.
    pub fn add_test(&mut self, subject: &str, failure: Option<Failure>) {
        let numbered = (2..).map(|number| format!("{subject} #{number}"));
        let mut names = [subject.into()].into_iter().chain(numbered);
        let name = names.find(|name| self.tests.iter().all(|test| test.name != *name));
        self.tests.push(Test { name: name.unwrap_or_default(), failure });
    }

    /// How the case failed, if it did.
    pub fn class(&self) -> Option<Class> {
        Class::of_case(self.tests.iter().flat_map(|test| &test.failure).map(|it| it.class))
    }

    /// The verdict as it is printed.
    pub fn verdict_text(&self) -> &'static str {
        match (self.class(), self.verdict) {
            (Some(class), _) => class.verdict_text(),
            (None, Verdict::Saved) => "baseline saved",
            _ if !self.accepted.is_empty() => "accepted",
            (None, Verdict::New) => "new",
            _ => "passed",
        }
    }
}
