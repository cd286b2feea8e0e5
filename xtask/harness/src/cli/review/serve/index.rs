//! The front page of `serve`: the list of runs, and each case's history.

use html_escape::{encode_double_quoted_attribute, encode_text};
use qperf_analyzer::internal::reports::PAGE_FILE;

use super::{plot, url};
use crate::cli::review::listing::{HEADINGS, describe};
use crate::store::{History, StoredRun};

const START: &str = "<!doctype html>
<meta charset=utf-8>
<title>qperf: runs</title>
<style>
:root { color-scheme: light dark; font: 14px system-ui, sans-serif }
body { margin: 2em }
table { margin-bottom: 1em; border-collapse: collapse }
th, td { padding: .4em .8em; border-bottom: 1px solid #8884; text-align: left }
svg { display: block; max-width: 864px }
svg polyline { fill: none; stroke: #888; stroke-width: 1.5 }
svg text { fill: currentColor; font-size: 12px; text-anchor: end; dominant-baseline: middle }
svg circle { fill: #888 }
svg a circle { fill: #d9622b }
</style>
<h1>Runs</h1>
";
const DOWNLOADS: [(&str, &str); 4] = [
    ("console", "console.log"),
    ("speedscope", "profile.speedscope.json"),
    ("pprof", "profile.pb.gz"),
    ("Firefox", "profile.firefox.json"),
];

pub fn page(runs: &[StoredRun], history: &History) -> String {
    let plot = |case: &String| plot::section(case, &history.steps(case));
    format!("{START}{}{}", list(runs), String::from_iter(history.cases().iter().map(plot)))
}

/// A form that lists the runs, newest first, with the newest two chosen for comparing.
fn list(runs: &[StoredRun]) -> String {
    if runs.is_empty() {
        return "<p>There are none yet. Record one, and load this page again.</p>\n".into();
    }
    let headings = ["base", "new"].into_iter().chain(HEADINGS).chain(["files"]);
    let headings: String = headings.map(|heading| format!("<th>{heading}")).collect();
    let rows: String = runs.iter().zip(describe(runs)).rev().enumerate().map(row).collect();
    format!(
        "<form action=./diff>\n<table>\n<tr>{headings}\n{rows}</table>\n\
         <button>Compare</button>\n</form>\n"
    )
}

fn row((index, (run, cells)): (usize, (&StoredRun, [String; HEADINGS.len()]))) -> String {
    let choice = |side, chosen_index| {
        let value = encode_double_quoted_attribute(&run.name);
        let checked = if index == chosen_index { " checked" } else { "" };
        format!(
            "<td><input type=radio required name={side} aria-label={side} value=\"{value}\"{checked}>"
        )
    };
    let link = |(text, file): (&str, &str)| {
        format!("<a href=\"./runs/{}/{file}\">{}</a> ", url::encode(&run.name), encode_text(text))
    };
    let [name, facts @ ..] = cells;
    format!(
        "<tr>{}{}<td>{}{}<td>{}\n",
        choice("base", 1),
        choice("new", 0),
        link((&name, PAGE_FILE)),
        facts.map(|fact| format!("<td>{}", encode_text(&fact))).concat(),
        DOWNLOADS.map(link).concat(),
    )
}
