//! `results.json`: what came of a check. Every other summary is made from it, so that the results of
//! several jobs can be joined.

use std::path::Path;

use qperf_analyzer::internal::run::Commit;
use qperf_analyzer::internal::text::{printable, prose, read_text};
use serde::{Deserialize, Serialize};

use crate::error::{Class, Error, InputError};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub struct Results {
    version: u32,
    pub commit: Option<Commit>,
    /// The commit that `--base` named.
    pub base: Option<Commit>,
    /// The notes that are about no one case.
    pub warnings: Vec<String>,
    pub cases: Vec<CaseResult>,
    /// These are the results of several jobs.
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
    /// What would have failed the case, had it not been accepted.
    #[serde(default)]
    pub accepted: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The guest failed or the case cannot be judged. The failures of its tests say which.
    #[default]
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

/// A figure beside the base's. One that is new has only its own value.
#[derive(Serialize, Deserialize)]
pub struct FigureResult {
    pub name: String,
    pub base: Option<u64>,
    pub new: u64,
    pub change: Option<i64>,
    pub error: u64,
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

    /// One error for all cases, with a line for each failure.
    pub fn conclude(&self) -> Result<(), Error> {
        conclude(self.cases.iter(), |case| format!("case {}: ", printable(&case.name)))
    }
}

fn conclude<'a>(
    cases: impl Iterator<Item = &'a CaseResult> + Clone,
    label: impl Fn(&CaseResult) -> String,
) -> Result<(), Error> {
    let Some(class) = cases.clone().filter_map(CaseResult::class).max() else { return Ok(()) };
    let mut message = class.words().to_owned();
    for case in cases {
        for failure in case.tests.iter().flat_map(|test| &test.failure) {
            let text = Vec::from_iter(failure.message.lines().map(printable)).join("\n");
            message += &format!("\n  {}{text}", label(case));
        }
    }
    Err(Error::Verdict { class, message })
}

impl CaseResult {
    pub fn failed(name: &str, error: &Error) -> Self {
        let message = error.to_string();
        let markdown = message.lines().map(|line| prose(line.trim()) + "  \n").collect();
        let tests = vec![Test {
            name: "run".into(),
            failure: Some(Failure { class: error.class(), message }),
        }];
        Self { name: name.into(), markdown, tests, ..Self::default() }
    }

    pub fn conclude(&self) -> Result<(), Error> {
        conclude([self].into_iter(), |_| String::new())
    }

    /// `None` if it did not fail.
    pub fn class(&self) -> Option<Class> {
        Class::of_case(self.tests.iter().flat_map(|test| &test.failure).map(|it| it.class))
    }

    pub fn words(&self) -> &'static str {
        match (self.class(), self.verdict) {
            (Some(class), _) => class.words(),
            (None, Verdict::Saved) => "baseline saved",
            _ if !self.accepted.is_empty() => "accepted",
            (None, Verdict::New) => "new",
            _ => "passed",
        }
    }
}
