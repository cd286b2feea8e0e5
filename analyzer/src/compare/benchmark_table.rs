//! The one table of benchmark by *target*, which is a case or a commit. What changed comes first.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::output::{code, prose};
use crate::suite::Units;
use crate::support::{Map, grouped, printable};

/// A terminal and a comment get this many rows.
const MOST_ROWS: usize = 50;

/// One benchmark on one target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BenchmarkCell {
    pub name: String,
    pub event: String,
    /// What `base` and `new` are in, such as "instructions per byte".
    pub unit: String,
    pub base: Option<f64>,
    pub new: Option<f64>,
    /// The change for the same work, if it is beyond its error.
    pub percent: Option<f64>,
    /// Whether `percent` leaves out a part of `base` and `new`, such as waiting.
    pub is_of_work: bool,
    pub standing: Standing,
}

/// These are in the order in which a reader wants to see them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Regressed,
    Gone,
    CannotJudge,
    New,
    Measured,
}

#[derive(Clone, Debug, Default)]
pub struct BenchmarkTable {
    pub targets: Vec<String>,
    /// Each row has a cell for each target that has the benchmark, and at least one.
    pub rows: Vec<Vec<Option<BenchmarkCell>>>,
}

impl BenchmarkCell {
    pub fn text(&self) -> String {
        let [base, new] = [self.base, self.new].map(|it| it.map(Units::text).unwrap_or_default());
        let of = if self.is_of_work { "same work " } else { "" };
        let figure = match self.percent {
            Some(percent) if percent.abs() < 0.1 => format!("{base} → {new} ({of}{percent:+.4}%)"),
            Some(percent) => format!("{base} → {new} ({of}{percent:+.2}%)"),
            None => new,
        };
        match self.standing {
            Standing::Regressed => figure + " regressed",
            Standing::Gone => format!("gone, was {base}"),
            Standing::CannotJudge => figure + " cannot judge",
            Standing::New => figure + " new",
            Standing::Measured => figure,
        }
    }

    /// The benchmark's name, with the event unless the unit says which that is.
    pub fn label(&self) -> String {
        let is_plain = self.unit.starts_with(&self.event);
        printable(&if is_plain {
            self.name.clone()
        } else {
            format!("{} ({})", self.name, self.event)
        })
        .into()
    }

    /// Sorts failures first, then slowdowns, gains and new benchmarks, each by its size.
    fn rank(&self) -> (Standing, bool, bool, i64) {
        let standing =
            if self.standing == Standing::New { Standing::Measured } else { self.standing };
        let percent = self.percent.unwrap_or(0.0);
        (
            standing,
            percent == 0.0 && self.standing != Standing::New,
            percent <= 0.0,
            -(percent.abs() * 1e9) as i64,
        )
    }
}

impl BenchmarkTable {
    /// Makes the table of these targets, without those that have no benchmark.
    pub fn new<'a>(targets: impl IntoIterator<Item = (&'a str, &'a [BenchmarkCell])>) -> Self {
        let targets = Vec::from_iter(targets.into_iter().filter(|(_, cells)| !cells.is_empty()));
        let mut rows = Map::<_, Vec<_>>::default();
        for (column, (_, cells)) in targets.iter().enumerate() {
            for cell in *cells {
                let row = rows.entry((&cell.event, &cell.name, &cell.unit));
                row.or_insert_with(|| vec![None; targets.len()])[column] = Some(cell.clone());
            }
        }
        let rows = rows
            .into_values()
            .sorted_by_cached_key(|row| row.iter().flatten().map(BenchmarkCell::rank).min());
        Self {
            targets: targets.iter().map(|(name, _)| printable(name).into()).collect(),
            rows: rows.collect(),
        }
    }

    pub fn headings(&self) -> Vec<&str> {
        ["benchmark", "unit"].into_iter().chain(self.targets.iter().map(String::as_str)).collect()
    }

    /// The table and a blank line, or nothing if it has no rows. If `rest` names a place that has all
    /// rows, only the first are listed.
    pub fn terminal(&self, rest: Option<&str>) -> String {
        let headings = self.headings().into_iter().map(String::from).collect();
        let rows = Vec::from_iter(
            [headings].into_iter().chain(self.texts().take(rest.map_or(usize::MAX, |_| MOST_ROWS))),
        );
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths = Vec::from_iter((0..rows[0].len()).map(width));
        let line = |row: &Vec<String>| {
            let cell = |(column, (text, &width)): (usize, (&String, &usize))| match column {
                0 | 1 => format!("{text:<width$}"),
                _ => format!("{text:>width$}"),
            };
            row.iter().zip(&widths).enumerate().map(cell).join("  ").trim_end().to_owned() + "\n"
        };
        match self.rows.is_empty() {
            true => String::new(),
            false => {
                String::from_iter(rows.iter().map(line).chain(rest.and_then(|it| self.note(it))))
                    + "\n"
            }
        }
    }

    pub fn markdown(&self, rest: &str) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let (targets, rules) = (
            self.targets.iter().map(|it| prose(it)).join(" | "),
            "--:|".repeat(self.targets.len()),
        );
        let rows = self.texts().take(MOST_ROWS).zip(&self.rows).map(|(texts, cells)| {
            let figures = texts[2..].iter().zip(cells).map(|(text, cell)| match cell {
                Some(cell) if cell.standing < Standing::New => format!("**{text}**"),
                _ => text.clone(),
            });
            format!("| {} | {} | {} |\n", code(&texts[0]), prose(&texts[1]), figures.format(" | "))
        });
        let (rows, note) =
            (String::from_iter(rows), self.note(rest).map(|it| it + "\n").unwrap_or_default());
        format!("| Benchmark | Unit | {targets} |\n|---|---|{rules}\n{rows}\n{note}")
    }

    /// Each row's text under each of the headings.
    pub fn texts(&self) -> impl Iterator<Item = Vec<String>> {
        self.rows.iter().map(|row| {
            let subject = row
                .iter()
                .flatten()
                .take(1)
                .flat_map(|it| [it.label(), printable(&it.unit).into()]);
            subject
                .chain(
                    row.iter().map(|it| it.as_ref().map(BenchmarkCell::text).unwrap_or_default()),
                )
                .collect()
        })
    }

    fn note(&self, rest: &str) -> Option<String> {
        let more = self.rows.len().checked_sub(MOST_ROWS).filter(|&it| it > 0)?;
        Some(format!("{} more rows are in {rest}.\n", grouped(more as u64)))
    }
}
