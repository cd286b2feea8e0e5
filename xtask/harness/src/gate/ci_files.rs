//! Writes a check's results in the formats that CI systems and benchmark services read.

use std::collections::BTreeMap;

use html_escape::encode_quoted_attribute;
use itertools::Itertools;
use qperf_analyzer::internal::text::{json, printable, prose};
use serde_json::{Value, json as object};

use super::results::{CaseResult, Failure, RESULTS_FORMAT, Results, Test, Total, benchmark_table};
use crate::error::Class;

pub const RESULTS_FILE: &str = "results.json";
/// The CI jobs look for this text to find and update their comment on a pull request.
const COMMENT_MARK: &str = "<!-- qperf -->";
/// GitHub refuses a comment of over 65,536 characters. This size leaves room for the cases' headings.
const COMMENT_BYTES: usize = 50_000;

type Writer = fn(&Results) -> String;

pub const CI_FILES: [(&str, Writer); 6] = [
    (RESULTS_FILE, |results| json(&RESULTS_FORMAT.with_version(results))),
    ("summary.md", summary),
    ("junit.xml", junit),
    // A Bencher project takes only the version of the format that it is set to.
    ("bencher.json", |results| bencher(results, |measures| measures)),
    ("bencher-v1.json", |results| bencher(results, |measures| object!([{ "measures": measures }]))),
    // The totals are already in github-action-benchmark's format `customSmallerIsBetter`.
    ("benchmark.json", |results| json(&Vec::from_iter(totals(results)))),
];

/// The Markdown for a comment on the pull request.
pub fn summary(results: &Results) -> String {
    let mut text = if results.merged { headline(&results.cases) } else { String::new() };
    text +=
        &benchmark_table(&results.cases).markdown("`results.json` and in each case's `diff.html`");
    for case @ CaseResult { name, markdown, .. } in &results.cases {
        let fits = !results.merged || text.len() + markdown.len() < COMMENT_BYTES;
        let body = if fits { markdown } else { "The details are in the job's artifacts.\n" };
        text += &format!("## qperf {}: {}\n\n{body}\n", prose(name), case.verdict_text());
    }
    text.extend(results.warnings.iter().map(|it| format!("> {}.\n\n", prose(it))));
    if let (Some(commit), Some(base)) = (&results.commit, &results.base) {
        text += &prose(&format!("Commit {commit} was compared with {base}"));
        text += ".\n";
    }
    text
}

/// The overall verdict of several jobs, and how many cases had each verdict.
fn headline(cases: &[CaseResult]) -> String {
    let has_failed = cases.iter().any(|case| case.class().is_some());
    let groups = cases.iter().map(CaseResult::verdict_text).dedup_with_count();
    let counts = groups.map(|(count, verdict)| format!("{count} {verdict}")).join(", ");
    let verdict = if has_failed { "failed" } else { "passed" };
    format!("{COMMENT_MARK}\n# qperf {verdict}\n\nCases: {counts}.\n\n")
}

fn junit(results: &Results) -> String {
    let escaped = |text: &str| {
        let line = |line| encode_quoted_attribute(&printable(line)).into_owned();
        text.lines().map(line).join("&#10;")
    };
    let kind = |it: &Failure| if it.class == Class::Regression { "failure" } else { "error" };
    let mut xml =
        String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"qperf\">\n");
    for CaseResult { name, tests, .. } in &results.cases {
        let failed = tests.iter().flat_map(|test| &test.failure);
        let failures = failed.clone().filter(|it| kind(it) == "failure").count();
        let (suite, total, errors) = (escaped(name), tests.len(), failed.count() - failures);
        xml += &format!(
            "  <testsuite name=\"{suite}\" tests=\"{total}\" failures=\"{failures}\" errors=\"{errors}\">\n"
        );
        for Test { name, failure } in tests {
            // Some CI systems show the `message` attribute, and others, such as GitLab, the text.
            let element = failure.as_ref().map(|failure| {
                let (kind, message) = (kind(failure), escaped(&failure.message));
                format!("<{kind} message=\"{message}\">{message}</{kind}>")
            });
            let (name, element) = (escaped(name), element.unwrap_or_default());
            xml += &format!(
                "    <testcase classname=\"qperf.{suite}\" name=\"{name}\">{element}</testcase>\n"
            );
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn totals(results: &Results) -> impl Iterator<Item = &Total> {
    results.cases.iter().flat_map(|case| &case.totals)
}

/// The totals in the Bencher Metric Format. `entry` makes a benchmark's value from its measures.
fn bencher(results: &Results, entry: fn(Value) -> Value) -> String {
    let measures = |it: &Total| object!({ &it.unit: { "value": it.value } });
    json(&BTreeMap::from_iter(totals(results).map(|it| (&it.name, entry(measures(it))))))
}
