//! A [`Reason`] blames one function for a part of a change, and says so in words.

use serde::Serialize;

use super::lines::Line;
use crate::support::{file_and_line, grouped};

/// What changed about the function, and so what a reason's `counts` count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Its calls to one callee.
    Calls,
    /// Its own cost.
    Own,
    /// How often a trap entered it, or a task started in it.
    Entries,
}

#[derive(Clone, Debug)]
pub struct Reason<'a> {
    pub kind: Kind,
    pub function: &'a str,
    pub callee: Option<&'a str>,
    /// These two are for the base and for the new run.
    pub counts: [u64; 2],
    pub entries: [u64; 2],
    /// The entries are the rounds of a loop that the clock paces.
    pub is_paced: bool,
    /// The part of the phase's change that this explains.
    pub cost: i128,
    /// The new run's line that changed most, if that is known.
    pub line: Option<&'a Line>,
}

impl Reason<'_> {
    /// The reason with its cost in front. `quote` escapes names and source text.
    pub fn describe(&self, quote: impl Fn(&str) -> String) -> String {
        let sign = if self.cost > 0 { "+" } else { "-" };
        let mut text =
            format!("{sign}{}: {}", grouped(self.cost.unsigned_abs() as u64), self.clause(&quote));
        if let Some(Line { place: Some((file, line)), text: source, inner, .. }) = self.line {
            let place = format!("{}  {source}", file_and_line(file, *line));
            text += &format!(", at {}", quote(place.trim()));
            if self.kind == Kind::Calls && !inner.is_empty() {
                text += &format!(", which inlines {}", quote(inner.trim()));
            }
        }
        text
    }

    pub(super) fn clause(&self, quote: impl Fn(&str) -> String) -> String {
        let (function, [base, new]) = (quote(self.function), self.counts.map(grouped));
        let (more, slower) = if self.cost > 0 { ("more", "slower") } else { ("less", "faster") };
        let each = if self.is_paced { "for each round of its loop" } else { "for each entry" };
        let what = match (self.callee.map(&quote), self.kind, self.counts_of_an_entry()) {
            // Whole counts would mislead where the schedule has changed the entries too.
            (Some(callee), _, Some([base, new])) if self.entries[0] != self.entries[1] => {
                format!("calls {callee} {more} often, from {base} to {new} calls {each}")
            }
            (Some(callee), ..) => {
                format!("calls {callee} {more} often, from {base} to {new} calls")
            }
            (_, Kind::Entries, _) => {
                format!("runs {more} often as a handler or a task, from {base} to {new} times")
            }
            (.., Some([base, new])) => format!("got {slower}, from {base} to {new} {each}"),
            (.., None) => format!("got {slower}, from {base} to {new} in all"),
        };
        format!("{function} {what}")
    }

    /// The file and the number of the line. For a call in inlined code, that is the line with the call.
    pub(super) fn place(&self) -> Option<String> {
        let Line { place, inner, .. } = self.line?;
        let inner =
            inner.split("  ").next().filter(|it| self.kind == Kind::Calls && !it.is_empty());
        inner.map(String::from).or(place.as_ref().map(|(file, line)| file_and_line(file, *line)))
    }

    /// `None` if the function was not entered on a side, or the two counts would not show the change, as
    /// when it was judged by whole counts.
    fn counts_of_an_entry(&self) -> Option<[String; 2]> {
        let of_side = |side: usize| {
            let (cost, entries) = (self.counts[side], self.entries[side]);
            Some(match cost.checked_div(entries)? {
                whole if whole >= 1000 || cost.is_multiple_of(entries) => grouped(whole),
                ..10 => format!("{:.2}", cost as f64 / entries as f64),
                _ => format!("{:.1}", cost as f64 / entries as f64),
            })
        };
        let [before, after] = [0, 1].map(|it| self.counts[it] as f64 / self.entries[it] as f64);
        let has_same_direction = (after > before) == (self.cost > 0);
        Some([of_side(0)?, of_side(1)?]).filter(|[base, new]| base != new && has_same_direction)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counts_that_are_shown_move_as_the_cost_does() {
        let clause = |counts, entries, cost| {
            let (kind, function, callee, line) = (Kind::Own, "put", None, None);
            Reason { kind, function, callee, counts, entries, is_paced: false, cost, line }
                .clause(str::to_owned)
        };
        assert_eq!(
            clause([1000, 900], [10, 6], 500),
            "put got slower, from 100 to 150 for each entry"
        );
        assert_eq!(clause([1000, 900], [10, 6], -100), "put got faster, from 1,000 to 900 in all");
    }
}
