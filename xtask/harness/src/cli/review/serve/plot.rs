//! A case's history as an SVG plot and a table. Each step, which is one measured commit, links to its
//! diff against its nearest measured ancestor.

use html_escape::{encode_double_quoted_attribute, encode_text};
use qperf_analyzer::internal::text::grouped;

use super::url;
use crate::cli::review::history::{HEADINGS, benchmarks, heights, memory, range, rows};
use crate::store::Step;

/// The size of the plot's area in pixels, and the room around that area for labels.
const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 160.0;
const LEFT: f64 = 130.0;
const MARGIN: f64 = 14.0;

/// The page's section for one case, which must have at least one step.
pub fn section(case: &str, steps: &[Step]) -> String {
    let rows = rows(steps);
    let linked = |index: usize, content: String| match steps[index].ancestor {
        None => content,
        Some(before) => {
            let [case, base, new] =
                [case.into(), steps[before].name(), steps[index].name()].map(|it| url::encode(&it));
            let label = encode_double_quoted_attribute(&rows[index].join(", ")).into_owned();
            format!(
                "<a href=\"./step?case={case}&amp;base={base}&amp;new={new}\" aria-label=\"{label}\">{content}</a>"
            )
        }
    };
    let gap = WIDTH / steps.len().saturating_sub(1).max(1) as f64;
    let position = |(index, height): (usize, f64)| {
        (LEFT + gap * index as f64, MARGIN + HEIGHT * (1.0 - height))
    };
    let positions = Vec::from_iter(heights(steps).into_iter().enumerate().map(position));
    let line: String = positions.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
    let point = |(index, (x, y)): (usize, &(f64, f64))| {
        let title = encode_text(&rows[index].join("\n")).into_owned();
        linked(index, format!("<circle cx={x:.1} cy={y:.1} r=6><title>{title}</title></circle>"))
    };
    let points: String = positions.iter().enumerate().map(point).collect();
    let (least, most) = range(steps);
    let label =
        |total, y: f64| format!("<text x={} y={y}>{}</text>", LEFT - MARGIN, grouped(total));
    let top_label = if most > least { label(most, MARGIN) } else { String::new() };
    let labels = label(least, MARGIN + HEIGHT) + &top_label;

    let row = |(index, [commit, cost, change, subject]): (usize, &[String; 4])| {
        let [commit, cost, change, subject] = [commit, cost, change, subject].map(encode_text);
        format!("<tr><td>{commit}<td>{cost}<td>{}<td>{subject}\n", linked(index, change.into()))
    };
    let table: String = rows.iter().enumerate().rev().map(row).collect();
    format!(
        "<h2>Case {}</h2>\n<svg viewBox=\"0 0 {} {}\"><polyline points=\"{line}\"/>{labels}{points}</svg>\n\
         <details><summary>{} commit(s), the oldest on the left; a point opens its diff</summary>\n\
         <table>\n<tr><th>{}\n{table}</table>\n</details>\n{}",
        encode_text(case),
        LEFT + WIDTH + MARGIN,
        HEIGHT + 2.0 * MARGIN,
        steps.len(),
        HEADINGS.join("<th>"),
        benchmark_rows(steps) + &html_table(memory(steps)),
    )
}

fn benchmark_rows(steps: &[Step]) -> String {
    let table = benchmarks(steps);
    let headings = table.headings().into_iter().map(String::from).collect();
    html_table([headings].into_iter().chain(table.texts()).collect())
}

/// A table of a heading and its rows, or nothing if there are no rows.
fn html_table(rows: Vec<Vec<String>>) -> String {
    let row = |(index, texts): (usize, &Vec<String>)| {
        let tag = if index == 0 { "th" } else { "td" };
        format!(
            "<tr>{}\n",
            String::from_iter(texts.iter().map(|it| format!("<{tag}>{}", encode_text(it))))
        )
    };
    if rows.len() > 1 {
        format!("<table>\n{}</table>\n", String::from_iter(rows.iter().enumerate().map(row)))
    } else {
        String::new()
    }
}
