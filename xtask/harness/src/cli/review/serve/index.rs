//! The list of runs, as a page.

use html_escape::{encode_double_quoted_attribute, encode_text};

use super::url;
use crate::cli::review::runs::{HEADINGS, describe};
use crate::store::StoredRun;

const START: &str = "<!doctype html>
<meta charset=utf-8>
<title>qperf: runs</title>
<style>
:root { color-scheme: light dark; font: 14px system-ui, sans-serif }
body { margin: 2em }
table { margin-bottom: 1em; border-collapse: collapse }
th, td { padding: .4em .8em; border-bottom: 1px solid #8884; text-align: left }
</style>
<h1>Runs</h1>
";
const DOWNLOADS: [(&str, &str); 4] = [
    ("console", "console.log"),
    ("speedscope", "profile.speedscope.json"),
    ("pprof", "profile.pb.gz"),
    ("Firefox", "profile.firefox.json"),
];

/// The newest first, with the newest two chosen for comparing.
pub fn page(runs: &[StoredRun]) -> String {
    if runs.is_empty() {
        return format!(
            "{START}<p>There are none yet. Record one, and load this page again.</p>\n"
        );
    }
    let headings = ["base", "new"].into_iter().chain(HEADINGS).chain(["files"]);
    let headings: String = headings.map(|heading| format!("<th>{heading}")).collect();
    let rows: String = runs.iter().rev().enumerate().map(row).collect();
    format!(
        "{START}<form action=/diff>\n<table>\n<tr>{headings}\n{rows}</table>\n\
         <button>Compare</button>\n</form>\n"
    )
}

fn row((index, run): (usize, &StoredRun)) -> String {
    let choice = |side, chosen_index| {
        let value = encode_double_quoted_attribute(&run.name);
        let checked = if index == chosen_index { " checked" } else { "" };
        format!(
            "<td><input type=radio required name={side} aria-label={side} value=\"{value}\"{checked}>"
        )
    };
    let link = |(text, file): (&str, &str)| {
        format!("<a href=\"/runs/{}/{file}\">{}</a> ", url::encode(&run.name), encode_text(text))
    };
    let [name, facts @ ..] = describe(run);
    format!(
        "<tr>{}{}<td>{}{}<td>{}\n",
        choice("base", 1),
        choice("new", 0),
        link((&name, "flamegraph.html")),
        facts.map(|fact| format!("<td>{}", encode_text(&fact))).concat(),
        DOWNLOADS.map(link).concat(),
    )
}
