//! The results of all cases, for CI systems and for services that keep a history.

use std::collections::BTreeMap;

use html_escape::encode_quoted_attribute;
use qperf_analyzer::internal::compare::Snapshot;
use qperf_analyzer::internal::text::{json, printable, prose};
use serde_json::json as object;

use super::judged::Judged;
use crate::error::Error;

/// What came of checking one case.
pub struct CaseResult {
    pub name: String,
    /// The new run, if it got that far.
    pub measured: Option<Snapshot>,
    /// `None` when a baseline was saved in place of judging.
    pub outcome: Result<Option<Judged>, Error>,
}

type Writer = fn(&[CaseResult]) -> String;

pub const CI_FILES: [(&str, Writer); 4] = [
    ("summary.md", summary),
    ("junit.xml", junit),
    ("bencher.json", bencher),
    ("benchmark.json", benchmark_action),
];

pub fn summary(results: &[CaseResult]) -> String {
    let section = |result: &CaseResult| {
        let (verdict, body) = match &result.outcome {
            Ok(None) => ("baseline saved", String::new()),
            Ok(Some(judged)) => {
                let findings = judged.breaches();
                (
                    if findings.is_empty() { "passed" } else { "regressed" },
                    judged.comparison.markdown(&findings),
                )
            }
            Err(error) => (
                "error",
                error.to_string().lines().map(|line| prose(line.trim()) + "  \n").collect(),
            ),
        };
        format!("## qperf {}: {verdict}\n\n{body}\n", prose(&result.name))
    };
    results.iter().map(section).collect()
}

fn junit(results: &[CaseResult]) -> String {
    let attribute = |text: &str| {
        let lines: Vec<_> = text
            .lines()
            .map(|line| encode_quoted_attribute(&printable(line)).into_owned())
            .collect();
        lines.join("&#10;")
    };
    let mut xml =
        String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"qperf\">\n");
    for result in results {
        // Each test's name, and the element and message that say how it failed.
        let tests: Vec<(&str, Option<(&str, String)>)> = match &result.outcome {
            Ok(None) => vec![("save baseline", None)],
            Ok(Some(judged)) => (judged.judgements.iter())
                .map(|judgement| {
                    (
                        judgement.subject.as_str(),
                        judgement.is_broken.then(|| ("failure", judgement.describe())),
                    )
                })
                .collect(),
            Err(error) => vec![("run", Some(("error", error.to_string())))],
        };
        let count = |kind| {
            tests
                .iter()
                .filter(|(_, fault)| fault.as_ref().is_some_and(|(k, _)| *k == kind))
                .count()
        };
        let (suite, total, failures, errors) =
            (attribute(&result.name), tests.len(), count("failure"), count("error"));
        xml += &format!(
            "  <testsuite name=\"{suite}\" tests=\"{total}\" failures=\"{failures}\" errors=\"{errors}\">\n"
        );
        for (name, fault) in &tests {
            let fault = fault
                .as_ref()
                .map(|(kind, message)| format!("<{kind} message=\"{}\"/>", attribute(message)));
            let (name, fault) = (attribute(name), fault.unwrap_or_default());
            xml += &format!(
                "    <testcase classname=\"qperf.{suite}\" name=\"{name}\">{fault}</testcase>\n"
            );
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

/// Each phase's total and each guest figure: its name, its unit and its value. The first event goes
/// unnamed, so that its history goes on when a case gains an event.
fn totals(results: &[CaseResult]) -> impl Iterator<Item = (String, &str, u64)> {
    let mut totals = Vec::new();
    for CaseResult { name: case, measured, .. } in results {
        let Some(snapshot) = measured else { continue };
        for (index, event) in snapshot.events.iter().enumerate() {
            let prefix = if index == 0 { case.clone() } else { format!("{case}/{}", event.name()) };
            let unit = event.method.as_ref().map_or("", |method| &method.unit);
            let phases = event.phases.iter();
            totals.extend(phases.map(|(phase, it)| (format!("{prefix}/{phase}"), unit, it.total)));
        }
        let metrics = snapshot.metrics.iter();
        totals.extend(
            metrics.map(|(name, &value)| (format!("{case}/metric/{name}"), "count", value)),
        );
    }
    totals.into_iter()
}

/// Bencher Metric Format.
fn bencher(results: &[CaseResult]) -> String {
    json(
        &totals(results)
            .map(|(name, unit, value)| (name, object!({ unit: { "value": value } })))
            .collect::<BTreeMap<_, _>>(),
    )
}

/// github-action-benchmark's `customSmallerIsBetter`.
fn benchmark_action(results: &[CaseResult]) -> String {
    json(
        &totals(results)
            .map(|(name, unit, value)| object!({ "name": name, "unit": unit, "value": value }))
            .collect::<Vec<_>>(),
    )
}
